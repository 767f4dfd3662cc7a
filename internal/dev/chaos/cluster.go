//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/internal/dev/pgproxy"
)

// cluster is everything that faults strike.
type cluster struct {
	primary, standby *devpg.Server
	replicas         []*replica
	bouncers         []*bouncer
	release          atomic.Pointer[bank.Release]
	// callers is the way in for starts, signals and the operator. observer
	// follows a failover, and suffers no other fault of the network.
	callers, observer *pgproxy.Proxy
	proxies           []*pgproxy.Proxy
}

var settings = map[string]string{
	"fsync": "on", "shared_buffers": "256MB", "wal_keep_size": "512MB", "wal_retrieve_retry_interval": "100ms",
	// Frequent checkpoints keep crash recovery short.
	"max_wal_size": "128MB",
}

// start brings the cluster up. Call stop even if it fails.
func (c *cluster) start(ctx context.Context, o options, binary string, flags ...string) (err error) {
	if o.database != "" {
		c.primary = &devpg.Server{URL: o.database}
	} else if c.primary, err = devpg.StartPrivate(ctx, settings); err != nil {
		return err
	}
	install := exec.CommandContext(ctx, binary, append([]string{"-install"}, flags...)...)
	install.Env = append(os.Environ(), "DATABASE_URL="+c.primary.URL)
	if out, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("create the tables: %w: %s", err, out)
	}
	if o.database == "" {
		if c.standby, err = c.primary.StartStandby(ctx); err != nil {
			return err
		}
	}
	for range o.workers + 2 {
		proxy, err := pgproxy.Listen(c.primary.URL)
		if err != nil {
			return err
		}
		c.proxies = append(c.proxies, proxy)
	}
	c.observer, c.callers = c.proxies[0], c.proxies[1]
	c.release.Store(new(bank.Original))
	for n, proxy := range c.proxies[2:] {
		onPgx := n%2 == 1
		r := &replica{databaseURL: proxy.URL, command: slices.Concat([]string{binary, fmt.Sprintf("-pgx=%t", onPgx)}, flags)}
		if n%4 >= 2 && findBouncer() != "" {
			// The faults of the network are then between PgBouncer and the server.
			b, err := startBouncer(ctx, filepath.Dir(binary), proxy.URL)
			if err != nil {
				return err
			}
			c.bouncers, r.databaseURL = append(c.bouncers, b), b.url
			if onPgx {
				r.databaseURL += "&default_query_exec_mode=exec"
			}
		}
		c.replicas = append(c.replicas, r)
		if err := r.start(ctx, bank.Original); err != nil {
			return err
		}
	}
	return nil
}

// breakable returns the proxies that network faults strike.
func (c *cluster) breakable() []*pgproxy.Proxy { return c.proxies[1:] }

func (c *cluster) stop() error {
	for _, r := range c.replicas {
		r.kill()
	}
	for _, b := range c.bouncers {
		b.stop()
	}
	for _, proxy := range c.proxies {
		proxy.Close()
	}
	return errors.Join(discard(c.primary), discard(c.standby))
}

func discard(server *devpg.Server) error {
	if server == nil {
		return nil
	}
	_ = server.Crash(context.Background()) // only to save the last checkpoint's time
	return server.Stop()
}
