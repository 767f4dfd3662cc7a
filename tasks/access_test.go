package tasks_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func (r *rig) edit(key, patch string) {
	r.T.Helper()
	id := Must(r.process.Get(r.ctx, key)).ID
	Must(r.Repair(r.ctx, id, orchestrator.Repair{Action: "edit", Actor: "sue", Reason: "r", Revision: orchestrator.AnyRevision, Patch: json.RawMessage(patch)}))
}

func (r *rig) sees(desk *tasks.Desk, id, want string) {
	r.T.Helper()
	var payload map[string]any
	Check(r.T, json.Unmarshal(Must(desk.Get(r.ctx, id)).Payload, &payload))
	if got := fmt.Sprint(payload); got != want {
		r.T.Errorf("the payload is %s, want %s", got, want)
	}
}

func TestAClosedTaskShowsThePayloadAsItWas(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("submit").Users("ana"), approval("approve").Users("bo").Show("amount").Timeout(time.Hour), approval("file").Users("cy"))
	ana, bo, first := r.desk("ana"), r.desk("bo"), r.start("k", "submit")
	r.edit("k", `{"amount": 200}`)
	Check(t, ana.Complete(r.ctx, first, decision{Note: "private"}))
	second := r.open("k", "approve")
	r.edit("k", `{"amount": 300, "boss": "secret"}`)
	r.sees(ana, first, "map[amount:200]")
	r.sees(ana, second, "map[amount:200]") // she reads it only for having done the one before
	r.sees(bo, second, "map[amount:300]")
	r.sees(r.supervisor(), second, "map[amount:300 boss:secret trail:[ana:private]]")
	for _, shown := range []any{Must(bo.Thread(r.ctx, second)).Events, Must(bo.List(r.ctx, tasks.Query{}))} {
		if text := string(Must(json.Marshal(shown))); strings.Contains(text, "secret") || strings.Contains(text, "private") {
			t.Errorf("bo is shown %s", text)
		}
	}
	r.Advance(time.Hour)
	r.open("k", "file")
	r.edit("k", `{"amount": 400}`)
	r.sees(bo, second, "map[amount:300]")
	Equal(t, "the summary", string(Must(ana.List(r.ctx, tasks.Query{Box: tasks.Answered})).Tasks[0].Summary[0].Value), "200")

	r.Exec(`UPDATE {s}.process_task SET state = state - 'seq'`) // as the first release stores it
	r.sees(ana, first, "map[amount:100]")
}

func TestFourEyes(t *testing.T) {
	t.Parallel()
	boss := func(l *loan) []string { return []string{l.Boss} }
	r := newRig(t, approval("review").Groups("kyc"), approval("sign").Groups("kyc").Need(2).NotBy("review").Except(boss), approval("pay").Users("dee").Except(boss))
	directory := tasks.Entries{{ID: "bo", Groups: []string{"kyc"}}, {ID: "cy", Groups: []string{"kyc"}}, {ID: "ana", Groups: []string{"kyc"}}, {ID: "out"}}
	ana, bo, cy, dee := r.desk("ana", "kyc"), r.desk("bo", "kyc").WithDirectory(directory), r.desk("cy", "kyc"), r.desk("dee", "kyc")
	review := r.start("k", "review")
	r.edit("k", `{"boss": "dee"}`)
	Check(t, ana.Complete(r.ctx, review, nil))
	sign := r.open("k", "sign")
	for _, excluded := range []*tasks.Desk{ana, dee} {
		r.inbox(excluded)
		ErrorIs(t, excluded.Complete(r.ctx, sign, nil), tasks.ErrNotAllowed)
	}
	to := func(user string) steps.Assignees { return steps.Assignees{Users: []string{user}} }
	ErrorIs(t, r.supervisor().Reassign(r.ctx, sign, "kyc", to("ana")), orchestrator.ErrRefused)
	ErrorIs(t, bo.Reassign(r.ctx, sign, "", to("out")), tasks.ErrNotAllowed)
	ErrorIs(t, bo.Reassign(r.ctx, sign, "", to("nobody")), orchestrator.ErrInvalid)
	Check(t, bo.Reassign(r.ctx, sign, "", to("cy")))
	r.inbox(bo)
	ErrorIs(t, bo.Complete(r.ctx, sign, nil), tasks.ErrNotAllowed)
	Check(t, cy.Complete(r.ctx, sign, nil))
	Check(t, r.desk("ed", "kyc").Complete(r.ctx, sign, nil))

	// With its only user excluded, a task parks instead of opening to anyone.
	if got := r.reach("k", "FAILED", "ana: cy: ed:"); !strings.Contains(got.LastError, "excludes dee") {
		t.Errorf("it is parked with %q", got.LastError)
	}
	r.edit("k", `{"boss": "flo"}`)
	Check(t, r.process.Retry(r.ctx, "k"))
	r.inbox(dee, r.open("k", "pay"))
}

