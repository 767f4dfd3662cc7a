// Package dmn reads, checks and evaluates decisions in DMN 1.1 to 1.5.
package dmn

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/steptable/steptable/internal/file/feel"
	"github.com/steptable/steptable/internal/text"
)

const (
	maxNodes    = 2000
	maxColumns  = 200
	maxFindings = 200
)

// Model is a compiled file. It is safe for concurrent use.
type Model struct {
	// Decisions are in the file's order.
	Decisions        []*Decision
	Faults, Warnings []Finding

	root  *element
	nodes map[string]*node
	names feel.Names
	types map[string]*itemType
	// typeTests holds the types for "instance of".
	typeTests *feel.Scope
	// camunda says that the file is from Camunda's or Flowable's tools, which take types and lists of values as hints.
	camunda bool
}

// Decision is one that can be deployed and evaluated.
type Decision struct {
	Key, Name, Tag string
	// Fingerprint covers the decision and all that it requires, but not the layout.
	Fingerprint string
	node        *node
}

// Finding is a fault or a warning.
type Finding struct {
	Line int
	// Decision is the id of the decision, or the other element, that it is about.
	Decision string
	// Kind is "overlap", "gap" or "".
	Kind string
	// Rules count from 1.
	Rules   []int
	Message string
}

// node is an element of the decision requirements graph.
type node struct {
	*element
	id string
	// variable is the name under which others read it.
	variable string
	typ      *itemType
	requires []*node
	// logic is nil for input data, and for a decision that is only drawn.
	logic logic
	// table is set if that is the logic; tables are all that it holds.
	table  *table
	tables []*table
	// reads are the names that its expressions read.
	reads       []string
	fingerprint string
}

type logic func(*evaluation, *feel.Scope) feel.Value

var nodeKinds = []string{"decision", "inputData", "businessKnowledgeModel", "decisionService"}

// Load reads a file. Its decisions may be used only if it has no faults.
func Load(data []byte) *Model {
	m := &Model{nodes: map[string]*node{}, types: map[string]*itemType{}}
	root, line, err := parse(data)
	switch {
	case err != nil:
		m.add(&m.Faults, Finding{Line: line}, "cannot read the file: %v", err)
	case root.name != "definitions" || !strings.Contains(root.namespace(), "omg.org/spec/DMN/"):
		m.add(&m.Faults, Finding{Line: root.line}, "this is not a DMN file, which is a <definitions> element in one of DMN's namespaces")
	case len(root.all(nodeKinds...)) > maxNodes:
		m.add(&m.Faults, Finding{}, "the file has more than %d decisions, inputs and knowledge models; split it", maxNodes)
	default:
		m.root = root
		m.compile()
	}
	m.sort()
	return m
}

