// Package tasks is what people can do with the steps that wait for them: list,
// read, complete, pass on and send back. Your service says who the person is.
//
//	desk := tasks.For(engine, tasks.Person{ID: "ana", Groups: []string{"credit"}})
//	page, err := desk.List(ctx, tasks.Query{})
//	err = desk.Complete(ctx, page.Tasks[0].ID, Decision{Approved: true})
//
// An operation locks the task and never its instance. Once it has returned nil
// it holds; the instance, and its history, follow when a worker next looks.
package tasks

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
)

// Errors, besides the orchestrator's ErrInvalid, ErrNotFound, ErrRefused,
// ErrTooLarge and ErrBusy. With any of them, nothing was changed.
var (
	// ErrNotAllowed says that the task is not this person's to read or act on.
	ErrNotAllowed = task.ErrNotAllowed
	// ErrClosed says that the task has ended. The message says how.
	ErrClosed = task.ErrClosed
)

const (
	maxGroups = 1000
	// keptRequests is how many operations a task remembers, to tell a repeated one.
	keptRequests = 4
	// MaxRemark is the most characters in a comment or a reason.
	MaxRemark = 4096
)

// Person is somebody whom your service has identified.
type Person struct {
	// ID is what tasks are assigned by, and what the history records.
	ID     string
	Groups []string
	// Supervisor may read every task, and reassign, release and add signers to
	// any. To complete one, even a supervisor must be assigned to it.
	Supervisor bool
	// Scope confines the person, even a supervisor, to some tenants or processes.
	Scope orchestrator.Scope
}

// Desk is one person's view of the tasks. It is cheap to make and safe for concurrent use.
type Desk struct {
	store  *store.Store
	person task.Person
	scope  orchestrator.Scope
	tx     orchestrator.Tx
	// directory may be nil.
	directory Directory
}

// For returns a person's desk. The engine need not be running, nor have any process registered.
func For(engine *orchestrator.Engine, person Person) *Desk {
	return &Desk{
		store: sealed.Open(engine).Store, person: task.Person{ID: person.ID, Groups: slices.Clone(person.Groups), Supervisor: person.Supervisor},
		scope: orchestrator.Scope{Tenants: slices.Clone(person.Scope.Tenants), Processes: slices.Clone(person.Scope.Processes)},
	}
}

// WithTx returns a desk whose operations are part of tx, and so happen if and
// only if you commit it. Until then, other operations on the same task wait.
func (d *Desk) WithTx(tx orchestrator.Tx) *Desk {
	bound := *d
	if bound.tx = tx; tx == nil {
		bound.tx = (*sql.Tx)(nil) // refused on use; never silently outside a transaction
	}
	return &bound
}

func (d *Desk) check() error {
	if v := reflect.ValueOf(d.tx); v.Kind() == reflect.Pointer && v.IsNil() {
		return text.Invalid("the transaction given to WithTx is nil")
	}
	if len(d.person.Groups) > maxGroups {
		return fmt.Errorf("the person's list of groups is %w: %d, and the limit is %d; pass only those that tasks go to", payload.ErrTooLarge, len(d.person.Groups), maxGroups)
	}
	for _, group := range d.person.Groups {
		if err := text.CheckName("the name of a group", group); err != nil {
			return err
		}
	}
	return text.CheckName("the person's ID", d.person.ID)
}

// at returns the desk for the shard of one instance.
func (d *Desk) at(instanceID string) *Desk {
	bound := *d
	bound.store = d.store.ForID(instanceID)
	return &bound
}

func submit[T any](ctx context.Context, d *Desk, f func(*store.Tx) (T, error)) (none T, err error) {
	if err := d.check(); err != nil {
		return none, err
	}
	return store.InTx(orchestrator.Confine(ctx, d.scope), d.store.In(d.tx), pg.Idempotent, f)
}

