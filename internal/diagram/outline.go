package diagram

import (
	"github.com/steptable/steptable/internal/graph"
)

// A level is the content of one frame, or of the whole process. No link leaves it.
type level struct {
	// roots are where tokens begin; every shape can be reached from one.
	roots  []*shape
	shapes []*shape
	// fork and join stand above and below branches that run side by side.
	fork, join *shape
}

// An outliner turns nodes into shapes and links, without the builder's plumbing.
type outliner struct {
	g *graph.Graph
	// strict asks for BPMN notation instead of the more compact cards.
	strict bool
	shapes map[string]*shape
	// mainline holds the nodes that a token reaches without a Beside trigger.
	mainline map[string]bool
	// bounding holds the scopes that a node within them stops or undoes.
	bounding map[string]bool
}

func outline(g *graph.Graph, strict bool) *level {
	o := &outliner{g: g, strict: strict, shapes: map[string]*shape{}, mainline: map[string]bool{}, bounding: map[string]bool{}}
	for _, n := range g.Nodes {
		if n.Kind == graph.Exit || n.Kind == graph.Compensate {
			o.bounding[n.Scope] = true
		}
	}
	o.markMainline(g.Start)
	for _, starter := range g.Starters {
		o.markMainline(starter.Node)
	}
	top := new(level)
	o.begin(top, g.Start)
	for _, starter := range g.Starters {
		if start := o.begin(top, starter.Node); start != nil {
			start.Marker, start.starter = starterMarker(starter), starter
		}
	}
	return top
}

func (o *outliner) markMainline(id string) {
	n := o.g.Node(id)
	if n == nil || o.mainline[id] {
		return
	}
	o.mainline[id] = true
	for _, edge := range n.Next {
		o.markMainline(edge.To)
	}
	for _, trigger := range n.Triggers {
		if !trigger.NonInterrupting {
			o.markMainline(trigger.Next)
		}
	}
}

func (v *level) add(element string) *shape {
	s := &shape{Shape: graph.Shape{Element: element}}
	v.shapes = append(v.shapes, s)
	return s
}

func (s *shape) leadTo(to *shape) *link {
	l := &link{from: s, to: to}
	s.out = append(s.out, l)
	return l
}

// begin gives the level a start event that leads to a node, or is that node.
func (o *outliner) begin(v *level, id string) *shape {
	n := o.g.Node(id)
	if n == nil {
		return nil
	}
	if n.Kind == graph.Pass && !n.Hidden && len(n.Next) > 0 && len(o.g.Incoming(id)) == 0 {
		if o.shapes[id] == nil {
			start := o.shapeOf(v, n)
			start.Element = startEvent
			v.roots = append(v.roots, start)
		}
		return o.shapes[id]
	}
	start := v.add(startEvent)
	v.roots = append(v.roots, start)
	start.leadTo(o.target(v, id, true))
	return start
}

func (o *outliner) inside(scope *graph.Node) *level {
	v := new(level)
	for _, entry := range scope.Entries {
		o.markMainline(entry)
	}
	if len(scope.Entries) == 1 {
		o.begin(v, scope.Entries[0])
		return v
	}
	v.fork = v.add(parallelGateway)
	v.roots = []*shape{v.fork}
	if o.strict {
		v.roots[0] = v.add(startEvent)
		v.roots[0].leadTo(v.fork)
	}
	for _, entry := range scope.Entries {
		v.fork.leadTo(o.target(v, entry, true))
	}
	switch {
	case v.join == nil:
	case scope.Need > 0:
		v.join.Element, v.join.Label = complexGateway, quorum(scope)
		if o.strict {
			end := v.add(endEvent)
			end.Marker = "terminate"
			v.join.leadTo(end)
		}
	case o.strict:
		// A parallel join would wait for both arms of an If that ends a branch.
		v.join.Element = endEvent
	}
	return v
}

// target finds the shape that a way to id arrives at, past any plumbing.
func (o *outliner) target(v *level, id string, mainline bool) *shape {
	for range o.g.Nodes {
		n := o.g.Node(id)
		switch {
		case n == nil:
			return v.end(mainline)
		case !n.Hidden:
			return o.shapeOf(v, n)
		case n.Kind == graph.Pass && len(n.Next) == 1:
			id = n.Next[0].To
		case n.Kind == graph.Pass && len(n.Next) == 0:
			if !mainline {
				return v.end(false)
			}
			if o.shapes[id] == nil {
				o.shapes[id] = v.end(true)
			}
			return o.shapes[id]
		case o.isBranch(n):
			id = n.Entries[0]
			o.markMainline(id)
		default:
			return o.shapeOf(v, n)
		}
	}
	return v.end(mainline)
}

