package orchestrator_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// hiddenDriver wraps lib/pq's connections, as an instrumenting driver does.
type hiddenDriver struct{ driver.Connector }

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
}

func (h hiddenDriver) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := h.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return struct{ fullConn }{conn.(fullConn)}, nil
}

func TestTheSlowerPathIsLoggedOnce(t *testing.T) {
	t.Parallel()
	const slower = "statements are not prepared"
	logOf := func(t *testing.T, pool *sql.DB, pooler orchestrator.Pooler) string {
		r := NewRig(t, orchestrator.Config{}).ReplicaOn(pool, orchestrator.Config{Pooler: pooler})
		p := Define(r, steps.Tx("a", func(context.Context, *sqlx.Tx, *order) error { return nil }))
		stop := r.StartWorker()
		for i := range 10 {
			Must(p.Start(t.Context(), fmt.Sprint(i), order{}))
		}
		r.AwaitInstances(10, `status = 'DONE'`)
		stop()
		return r.Logs.String()
	}
	for pooler, times := range map[orchestrator.Pooler]int{orchestrator.DetectPooler: 1, orchestrator.TransactionPooler: 0} {
		t.Run(fmt.Sprint("wrapped ", pooler), func(t *testing.T) {
			t.Parallel()
			pool := sql.OpenDB(hiddenDriver{Must(pq.NewConnector(pgtest.URL(t)))})
			t.Cleanup(func() { _ = pool.Close() })
			log := logOf(t, pool, pooler)
			Equal(t, "times", strings.Count(log, slower), times)
			Equal(t, "causes", strings.Count(log, "the driver is wrapped"), times)
		})
	}
	t.Run("as the suite is connected", func(t *testing.T) {
		t.Parallel()
		times := 0
		if pgtest.BehindPooler() {
			times = 1
		}
		log := logOf(t, pgtest.Open(t), orchestrator.DetectPooler)
		Equal(t, "times", strings.Count(log, slower), times)
		Equal(t, "causes", strings.Count(log, "a pooler stands before the server"), times)
	})
}
