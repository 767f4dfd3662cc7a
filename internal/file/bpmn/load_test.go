package bpmn_test

import (
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/filetest"
	"github.com/steptable/steptable/internal/file/bpmn"
)

var (
	file       = filetest.BPMN
	extensions = filetest.Extensions
	timer      = filetest.Timer
	undoneBy   = filetest.UndoneBy
)

// faultyFiles holds a file, and then the beginning of each of its faults.
var faultyFiles = map[string][]string{
	"not BPMN":          {"<html/>", "line 1: the file is not BPMN 2.0"},
	"entities":          {"<!DOCTYPE d [<!ENTITY a 'aa'>]>\n" + file(`<task id="&a;"/>`), "line 1: cannot read the file: it has a DOCTYPE"},
	"deep XML":          {strings.Repeat("<a>", 100), "line 1: cannot read the file: it has more than"},
	"cut XML":           {"<a>\n<b>", "line 2: cannot read the file: it is not well-formed"},
	"Latin-1":           {"<a>\n<b c='\xe9'/></a>", "line 2: cannot read the file: it is not valid UTF-8"},
	"same id":           {file("<task id='a'/>\n<task id='a'/>"), `line 2: "a": has the same id as the task on line 1`},
	"unknown extension": {file(`<work id="a" c:skipExpression="${x}"/>[[start a]]`), `line 1: "a": camunda:skipExpression is not supported here`},
	"undeclared prefix": {file(`<userTask id="a" camunda:assignee="ann"/>[[start a]]`), `line 1: "a": camunda:assignee has a prefix that the file does not declare`},
	"standard loop":     {file(`<work id="a"><standardLoopCharacteristics/></work>[[start a]]`), `line 1: "a": standardLoopCharacteristics is not supported`},
	"start quantity":    {file(`<work id="a" startQuantity="2"/>[[start a]]`), `line 1: "a": startQuantity="2" is not supported`},
	"dangling flow":     {file(`[[start gone]]`), `line 1: "start_gone": leads from "start" to "gone"`},
	"no way to an end":  {file(`<work id="a"/>` + "\n" + `<work id="b"/><work id="c"/>[[start a b c b]]`), `line 2: "b": is on a loop with no way to an end`},
	"loop with no step": {
		file(`<task id="a"/><exclusiveGateway id="g" default="g_end"/><endEvent id="end"/>[[start a g end]][[g a|${x}]]`),
		`line 1: "g": is on a loop that can go round with no step`,
	},
	"join after a choice, after a sound fork": {
		file(`<parallelGateway id="fork"/><work id="a"/><work id="b"/><parallelGateway id="sound"/>[[start fork a sound g]][[fork b sound]]
			<exclusiveGateway id="g" default="g_d"/><work id="c"/><work id="d"/><parallelGateway id="join"/><endEvent id="end"/>[[g c|${x}]][[g d join end]][[c join]]`),
		`line 2: "join": is a join that can never fire`,
	},
	"loop into a join": {
		file(`<parallelGateway id="join"/><work id="a"/><exclusiveGateway id="g" default="g_end"/><endEvent id="end"/>[[start join a g end]][[g join|${x}]]`),
		`line 1: "join": is a join that can never fire`,
	},
	"no conditions":      {file(`<exclusiveGateway id="g"/><work id="a"/><work id="b"/>[[start g a]][[g b]]`), `line 1: "g": cannot choose`},
	"parallel condition": {file(`<parallelGateway id="g"/><work id="a"/>[[start g]][[g a|${x}]]`), `line 1: "g_a": has a condition, but a parallel gateway`},
	"bad duration":       {file(`<intermediateCatchEvent id="a">` + timer("timeDuration", "P") + `</intermediateCatchEvent>[[start a]]`), `line 1: "a": cannot use the timer: "P" is not a duration`},
	"endless duration":   {file(`<intermediateCatchEvent id="a">` + timer("timeDuration", "P300Y") + `</intermediateCatchEvent>[[start a]]`), `line 1: "a": cannot use the timer: "P300Y" is more than 100 years`},
	"date with no zone":  {file(`<intermediateCatchEvent id="a">` + timer("timeDate", "2031-01-02T09:00:00") + `</intermediateCatchEvent>[[start a]]`), `line 1: "a": cannot use the timer: "2031-01-02T09:00:00" is not a date and time with a zone`},
	"link to nowhere":    {file(`<intermediateThrowEvent id="a"><linkEventDefinition name="x"/></intermediateThrowEvent>[[start a]]`), `line 1: "a": throws the link "x", which 0 events catch`},

	"every fault at once": {
		file(`<work id="a">` + extensions(`<c:executionListener event="take" class="x"/>`) + `</work>
			<intermediateCatchEvent id="b"><signalEventDefinition/></intermediateCatchEvent>
			<exclusiveGateway id="g"/><endEvent id="end"/>[[start a b g]]
			[[g end|${b[0].decide()}]]
			<subProcess id="watch" triggeredByEvent="true"/>`),
		`line 1: "a": the event "take" of an execution listener is not supported; use start, end`,
		`line 2: "b": refers to the signal ""`,
		`line 4: "g_end": cannot use the condition "${b[0].decide()}": it calls the method decide`,
		`line 5: "watch": is an event sub-process with 0 start events`,
	},
	"empty listener":               {file(`<work id="a">` + extensions(`<c:executionListener event="end"/>`) + `</work>[[start a]]`), `line 1: "a": has a listener with no class`},
	"update listener":              {file(`<userTask id="a">` + extensions(`<c:taskListener event="update" class="x"/>`) + `</userTask>[[start a]]`), `line 1: "a": the event "update" of a task listener`},
	"two implementations":          {file(`<work id="a" c:expression="${b.c()}"/>[[start a]]`), `line 1: "a": camunda:class is not supported here`},
	"cancel outside a transaction": {file(`<endEvent id="a"><cancelEventDefinition/></endEvent>[[start a]]`), `line 1: "a": cancels a transaction`},
	"conditional start":            {file(`<startEvent id="a"><conditionalEventDefinition/></startEvent>`), `line 1: "a": the conditional startEvent is not supported`},
	"case":                         {file(`<callActivity id="a" c:caseRef="x"/>[[start a]]`), `line 1: "a": calling a CMMN case is not supported`},
	"version binding":              {file(`<callActivity id="a" calledElement="q" c:calledElementBinding="version" c:calledElementVersion="2"/>[[start a]]`), `line 1: "a": binds to the "version"`},
	"bad cycle":                    {file(`<startEvent id="a">` + timer("timeCycle", "0 0 9 1 * MON") + `</startEvent>`), `line 1: "a": cannot use the cycle`},
	"computed timer start":         {file(`<startEvent id="a">` + timer("timeCycle", "${x}") + `</startEvent>`), `line 1: "a": a computed timer start`},
}

func TestFaults(t *testing.T) {
	for name, c := range faultyFiles {
		t.Run(name, func(t *testing.T) { filetest.Matches(t, bpmn.Load([]byte(c[0])).Faults, c[1:]...) })
	}
}
