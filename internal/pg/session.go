package pg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
)

const (
	statementTimeout = 30 * time.Second
	lockTimeout      = 2 * time.Second
)

// settings are the first statement of each kind of transaction, or of a tuned session.
type settings struct {
	read, write string
	// brief is as much of write as a Tx step's prepared statements need: they touch one row and join nothing.
	brief string
	// byIndex and byValue are read and write, for mode ReadByIndex, and for mode ByValue and Citus.
	byIndex, byValue string
	// selects has read, byIndex and byValue as asSelect gives them.
	selects map[string]string
}

func newSettings(idleTxTimeout time.Duration) settings {
	timeouts := fmt.Sprintf("SET LOCAL statement_timeout = %d; SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d",
		statementTimeout.Milliseconds(), lockTimeout.Milliseconds(), idleTxTimeout.Milliseconds())
	read := timeouts + "; SET LOCAL jit = off"
	// The engine's statements all look rows up by key. Queue tables change size
	// faster than their statistics, so the planner is left no other choice.
	const generic = "; SET LOCAL plan_cache_mode = force_generic_plan"
	const byKey = "; SET LOCAL enable_seqscan = off" + generic
	write := read + byKey + "; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off"
	s := settings{
		read: read, write: write, brief: timeouts + byKey,
		byIndex: read + "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL max_parallel_workers_per_gather = 0",
		// Citus cannot forward a generic plan.
		byValue: strings.Replace(write, generic, "; SET LOCAL plan_cache_mode = auto", 1),
	}
	s.selects = map[string]string{s.read: asSelect(s.read), s.byIndex: asSelect(s.byIndex), s.byValue: asSelect(s.byValue)}
	return s
}

// forSession turns a transaction's settings into a tuned session's.
func forSession(settings string) string {
	return strings.ReplaceAll(settings, " LOCAL", "") + "; SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED"
}

// of returns the settings of a transaction.
func (s *settings) of(mode Mode, citus bool) string {
	switch {
	case mode.has(byIndex):
		return s.byIndex
	case mode.has(readOnly):
		return s.read
	case citus || mode.has(ByValue):
		return s.byValue
	}
	return s.write
}

// beginSQL begins a transaction and gives it the engine's settings, in one round
// trip. Unlike lib/pq's own BEGIN, it honours a default of read-only.
func (c *session) beginSQL(mode Mode) string {
	if c.tuned() {
		return "BEGIN"
	}
	begin, settings := "BEGIN ISOLATION LEVEL READ COMMITTED; ", c.db.settings.of(mode, c.citus)
	if mode.has(readOnly) {
		begin = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; "
	}
	if c.citus {
		settings = c.db.settings.selects[settings]
	}
	return begin + settings
}

// session is a connection that the engine has taken from the host's pool.
//
// One that is direct, and that a worker keeps, is tuned: it has the engine's
// settings for good, prepares its statements, and is closed in the end.
type session struct {
	*sqlx.Conn
	db *DB
	// driverConn is for finding the socket, and for a step's Loan.
	driverConn any
	// kept says that it stays in a ReservedPool between uses. openedAt is set if it does.
	kept     atomic.Bool
	openedAt time.Time
	// tunable is set until the first use of a connection that a worker keeps.
	tunable bool
	citus   bool
	// statements, by their SQL, is nil unless it is tuned.
	statements map[string]*sql.Stmt
}

func (c *session) tuned() bool { return c.statements != nil }

var errTunedForPlain = errors.New("the connection was set up before the database had Citus")

// tune finds the dialect, and the first time also tunes a connection that a worker keeps.
func (c *session) tune(ctx context.Context, db *DB) error {
	citus, err := db.onCitus(ctx, c.Conn)
	if err != nil {
		return err
	}
	if c.tuned() && citus != c.citus {
		return errTunedForPlain
	}
	c.citus = citus
	if !c.tunable {
		return nil
	}
	c.tunable = false
	direct, err := db.direct(ctx, c.Conn)
	if direct {
		c.statements = map[string]*sql.Stmt{}
	}
	if direct {
		_, err = c.ExecContext(ctx, forSession(db.settings.of(Write, citus)))
	}
	return err
}

// prepare returns a tuned session's statement for this SQL.
func (c *session) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if statement := c.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := c.PrepareContext(ctx, query)
	if err == nil {
		c.statements[query] = statement
	}
	return statement, err
}

// release gives the connection back to the pool, if the host would find it as it was.
func (c *session) release() {
	if c.tuned() {
		c.discard()
	} else {
		c.db.unkeep(c)
		_ = c.Close()
	}
}

// sessionTx ends a transaction that a session began by itself. A sql.Tx
// would not do: a statement of the connection that fails inside one waits for it forever.
type sessionTx struct {
	conn *session
	ctx  context.Context
}

func (t sessionTx) Commit() error   { return t.exec("COMMIT") }
func (t sessionTx) Rollback() error { return t.exec("ROLLBACK") }

func (t sessionTx) exec(command string) error {
	_, err := t.conn.ExecContext(t.ctx, command)
	return err
}
