package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Through PgBouncer, where server sessions are shared, this also shows that the pooler is detected.
func TestTheHostNeverGetsAConnectionWithTheEnginesSettings(t *testing.T) {
	t.Parallel()
	for name, pooler := range map[string]orchestrator.Pooler{"detected": orchestrator.DetectPooler, "declared": orchestrator.TransactionPooler} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := pgtest.Open(t)
			pool.SetMaxIdleConns(10)
			r := newRig(t, orchestrator.Config{}).replicaOn(pool, orchestrator.Config{Pooler: pooler})
			untouched := func(ctx context.Context, tx *sqlx.Tx, _ *order) error {
				var scans string
				if err := tx.GetContext(ctx, &scans, `SHOW enable_seqscan`); err != nil || scans != "on" {
					t.Errorf("enable_seqscan is %q, error %v", scans, err)
				}
				return nil
			}
			p := Define(r, steps.Call("a", increment), steps.Tx("look", untouched), steps.Call("b", increment))
			stop := r.StartWorker()
			for i := range 10 {
				key := fmt.Sprint("k", i)
				Must(p.Start(t.Context(), key, order{}))
				if n := Must(p.Await(t.Context(), key)).Payload.N; n != 2 {
					t.Fatalf("%s counted to %d", key, n)
				}
			}
			stop()

			for range pool.Stats().OpenConnections {
				conn := Must(sqlx.NewDb(pool, "postgres").Connx(t.Context()))
				defer conn.Close()
				tx := Must(conn.BeginTxx(t.Context(), nil))
				Check(t, untouched(t.Context(), tx, nil))
				Check(t, tx.Rollback())
			}
		})
	}
}

func TestAnUnknownPoolerIsRefused(t *testing.T) {
	t.Parallel()
	if _, err := orchestrator.New(pgtest.Open(t), orchestrator.Config{Pooler: 3}); !errors.Is(err, orchestrator.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}
