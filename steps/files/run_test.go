package files_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

func wantPayload(t *testing.T, got []byte, want string) {
	t.Helper()
	if got, want := must(payload.Canonical(got)), must(payload.Canonical([]byte(want))); !bytes.Equal(got, want) {
		t.Errorf("the payload is %s, want %s", got, want)
	}
}

func TestPaths(t *testing.T) { runPaths(t, paths) }

// openTasks lists the tasks that are open in any instance, by their people and then oldest first.
func (r *rig) openTasks() []tasks.Task {
	open := must(tasks.For(r.Engine, tasks.Person{ID: "boss", Supervisor: true}).List(r.T.Context(), tasks.Query{Box: tasks.Everyone, Limit: 500})).Tasks
	slices.SortFunc(open, func(a, b tasks.Task) int {
		return cmp.Or(slices.Compare(a.WaitsFor.Users, b.WaitsFor.Users), cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
	})
	return open
}

func (r *rig) take(a action) {
	r.T.Helper()
	switch r.Advance(a.wait); {
	case a.signal != "":
		Check(r.T, r.process().Signal(r.T.Context(), "k", message(a.signal, a.body)))
	case a.cancel:
		Check(r.T, r.process().Cancel(r.T.Context(), "k", "changed my mind"))
	case a.complete != "":
		open := r.openTasks()
		at := slices.IndexFunc(open, func(task tasks.Task) bool { return task.Step == a.complete })
		if at < 0 {
			r.T.Fatalf("no task is open at %q: %+v", a.complete, open)
		}
		person := tasks.Person{ID: append(open[at].WaitsFor.Users, "ann")[0], Groups: open[at].WaitsFor.Groups}
		Check(r.T, tasks.For(r.Engine, person).Complete(r.T.Context(), open[at].ID, json.RawMessage(cmp.Or(a.body, "{}"))))
	case a.body != "":
		must(r.Repair(r.T.Context(), r.rest("k").ID, orchestrator.Repair{
			Action: orchestrator.ActionEdit, Patch: []byte(a.body), Actor: "ann", Reason: "a test", Revision: orchestrator.AnyRevision,
		}))
	}
}

func runPaths(t *testing.T, paths map[string]path) {
	for name, c := range paths {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			file := load(t, c.file)
			r.record(file.Handlers...)
			r.deploy(c.file)
			must(r.process().Start(t.Context(), "k", []byte(cmp.Or(c.vars, "{}"))))
			got := r.rest("k")
			for _, action := range c.actions {
				r.take(action)
				got = r.rest("k")
			}
			var open []string
			for _, task := range r.openTasks() {
				open = append(open, strings.Join(slices.Concat([]string{task.Step}, task.WaitsFor.Users, task.WaitsFor.Groups), ":"))
			}
			if slices.Sort(open); strings.Join(open, " ") != c.open {
				t.Errorf("the open tasks are %q, want %q", open, c.open)
			}
			if r.calls() != c.ran || string(got.Status) != c.ends || !strings.Contains(got.LastError, c.says) {
				t.Errorf("ran %q and is %s at %q (%s)\nwant %q, %s (%s)", r.calls(), got.Status, got.CurrentStep, got.LastError, c.ran, c.ends, c.says)
			}
			if c.payload != "" {
				wantPayload(t, got.Payload, c.payload)
			}
		})
	}
}

func TestNewVersionTakesNewStartsOnEveryReplica(t *testing.T) {
	version := func(name string) string {
		return bpmn(`<receiveTask id="go"/><work id="` + name + `">` + each("", "<loopCardinality>1</loopCardinality>") + `</work>[[start go ` + name + `]]`)
	}
	deployer := newRig(t)
	runner := deployer.replica()
	runner.record("old", "new")
	for i, c := range []struct {
		handler string
		version int
	}{{"old", 1}, {"old", 1}, {"new", 2}, {"old", 1}} {
		got := deployer.deploy(version(c.handler))
		if len(got) != 1 || got[0].Version != c.version || len(got[0].Missing) != 1 || !strings.Contains(got[0].Missing[0], "files.Handle") {
			t.Fatalf("deployment %d: got %+v", i, got)
		}
		must(runner.process().Start(t.Context(), fmt.Sprint(i), []byte("{}")))
	}
	for i := range 4 {
		Check(runner.T, runner.process().Signal(t.Context(), fmt.Sprint(i), message("go", "")))
		runner.rest(fmt.Sprint(i))
	}
	if got := runner.calls(); got != "old old new old" {
		t.Errorf("ran %s", got)
	}
}

