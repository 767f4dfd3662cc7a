package task

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tables"
	"github.com/steptable/steptable/internal/tenant"
)

// Want is one topic that a worker asks for. Its filters are ignored where empty.
type Want struct {
	Topic string `json:"topic"`
	Key   string `json:"key,omitempty"`
	// Tenants lists whose it may be, with "" for nobody's.
	Tenants []string `json:"tenants,omitzero"`
	// Processes and Versions ("process:number") each list what the instance may be of.
	Processes []string `json:"processes,omitzero"`
	Versions  []string `json:"versions,omitzero"`
	// Allowed is the processes of the caller's scope, which LockReady fills in.
	Allowed []string `json:"allowed,omitzero"`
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
	// Unchecked is the payload, if it is encrypted and has yet to be held to the want's Fields.
	Unchecked      []byte
	pg.Undecrypted `db:"-"`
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
func LockReady(tx *pg.Tx, wants []Want, limit int) ([]*Ready, error) {
	// The scope becomes part of the wants, so that other tenants' queues are not read at all.
	if scope := tx.Scope(); scope != nil {
		defer tx.Unconfine()()
		wants = slices.Clone(wants)
		for i := range wants {
			wants[i].Tenants = tenant.Intersect(scope.Tenants, wants[i].Tenants)
			wants[i].Allowed = scope.Processes
		}
	}
	encoded, err := json.Marshal(wants)
	if err != nil {
		return nil, err
	}
	// What SQL cannot judge is locked and looked at here, and left out of the next round.
	var ready []*Ready
	seen := map[string]bool{}
	for round := limit; ; round = checkedAtOnce {
		found, err := lockSome(tx, encoded, seen, round)
		if err != nil {
			return nil, err
		}
		for _, r := range found {
			if seen[fmt.Sprint(r.ID, " ", r.Want)] = true; r.Err == nil && (r.Unchecked == nil || hasAnyOf(r.Unchecked, wants[r.Want].Fields)) {
				ready = append(ready, r)
			}
		}
		if len(ready) >= limit || len(found) < round {
			return ready[:min(len(ready), limit)], nil
		}
	}
}

// checkedAtOnce is how many pieces a later round of LockReady reads.
const checkedAtOnce = 200

func hasAnyOf(doc, fields json.RawMessage) bool {
	var have, want map[string]any
	if json.Unmarshal(doc, &have) != nil || json.Unmarshal(fields, &want) != nil {
		return false
	}
	var exact, wantedExactly map[string]json.Number // a float64 would confuse long ids
	_, _ = json.Unmarshal(doc, &exact), json.Unmarshal(fields, &wantedExactly)
	for name, value := range want {
		a, errA := exact[name].Int64()
		b, errB := wantedExactly[name].Int64()
		if got, found := have[name]; found && reflect.DeepEqual(got, value) && (errA != nil || errB != nil || a == b) {
			return true
		}
	}
	return false
}

// queuesSQL lists the queues of a want named w: its topic as it is, and with each tenant's name after it.
const queuesSQL = `
	WITH RECURSIVE queue AS (
		SELECT w.topic COLLATE "C" AS topic
		UNION ALL
		SELECT next.topic FROM queue q, LATERAL (
			SELECT topic COLLATE "C" AS topic FROM {s}.process_external_task
			WHERE status = 'OPEN' AND locked_until IS NULL AND strpos(topic, chr(31)) > 0 AND topic COLLATE "C" > q.topic AND topic COLLATE "C" < w.topic || ' '
			ORDER BY 1 LIMIT 1) next
	)
	SELECT topic COLLATE "default" AS topic, split_part(topic, chr(31), 2) COLLATE "default" AS tenant FROM queue`

// ownerSQL, named o, is the instance that workers know a row named i as: itself
// or, for a multi-instance pass that runs as a child, the one that it is a part of.
const ownerSQL = `LATERAL (
	WITH RECURSIVE up AS (
		SELECT i.process, i.process_version, i.business_key, i.parent_id, 0 AS depth
		UNION ALL
		SELECT p.process, p.process_version, p.business_key, p.parent_id, up.depth + 1
		FROM up, LATERAL (SELECT * FROM {s}.process_instance WHERE id = up.parent_id OFFSET 0) p
		WHERE up.parent_id IS NOT NULL AND up.process ~ '` + tenant.PartPattern + `'
	) SELECT * FROM up ORDER BY depth DESC LIMIT 1) o`

// lockSome takes the tenants in a random order, so that no backlog can starve another's work.
func lockSome(tx pg.Querier, wants []byte, seen map[string]bool, limit int) ([]*Ready, error) {
	except, err := json.Marshal(seen)
	if err != nil {
		return nil, err
	}
	const encrypted = `starts_with(i.payload ->> 0, chr(1) || 'enc:')`
	return pg.Select[*Ready](tx, `
		SELECT `+externalColumns+`, x.want, o.process, o.process_version AS version, o.business_key AS key, coalesce(x.input, i.payload) AS input, x.undoing,
			coalesce(CASE WHEN x.input IS NULL THEN (i.state->>'seq')::int END, 0) AS seen, CASE WHEN x.by_fields AND `+encrypted+` THEN i.payload END AS unchecked
		FROM (
			SELECT found.*, w.n - 1 AS want, w.fields IS NOT NULL AS by_fields
			FROM ROWS FROM (jsonb_to_recordset($1::text::jsonb) AS (topic text, key text, tenants text[], allowed text[], processes text[], versions text[], fields jsonb))
				WITH ORDINALITY AS w(topic, key, tenants, allowed, processes, versions, fields, n),
			LATERAL (SELECT e.*, queue.turn FROM (
				SELECT topic, hashtext(tenant || $4) AS turn FROM (`+queuesSQL+`) q WHERE w.tenants IS NULL OR tenant = ANY(w.tenants) ORDER BY turn, topic OFFSET 0
			) queue, LATERAL (
				SELECT e.* FROM {s}.process_external_task e
				WHERE e.topic = queue.topic AND e.status = 'OPEN' AND e.locked_until IS NULL
				  AND ($3::text::jsonb -> (e.instance_id || '-' || e.run || ' ' || (w.n - 1))) IS NULL AND EXISTS (
					SELECT FROM {s}.process_instance i, `+ownerSQL+` WHERE i.id = e.instance_id AND i.status NOT IN ('PAUSED', 'DONE', 'COMPENSATED', 'CANCELLED')
					  AND (w.key IS NULL OR split_part(o.business_key, chr(31), 1) = w.key)
					  AND (w.allowed IS NULL OR `+tables.ProcessAmongSQL("i.process", "w.allowed")+`) AND (w.processes IS NULL OR o.process = ANY(w.processes))
					  AND (w.versions IS NULL OR o.process || ':' || o.process_version = ANY(w.versions))
					  AND (w.fields IS NULL OR `+encrypted+` OR EXISTS (SELECT FROM jsonb_each(w.fields) f WHERE i.payload -> f.key = f.value)) OFFSET 0)
				ORDER BY e.priority DESC, e.opened_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
			) e LIMIT $2) found
			ORDER BY found.turn, found.priority DESC, found.opened_at LIMIT $2
		) x JOIN {s}.process_instance i ON i.id = x.instance_id, `+ownerSQL+`
		ORDER BY x.turn, x.priority DESC, x.opened_at`, string(wants), limit, string(except), rand.Text())
}
