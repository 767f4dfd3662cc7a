package dmn

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/feel"
	"github.com/steptable/steptable/internal/file/formula"
)

// boxes are the elements that hold logic.
var boxes = []string{
	"literalExpression", "decisionTable", "context", "invocation", "list", "relation", "functionDefinition",
	"conditional", "filter", "for", "some", "every",
}

func null(*evaluation, *feel.Scope) feel.Value { return nil }

func (m *Model) compileNode(n *node) {
	switch box := n.child(boxes...); {
	case n.name == "decisionService":
		n.logic = m.service(n)
	case n.name == "businessKnowledgeModel" && n.child("encapsulatedLogic") != nil:
		n.logic = m.function(n, n.child("encapsulatedLogic"), n.typ)
	case n.name == "decision" && box != nil:
		if n.logic = m.box(n, box); box.name == "decisionTable" {
			n.table = n.tables[len(n.tables)-1]
		}
	case n.name == "decision":
		m.warn(n, n.element, "has no table or expression, so it is not deployed; a decision that requires it reads the variable %.80q", n.variable)
	}
}

// inner compiles the logic inside holder, which may be nil.
func (m *Model) inner(n *node, holder *element) logic { return m.box(n, holder.child(boxes...)) }

func (m *Model) box(n *node, e *element) logic {
	if e == nil {
		return null
	}
	var body logic
	switch e.name {
	case "literalExpression":
		body = m.expression(n, e, "the expression").logic
	case "decisionTable":
		return m.table(n, e).logic
	case "context":
		body = m.context(n, e)
	case "invocation":
		body = m.invocation(n, e)
	case "list":
		body = m.list(n, e)
	case "relation":
		body = m.relation(n, e)
	case "functionDefinition":
		return m.function(n, e, nil)
	case "conditional":
		test, yes, no := m.inner(n, e.child("if")), m.inner(n, e.child("then")), m.inner(n, e.child("else"))
		body = func(e *evaluation, s *feel.Scope) feel.Value {
			if e.truth(test(e, s)) {
				return yes(e, s)
			}
			return no(e, s)
		}
	case "filter":
		items, test := m.inner(n, e.child("in")), m.inner(n, e.child("match"))
		body = func(e *evaluation, s *feel.Scope) feel.Value {
			return e.Filter(s, items(e, s), func(_ *feel.Run, s *feel.Scope) feel.Value { return e.truth(test(e, s)) })
		}
	default:
		body = m.loop(n, e)
	}
	t := m.typeOf(e)
	return func(e *evaluation, s *feel.Scope) feel.Value {
		e.Spend(1)
		return e.typed(t, body(e, s), "the result")
	}
}

// truth takes null as false.
func (e *evaluation) truth(v feel.Value) bool {
	holds, ok := v.(bool)
	if !ok && v != nil {
		e.Stop("found %s where true or false is needed", feel.Describe(v))
	}
	return holds
}

// expression is the logic of one text, with its value if that is constant.
type expression struct {
	logic logic
	fixed bool
	value feel.Value
	// word is set if it is nothing but a name.
	word string
}

// legacy says that Camunda, at the time of DMN 1.1, took JUEL for all but a rule's conditions.
func (m *Model) legacy() bool { return m.camunda && strings.Contains(m.root.namespace(), "/20151101/") }

// language gives "feel", "juel", or the name of one that is not supported.
func (m *Model) language(e *element) string {
	language := strings.ToLower(cmp.Or(e.attr("expressionLanguage"), m.root.attr("expressionLanguage"), "feel"))
	if source := e.source(); strings.HasPrefix(source, "${") || strings.HasPrefix(source, "#{") {
		return "juel"
	} else if strings.Contains(language, "feel") || source == "" || source == "-" {
		return "feel"
	}
	return language
}

var errNestedDecide = errors.New("decide is for processes; draw a requirement to the other decision instead")

