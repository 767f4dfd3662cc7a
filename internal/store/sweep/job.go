package sweep

import (
	"encoding/json"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// keptSweeps is how many reports of each job are kept.
const keptSweeps = 100

// PlanSweep makes sure that a job runs no later than at. A slot that is due stays due.
func PlanSweep(tx *store.Tx, job string, at time.Time) error {
	_, err := tx.Exec(`
		INSERT INTO {s}.process_sweep_job AS j (job, next_run_at) VALUES ($1, {at $2})
		ON CONFLICT (job) DO UPDATE SET next_run_at = excluded.next_run_at WHERE excluded.next_run_at < j.next_run_at`, job, machine.TimeOf(at))
	return err
}

// NextSweep returns the slot that a job has yet to run for.
func NextSweep(tx *store.Tx, job string) (time.Time, error) {
	return pg.Value[time.Time](tx, `SELECT next_run_at FROM {s}.process_sweep_job WHERE job = $1`, job)
}

// AdvanceSweep moves a job on from the slot that it has run for.
func AdvanceSweep(tx *store.Tx, job string, slot, next time.Time) error {
	_, err := tx.Exec(`UPDATE {s}.process_sweep_job SET next_run_at = {at $3} WHERE job = $1 AND next_run_at = {at $2}`,
		job, machine.TimeOf(slot), machine.TimeOf(next))
	return err
}

// ForgetSweep removes a job, with its reports, if its slot was due before the
// given time and nobody holds the named lease to run it.
func ForgetSweep(tx *store.Tx, job, turn string, dueBefore time.Time) error {
	_, err := tx.Exec(`
		WITH forgotten AS (
			DELETE FROM {s}.process_sweep_job WHERE job = $1 AND next_run_at < {at $3}
			  AND NOT EXISTS (SELECT FROM {s}.process_turn WHERE name = $2 AND expires_at > {now})
			RETURNING job
		)
		DELETE FROM {s}.process_sweep WHERE job = (SELECT job FROM forgotten)`, job, turn, machine.TimeOf(dueBefore))
	return err
}

// Run is the record of one run of a job.
type Run struct {
	Job               string
	Started, Finished time.Time
	Error             string
	Report            json.RawMessage
	// Repairs is added to the totals, by kind.
	Repairs map[string]int
}

// RecordSweep stores a sweep and forgets the job's oldest. Sweeps are ordered by
// time first, because a sequence that was set back gives a new one a low id.
func RecordSweep(tx *store.Tx, s Run) error {
	repairs, err := json.Marshal(s.Repairs)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(`
		DELETE FROM {s}.process_sweep WHERE id = ANY(ARRAY(
			SELECT id FROM {s}.process_sweep WHERE job = $1 ORDER BY finished_at DESC, id DESC OFFSET $2))`, s.Job, keptSweeps-1); err != nil {
		return err
	}
	if _, err := tx.Exec(`
		INSERT INTO {s}.process_sweep_total AS t (kind, total) SELECT key, value::bigint FROM json_each_text($1::text::json) WHERE `+pg.OnNodeSQL+` ORDER BY key
		ON CONFLICT (kind) DO UPDATE SET total = t.total + excluded.total`, string(repairs)); err != nil {
		return err
	}
	_, err = tx.Exec(`
		INSERT INTO {s}.process_sweep (job, started_at, finished_at, error, report) VALUES ($1, {at $2}, {at $3}, nullif($4, ''), $5::text::jsonb)`,
		s.Job, machine.TimeOf(s.Started), machine.TimeOf(s.Finished), tx.SecretText(s.Error), SecretReport(tx, s.Report))
	return err
}

// SecretReport returns a report as it is stored. Its findings may quote errors; metrics read its counts.
func SecretReport(tx *store.Tx, report []byte) string {
	return tx.SecretOutlined(report, func() []byte {
		var outline struct {
			Counts map[string]int `json:"counts,omitempty"`
		}
		_ = json.Unmarshal(report, &outline) // a damaged one has none
		data, _ := json.Marshal(outline)
		return data
	})
}

// SweepReports returns the latest reports, newest first.
func SweepReports(tx *store.Tx, limit int) ([][]byte, error) {
	return pg.Column[[]byte](tx, `SELECT report FROM {s}.process_sweep ORDER BY finished_at DESC, id DESC LIMIT $1`, limit)
}
