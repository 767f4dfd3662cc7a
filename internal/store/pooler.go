package store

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
}

// direct reports whether a connection is one server session for all its life,
// so that it is safe to prepare statements on it.
//
// A server announces its process id when a client connects, for cancel requests.
// A pooler has to announce one of its own making, as it does not know yet which
// process will serve. So equal ids prove that there is none, and any doubt is a no.
func (s *Store) direct(ctx context.Context, conn *sqlx.Conn) (bool, error) {
	if s.Pooler != DetectPooler {
		return s.Pooler == NoPooler, nil
	}
	var announced int64
	if err := conn.Raw(func(driverConn any) error {
		announced = announcedPID(reflect.ValueOf(driverConn))
		return nil
	}); err != nil || announced == 0 {
		return false, err
	}
	s.verdicts.mu.Lock()
	direct, known := s.verdicts.byPID[announced]
	s.verdicts.mu.Unlock()
	if known {
		return direct, nil
	}
	// With no parameters this is one message, which a pooler cannot split.
	var actual int64
	if err := conn.QueryRowContext(ctx, `SELECT pg_backend_pid()`).Scan(&actual); err != nil {
		return false, err
	}
	s.verdicts.mu.Lock()
	defer s.verdicts.mu.Unlock()
	if s.verdicts.byPID == nil || len(s.verdicts.byPID) >= maxVerdicts {
		s.verdicts.byPID = map[int64]bool{}
	}
	s.verdicts.byPID[announced] = announced == actual
	return announced == actual, nil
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
