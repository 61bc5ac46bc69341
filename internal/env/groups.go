package env

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/retry"
)

// Groups is one look at the bridge's groups. It asks Kafka about each once, however many links share it,
// and is safe for concurrent use.
type Groups struct {
	env                   *Env
	commits, descriptions sync.Map
}

// Groups begins a look. It needs the part Kafka.
func (e *Env) Groups() *Groups { return &Groups{env: e} }

// Commits returns what a group had committed when it was first asked for.
func (g *Groups) Commits(ctx context.Context, name string) (kadm.OffsetResponses, error) {
	return once(&g.commits, name, func() (kadm.OffsetResponses, error) { return g.env.Commits(ctx, name) })
}

// MayRead reports whether a member of a group may be reading a topic. Members that read only other topics do not count.
func (g *Groups) MayRead(ctx context.Context, name, topic string) (bool, error) {
	described, err := once(&g.descriptions, name, func() (kafka.Group, error) {
		ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
		defer cancel()
		return kafka.DescribeGroup(ctx, g.env.Kafka, name)
	})
	return described.MayRead(topic), err
}

// Amend changes offsets in one of the bridge's groups. It needs the part Kafka.
func (e *Env) Amend(ctx context.Context, name string, amendment group.Amendment) error {
	session := e.Config.Kafka.SessionTimeout
	return group.Amend(ctx, group.Config{Group: name, SessionTimeout: session, RebalanceTimeout: session, Cluster: e.Kafka, Dialer: e.Dialer}, amendment)
}

// once makes a call unless one has been made under that name, and returns the first call's result.
func once[T any](calls *sync.Map, name string, call func() (T, error)) (T, error) {
	first, _ := calls.LoadOrStore(name, sync.OnceValues(call))
	return first.(func() (T, error))()
}
