package external_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/external/client"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/steps"
)

func TestCamundasOwnJavaScriptClient(t *testing.T) {
	const dir = "testdata/jsworker"
	node, noNode := exec.LookPath("node")
	_, noPackage := os.Stat(dir + "/node_modules/camunda-external-task-client-js")
	if err := errors.Join(noNode, noPackage); err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") == "true" {
			giveUp = t.Fatalf
		}
		giveUp("install Node.js and run `npm ci` in external/%s: %v", dir, err)
	}
	r := newRig(t, charge().UndoExternal("refund"), steps.External[order]("ship", "ship"))
	r.start("order-1", `{"total":42,"address":{"city":"Oslo"}}`)

	ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
	worker := exec.CommandContext(ctx, node, dir+"/worker.js", r.url)
	worker.Stderr = os.Stderr
	output := Must(worker.StdoutPipe())
	Check(r.T, worker.Start())
	defer func() { cancel(); _ = worker.Wait() }()

	key := Must(r.process.Get(r.ctx, "order-1")).ID + "-1"
	awaited := []string{
		`["retried",[2,"bank is down","503"]]`, `["given",["order-1",42,"Oslo"]]`, `["key","` + key + `"]`,
		`["twice",[404,"RestException"]]`, `["filtered",{"charge":"ch-1"}]`, `["undo",["ch-1","` + key + `","false"]]`,
	}
	for lines := bufio.NewScanner(output); len(awaited) > 0; {
		if !lines.Scan() || !slices.Contains(awaited, lines.Text()) {
			t.Fatalf("the worker said %q, want one of %v", lines.Text(), awaited)
		}
		awaited = slices.DeleteFunc(awaited, func(line string) bool { return line == lines.Text() })
	}
	got := r.reach("order-1", "COMPENSATED",
		`{"address":{"zip":"0150"},"at":"2031-01-02T03:04:05.678Z","charge":"ch-1","note":"sorry","paid":true,"rate":0.25,"total":1099511627776}`)
	if got.Reason != "no stock: sold out" {
		t.Errorf("reason %q", got.Reason)
	}
}

type payment struct {
	Total  int    `json:"total"`
	Charge string `json:"charge,omitempty"`
}

func (r *rig) clientConfig(password string) client.Config {
	return client.Config{
		URL: r.url, Concurrency: 2, Lock: 3 * time.Second, Logger: slog.New(slog.DiscardHandler),
		Authorize: func(request *http.Request) { request.SetBasicAuth("shop", password) },
	}
}

func TestGoClient(t *testing.T) {
	r := newRig(t, charge().Retry(steps.Interval{Attempts: 1}))
	begun := make(chan struct{})
	handle := func(ctx context.Context, task client.Task, p *payment) error {
		switch p.Charge = task.Step; task.BusinessKey {
		case "declined":
			return fmt.Errorf("%w: no funds", client.Reject("declined"))
		case "panics":
			panic("bug")
		case "cancelled":
			close(begun)
			<-ctx.Done()
			return ctx.Err()
		}
		return nil
	}
	if err := client.Run(r.ctx, r.clientConfig("wrong"), "charge", handle); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with a wrong password: %v", err)
	}
	ctx, stop := context.WithCancel(r.ctx)
	done := make(chan error, 1)
	go func() { done <- client.Run(ctx, r.clientConfig("secret"), "charge", handle) }()

	for _, key := range []string{"paid", "declined", "panics", "cancelled"} {
		r.start(key, `{"total":5,"other":1}`)
	}
	const changed = `{"charge":"charge card","other":1,"total":5}`
	r.reach("paid", "DONE", changed)
	if got := r.reach("declined", "COMPENSATED", changed); got.Reason != "declined: no funds" {
		t.Errorf("reason %q", got.Reason)
	}
	if got := r.reach("panics", "FAILED", `{"other":1,"total":5}`); got.LastError != "panic: bug" {
		t.Errorf("error %q", got.LastError)
	}
	<-begun
	Check(r.T, r.process.Cancel(r.ctx, "cancelled", "changed my mind"))
	r.reach("cancelled", "CANCELLED", "")
	stop()
	Check(r.T, <-done)
}
