// Package audit judges a chaos run. It compares what callers were told, what
// the ledger saw and what the tables hold, using none of the engine's code.
package audit

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// Evidence is all that is known at the end of a run.
type Evidence struct {
	Sagas    map[string]*Saga
	Balances map[string]int64
}

// Saga is the evidence about one business key.
type Saga struct {
	Promises
	// Roots should have one member.
	Roots, Children []*Instance
	// Inbox holds the stored signals.
	Inbox    []Signal
	Bookings []Booking
	// Entries are the ledger's, by idempotency key.
	Entries map[string]bank.Entry
}

// Promises is what was asked of the engine about one saga, and what it accepted.
type Promises struct {
	Order bank.Order
	// StartedAs has the instance id from each accepted start.
	StartedAs []string
	// Signals are message ids, and Edits the fields that an operator added.
	Signals, Edits []string
	// A cancel that was tried may have happened, even if it was not accepted.
	CancelTried, CancelAccepted bool
}

// Instance is a row of process_instance, with its log in order.
type Instance struct {
	ID, Status, Step string
	Payload          json.RawMessage
	Log              []LogRow
}

// LogRow is a row of process_step_log.
type LogRow struct {
	Seq, Run      int
	Step, Outcome string
	Change        []byte
}

// Signal is a row of process_inbox.
type Signal struct {
	ID       string
	Consumed bool
}

// Booking is the effect of a Tx step or of its undo.
type Booking struct {
	Step string
	Undo bool
}

// Gather adds the tables and the ledger to what callers were promised.
func Gather(ctx context.Context, db *sql.DB, promises []*Promises, ledger bank.Statement) (*Evidence, error) {
	e := &Evidence{Sagas: map[string]*Saga{}, Balances: ledger.Balances}
	for _, p := range promises {
		e.saga(p.Order.Key).Promises = *p
	}
	for key, entry := range ledger.Entries {
		e.saga(entry.Saga).Entries[key] = entry
	}
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	return e, e.readTables(ctx, tx)
}

func (e *Evidence) saga(key string) *Saga {
	if e.Sagas[key] == nil {
		e.Sagas[key] = &Saga{Entries: map[string]bank.Entry{}}
	}
	return e.Sagas[key]
}

func (e *Evidence) readTables(ctx context.Context, tx *sql.Tx) error {
	var (
		key, id  string
		isChild  bool
		body     []byte
		instance Instance
		row      LogRow
		signal   Signal
		booking  Booking
	)
	instances := map[string]*Instance{}
	for _, table := range []struct {
		query string
		into  []any
		keep  func()
	}{
		{`SELECT coalesce(p.business_key, i.business_key), p.id IS NOT NULL, i.id, i.status, i.current_step, i.payload
			FROM steptable.process_instance i LEFT JOIN steptable.process_instance p ON p.id = i.parent_id WHERE i.process <> '` + bank.AdviceProcess + `'`,
			[]any{&key, &isChild, &instance.ID, &instance.Status, &instance.Step, &body}, func() {
				i, s := instance, e.saga(key)
				i.Payload, instances[i.ID] = body, &i
				if isChild {
					s.Children = append(s.Children, &i)
				} else {
					s.Roots = append(s.Roots, &i)
				}
			}},
		{`SELECT instance_id, seq, coalesce(run, 0), step, outcome, change FROM steptable.process_step_log ORDER BY instance_id, seq`,
			[]any{&id, &row.Seq, &row.Run, &row.Step, &row.Outcome, &row.Change}, func() {
				if i := instances[id]; i != nil {
					i.Log = append(i.Log, row)
				}
			}},
		{`SELECT business_key, body #>> '{}', consumed_at IS NOT NULL FROM steptable.process_inbox WHERE kind = 'signal'`,
			[]any{&key, &signal.ID, &signal.Consumed}, func() { e.saga(key).Inbox = append(e.saga(key).Inbox, signal) }},
		{`SELECT saga, step, undo FROM booking`,
			[]any{&key, &booking.Step, &booking.Undo}, func() { e.saga(key).Bookings = append(e.saga(key).Bookings, booking) }},
	} {
		if err := eachRow(ctx, tx, table.query, table.into, table.keep); err != nil {
			return fmt.Errorf("%s: %w", table.query, err)
		}
	}
	return nil
}

func eachRow(ctx context.Context, tx *sql.Tx, query string, into []any, keep func()) error {
	rows, err := tx.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		keep()
	}
	return rows.Err()
}
