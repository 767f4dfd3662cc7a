// Package pgproxy is a loopback proxy in front of PostgreSQL that breaks the
// network on request, for this repository's fault tests. It does not speak TLS.
package pgproxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy forwards connections to one server. It is safe for concurrent use.
type Proxy struct {
	// URL is the server's connection string, leading through the proxy.
	URL string

	listener           net.Listener
	accepting, running sync.WaitGroup
	delay              atomic.Int64

	mu           sync.Mutex
	target       string
	links        context.Context // cancelled to cut the current connections
	cut          context.CancelFunc
	resumed      chan struct{} // nil unless silent
	dropNext     bool
	dropAfter    []byte
	dropFraction float64
	dropped      int
	random       *rand.Rand
}

// Start is [Listen] until the test ends.
func Start(t testing.TB, serverURL string) *Proxy {
	t.Helper()
	p, err := Listen(serverURL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Listen starts a proxy on a free loopback port. The server's URL must have the
// form postgres://user@host:port/database.
func Listen(serverURL string) (*Proxy, error) {
	address, target, err := parse(serverURL)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("pgproxy: %w", err)
	}
	p := &Proxy{target: target, listener: listener, random: rand.New(rand.NewPCG(1, 1))}
	p.links, p.cut = context.WithCancel(context.Background())

	query := address.Query()
	query.Set("sslmode", "disable")
	address.Host, address.RawQuery = listener.Addr().String(), query.Encode()
	p.URL = address.String()
	p.accepting.Go(p.accept)
	return p, nil
}

func parse(serverURL string) (address *url.URL, target string, err error) {
	address, err = url.Parse(serverURL)
	if err != nil || address.Hostname() == "" {
		return nil, "", errors.New("pgproxy: the server's URL must have the form postgres://user@host:port/database")
	}
	return address, net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "5432")), nil
}

// Close stops listening and closes every connection.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.accepting.Wait()
	p.Cut()
	p.running.Wait()
}

// Redirect sends new connections to another server, as a floating address does
// after a failover. That server must accept the same user and password.
func (p *Proxy) Redirect(serverURL string) error {
	_, target, err := parse(serverURL)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
	return nil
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

// Delay adds d to every round trip from now on, as a distant server would.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// DropNextCommitReply lets the next COMMIT reach the server, waits until it has
// taken effect, and closes that connection instead of passing on the reply. A
// prepared statement outside a transaction counts as a COMMIT.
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

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		ctx, target := p.links, p.target
		p.mu.Unlock()
		p.running.Go(func() { p.serve(ctx, client, target) })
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
