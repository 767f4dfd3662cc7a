package search

import (
	"cmp"
	"database/sql"
	"math/bits"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// Parts is how many parts instances fall into, by a hash of their id. The index of
// reports is in order of part, so the first few are a random sample that is cheap to read.
const Parts = 256

const (
	// restingBudget and runningBudget are about how many instances a sample has at most.
	// One that waits or has ended is read from the index alone, and a running one is not.
	restingBudget = 20_000
	runningBudget = 5_000
	// pilotParts are counted to choose a sample's size.
	pilotParts = 4
)

// Cohort is the instances of a process that started in a period. A zero Version or Tenant matches all.
type Cohort struct {
	Process     string
	Version     int
	Tenant      string
	From, Until machine.Time
}

func (c Cohort) args(more ...any) []any {
	return append([]any{c.Process, c.Version, c.Tenant, int64(c.From), int64(c.Until)}, more...)
}

// These test a row named i against Cohort.args.
const (
	ofProcessSQL = `i.process = $1::text AND ($2::bigint = 0 OR i.process_version = $2) AND ($3::text = '' OR i.tenant = $3)`
	inPeriodSQL  = `i.created_at >= {at $4} AND i.created_at < {at $5}`
)

// Member is one instance of a sample.
type Member struct {
	ID, Tenant string
	Version    int
	Status     machine.Status
	// Finished is zero for a live one.
	Created, Finished machine.Time
	// Rank orders a sample at random, part by part.
	Rank uint32
}

// Part is the part that the instance is in.
func (m Member) Part() int { return int(m.Rank >> 24) }

const memberColumns = `i.id, coalesce(i.tenant, ''), i.process_version, i.status, (date_part('epoch', i.created_at) * 1e6::float8)::bigint,
	coalesce((date_part('epoch', i.finished_at) * 1e6::float8)::bigint, 0), uuid_hash(i.id)`

func members(tx *store.Tx, query string, args []any) ([]Member, error) {
	return pg.ScanAll(tx, query, args, func(rows *sql.Rows, m *Member) error {
		var created, finished, hash int64
		var status string
		err := rows.Scan(&m.ID, &m.Tenant, &m.Version, &status, &created, &finished, &hash)
		m.Status, m.Created, m.Finished, m.Rank = machine.Status(status), machine.Time(created), machine.Time(finished), bits.RotateLeft32(uint32(hash), -8)
		return err
	})
}

// Sample is the members of a cohort that are in its first Parts parts.
type Sample struct {
	Members []Member
	Parts   int
}

func partsFor(budget, total int) int { return min(max(Parts*budget/max(total, 1), 1), Parts) }

// restingSQL reads the first $6 parts, each as one range of the index.
const restingSQL = `FROM generate_series(0, $6::int - 1) AS part(n), LATERAL (
	SELECT id, tenant, process_version, status, created_at, finished_at FROM {s}.process_instance i
	WHERE status || '' <> 'RUNNING' AND uuid_hash(id) & 255 = part.n AND ` + ofProcessSQL + ` AND ` + inPeriodSQL + ` OFFSET 0) i`

// SampleResting samples the cohort's instances that are not running.
func SampleResting(tx *store.Tx, c Cohort) (s Sample, _ error) {
	pilot, err := sum(store.Gather(tx, func(tx *store.Tx) ([]int, error) {
		return pg.Column[int](tx, `SELECT count(*) `+restingSQL, c.args(pilotParts)...)
	}))
	if err != nil {
		return s, err
	}
	s.Parts = partsFor(restingBudget, pilot*Parts/pilotParts)
	s.Members, err = store.Gather(tx, func(tx *store.Tx) ([]Member, error) {
		return members(tx, `SELECT `+memberColumns+` `+restingSQL, c.args(s.Parts))
	})
	return s, err
}

// runningSQL has the running instances whose ids are from $6 to $7. The index of live instances
// has no time but the one in the id. The last test only gives the period's parameters a type.
const runningSQL = `FROM {s}.process_instance i WHERE finished_at IS NULL AND status = 'RUNNING'
	AND ` + ofProcessSQL + ` AND id BETWEEN $6::text::uuid AND $7::text::uuid AND $4::bigint <= $5::bigint`

// SampleRunning samples the cohort's running instances. Its cost grows with a backlog.
func SampleRunning(tx *store.Tx, c Cohort) (s Sample, _ error) {
	ranges := map[*store.Store]Cursor{}
	argsOf := func(tx *store.Tx, more ...any) []any {
		ids := ranges[tx.Store]
		return append(c.args(cmp.Or(ids.Place, store.FirstID), cmp.Or(ids.ID, lastID)), more...)
	}
	n, err := sum(store.Gather(tx, func(tx *store.Tx) ([]int, error) {
		// While there are few, none is missed for an id that disagrees with its start.
		n, err := pg.Value[int](tx, `SELECT count(*) FROM (SELECT `+runningSQL+` LIMIT $8) few`, argsOf(tx, runningBudget+1)...)
		if err != nil || n <= runningBudget {
			return []int{n}, err
		}
		if ranges[tx.Store], err = idRange(tx, Filter{CreatedFrom: c.From, CreatedTill: c.Until}); err != nil {
			return nil, err
		}
		return pg.Column[int](tx, `SELECT count(*) `+runningSQL, argsOf(tx)...)
	}))
	if s.Parts = partsFor(runningBudget, n); err != nil || n == 0 {
		return s, err
	}
	s.Members, err = store.Gather(tx, func(tx *store.Tx) ([]Member, error) {
		return members(tx, `
			SELECT `+memberColumns+` FROM (SELECT id `+runningSQL+` AND uuid_hash(id) & 255 < $8 OFFSET 0) chosen,
			LATERAL (SELECT * FROM {s}.process_instance WHERE id = chosen.id OFFSET 0) i WHERE `+inPeriodSQL, argsOf(tx, s.Parts))
	})
	return s, err
}

// Mark is as much of a log entry as says when a step began and ended.
type Mark struct {
	// Member is the place of its instance among the ids that were asked for.
	Member        int
	Run           int
	Step, Outcome string
	At            machine.Time
	Duration      time.Duration
}

// Marks reads the first perInstance entries of each instance in turn, and stops after limit in all.
func Marks(tx *store.Tx, ids []string, perInstance, limit int) ([]Mark, error) {
	all, err := store.Gather(tx, func(tx *store.Tx) ([]Mark, error) { return marks(tx, ids, perInstance, limit) })
	slices.SortStableFunc(all, func(a, b Mark) int { return a.Member - b.Member })
	return all[:min(len(all), limit)], err
}

func marks(tx *store.Tx, ids []string, perInstance, limit int) ([]Mark, error) {
	defer tx.Unconfine()() // the ids came from a confined read
	return pg.ScanAll(tx, `
		SELECT wanted.n - 1, coalesce(l.run, 0), l.step, l.outcome, (date_part('epoch', l.occurred_at) * 1e6::float8)::bigint,
		       coalesce((date_part('epoch', l.duration) * 1e6::float8)::bigint, 0)
		FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted(id, n), LATERAL (
			SELECT run, step, outcome, occurred_at, duration FROM {s}.process_step_log WHERE instance_id = wanted.id ORDER BY seq LIMIT $2) l
		LIMIT $3`, []any{pg.Strings(ids), perInstance, limit},
		func(rows *sql.Rows, m *Mark) error {
			var at, micros int64
			err := rows.Scan(&m.Member, &m.Run, &m.Step, &m.Outcome, &at, &micros)
			m.At, m.Duration = machine.Time(at), machine.Time(micros).Sub(0)
			return err
		})
}

// OpenRun is a step that a live instance is at.
type OpenRun struct {
	Member, Run int
	Step        string
	Since       machine.Time
}

// OpenRuns returns where those of the instances are that have not finished.
func OpenRuns(tx *store.Tx, ids []string) ([]OpenRun, error) {
	all, err := selectAll[OpenRun](tx, `
		SELECT wanted.n - 1 AS member, (token->>'run')::numeric::bigint AS run, token->>'node' AS step, (token->>'since')::numeric::bigint AS since
		FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted(id, n),
		LATERAL (SELECT state FROM {s}.process_instance WHERE id = wanted.id AND finished_at IS NULL OFFSET 0) i,
		jsonb_path_query(i.state::jsonb, '$.tokens[*] ? (@.run.type() == "number" && @.since.type() == "number" && @.node.type() == "string")') AS token`, pg.Strings(ids))
	slices.SortStableFunc(all, func(a, b OpenRun) int { return a.Member - b.Member })
	return all, err
}
