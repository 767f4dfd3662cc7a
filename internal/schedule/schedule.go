// Package schedule stores cron schedules and starts their instances as slots come due.
package schedule

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/schedule/cronspec"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// The rules for missed slots and for overlap. The first of each is the default.
const (
	MissedLatest = "latest"
	MissedAll    = "all"
	MissedSkip   = "skip"

	OverlapAllow = "allow"
	OverlapSkip  = "skip"
	OverlapWait  = "wait"
)

// maxScheduleName leaves room in a business key for the slot.
const maxScheduleName = 200

// Schedule starts a process on a cron expression.
type Schedule struct {
	Process, Name   string
	Cron            string
	TimeZone        string `db:"time_zone"`
	Missed, Overlap string
	// Node is set for the timer start of a definition file.
	Node    string
	Payload []byte

	NextRunAt      time.Time    `db:"next_run_at"`
	LastRunAt      sql.NullTime `db:"last_run_at"`
	LastInstanceID string       `db:"last_instance_id"`
	Skipped        int
	Note           string
	// Former is a list of formerSettings, or empty.
	Former []byte
}

const selectSchedules = `
	SELECT process, name, cron, time_zone, rtrim(missed, chr(31)) AS missed, overlap, coalesce(node, '') AS node, payload, next_run_at, last_run_at,
		coalesce(last_instance_id::text, '') AS last_instance_id, skipped, coalesce(note, '') AS note, former
	FROM {s}.process_schedule `

func (s *Schedule) check() (cronspec.Spec, error) {
	s.TimeZone, s.Missed, s.Overlap = cmp.Or(s.TimeZone, "UTC"), cmp.Or(s.Missed, MissedLatest), cmp.Or(s.Overlap, OverlapAllow)
	err := cmp.Or(text.CheckName("the process name", s.Process), text.CheckName("the schedule's name", tenant.Plain(s.Name)))
	switch {
	case err != nil:
	case len(tenant.Plain(s.Name)) > maxScheduleName:
		err = text.Invalid("the schedule's name is %d bytes long; shorten it to at most %d", len(tenant.Plain(s.Name)), maxScheduleName)
	case !slices.Contains([]string{MissedLatest, MissedAll, MissedSkip}, s.Missed):
		err = text.Invalid("%q is no rule for missed slots; choose latest, all or skip", text.Cut(s.Missed, 80))
	case !slices.Contains([]string{OverlapAllow, OverlapSkip, OverlapWait}, s.Overlap):
		err = text.Invalid("%q is no rule for overlap; choose allow, skip or wait", text.Cut(s.Overlap, 80))
	case s.Missed == MissedAll && s.Overlap == OverlapSkip:
		err = text.Invalid("a schedule cannot both run every missed slot and skip those that overlap; let them wait instead")
	default:
		return cronspec.Parse(s.Cron, s.TimeZone)
	}
	return cronspec.Spec{}, err
}

// Set creates or changes a schedule. Its next slot stays unless the
// expression or zone changes, so setting it at every start-up skips nothing.
// Slots that are due stay due, and the settings that made them are kept until they have run.
func Set(tx *store.Tx, s Schedule) error {
	spec, err := s.check()
	if err = cmp.Or(err, tx.Scope().Check(s.Process, s.Name)); err != nil {
		return err
	}
	tx = tx.ForKey(s.Name) // and so that of its runs
	if s.Node == "" {      // a file's timer start has no payload
		if err := tx.CheckKeys(); err != nil {
			return err
		}
	}
	if _, err := tx.Current(s.Process); err != nil {
		return err
	}
	now, err := tx.Now()
	if err != nil {
		return err
	}
	if tx.Encrypts() {
		s.Missed += tenant.Separator // the first release then leaves it alone, as it does a tenant's name
	}
	_, err = tx.Exec(`
		INSERT INTO {s}.process_schedule AS old (process, name, cron, time_zone, missed, overlap, node, payload, next_run_at)
		VALUES ($1, $2, $3, $4, $5, $6, nullif($7, ''), $8::text::jsonb, {at $9})
		ON CONFLICT (process, name) DO UPDATE SET cron = excluded.cron, time_zone = excluded.time_zone, missed = excluded.missed,
			overlap = excluded.overlap, node = excluded.node, payload = excluded.payload,
			next_run_at = CASE WHEN old.next_run_at <= {at $10} OR (old.cron, old.time_zone) = (excluded.cron, excluded.time_zone)
				THEN old.next_run_at ELSE excluded.next_run_at END,
			former = CASE
				WHEN old.next_run_at > {at $10} THEN NULL
				WHEN (old.cron, old.time_zone, old.missed, old.overlap) = (excluded.cron, excluded.time_zone, excluded.missed, excluded.overlap) THEN old.former
				ELSE coalesce(old.former, '[]') || jsonb_object(ARRAY[ -- unlike jsonb_build_object it is immutable, as Citus needs
					'cron', old.cron, 'time_zone', old.time_zone, 'missed', rtrim(old.missed, chr(31)), 'overlap', old.overlap, 'until', $11::text]) END`,
		s.Process, s.Name, s.Cron, s.TimeZone, s.Missed, s.Overlap, s.Node, tx.SecretJSON([]byte(cmp.Or(string(s.Payload), "{}"))), machine.TimeOf(spec.Next(now.Std())), now,
		now.Std().UTC().Format(time.RFC3339Nano))
	return err
}

// Remove removes a schedule, if it exists.
func Remove(tx *store.Tx, process, name string) error {
	if err := tx.Scope().Check(process, name); err != nil {
		return err
	}
	_, err := tx.ForKey(name).Exec(`DELETE FROM {s}.process_schedule WHERE process = $1 AND name = $2`, process, name)
	return err
}

// SetTimerStarts gives a registered graph one schedule for each of its timer
// starts, named after the node, and removes those of its earlier versions.
func SetTimerStarts(tx *store.Tx, g *graph.Graph) error {
	names := []string{}
	for _, starter := range g.Starters {
		if starter.Cron == "" {
			continue
		}
		names = append(names, starter.Node)
		// Counting from the version's first deployment keeps a repeated one from starting the timer again.
		deployed, err := pg.Value[time.Time](tx.ForKey(starter.Node), `SELECT created_at FROM {s}.process_definition WHERE process = $1 ORDER BY activation DESC LIMIT 1`, g.Process)
		if err != nil {
			return err
		}
		if err := Set(tx, Schedule{Process: g.Process, Name: starter.Node, Node: starter.Node, Cron: cronspec.Anchor(starter.Cron, deployed)}); err != nil {
			return fmt.Errorf("timer start %q: %w", starter.Node, err)
		}
	}
	for _, shard := range tx.Store.Shards() {
		_, err := tx.On(shard).Exec(`DELETE FROM {s}.process_schedule WHERE process = $1 AND node IS NOT NULL AND name <> ALL($2::text[])`, g.Process, pq.Array(names))
		if err != nil {
			return err
		}
	}
	return nil
}

// List lists every schedule, by process and name.
func List(tx *store.Tx) ([]Schedule, error) {
	all, err := store.Gather(tx, func(tx *store.Tx) ([]Schedule, error) { return pg.Select[Schedule](tx, selectSchedules) })
	slices.SortFunc(all, func(a, b Schedule) int { return cmp.Or(cmp.Compare(a.Process, b.Process), cmp.Compare(a.Name, b.Name)) })
	return all, err
}
