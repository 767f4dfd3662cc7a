package orchestrator_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestStepChangesOnlyWhatItChanged(t *testing.T) {
	t.Parallel()
	type account struct {
		ID      int64          `json:"id"`
		Limit   uint64         `json:"limit"`
		List    []int          `json:"list"`
		Marks   map[string]int `json:"marks"`
		Removed *int           `json:"removed,omitempty"`
		Nulled  *int           `json:"nulled"`
		Owner   struct {
			Name string `json:"name"`
		} `json:"owner"`
		Absent int `json:"absent"`
	}
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("s", func(_ context.Context, a *account) error {
		a.ID, a.Limit, a.List, a.Removed, a.Nulled, a.Owner.Name = a.ID+1, math.MaxUint64, a.List[:1], nil, nil, "Bo"
		a.Marks["a/b~c"] = 3
		delete(a.Marks, "gone")
		return nil
	}))
	Must(orchestrator.Open[json.RawMessage](r.Engine, "p").Start(t.Context(), "k", json.RawMessage(`{
		"id": 9007199254740992, "list": [1, 2], "marks": {"kept": 1, "gone": 2}, "removed": 1, "nulled": 1,
		"owner": {"name": "Al", "newer": true}, "newer": 123456789012345678901234567890.50}`)))
	r.StartWorker()

	Must(p.Await(t.Context(), "k"))

	Equal(t, "payload", Value[string](r, `SELECT payload FROM {s}.process_instance`), Value[string](r, `SELECT $1::text::jsonb`, `{
		"id": 9007199254740993, "limit": 18446744073709551615, "list": [1], "marks": {"kept": 1, "a/b~c": 3}, "nulled": null,
		"owner": {"name": "Bo", "newer": true}, "newer": 123456789012345678901234567890.50}`))
}

func TestWriteFromBesideARunningStepSurvivesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := NewGate[order](t)
	p := Define(r, waitForGo("wait").Remind(1, steps.Call("remind", func(ctx context.Context, o *order) error {
		o.Note = "reminded"
		return gate.Pass(ctx, o)
	})))
	r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))
	gate.AwaitEntries(t, 1)
	Check(t, p.Signal(t.Context(), "k", goSignal.With("", 1)))
	r.AwaitInstances(1, `payload->'items' = '[1]'`)

	gate.Open()

	Equal(t, "payload", Must(p.Await(t.Context(), "k")).Payload, order{Note: "reminded", Items: []int{1}})
}

func TestLargePayloadAndLongHistoryComeBackWhole(t *testing.T) {
	t.Parallel()
	const passes = 255
	r := newRig(t, orchestrator.Config{})
	p := Define(r, waitForGo("wait"), steps.Loop("again", steps.Call("count", increment)).While(func(o *order) bool { return o.N < passes }))
	note := strings.Repeat(`<é & "\ 😀>`, 300)
	r.StartWorker()
	started := Must(p.SignalWithStart(t.Context(), "k", order{Note: note}, goSignal.With("", 1)))

	Equal(t, "note", Must(p.Await(t.Context(), "k")).Payload.Note, note)

	counted := 0
	for i, entry := range r.Entries(started.ID) {
		Equal(t, "seq", entry.Seq, i+1)
		if entry.Step == "count" {
			counted++
			Equal(t, "change", fmt.Sprintf("%s", entry.Changes), fmt.Sprintf("[{/n %d }]", counted))
		}
	}
	Equal(t, "passes", counted, passes)
}

// encoding/json matches a field to a key in any case, so its changes must go to that key.
func TestChangesReachKeysThatAreStoredInAnotherCase(t *testing.T) {
	t.Parallel()
	type invoice struct {
		Total    int
		Discount int `json:",omitempty"`
		Payer    struct{ Name string }
		Marks    map[string]int
	}
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("s", func(_ context.Context, i *invoice) error {
		i.Total, i.Discount, i.Payer.Name, i.Marks["A"] = 6, 0, "Bo", 2
		return nil
	}))
	Must(orchestrator.Open[json.RawMessage](r.Engine, "p").Start(t.Context(), "k",
		json.RawMessage(`{"total": 5, "discount": 1, "payer": {"name": "Al"}, "marks": {"a": 1}}`)))

	result := Must(p.Drive(t.Context(), "k"))

	Equal(t, "payload", fmt.Sprint(result.Payload), "{6 0 {Bo} map[A:2 a:1]}")
	Equal(t, "stored", string(result.Instance.Payload), `{"marks": {"A": 2, "a": 1}, "payer": {"name": "Bo"}, "total": 6}`)
}
