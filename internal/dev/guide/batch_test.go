package guide_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

type Entry struct {
	Cents  int
	Posted bool
}

func insertPostings(_ context.Context, _ *sqlx.Tx, entries []*Entry) error {
	for _, e := range entries {
		e.Posted = true
	}
	return nil
}

func deletePosting(_ context.Context, _ *sqlx.Tx, e *Entry) error { e.Posted = false; return nil }

var post = steps.TxBatch("post", 500, func(ctx context.Context, tx *sqlx.Tx, entries []*Entry) error {
	refused := steps.ItemErrors{}
	for i, e := range entries {
		if e.Cents == 0 {
			refused[i] = steps.Reject("nothing to post")
		}
	}
	if len(refused) > 0 {
		return refused // these are rejected, and the others run again without them
	}
	return insertPostings(ctx, tx, entries)
}).UndoTx(deletePosting)

func TestBatch(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, openDB(t), orchestratortest.Config{})
	p := orchestratortest.Register(kit, steps.Define("ledger", post, steps.If("too much", func(e *Entry) bool { return e.Cents > 100 }, steps.Fail[Entry]("no"))))
	kit.CrashAfter("post")
	for cents, want := range map[int]string{0: "COMPENSATED false", 1: "DONE true", 101: "COMPENSATED false"} {
		p.Start(fmt.Sprint(cents), Entry{Cents: cents})
		if got := p.Get(fmt.Sprint(cents)); fmt.Sprint(got.Status, " ", got.Payload.Posted) != want {
			t.Errorf("%d cents: %s %+v, want %s", cents, got.Status, got.Payload, want)
		}
	}
}
