package bank

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// Ledger is the outside world. It lives in memory, apart from the engine's
// database and its faults, and acts once on each idempotency key.
type Ledger struct {
	mu       sync.Mutex
	random   *rand.Rand
	clock    int
	entries  map[string]Entry
	balances map[string]int64
	repeats  int
}

// Entry is what became of one idempotency key.
type Entry struct {
	Posting
	// Posted and Reversed are places in the ledger's order of events, or 0.
	// An entry that is reversed first is never posted.
	Posted, Reversed int
	// Overtaken says that the posting came after its reversal.
	Overtaken bool
}

// Stands reports whether the entry's money is still moved.
func (e Entry) Stands() bool { return e.Posted > 0 && e.Reversed == 0 }

// Statement is the ledger at one moment.
type Statement struct {
	Entries  map[string]Entry
	Balances map[string]int64
	// Repeats counts the requests that it had acted on already.
	Repeats int
}

type request struct {
	Key     string
	Posting Posting
	Reverse bool
	Decline bool
}

// NewLedger returns an empty ledger. The seed decides which requests it delays or fails.
func NewLedger(seed uint64) *Ledger {
	return &Ledger{random: rand.New(rand.NewPCG(seed, 0)), entries: map[string]Entry{}, balances: map[string]int64{}}
}

// Statement returns a copy of the books.
func (l *Ledger) Statement() Statement {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Statement{maps.Clone(l.entries), maps.Clone(l.balances), l.repeats}
}

// ServeHTTP is slow and unreliable on purpose. It acts even if the caller has
// gone, which is how an undo comes to overtake its action.
func (l *Ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req request
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	l.mu.Lock()
	luck, delay := l.random.IntN(100), time.Duration(l.random.IntN(40))*time.Millisecond
	l.mu.Unlock()
	if luck >= 97 {
		delay *= 20
	}
	time.Sleep(delay)
	switch {
	case luck == 0:
		w.WriteHeader(http.StatusServiceUnavailable)
	case req.Decline:
		w.WriteHeader(http.StatusPaymentRequired)
	case luck == 1:
		l.apply(req)
		w.WriteHeader(http.StatusGatewayTimeout)
	default:
		l.apply(req)
	}
}

func (l *Ledger) apply(req request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, known := l.entries[req.Key]
	if !known {
		e.Posting = req.Posting
	}
	l.clock++
	switch {
	case req.Reverse && e.Reversed == 0:
		if e.Stands() {
			l.move(e.To, e.From, e.Amount)
		}
		e.Reversed = l.clock
	case req.Reverse || e.Posted > 0:
		l.repeats++
	case e.Reversed > 0:
		e.Overtaken = true
	default:
		l.move(e.From, e.To, e.Amount)
		e.Posted = l.clock
	}
	l.entries[req.Key] = e
}

func (l *Ledger) move(from, to string, amount int64) {
	l.balances[from] -= amount
	l.balances[to] += amount
}
