package orchestratortest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

const day = 24 * time.Hour

func newKit(t testing.TB) *orchestratortest.Kit {
	return orchestratortest.New(t, openDB(t), orchestratortest.Config{})
}

func dailyForAMonth(kit *orchestratortest.Kit, seen *[]time.Time) steps.Definition[Order] {
	return steps.Define("daily", steps.Loop("again",
		steps.Sleep[Order]("night", day),
		steps.Call("look", func(_ context.Context, o *Order) error {
			*seen, o.Total = append(*seen, kit.Now()), o.Total+1
			return nil
		}),
	).While(func(o *Order) bool { return o.Total < 30 }))
}

func TestAdvanceStopsAtEachTimer(t *testing.T) {
	t.Parallel()
	start := time.Date(2024, time.February, 28, 9, 0, 0, 0, time.UTC)
	kit := orchestratortest.New(t, openDB(t), orchestratortest.Config{Start: start})
	var seen []time.Time
	p := orchestratortest.Register(kit, dailyForAMonth(kit, &seen))
	p.Start("a", Order{})
	kit.Advance(3*day - time.Microsecond)
	if want := []time.Time{start.Add(day), start.Add(2 * day)}; !slices.Equal(seen, want) {
		t.Fatalf("ran at %v, want %v", seen, want)
	}
	if done := p.Finish("a"); !done.FinishedAt.Equal(start.Add(30*day)) || len(seen) != 30 {
		t.Errorf("finished at %v after %d passes", done.FinishedAt, len(seen))
	}
}

func BenchmarkThirtyDays(b *testing.B) {
	db := openDB(b)
	for b.Loop() {
		kit := orchestratortest.New(b, db, orchestratortest.Config{})
		p := orchestratortest.Register(kit, dailyForAMonth(kit, new([]time.Time)))
		p.Start("a", Order{})
		kit.Advance(30 * day)
		p.WantStatus("a", orchestrator.StatusDone)
	}
}

func TestCrashTakesNoTimeAndRollsBackTx(t *testing.T) {
	t.Parallel()
	db := openDB(t)
	kit := orchestratortest.New(t, db, orchestratortest.Config{})
	table, start, rows := kit.Schema()+".effect", kit.Now(), 0
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Tx("create", func(ctx context.Context, tx *sqlx.Tx, _ *Order) error {
			_, err := tx.ExecContext(ctx, "CREATE TABLE "+table+" AS SELECT 1 AS n")
			return err
		}),
		steps.Tx("count", func(ctx context.Context, tx *sqlx.Tx, _ *Order) error {
			return tx.GetContext(ctx, &rows, "SELECT count(*) FROM "+table)
		}),
	).Deadline(time.Second))
	kit.CrashBefore("create")
	kit.CrashAfter("create")
	kit.CrashAfter("create")
	p.Start("a", Order{})
	p.WantPath("a", "create: LOST", "create: LOST", "create: LOST", "create", "count")
	if rows != 1 || !kit.Now().Equal(start) {
		t.Errorf("%d rows at %v", rows, kit.Now())
	}
}

func TestCrashTakesTheOtherBranchesWithIt(t *testing.T) {
	t.Parallel()
	kit := newKit(t)
	began, runs := make(chan struct{}), 0
	p := orchestratortest.Register(kit, steps.Define("p", steps.Parallel("both",
		steps.Call("slow", func(ctx context.Context, _ *Order) error {
			if runs++; runs == 1 {
				close(began)
				<-ctx.Done()
			}
			return ctx.Err()
		}),
		steps.Call("fatal", func(context.Context, *Order) error { <-began; return nil }),
	)))
	kit.CrashAfter("fatal")
	p.Start("a", Order{})
	p.WantStatus("a", orchestrator.StatusDone)
	if path := p.Path("a"); runs != 2 || !slices.Equal(path[:2], []string{"slow: LOST", "fatal: LOST"}) {
		t.Errorf("%d runs, path %q", runs, path)
	}
}

func TestLostReplyIsUndone(t *testing.T) {
	t.Parallel()
	kit, bank := newKit(t), Bank{}
	p := orchestratortest.Register(kit, Checkout(bank))
	kit.FailAfter("charge", 1, errors.New("connection reset"))
	if p.Start("a", Order{Total: 5}); len(bank) != 1 {
		t.Fatalf("charges: %v", bank)
	}
	if ended := p.Cancel("a", "changed my mind"); ended.Status != orchestrator.StatusCancelled || len(bank) != 0 {
		t.Errorf("%s with charges %v", ended.Status, bank)
	}
}

