package search

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// SQL cannot look inside an encrypted error or payload. matchSQL lets those pass, and confirm decides.
const (
	errorEncryptedSQL   = `starts_with(i.last_error, chr(1) || 'enc:')`
	payloadEncryptedSQL = `starts_with(i.payload ->> 0, chr(1) || 'enc:')` // a scalar is its own first element

	// unsureSQL is whether a row named i needs confirm.
	unsureSQL = `(($7 <> '' OR $14 <> '') AND ` + errorEncryptedSQL + ` OR cardinality($11::text[]) > 0 AND ` + payloadEncryptedSQL + `) IS TRUE`
)

// confirm reports whether an instance's error and payload match the filter.
func (f *Filter) confirm(tx *store.Tx, id string) (bool, error) {
	rows, err := pg.Select[struct{ Error, Payload []byte }](tx,
		`SELECT last_error AS error, CASE WHEN $2 THEN payload END AS payload FROM {s}.process_instance WHERE id = $1`, id, len(f.PayloadPath) > 0)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	lastError := string(rows[0].Error)
	return (f.LastError == "" || lastError == f.LastError) && strings.Contains(strings.ToLower(lastError), strings.ToLower(f.ErrorContains)) &&
		(len(f.PayloadPath) == 0 || hasAt(rows[0].Payload, f.PayloadPath, f.PayloadValue)), nil
}

// hasAt is "doc #>> path = want".
func hasAt(doc json.RawMessage, path []string, want string) bool {
	for _, name := range path {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		if json.Unmarshal(doc, &object) == nil {
			doc = object[name]
			continue
		}
		at, err := strconv.Atoi(name)
		if err != nil || json.Unmarshal(doc, &list) != nil || at >= len(list) || at < -len(list) {
			return false
		}
		doc = list[(at+len(list))%len(list)]
	}
	var text *string
	if json.Unmarshal(doc, &text) == nil {
		return text != nil && *text == want
	}
	var stored, wanted bytes.Buffer
	return json.Compact(&stored, doc) == nil && json.Compact(&wanted, []byte(want)) == nil && stored.String() == wanted.String()
}
