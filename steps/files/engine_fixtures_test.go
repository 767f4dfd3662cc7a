package files_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// rig is a running engine, with a clock that moves only when told to.
type rig struct {
	*Rig
	handlers *files.Handlers

	mu  sync.Mutex
	ran []string
}

var rigConfig = orchestrator.Config{PollInterval: 10 * time.Millisecond}

func newRig(t *testing.T) *rig {
	first := NewRig(t, rigConfig)
	first.Freeze(time.Date(2031, 1, 1, 9, 0, 0, 0, time.UTC))
	return serveFiles(first)
}

// replica starts another engine on the same tables, with no handlers yet.
func (r *rig) replica() *rig { return serveFiles(r.Replica(rigConfig)) }

func serveFiles(shared *Rig) *rig {
	r := &rig{Rig: shared, handlers: must(files.NewHandlers(files.Config{}))}
	Check(r.T, r.ServeFiles(r.handlers))
	r.StartWorker()
	return r
}

// record registers handlers that note their calls; see paths.
func (r *rig) record(names ...string) {
	for _, name := range names {
		Check(r.T, files.Handle(r.handlers, name, func(ctx context.Context, vars files.Vars) (any, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.ran = append(r.ran, name); vars["x"] != nil {
				r.ran[len(r.ran)-1] += fmt.Sprintf("(%v)", vars["x"])
			}
			switch name {
			case "reject":
				return nil, steps.Reject("no")
			case "explain":
				return nil, fmt.Errorf("%w: the card has expired", steps.Reject("no"))
			case "g_a.condition", "bean.isBig":
				return vars["n"] != json.Number("0"), nil
			case "a.x":
				return 41, nil
			case "pick":
				return files.Vars{"task": files.Vars{"assignee": "bo"}, "event": files.Settings(ctx)["eventName"]}, nil
			case "Mapper.mapInputVariables":
				return files.Vars{"x": vars["n"]}, nil
			case "Mapper.mapOutputVariables":
				return files.Vars{"theirs": vars["subInstance"]}, nil
			case "count":
				return files.Vars{"n": must(vars["n"].(json.Number).Int64()) + 1}, nil
			case "double":
				return files.Vars{"y": 2 * must(vars["x"].(json.Number).Int64())}, nil
			}
			return nil, nil
		}))
	}
}

func (r *rig) calls() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.ran, " ")
}

func (r *rig) deploy(source string) []orchestrator.Deployment {
	r.T.Helper()
	deployed, err := r.Deploy(r.T.Context(), load(r.T, source))
	Check(r.T, err)
	return deployed
}

func (r *rig) process() *orchestrator.Process[json.RawMessage] {
	return orchestrator.Open[json.RawMessage](r.Engine, "p")
}

// rest returns the instance of "p" with this key, once nothing is due.
func (r *rig) rest(key string) orchestrator.Result[json.RawMessage] {
	r.T.Helper()
	r.AwaitIdle()
	return must(r.process().Get(r.T.Context(), key))
}

func message(name, body string) steps.Message {
	if body == "" {
		body = "null"
	}
	return steps.NewSignal[json.RawMessage](name).With("", json.RawMessage(body))
}
