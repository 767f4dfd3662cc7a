package dmn

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	"github.com/steptable/steptable/internal/file/feel"
)

// itemType is a built-in type or an item definition. A nil one takes any value.
type itemType struct {
	// kind is as feel.TypeOf gives it, for a built-in type.
	kind    string
	integer bool
	// base is what it refines, or the type of its items.
	base       *itemType
	collection bool
	fields     []field
	allowed    *feel.Tests
	// returns is the type of a function's result.
	returns *itemType
}

type field struct {
	name string
	typ  *itemType
}

var builtinKinds = map[string]string{
	"string": "string", "boolean": "boolean", "number": "number", "double": "number", "decimal": "number", "integer": "number", "long": "number",
	"date": "date", "time": "time", "dateTime": "date and time", "date and time": "date and time", "list": "list", "context": "context",
	"dayTimeDuration": "days and time duration", "days and time duration": "days and time duration",
	"yearMonthDuration": "years and months duration", "years and months duration": "years and months duration",
}

func (m *Model) typeOf(e *element) *itemType {
	name := cmp.Or(e.attr("typeRef"), e.child("typeRef").text())
	if own := m.types[name]; own != nil {
		return own
	}
	// DMN 1.1 writes a namespace's prefix before it.
	name = name[strings.LastIndexByte(name, ':')+1:]
	if kind := builtinKinds[name]; kind != "" && m.types[name] == nil {
		return &itemType{kind: kind, integer: name == "integer" || name == "long"}
	}
	return m.types[name]
}

// readTypes returns a digest of what every decision of the file depends on.
func (m *Model) readTypes() string {
	hash := sha256.New()
	fmt.Fprint(hash, m.camunda, m.legacy(), m.root.attr("expressionLanguage"))
	definitions, tests := m.root.all("itemDefinition"), feel.Context{}
	for _, e := range definitions {
		t := new(itemType)
		m.types[e.attr("name")] = t
		tests[feel.TypePrefix+e.attr("name")] = &feel.Function{Parameters: []string{"value"}, Body: func(r *feel.Run, args []feel.Value) feel.Value {
			_, ok := t.fit(r, args[0], false, 0)
			return ok
		}}
		e.meaning(hash)
	}
	for _, e := range definitions {
		m.readType(m.types[e.attr("name")], e)
	}
	m.typeTests = m.typeTests.WithAll(tests)
	return string(hash.Sum(nil))
}

func (m *Model) readType(t *itemType, e *element) *itemType {
	t.base, t.collection = m.typeOf(e), e.attr("isCollection") == "true"
	t.allowed = m.tests(&node{id: e.attr("name")}, e.child("allowedValues", "typeConstraint"), "the allowed values", "")
	if f := e.child("functionItem"); f != nil {
		t.kind, t.returns = "function", m.types[f.attr("outputTypeRef")]
		if kind := builtinKinds[f.attr("outputTypeRef")]; kind != "" {
			t.returns = &itemType{kind: kind}
		}
	}
	for _, component := range e.all("itemComponent") {
		t.fields = append(t.fields, field{component.attr("name"), m.readType(new(itemType), component)})
	}
	return t
}

// fit returns v as a value of the type. With convert it reads dates from
// text, and lets a list of one and its item stand for each other.
func (t *itemType) fit(r *feel.Run, v feel.Value, convert bool, depth int) (_ feel.Value, ok bool) {
	if r.Spend(1); t == nil || v == nil {
		return v, true
	} else if depth > 1000 {
		r.Stop("a type is defined by itself")
	}
	if !t.collection {
		return t.fitOne(r, v, convert, depth)
	}
	if _, isList := v.(feel.List); !isList && !convert {
		return nil, false
	}
	items := append(feel.List{}, feel.AsList(v)...)
	for i, item := range items {
		if items[i], ok = t.fitOne(r, item, convert, depth); !ok {
			return nil, false
		}
	}
	return items, true
}

func (t *itemType) fitOne(r *feel.Run, v feel.Value, convert bool, depth int) (_ feel.Value, ok bool) {
	if items, isList := v.(feel.List); isList && len(items) == 1 && convert && (t.kind != "" && t.kind != "list" || t.fields != nil) {
		v = items[0]
	}
	if v, ok = t.base.fit(r, v, convert, depth+1); v == nil {
		return nil, ok
	}
	if t.kind != "" && feel.TypeOf(v) != t.kind {
		if v, ok = temporalAs(r, v, t.kind); !ok || !convert {
			return nil, false
		}
	}
	if t.fields != nil {
		fields, isContext := v.(feel.Context)
		r.Spend(len(fields))
		fields = maps.Clone(fields)
		for _, f := range t.fields {
			if value, has := fields[f.name]; has && ok {
				fields[f.name], ok = f.typ.fit(r, value, convert, depth+1)
			}
		}
		v, ok = fields, ok && isContext
	}
	return v, ok && t.allowed.Match(r, nil, v)
}

// temporalAs reads text as a date, time or duration, and lets a date and a date with a time stand for each other.
func temporalAs(r *feel.Run, v feel.Value, kind string) (feel.Value, bool) {
	if s, ok := v.(string); ok {
		v = r.Temporal(s)
	}
	if t, ok := v.(feel.DateTime); ok && kind == "date" {
		v = feel.DateOf(t.At)
	} else if d, ok := v.(feel.Date); ok && kind == "date and time" {
		v = feel.DateTime{At: d.At, Local: true}
	}
	return v, feel.TypeOf(v) == kind
}

// convert turns v into a value of a built-in type, as Camunda does with a table's inputs and outputs.
func convert(r *feel.Run, v feel.Value, kind string) (feel.Value, bool) {
	s, isText := v.(string)
	switch from := feel.TypeOf(v); {
	case v == nil || kind == "" || from == kind:
		return v, true
	case kind == "string" && (from == "number" || from == "boolean"):
		return r.Text(v), true
	case kind == "boolean" && isText:
		return strings.EqualFold(s, "true"), strings.EqualFold(s, "true") || strings.EqualFold(s, "false")
	case kind == "number" && isText:
		return feel.ParseNumber(strings.TrimSpace(s))
	}
	return temporalAs(r, v, kind)
}

// simple returns the built-in type that t refines, and the first allowed values on the way there.
func (t *itemType) simple() (builtin itemType) {
	for steps := 0; t != nil && !t.collection && steps < maxDepth; t, steps = t.base, steps+1 {
		builtin = itemType{kind: t.kind, integer: t.integer, allowed: cmp.Or(builtin.allowed, t.allowed)}
	}
	return builtin
}

// typed gives null for a result that is not of its declared type.
func (e *evaluation) typed(t *itemType, v feel.Value, what string) feel.Value {
	if e.model.camunda {
		return hinted(e.Run, t, v)
	}
	fitted, ok := t.fit(e.Run, v, true, 0)
	if !ok {
		return e.Null("%s is %s, which is not of its type", what, feel.Describe(v))
	}
	return fitted
}

// hinted converts text to the type, if it can. Camunda's modeller makes every column a string, and its "date" has a time.
func hinted(r *feel.Run, t *itemType, v feel.Value) feel.Value {
	kind := t.simple().kind
	if s, ok := v.(string); !ok {
		return v
	} else if kind == "date" && strings.Contains(s, "T") {
		kind = "date and time"
	}
	if converted, ok := convert(r, v, kind); ok {
		return converted
	}
	return v
}
