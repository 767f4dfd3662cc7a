// Package bpmn writes the designer's flows as BPMN files, and reads files as flows.
//
// A flow from another tool is written by editing its file, so whatever the
// designer does not understand stays in it.
package bpmn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/text"
)

// The ids of the elements that a card brings with it are its own id with one of these.
const (
	joinID     = "_join"
	forkID     = "_fork"
	startID    = "_start"
	endID      = "_end"
	outID      = "_out"
	deadlineID = "_deadline"
	lateID     = "_late"
	undoID     = "_undo"
	undoerID   = "_undoer"
	undoLinkID = "_undolink"
)

// A reading is a file, and the flow that it holds.
type reading struct {
	document
	flow                *flow.Flow
	process, start, end *element
	byID                map[string]*element
	in, out             map[string][]*element
	// cards and branches are as the file has them. joins are by the id of the gateway that they close.
	cards    map[string]*flow.Card
	branches map[string]*flow.Branch
	joins    map[string]*element
	// placed are the nodes that the flow accounts for.
	placed map[*element]bool
}

// Read returns the flow of a file's first executable process.
func Read(file []byte) (*flow.Flow, error) {
	r, err := read(file)
	if err != nil {
		return nil, err
	}
	return r.flow, nil
}

func read(file []byte) (*reading, error) {
	if len(file) > check.MaxBytes {
		return nil, text.Invalid("the file is larger than %d MiB", check.MaxBytes>>20)
	}
	top, err := parse(file)
	if err != nil {
		return nil, err
	}
	r := &reading{document: document{top, top.child("definitions")}, byID: map[string]*element{}, in: map[string][]*element{}, out: map[string][]*element{}}
	processes := slices.DeleteFunc(r.root.all("process"), func(p *element) bool { return p.id() == "" })
	if len(processes) == 0 {
		return nil, text.Invalid("the file is not BPMN 2.0, or has no process in it")
	}
	r.process = processes[max(0, slices.IndexFunc(processes, func(p *element) bool { return p.get("isExecutable") == "true" }))]
	r.process.walk(func(e *element) {
		if e.id() != "" && !strings.Contains(e.name, ":") {
			r.byID[e.id()] = e
		}
		if e.name == "sequenceFlow" {
			r.out[e.get("sourceRef")], r.in[e.get("targetRef")] = append(r.out[e.get("sourceRef")], e), append(r.in[e.get("targetRef")], e)
		}
	})
	request := r.process.child("steptable:request")
	r.flow = &flow.Flow{
		Key: r.process.id(), Name: r.process.get("name"), Description: r.process.child("documentation").text(),
		Prefix: request.get("prefix"), Starters: readNames(request),
	}
	if e := r.byID[flow.RequestStep]; e.get("steptable:rework") == "true" {
		r.flow.Form, _, _ = flow.FieldsOf([]byte(e.child("steptable:form").text()))
	}
	r.reset()
	if reason := r.blocks(); reason != "" {
		r.reset()
		r.flow.Locked, r.flow.Cards = reason, r.list()
	}
	if len(r.cards) > flow.MaxCards {
		return nil, text.Invalid("the file has %d steps, and the designer takes %d; deploy it as a file", len(r.cards), flow.MaxCards)
	}
	return r, nil
}

func (r *reading) reset() {
	r.cards, r.branches, r.joins, r.placed = map[string]*flow.Card{}, map[string]*flow.Branch{}, map[string]*element{}, map[*element]bool{}
}

func isNode(e *element) bool {
	return !strings.Contains(e.name, ":") && (strings.HasSuffix(strings.ToLower(e.name), "task") || strings.HasSuffix(e.name, "Event") ||
		strings.HasSuffix(e.name, "Gateway") || slices.Contains([]string{"subProcess", "callActivity", "transaction", "adHocSubProcess"}, e.name))
}

func title(e *element) string {
	return "“" + text.Cut(strings.Join(strings.Fields(cmp.Or(e.get("name"), e.id())), " "), 80) + "”"
}

// blocks reads the process as nested blocks, or says why it cannot.
func (r *reading) blocks() (reason string) {
	if r.root.child("collaboration") != nil || r.process.child("laneSet").child("lane") != nil || len(r.root.all("process")) > 1 {
		return "it has pools or lanes"
	}
	r.flow.Cards, r.start, r.end, reason = r.body(r.process, 0)
	if first := r.flow.Cards; len(r.flow.Form) > 0 && reason == "" {
		if len(first) == 0 || first[0].ID != flow.RequestStep {
			return "the request’s form is not its first step"
		}
		if r.flow.Cards = first[1:]; len(first) == 1 {
			r.flow.Cards = nil
		}
	}
	return reason
}

// body reads all that is in a process or a sub-process as one column.
func (r *reading) body(e *element, depth int) (cards []*flow.Card, start, end *element, reason string) {
	starts := e.all("startEvent")
	if len(starts) != 1 || len(r.out[starts[0].id()]) != 1 {
		return nil, nil, nil, "it does not begin in one place"
	}
	start = starts[0]
	if cards, end, reason = r.column(r.out[start.id()][0], depth); reason != "" {
		return nil, nil, nil, reason
	}
	if end.name != "endEvent" || len(r.out[end.id()]) > 0 || len(r.in[end.id()]) > 1 {
		return nil, nil, nil, "it loops back to " + title(end) + ", or several ways meet there"
	}
	r.placed[start], r.placed[end] = true, true
	for _, child := range e.children {
		if isNode(child) && !r.placed[child] {
			return nil, nil, nil, title(child) + " lies beside the main way"
		}
	}
	return cards, start, end, ""
}

