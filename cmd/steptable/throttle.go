package main

import (
	"hash/maphash"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"
)

const (
	// After freeGuesses wrong passwords, a name and address get one try for each guessEvery.
	freeGuesses = 10
	guessEvery  = 6 * time.Second
	buckets     = 1 << 16
)

// throttle slows down the guessing of passwords. It counts in a fixed number of
// buckets, so that no flood makes it forget or grow.
type throttle struct {
	accounts users
	now      func() time.Time
	seed     maphash.Seed

	mu sync.Mutex
	// paidAt is when each bucket's guesses will all have been forgiven. Names that
	// do not exist have buckets of their own, so that they cannot lock real ones out.
	paidAt map[bucket]time.Time
}

type bucket struct {
	known bool
	n     uint64
}

func newThrottle(accounts users, now func() time.Time) *throttle {
	return &throttle{accounts: accounts, now: now, seed: maphash.MakeSeed(), paidAt: map[bucket]time.Time{}}
}

// guard answers 429 in next's place while a caller must wait, even to the right password.
func (t *throttle) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if wait := t.try(r); wait > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
			http.Error(w, "Too many wrong passwords. Wait a few seconds, and try again.", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (t *throttle) try(r *http.Request) (wait time.Duration) {
	name, _, given := r.BasicAuth()
	if !given {
		return 0
	}
	_, wrong := t.accounts.signIn(r)
	_, known := t.accounts[name]
	b := bucket{known, maphash.String(t.seed, network(r.RemoteAddr)+" "+name) % buckets}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	owed := max(t.paidAt[b].Sub(now), 0)
	if wait = owed - (freeGuesses-1)*guessEvery; wait <= 0 && wrong != nil {
		t.paidAt[b] = now.Add(owed + guessEvery)
	}
	return wait
}

// network is an IPv4 address, or an IPv6 one's /64, all of which one machine may have.
func network(remote string) string {
	from, err := netip.ParseAddrPort(remote)
	if addr := from.Addr().Unmap(); err != nil || addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(from.Addr().WithZone(""), 64).Masked().String()
}
