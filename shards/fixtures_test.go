package shards_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	byKey    = shards.Layout{By: shards.Key, Count: 4}
	byTenant = shards.Layout{By: shards.Tenant, Count: 4}
	tenants  = []string{"", "acme", "globex", "stark", "delta"}
)

type order struct {
	Email string `json:"email"`
	Kind  string `json:"kind"`
	Paid  int    `json:"paid"`
}

var paid = steps.NewSignal[int]("paid")

func awaitPayment() steps.Step[order] {
	return steps.Wait("payment", steps.On(paid, func(o *order, amount int) { o.Paid += amount }))
}

func newRig(t *testing.T, layout shards.Layout, config orchestrator.Config) *Rig {
	config.Shards = layout
	return NewRig(t, config)
}

// inBoth runs a test by key and by tenant.
func inBoth(t *testing.T, test func(t *testing.T, layout shards.Layout)) {
	t.Parallel()
	for _, layout := range []shards.Layout{byKey, byTenant} {
		t.Run(layout.String(), func(t *testing.T) {
			t.Parallel()
			test(t, layout)
		})
	}
}

// spread returns n requests that reach every schema of either layout.
func spread(n int) []orchestrator.Request[order] {
	requests := make([]orchestrator.Request[order], n)
	for i := range requests {
		requests[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprintf("Order-%03d", i), Tenant: tenants[i%len(tenants)], Payload: order{Email: fmt.Sprint(i%3, "@example.com")}}
	}
	return requests
}

// perSchema counts the rows of a table in each schema.
func perSchema(r *Rig, layout shards.Layout, table string) (counts []int, total int) {
	for _, schema := range Must(layout.Schemas(r.Schema)) {
		n := Value[int](r, `SELECT count(*) FROM `+schema+`.`+table)
		counts, total = append(counts, n), total+n
	}
	return counts, total
}

func awaitCount(ctx context.Context, r *Rig, n int, statuses ...orchestrator.Status) {
	r.T.Helper()
	pgtest.Eventually(r.T, fmt.Sprint(n, " instances are ", statuses), func() bool { return Must(r.Count(ctx, orchestrator.Filter{Statuses: statuses})).N == n })
}

func asJSON[T any](value T) string { return string(Must(json.Marshal(value))) }
