package pg

import (
	"context"
	"reflect"
	"sync"

	"github.com/jmoiron/sqlx"
)

// Pooler says what stands between the host's pool and the server.
type Pooler int

// See orchestrator.Pooler.
const (
	DetectPooler Pooler = iota
	NoPooler
	TransactionPooler
)

// maxVerdicts bounds what is remembered of connections that are long gone.
const maxVerdicts = 4096

// verdicts remembers which connections are direct, by the process id that they announced.
type verdicts struct {
	mu    sync.Mutex
	byPID map[int64]bool
	// told is done once the log has said that connections take the slower path.
	told sync.Once
}

// direct reports whether a connection is one server session for all its life,
// so that it is safe to prepare statements on it.
//
// A server announces its process id when a client connects, for cancel requests.
// A pooler has to announce one of its own making, as it does not know yet which
// process will serve. So equal ids prove that there is none, and any doubt is a no.
func (db *DB) direct(ctx context.Context, conn *sqlx.Conn) (bool, error) {
	if db.Pooler != DetectPooler {
		return db.Pooler == NoPooler, nil
	}
	var announced int64
	if err := conn.Raw(func(driverConn any) error {
		announced = announcedPID(reflect.ValueOf(driverConn))
		return nil
	}); err != nil {
		return false, err
	}
	if announced == 0 {
		db.logSafePath(ctx, "the driver is wrapped or unknown, so a pooler cannot be ruled out", "set Config.Pooler to NoPooler if there is none, or one in session mode")
		return false, nil
	}
	db.verdicts.mu.Lock()
	direct, known := db.verdicts.byPID[announced]
	db.verdicts.mu.Unlock()
	if known {
		return direct, nil
	}
	// With no parameters this is one message, which a pooler cannot split.
	var actual int64
	if err := conn.QueryRowContext(ctx, `SELECT pg_backend_pid()`).Scan(&actual); err != nil {
		return false, err
	}
	if announced != actual {
		db.logSafePath(ctx, "a pooler stands before the server", "set Config.Pooler to NoPooler if it is in session mode, or to TransactionPooler to silence this")
	}
	db.verdicts.mu.Lock()
	defer db.verdicts.mu.Unlock()
	if db.verdicts.byPID == nil || len(db.verdicts.byPID) >= maxVerdicts {
		db.verdicts.byPID = map[int64]bool{}
	}
	db.verdicts.byPID[announced] = announced == actual
	return announced == actual, nil
}

func (db *DB) logSafePath(ctx context.Context, cause, advice string) {
	db.verdicts.told.Do(func() {
		db.Logger.InfoContext(ctx, "steptable: statements are not prepared, which is safe behind any pooler but slower", "cause", cause, "advice", advice)
	})
}

// pidFields is where each driver's connection keeps the announced id. lib/pq has
// no method for it, and calling that of pgx would link pgx.
var pidFields = map[string][]string{
	"github.com/lib/pq":              {"pid"},
	"github.com/jackc/pgx/v5/stdlib": {"conn", "pgConn", "pid"},
}

// announcedPID is 0 for a driver, or a version of one, that is not known.
func announcedPID(v reflect.Value) int64 {
	v = field(v, pidFields[packageOf(v)]...)
	switch {
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return int64(v.Uint())
	}
	return 0
}
