package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// replayRig has the Kafka topic orders with two partitions, and the Pub/Sub topic orders with the subscription billing.
type replayRig struct {
	*rig.Rig
	t    *testing.T
	file string
	cfg  *config.Config
	// taken counts the published messages that take has returned.
	taken int
}

// newReplayRig takes more settings of the route orders, and more top-level ones.
func newReplayRig(t *testing.T, topic *pubsubpb.Topic, route, top string) *replayRig {
	t.Helper()
	r := &replayRig{Rig: rig.New(t), t: t}
	// These keep run from tuning the collector for every later test.
	t.Setenv("GOMEMLIMIT", "off")
	t.Setenv("GOGC", "100")
	r.KafkaTopic("orders", 2)
	if topic != nil {
		r.PubSubTopic("orders", func(made *pubsubpb.Topic) { proto.Merge(made, topic) })
		r.Subscription("billing", "orders")
	}
	lines := []string{
		`http: {listen: "127.0.0.1:0"}`,
		"defaults: {direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}, retry: {initial_backoff: 2ms, max_backoff: 20ms}}",
		"routes: [{name: orders, " + route + "}]", top,
	}
	r.file, r.cfg = r.ConfigFile(lines...), r.Config(lines...)
	return r
}

// produce writes to orders unless a record names its topic.
func (r *replayRig) produce(records ...*kgo.Record) {
	r.t.Helper()
	for _, record := range records {
		record.Topic = cmp.Or(record.Topic, "orders")
	}
	r.Produce(records...)
}

// commit gives the route's group an offset for each partition.
func (r *replayRig) commit(at ...int64) {
	r.t.Helper()
	r.Commit(r.cfg.Links(nil)[0].Group, "orders", at...)
}

// take returns what the Pub/Sub topic has got since the last call.
func (r *replayRig) take() (messages []*pubsubpb.PubsubMessage) {
	messages = r.Published("orders")[r.taken:]
	r.taken += len(messages)
	return messages
}

// run requires an exit code, and words in the output.
func (r *replayRig) run(args string, code int, words ...string) (stdout string) {
	r.t.Helper()
	return r.runIn(r.t.Context(), args, code, words...)
}

func (r *replayRig) runIn(ctx context.Context, args string, code int, words ...string) (stdout string) {
	r.t.Helper()
	var out, errs bytes.Buffer
	got := newApp(strings.NewReader(""), &out, &errs).execute(ctx, append([]string{"-c", r.file}, strings.Fields(strings.TrimPrefix(args, "topicferry "))...))
	if got != code || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(out.String()+errs.String(), word) }) {
		r.t.Fatalf("%s: got %d\n%s%s\nwant %d and %q", args, got, &out, &errs, code, words)
	}
	return out.String()
}

func decodeResult[Result any](r *replayRig, stdout string) (result Result) {
	r.t.Helper()
	rig.Must(r.t, json.Unmarshal([]byte(stdout), &result))
	return result
}
