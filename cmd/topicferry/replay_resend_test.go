package main

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

// commitRoute gives the route's group an offset for each partition.
func commitRoute(r *rig.Rig, sh shell, offsets ...int64) {
	r.Commit(sh.config().Links(nil)[0].Group, "orders", offsets...)
}

var replayEpoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// fill writes count records to each partition, a minute apart, over seven keys.
func fill(r *rig.Rig, count int) {
	var records []*kgo.Record
	for partition := range int32(2) {
		for i := range count {
			records = append(records, &kgo.Record{
				Topic: "orders", Partition: partition, Key: fmt.Appendf(nil, "%d-%d", partition, i%7), Value: fmt.Appendf(nil, "%d@%d", partition, i),
				Timestamp: replayEpoch.Add(time.Duration(i) * time.Minute),
			})
		}
	}
	r.Produce(records...)
}

// requireInOrder checks that so many records came, each first after its key's earlier ones, and each key's last one last.
func requireInOrder(t *testing.T, messages []*pubsubpb.PubsubMessage, want int) {
	t.Helper()
	seen, highest, last := map[string]bool{}, map[string]int{}, map[string]int{}
	for _, m := range messages {
		offset, _ := strconv.Atoi(m.GetAttributes()["kafka.offset"])
		if key := m.GetOrderingKey(); !seen[string(m.GetData())] && offset < highest[key] {
			t.Fatalf("%s came after offset %d of its key", m.GetData(), highest[key])
		} else {
			seen[string(m.GetData())], highest[key], last[key] = true, max(highest[key], offset), offset
		}
	}
	if len(seen) != want || !maps.Equal(highest, last) {
		t.Fatalf("%d records came, want %d; keys end at %v, want %v", len(seen), want, last, highest)
	}
}

func TestReplaySendsWhatTheRouteSentAndLeavesItAlone(t *testing.T) {
	r, sh := startOrders(t, &pubsubpb.Topic{}, "direction: both, pubsub: {subscription: billing}", "")
	fill(r, 20)
	rig.Must(t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: []byte("born in Pub/Sub")}))
	for r.PubSub.Backlog(sandbox.SubscriptionName("billing")) > 0 {
		sh.run("run --until-idle --idle 200ms", exitOK, "Caught up")
	}
	sh.run("run --until-idle --idle 1ms", exitOK, "Caught up") // passes the echo
	originals := map[string]*pubsubpb.PubsubMessage{}
	earlier := r.Published("orders")
	for _, m := range earlier[1:] {
		originals[string(m.GetData())] = m
	}
	r.Produce(&kgo.Record{Topic: "orders", Value: []byte("not sent yet")})
	admin, group := r.Admin, sh.config().Links(nil)[0].Group
	before, err := admin.FetchOffsets(t.Context(), group)
	rig.Must(t, err)

	sh.run("replay --offset 0-", exitUsage, "up to 41 records", "gets them: billing", "none back to Kafka", "stale", "has not sent them yet: orders/0@", "--yes")
	sh.run("replay --offset 0- --yes --dry-run", exitOK, "Nothing was sent")
	sh.run("replay --offset 0- --yes", exitOK, "40 records sent again", "1 skipped that came from Pub/Sub")
	resent := r.Published("orders")[len(earlier):]
	requireInOrder(t, resent, 40)
	if len(resent) != 40 {
		t.Errorf("%d messages for 40 records", len(resent))
	}
	for _, m := range resent {
		original, attributes := originals[string(m.GetData())], m.GetAttributes()
		if attributes["ferry_resend"] == "" || attributes["ferry_id"] != original.GetAttributes()["ferry_id"] || m.GetOrderingKey() != original.GetOrderingKey() {
			t.Fatalf("resent %v\noriginal %v", m, original)
		}
	}
	after, err := admin.FetchOffsets(t.Context(), group)
	rig.Must(t, err)
	if !maps.Equal(before["orders"], after["orders"]) {
		t.Errorf("the group went from %v to %v", before, after)
	}
}

