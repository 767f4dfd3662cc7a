package bpmn

import (
	"cmp"
	"slices"
	"strings"
)

// refuse reports something that is not supported, and says no more about what is in it.
func (l *loader) refuse(e *element, what, advice string) {
	l.Fault(e.Place, "%s is not supported; %s", what, advice)
	e.settle()
}

// harmless are the elements and attributes that change nothing about how a process runs here.
var harmless = strings.Fields(`
	documentation incoming outgoing laneSet textAnnotation association group auditing monitoring rendering
	dataObjectReference dataStoreReference dataState property ioSpecification dataInput dataOutput inputSet outputSet
	sourceRef targetRef performer supportedInterfaceRef
	camunda:async camunda:asyncBefore camunda:asyncAfter camunda:asyncLeave camunda:exclusive camunda:jobPriority camunda:taskPriority
	camunda:priority camunda:followUpDate camunda:historyTimeToLive camunda:versionTag camunda:isStartableInTasklist
	camunda:modelerTemplate camunda:modelerTemplateVersion camunda:diagramRelationId camunda:properties camunda:formRefBinding
	camunda:formRefVersion camunda:formFieldValidation camunda:category camunda:autoStoreVariables camunda:initiator
	camunda:activiti-idm-initiator camunda:initiator-can-complete camunda:errorMessage
	zeebe:userTask zeebe:userTaskForm zeebe:properties zeebe:versionTag zeebe:priorityDefinition zeebe:modelerTemplate
	zeebe:modelerTemplateVersion zeebe:modelerTemplateIcon followUpDate bindingType versionTag
	camunda:historyLevel camunda:work-form-field-validation camunda:task-candidates-type
	id name`)

// readElsewhere are the attributes that mean something only on the elements where the loader reads them.
var readElsewhere = strings.Fields(`camunda:assignee camunda:candidateUsers camunda:candidateGroups camunda:dueDate camunda:class camunda:expression
	camunda:delegateExpression camunda:type camunda:topic camunda:resultVariable camunda:errorCodeVariable camunda:errorMessageVariable
	camunda:escalationCodeVariable camunda:collection camunda:elementVariable camunda:calledElementVersion camunda:calledElementVersionTag`)

// hasNoEffect reports whether the engine that an attribute was written for ignores it too. The
// loader knows all of Camunda 7's attributes, but not all of Activiti's and Flowable's.
func hasNoEffect(e *element, a word) bool {
	vendor, _, _ := strings.Cut(a.spelled, ":")
	switch {
	case advice[a.name] != "" || hostsBusiness[a.name] != "" || slices.Contains(harmless, a.name):
		return false
	case slices.Contains([]string{"serviceTask", "sendTask", "businessRuleTask", "messageEventDefinition"}, e.name) &&
		slices.Contains([]string{"camunda:class", "camunda:expression", "camunda:delegateExpression", "camunda:decisionRef"}, a.name):
		return false // a second implementation, of which engines choose differently
	}
	return slices.Contains(readElsewhere, a.name) || vendor == "camunda" || vendor == "operaton" || vendor == "fox"
}

// hostsBusiness are things that the embedding service has to do itself.
var hostsBusiness = map[string]string{
	"camunda:formKey": startForm, "camunda:formRef": startForm, "camunda:formData": startForm,
	"camunda:formProperty": startForm, "zeebe:formDefinition": startForm,
	"camunda:candidateStarterGroups": starters, "camunda:candidateStarterUsers": starters, "camunda:potentialStarter": starters,
	"zeebe:taskHeaders": "only a handler or an outside worker is given headers",
}

const (
	startForm = "only a user task has a form; pass the values when you start an instance"
	starters  = "your service decides who may start an instance"
	elsewhere = "put a service task before or after the element"
)

