package store

import (
	"cmp"
	"fmt"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/task"
)

const kindWork = "offer"

// workEvent reads a message from a person or an outside worker.
func workEvent(m message) (machine.Event, error) {
	if m.kind != kindWork {
		return nil, fmt.Errorf("a message of kind %q was %w", m.kind, graph.ErrNewerFormat)
	}
	update, err := decodeEvent[machine.WorkUpdate](m)
	update.At = cmp.Or(update.At, m.at)
	return update, err
}

// storeWork hands out and calls back tasks and external work. It never waits
// for a row, which a host's transaction may hold for long: the machine asks again.
func (tx *Tx) storeWork(writes []*Write) error {
	for _, w := range writes {
		for _, order := range w.Work {
			carryOut := tx.orderTask
			if w.After.Graph.Node(order.Node).Kind == graph.External {
				carryOut = tx.orderExternal
			}
			if err := carryOut(w, order); err != nil {
				return err
			}
		}
	}
	return nil
}

// answerIfGone tells the machine that a row which it could not lock does not
// exist, as after a deletion by hand, so that it does not ask for ever.
func (tx *Tx) answerIfGone(table string, id task.ID, order machine.WorkOrder) error {
	exists, err := pg.Value[bool](tx, `SELECT EXISTS (SELECT FROM {s}.`+table+` WHERE instance_id = $1 AND run = $2)`, id.InstanceID, id.Run)
	if err != nil || exists || order.Action == machine.Drop {
		return err
	}
	return tx.post(envelope{id.InstanceID, kindWork, machine.WorkUpdate{Run: id.Run, Doubt: true, Verdict: &machine.Verdict{Kind: machine.WorkCancelled}}})
}

// Awaits reports whether the instance still waits for the work of this run.
func (i *Instance) Awaits(run int) bool {
	t := i.State.Token(run)
	return t != nil && t.Phase == machine.Offered
}

// dropWork closes the tasks and outside work of an instance whose state cannot name them.
func (tx *Tx) dropWork(w *Write) error {
	for table, carryOut := range map[string]func(*Write, machine.WorkOrder) error{"process_task": tx.orderTask, "process_external_task": tx.orderExternal} {
		runs, err := pg.Column[int](tx, `SELECT run FROM {s}.`+table+` WHERE instance_id = $1`, w.After.ID)
		if err != nil {
			return err
		}
		for _, run := range runs {
			if err := carryOut(w, machine.WorkOrder{Action: machine.Drop, Run: run}); err != nil {
				return err
			}
		}
	}
	return nil
}
