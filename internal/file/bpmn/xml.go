package bpmn

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/encoding"
	"github.com/steptable/steptable/internal/text"
)

// Namespace is that of steptable's own attributes.
const Namespace = "https://github.com/steptable/steptable/bpmn"

const maxElements = 100_000

// vendors gives each known namespace the prefix that this package uses for it,
// and the one that people know it by. Several engines share Camunda 7's words.
var vendors = map[string][2]string{
	"http://www.omg.org/spec/BPMN/20100524/MODEL": {},
	"http://www.omg.org/spec/BPMN/20100524/DI":    {"di:", "bpmndi:"},
	"http://www.omg.org/spec/DD/20100524/DI":      {"di:", "di:"},
	"http://www.omg.org/spec/DD/20100524/DC":      {"di:", "dc:"},
	"http://camunda.org/schema/1.0/bpmn":          {"camunda:", "camunda:"},
	"http://operaton.org/schema/1.0/bpmn":         {"camunda:", "operaton:"},
	"http://activiti.org/bpmn":                    {"camunda:", "activiti:"},
	"http://www.camunda.com/fox":                  {"camunda:", "fox:"},
	"http://flowable.org/bpmn":                    {"camunda:", "flowable:"},
	"http://camunda.org/schema/zeebe/1.0":         {"zeebe:", "zeebe:"},
	Namespace:                                     {"steptable:", "steptable:"},
}

// word is the name of an element or attribute. The loader marks those that it
// acts on, so that it can account for all the others.
type word struct {
	// name is "" in an unknown namespace, which foreign then holds.
	name, spelled, foreign string
	used                   bool
}

func newWord(name xml.Name) word {
	vendor, known := vendors[name.Space]
	if !known && name.Space != "" {
		return word{spelled: name.Local, foreign: name.Space}
	}
	return word{name: vendor[0] + name.Local, spelled: vendor[1] + name.Local}
}

type attribute struct {
	word
	value string
}

// element is one XML element. The methods of a nil one find nothing.
type element struct {
	word
	check.Place
	id         string
	attributes []attribute
	children   []*element
	content    []byte
}

// attr returns the first of the named attributes that has a value.
func (e *element) attr(names ...string) (value string) {
	if e == nil {
		return ""
	}
	for _, name := range names {
		for i := range e.attributes {
			if a := &e.attributes[i]; a.name == name && (value == "" || value == a.value) {
				a.used, value = true, a.value
			}
		}
	}
	return value
}

// ref reads a reference, which may carry a namespace prefix.
func (e *element) ref(name string) string {
	value := e.attr(name)
	return value[strings.LastIndexByte(value, ':')+1:]
}

// is reads a boolean attribute.
func (e *element) is(name string, otherwise bool) bool {
	value, spelled := map[string]bool{"true": true, "1": true, "false": false, "0": false}[strings.ToLower(e.attr(name))]
	return value || !spelled && otherwise
}

// find lists the children with this name, looking into extensionElements too.
func (e *element) find(name string) []*element {
	if e == nil {
		return nil
	}
	var found []*element
	for _, child := range e.children {
		switch child.name {
		case "extensionElements":
			found = append(found, child.find(name)...)
		case name:
			found = append(found, child)
		}
	}
	return found
}

// all is find, for children that the caller acts on.
func (e *element) all(name string) []*element {
	found := e.find(name)
	for _, child := range found {
		child.used = true
	}
	return found
}

// child is all for what may appear once: a second one stays unaccounted for.
func (e *element) child(name string) *element {
	for _, child := range e.find(name) {
		child.used = true
		return child
	}
	return nil
}

func (e *element) text() string {
	if e == nil {
		return ""
	}
	return strings.TrimSpace(string(e.content))
}

// settle marks e and all in it as accounted for.
func (e *element) settle() {
	if e == nil {
		return
	}
	e.used = true
	for i := range e.attributes {
		e.attributes[i].used = true
	}
	for _, child := range e.children {
		child.settle()
	}
}

// parse reads the document, or says on which line it cannot.
func parse(data []byte) (root *element, line int, err error) {
	decoder, document := encoding.XML(data), &element{}
	for open, count := []*element{document}, 0; ; {
		line, _ = decoder.InputPos()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && len(document.children) == 1 {
			return document.children[0], 0, nil
		} else if err != nil {
			line, _ = decoder.InputPos()
			return nil, line, explain(err)
		}
		parent := open[len(open)-1]
		switch token := token.(type) {
		case xml.Directive:
			return nil, line, errors.New("it has a DOCTYPE or an entity declaration, which BPMN never needs; remove it")
		case xml.CharData:
			parent.content = append(parent.content, token...)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.StartElement:
			if count++; count > maxElements || len(open) > check.MaxDepth {
				return nil, line, fmt.Errorf("it has more than %d elements, or nests them more than %d deep", maxElements, check.MaxDepth)
			}
			e := newElement(token, check.Place{Line: line, Element: parent.Element})
			parent.children, open = append(parent.children, e), append(open, e)
		}
	}
}

func newElement(token xml.StartElement, at check.Place) *element {
	e := &element{word: newWord(token.Name), Place: at}
	for _, a := range token.Attr {
		if a.Name.Space != "xmlns" && a.Name.Local != "xmlns" {
			e.attributes = append(e.attributes, attribute{word: newWord(a.Name), value: strings.TrimSpace(a.Value)})
		}
	}
	// Findings name what a modeller shows, not a part of it.
	if e.id = e.attr("id"); e.id != "" && (isFlowNode(e) || e.name == "sequenceFlow" || e.name == "process" || e.name == "message") {
		e.Element = e.id
	}
	return e
}

func explain(err error) error {
	syntax, ok := errors.AsType[*xml.SyntaxError](err)
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("it must hold one XML element, <definitions>")
	case !ok:
		return errors.New(text.Cut(err.Error(), 200))
	case strings.Contains(syntax.Msg, "invalid UTF-8"):
		return errors.New("it is not valid UTF-8; save it as UTF-8, or name its real encoding in the first line")
	}
	return fmt.Errorf("it is not well-formed XML: %s", text.Cut(syntax.Msg, 200))
}
