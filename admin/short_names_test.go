package admin_test

import (
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
)

// Short names for the rig's helpers.

func must[T any](v T, err error) T { return enginetest.Must(v, err) }

func (d *desk) run()                                   { enginetest.Background(d.T, d.engine.Run) }
func (d *desk) stored(id string) orchestrator.Instance { return d.Stored(id) }
