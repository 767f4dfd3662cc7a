// Package files runs processes that are written as BPMN 2.0 or JSON files.
//
// A service registers its handlers by name, once:
//
//	handlers, err := files.NewHandlers(files.Config{})
//	err = files.Handle(handlers, "charge card", shop.Charge)
//	err = engine.ServeFiles(handlers)
//
// From then on any replica, or the command line, can deploy a file:
//
//	file, err := files.Load(data)
//	versions, err := engine.Deploy(ctx, file)
//
// docs/files.md describes both formats.
package files

import (
	"bytes"
	_ "embed" // for the schema

	"github.com/steptable/steptable/internal/file/bpmn"
	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/internal/file/encoding"
	"github.com/steptable/steptable/internal/file/json"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/sealed"
)

// MaxBytes is the size of the largest file that loads.
const MaxBytes = check.MaxBytes

//go:embed process.schema.json
var schema string

// JSONSchema returns the JSON Schema of the JSON format, for editors.
func JSONSchema() []byte { return []byte(schema) }

type graphs = sealed.Box[graph.File]

// File is a definition file without faults, ready for Engine.Deploy.
type File struct {
	Report
	graphs
}

// Load reads a BPMN, DMN or JSON file. If the file has faults, the error is an
// *Error that lists them all.
func Load(data []byte) (*File, error) {
	loaded := read(data)
	report := newReport(loaded)
	if len(report.Faults) > 0 {
		return nil, &Error{Faults: report.Faults}
	}
	return &File{Report: report, graphs: sealed.New(loaded.Graphs)}, nil
}

// Check reads a BPMN, DMN or JSON file as Load does, and reports what it needs even
// if it has faults. It uses no database and no handlers.
func Check(data []byte) Report { return newReport(read(data)) }

func read(data []byte) *check.File {
	refused := new(check.File)
	if len(data) > MaxBytes {
		refused.Fault(check.Place{}, "the file is larger than %d MiB; split it into processes that call each other", MaxBytes>>20)
		return refused
	}
	switch content := bytes.TrimSpace(encoding.Text(data)); {
	case len(content) == 0:
		refused.Fault(check.Place{}, "the file is empty")
	case dmn.Is(data):
		return check.Decisions(data)
	case content[0] == '<':
		return bpmn.Load(data)
	case content[0] == '{':
		return json.Load(data)
	default:
		refused.Fault(check.Place{Line: 1}, "the file begins with %q, but BPMN and DMN begin with < and a JSON definition with {", content[:min(len(content), 12)])
	}
	return refused
}
