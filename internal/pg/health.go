package pg

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

// The schemas of one service share connections, so one whose server is silent must
// not sit on them. A transaction that is slow, or fails as a lost server makes it, sets off a
// probe of its schema. If that fails too, the schema's transactions end, and
// new ones are refused without taking a connection until a probe succeeds.
const (
	slowAfter    = time.Second
	probeTimeout = 2 * time.Second
	// probeGap is the least time between two probes of a schema.
	probeGap = 500 * time.Millisecond
	// verdictLasts is how long a failed probe counts if nobody has asked since.
	verdictLasts = 5 * time.Second
)

var errUnreachable = errors.New("cannot be reached; check the server that holds it, and try again")

type health struct {
	db        *DB
	statement string

	mu       sync.Mutex
	probing  bool
	probedAt time.Time
	// failure is nil unless the last probe failed.
	failure error
	// reachable ends when a probe fails.
	reachable context.Context
	fail      context.CancelCauseFunc
}

func newHealth(db *DB, statement string) *health {
	h := &health{db: db, statement: statement}
	h.reachable, h.fail = context.WithCancelCause(context.Background())
	return h
}

// Unreachable returns an error if this is one of several schemas, and its server is known not to answer.
func (db *DB) Unreachable() error {
	_, err := db.health.status()
	return err
}

func (h *health) status() (reachable context.Context, _ error) {
	if h == nil {
		return nil, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failure != nil && !h.probing && time.Since(h.probedAt) > verdictLasts {
		h.failure = nil
	}
	if h.failure != nil {
		h.beginProbe(h.db.gates.reprobes)
	}
	return h.reachable, h.failure
}

func (h *health) suspect() {
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.beginProbe(h.db.gates.probes)
	}
}

// beginProbe is called under the lock.
func (h *health) beginProbe(g gate) {
	if h.probing || time.Since(h.probedAt) < probeGap {
		return
	}
	h.probing = true
	go func() {
		failure := h.probe(g)
		h.mu.Lock()
		defer h.mu.Unlock()
		if failure != nil {
			failure = fmt.Errorf("schema %s %w: %s", h.db.Schema, errUnreachable, failure.Error())
			h.fail(failure)
			h.reachable, h.fail = context.WithCancelCause(context.Background())
		}
		h.probing, h.probedAt, h.failure = false, time.Now(), failure
	}()
}

// probe returns nil unless the fault is this schema's: a full pool, or an outage of the whole database, is not.
func (h *health) probe(g gate) error {
	ctx, silent := context.WithCancelCause(context.Background())
	defer silent(nil)
	leave, _ := g.enter(ctx) // ctx has not ended
	defer leave()
	answered := make(chan error, 1)
	_, _ = transact(BeginPromptly(ctx), h.db, Read, func(tx *Tx) (int64, error) {
		defer time.AfterFunc(2*probeTimeout, func() { silent(errStalled) }).Stop()
		n, err := tx.Exec(fmt.Sprintf("SET LOCAL statement_timeout = %d", probeTimeout.Milliseconds()))
		if err == nil {
			n, err = tx.Exec(h.statement)
		}
		answered <- err
		return n, err
	})
	if ctx.Err() != nil {
		return errors.New("it does not answer")
	}
	select {
	case err := <-answered:
		if lostServer(err) || SQLState(err) == "55P03" {
			return err
		}
	default:
	}
	return nil
}

// Lost reports whether err says that the server which holds a schema cannot be reached.
func Lost(err error) bool { return errors.Is(err, errUnreachable) || lostServer(err) }

// lostServer reports whether err is a broken connection, a shutdown or a timeout, by the server's word.
func lostServer(err error) bool {
	state := SQLState(err)
	return strings.HasPrefix(state, "08") || strings.HasPrefix(state, "57")
}

type watchKey struct{}

// watch ends a transaction when a schema that it has used turns out to be unreachable.
type watch struct {
	cancel context.CancelCauseFunc

	mu    sync.Mutex
	timer *time.Timer
	// latest is the schema that the transaction turned to last.
	latest *DB
	stops  map[*DB]func() bool
}

// watch must be followed by end, even after an error.
func (db *DB) watch(ctx context.Context) (context.Context, *watch, error) {
	if db.gates == nil {
		return ctx, nil, nil
	}
	w := &watch{stops: map[*DB]func() bool{}, latest: db}
	ctx, w.cancel = context.WithCancelCause(ctx)
	w.mu.Lock()
	w.timer = time.AfterFunc(slowAfter, w.slow)
	w.mu.Unlock()
	return context.WithValue(ctx, watchKey{}, w), w, w.add(db)
}

func (w *watch) add(db *DB) error {
	reachable, err := db.health.status()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil || reachable == nil || w.stops == nil {
		return err
	}
	if w.latest = db; w.stops[db] == nil {
		w.stops[db] = context.AfterFunc(reachable, func() { w.cancel(context.Cause(reachable)) })
	}
	return nil
}

func (w *watch) slow() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stops != nil {
		w.latest.health.suspect()
		w.timer.Reset(slowAfter)
	}
}

func (w *watch) end(err error) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if lostServer(err) {
		w.latest.health.suspect()
	}
	for _, stop := range w.stops {
		stop()
	}
	w.stops = nil
	w.timer.Stop()
	w.cancel(nil)
}
