package admin_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
)

const mixed = `{"big": 12345678901234567890, "card": "secret", "due": "2030-01-31T09:00:00Z", "gift": false, "items": [{"n": 2}], "memo": " a\r\nb ", "none": null, "zip": "01067"}`

func TestAnEditByFieldKeepsTypesAndShowsTheChangeFirst(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{Redact: hideSecrets})
	i := d.place(d.checkout(), "k", mixed)
	b, console := d.browse()
	b.Use(browsertest.Screen{Width: 375, Height: 667})
	b.Visit(console + "instances/" + i.ID)
	b.FitsFingers()
	b.Click("#actions [href$=edit]")
	b.Fill("[name='f/zip']", "01069")
	b.Fill("[name='f/gift']", "true")
	b.Fill("[name='f/items/0/n']", "three")
	b.Click("dialog .primary")
	b.Await("dialog .problem", "must be a number")
	b.InSight("dialog #problem", "dialog .problem", "dialog .primary")
	b.FitsFingers()
	b.Screenshot("edit-problem")

	b.Press("!")
	b.Escape()
	b.Await("body:not(:has(dialog))", "")
	b.Click("#actions [href$=edit]")
	b.Await("dialog[open]", "")
	b.Holds("[name='f/zip']", "01069")
	b.Fill("[name='f/items/0/n']", "1 200,5")
	b.Click("dialog .primary")
	b.Await("#preview", "2 → 1200.5")
	b.Use(browsertest.Screen{Width: 1366, Height: 650})
	b.Screenshot("edit-preview")

	// Another person's edit neither loses this one nor is lost to it.
	d.repair(i.ID, "edit", "f/none", `"theirs"`)
	b.Press("the customer moved\r")
	b.Await("dialog #problem", "has changed since you looked")
	b.Holds("[name='f/none']", "theirs")
	b.Click("[name=show]")
	b.Await("[name=payload]", `"zip": "01069"`)
	b.Click("dialog .primary")
	b.Await("#notice", "The payload was changed")
	want := strings.NewReplacer("01067", "01069", "false", "true", `"n": 2`, `"n": 1200.5`, "null", `"theirs"`).Replace(string(i.Payload))
	if got := string(d.Stored(i.ID).Payload); got != want {
		t.Errorf("stored %s\n  want %s", got, want)
	}
}

func TestAnEditSaysWhatIsWrongBesideItsField(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	i := d.place(d.checkout(), "k", mixed)
	edit := func(fields ...string) reply {
		return d.submit("/instances/"+i.ID+"/edit", append([]string{"revision", revision(i), "reason", "r"}, fields...)...)
	}
	for typed, advice := range map[string]string{
		"{\"a\": \"b\r\n}": "no closing", "{\n“a”: 1}": "line 2: use straight double quotes", `{"a": 1,}`: "remove the comma",
		`{"a": 1`: "ends too early", `{"a": 1 "b": 2}`: "comma or a colon is missing", `{"a": York}`: "“York}” does not belong", `{"a": "C:\x"}`: "backslash",
	} {
		edit("payload", typed).is(400, advice, `aria-describedby="problem-payload"`).lacks("invalid character")
	}
	edit("f/due", "tomorrow").is(400, "Due must be a time", `value="tomorrow"`)
	edit("f/memo", " a\r\nb ").is(400, "Nothing has been changed")
	edit("f/zip", "1", "reviewed", "another change").is(200, "What will change")
	edit("f/zip", "1", "reason", strings.Repeat("я", 1001)).is(400, "has 1001 characters", `aria-describedby="problem-reason"`)
	edit("f/zip", "1", "reason", strings.Repeat("я", 1000)).redirected()
}

func TestTypingOutlivesAnOutage(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	id := d.place(d.checkout(), "k", `{}`).ID
	closed := pgtest.Open(t)
	Must(0, closed.Close())
	broken := &desk{Rig: OnSchema(t, nil, d.Schema), role: admin.RoleAdmin}
	broken.Engine = d.engineOn(closed)
	broken.mount(admin.Config{})
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			broken.mounted.ServeHTTP(w, r)
		} else {
			d.mounted.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	b := browsertest.Open(t)
	b.Visit(server.URL + prefix + "/instances/" + id)
	b.Click("#actions [href$=pause]")
	b.Await("dialog[open]", "Reason")
	down.Store(true)
	b.Press("ticket 7\r")
	b.Await("dialog #problem", "perhaps with the database")
	b.Holds("dialog [name=reason]", "ticket 7")
	down.Store(false)

	b.Visit(server.URL + prefix + "/instances/" + id + "/pause")
	down.Store(true)
	b.Press("ticket 8\r")
	b.Await("#unsent", "ticket 8")
	b.Screenshot("unsent")
	down.Store(false)
	b.Click("#unsent .primary")
	b.Await("#timeline", "ticket 8")
}

func TestACheckedFileCanBeDeployed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	path := filepath.Join(t.TempDir(), "greet.json")
	Must(0, os.WriteFile(path, []byte(goodFile), 0o600))
	b, console := d.browse()
	b.Visit(console + "deploy")
	b.Upload("[name=file]", path)
	b.Click("[name=check]")
	b.Await("#kept", "greet.json")
	b.Click("[name=deploy]")
	b.Await(".banner", "greet v1 is deployed")
}

func TestTypingOutlivesASession(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	i := d.place(d.checkout(), "k", `{}`)
	path := "/instances/" + i.ID + "/pause"
	d.mount(admin.Config{Authorize: func(*http.Request) (admin.Actor, error) { return admin.Actor{}, errors.New("the session has run out") }})
	again := d.submit(path, "revision", revision(i), "reason", "<b x>").is(401, "&lt;b x&gt;</bdi>").hidden()
	d.send("POST", path, strings.NewReader("reason=theirs"), "Content-Type", "application/x-www-form-urlencoded", "Sec-Fetch-Site", "cross-site").is(403).lacks("theirs")
	d.mount(admin.Config{})
	d.get(d.submit(path, again...).redirected()).is(200, "You paused it")
}