func (m *Model) expression(n *node, e *element, what string) expression {
	source := e.source()
	if source == "" {
		return expression{logic: null, fixed: true}
	}
	var err error
	switch language := m.language(e); language {
	case "feel":
		var compiled *feel.Expression
		if compiled, err = feel.Parse(source, &m.names); err == nil && len(compiled.Decisions) > 0 {
			err = errNestedDecide
		} else if err == nil {
			n.reads = append(n.reads, compiled.Reads...)
			x := expression{logic: func(e *evaluation, s *feel.Scope) feel.Value { return compiled.Eval(e.Run, s) }}
			if x.value, x.fixed = compiled.Constant(); slices.Contains(compiled.Reads, source) {
				x.word = source
			}
			return x
		} else if old, juelErr := juel(source); juelErr == nil && m.legacy() {
			return expression{logic: old}
		}
	case "juel":
		var compiled logic
		if compiled, err = juel(source); err == nil {
			return expression{logic: compiled}
		}
	default:
		m.fault(n, e, "%s is in %.40s, which is not run; write it in FEEL or JUEL", what, language)
		return expression{logic: null}
	}
	m.fault(n, e, "cannot use %s %.80q: %v", what, source, err)
	return expression{logic: null}
}

func juel(source string) (logic, error) {
	if formula.IsConstant(source) {
		source = "${" + source + "}"
	}
	code, err := formula.Template(source, formula.AsText)
	if err != nil {
		return nil, err
	}
	program, err := formula.Compile(code)
	if err != nil {
		return nil, err
	} else if len(program.Needs.Handlers)+len(program.Needs.Decisions) > 0 {
		return nil, errors.New("a decision cannot call a bean; compute the value before, and give it as a variable")
	}
	return func(e *evaluation, s *feel.Scope) feel.Value { return program.EvalIn(e.Run, e.Visible(s)) }, nil
}

// tests gives nil if e is nil or passes any input.
func (m *Model) tests(n *node, e *element, what, alias string) *feel.Tests {
	tests, err := feel.ParseTests(e.source(), &m.names, alias)
	if err == nil && tests != nil && len(tests.Decisions) > 0 {
		err = errNestedDecide
	}
	if err != nil {
		m.fault(n, e, "cannot use %s %.80q: %v", what, e.source(), err)
		return nil
	} else if tests != nil {
		n.reads = append(n.reads, tests.Reads...)
	}
	return tests
}

func (m *Model) context(n *node, e *element) logic {
	type entry struct {
		field
		logic logic
	}
	var entries []entry
	for _, holder := range e.all("contextEntry") {
		variable := holder.child("variable")
		entries = append(entries, entry{field{variable.attr("name"), m.typeOf(variable)}, m.inner(n, holder)})
	}
	return func(e *evaluation, s *feel.Scope) feel.Value {
		fields := feel.Context{}
		s = s.WithAll(fields)
		for _, entry := range entries {
			value := e.typed(entry.typ, entry.logic(e, s), entry.name)
			if e.Spend(1); entry.name == "" {
				return value
			}
			fields[entry.name] = value
		}
		return fields
	}
}

func (m *Model) invocation(n *node, e *element) logic {
	callee, names := m.inner(n, e), []string{}
	var args []logic
	for _, binding := range e.all("binding") {
		names, args = append(names, binding.child("parameter").attr("name")), append(args, m.inner(n, binding))
	}
	return func(e *evaluation, s *feel.Scope) feel.Value {
		value := callee(e, s)
		f, ok := value.(*feel.Function)
		if !ok {
			return e.Null("%s is not a function", feel.Describe(value))
		}
		return e.Call(f, names, e.each(s, args))
	}
}

func (e *evaluation) each(s *feel.Scope, logics []logic) feel.List {
	e.Spend(len(logics))
	values := make(feel.List, len(logics))
	for i, logic := range logics {
		values[i] = logic(e, s)
	}
	return values
}

