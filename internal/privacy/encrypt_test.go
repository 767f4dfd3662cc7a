package privacy_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/tables"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

const email = "zelda@planted.example"

// plant takes an order all the way, and calls look wherever something of it is stored.
func (w *world) plant(tenant string, look func()) {
	ctx := w.T.Context()
	check(w.T, w.orders.ForTenant(tenant).SetSchedule(ctx, orchestrator.Schedule[order]{Name: "yearly", Cron: "@yearly", Payload: order{Email: email}}))
	stop := w.StartWorker()
	j := w.begin(tenant, "1001", email)
	w.sweepWithFindings(j)
	look()
	w.goOn(j, finished, look)
	cancelled := w.begin(tenant, "1002", email)
	stop()
	check(w.T, w.orders.ForTenant(tenant).Cancel(ctx, cancelled.key, email+" asked"))
	look()
	w.StartWorker()
	enginetest.Reach(w.T, w.orders.ForTenant(tenant), cancelled.key, orchestrator.StatusCancelled)
	enginetest.Equal(w.T, "what the undo saw", w.undone.All(), []string{email})
	look()
}

// Without this, the test of the dump could pass by never filling a table.
func TestTheWorldReachesEveryTableThatHoldsUsersData(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var traces []string
	w.plant("", func() { traces = append(traces, w.Traces(email)...) })
	reached := tablesOf(traces)
	for _, table := range tables.All {
		if len(table.Documents)+len(table.Texts)+len(table.Outlined)+len(table.Digests) > 0 && table.Name != "process_key" && !slices.Contains(reached, table.Name) {
			t.Errorf("the world plants nothing in %s", table.Name)
		}
	}
}

func TestADumpOfAnEncryptedSchemaHasNoPlantedValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t, encryption.NewKey("k1"))
	var events enginetest.Notes[string]
	subscription := must(w.Subscribe(t.Context(), "mirror"))
	enginetest.Background(t, func(ctx context.Context) error {
		return subscription.Run(ctx, func(_ context.Context, e orchestrator.Event) error {
			events.Add(fmt.Sprintf("%s/%s %s %s %s", e.Tenant, e.BusinessKey, e.Outcome, e.Detail, must(json.Marshal(e.Changes))))
			return nil
		})
	})
	w.plant("acme", func() {
		w.WantNoTrace(email)
		w.WantNoTrace(base64.StdEncoding.EncodeToString([]byte(email)))
	})
	enginetest.Equal(t, "rows that the first release would take", w.CountInstances("state_format < 2"), 0)
	w.AwaitSQL(`NOT EXISTS (SELECT FROM {s}.process_event)`)
	enginetest.Mentions(t, strings.Join(events.All(), "\n"), `acme/1001 STARTED  [{"path":"","value":{"`, "acme/1001 FAILED the card of "+email)
	enginetest.Mentions(t, string(must(w.Schedules(t.Context()))[0].Payload), email)
	enginetest.Mentions(t, must(w.Sweeper().Recent(t.Context(), 1))[0].Findings[0].Detail, email)
	enginetest.Equal(t, "rows left to encrypt", must(w.Encrypt(t.Context(), nil)), 0)
}

