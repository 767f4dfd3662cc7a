package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// decodeJSON keeps numbers exact.
func decodeJSON(data []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decodeOne(decoder, &value)
	return value, err
}

func decodeOne(decoder *json.Decoder, into any) error {
	if err := decoder.Decode(into); err != nil {
		return invalid("the JSON cannot be read: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return invalid("there is more after the end of the JSON")
	}
	return nil
}

// encodeJSON writes what decodeJSON has read, which cannot fail.
func encodeJSON(value any) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}
