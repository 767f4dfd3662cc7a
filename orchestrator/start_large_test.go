package orchestrator_test

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// bulky encodes to nearly a megabyte, and calls its probe as it does.
type bulky struct{ probe func() }

func (b bulky) MarshalJSON() ([]byte, error) {
	if b.probe != nil {
		b.probe()
	}
	return []byte(`"` + strings.Repeat("x", 1_000_000) + `"`), nil
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// It is not parallel, because it measures the heap.
func TestStartManyHoldsFewPayloadsAtOnce(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	Define(r, steps.Call("a", Nothing[order]))
	p := orchestrator.Open[bulky](r.Engine, "p")
	before, peak := liveHeap(), int64(0)
	requests := make([]orchestrator.Request[bulky], 120)
	for i := range requests {
		requests[i].BusinessKey = strconv.Itoa(i)
		if i%10 == 9 {
			requests[i].Payload.probe = func() { peak = max(peak, liveHeap()-before) }
		}
	}

	tx := r.Begin()
	_, err := p.WithTx(tx).StartMany(t.Context(), append(requests[:30:30], orchestrator.Request[bulky]{}))
	Check(t, tx.Commit())
	if n := Value[int](r, `SELECT count(*) FROM {s}.process_instance`); !errors.Is(err, orchestrator.ErrInvalid) || n != 0 {
		t.Fatalf("with a bad last request: %v, and %d instances", err, n)
	}

	started := Must(p.StartMany(t.Context(), requests))
	if peak > 60<<20 {
		t.Errorf("it held %d MB", peak>>20)
	}
	if n := Value[int](r, `SELECT count(*) FROM {s}.process_instance WHERE length(payload #>> '{}') = 1000000`); n != len(requests) {
		t.Errorf("%d payloads were stored", n)
	}
	if key := Must(r.Get(t.Context(), started[99].ID)).BusinessKey; key != "99" || !started[99].Created {
		t.Errorf("request 99 was answered with %q, %+v", key, started[99])
	}
}
