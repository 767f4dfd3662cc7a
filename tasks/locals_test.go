package tasks_test

import (
	"encoding/json"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

func TestATaskInAPassShowsOnlyItsOwnItem(t *testing.T) {
	t.Parallel()
	r := newRig(t, step("unused"))
	Check(t, r.ServeFiles(Must(files.NewHandlers(files.Config{}))))
	Must(r.Deploy(r.ctx, Must(files.Load([]byte(`
		<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:c="http://camunda.org/schema/1.0/bpmn"><process id="p" isExecutable="true">
		<startEvent id="s"/><userTask id="sign" c:assignee="${who}"><multiInstanceLoopCharacteristics isSequential="true" c:collection="all" c:elementVariable="who"/></userTask><endEvent id="e"/>
		<sequenceFlow id="a" sourceRef="s" targetRef="sign"/><sequenceFlow id="b" sourceRef="sign" targetRef="e"/></process></definitions>`)))))
	Must(orchestrator.Open[json.RawMessage](r.Engine, "p").Start(r.ctx, "k", json.RawMessage(`{"all": ["ana", "bo"]}`)))
	for _, name := range []string{"ana", "bo"} {
		desk := r.desk(name)
		var listed []tasks.Task
		pgtest.Eventually(t, "a task for "+name, func() bool {
			listed = Must(desk.List(r.ctx, tasks.Query{})).Tasks
			return len(listed) == 1
		})
		Equal(t, "the summary", string(listed[0].Summary[0].Value), `"`+name+`"`)
		Equal(t, "the round", listed[0].Round, 1)
		open := Must(desk.Get(r.ctx, listed[0].ID)).Payload
		Check(t, desk.Complete(r.ctx, listed[0].ID, nil))
		for _, e := range Must(desk.Thread(r.ctx, listed[0].ID)).Events {
			Equal(t, "the answer that one replaces", string(e.Previous), "")
		}
		for _, shown := range []json.RawMessage{open, Must(desk.Get(r.ctx, listed[0].ID)).Payload} {
			var fields map[string]any
			Check(t, json.Unmarshal(shown, &fields))
			for key := range fields {
				if key[0] == '$' || fields["who"] != name {
					t.Fatalf("%s is shown %s", name, shown)
				}
			}
		}
	}
}
