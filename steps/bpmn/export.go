// Package bpmn exports a process written in Go as BPMN 2.0, for people who read
// processes in a modeler. To run a BPMN file, see package files.
package bpmn

import (
	"github.com/steptable/steptable/internal/diagram"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/steps"
)

// Export writes a definition as a BPMN document with a diagram. The document
// shows the flow and holds no handlers or conditions that could run. The error
// is the one that registering the definition would give.
func Export[P any](definition steps.Definition[P]) (string, error) {
	source := sealed.Open(definition)
	if source.Compile == nil {
		return "", text.Invalid("process %q has a name but no steps; export what steps.Define returned", source.Process)
	}
	program, err := source.Compile()
	if err != nil {
		return "", err
	}
	return diagram.BPMN(program.Graph), nil
}
