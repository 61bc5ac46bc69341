package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/store/continuity"
	"github.com/topicferry/topicferry/internal/store/state"
)

// Edits are how links differ from what they were when they last ran.
type Edits struct {
	*continuity.Review
	// Gap says why some could not be compared.
	Gap error
}

// Acceptable returns the edits that hold a route, or why it cannot tell which do.
// Without the state topic the bridge goes by its commits alone, so what those show can still be accepted.
func (e Edits) Acceptable() ([]continuity.Change, error) {
	holding := e.With(continuity.Held)
	if len(holding) > 0 && errors.Is(e.Gap, state.ErrUnusable) {
		return holding, nil
	}
	return holding, e.Gap
}

// ReviewEdits looks at the links of the named routes, or of all. The configuration must have a route.
// The edits can be accepted until the Admin is closed.
func (a *Admin) ReviewEdits(ctx context.Context, routes []string) (Edits, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	listed, err := kafka.ListTopics(ctx, a.env.Kafka)
	if err != nil {
		return Edits{}, fmt.Errorf("list Kafka's topics: %w", err)
	}
	partitions := map[string]int32{}
	for name, topic := range listed.Topics {
		partitions[name] = int32(len(topic.Partitions))
	}
	store, err := state.Open(a.env.Dialer, a.env.Config.Kafka, state.Links.Kind, state.Positions.Kind, state.Retirements.Kind)
	if err != nil {
		return Edits{}, err
	}
	a.env.OnClose(store.Close)
	unread := store.Sync(ctx)
	if errors.Is(unread, kerr.UnknownTopicOrPartition) {
		unread = nil // then nothing is remembered there
	} else if unread != nil && !errors.Is(unread, state.ErrUnusable) {
		return Edits{}, unread
	}
	memory := continuity.Memory{Config: a.env.Config, Kafka: a.env.Kafka, State: store, Amend: a.env.Amend, Subscriptions: a.subscriptions}
	links := slices.DeleteFunc(continuity.Links(a.env.Config, partitions, routes...), func(link continuity.Link) bool {
		entry, _, _ := state.Retirements.Get(store, state.LinkName(link.Link)) // One that cannot be read retires nothing.
		return entry.Done
	})
	review, err := memory.Review(ctx, links)
	return Edits{Review: review, Gap: cmp.Or(err, unread)}, nil
}

// addEdits adds to the plan what the bridge would do about the edits to the configuration.
func (a *Admin) addEdits(ctx context.Context, p *Plan) error {
	if !slices.ContainsFunc(a.env.Config.Routes, a.routes.hasRoute) {
		return nil
	}
	edits, err := a.ReviewEdits(ctx, a.routes)
	if err != nil {
		return err
	}
	for _, c := range edits.Changes {
		finding := newFinding(Warning, "route "+c.Route+", topic "+c.KafkaTopic, c.Cause, c.Cure)
		if c.Effect == continuity.Held {
			finding.Severity, finding.Message = Conflict, "the bridge will hold it, as "+c.Cause
		}
		p.Problems = append(p.Problems, finding)
	}
	if edits.Gap != nil && status.Code(edits.Gap) != codes.NotFound { // a missing subscription is in the plan already
		finding := newFinding(Warning, "edits to the config", "could not tell whether the bridge will hold a route for them: "+edits.Gap.Error(), env.Cure(edits.Gap))
		if errors.Is(edits.Gap, state.ErrUnusable) || errors.Is(edits.Gap, kerr.GroupAuthorizationFailed) {
			finding.Cure = "run this with READ on the state topic and DESCRIBE on the bridge's groups"
		} else if finding.Cure == "" && env.MayPass(edits.Gap) {
			finding.Cure = "plan again"
		}
		p.Problems = append(p.Problems, finding)
	}
	return nil
}
