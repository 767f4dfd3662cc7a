package orchestratortest_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/filetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

type consignment struct {
	Email    string   `json:"email,omitempty"`
	Tracking []string `json:"tracking,omitempty"`
	Scans    []string `json:"scans,omitempty"`
}

var (
	scanned = steps.NewSignal[string]("scanned")
	booked  = steps.NewSignal[string]("booked")
	closing = steps.NewSignal[struct{}]("closing")
)

func consignments() steps.Definition[consignment] {
	return steps.Define("parcel", steps.Wait("open", steps.On[consignment](closing, nil))).Meanwhile(
		steps.On(booked, func(p *consignment, number string) { p.Tracking = append(p.Tracking, number) }),
		steps.On(scanned, func(p *consignment, place string) { p.Scans = append(p.Scans, place) }))
}

func labelled(d steps.Definition[consignment]) steps.Definition[consignment] {
	return d.Label("email", "email").Label("tracking", "tracking")
}

func tracking(number string) orchestrator.Label {
	return orchestrator.Label{Name: "tracking", Value: number, KeepFor: time.Hour}
}

func labelKit(t *testing.T) *orchestratortest.Kit {
	t.Parallel()
	return orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
}

func wantFound(t *testing.T, kit *orchestratortest.Kit, filter orchestrator.Filter, want ...string) {
	t.Helper()
	var keys []string
	for after, first := "", true; first || after != ""; first = false {
		page := enginetest.Must(kit.Engine().List(t.Context(), filter, after, 1))
		for _, i := range page.Instances {
			keys = append(keys, i.BusinessKey)
		}
		after = page.Next
	}
	if slices.Sort(keys); !slices.Equal(keys, want) {
		t.Errorf("%s=%s finds %q, want %q", filter.LabelName, filter.LabelValue, keys, want)
	}
}

func byLabel(value string) orchestrator.Filter { return orchestrator.Filter{LabelValue: value} }

func repairOf(t *testing.T, kit *orchestratortest.Kit, id string, r orchestrator.Repair) error {
	r.Actor, r.Reason, r.Revision = "op", "test", orchestrator.AnyRevision
	defer kit.Settle()
	return enginetest.ErrOf(kit.Engine().Repair(t.Context(), id, r))
}

func TestLabelsFollowThePayload(t *testing.T) {
	kit := labelKit(t)
	next := labelled(steps.Define("next", steps.Wait("rest", steps.On[consignment](closing, nil))))
	p := orchestratortest.Register(kit, labelled(steps.Define("parcel",
		steps.Call("book", func(_ context.Context, p *consignment) error { p.Tracking = append(p.Tracking, "T1", "T1"); return nil }).
			Undo(func(_ context.Context, p *consignment) error { p.Tracking = []string{"void"}; return nil }),
		steps.Wait("open", steps.On[consignment](closing, nil)),
		steps.HandOver("on", next, func(*consignment) consignment { return consignment{Email: "next@x"} }))))
	long := strings.Repeat("Long", 1000)
	a := p.Start("a", consignment{Email: " Änn@X ", Tracking: []string{long}})
	p.Start("b", consignment{Email: "änn@x"})
	wantFound(t, kit, byLabel("\u200bÄNN@x "), "a", "b")
	wantFound(t, kit, byLabel(strings.ToLower(long)), "a")
	wantFound(t, kit, orchestrator.Filter{LabelName: "email", LabelValue: "T1"})
	wantFound(t, kit, orchestrator.Filter{LabelName: "tracking", LabelValue: "t1", Key: "b"}, "b")

	enginetest.Check(t, repairOf(t, kit, a.ID, orchestrator.Repair{Action: orchestrator.ActionEdit, Patch: json.RawMessage(`{"email":"new@x"}`)}))
	wantFound(t, kit, byLabel("änn@x"), "b")
	wantFound(t, kit, byLabel("new@x"), "a")
	p.Cancel("b", "undo")
	wantFound(t, kit, byLabel("T1"), "a")
	wantFound(t, kit, byLabel("void"), "b")
	p.Signal("a", closing.With("", struct{}{}))
	wantFound(t, kit, orchestrator.Filter{LabelValue: "next@x", Process: "next"}, "a")
}

func TestABadLabelIsAFault(t *testing.T) {
	kit := labelKit(t)
	_, err := orchestrator.Register(t.Context(), kit.Engine(), consignments().Label("mail", "Email").Label("a=b", "email"))
	enginetest.ErrorIs(t, err, orchestrator.ErrInvalidDefinition, "email, scans, tracking", "a=b")
	p := orchestratortest.Register(kit, consignments())
	_, err = p.Handle().SignalLabelled(t.Context(), tracking("T"), scanned.With("", ""))
	enginetest.ErrorIs(t, err, orchestrator.ErrInvalid, `no label "tracking"`)
}

