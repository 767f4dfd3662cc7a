package main

import (
	"context"
	"fmt"
	"time"

	"github.com/steptable/steptable/steps"
)

const (
	// Up to smallSum, a good score is enough. From largeSum, it takes two of the board.
	smallSum  = 10_000
	largeSum  = 50_000
	goodScore = 700
	threeDays = 72 * time.Hour
)

// Loan is the payload.
type Loan struct {
	Applicant string `json:"applicant"`
	Amount    int    `json:"amount,omitempty"`
	Months    int    `json:"months,omitempty"`
	Purpose   string `json:"purpose,omitempty"`
	Account   string `json:"account"`
	Score     int    `json:"credit_score,omitempty"`
	Security  string `json:"security_check,omitempty"`
	// Rework is what the underwriter wants changed.
	Rework string `json:"to_rework,omitempty"`
}

// Application, Assessment and Signature are results of tasks, and so also their forms.
type Application struct {
	Amount  int         `json:"amount" title:"Amount in euros" min:"500" max:"500000" help:"Above 10,000 an underwriter decides; from 50,000, two of the board too."`
	Months  int         `json:"months" title:"Term in months" enum:"12,24,36,60"`
	Purpose string      `json:"purpose" max:"120"`
	Payslip *steps.File `json:"payslip" accept:".pdf,.png,.jpg"`
}

type Assessment struct {
	Decision string `json:"decision" enum:"approve,rework,refuse"`
	Note     string `json:"note,omitempty" max:"1000" help:"For rework, say what the clerk should change."`
}

type Signature struct {
	Note string `json:"note,omitempty" max:"1000" help:"Completing approves the loan. To refuse it, choose Reject."`
}

func (b *bank) process() steps.Definition[Loan] {
	return steps.Define("loan",
		steps.Loop("needs rework",
			steps.Task("prepare application", prepare).Groups("branch").Summary("applicant", "amount").Due(24*time.Hour),
			steps.Parallel[Loan]("checks",
				steps.Call("credit scoring", b.score).Retry(steps.Interval{Every: time.Hour, Attempts: 24}),
				steps.Call("security check", b.checkSecurity),
			),
			steps.Task("pre-approval", assess).TryFirst(preApprove).Groups("credit").NotBy("prepare application").
				Summary("applicant", "amount", "credit_score").Due(48*time.Hour).
				Remind(threeDays, steps.Call("remind the underwriters", b.remind)),
		).While(func(l *Loan) bool { return l.Rework != "" }),

		steps.Tx("reserve funds", b.reserve).UndoTx(b.release),
		steps.If("large sum", func(l *Loan) bool { return l.Amount >= largeSum },
			steps.Task("board approval", func(*Loan, steps.Answer[Signature]) error { return nil }).Groups("board").Need(2).
				NotBy("prepare application", "pre-approval").Summary("applicant", "amount").Due(5*24*time.Hour).
				Remind(threeDays, steps.Call("remind the board", b.remind)),
		),
		steps.Call("post the contract", b.postContract),
		steps.Confirm[Loan]("receive signed contract").AtStation("signed contracts").Groups("mailroom").Show("applicant"),
		steps.Tx("pay out", b.payOut).PointOfNoReturn(),
	).StuckAfter(25 * time.Hour)
}

func prepare(l *Loan, a steps.Answer[Application]) error {
	l.Amount, l.Months, l.Purpose, l.Rework = a.Result.Amount, a.Result.Months, a.Result.Purpose, ""
	return nil
}

// preApprove passes the easy cases, and leaves the rest to an underwriter.
func preApprove(_ context.Context, l *Loan) error {
	switch {
	case l.Amount > smallSum:
		return steps.Decline(fmt.Sprintf("%d euros is above the automatic limit of %d.", l.Amount, smallSum))
	case l.Score < goodScore:
		return steps.Decline(fmt.Sprintf("The credit score is %d, and automatic approval needs %d.", l.Score, goodScore))
	}
	return nil
}

func assess(l *Loan, a steps.Answer[Assessment]) error {
	switch a.Result.Decision {
	case "refuse":
		return steps.Reject("refused")
	case "rework":
		l.Rework = a.Result.Note + " (asked by " + a.By + ")"
	}
	return nil
}
