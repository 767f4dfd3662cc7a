package orchestrator_test

import (
	"os"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) {
	if setting := os.Getenv(crashWorkerEnv); setting != "" {
		crashWorkerMain(setting)
		return
	}
	pgtest.Main(m)
}
