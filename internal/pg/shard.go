package pg

import (
	"context"
	"errors"
)

// gates bound the connections that the schemas of one service take between them.
type gates struct {
	// background is for prompt transactions, and requests for grouped ones.
	background, requests gate
	// Probes of a schema that has been failing have their own gate, so that they do not delay the finding of the next.
	probes, reprobes gate
}

type gate chan struct{}

func (g gate) enter(ctx context.Context) (leave func(), _ error) {
	select {
	case g <- struct{}{}:
		return func() { <-g }, nil
	case <-ctx.Done():
		return nil, whyEnded(ctx)
	}
}

// Shards returns a DB for each of several schemas that share db's pool. probe is
// a statement that only reads, and that the server with a schema's rows must answer.
func (db *DB) Shards(schemas []string, probe string) []*DB {
	db.gates = &gates{make(gate, 4), make(gate, 3), make(gate, 2), make(gate, 1)}
	all := make([]*DB, len(schemas))
	for i, schema := range schemas {
		all[i] = &DB{Options: db.Options, pool: db.pool, outer: db.outer, settings: db.settings, dialect: db.dialect, verdicts: db.verdicts, lender: db.lender, gates: db.gates}
		all[i].Schema, all[i].health = schema, newHealth(all[i], probe)
	}
	return all
}

// For returns the reserve as a Source for another schema on the same pool.
func (r *ReservedPool) For(db *DB) Source { return sharedReserve{r, db} }

type sharedReserve struct {
	*ReservedPool
	shard *DB
}

func (s sharedReserve) owner() *DB { return s.shard }

// On returns the same transaction for another schema on the same pool. It begins with tx's scope.
func (tx *Tx) On(db *DB) *Tx {
	err := tx.Atomic()
	if w, _ := tx.ctx.Value(watchKey{}).(*watch); err == nil && w != nil {
		err = w.add(db)
	} else if err == nil {
		err = db.Unreachable()
	}
	other := *tx
	other.db, other.parent, other.OnCommit, other.refusal = db, tx, nil, errors.Join(tx.refusal, err)
	return &other
}

// run is transact within the bounds that a service's schemas share.
func run[T any](ctx context.Context, source connections, mode Mode, f func(*Tx) (T, error)) (value T, err error) {
	db := source.owner()
	if db.gates == nil {
		return transact(ctx, source, mode, f)
	}
	ctx, w, err := db.watch(ctx)
	defer func() { w.end(err) }()
	if err != nil {
		return value, err
	}
	if _, pooled := source.(*DB); pooled && (mode.has(spare) || Prompt(ctx)) {
		g := db.gates.background
		if mode.has(spare) {
			g = db.gates.requests
		}
		leave, err := g.enter(ctx)
		if err != nil {
			return value, err
		}
		defer leave()
	}
	return transact(ctx, source, mode, f)
}
