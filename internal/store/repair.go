package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/text"
)

// Command plans an operator's event for a live instance, and adds to its log
// entry how the instance stood before and after.
func (l *Locked) Command(event machine.Event) (*Write, error) {
	if err := l.checkLive(); err != nil {
		return nil, err
	}
	return l.command(l.Instance, event)
}

// command is Command for a row that is stored as something else than l now holds.
func (l *Locked) command(stored *Instance, event machine.Event) (*Write, error) {
	w, err := l.Plan(event)
	if err != nil {
		return nil, err
	}
	w.Before = stored
	before := stored.State.Summarize(stored.Graph, w.Now)
	w.noteTransition(position(l.Status, before.Step))
	return w, nil
}

func (l *Locked) checkLive() error {
	if l.Status.Final() {
		return fmt.Errorf("%w as %s", ErrFinished, l.Status)
	}
	if l.Unreadable != nil && !errors.Is(l.Unreadable, graph.ErrNewerFormat) {
		return fmt.Errorf("%w: mend the row and retry, or terminate it: %w", machine.ErrRefused, l.Unreadable)
	}
	return l.Unreadable
}

// noteTransition completes the last entry of a command: any earlier one came with the mail.
func (w *Write) noteTransition(before string) {
	for at, entry := range slices.Backward(w.Log) {
		if entry.IsCommand() {
			w.Log[at].Detail = text.Clean(fmt.Sprintf("%s [%s -> %s]", entry.Detail, before, position(w.Status, w.Step)))
			return
		}
	}
}

func position(status machine.Status, step string) string {
	if step == "" {
		return string(status)
	}
	return fmt.Sprintf("%s at %q", status, step)
}

// Retry is machine.Retry, and also puts a row that was set aside back in the queue.
func (l *Locked) Retry(by machine.By) (*Write, error) {
	w, err := l.Command(machine.Retry{By: by})
	if errors.Is(err, machine.ErrRefused) && l.Unreadable == nil && l.Lease == "" &&
		(l.Status == machine.StatusFailed || len(l.State.OpenAttempts()) > 0) {
		return l.Command(machine.Note{By: by, Outcome: machine.LogRetried})
	}
	return w, err
}

// Terminate is machine.Terminate, and also ends an instance whose state, version or mail is damaged.
func (l *Locked) Terminate(by machine.By) (*Write, error) {
	if stop := l.State.Stop; stop != nil && stop.Hard && l.Lease != "" {
		return nil, fmt.Errorf("%w: it is already being terminated, and ends when its running step returns", machine.ErrRefused)
	}
	w, cause := l.Command(machine.Terminate{By: by})
	if !errors.Is(cause, ErrDamaged) && !errors.Is(cause, ErrNotFound) {
		return w, cause
	}
	seq, err := Value[int](l.Tx, `SELECT coalesce(max(seq), 0) FROM {s}.process_step_log WHERE instance_id = $1`, l.ID)
	if err != nil {
		return nil, err
	}
	runs, err := Column[int](l.Tx, `SELECT DISTINCT parent_run FROM {s}.process_instance WHERE parent_id = $1`, l.ID)
	if err != nil {
		return nil, err
	}
	blank := *l.Instance
	blank.Graph, blank.State, blank.Unreadable = &graph.Graph{}, machine.State{Runs: 1, Seq: seq}, nil
	if w, err = l.Tx.store.Plan(&blank, machine.Terminate{By: by}); err != nil {
		return nil, err
	}
	for _, run := range runs {
		w.Family = append(w.Family, machine.FamilyOrder{Action: machine.TerminateChildren, Run: run})
	}
	w.mail, w.locked = l.mail, true
	w.noteTransition(string(l.Status) + " and unreadable")
	return w, l.Tx.dropWork(w)
}

