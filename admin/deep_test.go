package admin_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
)

func TestDeepPayloadsCostInProportion(t *testing.T) {
	t.Parallel()
	for name, deep := range map[string]string{
		"objects":    strings.Repeat(`{"a":`, 900) + `{"token":"secret-1"}` + strings.Repeat("}", 900),
		"lists":      strings.Repeat(`[`, 900) + `{"token":"secret-1"}` + strings.Repeat("]", 900),
		"a long key": `{"` + strings.Repeat("k", 50_000) + `":[` + strings.Repeat(`{"a":1},`, 2000) + `{"token":"secret-1"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var asked atomic.Int64
			d := newDesk(t, admin.Config{Redact: func(f admin.Field) bool {
				asked.Add(int64(1 + len(f.Path)))
				return f.Name == "token"
			}})
			id := d.place(d.checkout(), "k", `{"n": 1, "deep": `+deep+`}`).ID
			before := string(d.Stored(id).Payload)

			d.get("/instances/" + id).is(http.StatusOK).lacks("secret-")
			var seen struct{ Payload json.RawMessage }
			Must(0, json.Unmarshal([]byte(d.get("/api/instances/"+id+"/payload").is(http.StatusOK).lacks("secret-").body), &seen))
			edited := json.RawMessage(strings.Replace(string(seen.Payload), `"n":1`, `"n":2`, 1))
			d.post("/api/instances/"+id+"/repairs", vars{"action": "edit", "reason": "r", "revision": -1, "payload": edited}).is(http.StatusOK)

			if after := string(d.Stored(id).Payload); after != strings.Replace(before, `"n": 1`, `"n": 2`, 1) {
				t.Errorf("the edit stored %.300s", after)
			}
			if asked.Load() > 100_000 {
				t.Errorf("the hook was given %d bytes of paths", asked.Load())
			}
			d.mount(admin.Config{})
			for _, page := range []string{"", "/edit"} {
				if size := len(d.get("/instances/" + id + page).is(http.StatusOK).body); size > 200_000+20*len(deep) {
					t.Errorf("page %q has %d bytes", page, size)
				}
			}
		})
	}
}
