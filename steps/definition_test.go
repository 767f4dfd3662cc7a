package steps_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/steps"
)

type parcel struct{ Due time.Time }

func handleParcel(context.Context, *parcel) error               { return nil }
func handleParcelInTx(context.Context, *sqlx.Tx, *parcel) error { return nil }
func parcelHolds(*parcel) bool                                  { return true }
func parcelStep(name string) steps.Action[parcel]               { return steps.Call(name, handleParcel) }

var parcelScanned = steps.NewSignal[string]("scanned")

func TestAllFaultsAreNamedAtOnce(t *testing.T) {
	_, err := sealed.Open(steps.Define("faulty",
		parcelStep("twice"), parcelStep("twice"),
		parcelStep(""),
		parcelStep("new\nline"),
		steps.Call[parcel]("no handler", nil),
		steps.Tx("no undo", handleParcelInTx).UndoTx(nil),
		steps.If("no condition", nil, parcelStep("then")),
		steps.Loop("spins", steps.If("maybe", parcelHolds, parcelStep("sometimes"))).While(parcelHolds),
		steps.Wait[parcel]("for nothing"),
		steps.Sleep[parcel]("no time", 0),
		parcelStep("negative").Timeout(-time.Second),
		parcelStep("upside down").Retry(steps.Backoff{Initial: time.Hour, Max: time.Second}),
		nil,
	)).Compile()

	if !errors.Is(err, graph.ErrInvalid) {
		t.Fatalf("error = %v", err)
	}
	faults := []string{
		`"twice" is defined twice`, "step 3 is empty", "control character", `"no handler" has a nil`, `"no undo" has a nil`,
		`"no condition" has a nil`, `"spins" is on a loop`, `"for nothing" waits for nothing`, `"no time" has a timer of 0s`,
		`"negative" has a negative`, `"upside down" has a retry policy`, "one of its steps is nil",
	}
	for _, fault := range faults {
		if !strings.Contains(err.Error(), fault) {
			t.Errorf("%q is not named", fault)
		}
	}
	if t.Failed() || strings.Count(err.Error(), "\n") != len(faults) {
		t.Errorf("want %d faults, got %v", len(faults), err)
	}
}

