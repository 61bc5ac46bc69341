// Package retire ends a route for good, and removes what topicferry made for its migration.
// It deletes things, so every doubt refuses. docs/reference/retiring.md has the order of its steps.
package retire

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/config/edit"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/migrate/progress"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
)

const (
	rights = "DESCRIBE on Kafka's cluster and groups, READ and WRITE on the state topic, DELETE on the groups and topics that go, " +
		"and roles/pubsub.editor."
	unchanged = "Nothing was changed."
)

// kinds are all that the state topic has.
var kinds = append([]state.Kind{
	state.Retirements.Kind, state.Verifications.Kind, state.Handovers.Kind,
	state.Links.Kind, state.Positions.Kind, state.Skips.Kind, state.Beginnings.Kind, state.MadeTopics.Kind,
}, redrive.ReceiptKinds...)

// A Client retires the routes of one configuration.
type Client struct {
	*env.Env
	// all is the config with its retired routes.
	all *config.Config
}

// Open reads the credentials. It does not connect.
func Open(cfg *config.Config, log *zap.Logger) (*Client, error) {
	if len(cfg.Kafka.Brokers) == 0 && cfg.Kafka.PropertiesFile == "" {
		return nil, problem.New(problem.Invalid, "the config names no Kafka brokers").WithCure("keep kafka.brokers until topicferry retire --uninstalled has run")
	}
	all := cfg.WithRetired()
	e, err := env.Open(all, log, env.Kafka(), env.State(kinds...), env.PubSub, env.Registry)
	if err != nil {
		return nil, err
	}
	e.Config = cfg
	return &Client{Env: e, all: all}, nil
}

// Options say what to retire.
type Options struct {
	// Routes are exact names. There must be at least one.
	Routes []string
	// ConfigPaths are the files and folders that the config was loaded from.
	ConfigPaths []string
	// QuietPeriod is how long producers must have been silent. Zero is progress.DefaultQuietPeriod.
	QuietPeriod time.Duration
	// AcceptLoss goes on although the last verify found differences. That result stays, as evidence.
	AcceptLoss bool
	// Notify, if set, is told of each wait.
	Notify func(string)

	// Tests shorten these.
	stopWait, letterWait time.Duration
}

// A Plan is what retire would do, or has done. Its JSON is a contract.
type Plan struct {
	Topics []Topic `json:"topics"`
	// Objections keep every route from being retired. With one, the rest of the plan is empty.
	Objections []Objection `json:"objections"`
	Remove     []Item      `json:"remove"`
	Stays      []Item      `json:"stays"`
	// Files are the config's files that change, and Diff says how.
	Files []string `json:"files"`
	Diff  string   `json:"diff,omitempty"`
	// Last says that no other route is left to retire, in the config or, by the state topic, in another.
	Last bool `json:"last"`
	// OtherLinks are the state topic's entries of links that no route of the config has.
	OtherLinks []string `json:"other_links,omitempty"`
	// Applied says that the plan has been carried out.
	Applied bool `json:"applied"`

	options Options
	survey  *survey
	edits   *edit.Files
}

// A Topic is one Kafka topic of a chosen route.
type Topic struct {
	Route       string `json:"route"`
	Name        string `json:"topic"`
	PubSubTopic string `json:"pubsub_topic,omitempty"`
	// Verified is the last verify, if one is remembered.
	Verified *state.Verification `json:"verified,omitempty"`
	// Stopped says that an earlier run has retired it, so that only the clearing up is left.
	Stopped bool `json:"already_retired"`
	// Gone says that Kafka no longer has the topic, so that nothing can be checked there.
	Gone bool `json:"gone,omitempty"`
	// Caution says what else the checks cannot show.
	Caution string `json:"caution,omitempty"`
}

// An Objection is a reason not to retire a route. Its answer is no or cannot-tell.
type Objection struct {
	Route  string          `json:"route,omitempty"`
	Topic  string          `json:"topic,omitempty"`
	Answer progress.Answer `json:"answer"`
	Reason string          `json:"reason"`
}

// Kind is the sort of thing that an Item is.
type Kind string

// The kinds, in the order of their removal.
const (
	Subscription Kind = "subscription"
	Group        Kind = "group"
	// Offsets are a group's in the routes' topics, where the group itself stays.
	Offsets     Kind = "group-offsets"
	Snapshot    Kind = "snapshot"
	KafkaTopic  Kind = "kafka-topic"
	PubSubTopic Kind = "pubsub-topic"
	// Entries are those of one kind in the state topic.
	Entries Kind = "state-entries"
)

