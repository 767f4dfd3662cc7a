package orchestrator_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// ledger is a batch step that adds a row for each item, and then lets judge fail some.
type ledger struct {
	*Rig
	sizes Notes[int]
	// first holds the first batch, so that the others gather behind it.
	first *Gate[order]
	once  sync.Once
}

func newLedger(t *testing.T, config orchestrator.Config) *ledger {
	config.TxConcurrency = 1
	l := &ledger{Rig: NewRig(t, config), first: NewGate[order](t)}
	l.Exec(`CREATE TABLE {s}.posting (key text, n int, UNIQUE (n) DEFERRABLE INITIALLY DEFERRED)`)
	return l
}

func (l *ledger) step(size int, judge func(ctx context.Context, items []*order) error) steps.Action[order] {
	return steps.TxBatch("post", size, func(ctx context.Context, tx *sqlx.Tx, items []*order) error {
		l.once.Do(func() { _ = l.first.Block(ctx, nil) })
		l.sizes.Add(len(items))
		for i, o := range items {
			o.Items = append(o.Items, o.N)
			if _, err := tx.ExecContext(ctx, l.SQL(`INSERT INTO {s}.posting VALUES ($1, $2)`), steps.FromItem(ctx, i).BusinessKey, o.N); err != nil {
				return err
			}
		}
		return judge(ctx, items)
	}).UndoTx(func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		return ErrOf(tx.ExecContext(ctx, l.SQL(`DELETE FROM {s}.posting WHERE n = $1`), o.N))
	}).Retry(steps.Interval{Attempts: 2, Every: time.Millisecond})
}

// gather starts n instances, and returns once all have come to the step.
func (l *ledger) gather(p *orchestrator.Process[order], n int, arrived *Notes[int]) {
	requests := make([]orchestrator.Request[order], n)
	for i := range requests {
		requests[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint("k", i), Payload: order{N: i}}
	}
	Must(p.StartMany(l.T.Context(), requests))
	l.StartWorker()
	l.first.AwaitEntries(l.T, 1)
	pgtest.Eventually(l.T, "all are at the step", func() bool { return len(arrived.All()) >= n })
}

func (l *ledger) outcome() string {
	l.AwaitInstances(0, `finished_at IS NULL AND status <> 'FAILED'`)
	return Value[string](l, `
		SELECT string_agg(concat_ws(' ', n, status, postings, items), ', ' ORDER BY status, postings) FROM (
			SELECT count(*) AS n, status, (SELECT count(*) FROM {s}.posting WHERE key = business_key) AS postings,
				coalesce(jsonb_array_length(payload->'items'), 0) AS items
			FROM {s}.process_instance GROUP BY 2, 3, 4) kinds`)
}

// arrivals is middleware that notes each attempt.
func arrivals(notes *Notes[int]) orchestrator.Config {
	return orchestrator.Config{Middleware: []orchestrator.Middleware{func(ctx context.Context, next func(context.Context) error) error {
		notes.Add(steps.From(ctx).Attempt)
		return next(ctx)
	}}}
}

func whereN(n int, items []*order, err error) error {
	if i := slices.IndexFunc(items, func(o *order) bool { return o.N == n }); i >= 0 {
		return steps.ItemErrors{i: err}
	}
	return steps.ItemErrors{}
}

func TestABadItemOfABatchFailsAlone(t *testing.T) {
	t.Parallel()
	has7 := func(items []*order) bool { return slices.ContainsFunc(items, func(o *order) bool { return o.N == 7 }) }
	const parked = "39 DONE 1 1, 1 FAILED 0 0"
	for name, c := range map[string]struct {
		judge       func(context.Context, []*order) error
		setUp       string
		want, cause string
	}{
		"none":     {judge: func(context.Context, []*order) error { return steps.ItemErrors{0: nil} }, want: "40 DONE 1 1"},
		"rejected": {judge: func(_ context.Context, items []*order) error { return whereN(7, items, steps.Reject("no")) }, want: "1 COMPENSATED 0 0, 39 DONE 1 1"},
		"named":    {judge: func(_ context.Context, items []*order) error { return whereN(7, items, errors.New("seven")) }, want: parked, cause: "seven"},
		"unnamed": {want: parked, cause: "somewhere", judge: func(_ context.Context, items []*order) error {
			if has7(items) {
				return errors.New("somewhere")
			}
			return nil
		}},
		"a panic": {want: parked, cause: "panic: seven", judge: func(_ context.Context, items []*order) error {
			if has7(items) {
				panic("seven")
			}
			return nil
		}},
		"a deferred constraint": {want: parked, cause: "posting_n_key", setUp: `INSERT INTO {s}.posting VALUES ('earlier', 7)`, judge: func(context.Context, []*order) error { return nil }},
		"a payload too large": {want: parked, cause: "cannot be stored", judge: func(_ context.Context, items []*order) error {
			for _, o := range items {
				if o.N == 7 {
					o.Note = strings.Repeat("x", 2<<20)
				}
			}
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var arrived Notes[int]
			l := newLedger(t, arrivals(&arrived))
			l.Exec(cmp.Or(c.setUp, `SELECT`))
			p := Define(l, l.step(16, c.judge))
			l.gather(p, 40, &arrived)
			l.first.Open()

			Equal(t, "outcome", l.outcome(), c.want)
			if c.setUp != "" && pgtest.OnCitus(t, l.DB) {
				c.cause = "deferred constraint" // only the node's log has its name
			}
			Mentions(t, Must(p.Get(t.Context(), "k7")).LastError, c.cause)
			Equal(t, "the largest batch", slices.Max(l.sizes.All()), 16)
			Equal(t, "others' failed attempts", Value[int](l, `
				SELECT count(*) FROM {s}.process_step_log JOIN {s}.process_instance i ON i.id = instance_id WHERE outcome = 'RETRY' AND business_key <> 'k7'`), 0)
		})
	}
}

