package store

import (
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
)

// Gate is one queue with its permits: a limit's number at once, or its rate, for one key.
//
// Every change happens in Pass, which ends by calling the head of each queue
// that has room. So whenever somebody queues, the gate is full, and waiters
// need not poll: only the permits that are out need watching.
type Gate struct {
	Name, Key string
	// Per is a rate's period in microseconds, or zero.
	Per int64
}

// Need is a gate, and how many permits it has by the asker's own definition.
type Need struct {
	Gate
	Size int
}

// Asker is one run of a step.
type Asker struct {
	Instance string
	Run      int
}

// Crossing is an attempt that wants to begin or, with no Needs, has ended.
type Crossing struct {
	Asker
	Try, Priority int
	// Needs are taken in order, and kept while it queues for the next. All steps use one order, so none deadlock.
	Needs []Need
}

// Passed is what Pass did.
type Passed struct {
	// Admitted holds the try that may begin.
	Admitted map[Asker]int
	// Wake are the held-back steps that should ask again.
	Wake []Asker
	// Next is when another Pass is needed, or zero. Again says that one is needed at once.
	Next  machine.Time
	Again bool
}

type permit struct {
	ID int64
	Asker
	Gate
	Try     int
	Stage   string
	Changed time.Time
	// Queues says that its asker waits at a later gate. Only review reads it.
	Queues bool
}

const (
	stageQueued  = "queued"
	stageRunning = "running"

	permitColumns = `p.id, p.instance_id AS instance, p.run, p.try, p.name, p.key, p.per, p.stage, p.changed_at AS changed`
	// askersSQL finds the unspent permits of the askers in $1 and $2.
	askersSQL = `SELECT o.id FROM unnest($1::uuid[], $2::int[]) AS a(instance, run),
		LATERAL (SELECT id FROM {s}.process_permit WHERE instance_id = a.instance AND run = a.run AND stage <> 'spent' OFFSET 0) o`
	gatesSQL = `unnest($1::text[], $2::text[], $3::bigint[]) AS g(name, key, per)`
	atGate   = `name = g.name AND key = g.key AND per = g.per`
)

func askerArgs(askers []Asker, more ...any) []any {
	return append([]any{texts(askers, func(a Asker) string { return a.Instance }), ints(askers, func(a Asker) int { return a.Run })}, more...)
}

func gateArgs(gates []Gate, more ...any) []any {
	return append([]any{
		texts(gates, func(g Gate) string { return g.Name }), texts(gates, func(g Gate) string { return g.Key }), ints(gates, func(g Gate) int64 { return g.Per }),
	}, more...)
}

// passing is one Pass in progress.
type passing struct {
	*Tx
	Passed
	now machine.Time
	// stirred are the gates that may have both room and a queue.
	stirred map[Gate]bool
}

// Pass takes back the permits of attempts that have ended or died, and gives
// out those that are free. The passes of a schema run one at a time.
func (tx *Tx) Pass(crossings []Crossing) (Passed, error) {
	if _, err := tx.Exec(`SELECT pg_advisory_xact_lock(hashtextextended('steptable limits {s}', 0))`); err != nil {
		return Passed{}, err
	}
	now, err := tx.Now()
	if err != nil {
		return Passed{}, err
	}
	t := &passing{Tx: tx, Passed: Passed{Admitted: map[Asker]int{}}, now: now, stirred: map[Gate]bool{}}
	var entering, leaving []Crossing
	for _, p := range crossings {
		if len(p.Needs) > 0 {
			entering = append(entering, p)
		} else {
			leaving = append(leaving, p)
		}
	}
	if err := t.takeBack(leaving); err != nil {
		return Passed{}, err
	}
	if err := t.review(); err != nil {
		return Passed{}, err
	}
	if err := t.enter(entering); err != nil {
		return Passed{}, err
	}
	t.Next, err = Value[machine.Time](tx, `SELECT coalesce(extract(epoch FROM min(check_at)) * 1e6, 0)::bigint FROM {s}.process_permit WHERE check_at IS NOT NULL`)
	return t.Passed, err
}

// remove deletes the permits that a query lists.
func (t *passing) remove(ids string, args ...any) error {
	gates, err := Select[Gate](t.Tx, `DELETE FROM {s}.process_permit WHERE id = ANY(ARRAY(`+ids+`)) RETURNING name, key, per`, args...)
	for _, g := range gates {
		t.stirred[g] = true
	}
	return err
}

func (t *passing) takeBack(leaving []Crossing) error {
	return t.remove(`
		SELECT o.id FROM unnest($1::uuid[], $2::int[], $3::int[]) AS a(instance, run, try),
		LATERAL (SELECT id FROM {s}.process_permit WHERE instance_id = a.instance AND run = a.run AND try = a.try AND stage <> 'spent' OFFSET 0) o
		UNION ALL (SELECT id FROM {s}.process_permit WHERE check_at <= {now} AND stage || '' = 'spent' ORDER BY check_at LIMIT 10000)`,
		askerArgs(askersOf(leaving), ints(leaving, func(p Crossing) int { return p.Try }))...)
}

func askersOf(crossings []Crossing) []Asker {
	askers := make([]Asker, len(crossings))
	for i, p := range crossings {
		askers[i] = p.Asker
	}
	return askers
}

// progress is how far an entering attempt has come through its needs.
type progress struct {
	Crossing
	held   int
	queued bool
}

