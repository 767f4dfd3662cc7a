//go:build unix

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// layer is what a fault strikes. Faults in different layers overlap.
type layer int

const (
	workers layer = iota
	network
	database
	layers
)

type fault struct {
	name  string
	layer layer
	// cause breaks something, and returns when it is mended.
	cause func(c *cluster, ctx context.Context, random *rand.Rand) error
}

var (
	kill     = fault{"SIGKILL of a worker", workers, (*cluster).killWorker}
	freeze   = fault{"SIGSTOP of a worker, past its lease", workers, (*cluster).freezeWorker}
	deploy   = fault{"rolling deploy", workers, rollTo(bank.Changed)}
	rollback = fault{"rolling rollback", workers, rollTo(bank.RolledBack)}
	drop     = fault{"spell of dropped COMMIT replies", network, (*cluster).dropReplies}
	silence  = fault{"silent network", network, (*cluster).silenceNetwork}
	restart  = fault{"immediate restart of PostgreSQL", database, (*cluster).restartDatabase}
	failover = fault{"failover to the standby", database, (*cluster).failOver}
)

// schedule draws n faults: one of each kind, then 16 of the cheaper kinds, and so on in turn.
func schedule(random *rand.Rand, n int) []fault {
	var all []fault
	for len(all) < n {
		for _, deck := range [][]fault{
			{kill, freeze, deploy, deploy, drop, silence, restart, failover},
			{kill, kill, kill, kill, kill, freeze, freeze, freeze, drop, drop, drop, drop, silence, silence, silence, restart},
		} {
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			all = append(all, deck...)
		}
	}
	deployed := false
	for i, f := range all {
		if f.name == deploy.name {
			if deployed {
				all[i] = rollback
			}
			deployed = !deployed
		}
	}
	return all[:n]
}

func (c *cluster) killWorker(ctx context.Context, random *rand.Rand) error {
	r := c.replicas[random.IntN(len(c.replicas))]
	if err := r.checkAlive(); err != nil {
		return err
	}
	r.kill()
	return r.start(ctx, *c.release.Load())
}

func (c *cluster) freezeWorker(ctx context.Context, random *rand.Rand) error {
	r := c.replicas[random.IntN(len(c.replicas))]
	if err := r.process.Signal(syscall.SIGSTOP); err != nil {
		return errors.Join(err, r.checkAlive())
	}
	pause(ctx, between(random, lease*5/4, lease*2))
	return r.process.Signal(syscall.SIGCONT)
}

func rollTo(release bank.Release) func(*cluster, context.Context, *rand.Rand) error {
	return func(c *cluster, ctx context.Context, _ *rand.Rand) error {
		c.release.Store(&release)
		for _, r := range c.replicas {
			if err := r.shutDown(ctx); err != nil {
				return err
			}
			if err := r.start(ctx, release); err != nil {
				return err
			}
		}
		return nil
	}
}

func (c *cluster) dropReplies(ctx context.Context, random *rand.Rand) error {
	for _, proxy := range c.breakable() {
		proxy.DropCommitReplies(0.1)
		defer proxy.DropCommitReplies(0)
	}
	pause(ctx, between(random, lease/4, lease/2))
	return nil
}

// silenceNetwork cuts off one worker, or the callers, for less or more than a lease.
func (c *cluster) silenceNetwork(ctx context.Context, random *rand.Rand) error {
	proxy := c.breakable()[random.IntN(len(c.breakable()))]
	proxy.Silence()
	defer proxy.Resume()
	pause(ctx, between(random, lease/2, lease*2))
	if random.IntN(2) == 0 {
		proxy.Cut() // what was held back is lost rather than late
	}
	return nil
}

func (c *cluster) restartDatabase(ctx context.Context, _ *rand.Rand) error {
	if err := c.primary.Restart(ctx); err != nil {
		return err
	}
	return c.primary.AwaitStandby(ctx)
}

func (c *cluster) failOver(ctx context.Context, _ *rand.Rand) (err error) {
	old := c.primary
	if err := old.Crash(ctx); err != nil {
		return err
	}
	// Clients arrive before the promotion, and so meet a read-only server too.
	for _, proxy := range c.proxies {
		if err := proxy.Redirect(c.standby.URL); err != nil {
			return err
		}
	}
	c.primary, c.standby = c.standby, nil
	if err := errors.Join(c.primary.Promote(ctx), old.Stop()); err != nil {
		return err
	}
	c.standby, err = c.primary.StartStandby(ctx)
	return err
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

// pause waits for d, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
