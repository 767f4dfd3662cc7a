package diagram

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/graph"
)

func TestBPMNIsWhole(t *testing.T) {
	graphs := []*graph.Graph{checkout(t), loan(t), drawn(t), awkwardly(t), awkwardlyDrawn(t)}
	for seed := range 40 {
		graphs = append(graphs, tangle(t, uint64(seed), 1+seed%20))
	}
	for i, g := range graphs {
		if checkBPMN(t, parse(t, BPMN(g))); t.Failed() {
			t.Fatalf("in graph %d", i)
		}
	}
}

var validID = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

func checkBPMN(t *testing.T, all []*element) {
	t.Helper()
	byID, shapes := map[string]*element{}, map[string]int{}
	for _, e := range all {
		if id := e.attr("id"); id != "" {
			if byID[id] != nil || !validID.MatchString(id) {
				t.Errorf("the ID %q is used twice or is not valid", id)
			}
			byID[id] = e
		}
		shapes[e.attr("bpmnElement")]++
	}
	for _, e := range all {
		name, id := e.XMLName.Local, e.attr("id")
		for _, a := range e.Attrs {
			if key := a.Name.Local; (strings.HasSuffix(key, "Ref") || key == "default" || key == "bpmnElement") && byID[a.Value] == nil {
				t.Errorf("%s of %s %s is %q, which does not exist", key, name, id, a.Value)
			}
		}
		if slices.Contains([]string{"incoming", "outgoing", "flowNodeRef"}, name) && byID[e.Text] == nil {
			t.Errorf("%s of %s is %q, which does not exist", name, e.parent.attr("id"), e.Text)
		}
		visible := slices.Concat(flowElements, []string{sequenceFlow, messageFlow, association, annotation, participant, lane})
		if slices.Contains(visible, name) && shapes[id] != 1 {
			t.Errorf("%s %s has %d shapes", name, id, shapes[id])
		}
		for _, key := range []string{"sourceRef", "targetRef", "attachedToRef"} {
			if end := byID[e.attr(key)]; end != nil && (name == sequenceFlow || name == boundaryEvent) && end.parent != e.parent {
				t.Errorf("%s of %s %s is in another scope", key, name, id)
			}
		}
	}
}

func TestBPMNSaysWhatTheGraphSays(t *testing.T) {
	partlyDrawn := drawn(t)
	partlyDrawn.Drawing.Shapes = partlyDrawn.Drawing.Shapes[:2]
	for g, wanted := range map[*graph.Graph][]string{
		checkout(t): {
			`<process id="checkout" name="checkout" isExecutable="false">`,
			`<userTask id="review_by_hand" name="review by hand">`,
			`name="charge card (undo)" isForCompensation="true">`,
			`<receiveTask id="await_pickup" name="await pickup" messageRef="message">`,
			`<message id="message" name="picked up"/>`,
			`attachedToRef="await_pickup" cancelActivity="false">`,
			`>PT72H</timeDuration>`, `errorCode="card declined"`, `name="large order?" default="flow`,
			`>large order?</conditionExpression>`, `<terminateEventDefinition/>`,
		},
		loan(t): {`name="核对客户身份信息并确认收货地址是否正确"`, `activationCount &gt;= 2`, `calledElement="parcel"`, `>PT90M<`},
		drawn(t): {
			`<dc:Bounds x="300" y="100" width="100" height="80"/>`, `<participant id="company" name="Company" processRef="invoice"/>`,
			`<flowNodeRef>approve</flowNodeRef>`, `<boundaryEvent id="deadline" attachedToRef="approve">`, `<messageFlow `, `>PT1H<`,
		},
		partlyDrawn: {`<userTask id="approve"`, `<endEvent id="late"`},
	} {
		document := BPMN(g)
		for _, want := range wanted {
			if !strings.Contains(document, want) {
				t.Errorf("%s lacks %s", g.Process, want)
			}
		}
	}
}
