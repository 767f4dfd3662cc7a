package files_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/steps/files"
)

func TestBeanCallInAConditionIsAHandler(t *testing.T) {
	source := bpmn(`<exclusiveGateway id="g"/><serviceTask id="a" c:class="a"/><serviceTask id="b" c:class="b"/>
		[[start g]] [[g a|${risk.score(execution, n + 1) > order.getLimit()}]] [[g b|${true}]]`)
	report := files.Check([]byte(source))
	if !slices.Equal(report.Handlers, []string{"a", "b", "risk.score"}) || len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0].Message, `"order.getLimit"`) {
		t.Fatalf("got %+v", report)
	}
	r := newRig(t)
	r.record("a", "b")
	if missing := r.deploy(source)[0].Missing; len(missing) != 1 {
		t.Errorf("without the handler, the version misses %q", missing)
	}
	r = r.replica()
	r.record("a", "b")
	Check(r.T, files.Handle(r.handlers, "risk.score", func(_ context.Context, in struct {
		N         int
		Arguments []int
	}) (int, error) {
		return in.N * in.Arguments[0], nil
	}))
	r.deploy(source)
	must(r.process().Start(t.Context(), "k", json.RawMessage(`{"n": 3, "order": {"limit": 11}}`)))
	if got := r.rest("k"); r.calls() != "a" {
		t.Errorf("ran %q, and is %+v", r.calls(), got)
	}
}
