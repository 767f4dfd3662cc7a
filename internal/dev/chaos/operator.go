//go:build unix

package main

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/tasks"
)

const (
	actor  = "operator"
	reason = "chaos run"
)

// operate does, until ctx ends, what sagas need people for. What fails is
// still there to be done on the next round.
func (c *callers) operate(ctx context.Context) {
	var duties sync.WaitGroup
	every := func(period time.Duration, duty func(context.Context)) {
		duties.Go(func() {
			for pause(ctx, period) {
				bounded, cancel := context.WithTimeout(ctx, 2*lease)
				duty(bounded)
				cancel()
			}
		})
	}
	for action, filter := range map[orchestrator.Action]orchestrator.Filter{
		orchestrator.ActionRetry:     {Statuses: []orchestrator.Status{orchestrator.StatusFailed}},
		orchestrator.ActionResume:    {Statuses: []orchestrator.Status{orchestrator.StatusPaused}},
		orchestrator.ActionFireTimer: {Statuses: []orchestrator.Status{orchestrator.StatusWaiting}, Step: bank.StepCoolOff},
	} {
		every(400*time.Millisecond, func(ctx context.Context) {
			page, _ := c.engine.List(ctx, filter, "", 200)
			for _, instance := range page.Instances {
				_ = c.repair(ctx, instance.ID, orchestrator.Repair{Action: action})
			}
		})
	}
	every(400*time.Millisecond, c.approve)
	every(time.Second, c.migrate)
	duties.Wait()
}

// rotateKeys rewrites the tables under the key of each release, as its deploy goes on.
func (r *run) rotateKeys(ctx context.Context, db *sql.DB) error {
	for done := bank.Original; pause(ctx, 200*time.Millisecond); {
		release := *r.cluster.release.Load()
		if release == done {
			continue
		}
		engine, err := orchestrator.New(db, r.config(release))
		if err != nil {
			return err
		}
		bounded, cancel := context.WithTimeout(ctx, faultTimeout)
		rows, err := engine.Encrypt(bounded, nil)
		cancel()
		r.accepted.add(rewritten, rows)
		if err == nil {
			done = release
		}
	}
	return nil
}

func (c *callers) approve(ctx context.Context) {
	desk := tasks.For(c.engine, tasks.Person{ID: actor})
	page, _ := desk.List(ctx, tasks.Query{Limit: 200})
	for _, task := range page.Tasks {
		_ = c.count("task", desk.Complete(ctx, task.ID, nil))
	}
}

// migrate moves what it can to the version that was deployed last.
func (c *callers) migrate(ctx context.Context) {
	moved, _ := c.engine.Migrate(ctx, orchestrator.Migration{Filter: orchestrator.Filter{Process: bank.Process}, Actor: actor, Reason: reason}, nil)
	c.accepted.add("migration", moved.Changed)
}

func (c *callers) repair(ctx context.Context, id string, repair orchestrator.Repair) error {
	repair.Actor, repair.Reason, repair.Revision = actor, reason, orchestrator.AnyRevision
	_, err := c.engine.Repair(ctx, id, repair)
	return c.count(string(repair.Action), err)
}

func (c *callers) count(what string, err error) error {
	if err == nil {
		c.accepted.add(what, 1)
	}
	return err
}
