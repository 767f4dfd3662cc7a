package orchestratortest

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Saga is one run of a process for [Explore].
type Saga[P any] struct {
	Definition steps.Definition[P]
	Payload    P
	// Play, if set, acts the outside world after the start: it sends signals and
	// moves the clock. Signals and cancels for an instance that has ended are dropped.
	Play func(p *Process[P], businessKey string)
	// Check is given the instance once [Process.Finish] has returned. It tests
	// what must hold however the saga went, such as that no money is missing.
	Check func(ending Ending[P])
}

// Ending is how one run of [Explore] went.
type Ending[P any] struct {
	orchestrator.Result[P]
	// Rejected is the step that was made to reject, with the code "injected", or "".
	Rejected string
	// Crashed is the step or undo that the worker died before or after, or "".
	Crashed string
	// Interrupted is the step at which the saga was cancelled or a deadline passed, or "".
	Interrupted string
	// Deadline is that deadline, such as "fulfil: deadline", or "" for a cancel.
	Deadline string
	// Path is the instance's [Process.Path].
	Path []string
}

// Explore runs a saga with no fault, and then three times for each Call and Tx
// that it reached, children's included: with a crash before the step, a crash
// after it, and a rejection at it. Each undo and each further step that a
// rejection leads to gets the two crashes as well.
//
// It then cancels the saga at each of those steps and at each wait, and lets
// each deadline or timeout around them pass there.
//
// Each run is a subtest with a kit of its own. setUp is called for each, and
// should make fresh fakes. The pool must allow four connections.
func Explore[P any](t *testing.T, db *sql.DB, config Config, setUp func(t *testing.T, k *Kit) Saga[P]) {
	t.Helper()
	if size := db.Stats().MaxOpenConnections; size > 0 && size < 4 {
		t.Fatalf("orchestratortest: the *sql.DB allows %d connections and Explore needs 4; raise SetMaxOpenConns", size)
	}
	var known []site
	var interruptions []interruption
	// try returns the sites that no earlier run had reached.
	try := func(plan trial) (found []site) {
		t.Run(plan.name(), func(t *testing.T) {
			k := New(t, db, config)
			runTrial(k, setUp(t, k), plan)
			if plan == (trial{}) {
				interruptions = k.interrupter.possible
			}
			found = slices.DeleteFunc(k.faults.sites(), func(s site) bool { return slices.Contains(known, s) })
		})
		known = append(known, found...)
		return found
	}
	crashAround := func(at, rejected site) {
		try(trial{rejected: rejected, crashed: at})
		try(trial{rejected: rejected, crashed: at, after: true})
	}
	reached := try(trial{})
	if t.Failed() {
		return
	}
	for _, at := range reached {
		crashAround(at, site{})
		if at.undo {
			continue
		}
		for _, further := range try(trial{rejected: at}) {
			crashAround(further, at)
		}
	}
	for _, at := range interruptions {
		try(trial{interrupted: at})
	}
}

// trial is the faults of one run. A zero site is none.
type trial struct {
	rejected, crashed site
	after             bool
	interrupted       interruption
}

func (plan trial) name() string {
	crash := "crash before " + plan.crashed.step
	if plan.after {
		crash = "crash after " + plan.crashed.step
	}
	switch none := (site{}); {
	case plan.interrupted.deadline != "":
		return fmt.Sprintf("pass %s at %s", plan.interrupted.deadline, plan.interrupted.step)
	case plan.interrupted.step != "":
		return "cancel at " + plan.interrupted.step
	case plan.rejected == none && plan.crashed == none:
		return "no fault"
	case plan.rejected == none:
		return crash
	case plan.crashed == none:
		return "reject " + plan.rejected.step
	}
	return fmt.Sprintf("reject %s and %s", plan.rejected.step, crash)
}

func runTrial[P any](k *Kit, saga Saga[P], plan trial) {
	const key = "saga"
	if saga.Check == nil {
		k.t.Fatal("orchestratortest: Saga.Check is nil; give the invariant that every ending must meet")
	}
	if plan.rejected != (site{}) {
		k.addFault(fault{site: plan.rejected, times: 1, err: steps.Reject("injected")})
	}
	if plan.crashed != (site{}) {
		k.addFault(fault{site: plan.crashed, times: 1, err: handler.ErrCrash, after: plan.after})
	}
	p := Register(k, saga.Definition)
	k.interrupter = &interrupter{kit: k, planned: plan.interrupted, cancel: func(ctx context.Context) error { return p.handle.Cancel(ctx, key, "injected") }}
	p.Start(key, saga.Payload)
	if saga.Play != nil {
		saga.Play(p, key)
	}
	saga.Check(Ending[P]{
		Result: p.Finish(key), Rejected: plan.rejected.step, Crashed: plan.crashed.step,
		Interrupted: plan.interrupted.step, Deadline: plan.interrupted.deadline, Path: p.Path(key),
	})
}
