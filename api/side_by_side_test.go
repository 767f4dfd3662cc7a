package api

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

const firstRelease = "2738c9a"

// buildReplicas compiles testdata/replica with the first release, and with this one.
func buildReplicas(t testing.TB) (old, current string) {
	dir := t.TempDir()
	run := func(in string, args ...string) {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = in
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args, err, out)
		}
	}
	if exec.CommandContext(t.Context(), "git", "cat-file", "-e", firstRelease).Run() != nil {
		t.Skip("this needs a clone with the commit " + firstRelease)
	}
	old, current = filepath.Join(dir, "old"), filepath.Join(dir, "current")
	run("..", "git", "archive", "-o", filepath.Join(dir, "source.tar"), firstRelease)
	run(dir, "tar", "-xf", "source.tar")
	check(t, os.CopyFS(filepath.Join(dir, "replica"), os.DirFS("testdata/replica")))
	run(dir, "go", "build", "-buildvcs=false", "-o", old, "./replica")
	run(".", "go", "build", "-buildvcs=false", "-o", current, "./testdata/replica")
	return old, current
}

// replica is a running copy of testdata/replica.
type replica struct {
	in   io.Writer
	out  *bufio.Reader
	stop func()
}

func launch(t testing.TB, binary string, args ...string) replica {
	cmd := exec.CommandContext(t.Context(), binary, append([]string{filepath.Base(binary)}, args...)...)
	cmd.Stderr = t.Output()
	in, out := enginetest.Must(cmd.StdinPipe()), bufio.NewReader(enginetest.Must(cmd.StdoutPipe()))
	check(t, cmd.Start())
	_, err := out.ReadString('\n')
	check(t, err)
	stop := sync.OnceFunc(func() { _, _ = in.Close(), cmd.Wait() })
	t.Cleanup(stop)
	return replica{in, out, stop}
}

func startReplica(t *testing.T, binary, schema string) (stop func()) {
	return launch(t, binary, pgtest.URL(t), schema).stop
}

