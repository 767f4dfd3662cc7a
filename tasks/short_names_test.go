package tasks_test

import (
	"time"

	"github.com/steptable/steptable/internal/dev/enginetest"
)

// Short names for the rig's helpers.

func must[T any](v T, err error) T { return enginetest.Must(v, err) }

func (r *rig) exec(query string, args ...any) { r.T.Helper(); r.Exec(query, args...) }
func (r *rig) pass(d time.Duration)           { r.Advance(d); r.now = r.Now() }
func (r *rig) ok(err error)                   { r.T.Helper(); enginetest.Check(r.T, err) }
func (r *rig) is(err, want error)             { r.T.Helper(); enginetest.ErrorIs(r.T, err, want) }
func errOf[T any](_ T, err error) error       { return err }
