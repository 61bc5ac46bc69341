package scratch

import (
	"context"
	"sync"
	"time"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// pagePause keeps a project's listings to 200 calls a minute.
	pagePause = 300 * time.Millisecond
	// failurePause is how long callers do without a listing after one has failed, as for want of the right.
	failurePause = time.Minute
)

// listings answer for many resources of one kind with few calls.
type listings[Resource labelled] struct {
	page      func(ctx context.Context, project, token string) ([]Resource, string, error)
	byProject sync.Map
}

type listing[Resource labelled] struct {
	// turn is a lock that serves in order, so that no caller waits for a later listing than it needs.
	turn        chan struct{}
	began, next time.Time
	// byName is nil after a failure, and is never changed.
	byName map[string]Resource
}

// since returns a project's resources by a listing that began after a time, or nil. Callers that wait together share one.
func (all *listings[Resource]) since(ctx context.Context, project string, after time.Time) map[string]Resource {
	stored, _ := all.byProject.LoadOrStore(project, &listing[Resource]{turn: make(chan struct{}, 1)})
	l := stored.(*listing[Resource])
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.byName != nil && l.began.After(after) || l.byName == nil && time.Now().Before(l.next) {
		return l.byName
	}
	if !retry.Sleep(ctx, time.Until(l.next)) {
		return nil
	}
	l.began, l.next, l.byName = time.Now(), time.Now(), nil
	listed, err := pubsub.List(func(token string) ([]Resource, string, error) {
		l.next = l.next.Add(pagePause)
		return all.page(ctx, "projects/"+project, token)
	})
	if err != nil {
		l.next = time.Now().Add(failurePause)
		return nil
	}
	l.byName = make(map[string]Resource, len(listed))
	for _, resource := range listed {
		l.byName[resource.GetName()] = resource
	}
	return l.byName
}
