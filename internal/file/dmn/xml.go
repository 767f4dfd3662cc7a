package dmn

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/encoding"
	"github.com/steptable/steptable/internal/text"
)

const (
	// MaxBytes is the largest file.
	MaxBytes      = encoding.MaxBytes
	maxDepth      = encoding.MaxDepth
	maxAttributes = 100
)

// element is one XML element, with its prefixes as written, so that the file
// can be written back. The methods of a nil one find nothing.
type element struct {
	prefix, name string
	line         int
	attributes   []xml.Attr
	children     []*element
	content      []byte
	// comments stand before it.
	comments []string
}

func (e *element) attr(name string) string {
	if e == nil {
		return ""
	}
	for _, a := range e.attributes {
		if a.Name.Local == name && a.Name.Space != "xmlns" {
			return strings.TrimSpace(a.Value)
		}
	}
	return ""
}

func (e *element) all(names ...string) (found []*element) {
	if e == nil {
		return nil
	}
	for _, child := range e.children {
		if slices.Contains(names, child.name) {
			found = append(found, child)
		}
	}
	return found
}

func (e *element) child(names ...string) *element {
	if found := e.all(names...); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (e *element) text() string {
	if e == nil {
		return ""
	}
	return strings.TrimSpace(string(e.content))
}

// source is the text of an expression or of unary tests.
func (e *element) source() string { return e.child("text").text() }

// namespace is that of the root element.
func (e *element) namespace() string {
	for _, a := range e.attributes {
		if a.Name == (xml.Name{Space: "xmlns", Local: e.prefix}) || e.prefix == "" && a.Name == (xml.Name{Local: "xmlns"}) {
			return a.Value
		}
	}
	return ""
}

// Is reports whether data begins as a DMN file does.
func Is(data []byte) bool {
	decoder := encoding.XML(data)
	for {
		token, err := decoder.Token()
		if start, ok := token.(xml.StartElement); ok || err != nil {
			return strings.Contains(start.Name.Space, "omg.org/spec/DMN/")
		}
	}
}

// parse reads the document, or says on which line it cannot.
func parse(data []byte) (root *element, line int, err error) {
	if len(data) > MaxBytes {
		return nil, 0, fmt.Errorf("it is larger than %d MiB; split it", MaxBytes>>20)
	}
	decoder, document := encoding.XML(data), &element{}
	var comments []string
	for open := []*element{document}; ; {
		line, _ = decoder.InputPos()
		token, err := decoder.RawToken()
		switch {
		case errors.Is(err, io.EOF) && len(open) > 1:
			return nil, line, errors.New("it ends too soon")
		case errors.Is(err, io.EOF) && len(document.children) == 1:
			return document.children[0], 0, nil
		case errors.Is(err, io.EOF):
			return nil, line, errors.New("it must hold one XML element, <definitions>")
		case err != nil && strings.Contains(err.Error(), "invalid UTF-8"):
			return nil, line, errors.New("it is not valid UTF-8; save it as UTF-8, or name its real encoding in the first line")
		case err != nil:
			return nil, line, fmt.Errorf("it is not well-formed XML (in a cell, write < as &lt; and & as &amp;): %s", text.Cut(err.Error(), 200))
		}
		parent := open[len(open)-1]
		switch token := token.(type) {
		case xml.Directive:
			return nil, line, errors.New("it has a DOCTYPE or an entity declaration, which DMN never needs; remove it")
		case xml.Comment:
			comments = append(comments, string(token))
		case xml.CharData:
			parent.content = append(parent.content, token...)
		case xml.EndElement:
			if token.Name != (xml.Name{Space: parent.prefix, Local: parent.name}) {
				return nil, line, fmt.Errorf("it is not well-formed XML: </%.40s> closes <%.40s>", token.Name.Local, parent.name)
			}
			open = open[:len(open)-1]
		case xml.StartElement:
			if len(open) > maxDepth || len(token.Attr) > maxAttributes {
				return nil, line, fmt.Errorf("it nests elements more than %d deep, or gives one more than %d attributes", maxDepth, maxAttributes)
			}
			e := &element{prefix: token.Name.Space, name: token.Name.Local, line: line, attributes: token.Attr, comments: comments}
			parent.children, open, comments = append(parent.children, e), append(open, e), nil
		}
	}
}

var (
	textEscaper      = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#13;")
	attributeEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", `"`, "&quot;", "\n", "&#10;", "\r", "&#13;", "\t", "&#9;")
)

func qualified(prefix, name string) string { return strings.TrimPrefix(prefix+":"+name, ":") }

func (e *element) write(b *bytes.Buffer, indent string) {
	for _, comment := range e.comments {
		b.WriteString(indent + "<!--" + comment + "-->\n")
	}
	name := qualified(e.prefix, e.name)
	b.WriteString(indent + "<" + name)
	for _, a := range e.attributes {
		b.WriteString(" " + qualified(a.Name.Space, a.Name.Local) + `="` + attributeEscaper.Replace(a.Value) + `"`)
	}
	if e.text() == "" && len(e.children) == 0 {
		b.WriteString(" />\n")
		return
	}
	if b.WriteString(">" + textEscaper.Replace(e.text())); len(e.children) > 0 {
		b.WriteString("\n")
		for _, child := range e.children {
			child.write(b, indent+"  ")
		}
		b.WriteString(indent)
	}
	b.WriteString("</" + name + ">\n")
}

// meaning writes all of e but its layout.
func (e *element) meaning(w io.Writer) {
	var attributes []string
	for _, a := range e.attributes {
		if a.Name.Local != "width" && a.Name.Local != "annotationsWidth" && a.Name.Space != "xmlns" {
			attributes = append(attributes, a.Name.Local+"="+a.Value)
		}
	}
	slices.Sort(attributes)
	fmt.Fprintf(w, "(%s%q%q", e.name, attributes, e.text())
	for _, child := range e.children {
		if child.name != "extensionElements" {
			child.meaning(w)
		}
	}
	fmt.Fprint(w, ")")
}
