package orchestrator_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Short names for the rig's helpers.

func must[T any](v T, err error) T { return enginetest.Must(v, err) }

func (r *rig) exec(query string, args ...any) { r.T.Helper(); r.Exec(query, args...) }

type logBuffer = enginetest.Log

func check(t testing.TB, err error)            { t.Helper(); enginetest.Check(t, err) }
func nothing[P any](context.Context, *P) error { return nil }
func define[P any](r *rig, all ...steps.Step[P]) *orchestrator.Process[P] {
	r.T.Helper()
	return enginetest.Define(r, all...)
}
func register[P any](r *rig, d steps.Definition[P]) *orchestrator.Process[P] {
	r.T.Helper()
	return enginetest.Register(r, d)
}
func reach[P any](t testing.TB, p *orchestrator.Process[P], key string, status orchestrator.Status) orchestrator.Result[P] {
	t.Helper()
	return enginetest.Reach(t, p, key, status)
}
func value[T any](r *rig, query string, args ...any) T {
	r.T.Helper()
	return enginetest.Value[T](r, query, args...)
}
func (r *rig) run() (stop func()) { return r.StartWorker() }
func (r *rig) history(id string, outcomes ...orchestrator.Outcome) []orchestrator.Entry {
	r.T.Helper()
	return r.Entries(id, outcomes...)
}
func (r *rig) wantPath(id, want string, outcomes ...orchestrator.Outcome) {
	r.T.Helper()
	r.WantPath(id, want, outcomes...)
}
func (r *rig) begin() *sql.Tx                          { return r.Begin() }
func (r *rig) sql(query string) string                 { return r.SQL(query) }
func (r *rig) faultAwaitLog(phrase string)             { r.T.Helper(); r.AwaitLog(phrase) }
func (r *rig) faultAwaitCount(n int, condition string) { r.T.Helper(); r.AwaitInstances(n, condition) }
func (r *rig) faultCount(condition string) int         { r.T.Helper(); return r.CountInstances(condition) }
func (r *rig) faultExpireLeases()                      { r.ExpireLeases() }
func (r *rig) faultComplaints() string                 { return r.Complaints() }
func faultReceive[T any](t testing.TB, c <-chan T) T   { t.Helper(); return enginetest.Receive(t, c) }
func faultEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	enginetest.Equal(t, what, got, want)
}
func faultIs(t testing.TB, err, want error, phrases ...string) {
	t.Helper()
	enginetest.ErrorIs(t, err, want, phrases...)
}
func faultMentions(t testing.TB, text string, phrases ...string) {
	t.Helper()
	enginetest.Mentions(t, text, phrases...)
}

type faultGate struct {
	*enginetest.Gate[order]
	entered, opened chan struct{}
	open            func()
}

func newFaultGate(t testing.TB) *faultGate {
	g := enginetest.NewGate[order](t)
	return &faultGate{g, g.Entered, g.Opened, g.Open}
}
func (g *faultGate) pass(ctx context.Context, o *order) error  { return g.Pass(ctx, o) }
func (g *faultGate) block(ctx context.Context, o *order) error { return g.Block(ctx, o) }
func (g *faultGate) awaitEntries(t testing.TB, n int)          { t.Helper(); g.AwaitEntries(t, n) }

type faultNotes[T any] struct{ enginetest.Notes[T] }

func (n *faultNotes[T]) add(note T) int { return n.Add(note) }
func (n *faultNotes[T]) all() []T       { return n.All() }
