package files_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/steps/files"
)

func TestHTTPConflictAfterADoubtfulAttemptIsRetried(t *testing.T) {
	var calls atomic.Int32
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{504, 409, 200, 409}[calls.Add(1)-1])
	})
	r := newRig(t)
	Check(r.T, r.ServeFiles(must(files.NewHandlers(files.Config{HTTPHosts: []string{url}}))))
	r.deploy(httpStep(`"url": "` + url + `", "reject_on": [409]`))
	for _, c := range [][2]string{{"retried", "DONE"}, {"first attempt", "COMPENSATED"}} {
		must(r.process().Start(t.Context(), c[0], json.RawMessage(`{}`)))
		for range 3 {
			r.AwaitIdle()
			r.Advance(time.Hour)
		}
		if got := r.rest(c[0]); string(got.Status) != c[1] {
			t.Errorf("%s: got %s (%s), want %s", c[0], got.Status, got.LastError, c[1])
		}
	}
}

func TestHTTPAttemptSendsOneRequest(t *testing.T) {
	var drops atomic.Int32
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/drop" {
			drops.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	config := files.Config{HTTPHosts: []string{url}, HTTPTransport: &http.Transport{}}
	for _, call := range []string{`"method": "POST", "body": {"a": 1}`, `"method": "POST"`, `"method": "GET"`} {
		// The first call leaves a connection for the second to reuse.
		must(runStep(t, config, httpStep(call+`, "url": "`+url+`"`), `{}`))
		_, err := runStep(t, config, httpStep(call+`, "url": "`+url+`/drop"`), `{}`)
		if n := drops.Swap(0); n != 1 || !strings.HasPrefix(outcome(err), "error") {
			t.Errorf("%s: %d requests, and %s", call, n, outcome(err))
		}
	}
}

func TestHTTPRedirectKeepsSecretsAtTheirOrigin(t *testing.T) {
	show := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Referer"], r.Header["Authorization"], r.Header["X-Api-Key"], r.Header["Idempotency-Key"])
	}
	other := serve(t, show)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if to := map[string]string{"/away": other, "/here": "/"}[r.URL.Path]; to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		} else {
			show(w, r)
		}
	})
	for path, want := range map[string]string{"/away": `[] [] [] [key-1]`, "/here": `[] [a] [b] [key-1]`} {
		source := httpStep(`"url": "` + url + path + `?token=t", "headers": {"Authorization": "a", "X-Api-Key": "b"}`)
		if got, err := runStep(t, files.Config{HTTPHosts: []string{url, other}}, source, `{}`); !strings.Contains(got, want) || err != nil {
			t.Errorf("%s: got %s, %v; want %s", path, got, err, want)
		}
	}
}

func TestHTTPTextAndHeaders(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/latin":
			w.Header().Set("Content-Type", "application/json; charset=ISO-8859-1")
			fallthrough
		case "/undeclared":
			fmt.Fprint(w, "{\"name\": \"M\xfcller\"}")
		case "/bom":
			fmt.Fprint(w, "\ufeff{\"name\": \"Müller\"}")
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			defer packed.Close()
			fmt.Fprintf(packed, `{"name": %q}`, r.Header.Get("Accept-Encoding"))
		default:
			w.Header().Set("ETag", "v1")
			w.Header().Set("X-Request-ID", "M\xfcller")
			fmt.Fprintf(w, `{"name": "%s %x %d"}`, r.Host, must(io.ReadAll(r.Body)), len(r.Header["Tenant"]))
		}
	})
	for _, c := range [][4]string{
		{"/latin", ``, "response.name", `"Müller"`},
		{"/bom", ``, "response.name", `"Müller"`},
		{"/undeclared", ``, "response.name", "park: the step's result cannot be stored"},
		{"/undeclared", ``, "statusCode", `200`},
		{"/gzip", `, "headers": {"Accept-Encoding": "gzip, br"}`, "response.name", `"gzip"`},
		{"/", ``, "headers.ETag + headers['x-request-id']", `"v1Müller"`},
		{"/", `, "body": "ü", "headers": {"Host": "shop.test", "Tenant": "${none}", "Content-Type": "text/plain; charset=latin1"}`, "response.name", `"shop.test fc 0"`},
		{"/", `, "body": "日", "headers": {"Content-Type": "text/plain; charset=latin1"}`, "response", "park: cannot send the body"},
	} {
		source := jsonFile(`{"id": "a", "type": "ServiceTask", "http": {"url": "` + url + c[0] + `"` + c[1] + `}, "outputs": {"got": "` + c[2] + `"}, ` + toEnd + `}`)
		got, err := runStep(t, files.Config{HTTPHosts: []string{url}}, source, `{"none": null}`)
		if !strings.Contains(got+outcome(err), c[3]) {
			t.Errorf("%s%s: got %s, %v; want %s", c[0], c[1], got, err, c[3])
		}
	}
}
