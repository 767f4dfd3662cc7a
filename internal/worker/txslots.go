package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/pg"
)

// displacedFor is how long an instance that lost its place in the queue stays unclaimed.
const displacedFor = 250 * time.Millisecond

// txSlots bounds the Tx steps, each of which takes a connection from the host's
// pool. Like the poller's slots, each goes to the process that holds the fewest,
// and within a process to the highest priority.
type txSlots struct {
	mu     sync.Mutex
	free   int
	shares map[string]*txShare
	// owners is the process of each open transaction.
	owners map[*pg.StepTx]string
	grants int64
}

// txShare is one process's part in the slots.
type txShare struct {
	held int
	// lastGrant breaks ties, so that processes take turns when they outnumber the slots.
	lastGrant int64
	// queue is by priority, and then by arrival.
	queue []*txRequest
}

type txRequest struct {
	priority int
	// displaceable says that the instance takes up one of the poller's slots, and can give it up.
	displaceable bool
	// answer is nil for a slot, or heldBack.
	answer chan error
}

func newTxSlots(n int) *txSlots {
	return &txSlots{free: n, shares: map[string]*txShare{}, owners: map[*pg.StepTx]string{}}
}

// acquire waits for a slot.
func (s *txSlots) acquire(ctx context.Context, process string, priority int, displaceable bool) error {
	s.mu.Lock()
	share := s.shares[process]
	if share == nil {
		share = new(txShare)
		s.shares[process] = share
	}
	if s.free > 0 {
		s.grant(share)
		s.mu.Unlock()
		return nil
	}
	request := &txRequest{priority, displaceable, make(chan error, 1)}
	place := len(share.queue)
	for place > 0 && share.queue[place-1].priority < priority {
		place--
	}
	share.queue = slices.Insert(share.queue, place, request)
	s.mu.Unlock()

	select {
	case err := <-request.answer:
		return err
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if place := slices.Index(share.queue, request); place >= 0 {
		share.queue = slices.Delete(share.queue, place, place+1)
	} else if <-request.answer == nil {
		s.passOn(share)
	}
	return ctx.Err()
}

func (s *txSlots) exhausted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.free == 0
}

func (s *txSlots) grant(share *txShare) {
	s.free--
	s.grants++
	share.held++
	share.lastGrant = s.grants
}

// passOn takes a slot from one process and gives it to whoever is next.
func (s *txSlots) passOn(from *txShare) {
	from.held--
	s.free++
	var next *txShare
	for _, share := range s.shares {
		if len(share.queue) > 0 && (next == nil || share.held < next.held || share.held == next.held && share.lastGrant < next.lastGrant) {
			next = share
		}
	}
	if next != nil {
		s.grant(next)
		next.queue[0].answer <- nil
		next.queue[0], next.queue = nil, next.queue[1:]
	}
}

// releaseUnused gives back a slot that was not assigned to a transaction.
func (s *txSlots) releaseUnused(process string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passOn(s.shares[process])
}

// assign ties a slot to its transaction, until release.
func (s *txSlots) assign(tx *pg.StepTx, process string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owners[tx] = process
}

func (s *txSlots) release(tx *pg.StepTx) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passOn(s.shares[s.owners[tx]])
	delete(s.owners, tx)
}

// displace sends away up to n of a process's requests below a priority, from the
// back of its queue, and returns how many. Their attempts have not begun, and are not counted.
func (s *txSlots) displace(process string, below, n int) (displaced int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	share := s.shares[process]
	if share == nil {
		return 0
	}
	for i := len(share.queue) - 1; i >= 0 && displaced < n && share.queue[i].priority < below; i-- {
		if share.queue[i].displaceable {
			share.queue[i].answer <- heldBack{displacedFor}
			share.queue = slices.Delete(share.queue, i, i+1)
			displaced++
		}
	}
	return displaced
}
