package admin_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func parking(message string) func(context.Context, *vars) error {
	return func(context.Context, *vars) error { return steps.Park(errors.New(message)) }
}

// refunds waits after a charge whose undo parks.
func (d *desk) refunds() *orchestrator.Process[vars] {
	return Must(orchestrator.Register(d.T.Context(), d.Engine, steps.Define("refunds",
		steps.Call("reserve", succeed).Undo(succeed),
		steps.Call("charge", succeed).Undo(parking("refunds are down")),
		steps.Wait("await pickup", steps.On(pickedUp, func(*vars, vars) {})),
	)))
}

// repair sends an action's form as the instance stands, and returns the address that follows.
func (d *desk) repair(id, action string, fields ...string) string {
	d.T.Helper()
	return d.submit("/instances/"+id+"/"+action, append(fields, "reason", "r", "revision", revision(d.Stored(id)))...).redirected()
}

// hidden returns a page's hidden fields, as pairs of name and value.
func (r reply) hidden() (fields []string) {
	for _, match := range regexp.MustCompile(`type="hidden" name="([^"]*)" value="([^"]*)"`).FindAllStringSubmatch(r.body, -1) {
		fields = append(fields, html.UnescapeString(match[1]), html.UnescapeString(match[2]))
	}
	return fields
}

func TestARefundThatWasNotMadeIsNotShownAsMade(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.refunds()
	b, console := d.browse()
	b.Use(browsertest.Screen{Width: 1280})
	for action, c := range map[string]struct{ says, undone string }{
		"terminate": {"Terminated without undo", ""}, "skip": {"with “charge” not undone", "reserve"},
	} {
		id := d.place(p, action, `{}`).ID
		cancelled := d.repair(id, "cancel")
		d.get(cancelled).is(200, "You asked to cancel it")
		Must(p.Drive(t.Context(), action))
		d.get(cancelled).is(200, "undo parked").lacks("banner good", "Cancel and undo")
		for _, dialog := range []string{"/cancel", "/terminate"} {
			d.get("/instances/"+id+dialog).is(200, "<b>charge, reserve</b>")
		}
		d.repair(id, action)
		Must(p.Drive(t.Context(), action))
		b.Visit(console + "instances/" + id)
		b.Await("#why", c.says)
		b.Await(`#diagram [data-step=charge]`, "not undone")
		b.Await(".legend", "Undone")
		b.Screenshot("not-undone-" + action)
		if got := browsertest.Eval[string](b, `[...document.querySelectorAll(".d-undone")].map(n => n.dataset.step).join()`); got != c.undone {
			t.Errorf("after %s, the steps shown as undone are %q", action, got)
		}
		if browsertest.Eval[bool](b, `document.getElementById("diagram").textContent.includes("has an undo")`) {
			t.Errorf("after %s, a step still offers its undo", action)
		}
	}
}

func TestANoticeNeedsItsEntryInTheHistory(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	id := d.place(d.checkout(), "k", `{}`).ID
	for _, action := range []string{"cancel", "terminate", "run-again", "retry"} {
		d.get("/instances/" + id + "?done=" + action).is(200).lacks("banner good")
	}
	b, console := d.browse()
	b.Visit(console + d.repair(id, "pause")[1:])
	b.Await("#notice", "You paused it")
	if search := browsertest.Eval[string](b, "location.search"); search != "" {
		t.Errorf("the address keeps %q", search)
	}
	// The buttons change around the one that has the focus.
	browsertest.Eval[any](b, `document.querySelector("#actions [href$=skip]").focus(), 1`)
	d.repair(id, "resume")
	b.Await("#notice:empty", "")
	b.Await("#actions:not(:has([href$=resume])) :focus", "Skip step")
}

