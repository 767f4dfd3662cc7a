package inspect_test

import "github.com/steptable/steptable/internal/dev/enginetest"

// Short names for the rig's helpers.

func must[T any](v T, err error) T { return enginetest.Must(v, err) }

func (r *rig) exec(query string, args ...any) { r.t.Helper(); r.shared.Exec(query, args...) }
