package bpmn

import (
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
)

// mappings begins the recipe of an element with its inputs and outputs.
func (b *builder) mappings(e *element, in scope) recipe.Recipe {
	parameters, zeebe := e.child("camunda:inputOutput"), e.child("zeebe:ioMapping")
	outputs := b.zeebeMappings(zeebe, "zeebe:output")
	return recipe.Recipe{
		Scopes:  in.locals,
		Inputs:  append(b.parameters(parameters, "camunda:inputParameter"), b.zeebeMappings(zeebe, "zeebe:input")...),
		Outputs: append(b.parameters(parameters, "camunda:outputParameter"), outputs...),
		Private: len(outputs) > 0,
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
		mappings = append(mappings, recipe.Mapping{To: []string{target}, Code: b.value(parameter)})
	}
	return mappings
}

// value returns the code for what a Camunda 7 parameter holds: text, a list, a map or a script.
func (b *builder) value(e *element) string {
	for _, child := range e.children {
		if child.name == "camunda:list" || child.name == "camunda:map" || child.name == "camunda:script" {
			return b.compound(child)
		}
	}
	if e.text() == "" {
		return "nil"
	}
	return b.Read(e.Place, "mapping", e.text(), check.Template)
}

func (b *builder) compound(e *element) string {
	e.used = true
	var parts []string
	switch e.name {
	case "camunda:map":
		for _, entry := range e.all("camunda:entry") {
			parts = append(parts, formula.Quote(entry.attr("key"))+": "+b.value(entry))
		}
		return b.Read(e.Place, "map", "{"+strings.Join(parts, ", ")+"}", formula.Expression)
	case "camunda:list":
		for _, item := range e.children {
			if item.used = true; item.name == "camunda:value" {
				parts = append(parts, b.value(item))
			} else {
				parts = append(parts, b.compound(item))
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
	b.refuse(e, "a script in a mapping", "write it as ${…}, or compute the value in a handler")
	return "nil"
}
