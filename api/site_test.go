package api

import (
	"context"
	"database/sql"
	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/steps/files"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
)

// site is a schema, and once it is open an engine whose clock stands still.
type site struct {
	*enginetest.Rig
	t      *testing.T
	db     *sql.DB
	schema string
	engine *orchestrator.Engine
	// keys are for the next open.
	keys     encryption.Keys
	handlers *files.Handlers
}

func newSite(t *testing.T) *site {
	db := pgtest.Open(t)
	r := enginetest.OnSchema(t, db, pgtest.Schema(t, db))
	return &site{Rig: r, t: t, db: db, schema: r.Schema}
}

func (s *site) open(now time.Time, broken bool) {
	s.Rig = s.Replica(orchestrator.Config{Lease: time.Hour, PollInterval: 20 * time.Millisecond, DisableSweeper: true, ShutdownTimeout: 20 * time.Second, Keys: s.keys})
	s.engine = s.Engine
	s.Freeze(now)
	s.registerProcesses(broken)
}

func (s *site) background(f func(context.Context) error) (stop func()) {
	return enginetest.Background(s.T, f)
}
func (s *site) exec(query string, args ...any) { s.T.Helper(); s.Exec(query, args...) }
func (s *site) value(query string) string      { s.T.Helper(); return enginetest.Value[string](s, query) }
func (s *site) await(condition string)         { s.T.Helper(); s.AwaitSQL(condition) }
func check(t testing.TB, err error)            { t.Helper(); enginetest.Check(t, err) }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
