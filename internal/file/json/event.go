package json

import (
	"cmp"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
)

func condition(o *object) (when graph.Ref, isDefault bool) {
	defer o.finish()
	switch kind := o.text("type"); kind {
	case "Default":
		return when, true
	case "Expression":
		source := o.text("expression")
		return check.Condition(source, o.Read(o.at("expression"), "condition", source, formula.Expression)), false
	case "VariableEq":
		name, value := o.text("variable"), o.get("value")
		if _, given := o.fields["value"]; !given || name == "" {
			o.Fault(o.Place, `a VariableEq needs a "variable" and a "value"`)
		}
		constant := literal(o, value, func(s string) (string, error) { return formula.Quote(s), nil })
		code := o.Read(o.Place, "condition", formula.Variable(name)+" == "+constant, formula.Expression)
		return check.Condition(name+" == "+cmp.Or(value.Get("@ugly").Raw, "null"), code), false
	default:
		o.Fault(o.at("type"), "has a condition of type %q; use VariableEq, Expression or Default", kind)
		o.asked = append(o.asked, o.keys...)
		return check.Condition(kind, "nil"), false
	}
}

// trigger reads what a wait or an event listens for, and counts how many such things o names.
func trigger(o *object) (t graph.Trigger, count int) {
	if after := o.text("after"); after != "" {
		t, count = o.Timer(o.at("after"), recipe.After, after, nil), count+1
		t.Name = "after " + after
	}
	if until := o.text("until"); until != "" {
		t, count = o.Timer(o.at("until"), recipe.Until, until, nil), count+1
		t.Name = "until " + until
	}
	if signal := o.text("signal"); signal != "" {
		r := recipe.Recipe{Outputs: mappings(o, "outputs"), Result: o.text("result_variable")}
		r.Private = len(r.Outputs) > 0 && r.Result == ""
		t, count = graph.Trigger{Name: signal, On: graph.OnSignal, Signal: signal, Apply: check.Accept(r, signal)}, count+1
	}
	return t, count
}

// wait gives a Wait node its own trigger, and returns the node that its outgoing edges leave from.
func (l *loader) wait(o *object, n *graph.Node) (exit *graph.Node) {
	t, count := trigger(o)
	if count == 0 {
		return nil
	}
	if count > 1 {
		l.Fault(o.Place, `has more than one of "after", "until" and "signal"; move the others into "events"`)
	}
	exit = l.add(o, &graph.Node{ID: n.ID + " (over)", Kind: graph.Pass, Hidden: true})
	t.Next = exit.ID
	n.Triggers = append(n.Triggers, t)
	return exit
}

func (l *loader) events(o *object, n *graph.Node) {
	var catchAll []graph.Trigger
	for _, value := range o.list("events") {
		e := l.object(value, o.Element, "an event")
		t, count := trigger(e)
		if code := e.text("rejection"); code != "" {
			t, count = graph.Trigger{Name: "rejection " + code, On: graph.OnRejection, Code: code}, count+1
		}
		t.Next, t.NonInterrupting = l.target(e), !e.flag("interrupting", true)
		if t.NonInterrupting && t.On == graph.OnTimer {
			t.Repeat = e.integer("repeat")
		}
		switch e.finish(); {
		case count != 1:
			l.Fault(e.Place, `an event needs exactly one of "after", "until", "signal" and "rejection"`)
		case t.Next == "":
		case t.Code == "*":
			t.Code = ""
			catchAll = append(catchAll, t)
		default:
			n.Triggers = append(n.Triggers, t)
		}
	}
	n.Triggers = append(n.Triggers, catchAll...)
}
