package tasks_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type loan struct {
	Amount int      `json:"amount,omitempty"`
	Boss   string   `json:"boss,omitempty"`
	Trail  []string `json:"trail,omitempty"`
}

type decision struct {
	Note   string `json:"note,omitempty"`
	Refuse bool   `json:"refuse,omitempty"`
}

// approval is a task that adds "who:note" to the trail.
func approval(name string) steps.TaskStep[loan] {
	return steps.Task(name, func(l *loan, a steps.Answer[decision]) error {
		if l.Trail = append(l.Trail, a.By+":"+a.Result.Note); a.Result.Refuse {
			return steps.Reject("refused")
		}
		return nil
	})
}

func mark(word string) func(context.Context, *loan) error {
	return func(_ context.Context, l *loan) error { l.Trail = append(l.Trail, word); return nil }
}

func step(word string) steps.Action[loan] { return steps.Call(word, mark(word)) }

// rig is an engine with a frozen clock and one process, in a schema of its own.
type rig struct {
	*Rig
	ctx     context.Context
	process *orchestrator.Process[loan]
	stop    func()
}

func newRig(t testing.TB, all ...steps.Step[loan]) *rig {
	t.Helper()
	shared := NewRig(t, orchestrator.Config{DisableSweeper: true, PollInterval: 20 * time.Millisecond, Lease: 1000 * time.Hour, ShutdownTimeout: 20 * time.Second})
	r := &rig{Rig: shared, ctx: t.Context()}
	r.Freeze(time.Date(2031, 3, 4, 12, 0, 0, 0, time.UTC))
	r.process = Register(r, steps.Define("loan", all...))
	r.run()
	return r
}

func (r *rig) run() { r.stop = r.StartWorker() }

func (r *rig) desk(id string, groups ...string) *tasks.Desk {
	return tasks.For(r.Engine, tasks.Person{ID: id, Groups: groups})
}

func (r *rig) supervisor() *tasks.Desk {
	return tasks.For(r.Engine, tasks.Person{ID: "sue", Supervisor: true})
}

// start starts an instance and returns the id of its first task.
func (r *rig) start(key, step string) string {
	r.T.Helper()
	Must(r.process.Start(r.ctx, key, loan{Amount: 100}))
	return r.open(key, step)
}

// open waits for the step's open task.
func (r *rig) open(key, step string) (id string) {
	r.T.Helper()
	instance := Must(r.process.Get(r.ctx, key)).ID
	pgtest.Eventually(r.T, step+" is open", func() bool {
		for _, task := range Must(r.supervisor().OfInstance(r.ctx, instance)) {
			if task.Step == step && task.Status == tasks.Open {
				id = task.ID
			}
		}
		return id != ""
	})
	return id
}

// reach waits for a status, and compares the trail.
func (r *rig) reach(key string, status orchestrator.Status, trail string) (got orchestrator.Result[loan]) {
	r.T.Helper()
	pgtest.Eventually(r.T, key+" is "+string(status), func() bool {
		got = Must(r.process.Get(r.ctx, key))
		return got.Status == status || got.Status.Final()
	})
	if joined := strings.Join(got.Payload.Trail, " "); got.Status != status || joined != trail {
		r.T.Fatalf("%s is %s (%s) with trail %q, want %s with %q", key, got.Status, got.Reason, joined, status, trail)
	}
	return got
}

// logged waits for the history to hold these "OUTCOME actor" entries, in order.
func (r *rig) logged(key string, want ...string) {
	r.T.Helper()
	id := Must(r.process.Get(r.ctx, key)).ID
	pgtest.Eventually(r.T, "the history has "+strings.Join(want, ", "), func() bool {
		rest := want
		for entry, err := range r.History(r.ctx, id) {
			if Check(r.T, err); len(rest) > 0 && strings.TrimSpace(string(entry.Outcome)+" "+entry.Actor) == rest[0] {
				rest = rest[1:]
			}
		}
		return len(rest) == 0
	})
}

func (r *rig) lists(desk *tasks.Desk, query tasks.Query, want ...string) {
	r.T.Helper()
	var got []string
	for _, task := range Must(desk.List(r.ctx, query)).Tasks {
		got = append(got, task.ID)
	}
	if !slices.Equal(got, want) {
		r.T.Fatalf("%+v lists %v, want %v", query, got, want)
	}
}

func (r *rig) inbox(desk *tasks.Desk, want ...string) {
	r.T.Helper()
	r.lists(desk, tasks.Query{}, want...)
}
