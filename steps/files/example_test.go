package files_test

import (
	"fmt"

	"github.com/steptable/steptable/steps/files"
)

func ExampleCheck() {
	report := files.Check([]byte(`{"id": "refund", "start": "start", "nodes": [
		{"id": "start", "type": "StartEvent"},
		{"id": "approve", "type": "UserTask", "outgoing_edges": [{"target": "pay"}]},
		{"id": "pay", "type": "ServiceTask", "handler_ref": "pay back", "timeout": "soon", "outgoing_edges": [{"target": "end"}]},
		{"id": "end", "type": "EndEvent"}
	]}`))
	fmt.Println("handlers:", report.Handlers)
	for _, fault := range report.Faults {
		fmt.Println("fault:", fault)
	}
	for _, warning := range report.Warnings {
		fmt.Println("warning:", warning)
	}
	// Output:
	// handlers: [pay back]
	// fault: line 4: "pay": cannot use the timeout: "soon" is not a duration; write it like PT30S, PT10M, PT4H or P3D
	// warning: line 3: "approve": is a task with nobody to do it, so anyone may; give it an assignee, candidate users or candidate groups
}
