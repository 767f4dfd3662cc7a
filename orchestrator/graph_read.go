package orchestrator

import (
	"context"
	"math"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// Graph returns a stored version of a process, or for version 0 the one that takes new starts.
func (e *Engine) Graph(ctx context.Context, process string, version int) (*Graph, error) {
	if err := text.CheckName("the process name", process); err != nil {
		return nil, err
	}
	if version < 0 || version > math.MaxInt32 {
		return nil, text.Invalid("%d is not a version; they count from 1", version)
	}
	v, err := store.FromAny(ctx, e.store, pg.Read, func(tx *store.Tx) (*store.Version, error) {
		if version == 0 {
			return tx.Current(process)
		}
		return tx.Version(store.VersionID{Process: process, Number: version})
	})
	if err != nil {
		return nil, err
	}
	return viewGraph(v.Graph), nil
}
