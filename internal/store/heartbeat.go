package store

import (
	"encoding/json"
	"time"

	"github.com/steptable/steptable/internal/pg"
)

// Serving is what a worker can do about one version: all of it, if nothing is Missing.
type Serving struct {
	VersionID
	Missing []string `json:"missing,omitempty"`
	// Registered marks the version that the worker's binary defines, which the sweeper must keep.
	Registered bool `json:"registered,omitempty"`
}

// Heartbeat records a worker as alive for the given time, and forgets those that died long ago.
func (tx *Tx) Heartbeat(id, host string, alive time.Duration, versions []Serving) error {
	data, err := json.Marshal(append([]Serving{}, versions...))
	if err != nil {
		return err
	}
	if _, err := tx.Exec(`
		DELETE FROM {s}.process_worker WHERE id IN (
			SELECT id FROM {s}.process_worker WHERE expires_at < {now} - interval '1 day' AND id <> $1 FOR UPDATE SKIP LOCKED)`, id); err != nil {
		return err
	}
	_, err = tx.Exec(`
		INSERT INTO {s}.process_worker (id, host, started_at, seen_at, expires_at, versions)
		VALUES ($1, $2, {now}, {now}, {in $3::bigint}, $4::text::jsonb)
		ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, expires_at = excluded.expires_at, versions = excluded.versions`,
		id, host, alive.Microseconds(), string(data))
	return err
}

// Retire removes a worker that is shutting down.
func (tx *Tx) Retire(id string) error {
	_, err := tx.Exec(`DELETE FROM {s}.process_worker WHERE id = $1`, id)
	return err
}

// MissingHandlers returns, for each version that a live worker knows, the least that
// any of them lacks to run it. The list is empty for a version that is served.
func (tx *Tx) MissingHandlers() (map[VersionID][]string, error) {
	workers, err := pg.Column[[]byte](tx, `SELECT versions FROM {s}.process_worker WHERE expires_at > {now}`)
	if err != nil {
		return nil, err
	}
	least := map[VersionID][]string{}
	for _, data := range workers {
		var servings []Serving
		if err := json.Unmarshal(data, &servings); err != nil {
			return nil, err
		}
		for _, s := range servings {
			if missing, known := least[s.VersionID]; !known || len(s.Missing) < len(missing) {
				least[s.VersionID] = s.Missing
			}
		}
	}
	return least, nil
}
