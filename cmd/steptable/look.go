package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

const largestPage = 1000

func (c *cli) find() *cobra.Command {
	var prefix bool
	command := &cobra.Command{Use: "find KEY", Short: "Find a business key or a label's value in all processes, ignoring letter case", Args: operands}
	command.Flags().BoolVar(&prefix, "prefix", false, "find the keys that begin with KEY")
	command.RunE = c.connected(func(ctx context.Context, args []string) error {
		filter := orchestrator.Filter{Key: args[0]}
		if prefix {
			filter = orchestrator.Filter{KeyPrefix: args[0]}
		}
		if args[0] == "" {
			return misuse("the key is empty")
		}
		page, err := c.engine.List(ctx, filter, "", largestPage)
		if err == nil && !prefix {
			page, err = c.withLabelled(ctx, page, args[0])
		}
		if err == nil {
			err = answer(c, page, func() { c.instances(page.Instances) })
		}
		if err == nil && len(page.Instances) == 0 {
			return noSuchKey(args[0], "", !prefix)
		}
		if err == nil && page.Next != "" && !c.json {
			say(c.stderr, "There are more; page through them with: steptable list --key-prefix")
		}
		return err
	})
	return command
}

func noSuchKey(key, process string, suggestPrefix bool) error {
	message := fmt.Sprintf("no instance has the key %q", key)
	if process != "" {
		message += fmt.Sprintf(" in process %q", process)
	}
	if suggestPrefix {
		message += "; if that is only its beginning, use: steptable find --prefix"
	}
	return errors.New(message)
}

func (c *cli) list() *cobra.Command {
	var (
		after string
		limit int
		count bool
	)
	command := &cobra.Command{
		Use: "list", Short: "List instances, newest first", Args: operands,
		Example: "  steptable list --status failed --process checkout\n  steptable list --since 2h --field customer.country=DE --count",
	}
	chosen := newSelection()
	command.Flags().AddFlagSet(chosen.flags)
	command.Flags().IntVar(&limit, "limit", 50, "how many to list, at most 1000")
	command.Flags().StringVar(&after, "after", "", "go on from the `cursor` that the last page gave")
	command.Flags().BoolVar(&count, "count", false, "only count them")
	command.RunE = c.connected(func(ctx context.Context, _ []string) error {
		filter, err := chosen.parse()
		if err != nil {
			return err
		}
		if count {
			n, err := c.count(ctx, filter)
			if err != nil {
				return err
			}
			return answer(c, orchestrator.Count{N: n}, func() { say(c.stdout, "%d", n) })
		}
		if limit < 1 || limit > largestPage {
			return misuse("--limit must be from 1 to %d", largestPage)
		}
		page, err := c.fullPage(ctx, filter, after, limit)
		if err != nil {
			return err
		}
		return answer(c, page, func() {
			if c.instances(page.Instances); len(page.Instances) == 0 {
				say(c.stderr, "No instance matches.")
			} else if page.Next != "" {
				say(c.stderr, "For more, add: --after %s", page.Next)
			}
		})
	})
	return command
}

// fullPage goes on where a bounded search stops: at a terminal, one can wait or interrupt.
func (c *cli) fullPage(ctx context.Context, filter orchestrator.Filter, after string, limit int) (orchestrator.Page, error) {
	defer working(c.stderr, func() string { return "searching" })()
	whole := orchestrator.Page{Instances: []orchestrator.Instance{}, Next: after}
	for {
		page, err := c.engine.List(ctx, filter, whole.Next, limit-len(whole.Instances))
		if whole.Instances, whole.Next = append(whole.Instances, page.Instances...), page.Next; err != nil || !page.Partial {
			return whole, err
		}
	}
}

// count is exact, however long that takes.
func (c *cli) count(ctx context.Context, filter orchestrator.Filter) (n int, err error) {
	defer working(c.stderr, func() string { return "counting" })()
	for after := ""; ; {
		page, err := c.engine.List(ctx, filter, after, largestPage)
		if n, after = n+len(page.Instances), page.Next; err != nil || after == "" {
			return n, err
		}
	}
}

