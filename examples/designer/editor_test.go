package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/steptable/steptable/internal/dev/browsertest"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/studio"
)

func (b *tour) wantCards(want string) {
	b.t.Helper()
	enginetest.Equal(b.t, "the cards", browsertest.Eval[string](b.Browser, `[...document.querySelectorAll(".ds-card:not(.ds-request) b")].map(e => e.textContent).join(", ")`), want)
}

func (b *tour) stored(key string) (studio.Draft, *flow.Flow) {
	draft := enginetest.Must(sealed.Open(b.studio).For("li", []string{"*"}).Open(b.t.Context(), studio.ID{Kind: studio.Flow, Key: key}))
	return draft, enginetest.Must(flow.Decode(draft.Document))
}

func (b *tour) store(draft studio.Draft, f *flow.Flow) {
	enginetest.Must(sealed.Open(b.studio).For("li", []string{"*"}).Save(b.t.Context(), draft.ID, draft.Revision, enginetest.Must(json.Marshal(f))))
}

func TestEditingByKeyboardAndWithOthers(t *testing.T) {
	b := begin(t)
	b.Use(browsertest.Screen{Width: 1366, Height: 768, Dark: true})
	b.start("leave")
	b.Click(`[data-id="Manager"]`)
	b.Shortcut("+")
	b.Press("\r") // the menu's first: an approval
	b.Press("\r")
	b.retype("#panel [name=name]", "Согласование с 人力资源部")
	b.Click("#panel .ds-picker input")
	b.Press("иван")
	b.Await(".ds-offers:not(:has(button + button))", "Иван Петров")
	b.Press("\r")
	b.Await(".ds-card[aria-current]", "Иван Петров")
	b.Click("#panel .ds-picker input")
	b.Await(".ds-offers", "李娜")
	b.Screenshot("dark")

	const own = "Согласование с 人力资源部"
	b.Click(".ds-card[aria-current]")
	b.control("x")
	b.wantCards("Manager’s approval, Director’s approval, Tell HR")
	b.Click(`[data-id="LengthNo"]`)
	b.control("v")
	b.control("d")
	b.wantCards("Manager’s approval, Director’s approval, " + own + ", " + own + ", Tell HR")
	b.Press(kb.Delete)
	b.Click(`#panel [title^="Move up"]`)
	b.Click(`#panel [title^="Move up"]`)
	b.wantCards("Manager’s approval, " + own + ", Director’s approval, Tell HR")
	b.control("z")
	b.wantCards("Manager’s approval, Director’s approval, " + own + ", Tell HR")
	b.control("y")
	b.wantCards("Manager’s approval, " + own + ", Director’s approval, Tell HR")

	browsertest.Eval[bool](b.Browser, `[["dragstart", '[data-id="Tell"]'], ["dragover", '[data-after="Request"]'], ["drop", '[data-after="Request"]']].every(([type, at]) =>
		document.querySelector(at).dispatchEvent(new DragEvent(type, {bubbles: true, dataTransfer: new DataTransfer()})))`)
	b.wantCards("Tell HR, Manager’s approval, " + own + ", Director’s approval")
	b.control("z")

	b.Click(`[data-id="LengthYes"]`)
	b.retype(`#panel [aria-label="Value"]`, "1,000")
	b.Await(`[data-id="LengthYes"]`, "could be read in two ways")
	b.Screenshot("condition")
	b.retype(`#panel [aria-label="Value"]`, "7")

	b.Click(`[data-id="Request"]`)
	const days = "#panel .ds-fields > details:nth-child(3)"
	b.Click(days + " > summary")
	b.Screenshot("fields")
	b.Click(days + ` [title="Remove the field"]`)
	b.Await("dialog", "The branch “Long leave” of “How long is it?”")
	b.Click("dialog .primary")
	b.Await(`[data-id="LengthYes"]`, "no longer exists")
	b.control("z")
	b.Await("#problems[hidden]", "")
	b.Await("#saved", "Saved")

	draft, f := b.stored("leave-request")
	enginetest.Equal(t, "the stored limit", f.Cards[1].Branches[0].Rules[0].Value, "7")
	f.Name = "请假申请"
	b.store(draft, f)
	b.retype("#panel [name=name]", "Отпуск")
	b.Await("#alarm", "has changed this draft in the meantime")
	b.Screenshot("conflict")
	_, f = b.stored("leave-request")
	enginetest.Equal(t, "the name, which must not be overwritten", f.Name, "请假申请")
	b.Click("#alarm .primary")
	b.Await("#name", "请假申请")
	b.control("z")
	b.Await("#name", "Отпуск")
}

func TestPastingIntoATableAndTryingIt(t *testing.T) {
	b := begin(t)
	b.start("purchase")
	b.as("olga", "designer/tables/purchase-request-limits")
	b.Click(`[data-row="0"][data-column="0"]`)
	browsertest.Eval[bool](b.Browser, `(clipboardData => (clipboardData.setData("text/plain", "Last approver\tAmount\r\nManager\t<= 999,50\r\n\t\r\nFinance\t900 – 5 000\r\nDirector\t> 6 000\r\n"),
		document.activeElement.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}))))(new DataTransfer())`)
	b.Await("#panel .ds-finding", "No row fits when Amount > 5000 and <= 6000")
	b.Holds(`[data-row="1"][data-column="0"]`, "900 – 5 000")
	b.choose("#panel select", "The only one: rows must not overlap")
	b.Await("tbody tr:nth-child(2) .ds-marked.bad", "2")
	b.Await("#panel .ds-finding", "Rows 1 and 2 overlap")
	b.Screenshot("overlap")
	b.retype(`[data-row="1"][data-column="0"]`, "(999,50..6000]")
	b.Await("#problems[hidden]", "")
	b.Click("#try")
	b.Fill(`#trial [name="f/column0"]`, "999,51")
	b.Click("#trial .primary")
	b.Await("#outcome", "Finance")
	b.Await("tbody tr:nth-child(2).ds-taken", "")
}

