package main

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/browsertest"
	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// A walk is a browser on a running office.
type walk struct {
	*browsertest.Browser
	t    *testing.T
	site string
}

// serve returns a running office and its address.
func serve(t *testing.T, mail io.Writer) (*office, string) {
	schema := pgtest.Schema(t, pgtest.Open(t))
	o, err := openOffice(t.Context(), &bank{db: pgtest.Open(t), pace: time.Millisecond, mail: mail}, schema)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- o.serve(ctx, listener) }()
	t.Cleanup(func() {
		cancel()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return o, "http://" + listener.Addr().String()
}

func begin(t *testing.T) walk {
	b := browsertest.Open(t)
	b.Use(browsertest.Screen{Width: 1280, Height: 760})
	_, site := serve(t, t.Output())
	return walk{b, t, site}
}

// open goes to a loan's task by way of somebody's list.
func (w walk) open(who, key string) {
	w.t.Helper()
	w.Visit(w.site + "/as/" + who + "/tasks")
	w.Await(".task", key)
	w.Visit(browsertest.Eval[string](w.Browser, `[...document.querySelectorAll(".task")].find(a => a.textContent.includes("`+key+`")).href`))
}

func (w walk) complete(then string) {
	w.t.Helper()
	w.Click("[value=complete]")
	w.Await(".explanation", then)
}

func (w walk) prepare(key, amount, then string) {
	w.t.Helper()
	w.open("clerk", key)
	w.Fill("#f-amount", amount)
	w.Click("[value='36']")
	w.Fill("#f-purpose", "New equipment")
	w.complete(then)
}

func (w walk) decide(key, decision, then string) {
	w.t.Helper()
	w.open("underwriter", key)
	w.Holds("#f-note", "")
	w.Click(`[value='"` + decision + `"']`)
	w.complete(then)
}

// act uses one of the task's smaller forms.
func (w walk) act(action, field, text, notice string) {
	w.t.Helper()
	w.Click("#" + action + " summary")
	w.Click("[name='" + action + "." + field + "']")
	w.Press(text + "\r")
	w.Await(".banner.good", notice)
}

func (w walk) funds(want string) {
	w.t.Helper()
	pgtest.Eventually(w.t, want, func() bool {
		w.Visit(w.site)
		return browsertest.Eval[string](w.Browser, `document.getElementById("funds").textContent`) == want
	})
}

// look checks that the page fits a telephone.
func (w walk) look(name string) {
	w.t.Helper()
	w.Screenshot(name)
	w.Use(browsertest.Screen{Width: 375, Height: 700, Dark: true})
	w.Screenshot(name + "-narrow")
	if name != "lobby" {
		w.FitsFingers()
	}
	w.Use(browsertest.Screen{Width: 1280, Height: 760})
}

func TestSmallLoans(t *testing.T) {
	t.Parallel()
	w := begin(t)
	w.Visit(w.site)
	w.look("lobby")
	w.Click("form button")
	w.Await(".task", "L-1005")
	w.look("inbox")

	w.open("clerk", "L-1001")
	w.Click("#f-amount")
	w.Press("five thousand\r")
	w.Await("#f-amount-problem", "must be a whole number")
	w.Await("#f-purpose-problem", "is required")
	w.Holds(":focus", "five thousand")
	w.look("problems")
	w.prepare("L-1001", "5,000", "receive signed contract")
	w.Await("#progress li.done", "Pre-approval")
	w.look("progress")

	w.prepare(unluckyKey, "2 500", "An outside system is slow or down at “credit scoring”")
	if page := browsertest.Eval[string](w.Browser, "document.body.innerText"); strings.Contains(page, "answered 503") {
		t.Errorf("the clerk is shown the error:\n%s", page)
	}
	w.look("slow")
	w.Click(".who a")
	w.Await("#support", "")
	w.Click("#support")
	w.Await("#find", "") // the lobby names the loan too, so its key proves nothing
	w.Shortcut("/")
	w.Press(unluckyKey + "\r")
	w.Await("#why", "The next attempt is due in")
	w.Click("#actions [href$=retry]")
	w.Await("dialog[open]", "Reason")
	w.Press("the bureau is back\r")
	w.Await("#related", "Receive signed contract")
	w.Screenshot("instance")

	w.Visit(w.site + "/as/mailroom/stations")
	w.Await(".count", "2 waiting")
	w.Screenshot("stations")
	w.Click(".count")
	w.Await("#open", "2")
	w.Press("l-1001\rL-1001\rL-9\rL-1002\r") // with no pause, as a scanner does
	w.Await("#scans li:nth-child(4).good", "L-1001")
	w.Await("#scans li:nth-child(3)", "Already done")
	w.Await("#scans li:nth-child(2).bad", "L-9")
	w.Await("#tally", "2")
	w.Holds("#key:focus", "")
	w.look("station")
	w.funds("0 euros reserved, 7500 paid out")
}

func TestLargeLoans(t *testing.T) {
	t.Parallel()
	w := begin(t)
	w.prepare("L-1003", "90.000", "waits for a person at “pre-approval”")
	w.open("underwriter", "L-1003")
	w.Await("#reason", "90000 euros is above the automatic limit")
	w.Await("#details", "[redacted]")
	w.Fill("#f-note", "Too much for the turnover.")
	w.Click(`[value='"rework"']`)
	w.Click("[value=claim]")
	w.Await("h1", "Claimed by you")
	w.Holds("#f-note", "Too much for the turnover.")
	w.look("hybrid")
	w.complete("prepare application")

	w.open("clerk", "L-1003")
	w.Await("#details", "Too much for the turnover.")
	w.Holds("#f-amount", "90000")
	w.Fill("#f-amount", "80000")
	w.complete("pre-approval")
	w.decide("L-1003", "approve", "board approval")

	w.open("manager", "L-1003")
	w.Fill("#f-note", "A sound business.")
	w.Click("#schedule summary")
	w.Fill("[name='schedule.at']", "2099-01-31T09:00")
	w.Click("[value=schedule]")
	w.Await(".explanation", "will be sent")
	w.Screenshot("scheduled")
	w.Click("[value=cancel_send]")
	w.Await(".banner.good", "will not be sent")
	w.Holds("#f-note", "A sound business.")
	w.complete("Waiting for group board")
	w.act("nudge", "text", "Today, please", "Nudged")

	w.open("director", "L-1003")
	w.Await("#thread", "A sound business.")
	w.Fill("[name='comment.text']", "Has anyone seen the lease?")
	w.Click("[value=comment]")
	w.Await("#thread", "the lease")
	w.Click("#reject summary")
	w.look("board")
	w.complete("receive signed contract")
	w.funds("80000 euros reserved, 0 paid out")

	w.prepare("L-1004", "60000", "pre-approval")
	w.decide("L-1004", "approve", "board approval")
	w.funds("140000 euros reserved, 0 paid out")
	w.open("director", "L-1004")
	w.act("reject", "text", "No security offered", "rejected")
	w.Await("#progress .explanation", "ended as rejected")
	w.Await("#progress li.undone", "funds")
	w.look("refused")
	w.funds("80000 euros reserved, 0 paid out")
}
