package bpmn

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	loader "github.com/steptable/steptable/internal/file/bpmn"
	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/flow"
)

// A generator draws flows that have no faults.
type generator struct {
	*rapid.T
	ids int
}

func pick[T any](g *generator, from ...T) T { return rapid.SampledFrom(from).Draw(g.T, "") }

func (g *generator) id() string {
	g.ids++
	return fmt.Sprint("Card", g.ids)
}

func (g *generator) name() string {
	return pick(g, "Plain", "Согласование", "部门经理审批", `<a href="x">&amp; 'q' \ ]]>`, "two\nlines")
}

func (g *generator) rule() flow.Rule {
	return pick(g,
		flow.Rule{Field: "amount", Op: pick(g, "=", "!=", "<", "<=", ">", ">="), Value: pick(g, "5", "-0.25", "1.1250"), As: flow.Number},
		flow.Rule{Field: "sum(lines.cost)", Op: ">", Value: "5", As: flow.Number},
		flow.Rule{Field: "item", Op: pick(g, "=", "!=", "contains"), Value: pick(g, g.name(), `") or (x = null)`), As: flow.Text},
		flow.Rule{Field: "urgent", Op: "=", Value: "true", As: flow.YesNo}, flow.Rule{Field: "item", Op: pick(g, "empty", "filled")})
}

func (g *generator) cards(depth int) (cards []*flow.Card) {
	for range pick(g, 1, 0, 2, 3) {
		c := &flow.Card{ID: g.id(), Name: g.name(), Note: pick(g, "", g.name())}
		actions := []flow.Action{{Handler: "order it"}, {Handler: "book", InTx: true}, {Topic: "print"}, {Method: "POST", URL: "https://erp.example.com/${item}", Body: `{"n": ${amount}}`}}
		switch c.Kind = pick(g, flow.Approval, flow.Task, flow.Copy, flow.Condition, flow.Parallel, flow.Wait, flow.Table, flow.Automatic, flow.Call); c.Kind {
		case flow.Approval, flow.Task, flow.Copy:
			g.people(c)
		case flow.Wait:
			c.For = "PT4H"
			if pick(g, false, true) {
				c.For, c.Until = "", "day"
			}
		case flow.Table:
			c.Table, c.Result = "limits", "r"+c.ID
		case flow.Call:
			c.Process, c.Deadline = "other", pick(g, "", "P9D")
		case flow.Automatic:
			c.Action, c.Undo, c.Attempts, c.Final, c.Deadline = pick(g, actions...), pick(g, append(actions, flow.Action{})...), pick(g, 0, 3), pick(g, false, true), pick(g, "", "P1D")
			if c.Action.Method != "" {
				c.Result = pick(g, "", "r"+c.ID)
			}
		default:
			if depth == 3 {
				continue
			}
			g.branches(c, depth)
		}
		cards = append(cards, c)
	}
	return cards
}

func (g *generator) people(c *flow.Card) {
	c.People = pick(g, []flow.Person{{Kind: flow.Manager, Level: 2, Value: `o'neil`}}, []flow.Person{{Kind: flow.User, Value: "ann"}, {Kind: flow.User, Value: "李"}, {Kind: flow.Group, Value: "it"}},
		[]flow.Person{{Kind: flow.Manager, Level: 1}, {Kind: flow.User, Value: "ann"}, {Kind: flow.UserIn, Value: "item"}, {Kind: flow.Group, Value: "r (d)"}, {Kind: flow.GroupIn, Value: "item"}})
	if c.Kind == flow.Copy {
		return
	}
	c.Due, c.Remind, c.Deadline, c.Self = pick(g, "", "P2D"), pick(g, "", "PT8H"), pick(g, "", "P30D"), c.Kind == flow.Approval && pick(g, false, true)
	if c.Mode = pick(g, flow.Any, flow.All, flow.Some, flow.InTurn); c.Mode == flow.Some {
		c.Need = 1
	}
	if pick(g, false, true) {
		c.EscalateAfter, c.EscalateTo = "P3D", []flow.Person{{Kind: flow.Group, Value: "board"}}
		c.Fields = []flow.Field{{Key: "f" + c.ID, Label: g.name(), Type: pick(g, flow.Text, flow.LongText, flow.Number, flow.Someone, flow.File), Required: pick(g, false, true)}}
	}
}

