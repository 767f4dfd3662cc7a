package recipe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
)

var errDropped = errors.New("the connection closed before an answer came")

// withoutReplay keeps one attempt to one request. If a reused HTTP/1 connection
// drops, net/http sends a GET, or anything with an Idempotency-Key, again on
// another, and has no setting against that. HTTP/2 repeats only what the server
// says that it did not begin.
func withoutReplay(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var unanswered atomic.Bool
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders:         func() { unanswered.Store(true) },
		GotFirstResponseByte: func() { unanswered.Store(false) },
		GotConn: func(got httptrace.GotConnInfo) {
			secure, _ := got.Conn.(*tls.Conn)
			if unanswered.Load() && (secure == nil || secure.ConnectionState().NegotiatedProtocol != "h2") {
				cancel(errDropped)
				_ = got.Conn.Close() // the transport writes before it looks at the context
			}
		},
	}), func() { cancel(nil) }
}

func requestHeaders(ctx context.Context, given formula.Value) (http.Header, error) {
	fields, err := asVariables("the headers", given)
	if err != nil {
		return nil, err
	}
	info := handler.InfoFrom(ctx)
	header := http.Header{"Idempotency-Key": {info.IdempotencyKey}}
	if info.ForwardKey != "" {
		header.Set("Forward-Idempotency-Key", info.ForwardKey)
	}
	for name, value := range fields {
		s, err := formula.Text(value)
		if err != nil || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(s) || strings.EqualFold(name, "Host") && !httpguts.ValidHostHeader(s) {
			return nil, park("the header %q has a line break or another character that HTTP forbids; edit the payload and retry", text.Cut(name, text.MaxName))
		}
		if value != nil {
			header.Set(name, s)
		}
	}
	// The transport asks for gzip itself, and unpacks the answer only if it did.
	if header.Get("Accept-Encoding") != "identity" {
		header.Del("Accept-Encoding")
	}
	return header, nil
}

var headerName = regexp.MustCompile(`[\w-]+`)

// readHeaders has each header under its canonical name. Their case means
// nothing, so it also has each under the spelling in the code that reads it.
func readHeaders(header http.Header, code string) formula.Object {
	headers := formula.Object{}
	for name, values := range header {
		value := strings.Join(values, ", ")
		if !utf8.ValidString(value) {
			value, _ = charmap.ISO8859_1.NewDecoder().String(value) // HTTP's own encoding, in which every byte is a letter
		}
		headers[name] = value
	}
	for _, spelled := range append(headerName.FindAllString(code, -1), "ETag") {
		if value, ok := headers[http.CanonicalHeaderKey(spelled)]; ok {
			headers[spelled] = value
		}
	}
	return headers
}

// charsetOf gives encoding.Nop for UTF-8, which is the default.
func charsetOf(contentType string) (encoding.Encoding, error) {
	_, parameters, _ := mime.ParseMediaType(contentType) // one that cannot be read names no charset
	if parameters["charset"] == "" {
		return encoding.Nop, nil
	}
	charset, err := htmlindex.Get(parameters["charset"])
	if err != nil {
		return encoding.Nop, fmt.Errorf("the charset %q is not known", text.Cut(parameters["charset"], 40))
	} else if charset == unicode.UTF8 {
		return encoding.Nop, nil
	}
	return charset, nil
}

// decodeText gives the best text that it can, with an error if that is not what was sent.
func decodeText(body []byte, contentType string) (string, error) {
	charset, unknown := charsetOf(contentType)
	decoded, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), body)
	if err != nil || !utf8.Valid(decoded) {
		err = errors.New("the answer is not UTF-8 text; have the server name its charset in Content-Type, or use a handler for binary data")
	}
	return string(decoded), errors.Join(unknown, err)
}

func encodeText(content, contentType string) (string, error) {
	charset, err := charsetOf(contentType)
	if err != nil {
		return "", err
	}
	if content, err = charset.NewEncoder().String(content); err != nil {
		return "", fmt.Errorf("it has a character that %q cannot hold", contentType)
	}
	return content, nil
}