func (m *Model) sort() {
	for _, list := range [][]Finding{m.Faults, m.Warnings} {
		slices.SortStableFunc(list, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	}
}

// printable keeps a file's text from steering the terminal that shows it.
func printable(s string, most int) string {
	return text.Cut(strings.Join(strings.FieldsFunc(text.Clean(s), func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " "), most)
}

func (m *Model) add(list *[]Finding, f Finding, format string, args ...any) {
	f.Decision, f.Message = printable(f.Decision, text.MaxName), printable(fmt.Sprintf(format, args...), text.MaxDetail)
	if len(*list) == maxFindings {
		f = Finding{Message: fmt.Sprintf("only the first %d findings are listed", maxFindings)}
	}
	if len(*list) <= maxFindings {
		*list = append(*list, f)
	}
}

func (m *Model) fault(n *node, at *element, format string, args ...any) {
	m.add(&m.Faults, Finding{Line: at.line, Decision: n.id}, format, args...)
}

func (m *Model) warn(n *node, at *element, format string, args ...any) {
	m.add(&m.Warnings, Finding{Line: at.line, Decision: n.id}, format, args...)
}

func (m *Model) compile() {
	for _, a := range m.root.attributes {
		m.camunda = m.camunda || slices.ContainsFunc([]string{"camunda.org", "operaton.org", "flowable.org", "activiti.org"}, func(s string) bool { return strings.Contains(a.Value, s) })
	}
	for _, e := range m.root.all("import") {
		m.fault(&node{}, e, "imports are not supported; put what the decisions need into one file")
	}
	m.declareNames(m.root)
	shared := m.readTypes()
	var nodes []*node
	for _, e := range m.root.all(nodeKinds...) {
		variable := e.child("variable")
		n := &node{element: e, id: idOf(e), typ: m.typeOf(variable)}
		n.variable = cmp.Or(variable.attr("name"), e.attr("name"), n.id)
		if fault := text.NameFault(n.id); fault != "" {
			m.fault(n, e, "the %s's id %s", e.name, fault)
		} else if m.nodes[n.id] != nil {
			m.fault(n, e, "two elements have this id; change one")
		} else {
			m.nodes[n.id], nodes = n, append(nodes, n)
		}
	}
	for _, n := range nodes {
		m.link(n)
		m.compileNode(n)
	}
	for _, n := range nodes {
		m.seal(n, shared)
		if n.name == "decision" && n.logic != nil {
			tag := cmp.Or(n.attr("versionTag"), n.child("extensionElements").child("versionTag").attr("value"))
			m.Decisions = append(m.Decisions, &Decision{Key: n.id, Name: n.title(), Tag: printable(tag, text.MaxName), Fingerprint: n.fingerprint, node: n})
		}
	}
	if len(m.Decisions)+len(m.Faults) == 0 {
		m.fault(&node{}, m.root, "the file has no decision with a table or an expression")
	}
}

func idOf(e *element) string { return cmp.Or(e.attr("id"), e.attr("name")) }

func (n *node) title() string { return printable(cmp.Or(n.attr("name"), n.id), text.MaxName) }

// declareNames tells the parser of every name that may have a sign or a keyword in it.
func (m *Model) declareNames(e *element) {
	for _, child := range e.children {
		switch child.name {
		case "rule", "DMNDI", "extensionElements":
			continue
		case "decision", "inputData":
			// In Camunda these are captions, and "Amount and fee" must not swallow the expression that it spells.
			if !m.camunda {
				m.names.Add(child.attr("name"))
			}
		case "businessKnowledgeModel", "decisionService", "variable", "itemDefinition", "itemComponent", "formalParameter", "output", "column":
			m.names.Add(child.attr("name"))
		}
		m.names.Add(child.attr("iteratorVariable"))
		m.declareNames(child)
	}
}

// referred finds the node that an element's href names.
func (m *Model) referred(n *node, ref *element) *node {
	namespace, id, found := strings.Cut(ref.attr("href"), "#")
	if !found {
		namespace, id = "", namespace
	}
	target := m.nodes[id]
	if target == nil || namespace != "" && namespace != m.root.attr("namespace") {
		m.fault(n, ref, "requires %.80q, which is not in this file; put both into one file", ref.attr("href"))
		return nil
	}
	return target
}

func (m *Model) referredAll(n *node, refs []*element) (nodes []*node) {
	for _, ref := range refs {
		if target := m.referred(n, ref); target != nil {
			nodes = append(nodes, target)
		}
	}
	return nodes
}

func (m *Model) link(n *node) {
	refs := n.all("outputDecision")
	for _, requirement := range n.all("informationRequirement", "knowledgeRequirement") {
		refs = append(refs, requirement.all("requiredDecision", "requiredInput", "requiredKnowledge")...)
	}
	for _, required := range m.referredAll(n, refs) {
		// A knowledge model always sees itself.
		if (required != n || n.name != "businessKnowledgeModel") && !slices.Contains(n.requires, required) {
			n.requires = append(n.requires, required)
		}
	}
}

// seal sets the fingerprint, and finds cycles on the way.
func (m *Model) seal(n *node, shared string) {
	const pending = "pending"
	if n.fingerprint == pending {
		m.fault(n, n.element, "requires itself, directly or through others; remove one of the arrows")
	}
	if n.fingerprint != "" {
		return
	}
	n.fingerprint = pending
	hash := sha256.New()
	fmt.Fprint(hash, shared, n.child("extensionElements").child("versionTag").attr("value"))
	n.meaning(hash)
	for _, required := range n.requires {
		m.seal(required, shared)
		fmt.Fprint(hash, required.fingerprint)
	}
	n.fingerprint = hex.EncodeToString(hash.Sum(nil))
}

// Find returns the decision with this id, or else with this name, or nil.
func (m *Model) Find(key string) *Decision {
	at := slices.IndexFunc(m.Decisions, func(d *Decision) bool { return d.Key == key })
	if at < 0 {
		at = slices.IndexFunc(m.Decisions, func(d *Decision) bool { return d.Name == key })
	}
	if at < 0 {
		return nil
	}
	return m.Decisions[at]
}
