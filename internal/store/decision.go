package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/pg"
)

// Decision is one version of a decision.
type Decision struct {
	Key, Name, Tag string
	Version        int
	Current        bool      `db:"is_current"`
	DeployedAt     time.Time `db:"deployed_at"`
	// File is the digest of its source.
	File string
}

const selectDecisions = `
	SELECT key, name, tag, version, file, deployed_at,
		activation = (SELECT max(activation) FROM {s}.process_decision WHERE key = d.key) AS is_current
	FROM {s}.process_decision d `

// RegisterDecisions stores a DMN file, makes its decisions current, and returns their versions.
func (tx *Tx) RegisterDecisions(source []byte, decisions []graph.Decision) ([]int, error) {
	return tx.everywhere(func(tx *Tx) ([]int, error) { return tx.registerDecisions(source, decisions) })
}

// DecisionsInForce returns the decisions' versions if all are current, and otherwise an error.
func (tx *Tx) DecisionsInForce(decisions []graph.Decision) ([]int, error) {
	versions := make([]int, len(decisions))
	for i, d := range decisions {
		var err error
		if versions[i], err = pg.Value[int](tx, `
			SELECT version FROM (SELECT version, fingerprint FROM {s}.process_decision WHERE key = $1 ORDER BY activation DESC LIMIT 1) latest
			WHERE fingerprint = $2`, d.Key, d.Fingerprint); err != nil {
			return nil, err
		}
	}
	return versions, nil
}

func (tx *Tx) registerDecisions(source []byte, decisions []graph.Decision) ([]int, error) {
	// One lock for all: decisions are deployed by people, and files may share keys in any order.
	if err := tx.Lock(tx.Store.Schema + " decisions"); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(source)
	digest := hex.EncodeToString(sum[:])
	if _, err := tx.Exec(`INSERT INTO {s}.process_decision_file (digest, source) VALUES ($1, $2) ON CONFLICT (digest) DO NOTHING`, digest, source); err != nil {
		return nil, err
	}
	versions := make([]int, len(decisions))
	for i, d := range decisions {
		// An unchanged decision takes the new file, so that editing it from there does not revert its neighbours.
		var err error
		versions[i], err = pg.Value[int](tx, `
			INSERT INTO {s}.process_decision (key, version, fingerprint, activation, name, tag, file, deployed_at)
			SELECT $1, coalesce(max(version), 0) + 1, $2, coalesce(max(activation), 0) + 1, $3, $4, $5, {now}
			FROM {s}.process_decision WHERE key = $1
			ON CONFLICT (key, fingerprint) DO UPDATE SET activation = excluded.activation, file = excluded.file, deployed_at = excluded.deployed_at
			RETURNING version`, d.Key, d.Fingerprint, d.Name, d.Tag, digest)
		if err != nil {
			return nil, fmt.Errorf("decision %q: %w", d.Key, err)
		}
	}
	return versions, nil
}

// Decision returns the version of a key that was deployed last, among those with this number and tag where they are not zero.
func (tx *Tx) Decision(key string, version int, tag string) (Decision, error) {
	return pg.Get[Decision](tx, selectDecisions+`
		WHERE key = $1 AND $2::integer IN (0, version) AND $3::text IN ('', tag) ORDER BY activation DESC LIMIT 1`, key, version, tag)
}

// CurrentDecisions lists the current version of every decision.
func (tx *Tx) CurrentDecisions() ([]Decision, error) {
	return pg.Select[Decision](tx, `
		SELECT DISTINCT ON (key) key, name, tag, version, file, deployed_at, true AS is_current FROM {s}.process_decision ORDER BY key, activation DESC`)
}

// DecisionVersions lists the versions of one decision, the highest first.
func (tx *Tx) DecisionVersions(key string) ([]Decision, error) {
	return pg.Select[Decision](tx, selectDecisions+`WHERE key = $1 ORDER BY version DESC`, key)
}

// DecisionSource reads a DMN file. Files are never removed.
func (tx *Tx) DecisionSource(digest string) ([]byte, error) {
	return pg.Value[[]byte](tx, `SELECT source FROM {s}.process_decision_file WHERE digest = $1`, digest)
}

// storeDecided is a statement of its own, so that other writes do not pay for the column.
func (tx *Tx) storeDecided(writes []*Write) error {
	var ids, seqs, facts []string
	for _, w := range writes {
		for _, d := range w.Decided {
			ids, seqs, facts = append(ids, w.After.ID), append(seqs, fmt.Sprint(d.Seq)), append(facts, tx.SecretJSON(d.Facts))
		}
	}
	if len(ids) == 0 {
		return nil
	}
	// The entries exist, so this only updates. An UPDATE would open every partition of the log.
	_, err := tx.Exec(`
		INSERT INTO {s}.process_step_log (id, instance_id, seq, occurred_at, step, outcome, decision) OVERRIDING SYSTEM VALUE
		SELECT 0, id, seq, 'epoch', '', '', facts::jsonb FROM unnest($1::uuid[], $2::integer[], $3::text[]) d (id, seq, facts)
		ON CONFLICT (instance_id, seq) DO UPDATE SET decision = excluded.decision`, pg.Strings(ids), pg.Strings(seqs), pg.Strings(facts))
	return err
}
