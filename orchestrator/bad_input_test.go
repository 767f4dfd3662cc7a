package orchestrator_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestBadKeysAreRefusedByEveryCall(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	ctx, p := t.Context(), Define(r, waitForGo("wait"))
	second := func(_ any, err error) error { return err }
	for key, says := range map[string]string{"": "empty", " ": "empty", strings.Repeat("k", 256): "255", "a\x00b": "NUL", "a\xffb": "UTF-8"} {
		for _, err := range []error{
			second(p.Start(ctx, key, order{})),
			second(p.StartMany(ctx, []orchestrator.Request[order]{{BusinessKey: "good"}, {BusinessKey: key}})),
			second(p.StartAgain(ctx, key, 1, order{})),
			second(p.SignalWithStart(ctx, key, order{}, goSignal.With("", 1))),
			second(p.Get(ctx, key)), second(p.Await(ctx, key)), second(r.Find(ctx, key)),
			p.Signal(ctx, key, goSignal.With("", 1)), p.Cancel(ctx, key, ""), p.Retry(ctx, key),
		} {
			ErrorIs(t, err, orchestrator.ErrInvalid, "business key", says)
		}
	}
	Equal(t, "instances", r.CountInstances("true"), 0)
	Must(p.Start(ctx, strings.Repeat("k", 255), order{}))
}

func TestBadPayloadsAndSignalsAreRefusedWithoutSpoilingTheHostTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	Define(r, waitForGo("wait"))
	tx := r.Begin()
	p, signal := orchestrator.Open[any](r.Engine, "p").WithTx(tx), steps.NewSignal[any]("go")
	Must(p.Start(t.Context(), "live", order{Note: strings.Repeat("x", 1<<20-len(`{"note":""}`))}))
	for _, c := range []struct {
		value any
		want  error
		says  string
	}{
		{order{Note: "a\x00b"}, orchestrator.ErrInvalid, "NUL"},
		{order{Marks: map[string]int{"a\xffb": 1}}, orchestrator.ErrInvalid, "UTF-8"},
		{order{Note: strings.Repeat("x", 1<<20)}, orchestrator.ErrTooLarge, "MaxPayloadBytes"},
		{math.NaN(), orchestrator.ErrInvalid, "JSON"},
		{json.RawMessage(`{`), orchestrator.ErrInvalid, "JSON"},
	} {
		_, err := p.Start(t.Context(), "k", c.value)
		ErrorIs(t, err, c.want, "payload", c.says)
		ErrorIs(t, p.Signal(t.Context(), "live", signal.With("", c.value)), c.want, "signal", c.says)
	}
	ErrorIs(t, p.Signal(t.Context(), "live", signal.With("a\x00", 1)), orchestrator.ErrInvalid, "message id")
	ErrorIs(t, p.Signal(t.Context(), "live", steps.Message{}), orchestrator.ErrInvalid, "signal's name")
	Check(t, p.Cancel(t.Context(), "live", "a reason is cleaned \x00\xff"))

	Check(t, tx.Commit())
	Equal(t, "instances", r.CountInstances("true"), 1)
}

func TestJSONThatOnlyPostgreSQLRefusesIsInvalidInput(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	Define(r, waitForGo("wait"))
	p := orchestrator.Open[json.RawMessage](r.Engine, "p")
	for _, data := range []string{`{"n":1e999999}`, `"\ud800"`} {
		_, err := p.Start(t.Context(), "k", json.RawMessage(data))
		ErrorIs(t, err, orchestrator.ErrInvalid)
	}
}

