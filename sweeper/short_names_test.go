package sweeper_test

import (
	"context"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
)

// Short names for the rig's helpers.

func must[T any](v T, err error) T { return enginetest.Must(v, err) }

func (r *rig) exec(query string, args ...any) { r.T.Helper(); r.Exec(query, args...) }

func (r *rig) pass(d time.Duration) { r.Advance(d) }
func background(t testing.TB, f func(context.Context) error) (stop func()) {
	return enginetest.Background(t, f)
}
func (r *rig) await(until string)                  { r.T.Helper(); r.AwaitSQL(until) }
func (r *rig) get(id string) orchestrator.Instance { return r.Stored(id) }
func value[T any](r *rig, query string, args ...any) T {
	r.T.Helper()
	return enginetest.Value[T](r, query, args...)
}
func nothing(context.Context, *order) error   { return nil }
func wantText(t testing.TB, got, part string) { t.Helper(); enginetest.Mentions(t, got, part) }
func ok(t testing.TB, err error)              { t.Helper(); enginetest.Check(t, err) }