func TestSignalsByLabelAreKeptInOrderAndDeliveredOnce(t *testing.T) {
	kit := labelKit(t)
	p := orchestratortest.Register(kit, labelled(consignments()))
	p.Start("a", consignment{Email: "T1", Tracking: []string{"t1"}})
	for _, id := range []string{"1", "2", "1", "3"} {
		enginetest.Equal(t, "delivered early", p.SignalLabelled(tracking("T1"), scanned.With(id, "scan "+id)), false)
	}
	kit.Advance(59 * time.Minute)
	p.Signal("a", booked.With("", "T1"))
	enginetest.Equal(t, "delivered", p.SignalLabelled(tracking(" T1"), scanned.With("4", "scan 4")), true)
	p.Start("b", consignment{Tracking: []string{"T1"}})
	enginetest.Equal(t, "a repeat", p.SignalLabelled(tracking("T1"), scanned.With("2", "again")), true)
	p.SignalLabelled(tracking("T1"), scanned.With("5", "both"))
	enginetest.Equal(t, "a's scans", p.Get("a").Payload.Scans, []string{"scan 1", "scan 2", "scan 3", "scan 4", "both"})
	enginetest.Equal(t, "b's scans", p.Get("b").Payload.Scans, []string{"both"})

	p.SignalLabelled(tracking("t1"), steps.NewSignal[int]("scanned").With("6", 6))
	p.SignalLabelled(tracking("t1"), scanned.With("6", "corrected"))
	enginetest.Equal(t, "after a body that did not fit", p.Get("a").Payload.Scans[5:], []string{"corrected"})
}

func TestAnExpiredSignalIsVisibleAndCanBeSentAgain(t *testing.T) {
	kit := labelKit(t)
	p := orchestratortest.Register(kit, labelled(consignments()))
	p.SignalLabelled(tracking("T1"), scanned.With("1", "lost"))
	kit.Outage(time.Hour + time.Second)
	enginetest.Equal(t, "scans", len(p.Start("a", consignment{Tracking: []string{"T1"}}).Payload.Scans), 0)
	page := enginetest.Must(inspect.New(kit.Engine()).UnmatchedSignals(t.Context(), 0))
	if len(page.Signals) != 1 || !page.Signals[0].Expired || page.Signals[0].Value != "T1" || string(page.Signals[0].Body) != `"lost"` {
		t.Fatalf("unmatched: %+v", page)
	}
	enginetest.Equal(t, "delivered", p.SignalLabelled(tracking("T1"), scanned.With("1", "found")), true)
	enginetest.Equal(t, "unmatched", len(enginetest.Must(inspect.New(kit.Engine()).UnmatchedSignals(t.Context(), 0)).Signals), 0)
}

func TestBroadcastReachesThoseThatWaitNow(t *testing.T) {
	kit := labelKit(t)
	definition := func(name string) steps.Definition[consignment] {
		return steps.Define(name, steps.Sleep[consignment]("rest", time.Hour), steps.Wait("open", steps.On[consignment](closing, nil)))
	}
	p, other := orchestratortest.Register(kit, definition("p")), orchestratortest.Register(kit, definition("other"))
	p.Start("a", consignment{})
	p.Start("b", consignment{})
	other.Start("c", consignment{})
	enginetest.Must(p.Handle().ForTenant("acme").Start(t.Context(), "theirs", consignment{}))
	kit.Settle()
	kit.Outage(time.Hour) // their sleeps are over, though no worker has seen to that
	enginetest.Must(p.Handle().Start(t.Context(), "late", consignment{}))
	enginetest.Equal(t, "reached", p.Broadcast(closing.With("1", struct{}{})), 2)
	p.WantStatus("b", orchestrator.StatusDone)
	kit.Advance(time.Hour)
	enginetest.Equal(t, "reached by a repeat", p.Broadcast(closing.With("1", struct{}{})), 0)
	p.WantStatus("late", orchestrator.StatusWaiting)
	enginetest.Equal(t, "reached in all processes", enginetest.Must(kit.Engine().Broadcast(t.Context(), closing.With("1", struct{}{}))), 2)
	enginetest.Equal(t, "reached in the tenant", enginetest.Must(p.Handle().ForTenant("acme").Broadcast(t.Context(), closing.With("1", struct{}{}))), 1)
}

func TestFilesHaveLabels(t *testing.T) {
	kit := labelKit(t)
	enginetest.Check(t, kit.Engine().ServeFiles(enginetest.Must(files.NewHandlers(files.Config{}))))
	for process, source := range map[string]string{
		"p": strings.Replace(filetest.BPMN(`[[start end]]<endEvent id="end"/>`), `id="p"`, `id="p" s:labels=" email, t = tracking "`, 1),
		"j": `{"id": "j", "start": "end", "labels": {"any": ["email", "tracking"]}, "nodes": [{"id": "end", "type": "EndEvent"}]}`,
	} {
		enginetest.Must(kit.Engine().Deploy(t.Context(), enginetest.Must(files.Load([]byte(source)))))
		orchestratortest.Open[consignment](kit, process).Start(process, consignment{Email: "e", Tracking: []string{"T"}})
	}
	wantFound(t, kit, byLabel("e"), "j", "p")
	wantFound(t, kit, byLabel("T"), "j", "p")
}
