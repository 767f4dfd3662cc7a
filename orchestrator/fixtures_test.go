package orchestrator_test

import (
	"database/sql"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
)

// rig adds this package's fixtures to the shared one.
type rig struct {
	*Rig
}

func rigOf(r *Rig) *rig {
	return &rig{Rig: r}
}

func newRig(t testing.TB, config orchestrator.Config) *rig {
	t.Helper()
	return rigOf(NewRig(t, config))
}

func onSchema(t testing.TB, db *sql.DB, schema string) *rig {
	return rigOf(OnSchema(t, db, schema))
}

func (r *rig) replica(config orchestrator.Config) *rig { return rigOf(r.Replica(config)) }

func (r *rig) replicaOn(pool *sql.DB, config orchestrator.Config) *rig {
	return rigOf(r.ReplicaOn(pool, config))
}

// order is the payload of most tests.
type order struct {
	N     int            `json:"n,omitempty"`
	Note  string         `json:"note,omitempty"`
	At    time.Time      `json:"at,omitzero"`
	Items []int          `json:"items,omitempty"`
	Marks map[string]int `json:"marks,omitempty"`
}
