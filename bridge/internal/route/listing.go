package route

import (
	"context"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	// fewResources are never listed. In a larger project, so many that ask at once, and then one a second, are not either.
	fewResources = 20
	// gatherTime lets the links that look together share one listing.
	gatherTime = 100 * time.Millisecond
	// pageSpacing keeps listings of one kind to 60 calls a minute, however many links are retrying.
	pageSpacing = time.Second
	// maxSpacing keeps a large project from delaying a start.
	maxSpacing = 5 * time.Second
)

const listCure = "If the bridge has many topics, grant its identity " + iam.Viewer + " on the project, so that it can list them in a few calls."

// A project is where looks meet to share listings.
type project struct {
	topics        lister[*pubsubpb.Topic]
	subscriptions lister[*pubsubpb.Subscription]
}

type resource interface{ GetName() string }

// A lister lists one kind of a project's resources, for the looks that wait for it.
type lister[R resource] struct {
	log  *zap.Logger
	page func(ctx context.Context, token string) ([]R, string, error)
	// singles are the calls for one resource that cost less than a listing would.
	singles *rate.Limiter

	mu sync.Mutex
	// existed has each resource that was asked about, and whether it was there at the last answer.
	existed map[string]bool
	// latest may be yet to begin, under way or done. It is nil once no look can have a use for it.
	latest *listing[R]
	// notBefore spaces listings. Until unlistableUntil none is tried.
	notBefore, unlistableUntil time.Time
	// failing says that the last listing failed, and singlesWork that a call for one resource was answered since.
	failing, singlesWork bool
	warned               bool
}

// A listing is shared by the looks that began before it did.
type listing[R resource] struct {
	// The lister's lock guards these. began is zero while the listing waits.
	began   time.Time
	waiters int
	cancel  context.CancelFunc

	// The rest may be read once done is closed. Without an error or byID, each look must ask for itself.
	done chan struct{}
	err  error
	// byID is by the last part of a name, since the config and Pub/Sub may spell the project differently.
	byID map[string]R
	// attached has the names of the subscriptions of this project's topics, by the topic's ID.
	attached map[string][]string
}

func (s *Services) projectOf(resource string) *project {
	id, in := pubsub.ProjectOf(resource), &s.inspector
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.projects[id] != nil {
		return in.projects[id]
	}
	p, name := new(project), "projects/"+id
	log := s.Log.With(zap.String("where", name))
	p.topics.prepare(log, func(ctx context.Context, token string) ([]*pubsubpb.Topic, string, error) {
		page, err := pubsubpb.NewPublisherClient(s.PubSub).ListTopics(pubsub.Routed(ctx, "project", name),
			&pubsubpb.ListTopicsRequest{Project: name, PageSize: pubsub.PageSize, PageToken: token})
		return page.GetTopics(), page.GetNextPageToken(), err
	})
	p.subscriptions.prepare(log, func(ctx context.Context, token string) ([]*pubsubpb.Subscription, string, error) {
		page, err := pubsubpb.NewSubscriberClient(s.PubSub).ListSubscriptions(pubsub.Routed(ctx, "project", name),
			&pubsubpb.ListSubscriptionsRequest{Project: name, PageSize: pubsub.PageSize, PageToken: token})
		return page.GetSubscriptions(), page.GetNextPageToken(), err
	})
	if in.projects == nil {
		in.projects = map[string]*project{}
	}
	in.projects[id] = p
	return p
}

func (l *lister[R]) prepare(log *zap.Logger, page func(context.Context, string) ([]R, string, error)) {
	l.log, l.page, l.singles, l.existed = log, page, rate.NewLimiter(1, fewResources), map[string]bool{}
}

// get returns a resource from a listing, or else from ask.
func (l *lister[R]) get(ctx context.Context, look Look, name string, ask func() (R, error)) (found R, err error) {
	listed, err := l.share(ctx, look, name)
	if err != nil {
		return found, err
	}
	if listed != nil {
		found, exists := listed.byID[pubsub.ShortName(name)]
		l.mu.Lock()
		existed := l.existed[name]
		l.existed[name] = existed || exists
		l.mu.Unlock()
		if exists {
			return found, nil
		} else if !existed { // One that has vanished is asked for, since a listing's gap must not stop a link that runs.
			return found, status.Errorf(codes.NotFound, "Resource not found (resource=%s).", pubsub.ShortName(name))
		}
	}
	found, err = ask()
	if err == nil || status.Code(err) == codes.NotFound {
		l.mu.Lock()
		l.existed[name], l.singlesWork = err == nil, true
		l.mu.Unlock()
	}
	return found, err
}

