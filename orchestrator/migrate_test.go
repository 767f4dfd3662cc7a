package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// migrate moves the instances of "p", and returns each one's refusal by key.
func (r *rig) migrate(m orchestrator.Migration) (orchestrator.Tally, map[string]string) {
	r.T.Helper()
	m.Filter.Process, m.Actor, m.Reason = "p", "ana", "release 2"
	refusals := map[string]string{}
	tally, err := r.Migrate(r.T.Context(), m, func(i orchestrator.Instance, refusal error) {
		if refusal != nil {
			refusals[i.BusinessKey] = refusal.Error()
		}
	})
	Check(r.T, err)
	return tally, refusals
}

func TestMigrationKeepsThePauseAndBothSpentAndPendingTimers(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	remind := steps.Call("remind", increment)
	old := Define(r, waitForText("wait").Remind(time.Hour, remind).Timeout(72*time.Hour))
	id := startAndDrive(t, old, "k", order{}).ID
	r.repair(id, repair{Action: "fire-timer", Timer: "reminder"})
	due := driveTo(t, old, "k", "WAITING").NextAttemptAt
	r.repair(id, repair{Action: "pause"})

	p := Define(r.replica(orchestrator.Config{}), waitForText("await").Remind(time.Millisecond, remind).Timeout(time.Millisecond), steps.Call("new", Nothing[order]))
	r.migrate(orchestrator.Migration{Mapping: map[string]string{"wait": "await"}})
	if got := driveTo(t, p, "k", "PAUSED"); got.ProcessVersion != 2 || got.CurrentStep != "await" || !got.NextAttemptAt.IsZero() {
		t.Fatalf("after migration: %+v", got.Instance)
	}
	r.repair(id, repair{Action: "resume"})
	if got := driveTo(t, p, "k", "WAITING"); !got.NextAttemptAt.Equal(due) || got.Payload.N != 1 {
		t.Errorf("due %v, want %v; reminded %d times", got.NextAttemptAt, due, got.Payload.N)
	}
	r.repair(id, repair{Action: "fire-timer"})
	driveTo(t, p, "k", "DONE")
	r.WantPath(id, "wait TIMER, remind OK, MIGRATED, await TIMER, new OK", "TIMER", "OK", "MIGRATED")
}

func TestMigrationCountsANewTimerFromNow(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	startAndDrive(t, Define(r, waitForText("wait")), "k", order{})
	r.Exec(`UPDATE {s}.process_instance SET state = jsonb_set(state::jsonb, '{tokens,0,since}', '1')`)
	p := Define(r.replica(orchestrator.Config{}), waitForText("wait").Timeout(time.Hour))
	r.migrate(orchestrator.Migration{})
	if got := driveTo(t, p, "k", "WAITING"); got.NextAttemptAt.Sub(got.UpdatedAt).Round(time.Minute) != time.Hour {
		t.Errorf("due %v, migrated %v", got.NextAttemptAt, got.UpdatedAt)
	}
}

func TestMigrationKeepsKeysAndTheUndoListThroughARename(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	seen := make(chan string, 4)
	record := func(ctx context.Context, _ *order) error {
		seen <- steps.From(ctx).IdempotencyKey
		return nil
	}
	id := startAndDrive(t, Define(r, steps.Call("reserve", record).Undo(Nothing), steps.Call("charge", func(ctx context.Context, o *order) error {
		return errors.Join(record(ctx, o), parkOrder(ctx, o))
	})), "k", order{}).ID
	reserved, charged := <-seen, <-seen

	p := Define(r.replica(orchestrator.Config{}), steps.Call("hold", Nothing[order]).Undo(record), steps.Call("pay", record), steps.Fail[order]("no"))
	r.migrate(orchestrator.Migration{Mapping: map[string]string{"reserve": "hold", "charge": "pay"}})
	r.repair(id, repair{Action: "retry"})
	driveTo(t, p, "k", "COMPENSATED")
	if paid, undone := <-seen, <-seen; paid != charged || undone != reserved+"-undo" {
		t.Errorf("keys %s and %s, after %s and %s", paid, undone, charged, reserved)
	}
}

func TestMigrationDryRunGivesEachReason(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	when := func(note string, then ...steps.Step[order]) steps.Step[order] {
		return steps.If("is "+note, func(o *order) bool { return o.Note == note }, then...)
	}
	old := Define(r,
		when("gone", waitForText("a")), when("undo", steps.Call("b", Nothing[order]).Undo(Nothing)), when("scope", waitForText("c")),
		when("kind", waitForText("d")), when("branches", steps.Parallel("e", waitForText("e1"), waitForText("e2"))),
		when("loop", steps.Loop("twice", steps.Call("f", increment).Undo(Nothing)).While(func(o *order) bool { return o.N < 2 })),
		waitForText("last"))
	want := map[string]string{
		"gone": "does not have", "undo": "no undo", "scope": "another scope", "kind": "is a call", "branches": "other branches", "loop": "wrong payload",
	}
	for key := range want {
		startAndDrive(t, old, key, order{Note: key})
	}
	for i := range 5 {
		startAndDrive(t, old, fmt.Sprint("fits ", i), order{})
	}
	Define(r.replica(orchestrator.Config{}), steps.Call("b", Nothing[order]), steps.Scope("around", waitForText("c")), steps.Call("d", Nothing[order]),
		steps.Parallel("e", waitForText("e1"), waitForText("e2"), waitForText("e3")), steps.Call("g", increment).Undo(Nothing), waitForText("last"))

	for moved, dryRun := range []bool{true, false} {
		tally, refusals := r.migrate(orchestrator.Migration{DryRun: dryRun, BatchSize: 2, Mapping: map[string]string{"f": "g"}})
		for key, words := range want {
			if !strings.Contains(refusals[key], words) {
				t.Errorf("%s: %q, want %q", key, refusals[key], words)
			}
		}
		if n := Must(r.Count(t.Context(), orchestrator.Filter{Version: 2})).N; tally != (orchestrator.Tally{Changed: 5, Refused: 6}) || n != 5*moved {
			t.Errorf("dry run %v: %+v, and %d on version 2", dryRun, tally, n)
		}
	}
	for _, mapping := range []map[string]string{{"typo": "g"}, {"f": "typo"}} {
		_, err := r.Migrate(t.Context(), orchestrator.Migration{Filter: orchestrator.Filter{Process: "p"}, Mapping: mapping, DryRun: true}, nil)
		if !errors.Is(err, orchestrator.ErrInvalid) || !strings.Contains(err.Error(), "typo") {
			t.Errorf("mapping %v: %v", mapping, err)
		}
	}
}

func TestMigrationOfARunningStepGoesOnInTheNewVersion(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	began, release := make(chan struct{}), make(chan struct{})
	slow := steps.Call("slow", func(context.Context, *order) error {
		close(began)
		<-release
		return nil
	})
	old := Define(r, slow, steps.Call("old", Nothing[order]))
	r.StartWorker()
	id := Must(old.Start(t.Context(), "k", order{})).ID
	<-began
	other := r.replica(orchestrator.Config{})
	p := Define(other, slow, steps.Call("new", Nothing[order]))
	other.StartWorker()
	if _, refusals := other.migrate(orchestrator.Migration{Mapping: map[string]string{"slow": "new"}}); !strings.Contains(refusals["k"], "running") {
		t.Errorf("mapping a running step: %v", refusals)
	}
	other.migrate(orchestrator.Migration{})
	close(release)
	Reach(t, p, "k", "DONE")
	r.WantPath(id, "STARTED, MIGRATED, slow OK, new OK, FINISHED")
}
