package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/orchestrator"
)

const (
	maxListed = 50
	// window is how many of an instance's latest children or log entries are looked at.
	window = 5000
)

// Report is all that there is to say about one instance. Each list holds at most 50 items.
type Report struct {
	Instance orchestrator.Instance `json:"instance"`
	// Now is the database's clock when the report was made.
	Now time.Time `json:"now"`
	// Explanation says in plain sentences why the instance stands where it does, and Since from when.
	Explanation string    `json:"explanation"`
	Since       time.Time `json:"since"`
	// Advice says what a person can do about it. It is empty if nobody needs to act.
	Advice string `json:"advice,omitempty"`
	// Unreadable says that the stored state is damaged or from a newer release,
	// so that positions, timers and awaited signals are unknown.
	Unreadable bool `json:"unreadable,omitempty"`
	// Terminated says that it is CANCELLED and its work was not undone.
	Terminated bool `json:"terminated,omitempty"`
	// Erased says that this is all that an erasure has left of its key.
	Erased bool `json:"erased,omitempty"`

	// Positions has one item for each branch, the most pressing first.
	Positions []Position `json:"positions"`
	// Timers are the pending ones, the earliest first.
	Timers []Timer `json:"timers"`
	// Promises are the latest ones that it has made, in order.
	Promises []Promise `json:"promises,omitempty"`
	// Questions are the names of those that it answers now.
	Questions []string `json:"questions,omitempty"`
	// AwaitedSignals are the names of the signals that it listens for now, but for those of Meanwhile.
	AwaitedSignals    []string `json:"awaited_signals"`
	UnconsumedSignals []Signal `json:"unconsumed_signals"`
	// Undoable are the titles of the steps that a cancel would take back, and a terminate would not, the
	// latest first. They include a step whose undo has begun, and an unfinished one that may have had an effect.
	Undoable []string `json:"undoable"`
	// NotUndone are the titles of the steps whose undo was skipped, or was still owed when the instance was terminated.
	NotUndone []string `json:"not_undone,omitempty"`
	// Undoing says that the whole instance has been rejected or cancelled, and is taking back its work.
	Undoing bool   `json:"undoing,omitempty"`
	Family  Family `json:"family"`
	// Queue is set if it was started in one.
	Queue  *Queue  `json:"queue,omitempty"`
	Labels []Label `json:"labels,omitempty"`
	// History is the latest page of entries.
	History History `json:"history"`
	// Marks are for diagram.SVG.
	Marks map[string]orchestrator.Mark `json:"-"`
}

// Position is one branch of an instance, at one step.
type Position struct {
	// Run numbers this entry into the step.
	Run         int       `json:"run"`
	Step        string    `json:"step"`
	Title       string    `json:"title"`
	Since       time.Time `json:"since"`
	Explanation string    `json:"explanation"`
	// Parked steps wait for a retry by a person; Retrying ones have a next attempt set.
	Parked   bool `json:"parked,omitempty"`
	Retrying bool `json:"retrying,omitempty"`
	Undoing  bool `json:"undoing,omitempty"`
	// WithPerson says that it waits for somebody to do a task.
	WithPerson bool `json:"with_person,omitempty"`
	// Overdue says that it has been here for longer than the step allows.
	Overdue bool `json:"overdue,omitempty"`
}

// Timer is a pending timeout, reminder or sleep.
type Timer struct {
	Run   int    `json:"run"`
	Step  string `json:"step"`
	Title string `json:"title"`
	// Name is unique in the step.
	Name string    `json:"name"`
	Due  time.Time `json:"due"`
	// Beside marks a reminder: the step goes on after it.
	Beside bool `json:"beside,omitempty"`
}

// Promise is a time by which a scope, or the whole process, should have ended.
type Promise struct {
	Step string `json:"step"`
	Name string `json:"name"`
	// Status is "OPEN", "KEPT", "MISSED" or "DROPPED".
	Status string    `json:"status"`
	Due    time.Time `json:"due"`
	// Ended is zero while the work goes on.
	Ended time.Time `json:"ended,omitzero"`
}

// Signal is a stored message that no wait has consumed.
type Signal struct {
	Name      string    `json:"name"`
	MessageID string    `json:"message_id"`
	Actor     string    `json:"actor,omitempty"`
	SentAt    time.Time `json:"sent_at"`
	// Question says that its sender has asked for an answer.
	Question bool `json:"question,omitempty"`
	// Body is left out if it is larger than about a kilobyte.
	Body json.RawMessage `json:"body,omitempty"`
}

// Family is the instances that are related to one.
type Family struct {
	Parent *Brief `json:"parent,omitempty"`
	// Successor is the instance that it handed over to.
	Successor *Brief `json:"successor,omitempty"`
	// Children has the parked ones first, then the live ones.
	Children     []Brief `json:"children"`
	MoreChildren bool    `json:"more_children,omitempty"`
	// Generations are the other runs of the same business key, the latest first.
	Generations []Brief `json:"generations"`
}

