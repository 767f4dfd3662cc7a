package inspect

import (
	"context"
	"math"
	"slices"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
)

// Labels returns, by process, the labels that any of its stored versions has.
func (in *Inspector) Labels(ctx context.Context) (map[string][]Label, error) {
	return store.FromAny(ctx, in.store, pg.Read, func(tx *store.Tx) (map[string][]Label, error) {
		versions, err := search.VersionRows(tx, "", math.MaxInt32)
		if err != nil {
			return nil, err
		}
		labels := map[string][]Label{}
		for _, v := range versions {
			g, err := graphOf(tx, v.VersionID)
			if err != nil {
				return nil, err
			}
			for _, l := range g.Labels {
				if !slices.Contains(labels[v.Process], Label(l)) {
					labels[v.Process] = append(labels[v.Process], Label(l))
				}
			}
		}
		return labels, nil
	})
}
