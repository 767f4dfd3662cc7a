//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/internal/dev/pgproxy"
)

// cluster is everything that faults strike.
type cluster struct {
	primary, standby *devpg.Server
	replicas         []*replica
	release          bank.Release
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
func (c *cluster) start(ctx context.Context, o options, binary, ledgerURL string) (err error) {
	if c.primary, err = devpg.StartPrivate(ctx, settings); err != nil {
		return err
	}
	install := exec.CommandContext(ctx, binary, "-install")
	install.Env = append(os.Environ(), "DATABASE_URL="+c.primary.URL)
	if out, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("create the tables: %w: %s", err, out)
	}
	if c.standby, err = c.primary.StartStandby(ctx); err != nil {
		return err
	}
	for range o.workers + 2 {
		proxy, err := pgproxy.Listen(c.primary.URL)
		if err != nil {
			return err
		}
		c.proxies = append(c.proxies, proxy)
	}
	c.observer, c.callers, c.release = c.proxies[0], c.proxies[1], bank.Original
	for n, proxy := range c.proxies[2:] {
		r := &replica{proxy: proxy, command: []string{binary, "-ledger", ledgerURL, fmt.Sprintf("-v=%t", o.verbose), fmt.Sprintf("-pgx=%t", n%3 == 1)}}
		c.replicas = append(c.replicas, r)
		if err := r.start(ctx, c.release); err != nil {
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