func TestABatchMeetsChangesFromOutside(t *testing.T) {
	t.Parallel()
	var arrived Notes[int]
	l := newLedger(t, arrivals(&arrived))
	inBatch := NewGate[order](t)
	var held atomic.Bool
	keys := make(chan []int, 1)
	p := Define(l, l.step(100, func(ctx context.Context, items []*order) error {
		if len(items) < 5 || held.Swap(true) {
			return nil
		}
		keys <- []int{items[0].N, items[1].N, items[2].N, items[3].N}
		return inBatch.Block(ctx, nil)
	}), steps.Call("after", Nothing[order]))
	l.gather(p, 20, &arrived)
	l.first.Open()
	n := Receive(t, keys)
	repair := func(n int, r orchestrator.Repair) {
		i := Must(p.Get(t.Context(), fmt.Sprint("k", n)))
		r.Actor, r.Reason, r.Revision = "ops", "test", i.Revision
		Must(l.Repair(t.Context(), i.ID, r))
	}

	Check(t, p.Cancel(t.Context(), fmt.Sprint("k", n[0]), "changed their mind"))
	repair(n[1], orchestrator.Repair{Action: orchestrator.ActionPause})
	Check(t, p.Signal(t.Context(), fmt.Sprint("k", n[2]), steps.NewSignal[int]("unheard").With("1", 1)))
	l.Exec(`UPDATE {s}.process_instance SET lease_token = md5('another')::uuid, next_attempt_at = now() WHERE business_key = $1`, fmt.Sprint("k", n[3]))
	inBatch.Open()
	l.AwaitInstances(19, `finished_at IS NOT NULL`)
	repair(n[1], orchestrator.Repair{Action: orchestrator.ActionResume})

	l.outcome()
	Equal(t, "postings", Value[string](l, `SELECT count(*) || ' ' || count(DISTINCT key) FROM {s}.posting`), "19 19")
	Equal(t, "done", l.CountInstances(`status = 'DONE' AND jsonb_array_length(payload->'items') = 1`), 19)
}

func TestABatchWhoseCommitIsNotConfirmedTakesEffectOnce(t *testing.T) {
	t.Parallel()
	var arrived Notes[int]
	l := newLedger(t, orchestrator.Config{})
	config := arrivals(&arrived)
	config.TxConcurrency = 1
	var proxy *pgproxy.Proxy
	l.Rig, proxy = l.Proxied(config)
	l.gather(Define(l, l.step(100, func(context.Context, []*order) error { return nil })), 20, &arrived)
	proxy.DropNextCommitReplyAfter("posting")
	l.first.Open()

	Equal(t, "outcome", l.outcome(), "20 DONE 1 1")
	Equal(t, "replies lost", proxy.DroppedCommitReplies(), 1)
}

func TestABatchStepKeepsItsLimitAndItsVersion(t *testing.T) {
	t.Parallel()
	l := newLedger(t, orchestrator.Config{})
	l.first.Open()
	limit := steps.Limit{Name: "ledger", AtOnce: 3}
	p := Define(l, l.step(100, func(context.Context, []*order) error { return nil }).Limit(limit))
	for i := range 20 {
		Must(p.Start(t.Context(), fmt.Sprint("k", i), order{N: i}))
	}
	l.StartWorker()
	Equal(t, "outcome", l.outcome(), "20 DONE 1 1")
	Equal(t, "within the limit", slices.Max(l.sizes.All()) <= 3, true)

	single := func(context.Context, *sqlx.Tx, *order) error { return nil }
	Define(l.Replica(orchestrator.Config{}), steps.Tx("post", single).UndoTx(single).Retry(steps.Interval{Attempts: 2, Every: time.Millisecond}).Limit(limit))
	Equal(t, "versions", Value[int](l, `SELECT count(*) FROM {s}.process_definition`), 1)
}

func TestABatchThatHangsIsAbandoned(t *testing.T) {
	t.Parallel()
	l := newLedger(t, orchestrator.Config{})
	p := Define(l, l.step(1, func(context.Context, []*order) error { return nil }).Timeout(10*time.Millisecond).Retry(steps.Interval{Attempts: 1, Every: time.Hour}))
	Must(p.Start(t.Context(), "k", order{}))
	l.StartWorker()
	Mentions(t, Reach(t, p, "k", orchestrator.StatusFailed).LastError, "timed out after 10ms")
	l.first.Open()
	Equal(t, "outcome", l.outcome(), "1 FAILED 0 0")
}
