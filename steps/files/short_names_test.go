package files_test

import (
	"time"

	"github.com/steptable/steptable/internal/dev/enginetest"
)

// Short names for the rig's helpers.

func (r *rig) advance(d time.Duration) { r.Advance(d); r.now = r.Now() }
func (r *rig) check(err error)         { r.T.Helper(); enginetest.Check(r.T, err) }
func (r *rig) idle()                   { r.T.Helper(); r.AwaitIdle() }
