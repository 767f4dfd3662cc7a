package store

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
)

// Shapes describe what can be sent to a process.
type Shapes struct {
	Payload *payload.Shape `json:"payload,omitempty"`
	// Bodies has the shapes that each signal or question may have.
	Bodies map[string][]*payload.Shape `json:"bodies,omitempty"`
}

// SetShapes records the shapes of a version.
func (tx *Tx) SetShapes(id VersionID, shapes Shapes) error {
	data, err := json.Marshal(shapes)
	for i := 0; i < len(tx.Store.shards) && err == nil; i++ {
		_, err = tx.On(tx.Store.shards[i]).Exec(`UPDATE {s}.process_definition SET shapes = $3::text::jsonb WHERE process = $1 AND version = $2`, id.Process, id.Number, string(data))
	}
	return err
}

// CurrentShapes returns the shapes of a process's current version. They take anything if none were recorded.
func (tx *Tx) CurrentShapes(process string) (shapes Shapes, _ error) {
	row, err := pg.Get[struct {
		Version int
		Shapes  []byte
	}](tx, `SELECT version, shapes FROM {s}.process_definition WHERE process = $1 ORDER BY activation DESC LIMIT 1`, process)
	if errors.Is(err, pg.ErrNotFound) {
		_, err = tx.Current(process) // for its advice
		return shapes, err
	}
	if err != nil || json.Unmarshal(row.Shapes, &shapes) == nil {
		return shapes, err
	}
	v, err := tx.Version(VersionID{process, row.Version})
	if err == nil && slices.ContainsFunc(v.Graph.Refs(), func(ref graph.Ref) bool { return ref.Spec != "" }) {
		shapes.Payload = &payload.Shape{Kind: "map"} // a file's variables
	}
	return shapes, err
}
