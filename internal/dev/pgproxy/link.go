package pgproxy

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// Message types of PostgreSQL's wire protocol.
const (
	simpleQuery   = 'Q'
	bind          = 'B'
	readyForQuery = 'Z'
)

// link is one client's connection and its counterpart to the server.
type link struct {
	proxy          *Proxy
	client, server net.Conn
	dropReply      atomic.Bool
	inTransaction  atomic.Bool
}

func (p *Proxy) serve(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	var dialer net.Dialer
	server, err := dialer.DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	l := &link{proxy: p, client: client, server: server}
	for _, forward := range []func(context.Context){l.forwardRequests, l.forwardReplies} {
		p.running.Go(func() {
			forward(ctx)
			_ = p.awaitSound(ctx) // a silent network hides a hang-up too
			hangUp()
		})
	}
	<-ctx.Done()
}

func (l *link) forwardRequests(ctx context.Context) {
	from, to := bufio.NewReader(l.client), bufio.NewWriter(l.server)
	marked := false
	// The first message, a start-up or a cancel request, has no type byte.
	for typeBytes := 0; ; typeBytes = 1 {
		message, err := readMessage(from, typeBytes)
		if err != nil || l.proxy.awaitSound(ctx) != nil {
			return
		}
		marked = marked || l.proxy.marks(message)
		switch {
		case isQuery(message, "COMMIT"), chains(message), runsPrepared(message) && !l.inTransaction.Load():
			l.dropReply.Store(l.proxy.shouldDrop(marked))
			marked = false
		case isQuery(message, "ROLLBACK"):
			marked = false
		}
		if from.Buffered() == 0 { // the client has said all, and waits
			time.Sleep(time.Duration(l.proxy.delay.Load()))
		}
		if relay(message, from, to) != nil {
			return
		}
	}
}

func (l *link) forwardReplies(ctx context.Context) {
	from, to := bufio.NewReader(l.server), bufio.NewWriter(l.client)
	for {
		message, err := readMessage(from, 1)
		if err != nil || l.proxy.awaitSound(ctx) != nil {
			return
		}
		if message[0] == readyForQuery {
			l.inTransaction.Store(message[5] != 'I')
		}
		if l.dropReply.Load() {
			if message[0] == readyForQuery {
				l.proxy.countDrop()
				return
			}
			continue
		}
		if relay(message, from, to) != nil {
			return
		}
	}
}

// relay passes a message on, in one packet with those that came with it.
func relay(message []byte, from *bufio.Reader, to *bufio.Writer) error {
	if _, err := to.Write(message); err != nil || from.Buffered() > 0 {
		return err
	}
	return to.Flush()
}

// readMessage returns one whole message: its type, its length and its body.
func readMessage(from *bufio.Reader, typeBytes int) ([]byte, error) {
	header, err := from.Peek(typeBytes + 4)
	if err != nil {
		return nil, err
	}
	length := max(4, binary.BigEndian.Uint32(header[typeBytes:])) // counts itself
	message := make([]byte, typeBytes+int(length))
	_, err = io.ReadFull(from, message)
	return message, err
}

func isQuery(message []byte, statement string) bool {
	return message[0] == simpleQuery && bytes.EqualFold(bytes.Trim(message[5:], "\x00; \n"), []byte(statement))
}

func chains(message []byte) bool {
	return message[0] == simpleQuery && bytes.Contains(message, []byte("COMMIT AND CHAIN"))
}

// runsPrepared reports whether a message binds a named statement to the unnamed
// portal. Outside a transaction, that statement commits by itself.
func runsPrepared(message []byte) bool {
	return message[0] == bind && len(message) > 6 && message[5] == 0 && message[6] != 0
}
