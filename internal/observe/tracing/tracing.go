// Package tracing exports spans to an OpenTelemetry collector.
package tracing

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
)

// Start returns a provider that exports to cfg.Endpoint, or nil if there is none. It does not wait
// for the collector. The function, never nil, sends the spans still queued, for as long as its
// context allows, and stops the export.
func Start(ctx context.Context, cfg config.Tracing, version string, log *zap.Logger) (trace.TracerProvider, func(context.Context), error) {
	nothingToStop := func(context.Context) {}
	if cfg.Endpoint == "" {
		return nil, nothingToStop, nil
	}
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
		return nil, nothingToStop, fmt.Errorf("describe this process for tracing: %w", err)
	}
	exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(cfg.Endpoint))
	if err != nil {
		return nil, nothingToStop, fmt.Errorf("export spans to %s: %w", cfg.Endpoint, err)
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter),
		sdktrace.WithResource(service),
		sdktrace.WithSampler(sampler(cfg.SampleRatio)),
	)
	stop := func(ctx context.Context) {
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not exported", zap.String("endpoint", cfg.Endpoint), zap.Error(err))
		}
	}
	return provider, stop, nil
}

// sampler joins traces that a producer has sampled, and never begins one.
func sampler(ratio float64) sdktrace.Sampler {
	if ratio == 0 {
		ratio = 1
	}
	return sdktrace.ParentBased(sdktrace.NeverSample(), sdktrace.WithRemoteParentSampled(sdktrace.TraceIDRatioBased(ratio)))
}
