package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/external"
	"github.com/steptable/steptable/ingress"
)

const (
	challenge = `Basic realm="steptable", charset="UTF-8"`
	// farewell is how long open requests may go on after an interrupt.
	farewell = 5 * time.Second
)

type serveFlags struct{ addr, users, cert, key string }

func (c *cli) serve() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use: "serve", Short: "Serve the support console", Args: operands,
		Long: "Serve the support console.\n\nWithout users it is read-only, and listens only on a loopback address.\n" +
			"Each line of --users or STEPTABLE_USERS is name:role:password, and a role\nis viewer, operator, admin, worker, camunda or client, and role@tenant\nconfines the user to that tenant.\nOutside workers use /engine-rest, and clients /ingress.",
	}
	flags := command.Flags()
	flags.StringVar(&f.addr, "addr", "127.0.0.1:8080", "the `host:port` to listen on")
	flags.StringVar(&f.users, "users", "", "the `file` of those who may sign in (STEPTABLE_USERS)")
	flags.StringVar(&f.cert, "tls-cert", "", "the certificate's PEM `file`, to serve HTTPS")
	flags.StringVar(&f.key, "tls-key", "", "its key's PEM `file`")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	command.RunE = c.runs(func(ctx context.Context, _ []string) error {
		accounts, err := c.users(f.users)
		if err != nil {
			return err
		}
		addr, err := net.ResolveTCPAddr("tcp", f.addr)
		if err != nil {
			return misuse("--addr: %w; write host:port, such as 127.0.0.1:8080", err)
		}
		if accounts == nil && !addr.IP.IsLoopback() {
			return misuse("%s can be reached from other machines, so it needs --users or STEPTABLE_USERS", f.addr)
		}
		handler, err := c.site(ctx, accounts)
		if err != nil {
			return err
		}
		listener, scheme, err := f.listen(addr)
		if err != nil {
			return err
		}
		defer listener.Close()
		if scheme == "http" && !addr.IP.IsLoopback() {
			say(c.stderr, "warning: passwords and payloads travel unencrypted; add --tls-cert and --tls-key, or put a proxy in front")
		}
		if err := c.announce(scheme+"://"+listener.Addr().String()+"/", accounts == nil); err != nil {
			return err
		}
		return c.serveUntilDone(ctx, listener, handler)
	})
	return command
}

func (f serveFlags) listen(addr *net.TCPAddr) (net.Listener, string, error) {
	if f.cert == "" {
		listener, err := net.Listen("tcp", addr.String())
		return listener, "http", err
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	listener, err := tls.Listen("tcp", addr.String(), &tls.Config{Certificates: []tls.Certificate{pair}})
	return listener, "https", err
}

// serving is where the console can be found.
type serving struct {
	URL      string `json:"url"`
	ReadOnly bool   `json:"read_only"`
}

func (c *cli) announce(address string, readOnly bool) error {
	return answer(c, serving{address, readOnly}, func() {
		if readOnly {
			address += " (read-only; for repairs, add --users)"
		}
		say(c.stdout, "The console is at %s", address)
	})
}

func (c *cli) serveUntilDone(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		BaseContext: func(net.Listener) context.Context { return context.WithoutCancel(ctx) }, // for --tenant
		Handler:     handler, ErrorLog: slog.NewLogLogger(c.logger().Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if server.Shutdown(patience) != nil {
		return server.Close()
	}
	return nil
}

// site connects, and returns all that is served.
func (c *cli) site(ctx context.Context, accounts users) (http.Handler, error) {
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	// Missing tables or keys are better reported now than on the first page.
	if err := c.checkKeys(ctx); err != nil {
		return nil, err
	}
	if accounts == nil {
		console, err := admin.New(c.engine, admin.Config{Logger: c.logger(), Authorize: func(*http.Request) (admin.Actor, error) {
			return admin.Actor{Name: "local", Role: admin.RoleViewer}, nil
		}})
		return onlyLocal(console), err
	}
	console, err := admin.New(c.engine, admin.Config{Logger: c.logger(), Challenge: challenge, Authorize: accounts.person})
	if err != nil {
		return nil, err
	}
	workers, err := external.New(c.engine, accounts.worker)
	if err != nil {
		return nil, err
	}
	clients, err := ingress.New(c.engine, accounts.client)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { workers.Close(); clients.Close() }) // or their long polls would hold up the shutdown
	mux := http.NewServeMux()
	mux.Handle("/", console)
	mux.Handle("/engine-rest/", workers)
	mux.Handle("/ingress/", clients)
	return newThrottle(accounts, time.Now).guard(mux), nil
}

// onlyLocal keeps out a web page that has pointed its own host name at 127.0.0.1.
func onlyLocal(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := (&url.URL{Host: r.Host}).Hostname(); !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			http.Error(w, "Without users, this console answers only at localhost or a loopback address.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