func TestTimesAndAttemptsAreTheRealOnes(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	untouched := Must(p.Start(t.Context(), "untouched", vars{})).ID
	d.get("/instances/" + untouched).is(200).lacks("0001")
	d.get("/api/instances/" + untouched).is(200).lacks(`"since":"0001`)

	parked := d.place(p, "parked", `{}`).ID
	since := func() time.Time { return Must(inspect.New(d.Engine).Overview(t.Context())).Parked[0].Since }
	before := since()
	d.repair(parked, "edit", "f/token", "other")
	if after := since(); !after.Equal(before) {
		t.Errorf("an edit moved the group's time from %v to %v", before, after)
	}

	flaky := Must(orchestrator.Register(t.Context(), d.Engine, steps.Define("flaky",
		steps.Call("call", func(context.Context, *vars) error { return errors.New("down") }).Retry(steps.Interval{Every: time.Hour, Attempts: 7}))))
	d.get("/instances/"+d.place(flaky, "k", `{}`).ID).is(200, "failed once of 7: down")
}

func TestAStaleSkipNeverMovesOnToTheNextStep(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	id := d.place(p, "k", `{}`).ID
	b, console := d.browse()
	b.Use(browsertest.Screen{Width: 1366, Height: 650})
	b.Visit(console + "instances/" + id)
	b.Click("#actions [href$=skip]")
	b.Await("dialog[open]", "Step to skip")
	d.repair(id, "skip")
	waiting := Must(p.Drive(t.Context(), "k")).Instance
	b.Press("paid by hand\r")
	b.Await("dialog .problem", "no longer there")
	b.InSight("dialog #problem", "dialog .problem", "dialog .danger")
	b.Screenshot("stale-skip")
	b.Holds("[name=step]", "")
	b.Holds("[name=reason]", "paid by hand")
	d.submit("/instances/"+id+"/skip", "step", "", "reason", "r", "revision", revision(waiting)).is(400, "Choose one")
	if d.Stored(id).Revision != waiting.Revision {
		t.Error("the wait was skipped")
	}
}

func TestABulkRepairChangesThoseCountedOnce(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	var ids []string
	for i := range 3 {
		ids = append(ids, d.place(p, fmt.Sprint("early-", i), `{}`).ID)
	}
	const path = "/bulk?status=FAILED&step=charge"
	form := append(d.get(path).is(200, "Retry now: 3", "<dd>Parked").hidden(), "reason", "r")
	late := d.place(p, "late", `{}`)
	d.repair(ids[0], "edit", "f/token", "changed since, and still parked")
	d.submit(path, form...).is(200, "3 changed")
	for i := range 3 {
		Must(p.Drive(t.Context(), fmt.Sprint("early-", i)))
	}
	d.submit(path, form...).is(200, "0 changed", "3 no longer matched")
	if d.Stored(late.ID).Revision != late.Revision {
		t.Error("an instance that was not counted was changed")
	}
	d.submit(path, "reason", "r").is(400, "confirm again", "Retry now: 4")

	b, console := d.browse()
	b.Visit(console + path[1:] + "&action=pause")
	b.Await("[name=reason]:focus", "")
	b.Press("hold\r")
	b.Await(".banner", "4 changed")
	b.Reload()
	b.Await("form.sheet", "Pause: 0")
}

func TestABulkPatchCannotReplaceWhatHoldsAHiddenField(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{Redact: hideSecrets})
	p := d.checkout()
	secret, plain := d.place(p, "secret", sensitive), d.place(p, "plain", `{"items": []}`)
	for _, items := range []any{"gone", []any{vars{"sku": "c"}}, nil} {
		patch := vars{"action": "edit", "reason": "r", "patch": vars{"items": items}}
		d.post("/api/repairs", vars{"filter": vars{"process": "checkout"}, "repair": patch}).is(200, `"changed":1,"refused":1`, "hidden from you")
	}
	const path = "/bulk?process=checkout&action=edit"
	d.submit(path, append(d.get(path).hidden(), "reason", "r", "patch", `{"items": 1}`)...).is(200, "1 changed, 1 left")
	if d.Stored(secret.ID).Revision != secret.Revision || !strings.Contains(string(d.Stored(plain.ID).Payload), `"items": 1`) {
		t.Errorf("the payloads are %s and %s", d.Stored(secret.ID).Payload, d.Stored(plain.ID).Payload)
	}
}
