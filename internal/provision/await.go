package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/retry"
)

// errNotShown is a change that Pub/Sub has confirmed, and that its reads lag behind.
var errNotShown = errors.New("Pub/Sub has accepted it, and does not show it yet")

// awaitShown asks until a change shows, so that the next command does not take it for undone.
func awaitShown(ctx context.Context, shown func() (bool, error)) error {
	return retry.Propagation.Do(ctx, func(err error) bool { return errors.Is(err, errNotShown) }, func() error {
		ok, err := shown()
		if !ok && (err == nil || status.Code(err) == codes.NotFound) {
			return errNotShown
		}
		return err
	})
}

// awaitRevision waits for the revision with a definition, or for any if that is empty.
func (a *Admin) awaitRevision(ctx context.Context, name, definition string) error {
	return awaitShown(ctx, func() (bool, error) {
		listed, err := a.listRevisions(ctx, name)
		return hasDefinition(listed, definition) || definition == "" && len(listed) > 0, err
	})
}

func hasDefinition(revisions []*pubsubpb.Schema, definition string) bool {
	return slices.ContainsFunc(revisions, func(have *pubsubpb.Schema) bool { return have.GetDefinition() == definition })
}

// awaitMade returns once a plan would find the topics and subscriptions that were made.
func (a *Admin) awaitMade(ctx context.Context, outcomes []Outcome) error {
	made := map[Kind][]string{}
	for _, outcome := range outcomes {
		if outcome.Verb == Create && outcome.Status == Done {
			made[outcome.Kind] = append(made[outcome.Kind], outcome.Resource)
		}
	}
	if err := awaitCollection(ctx, made[KindTopic], a.listTopics, a.getTopic); err != nil {
		return err
	}
	return awaitCollection(ctx, made[KindSubscription], a.listSubscriptions, a.getSubscription)
}

// awaitCollection takes names in the order of their making. Many are listed, to spare the quota.
// A listing can be ahead of the calls by name, so the newest are asked for as well.
func awaitCollection[Resource interface{ GetName() string }](ctx context.Context, names []string, list lister[Resource], get getter[Resource]) error {
	sets := [][]string{names}
	if len(names) > mostGets {
		sets = append(sets, names[len(names)-mostGets:])
	}
	for _, missing := range sets {
		missing = slices.Clone(missing)
		err := awaitShown(ctx, func() (bool, error) {
			unreadable := map[string]error{}
			found, err := readCollection(ctx, missing, list, get, unreadable)
			missing = slices.DeleteFunc(missing, func(name string) bool {
				_, isFound := found[name]
				return isFound || unreadable[name] != nil
			})
			return len(missing) == 0, err
		})
		if errors.Is(err, errNotShown) {
			return fmt.Errorf("create %s: %w", missing[0], err)
		} else if err != nil {
			return fmt.Errorf("look for what was made: %w", err)
		}
	}
	return nil
}
