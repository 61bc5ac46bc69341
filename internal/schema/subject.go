package schema

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// versionsLifetime is how long a subject's versions serve before they are renewed in the background.
	versionsLifetime = time.Minute
	// refreshSpacing keeps a run of bad messages from flooding the registry.
	refreshSpacing = 100 * time.Millisecond
)

// A history is a subject from some version on.
type history struct {
	subject string
	first   int
}

// A subject is what is known of a history. The registry's lock guards it.
type subject struct {
	// versions have no Schema. The slice is replaced, never changed.
	versions []Version
	asked    time.Time
	// next is a refresh that has not asked yet, so it will see all that was registered before a caller joins it.
	next *flight[[]Version]
	// asking makes a refresh wait for the one before it.
	asking sync.Mutex
}

// Versions returns a subject's versions from first on, oldest first, as they are now.
func (r *Registry) Versions(ctx context.Context, subject string, first int) ([]Version, error) {
	listed, err := r.refresh(history{subject, first}).wait(ctx)
	if err != nil {
		return nil, err
	}
	versions := slices.Clone(listed)
	for i := range versions {
		versions[i].Schema, err = r.Lookup(ctx, subject, Ref{ID: versions[i].ID})
		if err != nil {
			return nil, asOutageIfGone(err, versions[i].String())
		}
	}
	return versions, nil
}

// knownVersions returns what the last refresh found, and starts another if that was long ago.
func (r *Registry) knownVersions(h history) []Version {
	r.mu.RLock()
	var versions []Version
	s, expired := r.subjects[h], false
	if s != nil {
		versions, expired = s.versions, s.next == nil && time.Since(s.asked) > versionsLifetime
	}
	r.mu.RUnlock()
	if expired {
		r.refresh(h)
	}
	return versions
}

func (r *Registry) refresh(h history) *flight[[]Version] {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.subjects[h]
	if s == nil {
		s = &subject{}
		r.subjects[h] = s
	}
	if s.next == nil {
		s.next = launch(r, func() ([]Version, error) { return r.renew(h, s) })
	}
	return s.next
}

func (r *Registry) renew(h history, s *subject) ([]Version, error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	retry.Sleep(r.ctx, time.Until(s.asked.Add(refreshSpacing)))
	r.mu.Lock()
	s.next, s.asked = nil, time.Now()
	known := s.versions
	r.mu.Unlock()

	versions, err := r.client.versions(r.ctx, h, known)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		s.versions = versions
	}
	return versions, err
}

// versions reads a subject from its newest version down. Once one matches a known version, it takes the older ones
// from known too. It cannot do so sooner, because a subject that is deleted and made again reuses its numbers.
func (c *client) versions(ctx context.Context, h history, known []Version) ([]Version, error) {
	var numbers []int
	if err := c.get(ctx, "/subjects/"+url.PathEscape(h.subject)+"/versions", "subject "+h.subject, &numbers); err != nil {
		return nil, err
	}
	slices.Sort(numbers)
	numbers = slices.DeleteFunc(numbers, func(number int) bool { return number < h.first })
	if len(numbers) == 0 {
		return nil, registryRefusal(fmt.Sprintf("The subject %s has no version from %d on.", h.subject, max(h.first, 1)),
			"Lower schema.first_version, or register a version.")
	}
	versions, agrees := make([]Version, len(numbers)), false
	for i, number := range slices.Backward(numbers) {
		if at := slices.IndexFunc(known, func(v Version) bool { return v.Number == number }); agrees && at >= 0 {
			versions[i] = known[at]
			continue
		}
		found, err := c.version(ctx, h.subject, number)
		if err != nil {
			return nil, asOutageIfGone(err, fmt.Sprintf("version %d of subject %s", number, h.subject))
		}
		guid, _ := uuid.Parse(found.GUID) // zero in a registry that has none
		versions[i] = Version{Subject: h.subject, Number: number, ID: found.ID, GUID: guid}
		agrees = slices.Contains(known, versions[i])
	}
	return versions, nil
}

// asOutageIfGone is for a version that was listed and then deleted. Its error must not say that the subject does not exist.
func asOutageIfGone(err error, what string) error {
	if IsNotFound(err) {
		return outage(what, "it was listed, and is gone")
	}
	return err
}