func TestAClaimWithRowsAndAFileOnAPhone(t *testing.T) {
	b := begin(t)
	b.start("expense")
	b.publish("The first version", 1)
	receipt := filepath.Join(t.TempDir(), "чек.pdf")
	enginetest.Check(t, os.WriteFile(receipt, []byte("paid"), 0o600))

	b.Use(phone)
	b.as("tom", "new")
	b.Click(".ds-tile")
	b.Fill(`[name="f/purpose"]`, "出差")
	b.Upload(`[name="u/receipts"]`, receipt)
	b.Click(".another")
	b.Click(".another")
	for row, cells := range map[int][]string{0: {"2030-01-02", "Train", "420,10"}, 2: {"2030-01-03", "Hotel", "99.999 9"}} {
		for i, key := range []string{"day", "what", "amount"} {
			b.Fill(fmt.Sprintf(`[name="f/expenses/%d/%s"]`, row, key), cells[i])
		}
	}
	b.Click("#request .primary")
	b.Await(".repeated:nth-of-type(2) .problem", "Amount must be a number")
	b.FitsFingers()
	b.Screenshot("claim-phone")
	b.Fill(`[name="f/expenses/1/amount"]`, "80")
	b.Click("#request .primary")
	b.Await("#details .repeats", "420.10\u00a0EUR")
	b.Await("#details a", "чек.pdf")
	b.Screenshot("claimed-phone")
	enginetest.Equal(t, "the file", browsertest.Eval[string](b.Browser, `(x => (x.open("GET", document.querySelector("#details a").href, false), x.send(), x.responseText))(new XMLHttpRequest())`), "paid")
	b.approve("wei", "EXP-1001", "Manager’s approval")
	b.open("dana", "EXP-1001", "Director’s approval") // the rows add up to 500.10
}

func TestAHundredCardsAndAFileFromElsewhere(t *testing.T) {
	b := begin(t)
	b.start("blank")
	draft, f := b.stored("blank-flow")
	for i := range 20 {
		card := func(n int) []*flow.Card {
			return []*flow.Card{{ID: fmt.Sprint("A", i, "x", n), Kind: flow.Approval, Name: "Согласование руководителем подразделения 部门经理审批", People: []flow.Person{{Kind: flow.User, Value: "wei"}}}}
		}
		f.Cards = append(f.Cards, &flow.Card{ID: fmt.Sprint("If", i), Kind: flow.Condition, Branches: []*flow.Branch{
			{ID: fmt.Sprint("Yes", i), Rules: []flow.Rule{{Field: "subject", Op: "filled"}}, Cards: []*flow.Card{{ID: fmt.Sprint("Both", i), Kind: flow.Parallel, Branches: []*flow.Branch{
				{ID: fmt.Sprint("Left", i), Cards: card(0)}, {ID: fmt.Sprint("Right", i), Cards: card(1)},
			}}}},
			{ID: fmt.Sprint("No", i), Otherwise: true, Cards: card(2)},
		}})
	}
	b.store(draft, f)
	b.Reload()
	b.Click(`[data-id="A1x0"]`)
	b.Await("#problems[hidden]", "")
	b.Screenshot("hundred")
	redrawn := browsertest.Eval[int](b.Browser, `(name => {
		const before = [...document.querySelectorAll(".ds-node")];
		name.value += "я";
		name.dispatchEvent(new Event("input"));
		document.querySelector('#panel [title^="Duplicate"]').click();
		return before.filter(node => !node.isConnected).length;
	})(document.querySelector("#panel [name=name]"))`)
	enginetest.Equal(t, "the cards that are drawn again for a key and a new card", redrawn, 1)
	t.Logf("the median key takes %.0f ms", browsertest.Eval[float64](b.Browser, `(name => Array.from({length: 21}, () => {
		const began = performance.now();
		name.value += "я";
		name.dispatchEvent(new Event("input"));
		document.body.offsetHeight;
		return performance.now() - began;
	}).sort((a, b) => a - b)[10])(document.querySelector("#panel [name=name]"))`))
	b.publish("The first version", 1)

	b.as("olga", "designer/new?template=import")
	b.Upload("[name=file]", enginetest.Must(filepath.Abs("../bpmn/expense.bpmn")))
	b.Click(".sheet .primary")
	b.Await("#locked", "The shape is locked")
	b.Click(".ds-card.ds-automatic")
	b.retype("#panel [name=name]", "Проверить")
	b.Await("#saved", "Saved")
	b.Screenshot("locked")
	if file := enginetest.Must(sealed.Open(b.studio).For("olga", []string{"*"}).File(t.Context(), studio.ID{Kind: studio.Flow, Key: "expense"}, 0)); !strings.Contains(string(file), `name="Проверить"`) {
		t.Errorf("the new name is not in the file:\n%s", file)
	}
}
