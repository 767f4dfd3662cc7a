package task

import (
	"encoding/json"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// Want is one topic that a worker asks for. Its filters are ignored where empty.
type Want struct {
	Topic string `json:"topic"`
	Key   string `json:"key,omitempty"`
	// Processes and Versions ("process:number") each list what the instance may be of.
	Processes []string `json:"processes,omitzero"`
	Versions  []string `json:"versions,omitzero"`
	// Fields is an object, of whose members the payload must have at least one.
	Fields json.RawMessage `json:"fields,omitempty"`
}

// Ready is a piece of external work that is free to be given to a worker.
type Ready struct {
	External
	// Want is the index of the one that it matched.
	Want    int
	Process string
	Version int
	Key     string
	Input   []byte
	Undoing []byte
	// Seen is the last log entry, if Input is the payload as that left it.
	Seen int
}

// Lock gives the work to a worker until the given time, and notes which payload it gets.
func (r *Ready) Lock(by Locker, until machine.Time) {
	r.External.Lock(by, until)
	r.update.Seen = r.Seen
}

// Undoes returns the run that the work takes back, or nil.
func (r *Ready) Undoes() (done *machine.Done, err error) {
	if r.Undoing != nil {
		err = json.Unmarshal(r.Undoing, &done)
	}
	return done, err
}

// LockReady locks the rows of up to limit pieces of free work, the most urgent
// and then the oldest. Two wants of one topic may both return the same piece.
func LockReady(tx pg.Querier, wants []Want, limit int) ([]*Ready, error) {
	encoded, err := json.Marshal(wants)
	if err != nil {
		return nil, err
	}
	return pg.Select[*Ready](tx, `
		SELECT `+externalColumns+`, x.want, i.process, i.process_version AS version, i.business_key AS key, coalesce(x.input, i.payload) AS input, x.undoing,
coalesce(CASE WHEN x.input IS NULL THEN (i.state->>'seq')::int END, 0) AS seen
		FROM (
			SELECT found.*, w.n - 1 AS want
			FROM ROWS FROM (jsonb_to_recordset($1::text::jsonb) AS (topic text, key text, processes text[], versions text[], fields jsonb))
				WITH ORDINALITY AS w(topic, key, processes, versions, fields, n),
			LATERAL (
				SELECT e.* FROM {s}.process_external_task e
				WHERE e.topic = w.topic AND e.status = 'OPEN' AND e.locked_until IS NULL AND EXISTS (
					SELECT FROM {s}.process_instance i WHERE i.id = e.instance_id AND i.status NOT IN ('PAUSED', 'DONE', 'COMPENSATED', 'CANCELLED')
					  AND (w.key IS NULL OR i.business_key = w.key) AND (w.processes IS NULL OR i.process = ANY(w.processes))
					  AND (w.versions IS NULL OR i.process || ':' || i.process_version = ANY(w.versions))
					  AND (w.fields IS NULL OR EXISTS (SELECT FROM jsonb_each(w.fields) f WHERE i.payload -> f.key = f.value)) OFFSET 0)
				ORDER BY e.priority DESC, e.opened_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
			) found
			ORDER BY found.priority DESC, found.opened_at LIMIT $2
		) x JOIN {s}.process_instance i ON i.id = x.instance_id
		ORDER BY x.priority DESC, x.opened_at`, string(encoded), limit)
}