func TestEachFaultAloneIsRefused(t *testing.T) {
	for says, definition := range map[string]steps.Definition[parcel]{
		"no steps":              steps.Define[parcel]("p"),
		"process name is empty": steps.Define("", parcelStep("s")),
		"shorten it":            steps.Define("p", parcelStep(strings.Repeat("s", 256))),
		"never be reached":      steps.Define("p", steps.End[parcel]("early"), parcelStep("late")),
		"no step in it":         steps.Define("p", steps.Loop[parcel]("empty")),
		"zero Action":           steps.Define("p", parcelStep("s"), steps.Action[parcel]{}),
		"nil date":              steps.Define("p", steps.Wait("w", steps.Until[parcel](nil))),
		`"scanned" twice`:       steps.Define("p", steps.Wait("w", steps.On[parcel](parcelScanned, nil), steps.On[parcel](parcelScanned, nil))),
		"signal whose name":     steps.Define("p", steps.Wait("w", steps.On[parcel](steps.Signal[int]{}, nil))),
		`"old" has a nil`:       steps.Define("p", parcelStep("s")).Retired(steps.Call[parcel]("old", nil)),
		"zero Case":             steps.Define("p", steps.Wait("w", steps.Case[parcel]{})),
	} {
		if _, err := sealed.Open(definition).Compile(); !errors.Is(err, graph.ErrInvalid) || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}

func parcelFingerprint(t *testing.T, definition steps.Definition[parcel]) string {
	t.Helper()
	program, err := sealed.Open(definition).Compile()
	if err != nil {
		t.Fatal(err)
	}
	_, fingerprint, err := program.Graph.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return fingerprint
}

// If this fails, upgrading the library would give users' unchanged processes a
// new version. Mend the compiler, not the value; give a new word a test of its own.
func TestFingerprintIsTheSameInEveryRelease(t *testing.T) {
	child, same := steps.Define("child", parcelStep("s")), func(p *parcel) parcel { return *p }
	everyWord := steps.Define("every word",
		steps.Tx("tx", handleParcelInTx).UndoTx(handleParcelInTx).UndoRetry(steps.Interval{Attempts: steps.Forever, Every: time.Minute}),
		parcelStep("call").Undo(handleParcel).Retry(steps.Backoff{Attempts: 8, Initial: time.Second, Max: time.Hour}).
			Timeout(time.Minute).UndoWhenExhausted().OnReject(parcelStep("instead")),
		steps.Sleep[parcel]("sleep", time.Hour),
		steps.Wait("wait",
			steps.On(parcelScanned, func(*parcel, string) {}, parcelStep("on")),
			steps.OnNew[parcel](steps.NewSignal[int]("fresh"), nil),
			steps.Until(func(p *parcel) time.Time { return p.Due }, steps.End[parcel]("lapsed")),
		).Remind(time.Hour, parcelStep("remind")).RemindEvery(2*time.Hour, parcelStep("nag")).
			Timeout(72*time.Hour, steps.Fail[parcel]("late")).Overdue(48*time.Hour),
		steps.If("if", parcelHolds, parcelStep("then")).Else(parcelStep("else")),
		steps.Loop("while", parcelStep("pass")).While(parcelHolds),
		steps.Scope("scope", steps.Loop("for ever", parcelStep("tick"))).Deadline(time.Hour).
			Interrupt(steps.On[parcel](parcelScanned, nil)).Catch("code", parcelStep("caught")).OnReject(parcelStep("rest")),
		steps.Parallel("all", steps.Seq(parcelStep("left 1"), parcelStep("left 2")), parcelStep("right")),
		steps.Parallel("first", parcelStep("hare"), parcelStep("tortoise")).First(),
		steps.Parallel("quorum", parcelStep("x"), parcelStep("y"), parcelStep("z")).Need(2),
		steps.Child("child", child, same, func(*parcel, parcel) {}).OnReject(parcelStep("orphaned")),
		steps.Each("each", child, 5, func(*parcel) []parcel { return nil }, nil).TolerateFailures(),
		parcelStep("final").PointOfNoReturn(),
		steps.HandOver("again", steps.Named[parcel]("every word"), same),
	).Deadline(720 * time.Hour).StuckAfter(time.Hour)

	const want = "4ee90ec49e5421b9f5af463dd6c37a32729fa3cc57ddd63db5d80d4fe0eb83ba"
	if got := parcelFingerprint(t, everyWord); got != want {
		t.Errorf("fingerprint = %s, want %s", got, want)
	}
}

func TestFingerprintFollowsTheGraphAndNotTheCode(t *testing.T) {
	step := parcelStep("s")
	base := parcelFingerprint(t, steps.Define("p", step))
	for name, c := range map[string]struct {
		definition steps.Definition[parcel]
		same       bool
	}{
		"other code":     {steps.Define("p", steps.Call("s", func(context.Context, *parcel) error { return steps.NotYet(0) })), true},
		"a retired step": {steps.Define("p", step).Retired(parcelStep("old")), true},
		"a Seq":          {steps.Define("p", steps.Seq(step)), true},
		"a timeout":      {steps.Define("p", step.Timeout(time.Second)), false},
		"a policy":       {steps.Define("p", step.Retry(steps.Backoff{Attempts: 2})), false},
		"an undo":        {steps.Define("p", step.Undo(handleParcel)), false},
		"another kind":   {steps.Define("p", steps.Tx("s", handleParcelInTx)), false},
	} {
		if same := parcelFingerprint(t, c.definition) == base; same != c.same {
			t.Errorf("with %s, the fingerprint is the same: %v", name, same)
		}
	}
}