// share returns a listing that began after the look did, or nil if the look should ask about the resource itself.
func (l *lister[R]) share(ctx context.Context, look Look, name string) (*listing[R], error) {
	shared := l.join(look, name)
	if shared == nil {
		return nil, nil
	}
	defer l.leave(shared)
	select {
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	case <-shared.done:
	}
	if shared.byID == nil {
		return nil, shared.err
	}
	return shared, nil
}

func (l *lister[R]) join(look Look, name string) *listing[R] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.existed[name]; !known {
		l.existed[name] = false
	}
	switch {
	case look.afresh || len(l.existed) <= fewResources:
		return nil
	case time.Now().Before(l.unlistableUntil):
		l.warnIfSlow()
		return nil
	case l.latest != nil && l.latest.began.After(look.began):
	case l.singles.Allow():
		return nil
	case l.latest == nil || !l.latest.began.IsZero():
		ctx, cancel := context.WithCancel(context.Background())
		previous := l.latest
		l.latest = &listing[R]{cancel: cancel, done: make(chan struct{})}
		go l.list(ctx, l.latest, previous)
	}
	l.latest.waiters++
	return l.latest
}

// leave calls off a listing that nobody waits for any more.
func (l *lister[R]) leave(shared *listing[R]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	shared.waiters--
	if shared.waiters > 0 {
		return
	}
	shared.cancel()
	select {
	case <-shared.done:
	default:
		l.forget(shared)
	}
}

// forget is called with the lock held.
func (l *lister[R]) forget(old *listing[R]) {
	if l.latest == old {
		l.latest = nil
	}
}

func (l *lister[R]) list(ctx context.Context, next, previous *listing[R]) {
	defer close(next.done)
	if previous != nil {
		<-previous.done
	}
	l.mu.Lock()
	wait := max(time.Until(l.notBefore), gatherTime)
	l.mu.Unlock()
	if !retry.Sleep(ctx, wait) {
		return
	}
	l.mu.Lock()
	next.began = time.Now()
	l.mu.Unlock()
	var spacing time.Duration
	resources, err := pubsub.List(func(token string) ([]R, string, error) {
		ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		spacing = min(spacing+pageSpacing, maxSpacing)
		return l.page(ctx, token)
	})
	if err == nil {
		next.index(resources)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.notBefore = time.Now().Add(spacing)
	if ctx.Err() != nil {
		return
	}
	// A failure that is not the listing's alone would only be repeated for each resource.
	if pubsub.CannotSee(err) || err != nil && l.failing && l.singlesWork && !pubsub.OverQuota(err) {
		l.unlistableUntil = time.Now().Add(inspectInterval)
		l.warnIfSlow()
	} else {
		next.err = err
	}
	l.failing, l.singlesWork = err != nil, false
	time.AfterFunc(maxSpacing, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.forget(next)
	})
}

func (l *lister[R]) warnIfSlow() {
	if len(l.existed) > pubsub.ManyResources && !l.warned {
		l.warned = true
		l.log.Warn("warning", zap.String("cure", listCure), zap.String("cause",
			"the bridge cannot list the project, so it asks about each topic and subscription in turn, and may start late and notice changes late"))
	}
}

func (l *listing[R]) index(resources []R) {
	l.byID, l.attached = make(map[string]R, len(resources)), map[string][]string{}
	for _, r := range resources {
		l.byID[pubsub.ShortName(r.GetName())] = r
		s, ok := any(r).(*pubsubpb.Subscription)
		if ok && !s.GetDetached() && pubsub.ProjectOf(s.GetTopic()) == pubsub.ProjectOf(s.GetName()) {
			topic := pubsub.ShortName(s.GetTopic())
			l.attached[topic] = append(l.attached[topic], s.GetName())
		}
	}
}
