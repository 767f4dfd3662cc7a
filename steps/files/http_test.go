package files_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/steps/files"
)

// runStep builds and runs the step "a" of a file, and returns the payload after it.
func runStep(t *testing.T, config files.Config, source, vars string) (string, error) {
	t.Helper()
	step, err := sealed.Open[handler.Resolver](must(files.NewHandlers(config)))(mainGraph(t, source).Node("a").Handler)
	if err != nil {
		return "", err
	}
	ctx := handler.WithInfo(t.Context(), func() handler.Info { return handler.Info{IdempotencyKey: "key-1"} })
	out, err := step(ctx, handler.Input{Payload: []byte(vars)})
	return string(out.Patch.Apply([]byte("{}"))), err
}

func httpStep(call string) string {
	return jsonFile(`{"id": "a", "type": "ServiceTask", "http": {` + call + `}, "outputs": {"got": "response"}, ` + toEnd + `}`)
}

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestHTTPCallKeepsValuesAsText(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Method, r.RequestURI, r.Header.Get("Idempotency-Key"), r.Header.Get("Content-Type"), r.Header.Get("Tenant"), string(must(io.ReadAll(r.Body))))
	})
	want := `{"got":"PUT /orders/a%2F%22b%22%3F key-1 application/json t7 {\"id\":\"a/\\\"b\\\"?\",\"sum\":12345678901234567.89}\n"}`
	for name, source := range map[string]string{
		"JSON": httpStep(`"method": "PUT", "url": "` + url + `/orders/${id}", "headers": {"Tenant": "t${n}"}, "body": {"id": "${id}", "sum": 12345678901234567.89}`),
		"BPMN": bpmn(`<serviceTask id="a">` + extensions(`<c:connector><c:connectorId>http-connector</c:connectorId><c:inputOutput>
			<c:inputParameter name="method">PUT</c:inputParameter><c:inputParameter name="url">`+url+`/orders/${id}</c:inputParameter>
			<c:inputParameter name="headers"><c:map><c:entry key="Tenant">t${n}</c:entry></c:map></c:inputParameter>
			<c:inputParameter name="payload">{"id":"${id}","sum":${sum}}</c:inputParameter>
			<c:outputParameter name="got">${response}</c:outputParameter></c:inputOutput></c:connector>`) + `</serviceTask>[[start a]]`),
	} {
		got, err := runStep(t, files.Config{HTTPHosts: []string{url}}, source, `{"id": "a/\"b\"?", "n": 7, "sum": 12345678901234567.89}`)
		if got != want || err != nil {
			t.Errorf("%s: got %s, %v\nwant %s", name, got, err, want)
		}
	}
}

func outcome(err error) string {
	if _, parked := errors.AsType[*handler.Parked](err); parked {
		return "park: " + err.Error()
	} else if _, rejected := errors.AsType[*handler.Rejection](err); rejected {
		return "reject: " + err.Error()
	} else if err != nil {
		return "error: " + err.Error()
	}
	return "ok"
}

func TestHTTPOutcomesAndGuards(t *testing.T) {
	var strayCalls atomic.Int32
	other := serve(t, func(http.ResponseWriter, *http.Request) { strayCalls.Add(1) })
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch name := r.URL.Path[1:]; name {
		case "away":
			http.Redirect(w, r, other, http.StatusTemporaryRedirect)
		case "here":
			http.Redirect(w, r, "/200", http.StatusTemporaryRedirect)
		case "moved":
			http.Redirect(w, r, "/200", http.StatusMovedPermanently)
		case "round":
			http.Redirect(w, r, "/round", http.StatusTemporaryRedirect)
		case "large":
			fmt.Fprint(w, strings.Repeat("x", 101))
		case "silent":
			<-r.Context().Done()
		default:
			w.WriteHeader(must(strconv.Atoi(name)))
		}
	})
	allowed := files.Config{HTTPHosts: []string{url}, HTTPMaxResponseBytes: 100}
	impatient := files.Config{HTTPHosts: []string{url}, HTTPTimeout: time.Millisecond}
	for _, c := range []struct {
		config          files.Config
		url, kind, says string
	}{
		{allowed, url + "/204", "ok", ""},
		{allowed, url + "/here", "ok", ""},
		{allowed, url + "/402", "reject", "402"},
		{allowed, url + "/404?token=secret", "park", "/404 answered 404"},
		{allowed, url + "/429", "error", "answered 429"},
		{allowed, url + "/503", "error", "answered 503"},
		{allowed, url + "/large", "park", "more than 100 bytes"},
		{allowed, url + "/moved", "park", "would turn the POST into a GET"},
		{allowed, url + "/round", "park", "more than 5 redirects"},
		{allowed, url + "/${dots}/200", "park", "would change the URL's path"},
		{impatient, url + "/silent", "error", "deadline exceeded"},
		{allowed, url + "/away", "park", other + " are not allowed"},
		{allowed, other, "park", other + " are not allowed"},
		{allowed, "${other}/x", "park", other + " are not allowed"},
		{allowed, url + "@" + strings.TrimPrefix(other, "http://"), "park", other + " are not allowed"},
		{files.Config{}, other, "park", "files.Config.HTTPHosts"},
		{files.Config{}, "${other}", "error", "HTTP calls are off"},
	} {
		_, err := runStep(t, c.config, httpStep(`"url": "`+c.url+`", "reject_on": [402]`), `{"other": "`+other+`", "dots": ".."}`)
		if got := outcome(err); !strings.HasPrefix(got, c.kind) || !strings.Contains(got, c.says) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %s; want %s with %q", c.url, got, c.kind, c.says)
		}
	}
	_, err := runStep(t, allowed, httpStep(`"url": "`+url+`/200", "headers": {"A": "${v}"}`), `{"v": "x\r\nB: y"}`)
	if got := outcome(err); !strings.HasPrefix(got, `park: the header "A" has a line break`) {
		t.Errorf("got %s", got)
	}
	if n := strayCalls.Load(); n != 0 {
		t.Errorf("a host that is not allowed got %d calls", n)
	}
}

func TestBadHostsAreRefused(t *testing.T) {
	for _, host := range []string{"", "*.shop.test", "https://shop.test/v1", "ftp://shop.test", "user@shop.test"} {
		if _, err := files.NewHandlers(files.Config{HTTPHosts: []string{host}}); err == nil || !strings.Contains(err.Error(), "HTTPHosts") {
			t.Errorf("%q: got %v", host, err)
		}
	}
}
