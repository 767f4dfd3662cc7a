package admin_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
)

func TestAKeyIsOfferedHoweverItIsTyped(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	bare, prefixed, half := d.place(p, "1042", `{}`).ID, d.place(p, "L-7001", `{}`).ID, d.place(p, "42", `{}`).ID
	for want, spellings := range map[string][]string{
		bare: {"#1042", "order 1042", "10 42", "Order no. 1042.", "№1042", "１０４２", "order1042"}, prefixed: {"l 7001", "loan #L-7001", "“L–7001”"},
	} {
		for _, typed := range spellings {
			d.get("/instances?q="+url.QueryEscape(typed)).is(200, "Do you mean", want).lacks(half, "Repair all")
		}
	}
	d.get("/instances?q=%231042&status=DONE").is(200, "Nothing matches")
}

func TestFiltersTakeTheNamesThatPagesShow(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	parked := d.place(d.checkout(), "parked", `{}`).ID
	Must(0, d.ServeFiles(Must(files.NewHandlers(files.Config{}))))
	d.send("POST", "/api/deployments", strings.NewReader(`<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"><process id="claim" isExecutable="true">
		<startEvent id="s"/><userTask id="Activity_0x7" name="Review the claim"/><endEvent id="e"/>
		<sequenceFlow id="a" sourceRef="s" targetRef="Activity_0x7"/><sequenceFlow id="b" sourceRef="Activity_0x7" targetRef="e"/></process></definitions>`)).is(200)
	d.StartWorker()
	claim := Must(orchestrator.Open[vars](d.Engine, "claim").Start(t.Context(), "c-1", vars{})).ID
	(&office{desk: d}).task(claim, "Activity_0x7")
	for _, typed := range []string{"REVIEW", " “Review the claim” ", "the cl", "Activity_0x7"} {
		d.get("/instances?step_contains="+url.QueryEscape(typed)).is(200, claim).lacks(parked)
	}
	d.get("/instances?step_contains=activity").is(200, "Nothing matches")
	d.get("/instances?error_contains=Gateway+TIME").is(200, parked).lacks(claim)
	d.get("/instances?error_contains=%25").is(200, "Nothing matches")
	d.get("/instances?step=Activity_0x7").is(200, "exactly “<bdi>Review the claim")
	d.get("/bulk?step=Activity_0x7&action=skip").is(200, "<dd>Review the claim", "selected>Review the claim").lacks(">Activity_0x7")
	d.get("/instances/"+claim+"/skip").is(200, "selected>Review the claim")
	d.repair(claim, "skip", "step", "Activity_0x7")
	d.get("/instances/"+claim).is(200).lacks(">Activity_0x7", "“Activity_0x7")
}

func TestBackAndPreviousShowWhatTheySay(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	for i := range 101 {
		Must(p.Start(t.Context(), fmt.Sprintf("k%03d", i), vars{}))
	}
	b, console := d.browse()
	b.Visit(console + "instances?q=k")
	for _, step := range [][2]string{{"next", "k050"}, {"next", "k100"}, {"prev", "k050"}, {"prev", "k000"}} {
		b.Click("[rel=" + step[0] + "]")
		b.Await("tbody tr:first-child", step[1])
	}
	b.Fill("[name=status]", "DONE")
	b.Click(".filters .primary")
	b.Await(".empty", "Nothing matches")
	browsertest.Eval[int](b, "history.back(), 1")
	b.Await("tbody", "k000")
	b.Holds("[name=status]", "")
}