// enter takes each attempt through its gates, one gate a round, as far as there is room.
func (t *passing) enter(entering []Crossing) error {
	all, err := t.resume(entering)
	if err != nil {
		return err
	}
	byAsker := map[Asker]*progress{}
	for _, p := range all {
		byAsker[p.Asker] = p
	}
	for {
		if err := t.enqueue(slices.DeleteFunc(slices.Clone(all), func(p *progress) bool { return p.queued || p.held == len(p.Needs) })); err != nil {
			return err
		}
		if len(t.stirred) == 0 {
			return t.begin(slices.DeleteFunc(all, func(p *progress) bool { return p.queued }))
		}
		called, err := t.call()
		if err != nil {
			return err
		}
		for _, asker := range called {
			if p := byAsker[asker]; p != nil {
				p.held, p.queued = p.held+1, false
			} else {
				t.Wake = append(t.Wake, asker)
			}
		}
	}
}

// resume finds what the attempts hold already. It gives up what no longer fits
// their needs, as after an edit of the payload or a migration.
func (t *passing) resume(entering []Crossing) ([]*progress, error) {
	if len(entering) == 0 {
		return nil, nil
	}
	permits, err := Select[permit](t.Tx, `SELECT `+permitColumns+` FROM {s}.process_permit p WHERE id = ANY(ARRAY(`+askersSQL+`)) ORDER BY id`, askerArgs(askersOf(entering))...)
	if err != nil {
		return nil, err
	}
	// Of two tries of one run, the earlier has lost its lease and must not touch the later one's permits.
	latest := map[Asker]int{}
	for _, p := range permits {
		latest[p.Asker] = max(latest[p.Asker], p.Try)
	}
	for _, p := range entering {
		latest[p.Asker] = max(latest[p.Asker], p.Try)
	}
	byAsker := map[Asker]*progress{}
	var all []*progress
	for _, p := range entering {
		if p.Try == latest[p.Asker] {
			byAsker[p.Asker] = &progress{Crossing: p}
			all = append(all, byAsker[p.Asker])
		}
	}
	var unfit []permit
	for _, permit := range permits {
		switch p := byAsker[permit.Asker]; {
		case p == nil:
		case p.queued || p.held == len(p.Needs) || p.Needs[p.held].Gate != permit.Gate:
			unfit = append(unfit, permit)
		case permit.Stage == stageQueued:
			p.queued, t.stirred[permit.Gate] = true, true
		default:
			p.held++
		}
	}
	if len(unfit) > 0 {
		err = t.remove(`SELECT unnest($1::bigint[])`, ints(unfit, func(p permit) int64 { return p.ID }))
	}
	return all, err
}

func (t *passing) enqueue(all []*progress) error {
	if len(all) == 0 {
		return nil
	}
	gates := make([]Gate, len(all))
	for i, p := range all {
		gates[i] = p.Needs[p.held].Gate
		p.queued, t.stirred[gates[i]] = true, true
	}
	_, err := t.Exec(`
		INSERT INTO {s}.process_permit (name, key, per, size, instance_id, run, try, priority, stage, changed_at)
		SELECT *, 'queued', {now} FROM unnest($1::text[], $2::text[], $3::bigint[], $4::int[], $5::uuid[], $6::int[], $7::int[], $8::int[])`,
		gateArgs(gates, ints(all, func(p *progress) int { return p.Needs[p.held].Size }), texts(all, func(p *progress) string { return p.Instance }),
			ints(all, func(p *progress) int { return p.Run }), ints(all, func(p *progress) int { return p.Try }), ints(all, func(p *progress) int { return p.Priority }))...)
	return err
}

// call gives the free permits of the stirred gates to the heads of their queues.
func (t *passing) call() ([]Asker, error) {
	gates := make([]Gate, 0, len(t.stirred))
	for g := range t.stirred {
		gates = append(gates, g)
	}
	clear(t.stirred)
	const queue = `FROM {s}.process_permit WHERE ` + atGate + ` AND stage = 'queued' ORDER BY priority DESC, id`
	return Select[Asker](t.Tx, `
		UPDATE {s}.process_permit SET stage = 'called', changed_at = {now}, check_at = {now}
		WHERE id = ANY(ARRAY(
			SELECT head.id FROM `+gatesSQL+`,
			LATERAL (SELECT count(*) AS taken FROM {s}.process_permit WHERE `+atGate+` AND stage <> 'queued') permits,
			LATERAL (SELECT size `+queue+` LIMIT 1) first,
			LATERAL (
				SELECT id, size, row_number() OVER (ORDER BY priority DESC, id) AS place
				FROM (SELECT id, size, priority `+queue+` LIMIT greatest(0, first.size - taken)) q
			) head
			WHERE taken + place <= head.size))
		RETURNING instance_id AS instance, run`, gateArgs(gates)...)
}

func (t *passing) begin(admitted []*progress) error {
	if len(admitted) == 0 {
		return nil
	}
	askers := make([]Asker, len(admitted))
	for i, p := range admitted {
		askers[i], t.Admitted[p.Asker] = p.Asker, p.Try
	}
	_, err := t.Exec(`
		UPDATE {s}.process_permit p SET try = a.try, changed_at = {now}, stage = CASE WHEN per = 0 THEN 'running' ELSE 'spent' END,
			check_at = {now} + coalesce(nullif(per, 0), $4) * interval '1 microsecond'
		FROM unnest($1::uuid[], $2::int[], $3::int[]) AS a(instance, run, try),
			LATERAL (SELECT id FROM {s}.process_permit WHERE instance_id = a.instance AND run = a.run AND stage <> 'spent' OFFSET 0) o
		WHERE p.id = o.id`, askerArgs(askers, ints(admitted, func(p *progress) int { return p.Try }), ReviewEvery.Microseconds())...)
	return err
}
