package orchestratortest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

type parcel struct {
	Address string   `json:"address,omitempty"`
	Note    string   `json:"note,omitempty"`
	Done    []string `json:"done,omitempty"`
	Count   int      `json:"count,omitempty"`
}

var (
	noted      = steps.NewSignal[string]("note")
	packed     = steps.NewSignal[struct{}]("packed")
	newAddress = steps.NewQuestion[string, int]("new address")
)

func parallelKit(t *testing.T) *orchestratortest.Kit {
	t.Parallel()
	return newKit(t)
}

// did is a step that can be undone, and notes both in the payload.
func did(name string) steps.Action[parcel] {
	add := func(what string) func(context.Context, *parcel) error {
		return func(_ context.Context, p *parcel) error {
			p.Done = append(p.Done, strings.TrimSpace(what+" "+p.Note))
			return nil
		}
	}
	return steps.Call(name, add(name)).Undo(add("undo " + name))
}

func awaitPacked(name string) steps.WaitStep[parcel] {
	return steps.Wait(name, steps.On[parcel](packed, nil))
}

func onNote(then ...steps.Step[parcel]) steps.Case[parcel] {
	return steps.On(noted, func(p *parcel, note string) { p.Note = note; p.Count++ }, then...)
}

func onNewAddress(then ...steps.Step[parcel]) steps.Case[parcel] {
	return steps.Reply(newAddress, func(_ context.Context, p *parcel, address string) (int, error) {
		p.Address = address
		p.Count++
		switch address {
		case "moon":
			return 0, fmt.Errorf("%w: no carrier goes there", steps.Reject("unreachable"))
		case "error":
			return 0, errors.New("the carrier is down")
		case "panic":
			panic("oh")
		}
		return p.Count, nil
	}, then...)
}

func wantDone(t *testing.T, got orchestrator.Result[parcel], want ...string) {
	t.Helper()
	if !slices.Equal(got.Payload.Done, want) {
		t.Errorf("done: got %q, want %q", got.Payload.Done, want)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMeanwhileHandlesEachSignalInTurn(t *testing.T) {
	kit := parallelKit(t)
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Scope("open", awaitPacked("pack")).Meanwhile(onNote(steps.Sleep[parcel]("pause", time.Minute), did("mail"))),
		did("ship"), awaitPacked("deliver")))
	p.Start("k", parcel{})
	p.Signal("k", noted.With("1", "a"))
	p.Signal("k", noted.With("1", "a"))
	p.Signal("k", noted.With("2", "b"))
	p.Signal("k", packed.With("", struct{}{}))
	kit.Advance(time.Second)
	p.Signal("k", noted.With("3", "after the scope's work"))
	wantDone(t, p.Get("k"))
	kit.Advance(time.Hour)
	wantDone(t, p.Get("k"), "mail a", "mail b", "ship b")

	p.Cancel("k", "")
	p.WantStatus("k", orchestrator.StatusCancelled)
	if path := strings.Join(p.Path("k"), ","); !strings.HasSuffix(path, "ship: COMPENSATED,mail: COMPENSATED,mail: COMPENSATED") {
		t.Errorf("the handlers' steps were not undone in order: %s", path)
	}
}

func TestMeanwhileDoesNotDependOnWhenAWorkerLooks(t *testing.T) {
	kit := parallelKit(t)
	p := orchestratortest.Register(kit, steps.Define("p", did("first"), awaitPacked("pack"), did("last"), steps.End[parcel]("sent")).Meanwhile(onNote()))
	_, err := p.Handle().Start(t.Context(), "k", parcel{})
	noError(t, err)
	const notes = 100 // more than a state holds
	for n := range notes {
		kit.Outage(time.Second)
		noError(t, p.Handle().Signal(t.Context(), "k", noted.With("", fmt.Sprint(n))))
	}
	kit.Outage(time.Second)
	noError(t, p.Handle().Signal(t.Context(), "k", packed.With("", struct{}{})))
	kit.Outage(time.Second)
	noError(t, p.Handle().Signal(t.Context(), "k", noted.With("", "late")))
	kit.Settle()
	got := p.WantStatus("k", orchestrator.StatusDone)
	wantDone(t, got, "first", "last 99")
	if got.Payload.Count != notes {
		t.Errorf("%d signals were handled, want %d", got.Payload.Count, notes)
	}
}

func TestEndAndHandOverWaitForHandlers(t *testing.T) {
	kit := parallelKit(t)
	slow := onNote(steps.Sleep[parcel]("pause", time.Minute), did("mail"))
	for name, ending := range map[string]steps.Step[parcel]{
		"ends":       steps.End[parcel]("sent"),
		"hands over": steps.HandOver("again", steps.Named[parcel]("hands over"), func(p *parcel) parcel { return *p }),
	} {
		p := orchestratortest.Register(kit, steps.Define(name, awaitPacked("pack"), ending).Meanwhile(slow))
		p.Start("k", parcel{})
		p.Signal("k", noted.With("", "a"))
		p.Signal("k", noted.With("", "b"))
		p.Signal("k", packed.With("", struct{}{}))
		kit.Advance(time.Second)
		p.Signal("k", noted.With("", "c"))
		kit.Advance(time.Hour)
		if got := p.Get("k"); name == "ends" {
			wantDone(t, p.WantStatus("k", orchestrator.StatusDone), "mail a", "mail b")
		} else if wantDone(t, got, "mail a", "mail b", "mail c"); got.Generation != 2 {
			t.Errorf("it is at generation %d", got.Generation)
		}
	}
}

