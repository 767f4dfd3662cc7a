package inspect_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/steptable/steptable/inspect"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestOverviewAndTraffic(t *testing.T) {
	r := newRig(t)
	unserved := r.start(r.define("gone", steps.Call("count", count)), "unserved")
	r.shared.Exec(`UPDATE {s}.process_instance SET next_attempt_at = now() - interval '1 hour'`)
	r.engine = r.newEngine()
	parks := r.define("parks", steps.Call("count", count), steps.Call("charge", returning(steps.Park(errGateway))))
	late, patient := r.define("late", awaitPickup().Overdue(time.Millisecond)), r.define("patient", awaitPickup().Overdue(time.Hour))
	done := r.define("done", steps.Call("count", count))
	r.run()
	for i := range 3 {
		r.explained(r.start(parks, fmt.Sprint(i)), "failed once")
	}
	overdue := r.explained(r.start(late, "late"), "overdue").Instance.ID
	r.explained(r.start(patient, "patient"), "Waiting")
	r.explained(r.start(done, "done"), "Finished")

	o := Must(r.Overview(t.Context()))
	for status, want := range map[orchestrator.Status]int{"FAILED": 3, "WAITING": 2, "RUNNING": 1, "DONE": 1, "PAUSED": 0, "CANCELLED": 0} {
		if got, listed := o.Counts[status]; !listed || got != (inspect.Count{N: want}) {
			t.Errorf("%s: %v, want %d", status, got, want)
		}
	}
	if p := o.Parked; len(p) != 1 || p[0].Step != "charge" || p[0].Count.N != 3 || p[0].Errors[0].Error != "gateway timeout" {
		t.Errorf("parked: %+v", p)
	}
	if l := o.Overdue; len(l) != 2 || l[0].ID != unserved || !l[0].Unclaimed || l[1].ID != overdue || l[1].Unclaimed {
		t.Errorf("overdue: %+v", l)
	}
	if w := o.Workers; len(w) != 1 || len(w[0].Serves["parks"]) != 1 || w[0].Serves["gone"] != nil {
		t.Errorf("workers: %+v", w)
	}
	if s := Must(r.Traffic(t.Context(), "parks", 1)).Steps; len(s) != 2 || s[0].Live.N != 0 || s[1].Live.N != 3 || s[1].Parked.N != 3 {
		t.Errorf("traffic: %+v", s)
	}
	r.shared.Exec(`UPDATE {s}.process_step_log SET duration = '2 s' WHERE outcome = 'OK'`)
	if marks := Must(r.Traffic(t.Context(), "done", 1)).Marks(); marks["count"].Note != "typically 2 s" {
		t.Errorf("marks: %+v", marks)
	}
}

func TestCountsStopAtTheirLimit(t *testing.T) {
	r := newRig(t)
	p := r.define("p", awaitPickup())
	requests := make([]orchestrator.Request[order], 1001)
	for i := range requests {
		requests[i].BusinessKey = fmt.Sprint(i)
	}
	Must(p.StartMany(t.Context(), requests[:1000]))
	if live := Must(r.Processes(t.Context()))[0].Live.String(); live != "1,000" {
		t.Errorf("at the limit: %s", live)
	}
	Must(p.StartMany(t.Context(), requests[1000:]))
	if all, one := Must(r.Processes(t.Context()))[0].Live.String(), Must(r.Process(t.Context(), "p")).Live.String(); all != "1,000+" || one != "1,001" {
		t.Errorf("past the limit: %s in the list and %s alone", all, one)
	}
}

func TestAuditPagesAndFiltersByActor(t *testing.T) {
	r := newRig(t)
	id := r.start(r.define("p", awaitPickup()), "k")
	r.repair(id, orchestrator.ActionPause)
	r.shared.Exec(`INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome, actor) SELECT $1, 100 + n, now(), '', 'EDITED', 'Bo' FROM generate_series(1, 60) n`, id)
	first := Must(r.Audit(t.Context(), "", 0))
	second := Must(r.Audit(t.Context(), "", first.Earlier))
	if len(first.Entries) != 50 || len(second.Entries) != 11 || second.Earlier != 0 {
		t.Errorf("pages of %d and %d, then %d", len(first.Entries), len(second.Entries), second.Earlier)
	}
	if own := Must(r.Audit(t.Context(), " ana ", 0)); len(own.Entries) != 1 || own.Entries[0].BusinessKey != "k" || own.Earlier != 0 {
		t.Errorf("one actor's: %+v", own)
	}
}
