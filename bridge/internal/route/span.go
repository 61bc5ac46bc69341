package route

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// SampledParent returns the span that a record's traceparent names, or nil if it needs no span of ours.
func (s *Services) SampledParent(headers []kgo.RecordHeader) *trace.SpanContext {
	if s.Tracer == nil {
		return nil
	}
	for _, h := range slices.Backward(headers) {
		if h.Key == "traceparent" {
			carrier := propagation.MapCarrier{h.Key: string(h.Value)}
			if parent := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier)); parent.IsSampled() {
				return &parent
			}
			break
		}
	}
	return nil
}

// EmitSpan records a settled record's time in the bridge.
func (s *Services) EmitSpan(parent *trace.SpanContext, r *Route, destination string, read time.Time, deadLettered bool) {
	if parent == nil {
		return
	}
	_, span := s.Tracer.Start(trace.ContextWithRemoteSpanContext(context.Background(), *parent), "topicferry "+string(r.Direction),
		trace.WithTimestamp(read), trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(attribute.String("topicferry.route", r.Config.Name), attribute.String("messaging.destination.name", destination)))
	if deadLettered {
		span.SetStatus(codes.Error, "dead-lettered")
	}
	span.End()
}
