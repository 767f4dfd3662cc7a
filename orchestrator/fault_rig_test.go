package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

var (
	faultGo     = steps.NewSignal[int]("go")
	faultAtOnce = steps.Interval{Attempts: 3, Every: time.Millisecond}
)

// faultWait waits for faultGo, and appends its body to Items.
func faultWait(name string) steps.WaitStep[order] {
	return steps.Wait(name, steps.On(faultGo, func(o *order, n int) { o.Items = append(o.Items, n) }))
}

func faultReject(context.Context, *order) error { return steps.Reject("no") }

// faultUndoable is a step and an undo that only the history shows.
func faultUndoable(name string) steps.Action[order] {
	return steps.Call(name, nothing[order]).Undo(func(ctx context.Context, _ *order) error { return ctx.Err() })
}

// faultGate holds handlers until it is opened.
type faultGate struct {
	entered chan struct{}
	opened  chan struct{}
	open    func()
}

func newFaultGate(t testing.TB) *faultGate {
	g := &faultGate{entered: make(chan struct{}, 1000), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

// pass is a handler that waits for the gate or the end of its context.
func (g *faultGate) pass(ctx context.Context, _ *order) error {
	g.entered <- struct{}{}
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// block is pass for a handler that ignores its context.
func (g *faultGate) block(ctx context.Context, o *order) error {
	return g.pass(context.WithoutCancel(ctx), o)
}

func (g *faultGate) awaitEntries(t testing.TB, n int) {
	t.Helper()
	for range n {
		faultReceive(t, g.entered)
	}
}

func faultReceive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(time.Minute):
		t.Fatal("gave up waiting on a channel")
		panic("unreachable")
	}
}

// faultNotes collects what handlers saw.
type faultNotes[T any] struct {
	mu    sync.Mutex
	notes []T
}

// add returns how many notes there are now.
func (n *faultNotes[T]) add(note T) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.notes = append(n.notes, note)
	return len(n.notes)
}

func (n *faultNotes[T]) all() []T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.notes)
}

// faultEqual compares values as they print.
func faultEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func faultIs(t testing.TB, err, want error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %.500v, want %v", err, want)
	}
	if err != nil {
		faultMentions(t, err.Error(), phrases...)
	}
}

func faultMentions(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%.1000q does not mention %q", text, phrase)
		}
	}
}

func (r *rig) faultAwaitLog(phrase string) {
	r.t.Helper()
	pgtest.Eventually(r.t, "the log says "+phrase, func() bool { return strings.Contains(r.logs.String(), phrase) })
}

// faultAwaitCount waits until n instances meet an SQL condition.
func (r *rig) faultAwaitCount(n int, condition string) {
	r.t.Helper()
	pgtest.Eventually(r.t, fmt.Sprintf("%d instances with %s", n, condition), func() bool { return r.faultCount(condition) == n })
}

func (r *rig) faultCount(condition string) int {
	r.t.Helper()
	return value[int](r, `SELECT count(*) FROM {s}.process_instance WHERE `+condition)
}

// faultStart starts n instances, named prefix0 and up, with their number in N.
func faultStart(t testing.TB, p *orchestrator.Process[order], prefix string, n int) {
	t.Helper()
	requests := make([]orchestrator.Request[order], n)
	for i := range requests {
		requests[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint(prefix, i), Payload: order{N: i}}
	}
	_, err := p.StartMany(t.Context(), requests)
	check(t, err)
}

// faultExpireLeases does what the passing of a lease's time does.
func (r *rig) faultExpireLeases() {
	r.exec(`UPDATE {s}.process_instance SET next_attempt_at = statement_timestamp() WHERE lease_token IS NOT NULL`)
}

// faultProxied returns a replica whose network the test can break.
func (r *rig) faultProxied(config orchestrator.Config) (*rig, *pgproxy.Proxy) {
	proxy := pgproxy.Start(r.t, pgtest.URL(r.t))
	replica := r.replicaOn(pgtest.OpenURL(r.t, proxy.URL), config)
	r.t.Cleanup(proxy.Resume)
	return replica, proxy
}

// faultPrivateRig is newRig on a server of the test's own, in the default schema.
func faultPrivateRig(t testing.TB, settings map[string]string, config orchestrator.Config) (*rig, *devpg.Server) {
	t.Helper()
	server, err := devpg.StartPrivate(t.Context(), settings)
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	r := &rig{t: t, db: pgtest.OpenURL(t, server.URL), schema: "steptable"}
	check(t, migrations.Up(t.Context(), r.db, migrations.Config{}))
	r.db.SetMaxIdleConns(0) // so that the test's own SQL outlives a restart
	return r.replicaOn(pgtest.OpenURL(t, server.URL), config), server
}

const faultEffectsTable = `CREATE TABLE {s}.effect (id serial, key text, step text)`

// faultEffect is a Tx handler that adds a row to the table of effects.
func faultEffect(schema string) func(context.Context, *sqlx.Tx, *order) error {
	return func(ctx context.Context, tx *sqlx.Tx, _ *order) error {
		info := steps.From(ctx)
		_, err := tx.ExecContext(ctx, `INSERT INTO `+schema+`.effect (key, step) VALUES ($1, $2)`, info.BusinessKey, info.Step)
		return err
	}
}

// faultSaga has two effects. Every odd instance is then rejected, and undoes them.
func faultSaga(schema string, midway func(context.Context, *order) error) []steps.Step[order] {
	effect, retry := faultEffect(schema), steps.Interval{Attempts: steps.Forever, Every: 10 * time.Millisecond}
	step := func(name string) steps.Step[order] {
		return steps.Tx(name, effect).UndoTx(effect).Retry(retry).UndoRetry(retry)
	}
	return []steps.Step[order]{
		step("a"), steps.Call("midway", midway), step("b"),
		steps.If("odd", func(o *order) bool { return o.N%2 == 1 }, steps.Fail[order]("odd")),
	}
}

// faultCheckSagas waits for an even number of faultSagas, and checks each one's effects and history.
func (r *rig) faultCheckSagas(n int) {
	r.t.Helper()
	r.faultAwaitCount(n, `finished_at IS NOT NULL`)
	got := value[string](r, `
		SELECT string_agg(concat_ws(' | ', n, status, effects, logged), E'\n' ORDER BY status) FROM (
			SELECT count(*) AS n, status, effects, logged FROM {s}.process_instance i
			LEFT JOIN (SELECT key, string_agg(step, ',' ORDER BY id) AS effects FROM {s}.effect GROUP BY key) e ON key = business_key
			LEFT JOIN (SELECT instance_id, string_agg(step, ',' ORDER BY seq) AS logged FROM {s}.process_step_log
				WHERE outcome IN ('OK', 'COMPENSATED') GROUP BY instance_id) l ON instance_id = i.id
			GROUP BY status, effects, logged) kinds`)
	faultEqual(r.t, "sagas", got, fmt.Sprintf(
		"%d | COMPENSATED | a,b,b (undo),a (undo) | a,midway,b,b,a\n%[1]d | DONE | a,b | a,midway,b", n/2))
}

// faultComplaints returns the engine's warnings and errors.
func (r *rig) faultComplaints() string {
	lines := slices.DeleteFunc(strings.Split(r.logs.String(), "\n"), func(line string) bool {
		return !strings.Contains(line, "level=WARN") && !strings.Contains(line, "level=ERROR")
	})
	return strings.Join(lines, "\n")
}
