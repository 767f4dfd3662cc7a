package orchestratortest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

func wantAnswer(t *testing.T, p *orchestratortest.Process[parcel], id, address string, want int, wantErr error) {
	t.Helper()
	if got, err := orchestratortest.Ask(p, "k", newAddress.With(id, address)); got != want || !errors.Is(err, wantErr) {
		t.Errorf("request %s for %s: got %d, %v; want %d, %v", id, address, got, err, want, wantErr)
	}
}

func TestQuestions(t *testing.T) {
	kit := parallelKit(t)
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Sleep[parcel]("pay", time.Minute),
		steps.Scope("open", awaitPacked("pack")).Meanwhile(onNewAddress(did("relabel"))),
		awaitPacked("deliver")))
	wantAnswer(t, p, "0", "Rome", 0, orchestrator.ErrNotFound)
	p.Start("k", parcel{})
	wantAnswer(t, p, "1", "Oslo", 0, orchestratortest.ErrPending)
	kit.Advance(time.Minute)
	wantAnswer(t, p, "1", "Oslo", 1, nil)
	wantAnswer(t, p, "2", "Bern", 2, nil)
	wantAnswer(t, p, "1", "Oslo", 1, nil)

	_, err := orchestratortest.Ask(p, "k", newAddress.With("3", "moon"))
	if refusal, ok := errors.AsType[*orchestrator.Refusal](err); !ok || *refusal != (orchestrator.Refusal{Code: "unreachable", Reason: "unreachable: no carrier goes there"}) {
		t.Errorf("the refusal is %v", err)
	}
	wantAnswer(t, p, "3", "Rome", 0, orchestrator.ErrRefused)
	wantAnswer(t, p, "4", "error", 0, orchestrator.ErrReplyFailed)
	wantAnswer(t, p, "4", "panic", 0, orchestrator.ErrReplyFailed)
	raw := steps.NewQuestion[json.RawMessage, json.RawMessage]("new address")
	if _, err := orchestratortest.Ask(p, "k", raw.With("4", []byte(`{}`))); !errors.Is(err, orchestrator.ErrInvalid) {
		t.Errorf("a body that does not fit gave %v", err)
	}
	if got := p.WantStatus("k", orchestrator.StatusWaiting).Payload; got.Address != "Bern" || got.Count != 2 || len(got.Done) != 2 {
		t.Errorf("questions without an answer changed the payload: %+v", got)
	}
	if got, err := orchestratortest.Ask(p, "k", raw.With("4", []byte(`"Rome"`))); string(got) != "3" || err != nil {
		t.Errorf("asking again after a failure gave %s, %v", got, err)
	}
	if _, err := orchestratortest.Ask(p, "k", steps.NewQuestion[int, int]("other").With("", 1)); !errors.Is(err, orchestrator.ErrRefused) {
		t.Errorf("an unknown question gave %v", err)
	}

	p.Signal("k", packed.With("", struct{}{}))
	wantAnswer(t, p, "5", "Riga", 0, orchestrator.ErrTooLate)
	p.Signal("k", packed.With("", struct{}{}))
	p.WantStatus("k", orchestrator.StatusDone)
	wantAnswer(t, p, "2", "Bern", 2, nil)
	wantAnswer(t, p, "5", "Riga", 0, orchestrator.ErrTooLate)
	wantAnswer(t, p, "6", "Riga", 0, orchestrator.ErrFinished)
}

func TestAWaitGoesOnAfterARefusal(t *testing.T) {
	kit := parallelKit(t)
	p := orchestratortest.Register(kit, steps.Define("p", steps.Wait("address", onNewAddress(did("label"))).Timeout(time.Hour, did("give up"))))
	p.Start("k", parcel{})
	p.Start("silent", parcel{})
	wantAnswer(t, p, "1", "moon", 0, orchestrator.ErrRefused)
	wantAnswer(t, p, "2", "Oslo", 1, nil)
	p.WantPath("k", "address: REFUSED", "address: new address", "label")
	_, _ = orchestratortest.Ask(p, "silent", newAddress.With("", "moon"))
	kit.Advance(time.Hour)
	p.WantPath("silent", "address: REFUSED", "address: timeout", "give up")
}