func TestReplayChoosesRecords(t *testing.T) {
	r, sh := startOrders(t, &pubsubpb.Topic{}, "", "")
	fill(r, 10)
	sh.run("replay --offset 0- --yes", exitOK, "has not sent them yet: orders/0@0-9, orders/1@0-9", "Nothing was sent")
	commitRoute(r, sh, 10, 6)
	var cut kadm.Offsets
	cut.AddOffset("orders", 0, 2, -1)
	_, err := r.Admin.DeleteRecords(t.Context(), cut)
	rig.Must(t, err)
	for args, want := range map[string]string{
		"--offset 0-":                "[orders/0@2-9 orders/1@0-5] [orders/1@6-9] [orders/0@0-1]",
		"--offset 4 --partition 1":   "[orders/1@4-4] [] []",
		"--range orders/1@3-":        "[orders/1@3-5] [orders/1@6-9] []",
		"--since 1h":                 "[] [] []",
		"--since NOW --topic orders": "[] [] []",
		"--since 2020-01-01T00:03:00Z --until 2020-01-01T01:05:00+01:00": "[orders/0@3-4 orders/1@3-4] [] []",
		"--since 0001-01-01T00:00:00Z --until 1h --partition 1":          "[orders/1@0-5] [orders/1@6-9] []",
	} {
		part := decodeResult[resendResult](t, sh.run("replay --dry-run -o json "+args, exitOK)).Parts[0]
		if got := fmt.Sprint(part.Ranges, part.Unsent, part.Deleted); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
	sh.run("replay --dry-run --since 2019-01-01T00:00:00Z", exitOK, "Kafka has deleted its oldest records")
	sh.run("replay --yes --offset 50-60", exitOK, "Kafka has orders/0@2-9, orders/1@0-9", "Nothing was sent")
	for args, words := range map[string]string{
		"":                                    "say where to start",
		"--from-offset 3":                     "offsets with --offset",
		"--since=":                            "--since is empty",
		"--since yesterday":                   "neither a time",
		"--since 2999-01-01T00:00:00Z":        "in the future",
		"--since 1h --until 2h":               "earlier than",
		"--offset 9-3":                        "not an offset",
		"--offset 0- --topic order":           "did you mean orders",
		"--offset 0- --partition 2":           "no partition 2",
		"--offset 0- --rate -1":               "--rate",
		"--offset 0- --purge":                 "needs --subscription",
		"--range orders@1":                    "such as orders/3@7-20",
		"--range orders/2@1":                  "no partition orders/2",
		"--range orders/0@1,orders/0@5":       "two ranges",
		"--subscription billing --offset 1":   "does not go with --subscription",
		"--subscription billing":              "either --since or --snapshot",
		"--subscription= --since 1h":          "--subscription is empty",
		"--subscription a/b --since 1h":       "not a subscription's name",
		"--subscription nowhere --since 1h":   "there is no subscription",
		"--subscription billing --snapshot x": "not a name that Pub/Sub allows",
	} {
		sh.run("replay --yes "+args, exitUsage, words)
	}
	if sent := r.Published("orders"); len(sent) > 0 {
		t.Errorf("%d messages were sent", len(sent))
	}
}

func TestReplayLeavesOutAbortedRecords(t *testing.T) {
	r, sh := startOrders(t, &pubsubpb.Topic{}, "", "")
	writer := r.NewClient(kgo.TransactionalID("t"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		rig.Must(t, writer.BeginTransaction())
		rig.Must(t, writer.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: fmt.Append(nil, end)}).FirstErr())
		rig.Must(t, writer.EndTransaction(t.Context(), end))
	}
	commitRoute(r, sh, 4)
	sh.run("replay --offset 0- --yes", exitOK, "1 record sent again")
	if sent := r.Published("orders"); len(sent) != 1 || string(sent[0].GetData()) != "true" {
		t.Errorf("sent %v", sent)
	}
}

func TestReplayKeepsOrderThroughFaultsAndResumes(t *testing.T) {
	r, sh := startOrders(t, &pubsubpb.Topic{}, "", "memory_budget: 4MiB")
	fill(r, 6000) // more than the budget holds
	commitRoute(r, sh, 6000, 6000)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var calls atomic.Int64
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method != pubsubd.MethodPublish {
			return pubsubd.Fault{}
		}
		n := calls.Add(1)
		if n == 10 {
			interrupt()
		}
		if n%3 == 0 {
			return pubsubd.Fault{Err: status.Error(codes.Unavailable, "injected"), LoseReply: n%2 == 0}
		}
		return pubsubd.Fault{}
	})
	first := decodeResult[resendResult](t, sh.runIn(ctx, "replay --offset 0- --yes -o json", exitFailed, "interrupted"))
	if len(first.Resume) != 1 {
		t.Fatalf("resume: %q", first.Resume)
	}
	sh.run(first.Resume[0]+" --yes", exitOK)
	requireInOrder(t, r.Published("orders"), 12000)
	if calls.Load() > 6000 {
		t.Errorf("%d requests, so nothing was batched", calls.Load())
	}
}

