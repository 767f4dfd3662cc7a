package dmn_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/steptable/steptable/decisions"
	"github.com/steptable/steptable/internal/file/dmn"
)

func TestSetGridKeepsTheRestOfTheFile(t *testing.T) {
	const source = `<m:definitions xmlns:m="https://www.omg.org/spec/DMN/20191111/MODEL/" xmlns:c="http://camunda.org/schema/1.0/dmn">
		<!-- agreed in March --><m:decision id="d" name="Fee" c:versionTag="v1"><m:decisionTable>
		<m:input id="i" c:inputVariable="x"><m:inputExpression><m:text>n</m:text></m:inputExpression></m:input><m:output id="o" name="fee"/>
		<m:rule id="r"><m:inputEntry expressionLanguage="juel"><m:text>x gt 1</m:text></m:inputEntry><m:outputEntry><m:text>1</m:text></m:outputEntry></m:rule>
		</m:decisionTable></m:decision><m:decision id="other"><m:literalExpression><m:text>7</m:text></m:literalExpression></m:decision></m:definitions>`
	table := dmn.Load([]byte(source)).Grids()[0]
	table.Inputs = append([]dmn.Column{{ID: "new", Label: `"A" & <b>`, Expression: "tier", Values: `"a", "<b>"`}}, table.Inputs...)
	table.Rules[0].When, table.Rules[0].Note, table.Outputs[0].Default = []string{`"<b>"`, "x gt 1"}, "</m:rule>", "0"

	edited, err := dmn.SetGrid([]byte(source), table)
	if err != nil || !strings.Contains(string(edited), "agreed in March") || !strings.Contains(string(edited), `c:versionTag="v1"`) {
		t.Fatalf("%v\n%s", err, edited)
	}
	model, report := decisions.Parse(edited)
	if got := dmn.Load(edited).Grids(); !reflect.DeepEqual(got, []dmn.Grid{table}) || strings.Join(report.Decisions, " ") != "d other" {
		t.Fatalf("read back %+v, %+v from\n%s", got, report, edited)
	}
	if fee, err := model.Evaluate("d", []byte(`{"tier": "<b>", "n": 2}`)); err != nil || string(fee.Value) != "1" {
		t.Errorf("the fee is %s, %v", fee.Value, err)
	}

	table.Key = "other"
	if _, err := dmn.SetGrid(edited, table); err == nil {
		t.Error("a table replaced an expression")
	}
}
