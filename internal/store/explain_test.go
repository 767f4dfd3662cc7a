package store_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	. "github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/migrations"
)

// planNode is a node of EXPLAIN's JSON.
type planNode struct {
	Type     string     `json:"Node Type"`
	Relation string     `json:"Relation Name"`
	Index    string     `json:"Index Name"`
	Cond     string     `json:"Index Cond"`
	Hit      int        `json:"Shared Hit Blocks"`
	Read     int        `json:"Shared Read Blocks"`
	Plans    []planNode `json:"Plans"`
}

func (n planNode) walk(visit func(planNode)) {
	visit(n)
	for _, child := range n.Plans {
		child.walk(visit)
	}
}

// explainer runs each statement under EXPLAIN ANALYZE, takes that back, and then runs it for real.
type explainer struct {
	*sql.Tx
	plans *[]planNode
}

func (e explainer) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := e.explain(ctx, query, args); err != nil {
		return nil, err
	}
	return e.Tx.QueryContext(ctx, query, args...)
}

func (e explainer) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := e.explain(ctx, query, args); err != nil {
		return nil, err
	}
	return e.Tx.ExecContext(ctx, query, args...)
}

func (e explainer) explain(ctx context.Context, query string, args []any) error {
	if _, err := e.Tx.ExecContext(ctx, `SAVEPOINT explained`); err != nil {
		return err
	}
	var data []byte
	if err := e.Tx.QueryRowContext(ctx, `EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) `+query, args...).Scan(&data); err != nil {
		return err
	}
	var explained []struct{ Plan planNode }
	if err := json.Unmarshal(data, &explained); err != nil {
		return err
	}
	*e.plans = append(*e.plans, explained[0].Plan)
	_, err := e.Tx.ExecContext(ctx, `ROLLBACK TO explained`)
	return err
}

type planRig struct {
	// scope confines what explain runs.
	scope tenant.Scope
	*Store
	t       *testing.T
	db      *sql.DB
	version *Version
}

func newPlanRig(t *testing.T) *planRig {
	pgtest.SkipOnCitus(t, "statements are planned anew for their values, and on another node")
	db := pgtest.Open(t)
	r := &planRig{t: t, db: db}
	schema := pgtest.Schema(t, db)
	r.check(migrations.Up(t.Context(), db, migrations.Config{Schema: schema}))
	var err error
	r.Store, err = New(db, Options{Options: pg.Options{Schema: schema}})
	r.check(err)
	r.check(r.CheckSchema(t.Context()))
	step := func(id string, next ...graph.Edge) *graph.Node {
		return &graph.Node{ID: id, Kind: graph.Call, Handler: graph.Ref{Role: graph.RoleCall, Name: id}, Next: next}
	}
	g := &graph.Graph{Process: "p", Start: "a", Nodes: []*graph.Node{step("a", graph.Edge{To: "b"}), step("b")}}
	r.check(g.Seal())
	r.version, err = InTx(t.Context(), r.Store, pg.Write, func(tx *Tx) (*Version, error) { return tx.Register(g) })
	r.check(err)
	return r
}

func (r *planRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *planRig) exec(template string, args ...any) {
	r.t.Helper()
	_, err := r.db.ExecContext(r.t.Context(), r.SQL(template), args...)
	r.check(err)
}

// explain runs f under the settings of the engine's own transactions, and returns the plans of its queries.
func explain[T any](r *planRig, f func(*Tx) (T, error)) (T, []planNode) {
	r.t.Helper()
	settings, err := InTx(r.t.Context(), r.Store, pg.Write, func(tx *Tx) (string, error) {
		return pg.Value[string](tx, `SELECT string_agg(format('SET LOCAL %s = %L', name, setting), ';') FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%'`)
	})
	r.check(err)
	tx, err := r.db.BeginTx(r.t.Context(), nil)
	r.check(err)
	defer tx.Rollback()
	_, err = tx.Exec(settings)
	r.check(err)
	var plans []planNode
	r.Clock.Freeze(machine.TimeOf(time.Now())) // so that statements are sent as they are, where they can be
	value, err := InTx(tenant.Confine(r.t.Context(), r.scope), r.In(explainer{tx, &plans}), pg.Write, f)
	r.check(err)
	r.check(tx.Commit())
	return value, plans
}

