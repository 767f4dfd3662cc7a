// Package payload encodes an instance's data and describes changes to it.
package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/text"
)

// DefaultLimit is the largest payload or signal body unless configured, in bytes.
const DefaultLimit = 1 << 20

// ErrTooLarge marks data past the size limit.
var ErrTooLarge = errors.New("too large")

// Encode returns v as JSON that PostgreSQL stores without loss.
func Encode[T any](v T) (json.RawMessage, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, text.Invalid("cannot encode as JSON: %w", err)
	}
	if HasNUL(data) {
		return nil, text.Invalid("a string contains NUL, which PostgreSQL cannot store; use []byte for binary data")
	}
	// encoding/json writes this escape for a bad byte, but raw JSON may have it too.
	if hasEscape(data, `\ufffd`) && hasBadString(reflect.ValueOf(v)) || !utf8.Valid(data) {
		return nil, text.Invalid("a string is not valid UTF-8; use []byte for binary data")
	}
	return data, nil
}

// Canonical rewrites JSON text so that equal values have equal bytes.
func Canonical(data []byte) (json.RawMessage, error) {
	if !json.Valid(data) || !utf8.Valid(data) {
		_, err := json.Marshal(json.RawMessage(data))
		if syntax := errors.Unwrap(err); syntax != nil {
			return nil, text.Invalid("not valid JSON: %w", syntax)
		}
		return nil, text.Invalid("not valid JSON in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, text.Invalid("not valid JSON: %w", err)
	}
	return Encode(value)
}

// CheckSize refuses data whose Size is past limit.
func CheckSize(what string, data []byte, limit int) error {
	if size := Size(data); size > limit {
		return fmt.Errorf("%s is %w: %d bytes as stored, and the limit is %d; keep large data elsewhere and refer to it, or raise Config.MaxPayloadBytes",
			what, ErrTooLarge, size, limit)
	}
	return nil
}

// Size is the length of JSON text as PostgreSQL gives it back, but for spaces.
// It writes numbers out in full, so that 1e9000 takes 9,001 bytes.
func Size(data []byte) (size int) {
	doc := view(data)
	for at := 0; at < len(doc); at++ {
		switch c := doc[at]; {
		case c == '"':
			end := stringEnd(doc, at)
			size, at = size+end-at, end-1
		case (c == 'e' || c == 'E') && at > 0 && '0' <= doc[at-1] && doc[at-1] <= '9':
			exponent := 0
			for ; at+1 < len(doc) && strings.IndexByte("+-0123456789", doc[at+1]) >= 0; at++ {
				if digit := doc[at+1]; digit >= '0' {
					exponent = min(10*exponent+int(digit-'0'), 1<<24)
				}
			}
			size = min(size+exponent, 1<<30)
		case c > ' ':
			size++
		}
	}
	return size
}

// HasNUL reports whether a string in JSON text contains NUL, which jsonb and text refuse.
func HasNUL(data []byte) bool { return hasEscape(data, `\u0000`) }

// hasEscape finds an escape sequence whose backslash is not itself escaped.
func hasEscape(data []byte, escape string) bool {
	for {
		at := bytes.IndexByte(data, '\\')
		if at < 0 || at+1 >= len(data) {
			return false
		}
		if bytes.HasPrefix(data[at:], []byte(escape)) {
			return true
		}
		data = data[at+2:]
	}
}
