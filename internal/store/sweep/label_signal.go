package sweep

import (
	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// OwnerlessSignal is a row of process_label_signal that no instance takes along: a broadcast, or a signal that expired.
type OwnerlessSignal struct {
	store.KeptSignal
	Broadcast bool
	Body      []byte
}

// OwnerlessSignals pages through those that ended by the given time, oldest first. Bodies are read only if wanted.
func OwnerlessSignals(tx *store.Tx, by machine.Time, after OwnerlessSignal, bodies bool, limit int) ([]OwnerlessSignal, error) {
	return pg.Select[OwnerlessSignal](tx, `
		SELECT `+store.KeptColumns+`, delivered_at IS NOT NULL AS broadcast, CASE WHEN $5 THEN body END AS body FROM {s}.process_label_signal
		WHERE instance_id IS NULL AND expires_at BETWEEN {at $2} AND {at $1} AND (expires_at > {at $2} OR id > $3) AND check_at IS NULL
		ORDER BY expires_at, id LIMIT $4`, by, machine.TimeOf(after.ExpiresAt), after.ID, limit, bodies)
}

// PruneSignals deletes ownerless signals, but for any that have been sent again since they were read.
func PruneSignals(tx *store.Tx, by machine.Time, ids []int64) (int64, error) {
	return tx.Exec(`DELETE FROM {s}.process_label_signal WHERE id = ANY(ARRAY(
		SELECT id FROM {s}.process_label_signal WHERE id = ANY($2::bigint[]) AND instance_id IS NULL AND expires_at <= {at $1} FOR UPDATE SKIP LOCKED))`, by, pq.Array(ids))
}
