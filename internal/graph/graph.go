// Package graph is a process definition as plain data. The Go builder and the
// file loaders all compile to it, and it is stored with each version.
//
// Its JSON is a stored format and the input of the fingerprint: never rename a
// tag, and give every new field omitempty with a zero value that means "as before".
// Name it in lowestFormat too, so that older releases leave such graphs alone.
package graph

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Format is the newest graph format that this release understands.
const Format = 2

// ErrNewerFormat marks stored data written by a later release.
var ErrNewerFormat = errors.New("written by a newer release of steptable; upgrade this binary")

// Graph is one version of a process. It is immutable once Seal has accepted it.
type Graph struct {
	Format  int    `json:"format"`
	Process string `json:"process"`
	Title   string `json:"title,omitempty"`
	// Start is the node that a new instance enters.
	Start string `json:"start"`
	// Starters are further ways to begin.
	Starters []Starter `json:"starters,omitempty"`
	Nodes    []*Node   `json:"nodes"`
	// StuckAfter is how long one automatic step may take; zero leaves it to the sweeper.
	StuckAfter time.Duration `json:"stuckAfter,omitempty"`
	// Labels are what its instances can be found and signalled by.
	Labels []Label `json:"labels,omitempty"`
	// Drawing is the layout of the file that the graph came from, if any.
	Drawing *Drawing `json:"drawing,omitempty"`

	byID         map[string]*Node
	incoming     map[string][]string
	reachability func() reachability
	payloadForm  func() json.RawMessage
}

// Seal checks a newly built graph and makes it ready for use. Its error is a
// *Faults that names everything wrong, together with the builder's own findings.
func (g *Graph) Seal(found ...Fault) error {
	g.Format = g.lowestFormat()
	g.index()
	if faults := slices.Concat(found, g.labelFaults(), g.validate()); len(faults) > 0 {
		return &Faults{Process: g.Process, List: faults}
	}
	return nil
}

// lowestFormat is the oldest format that can express g. The format is part of
// the fingerprint, so an unchanged definition keeps its version.
func (g *Graph) lowestFormat() int {
	if len(g.Labels) > 0 || slices.ContainsFunc(g.Starters, func(s Starter) bool { return s.Broadcast }) || slices.ContainsFunc(g.Nodes, (*Node).needsFormat2) {
		return 2
	}
	return 1
}

func (n *Node) needsFormat2() bool {
	return n.Kind == Escalate || n.usesFileFeatures() || n.Work.restrictsAccess() || n.Work.servesRequests() || n.Children != nil && n.Children.UndoPastNoReturn ||
		slices.ContainsFunc(n.Triggers, func(t Trigger) bool { return t.needsFormat2() })
}

// Decode reads a stored graph. It does not validate: what an earlier release
// accepted must keep running.
func Decode(data []byte) (*Graph, error) {
	var head struct{ Format int }
	if err := json.Unmarshal(data, &head); err == nil && head.Format > Format {
		return nil, fmt.Errorf("graph format %d was %w", head.Format, ErrNewerFormat)
	}
	g := new(Graph)
	if err := json.Unmarshal(data, g); err != nil {
		return nil, fmt.Errorf("read stored graph: %w", err)
	}
	g.index()
	return g, nil
}

// Encode returns the graph's stored form and its fingerprint.
func (g *Graph) Encode() (data []byte, fingerprint string, err error) {
	if data, err = json.Marshal(g); err != nil {
		return nil, "", fmt.Errorf("encode graph: %w", err)
	}
	sum := sha256.Sum256(data)
	return data, hex.EncodeToString(sum[:]), nil
}

// WithoutDrawing returns a copy of g for Encode, whose fingerprint ignores the layout.
func (g *Graph) WithoutDrawing() *Graph {
	plain := *g
	plain.Drawing = nil
	return &plain
}

func (g *Graph) index() {
	g.byID, g.payloadForm = make(map[string]*Node, len(g.Nodes)), sync.OnceValue(g.joinForms)
	g.incoming, g.reachability = make(map[string][]string), sync.OnceValue(g.findReachability)
	for _, n := range g.Nodes {
		g.byID[n.ID] = n
		for _, to := range n.Successors() {
			g.incoming[to] = append(g.incoming[to], n.ID)
		}
	}
}

// Node returns the node with this id, or nil.
func (g *Graph) Node(id string) *Node { return g.byID[id] }

// Incoming lists the source of every edge and trigger that leads to id.
func (g *Graph) Incoming(id string) []string { return g.incoming[id] }

// Within reports whether id is the node outer or lies inside it.
func (g *Graph) Within(id, outer string) bool {
	for n := g.byID[id]; n != nil; n = g.byID[n.Scope] {
		if n.ID == outer {
			return true
		}
	}
	return false
}

// Reaches reports whether a token at from can come to to without passing avoid.
func (g *Graph) Reaches(from, to, avoid string) bool {
	seen := map[string]bool{from: true, avoid: true}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range g.byID[queue[0]].Successors() {
			if next == to {
				return true
			}
			if !seen[next] {
				seen[next] = true
				queue = append(queue, next)
			}
		}
	}
	return false
}

// FirstStep names the node that a new instance will show as its position.
func (g *Graph) FirstStep() string {
	n := g.byID[g.Start]
	for n.Kind == Scope && len(n.Entries) == 1 {
		n = g.byID[n.Entries[0]]
	}
	return n.ID
}

// Refs lists, once each, the code that a worker needs to run this graph.
func (g *Graph) Refs() []Ref {
	var refs []Ref
	seen := map[Ref]bool{{}: true}
	for _, n := range g.Nodes {
		for _, ref := range n.refs() {
			if !seen[ref] {
				seen[ref] = true
				refs = append(refs, ref)
			}
		}
	}
	return refs
}
