package handler

import (
	"context"
	"encoding/json"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

// RoleDecision is the role under which a Resolver is asked for a handler that
// stands in for a decision. Its Func takes the inputs as Payload, and answers with
// Value. It gives none to a caller inside that very handler.
const RoleDecision graph.Role = "decision"

// DecisionRef names a decision. Version and Tag, where set, choose another version than the current one.
type DecisionRef struct {
	Key     string
	Version int
	Tag     string
}

// Decisions is what an attempt offers to the code that evaluates decisions,
// which the worker itself does not link.
type Decisions interface {
	// FindDecision gives one answer for the whole attempt. file is the digest of the source.
	FindDecision(ref DecisionRef) (version int, file string, err error)
	DecisionSource(file string) ([]byte, error)
	// StandIn returns the handler that is registered under a decision's key, or nil.
	StandIn(key string) Func
	// RecordDecision adds an entry to the history, together with the attempt's result.
	RecordDecision(summary string, facts json.RawMessage)
	// DecisionTime is the same for the whole attempt.
	DecisionTime() time.Time
}

type decisionsKey struct{}

// WithDecisions attaches d.
func WithDecisions(ctx context.Context, d Decisions) context.Context {
	return context.WithValue(ctx, decisionsKey{}, d)
}

// DecisionsFrom returns what WithDecisions attached, or nil.
func DecisionsFrom(ctx context.Context) Decisions {
	d, _ := ctx.Value(decisionsKey{}).(Decisions)
	return d
}