func TestMisbehavingHandlerParksOnlyItsOwnInstance(t *testing.T) {
	t.Parallel()
	type document struct {
		Case, Text string
		Number     json.Number `json:",omitempty"`
		Float      float64
	}
	const unstorable = "cannot be stored"
	cases := map[string]struct {
		do   func(*document) error
		says string
	}{
		"NUL in an error":       {func(*document) error { return errors.New("a\x00b") }, "a\uFFFDb"},
		"bad UTF-8 in an error": {func(*document) error { return errors.New("a\xffb") }, "a\uFFFDb"},
		"huge error":            {func(*document) error { return errors.New(strings.Repeat("é", 5<<20)) }, "é..."},
		"nil pointer as error":  {func(*document) error { return (*os.PathError)(nil) }, "nil pointer"},
		"panic":                 {func(*document) error { panic("oh\x00no") }, "panic: oh"},
		"Goexit":                {func(*document) error { runtime.Goexit(); return nil }, "without returning"},
		"NUL in output":         {func(d *document) error { d.Text = "a\x00b"; return nil }, unstorable},
		"bad UTF-8 in output":   {func(d *document) error { d.Text = "a\xffb"; return nil }, unstorable},
		"huge output":           {func(d *document) error { d.Text = strings.Repeat("x", 100<<10); return nil }, "too large"},
		"NaN in output":         {func(d *document) error { d.Float = math.NaN(); return nil }, unstorable},
		"number past jsonb":     {func(d *document) error { d.Number = "1e999999"; return nil }, unstorable},
	}
	r := newRig(t, orchestrator.Config{MaxPayloadBytes: 64 << 10})
	p := Define(r, steps.Call("first", Nothing[document]).Undo(Nothing[document]), steps.Call("s", func(_ context.Context, d *document) error {
		if c, bad := cases[d.Case]; bad {
			return c.do(d)
		}
		return nil
	}).Retry(steps.Interval{Attempts: 2, Every: time.Millisecond}))
	for name := range cases {
		Must(p.Start(t.Context(), name, document{Case: name}))
		Must(p.Start(t.Context(), "beside "+name, document{}))
	}

	r.StartWorker()

	for name, c := range cases {
		result, err := p.Await(t.Context(), name)
		ErrorIs(t, err, orchestrator.ErrParked, c.says)
		if len(result.LastError) > 4096 || !utf8.ValidString(result.LastError) || result.Payload != (document{Case: name}) {
			t.Errorf("%s: %d bytes of error, and the payload %.100v", name, len(result.LastError), result.Payload)
		}
		r.WantPath(result.ID, "", orchestrator.OutcomeCompensated)
		r.WantPath(Must(p.Await(t.Context(), "beside "+name)).ID, "STARTED, first OK, s OK, FINISHED")
	}
}

func TestStoredJSONThatNoLongerFitsParksUntilItIsMended(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("s", increment).UndoWhenExhausted(), waitForGo("wait"))
	Must(orchestrator.Open[json.RawMessage](r.Engine, "p").Start(t.Context(), "k", json.RawMessage(`{"n":"seven"}`)))
	r.StartWorker()

	_, err := p.Await(t.Context(), "k")
	ErrorIs(t, err, orchestrator.ErrParked, "does not fit", "order", "retry")
	result, err := p.Get(t.Context(), "k")
	ErrorIs(t, err, orchestrator.ErrInvalid, "does not fit")
	Equal(t, "status", result.Status, orchestrator.StatusFailed)
	r.Exec(`UPDATE {s}.process_instance SET payload = '{"n":7}'`)
	Check(t, p.Retry(t.Context(), "k"))
	Equal(t, "N", Reach(t, p, "k", orchestrator.StatusWaiting).Payload.N, 8)

}

func TestBadSettingsAreAllNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	_, err := orchestrator.New(r.DB, orchestrator.Config{Concurrency: -1, Lease: 30})
	ErrorIs(t, err, orchestrator.ErrInvalid, "Config.Concurrency", "Config.Lease")
	_, err = orchestrator.New(r.DB, orchestrator.Config{Schema: "my-schema"})
	ErrorIs(t, err, orchestrator.ErrInvalid, "schema name")
	_, err = orchestrator.New(nil, orchestrator.Config{})
	ErrorIs(t, err, orchestrator.ErrInvalid, "nil")
	_, err = orchestrator.Register(t.Context(), r.Engine, steps.Define("p", steps.Call[order]("s", nil)))
	ErrorIs(t, err, orchestrator.ErrInvalidDefinition, `"s"`)
	Equal(t, "stored definitions", Value[int](r, `SELECT count(*) FROM {s}.process_definition`), 0)
}
