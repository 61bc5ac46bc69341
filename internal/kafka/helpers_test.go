package kafka

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem/problemtest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// configure loads a configuration whose kafka section has the keys given, in YAML's flow style.
func configure(t *testing.T, format string, args ...any) config.Kafka {
	t.Helper()
	cfg, err := config.Parse("test.yaml", fmt.Appendf(nil, "kafka: {"+format+"}\npubsub: {project: p}\n"+
		"routes: [{name: r, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}]", args...))
	rig.Must(t, err)
	return cfg.Kafka
}

func connect(t *testing.T, cluster *kfake.Cluster, format string, args ...any) *Dialer {
	t.Helper()
	dialer, err := NewDialer(configure(t, "brokers: ["+cluster.ListenAddrs()[0]+"], "+format, args...), zap.NewNop())
	rig.Must(t, err)
	return dialer
}

// ask sends a Metadata request from a new client, as the engine does to test a connection.
func ask(t *testing.T, dialer *Dialer) error {
	client, err := dialer.Client(kgo.RequestRetries(4), kgo.RetryBackoffFn(func(int) time.Duration { return time.Millisecond }))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	return err
}

func requireConnects(t *testing.T, dialer *Dialer) {
	t.Helper()
	if err := ask(t, dialer); err != nil {
		t.Fatal(err)
	}
}

var (
	requireExplained = problemtest.Explainer(Explain).Explained
	requireOutage    = problemtest.Explainer(Explain).Outage
)

// A gate gives kfake the mechanisms that it lacks. It notes each login, and refuses with reason if that is set.
type gate struct {
	mu     sync.Mutex
	logins []string
	reason string
}

func guard(cluster *kfake.Cluster, mechanism string) *gate {
	g := new(gate)
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		reply := &kmsg.SASLHandshakeResponse{Version: request.GetVersion(), SupportedMechanisms: []string{mechanism}}
		if request.(*kmsg.SASLHandshakeRequest).Mechanism != mechanism {
			reply.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return reply, nil, true
	})
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.logins = append(g.logins, string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes))
		reply := &kmsg.SASLAuthenticateResponse{Version: request.GetVersion()}
		if reason := g.reason; reason != "" {
			reply.ErrorCode, reply.ErrorMessage = kerr.SaslAuthenticationFailed.Code, &reason
		} else if mechanism == "AWS_MSK_IAM" {
			reply.SASLAuthBytes = []byte(`{"version":"2020_10_22"}`)
		}
		return reply, nil, true
	})
	return g
}

func (g *gate) refuse(reason string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reason = reason
}

func (g *gate) last() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.logins[len(g.logins)-1]
}
