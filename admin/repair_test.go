package admin_test

import (
	"net/http"
	"testing"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
)

func TestARepeatedSignalHasOneAnswer(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	waiting := d.place(p, "k", `{"funds": 1}`)
	send := func(id string, revision int64) reply {
		return d.post("/api/instances/"+waiting.ID+"/repairs",
			vars{"action": "signal", "signal": "picked up", "body": vars{}, "message_id": id, "reason": "r", "revision": revision})
	}
	send("1", waiting.Revision).is(http.StatusOK)
	send("1", waiting.Revision).is(http.StatusOK)
	send("2", waiting.Revision).is(http.StatusConflict)
	ended := Must(p.Drive(t.Context(), "k"))

	Must(0, p.Signal(t.Context(), "k", pickedUp.With("1", vars{})))
	for _, revision := range []int64{waiting.Revision, ended.Revision, orchestrator.AnyRevision} {
		send("1", revision).is(http.StatusOK, "DONE")
		send("2", revision).is(http.StatusConflict)
	}
	if revision := d.Stored(waiting.ID).Revision; revision != ended.Revision {
		t.Errorf("a duplicate moved it from revision %d to %d", ended.Revision, revision)
	}
}
