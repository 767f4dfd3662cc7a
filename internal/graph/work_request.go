package graph

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// servesRequests reports whether the task uses what the first release would ignore.
func (w *WorkSpec) servesRequests() bool { return w != nil && (w.Rework || w.Copy || w.Remind != 0) }

// ReworkTask returns the task that holds the request's own form, or nil.
func (g *Graph) ReworkTask() *Node {
	if at := slices.IndexFunc(g.Nodes, func(n *Node) bool { return n.Work != nil && n.Work.Rework }); at >= 0 {
		return g.Nodes[at]
	}
	return nil
}

// PayloadForm describes the payload of a process that has a request form, as JSON
// Schema: the requester, that form's fields and then those of other tasks. Otherwise it is nil.
func (g *Graph) PayloadForm() json.RawMessage { return g.payloadForm() }

func (g *Graph) joinForms() json.RawMessage {
	request := g.ReworkTask()
	if request == nil {
		return nil
	}
	members, seen := []string{`"requester":{"type":"string","format":"user","title":"Requested by"}`}, map[string]bool{"requester": true}
	for _, n := range slices.Concat([]*Node{request}, g.Nodes) {
		if n.Work == nil {
			continue
		}
		gjson.GetBytes(n.Work.Form, "properties").ForEach(func(key, field gjson.Result) bool {
			if !seen[key.Str] {
				members, seen[key.Str] = append(members, key.Raw+":"+field.Raw), true
			}
			return true
		})
	}
	return json.RawMessage(`{"type":"object","properties":{` + strings.Join(members, ",") + `}}`)
}
