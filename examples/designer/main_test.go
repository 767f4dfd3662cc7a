package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/browsertest"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/tasks"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var laptop, phone = browsertest.Screen{Width: 1366, Height: 768}, browsertest.Screen{Width: 390, Height: 844}

type tour struct {
	*browsertest.Browser
	*company
	t        *testing.T
	address  string
	supplier *enginetest.Log
}

func begin(t *testing.T) *tour {
	db, supplier := pgtest.Open(t), new(enginetest.Log)
	c := enginetest.Must(openCompany(t.Context(), db, pgtest.Schema(t, db), supplier))
	listener := enginetest.Must(net.Listen("tcp", "127.0.0.1:0"))
	enginetest.Background(t, func(ctx context.Context) error { return c.serve(ctx, listener) })
	b := browsertest.Open(t)
	b.Use(laptop)
	return &tour{b, c, t, "http://" + listener.Addr().String(), supplier}
}

func (b *tour) as(person, page string) { b.Visit(b.address + "/as/" + person + "/" + page) }

// submit waits for the page that follows a form, whose arrival would abort a visit.
func (b *tour) submit(button string) {
	browsertest.Eval[string](b.Browser, `document.body.dataset.left = "yes"`)
	b.Click(button)
	b.Await("body:not([data-left])", "")
}

// retype replaces what is in a control, key by key.
func (b *tour) retype(selector, text string) {
	b.Click(selector)
	browsertest.Eval[bool](b.Browser, "(document.activeElement.select(), true)")
	b.Press(text)
}

// choose picks the option with this text.
func (b *tour) choose(selector, text string) {
	b.Await(selector+" option", text)
	browsertest.Eval[bool](b.Browser, fmt.Sprintf(`(s => (s.value = [...s.options].find(o => o.text == %q).value, s.dispatchEvent(new Event("change"))))(document.querySelector(%q))`, text, selector))
}

// control presses a letter with Ctrl.
func (b *tour) control(letter string) {
	browsertest.Eval[bool](b.Browser, fmt.Sprintf(`document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: %q, ctrlKey: true, bubbles: true}))`, letter))
}

func (b *tour) start(template string) {
	b.as("olga", "designer")
	b.Click("#template-" + template)
	b.Await("dialog", "You can change all of it")
	b.Click("dialog .primary")
	b.Await(".ds-end", "Done")
}

func (b *tour) publish(change string, version int) {
	b.Click("#publish")
	b.Await("dialog", change)
	b.Screenshot(fmt.Sprint("publish-", version))
	b.Click("dialog .primary")
	b.Await("#state", fmt.Sprint("Published as version ", version))
}

func (b *tour) buy(item, amount, key string) {
	b.as("tom", "new/purchase-request")
	b.Fill(`[name="f/item"]`, item)
	b.Fill(`[name="f/amount"]`, amount)
	b.Click("#request .primary")
	b.Await("#notice", "Your request is in, as "+key)
}

// open waits until a person has a task of a request, and opens it.
func (b *tour) open(person, key, title string) {
	b.t.Helper()
	entry := enginetest.Must(directory.Search(b.t.Context(), person, 1))[0]
	pgtest.Eventually(b.t, person+" to get "+title, func() bool {
		for _, task := range enginetest.Must(tasks.For(b.engine, tasks.Person{ID: person, Groups: entry.Groups}).List(b.t.Context(), tasks.Query{})).Tasks {
			if task.BusinessKey == key && task.Title == title {
				b.as(person, "tasks/"+task.ID)
				return true
			}
		}
		return false
	})
}

func (b *tour) approve(person, key, title string) {
	b.t.Helper()
	b.open(person, key, title)
	b.Await("#answer .primary", "Approve")
	b.submit("#answer .primary")
	b.Await("#progress", "")
}

func (b *tour) awaitOrder(key string) {
	b.t.Helper()
	pgtest.Eventually(b.t, "the order for "+key, func() bool { return strings.Contains(b.supplier.String(), "has order PO-"+key) })
}

