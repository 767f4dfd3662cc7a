package store

import (
	"cmp"
	"encoding/json"

	"github.com/steptable/steptable/internal/pg"
)

// This file holds the SQL that looks inside a payload or builds a document around
// one. Elsewhere payloads pass through statements whole, but for the filter of
// task.LockReady.

// firstChangeSQL is the change of a start's log entry, for a row with a column
// named payload. Unlike jsonb_build_object, jsonb_set is immutable, as Citus needs.
const firstChangeSQL = `jsonb_set('[{"path": ""}]', '{0,value}', payload)`

// PayloadAtSQL takes a text array after it, and is the text at that path in the payload of a row named i.
const PayloadAtSQL = `i.payload #>> `

// Payload reads an instance's payload.
func (tx *Tx) Payload(id string) (json.RawMessage, error) {
	return pg.Value[[]byte](tx, `SELECT payload FROM {s}.process_instance WHERE id = $1`, id)
}

// FirstPayload reads the payload that an instance was started with.
func (tx *Tx) FirstPayload(id string) (json.RawMessage, error) {
	row, err := pg.First(tx.History(id, 0, 1))
	if err != nil {
		return nil, err
	}
	patch, err := row.Patch()
	if err != nil || row.Seq != 1 || len(patch) == 0 {
		return nil, cmp.Or(err, pg.ErrNotFound)
	}
	return patch[0].Value, nil
}
