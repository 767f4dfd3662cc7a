// Package pgproxy is a loopback proxy in front of PostgreSQL that breaks the
// network on request, for this repository's fault tests. It does not speak TLS.
package pgproxy

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"net/url"
	"sync"
	"testing"
)

// Proxy forwards connections to one server. It is safe for concurrent use.
type Proxy struct {
	// URL is the server's connection string, leading through the proxy.
	URL string

	target  string
	running sync.WaitGroup

	mu           sync.Mutex
	links        context.Context // cancelled to cut the current connections
	cut          context.CancelFunc
	resumed      chan struct{} // nil unless silent
	dropNext     bool
	dropAfter    []byte
	dropFraction float64
	dropped      int
	random       *rand.Rand
}

// Start listens on a free loopback port until the test ends. The server's URL
// must have the form postgres://user@host:port/database.
func Start(t testing.TB, serverURL string) *Proxy {
	t.Helper()
	address, err := url.Parse(serverURL)
	if err != nil || address.Hostname() == "" {
		t.Fatal("pgproxy: the server's URL must have the form postgres://user@host:port/database")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("pgproxy: %v", err)
	}
	p := &Proxy{
		target: net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "5432")),
		random: rand.New(rand.NewPCG(1, 1)),
	}
	p.links, p.cut = context.WithCancel(context.Background())

	query := address.Query()
	query.Set("sslmode", "disable")
	address.Host, address.RawQuery = listener.Addr().String(), query.Encode()
	p.URL = address.String()

	var accepting sync.WaitGroup
	accepting.Go(func() { p.accept(listener) })
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.Cut()
		p.running.Wait()
	})
	return p
}

// Cut closes every open connection. New ones are still accepted.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.links, p.cut = context.WithCancel(context.Background())
}

// Silence holds back everything, in both directions, on open and new
// connections, until Resume. Neither side learns that the other has hung up.
// Resume before the test ends: closing a pool can block on a silent network.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed == nil {
		p.resumed = make(chan struct{})
	}
}

// Resume ends Silence and delivers what was held back.
func (p *Proxy) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed != nil {
		close(p.resumed)
		p.resumed = nil
	}
}

// DropNextCommitReply lets the next COMMIT reach the server, waits until it has
// taken effect, and closes that connection instead of passing on the reply.
func (p *Proxy) DropNextCommitReply() { p.DropNextCommitReplyAfter("") }

// DropNextCommitReplyAfter is DropNextCommitReply for the next transaction that
// sends text, in a statement or a parameter. It picks one write out from among
// an engine's polls.
func (p *Proxy) DropNextCommitReplyAfter(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropNext, p.dropAfter = true, []byte(text)
}

// DropCommitReplies drops the replies to a random fraction, from 0 to 1, of all
// COMMITs from now on.
func (p *Proxy) DropCommitReplies(fraction float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropFraction = fraction
}

// DroppedCommitReplies counts the replies dropped so far.
func (p *Proxy) DroppedCommitReplies() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dropped
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		ctx := p.links
		p.mu.Unlock()
		p.running.Go(func() { p.serve(ctx, client) })
	}
}

// awaitSound blocks while the proxy is silent. It fails once the link is cut.
func (p *Proxy) awaitSound(ctx context.Context) error {
	p.mu.Lock()
	resumed := p.resumed
	p.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// marks reports whether a message makes its transaction the one to drop next.
func (p *Proxy) marks(message []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dropNext && bytes.Contains(message, p.dropAfter)
}

func (p *Proxy) shouldDrop(marked bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if marked && p.dropNext {
		p.dropNext = false
		return true
	}
	return p.random.Float64() < p.dropFraction
}

func (p *Proxy) countDrop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropped++
}
