package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// Whatever people do, and whenever the engine hears of it, an inbox holds
// exactly what its owner can answer, and a cancel leaves nothing reserved or open.
func TestRandomOperationsKeepInboxesAndUndoRight(t *testing.T) {
	t.Parallel()
	ctx, kit := t.Context(), orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
	reserved := map[string]bool{}
	process := orchestratortest.Register(kit, steps.Define("loan",
		approval("submit"),
		steps.Call("reserve", func(ctx context.Context, _ *loan) error { reserved[steps.From(ctx).IdempotencyKey] = true; return nil }).
			Undo(func(ctx context.Context, _ *loan) error { delete(reserved, steps.From(ctx).ForwardKey); return nil }),
		steps.Parallel("checks",
			approval("credit").Groups("all").Need(2).Escalate(time.Hour, steps.Assignees{Users: []string{"dee"}}).OnReject(),
			approval("legal").Users("ana", "bo").InTurn().Timeout(3*time.Hour).OnReject()),
		steps.Sleep[loan]("hold", 1000*time.Hour)))
	names := []string{"ana", "bo", "cy", "dee"}
	desk := func(name string) *tasks.Desk {
		return tasks.For(kit.Engine(), tasks.Person{ID: name, Groups: []string{"all"}})
	}
	for seed := range uint64(2) {
		random, key := rand.New(rand.NewPCG(seed, 1)), fmt.Sprint(seed)
		instance := process.Start(key, loan{}).ID
		everything := func() []tasks.Task {
			return Must(tasks.For(kit.Engine(), tasks.Person{ID: "sue", Supervisor: true}).OfInstance(ctx, instance))
		}
		for range 40 {
			all := everything()
			id, d, other := all[max(0, len(all)-1-random.IntN(3))].ID, desk(names[random.IntN(4)]), names[random.IntN(4)]
			operations := []func() error{
				func() error { return d.Complete(ctx, id, nil) },
				func() error { return d.Complete(ctx, id, nil) },
				func() error { return d.CompleteAt(ctx, id, nil, kit.Now().Add(time.Minute)) },
				func() error { return d.CancelSend(ctx, id) },
				func() error { return d.Claim(ctx, id) },
				func() error { return d.Release(ctx, id) },
				func() error { return d.Reassign(ctx, id, "", steps.Assignees{Users: []string{other}}) },
				func() error { return d.AddSigner(ctx, id, other) },
				func() error { return d.Return(ctx, id, "submit", "again") },
				func() error { return d.Withdraw(ctx, id, "oops") },
				func() error { kit.Advance(40 * time.Minute); return nil },
			}
			err := operations[random.IntN(len(operations))]()
			if err != nil && !errors.Is(err, tasks.ErrClosed) && !errors.Is(err, tasks.ErrNotAllowed) && !errors.Is(err, orchestrator.ErrRefused) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if random.IntN(2) == 0 {
				kit.Settle()
			}
			inbox := Must(desk(other).List(ctx, tasks.Query{})).Tasks
			for _, task := range Must(desk(other).OfInstance(ctx, instance)) {
				if listed := slices.ContainsFunc(inbox, func(in tasks.Task) bool { return in.ID == task.ID }); listed != task.CanAnswer {
					t.Fatalf("seed %d: listed for %s is %v: %+v", seed, other, listed, task)
				}
			}
		}
		status := process.Cancel(key, "enough").Status
		if open := slices.IndexFunc(everything(), func(task tasks.Task) bool { return task.Status == tasks.Open }); status != "CANCELLED" || open >= 0 || len(reserved) > 0 {
			t.Fatalf("seed %d: %s with open task %d and reservations %v", seed, status, open, reserved)
		}
	}
}

func TestASubscriberLearnsWhomToNotify(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana", "bo").InTurn())
	ctx, stop := context.WithCancel(r.ctx)
	subscription, notified, done := Must(r.Subscribe(ctx, "mail")), make(chan string, 10), make(chan error)
	go func() {
		done <- subscription.Run(ctx, func(ctx context.Context, e orchestrator.Event) error {
			if e.Outcome != "OFFERED" {
				return nil
			}
			task, err := r.supervisor().Get(ctx, tasks.ID(e.InstanceID, e.Run))
			if err == nil && len(task.WaitsFor.Users) > 0 {
				notified <- task.WaitsFor.Users[0]
			}
			return err
		})
	}()
	id := r.start("k", "approve")
	for _, want := range []string{"ana", "bo"} {
		if got := <-notified; got != want {
			t.Errorf("notified %s, want %s", got, want)
		}
		Check(r.T, r.desk(want).Complete(r.ctx, id, nil))
	}
	stop()
	Check(r.T, <-done)
}
