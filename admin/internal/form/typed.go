package form

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/internal/number"
	"github.com/steptable/steptable/orchestrator"
)

// The errors of this file go on from a field's label: "Amount must be…".

// CleanText drops the space around what was typed, and the carriage returns that browsers add.
func CleanText(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) }

// TypedNumber reads a number as people write it, with no rounding, and never guesses.
func TypedNumber(typed string, whole bool) (json.RawMessage, error) {
	text := number.Fold(typed)
	if number.Ambiguous(text) {
		if !whole {
			return nil, fmt.Errorf("could be read in two ways: write %s if you mean thousands, or %s0 if you mean decimals", number.Ungroup(text), text)
		}
		text = number.Ungroup(text)
	}
	switch plain, ok := number.Parse(text); {
	case ok && whole && strings.Contains(plain, "."):
		return nil, errors.New("must be a whole number")
	case ok:
		return json.RawMessage(plain), nil
	case whole:
		return nil, errors.New("must be a whole number such as 1250, with no unit")
	}
	return nil, errors.New("must be a number such as 1250.50, with no unit")
}

// TypedTime reads a date and time in a zone.
func TypedTime(text, zone string) (time.Time, error) {
	if _, err := time.LoadLocation(zone); err != nil {
		return time.Time{}, fmt.Errorf("is in the time zone %q, which the server does not know", web.Clip(64, zone))
	}
	t, err := web.ParseTime(strings.Replace(text, " ", "T", 1), zone)
	if err != nil {
		return t, errors.New("must be a date and time with the year first, such as 2030-01-31 09:00")
	}
	return t, nil
}

func typedDocument(text string, mustBeObject bool) (json.RawMessage, error) {
	document, err := web.TypedJSON(url.Values{"text": {text}}, "text")
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), orchestrator.ErrInvalid.Error()+": the text "))
	}
	if mustBeObject && document[0] != '{' {
		return nil, errors.New("must be a JSON object, in { and }")
	}
	return document, nil
}
