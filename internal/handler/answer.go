package handler

import (
	"context"
	"encoding/json"
	"time"
)

// Origin is what comes with the result that a RoleApply function is applying.
type Origin struct {
	// By is the person who gave it, At this time.
	By string
	At time.Time
	// Locals, if set, is an object of an outside worker's local variables.
	Locals json.RawMessage
}

type originKey struct{}

// WithOrigin attaches an Origin.
func WithOrigin(ctx context.Context, origin Origin) context.Context {
	return context.WithValue(ctx, originKey{}, origin)
}

// OriginFrom returns what WithOrigin attached, or the zero Origin.
func OriginFrom(ctx context.Context) Origin {
	origin, _ := ctx.Value(originKey{}).(Origin)
	return origin
}
