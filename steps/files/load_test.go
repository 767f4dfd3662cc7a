package files_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/steps/files"
)

// mainGraph returns the first process of a file.
func mainGraph(t testing.TB, source string) *graph.Graph {
	t.Helper()
	return sealed.Open[graph.File](load(t, source)).Processes[0]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	xml, loan := strings.Replace(readFile(t, expenseFile), "Pay claim", "Rückzahlung in €", 1), readFile(t, loanFile)
	declared := func(encoding string) string { return strings.Replace(xml, "UTF-8", encoding, 1) }
	for name, c := range map[string][2]string{
		"mark":            {xml, "\ufeff" + xml},
		"CRLF":            {xml, strings.ReplaceAll(xml, "\n", "\r\n")},
		"Windows-1252":    {xml, must(charmap.Windows1252.NewEncoder().String(declared("windows-1252")))},
		"UTF-16":          {xml, must(utf16.String(declared("UTF-16")))},
		"other prefixes":  {xml, strings.NewReplacer("bpmn:", "m:", ":bpmn=", ":m=", "camunda:", "x:", ":camunda=", ":x=").Replace(xml)},
		"Operaton":        {xml, strings.ReplaceAll(xml, "camunda", "operaton")},
		"no isExecutable": {xml, strings.Replace(xml, ` isExecutable="true"`, "", 1)},
		"not executable":  {xml, strings.Replace(xml, `isExecutable="true"`, `isExecutable="false"`, 1)},
		"wrapped label":   {xml, strings.Replace(xml, "Reserve budget", "Reserve&#13;&#10;budget", 1)},
		"JSON mark, CRLF": {loan, "\ufeff" + strings.ReplaceAll(loan, "\n", "\r\n")},
		"JSON UTF-16":     {loan, must(utf16.String(loan))},
	} {
		_, want, _ := mainGraph(t, c[0]).Encode()
		if _, got, err := mainGraph(t, c[1]).Encode(); got != want || err != nil {
			t.Errorf("%s: the graph differs from the clean file's (%v)", name, err)
		}
	}
}

func TestLayoutIsKept(t *testing.T) {
	drawing := mainGraph(t, readFile(t, expenseFile)).Drawing
	want := graph.Shape{ID: "reserveUndo", Element: "boundaryEvent", Marker: "compensate", Box: graph.Box{X: 302, Y: 262, W: 36, H: 36}}
	if len(drawing.Shapes) != 12 || len(drawing.Lines) != 9 || drawing.Shapes[2] != want || !drawing.Lines[8].Dashed {
		t.Errorf("got %+v", drawing)
	}
}

func TestPoliciesAreRead(t *testing.T) {
	g := mainGraph(t, bpmn(`
		<work id="a" s:timeout="PT20S" s:execution="transaction">`+extensions(`<c:failedJobRetryTimeCycle>R5/PT10S</c:failedJobRetryTimeCycle>`)+`</work>
		<userTask id="b" c:assignee="ann" c:candidateGroups="credit, audit" c:formKey="review" c:dueDate="${dateTime().plusDays(2).toDate()}">`+
		extensions(`<c:formData><c:formField id="sum" label="Sum" type="long"><c:validation><c:constraint name="min" config="1"/>
			<c:constraint name="required"/></c:validation></c:formField><c:formField id="fine" type="boolean"/></c:formData>`)+`
			<potentialOwner><resourceAssignmentExpression><formalExpression>user(bo), group(risk), legal</formalExpression></resourceAssignmentExpression></potentialOwner>
		</userTask>[[start a b]]`))
	if a := g.Node("a"); a.Kind != graph.Tx || a.Timeout != 20*time.Second || a.Retry != (graph.Retry{Attempts: 5, Initial: 10 * time.Second, Fixed: true}) {
		t.Errorf("got %+v", a)
	}
	got := *g.Node("b").Work
	want := graph.WorkSpec{
		Users: []string{"ann", "bo"}, Groups: []string{"credit", "audit", "risk", "legal"}, Due: 48 * time.Hour, FormKey: "review", Apply: got.Apply,
		Form: json.RawMessage(`{"type":"object","properties":{"sum":{"type":"integer","title":"Sum","minimum":1},"fine":{"type":"boolean"}},"required":["sum"]}`),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v with the form %s", got, got.Form)
	}
}

// fuzzLoad checks that any input is refused with a reason, or gives graphs that
// can be stored and whose code can be built.
func fuzzLoad(f *testing.F, first byte, seeds ...string) {
	for _, c := range faultyFiles {
		seeds = append(seeds, c[0])
	}
	for _, c := range paths {
		seeds = append(seeds, c.file)
	}
	for _, seed := range seeds {
		if seed[0] == first {
			f.Add([]byte(seed))
		}
	}
	resolve := sealed.Open[handler.Resolver](must(files.NewHandlers(files.Config{})))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := files.Load(data)
		if refusal, ok := errors.AsType[*files.Error](err); ok && len(refusal.Faults) > 0 {
			return
		} else if err != nil || len(file.Processes) == 0 {
			t.Fatalf("Load = %v, %v", file, err)
		}
		for _, g := range sealed.Open[graph.File](file).All() {
			stored, _, err := g.Encode()
			if err != nil {
				t.Fatal(err)
			}
			for _, ref := range must(graph.Decode(stored)).Refs() {
				r := must(recipe.Of(ref))
				if _, err := resolve(ref); err != nil && len(r.Handlers()) == 0 && r.HTTP == nil {
					t.Fatal(err)
				}
			}
		}
	})
}

func FuzzBPMN(f *testing.F) { fuzzLoad(f, '<', readFile(f, expenseFile)) }
func FuzzJSON(f *testing.F) { fuzzLoad(f, '{', readFile(f, loanFile)) }
