package shards_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps"
)

// Stored instances are found by these numbers, so no release may change them.
func TestIndexIsFixed(t *testing.T) {
	key, tenant := shards.Layout{By: shards.Key, Count: 256}, shards.Layout{By: shards.Tenant, Count: 256}
	// Each is the eighth byte of a SHA-256 sum: of "abc", and of "".
	Equal(t, "indexes", []int{key.Index("acme", "abc"), key.Index("", "ABC"), tenant.Index("abc", "1"), tenant.Index("", "1")}, []int{0xea, 0xea, 0xea, 0x14})
}

func TestDerivedKeysStayWithTheirRoot(t *testing.T) {
	layout := shards.Layout{By: shards.Key, Count: 256}
	const child = "~0123456789abcdef-3-12"
	for n := 1; n <= 255; n++ {
		for _, tail := range []string{"", "é", "~", "@2030-01-0", child, child[:9]} {
			root := text.Cut(strings.Repeat("k", n)+tail, 255)
			for _, derived := range []string{text.Cut(root, 200) + child, text.Cut(root, 200) + "@2030-01-31T02:00:00Z"} {
				Equal(t, derived, layout.Index("", derived), layout.Index("", root))
			}
		}
	}
}

func TestKeysSpreadEvenly(t *testing.T) {
	counts := make([]int, byKey.Count)
	for i := range 4000 {
		counts[byKey.Index("", fmt.Sprint("order~", i))]++
	}
	for _, n := range counts {
		if n < 900 || n > 1100 {
			t.Fatalf("4,000 keys went %v", counts)
		}
	}
}

func TestBadLayoutsAreRefused(t *testing.T) {
	for _, layout := range []shards.Layout{{Count: 4}, {By: shards.Key}, {By: shards.Key, Count: 1}, {By: "id", Count: 4}, {By: shards.Tenant, Count: 257}} {
		ErrorIs(t, ErrOf(orchestrator.New(pgtest.Open(t), orchestrator.Config{Shards: layout})), orchestrator.ErrInvalid, "from 2 to 256")
	}
	ErrorIs(t, ErrOf(byKey.Schemas(strings.Repeat("s", 60))), orchestrator.ErrInvalid, "63 characters")
}

func TestAChangedLayoutIsRefused(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	r := newRig(t, byKey, orchestrator.Config{})
	Must(Define(r, awaitPayment()).Start(ctx, "1", order{}))
	Equal(t, "installed", Must(migrations.Layout(ctx, r.DB, r.Schema)), byKey)
	for _, other := range []shards.Layout{{}, byTenant, {By: shards.Key, Count: 8}, {By: shards.Key, Count: 2}} {
		ErrorIs(t, migrations.Up(ctx, r.DB, migrations.Config{Schema: r.Schema, Shards: other}), orchestrator.ErrInvalid, "installed as key:4")
		engine := Must(orchestrator.New(r.DB, orchestrator.Config{Schema: r.Schema, Shards: other, Logger: slog.New(slog.DiscardHandler)}))
		ErrorIs(t, ErrOf(orchestrator.Open[order](engine, "p").Start(ctx, "1", order{})), orchestrator.ErrSchema)
		ErrorIs(t, ErrOf(orchestrator.Register(ctx, engine, steps.Define("p", awaitPayment()))), orchestrator.ErrSchema)
		ErrorIs(t, engine.Run(ctx), orchestrator.ErrSchema)
	}
	single := NewRig(t, orchestrator.Config{})
	ErrorIs(t, migrations.Up(ctx, single.DB, migrations.Config{Schema: single.Schema, Shards: byKey}), orchestrator.ErrInvalid, "installed as one schema", "another Schema")
}

func TestAnotherToolCanInstallThem(t *testing.T) {
	t.Parallel()
	db := pgtest.Open(t)
	r := OnSchema(t, db, pgtest.Schema(t, db))
	for _, file := range Must(migrations.SQL(migrations.Config{Schema: r.Schema, Shards: byKey})) {
		Equal(t, "headers of "+file.Name, strings.Count(file.SQL, "+goose Up"), 1)
		r.Exec(file.SQL)
	}
	Must(Define(r.Replica(orchestrator.Config{Shards: byKey}), awaitPayment()).StartMany(t.Context(), spread(40)))
	_, total := perSchema(r, byKey, "process_instance")
	Equal(t, "instances", total, 40)
}
