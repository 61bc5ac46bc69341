// Package continuity compares each link with what it was when it last ran, so that no edit
// to the config loses, repeats or reorders records. The bridge, plan, doctor and accept share it.
//
// A link's group or subscription is remembered in the state topic. Its destination and ordering
// are in the group's own commits, where a bridge with another state topic finds them too.
package continuity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// concurrency is how many links are reviewed at once.
const concurrency = 16

// Memory reads and writes what links were.
type Memory struct {
	Config *config.Config
	Kafka  *kgo.Client
	// State must have been synced. If it is unusable, only the commits are remembered.
	State *state.Store
	// Amend is env.Env's. Only Accept needs it.
	Amend func(ctx context.Context, name string, amendment group.Amendment) error
	// Subscriptions is asked for the topic of a link that names none, and about a former subscription.
	Subscriptions pubsubpb.SubscriberClient
}

// A Link is one direction of a config.Link.
type Link struct {
	config.Link
	Direction  config.Direction
	Partitions int32
}

// Links returns each direction of the links that can run, given the partition count of each Kafka topic.
// With no route's name, it returns those of all routes.
func Links(cfg *config.Config, partitions map[string]int32, routes ...string) (links []Link) {
	for _, l := range cfg.Links(slices.Collect(maps.Keys(partitions))) {
		if l.Refused != nil || len(routes) > 0 && !slices.Contains(routes, l.Route.Name) {
			continue
		}
		if l.Route.Publishes() {
			links = append(links, Link{l, config.ToPubSub, partitions[l.KafkaTopic]})
		}
		if l.Route.Receives() {
			links = append(links, Link{l, config.ToKafka, partitions[l.KafkaTopic]})
		}
	}
	return links
}

// Effect is what a change does to its link.
type Effect string

// The effects of a change.
const (
	// GoesOn is safe, and needs nobody.
	GoesOn Effect = "goes-on"
	// Waits is safe once the bridge that runs with the old config has stopped.
	Waits Effect = "waits"
	// Held needs topicferry accept.
	Held Effect = "held"
)

// A Change is one way in which a link differs from what it was.
type Change struct {
	Route      string `json:"route"`
	KafkaTopic string `json:"kafka_topic"`
	// Setting is the route's key that changed.
	Setting string `json:"setting"`
	From    string `json:"from"`
	To      string `json:"to"`
	Effect  Effect `json:"effect"`
	// Cause says what changed and what that would do.
	Cause string `json:"cause"`
	Cure  string `json:"cure"`
}

func (l Link) change(setting, from, to string, effect Effect, consequence, cure string) Change {
	if effect == Held {
		cure += " run topicferry accept --route " + terminal.ShellWord(l.Route.Name)
	}
	return Change{
		Route: l.Route.Name, KafkaTopic: l.KafkaTopic, Setting: setting, From: from, To: to, Effect: effect,
		Cause: fmt.Sprintf("%s was %s and is now %s: %s", setting, from, to, consequence), Cure: cure,
	}
}

// entryName stays the same through every edit but one of the link's topics, which makes it another link.
func (l Link) entryName() string {
	return fmt.Sprintf("%s/%s/%s", l.Direction, l.KafkaTopic, l.PubSubTopic)
}

// A Review is how some links differ from what they were.
type Review struct {
	Changes []Change
	// Failures has, at each link's index, why it could not be compared, or nil.
	Failures []error

	memory Memory
	// What must be stored before the links run.
	links     map[string]state.LinkEntry
	positions map[string]state.Position
	// contradicted are the links that have commits under other terms.
	contradicted []config.Link
}

// Review changes nothing. An error is that of the first link that could not be compared, and the review then lacks every such link.
func (m Memory) Review(ctx context.Context, links []Link) (*Review, error) {
	known, parts, failures := m.learn(ctx, links), make([]*Review, len(links)), make([]error, len(links))
	var reviewing errgroup.Group
	reviewing.SetLimit(concurrency)
	for i, l := range links {
		reviewing.Go(func() error {
			parts[i] = m.newReview()
			if l.Direction == config.ToKafka {
				failures[i] = parts[i].toKafka(ctx, l, known)
			} else {
				failures[i] = parts[i].toPubSub(ctx, l, known)
			}
			return nil
		})
	}
	_ = reviewing.Wait() // the failures are kept by link
	all := m.newReview()
	all.Failures = failures
	for i, part := range parts {
		if failures[i] != nil {
			continue
		}
		all.Changes = append(all.Changes, part.Changes...)
		maps.Copy(all.links, part.links)
		maps.Copy(all.positions, part.positions)
		all.contradicted = append(all.contradicted, part.contradicted...)
	}
	return all, cmp.Or(failures...)
}

func (m Memory) newReview() *Review {
	return &Review{
		Changes: []Change{}, memory: m,
		links: map[string]state.LinkEntry{}, positions: map[string]state.Position{},
	}
}

// With returns the changes that have one of the effects.
func (r *Review) With(effects ...Effect) []Change {
	return slices.DeleteFunc(slices.Clone(r.Changes), func(c Change) bool { return !slices.Contains(effects, c.Effect) })
}

// Record remembers the links as they are now, and hands a renamed group its positions.
// The bridge calls it when no change waits or is held.
func (r *Review) Record(ctx context.Context) error {
	// In this order, a link is never under its new group without its positions.
	if err := state.Positions.Put(ctx, r.memory.State, r.positions); err != nil {
		return err
	}
	return state.Links.Put(ctx, r.memory.State, r.links)
}

// ErrRunning reports a change that cannot be accepted while a bridge with the old config reads the topic.
var ErrRunning = errors.New("a bridge with the old config still runs the route")

// Accept makes every held change the link's own. Other links can go on running in the same group.
// It can be repeated after a failure.
func (r *Review) Accept(ctx context.Context) error {
	if waiting := r.With(Waits); len(waiting) > 0 {
		return fmt.Errorf("%w in group %s", ErrRunning, waiting[0].From)
	}
	for _, links := range lists.Group(r.contradicted, func(l config.Link) string { return l.Group }) {
		name := links[0].Group
		err := r.memory.Amend(ctx, name, adoption(links))
		if errors.Is(err, group.ErrRead) {
			return fmt.Errorf("%w in group %s", ErrRunning, name)
		} else if err != nil {
			return fmt.Errorf("note the change in the commits of group %s: %w", name, err)
		}
	}
	err := r.Record(ctx)
	if errors.Is(err, state.ErrUnusable) && len(r.contradicted) > 0 && len(r.positions) == 0 {
		return nil // the commits were all that remembered
	}
	return err
}
