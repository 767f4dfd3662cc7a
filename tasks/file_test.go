package tasks_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
	"github.com/steptable/steptable/tasks"
)

type evidence struct {
	Payslip steps.File   `json:"payslip" max:"10" accept:".pdf,.png"`
	Others  []steps.File `json:"others"`
}

func TestFiles(t *testing.T) {
	t.Parallel()
	var given evidence
	r := newRig(t, steps.Task("submit", func(_ *loan, a steps.Answer[evidence]) error {
		given = a.Result
		return nil
	}).Users("ana"), approval("approve").Users("bo"), approval("pay").Users("cy").Show("amount"))
	ana, bo, submit := r.desk("ana"), r.desk("bo"), r.start("k", "submit")
	upload := func(name, content string) steps.File {
		return Must(ana.Upload(r.ctx, submit, name, []byte(content)))
	}
	_, err := bo.Upload(r.ctx, submit, "a.pdf", []byte("x"))
	ErrorIs(t, err, tasks.ErrNotAllowed)
	_, err = ana.Upload(r.ctx, submit, "a.pdf", nil)
	ErrorIs(t, err, orchestrator.ErrInvalid)

	large, foreign := upload("a.pdf", "01234567890"), Must(bo.UploadAhead(r.ctx, "b.pdf", []byte("x")))
	large.Size = 1
	for problem, file := range map[string]steps.File{"10 bytes at most": large, ".pdf or .png": upload("a.pdf.exe", "x"), "has been uploaded": foreign, "needs a file": {}} {
		misfit, _ := errors.AsType[*tasks.FormError](ana.Complete(r.ctx, submit, evidence{Payslip: file}))
		if misfit == nil || !strings.Contains(misfit.Fields["payslip"], problem) {
			t.Errorf("want %q, got %v", problem, misfit)
		}
	}
	payslip, unused := upload(`C:\me\Ма`+"\u202e"+`рт.PDF`, "\x00\xff%PDF"), upload("unused.txt", "x")
	Check(t, ana.Complete(r.ctx, submit, evidence{steps.File{ID: payslip.ID, Name: "forged"}, []steps.File{upload("b", "b")}}))
	approve := r.open("k", "approve")
	Equal(t, "the file in the answer", given.Payslip, steps.File{ID: payslip.ID, Name: "Март.PDF", Size: 6})
	Equal(t, "the content", string(Must(bo.File(r.ctx, approve, payslip.ID)).Bytes), "\x00\xff%PDF")
	Equal(t, "the content for a step", string(Must(tasks.ReadFile(r.ctx, r.Engine, given.Others[0])).Bytes), "b")
	_, err = bo.File(r.ctx, approve, unused.ID)
	ErrorIs(t, err, orchestrator.ErrNotFound)
	Check(t, bo.Complete(r.ctx, approve, nil))
	pay := r.open("k", "pay")
	_, err = r.desk("cy").File(r.ctx, pay, payslip.ID)
	ErrorIs(t, err, orchestrator.ErrNotFound)

	instance := Must(r.process.Get(r.ctx, "k")).ID
	ErrorIs(t, ana.Attach(r.ctx, instance, foreign), orchestrator.ErrNotFound)
	Check(t, ana.Attach(r.ctx, instance, Must(ana.UploadAhead(r.ctx, "ahead.txt", []byte("x")))))
	Check(t, r.desk("cy").Complete(r.ctx, pay, nil))
	r.reach("k", "DONE", "bo: cy:")

	// Retention archives and deletes the instance's files, and the sweeper those that no instance took.
	archived := 0
	r.Advance(48 * time.Hour)
	Must(r.Replica(orchestrator.Config{Sweeper: sweeper.Config{Retention: time.Hour, Archive: func(_ context.Context, all []sweeper.Archived) error {
		archived += len(all[0].Files)
		return nil
	}}}).Sweeper().Sweep(r.ctx))
	Equal(t, "the files archived", archived, 6)
	Equal(t, "the files left", Value[int](r, `SELECT count(*) FROM {s}.process_task_file`), 0)
}
