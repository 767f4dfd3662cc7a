package form

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/text/width"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
)

// The errors of this file go on from a field's label: "Amount must be…".

// CleanText drops the space around what was typed, and the carriage returns that browsers add.
func CleanText(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) }

var (
	numberSigns = strings.NewReplacer("−", "-", "’", " ", "'", " ", "\u00a0", " ", "\u202f", " ", "\u2009", " ")
	// ambiguousNumber is a thousand times as large in one country as in the next.
	ambiguousNumber = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	// numberStyles each match a sign, a whole part and a fraction. Groups of two are India's.
	numberStyles = []*regexp.Regexp{
		regexp.MustCompile(`^([-+]?)(\d*|[1-9]\d{0,2}(?: \d{3})+)(?:[.,](\d+))?$`),
		regexp.MustCompile(`^([-+]?)([1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.(\d+))?$`),
		regexp.MustCompile(`^([-+]?)([1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?$`),
	}
	ungrouper = strings.NewReplacer(" ", "", ",", "", ".", "")
)

// TypedNumber reads a number as people write it, with no rounding, and never guesses.
func TypedNumber(typed string, whole bool) (json.RawMessage, error) {
	text := numberSigns.Replace(width.Fold.String(typed))
	if ambiguousNumber.MatchString(text) {
		if !whole {
			return nil, fmt.Errorf("could be read in two ways: write %s if you mean thousands, or %s0 if you mean decimals", ungrouper.Replace(text), text)
		}
		text = ungrouper.Replace(text)
	}
	for _, style := range numberStyles {
		parts := style.FindStringSubmatch(text)
		if parts == nil || parts[2]+parts[3] == "" {
			continue
		}
		number := strings.TrimPrefix(parts[1], "+") + cmp.Or(strings.TrimLeft(ungrouper.Replace(parts[2]), "0"), "0")
		switch fraction := strings.TrimRight(parts[3], "0"); {
		case fraction == "":
			return json.RawMessage(number), nil
		case whole:
			return nil, errors.New("must be a whole number")
		default:
			return json.RawMessage(number + "." + fraction), nil
		}
	}
	if whole {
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