func (g *generator) branches(c *flow.Card, depth int) {
	for i := range slices.Backward(make([]int, pick(g, 2, 3))) {
		b := &flow.Branch{ID: g.id(), Name: pick(g, "", g.name()), Cards: g.cards(depth + 1), Otherwise: c.Kind == flow.Condition && i == 0}
		if c.Kind == flow.Condition && i > 0 {
			switch pick(g, 0, 1, 2) {
			case 0:
				b.Rules = []flow.Rule{g.rule()}
			case 1:
				b.Rules, b.Any = []flow.Rule{g.rule(), g.rule()}, pick(g, false, true)
			default:
				b.Expression = "${amount * 2 > 5}"
			}
		}
		c.Branches = append(c.Branches, b)
	}
}

func TestFlowsLoadAndReadBackUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &generator{T: t}
		f := &flow.Flow{Key: "buy", Name: g.name(), Prefix: "ЗАК", Starters: []flow.Person{{Kind: flow.Group, Value: "staff"}}, Cards: g.cards(0), Form: []flow.Field{
			{Key: "amount", Label: "金额", Type: flow.Money, Currency: "JPY", Required: true}, {Key: "item", Label: "Что", Type: flow.Choice, Choices: []string{"a", "<b>"}},
			{Key: "urgent", Label: "Urgent", Type: flow.YesNo, Help: "Today?"}, {Key: "day", Label: "Day", Type: flow.Date, Required: true},
			{Key: "lines", Label: "Lines", Type: flow.Rows, Required: true, Columns: []flow.Field{{Key: "cost", Label: "Cost", Type: flow.Number, Required: true}}},
		}}
		file := write(t, f, nil)
		loaded := loader.Load(file)
		// How another engine would differ is no concern of a flow that was built here.
		warnings := slices.DeleteFunc(loaded.Warnings, func(f check.Finding) bool { return strings.Contains(f.Message, "Camunda") })
		if len(loaded.Faults)+len(warnings) > 0 {
			t.Fatalf("the loader says %v %v", loaded.Faults, warnings)
		}
		again := mustRead(t, file)
		if wantSame(t, again, f); !IsOwn(again, file) {
			t.Fatalf("the file is not taken for the designer's own")
		}
		checkDrawing(t, file)
	})
}

type fataler interface{ Fatalf(string, ...any) }

func write(t fataler, f *flow.Flow, source []byte) []byte {
	file, err := Write(f, source)
	if err != nil {
		t.Fatalf("write: %v", err)
	}
	return file
}

func mustRead(t fataler, file []byte) *flow.Flow {
	f, err := Read(file)
	if err != nil {
		t.Fatalf("read: %v", err)
	}
	return f
}

func wantSame(t fataler, got, want *flow.Flow) {
	if !sameJSON(got, want) {
		a, _ := json.Marshal(got)
		b, _ := json.Marshal(want)
		t.Fatalf("read back\n%s\nand want\n%s", a, b)
	}
}

// checkDrawing wants every node and flow drawn once, and no two nodes on top of each other.
func checkDrawing(t fataler, file []byte) {
	r, _ := read(file)
	drawn := map[string]*element{}
	r.root.child("bpmndi:BPMNDiagram").walk(func(e *element) {
		if id := e.get("bpmnElement"); id != "" {
			if drawn[id] != nil || r.byID[id] == nil {
				t.Fatalf("%s is drawn twice, or does not exist", id)
			}
			drawn[id] = e
		}
	})
	boxOf := func(e *element) box {
		at := drawn[e.id()].child("dc:Bounds")
		return box{number(at, "x"), number(at, "y"), number(at, "width"), number(at, "height")}
	}
	r.process.walk(func(container *element) {
		for i, e := range container.children {
			if (isNode(e) || e.name == "sequenceFlow") && drawn[e.id()] == nil {
				t.Fatalf("%s is not drawn", e.id())
			}
			if !isNode(e) || e.name == "boundaryEvent" {
				continue
			}
			a, outer := boxOf(e), boxOf(container)
			if container != r.process && (a.x < outer.x || a.y < outer.y || a.right() > outer.right() || a.bottom() > outer.bottom()) {
				t.Fatalf("%s sticks out of %s", e.id(), container.id())
			}
			for _, other := range container.children[:i] {
				if b := boxOf(other); isNode(other) && other.name != "boundaryEvent" && a.x < b.right() && b.x < a.right() && a.y < b.bottom() && b.y < a.bottom() {
					t.Fatalf("%s covers %s", e.id(), other.id())
				}
			}
		}
	})
}

