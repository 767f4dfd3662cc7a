package diagram

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Text     string     `xml:",chardata"`
	Children []*element `xml:",any"`
	parent   *element
}

func (e *element) attr(name string) string {
	for _, a := range e.Attrs {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// parse lists every element of a well-formed document.
func parse(t *testing.T, document string) []*element {
	t.Helper()
	all := []*element{{}}
	if err := xml.Unmarshal([]byte(document), all[0]); err != nil {
		t.Fatalf("%v in\n%s", err, document)
	}
	for i := 0; i < len(all); i++ {
		for _, child := range all[i].Children {
			child.parent, all = all[i], append(all, child)
		}
	}
	return all
}

func TestSVGKeepsTextAsTextAndSuitsAStrictPolicy(t *testing.T) {
	for _, g := range []*graph.Graph{awkwardly(t), awkwardlyDrawn(t), loan(t), {Process: "empty"}} {
		marks := map[string]Mark{}
		for _, n := range g.Nodes {
			marks[n.ID] = Mark{Failed: true, Count: 7, Note: awkward}
		}
		all := parse(t, SVG(g, marks))
		if got, want := all[0].Children[0].Text, "Diagram of "+plain(g.Process); got != want || all[0].attr("aria-label") != want {
			t.Errorf("title is %q, want %q", got, want)
		}
		for _, e := range all {
			if !slices.Contains([]string{"svg", "title", "g", "rect", "circle", "path", "text"}, e.XMLName.Local) {
				t.Errorf("has a <%s>", e.XMLName.Local)
			}
			for _, a := range e.Attrs {
				if name := a.Name.Local; name == "style" || name == "id" || strings.HasPrefix(name, "on") || strings.Contains(a.Value, "NaN") {
					t.Errorf("<%s> has %s=%q", e.XMLName.Local, name, a.Value)
				}
			}
		}
	}
}

func TestSVGShowsEachState(t *testing.T) {
	classes, texts := map[string]string{}, []string{}
	for _, e := range parse(t, SVG(checkout(t), map[string]Mark{
		"reserve stock":        {Taken: true},
		"reserve stock (undo)": {Failed: true},
		"review by hand":       {Taken: true, Count: 42, Note: "typically 2 h"},
		"charge card":          {Taken: true, Undone: true},
		"remind courier":       {Current: true},
	})) {
		classes[e.attr("data-step")] = e.attr("class")
		texts = append(texts, e.Text)
	}
	for id, want := range map[string]string{
		"reserve stock": "d-node d-failed", "review by hand": "d-node d-taken", "charge card": "d-node d-undone",
		"remind courier": "d-node d-current", "give up": "d-node",
	} {
		if classes[id] != want {
			t.Errorf("%s has class %q, want %q", id, classes[id], want)
		}
	}
	for _, want := range []string{"42", "typically 2 h", "has an undo", "point of no return", "picked up", "after 3 days", "card declined"} {
		if !slices.Contains(texts, want) {
			t.Errorf("does not say %q", want)
		}
	}
}

func TestSVGKeepsAFilesLayout(t *testing.T) {
	for _, e := range parse(t, SVG(drawn(t), nil)) {
		if e.XMLName.Local == "rect" && e.parent.attr("data-step") == "approve" {
			if e.attr("x") != "300" || e.attr("y") != "100" {
				t.Errorf("the task is at %v", e.Attrs)
			}
			return
		}
	}
	t.Error("the task is not drawn")
}

func TestANodeWithNoShapeShowsOnItsOwner(t *testing.T) {
	g := drawn(t)
	g.Nodes = append(g.Nodes, &node{ID: "approve (inputs)", Kind: graph.Call, Hidden: true})
	svg := SVG(stored(t, g), map[string]Mark{"approve (inputs)": {Failed: true}})
	if !strings.Contains(svg, `class="d-node d-failed" data-step="approve"`) {
		t.Errorf("the failure is out of sight in\n%s", svg)
	}
}

func TestTakenEdgesFollowFromMarkedSteps(t *testing.T) {
	done, here := Mark{Taken: true}, Mark{Current: true}
	branch := process(t, "if", []*node{call("a", "if"), choice("if", "b", "c"), call("b", "c"), call("c")})
	loop := process(t, "loop", []*node{call("a", "again"), choice("again", "a", "end"), hidden("end")})
	timeout := process(t, "timeout", []*node{wait("w", signal("go", "c"), timer(time.Hour, "b", false)), call("b", "c"), call("c")})
	fork := process(t, "fork", parallel(&node{ID: "p", Next: to("c")}, []*node{call("a", "p/1 end")}, []*node{call("b", "p/2 end")}), []*node{call("c")})
	for _, c := range []struct {
		name  string
		g     *graph.Graph
		marks map[string]Mark
		want  string
	}{
		{"counts alone", branch, map[string]Mark{"a": {Count: 3}}, ""},
		{"just begun", branch, map[string]Mark{"a": here}, ">a"},
		{"yes", branch, map[string]Mark{"a": done, "b": done, "c": here}, ">a a>if b>c if>b"},
		{"no", branch, map[string]Mark{"a": done, "c": done}, ">a a>if c> if>c"},
		{"one pass", loop, map[string]Mark{"a": done, "again": done}, ">a a>again again>"},
		{"second pass", loop, map[string]Mark{"a": {Taken: true, Current: true}, "again": done}, ">a a>again again>a"},
		{"three passes", loop, map[string]Mark{"a": done, "again": {Taken: true, Count: 3}}, ">a a>again again> again>a"},
		{"signalled", timeout, map[string]Mark{"w": done, "c": here}, ">w w>c"},
		{"timed out", timeout, map[string]Mark{"w": done, "b": done, "c": here}, ">w b>c w>b"},
		{"one branch done", fork, map[string]Mark{"a": done, "b": here}, ">a >b >p a>"},
		{"joined", fork, map[string]Mark{"a": done, "b": done, "c": here}, ">a >b >p a> b> p>c"},
		{"from a file", drawn(t), map[string]Mark{"approve": done, "late": done}, "approve>late begin>approve"},
	} {
		f := figureOf(c.g, c.marks)
		var got []string
		for l := range follow(c.g, f, c.marks).taken {
			got = append(got, l.from.ID+">"+l.to.ID)
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: taken %q, want %q", c.name, strings.Join(got, " "), c.want)
		}
	}
}

func TestWrap(t *testing.T) {
	for text, want := range map[string]string{
		" charge \n card ": "charge card",
		"Проверить кредитную историю": "Проверить|кредитную|историю",
		"核对客户身份信息并确认收货":               "核对客户身份信|息并确认收货",
		"send_welcome_email_now":      "send_|welcome_|email_now",
		strings.Repeat("n", 100):      "nnnnnnnnnnnnn|nnnnnnnnnnnnn|nnnnnnnnnnnn…",
	} {
		if got := strings.Join(titleFont.wrap(text, 100, 3), "|"); got != want {
			t.Errorf("%q wraps as %q, want %q", text, got, want)
		}
	}
}

func TestMermaid(t *testing.T) {
	g := process(t, "p", undoable(with(call("pay", "ok?"), timer(36*time.Hour, "nudge", true))),
		[]*node{choice("ok?", "end", "pay"), call("nudge", "end"), hidden("end")})
	want := `flowchart TD
  n1(["start"])
  n2("pay<br>(has an undo)")
  n3{{"ok?"}}
  n4(["end"])
  n5("nudge")
  n6(["end"])
  n1 --> n2
  n2 --> n3
  n2 -.->|"after 36 h"| n5
  n3 -->|"yes"| n4
  n3 -->|"no"| n2
  n5 --> n6
`
	if got := Mermaid(g); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestMermaidKeepsTextAsText(t *testing.T) {
	encoded := mermaidText(awkward)
	entity := regexp.MustCompile(`#\d+;`)
	if rest := entity.ReplaceAllString(encoded, "_"); strings.ContainsAny(rest, "\"<>&%`$:#\n") || strings.Contains(rest, "direction LR") {
		t.Errorf("signs are left in %q", encoded)
	}
	decoded := entity.ReplaceAllStringFunc(encoded, func(s string) string {
		var r rune
		if _, err := fmt.Sscanf(s, "#%d;", &r); err != nil {
			t.Fatal(err)
		}
		return string(r)
	})
	if decoded != plain(awkward) {
		t.Errorf("reads back as %q", decoded)
	}
	if chart := Mermaid(awkwardly(t)); strings.Contains(chart, "script>") {
		t.Errorf("text is raw in\n%s", chart)
	}
}
