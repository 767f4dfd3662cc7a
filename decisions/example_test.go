package decisions_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/steptable/steptable/decisions"
)

func ExampleParse() {
	source, err := decisions.SetTable(nil, decisions.Table{
		Key: "approver", HitPolicy: "UNIQUE",
		Inputs:  []decisions.Column{{Expression: "amount"}},
		Outputs: []decisions.Column{{Expression: "group"}},
		Rules: []decisions.Rule{
			{When: []string{"< 10000"}, Then: []string{`"managers"`}},
			{When: []string{"> 10000"}, Then: []string{`"directors"`}},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	model, report := decisions.Parse(source)
	fmt.Println(report.Warnings[0].Message)

	result, err := model.Evaluate("approver", json.RawMessage(`{"amount": 12000}`))
	fmt.Println(string(result.Value), result.Evaluations[0].Rules, err)
	// Output:
	// no rule matches when amount is 10000; an instance that needs a result then parks
	// "directors" [2] <nil>
}
