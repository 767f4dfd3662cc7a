package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/payload"
)

// Inspect is Read for statements that bound their work with a LIMIT over an
// index. Left free, the planner would bet on meeting enough rows early in a scan
// of the whole table.
func Inspect[T any](ctx context.Context, s *Store, f func(*Tx) (T, error)) (T, error) {
	return Read(ctx, s, func(tx *Tx) (T, error) {
		if _, err := tx.Exec(`SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL max_parallel_workers_per_gather = 0`); err != nil {
			var none T
			return none, err
		}
		return f(tx)
	})
}

// HistoryBefore returns up to limit entries that precede entry number before, newest first.
func (tx *Tx) HistoryBefore(id string, before, limit int) ([]LogRow, error) {
	return Select[LogRow](tx, `SELECT `+logColumns+` FROM {s}.process_step_log l WHERE instance_id = $1 AND seq < $2::bigint ORDER BY seq DESC LIMIT $3`, id, before, limit)
}

// PayloadAfter replays the log up to and including entry seq. It refuses to replay more than limit changes.
func (tx *Tx) PayloadAfter(id string, seq, limit int) (json.RawMessage, error) {
	if _, err := Value[int](tx, `SELECT seq FROM {s}.process_step_log WHERE instance_id = $1 AND seq = $2::bigint`, id, seq); err != nil {
		return nil, fmt.Errorf("entry %d of instance %s: %w", seq, id, err)
	}
	doc := json.RawMessage("null")
	err := tx.query(`SELECT seq, change FROM {s}.process_step_log WHERE instance_id = $1 AND seq <= $2 AND change IS NOT NULL ORDER BY seq LIMIT $3`,
		[]any{id, seq, limit + 1}, func(rows *sql.Rows) error {
			for n := 0; rows.Next(); n++ {
				if n == limit {
					return fmt.Errorf("%w: more than %d changes lead up to entry %d; choose an earlier one", payload.ErrTooLarge, limit, seq)
				}
				var row LogRow
				if err := rows.Scan(&row.Seq, &row.Change); err != nil {
					return err
				}
				patch, err := row.Patch()
				if err != nil {
					return err
				}
				doc = patch.Apply(doc)
			}
			return nil
		})
	return doc, err
}

// Passage is how often an instance's log shows one outcome at one step.
type Passage struct {
	Step, Outcome string
	Times         int
}

// Passages sums up an instance's latest entries, in order of each one's last occurrence.
func (tx *Tx) Passages(id string, limit int) ([]Passage, error) {
	return Select[Passage](tx, `
		SELECT step, outcome, count(*) AS times
		FROM (SELECT step, outcome, seq FROM {s}.process_step_log WHERE instance_id = $1 ORDER BY seq DESC LIMIT $2) l
		WHERE step <> '' GROUP BY step, outcome ORDER BY max(seq)`, id, limit)
}

// LastOccurrence returns the newest of an instance's latest limit entries that has this outcome.
func (tx *Tx) LastOccurrence(id, outcome string, limit int) (LogRow, error) {
	return Get[LogRow](tx, `
		SELECT `+logColumns+` FROM (SELECT * FROM {s}.process_step_log WHERE instance_id = $1 ORDER BY seq DESC LIMIT $3) l
		WHERE outcome = $2 ORDER BY seq DESC LIMIT 1`, id, outcome, limit)
}

// HeldSignal is a stored signal that no wait has consumed. A large Body is left out.
type HeldSignal struct {
	Name      string
	MessageID string `db:"message_id"`
	Actor     string
	SentAt    time.Time `db:"sent_at"`
	Body      []byte
}

