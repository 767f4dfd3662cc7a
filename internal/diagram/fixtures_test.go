package diagram

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

type (
	node    = graph.Node
	trigger = graph.Trigger
)

func to(ids ...string) (edges []graph.Edge) {
	for _, id := range ids {
		edges = append(edges, graph.Edge{To: id})
	}
	return edges
}

func step(kind graph.Kind, id string, next ...string) *node {
	n := &node{ID: id, Kind: kind, Next: to(next...), Handler: graph.Ref{Role: graph.RoleCall, Name: id}}
	switch kind {
	case graph.Task, graph.External:
		n.Work = &graph.WorkSpec{Topic: "work"}
	case graph.Spawn:
		n.Children = &graph.Children{Process: "parcel", Limit: 2}
	}
	return n
}

func call(id string, next ...string) *node { return step(graph.Call, id, next...) }

func hidden(id string, next ...string) *node {
	return &node{ID: id, Kind: graph.Pass, Hidden: true, Next: to(next...)}
}

func choice(id, yes, no string) *node {
	return &node{ID: id, Kind: graph.Choice, Next: []graph.Edge{
		{To: yes, Label: "yes", When: graph.Ref{Role: graph.RoleCondition, Name: id}}, {To: no, Label: "no", Default: true}}}
}

func with(n *node, triggers ...trigger) *node {
	n.Triggers = triggers
	return n
}

func wait(id string, triggers ...trigger) *node {
	return &node{ID: id, Kind: graph.Wait, Triggers: triggers}
}

func signal(name, next string) trigger {
	return trigger{Name: name, On: graph.OnSignal, Signal: name, Next: next}
}

func timer(d time.Duration, next string, beside bool) trigger {
	return trigger{Name: d.String(), On: graph.OnTimer, After: d, Next: next, NonInterrupting: beside}
}

func caught(code, next string) trigger {
	return trigger{Name: "catch " + code, On: graph.OnRejection, Code: code, Next: next}
}

func undoable(n *node) []*node {
	undo := call(n.ID + " (undo)")
	n.Undo, undo.UndoOf = undo.ID, n.ID
	return []*node{n, undo}
}

// parallel wraps each branch as the Go builder does. A branch ends at "ID/N end".
func parallel(scope *node, branches ...[]*node) []*node {
	scope.Kind = graph.Scope
	nodes := []*node{scope}
	for i, steps := range branches {
		branch := &node{ID: fmt.Sprint(scope.ID, "/", i+1), Kind: graph.Scope, Hidden: true, Scope: scope.ID, Entries: []string{steps[0].ID}}
		scope.Entries = append(scope.Entries, branch.ID)
		steps = append(steps, hidden(branch.ID+" end"))
		for _, n := range steps {
			if n.Scope == "" {
				n.Scope = branch.ID
			}
		}
		nodes = append(append(nodes, branch), steps...)
	}
	return nodes
}

func process(t testing.TB, name string, groups ...[]*node) *graph.Graph {
	t.Helper()
	g := &graph.Graph{Process: name, Start: groups[0][0].ID}
	for _, nodes := range groups {
		g.Nodes = append(g.Nodes, nodes...)
	}
	if err := g.Seal(); err != nil {
		t.Fatal(err)
	}
	return g
}

func checkout(t testing.TB) *graph.Graph {
	ship := call("hand to courier", "await pickup")
	ship.NoReturn = true
	return process(t, "checkout",
		undoable(step(graph.Tx, "reserve stock", "large order?")),
		[]*node{choice("large order?", "review by hand", "merged"), step(graph.Task, "review by hand", "merged"), hidden("merged", "charge card")},
		undoable(with(call("charge card", ship.ID), caught("card declined", "tell the customer"))),
		[]*node{
			call("tell the customer", "unpaid"), {ID: "unpaid", Kind: graph.Finish}, ship,
			wait("await pickup", signal("picked up", "send receipt"), timer(24*time.Hour, "remind courier", true), timer(72*time.Hour, "give up", false)),
			call("remind courier"), call("give up", "send receipt"), call("send receipt", "end"), hidden("end"),
		})
}

