package orchestratortest_test

import (
	"context"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

// wantPromises compares a key's promises with "name STATUS hours, ...", where hours is how long the work took.
func wantPromises(t *testing.T, kit *orchestratortest.Kit, key, want string) {
	t.Helper()
	tx, err := openDB(t).BeginTx(t.Context(), nil)
	noError(t, err)
	defer tx.Rollback()
	var got string
	noError(t, tx.QueryRowContext(t.Context(), `
		SELECT coalesce(string_agg(concat_ws(' ', name, p.status, (extract(epoch FROM ended_at - started_at) / 3600)::int), ', ' ORDER BY generation, run, name), '')
		FROM `+kit.Schema()+`.process_promise p JOIN `+kit.Schema()+`.process_instance i ON i.id = instance_id WHERE business_key = $1`, key).Scan(&got))
	if got != want {
		t.Errorf("the promises of %s:\n got %s\nwant %s", key, got, want)
	}
}

func TestPromises(t *testing.T) {
	kit := parallelKit(t)
	refuse := steps.Call("voucher", func(context.Context, *parcel) error { return steps.Reject("none left") })
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Scope("warehouse", awaitPacked("pack")).Promise("packed", 4*time.Hour, did("chase"), steps.Sleep[parcel]("call", 10*time.Hour), refuse),
		did("ship"), awaitPacked("deliver"), steps.End[parcel]("delivered")).Promise("delivered", 48*time.Hour))
	next := func(key string) { p.Signal(key, packed.With("", struct{}{})) }
	for _, key := range []string{"quick", "slow", "cancelled", "lost"} {
		p.Start(key, parcel{})
	}
	wantPromises(t, kit, "quick", "delivered OPEN, packed OPEN")
	kit.Advance(2 * time.Hour)
	next("quick")
	p.Cancel("cancelled", "")
	kit.Advance(3 * time.Hour)
	wantPromises(t, kit, "slow", "delivered OPEN, packed MISSED")
	next("quick")
	next("slow")
	wantDone(t, p.Get("slow"), "chase", "ship")
	kit.Advance(50 * time.Hour)
	next("slow")
	p.Cancel("lost", "")

	p.WantStatus("slow", orchestrator.StatusDone)
	p.WantPath("slow", "warehouse: MISSED", "chase", "pack: packed", "ship", "call: timer", "voucher: REJECTED", "chase: COMPENSATED", "(process): MISSED", "deliver: packed")
	wantPromises(t, kit, "quick", "delivered KEPT 5, packed KEPT 2")
	wantPromises(t, kit, "slow", "delivered MISSED 55, packed MISSED 5")
	wantPromises(t, kit, "cancelled", "delivered DROPPED 2, packed DROPPED 2")
	wantPromises(t, kit, "lost", "delivered MISSED 55, packed MISSED 55")
}

func TestAnOutageCountsAgainstAPromiseOnlyIfWorkWaited(t *testing.T) {
	kit := parallelKit(t)
	waits := orchestratortest.Register(kit, steps.Define("waits", awaitPacked("pack")).Promise("soon", 2*time.Hour, did("chase")))
	works := orchestratortest.Register(kit, steps.Define("works", did("pack")).Promise("soon", 2*time.Hour))
	waits.Start("waits", parcel{})
	kit.Outage(time.Hour)
	noError(t, waits.Handle().Signal(t.Context(), "waits", packed.With("", struct{}{})))
	noError(t, second(works.Handle().Start(t.Context(), "works", parcel{})))
	kit.Outage(5 * time.Hour)
	kit.Settle()
	wantDone(t, waits.WantStatus("waits", orchestrator.StatusDone))
	wantPromises(t, kit, "waits", "soon KEPT 1")
	wantPromises(t, kit, "works", "soon MISSED 5")
}

func TestPromisesThroughMigrationAndHandOver(t *testing.T) {
	kit := parallelKit(t)
	plain := steps.Define("p", awaitPacked("pack"), steps.HandOver("again", steps.Named[parcel]("p"), func(p *parcel) parcel { return *p }))
	p := orchestratortest.Register(kit, plain)
	p.Start("k", parcel{})
	kit.Advance(9 * time.Hour)
	deploy := func(d steps.Definition[parcel]) {
		kit.Deploy()
		p = orchestratortest.Register(kit, d)
		migrateAll(t, kit)
		kit.Advance(time.Hour)
	}
	deploy(plain.Promise("a", 5*time.Hour).Promise("b", 5*time.Hour))
	deploy(plain.Promise("a", time.Minute))
	p.Signal("k", packed.With("", struct{}{}))
	wantPromises(t, kit, "k", "a KEPT 2, b DROPPED 1, a OPEN")
}