// An Item is something that is removed, or that stays.
type Item struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Reason says what it is, or why it stays.
	Reason string `json:"reason"`
	// DeleteWith is the command that deletes what stays only because nothing shows that topicferry made it.
	DeleteWith string `json:"delete_with,omitempty"`
	// Discarded counts the discarded letters that go with a dead-letter topic.
	Discarded int `json:"discarded_letters,omitempty"`
	// Count is the number of state entries.
	Count int `json:"count,omitempty"`
	// Topics are those in which a group's offsets go.
	Topics []string `json:"topics,omitempty"`

	// routes are those that it is removed for.
	routes []string
	// entries are the names of state entries.
	entries []string
	// partitions are those of Topics that have an offset.
	partitions kadm.TopicsSet
}

// Empty reports a plan that has nothing to do.
func (p *Plan) Empty() bool {
	return len(p.Objections)+len(p.Remove)+len(p.Files) == 0 && len(p.survey.unproven) == 0
}

// Refusal is nil without objections. It is of the kind Refused if one is a fact, and otherwise Unreachable.
func (p *Plan) Refusal() error {
	switch {
	case len(p.Objections) == 0:
		return nil
	case slices.ContainsFunc(p.Objections, func(o Objection) bool { return o.Answer == progress.No }):
		return problem.New(problem.Refused, "not retirable; nothing was removed")
	default:
		return problem.New(problem.Unreachable, "cannot tell whether it is retirable; nothing was removed")
	}
}

// Plan checks the routes, and changes nothing.
func (c *Client) Plan(ctx context.Context, options Options) (*Plan, error) {
	plan, err := c.plan(ctx, options)
	return plan, env.Task{Rights: rights, Leaves: unchanged}.Failure(ctx, err)
}

func (c *Client) plan(ctx context.Context, options Options) (*Plan, error) {
	if len(options.Routes) == 0 {
		return nil, problem.New(problem.Invalid, "no route was chosen")
	}
	options.QuietPeriod = cmp.Or(options.QuietPeriod, progress.DefaultQuietPeriod)
	s, err := c.survey(ctx, options)
	if err != nil {
		return nil, err
	}
	plan := newPlan(options, s)
	plan.Topics, err = s.topics()
	if err != nil {
		return nil, err
	}
	plan.Objections = s.objections(ctx, options.QuietPeriod)
	if len(plan.Objections) > 0 {
		return plan, nil
	}
	plan.Remove, plan.Stays = s.remove, s.stays
	plan.OtherLinks = lists.Map(s.foreign, func(r state.RecordedLink) string { return r.Name })
	plan.Last = len(s.foreign) == 0 && !slices.ContainsFunc(s.live, s.recorded.Has) &&
		!slices.ContainsFunc(c.Config.Routes, func(r config.Route) bool { return !slices.Contains(options.Routes, r.Name) })
	return plan, plan.prepareEdits(ctx)
}

func newPlan(options Options, s *survey) *Plan {
	return &Plan{Topics: []Topic{}, Objections: []Objection{}, Remove: []Item{}, Stays: []Item{}, Files: []string{}, options: options, survey: s}
}

// prepareEdits proves that the config can be marked, before anything changes.
func (p *Plan) prepareEdits(ctx context.Context) (err error) {
	unmarked := lists.Filter(p.survey.Config.Routes, func(r config.Route) bool { return slices.Contains(p.options.Routes, r.Name) })
	if len(unmarked) == 0 {
		return nil
	}
	p.edits, err = edit.Open(p.options.ConfigPaths...)
	if err != nil {
		return err
	}
	for _, route := range unmarked {
		if err := p.edits.Retire(route.Name, p.survey.topicsToList(ctx, route.Name)); err != nil {
			return err
		}
	}
	p.Files, p.Diff = p.edits.Paths(), p.edits.Diff()
	return p.checkEdits()
}

func (p *Plan) checkEdits() error {
	if p.edits == nil {
		return nil
	}
	err := p.edits.Check()
	if err != nil && problem.As(err) == nil {
		return problem.Wrap(problem.Refused, err)
	}
	return err
}

// readState reports false if there is no state topic.
func (c *Client) readState(ctx context.Context) (exists bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	err = c.State.Sync(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return false, nil
	}
	return err == nil, err
}
