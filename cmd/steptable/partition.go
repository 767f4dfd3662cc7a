package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
)

func (c *cli) partitionLog() *cobra.Command {
	var span time.Duration
	command := &cobra.Command{
		Use: "partition-log", Short: "Partition the history by time, so that retention drops whole tables", Args: operands,
		Long: "Partition the history by time, beside running replicas, so that retention drops whole tables.\n\n" +
			"Run it as the role that owns the tables, which the sweeper then needs too. It reads the log once.\n" +
			"Run it again after an interruption, or to change the span of future partitions.",
	}
	command.Flags().DurationVar(&span, "span", 24*time.Hour, "how much time one partition covers")
	command.RunE = c.connected(func(ctx context.Context, _ []string) error {
		stop := working(c.stderr, func() string { return "partitioning" })
		err := c.engine.Sweeper().PartitionLog(ctx, span)
		if stop(); err != nil {
			return err
		}
		return answer(c, map[string]string{"span": span.String()}, func() { say(c.stdout, "The log is partitioned. Each new partition covers %s.", span) })
	})
	return command
}
