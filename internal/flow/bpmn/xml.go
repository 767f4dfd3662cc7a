package bpmn

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/encoding"
	"github.com/steptable/steptable/internal/text"
)

// spaces are the namespaces that this package writes, by the prefix that it knows each by.
var spaces = map[string]string{
	"":          "http://www.omg.org/spec/BPMN/20100524/MODEL",
	"bpmndi":    "http://www.omg.org/spec/BPMN/20100524/DI",
	"dc":        "http://www.omg.org/spec/DD/20100524/DC",
	"di":        "http://www.omg.org/spec/DD/20100524/DI",
	"xsi":       "http://www.w3.org/2001/XMLSchema-instance",
	"camunda":   "http://camunda.org/schema/1.0/bpmn",
	"zeebe":     "http://camunda.org/schema/zeebe/1.0",
	"steptable": "https://github.com/steptable/steptable/bpmn",
}

// likeCamunda are the namespaces that share Camunda 7's words.
var likeCamunda = []string{"http://operaton.org/schema/1.0/bpmn", "http://activiti.org/bpmn", "http://www.camunda.com/fox", "http://flowable.org/bpmn"}

// An element keeps its own spelling and all that is in it, so that what the designer does not know is written back.
type element struct {
	// name has the prefix of spaces, whatever the file's own is. It is "" for text and comments.
	name, spelled string
	attributes    []attribute
	children      []*element
	// raw is text, or a whole comment or instruction if isMarkup.
	raw      string
	isMarkup bool
}

type attribute struct{ name, spelled, value string }

func spell(n xml.Name) string { return strings.TrimPrefix(n.Space+":"+n.Local, ":") }

func knownAs(space, local string) string {
	if slices.Contains(likeCamunda, space) {
		return "camunda:" + local
	}
	for prefix, uri := range spaces {
		if uri == space {
			return spell(xml.Name{Space: prefix, Local: local})
		}
	}
	return "{" + space + "}:" + local
}

// parse returns an unnamed element that holds the root, and the comments around it.
func parse(data []byte) (*element, error) {
	decoder := encoding.XML(data)
	open, scopes := []*element{{}}, []map[string]string{{}}
	for {
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) && len(open) == 1 {
			return open[0], nil
		} else if err != nil {
			return nil, text.Invalid("the file is not well-formed XML: %w", err)
		}
		parent := open[len(open)-1]
		switch token := token.(type) {
		case xml.Directive:
			return nil, text.Invalid("the file has a DOCTYPE, which BPMN never needs; remove it")
		case xml.CharData:
			parent.children = append(parent.children, &element{raw: string(token)})
		case xml.Comment:
			parent.children = append(parent.children, &element{raw: "<!--" + string(token) + "-->", isMarkup: true})
		case xml.ProcInst:
			if token.Target != "xml" {
				parent.children = append(parent.children, &element{raw: "<?" + token.Target + " " + string(token.Inst) + "?>", isMarkup: true})
			}
		case xml.EndElement:
			if parent.spelled != spell(token.Name) {
				return nil, text.Invalid("the file is not well-formed XML: </%s> closes nothing", text.Cut(spell(token.Name), 64))
			}
			open, scopes = open[:len(open)-1], scopes[:len(scopes)-1]
		case xml.StartElement:
			if len(open) > check.MaxDepth {
				return nil, text.Invalid("the file nests elements more than %d deep", check.MaxDepth)
			}
			e, scope := newElement(token, scopes[len(scopes)-1])
			parent.children, open, scopes = append(parent.children, e), append(open, e), append(scopes, scope)
		}
	}
}

func newElement(token xml.StartElement, outer map[string]string) (*element, map[string]string) {
	scope, own := outer, false
	for _, a := range token.Attr {
		if prefix, declares := declared(spell(a.Name)); declares {
			if !own {
				scope, own = maps.Clone(outer), true
			}
			scope[prefix] = a.Value
		}
	}
	e := &element{name: knownAs(scope[token.Name.Space], token.Name.Local), spelled: spell(token.Name)}
	for _, a := range token.Attr {
		name := spell(a.Name)
		if a.Name.Space != "" && a.Name.Space != "xmlns" {
			name = knownAs(scope[a.Name.Space], a.Name.Local)
		}
		e.attributes = append(e.attributes, attribute{name, spell(a.Name), a.Value})
	}
	return e, scope
}

func declared(attribute string) (prefix string, ok bool) {
	if attribute == "xmlns" {
		return "", true
	}
	return strings.CutPrefix(attribute, "xmlns:")
}

// The methods that read take a nil element as an empty one.

func (e *element) get(name string) string {
	if e != nil {
		for _, a := range e.attributes {
			if a.name == name {
				return strings.TrimSpace(a.value)
			}
		}
	}
	return ""
}

func (e *element) id() string { return e.get("id") }

// all lists the children with this name, also those in extensionElements.
func (e *element) all(name string) (found []*element) {
	if e == nil {
		return nil
	}
	for _, child := range e.children {
		switch child.name {
		case name:
			found = append(found, child)
		case "extensionElements":
			found = append(found, child.all(name)...)
		}
	}
	return found
}

func (e *element) child(name string) *element {
	for _, child := range e.all(name) {
		return child
	}
	return nil
}

func (e *element) text() string {
	var s strings.Builder
	if e != nil {
		for _, child := range e.children {
			if child.name == "" && !child.isMarkup {
				s.WriteString(child.raw)
			}
		}
	}
	return strings.TrimSpace(s.String())
}

func (e *element) walk(visit func(*element)) {
	visit(e)
	for _, child := range e.children {
		child.walk(visit)
	}
}

