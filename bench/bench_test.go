package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var tiny = options{instances: 12, idleRows: 100, timeout: time.Minute}

func TestEveryEngineDoesAllItsWork(t *testing.T) {
	pairings, err := choose("all", "all")
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range pairings {
		t.Run(p.entrant.name+"/"+p.workload.name, func(t *testing.T) {
			r, err := measure(t.Context(), pgtest.URL(t), p.entrant, p.workload, tiny)
			if err != nil || headline(r) <= 0 || r.WALBytesEach <= 0 {
				t.Errorf("measure = %+v, %v", r, err)
			}
		})
	}
}

// forgetful loses the record of one step.
type forgetful struct{ *floor }

func (f forgetful) count(ctx context.Context) (stored, finished, steps int, err error) {
	if _, err := f.db.ExecContext(ctx, f.trial.sql("DELETE FROM {schema}.log WHERE instance_id = 3 AND step = 2")); err != nil {
		return 0, 0, 0, err
	}
	return f.floor.count(ctx)
}

func TestMissingWorkFailsTheMeasurement(t *testing.T) {
	open := func(ctx context.Context, trial *trial) (engine, error) {
		e, err := openFloor(ctx, trial)
		if err != nil {
			return nil, err
		}
		return forgetful{e.(*floor)}, nil
	}
	_, err := measure(t.Context(), pgtest.URL(t), entrant{open: open}, drain, tiny)
	if want := "counted 59 steps on record, want 60"; err == nil || err.Error() != want {
		t.Errorf("measure = %v, want %q", err, want)
	}
}

func TestReportGivesMediansAndRatios(t *testing.T) {
	slow, fast, own := entrant{name: "slow", peer: true}, entrant{name: "fast", peer: true}, entrant{name: "own"}
	var out strings.Builder
	err := report(&out, []series{
		{pairing{slow, drain}, []result{{PerSecond: 50}}},
		{pairing{fast, drain}, []result{{PerSecond: 900}, {PerSecond: 80}, {PerSecond: 100}}},
		{pairing{own, drain}, []result{{PerSecond: 500}, {PerSecond: 700}}},
		{pairing{own, idleDrain}, []result{{PerSecond: 300}}},
		{pairing{slow, latency}, []result{{P50Millis: 20}}},
		{pairing{fast, latency}, []result{{P50Millis: 8}}},
		{pairing{own, latency}, []result{{P50Millis: 4}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"drain fast 100 steps/s 80-900 1.00x -",
		"drain own 600 steps/s 500-700 6.00x -",
		"idledrain own 300 steps/s 300-300 3.00x 0.50x",
		"latency own 4.00 ms p50 4.00-4.00 2.00x -",
		"not the figures of durable steps",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestUnknownNamesAreRefusedWithTheChoices(t *testing.T) {
	_, err := choose("rivr", "drain")
	if err == nil || !strings.Contains(err.Error(), `"rivr"`) || !strings.Contains(err.Error(), "river") {
		t.Errorf("choose = %v", err)
	}
}
