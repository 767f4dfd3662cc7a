// Package tracing gives each instance one OpenTelemetry trace, from the caller of
// Start through every attempt of every step, across restarts and into its children:
//
//	engine, err := orchestrator.New(db, tracing.Instrument(config, tracing.Config{}))
//
// Use it in every binary that starts instances or runs steps.
package tracing

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Config says where spans go. The zero value is ready for use.
type Config struct {
	// Provider makes the spans. The default is otel.GetTracerProvider().
	Provider trace.TracerProvider
	// Propagator writes the trace into an instance's metadata, which holds 4 KiB.
	// The default is W3C Trace Context, without baggage.
	Propagator propagation.TextMapPropagator
}

type tracer struct {
	trace.Tracer
	propagator propagation.TextMapPropagator
	// own is the host's Metadata function, or nil.
	own func(context.Context) map[string]string
}

// Instrument returns the engine's settings with tracing added. Their own
// Metadata is kept, and their Middleware runs inside each span.
func Instrument(engine orchestrator.Config, config Config) orchestrator.Config {
	if config.Provider == nil {
		config.Provider = otel.GetTracerProvider()
	}
	if config.Propagator == nil {
		config.Propagator = propagation.TraceContext{}
	}
	t := tracer{config.Provider.Tracer("github.com/steptable/steptable/tracing"), config.Propagator, engine.Metadata}
	engine.Metadata = t.metadata
	engine.Middleware = slices.Concat([]orchestrator.Middleware{t.attempt}, engine.Middleware)
	return engine
}

// metadata makes a span of its own, so that the steps share a trace even if the caller has none.
func (t tracer) metadata(ctx context.Context) map[string]string {
	values := propagation.MapCarrier{}
	if t.own != nil {
		maps.Copy(values, t.own(ctx))
	}
	ctx, span := t.Start(ctx, "steptable start", trace.WithSpanKind(trace.SpanKindProducer))
	defer span.End()
	t.propagator.Inject(ctx, values)
	return values
}

func (t tracer) attempt(ctx context.Context, next func(context.Context) error) error {
	info := steps.From(ctx)
	// The context's own span, if any, is that of a request that called Drive.
	driver := trace.LinkFromContext(ctx)
	ctx = t.propagator.Extract(trace.ContextWithSpanContext(ctx, traceOf(info.InstanceID)), propagation.MapCarrier(info.Metadata))
	ctx, span := t.Start(ctx, info.Process+": "+info.Step, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(driver), trace.WithAttributes(
		attribute.String("steptable.instance_id", info.InstanceID),
		attribute.String("steptable.process", info.Process),
		attribute.String("steptable.business_key", info.BusinessKey),
		attribute.String("steptable.step", info.Step),
		attribute.Int("steptable.attempt", info.Attempt),
	))
	defer span.End()
	outcome, fault := "panic", "the handler panicked"
	defer func() {
		span.SetAttributes(attribute.String("steptable.outcome", outcome))
		if fault != "" {
			span.SetStatus(codes.Error, fault)
		}
	}()
	err := next(ctx)
	outcome, fault = describe(err)
	return err
}

// traceOf is the trace of an instance that started without one, as by a
// schedule. It names no parent span, which leaves the decision to the sampler.
func traceOf(instanceID string) trace.SpanContext {
	sum := sha256.Sum256([]byte(instanceID))
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(sum[:16])})
}

// describe tells a handler's answers from its failures.
func describe(err error) (outcome, fault string) {
	switch {
	case err == nil:
		return "ok", ""
	case is[*handler.Parked](err):
		return "parked", text.Clean(err.Error())
	case is[*handler.Rejection](err):
		return "rejected", ""
	case is[*handler.Postponement](err):
		return "not_yet", ""
	case is[*handler.Declined](err):
		return "declined", ""
	}
	return "error", text.Clean("failed: " + err.Error())
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
