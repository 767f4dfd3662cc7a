package sweeper

import (
	"context"

	"github.com/steptable/steptable/internal/store"
)

// MendAfter examines one page of live instances, and calls gap between reading and mending.
func (s *Sweeper) MendAfter(ctx context.Context, gap func(suspicions int)) (Report, error) {
	w := &pass{Sweeper: s, listed: map[Kind]int{}}
	page, err := batch(ctx, w, func(tx *store.Tx) (livePage, error) { return s.readLive(tx, nil) })
	if err != nil {
		return Report{}, err
	}
	gap(len(page.remedies))
	err = w.mend(ctx, page.remedies, s.rediagnose)
	return w.report, err
}