func loan(t testing.TB) *graph.Graph {
	return process(t, "loan",
		[]*node{call("Проверить кредитную историю заёмщика в бюро", "checks")},
		parallel(with(&node{ID: "checks", Need: 2, Next: to("核对客户身份信息并确认收货地址是否正确")}, timer(90*time.Minute, "escalate", false)),
			[]*node{call("ask bureau", "pause"), wait("pause", timer(time.Minute, "still pending?", false)), choice("still pending?", "ask bureau", "checks/1 end")},
			[]*node{step(graph.External, "score the applicant", "checks/2 end")},
			parallel(&node{ID: "papers", Next: to("checks/3 end")},
				[]*node{step(graph.Task, "check passport", "papers/1 end")}, []*node{step(graph.Spawn, "check each payslip", "papers/2 end")})),
		[]*node{
			step(graph.Task, "escalate", "refused"), {ID: "refused", Kind: graph.Throw, Code: "too slow"},
			step(graph.Task, "核对客户身份信息并确认收货地址是否正确", "approved?"),
			choice("approved?", "pay out", "ask_for_more_documents_from_the_applicant_by_email"),
			call("ask_for_more_documents_from_the_applicant_by_email", "核对客户身份信息并确认收货地址是否正确"),
			call("pay out", "notify"), call("notify", "end"), hidden("end"),
		})
}

// tangle is a random graph with any edges at all, which need not be able to run.
func tangle(t testing.TB, seed uint64, size int) *graph.Graph {
	r := rand.New(rand.NewPCG(seed, 1))
	words := []string{"pay", "Проверить заявку", "核对客户身份", "a very long name that goes on", "WWWWWWWWWWWWWWWWWWWWWWWW", "ok?"}
	name := func() string { return strings.Repeat(words[r.IntN(len(words))]+" ", 1+r.IntN(8)/6*4) }
	kinds := []graph.Kind{graph.Call, graph.Call, graph.Task, graph.Wait, graph.Choice, graph.Choice, graph.Split, graph.Pass, graph.Scope}
	g := &graph.Graph{Process: "tangle", Start: "/0"}
	var fill func(scope string, size int)
	fill = func(scope string, size int) {
		anywhere := func() string { return fmt.Sprint(scope, "/", r.IntN(size)) }
		for i := range size {
			n := step(kinds[r.IntN(len(kinds))], fmt.Sprint(scope, "/", i))
			n.Label, n.Scope, n.Hidden = name(), scope, n.Kind == graph.Pass && r.IntN(2) == 0
			g.Nodes = append(g.Nodes, n)
			if i+1 < size && n.Kind != graph.Wait {
				n.Next = to(fmt.Sprint(scope, "/", i+1))
			}
			switch {
			case n.Kind == graph.Wait && i+1 < size:
				n.Triggers = []trigger{signal(name(), fmt.Sprint(scope, "/", i+1))}
			case n.Kind == graph.Wait:
				n.Triggers = []trigger{timer(time.Second, anywhere(), false)}
			case n.IsGateway():
				for range 1 + r.IntN(3) {
					n.Next = append(n.Next, graph.Edge{To: anywhere(), Label: name()})
				}
			case n.Kind == graph.Scope && len(scope) < 7:
				fill(n.ID, 3)
				n.Entries = []string{n.ID + "/0", n.ID + "/1", n.ID + "/2"}[:1+r.IntN(3)]
				n.Need = r.IntN(2)
			case n.Kind == graph.Scope:
				n.Kind = graph.Tx
			case n.Kind == graph.Call && r.IntN(3) == 0:
				g.Nodes = append(g.Nodes, undoable(n)[1])
			}
			for j := r.IntN(8) - 4; j > 0 && (n.IsStep() || n.Kind == graph.Scope); j-- {
				n.Triggers = append(n.Triggers, timer(time.Duration(j)*time.Hour, anywhere(), r.IntN(2) == 0))
			}
		}
	}
	fill("", size)
	return stored(t, g)
}

