package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/store/continuity"
	"github.com/topicferry/topicferry/internal/store/state"
)

// Edits are how links differ from what they were when they last ran.
type Edits struct {
	*continuity.Review
	// Gap says why some could not be compared.
	Gap   error
	store *state.Store
}

// Close releases the connections, after which the edits can no longer be accepted.
func (e Edits) Close() { e.store.Close() }

// ReviewEdits looks at the links of the named routes, or of all. The configuration must have a route.
func (a *Admin) ReviewEdits(ctx context.Context, routes []string) (Edits, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	listed, err := a.metadata(ctx, nil)
	if err != nil {
		return Edits{}, fmt.Errorf("list Kafka's topics: %w", err)
	}
	partitions := map[string]int32{}
	for name, topic := range listed {
		partitions[name] = int32(len(topic.Partitions))
	}
	store, err := state.Open(a.dialer, a.cfg.Kafka, state.Links.Kind, state.Sources.Kind)
	if err != nil {
		return Edits{}, err
	}
	unread := store.Sync(ctx)
	if errors.Is(unread, kerr.UnknownTopicOrPartition) {
		unread = nil // then nothing is remembered there
	} else if unread != nil && !errors.Is(unread, state.ErrUnusable) {
		store.Close()
		return Edits{}, unread
	}
	memory := continuity.Memory{Config: a.cfg, Admin: kadm.NewClient(a.kafka), State: store, Subscriptions: a.subscriptions}
	review, err := memory.Review(ctx, continuity.Links(a.cfg, partitions, routes...))
	return Edits{Review: review, Gap: cmp.Or(err, unread), store: store}, nil
}

// addEdits tells what the bridge would do about the edits to the configuration.
func (a *Admin) addEdits(ctx context.Context, p *Plan) error {
	if len(a.cfg.Routes) == 0 {
		return nil
	}
	edits, err := a.ReviewEdits(ctx, nil)
	if err != nil {
		return err
	}
	defer edits.Close()
	for _, c := range edits.Changes {
		problem := Problem{Warning, "route " + c.Route + ", topic " + c.KafkaTopic, c.Cause, c.Cure}
		if c.Effect == continuity.Held {
			problem.Severity, problem.Message = Conflict, "the bridge will hold it, as "+c.Cause
		}
		p.Problems = append(p.Problems, problem)
	}
	if edits.Gap != nil && status.Code(edits.Gap) != codes.NotFound { // a missing subscription is in the plan already
		problem := Problem{Warning, "edits to the config", "could not tell whether the bridge will hold a route for them: " + edits.Gap.Error(), "plan again"}
		if errors.Is(edits.Gap, state.ErrUnusable) || errors.Is(edits.Gap, kerr.GroupAuthorizationFailed) {
			problem.Cure = "run this with READ on the state topic and DESCRIBE on the bridge's groups"
		}
		p.Problems = append(p.Problems, problem)
	}
	return nil
}
