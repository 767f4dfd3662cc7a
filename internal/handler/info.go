package handler

import (
	"context"
	"log/slog"
	"time"
)

// Info describes the attempt that user code is running in. steps.Info is its
// documented twin, and is converted from it.
type Info struct {
	InstanceID     string
	Process        string
	BusinessKey    string
	RootKey        string
	Slot           time.Time
	Tenant         string
	Step           string
	Attempt        int
	IdempotencyKey string
	ForwardKey     string
	OutcomeUnknown bool
	Metadata       map[string]string
	Logger         *slog.Logger
}

type infoKey struct{}

// WithInfo attaches info, which is only built if somebody asks for it.
func WithInfo(ctx context.Context, info func() Info) context.Context {
	return context.WithValue(ctx, infoKey{}, info)
}

// InfoFrom returns what WithInfo attached, or an Info with only a logger.
func InfoFrom(ctx context.Context) Info {
	if info, ok := ctx.Value(infoKey{}).(func() Info); ok {
		return info()
	}
	return Info{Logger: slog.Default()}
}
