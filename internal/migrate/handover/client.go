// Package handover is what cutover and rollback share: which subscriptions a consumer group has, where the group
// stands in Kafka, its stored phase, the settings that follow the phase, and which message is which record.
package handover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
)

// Client reaches both systems and the stored phases, for one run of a cutover or a rollback.
type Client struct{ *env.Env }

// Open reads the credentials, and connects on first use. The caller must call Close.
func Open(cfg *config.Config, log *zap.Logger) (Client, error) {
	opened, err := env.Open(cfg, log, env.Kafka(), env.State(state.Handovers.Kind), env.PubSub)
	return Client{opened}, err
}

// Members returns the group's live members, each as its client ID and host.
// A running Streams or share group, which neither kind of request describes, counts as one member.
func (c Client) Members(ctx context.Context, group string) (members []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	described, err := kafka.DescribeGroup(ctx, c.Kafka, group)
	for _, member := range described.Members {
		members = append(members, member.String())
	}
	slices.Sort(members)
	if err != nil || described.Exists {
		return members, err
	}
	listed, err := c.Listed(ctx, group)
	if listed.Group != "" && !slices.Contains([]string{"Empty", "Dead", ""}, listed.State) {
		members = append(members, fmt.Sprintf("one of a %s group that is %s", listed.ProtocolType, listed.State))
	}
	return members, err
}

// Listed returns a group's protocol type and state, or the zero value if Kafka does not know it.
// The type is empty for a group that has only committed, and never joined.
func (c Client) Listed(ctx context.Context, group string) (kadm.ListedGroup, error) {
	listed, err := kadm.NewClient(c.Kafka).ListGroups(ctx)
	if found, ok := listed[group]; ok || err == nil { // another broker's failure says nothing about this group
		return found, nil
	}
	return kadm.ListedGroup{}, fmt.Errorf("list the groups: %w", err)
}

// Extents is Env.Extents for a completed link.
func (c Client) Extents(ctx context.Context, link Link, times ...time.Time) ([]kafka.Extent, error) {
	return c.Env.Extents(ctx, link.Link, times...)
}

// Scan calls visit for each committed record of the ranges, in order within a partition, and uses the ranges up.
// A range must lie within its partition's extent. Scan joins no group, and fails rather than leave a record out.
func (c Client) Scan(ctx context.Context, link Link, ranges map[int32]logrange.Range, visit func(Record) error) error {
	// A client of its own keeps one scan's fetches from waiting behind another's.
	client, err := c.Dialer.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	reader, identifier := logrange.Reader{Client: client, Topic: link.KafkaTopic}, NewIdentifier(link)
	return reader.Read(ctx, ranges, func(r *kgo.Record) error { return visit(identifier.identify(r)) })
}
