package bpmn_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// generator writes a random file. Every activity has a start and an end listener named after it, or neither.
type generator struct {
	*rand.Rand
	count int
}

func (g *generator) file() string {
	return file(g.sequence("start", 0), `<signal id="sig" name="sig"/><message id="msg" name="msg"/><error id="no" errorCode="no"/><escalation id="up" escalationCode="up"/>`)
}

func (g *generator) id() string {
	g.count++
	return "n" + strconv.Itoa(g.count)
}

func (g *generator) pick(options ...string) string { return options[g.IntN(len(options))] }

// event returns an event definition, and whether it must interrupt.
func (g *generator) event() (string, bool) {
	definition := g.pick(timer("timeDuration", "PT1M"), timer("timeCycle", "R2/PT20S"), `<signalEventDefinition signalRef="sig"/>`,
		`<messageEventDefinition messageRef="msg"/>`, `<escalationEventDefinition/>`, `<errorEventDefinition c:errorCodeVariable="code"/>`,
		`<conditionalEventDefinition c:variableName="n"><condition>${n == 2}</condition></conditionalEventDefinition>`)
	return definition, strings.HasPrefix(definition, "<error") || g.IntN(2) == 0
}

func (g *generator) sequence(from string, depth int) (body string) {
	for range 1 + g.IntN(3) {
		id := g.id()
		body += g.element(id, depth) + "[[" + from + " " + id + "]]"
		if g.IntN(4) > 0 { // otherwise the next begins beside this one
			from = id
		}
	}
	if depth < 2 && g.IntN(3) == 0 {
		id := g.id()
		definition, interrupts := g.event()
		body += fmt.Sprintf(`<subProcess id="%s" triggeredByEvent="true"><startEvent id="%[1]ss" isInterrupting="%t">%s</startEvent>%s</subProcess>`,
			id, interrupts, definition, g.sequence(id+"s", 2))
	}
	if g.IntN(5) == 0 {
		id := g.id()
		body += `<endEvent id="` + id + `">` + g.pick(`<errorEventDefinition errorRef="no"/>`, `<terminateEventDefinition/>`) + `</endEvent>[[` + from + " " + id + "]]"
	}
	return body
}

func (g *generator) element(id string, depth int) string {
	if g.IntN(6) == 0 {
		return `<intermediateThrowEvent id="` + id + `">` +
			g.pick(`<signalEventDefinition signalRef="sig"/>`, `<escalationEventDefinition escalationRef="up"/>`, `<compensateEventDefinition/>`) + `</intermediateThrowEvent>`
	}
	inside := extensions(g.pick("", `<c:executionListener event="start" class="+"/><c:executionListener event="end" class="-"/>`) + g.pick("", input, output))
	inside += g.pick("", "", "", `<multiInstanceLoopCharacteristics isSequential="`+g.pick("true", "false", "false")+`" c:exclusive="`+g.pick("true", "true", "false")+
		`"><loopCardinality>3</loopCardinality>`+g.pick("", `<completionCondition>${nrOfCompletedInstances == 2}</completionCondition>`)+`</multiInstanceLoopCharacteristics>`)
	var body string
	switch kind := g.IntN(3); {
	case kind == 0 && depth < 2:
		body = `<subProcess id="` + id + `">` + inside + `<startEvent id="` + id + `s"/>` + g.sequence(id+"s", depth+1) + `</subProcess>`
	case kind == 1:
		body = `<userTask id="` + id + `">` + inside + `</userTask>` + g.pick("", undoneBy(id))
	default:
		body = `<serviceTask id="` + id + `" c:expression="${(n + 1) % 4}" c:resultVariable="n">` + inside + `</serviceTask>` + g.pick("", undoneBy(id))
	}
	if g.IntN(3) == 0 {
		definition, interrupts := g.event()
		body += fmt.Sprintf(`<boundaryEvent id="%sb" attachedToRef="%[1]s" cancelActivity="%t">%s</boundaryEvent>`, id, interrupts, definition)
	}
	return body
}
