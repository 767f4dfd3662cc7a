package bpmn

import (
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
)

// mappings are an element's inputs, and its outputs in Camunda 7's and Camunda 8's forms.
type mappings struct{ inputs, outputs, zeebeOutputs []recipe.Mapping }

// readMappings reads them once for each element.
func (b *builder) readMappings(e *element) mappings {
	io, known := b.mapped[e]
	if !known {
		parameters, zeebe := e.child("camunda:inputOutput"), e.child("zeebe:ioMapping")
		io.inputs = append(b.parameters(parameters, "camunda:inputParameter"), b.zeebeMappings(zeebe, "zeebe:input")...)
		io.outputs, io.zeebeOutputs = b.parameters(parameters, "camunda:outputParameter"), b.zeebeMappings(zeebe, "zeebe:output")
		b.mapped[e] = io
	}
	return io
}

// mappings begins the recipe of an element with those of its inputs and outputs that no scope around it has taken over.
func (b *builder) mappings(e *element) recipe.Recipe {
	io := b.readMappings(e)
	how, wrapped := b.wrapped[e]
	if wrapped {
		io.inputs = nil
	}
	if how.defersOutputs {
		io.outputs = nil
	}
	return recipe.Recipe{
		Inputs: slices.Clone(io.inputs), Outputs: slices.Concat(io.outputs, io.zeebeOutputs), Private: len(io.zeebeOutputs) > 0, Wrapped: wrapped,
	}
}

func (b *builder) zeebeMappings(e *element, name string) []recipe.Mapping {
	var mappings []recipe.Mapping
	for _, m := range e.all(name) {
		source, target := m.attr("source"), m.attr("target")
		code := formula.Quote(source)
		if strings.HasPrefix(source, "=") {
			code = b.Read(m.Place, "mapping", source, formula.Expression)
		}
		if target == "" {
			b.Fault(m.Place, "has a %s with no target", m.spelled)
		}
		mappings = append(mappings, recipe.Mapping{To: strings.Split(target, "."), Code: code})
	}
	return mappings
}

func (b *builder) parameters(e *element, name string) []recipe.Mapping {
	var mappings []recipe.Mapping
	for _, parameter := range e.all(name) {
		target := parameter.attr("name")
		if target == "" {
			b.Fault(parameter.Place, "has a %s with no name", parameter.spelled)
		}
		mappings = append(mappings, recipe.Mapping{To: []string{target}, Code: b.value(parameter, parameter.Element+"."+target)})
	}
	return mappings
}

// value returns the code for what a Camunda 7 parameter holds: text, a list, a map or a script.
// name is that of the handler for a script.
func (b *builder) value(e *element, name string) string {
	for _, child := range e.children {
		if child.name == "camunda:list" || child.name == "camunda:map" || child.name == "camunda:script" {
			return b.compound(child, name)
		}
	}
	if e.text() == "" {
		return "nil"
	}
	return b.Read(e.Place, "mapping", e.text(), check.Template)
}

func (b *builder) compound(e *element, name string) string {
	e.used = true
	var parts []string
	switch e.name {
	case "camunda:map":
		for _, entry := range e.all("camunda:entry") {
			key := formula.Quote(entry.attr("key"))
			if !formula.IsConstant(entry.attr("key")) {
				key = "(" + b.Read(entry.Place, "key", entry.attr("key"), check.Template) + ")"
			}
			parts = append(parts, key+": "+b.value(entry, name+"."+entry.attr("key")))
		}
		return b.Read(e.Place, "map", "{"+strings.Join(parts, ", ")+"}", formula.Expression)
	case "camunda:list":
		for at, item := range e.children {
			if item.used = true; item.name == "camunda:value" {
				parts = append(parts, b.value(item, name+"."+strconv.Itoa(at)))
			} else {
				parts = append(parts, b.compound(item, name+"."+strconv.Itoa(at)))
			}
		}
		return b.Read(e.Place, "list", "["+strings.Join(parts, ", ")+"]", formula.Expression)
	}
	switch strings.ToLower(e.attr("scriptFormat")) {
	case "feel":
		return b.Read(e.Place, "script", e.text(), formula.FEEL)
	case "juel":
		return b.Read(e.Place, "script", e.text(), check.Template)
	}
	if e.name != "camunda:script" {
		b.refuse(e, e.spelled+" in a list", "use camunda:value")
		return "nil"
	}
	return formula.Call(b.scriptHandler(e, name))
}

// scriptHandler names the handler that runs in place of a script: after the script's resource if that is fixed, or else name.
func (b *builder) scriptHandler(script *element, name string) string {
	if resource := script.attr("resource", "camunda:resource"); resource != "" && !check.IsComputed(resource) {
		name = resource
	}
	script.attr("scriptFormat")
	b.Warn(script.Place, "has a script, which is not run; the handler %q runs in its place", name)
	return b.fixed(script, "handler name", name)
}