// hotPath takes n instances from start to finish, and returns each stage's plans.
func (r *planRig) hotPath(n int) map[string][]planNode {
	plans := map[string][]planNode{}
	starts := make([]Start, n)
	for i := range starts {
		starts[i] = Start{ID: NewID(), Key: NewID(), Payload: []byte(`{}`)}
	}
	_, plans["start"] = explain(r, func(tx *Tx) ([]Started, error) { return tx.Start(Origin{Version: r.version}, starts...) })
	_, plans["signal"] = explain(r, func(tx *Tx) (string, error) {
		return tx.Signal(Signal{Process: "p", Key: starts[0].Key, Name: "s", ID: "1", Body: []byte(`1`)})
	})
	_, plans["deliver"] = explain(r, func(tx *Tx) (*Write, error) { return tx.Change(starts[0].ID, Deliver) })
	_, plans["poll"] = explain(r, func(tx *Tx) (PollResult, error) { return tx.Poll([]VersionID{r.version.VersionID}) })
	claimed, claimPlans := explain(r, func(tx *Tx) ([]*Claimed, error) {
		return tx.Claim(time.Minute, Quota{Lane: Lane{VersionID: r.version.VersionID}, N: n})
	})
	if plans["claim"] = claimPlans; len(claimed) != n {
		r.t.Fatalf("claimed %d of %d", len(claimed), n)
	}
	_, plans["renew"] = explain(r, func(tx *Tx) ([]Held, error) {
		return tx.Renew(time.Minute, []Hold{{ID: claimed[0].ID, Lease: claimed[0].Lease, Extend: true}})
	})
	for _, stage := range []string{"write", "finish"} {
		writes := make([]*Write, n)
		for i := range claimed {
			instance := new(claimed[i].Instance)
			var err error
			writes[i], err = r.Plan(instance, machine.Result{AttemptID: instance.State.OpenAttempts()[0].AttemptID}, machine.Dispatch{})
			r.check(err)
			claimed[i].Instance = *writes[i].After
		}
		var stored []bool
		if stored, plans[stage] = explain(r, func(tx *Tx) ([]bool, error) { return tx.Write(writes...) }); !stored[0] {
			r.t.Fatalf("the %s was not stored", stage)
		}
	}
	return plans
}

func (r *planRig) wantIndexes(when string) {
	r.t.Helper()
	allowed := map[string]string{
		"start": "process_instance_key", "signal": "process_instance_key", "poll": "process_instance_due", "claim": "process_instance_due process_instance_pkey",
		"deliver": "process_instance_pkey", "renew": "process_instance_pkey", "write": "process_instance_pkey", "finish": "process_instance_pkey",
	}
	for _, n := range []int{1, 10} {
		for stage, plans := range r.hotPath(n) {
			for _, plan := range plans {
				plan.walk(func(node planNode) {
					if node.Relation != "process_instance" || node.Type == "ModifyTable" || node.Type == "Tid Scan" {
						return
					}
					if node.Cond == "" || !strings.Contains(allowed[stage], node.Index) {
						r.t.Errorf("%s, %s of %d: %s using %q with condition %q", when, stage, n, node.Type, node.Index, node.Cond)
					}
				})
			}
		}
	}
}

// claimCost is the buffers that polling for ten rows and claiming them touches.
func (r *planRig) claimCost() int {
	plans := r.hotPath(10)
	return plans["poll"][0].Hit + plans["poll"][0].Read + plans["claim"][0].Hit + plans["claim"][0].Read
}

func TestHotStatementsUseTheirIndexesAndIgnoreIdleRows(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	r.exec(`ALTER TABLE {s}.process_instance SET (autovacuum_enabled = false)`)
	r.wantIndexes("on a fresh table")
	r.exec(`ANALYZE {s}.process_instance`)
	r.wantIndexes("on a tiny analysed table")
	empty := r.claimCost()

	// Finished, sleeping, paused, and due on a version that nobody serves.
	r.exec(`
		INSERT INTO {s}.process_instance (id, created_at, updated_at, process, process_version, generation, priority, business_key,
			state_format, current_step, status, next_attempt_at, finished_at, state, payload)
		SELECT gen_random_uuid(), now(), now(), 'p', CASE n % 4 WHEN 3 THEN 99 ELSE 1 END, 1, 0, 'idle-' || n, 1, 'a',
			(ARRAY['DONE', 'WAITING', 'PAUSED', 'RUNNING'])[n % 4 + 1],
			CASE n % 4 WHEN 1 THEN now() + interval '1 year' WHEN 3 THEN now() - interval '1 day' END, CASE n % 4 WHEN 0 THEN now() END, '{}', '{}'
		FROM generate_series(1, 60000) n`)
	r.wantIndexes("on a large table with old statistics")
	r.exec(`ANALYZE {s}.process_instance`)
	r.wantIndexes("on a large analysed table")

	// Deeper indexes account for the difference.
	if full := r.claimCost(); full > 3*empty {
		t.Errorf("a poll and a claim touch %d buffers beside idle rows, and %d without", full, empty)
	}
}

// A foreign key's check locks the row that it refers to. Were that a shared row,
// concurrent starts would use up MultiXact space.
func TestForeignKeysReferOnlyToRowsOfOneInstance(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	targets, err := InTx(t.Context(), r.Store, pg.Read, func(tx *Tx) ([]string, error) {
		return pg.Column[string](tx, `
			SELECT DISTINCT c.relname FROM pg_constraint k JOIN pg_class c ON c.oid = k.confrelid
			WHERE k.connamespace = '{s}'::regnamespace AND c.relname NOT LIKE 'process_task%'
			  AND c.relname NOT IN ('process_decision_file', 'process_design') -- only a deployment refers to these`)
	})
	r.check(err)
	if fmt.Sprint(targets) != "[process_instance]" {
		t.Errorf("foreign keys refer to %v", targets)
	}
}
