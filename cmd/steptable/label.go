package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

// labelFilter reads "name=value" or, for any label, "=value" or a value with no "=".
func labelFilter(given string) (name, value string) {
	if name, value, named := strings.Cut(given, "="); named {
		return strings.TrimSpace(name), value
	}
	return "", given
}

// withLabelled adds to the instances that have a key those that have it as a label.
func (c *cli) withLabelled(ctx context.Context, page orchestrator.Page, typed string) (orchestrator.Page, error) {
	labelled, err := c.engine.List(ctx, orchestrator.Filter{LabelValue: typed}, "", largestPage)
	for _, i := range labelled.Instances {
		if !slices.ContainsFunc(page.Instances, func(known orchestrator.Instance) bool { return known.ID == i.ID }) {
			page.Instances = append(page.Instances, i)
		}
	}
	if labelled.Next != "" {
		say(c.stderr, "More have this label; page through them with: steptable list --label")
	}
	return page, err
}

func (c *cli) relabel() *cobra.Command {
	var after string
	command := &cobra.Command{Use: "relabel PROCESS", Short: "Give existing instances the labels of the current version", Args: operands}
	command.Flags().StringVar(&after, "after", "", "go on from the `cursor` that an interrupted run gave")
	command.RunE = c.connected(func(ctx context.Context, args []string) error {
		var total orchestrator.Relabelled
		var count atomic.Int64
		stop := working(c.stderr, func() string { return fmt.Sprintf("%d labelled", count.Load()) })
		for more := true; more; more = after != "" {
			done, err := c.engine.Relabel(ctx, args[0], after)
			if err != nil {
				if stop(); after != "" {
					say(c.stderr, "To go on from here, add: --after %s", after)
				}
				return err
			}
			after, total.Instances, total.Unreadable = done.Next, int(count.Add(int64(done.Instances))), append(total.Unreadable, done.Unreadable...)
		}
		stop()
		err := answer(c, total, func() { say(c.stdout, "Labelled %d instances.", total.Instances) })
		if err == nil && len(total.Unreadable) > 0 {
			return fmt.Errorf("%d could not be read, such as %s; see steptable show", len(total.Unreadable), total.Unreadable[0])
		}
		return err
	})
	return command
}

func (c *cli) unmatched() *cobra.Command {
	var before int64
	command := &cobra.Command{Use: "unmatched", Short: "List the signals by label that have reached nobody", Args: operands}
	command.Flags().Int64Var(&before, "after", 0, "go on from the `cursor` that the last page gave")
	command.RunE = c.connected(func(ctx context.Context, _ []string) error {
		page, err := inspect.New(c.engine).UnmatchedSignals(ctx, before)
		if err != nil {
			return err
		}
		return answer(c, page, func() {
			if len(page.Signals) == 0 {
				say(c.stderr, "No signal is unmatched.")
				return
			}
			rows := [][]string{{"LABEL", "VALUE", "PROCESS", "SIGNAL", "MESSAGE ID", "SENT", "STATE"}}
			for _, s := range page.Signals {
				state := "kept until " + clock(s.ExpiresAt)
				if s.Expired {
					state = "expired"
				}
				rows = append(rows, []string{s.Label, shorten(s.Value, 60), s.Process, s.Name, s.MessageID, clock(s.SentAt), state})
			}
			if table(c.stdout, rows); page.Earlier != 0 {
				say(c.stderr, "For more, add: --after %d", page.Earlier)
			}
		})
	})
	return command
}
