package store_test

import (
	"encoding/json"
	"fmt"
	. "github.com/steptable/steptable/internal/store"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
)

// planResults claims an instance for each result, and plans its write.
func (r *planRig) planResults(results ...machine.Result) []*Write {
	r.t.Helper()
	starts := make([]Start, len(results))
	for i := range starts {
		starts[i] = Start{ID: NewID(), Key: NewID(), Payload: []byte(`{"v":"as started"}`)}
	}
	claimed, err := InTx(r.t.Context(), r.Store, pg.Write, func(tx *Tx) ([]*Claimed, error) {
		if _, err := tx.Start(Origin{Version: r.version}, starts...); err != nil {
			return nil, err
		}
		return tx.Claim(time.Minute, Quota{Lane: Lane{VersionID: r.version.VersionID}, N: len(starts)})
	})
	r.check(err)
	writes := make([]*Write, len(results))
	for i, result := range results {
		result.AttemptID = claimed[i].State.OpenAttempts()[0].AttemptID
		writes[i], err = r.Plan(&claimed[i].Instance, result)
		r.check(err)
	}
	return writes
}

func (r *planRig) write(writes ...*Write) ([]bool, error) {
	return InTx(r.t.Context(), r.Store, pg.Write, func(tx *Tx) ([]bool, error) { return tx.Write(writes...) })
}

// describe returns the instance's value and error, and those of its log entries after the start.
func (r *planRig) describe(w *Write) (described string) {
	r.t.Helper()
	r.check(r.db.QueryRowContext(r.t.Context(), r.SQL(`
		SELECT concat_ws('|', payload->>'v', coalesce(last_error, '-'), attempts, (
			SELECT string_agg(concat(coalesce(change->0->>'value', '-'), '|', coalesce(detail, '-')), ';')
			FROM {s}.process_step_log WHERE instance_id = i.id AND seq > 1))
		FROM {s}.process_instance i WHERE id = $1`), w.Before.ID).Scan(&described))
	return described
}

func TestEachRowOfABatchGetsItsOwnValues(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	var results []machine.Result
	var want []string
	for _, odd := range []string{"NULL", `"a", \b\`, "{x,y}", " ключ "} {
		value, _ := json.Marshal(odd + "\x1f")
		results = append(results,
			machine.Result{Outcome: machine.Failed, Error: odd + "."},
			machine.Result{Patch: payload.Patch{{Path: "/v", Value: value}}},
			machine.Result{Outcome: machine.Unrun},
			machine.Result{})
		want = append(want,
			fmt.Sprintf("as started|%[1]s.|1|-|%[1]s.", odd),
			fmt.Sprintf("%[1]s\x1f|-|0|%[1]s\x1f|-", odd),
			"as started|-|0",
			"as started|-|0|-|-")
	}
	results[0].Error, want[0] = "NULL", "as started|NULL|1|-|NULL"

	for _, size := range []int{1, 2, 3, len(results)} {
		writes := r.planResults(results...)
		for first := 0; first < len(writes); first += size {
			_, err := r.write(writes[first:min(first+size, len(writes))]...)
			r.check(err)
		}
		for i, w := range writes {
			if got := r.describe(w); got != want[i] {
				t.Errorf("in batches of %d, row %d is %q, want %q", size, i, got, want[i])
			}
		}
	}
}

func TestStaleWriteBesideACurrentOneLogsNothing(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	writes := r.planResults(machine.Result{}, machine.Result{})
	former := *writes[0].Before
	former.Lease = NewID()
	stale, err := r.Plan(&former, machine.Result{AttemptID: former.State.OpenAttempts()[0].AttemptID, Outcome: machine.Failed, Error: "stale"})
	r.check(err)

	stored, err := r.write(stale, writes[0], writes[1])

	r.check(err)
	if got := fmt.Sprint(stored, r.describe(writes[0])); got != "[false true true]as started|-|0|-|-" {
		t.Errorf("got %s", got)
	}
}

func TestDocumentThatIsNotJSONCannotReachAnotherRow(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	writes := r.planResults(machine.Result{Patch: payload.Patch{{Value: []byte("1\x1f2")}}}, machine.Result{})
	writes[0].DropChange(0)

	if _, err := r.write(writes...); !pg.Unstorable(err) {
		t.Errorf("got %v, and the other row is %s", err, r.describe(writes[1]))
	}
}

func TestStateWithNULIsRefused(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	i := r.planResults(machine.Result{})[0].After
	i.State.Tokens[0].Error = "a\x00b"

	if _, err := r.Plan(i); !pg.Unstorable(err) {
		t.Errorf("got %v", err)
	}
}