func TestNoQuestionIsLeftHanging(t *testing.T) {
	const asked = 70 // more than a state holds
	same := func(p *parcel) parcel { return *p }
	open := steps.Scope("open", steps.Sleep[parcel]("rest", time.Hour)).Meanwhile(onNewAddress())
	for name, test := range map[string]struct {
		instead steps.Step[parcel]
		want    error
	}{
		"ends":                  {steps.End[parcel]("early"), orchestrator.ErrFinished},
		"passes the scope by":   {awaitPacked("elsewhere"), orchestrator.ErrTooLate},
		"is undone slowly":      {steps.Fail[parcel]("no"), orchestrator.ErrTooLate},
		"hands over to another": {steps.HandOver("on", steps.Define("deaf", awaitPacked("pack")), same), orchestrator.ErrTooLate},
		"hands over to a reply": {steps.HandOver("on", steps.Define("next", open), same), nil},
	} {
		t.Run(name, func(t *testing.T) {
			kit := parallelKit(t)
			stuck := did("reserve").Undo(func(context.Context, *parcel) error { return steps.NotYet(time.Hour) })
			p := orchestratortest.Register(kit, steps.Define("p", stuck, awaitPacked("pack"),
				steps.If("instead", func(*parcel) bool { return true }, test.instead).Else(open)))
			p.Start("k", parcel{})
			for n := range asked {
				noError(t, orchestrator.Submit(t.Context(), p.Handle(), "k", newAddress.With(fmt.Sprint(n), "Oslo")))
			}
			kit.Advance(time.Second)
			p.Signal("k", packed.With("", struct{}{}))
			for n := range asked {
				if got, err := orchestratortest.Ask(p, "k", newAddress.With(fmt.Sprint(n), "Oslo")); !errors.Is(err, test.want) || err == nil && got != n+1 {
					t.Fatalf("question %d got %d, %v; want %v", n, got, err, test.want)
				}
			}
		})
	}
}

func TestAQuestionCannotInterrupt(t *testing.T) {
	kit := parallelKit(t)
	_, err := orchestrator.Register(t.Context(), kit.Engine(), steps.Define("p",
		steps.Scope("open", steps.Wait("same name", steps.On[parcel](steps.NewSignal[string]("new address"), nil))).Interrupt(onNewAddress())))
	for _, want := range []string{"a refusal must change nothing", "both a signal and a question"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTryCancel(t *testing.T) {
	same := func(p *parcel) parcel { return *p }
	ship := steps.Call("ship", func(context.Context, *parcel) error { return nil }).PointOfNoReturn()
	leg := steps.Define("leg", steps.Sleep[parcel]("queue", time.Hour), ship, steps.Sleep[parcel]("travel", time.Hour))
	for name, point := range map[string]steps.Step[parcel]{
		"its own":        steps.Seq[parcel](steps.Sleep[parcel]("queue", time.Hour), ship),
		"a grandchild's": steps.Child("seller", steps.Define("seller", did("pick"), steps.Child("leg", leg, same, nil)), same, nil),
		"a coping step":  steps.Child("leg", leg, same, nil).UndoPastNoReturn(),
		"a hand-over":    steps.Seq(steps.Sleep[parcel]("queue", time.Hour), steps.If("first", func(p *parcel) bool { return p.Count == 0 }, steps.HandOver("on", steps.Named[parcel]("p"), func(*parcel) parcel { return parcel{Count: 1} }))),
		"one in doubt": steps.Seq[parcel](steps.Sleep[parcel]("queue", time.Hour),
			steps.Call("ship", func(context.Context, *parcel) error { return errors.New("timeout") }).PointOfNoReturn()),
	} {
		t.Run(name, func(t *testing.T) {
			kit := parallelKit(t)
			p := orchestratortest.Register(kit, steps.Define("p", did("charge"), point, awaitPacked("deliver")))
			p.Start("early", parcel{})
			p.Start("late", parcel{})
			for range 2 {
				if got, cancelled := p.TryCancel("early", "changed my mind"); !cancelled || got.Status != orchestrator.StatusCancelled || got.Reason != "changed my mind" {
					t.Errorf("in time: %v, %s, %q", cancelled, got.Status, got.Reason)
				}
			}
			wantDone(t, p.Get("early"), "charge", "undo charge")
			for range 2 { // while the child runs, and after it has ended
				kit.Advance(90 * time.Minute)
				if got, cancelled := p.TryCancel("late", ""); cancelled || got.Status.Final() || got.Status == orchestrator.StatusCompensating {
					t.Errorf("too late: %v, %s", cancelled, got.Status)
				}
			}
		})
	}
}

func TestAStepKnowsItsRootAndSlot(t *testing.T) {
	kit := parallelKit(t)
	var seen []steps.Info
	same := func(p *parcel) parcel { return *p }
	look := steps.Call("look", func(ctx context.Context, _ *parcel) error { seen = append(seen, steps.From(ctx)); return nil })
	p := orchestratortest.Register(kit, steps.Define("p", look, steps.Child("c", steps.Define("c", steps.Child("g", steps.Define("g", look), same, nil)), same, nil)))
	want := func(key string, slot time.Time) {
		t.Helper()
		if len(seen) != 2 {
			t.Fatalf("%d steps ran", len(seen))
		}
		for _, info := range seen {
			if info.RootKey != key || !info.Slot.Equal(slot) {
				t.Errorf("%s has root %q and slot %v; want %q and %v", info.Process, info.RootKey, info.Slot, key, slot)
			}
		}
		seen = nil
	}
	for _, key := range []string{"acme~7", "ann@example.com", strings.Repeat("é", 120)} {
		p.Start(key, parcel{})
		want(key, time.Time{})
	}
	noError(t, p.Handle().SetSchedule(t.Context(), orchestrator.Schedule[parcel]{Name: "daily", Cron: "0 9 * * *"}))
	slot := kit.Now().Add(9 * time.Hour)
	kit.Outage(11 * time.Hour)
	kit.Settle()
	want("daily@2030-01-01T09:00:00Z", slot)
}
