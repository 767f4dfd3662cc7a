package recipe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
)

// Request is an HTTP call in a file. Its result is an object with statusCode,
// headers and response.
type Request struct {
	Method string `json:"method"`
	// URL, Headers and Body are code. A body that is not text is sent as JSON.
	URL     string `json:"url"`
	Headers string `json:"headers,omitempty"`
	Body    string `json:"body,omitempty"`
	// Origin is the URL's scheme and host, if the file fixes them.
	Origin string `json:"origin,omitempty"`
	// Reject are the statuses that are a business "no", with the status as its code.
	Reject []int `json:"reject,omitempty"`
	// ReadsStatus makes a 4xx that is not worth retrying a result like any other.
	ReadsStatus bool `json:"readsStatus,omitempty"`
}

const (
	defaultHTTPTimeout = 30 * time.Second
	defaultMaxResponse = 1 << 20
	maxRedirects       = 5
)

// Caller makes the HTTP calls of files, to the origins that the service allows.
type Caller struct {
	origins     []string
	client      http.Client
	maxResponse int
}

// NewCaller allows calls to hosts, each "host[:port]" for HTTPS or a URL's
// scheme and host. Zero settings take the defaults.
func NewCaller(hosts []string, transport http.RoundTripper, timeout time.Duration, maxResponse int) (*Caller, error) {
	c := &Caller{maxResponse: cmp.Or(maxResponse, defaultMaxResponse)}
	for _, host := range hosts {
		full := strings.TrimSpace(host)
		if !strings.Contains(full, "://") {
			full = "https://" + full
		}
		u, err := url.Parse(full)
		if err != nil || Origin(u) == "" || u.User != nil || strings.Trim(u.Path, "/")+u.RawQuery != "" || strings.Contains(u.Host, "*") {
			return nil, text.Invalid("HTTPHosts has %q; write one host, like api.example.com or http://billing:8080, with no path or wildcard", host)
		}
		c.origins = append(c.origins, Origin(u))
	}
	c.client = http.Client{Transport: transport, Timeout: cmp.Or(timeout, defaultHTTPTimeout), CheckRedirect: c.checkRedirect}
	return c, nil
}

// Origin returns u's scheme, host and any unusual port, or "" if u is not for HTTP.
func Origin(u *url.URL) string {
	usual := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	if usual == "" || u.Hostname() == "" {
		return ""
	}
	// Only ASCII is folded: Unicode's rules would let another host pass for an allowed one.
	return u.Scheme + "://" + strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimSuffix(u.Host, usual))
}

func (c *Caller) serves(r *Request) error {
	switch {
	case r.Origin != "":
		return c.allows(r.Origin)
	case len(c.origins) == 0:
		return errors.New("HTTP calls are off; list the hosts that files may call in files.Config.HTTPHosts")
	}
	return nil
}

func (c *Caller) allows(origin string) error {
	if origin == "" {
		return park("the URL does not begin with http:// or https:// and a host")
	}
	if !slices.Contains(c.origins, origin) {
		return park("calls to %s are not allowed; add it to files.Config.HTTPHosts", text.Cut(origin, text.MaxName))
	}
	return nil
}

func (c *Caller) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > maxRedirects {
		return park("more than %d redirects", maxRedirects)
	}
	// A POST that is followed as a GET would count as done without being so. A 303 says that it is.
	if next.Method != earlier[len(earlier)-1].Method && next.Response.StatusCode != http.StatusSeeOther {
		return park("the answer %d would turn the %s into a GET; put the new URL in the file", next.Response.StatusCode, earlier[0].Method)
	}
	next.Header.Del("Referer") // the query may hold secrets
	if Origin(next.URL) != Origin(earlier[0].URL) {
		// Any header of the file's may be a credential. net/http knows only a few, and trusts other ports and subdomains.
		maps.DeleteFunc(next.Header, func(name string, _ []string) bool { return !slices.Contains(harmlessHeaders, name) })
	}
	return c.allows(Origin(next.URL))
}

var harmlessHeaders = []string{"Accept", "Accept-Language", "Content-Type", "Idempotency-Key", "Forward-Idempotency-Key"}

