// Package tracing exports spans to an OpenTelemetry collector.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
)

// flushTimeout is how long a slow collector can delay an exit. Tests raise it.
var flushTimeout = time.Second

// Start returns a provider that exports to cfg.Endpoint, or nil if there is none. It does not wait
// for the collector. The export outlasts ctx, since a bridge drains after that has ended:
// only stop ends it, after sending the spans still queued.
func Start(ctx context.Context, cfg config.Tracing, version string, log *zap.Logger) (_ trace.TracerProvider, stop func(), err error) {
	if cfg.Endpoint == "" {
		return nil, func() {}, nil
	}
	ctx = context.WithoutCancel(ctx)
	// The SDK reports failed exports only through this global, whose default writes plain text to stderr.
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		log.Warn("cannot export spans; records are not affected", zap.String("endpoint", cfg.Endpoint), zap.Error(err))
	}))
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "topicferry"), attribute.String("service.version", version)),
		resource.WithHost(),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv(), // last, so that OTEL_SERVICE_NAME wins
	)
	if err != nil {
		return nil, nil, fmt.Errorf("describe this process for tracing: %w", err)
	}
	exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(cfg.Endpoint))
	if err != nil {
		return nil, nil, fmt.Errorf("export spans to %s: %w", cfg.Endpoint, err)
	}
	// The sampler joins traces that a producer has sampled, and never begins one.
	share := sdktrace.TraceIDRatioBased(cmp.Or(cfg.SampleRatio, 1))
	sampler := sdktrace.ParentBased(sdktrace.NeverSample(), sdktrace.WithRemoteParentSampled(share))
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter),
		sdktrace.WithResource(service),
		sdktrace.WithSampler(sampler),
	)
	stop = func() {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not exported", zap.String("endpoint", cfg.Endpoint), zap.Error(err))
		}
	}
	return provider, stop, nil
}
