package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tracing"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order struct{}

func shipping(t *testing.T) steps.Definition[order] {
	pack := steps.Define("pack", steps.Call("wrap", func(ctx context.Context, _ *order) error {
		if !trace.SpanFromContext(ctx).IsRecording() || steps.From(ctx).Metadata["tenant"] != "acme" {
			t.Error("the child's handler lacks its span or the host's own metadata")
		}
		return nil
	}))
	return steps.Define("ship",
		steps.Call("charge", func(ctx context.Context, _ *order) error {
			switch steps.From(ctx).Attempt {
			case 1:
				return errors.New("bank is down")
			case 2:
				panic("a bug")
			}
			return nil
		}).Retry(steps.Interval{Every: time.Millisecond}).Undo(func(context.Context, *order) error { return nil }),
		steps.Child("pack", pack, func(*order) order { return order{} }, nil),
		steps.Call("send", func(context.Context, *order) error { return steps.Reject("no address") }),
	)
}

func TestOneTraceFromStartThroughEveryStep(t *testing.T) {
	for _, c := range []struct {
		name                     string
		callerSpan, tracedStarts bool
		traces                   int
	}{{"caller has a span", true, true, 1}, {"caller has none", false, true, 1}, {"started untraced", false, false, 2}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			db, recorder := pgtest.Open(t), tracetest.NewSpanRecorder()
			provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
			plain := orchestrator.Config{
				Schema: pgtest.Schema(t, db), PollInterval: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
				Metadata: func(context.Context) map[string]string { return map[string]string{"tenant": "acme"} },
			}
			must(0, migrations.Up(t.Context(), db, migrations.Config{Schema: plain.Schema}))
			traced := tracing.Instrument(plain, tracing.Config{Provider: provider})
			worker := must(orchestrator.New(db, traced))
			p := must(orchestrator.Register(t.Context(), worker, shipping(t)))

			// Another engine starts it, so the trace can only travel through the database.
			ctx, starter := t.Context(), plain
			if c.tracedStarts {
				starter = traced
			}
			if c.callerSpan {
				var span trace.Span
				ctx, span = provider.Tracer("test").Start(ctx, "request")
				span.End()
			}
			must(orchestrator.Open[order](must(orchestrator.New(db, starter)), "ship").Start(ctx, "a", order{}))
			running, stop := context.WithCancel(t.Context())
			var run sync.WaitGroup
			run.Go(func() { must(0, worker.Run(running)) })
			_, err := p.Await(t.Context(), "a")
			stop()
			if run.Wait(); !errors.Is(err, orchestrator.ErrRejected) {
				t.Fatal(err)
			}

			var got []string
			traces := map[trace.TraceID]bool{}
			for _, span := range recorder.Ended() {
				traces[span.SpanContext().TraceID()] = true
				for _, a := range span.Attributes() {
					if a.Key == "steptable.outcome" {
						got = append(got, fmt.Sprint(span.Name(), " ", a.Value.AsString(), " ", span.Status().Code))
					}
				}
			}
			want := []string{
				"ship: charge error Error", "ship: charge panic Error", "ship: charge ok Unset",
				"pack: wrap ok Unset", "ship: send rejected Unset", "ship: charge (undo) ok Unset",
			}
			if !slices.Equal(got, want) || len(traces) != c.traces {
				t.Errorf("%d traces, want %d; spans:\n got %q\nwant %q", len(traces), c.traces, got, want)
			}
		})
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