func TestReplayNamesWhatItCannotSend(t *testing.T) {
	r, sh := startOrders(t, &pubsubpb.Topic{}, "ordering: partition", "")
	fill(r, 30)
	commitRoute(r, sh, 30, 30)
	r.PubSub.RefuseMessages(func(_ string, m *pubsubpb.PubsubMessage) bool { return string(m.GetData()) == "1@17" })
	sh.run("replay --offset 0- --yes", exitFailed, "orders/1@17  not sent", "59 records sent again", "1 not sent")
	requireInOrder(t, r.Published("orders"), 59)

	r.PubSub.RefuseMessages(func(string, *pubsubpb.PubsubMessage) bool { return true })
	sh.run("replay --offset 0- --partition 0 --yes", exitFailed, "refused 10 records in a row", "--range orders/0@10-29")
	r.PubSub.RefuseMessages(nil)

	r.PubSub.Deny("", pubsubd.MethodPublish)
	sh.run("replay --offset 5- --yes", exitFailed, "roles/pubsub.publisher", "--range orders/0@5-29,orders/1@5-29")
	r.PubSub.Allow("", pubsubd.MethodPublish)

	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		return pubsubd.Fault{Err: status.Error(map[bool]codes.Code{true: codes.Unavailable, false: codes.PermissionDenied}[call.Publish != nil], "injected")}
	})
	sh.run("replay --offset 5- --yes --patience 20ms --rate 5000", exitUnreachable, "gets them.", "--range orders/0@5-29,orders/1@5-29 --rate 5000")
}

func TestReplayRefusesATopicThatCouldDropItsRecords(t *testing.T) {
	r, sh := startOrders(t, nil, "", "")
	fill(r, 1)
	commitRoute(r, sh, 1, 1)
	sh.run("replay --offset 0- --yes", exitFailed, "does not exist")
	rig.Must(t, r.CreatePubSubTopic("orders"))
	sh.run("replay --offset 0- --yes", exitFailed, "would discard")
	rig.Must(t, r.PubSub.SetTransforms("projects/sandbox/topics/orders", pubsubd.Transform(true)))
	sh.run("replay --offset 0- --yes", exitFailed, "message transform")
}

func TestReplayAppliesTheRoutesSchema(t *testing.T) {
	const definition = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"}]}`
	registry := registrytest.New(t)
	known := registry.Avro("orders-value", definition)
	unknown := registry.Avro("orders-value", strings.Replace(definition, `"id"`, `"amount"`, 1))
	r, sh := startOrders(t, nil, "schema: {encoding: json, tombstones: drop}", fmt.Sprintf("schema_registry: {url: %q}", registry.URL()))
	r.PubSub.SetCreationDelay(0) // the schema and the topic stand for old ones
	pool, err := pubsub.Connect(sh.config().PubSub)
	rig.Must(t, err)
	defer pool.Close()
	bound, err := pubsubpb.NewSchemaServiceClient(pool).CreateSchema(t.Context(), &pubsubpb.CreateSchemaRequest{
		Parent: "projects/sandbox", SchemaId: "orders", Schema: &pubsubpb.Schema{Type: pubsubpb.Schema_AVRO, Definition: definition},
	})
	rig.Must(t, err)
	rig.Must(t, r.PubSub.CreateTopic(&pubsubpb.Topic{
		Name: sandbox.TopicName("orders"), SchemaSettings: &pubsubpb.SchemaSettings{Schema: bound.GetName(), Encoding: pubsubpb.Encoding_JSON},
	}))
	rig.Must(t, r.CreateSubscription("billing", "orders"))
	for _, value := range [][]byte{registrytest.Framed(known, []byte{14}), nil, []byte("secret"), registrytest.Framed(unknown, []byte{2})} {
		r.Produce(&kgo.Record{Topic: "orders", Key: []byte("k"), Value: value})
	}
	commitRoute(r, sh, 4)

	registry.Fail(503)
	sh.run("replay --offset 0- --yes --patience 1ms", exitUnreachable, "--range orders/0@0-3")
	registry.Fail(0)
	out := sh.run("replay --offset 0- --yes", exitFailed, "1 record sent again", "1 tombstone dropped", "orders/0@2  not sent", "has no revision for", "--range orders/0@3-3")
	if sent := r.Published("orders"); len(sent) != 1 || string(sent[0].GetData()) != `{"id":7}` || sent[0].GetAttributes()["ferry_schema"] == "" || strings.Contains(out, "secret") {
		t.Errorf("sent %v, and printed %s", sent, out)
	}
}