func sample(t *testing.T, name string) []byte {
	file, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func wantAll(t *testing.T, file []byte, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !bytes.Contains(file, []byte(part)) {
			t.Errorf("%s is missing from\n%s", part, file)
		}
	}
	if loaded := loader.Load(file); len(loaded.Faults) > 0 {
		t.Errorf("the loader says %v", loaded.Faults)
	}
}

func TestAFileFromElsewhereKeepsWhatIsNotUnderstood(t *testing.T) {
	source := sample(t, "testdata/blocks.bpmn")
	f := mustRead(t, source)
	if f.Locked != "" || IsOwn(f, source) || !bytes.Equal(write(t, f, source), source) {
		t.Fatalf("locked: %q; or an unedited file has changed", f.Locked)
	}
	kept := []string{"<!-- agreed with audit -->", `acme:cost="12"`, `<acme:sla hours="4">soft</acme:sla>`, `op:formKey="review"`, "Ask Ivan first", `acme:colour="red"`, "<script>${1 + 1}</script>"}

	review := f.Cards[0]
	review.Name, review.People = "Проверка", []flow.Person{{Kind: flow.Group, Value: "legal"}}
	f.Cards[1].Branches[0].Expression = "${total > 900}"
	file := write(t, f, source)
	wantAll(t, file, append(kept, `op:candidateGroups="legal"`, `x="333"`, "${total &gt; 900}")...)
	wantSame(t, mustRead(t, file), f)

	copied := *review
	copied.ID, copied.Like = "Again", review.ID
	f.Cards = []*flow.Card{f.Cards[1], {ID: "Pause", Kind: flow.Wait, For: "P1D"}, review, &copied}
	f.Form, f.Prefix = []flow.Field{{Key: "total", Label: "Total", Type: flow.Number, Required: true}}, "INV"
	file, copied.Like = write(t, f, source), ""
	wantAll(t, file, kept...)
	wantSame(t, mustRead(t, file), f)
	checkDrawing(t, file)
	if n := bytes.Count(file, []byte(`acme:cost="12"`)); n != 2 {
		t.Errorf("the copy and its original have %d costs between them", n)
	}

	f.Cards = f.Cards[:2]
	if file = write(t, f, source); bytes.Contains(file, []byte(`"review"`)) {
		t.Errorf("something still refers to the deleted task:\n%s", file)
	}
}

func TestOtherShapesAreLockedButTheirSettingsAreNot(t *testing.T) {
	source := bytes.Replace(sample(t, "testdata/blocks.bpmn"), []byte(`sourceRef="book" targetRef="merge"`), []byte(`sourceRef="book" targetRef="review"`), 1)
	f := mustRead(t, source)
	if !strings.Contains(f.Locked, "loops back to “Review”") || len(f.Cards) != 4 {
		t.Fatalf("locked: %q, with %d cards", f.Locked, len(f.Cards))
	}
	f.Cards[0].Due = "P1D"
	f.Cards[1].Branches[0].Expression = "${total > 1}"
	file := write(t, f, source)
	wantAll(t, file, `op:dueDate="P1D"`, `sourceRef="book" targetRef="review"`)
	wantSame(t, mustRead(t, file), f)

	f.Cards = f.Cards[1:]
	if _, err := Write(f, source); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("deleting a card gave %v", err)
	}
}

func FuzzRead(f *testing.F) {
	file, _ := os.ReadFile("testdata/blocks.bpmn")
	f.Add(file)
	f.Fuzz(func(t *testing.T, source []byte) {
		read, err := Read(source)
		if err != nil {
			return
		}
		if read.Name += "!"; read.Locked == "" {
			slices.Reverse(read.Cards)
		}
		if file, err := Write(read, source); err == nil {
			_, _ = Read(file) // neither may panic
		}
	})
}
