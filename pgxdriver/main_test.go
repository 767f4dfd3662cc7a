package pgxdriver_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order struct {
	N int `json:"n,omitempty"`
}

var once = steps.Interval{Attempts: 1, Every: time.Millisecond}

// shop is an engine on a pgxpool, with a table of effects.
type shop struct {
	*Rig
	pool *pgxpool.Pool
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	pool := pgtest.PgxPool(t, pgtest.URL(t))
	s := &shop{NewRig(t, orchestrator.Config{}).ReplicaOnPgx(pool, orchestrator.Config{}), pool}
	s.Exec(`CREATE TABLE {s}.effect (id serial, name text UNIQUE)`)
	return s
}

func (s *shop) add(ctx context.Context, tx pgx.Tx, name string) error {
	_, err := tx.Exec(ctx, s.SQL(`INSERT INTO {s}.effect (name) VALUES ($1)`), name)
	return err
}

func (s *shop) adding(name string) func(context.Context, pgx.Tx, *order) error {
	return func(ctx context.Context, tx pgx.Tx, _ *order) error { return s.add(ctx, tx, name) }
}

func (s *shop) wantEffects(want string) {
	s.T.Helper()
	Equal(s.T, "effects", Value[string](s, `SELECT coalesce(string_agg(name, ' ' ORDER BY id), '') FROM {s}.effect`), want)
}

// play runs one instance of the steps until it has the status.
func (s *shop) play(status orchestrator.Status, all ...steps.Step[order]) orchestrator.Result[order] {
	s.T.Helper()
	p := Define(s, all...)
	s.StartWorker()
	Must(p.Start(s.T.Context(), "k", order{}))
	return Reach(s.T, p, "k", status)
}

// begin opens a host's transaction.
func (s *shop) begin() pgx.Tx {
	tx := Must(s.pool.Begin(s.T.Context()))
	s.T.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}