func (a *attempt) call(view formula.Object) (formula.Value, error) {
	request, err := a.request(view)
	if err != nil {
		return nil, err
	}
	// The query may hold secrets, and errors are shown to support staff.
	target := request.Method + " " + Origin(request.URL) + request.URL.EscapedPath()
	ctx, cancel := withoutReplay(request.Context())
	defer cancel()
	response, err := a.caller.client.Do(request.WithContext(ctx))
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", target, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(a.caller.maxResponse)+1))
	if err != nil {
		return nil, fmt.Errorf("%s: read the answer: %w", target, err)
	}
	content, unreadable := decodeText(body, response.Header.Get("Content-Type"))
	if err := a.HTTP.judge(target, response.StatusCode, content, a.in.InDoubt); err != nil {
		return nil, err
	}
	// From here on the call has taken effect, so a failure must leave it to be undone.
	if len(body) > a.caller.maxResponse {
		return nil, handler.Unstorable(fmt.Errorf("%s answered with more than %d bytes; ask for less, or raise files.Config.HTTPMaxResponseBytes", target, a.caller.maxResponse))
	}
	var reads strings.Builder
	for _, m := range a.Outputs {
		reads.WriteString(m.Code + " ")
	}
	if unreadable != nil && (!a.Private || a.Result != "" || strings.Contains(reads.String(), "response")) {
		return nil, handler.Unstorable(fmt.Errorf("%s: %w", target, unreadable))
	}
	result := formula.Object{"statusCode": number(response.StatusCode), "headers": readHeaders(response.Header, reads.String())}
	if result["response"], err = formula.Decode([]byte(content)); err != nil {
		result["response"] = content
	}
	return result, nil
}

// judge takes inDoubt to say that an earlier request may still be running.
func (r *Request) judge(target string, status int, body string, inDoubt bool) error {
	failure := fmt.Errorf("%s answered %d: %s", target, status, text.Cut(body, 300))
	switch {
	case status == http.StatusConflict && inDoubt:
		// That is how a server says that a request with this Idempotency-Key is under way, which may yet succeed.
		return failure
	case slices.Contains(r.Reject, status):
		return &handler.Rejection{Code: strconv.Itoa(status)}
	case status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooEarly || status == http.StatusTooManyRequests:
		return failure
	case status/100 == 2 || status/100 == 4 && r.ReadsStatus:
		return nil
	}
	return &handler.Parked{Err: failure}
}

func (a *attempt) request(view formula.Object) (*http.Request, error) {
	var address, headers, body formula.Value
	for _, part := range []struct {
		what, code string
		into       *formula.Value
	}{{"the URL", a.HTTP.URL, &address}, {"the headers", a.HTTP.Headers, &headers}, {"the body", a.HTTP.Body, &body}} {
		if part.code == "" {
			continue
		}
		var err error
		if *part.into, err = a.eval(part.what, part.code, view); err != nil {
			return nil, err
		}
	}
	header, err := requestHeaders(a.ctx, headers)
	if err != nil {
		return nil, err
	}
	request, err := newRequest(a.ctx, a.HTTP.Method, address, header, body)
	if err == nil {
		err = a.caller.allows(Origin(request.URL))
	}
	return request, err
}

func newRequest(ctx context.Context, method string, address formula.Value, header http.Header, body formula.Value) (*http.Request, error) {
	content, err := formula.Text(body)
	if body == nil || err != nil {
		content = ""
	}
	if header.Get("Content-Type") == "" && json.Valid([]byte(content)) {
		header.Set("Content-Type", "application/json")
	}
	if content, err = encodeText(content, header.Get("Content-Type")); err != nil {
		return nil, park("cannot send the body: %w; edit the payload and retry", err)
	}
	location, _ := address.(string)
	request, err := http.NewRequestWithContext(ctx, method, location, strings.NewReader(content))
	if err != nil {
		return nil, park("%s is not a URL; edit the payload and retry", formula.Describe(address))
	}
	request.Header, request.Host = header, cmp.Or(header.Get("Host"), request.Host)
	header.Del("Host")
	return request, nil
}