// dropWork closes the tasks and outside work of an instance whose state cannot name them.
func (tx *Tx) dropWork(w *Write) error {
	for table, carryOut := range map[string]func(*Write, machine.WorkOrder) error{"process_task": tx.orderTask, "process_external_task": tx.orderExternal} {
		runs, err := Column[int](tx, `SELECT run FROM {s}.`+table+` WHERE instance_id = $1`, w.After.ID)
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

// Edit replaces the payload with whole or, if that is nil, merges patch into it.
func (l *Locked) Edit(by machine.By, whole, patch json.RawMessage) (*Write, error) {
	if err := l.LoadPayload(); err != nil {
		return nil, err
	}
	before, err := payload.Canonical(l.Payload)
	if err != nil {
		return nil, err
	}
	after, err := revised(before, whole, patch)
	if err != nil {
		return nil, err
	}
	return l.Command(machine.Edit{By: by, Change: payload.Diff(before, after)})
}

func revised(before, whole, patch json.RawMessage) (json.RawMessage, error) {
	switch {
	case whole != nil && before[0] == '{' && whole[0] != '{':
		return nil, text.Invalid("the payload is a JSON object, and the new one must be one too")
	case whole != nil:
		return whole, nil
	case patch != nil:
		if err := payload.CheckSpelling(before, patch); err != nil {
			return nil, err
		}
		return payload.Canonical(payload.Merge(before, patch))
	}
	return before, nil
}

// SendSignal stores a signal that the instance's version listens for, and delivers it.
// A duplicate for an instance that has ended is accepted, and plans nothing.
func (l *Locked) SendSignal(by machine.By, name, id string, body json.RawMessage) (*Write, error) {
	if l.Status.Final() {
		if known, err := l.KnowsSignal(name, id); err != nil || known {
			return nil, err
		}
	}
	if err := l.checkLive(); err != nil {
		return nil, err
	}
	if known := signalsOf(l.Graph); !slices.Contains(known, name) {
		return nil, fmt.Errorf("%w: its version never waits for signal %q; it knows %q", machine.ErrRefused, name, known)
	}
	if _, err := eventsOf(l.mail); err != nil {
		return nil, err // before the insert, which a batch would commit
	}
	if _, err := l.Tx.Signal(Signal{Process: l.Process, Key: l.Key, Name: name, ID: id, Actor: by.Actor, Body: body}); err != nil {
		return nil, err
	}
	l.mail = nil
	if err := l.Tx.readMail([]*Locked{l}); err != nil {
		return nil, err
	}
	by.Reason = fmt.Sprintf("signal %q: %s", name, by.Reason)
	return l.Command(machine.Note{By: by, Outcome: machine.LogSignalled})
}

func signalsOf(g *graph.Graph) []string {
	var names []string
	for _, n := range g.Nodes {
		for _, trigger := range n.Triggers {
			if trigger.On == graph.OnSignal && !slices.Contains(names, trigger.Signal) {
				names = append(names, trigger.Signal)
			}
		}
	}
	return names
}

// RunAgain starts the next generation of a finished instance on the current
// version, from whole, or from its first payload with any patch merged in.
func (l *Locked) RunAgain(by machine.By, whole, patch json.RawMessage) (*Write, error) {
	switch {
	case !l.Status.Final():
		return nil, fmt.Errorf("%w: it is still %s; let it finish or cancel it before running it again", machine.ErrRefused, l.Status)
	case l.Parent.ID != "":
		return nil, fmt.Errorf("%w: it is a child; run its parent again, or move the parent back", machine.ErrRefused)
	}
	data, err := Value[[]byte](l.Tx, `SELECT change -> 0 -> 'value' FROM {s}.process_step_log WHERE instance_id = $1 AND seq = 1 AND change IS NOT NULL`, l.ID)
	if errors.Is(err, ErrNotFound) && whole == nil {
		return nil, fmt.Errorf("%w: its first payload is no longer in the log; give one", machine.ErrRefused)
	}
	if errors.Is(err, ErrNotFound) {
		data, err = whole, nil
	}
	if err == nil {
		data, err = revised(data, whole, patch)
	}
	if err == nil {
		err = payload.CheckSize("the payload", data, l.Tx.store.MaxPayload)
	}
	if err != nil {
		return nil, err
	}
	version, err := l.Tx.Current(l.Process)
	if err != nil {
		return nil, err
	}
	w, err := l.noteRunAgain(by)
	if err != nil {
		return nil, err
	}
	started, err := l.Tx.StartAgain(Origin{
		Version: version, After: l.Generation, Metadata: l.Metadata, Actor: by.Actor,
		Detail: fmt.Sprintf("again, after generation %d ended as %s: %s", l.Generation, l.Status, by.Reason),
	}, Start{ID: NewID(), Key: l.Key, Payload: data, Priority: l.Priority})
	if err == nil && !started.Created {
		err = fmt.Errorf("%w: it has already run again, as generation %d", machine.ErrRefused, started.Generation)
	}
	return w, err
}

// noteRunAgain plans the old instance's last entry. It needs no graph, which may have been pruned.
func (l *Locked) noteRunAgain(by machine.By) (*Write, error) {
	ended := *l.Instance
	if l.Unreadable != nil {
		if errors.Is(l.Unreadable, graph.ErrNewerFormat) || json.Unmarshal(l.stored, &ended.State) != nil || ended.State.End == nil {
			return nil, l.Unreadable
		}
		ended.Graph, ended.Unreadable = &graph.Graph{}, nil
	}
	by.Reason = fmt.Sprintf("as generation %d: %s", l.Generation+1, by.Reason)
	return (&Locked{Instance: &ended, Tx: l.Tx, mail: l.mail}).Plan(machine.Note{By: by, Outcome: machine.LogRunAgain})
}
