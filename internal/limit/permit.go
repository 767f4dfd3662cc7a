// Package limit hands out the permits of steps that have a limit on how many run
// at once, or on their rate. Permits are rows, so the limits hold across replicas.
package limit

import (
	"maps"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// Gate is one queue with its permits: a limit's number at once, or its rate, for one key.
//
// Every change happens in GrantPermits, which ends by calling the head of each queue
// that has room. So whenever somebody queues, the gate is full, and waiters
// need not poll: only the permits that are out need watching.
type Gate struct {
	Name, Key string
	// Per is a rate's period in microseconds, or zero.
	Per int64
}

// Need is a gate, and how many permits it has by the step's own definition.
type Need struct {
	Gate
	Size int
}

// RunID is one run of a step.
type RunID struct {
	Instance string
	Run      int
}

// PermitRequest is an attempt that wants to begin or, with no Needs, has ended.
type PermitRequest struct {
	RunID
	Try, Priority int
	// Needs are taken in order, and kept while it queues for the next. All steps use one order, so none deadlock.
	Needs []Need
}

// Pass is what one GrantPermits is asked to do.
type Pass struct {
	Requests []PermitRequest
	// Handed have begun on the permit of an attempt that had ended, and which is among the Requests.
	Handed []PermitRequest
	// Ahead asks for the first so many of each gate's queue.
	Ahead map[Gate]int
	// SkipReview leaves permits that are due for review to a later pass.
	SkipReview bool
}

// Grants is what GrantPermits did.
type Grants struct {
	// Admitted holds the try that may begin.
	Admitted map[RunID]int
	// Wake are the held-back steps that should ask again.
	Wake []RunID
	// Near are the heads of the queues that the Pass asked about, in order.
	Near map[Gate][]RunID
	// Next is when another GrantPermits is needed, or zero, unless this one skipped its review. Again says that one is needed at once.
	Next  machine.Time
	Again bool
}

type permit struct {
	ID int64
	RunID
	Gate
	Try     int
	Stage   string
	Changed time.Time
	// Queues says that its run waits at a later gate. Only review reads it.
	Queues bool
}

const (
	stageQueued  = "queued"
	stageRunning = "running"

	permitColumns = `p.id, p.instance_id AS instance, p.run, p.try, p.name, p.key, p.per, p.stage, p.changed_at AS changed`
	// runPermitsSQL finds the unspent permits of the runs in $1 and $2.
	runPermitsSQL = `SELECT o.id FROM unnest($1::uuid[], $2::int[]) AS a(instance, run),
		LATERAL (SELECT id FROM {s}.process_permit WHERE instance_id = a.instance AND run = a.run AND stage <> 'spent' OFFSET 0) o`
	gatesSQL = `unnest($1::text[], $2::text[], $3::bigint[]) AS g(name, key, per)`
	atGate   = `name = g.name AND key = g.key AND per = g.per`
	queueSQL = `FROM {s}.process_permit WHERE ` + atGate + ` AND stage = 'queued' ORDER BY priority DESC, id`
)

func runArgs(runs []RunID, more ...any) []any {
	return append([]any{pg.Texts(runs, func(a RunID) string { return a.Instance }), pg.Ints(runs, func(a RunID) int { return a.Run })}, more...)
}

func gateArgs(gates []Gate, more ...any) []any {
	return append([]any{
		pg.Texts(gates, func(g Gate) string { return g.Name }), pg.Texts(gates, func(g Gate) string { return g.Key }), pg.Ints(gates, func(g Gate) int64 { return g.Per }),
	}, more...)
}

// granting is one GrantPermits in progress.
type granting struct {
	*store.Tx
	Grants
	// dirty are the gates that may have both room and a queue.
	dirty map[Gate]bool
}

// GrantPermits takes back the permits of attempts that have ended or died, and gives
// out those that are free. The calls for a schema run one at a time.
func GrantPermits(tx *store.Tx, pass Pass) (_ Grants, err error) {
	if err := lockLimits(tx); err != nil {
		return Grants{}, err
	}
	t := &granting{Tx: tx, Grants: Grants{Admitted: map[RunID]int{}}, dirty: map[Gate]bool{}}
	var entering, leaving []PermitRequest
	for _, p := range pass.Requests {
		if p.Needs, err = digested(tx, p.Needs); err != nil {
			return Grants{}, err
		}
		if len(p.Needs) > 0 {
			entering = append(entering, p)
		} else {
			leaving = append(leaving, p)
		}
	}
	if err := t.begin(pass.Handed); err != nil {
		return Grants{}, err
	}
	if err := t.takeBack(leaving); err != nil {
		return Grants{}, err
	}
	if !pass.SkipReview {
		if err := t.review(); err != nil {
			return Grants{}, err
		}
	}
	if err := t.enter(entering); err != nil {
		return Grants{}, err
	}
	err = t.findNear(pass.Ahead)
	if err != nil || pass.SkipReview {
		return t.Grants, err
	}
	t.Next, err = pg.Value[machine.Time](tx, `SELECT coalesce(extract(epoch FROM min(check_at)) * 1e6, 0)::bigint FROM {s}.process_permit WHERE check_at IS NOT NULL`)
	return t.Grants, err
}

// findNear leaves out a step whose own number is below the permits that are out, and so those behind it.
func (t *granting) findNear(ahead map[Gate]int) error {
	if len(ahead) == 0 {
		return nil
	}
	gates := slices.Collect(maps.Keys(ahead))
	needs := make([]Need, len(gates))
	for i, g := range gates {
		needs[i] = Need{g, ahead[g]}
	}
	needs, err := digested(t.Tx, needs)
	if err != nil {
		return err
	}
	stored := make([]Gate, len(needs))
	for i, need := range needs {
		stored[i] = need.Gate
	}
	heads, err := pg.Select[struct {
		Place int
		RunID
	}](t.Tx, `
		SELECT g.place, head.instance, head.run FROM unnest($1::text[], $2::text[], $3::bigint[], $4::int[]) WITH ORDINALITY AS g(name, key, per, n, place),
		LATERAL (SELECT count(*) AS taken FROM {s}.process_permit WHERE `+atGate+` AND stage <> 'queued') permits,
		LATERAL (
			SELECT instance_id AS instance, run, priority, id, min(size) OVER (ORDER BY priority DESC, id) AS size
			FROM (SELECT * `+queueSQL+` LIMIT g.n) q) head
		WHERE taken <= head.size ORDER BY priority DESC, id`, gateArgs(stored, pg.Ints(needs, func(n Need) int { return n.Size }))...)
	t.Near = map[Gate][]RunID{}
	for _, head := range heads {
		gate := gates[head.Place-1]
		t.Near[gate] = append(t.Near[gate], head.RunID)
	}
	return err
}

// remove deletes the permits that a query lists.
func (t *granting) remove(ids string, args ...any) error {
	gates, err := pg.Select[Gate](t.Tx, `DELETE FROM {s}.process_permit WHERE id = ANY(ARRAY(`+ids+`)) RETURNING name, key, per`, args...)
	for _, g := range gates {
		t.dirty[g] = true
	}
	return err
}

func (t *granting) takeBack(leaving []PermitRequest) error {
	return t.remove(`
		SELECT o.id FROM unnest($1::uuid[], $2::int[], $3::int[]) AS a(instance, run, try),
		LATERAL (SELECT id FROM {s}.process_permit WHERE instance_id = a.instance AND run = a.run AND try = a.try AND stage <> 'spent' OFFSET 0) o
		UNION ALL (SELECT id FROM {s}.process_permit WHERE check_at <= {now} AND stage || '' = 'spent' ORDER BY check_at LIMIT 10000)`,
		runArgs(runsOf(leaving), pg.Ints(leaving, func(p PermitRequest) int { return p.Try }))...)
}

func runsOf(requests []PermitRequest) []RunID {
	runs := make([]RunID, len(requests))
	for i, p := range requests {
		runs[i] = p.RunID
	}
	return runs
}

// progress is how far an entering attempt has come through its needs.
type progress struct {
	PermitRequest
	held   int
	queued bool
}

// enter takes each attempt through its gates, one gate a round, as far as there is room.
func (t *granting) enter(entering []PermitRequest) error {
	all, err := t.resume(entering)
	if err != nil {
		return err
	}
	byRun := map[RunID]*progress{}
	for _, p := range all {
		byRun[p.RunID] = p
	}
	for {
		if err := t.enqueue(slices.DeleteFunc(slices.Clone(all), func(p *progress) bool { return p.queued || p.held == len(p.Needs) })); err != nil {
			return err
		}
		if len(t.dirty) == 0 {
			var admitted []PermitRequest
			for _, p := range all {
				if !p.queued {
					admitted = append(admitted, p.PermitRequest)
				}
			}
			return t.begin(admitted)
		}
		called, err := t.call()
		if err != nil {
			return err
		}
		for _, run := range called {
			if p := byRun[run]; p != nil {
				p.held, p.queued = p.held+1, false
			} else {
				t.Wake = append(t.Wake, run)
			}
		}
	}
}

// resume finds what the attempts hold already. It gives up what no longer fits
// their needs, as after an edit of the payload or a migration.
func (t *granting) resume(entering []PermitRequest) ([]*progress, error) {
	if len(entering) == 0 {
		return nil, nil
	}
	permits, err := pg.Select[permit](t.Tx, `SELECT `+permitColumns+` FROM {s}.process_permit p WHERE id = ANY(ARRAY(`+runPermitsSQL+`)) ORDER BY id`, runArgs(runsOf(entering))...)
	if err != nil {
		return nil, err
	}
	// Of two tries of one run, the earlier has lost its lease and must not touch the later one's permits.
	latest := map[RunID]int{}
	for _, p := range permits {
		latest[p.RunID] = max(latest[p.RunID], p.Try)
	}
	for _, p := range entering {
		latest[p.RunID] = max(latest[p.RunID], p.Try)
	}
	byRun := map[RunID]*progress{}
	var all []*progress
	for _, p := range entering {
		if p.Try == latest[p.RunID] {
			byRun[p.RunID] = &progress{PermitRequest: p}
			all = append(all, byRun[p.RunID])
		}
	}
	var unfit []permit
	for _, permit := range permits {
		switch p := byRun[permit.RunID]; {
		case p == nil:
		case p.queued || p.held == len(p.Needs) || p.Needs[p.held].Gate != permit.Gate:
			unfit = append(unfit, permit)
		case permit.Stage == stageQueued:
			p.queued, t.dirty[permit.Gate] = true, true
		default:
			p.held++
		}
	}
	if len(unfit) > 0 {
		err = t.remove(`SELECT unnest($1::bigint[])`, pg.Ints(unfit, func(p permit) int64 { return p.ID }))
	}
	return all, err
}

func (t *granting) enqueue(all []*progress) error {
	if len(all) == 0 {
		return nil
	}
	gates := make([]Gate, len(all))
	for i, p := range all {
		gates[i] = p.Needs[p.held].Gate
		p.queued, t.dirty[gates[i]] = true, true
	}
	_, err := t.Exec(`
		INSERT INTO {s}.process_permit (name, key, per, size, instance_id, run, try, priority, stage, changed_at)
		SELECT *, 'queued', {now} FROM unnest($1::text[], $2::text[], $3::bigint[], $4::int[], $5::uuid[], $6::int[], $7::int[], $8::int[])`,
		gateArgs(gates, pg.Ints(all, func(p *progress) int { return p.Needs[p.held].Size }), pg.Texts(all, func(p *progress) string { return p.Instance }),
			pg.Ints(all, func(p *progress) int { return p.Run }), pg.Ints(all, func(p *progress) int { return p.Try }), pg.Ints(all, func(p *progress) int { return p.Priority }))...)
	return err
}

// call gives the free permits of the dirty gates to the heads of their queues.
func (t *granting) call() ([]RunID, error) {
	gates := make([]Gate, 0, len(t.dirty))
	for g := range t.dirty {
		gates = append(gates, g)
	}
	clear(t.dirty)
	return pg.Select[RunID](t.Tx, `
		UPDATE {s}.process_permit SET stage = 'called', changed_at = {now}, check_at = {now}
		WHERE id = ANY(ARRAY(
			SELECT head.id FROM `+gatesSQL+`,
			LATERAL (SELECT count(*) AS taken FROM {s}.process_permit WHERE `+atGate+` AND stage <> 'queued') permits,
			LATERAL (SELECT size `+queueSQL+` LIMIT 1) first,
			LATERAL (
				SELECT id, size, row_number() OVER (ORDER BY priority DESC, id) AS place
				FROM (SELECT id, size, priority `+queueSQL+` LIMIT greatest(0, first.size - taken)) q
			) head
			WHERE taken + place <= head.size))
		RETURNING instance_id AS instance, run`, gateArgs(gates)...)
}

func (t *granting) begin(admitted []PermitRequest) error {
	if len(admitted) == 0 {
		return nil
	}
	runs := make([]RunID, len(admitted))
	for i, p := range admitted {
		runs[i], t.Admitted[p.RunID] = p.RunID, p.Try
	}
	_, err := t.Exec(`
		UPDATE {s}.process_permit p SET try = a.try, changed_at = {now}, stage = CASE WHEN per = 0 THEN 'running' ELSE 'spent' END,
			check_at = {in coalesce(nullif(per, 0), $4)}
		FROM unnest($1::uuid[], $2::int[], $3::int[]) AS a(instance, run, try),
			LATERAL (SELECT id FROM {s}.process_permit WHERE instance_id = a.instance AND run = a.run AND stage <> 'spent' OFFSET 0) o
		WHERE p.id = o.id`, runArgs(runs, pg.Ints(admitted, func(p PermitRequest) int { return p.Try }), ReviewEvery.Microseconds())...)
	return err
}