func TestNotByHoldsForATaskBeside(t *testing.T) {
	t.Parallel()
	r := newRig(t, steps.Parallel("both", approval("review"), approval("sign").NotBy("review")))
	review, ana := r.start("k", "review"), r.desk("ana")
	sign := r.open("k", "sign")
	Check(t, ana.Complete(r.ctx, review, nil))
	ErrorIs(t, ana.Complete(r.ctx, sign, nil), tasks.ErrNotAllowed)

	_, err := orchestrator.Register(r.ctx, r.Engine, steps.Define("typo", approval("sign").NotBy("audit").Show("a").Summary("b")))
	Mentions(t, fmt.Sprint(err), `"audit", which is not a task`, "does not show it")
}

func TestOneThreadRunsThroughAllRounds(t *testing.T) {
	t.Parallel()
	decline := func(context.Context, *loan) error { return steps.Decline("too large") }
	r := newRig(t, approval("submit").Users("ana"), approval("check").Users("bo").TryFirst(decline), approval("approve").Users("cy"))
	ana, bo, cy, submit := r.desk("ana"), r.desk("bo"), r.desk("cy"), r.start("k", "submit")
	Check(t, ana.Complete(r.ctx, submit, decision{Note: "asked"}))
	check := r.open("k", "check")
	Check(t, ana.Nudge(r.ctx, check, "today?"))
	Equal(t, "the nudge", Must(bo.List(r.ctx, tasks.Query{})).Tasks[0].Nudged.Text, "today?")
	r.Advance(time.Second)
	Check(t, bo.Comment(r.ctx, check, strings.Repeat("я", tasks.MaxRemark)))
	Check(t, bo.Complete(r.ctx, check, decision{Note: "fine"}))
	Check(t, cy.Return(r.ctx, r.open("k", "approve"), "check", "look again"))

	check = r.open("k", "check")
	if got := Must(bo.Get(r.ctx, check)); got.Reason != "too large" || got.Returned.Text != "look again" || got.Round != 2 {
		t.Errorf("the task that came back: %+v", got.Task)
	}
	Check(t, bo.Complete(r.ctx, check, decision{Note: "better"}))
	said := func(desk *tasks.Desk, id string) (all string) {
		for _, e := range Must(desk.Thread(r.ctx, id)).Events {
			all += fmt.Sprintf("%s %s %.10s%s%s; ", e.By, e.Kind, e.Text, e.Previous, e.Result)
		}
		return strings.NewReplacer(`{"note": `, "", `{"note":`, "", "}", "").Replace(all)
	}
	const round1 = `ana ANSWERED "asked"; ana NUDGED today?; bo COMMENTED яяяяяяяяяя; bo ANSWERED "fine"; `
	Equal(t, "the last approver's thread", said(cy, r.open("k", "approve")), round1+`cy RETURNED look again; bo ANSWERED "fine""better"; `)
	Equal(t, "the thread of the closed task", said(ana, submit), round1)
}

func TestSmallAndLargeAnswersAreAppliedAlike(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana", "bo").NeedAll())
	for key, note := range map[string]string{"small": "ok", "large": strings.Repeat("x", 2000)} {
		id := r.start(key, "approve")
		Check(t, r.desk("bo").Complete(r.ctx, id, decision{Note: note}))
		r.Advance(time.Second)
		Check(t, r.desk("ana").Complete(r.ctx, id, decision{Note: "2"}))
		r.reach(key, "DONE", "bo:"+note+" ana:2")
	}
}
