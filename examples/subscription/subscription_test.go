package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const day = 24 * time.Hour

var began = time.Date(2030, time.January, 31, 9, 0, 0, 0, time.UTC)

func newBilling(kit *orchestratortest.Kit, mail *[]string) *Billing {
	return &Billing{Bank: new(Bank), Grace: 3 * day, BillingDate: monthly, Mail: func(_, text string) {
		*mail = append(*mail, kit.Now().Format("Jan 2: ")+text)
	}}
}

func TestBillsOnceAMonthForAYear(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{Start: began})
	billing := newBilling(kit, new([]string))
	p := orchestratortest.Register(kit, billing.Definition())
	p.Start("s", Subscription{Card: "good", Cents: 900, Began: began})

	kit.Advance(30 * day)
	if second := p.Get("s"); second.CreatedAt.Format("Jan 2") != "Feb 28" {
		t.Errorf("the second bill came on %v", second.CreatedAt)
	}
	kit.AdvanceTo(began.AddDate(1, 0, -1))
	p.Signal("s", Unsubscribed.With("", struct{}{}))
	kit.Advance(100 * day)
	if ended := p.WantStatus("s", orchestrator.StatusDone); ended.Generation != 12 || billing.Bank.Taken() != 12*900 {
		t.Errorf("%d periods, %d cents", ended.Generation, billing.Bank.Taken())
	}
}

func TestSuspendsAfterThreeDeclines(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{Start: began})
	var mail []string
	p := orchestratortest.Register(kit, newBilling(kit, &mail).Definition())
	p.Start("s", Subscription{Card: "good", Cents: 900, Began: began})
	p.Signal("s", CardUpdated.With("", expiredCard))

	if ended := p.Finish("s"); ended.Reason != "unpaid" || !slices.Equal(mail, []string{
		"Feb 28: your card was declined (1 of 3)", "Mar 3: your card was declined (2 of 3)",
		"Mar 6: your card was declined (3 of 3)", "Mar 6: your account is suspended",
	}) {
		t.Errorf("ended as %q with mail %q", ended.Reason, mail)
	}
}

func TestNewCardIsChargedOnceDespiteACrash(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{Start: began})
	billing := newBilling(kit, new([]string))
	p := orchestratortest.Register(kit, billing.Definition())
	p.Start("s", Subscription{Card: expiredCard, Cents: 900, Began: began})
	kit.CrashAfter("charge")
	p.Signal("s", CardUpdated.With("", "new"))

	p.WantPath("s", "charge: REJECTED", "send reminder", "out of patience: no", "grace: card updated", "still unpaid: yes",
		"charge: LOST", "charge", "still unpaid: no")
	if billing.Bank.Taken() != 900 {
		t.Errorf("took %d cents", billing.Bank.Taken())
	}
}

func TestProgram(t *testing.T) {
	t.Parallel()
	db, out := pgtest.Open(t), new(strings.Builder)
	if err := run(t.Context(), db, pgtest.Schema(t, db), out); err != nil || !strings.Contains(out.String(), "customer-2 ended in month 1: unpaid") {
		t.Errorf("%v\n%s", err, out)
	}
}