var advice = map[string]string{
	"standardLoopCharacteristics":  "draw the loop with an exclusive gateway, or make the activity multi-instance",
	"camunda:executionListener":    elsewhere,
	"zeebe:executionListeners":     elsewhere,
	"camunda:taskListener":         "only a user task on the forward path has task listeners",
	"zeebe:taskListeners":          "only a user task on the forward path has task listeners",
	"camunda:skipExpression":       "lead round the element with an exclusive gateway",
	"camunda:errorEventDefinition": "have the worker report a BPMN error",
	"camunda:mapException":         "return steps.Reject from the handler",
	"assignment":                   "use an input or output mapping",
	"transformation":               "use an input or output mapping",
	"conditionExpression":          "this flow cannot have a condition; put an exclusive gateway after its target",
}

// fixedValues are the standard's attributes for which only one value is supported.
var fixedValues = map[string]string{
	"startQuantity": "1", "completionQuantity": "1", "instantiate": "false", "parallelMultiple": "false",
	"eventGatewayType": "Exclusive", "behavior": "All",
}

// booleans are the attributes where a misspelt value would pass for the default.
var booleans = strings.Fields(`cancelActivity isInterrupting steptable:children local isSequential isForCompensation triggeredByEvent steptable:pointOfNoReturn steptable:inTurn steptable:rework steptable:copy
	propagateAllChildVariables propagateAllParentVariables`)

// cosmetic are parts of the namespaces in which tools keep colours, layout and comments.
var cosmetic = []string{"www.w3.org", "bpmn.io", "/modeler", "/color/", "signavio", "www.omg.org"}

// account reports whatever in e the loader did not act on, so that nothing is dropped silently.
func (l *loader) account(e *element) {
	for _, a := range e.attributes {
		only, restricted := fixedValues[a.name]
		switch {
		case a.value == "":
		case restricted && !strings.EqualFold(a.value, only):
			l.Fault(e.Place, "%s=%q is not supported; only %q is", a.spelled, a.value, only)
		case slices.Contains(booleans, a.name) && !slices.Contains([]string{"true", "false", "1", "0"}, strings.ToLower(a.value)):
			l.Fault(e.Place, "has %s=%q; write true or false", a.spelled, a.value)
		case !a.used && hasNoEffect(e, a.word):
			l.Warn(e.Place, "%s has no effect on a %s, and is ignored", a.spelled, e.spelled)
		case !a.used && (a.foreign != "" || strings.Contains(a.name+e.name, ":")):
			l.unused(e, a.word)
		}
	}
	for _, child := range e.children {
		switch {
		case child.used, child.name == "extensionElements", child.name == "dataObject",
			child.name == "dataInputAssociation", child.name == "dataOutputAssociation":
			l.account(child)
		case isActivity(child) && child.is("isForCompensation", false):
			l.Warn(child.Place, "is marked for compensation, but no compensation boundary has an association with it, so it never runs")
		case child.name == "camunda:failedJobRetryTimeCycle": // on what cannot fail
		default:
			l.unused(child, child.word)
		}
	}
}

func (l *loader) unused(e *element, w word) {
	switch {
	case slices.Contains(harmless, w.name):
	case hostsBusiness[w.name] != "":
		l.Warn(e.Place, "%s is not used here: %s", w.spelled, hostsBusiness[w.name])
	case w.foreign == "":
		l.Fault(e.Place, "%s is not supported here; %s", w.spelled, cmp.Or(advice[w.name], "remove it, or do its work in a handler"))
	case !strings.Contains(w.foreign, ":"):
		l.Fault(e.Place, "%s:%s has a prefix that the file does not declare; add its xmlns to <definitions>", w.foreign, w.spelled)
	case !l.warned[w.foreign] && !slices.ContainsFunc(cosmetic, func(part string) bool { return strings.Contains(w.foreign, part) }):
		l.warned[w.foreign] = true
		l.Warn(e.Place, "%s, and all else of the namespace %s, belongs to another tool and is ignored", w.spelled, w.foreign)
	}
}
