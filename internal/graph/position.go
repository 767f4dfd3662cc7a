package graph

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// LocalsPrefix begins the payload's keys that hold local variables.
const LocalsPrefix = "$local:"

const framePrefix = LocalsPrefix + "#"

// Frame is one run of a scope with Locals.
type Frame struct {
	Run int
	// Pass numbers a pass from 1, and Completed counts the passes of its loop that
	// have ended. Both are zero for any other scope.
	Pass, Completed int
}

// Key is the payload's key for the frame's variables.
func (f Frame) Key() string { return framePrefix + strconv.Itoa(f.Run) }

// FrameRun returns the run whose variables a payload's key holds, or zero.
func FrameRun(key string) int {
	digits, ok := strings.CutPrefix(key, framePrefix)
	run, err := strconv.Atoi(digits)
	if !ok || err != nil {
		return 0
	}
	return run
}

// Visible returns a payload as seen from inside the frames with these runs: their
// variables are top-level fields, and all that is private to a scope is left out.
func Visible(payload json.RawMessage, frames []int) json.RawMessage {
	var fields map[string]json.RawMessage
	if !bytes.Contains(payload, []byte(framePrefix)) || json.Unmarshal(payload, &fields) != nil {
		return payload
	}
	for _, run := range frames {
		var locals map[string]json.RawMessage
		if json.Unmarshal(fields[Frame{Run: run}.Key()], &locals) == nil {
			maps.Copy(fields, locals)
		}
	}
	maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return strings.HasPrefix(name, LocalsPrefix) })
	visible, _ := json.Marshal(fields) // they have just been decoded
	return visible
}

// Whole returns the hidden scope that holds only the node id with its variables and listeners, or else id.
func (g *Graph) Whole(id string) string {
	if n := g.byID[id]; n != nil {
		if scope := g.byID[n.Scope]; scope != nil && scope.Locals && len(scope.Finally) > 0 && scope.Passes == 0 {
			return scope.ID
		}
	}
	return id
}

// Position is where a token stands, for the code of definition files.
type Position struct {
	// Run is the token's own or, for an undo, the one that it takes back.
	Run  int
	Undo bool
	// Frames are those around it, outermost first.
	Frames []Frame
	// Live are the frames that tokens are in. Doubtful are those that the undo of a step with an unknown outcome may read.
	Live, Doubtful map[int]bool
	// Stopped says that the job closes a scope, or collects a child, whose work did not finish.
	Stopped bool
	// Broadcasts are the signals that Broadcast triggers of the instance listen for.
	Broadcasts []string
}

// Broadcast is a signal for every instance that listens for it.
type Broadcast struct {
	Name string
	Body json.RawMessage
}

// HasBroadcast reports whether g has a Broadcast trigger for the signal.
func (g *Graph) HasBroadcast(signal string) bool { return g.hasTrigger(signal, true) }

// OnlyBroadcasts reports whether g takes the signal with Broadcast triggers and no others.
func (g *Graph) OnlyBroadcasts(signal string) bool {
	return g.hasTrigger(signal, true) && !g.hasTrigger(signal, false)
}

func (g *Graph) hasTrigger(signal string, broadcast bool) bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool {
		return slices.ContainsFunc(n.Triggers, func(t Trigger) bool { return t.Signal == signal && t.Broadcast == broadcast })
	})
}

// FromFile reports whether g has code that a file loader wrote.
func (g *Graph) FromFile() bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool {
		return slices.ContainsFunc(n.refs(), func(ref Ref) bool { return ref.Spec != "" })
	})
}

// EntriesFrom returns where a scope begins for a token that comes from the node via.
func (n *Node) EntriesFrom(via string) []string {
	if len(n.Doors) == 0 {
		return n.Entries
	}
	return []string{cmp.Or(n.Doors[via], n.Entries[0])}
}

func (n *Node) usesFileFeatures() bool {
	return n.Locals || len(n.Finally) > 0 || n.Passes > 0 || len(n.Doors) > 0 || n.Outer != "" || n.Code == CodeCancel ||
		n.Children != nil && (n.Children.Computed || n.Children.KeepsWork) || n.Work != nil && n.Work.OrAnyone ||
		slices.ContainsFunc(n.Triggers, func(t Trigger) bool { return t.On == OnDate && t.Repeat != 0 })
}

func (c *checker) checkFileFeatures(n *Node) {
	for _, id := range n.Finally {
		if step := c.byID[id]; step == nil || step.Kind != Call || step.Scope != n.ID || len(step.Successors()) > 0 {
			c.fault(n.ID, "ends with %q, which must be a call inside it with no edges", id)
		}
	}
	if n.Passes > 0 && (len(n.Entries) != 1 || c.byID[n.Entries[0]] == nil || len(c.byID[n.Entries[0]].Next) != 1) {
		c.fault(n.ID, "has passes, so it must begin with one step that has one edge")
	}
	if n.Outer != "" && (c.byID[n.Outer] == nil || c.byID[n.Outer].Kind != Scope) {
		c.fault(n.ID, "acts on %q, which is no scope", n.Outer)
	}
}
