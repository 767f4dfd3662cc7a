package orchestrator

import (
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/sealed"
)

type sealedGraph = sealed.Box[*graph.Graph]

// Graph is a read-only view of one version of a process: changing its fields
// changes nothing else. Package diagram draws a Graph that came from the engine.
type Graph struct {
	sealedGraph

	Process string `json:"process"`
	Title   string `json:"title,omitempty"`
	// Start is the ID of the step that a new instance enters.
	Start string      `json:"start"`
	Steps []GraphStep `json:"steps"`
}

// GraphStep is a step, gateway, event or scope of a Graph.
type GraphStep struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Kind is "call", "tx", "task", "external", "wait" or "spawn" for a step that
	// works or waits, and "scope" for one that holds others. The rest only steer:
	// "pass", "choice", "split", "join", "merge", "compensate", "escalate", "throw", "exit",
	// "finish" and "handover".
	Kind string `json:"kind"`
	// Scope is the ID of the scope that holds the step, "" at the top.
	Scope string `json:"scope,omitempty"`
	// Hidden marks a step that the author did not write. Leave it out of lists for people.
	Hidden bool `json:"hidden,omitempty"`
	// Next are the IDs of the steps that can follow it.
	Next []string `json:"next,omitempty"`
	// Undo is the ID of the step that takes this one back, whose UndoOf names this one.
	Undo     string         `json:"undo,omitempty"`
	UndoOf   string         `json:"undo_of,omitempty"`
	Triggers []GraphTrigger `json:"triggers,omitempty"`
}

// GraphTrigger is an event that a step listens for.
type GraphTrigger struct {
	// Name is unique in the step.
	Name string `json:"name"`
	// On is "signal", "timer", "date", "rejection", "escalation" or "condition".
	On     string `json:"on"`
	Signal string `json:"signal,omitempty"`
	// After is a timer's duration, in nanoseconds in JSON.
	After time.Duration `json:"after_ns,omitempty"`
	// Code is the rejection that is caught; "" catches all.
	Code string `json:"code,omitempty"`
	// Beside marks a trigger that leaves its step running.
	Beside bool `json:"beside,omitempty"`
	// Inside marks a trigger of a scope whose Next lies inside that scope.
	Inside bool `json:"inside,omitempty"`
	// Question marks a signal that is answered, and Promise a timer that is one.
	Question bool   `json:"question,omitempty"`
	Promise  bool   `json:"promise,omitempty"`
	Next     string `json:"next"`
}

func viewGraph(g *graph.Graph) *Graph {
	view := &Graph{sealedGraph: sealed.New(g), Process: g.Process, Title: g.Title, Start: g.Start}
	for _, n := range g.Nodes {
		step := GraphStep{ID: n.ID, Title: n.Title(), Kind: string(n.Kind), Scope: n.Scope, Hidden: n.Hidden, Undo: n.Undo, UndoOf: n.UndoOf}
		for _, edge := range n.Next {
			step.Next = append(step.Next, edge.To)
		}
		for _, t := range n.Triggers {
			step.Triggers = append(step.Triggers, GraphTrigger{
				Name: t.Name, On: string(t.On), Signal: t.Signal, After: t.After, Code: t.Code,
				Beside: t.NonInterrupting, Inside: t.Inside, Question: t.Question, Promise: t.Promise, Next: t.Next,
			})
		}
		view.Steps = append(view.Steps, step)
	}
	return view
}

// Mark is what a diagram shows on one step. Of several states it shows the first
// of Failed, Current, Undone, Stopped and Taken.
type Mark struct {
	// Taken marks a step that was finished. The edges taken follow from it.
	Taken, Current, Failed, Undone bool
	// Stopped marks a step that was left without a result, as after a skip.
	Stopped bool
	// Count, if positive, is shown in a badge: with no state, the instances at
	// the step; with Taken, the times that it was passed, which lights a loop's way back.
	Count int
	// Note is a short line of text, such as a typical duration.
	Note string
	// Heat, from 0 to 1, colours a step that has no state, for a heat map.
	Heat float64
}