func TestTheFirstReleaseRunsBesideThisOne(t *testing.T) {
	type order struct {
		Key    string
		Reject bool
	}
	old, current := buildReplicas(t)
	ctx, db := t.Context(), pgtest.Open(t)
	schema := pgtest.Schema(t, db)
	check(t, migrations.Up(ctx, db, migrations.Config{Schema: schema}))
	must(db.ExecContext(ctx, `CREATE TABLE `+schema+`.ledger (key text, step text, amount int, replica text)`))(t)
	engine := must(orchestrator.New(db, orchestrator.Config{Schema: schema}))(t)
	orders, payouts, signal := orchestrator.Open[order](engine, "order"), orchestrator.Open[order](engine, "payout"), steps.NewSignal[int]("go").With("", 1)
	value := func(query string) (s string) {
		check(t, db.QueryRowContext(ctx, fmt.Sprintf(query, schema)).Scan(&s))
		return s
	}
	want := func(query, want string) {
		t.Helper()
		if got := value(query); got != want {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
	await := func(what, condition string) {
		pgtest.Eventually(t, what, func() bool {
			return value(`SELECT NOT EXISTS (SELECT FROM %s.process_instance WHERE `+condition+`)`) == "true"
		})
	}
	// Of three orders, one is finished, one rejected and one cancelled.
	begin := func(group string, n int) {
		for i := range n {
			key := fmt.Sprint(group, i)
			must(orders.Start(ctx, key, order{key, i%3 == 1}))(t)
		}
		await(group+" wait", `finished_at IS NULL AND current_step <> 'wait'`)
	}
	finish := func(group string, n int) {
		for i := range n {
			if key := fmt.Sprint(group, i); i%3 == 2 {
				check(t, orders.Cancel(ctx, key, "no longer wanted"))
			} else {
				check(t, orders.Signal(ctx, key, signal))
			}
		}
		await(group+" end", `finished_at IS NULL AND process = 'order' AND business_key LIKE '`+group+`%%'`)
	}

	stopOld := startReplica(t, old, schema)
	begin("old then new ", 3)
	stopCurrent := startReplica(t, current, schema)
	begin("both ", 150)
	finish("both ", 150)
	stopOld()
	finish("old then new ", 3)
	begin("new then old ", 3)
	must(payouts.Start(ctx, "payout", order{Key: "payout"}))(t)
	await("the payout waits", `finished_at IS NULL AND current_step <> 'wait'`)
	stopCurrent()

	// Only this release knows that the payout's child has passed a point of no return.
	want(`SELECT string_agg(business_key, ',') FROM %s.process_instance WHERE finished_at IS NULL AND state_format > 1`, "payout")
	const payoutRow = `SELECT version || ' ' || status FROM %s.process_instance WHERE business_key = 'payout'`
	check(t, payouts.Cancel(ctx, "payout", "too late"))
	before := value(payoutRow)
	stopOld = startReplica(t, old, schema)
	finish("new then old ", 3)
	stopOld()
	want(payoutRow, before)
	startReplica(t, current, schema)
	await("the payout parks", `business_key = 'payout' AND status <> 'FAILED'`)

	want(`SELECT max(version) FROM %s.process_definition`, "1")
	want(`SELECT string_agg(DISTINCT replica, ',') FROM %s.ledger WHERE key LIKE 'both%%'`, "current,old")
	want(`SELECT string_agg(concat_ws(' ', status, steps, standing, n), ', ' ORDER BY status) FROM (
		SELECT status, steps, standing, count(*) AS n FROM (SELECT key, count(*) AS steps, sum(amount) AS standing FROM %[1]s.ledger GROUP BY key) l
		JOIN %[1]s.process_instance ON business_key = key GROUP BY 1, 2, 3) outcomes`,
		"CANCELLED 4 0 52, COMPENSATED 6 0 52, DONE 3 3 52, FAILED 2 2 1")
}

func TestTheFirstReleaseLeavesTenantsQueuesAndEncryptedRowsAlone(t *testing.T) {
	type order struct{ Key string }
	old, _ := buildReplicas(t)
	r, ctx := enginetest.NewRig(t, orchestrator.Config{}), t.Context()
	keyed := r.Replica(orchestrator.Config{Keys: encryption.Local{encryption.NewKey("k1")}})
	startReplica(t, old, r.Schema)
	plain := orchestrator.Open[order](r.Engine, "order")
	signal := steps.NewSignal[int]("go").With("same id", 1)
	r.Exec(`CREATE TABLE {s}.ledger (key text, step text, amount int, replica text)`)
	for key, p := range map[string]*orchestrator.Process[order]{"1001": plain.ForTenant("acme"), "1002": orchestrator.Open[order](keyed.Engine, "order")} {
		must(p.Start(ctx, key, order{"new"}))(t)
		check(t, p.Signal(ctx, key, signal))
		check(t, p.SetSchedule(ctx, orchestrator.Schedule[order]{Name: "often " + key, Cron: "@every 1s"}))
	}
	must(plain.StartWith(ctx, orchestrator.Request[order]{BusinessKey: "1003", Queue: "q", Payload: order{"new"}}))(t)
	must(plain.Start(ctx, "1001", order{"old"}))(t)
	check(t, plain.Signal(ctx, "1001", signal))
	must(plain.Await(ctx, "1001"))(t)
	r.AwaitSQL(`(SELECT bool_and(note LIKE 'cannot start%') AND count(note) = 2 FROM {s}.process_schedule)`)

	enginetest.Equal(t, "untouched", r.CountInstances("state_format = 2 AND version = 1"), 3)
	enginetest.Equal(t, "roots", r.CountInstances("parent_id IS NULL"), 4)
	enginetest.Equal(t, "messages that wait", enginetest.Value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE delivered_at IS NULL`), 3)
	enginetest.Equal(t, "what ran", enginetest.Value[string](r, `SELECT string_agg(DISTINCT key, ',') FROM {s}.ledger`), "old")
}
