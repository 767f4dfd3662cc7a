package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// meter times the calls that a service makes, and the pauses between its steps.
type meter struct {
	mu                                        sync.Mutex
	starts, failures                          int
	slowestStart, slowestSignal, longestPause time.Duration
	lastStep                                  time.Time
}

func (m *meter) step() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.lastStep.IsZero() {
		m.longestPause = max(m.longestPause, time.Since(m.lastStep))
	}
	m.lastStep = time.Now()
}

// load starts orders on time, however long the last took, and lets nine in ten finish.
func (m *meter) load(ctx context.Context, orders *orchestrator.Process[order], name string, rate int) {
	n := 0
	for range time.Tick(time.Second / time.Duration(rate)) {
		n++
		key, waits := fmt.Sprint(name, "-", os.Getpid(), "-", n), n%10 == 0
		go func() {
			began := time.Now()
			_, err := orders.Start(ctx, key, order{Key: key})
			started := time.Now()
			if err == nil && !waits {
				err = orders.Signal(ctx, key, steps.NewSignal[int]("go").With("", 1))
			}
			m.mu.Lock()
			defer m.mu.Unlock()
			m.starts, m.slowestStart, m.slowestSignal = m.starts+1, max(m.slowestStart, started.Sub(began)), max(m.slowestSignal, time.Since(started))
			if err != nil && ctx.Err() == nil {
				m.failures++
				log.Print(err)
			}
		}()
	}
}

func (m *meter) report() {
	m.step() // a pause that has not ended counts too
	m.mu.Lock()
	defer m.mu.Unlock()
	fmt.Println(m.starts, m.failures, m.slowestStart.Milliseconds(), m.slowestSignal.Milliseconds(), m.longestPause.Milliseconds())
	m.starts, m.failures, m.slowestStart, m.slowestSignal, m.longestPause = 0, 0, 0, 0, 0
}
