package property

import (
	"flag"
	"fmt"
	"log/slog"
	"testing"

	"pgregory.net/rapid"

	"github.com/steptable/steptable/encryption"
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

var encrypt = flag.Bool("encrypt", false, "give the engines an encryption key")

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
	c, db, left := &trial{caseT: caseT{TB: t}}, pgtest.Open(t), 0
	rapid.Check(t, func(rt *rapid.T) {
		if c.rapid = rt; left == 0 {
			config := orchestrator.Config{Logger: slog.New(slog.DiscardHandler)}
			if *encrypt {
				config.Keys = encryption.Local{encryption.NewKey("k1")}
			}
			c.Kit = orchestratortest.New(&c.caseT, db, orchestratortest.Config{Engine: config})
			left = casesPerKit
		}
		// A case that fails leaves instances behind, so the next gets a new kit.
		remaining := left - 1
		left = 0
		property(c)
		left = remaining
	})
}