// HeldSignals returns an instance's oldest unconsumed signals.
func (tx *Tx) HeldSignals(id string, limit int) ([]HeldSignal, error) {
	return Select[HeldSignal](tx, `
		SELECT signal AS name, coalesce(message_id, '') AS message_id, coalesce(actor, '') AS actor, created_at AS sent_at,
		       CASE WHEN pg_column_size(body) < 1500 AND pg_column_compression(body) IS NULL THEN body END AS body
		FROM (
SELECT * FROM {s}.process_inbox
WHERE instance_id = ANY((SELECT `+mailboxesSQL+` FROM {s}.process_instance i WHERE id = $1)::uuid[]) AND kind = 'signal' AND consumed_at IS NULL LIMIT 1000
) m
		ORDER BY id LIMIT $2`, id, limit)
}

// OutsideWork is how an open piece of external work stands.
type OutsideWork struct {
	Run int
	// Holder is the worker whose lock has not run out, or "".
	Holder, Error string
}

// OpenOutsideWork returns up to limit of an instance's open pieces of external work.
func (tx *Tx) OpenOutsideWork(id string, limit int) ([]OutsideWork, error) {
	return Select[OutsideWork](tx, `
		SELECT run, coalesce(CASE WHEN locked_until > {now} THEN worker_id END, '') AS holder, coalesce(error_message, '') AS error
		FROM {s}.process_external_task WHERE instance_id = $1 AND status = 'OPEN' ORDER BY run LIMIT $2`, id, limit)
}

// Outline is Record without the payload.
func (tx *Tx) Outline(id string) (Record, error) {
	return Get[Record](tx, `SELECT `+recordColumns+` FROM {s}.process_instance i WHERE id = $1`, id)
}

// ChildOutlines returns limit of an instance's latest window children: the parked ones, then the live ones, then the rest.
func (tx *Tx) ChildOutlines(id string, window, limit int) ([]Record, error) {
	return Select[Record](tx, `
		SELECT `+recordColumns+` FROM (
			SELECT id, row_number() OVER (ORDER BY status <> 'FAILED', finished_at IS NOT NULL, parent_run DESC, parent_item) AS n
			FROM (SELECT id, status, finished_at, parent_run, parent_item FROM {s}.process_instance
			      WHERE parent_id = $1 ORDER BY parent_run DESC, parent_item DESC LIMIT $2) latest
			ORDER BY n LIMIT $3
		) c JOIN {s}.process_instance i USING (id) ORDER BY c.n`, id, window, limit)
}

// OtherGenerations returns the latest other instances of the same process and business key.
func (tx *Tx) OtherGenerations(i *Instance, limit int) ([]Record, error) {
	return Select[Record](tx, `
		SELECT `+recordColumns+` FROM {s}.process_instance i
		WHERE business_key = $1 AND process = $2 AND generation <> $3 ORDER BY generation DESC LIMIT $4`, i.Key, i.Process, i.Generation, limit)
}

// AuditRow is a log entry that has an actor, with the instance that it is about.
type AuditRow struct {
	LogRow
	ID           int64
	Process, Key string
	Version      int
}

// Audit looks at the window entries with an actor that precede before, and
// returns up to limit of them, newest first; only actor's, unless that is "".
func (tx *Tx) Audit(before int64, actor string, window, limit int) ([]AuditRow, error) {
	return Select[AuditRow](tx, `
		SELECT l.id, `+logColumns+`, i.process, i.business_key AS key, i.process_version AS version
		FROM (SELECT * FROM (SELECT * FROM {s}.process_step_log WHERE actor IS NOT NULL AND id < $1 ORDER BY id DESC LIMIT $3) w
		      WHERE $2 = '' OR lower(actor) = lower($2) ORDER BY id DESC LIMIT $4) l
		JOIN {s}.process_instance i ON i.id = l.instance_id ORDER BY l.id DESC`, before, actor, window, limit)
}

// AuditWindowEnd returns the id at which the window that Audit looks at ends, or 0 if the log ends first.
func (tx *Tx) AuditWindowEnd(before int64, window int) (int64, error) {
	return Value[int64](tx, `
		SELECT coalesce((SELECT id FROM {s}.process_step_log WHERE actor IS NOT NULL AND id < $1 ORDER BY id DESC OFFSET $2 LIMIT 1), 0)`, before, window-1)
}
