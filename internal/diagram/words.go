package diagram

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

func edgeLabel(edge graph.Edge) string {
	if edge.Label == "" && edge.Default {
		return "otherwise"
	}
	return edge.Label
}

func triggerLabel(t *graph.Trigger) string {
	switch t.On {
	case graph.OnSignal:
		return t.Signal
	case graph.OnTimer:
		if t.Promise {
			return fmt.Sprintf("not %s in %s", t.Name, spell(t.After))
		}
		if t.Repeat != 0 {
			return "every " + spell(t.After)
		}
		return "after " + spell(t.After)
	case graph.OnDate:
		return "on the date"
	case graph.OnCondition:
		return t.When.Name
	case graph.OnEscalation:
		return cmp.Or(t.Code, "escalated")
	}
	return cmp.Or(t.Code, "rejected")
}

func triggerMarker(t *graph.Trigger) string {
	switch {
	case t.Broadcast:
		return "signal"
	case t.On == graph.OnSignal:
		return "message"
	case t.Code == graph.CodeCancel:
		return "cancel"
	case t.On == graph.OnRejection:
		return "error"
	case t.On == graph.OnEscalation:
		return "escalation"
	case t.On == graph.OnCondition:
		return "conditional"
	}
	return "timer"
}

func starterMarker(s graph.Starter) string {
	switch {
	case s.Broadcast:
		return "signal"
	case s.Signal != "":
		return "message"
	case s.Cron != "":
		return "timer"
	}
	return ""
}

func quorum(scope *graph.Node) string { return fmt.Sprintf("%d of %d", scope.Need, len(scope.Entries)) }

// spell writes a duration exactly, as "3 days 2 h".
func spell(d time.Duration) string {
	const day = 24 * time.Hour
	var parts []string
	for _, unit := range []struct {
		size, from time.Duration
		name       string
	}{{day, 2 * day, "days"}, {time.Hour, time.Hour, "h"}, {time.Minute, time.Minute, "min"}} {
		if d >= unit.from {
			parts = append(parts, fmt.Sprintf("%d %s", d/unit.size, unit.name))
			d %= unit.size
		}
	}
	if d > 0 || parts == nil {
		parts = append(parts, fmt.Sprintf("%g s", d.Seconds()))
	}
	return strings.Join(parts, " ")
}

const hasUndo = "has an undo"

// captions are a node's remarks and its mark's note. What became of an undo replaces the remark that there is one.
func captions(n *graph.Node, m Mark) []string {
	list := remarks(n)
	if m.Undone {
		m.Note = cmp.Or(m.Note, "undone")
	}
	if strings.Contains(m.Note, "undo") {
		list = slices.DeleteFunc(list, func(remark string) bool { return remark == hasUndo })
	}
	return append(list, m.Note)
}

// remarks are what a reader should know of a node besides its name.
func remarks(n *graph.Node) []string {
	if n == nil {
		return nil
	}
	var list []string
	switch {
	case n.Kind == graph.Spawn && n.Children != nil:
		list = append(list, "runs "+n.Children.Process)
	case n.Kind == graph.HandOver && n.Children != nil:
		list = append(list, "hands over to "+n.Children.Process)
	case n.Kind == graph.Throw && n.Code != "" && n.Code != n.Title():
		list = append(list, "rejects: "+n.Code)
	}
	if n.Undo != "" {
		list = append(list, hasUndo)
	}
	if n.NoReturn {
		list = append(list, "point of no return")
	}
	return list
}
