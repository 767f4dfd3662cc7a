package main

import (
	"context"
	"net"
	"testing"

	"github.com/steptable/steptable/internal/dev/browsertest"
	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// serve returns the console's address once the tour's orders are stuck.
func serve(t *testing.T) string {
	db := pgtest.Open(t)
	schema := pgtest.Schema(t, db)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	pool, ready, stopped := pgtest.Open(t), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		if err := run(ctx, pool, schema, listener, func() { close(ready) }); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-stopped
	})
	select {
	case <-ready:
	case <-stopped:
		t.FailNow()
	}
	return "http://" + listener.Addr().String() + "/console/"
}

// TestTour does in a browser what the program tells its user to do.
func TestTour(t *testing.T) {
	console := serve(t)
	b := browsertest.Open(t)
	b.Use(browsertest.Screen{Width: 1280})
	find := func(typed, explanation string) {
		t.Helper()
		b.Shortcut("/")
		b.Press(typed + "\r")
		b.Await("#why", explanation)
	}
	repair := func(link, notice string, fill func()) {
		t.Helper()
		b.Click(link)
		b.Await("dialog[open]", "")
		if fill != nil {
			fill()
		}
		b.Press("the customer phoned\r")
		b.Await(".banner", notice)
	}

	b.Visit(console)
	b.Await("#parked", "gateway timeout")
	b.Screenshot("overview")

	find(" 1042 ", "“charge card” failed 4 times: gateway timeout.")
	b.Screenshot("console")
	repair(`#actions [href$="/retry"]`, "You retried it.", func() { b.Screenshot("dialog") })
	b.Await("#why", "Finished")
	b.Await("#timeline", "by support")

	find("1047", "the address has no postcode")
	repair(`#actions [href$="/edit"]`, "The payload was changed.", func() {
		b.Holds("dialog :disabled", "Hidden from you")
		b.Fill("[name='f/address/postcode']", "HU1 2AA")
		b.Click("dialog .primary")
		b.Await("#preview", "HU1 2AA")
		b.Screenshot("edit")
	})
	repair(`#actions [href$="/retry"]`, "You retried it.", nil)
	b.Await("#why", "Finished")

	find("1048", "Waiting for signal “picked up”")
	repair(`#actions [href$="/signal"]`, "The signal was sent.", nil)
	b.Await("#why", "Finished")

	find("1049", "The undo of “charge card” failed 4 times")
	repair(`#actions [href$="/retry"]`, "You retried it.", nil)
	b.Await("#why", "with nothing left to undo: no courier goes to Atlantis")
	b.Await("#diagram .d-undone", "reserve stock")
	b.Use(browsertest.Screen{Width: 1280, Dark: true})
	b.Screenshot("undone-dark")

	b.Visit(console)
	repair(`#parked [data-dialog]`, "4 changed, 0 left as they are.", nil)
	b.Visit(console + "audit")
	b.Await("table", "the customer phoned")
	b.Screenshot("audit-dark")
}
