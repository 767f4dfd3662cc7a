package orchestrator_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// These tests are about the server that has the rows: on Citus a worker node, and otherwise the only one.

// fromNode has Citus evaluate a select list on the schema's node.
const fromNode = ` FROM {s}.process_schema LIMIT 1`

func TestSettingsAndAdvisoryLocksHoldWhereTheRowsAre(t *testing.T) {
	t.Parallel()
	r := NewRig(t, orchestrator.Config{})
	const settings = `SELECT concat_ws(' ', current_setting('statement_timeout'), current_setting('lock_timeout'), current_setting('enable_seqscan'),
		current_setting('idle_in_transaction_session_timeout') <> '0')` + fromNode
	for mode, want := range map[pg.Mode]string{pg.Write: "30s 2s off t", pg.Read: "30s 2s on t", pg.ReadByIndex: "30s 2s off t"} {
		Equal(t, "settings", Must(store.InTx(t.Context(), r.Store(), mode, func(tx *store.Tx) (string, error) { return pg.Value[string](tx, settings) })), want)
	}

	got, err := store.InTx(t.Context(), r.Store(), pg.Write, func(tx *store.Tx) (string, error) {
		_, err := tx.Exec(`SET LOCAL lock_timeout = '100ms'`)
		if err = errors.Join(err, tx.Lock(r.Schema)); err != nil {
			return "", err
		}
		free := Value[bool](r, `SELECT pg_try_advisory_xact_lock(hashtextextended('{s}', 0))`+fromNode)
		now, err := pg.Value[string](tx, settings)
		return fmt.Sprint(now, ", free: ", free), err
	})
	Check(t, err)
	Equal(t, "after a setting and a lock", got, "30s 100ms off t, free: false")
	Equal(t, "the host's lock timeout", Value[string](r, `SELECT current_setting('lock_timeout')`+fromNode), "0")
}

func TestAFrozenClientLosesItsRowLocks(t *testing.T) {
	t.Parallel()
	r := NewRig(t, orchestrator.Config{})
	r.Exec(`INSERT INTO {s}.process_subscriber VALUES ('row')`)
	impatient := Must(store.New(pgtest.Open(t), store.Options{Options: pg.Options{Schema: r.Schema, IdleTxTimeout: 2 * time.Second}}))
	const free = `SELECT count(*) = 1 FROM (SELECT FROM {s}.process_subscriber FOR UPDATE SKIP LOCKED) locked`
	locked, thaw := make(chan error, 1), make(chan struct{})
	defer close(thaw)
	go func() {
		_ = store.Do(t.Context(), impatient, pg.Write, func(tx *store.Tx) error {
			_, err := tx.Exec(`SELECT FROM {s}.process_subscriber FOR UPDATE`)
			locked <- err
			<-thaw
			return nil
		})
	}()

	Check(t, <-locked)
	pgtest.Eventually(t, "the lock's end", func() bool { return Value[bool](r, free) })
}

// elsewhere makes a table of the host's, on Citus on another node than the engine's schema.
func elsewhere(r *Rig) (table string) {
	schema := pgtest.Schema(r.T, r.DB)
	r.Exec(`CREATE SCHEMA ` + schema)
	r.Exec(`CREATE TABLE ` + schema + `.effect (key text PRIMARY KEY)`)
	table = schema + ".effect"
	if pgtest.Distribute(r.T, r.DB, schema); pgtest.OnCitus(r.T, r.DB) && nodeOf(r, table) == nodeOf(r, "{s}.process_schema") {
		Check(r.T, move(r.T.Context(), r, schema, table))
	}
	return table
}

func nodeOf(r *Rig, table string) int {
	return Value[int](r, `SELECT groupid FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = '`+table+`'::regclass`)
}

// move takes a schema to another node than the one that has this table of it.
func move(ctx context.Context, r *Rig, schema, table string) error {
	_, err := r.DB.ExecContext(ctx, fmt.Sprintf(`
		SELECT citus_schema_move('%s', nodename, nodeport, 'block_writes') FROM (SELECT * FROM pg_dist_node WHERE groupid NOT IN (0, %d) LIMIT 1) other`,
		schema, nodeOf(r, table)))
	return err
}

