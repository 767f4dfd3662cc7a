package orchestratortest_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

func TestSettingAFieldThatIsNotStoredIsReported(t *testing.T) {
	t.Parallel()
	type part struct{ serial string }
	type machine struct {
		Parts []part
		cache int `json:"-"` //nolint:govet // the tag is what says that this is meant
	}
	db, log := openDB(t), new(bytes.Buffer)
	failures := failuresOf(func(t testing.TB) {
		kit := orchestratortest.New(t, db, orchestratortest.Config{Engine: orchestrator.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}})
		orchestratortest.Register(kit, steps.Define("p",
			steps.Call("warm up", func(_ context.Context, m *machine) error { m.cache, m.Parts = 1, []part{{}}; return nil }),
			steps.Call("number", func(_ context.Context, m *machine) error { m.Parts[0].serial = "7"; return nil }),
		)).Start("k", machine{})
	})
	if !strings.Contains(failures, `step "number" sets orchestratortest_test.part.serial`) || strings.Contains(failures, "warm up") {
		t.Errorf("the test failed with %q", failures)
	}
	if !strings.Contains(log.String(), "part.serial") || strings.Contains(log.String(), "cache") {
		t.Errorf("Register logged %q", log)
	}
}
