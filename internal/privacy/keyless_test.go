package privacy_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestAProgramWithoutKeysStoresNothingInAnEncryptedSchema(t *testing.T) {
	t.Parallel()
	plain, ctx := enginetest.NewRig(t, orchestrator.Config{}), t.Context()
	note, question := steps.NewSignal[string]("note"), steps.NewQuestion[string, string]("question")
	type letter struct{ Email string }
	reply := steps.Reply(question, func(_ context.Context, _ *letter, q string) (string, error) { return q, nil })
	definition := steps.Define("letter", steps.Wait("wait", steps.On[letter](note, nil), reply)).Label("email", "Email")
	first := must(orchestrator.Register(ctx, plain.Engine, definition))
	must(first.Start(ctx, "old", letter{}))
	must(first.Drive(ctx, "old"))
	keyless := func() (*enginetest.Rig, *orchestrator.Process[letter]) {
		r := plain.Replica(orchestrator.Config{})
		return r, orchestrator.Open[letter](r.Engine, "letter")
	}

	keyed := plain.Replica(configWith(encryption.NewKey("k1")))
	must(orchestrator.Open[letter](keyed.Engine, "letter").Start(ctx, "new", letter{}))
	_, p := keyless()
	must(p.Start(ctx, "while keys are rolled out", letter{}))

	must(keyed.Encrypt(ctx, nil))
	r, p := keyless()
	tx := r.Begin()
	for i, err := range []error{
		enginetest.ErrOf(p.WithTx(tx).Start(ctx, "a", letter{email})),
		enginetest.ErrOf(p.Start(ctx, "b", letter{email})),
		enginetest.ErrOf(p.StartMany(ctx, []orchestrator.Request[letter]{{BusinessKey: "c", Payload: letter{email}}})),
		p.Signal(ctx, "old", note.With("1", email)),
		enginetest.ErrOf(p.SignalLabelled(ctx, orchestrator.Label{Name: "email", Value: email}, note.With("2", email))),
		enginetest.ErrOf(p.Broadcast(ctx, note.With("3", email))),
		orchestrator.Submit(ctx, p, "old", question.With("4", email)),
		p.Cancel(ctx, "old", email),
		p.TryCancel(ctx, "old", email),
		p.SetSchedule(ctx, orchestrator.Schedule[letter]{Name: "daily", Cron: "@daily", Payload: letter{email}}),
		enginetest.ErrOf(tasks.For(r.Engine, tasks.Person{ID: "ana"}).UploadAhead(ctx, "a.txt", []byte(email))),
	} {
		if !errors.Is(err, encryption.ErrKey) || !strings.Contains(err.Error(), "Config.Keys") {
			t.Errorf("call %d gave %v", i, err)
		}
	}
	check(t, tx.Commit())
	r.WantNoTrace(email)
}