// isBranch reports whether a hidden node only wraps steps, so needs no frame.
func (o *outliner) isBranch(n *graph.Node) bool {
	return n.Kind == graph.Scope && len(n.Entries) == 1 && len(n.Next)+len(n.Triggers) == 0 &&
		n.Undo == "" && !n.NoReturn && !o.bounding[n.ID]
}

// end is where a token with nowhere to go is drawn to.
func (v *level) end(mainline bool) *shape {
	if v.fork == nil || !mainline {
		return v.add(endEvent)
	}
	if v.join == nil {
		v.join = v.add(parallelGateway)
	}
	return v.join
}

func (o *outliner) shapeOf(v *level, n *graph.Node) *shape {
	if s := o.shapes[n.ID]; s != nil {
		return s
	}
	s := v.add("")
	o.shapes[n.ID] = s
	o.describe(s, n)
	if n.Kind == graph.Scope {
		s.inner = o.inside(n)
	}
	if undo := o.g.Node(n.Undo); undo != nil && o.strict && s.isActivity() {
		s.undo = &link{from: s, to: new(shape), association: true,
			boundary: &shape{Shape: graph.Shape{Element: boundaryEvent, Marker: "compensate"}, host: s}}
		o.describe(s.undo.to, undo)
	}
	mainline := o.mainline[n.ID]
	for _, edge := range n.Next {
		l := s.leadTo(o.target(v, edge.To, mainline))
		l.edge, l.Label = edge, edgeLabel(edge)
	}
	if s.trigger != nil {
		s.leadTo(o.target(v, s.trigger.Next, mainline)).Label = triggerLabel(s.trigger)
	} else if len(n.Next) == 0 && n.Kind != graph.Wait && s.Element != endEvent {
		s.leadTo(v.end(mainline))
	}
	for i := range n.Triggers {
		if t := &n.Triggers[i]; t != s.trigger {
			l := s.leadTo(o.target(v, t.Next, mainline && !t.NonInterrupting))
			l.Label, l.Dashed = triggerLabel(t), t.NonInterrupting
			l.boundary = &shape{Shape: graph.Shape{Element: boundaryEvent, Marker: triggerMarker(t)}, host: s, trigger: t}
		}
	}
	return s
}

func (o *outliner) describe(s *shape, n *graph.Node) {
	s.ID, s.node = n.ID, n
	if !n.Hidden || n.IsStep() {
		s.Label = n.Title()
	}
	s.Element, s.Marker = elementOf(n)
	if n.Kind == graph.Wait {
		s.trigger = awaited(n)
		if o.strict && s.trigger != nil && s.trigger.On != graph.OnSignal {
			s.Element, s.Marker = catchEvent, "timer"
		}
	}
	s.card = !o.strict && (n.IsStep() || n.Kind == graph.Choice && s.Label != "")
}

// awaited is the case of a wait that is drawn as its way on, not on its boundary.
func awaited(n *graph.Node) *graph.Trigger {
	for i, t := range n.Triggers {
		if !t.NonInterrupting && (t.On == graph.OnSignal || len(n.Triggers) == 1) {
			return &n.Triggers[i]
		}
	}
	return nil
}

func elementOf(n *graph.Node) (element, marker string) {
	switch n.Kind {
	case graph.Call, graph.Tx, graph.External:
		return serviceTask, ""
	case graph.Task:
		return userTask, ""
	case graph.Wait:
		return receiveTask, ""
	case graph.Spawn:
		return callActivity, ""
	case graph.Scope:
		return subProcess, ""
	case graph.Choice:
		return exclusiveGateway, ""
	case graph.Split, graph.Join:
		for _, edge := range n.Next {
			if edge.Default || !edge.When.IsZero() {
				return inclusiveGateway, ""
			}
		}
		return parallelGateway, ""
	case graph.Merge:
		return inclusiveGateway, ""
	case graph.Compensate:
		return throwEvent, "compensate"
	case graph.Escalate:
		return throwEvent, "escalation"
	case graph.Throw:
		return endEvent, "error"
	case graph.Exit, graph.Finish:
		return endEvent, "terminate"
	case graph.HandOver:
		return endEvent, "message"
	}
	if len(n.Next) == 0 {
		return endEvent, ""
	}
	return throwEvent, ""
}
