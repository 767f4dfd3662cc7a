package property

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/external"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "50", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	pgtest.Main(m)
}

// storage is how a kit keeps its rows, which must make no difference.
type storage struct{ Encrypted, Partitioned bool }

// casesPerKit bounds the definitions that one engine holds. Installing tables for each case would take longer than the case.
const casesPerKit = 100

// trial is one case of a property.
type trial struct {
	*orchestratortest.Kit
	caseT
	runs int
}

// caseT makes what fails in the kit fail the case, so that it is shrunk too.
type caseT struct {
	testing.TB
	rapid *rapid.T
}

func (c *caseT) Fatalf(format string, args ...any) { c.rapid.Fatalf(format, args...) }

func (c *caseT) Errorf(format string, args ...any) { c.rapid.Errorf(format, args...) }

func (c *trial) check(err error) {
	if err != nil {
		c.rapid.Fatal(err)
	}
}

// prefix returns a beginning for the names of processes and steps that the kit has not seen.
func (c *trial) prefix() string {
	c.runs++
	return fmt.Sprintf("r%d.", c.runs)
}

func (c *trial) repair(id string, r orchestrator.Repair) {
	r.Actor, r.Reason, r.Revision = "operator", "test", orchestrator.AnyRevision
	_, err := c.Engine().Repair(c.Context(), id, r)
	c.check(err)
}

func forAll(t *testing.T, property func(c *trial)) {
	c, db := &trial{caseT: caseT{TB: t}}, pgtest.Open(t)
	kits, left := map[storage]*orchestratortest.Kit{}, map[storage]int{}
	rapid.Check(t, func(rt *rapid.T) {
		c.rapid = rt
		kind := rapid.Make[storage]().Draw(rt, "storage")
		if left[kind] == 0 {
			config := orchestrator.Config{Logger: slog.New(slog.DiscardHandler)}
			if kind.Encrypted {
				config.Keys = encryption.Local{encryption.NewKey("k1")}
			}
			kits[kind], left[kind] = orchestratortest.New(&c.caseT, db, orchestratortest.Config{Engine: config}), casesPerKit
			if kind.Partitioned {
				c.check(kits[kind].Engine().Sweeper().PartitionLog(c.Context(), 24*time.Hour))
			}
		}
		// A case that fails leaves instances behind, so the next gets a new kit.
		remaining := left[kind] - 1
		c.Kit, left[kind] = kits[kind], 0
		property(c)
		left[kind] = remaining
	})
}

// post sends a request of an outside worker, and returns the answer.
func (c *trial) post(path string, body object) []byte {
	handler, err := external.New(c.Engine(), func(*http.Request) (external.Account, error) {
		return external.Account{Name: "worker", AllTopics: true}, nil
	})
	c.check(err)
	defer handler.Close()
	body["workerId"] = "w"
	encoded, err := json.Marshal(body)
	c.check(err)
	request, reply := httptest.NewRequestWithContext(c.Context(), http.MethodPost, "/external-task/"+path, bytes.NewReader(encoded)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	if handler.ServeHTTP(reply, request); reply.Code >= 300 {
		c.Fatalf("%s: %d %s", path, reply.Code, reply.Body)
	}
	return reply.Body.Bytes()
}

// fetchWork locks the oldest outside work of a topic, or returns nil.
func (c *trial) fetchWork(topic string) *work {
	var fetched []*work
	c.check(json.Unmarshal(c.post("fetchAndLock", object{"maxTasks": 1, "topics": []object{{"topicName": topic, "lockDuration": 60000}}}), &fetched))
	if len(fetched) == 0 {
		return nil
	}
	return fetched[0]
}