func TestAHandlerBelongsToItsScope(t *testing.T) {
	kit := parallelKit(t)
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Scope("open", did("reserve"), awaitPacked("pack")).
			Meanwhile(onNote(did("mail"), steps.If("is bad", func(p *parcel) bool { return p.Note == "bad" }, steps.Fail[parcel]("bad note")))).
			Catch("bad note", did("apologise"))))
	p.Start("k", parcel{})
	p.Signal("k", steps.NewSignal[int]("note").With("", 7))
	p.Signal("k", noted.With("", "bad"))
	p.WantPath("k", "reserve", "open: SET_ASIDE", "open: note", "mail", "is bad: yes", "bad note (fail): REJECTED", "pack: STOPPED", "mail: COMPENSATED", "reserve: COMPENSATED", "apologise")
	p.WantStatus("k", orchestrator.StatusDone)
}

func TestMeanwhileThroughPauseCrashAndMigration(t *testing.T) {
	kit := parallelKit(t)
	definition := func(more ...steps.Step[parcel]) steps.Definition[parcel] {
		return steps.Define("p", awaitPacked("pack"), steps.Seq(more...)).Meanwhile(onNote(steps.Sleep[parcel]("pause", time.Minute), did("mail")), onNewAddress())
	}
	p := orchestratortest.Register(kit, definition())
	repair := func(action orchestrator.Action) {
		now := p.Get("k")
		noError(t, second(kit.Engine().Repair(t.Context(), now.ID, orchestrator.Repair{Action: action, Actor: "ann", Reason: "test", Revision: now.Revision})))
	}
	p.Start("k", parcel{})
	repair(orchestrator.ActionPause)
	p.Signal("k", noted.With("", "a"))
	p.Signal("k", noted.With("", "b"))
	if _, err := orchestratortest.Ask(p, "k", newAddress.With("1", "Oslo")); !errors.Is(err, orchestratortest.ErrPending) {
		t.Fatalf("a paused instance answered: %v", err)
	}
	repair(orchestrator.ActionResume)
	if n, err := orchestratortest.Ask(p, "k", newAddress.With("1", "Oslo")); n != 2 || err != nil {
		t.Errorf("got %d, %v", n, err)
	}

	kit.Deploy()
	p = orchestratortest.Register(kit, definition(did("ship")))
	migrateAll(t, kit)
	kit.CrashAfter("mail")
	p.Signal("k", packed.With("", struct{}{}))
	p.Finish("k")
	wantDone(t, p.WantStatus("k", orchestrator.StatusDone), "ship a", "mail a", "mail b")
}

func second[T any](_ T, err error) error { return err }

func migrateAll(t *testing.T, kit *orchestratortest.Kit) {
	t.Helper()
	migration := orchestrator.Migration{Filter: orchestrator.Filter{Process: "p"}, Actor: "ann", Reason: "test"}
	noError(t, second(kit.Engine().Migrate(t.Context(), migration, func(_ orchestrator.Instance, refusal error) { noError(t, refusal) })))
	kit.Settle()
}

func TestAProcessGainsAndLosesHandlersByMigration(t *testing.T) {
	kit := parallelKit(t)
	plain := steps.Define("p", steps.Scope("open", did("reserve"), awaitPacked("pack")), did("charge"), awaitPacked("deliver"))
	p := orchestratortest.Register(kit, plain)
	p.Start("k", parcel{})

	kit.Deploy()
	p = orchestratortest.Register(kit, plain.Meanwhile(onNote(), onNewAddress()))
	migrateAll(t, kit)
	wantAnswer(t, p, "1", "Oslo", 1, nil)
	p.Signal("k", noted.With("", "a"))
	p.Signal("k", packed.With("", struct{}{}))

	kit.Deploy()
	p = orchestratortest.Register(kit, plain)
	migrateAll(t, kit)
	wantAnswer(t, p, "1", "Oslo", 1, nil)
	wantAnswer(t, p, "2", "Bern", 0, orchestrator.ErrRefused)
	p.Cancel("k", "")
	p.WantPath("k", "reserve", "(process): new address", "(process): note", "pack: packed", "charge", "deliver: STOPPED", "charge: COMPENSATED", "reserve: COMPENSATED")
}

func TestALateDeadlineThatClosesATaskComesBeforeLaterTimers(t *testing.T) {
	kit := parallelKit(t)
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Scope("review", steps.Confirm[parcel]("approve")).Deadline(time.Hour),
	).Meanwhile(onNote(steps.Sleep[parcel]("pause", 2*time.Hour), did("mail"))))
	p.Start("k", parcel{})
	p.Signal("k", noted.With("", "a"))
	kit.Outage(3 * time.Hour)
	kit.Settle()
	wantDone(t, p.WantStatus("k", orchestrator.StatusCompensated))
}