func TestATransactionThatSpansNodesIsAllOrNothing(t *testing.T) {
	t.Parallel()
	r := NewRig(t, orchestrator.Config{})
	table, address := elsewhere(r), pgtest.URL(t)
	if pgtest.OnCitus(t, r.DB) && !pgtest.BehindPooler() {
		// With this, Citus repeats on its nodes every message that has a SET LOCAL.
		address += map[bool]string{true: "&", false: "?"}[strings.Contains(address, "?")] + "citus.propagate_set_commands=local"
	}
	r = r.ReplicaOn(pgtest.OpenURL(t, address), orchestrator.Config{})
	blocker := r.Begin()
	defer blocker.Rollback()
	Must(blocker.Exec(`INSERT INTO ` + table + ` VALUES ('taken')`))
	insert := func(name string) steps.Action[order] {
		return steps.Tx(name, func(ctx context.Context, tx *sqlx.Tx, o *order) error {
			if _, err := tx.Exec(`INSERT INTO `+table+` VALUES ($1)`, o.Note+" "+name); err != nil {
				return err
			}
			switch o.Note {
			case "commits":
				_, _ = tx.Exec(`COMMIT`)
			case "fails":
				return errors.New("no")
			case "is stuck":
				_, err := tx.Exec(`INSERT INTO ` + table + ` VALUES ('taken')`)
				return err
			}
			return nil
		}).Retry(steps.Backoff{Attempts: 1})
	}
	p := Register(r, steps.Define("p", insert("a"), insert("b")))
	stuck := Register(r, steps.Define("stuck", insert("a").Timeout(time.Second)))
	r.StartWorker()
	inHost := func(key string, end func(*sql.Tx) error) {
		tx := r.Begin()
		Must(tx.Exec(`INSERT INTO `+table+` VALUES ($1)`, key))
		Must(p.WithTx(tx).Start(t.Context(), key, order{Note: key}))
		Check(t, end(tx))
	}

	inHost("rolled back", (*sql.Tx).Rollback)
	inHost("works", (*sql.Tx).Commit)
	Must(p.Start(t.Context(), "commits", order{Note: "commits"}))
	Must(p.Start(t.Context(), "fails", order{Note: "fails"}))
	Must(stuck.Start(t.Context(), "is stuck", order{Note: "is stuck"}))

	r.AwaitInstances(4, `status IN ('DONE', 'FAILED')`)
	Equal(t, "instances", Value[string](r, `SELECT string_agg(business_key || ' ' || status, ', ' ORDER BY business_key) FROM {s}.process_instance`),
		"commits FAILED, fails FAILED, is stuck FAILED, works DONE")
	Equal(t, "effects", Value[string](r, `SELECT string_agg(key, ', ' ORDER BY key) FROM `+table), "works, works a, works b")
	// This would wait for the stuck statement's transaction, had it not ended on the node.
	r.Exec(`INSERT INTO ` + table + ` VALUES ('is stuck a')`)
}

func TestAMoveWaitsForRowLocksAndKeepsTheOrderOfSignals(t *testing.T) {
	t.Parallel()
	pgtest.NeedCitus(t)
	r := NewRig(t, orchestrator.Config{})
	note := steps.NewSignal[string]("note")
	wait := func(name string) steps.Step[order] {
		return steps.Wait(name, steps.On(note, func(o *order, text string) { o.Note += text }))
	}
	p := Register(r, steps.Define("p", wait("a"), wait("b"), wait("c")))
	Must(p.Start(t.Context(), "k", order{}))
	Check(t, p.Signal(t.Context(), "k", note.With("1", "1")))
	host := r.Begin()
	defer host.Rollback()
	Check(t, store.Do(t.Context(), r.Store().In(host), pg.Write, func(tx *store.Tx) error {
		_, err := tx.Exec(`SELECT FROM {s}.process_instance FOR UPDATE`)
		return err
	}))

	moved := make(chan error, 1)
	go func() { moved <- move(t.Context(), r, r.Schema, "{s}.process_schema") }()
	r.AwaitSQL(`EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'advisory' AND query LIKE '%citus_schema_move(''{s}''%')`)
	Check(t, host.Commit())
	Check(t, <-moved)

	Check(t, p.Signal(t.Context(), "k", note.With("2", "2")))
	Check(t, move(t.Context(), r, r.Schema, "{s}.process_schema"))
	Check(t, p.Signal(t.Context(), "k", note.With("3", "3")))
	r.StartWorker()
	Equal(t, "signals", Must(p.Await(t.Context(), "k")).Payload.Note, "123")
	Equal(t, "ids from a node's own range", Value[int](r, `
		SELECT count(*) FROM (SELECT id FROM {s}.process_inbox UNION ALL SELECT id FROM {s}.process_step_log) ids WHERE id > 1000`), 0)
}

func TestADistributedLogIsNotPartitioned(t *testing.T) {
	t.Parallel()
	pgtest.NeedCitus(t)
	err := NewRig(t, orchestrator.Config{}).Sweeper().PartitionLog(t.Context(), time.Hour)
	ErrorIs(t, err, orchestrator.ErrRefused)
	Mentions(t, err.Error(), "Citus")
}

func TestOnCitusARoleIsToldThatItNeedsTheSequences(t *testing.T) {
	t.Parallel()
	pgtest.NeedCitus(t)
	if pgtest.BehindPooler() {
		t.Skip("the pooler knows one role")
	}
	admin := NewRig(t, orchestrator.Config{})
	admin.Exec(`CREATE ROLE {s} LOGIN`)
	t.Cleanup(func() {
		Must(admin.DB.Exec(admin.SQL(`DROP OWNED BY {s}`)))
		Must(admin.DB.Exec(admin.SQL(`DROP ROLE {s}`)))
	})
	admin.Exec(`GRANT USAGE ON SCHEMA {s} TO {s}`)
	admin.Exec(`GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {s} TO {s}`)
	address := Must(url.Parse(pgtest.URL(t)))
	address.User = url.User(admin.Schema)
	r := admin.ReplicaOn(pgtest.OpenURL(t, address.String()), orchestrator.Config{})
	p := Register(r, steps.Define("p", steps.Child("child", steps.Define("c", steps.Call("a", increment)), func(o *order) order { return *o }, func(*order, order) {})))

	_, err := p.Start(t.Context(), "k", order{})
	Mentions(t, fmt.Sprint(err), "GRANT USAGE ON ALL SEQUENCES")

	admin.Exec(`GRANT USAGE ON ALL SEQUENCES IN SCHEMA {s} TO {s}`)
	Must(p.Start(t.Context(), "k", order{}))
	r.StartWorker()
	Reach(t, p, "k", orchestrator.StatusDone)
}