func (c *cli) instances(all []orchestrator.Instance) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"KEY", "PROCESS", "VERSION", "STATUS", "STEP", "STARTED", "ID", "ERROR OR REASON"}}
	for _, i := range all {
		rows = append(rows, []string{
			keyOf(i), i.Process, strconv.Itoa(i.ProcessVersion), string(i.Status), cmp.Or(i.CurrentStep, "-"),
			clock(i.CreatedAt), i.ID, shorten(cmp.Or(i.LastError, i.Reason), 60),
		})
	}
	table(c.stdout, rows)
}

// resolve finds the one instance that an id or a business key stands for. A key stands for its latest generation.
func (c *cli) resolve(ctx context.Context, name, process string) (orchestrator.Instance, error) {
	inProcess := func(i orchestrator.Instance) bool { return process == "" || i.Process == process }
	instance, err := c.engine.Get(ctx, strings.TrimSpace(name))
	if err == nil && inProcess(instance) || err != nil && !errors.Is(err, orchestrator.ErrInvalid) && !errors.Is(err, orchestrator.ErrNotFound) {
		return instance, err
	}
	if name == "" {
		return instance, misuse("the key is empty")
	}
	found, err := c.engine.Find(ctx, name)
	if err != nil && !errors.Is(err, orchestrator.ErrInvalid) {
		return instance, err
	}
	if found = slices.DeleteFunc(found, func(i orchestrator.Instance) bool { return !inProcess(i) }); len(found) == 0 {
		page, err := c.fullPage(ctx, orchestrator.Filter{Key: name, Process: process}, "", largestPage)
		if err != nil {
			return instance, err
		}
		found = latestGenerations(page.Instances)
	}
	switch len(found) {
	case 0:
		return instance, noSuchKey(name, process, true)
	case 1:
		return found[0], nil
	}
	message := fmt.Sprintf("%q could mean %d instances; add --process or --tenant, or give the id:", name, len(found))
	for _, i := range found {
		message += fmt.Sprintf("\n%s  %s is %s", i.ID, describe(i), i.Status)
	}
	return instance, errors.New(message)
}

func latestGenerations(all []orchestrator.Instance) []orchestrator.Instance {
	slices.SortFunc(all, func(a, b orchestrator.Instance) int {
		return cmp.Or(cmp.Compare(a.Process, b.Process), cmp.Compare(a.BusinessKey, b.BusinessKey), cmp.Compare(a.Tenant, b.Tenant), b.Generation-a.Generation)
	})
	return slices.CompactFunc(all, func(a, b orchestrator.Instance) bool {
		return a.Process == b.Process && a.BusinessKey == b.BusinessKey && a.Tenant == b.Tenant
	})
}

// keyOf is the business key, with its tenant if it has one.
func keyOf(i orchestrator.Instance) string {
	if i.Tenant != "" {
		return i.BusinessKey + " (" + i.Tenant + ")"
	}
	return i.BusinessKey
}

func describe(i orchestrator.Instance) string {
	if i.Tenant != "" {
		return fmt.Sprintf("%q of %s (tenant %s)", i.BusinessKey, i.Process, i.Tenant)
	}
	return fmt.Sprintf("%q of %s", i.BusinessKey, i.Process)
}

func (c *cli) processes() *cobra.Command {
	command := &cobra.Command{Use: "processes", Short: "List the processes, their versions and who serves them", Args: operands}
	command.RunE = c.connected(func(ctx context.Context, _ []string) error {
		all, err := inspect.New(c.engine).Processes(ctx)
		if err != nil {
			return err
		}
		return answer(c, all, func() {
			rows := [][]string{{"PROCESS", "VERSION", "LIVE", "PARKED", "WORKERS", "CREATED", "MISSING CODE"}}
			for _, p := range all {
				for _, v := range p.Versions {
					number := strconv.Itoa(v.Version)
					if v.Current {
						number += " (current)"
					}
					rows = append(rows, []string{p.Name, number, v.Live.String(), v.Parked.String(), strconv.Itoa(v.Workers), clock(v.CreatedAt), strings.Join(v.Missing, ", ")})
				}
			}
			table(c.stdout, rows)
		})
	})
	return command
}
