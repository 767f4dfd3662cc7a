package orchestrator_test

import (
	"crypto/rand"
	"strconv"
	"strings"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestAPageOfEventsIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	Must(r.Subscribe(t.Context(), "s"))
	p := Define(r, steps.Call("a", Nothing[order]))
	const instances = 50
	for i := range instances {
		Must(p.Start(t.Context(), strconv.Itoa(i), order{Note: strings.Repeat(rand.Text(), 38_000)}))
	}

	seen := 0
	for after := store.FirstID; seen < instances; {
		page := Must(store.InTx(t.Context(), sealed.Open(r.Engine).Store, pg.Write, func(tx *store.Tx) ([]store.Event, error) {
			return tx.Events("s", after, Must(tx.LastQueued("s")), 200)
		}))
		if len(page) == 0 || len(page) > 35 {
			t.Fatalf("a page has %d events of a megabyte, after %d", len(page), seen)
		}
		seen, after = seen+len(page), page[len(page)-1].InstanceID
	}
}
