package store

import (
	"errors"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/tenant"
)

// SaveExternal stores locked rows, and tells their instances what has happened to them.
func (tx *Tx) SaveExternal(all ...*task.External) error { return tx.saveExternal(all, 0) }

// saveExternal dates the updates at, or now for zero.
func (tx *Tx) saveExternal(all []*task.External, at machine.Time) error {
	envelopes := make([]envelope, len(all))
	for i, x := range all {
		if err := task.WriteExternal(tx, x); err != nil {
			return err
		}
		update := x.Update()
		update.At = at
		envelopes[i] = envelope{x.InstanceID, kindWork, update}
	}
	return tx.post(envelopes...)
}

func (tx *Tx) orderExternal(w *Write, order machine.WorkOrder) error {
	id := task.ID{InstanceID: w.After.ID, Run: order.Run}
	if order.Action == machine.HandOut {
		return task.OpenExternal(tx, w.After.ID, w.After.Graph.Node(order.Node).Work.Topic+task.Mark(tx, w.After.Key)+tenant.Of(w.After.Key), w.After.Priority, w.Now, order)
	}
	x, err := task.TryLockExternal(tx, id)
	if errors.Is(err, pg.ErrNotFound) {
		return tx.answerIfGone("process_external_task", id, order)
	}
	if err != nil || !x.IsOpen() {
		return err // its verdict is already in the inbox
	}
	if order.Action == machine.Drop {
		return task.AbandonExternal(tx, x)
	}
	if x.CancelRequested = x.CancelRequested || order.Action == machine.Revoke; x.CancelRequested && x.LockedUntil == 0 {
		x.Close(machine.Verdict{Kind: machine.WorkCancelled})
	}
	x.Expire(order.At)
	return tx.saveExternal([]*task.External{x}, order.At)
}
