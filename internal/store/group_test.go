package store

import (
	"context"
	"testing"
	"time"
)

// The sender waits for those whom it has answered, so one who has left must not hold it up.
func TestAGroupGoesOnAfterItsCallerHasGone(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan struct{})
	g := &group[int, int]{
		store: func(_ context.Context, batch []int) ([]int, error) {
			leave()
			<-left
			return batch, nil
		},
		together: func(int, int) bool { return true },
		size:     func(int) int { return 1 },
	}
	if _, stored := g.do(ctx, 1); stored {
		t.Error("a caller that left first was told that its request is stored")
	}
	close(left)
	if out, stored := g.do(t.Context(), 2); out != 2 || !stored {
		t.Errorf("the next caller got %d, %v", out, stored)
	}
	for senders := 1; senders > 0; time.Sleep(time.Millisecond) {
		g.mu.Lock()
		senders = g.senders
		g.mu.Unlock()
	}
}
