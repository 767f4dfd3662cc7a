package orchestrator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

type listFilter = orchestrator.Filter

// listKeys pages through a list.
func (r *rig) listKeys(filter listFilter, limit int) (keys []string) {
	r.T.Helper()
	for after := ""; ; {
		page, err := r.List(r.T.Context(), filter, after, limit)
		Check(r.T, err)
		for _, instance := range page.Instances {
			keys = append(keys, instance.BusinessKey)
		}
		if after = page.Next; after == "" {
			return keys
		}
	}
}

// listFill inserts n instances, 2.5 seconds apart. One in ten waits, one in a
// hundred is parked, and the first tenth are children of the first.
func (r *rig) listFill(n int) (parentID string) {
	r.Exec(`
		INSERT INTO {s}.process_instance (id, created_at, updated_at, finished_at, process, process_version, generation, priority, state_format,
			business_key, parent_id, parent_run, parent_item, status, current_step, last_error, state, payload)
		SELECT rpad(lpad(to_hex(1700000000000 + n * 2500), 12, '0'), 32, '0')::uuid, at, at, CASE WHEN n % 10 <> 0 THEN at END, 'p' || n % 3, 1 + n % 7, 1, 0, 1,
			'Order-' || n, CASE WHEN n > 1 AND n <= $1 / 10 THEN rpad(lpad(to_hex(1700000002500), 12, '0'), 32, '0')::uuid END, 1, n,
			CASE WHEN n % 100 = 0 THEN 'FAILED' WHEN n % 10 = 0 THEN 'WAITING' ELSE 'DONE' END,
			CASE WHEN n % 10 = 0 THEN 'charge' ELSE '' END, CASE WHEN n % 100 = 0 THEN 'timeout ' || n % 3 END, '{}', jsonb_build_object('n', n)
		FROM generate_series(1, $1::bigint) n, LATERAL (SELECT to_timestamp(1700000000 + n * 2.5) AS at) t`, n)
	r.Exec(`ANALYZE {s}.process_instance`)
	return Value[string](r, `SELECT id FROM {s}.process_instance WHERE business_key = 'Order-1'`)
}

func listTime(n int) time.Time { return time.UnixMilli(1700000000000 + int64(n)*2500) }

func TestListAgreesWithPlainSQLAtEveryPageSize(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	parent := r.listFill(1000)
	const newest = ` ORDER BY id DESC`
	for where, filter := range map[string]listFilter{
		`business_key = 'Order-7'`:                                       {Key: "\u00a0 oRDER-7\u200b\r\n"},
		`business_key LIKE 'Order-1%' ORDER BY business_key COLLATE "C"`: {KeyPrefix: " order-1"},
		`false`:                             {KeyPrefix: "order_%"},
		`parent_id IS NOT NULL ORDER BY id`: {ParentID: parent},
		`finished_at IS NULL` + newest:      {Live: true},
		`status IN ('FAILED', 'DONE') AND process = 'p1' AND process_version = 2` + newest: {Statuses: []orchestrator.Status{"FAILED", "DONE"}, Process: "p1", Version: 2},
		`current_step = 'charge' AND process = 'p2' AND process_version = 3` + newest:      {Step: "charge", Process: "p2", Version: 3},
		`last_error = 'timeout 1'` + newest:                                                {LastError: "timeout 1"},
		`payload ->> 'n' = '3'`:                                                            {PayloadField: "n", PayloadValue: "3"},
		`parent_item BETWEEN 480 AND 499` + newest:                                         {CreatedFrom: listTime(480), CreatedBefore: listTime(500)},
		`status = 'DONE' AND finished_at IS NULL`:                                          {Statuses: []orchestrator.Status{"DONE"}, Live: true},
	} {
		want := strings.Fields(Value[string](r, `SELECT array_to_string(ARRAY(SELECT business_key FROM {s}.process_instance WHERE `+where+`), ' ')`))
		for _, limit := range []int{1 + len(want)/7, max(1, len(want)), 1000} {
			if got := r.listKeys(filter, limit); !slices.Equal(got, want) {
				t.Errorf("%s, %d a page:\n got %v\nwant %v", where, limit, got, want)
			}
		}
		if count := Must(r.Count(t.Context(), filter)); count != (orchestrator.Count{N: len(want)}) {
			t.Errorf("%s: count %+v, want %d", where, count, len(want))
		}
	}
	r.Exec(`UPDATE {s}.process_instance SET created_at = (created_at AT TIME ZONE 'UTC' - interval '1 day') AT TIME ZONE 'UTC'`)
	if got := r.listKeys(listFilter{CreatedBefore: listTime(500)}, 1000); len(got) != 1000 {
		t.Errorf("with ids that disagree with the clock, found %d", len(got))
	}
}

func TestListRefusesBadInputAndCountStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	parent := r.listFill(10_001)
	if count := Must(r.Count(t.Context(), listFilter{})); !count.AtLeast || count.N > 10_000 {
		t.Errorf("count = %+v", count)
	}
	for _, filter := range []listFilter{
		{Key: " "}, {Key: "a\x00"}, {KeyPrefix: strings.Repeat("k", 300)}, {Statuses: []orchestrator.Status{"STUCK"}},
		{ParentID: "order-1"}, {PayloadValue: "x"}, {LastError: "\xff"},
	} {
		if _, err := r.List(t.Context(), filter, "", 0); !errors.Is(err, orchestrator.ErrInvalid) {
			t.Errorf("%+v: %v", filter, err)
		}
	}
	for _, cursor := range []string{"nonsense", Must(r.List(t.Context(), listFilter{KeyPrefix: "o"}, "", 1)).Next} {
		if _, err := r.List(t.Context(), listFilter{ParentID: parent}, cursor, 0); !errors.Is(err, orchestrator.ErrInvalid) {
			t.Errorf("cursor %q: %v", cursor, err)
		}
	}
}

func TestRepairAllTakesWhatStillMatchesAndWaitsForLockedRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("count", increment))
	requests := make([]orchestrator.Request[order], 130)
	for i := range requests {
		requests[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint(i), Payload: order{Note: "in"}}
	}
	started := Must(p.StartMany(t.Context(), requests))
	r.repair(started[1].ID, repair{Action: "pause"})
	r.repair(started[2].ID, repair{Action: "terminate"})
	holder := r.Begin()
	Must(holder.ExecContext(t.Context(), r.SQL(`UPDATE {s}.process_instance SET payload = '{}' WHERE id = $1`), started[129].ID))
	go func() { // once the first batch has passed over the locked row
		for t.Context().Err() == nil {
			if count, _ := r.Count(t.Context(), listFilter{Statuses: []orchestrator.Status{"PAUSED"}}); count.N > 1 {
				break
			}
		}
		_ = holder.Commit() // a failure shows in the refusals
	}()

	refusals := map[string]error{}
	pause := repair{Action: "pause", Actor: "ana", Reason: "outage"}
	tally := Must(r.RepairAll(t.Context(), listFilter{PayloadField: "note", PayloadValue: "in"}, pause, func(i orchestrator.Instance, refusal error) {
		refusals[i.BusinessKey] = refusal
	}))
	if tally != (orchestrator.Tally{Changed: 127, Refused: 2}) || !errors.Is(refusals["1"], orchestrator.ErrRefused) || !errors.Is(refusals["129"], orchestrator.ErrChanged) {
		t.Errorf("%+v; %v; %v", tally, refusals["1"], refusals["129"])
	}
	if _, err := r.RepairAll(t.Context(), listFilter{}, pause, nil); !errors.Is(err, orchestrator.ErrInvalid) {
		t.Errorf("empty filter: %v", err)
	}
}

// BenchmarkListAMillion times a page of 50 and its count, as the console asks for them.
func BenchmarkListAMillion(b *testing.B) {
	r := newRig(b, orchestrator.Config{})
	parent := r.listFill(1_000_000)
	Must(r.DB.ExecContext(b.Context(), r.SQL(`VACUUM {s}.process_instance`)))
	for _, c := range []struct {
		name   string
		filter listFilter
	}{
		{"all", listFilter{}}, {"key", listFilter{Key: "order-500000"}}, {"prefix", listFilter{KeyPrefix: "order-5"}},
		{"live", listFilter{Live: true}}, {"status", listFilter{Statuses: []orchestrator.Status{"FAILED"}}},
		{"error", listFilter{Statuses: []orchestrator.Status{"FAILED"}, Process: "p1", Step: "charge", LastError: "timeout 1"}},
		{"process", listFilter{Process: "p1"}}, {"parent", listFilter{ParentID: parent}},
		{"time", listFilter{CreatedFrom: listTime(300_000), CreatedBefore: listTime(301_000)}},
		{"payload", listFilter{PayloadField: "n", PayloadValue: "1"}},
	} {
		b.Run(c.name+"/list", func(b *testing.B) {
			for b.Loop() {
				Must(r.List(b.Context(), c.filter, "", 0))
			}
		})
		b.Run(c.name+"/count", func(b *testing.B) {
			for b.Loop() {
				Must(r.Count(b.Context(), c.filter))
			}
		})
	}
	b.Run("payload/to the end", func(b *testing.B) {
		for b.Loop() {
			if keys := r.listKeys(listFilter{PayloadField: "n", PayloadValue: "1"}, 0); !slices.Equal(keys, []string{"Order-1"}) {
				b.Fatalf("found %v", keys)
			}
		}
	})
}