// stored passes a graph through its stored form, which skips validation.
func stored(t testing.TB, g *graph.Graph) *graph.Graph {
	t.Helper()
	data, _, err := g.Encode()
	if err == nil {
		g, err = graph.Decode(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// drawn is a process with a file's layout: a pool with a lane, a second pool and a note.
func drawn(t testing.TB) *graph.Graph {
	late := timer(time.Hour, "late", false)
	late.Name = "deadline"
	g := process(t, "invoice", []*node{
		{ID: "begin", Kind: graph.Pass, Next: to("approve")}, with(step(graph.Task, "approve", "done"), late),
		{ID: "done", Kind: graph.Pass}, {ID: "late", Kind: graph.Throw, Code: "late"},
	})
	at := func(x, y, w, h float64) graph.Box { return graph.Box{X: x, Y: y, W: w, H: h} }
	g.Drawing = &graph.Drawing{
		Shapes: []graph.Shape{
			{ID: "begin", Element: startEvent, Label: "Invoice received", Box: at(200, 122, 36, 36)},
			{ID: "deadline", Element: boundaryEvent, Marker: "timer", Box: at(332, 162, 36, 36)},
			{ID: "approve", Element: userTask, Label: "Approve the invoice", Box: at(300, 100, 100, 80)},
			{ID: "done", Element: endEvent, Label: "Paid", Box: at(480, 122, 36, 36)},
			{ID: "late", Element: endEvent, Marker: "error", Box: at(480, 222, 36, 36)},
			{ID: "clerk", Element: lane, Label: "Clerk", Box: at(130, 70, 470, 220)},
			{ID: "company", Element: participant, Label: "Company", Box: at(100, 70, 500, 220)},
			{ID: "supplier", Element: participant, Label: "Supplier", Box: at(100, 330, 500, 60)},
			{ID: "note", Element: annotation, Label: "Two pairs of eyes", Box: at(380, 10, 120, 30)},
		},
		Lines: []graph.Line{
			{From: "begin", To: "approve", Points: [][2]float64{{236, 140}, {300, 140}}},
			{From: "approve", To: "done", Points: [][2]float64{{400, 140}, {480, 140}}},
			{From: "deadline", To: "late", Label: "1 hour", Points: [][2]float64{{350, 198}, {350, 240}, {480, 240}}},
			{From: "supplier", To: "begin", Dashed: true, Points: [][2]float64{{218, 330}, {218, 158}}},
			{From: "approve", To: "note", Dashed: true, Points: [][2]float64{{360, 100}, {380, 40}}},
		},
	}
	return g
}

const awkward = `</text><script>alert("x")</script> & 'q' ]]> %%{init}%% ` + "`b`\x00\xff\n$$x$$ fa:fa-car direction LR #35; %s"

// awkwardly has text that means something to XML or Mermaid wherever a user can put it.
func awkwardly(t testing.TB) *graph.Graph {
	spawn := with(step(graph.Spawn, awkward, "constructor"), signal(awkward, "constructor"), caught(awkward, "constructor"))
	spawn.Children.Process = awkward
	ask := choice("constructor", awkward, "end")
	ask.Label, ask.Next[0].Label, ask.Next[0].When.Name = awkward, awkward, awkward
	return stored(t, &graph.Graph{Process: awkward, Start: awkward, Nodes: []*node{
		spawn, ask, {ID: "end", Label: awkward, Kind: graph.Scope, Entries: []string{"1"}},
		{ID: "1", Scope: "end", Kind: graph.Throw, Code: awkward},
	}})
}

func awkwardlyDrawn(t testing.TB) *graph.Graph {
	g := drawn(t)
	g.Drawing.Shapes = append(g.Drawing.Shapes, graph.Shape{ID: awkward, Element: awkward, Marker: awkward, Box: graph.Box{X: 700, W: 100, H: 80}})
	for i := range g.Drawing.Shapes {
		g.Drawing.Shapes[i].Label = awkward
	}
	g.Drawing.Lines[0].Label = awkward
	return g
}
