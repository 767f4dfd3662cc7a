package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

type order struct{}

var collected = steps.NewSignal[struct{}]("collected")

func succeed(context.Context, *order) error { return nil }

// processes has limits of a microsecond where a real shop's would be days.
func processes(notice string) []steps.Definition[order] {
	wait := steps.Wait("await collection", steps.On[order](collected, nil))
	parcel := steps.Define("parcel", steps.Call("reserve", succeed).Undo(succeed), wait)
	charge := steps.Call("charge card", func(context.Context, *order) error { return errors.New("the bank is down") })
	return []steps.Definition[order]{
		steps.Define("ship", steps.Call("book courier", succeed)),
		steps.Define("collect", wait),
		steps.Define("split", steps.Child("send parcel", parcel, func(o *order) order { return *o }, nil)),
		steps.Define("charge", charge.Retry(steps.Interval{Attempts: steps.Forever, Every: time.Hour})).StuckAfter(time.Microsecond),
		steps.Define("approve", wait.Overdue(time.Microsecond)),
		steps.Define("notify", steps.Call(notice, succeed)),
	}
}

type shop struct {
	db     *sql.DB
	schema string
	engine *orchestrator.Engine
	ids    map[string]string
}

func openShop(ctx context.Context, db *sql.DB, schema string) (*shop, error) {
	s := &shop{db: db, schema: schema, ids: map[string]string{}}
	return s, s.deploy(ctx, "send fax")
}

// deploy replaces the engine with one whose last process has a step of this name.
func (s *shop) deploy(ctx context.Context, notice string) (err error) {
	s.engine, err = orchestrator.New(s.db, orchestrator.Config{Schema: s.schema, DisableSweeper: true, Logger: slog.New(slog.DiscardHandler)})
	for _, definition := range processes(notice) {
		if err == nil {
			_, err = orchestrator.Register(ctx, s.engine, definition)
		}
	}
	return err
}

// work runs the engine until stop, which waits for it.
func (s *shop) work(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := s.engine.Run(ctx); err != nil {
			slog.Error("the engine cannot run", "error", err)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (s *shop) breakInstances(ctx context.Context) error {
	stop := s.work(ctx)
	err := s.start(ctx, func(f fault) bool { return f.ready != "" })
	if err == nil {
		err = s.await(ctx, func(f fault) string { return f.ready })
	}
	if stop(); err != nil {
		return err
	}
	if err := s.start(ctx, func(f fault) bool { return f.ready == "" }); err != nil {
		return err
	}
	for _, f := range faults {
		if _, err := s.db.ExecContext(ctx, s.sql(f, f.harm)); err != nil {
			return fmt.Errorf("break %s: %w", f.key, err)
		}
	}
	return s.deploy(ctx, "send email")
}

func (s *shop) start(ctx context.Context, chosen func(fault) bool) error {
	for _, f := range faults {
		if chosen(f) {
			started, err := orchestrator.Open[order](s.engine, f.process).Start(ctx, f.key, order{})
			if err != nil {
				return err
			}
			s.ids[f.key] = started.ID
		}
	}
	return nil
}

// await waits until each instance's condition, if it has one, holds.
func (s *shop) await(ctx context.Context, condition func(fault) string) error {
	for _, f := range faults {
		for holds := condition(f) == ""; !holds; time.Sleep(10 * time.Millisecond) {
			if err := s.db.QueryRowContext(ctx, s.sql(f, `SELECT `+condition(f)+` FROM {s}.process_instance i`+row)).Scan(&holds); err != nil {
				return fmt.Errorf("wait for %s: %w", f.key, err)
			}
		}
	}
	return nil
}

func (s *shop) sql(f fault, query string) string {
	return strings.NewReplacer("{s}", s.schema, "{id}", "'"+s.ids[f.key]+"'").Replace(query)
}
