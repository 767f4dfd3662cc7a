package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"unicode/utf8"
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
		return nil, Invalid("the %s is not valid JSON, on line %d: %s", name, line, syntaxAdvice(text, syntax))
	}
	return data, nil
}

// syntaxAdvice says what to correct, for somebody who does not write JSON every day.
func syntaxAdvice(text string, syntax *json.SyntaxError) string {
	at := min(max(0, int(syntax.Offset)-1), len(text)-1)
	found, _ := utf8.DecodeRuneInString(text[at:])
	switch message := syntax.Error(); {
	case strings.Contains(message, "end of JSON"):
		return `it ends too early; a closing ", } or ] is missing`
	case strings.Contains(message, "escape"):
		return `a backslash in a text must be written twice, as \\`
	case strings.Contains(message, "string") && found < ' ':
		return `a text has no closing " on its line, or holds a tab; write a line break as \n`
	case strings.ContainsRune("“”„«»‘’'", found):
		return `use straight double quotes, ", around names and texts`
	case strings.ContainsRune("}]", found) && strings.HasSuffix(strings.TrimSpace(text[:at]), ","):
		return "remove the comma before the closing " + string(found)
	case found == '"' && strings.Contains(message, "after"):
		return `a comma or a colon is missing before the "`
	}
	rest, _, _ := strings.Cut(text[at:], "\n")
	return fmt.Sprintf(`“%s” does not belong here; names and texts go in double quotes, and numbers are written as 1250.5`, Clip(20, strings.TrimSpace(rest)))
}