func read[T any](ctx context.Context, d *Desk, f func(*store.Tx) (T, error)) (none T, err error) {
	if d.tx != nil {
		return submit(ctx, d, f)
	}
	if err := d.check(); err != nil {
		return none, err
	}
	return store.InTx(orchestrator.Confine(ctx, d.scope), d.store, pg.Read, f)
}

// subject is a task together with its instance, which is read but not locked.
type subject struct {
	*task.Task
	tx       *store.Tx
	instance *store.Instance
	now      machine.Time
}

// load brings t up to date in memory: with the clock, and with an instance that
// has been migrated or has moved on.
func load(tx *store.Tx, t *task.Task) (*subject, error) {
	instance, err := tx.Load(t.InstanceID)
	if err != nil {
		return nil, err
	}
	if instance.Unreadable != nil {
		return nil, instance.Unreadable
	}
	s := &subject{Task: t, tx: tx, instance: instance}
	if s.now, err = tx.Now(); err != nil || t.Verdict != nil {
		return s, err
	}
	if !instance.Awaits(t.Run) {
		t.Close(machine.Verdict{Kind: machine.WorkCancelled}, s.now)
		return s, nil
	}
	n := instance.Graph.Node(instance.State.Token(t.Run).Node)
	t.Step, t.Title, t.Seq = n.ID, n.Title(), instance.State.Seq
	if spec := s.offer(); len(spec.NotBy) > 0 { // one of those tasks may run beside this one
		people, err := task.Answerers(tx, t.InstanceID, spec.NotBy)
		if err != nil {
			return nil, err
		}
		t.Except = graph.Assignment{Users: t.Except}.With(graph.Assignment{Users: people}).Users
	}
	t.Advance(s.now)
	return s, nil
}

// offer is the step's description, which is empty if a migration has removed the step of a closed task.
func (s *subject) offer() *graph.WorkSpec {
	if n := s.instance.Graph.Node(s.Step); n != nil && n.Work != nil {
		return n.Work
	}
	return new(graph.WorkSpec)
}

// change runs act on a locked task, and stores the outcome unless it fails.
func (d *Desk) change(ctx context.Context, id string, act func(*subject) error) error {
	workID, err := task.ParseID(id)
	if err != nil {
		return err
	}
	request := store.NewID()
	_, err = submit(ctx, d.at(workID.InstanceID), func(tx *store.Tx) (*subject, error) { return d.changeIn(tx, workID, request, act) })
	return err
}

func (d *Desk) changeIn(tx *store.Tx, id task.ID, request string, act func(*subject) error) (*subject, error) {
	t, err := task.Lock(tx, id)
	if err != nil {
		return nil, err
	}
	s, err := load(tx, t)
	if err != nil || slices.Contains(t.Requests, request) {
		return s, err
	}
	_, notAwaited := t.SeatFor(d.person)
	wasOpen, waitedFor := t.Verdict == nil, t.WaitsFor().String()
	if err := act(s); err != nil {
		return s, fmt.Errorf("task %s: %w", id, err)
	}
	// An onlooker's nudge or comment must not hide a task that is being ignored.
	if wasOpen && (notAwaited == nil || t.WaitsFor().String() != waitedFor) {
		t.Touch(s.now)
	}
	if wasOpen && s.instance.Payload != nil {
		t.Facts = t.Summarize(s.instance.Payload)
	}
	t.Requests = append(t.Requests[max(0, len(t.Requests)-keptRequests+1):], request)
	return s, tx.SaveTask(t)
}

// checkRemark refuses text that could not be stored whole.
func checkRemark(what, remark string) error {
	switch {
	case utf8.RuneCountInString(remark) > MaxRemark:
		return fmt.Errorf("%s is %w: %d characters, and the limit is %d", what, payload.ErrTooLarge, utf8.RuneCountInString(remark), MaxRemark)
	case strings.TrimSpace(remark) == "":
		return text.Invalid("%s is empty; give one", what)
	case !utf8.ValidString(remark) || strings.ContainsRune(remark, 0):
		return text.Invalid("%s contains NUL or is not valid UTF-8", what)
	}
	return nil
}
