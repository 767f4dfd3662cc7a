package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestBooksBalanceWhateverFails(t *testing.T) {
	t.Parallel()
	orchestratortest.Explore(t, pgtest.Open(t), orchestratortest.Config{}, func(t *testing.T, _ *orchestratortest.Kit) orchestratortest.Saga[Batch] {
		bank := NewBank()
		return orchestratortest.Saga[Batch]{Definition: Payouts(bank), Payload: sellers(3), Check: func(ending orchestratortest.Ending[Batch]) {
			want := orchestrator.StatusDone
			if strings.Contains(t.Name(), "cancel") {
				want = orchestrator.StatusCancelled
			}
			if err := checkBooks(bank, ending.Payload.PaidCents); err != nil || ending.Status != want || (ending.Payload.PaidCents == 0) != (want != orchestrator.StatusDone) {
				t.Errorf("%s, with %+v: %v", ending.Status, ending.Payload, err)
			}
		}}
	})
}

func TestCancelTakesBackWhatWasSent(t *testing.T) {
	t.Parallel()
	kit, bank := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{}), NewBank()
	batches := orchestratortest.Register(kit, Payouts(bank))
	kit.FailAfter("transfer", 1, errors.New("the reply was lost"))
	batches.Start("b", sellers(4))
	if sent := -bank.Balance(treasury); sent != 1000+1002+1003 {
		t.Fatalf("sent %d cents", sent)
	}
	batches.Cancel("b", "wrong file")
	batches.WantStatus("b", orchestrator.StatusCancelled)
	if err := checkBooks(bank, 0); err != nil {
		t.Error(err)
	}
}

func TestProgram(t *testing.T) {
	t.Parallel()
	db, out := pgtest.Open(t), new(strings.Builder)
	if err := run(t.Context(), db, pgtest.Schema(t, db), sellers(20), out); err != nil || !strings.Contains(out.String(), "paid 19 of 20") {
		t.Errorf("%v\n%s", err, out)
	}
}
