package main

import (
	"testing"
	"time"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/tasks"
)

type letterbox chan string

func (l letterbox) Write(letter []byte) (int, error) {
	l <- string(letter)
	return len(letter), nil
}

func TestTheUnderwritersAreRemindedAfterThreeDays(t *testing.T) {
	t.Parallel()
	mail := make(letterbox, 1)
	o, _ := serve(t, mail)
	first := func(group string) (*tasks.Desk, tasks.Task) {
		desk := tasks.For(o.engine, tasks.Person{ID: "somebody in " + group, Groups: []string{group}})
		var page tasks.Page
		pgtest.Eventually(t, "a task for "+group, func() bool {
			page, _ = desk.List(t.Context(), tasks.Query{})
			return len(page.Tasks) > 0 && page.Tasks[0].BusinessKey != unluckyKey || len(page.Tasks) > 1
		})
		if page.Tasks[0].BusinessKey == unluckyKey {
			return desk, page.Tasks[1]
		}
		return desk, page.Tasks[0]
	}
	clerk, task := first("branch")
	if err := clerk.Complete(t.Context(), task.ID, Application{Amount: 20_000, Months: 12, Purpose: "An oven"}); err != nil {
		t.Fatal(err)
	}
	_, task = first("credit")
	report, err := inspect.New(o.engine).Instance(t.Context(), task.InstanceID)
	if err != nil {
		t.Fatal(err)
	}
	reminder := report.Timers[len(report.Timers)-1]
	if after := reminder.Due.Sub(task.OpenedAt); after.Round(time.Hour) != 72*time.Hour {
		t.Errorf("the reminder is due after %s", after)
	}
	if _, err := o.engine.Repair(t.Context(), task.InstanceID, orchestrator.Repair{
		Action: orchestrator.ActionFireTimer, Timer: reminder.Name, Actor: "test", Reason: "three days pass", Revision: orchestrator.AnyRevision,
	}); err != nil {
		t.Fatal(err)
	}
	pgtest.Eventually(t, "the reminder", func() bool { return len(mail) == 1 })
}
