package e2e

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// spanCollector notes, for each span, its service and the traceparent that it is a child of.
type spanCollector struct {
	collectorpb.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []string
}

func (c *spanCollector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range request.ResourceSpans {
		var service string
		for _, attribute := range process.Resource.Attributes {
			if attribute.Key == "service.name" {
				service = attribute.Value.GetStringValue()
			}
		}
		for _, scope := range process.ScopeSpans {
			for _, span := range scope.Spans {
				c.spans = append(c.spans, fmt.Sprintf("%s under 00-%x-%x-01", service, span.TraceId, span.ParentSpanId))
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func (c *spanCollector) sorted() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(slices.Values(c.spans))
}

func startSpanCollector(t *testing.T) (collector *spanCollector, address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	server, collector := grpc.NewServer(), new(spanCollector)
	collectorpb.RegisterTraceServiceServer(server, collector)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return collector, listener.Addr().String()
}

func TestTraceparentCrossesAndSampledRecordsGetASpan(t *testing.T) {
	t.Parallel()
	traceparent := func(n int, flags string) string { return fmt.Sprintf("00-%032x-%016x-%s", n, 100+n, flags) }
	fromKafka := map[string]string{"sampled": traceparent(1, "01"), "unsampled": traceparent(2, "00"), "malformed": "00-xyz"}
	fromPubSub := map[string]string{"sampled": traceparent(3, "01"), "unsampled": traceparent(4, "00")}

	for name, wantSpans := range map[string][]string{
		"collector up": {
			"topicferry under " + fromKafka["sampled"],
			"topicferry under " + fromPubSub["sampled"],
		},
		"collector down": nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			collector, address := startSpanCollector(t)
			network := harness.NewProxy(t, address)
			if wantSpans == nil {
				network.Outage()
			}
			r := harness.New(t)
			source, destination := r.KafkaTopic("source", 1), r.KafkaTopic("destination", 1)
			r.PubSubTopic("out", "out-check")
			r.PubSubTopic("back", "in-ferry")
			for label, parent := range fromKafka {
				r.Produce(&kgo.Record{Topic: source, Value: []byte(label), Headers: []kgo.RecordHeader{{Key: "traceparent", Value: []byte(parent)}}})
			}
			for label, parent := range fromPubSub {
				name := map[string]string{"sampled": "googclient_traceparent", "unsampled": "traceparent"}[label]
				r.Publish("back", &pubsub.Message{Data: []byte(label), Attributes: map[string]string{name: parent}})
			}
			bridge := r.Start(r.Config(`
tracing: {endpoint: "http://%s"}
routes:
- {name: out, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: out}}
- {name: in, direction: to-kafka, kafka: {topic: %s}, pubsub: {topic: back, subscription: in-ferry}}
`, network.Addr, source, destination), "OTEL_BSP_SCHEDULE_DELAY=50")
			bridge.AwaitMetric(5, "topicferry_records_total", `outcome="delivered"`)
			bridge.Eventually(func() error {
				if got := collector.sorted(); len(got) < len(wantSpans) {
					return fmt.Errorf("the collector has only %q", got)
				}
				return nil
			})
			bridge.Stop()

			inPubSub, inKafka := map[string]string{}, map[string]string{}
			for _, message := range r.Inbox("out-check").Await(len(fromKafka)) {
				inPubSub[string(message.Data)] = message.Attributes["traceparent"]
			}
			for _, record := range r.KafkaRecords(destination) {
				inKafka[string(record.Value)] = harness.Header(record, "traceparent")
			}
			if !maps.Equal(inPubSub, fromKafka) || !maps.Equal(inKafka, fromPubSub) {
				t.Errorf("Pub/Sub has %v, want %v\nKafka has %v, want %v", inPubSub, fromKafka, inKafka, fromPubSub)
			}
			if got := collector.sorted(); !slices.Equal(got, wantSpans) {
				t.Errorf("the collector has %q, want %q", got, wantSpans)
			}
			if wantSpans == nil {
				bridge.AwaitLog("WARNING", "spans")
			}
		})
	}
}
