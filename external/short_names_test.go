package external_test

import (
	"time"

	"github.com/steptable/steptable/internal/dev/enginetest"
)

// Short names for the rig's helpers.

func must[T any](v T, err error) T  { return enginetest.Must(v, err) }
func (r *rig) pass(d time.Duration) { r.Advance(d); r.now = r.Now() }
func (r *rig) ok(err error)         { r.T.Helper(); enginetest.Check(r.T, err) }
