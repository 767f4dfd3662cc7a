// Package audit judges a chaos run. It compares what callers were told, what
// the ledger saw and what the tables hold, using none of the engine's code.
package audit

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// Evidence is all that is known at the end of a run.
type Evidence struct {
	Sagas    map[string]*Saga
	Balances map[string]int64
	// Archived counts the instances that retention gave to the archive.
	Archived int
	// DroppedPartitions is the sweepers' own count.
	DroppedPartitions int
	// Breaches were found while the evidence was gathered.
	Breaches Findings
}

// Saga is the evidence about one business key.
type Saga struct {
	Promises
	// Roots should have one member.
	Roots, Children []*Instance
	Advices         []*Instance
	// Inbox holds the stored confirmations.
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
	// Place is its rank among the starts. Starts that were made at once share one.
	Place int
	// Answers has each definite answer to a question, repeats included.
	Answers []Answer
	// Scans are the accepted signals by label.
	Scans []string
	// Signals are message ids, and Edits the fields that an operator added.
	Signals, Edits []string
	// A cancel that was tried may have happened, even if it was not accepted.
	CancelTried, CancelAccepted bool
}

// Answer is what a caller was told about a remark.
type Answer struct {
	Remark string
	// Number is 0 if the remark was refused, or came too late.
	Number int
}

// Instance is a row of process_instance, with its log in order.
type Instance struct {
	ID, Process, Status string
	Key                 string    `json:"business_key"`
	ParentID            string    `json:"parent_id"`
	Step                string    `json:"current_step"`
	CreatedAt           time.Time `json:"created_at"`
	FinishedAt          time.Time `json:"finished_at"`
	Payload             json.RawMessage
	Log                 []LogRow `json:"-"`
	signals             []Signal
	// row has a live instance's other columns.
	row []byte
}

// key is the business key without its tenant.
func (i *Instance) key() string {
	key, _, _ := strings.Cut(i.Key, "\x1f")
	return key
}

// LogRow is a row of process_step_log.
type LogRow struct {
	Seq, Run      int
	Step, Outcome string
	Change        json.RawMessage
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

// Sources is where the evidence is.
type Sources struct {
	DB      *sql.DB
	Schemas []string
	// Keys are the secrets by name, or nil if nothing is to be encrypted.
	Keys     map[string][]byte
	Archive  *Archive
	Promises []*Promises
	Ledger   bank.Statement
}

// Gather adds the tables, the archive and the ledger to what callers were promised.
func Gather(ctx context.Context, from Sources) (*Evidence, error) {
	e := &Evidence{Sagas: map[string]*Saga{}, Balances: from.Ledger.Balances}
	for _, p := range from.Promises {
		e.saga(p.Order.Key).Promises = *p
	}
	for key, entry := range from.Ledger.Entries {
		e.saga(entry.Saga).Entries[key] = entry
	}
	instances, breaches := from.Archive.contents()
	e.Archived, e.Breaches = len(instances), breaches

	tx, err := from.DB.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	for _, schema := range from.Schemas {
		t := tables{tx: tx, schema: schema, keys: from.Keys, breaches: e.Breaches}
		var dropped int
		if err := errors.Join(t.read(ctx, instances), t.findLeftovers(ctx), t.findSecrets(ctx),
			t.each(ctx, `SELECT total FROM {s}.process_sweep_total WHERE kind = 'dropped_partition'`, []any{&dropped}, func() { e.DroppedPartitions += dropped })); err != nil {
			return nil, err
		}
	}
	for _, i := range instances {
		e.add(i, instances[i.ParentID])
	}
	var key string
	var booking Booking
	return e, eachRow(ctx, tx, `SELECT saga, step, undo FROM booking`, []any{&key, &booking.Step, &booking.Undo}, func() {
		e.saga(key).Bookings = append(e.saga(key).Bookings, booking)
	})
}

func (e *Evidence) add(i, parent *Instance) {
	switch {
	case parent != nil:
		s := e.saga(parent.key())
		s.Children = append(s.Children, i)
	case i.Process == bank.AdviceProcess:
		s := e.saga(i.key())
		s.Advices = append(s.Advices, i)
	default:
		s := e.saga(i.key())
		s.Roots, s.Inbox = append(s.Roots, i), append(s.Inbox, i.signals...)
	}
}

func (e *Evidence) saga(key string) *Saga {
	if e.Sagas[key] == nil {
		e.Sagas[key] = &Saga{Entries: map[string]bank.Entry{}}
	}
	return e.Sagas[key]
}
