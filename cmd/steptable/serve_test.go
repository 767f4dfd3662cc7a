package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/steptable/steptable/orchestrator"
)

const password = "correct: horse battery"

// serving runs the serve command until the test ends, and returns its address.
func (d *desk) serving(args ...string) string {
	ctx, interrupt := context.WithCancel(context.Background())
	output, stdout := io.Pipe()
	var stderr strings.Builder
	exit := make(chan int, 1)
	go func() {
		c := &cli{stdout: stdout, stderr: &stderr, getenv: func(name string) string { return d.env[name] }}
		exit <- c.run(ctx, append([]string{"serve", "--json", "--addr", "127.0.0.1:0"}, args...))
		_ = stdout.Close()
	}()
	d.Cleanup(func() {
		if interrupt(); <-exit != 0 {
			d.Errorf("serve failed: %s", &stderr)
		}
	})
	var at serving
	d.check(json.NewDecoder(output).Decode(&at))
	go func() { _, _ = io.Copy(io.Discard, output) }()
	return at.URL
}

// wantStatus sends a GET, or with a body a POST.
func (d *desk) wantStatus(want int, address, body string, prepare func(*http.Request)) {
	d.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(d.Context(), method, address, strings.NewReader(body))
	d.check(err)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	prepare(request)
	response, err := http.DefaultClient.Do(request)
	d.check(err)
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode != want {
		d.Errorf("%s %s: %d, want %d: %.300s", method, address, response.StatusCode, want, answer)
	}
}

func as(name, password string) func(*http.Request) {
	return func(r *http.Request) { r.SetBasicAuth(name, password) }
}

const (
	pauseBody = `{"action": "pause", "reason": "r", "revision": 1}`
	fetchPath = "engine-rest/external-task/fetchAndLock"
	fetchBody = `{"workerId": "w", "maxTasks": 1, "topics": [{"topicName": "pack", "lockDuration": 1000}]}`
)

func (d *desk) repairsPath() string {
	d.service("checkout", "pickup")
	return "api/instances/" + decoded[orchestrator.Instance](d, 0, "start", "checkout", "k").ID + "/repairs"
}

func TestServeWithoutUsersIsLocalAndReadOnly(t *testing.T) {
	d := newDesk(t)
	repairs := d.repairsPath()
	address, anybody := d.serving(), func(*http.Request) {}
	d.wantStatus(http.StatusOK, address, "", anybody)
	d.wantStatus(http.StatusForbidden, address+repairs, pauseBody, anybody)
	d.wantStatus(http.StatusNotFound, address+fetchPath, fetchBody, anybody)
	d.wantStatus(http.StatusForbidden, address, "", func(r *http.Request) { r.Host = "rebound.invalid" })
	d.want(exitFailure, "in use", "serve", "--addr", strings.Trim(strings.TrimPrefix(address, "http:"), "/"))

	clear(d.env) // so that even a broken guard could not go on to listen
	d.want(exitUsage, "needs --users", "serve", "--addr", ":0")
	d.want(exitUsage, "host:port", "serve", "--addr", "8080")
}

func TestServeGivesEachUserTheirRole(t *testing.T) {
	d := newDesk(t)
	repairs := d.repairsPath()
	address := d.serving("--users", d.file("\ufeff# staff\r\nбо:operator:"+password+"\r\n\r\nvi:viewer:"+password+"\r\nbot:worker:"+password))
	d.wantStatus(http.StatusUnauthorized, address, "", as("", ""))
	d.wantStatus(http.StatusUnauthorized, address, "", as("vi", "wrong"))
	d.wantStatus(http.StatusForbidden, address, "", as("bot", password))
	d.wantStatus(http.StatusOK, address, "", as("vi", password))
	d.wantStatus(http.StatusForbidden, address+repairs, pauseBody, as("vi", password))
	d.wantStatus(http.StatusOK, address+repairs, pauseBody, as("бо", password))
	d.want(0, "бо", "show", "k")
	d.wantStatus(http.StatusOK, address+fetchPath, fetchBody, as("bot", password))
	d.wantStatus(http.StatusUnauthorized, address+fetchPath, fetchBody, as("бо", password))
}

func TestServeRefusesABadListOfUsers(t *testing.T) {
	t.Parallel()
	for words, list := range map[string]string{
		"name:role:password": "ana:" + password[9:], "role must be": "ana:boss:" + password, "at least 12": "ana:admin:short",
		"line 2: an earlier": strings.Repeat("ana:admin:"+password+"\n", 2), "names no user": "# nobody",
	} {
		d := &desk{T: t, env: map[string]string{"STEPTABLE_USERS": list}}
		d.want(exitFailure, words, "serve", "--addr", "127.0.0.1:0")
	}
}
