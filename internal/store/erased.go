package store

import (
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// erasedReason stands in for why an erased instance ended.
const erasedReason = "its data has been erased"

// Empty takes all data from the row of a finished instance that is locked, and
// adds one entry to its log. It needs neither the graph nor a readable state.
func (tx *Tx) Empty(id string, status machine.Status, entry machine.Entry) error {
	last, err := pg.Value[int](tx, `SELECT coalesce(max(seq), 0) FROM {s}.process_step_log WHERE instance_id = $1`, id)
	if err != nil {
		return err
	}
	state := machine.State{Runs: 1, Seq: last + 1, End: &machine.End{Status: status, Reason: erasedReason}}
	// The format keeps the first release from running it again.
	if _, err := tx.Exec(`
		UPDATE {s}.process_instance SET version = version + 1, updated_at = {now}, state_format = 2, undoable = false, attempts = 0,
			state = $2::text::json, payload = $3::text::jsonb, metadata = NULL, reason = $4, last_error = NULL
		WHERE id = $1`, id, tx.secretState(&state), tx.SecretJSON([]byte("null")), tx.SecretText(erasedReason)); err != nil {
		return err
	}
	if _, err := tx.Exec(`INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome, actor, detail) VALUES ($1, $2, {now}, '', $3, $4, $5)`,
		id, state.Seq, entry.Outcome, entry.Actor, tx.SecretText(entry.Detail)); err != nil {
		return err
	}
	return tx.queueEvents(pg.Strings([]string{id}), fmt.Sprintf("{%d}", state.Seq))
}

// ErasedSQL is whether a row named i is what an erasure has left.
const ErasedSQL = `EXISTS (SELECT FROM {s}.process_erasure WHERE instance_id = i.id OFFSET 0)`

// checkNotErased refuses to go on from an erased instance.
func (tx *Tx) checkNotErased(id, key string) error {
	erased, err := pg.Value[bool](tx, `SELECT `+ErasedSQL+` FROM (SELECT $1::uuid AS id) i`, id)
	if err == nil && erased {
		return fmt.Errorf("%w: %s has been erased, and does not start again; use another key", machine.ErrRefused, tenant.Quote(key))
	}
	return err
}
