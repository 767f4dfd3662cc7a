package worker

import (
	"sync/atomic"

	"github.com/steptable/steptable/internal/stack"
)

// maxIdleGoroutines is enough for quick steps, which end about as fast as they begin.
const maxIdleGoroutines = 32

// goroutinePool gives each attempt a goroutine to itself, and keeps a few whose
// stacks have grown for the next ones.
type goroutinePool struct {
	next chan *attempt
	stop <-chan struct{}
	idle atomic.Int32
}

// launch never waits.
func (r *goroutinePool) launch(a *attempt) {
	select {
	case r.next <- a:
	default:
		go r.run(a)
	}
}

func (r *goroutinePool) run(a *attempt) {
	for stack.Grow(); a != nil; a = r.await() {
		a.run()
	}
}

// await returns nil if the goroutine is not needed.
func (r *goroutinePool) await() *attempt {
	defer r.idle.Add(-1)
	if r.idle.Add(1) > maxIdleGoroutines {
		return nil
	}
	select {
	case a := <-r.next:
		return a
	case <-r.stop:
		return nil
	}
}
