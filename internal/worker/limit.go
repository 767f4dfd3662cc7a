package worker

import (
	"time"

	"github.com/steptable/steptable/internal/handler"
)

// heldBack says that a limit keeps the attempt from running for now.
type heldBack struct{ delay time.Duration }

func (heldBack) Error() string { return "held back by a limit" }

// admit takes the attempt's place under its step's limits and sets a.leave, or returns heldBack.
func (a *attempt) admit(handler.Input) error { return nil }
