package sweeper_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func TestAFullBatchThatMustStayDoesNotHideWhatCanBePruned(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{BatchSize: 10, Retention: time.Hour})
	p := r.define("p", steps.Call("charge", Nothing[order]))
	Must(r.Subscribe(t.Context(), "slow"))
	for i := range 11 {
		r.drive(p, fmt.Sprint(i))
		r.Advance(time.Second)
	}
	r.Exec(`DELETE FROM {s}.process_event WHERE instance_id = (SELECT id FROM {s}.process_instance WHERE business_key = '10')`)
	r.Advance(time.Hour)

	r.sweep(counts{sweeper.Retained: 10, sweeper.Pruned: 1})
	if n := r.count(`process_instance WHERE business_key = '10'`); n != 0 {
		t.Error("the eleventh instance was not pruned")
	}
}

func TestAFullBatchOfUndeliverableMailDoesNotHideTheRest(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{BatchSize: 10})
	p := r.define("p", awaitSignal())
	var last string
	for i := range 11 {
		last = r.drive(p, fmt.Sprint(i))
		Check(t, p.Cancel(t.Context(), fmt.Sprint(i), "no"))
	}
	r.Exec(`UPDATE {s}.process_inbox SET body = '7' WHERE instance_id <> $1`, last)
	r.Advance(time.Hour)

	found := Must(r.Sweeper().Sweep(t.Context())).Counts
	if found[sweeper.Unmendable] != 10 || found[sweeper.UndeliveredMail] != 1 {
		t.Errorf("found %v", found)
	}
	r.wantStatus(last, orchestrator.StatusCancelled)
}
