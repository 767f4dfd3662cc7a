package store

import (
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/task"
)

// SaveTask stores a locked task, and tells its instance what has happened to it.
func (tx *Tx) SaveTask(t *task.Task) error { return tx.saveTask(t, 0) }

// saveTask dates the update at, or now for zero.
func (tx *Tx) saveTask(t *task.Task, at machine.Time) error {
	if err := task.Write(tx, t); err != nil {
		return err
	}
	update := t.News()
	update.At = at
	return tx.post(envelope{t.InstanceID, kindWork, update})
}

func (tx *Tx) orderTask(w *Write, order machine.WorkOrder) error {
	id := task.ID{InstanceID: w.After.ID, Run: order.Run}
	if order.Action == machine.HandOut {
		return tx.openTask(w, order)
	}
	t, err := task.TryLock(tx, id)
	if errors.Is(err, pg.ErrNotFound) {
		return tx.answerIfGone("process_task", id, order)
	}
	if err != nil || t.Verdict != nil {
		return err // its verdict is already in the inbox
	}
	if t.Seq = w.Before.State.Seq; order.Action == machine.Drop {
		return tx.AbandonTask(t, w.Now)
	}
	if t.Advance(order.At); order.Action == machine.Revoke && t.Verdict == nil {
		t.Close(machine.Verdict{Kind: machine.WorkCancelled}, w.Now)
	}
	return tx.saveTask(t, order.At)
}

// AbandonTask closes a locked task whose instance is not listening.
func (tx *Tx) AbandonTask(t *task.Task, now machine.Time) error {
	t.Close(machine.Verdict{Kind: machine.WorkCancelled}, now)
	return task.Write(tx, t)
}

func (tx *Tx) openTask(w *Write, order machine.WorkOrder) error {
	i := w.After
	n := i.Graph.Node(order.Node)
	to, err := n.Work.Assignees(order.Value)
	if err != nil {
		return fmt.Errorf("%w: %w", pg.ErrUnstorable, err)
	}
	t := task.New(n, to, w.Now)
	t.InstanceID, t.Run, t.Process, t.Key, t.Reason = i.ID, order.Run, i.Process, i.Key, order.Reason
	t.Seq, t.Except = i.State.Seq, graph.Excluded(order.Value)
	t.Frames = order.Frames
	if token := i.State.Token(t.Run); token != nil {
		for _, frame := range i.State.Position(i.Graph, token).Frames {
			if frame.Pass > 0 {
				t.Passes = append(t.Passes, frame.Pass)
			}
		}
	}
	earlier, err := task.Earlier(tx, task.ID{InstanceID: i.ID, Run: t.Run})
	if err != nil {
		return err
	}
	if form := i.Graph.PayloadForm(); form != nil {
		t.ProcessTitle = i.Graph.Title
		t.Describe(form)
	}
	if t.Follow(earlier); len(t.Summary) > 0 { // lists do not read a large payload
		current, err := tx.Payload(i.ID)
		if err != nil {
			return err
		}
		t.Facts = t.Summarize(current)
	}
	if n.Work.Copy {
		t.CloseAsCopy(w.Now)
		return tx.saveTask(t, w.Now)
	}
	return task.Write(tx, t)
}
