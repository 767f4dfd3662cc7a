package decisions_test

import (
	"encoding/json"
	"fmt"

	"github.com/steptable/steptable/decisions"
)

func ExampleParse() {
	model, report := decisions.Parse([]byte(`
		<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/">
		  <decision id="approver"><decisionTable>
		    <input><inputExpression><text>amount</text></inputExpression></input>
		    <output name="group"/>
		    <rule><inputEntry><text>&lt; 10000</text></inputEntry><outputEntry><text>"managers"</text></outputEntry></rule>
		    <rule><inputEntry><text>&gt; 10000</text></inputEntry><outputEntry><text>"directors"</text></outputEntry></rule>
		  </decisionTable></decision>
		</definitions>`))
	fmt.Println(report.Warnings[0].Message)

	result, err := model.Evaluate("approver", json.RawMessage(`{"amount": 12000}`))
	fmt.Println(string(result.Value), result.Evaluations[0].Rules, err)
	// Output:
	// no rule matches when amount is 10000; an instance that needs a result then parks
	// "directors" [2] <nil>
}
