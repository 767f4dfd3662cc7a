package admin_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

type shipment struct {
	Count  int64     `json:"count"`
	Kilos  float64   `json:"kilos,omitempty" max:"5000"`
	Ready  time.Time `json:"ready,omitzero"`
	Urgent bool      `json:"urgent"`
	Lane   string    `json:"lane,omitempty" enum:"air,sea"`
	Sizes  []int     `json:"sizes"`
	To     *struct {
		City string `json:"city"`
		Gate bool   `json:"has_gate"`
	} `json:"to"`
	Extras map[string]int `json:"extras"`
}

func TestFormsReadWhatPeopleType(t *testing.T) {
	t.Parallel()
	o := newOffice(t, asking[shipment]("ship"))
	ship := o.task(o.start("k"), "ship")
	try := func(field, typed string) reply {
		return o.as("ana").do(ship, "schedule", "answering", "1", "schedule.at", "2099-01-01 09:00", "zone", "Europe/Berlin", "f/count", "1", "f/"+field, typed)
	}
	for _, c := range [][3]string{
		{"count", " 12 000 ", `"count":12000`}, {"count", "12,500", `"count":12500`}, {"count", "1.234.567", `"count":1234567`}, {"count", "12,34,567", `"count":1234567`},
		{"count", "−007", `"count":-7`}, {"count", "１２", `"count":12`}, {"count", "3,00", `"count":3`}, {"count", "9007199254740993", `"count":9007199254740993`},
		{"kilos", "1.234,5", `"kilos":1234.5`}, {"kilos", "1,234.50", `"kilos":1234.5`}, {"kilos", "1'234.5", `"kilos":1234.5`},
		{"kilos", "0,125", `"kilos":0.125`}, {"kilos", ".5", `"kilos":0.5`}, {"kilos", "1.2340", `"kilos":1.234`},
		{"ready", "2030-07-01 09:00", `"ready":"2030-07-01T09:00:00+02:00"`}, {"urgent", "on", `"urgent":true`}, {"lane", `"sea"`, `"lane":"sea"`},
		{"sizes", "1\r\n\r\n2 000\r\n", `"sizes":[1,2000]`}, {"to/city", "Köln", `"to":{"city":"Köln","has_gate":false}`}, {"extras", `{"a": 1}`, `"extras":{"a":1}`},
	} {
		try(c[0], c[1]).is(200)
		var stored struct {
			Answers []struct{ Result json.RawMessage }
		}
		Must(0, json.Unmarshal([]byte(o.get("/api"+ship).body), &stored))
		if got := string(stored.Answers[0].Result); !strings.Contains(got, c[2]) {
			t.Errorf("%s %q gave %s", c[0], c[1], got)
		}
		o.do(ship, "cancel_send").is(200)
	}
	for _, c := range [][3]string{
		{"count", "", "Count is required."}, {"count", "1,5", "Count must be a whole number."}, {"count", "12 €", "with no unit"}, {"count", "1 2", "with no unit"},
		{"count", "1,2,3", "with no unit"}, {"count", "99999999999999999999", "Count is too large"}, {"kilos", "1,234", "write 1234 if you mean thousands, or 1,2340"},
		{"kilos", "NaN", "Kilos must be a number"}, {"kilos", "6000", "Kilos must be at most 5000."}, {"ready", "01/02/2030", "with the year first"},
		{"sizes", "1\nbig", "Sizes has “big”, which must be a whole number"}, {"extras", "{\n,}", "Extras is not valid JSON, on line 2"},
	} {
		try(c[0], c[1]).is(400, c[2], c[1], `aria-describedby="f-`+c[0]+`-problem"`)
	}
	try("to/has_gate", "on").is(400, "City is required.", " checked")
}

func TestATaskWithNoFormTakesJSON(t *testing.T) {
	t.Parallel()
	o := newOffice(t, steps.Call("unused", succeed))
	Must(0, o.ServeFiles(Must(files.NewHandlers(files.Config{}))))
	o.send("POST", "/api/deployments", strings.NewReader(`<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"><process id="plain" isExecutable="true">
		<startEvent id="s"/><userTask id="review"/><endEvent id="e"/>
		<sequenceFlow id="a" sourceRef="s" targetRef="review"/><sequenceFlow id="b" sourceRef="review" targetRef="e"/></process></definitions>`)).is(200)
	o.process = orchestrator.Open[vars](o.Engine, "plain")
	review := o.task(o.start("k"), "review")
	o.as("ana").get(review).is(200, `name="f/"`)
	o.do(review, "complete", "answering", "1", "f/", "[1]").is(400, "Result must be a JSON object", "[1]</textarea>")
	o.do(review, "complete", "answering", "1", "f/", `{"verdict": "fine"}`).is(200, "<dt>Verdict</dt><dd><bdi>fine")
	o.await(review, "All done.")
}

func TestAStationAsksForItsFieldsInABrowser(t *testing.T) {
	t.Parallel()
	o := newOffice(t, asking[shipment]("weigh").AtStation("scales"))
	o.asRole("ana", admin.RoleOperator)
	b, console := o.browse()
	b.Visit(console + "stations/scales") // while it is empty, and so has no form
	weigh := o.task(o.start("P-1"), "weigh")
	o.task(o.start("P-2"), "weigh")
	b.Press("P-1\r")
	b.Await("#scans li", "fields to fill in")
	b.Press("P-1\r") // a double scan, into the field that now has the focus
	if count := browsertest.Eval[string](b, "document.getElementById('f-count').value"); count != "" {
		t.Errorf("the count is %q", count)
	}
	b.Press("many\r")
	b.Await("#f-count-problem", "whole number")
	b.Screenshot("station-fields")
	b.Fill("#f-count:focus", "1,200")
	b.Press("\r")
	b.Await("#scans li.good", "P-1")
	b.Press("P-2\r")
	b.Await("#f-count-problem", "is required") // the first parcel's count did not go with the second
	if key := browsertest.Eval[string](b, "document.getElementById('key').value"); key != "P-2" {
		t.Errorf("the key is %q", key)
	}
	o.get("/api"+weigh).is(200, `"count":1200`)
}
