package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
)

// Locked is an instance under its row lock, with the mail that awaits it.
type Locked struct {
	*Instance
	Tx   *Tx
	mail []message
}

// Decide plans a change to a locked instance, or returns nil for none. It may
// be called more than once, and in another goroutine.
type Decide func(*Locked) (*Write, error)

// HasMail reports whether a plan would deliver anything.
func (l *Locked) HasMail() bool { return len(l.mail) > 0 }

// LoadPayload makes sure that Payload is there.
func (l *Locked) LoadPayload() (err error) {
	if l.Payload == nil {
		l.Payload, err = l.Tx.Payload(l.ID)
	}
	return err
}

// Plan gives the machine the waiting mail, and then the events.
func (l *Locked) Plan(events ...machine.Event) (*Write, error) {
	if l.Unreadable != nil {
		return nil, l.Unreadable
	}
	mail, err := eventsOf(l.mail)
	if err != nil {
		return nil, err
	}
	if l.Lease == "" {
		// A row that was set aside may have open attempts, which nobody will report.
		mail = append(mail, machine.LeaseLost{})
	}
	if l.stalled(l.Tx.store.Clock.Now()) {
		mail = slices.Insert(mail, 0, machine.Event(machine.Stalled{}))
	}
	events = append(mail, events...)
	for mayFinish := false; ; {
		var more machine.Event
		w, err := l.Tx.store.Plan(l.Instance, events...)
		switch {
		case errors.Is(err, errPayloadNeeded):
			err = l.LoadPayload()
		case errors.Is(err, errBacklogNeeded):
			more, err = l.unconsumed()
		case errors.Is(err, errFamilyNeeded):
			more, err = l.familyPositions()
		case err != nil:
		case w.completes() && !mayFinish:
			var free []string
			if free, err = l.Tx.lockToFinish([]string{l.ID}); len(free) == 0 {
				more = machine.Postpone{}
			}
			mayFinish = true
		default:
			w.mail, w.locked = l.mail, true
			return w, nil
		}
		if err != nil {
			return nil, err
		}
		if more != nil {
			events = slices.Insert(events, 0, more)
		}
	}
}

// lock returns those of the instances that exist and, with skip, that nobody else has locked.
func (tx *Tx) lock(ids []string, skip bool) ([]*Locked, error) {
	query := `SELECT ` + instanceColumns + ` FROM {s}.process_instance i WHERE id = ANY($1::uuid[]) FOR NO KEY UPDATE`
	if skip {
		query += ` SKIP LOCKED`
	}
	all, err := scanAll(tx, query, []any{pq.Array(ids)}, func(rows *sql.Rows, l **Locked) error {
		*l = &Locked{Instance: new(Instance), Tx: tx}
		return (*l).scan(rows)
	})
	if err != nil || len(all) == 0 {
		return nil, err
	}
	for _, l := range all {
		if err := tx.decode(l.Instance); err != nil {
			return nil, err
		}
	}
	return all, tx.readMail(all)
}

// Change locks one instance, asks decide and stores its answer.
func (tx *Tx) Change(id string, decide Decide) (*Write, error) {
	l, err := first(tx.lock([]string{id}, false))
	if err != nil {
		return nil, fmt.Errorf("instance %s: %w", id, err)
	}
	w, err := decide(l)
	if err != nil || w == nil {
		return nil, err
	}
	_, err = tx.Write(w)
	return w, err
}

// Change is Tx.Change in a transaction of its own, tried again while the instance is busy.
func Change(ctx context.Context, source Source, id string, decide Decide) (*Write, error) {
	for attempt := 1; ; attempt++ {
		w, err := InTx(ctx, source, func(tx *Tx) (*Write, error) { return tx.Change(id, decide) })
		if !errors.Is(err, ErrBusy) || attempt == 3 {
			return w, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(time.Duration(attempt) * 5 * time.Millisecond):
		}
	}
}

// Changed is what ChangeMany did.
type Changed struct {
	Writes []*Write
	// Failed holds the instances whose own trouble kept them from changing.
	Failed map[string]error
}

// ChangeMany changes instances in one transaction, passing over those that are
// locked or gone. If one of them spoils the batch, each is tried by itself.
func ChangeMany(ctx context.Context, source Source, ids []string, decide Decide) (Changed, error) {
	changed, err := InTx(ctx, source, func(tx *Tx) (Changed, error) { return tx.changeMany(ids, decide) })
	if err == nil || !errors.Is(err, ErrBusy) && !Unstorable(err) && !Unreadable(err) && SQLState(err) != "23505" {
		return changed, err
	}
	if len(ids) == 1 {
		return Changed{Failed: map[string]error{ids[0]: err}}, nil
	}
	changed = Changed{Failed: map[string]error{}}
	for id := range slices.Chunk(ids, 1) {
		one, err := ChangeMany(ctx, source, id, decide)
		if err != nil {
			return changed, err
		}
		changed.Writes = append(changed.Writes, one.Writes...)
		if failure := one.Failed[id[0]]; failure != nil {
			changed.Failed[id[0]] = failure
		}
	}
	return changed, nil
}

func (tx *Tx) changeMany(ids []string, decide Decide) (Changed, error) {
	changed := Changed{Failed: map[string]error{}}
	all, err := tx.lock(ids, true)
	if err != nil {
		return changed, err
	}
	for _, l := range all {
		switch w, err := decide(l); {
		case SQLState(err) != "":
			return changed, err // the transaction is spoilt
		case err != nil:
			changed.Failed[l.ID] = err
		case w != nil:
			changed.Writes = append(changed.Writes, w)
		}
	}
	if len(changed.Writes) > 0 {
		_, err = tx.Write(changed.Writes...)
	}
	return changed, err
}
