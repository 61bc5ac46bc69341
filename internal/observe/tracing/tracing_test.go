package tracing

import (
	"context"
	"net"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
)

// collector passes on the names of the spans that it gets, or refuses them.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	names   chan string
	refusal error
}

func (c *collector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	for _, service := range request.ResourceSpans {
		for _, scope := range service.ScopeSpans {
			for _, span := range scope.Spans {
				c.names <- span.Name
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, c.refusal
}

func startCollector(t *testing.T, refusal error) (endpoint string, names chan string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, names := grpc.NewServer(), make(chan string, 100)
	collectorpb.RegisterTraceServiceServer(server, &collector{names: names, refusal: refusal})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String(), names
}

// parent is a producer's span. A ratio keeps the traces whose rank, out of 256, is below it.
func parent(rank byte, flags trace.TraceFlags) context.Context {
	return trace.ContextWithRemoteSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{0: 1, 8: rank}, SpanID: trace.SpanID{1}, TraceFlags: flags,
	}))
}

// A busy machine must not cut a flush short.
func init() { flushTimeout = time.Minute }

func TestOffByDefault(t *testing.T) {
	provider, stop, err := Start(t.Context(), config.Tracing{}, "v1", zap.NewNop())
	if provider != nil || err != nil {
		t.Errorf("got %v, %v; want no provider", provider, err)
	}
	stop()
}

func TestExportsOnlyItsShareOfSampledTraces(t *testing.T) {
	endpoint, names := startCollector(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	provider, stop, err := Start(ctx, config.Tracing{Endpoint: endpoint, SampleRatio: 0.5}, "v1", zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	for name, from := range map[string]context.Context{
		"kept":      parent(10, trace.FlagsSampled),
		"thinned":   parent(200, trace.FlagsSampled),
		"unsampled": parent(10, 0),
		"no parent": context.Background(),
	} {
		_, span := provider.Tracer("test").Start(from, name)
		span.End()
	}
	cancel() // as at SIGTERM
	stop()
	if count := len(names); count != 1 || <-names != "kept" {
		t.Errorf("the collector got %d spans, want only the one that is kept", count)
	}
}

func TestARefusalIsLogged(t *testing.T) {
	endpoint, _ := startCollector(t, status.Error(codes.PermissionDenied, "no token"))
	core, logs := observer.New(zap.WarnLevel)
	provider, stop, err := Start(t.Context(), config.Tracing{Endpoint: endpoint, SampleRatio: 1}, "v1", zap.New(core))
	if err != nil {
		t.Fatal(err)
	}
	_, span := provider.Tracer("test").Start(parent(10, trace.FlagsSampled), "refused")
	span.End()
	stop()
	if logs.FilterField(zap.String("endpoint", endpoint)).Len() == 0 {
		t.Error("the log says nothing of the refused export")
	}
}
