package sweeper_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
	"github.com/steptable/steptable/tasks"
)

// archivingRig records each call of Archive.
func archivingRig(t *testing.T) (*rig, *[][]sweeper.Archived) {
	calls := new([][]sweeper.Archived)
	return newRig(t, sweeper.Config{Retention: day, Archive: func(_ context.Context, some []sweeper.Archived) error {
		*calls = append(*calls, some)
		return nil
	}}), calls
}

func TestArchiveGetsTasksSignalsAndOutsideWork(t *testing.T) {
	t.Parallel()
	r, calls := archivingRig(t)
	p := r.define("p",
		steps.Task("approve", func(*order, steps.Answer[struct{}]) error { return nil }).Users("ana"),
		steps.External[order]("ship", "shipping"))
	id := r.drive(p, "k")
	desk := tasks.For(r.Engine, tasks.Person{ID: "ana"})
	task := Must(desk.OfInstance(t.Context(), id))[0]
	Check(t, desk.Comment(t.Context(), task.ID, "looks fine"))
	Check(t, desk.Complete(t.Context(), task.ID, struct{}{}))
	Check(t, p.Signal(t.Context(), "k", goOn.With("message-1", struct{}{})))
	r.work(`SELECT count(*) = 1 FROM {s}.process_external_task`)
	Must(r.Repair(t.Context(), id, orchestrator.Repair{Action: orchestrator.ActionTerminate, Actor: "ana", Reason: "enough", Revision: orchestrator.AnyRevision}))
	r.work(allEnded)
	r.Advance(2 * day)

	r.sweep(counts{sweeper.Pruned: 1})

	archived := (*calls)[0][0]
	Mentions(t, fmt.Sprintf("%s", archived.Tasks), "looks fine")
	Mentions(t, fmt.Sprintf("%s", archived.Signals), "message-1")
	Mentions(t, fmt.Sprintf("%s", archived.OutsideWork), "shipping")
}

func TestAnInterruptedPruningArchivesNoPartOfAHistory(t *testing.T) {
	pgtest.SkipOnCitus(t, "a table can have no trigger")
	t.Parallel()
	r, calls := archivingRig(t)
	p := r.define("p", steps.Call("a", Nothing[order]))
	r.drive(p, "a")
	r.drive(p, "b")
	r.Exec(`INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome)
		SELECT id, n, {now}, 'a', 'RETRY' FROM {s}.process_instance, generate_series(4, 10500) n`)
	r.Exec(`CREATE FUNCTION {s}.interrupt() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'interrupted'; END $$;
		CREATE TRIGGER interrupt BEFORE DELETE ON {s}.process_instance EXECUTE FUNCTION {s}.interrupt()`)
	r.Advance(2 * day)
	_, err := r.Sweeper().Sweep(t.Context())
	Mentions(t, fmt.Sprint(err), "interrupted")
	r.Exec(`DROP TRIGGER interrupt ON {s}.process_instance`)

	r.sweep(counts{sweeper.Pruned: 2})

	for _, call := range *calls {
		for _, archived := range call {
			if len(archived.History) != 10_500 {
				t.Errorf("%s was archived with %d entries", archived.BusinessKey, len(archived.History))
			}
		}
	}
}

func TestArchiveBatchesAreBoundedInBytes(t *testing.T) {
	t.Parallel()
	r, calls := archivingRig(t)
	r.define("p", steps.Call("a", Nothing[order]))
	p := orchestrator.Open[string](r.Engine, "p")
	for i := range 24 {
		Must(p.Start(t.Context(), fmt.Sprint(i), strings.Repeat("x", 1_000_000)))
	}
	r.Exec(`UPDATE {s}.process_instance SET status = 'DONE', finished_at = {now}, next_attempt_at = NULL`)
	r.Advance(2 * day)

	Must(r.Sweeper().Sweep(t.Context()))

	total := 0
	for _, call := range *calls {
		// Each has its payload twice: in its row, and in its first entry.
		if total += len(call); len(call) > 17 {
			t.Errorf("one call had %d instances of two megabytes", len(call))
		}
	}
	if total != 24 {
		t.Errorf("%d instances were archived", total)
	}
}