// column reads cards along a sequence flow, up to an end or to where several ways meet.
func (r *reading) column(way *element, depth int) (cards []*flow.Card, stop *element, reason string) {
	for {
		e := r.byID[way.get("targetRef")]
		switch {
		case e == nil || !isNode(e) || r.placed[e]:
			return nil, nil, "it has a loop, or a connection that leads nowhere"
		case e.name == "endEvent" || len(r.in[e.id()]) > 1:
			return cards, e, ""
		case depth > flow.MaxDepth:
			return nil, nil, "its branches nest too deeply"
		}
		r.placed[e] = true
		card, last := r.wrapped(e, depth), e
		if card == nil && len(r.out[e.id()]) > 1 {
			if card, last, reason = r.split(e, depth); reason != "" {
				return nil, nil, reason
			}
		} else if card == nil {
			card = readCard(e)
		}
		r.attachments(card)
		next := r.out[last.id()]
		if len(next) != 1 || next[0].child("conditionExpression").text() != "" {
			return nil, nil, "the way does not simply go on after " + title(last)
		}
		cards, r.cards[card.ID], way = append(cards, card), card, next[0]
	}
}

// split reads a gateway with its branches, and returns the gateway at which they rejoin.
func (r *reading) split(e *element, depth int) (card *flow.Card, join *element, reason string) {
	if e.name != "exclusiveGateway" && e.name != "parallelGateway" {
		return nil, nil, title(e) + " branches in a way that no card does"
	}
	card = r.gateway(e)
	for _, b := range card.Branches {
		var stop *element
		if b.Cards, stop, reason = r.column(r.byID[b.ID], depth+1); reason != "" {
			return nil, nil, reason
		}
		if join = cmp.Or(join, stop); stop != join || join.name != e.name || len(r.in[join.id()]) != len(card.Branches) {
			return nil, nil, fmt.Sprintf("the branches of %s do not rejoin at a gateway of their own", title(e))
		}
	}
	r.joins[e.id()], r.placed[join] = join, true
	return card, join, ""
}

// gateway reads a gateway with the conditions of its branches.
func (r *reading) gateway(e *element) *flow.Card {
	card := &flow.Card{ID: e.id(), Kind: flow.Condition, Name: e.get("name"), Note: e.child("documentation").text()}
	if e.name == "parallelGateway" {
		card.Kind = flow.Parallel
	}
	var otherwise []*flow.Branch
	for _, way := range r.out[e.id()] {
		if way.id() == "" {
			r.set(way, "id", fmt.Sprintf("%s_way%d", e.id(), len(r.branches)))
			r.byID[way.id()] = way
		}
		b := &flow.Branch{ID: way.id(), Name: way.get("name")}
		test := way.child("conditionExpression").text()
		r.branches[b.ID] = b
		if b.Otherwise = card.Kind == flow.Condition && (way.id() == e.get("default") || test == "" && e.name == "exclusiveGateway"); b.Otherwise {
			otherwise = append(otherwise, b)
			continue
		}
		b.SetTest(test)
		card.Branches = append(card.Branches, b)
	}
	card.Branches = append(card.Branches, otherwise...)
	return card
}

// wrapped reads the designer's own parallel branches, which lie in a sub-process
// so that a return for rework can stop them together. It returns nil for anything else.
func (r *reading) wrapped(e *element, depth int) *flow.Card {
	if e.name != "subProcess" || r.byID[e.id()+forkID] == nil {
		return nil
	}
	cards, _, _, reason := r.body(e, depth)
	if reason != "" || len(cards) != 1 || cards[0].ID != e.id()+forkID || cards[0].Kind != flow.Parallel {
		return nil
	}
	delete(r.cards, cards[0].ID)
	return &flow.Card{ID: e.id(), Kind: flow.Parallel, Name: e.get("name"), Note: e.child("documentation").text(), Branches: cards[0].Branches}
}

// attachments reads the deadline and the undo that the designer has attached to a card.
func (r *reading) attachments(c *flow.Card) {
	timer, late := r.byID[c.ID+deadlineID], r.byID[c.ID+lateID]
	after, ways := timer.child("timerEventDefinition").child("timeDuration").text(), r.out[c.ID+deadlineID]
	if timer.get("attachedToRef") == c.ID && timer.get("cancelActivity") != "false" && strings.HasPrefix(after, "P") &&
		late.child("errorEventDefinition") != nil && len(ways) == 1 && ways[0].get("targetRef") == late.id() {
		c.Deadline, r.placed[timer], r.placed[late] = after, true, true
	}
	undo, undoer := r.byID[c.ID+undoID], r.byID[c.ID+undoerID]
	if undo.get("attachedToRef") == c.ID && undoer != nil && r.byID[c.ID+undoLinkID] != nil && readAction(undoer) != (flow.Action{}) {
		c.Undo, r.placed[undo], r.placed[undoer] = readAction(undoer), true, true
	}
}

// list returns a card for everything that has settings, in the file's order.
func (r *reading) list() (cards []*flow.Card) {
	r.process.walk(func(e *element) {
		var card *flow.Card
		switch gateway := strings.HasSuffix(e.name, "Gateway"); {
		case !isNode(e) || e.id() == "" || e.id() == flow.RequestStep && len(r.flow.Form) > 0:
			return
		case (e.name == "exclusiveGateway" || e.name == "inclusiveGateway") && len(r.out[e.id()]) > 1:
			card = r.gateway(e)
		case gateway || e.name == "startEvent" || e.name == "endEvent":
			return
		default:
			card = readCard(e)
		}
		cards, r.cards[card.ID] = append(cards, card), card
	})
	return cards
}
