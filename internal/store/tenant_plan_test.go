package store_test

import (
	"testing"
	"time"

	"github.com/steptable/steptable/internal/machine"
	. "github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/tenant"
)

func TestATenantsReadsAndClaimsDoNotPassOverABacklog(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	r.exec(`ALTER TABLE {s}.process_instance SET (autovacuum_enabled = false)`)
	add := func(name, due string, n int) {
		r.exec(`
			INSERT INTO {s}.process_instance (id, created_at, updated_at, process, process_version, generation, priority, business_key, tenant,
				state_format, current_step, status, next_attempt_at, state, payload)
			SELECT gen_random_uuid(), now(), now(), 'p', 1, 1, 0, n || coalesce(chr(31) || nullif($1, ''), ''), nullif($1, ''), 2, 'a', 'RUNNING',
				now() - $2::interval, '{"runs": 1}', '{}' FROM generate_series(1, $3::int) n`, name, due, n)
	}
	add("", "1 hour", 100)
	r.exec(`ANALYZE {s}.process_instance`)
	add("big", "1 day", 30_000)
	add("small", "1 second", 20)

	for _, when := range []string{"with statistics from before tenants", "with fresh statistics"} {
		cheap := func(what string, plans []planNode) {
			t.Helper()
			for _, plan := range plans {
				if buffers := plan.Hit + plan.Read; buffers > 200 {
					t.Errorf("%s, %s touches %d buffers", when, what, buffers)
				}
			}
		}
		due, plans := explain(r, func(tx *Tx) (map[Lane]machine.Time, error) {
			due, _, err := tx.PollTenants(Lane{})
			return due, err
		})
		cheap("a poll", plans)
		lane := Lane{VersionID: r.version.VersionID, Tenant: "small"}
		claimed, plans := explain(r, func(tx *Tx) ([]*Claimed, error) {
			return tx.Claim(time.Minute, Quota{Lane: lane, From: due[lane], N: 2})
		})
		if cheap("a claim", plans); len(due) != 2 || len(claimed) != 2 || claimed[0].ForTenant != "small" {
			t.Fatalf("due %v, claimed %v", due, claimed)
		}

		r.scope = tenant.Scope{Tenants: []string{"big"}}
		record, plans := explain(r, func(tx *Tx) (Record, error) { return tx.Latest("p", tenant.Key("big", "29000")) })
		cheap("a confined read by key", plans)
		_, plans = explain(r, func(tx *Tx) (*Instance, error) { return tx.Load(record.ID) })
		cheap("a confined read by id", plans)
		_, plans = explain(r, func(tx *Tx) ([]Record, error) { return tx.Find("29000") })
		cheap("a confined find", plans)
		_, plans = explain(r, func(tx *Tx) ([]Child, error) { return tx.Children(record.ID, 1, 0, 10) })
		cheap("a confined read of children", plans)
		r.scope = tenant.Scope{Tenants: []string{"small"}}
		_, plans = explain(r, func(tx *Tx) ([]search.StatusTotal, error) { return search.LiveTotals(tx, 10_000) })
		cheap("a small tenant's count", plans)
		r.scope = tenant.Scope{}
		r.exec(`ANALYZE {s}.process_instance`)
	}
}
