package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strings"
)

// DecodeJSON keeps numbers exact.
func DecodeJSON(data []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decodeOne(decoder, &value)
	return value, err
}

func decodeOne(decoder *json.Decoder, into any) error {
	if err := decoder.Decode(into); err != nil {
		return Invalid("the JSON cannot be read: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return Invalid("there is more after the end of the JSON")
	}
	return nil
}

// EncodeJSON writes what decodeJSON has read, which cannot fail.
func EncodeJSON(value any) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}

// TypedJSON reads a form's field, and says on which line it goes wrong.
func TypedJSON(form url.Values, name string) (json.RawMessage, error) {
	text := form.Get(name)
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var data json.RawMessage
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &data)); ok {
		line := 1 + strings.Count(text[:max(0, syntax.Offset-1)], "\n")
		return nil, Invalid("the %s is not valid JSON, on line %d: %w", name, line, syntax)
	}
	return data, nil
}