// remove takes out the children with these names, and extensionElements if that leaves it empty.
func (e *element) remove(names ...string) {
	e.children = slices.DeleteFunc(e.children, func(child *element) bool {
		if child.name != "extensionElements" {
			return slices.Contains(names, child.name)
		}
		child.remove(names...)
		return !slices.ContainsFunc(child.children, func(inner *element) bool { return inner.name != "" || inner.isMarkup })
	})
}

// leading are the children that BPMN wants first, and trailing those that it wants last, in order.
var (
	leading  = []string{"documentation", "extensionElements", "incoming", "outgoing"}
	trailing = []string{"standardLoopCharacteristics", "multiInstanceLoopCharacteristics", "rendering"}
)

func rank(e *element) int {
	if at := slices.Index(leading, e.name); at >= 0 {
		return at - len(leading)
	}
	return slices.Index(trailing, e.name) + 1
}

// add puts a child where BPMN wants it among the others.
func (e *element) add(child *element) *element {
	at := len(e.children)
	for at > 0 && (e.children[at-1].name == "" || rank(e.children[at-1]) > rank(child)) {
		at--
	}
	e.children = slices.Insert(e.children, at, child)
	return child
}

func (e *element) setText(s string) *element {
	e.children = []*element{{raw: s}}
	return e
}

// clone copies e and all in it, without their ids.
func (e *element) clone() *element {
	c := *e
	c.attributes = slices.DeleteFunc(slices.Clone(e.attributes), func(a attribute) bool { return a.name == "id" && !strings.Contains(e.name, ":") })
	c.children = nil
	for _, child := range e.children {
		c.children = append(c.children, child.clone())
	}
	return &c
}

var (
	inText      = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#13;")
	inAttribute = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "\r", "&#13;", "\n", "&#10;", "\t", "&#9;")
)

// legal replaces the characters that XML cannot hold.
func legal(s string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\r' && r != '\t' || r == 0xfffe || r == 0xffff {
			return ' '
		}
		return r
	}, s)
}

// write indents an element's children unless text stands among them. An empty indent writes all as it is.
func (e *element) write(out *bytes.Buffer, indent string) {
	if e.name == "" {
		if e.isMarkup {
			out.WriteString(e.raw)
		} else {
			out.WriteString(inText.Replace(legal(e.raw)))
		}
		return
	}
	out.WriteString("<" + e.spelled)
	for _, a := range e.attributes {
		out.WriteString(" " + a.spelled + `="` + inAttribute.Replace(legal(a.value)) + `"`)
	}
	if len(e.children) == 0 {
		out.WriteString(" />")
		return
	}
	out.WriteByte('>')
	if e.text() != "" || !slices.ContainsFunc(e.children, func(child *element) bool { return child.name != "" }) {
		indent = ""
	}
	for _, child := range e.children {
		if indent == "" {
			child.write(out, "")
		} else if child.name != "" || child.isMarkup {
			out.WriteString(indent + "  ")
			child.write(out, indent+"  ")
		}
	}
	out.WriteString(indent + "</" + e.spelled + ">")
}

// A document makes elements and attributes with the file's own prefixes.
type document struct{ top, root *element }

func (d *document) bytes() []byte {
	out := bytes.NewBufferString(`<?xml version="1.0" encoding="UTF-8"?>` + "\n")
	for _, e := range d.top.children {
		if e.name != "" || e.isMarkup {
			e.write(out, "\n")
			out.WriteByte('\n')
		}
	}
	return out.Bytes()
}

// spell declares the name's namespace if the file lacks it.
func (d *document) spell(name string) string {
	prefix, local, qualified := strings.Cut(name, ":")
	if !qualified {
		return strings.TrimSuffix(d.root.spelled, "definitions") + name
	}
	for _, a := range d.root.attributes {
		if own, ok := declared(a.spelled); ok && own != "" && knownAs(a.value, local) == name {
			return own + ":" + local
		}
	}
	own := prefix
	for d.root.get("xmlns:"+own) != "" {
		own += "2"
	}
	d.root.attributes = append(d.root.attributes, attribute{"xmlns:" + own, "xmlns:" + own, spaces[prefix]})
	return own + ":" + local
}

// make returns an element with attributes, which are given as a name and a value in turn.
func (d *document) make(name string, attributes ...string) *element {
	return d.set(&element{name: name, spelled: d.spell(name)}, attributes...)
}

// set gives e attributes as make does. An empty value removes one.
func (d *document) set(e *element, attributes ...string) *element {
	for pair := range slices.Chunk(attributes, 2) {
		name, value := pair[0], pair[1]
		switch at := slices.IndexFunc(e.attributes, func(a attribute) bool { return a.name == name }); {
		case value == "":
			e.attributes = slices.DeleteFunc(e.attributes, func(a attribute) bool { return a.name == name })
		case at >= 0:
			e.attributes[at].value = value
		case strings.Contains(name, ":"):
			e.attributes = append(e.attributes, attribute{name, d.spell(name), value})
		default:
			e.attributes = append(e.attributes, attribute{name, name, value})
		}
	}
	return e
}

// extend adds a vendor's element to e.
func (d *document) extend(e *element, name string, attributes ...string) *element {
	holder := e.child("extensionElements")
	if holder == nil {
		holder = e.add(d.make("extensionElements"))
	}
	return holder.add(d.make(name, attributes...))
}

// expression returns an element that holds a formal expression.
func (d *document) expression(name, source string) *element {
	return d.make(name, "xsi:type", d.spell("tFormalExpression")).setText(source)
}
