package store

import (
	"encoding/json"
	"slices"

	"github.com/steptable/steptable/internal/pg"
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
			if all, err = tx.appendLive(all, v, func(i *Instance) bool { return i.State.WaitsFor(i.Graph, signal) }); err != nil {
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
