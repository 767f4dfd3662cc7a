package store_test

import (
	"fmt"
	. "github.com/steptable/steptable/internal/store"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/store/sweep"
)

func (r *planRig) start(starts ...Start) ([]Started, error) {
	return InTx(r.t.Context(), r.Store, pg.Write, func(tx *Tx) ([]Started, error) { return tx.Start(Origin{Version: r.version}, starts...) })
}

// skewedStart is a start as a host makes it whose clock is off.
func skewedStart(key string, skew time.Duration) Start {
	id := NewID()
	millis := fmt.Sprintf("%012x", IDMillis(id)+skew.Milliseconds())
	return Start{ID: millis[:8] + "-" + millis[8:] + IDTail(id), Key: key, Payload: []byte(`{}`)}
}

func TestStartsFromAWrongClockAreFoundByTime(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	// Rows from just outside the range, which make the search trust the ids.
	for _, skew := range []time.Duration{-20 * time.Minute, 20 * time.Minute} {
		outside := skewedStart(skew.String(), skew)
		_, err := r.start(outside)
		r.check(err)
		r.exec(`DELETE FROM {s}.process_step_log`)
		r.exec(r.SQL(fmt.Sprintf(`UPDATE {s}.process_instance SET id = '%s', created_at = {at %d} WHERE business_key = '%s'`, outside.ID, IDMillis(outside.ID)*1000, outside.Key)))
	}
	var want []string
	for _, skew := range []time.Duration{-400 * 24 * time.Hour, -time.Hour, 0, 3 * time.Hour} {
		starts := []Start{skewedStart(fmt.Sprint("b", skew), skew), skewedStart(fmt.Sprint("a", skew), skew)}
		started, err := r.start(starts...)
		r.check(err)
		again, err := r.start(starts[0])
		r.check(err)
		if started[0].ID >= started[1].ID || !again[0].Created || again[0].ID != started[0].ID {
			t.Errorf("off by %v: started %+v, and a repeated try %+v", skew, started, again)
		}
		want = append(want, started[0].ID, started[1].ID)
	}

	now := machine.TimeOf(time.Now())
	found, err := InTx(t.Context(), r.Store, pg.Read, func(tx *Tx) (search.Found, error) {
		return search.Instances(tx, search.Filter{CreatedFrom: now.Add(-5 * time.Minute), CreatedTill: now.Add(5 * time.Minute)}, search.Cursor{}, 100)
	})
	r.check(err)
	if !slices.Equal(slices.Sorted(slices.Values(found.IDs)), slices.Sorted(slices.Values(want))) {
		t.Errorf("found %v, want %v", found.IDs, want)
	}
}

func TestOnlyATakenKeyIsADuplicateStart(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t)
	r.exec(`CREATE UNIQUE INDEX hosts_own ON {s}.process_instance (payload)`)
	_, err := r.start(skewedStart("a", 0))
	r.check(err)

	if _, err := r.start(skewedStart("b", 0)); pg.SQLState(err) != "23505" || !strings.Contains(err.Error(), "hosts_own") {
		t.Errorf("Start = %v", err)
	}
}

func TestSequencesThatFellBehindNameTheirFix(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*Tx) error{
		"a version": func(tx *Tx) error {
			g := &graph.Graph{Process: NewID(), Start: "a", Nodes: []*graph.Node{{ID: "a", Kind: graph.Call, Handler: graph.Ref{Role: graph.RoleCall, Name: "a"}}}}
			if err := g.Seal(); err != nil {
				return err
			}
			_, err := tx.Register(g)
			return err
		},
		"a sweep": func(tx *Tx) error {
			return sweep.RecordSweep(tx, sweep.Run{Job: "patrol", Started: time.Now(), Finished: time.Now(), Report: []byte(`{}`), Repairs: map[string]int{}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newPlanRig(t)
			r.check(Do(t.Context(), r.Store, pg.Write, write))
			_, err := r.start(skewedStart("before", 0))
			r.check(err)
			r.exec(`SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S' AND relnamespace = '{s}'::regnamespace`)

			if started, err := r.start(skewedStart("after", 0)); err != nil || !started[0].Created {
				t.Errorf("Start = %+v, %v", started, err)
			}
			quoted := strings.Split(fmt.Sprint(Do(t.Context(), r.Store, pg.Write, write)), "`")
			if len(quoted) != 3 {
				t.Fatalf("the error gives no statement: %s", quoted)
			}
			r.exec(quoted[1])
			r.exec(`DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM pg_sequences WHERE schemaname = '{s}' AND last_value IS NULL), 'a sequence was left behind'; END $$`)
			r.check(Do(t.Context(), r.Store, pg.Write, write))
		})
	}
}
