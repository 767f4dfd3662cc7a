package admin_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
)

const sensitive = `{"big": 12345678901234567890, "card": {"number": "secret-1"}, "items": [{"sku": "a", "pin": "secret-2"}, {"sku": "b", "pin": "secret-3"}]}`

func hideSecrets(f admin.Field) bool {
	return f.Process == "checkout" && (f.Name == "card" || f.Name == "token" || f.Path == "items.pin")
}

func TestRedactedFieldsShowNowhere(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{Redact: hideSecrets})
	p := d.checkout()
	id := d.place(p, "order-1", sensitive).ID
	Must(0, p.Signal(t.Context(), "order-1", pickedUp.With("m", vars{"token": "secret-4"})))
	Must(0, p.SetSchedule(t.Context(), orchestrator.Schedule[vars]{Name: "s", Cron: "@yearly", Payload: vars{"token": "secret-5"}}))
	Must(d.Repair(t.Context(), id, orchestrator.Repair{
		Action: "edit", Actor: "bo", Reason: "r", Revision: orchestrator.AnyRevision, Patch: []byte(`{"card": {"number": "secret-6", "secret-key": 1}, "items": []}`),
	}))
	replies := d.crawl()
	for _, path := range []string{"", "/history", "/payload", "/payload?after=1"} {
		replies = append(replies, d.get("/api/instances/"+id+path).is(200, "[redacted]"))
	}
	replies = append(replies, d.get("/api/audit").is(200, "[redacted]"), d.get("/api/schedules").is(200, "[redacted]"), d.get("/api/instances").is(200),
		d.post("/api/instances/"+id+"/repairs", vars{"action": "pause", "reason": "r", "revision": -1}).is(200, "[redacted]"))
	for _, r := range replies {
		r.lacks("secret-")
	}

	for _, query := range []string{"field=token", "process=checkout&field=card.number", "process=checkout&field=items.-1.pin", "process=checkout&field=items&value=[]"} {
		d.get("/api/instances?" + query).is(400)
		d.get("/api/instances/count?" + query).is(400)
		d.get("/bulk?" + query).is(400)
	}
	guess := vars{"process": "checkout", "payload_field": "token", "payload_value": "x"}
	d.post("/api/repairs", vars{"filter": guess, "repair": vars{"action": "retry", "reason": "r"}}).is(400, "hidden")
	d.post("/api/migrations", vars{"filter": guess, "dry_run": true}).is(400, "hidden")
	d.get("/api/instances?process=checkout&field=big&value=12345678901234567890").is(200, id)
}

func TestAnEditKeepsRedactedValues(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{Redact: hideSecrets})
	id := d.place(d.checkout(), "order-1", sensitive).ID
	original := string(d.Stored(id).Payload)
	var seen struct{ Payload json.RawMessage }
	Must(0, json.Unmarshal([]byte(d.get("/api/instances/"+id+"/payload").is(200).body), &seen))
	edit := func(field, document string) reply {
		return d.post("/api/instances/"+id+"/repairs", vars{"action": "edit", "reason": "r", "revision": -1, field: json.RawMessage(document)})
	}
	replacing := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(string(seen.Payload)) }

	edit("payload", replacing(`"card":"[redacted]"`, `"card":"guess"`)).is(400, "hidden")
	edit("payload", replacing(`"card":"[redacted]",`, ``)).is(400, "hidden")
	edit("payload", replacing(`"card":`, `"copy":"[redacted]","card":`)).is(400, "cannot be stored")
	edit("payload", replacing(`"a"`, `"b"`, `"b"`, `"a"`)).is(400, "one item at a time")
	edit("payload", replacing(`{"pin":"[redacted]","sku":"a"},`, ``)).is(400, "one item at a time")
	for _, patch := range []string{`{"token": "[redacted]"}`, `{"card": {"number": "x"}}`, `{"token": null}`, `{"items": null}`, `{"note": ["[redacted]"]}`} {
		edit("patch", patch).is(400)
	}
	bulk := vars{"action": "edit", "reason": "r", "patch": vars{"token": "[redacted]"}}
	d.post("/api/repairs", vars{"filter": vars{"process": "checkout"}, "repair": bulk}).is(400)
	d.post("/api/repairs", vars{"filter": vars{"live": true}, "repair": bulk}).is(400)
	if got := string(d.Stored(id).Payload); got != original {
		t.Fatalf("refused edits stored %s", got)
	}

	edit("payload", replacing(`"b"`, `"c"`)).is(200)
	edit("patch", `{"big": 12345678901234567891}`).is(200)
	if got, want := string(d.Stored(id).Payload), strings.NewReplacer(`"b"`, `"c"`, "7890,", "7891,").Replace(original); got != want {
		t.Errorf("stored %s\n  want %s", got, want)
	}
}