func TestDeployRefusesWhatItCannotUse(t *testing.T) {
	r := newRig(t)
	must(orchestrator.Register(t.Context(), r.Engine, steps.Define("p", steps.Sleep[int]("nap", day))))
	for name, file := range map[string]*files.File{"a Go process's name": load(t, bpmn("")), "nil": nil, "not loaded": {}} {
		if _, err := r.Deploy(t.Context(), file); !errors.Is(err, orchestrator.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := files.Load(nil); !errors.Is(err, orchestrator.ErrInvalidDefinition) {
		t.Errorf("got %v", err)
	}
}

func TestTypedHandlersInATransaction(t *testing.T) {
	type claim struct{ Amount int }
	type verdict struct {
		Approved bool   `json:"approved"`
		Ledger   string `json:"ledger"`
	}
	r := newRig(t)
	must(r.DB.ExecContext(t.Context(), "CREATE TABLE "+r.Schema+".entry (amount int)"))
	book := func(ctx context.Context, tx *sqlx.Tx, c claim) (verdict, error) {
		_, err := tx.ExecContext(ctx, "INSERT INTO "+r.Schema+".entry VALUES ($1)", c.Amount)
		return verdict{Ledger: files.Settings(ctx)["ledger"]}, err
	}
	Check(r.T, files.HandleTx(r.handlers, "book", book))
	if err := files.HandleTx(r.handlers, "book", book); !errors.Is(err, orchestrator.ErrInvalid) {
		t.Errorf("a second registration gave %v", err)
	}
	step := `{"id": "a", "type": "ServiceTask", "handler_ref": "book", "settings": {"ledger": "main"}, ` + toEnd
	if got := r.deploy(jsonFile(step + `}`))[0].Missing; len(got) != 1 || !strings.Contains(got[0], "needs a transaction") {
		t.Errorf("outside a transaction, missing %q", got)
	}
	r.deploy(jsonFile(step + `, "execution": "transaction"}`))
	must(r.process().Start(t.Context(), "k", []byte(`{"amount": 7, "other": [1]}`)))
	wantPayload(t, r.rest("k").Payload, `{"amount": 7, "other": [1], "approved": false, "ledger": "main"}`)
	var total int
	if Check(r.T, r.DB.QueryRowContext(t.Context(), "SELECT sum(amount) FROM "+r.Schema+".entry").Scan(&total)); total != 7 {
		t.Errorf("booked %d", total)
	}
}

func TestMessageStart(t *testing.T) {
	r := newRig(t)
	r.record("a", "b")
	r.deploy(bpmn(`<startEvent id="m"><messageEventDefinition messageRef="paid"/></startEvent><work id="a"/><work id="b"/>
		<receiveTask id="again" messageRef="paid"/>[[start a]][[m b again]]`, messages))
	must(r.process().SignalWithStart(t.Context(), "k", []byte(`{}`), message("paid", `{"x": 1}`)))
	if got := r.rest("k"); r.calls() != "b(1)" || got.CurrentStep != "again" {
		t.Errorf("ran %q and is %s at %q", r.calls(), got.Status, got.CurrentStep)
	}
}

func TestTimerStartFollowsTheDeployedVersion(t *testing.T) {
	r := newRig(t)
	r.record("a", "b")
	r.deploy(bpmn(`<startEvent id="nightly">` + timer("timeCycle", "0 30 2 * * ?") + `</startEvent><work id="a"/><work id="b"/>[[start a]][[nightly b]]`))
	r.Advance(day)
	pgtest.Eventually(t, "the slot has run", func() bool { return r.calls() != "" })
	if got := r.rest("nightly@2031-01-02T02:30:00Z"); r.calls() != "b" || got.Status != orchestrator.StatusDone {
		t.Errorf("ran %q and is %s", r.calls(), got.Status)
	}
	r.deploy(bpmn(""))
	if left := must(r.Schedules(t.Context())); len(left) != 0 {
		t.Errorf("a version without a timer left %+v", left)
	}
}

// The graphs are what the first release made of a sub-process with inputs, both kinds of loop and a call activity.
func TestGraphsOfTheFirstReleaseStillRun(t *testing.T) {
	r := newRig(t)
	r.record("a", "una", "b", "double")
	for line := range strings.Lines(readFile(t, "testdata/first-release.jsonl")) {
		must(store.InTx(t.Context(), r.Store(), pg.Write, func(tx *store.Tx) (*store.Version, error) { return tx.Register(must(graph.Decode([]byte(line)))) }))
	}
	sealed.Open(r.Engine).RefreshCatalog()
	must(r.process().Start(t.Context(), "k", []byte(`{"xs": [1, 2], "same": [5, 5], "n": 3}`)))
	wantPayload(t, r.rest("k").Payload, `{"xs": [1, 2], "same": [5, 5], "n": 3, "was": [1, 2], "twice": 6}`)
	if got := r.calls(); got != "a(1) a(2) b(5) b(5) double(3) una(2) una(1)" {
		t.Errorf("ran %s", got)
	}
}