func (m *Model) boxesIn(n *node, e *element) (logics []logic) {
	for _, item := range e.all(boxes...) {
		logics = append(logics, m.box(n, item))
	}
	return logics
}

func (m *Model) list(n *node, e *element) logic {
	items := m.boxesIn(n, e)
	return func(e *evaluation, s *feel.Scope) feel.Value { return e.each(s, items) }
}

func (m *Model) relation(n *node, e *element) logic {
	var rows []logic
	columns := e.all("column")
	for i, row := range e.all("row") {
		cells := m.boxesIn(n, row)
		if len(cells) != len(columns) {
			m.fault(n, row, "row %d has %d cells for %d columns", i+1, len(cells), len(columns))
		}
		rows = append(rows, func(e *evaluation, s *feel.Scope) feel.Value {
			fields := feel.Context{}
			for i, value := range e.each(s, cells) {
				fields[columns[i].attr("name")] = value
			}
			return fields
		})
	}
	return func(e *evaluation, s *feel.Scope) feel.Value { return e.each(s, rows) }
}

func (m *Model) loop(n *node, e *element) logic {
	kind, name := e.name, e.attr("iteratorVariable")
	source, body := m.inner(n, e.child("in")), m.inner(n, e.child("return", "satisfies"))
	return func(e *evaluation, s *feel.Scope) feel.Value {
		items, results := source(e, s), feel.List{}
		if items == nil {
			return nil
		}
		for _, item := range feel.AsList(items) {
			e.Spend(1)
			value := body(e, s.With("partial", slices.Clip(results)).With(name, item))
			if kind != "for" && e.truth(value) == (kind == "some") {
				return kind == "some"
			}
			results = append(results, value)
		}
		if kind == "for" {
			return results
		}
		return kind == "every"
	}
}

// function gives the logic that makes the function. declared is the type of the variable that holds it.
func (m *Model) function(n *node, e *element, declared *itemType) logic {
	if kind := e.attr("kind"); kind != "" && kind != "FEEL" {
		m.fault(n, e, "functions in %.40s are not supported; write it in FEEL, or compute the value in a handler", kind)
	}
	var names []string
	var types []*itemType
	for _, parameter := range e.all("formalParameter") {
		names, types = append(names, parameter.attr("name")), append(types, m.typeOf(parameter))
	}
	body, returns := m.inner(n, e), cmp.Or(declared, new(itemType)).returns
	return func(e *evaluation, outer *feel.Scope) feel.Value {
		return &feel.Function{Parameters: names, Body: func(_ *feel.Run, args []feel.Value) feel.Value {
			s := outer
			for i, name := range names {
				value := e.typed(types[i], args[i], name)
				if s = s.With(name, value); value == nil && args[i] != nil {
					return nil
				}
			}
			return e.typed(returns, body(e, s), "the result")
		}}
	}
}

// service makes a function that evaluates some decisions from others' values.
func (m *Model) service(n *node) logic {
	outputs := n.requires
	inputs := m.referredAll(n, slices.Concat(n.all("inputData"), n.all("inputDecision")))
	var names []string
	for _, input := range inputs {
		names = append(names, input.variable)
	}
	return func(e *evaluation, _ *feel.Scope) feel.Value {
		return &feel.Function{Parameters: names, Body: func(_ *feel.Run, args []feel.Value) feel.Value {
			defer func(outer map[*node]feel.Value) { e.values = outer }(e.values)
			e.values = map[*node]feel.Value{}
			for i, input := range inputs {
				if e.values[input] = e.typed(input.typ, args[i], input.variable); e.values[input] == nil && args[i] != nil {
					return nil
				}
			}
			results := feel.Context{}
			for _, output := range outputs {
				results[output.variable] = e.value(output)
			}
			var result feel.Value = results
			if len(outputs) == 1 {
				result = results[outputs[0].variable]
			}
			return e.typed(cmp.Or(n.typ, new(itemType)).returns, result, "the result")
		}}
	}
}