func TestExploreTriesEveryStepAndUndo(t *testing.T) {
	t.Parallel()
	var got []string
	orchestratortest.Explore(t, openDB(t), orchestratortest.Config{}, func(t *testing.T, _ *orchestratortest.Kit) orchestratortest.Saga[Order] {
		bank := Bank{}
		return orchestratortest.Saga[Order]{
			Definition: Checkout(bank).Deadline(1000 * time.Hour),
			Play:       func(p *orchestratortest.Process[Order], key string) { p.Signal(key, PickedUp.With("", struct{}{})) },
			Check: func(e orchestratortest.Ending[Order]) {
				if lost := slices.Contains(e.Path, e.Crashed+": LOST"); lost != (e.Crashed != "") || (len(bank) == 1) != (e.Rejected+e.Interrupted == "") {
					t.Errorf("path %q with charges %v", e.Path, bank)
				}
				_, name, _ := strings.Cut(t.Name(), "/")
				got = append(got, name+" "+string(e.Status))
			},
		}
	})
	if want := []string{
		"no_fault DONE",
		"crash_before_charge DONE", "crash_after_charge DONE", "reject_charge COMPENSATED",
		"crash_before_send_receipt DONE", "crash_after_send_receipt DONE", "reject_send_receipt COMPENSATED",
		"reject_send_receipt_and_crash_before_charge_(undo) COMPENSATED", "reject_send_receipt_and_crash_after_charge_(undo) COMPENSATED",
		"cancel_at_charge CANCELLED", "pass_(process):_deadline_at_charge COMPENSATED",
		"cancel_at_pickup CANCELLED", "pass_(process):_deadline_at_pickup COMPENSATED", "pass_pickup:_timeout_at_pickup COMPENSATED",
		"cancel_at_send_receipt CANCELLED", "pass_(process):_deadline_at_send_receipt COMPENSATED",
	}; !slices.Equal(got, want) {
		t.Errorf("ran:\n%s", strings.Join(got, "\n"))
	}
}

func TestMistakesFailTheTest(t *testing.T) {
	t.Parallel()
	type process = orchestratortest.Process[Order]
	for want, mistake := range map[string]func(*orchestratortest.Kit, *process){
		`step "chrage" never happened`:  func(k *orchestratortest.Kit, _ *process) { k.CrashAfter("chrage") },
		"needs an error":                func(k *orchestratortest.Kit, _ *process) { k.Fail("charge", 1, nil) },
		"cannot go back":                func(k *orchestratortest.Kit, _ *process) { k.Advance(-time.Second) },
		"got: charge\nwant: pay → ship": func(_ *orchestratortest.Kit, p *process) { p.WantPath("a", "pay", "ship") },
		"is WAITING, want DONE":         func(_ *orchestratortest.Kit, p *process) { p.WantStatus("a", orchestrator.StatusDone) },
		`lacks call "send receipt"`: func(k *orchestratortest.Kit, _ *process) {
			k.Deploy()
			orchestratortest.Register(k, steps.Define("checkout", steps.Call("charge", sendMail).Undo(sendMail)))
			k.Advance(30 * day)
		},
	} {
		got := failuresOf(func(t testing.TB) {
			kit := newKit(t)
			p := orchestratortest.Register(kit, Checkout(Bank{}))
			p.Start("a", Order{})
			mistake(kit, p)
		})
		if !strings.Contains(got, want) {
			t.Errorf("failed with %q, want %q", got, want)
		}
	}
}

func TestKitDropsItsOwnSchemaOnly(t *testing.T) {
	t.Parallel()
	db := openDB(t)
	var schema string
	if got := failuresOf(func(t testing.TB) {
		schema = orchestratortest.New(t, db, orchestratortest.Config{}).Schema()
		orchestratortest.New(t, db, orchestratortest.Config{Engine: orchestrator.Config{Schema: schema}})
	}); !strings.Contains(got, "leave it empty") {
		t.Errorf("failed with %q", got)
	}
	tx := sqlx.NewDb(db, "postgres").MustBegin()
	defer tx.Rollback()
	var gone bool
	if err := tx.Get(&gone, "SELECT to_regnamespace($1) IS NULL", schema); err != nil || !gone {
		t.Errorf("schema gone: %v, %v", gone, err)
	}
}
