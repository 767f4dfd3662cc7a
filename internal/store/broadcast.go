package store

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// Recipient is a live instance that a signal is for.
type Recipient struct{ ID, Process, Key string }

// listenersPage is how many instances' states are read at once.
const listenersPage = 1000

// Listeners returns the live instances of the wanted processes that wait for a
// signal now. It reads every live instance of the versions that know the signal.
func (tx *Tx) Listeners(signal string, wanted func(process string) bool) ([]Recipient, error) {
	ids, err := tx.VersionIDs()
	if err != nil {
		return nil, err
	}
	now, err := tx.Now()
	if err != nil {
		return nil, err
	}
	var all []Recipient
	for _, id := range ids {
		if !wanted(id.Process) {
			continue
		}
		v, err := tx.Version(id)
		if err != nil && !Unreadable(err) {
			return nil, err
		}
		if err == nil && v.Graph.ListensFor(signal) {
			if all, err = tx.appendLive(all, v, func(i *Instance) bool { return i.waitsFor(signal, now) }); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func (tx *Tx) appendLive(all []Recipient, v *Version, wanted func(*Instance) bool) ([]Recipient, error) {
	// One statement finds them all, so that none that changes its status meanwhile is missed.
	live, err := pg.Column[string](tx, `
		SELECT id FROM {s}.process_instance
		WHERE finished_at IS NULL AND status IN ('PAUSED', 'FAILED', 'COMPENSATING', 'RUNNING', 'WAITING') AND process = $1 AND process_version = $2`,
		v.Process, v.Number)
	if err != nil {
		return nil, err
	}
	for ids := range slices.Chunk(live, listenersPage) {
		page, err := tx.Instances(`WHERE id = ANY($1::uuid[])`, pg.Strings(ids))
		if err != nil {
			return nil, err
		}
		for _, i := range page {
			if i.Unreadable == nil && wanted(i) {
				all = append(all, Recipient{i.ID, i.Process, i.Key})
			}
		}
	}
	return all, nil
}

// waitsFor also counts a wait that the instance has come to by time alone, though no worker has moved it there yet.
func (i *Instance) waitsFor(signal string, now machine.Time) bool {
	if i.State.Behind(i.Graph, now, false) != 0 {
		if state, _, err := machine.Apply(i.Graph, i.State, now); err == nil {
			return state.WaitsFor(i.Graph, signal)
		}
	}
	return i.State.WaitsFor(i.Graph, signal)
}

// Payloads reads the recipients' payloads, by id.
func (tx *Tx) Payloads(recipients []Recipient) (map[string]json.RawMessage, error) {
	records, err := pg.Select[Record](tx, selectRecords+`WHERE id = ANY($1::uuid[])`, pg.Texts(recipients, func(r Recipient) string { return r.ID }))
	payloads := make(map[string]json.RawMessage, len(records))
	for _, r := range records {
		payloads[r.ID] = r.Payload
	}
	return payloads, err
}

// CurrentVersions returns the current version of each process, if it can be read.
func (tx *Tx) CurrentVersions() ([]*Version, error) {
	ids, err := pg.Select[VersionID](tx, `SELECT DISTINCT ON (process) process, version FROM {s}.process_definition ORDER BY process, activation DESC`)
	if err != nil {
		return nil, err
	}
	var all []*Version
	for _, id := range ids {
		if v, err := tx.Version(id); err == nil {
			all = append(all, v)
		} else if !Unreadable(err) {
			return nil, err
		}
	}
	return all, nil
}

// BroadcastOnce sends a caller's signal to each of a tenant's instances that waits for it, and starts the
// processes that begin on it: in one process or, for s.Process "", in all. It returns how many; a duplicate reaches none.
func (tx *Tx) BroadcastOnce(s Signal, owner string) (int, error) {
	scope, mark := tx.Scope(), tenant.Key(owner, "")
	if s.Process != "" || !scope.HasTenant(owner) {
		if err := scope.Check(s.Process, mark); err != nil {
			return 0, err
		}
	}
	return tx.inTenantsShards(owner, func(tx *Tx) (int, error) { return tx.broadcastOnce(s, owner) })
}

func (tx *Tx) broadcastOnce(s Signal, owner string) (int, error) {
	if err := tx.CheckKeys(); err != nil {
		return 0, err
	}
	n, err := tx.Exec(`
		INSERT INTO {s}.process_label_signal (created_at, expires_at, delivered_at, process, label, digest, signal, message_id, actor)
		VALUES ({now}, {now}, {now}, $1, $2, '', $3, $4, nullif($5, '')) ON CONFLICT (digest, message_id, signal, label, process) DO NOTHING`,
		s.Process, tenant.Key(owner, ""), s.Name, s.ID, s.Actor)
	if err != nil || n == 0 {
		return 0, err
	}
	listeners, err := tx.Listeners(s.Name, func(process string) bool { return s.Process == "" || process == s.Process })
	if err != nil {
		return 0, err
	}
	var signals []Signal
	for _, to := range listeners {
		if tenant.Of(to.Key) == owner {
			signals = append(signals, Signal{Process: to.Process, Key: to.Key, Name: s.Name, ID: s.ID, Actor: s.Actor, Body: s.Body})
		}
	}
	sent, err := tx.signalAll(signals)
	if err != nil {
		return 0, err
	}
	started, err := tx.startOnBroadcast(s, owner, s.Process)
	return sent + started, err
}

// signalAll stores signals, passing over the instances that have just ended, and counts the others.
func (tx *Tx) signalAll(signals []Signal) (sent int, _ error) {
	defer tx.Unconfine()() // the caller has read each recipient
	for len(signals) > 0 {
		n := min(len(signals), startBatchRows, 1+startBatchBytes/(1+len(signals[0].Body)))
		stored, err := tx.storeSignals("", signals[:n]...)
		if err != nil {
			return 0, err
		}
		for i, instance := range stored {
			var err error
			if instance == "" {
				_, err = tx.Signal(signals[i]) // it knows why
			}
			if err == nil {
				sent++
			} else if !errors.Is(err, ErrFinished) {
				return 0, err
			}
		}
		signals = signals[n:]
	}
	return sent, nil
}
