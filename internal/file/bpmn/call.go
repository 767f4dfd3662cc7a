package bpmn

import (
	"cmp"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
)

func (b *builder) callActivity(a activity, in scope) unit {
	e := a.element
	n, zeebe := b.add(e, in, graph.Spawn), e.child("zeebe:calledElement")
	n.Children = &graph.Children{Process: b.calledProcess(e, zeebe), Limit: 1, KeepsWork: in.stoppable || a.listens || b.catchesEscalations}
	own := b.mappings(e)
	send := recipe.Recipe{Do: recipe.CallProcess, Transfer: b.transfer(e, "camunda:in", a.isPass)}
	receive := recipe.Recipe{Do: recipe.TakeResults, Transfer: b.transfer(e, "camunda:out", a.isPass), Outputs: own.Outputs, Wrapped: own.Wrapped}
	if check.IsComputed(n.Children.Process) {
		send.Code = b.Read(e.Place, "called element", n.Children.Process, check.Computed)
		n.Children.Process, n.Children.Computed = check.Label(n.Children.Process), true
	}
	send.Transfer.All = e.is("camunda:inheritVariables", false) || send.Transfer.All
	mapper := e.attr("camunda:variableMappingClass")
	if delegate := e.attr("camunda:variableMappingDelegateExpression"); mapper == "" && delegate != "" {
		mapper = b.delegate(e, delegate)
	}
	if mapper != "" {
		send.Handler, receive.Handler = mapper+".mapInputVariables", b.fixed(e, "handler name", mapper+".mapOutputVariables")
	}
	t := receive.Transfer
	collects := t.All || t.AllLocal || len(t.Mappings)+len(own.Outputs) > 0 || mapper != ""
	if zeebe != nil {
		send.Transfer.All, send.Transfer.AllLocal = zeebe.is("propagateAllParentVariables", true), true
		receive.Do, receive.Transfer, receive.All = recipe.Receive, nil, zeebe.is("propagateAllChildVariables", true) && len(own.Outputs) == 0
		collects = collects || receive.All
	}
	if n.Handler = send.Ref(graph.RoleItems, e.id); collects {
		n.Children.Collect = receive.Ref(graph.RoleCollect, e.id)
	}
	return single(n)
}

// calledProcess returns the id, or the expression for it, of the process that e calls.
func (b *builder) calledProcess(e, zeebe *element) string {
	process := cmp.Or(zeebe.attr("processId"), e.attr("calledElement"))
	switch binding := cmp.Or(zeebe.attr("bindingType"), e.attr("camunda:calledElementBinding"), "latest"); binding {
	case "latest":
	case "deployment":
		b.Warn(e.Place, "binds to the deployment, but calls the latest version of %q; give a changed process a new id to keep the old one", process)
	default:
		e.attr("camunda:calledElementVersion", "camunda:calledElementVersionTag")
		b.Fault(e.Place, "binds to the %q of the called process, which is not supported; it calls the latest version, so use a new process id to keep an old one", binding)
	}
	if e.attr("camunda:calledElementTenantId") != "" {
		b.Warn(e.Place, "names a tenant for the called process, which is not used: all tenants share one version of %q", process)
	}
	switch {
	case process == "" && e.attr("camunda:caseRef") != "":
		b.refuse(e, "calling a CMMN case", "draw the case as a process, and call that")
	case process == "":
		b.Fault(e.Place, "does not name the process that it calls; give it a called element")
	}
	return cmp.Or(process, e.id)
}

// transfer reads the variables that go to or come from a called process, or go with a signal.
func (b *builder) transfer(e *element, name string, isPass bool) *recipe.Transfer {
	t := new(recipe.Transfer)
	if _, wrapped := b.wrapped[e]; wrapped {
		t.Locals++
	}
	if isPass {
		t.Locals++
	}
	for _, m := range e.all(name) {
		source, expression, target, local := m.attr("source"), m.attr("sourceExpression"), m.attr("target"), m.is("local", false)
		switch {
		case local && e.name != "callActivity":
			b.refuse(m, "sending local variables with a signal", "name each variable with source and target")
		case m.attr("businessKey") != "":
			b.Warn(m.Place, "passes a business key, but the instance that it starts gets a key of its own; pass the value as a variable if it needs it")
		case m.attr("variables") == "all":
			t.All, t.AllLocal = t.All || !local, t.AllLocal || local
		case target == "" || source+expression == "":
			b.Fault(m.Place, "has a %s with no source or no target", m.spelled)
		case source == "":
			t.Mappings = append(t.Mappings, recipe.Mapping{To: []string{target}, Code: b.Read(m.Place, "mapping", expression, check.Template), Local: local})
		default:
			t.Mappings = append(t.Mappings, recipe.Mapping{To: []string{target}, Code: formula.Optional(source), Local: local})
		}
	}
	return t
}
