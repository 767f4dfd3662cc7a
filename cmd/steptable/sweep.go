package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/sweeper"
)

func (c *cli) sweep() *cobra.Command {
	var (
		config sweeper.Config
		dryRun bool
	)
	command := &cobra.Command{
		Use: "sweep", Short: "Find and mend the instances that nothing else would move", Args: operands,
		Long: "Find and mend the instances that nothing else would move, once and now.\n\n" +
			"It cannot read the service's settings: repeat those that differ from the defaults.",
	}
	flags := command.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "report, and change nothing")
	flags.DurationVar(&config.Grace, "grace", 0, "how long workers have before the sweeper steps in (default 1m)")
	flags.DurationVar(&config.StuckAfter, "stuck-after", 0, "how long a step may go on retrying; negative is for ever (default 72h)")
	flags.DurationVar(&config.Retention, "retention", 0, "also delete, unarchived, what finished longer ago than this, such as 2160h")
	command.RunE = c.connected(func(ctx context.Context, _ []string) error {
		config.Schema, config.Shards = c.schema, c.shards
		config.Keys, _ = c.keys() // connect has checked them
		s, err := sweeper.New(c.db, config)
		if err != nil {
			return err
		}
		perform := s.Sweep
		if dryRun {
			perform = s.DryRun
		}
		stop := working(c.stderr, func() string { return "sweeping" })
		report, err := perform(ctx)
		if stop(); err != nil && report.Examined == 0 && len(report.Counts) == 0 {
			return err
		}
		return cmp.Or(err, answer(c, report, func() { c.swept(report) }))
	})
	return command
}

func (c *cli) swept(report sweeper.Report) {
	var rows [][]string
	for _, f := range report.Findings {
		subject := describe(orchestrator.Instance{BusinessKey: f.BusinessKey, Tenant: f.Tenant, Process: f.Process})
		if f.InstanceID == "" {
			subject = fmt.Sprintf("version %d of %s", f.ProcessVersion, f.Process)
		}
		rows = append(rows, []string{string(f.Kind), subject, f.Detail})
	}
	table(c.stdout, rows)
	summary := "Examined " + counted(report.Examined, "live instance")
	for _, kind := range slices.Sorted(maps.Keys(report.Counts)) {
		summary += fmt.Sprintf("; %s: %d", kind, report.Counts[kind])
	}
	switch {
	case len(report.Counts) == 0:
		summary += "; found nothing"
	case report.DryRun:
		summary += ". This was a dry run, which changed nothing"
	}
	say(c.stdout, "%s.", summary)
}