func TestAFlowIsBuiltPublishedUsedAndRetuned(t *testing.T) {
	b := begin(t)
	b.Visit(b.address)
	b.Click("#olga")
	b.Await("h1", "Designer")
	b.start("purchase")

	b.Click("#flow > .ds-gap:nth-last-child(2) .ds-plus")
	b.Await("#menu", "Automatic step")
	b.Screenshot("menu")
	b.Click("#menu .ds-automatic")
	b.Await(".ds-card.ds-faulty", "Choose what this step does")
	b.Await("#problems", "1 problem")
	b.choose("#panel select", "Place the order")
	b.retype("#panel [name=name]", "Order it")
	b.Await("#problems[hidden]", "")
	b.Click(`[data-id="Manager"]`)
	b.Await("#saved", "Saved")
	b.Screenshot("designer")

	b.Click("#try")
	b.Fill(`#trial [name="f/requester"]`, "tom")
	b.Fill(`#trial [name="f/amount"]`, "25 000")
	b.Click("#trial .primary")
	for _, want := range []string{"王伟", "Last approver: Director", "group Directors", "not run in a trial", "the request is approved"} {
		b.Await("#outcome", want)
	}
	b.Await(`.ds-taken[data-id="Large"]`, "")
	b.Await(`[data-id="Medium"]:not(.ds-taken)`, "")
	b.Screenshot("try")
	enginetest.Equal(t, "orders after a trial", b.supplier.String(), "")
	b.publish("Its table “Approval limits” is published with it", 1)

	b.buy("Клавиатура", "800", "PUR-1001")
	b.buy("服务器", "5 000,50", "PUR-1002")
	b.as("wei", "tasks")
	b.Await(".task", "Tom Becker")
	b.Screenshot("inbox")
	b.approve("wei", "PUR-1001", "Manager’s approval")
	b.awaitOrder("PUR-1001")
	b.approve("wei", "PUR-1002", "Manager’s approval")

	b.open("farah", "PUR-1002", "Finance’s approval")
	b.Await("#details", "5\u202f000.50\u00a0EUR")
	b.Click("#return summary")
	b.Fill(`[name="return.text"]`, "Take the larger one")
	b.Screenshot("approval")
	b.submit("#return button")
	b.open("tom", "PUR-1002", "Request")
	b.as("tom", "requests")
	b.Await(".task", "Sent back to you")
	b.Click(".task")
	b.Await("#way", "Take the larger one")
	b.Click("#way .primary")
	b.Await("#answer .primary", "Send again")
	b.Holds(`[name="f/item"]`, "服务器")
	b.Fill(`[name="f/amount"]`, "12000")
	b.submit("#answer .primary")
	b.approve("wei", "PUR-1002", "Manager’s approval")
	b.approve("ivan", "PUR-1002", "Finance’s check")
	b.approve("dana", "PUR-1002", "Director’s approval")
	b.awaitOrder("PUR-1002")

	b.as("olga", "designer/flows/purchase-request")
	b.Click(`[data-id="Limits"]`)
	b.Click("#panel a.button")
	b.retype(`[data-row="0"][data-column="0"]`, "<= 500")
	b.Await("#state", "Changed since version 1")
	b.Screenshot("table")
	b.publish("<= 1000 → <= 500", 2)

	b.buy("Another keyboard", "800", "PUR-1003")
	b.approve("wei", "PUR-1003", "Manager’s approval")
	b.open("farah", "PUR-1003", "Finance’s approval")
	enginetest.Equal(t, "the flow's version", enginetest.Must(b.engine.Find(t.Context(), "PUR-1003"))[0].ProcessVersion, 1)

	b.Use(phone)
	b.as("tom", "requests")
	b.FitsFingers()
	b.Screenshot("requests-phone")
	b.Click(".task")
	b.Await("#way", "group Finance")
	b.Screenshot("request-phone")
	b.Click("#withdraw summary")
	b.Click("#withdraw button")
	b.Await("h1", "Withdrawn")

	b.Use(laptop)
	b.as("olga", "designer/tables/purchase-request-limits/history")
	b.Screenshot("history")
	b.Click(`[value="rollback"]`)
	b.Await("#notice", "Version 1 is in force again")
	b.buy("A third keyboard", "800", "PUR-1004")
	b.approve("wei", "PUR-1004", "Manager’s approval")
	b.awaitOrder("PUR-1004")
	b.as("carl", "audit")
	b.Await("main", "purchase-request-limits")
}