func TestPlainRowsAreEncryptedAndKeysRotateAtEveryStage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stop := w.StartWorker()
	var journeys []*journey
	for stage := parked; stage <= finished; stage++ {
		journeys = append(journeys, w.begin("", fmt.Sprint("order-", stage), fmt.Sprint(stage, email)))
		w.goOn(journeys[stage], stage, nil)
	}
	w.sweepWithFindings(journeys[0])
	check(t, w.orders.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "yearly", Cron: "@yearly", Payload: order{Email: email}}))
	stop()
	check(t, w.orders.Signal(t.Context(), "order-2", unused.With("", remark{email})))

	first, second := encryption.NewKey("first"), encryption.NewKey("second")
	// The same signal, once before encryption and once after.
	must(w.replica(first).orders.SignalLabelled(t.Context(), byEmail(journeys[finished]), noted.With("late for order-7", remark{email})))
	rows := must(w.replica(first).Encrypt(t.Context(), nil))
	enginetest.Equal(t, "found by label", must(w.replica(first).Count(t.Context(), orchestrator.Filter{LabelValue: "3" + strings.ToUpper(email)})).N, 1)
	w.WantNoTrace(email)
	enginetest.Equal(t, "rows that the first release would take", w.CountInstances("state_format < 2"), 0)

	both := w.replica(second, first)
	stop = both.StartWorker()
	if again := must(both.Encrypt(t.Context(), nil)); again < rows/2 || rows < 50 {
		t.Errorf("%d rows were encrypted, and %d rotated", rows, again)
	}
	stop()
	w.WantNoTrace("enc:first:")

	w = w.replica(second)
	w.StartWorker()
	for _, j := range journeys {
		w.goOn(j, finished, nil)
	}
	w.WantNoTrace(email)
}

func TestAMissingOrWrongKeyHoldsTheInstanceAndUndoesNothing(t *testing.T) {
	t.Parallel()
	key := encryption.NewKey("k1")
	for want, keys := range map[string][]encryption.Key{"has no keys": nil, "not among": {encryption.NewKey("k2")}, "not the one": {encryption.NewKey("k1")}} {
		w := newWorld(t, key)
		stop := w.StartWorker()
		j := w.begin("", "1001", email)
		w.goOn(j, awaitingNote, nil)
		stop()
		must(w.orders.Start(t.Context(), "1002", order{Email: email, Fixed: true}))
		check(t, w.orders.Signal(t.Context(), "1001", noted.With("m1", remark{"ask " + email})))

		lacking := w.replica(keys...)
		stop = lacking.StartWorker()
		w.AwaitInstances(1, "last_error LIKE 'held%' AND lease_token IS NULL")
		lacking.AwaitLog("cannot deliver")
		stop()
		_, err := lacking.orders.Get(t.Context(), "1002")
		enginetest.ErrorIs(t, err, encryption.ErrKey, want, `"k1"`)
		held := must(w.orders.Get(t.Context(), "1002"))
		enginetest.Mentions(t, must(inspect.New(w.Engine).Instance(t.Context(), held.ID)).Explanation, "could not decrypt", want)
		enginetest.Equal(t, "listed without the key", len(must(lacking.List(t.Context(), orchestrator.Filter{}, "", 0)).Instances), 2)
		_, err = lacking.Repair(t.Context(), held.ID, orchestrator.Repair{Action: orchestrator.ActionTerminate, Actor: "ana", Reason: "r", Revision: orchestrator.AnyRevision})
		enginetest.ErrorIs(t, err, encryption.ErrKey)

		w.Exec(`UPDATE {s}.process_instance SET next_attempt_at = {now} WHERE id = $1`, held.ID)
		w.StartWorker()
		w.await(j, "review")
		enginetest.Equal(t, "the error, once it has the key", w.await(&journey{key: "1002"}, "await note").LastError, "")
		w.WantPath(held.ID, "reserve OK, charge OK", "OK", "LOST", "RETRY", "FAILED")
		enginetest.Equal(t, "undos", len(w.undone.All()), 0)
	}
}

func TestAKeyThatIsDroppedTooEarlyHoldsOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	first, second := encryption.NewKey("first"), encryption.NewKey("second")
	w := newWorld(t, first)
	subscription := must(w.replica(second).Subscribe(t.Context(), "mirror"))
	stop := w.StartWorker()
	w.begin("", "old", email)
	stop()
	// Its state now has the second key, and its payload still the first.
	check(t, w.replica(second, first).orders.Retry(t.Context(), "old"))
	late := w.replica(second)
	late.StartWorker()
	w.AwaitInstances(1, `last_error LIKE 'held%"first"%' AND lease_token IS NULL`)

	must(orchestrator.Open[order](late.Engine, "parcel").Start(t.Context(), "new", order{}))
	var seen enginetest.Notes[string]
	enginetest.Background(t, func(ctx context.Context) error {
		return subscription.Run(ctx, func(_ context.Context, e orchestrator.Event) error { seen.Add(e.BusinessKey); return nil })
	})
	pgtest.Eventually(t, "the new instance's events", func() bool { return slices.Contains(seen.All(), "new") })
	enginetest.Equal(t, "events given out half read", slices.Contains(seen.All(), "old"), false)
}

