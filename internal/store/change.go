package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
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

// As returns the same locked row and mail, standing for another instance.
func (l *Locked) As(i *Instance) *Locked { return &Locked{Instance: i, Tx: l.Tx, mail: l.mail} }

// Signal stores a signal for the instance, and adds it to the mail.
func (l *Locked) Signal(s Signal) error {
	if _, err := l.events(); err != nil {
		return err // before the insert, which a batch would commit
	}
	if _, err := l.Tx.Signal(s); err != nil {
		return err
	}
	return l.Tx.readMail([]*Locked{l})
}

// events decrypts the mail only now, so that a missing key keeps no other instance from its own.
func (l *Locked) events() ([]machine.Event, error) {
	mail := slices.Clone(l.mail)
	for i := range mail {
		if err := l.Tx.Decrypt(&mail[i].body); err != nil {
			return nil, err
		}
	}
	return eventsOf(mail)
}

// TerminateUnreadable plans the end of an instance whose state, version or mail
// is damaged. It drops the mail, and closes the instance's tasks and outside work.
func (l *Locked) TerminateUnreadable(by machine.By) (*Write, error) {
	seq, err := pg.Value[int](l.Tx, `SELECT coalesce(max(seq), 0) FROM {s}.process_step_log WHERE instance_id = $1`, l.ID)
	if err != nil {
		return nil, err
	}
	runs, err := pg.Column[int](l.Tx, `SELECT DISTINCT parent_run FROM {s}.process_instance WHERE parent_id = $1`, l.ID)
	if err != nil {
		return nil, err
	}
	blank := *l.Instance
	blank.Graph, blank.State, blank.Unreadable = &graph.Graph{}, machine.Blank(seq), nil
	w, err := l.Tx.Store.Plan(&blank, machine.TerminateBlank{By: by, ChildRuns: runs})
	if err != nil {
		return nil, err
	}
	w.mail, w.locked, w.blank = l.mail, true, true
	return w, l.Tx.dropWork(w)
}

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
	mail, err := l.events()
	if err != nil {
		return nil, err
	}
	if l.Lease == "" {
		// A row that was set aside may have open attempts, which nobody will report.
		mail = append(mail, machine.LeaseLost{})
	}
	if l.stalled(l.Tx.Store.Clock.Now()) {
		mail = slices.Insert(mail, 0, machine.Event(machine.Stalled{}))
	}
	events = append(mail, events...)
	for mayFinish := false; ; {
		var more machine.Event
		w, err := l.Tx.Store.Plan(l.Instance, events...)
		switch {
		case errors.Is(err, errPayloadNeeded):
			err = l.LoadPayload()
		case errors.Is(err, errBacklogNeeded):
			more, err = l.unconsumed()
		case errors.Is(err, errFamilyNeeded):
			more, err = l.familyPositions()
		case err != nil:
		case w.completes() && !mayFinish:
			var free bool
			if free, err = l.Tx.lockToFinish(l.ID); !free {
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
	query := `WHERE id = ANY($1::uuid[]) FOR NO KEY UPDATE`
	if skip {
		query += ` SKIP LOCKED`
	}
	instances, err := tx.Instances(query, pg.Strings(ids))
	if err != nil || len(instances) == 0 {
		return nil, err
	}
	all := make([]*Locked, len(instances))
	for n, i := range instances {
		all[n] = &Locked{Instance: i, Tx: tx}
	}
	defer tx.Unconfine()() // a signal may have been sent to a process that handed over
	return all, tx.readMail(all)
}

// Change locks one instance, asks decide and stores its answer.
func (tx *Tx) Change(id string, decide Decide) (*Write, error) {
	l, err := pg.First(tx.lock([]string{id}, false))
	if err != nil {
		return nil, fmt.Errorf("instance %s: %w", id, err)
	}
	defer tx.Unconfine()() // the instance is the caller's, and its change may reach relatives that are not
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
		w, err := InTx(ctx, source, pg.Write, func(tx *Tx) (*Write, error) { return tx.Change(id, decide) })
		if !errors.Is(err, pg.ErrBusy) || attempt == 3 {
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
	changed, err := InTx(ctx, source, pg.Write, func(tx *Tx) (Changed, error) { return tx.changeMany(ids, decide) })
	// One that throws a signal may need another shard.
	s, _ := source.source()
	elsewhere := s.Sharded() && pg.Lost(err) && s.Unreachable() == nil
	if err == nil || !elsewhere && !errors.Is(err, pg.ErrBusy) && !pg.Unstorable(err) && !Unreadable(err) && pg.SQLState(err) != "23505" {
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
	defer tx.Unconfine()() // as in Change
	for _, l := range all {
		switch w, err := decide(l); {
		case pg.SQLState(err) != "":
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