// Instance reports on the instance with this id. A state that cannot be read is
// no error: the explanation says so, and the history is still there.
func (in *Inspector) Instance(ctx context.Context, id string) (*Report, error) {
	for attempt := 1; ; attempt++ {
		instance, err := in.engine.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		report, err := store.InTx(ctx, in.store.ForID(id), pg.ReadByIndex, func(tx *store.Tx) (*Report, error) { return in.reportOn(tx, instance) })
		if err != nil {
			return nil, err
		}
		// A busy instance may never hold still. Its report then keeps the older
		// revision, so that no repair is allowed on the strength of an unseen state.
		if settled := report.Instance.Revision == instance.Revision; settled || attempt == 3 {
			report.Instance.Revision = instance.Revision
			return report, nil
		}
	}
}

func (in *Inspector) reportOn(tx *store.Tx, instance orchestrator.Instance) (*Report, error) {
	loaded, err := tx.Load(instance.ID)
	if err != nil {
		return nil, err
	}
	now, err := tx.Now()
	if err != nil {
		return nil, err
	}
	instance.Revision = loaded.Revision
	r := &Report{Instance: instance, Now: now.Std(), Unreadable: loaded.Unreadable != nil}
	if instance.Status == orchestrator.StatusCancelled {
		if r.Terminated, err = tx.Terminated(loaded.ID); err != nil {
			return nil, err
		}
	}
	if r.Family, err = familyOf(tx, loaded); err != nil {
		return nil, err
	}
	r.Labels = labelsOf(loaded)
	if r.Queue, err = queueOf(tx, loaded); err != nil {
		return nil, err
	}
	if r.History, err = in.historyOf(tx, loaded.Graph, loaded.ID, 0); err != nil {
		return nil, err
	}
	r.Erased = len(r.History.Entries) > 0 && r.History.Entries[0].Outcome == orchestrator.OutcomeErased
	signals, err := search.HeldSignals(tx, loaded.ID, maxListed)
	if err != nil {
		return nil, err
	}
	r.UnconsumedSignals = each(signals, func(s search.HeldSignal) Signal {
		return Signal{Name: s.Name, MessageID: s.MessageID, Actor: s.Actor, SentAt: s.SentAt.UTC(), Body: s.Body, Question: s.Question}
	})
	promises, err := search.PromisesOf(tx, loaded.ID, maxListed)
	if err != nil {
		return nil, err
	}
	for _, p := range promises {
		r.Promises = append(r.Promises, Promise{Step: p.Step, Name: p.Name, Status: string(p.Status), Due: p.Due.UTC(), Ended: p.Ended.Time.UTC()})
	}
	passages, err := search.Passages(tx, loaded.ID, window)
	if err != nil {
		return nil, err
	}
	r.Marks, r.NotUndone = marksOf(loaded, passages)

	workers, err := search.LiveWorkerRows(tx, maxWorkers)
	if err != nil {
		return nil, err
	}
	s := situation{Instance: loaded, now: now, service: serviceOf(workers, loaded.VersionID), children: r.Family.Children, latest: r.History.Entries}
	if s.outside, err = search.OpenOutsideWork(tx, loaded.ID, maxListed); err != nil {
		return nil, err
	}
	if loaded.State.Paused {
		if s.pause, err = search.LastOccurrence(tx, loaded.ID, machine.LogPaused, window); err != nil && !errors.Is(err, pg.ErrNotFound) {
			return nil, err
		}
	}
	s.explain(r)
	return r, nil
}

func familyOf(tx *store.Tx, i *store.Instance) (Family, error) {
	var (
		family Family
		err    error
	)
	if family.Parent, err = relative(tx, i.Parent.ID); err != nil {
		return family, err
	}
	if family.Successor, err = relative(tx, i.Successor); err != nil {
		return family, err
	}
	children, err := search.ChildOutlines(tx, i.ID, window, maxListed+1)
	if err != nil {
		return family, err
	}
	family.MoreChildren = len(children) > maxListed
	if family.Children, err = briefsOf(tx, firstListed(children)...); err != nil {
		return family, err
	}
	generations, err := search.OtherGenerations(tx, i, maxListed)
	if err != nil {
		return family, err
	}
	family.Generations, err = briefsOf(tx, generations...)
	return family, err
}

// relative returns nil for no id, and for an instance that has been removed.
func relative(tx *store.Tx, id string) (*Brief, error) {
	if id == "" {
		return nil, nil
	}
	record, err := search.Outline(tx, id)
	if errors.Is(err, pg.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	briefs, err := briefsOf(tx, record)
	if err != nil {
		return nil, err
	}
	return &briefs[0], nil
}