func TestSearchesAndBulkRepairsLookInsideEncryptedRows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, encryption.NewKey("k1"))
	w.StartWorker()
	for i := range 7 {
		w.begin("", fmt.Sprint(i), []string{email, "other@example.com"}[i%2])
	}
	for _, filter := range []orchestrator.Filter{
		{PayloadField: "Email", PayloadValue: email}, {PayloadField: "Notes.-1", PayloadValue: "for " + email},
		{LastError: "the card of " + email + " has expired"}, {ErrorContains: "ZELDA"},
	} {
		var keys []string
		for page := (orchestrator.Page{}); keys == nil || page.Next != ""; {
			page = must(w.List(t.Context(), filter, page.Next, 1))
			keys = append(keys, page.Instances[0].BusinessKey)
		}
		enginetest.Equal(t, fmt.Sprint(filter), keys, []string{"6", "4", "2", "0"})
		enginetest.Equal(t, "the count", must(w.Count(t.Context(), filter)).N, 4)
	}
	groups := must(inspect.New(w.Engine).Overview(t.Context())).Parked
	enginetest.Equal(t, "the errors", fmt.Sprint(groups[0].Errors), "[{the card of "+email+" has expired 4} {the card of other@example.com has expired 3}]")
	tally := must(w.RepairAll(t.Context(), orchestrator.Filter{ErrorContains: "other@"}, orchestrator.Repair{Action: orchestrator.ActionCancel, Actor: "ana", Reason: "r"}, nil))
	enginetest.Equal(t, "the tally", tally, orchestrator.Tally{Changed: 3})
}

func TestTheArchiveGetsItsRowsInTheClear(t *testing.T) {
	t.Parallel()
	key := encryption.NewKey("k1")
	w := newWorld(t, key)
	w.StartWorker()
	w.goOn(w.begin("acme", "1001", email), finished, nil)
	var archived []sweeper.Archived
	s := must(sweeper.New(w.DB, sweeper.Config{Schema: w.Schema, Keys: encryption.Local{key}, Retention: time.Hour, Archive: func(_ context.Context, some []sweeper.Archived) error {
		archived = append(archived, some...)
		return nil
	}}))
	w.Exec(`UPDATE {s}.process_instance SET finished_at = finished_at - interval '2 hours'`)
	must(s.Sweep(t.Context()))
	all := string(must(json.Marshal(archived)))
	enginetest.Equal(t, "archived", len(archived), 4)
	enginetest.Mentions(t, all, `"business_key":"1001","tenant":"acme"`, "the card of "+email, "no road to "+email, `"text":"ask `+email)
	enginetest.Equal(t, "ciphertext in the archive", strings.Contains(all, "enc:k1:"), false)
}

func TestDataThatLooksEncryptedComesBackAsItWas(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const odd = "\x01enc:k1:AAAA"
	texts := enginetest.Define(w, steps.Call("echo", func(_ context.Context, s *string) error { return steps.Park(errors.New(*s)) }))
	started := must(texts.Start(t.Context(), "1", odd))
	got := must(texts.Drive(t.Context(), "1"))
	enginetest.Equal(t, "the payload and the error", []string{got.Payload, got.LastError}, []string{odd, odd})
	enginetest.Equal(t, "the first change", string(w.Entries(started.ID)[0].Changes[0].Value), string(must(json.Marshal(odd))))
}
