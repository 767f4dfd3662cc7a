// Package repair plans the commands with which an operator changes a live
// instance. Each takes the row under its lock, and returns the write.
package repair

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// Command plans an operator's event for a live instance, and adds to its log
// entry how the instance stood before and after.
func Command(l *store.Locked, event machine.Event) (*store.Write, error) {
	if err := checkLive(l); err != nil {
		return nil, err
	}
	return command(l, l.Instance, event)
}

// command is Command for a row that is stored as something else than l now holds.
func command(l *store.Locked, stored *store.Instance, event machine.Event) (*store.Write, error) {
	w, err := l.Plan(event)
	if err != nil {
		return nil, err
	}
	w.Before = stored
	before := stored.State.Summarize(stored.Graph, w.Now)
	noteTransition(w, machine.Position{Status: l.Status, Step: before.Step})
	return w, nil
}

func checkLive(l *store.Locked) error {
	if l.Status.Final() {
		return fmt.Errorf("%w as %s", store.ErrFinished, l.Status)
	}
	if l.Unreadable != nil && !errors.Is(l.Unreadable, graph.ErrNewerFormat) && !errors.Is(l.Unreadable, crypt.ErrKey) {
		return fmt.Errorf("%w: mend the row and retry, or terminate it: %w", machine.ErrRefused, l.Unreadable)
	}
	return l.Unreadable
}

func noteTransition(w *store.Write, from machine.Position) {
	w.Transition = w.NoteTransition(from, machine.Position{Status: w.Status, Step: w.Step})
}

// Retry is machine.Retry, and also puts a row that was set aside back in the queue.
func Retry(l *store.Locked, by machine.By) (*store.Write, error) {
	w, err := Command(l, machine.Retry{By: by})
	if errors.Is(err, machine.ErrRefused) && l.Unreadable == nil && l.Lease == "" &&
		(l.Status == machine.StatusFailed || len(l.State.OpenAttempts()) > 0) {
		return Command(l, machine.Note{By: by, Outcome: machine.LogRetried})
	}
	return w, err
}

// Terminate is machine.Terminate, and also ends an instance whose state, version or mail is damaged.
func Terminate(l *store.Locked, by machine.By) (*store.Write, error) {
	if stop := l.State.Stop; stop != nil && stop.Hard && l.Lease != "" {
		return nil, fmt.Errorf("%w: it is already being terminated, and ends when its running step returns", machine.ErrRefused)
	}
	w, cause := Command(l, machine.Terminate{By: by})
	if !errors.Is(cause, pg.ErrDamaged) && !errors.Is(cause, pg.ErrNotFound) {
		return w, cause
	}
	w, err := l.TerminateUnreadable(by)
	if err == nil {
		noteTransition(w, machine.Position{Status: l.Status, Unreadable: true})
	}
	return w, err
}

// Edit replaces the payload with whole or, if that is nil, merges patch into it.
func Edit(l *store.Locked, by machine.By, whole, patch json.RawMessage) (*store.Write, error) {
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
	return Command(l, machine.Edit{By: by, Change: payload.Diff(before, after)})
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
func SendSignal(l *store.Locked, by machine.By, name, id string, body json.RawMessage) (*store.Write, error) {
	if l.Status.Final() {
		if known, err := l.KnowsSignal(name, id); err != nil || known {
			return nil, err
		}
	}
	if err := checkLive(l); err != nil {
		return nil, err
	}
	if known := l.Graph.Signals(false); !slices.Contains(known, name) {
		return nil, fmt.Errorf("%w: its version never waits for signal %q; it knows %q", machine.ErrRefused, name, known)
	}
	if err := l.Signal(store.Signal{Process: l.Process, Key: l.Key, Name: name, ID: id, Actor: by.Actor, Body: body}); err != nil {
		return nil, err
	}
	by.Reason = fmt.Sprintf("signal %q: %s", name, by.Reason)
	return Command(l, machine.Note{By: by, Outcome: machine.LogSignalled})
}

// RunAgain starts the next generation of a finished instance on the current
// version, from whole, or from its first payload with any patch merged in.
func RunAgain(l *store.Locked, by machine.By, whole, patch json.RawMessage) (*store.Write, error) {
	switch {
	case !l.Status.Final():
		return nil, fmt.Errorf("%w: it is still %s; let it finish or cancel it before running it again", machine.ErrRefused, l.Status)
	case l.Parent.ID != "":
		return nil, fmt.Errorf("%w: it is a child; run its parent again, or move the parent back", machine.ErrRefused)
	}
	data, err := l.Tx.FirstPayload(l.ID)
	if errors.Is(err, pg.ErrNotFound) && whole == nil {
		return nil, fmt.Errorf("%w: its first payload is no longer in the log; give one", machine.ErrRefused)
	}
	if errors.Is(err, pg.ErrNotFound) {
		data, err = whole, nil
	}
	if err == nil {
		data, err = revised(data, whole, patch)
	}
	if err == nil {
		err = payload.CheckSize("the payload", data, l.Tx.Store.MaxPayload)
	}
	if err != nil {
		return nil, err
	}
	version, err := l.Tx.Current(l.Process)
	if err != nil {
		return nil, err
	}
	w, err := noteRunAgain(l, by)
	if err != nil {
		return nil, err
	}
	started, err := l.Tx.StartAgain(store.Origin{
		Version: version, After: l.Generation, Metadata: l.Metadata, Actor: by.Actor,
		Detail: fmt.Sprintf("again, after generation %d ended as %s: %s", l.Generation, l.Status, by.Reason),
	}, store.Start{ID: store.NewID(), Key: l.Key, Payload: data, Priority: l.Priority})
	if err == nil && !started.Created {
		err = fmt.Errorf("%w: it has already run again, as generation %d", machine.ErrRefused, started.Generation)
	}
	return w, err
}

// noteRunAgain plans the old instance's last entry. It needs no graph, which may have been pruned.
func noteRunAgain(l *store.Locked, by machine.By) (*store.Write, error) {
	if l.Unreadable != nil {
		ended, err := l.WithoutGraph()
		if err != nil {
			return nil, err
		}
		l = l.As(ended)
	}
	by.Reason = fmt.Sprintf("as generation %d: %s", l.Generation+1, by.Reason)
	return l.Plan(machine.Note{By: by, Outcome: machine.LogRunAgain})
}
