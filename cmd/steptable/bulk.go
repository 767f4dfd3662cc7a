package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/orchestrator"
)

// bulkResult is what a bulk repair or a migration did, or would do.
type bulkResult struct {
	DryRun bool `json:"dry_run"`
	// Matched is the count beforehand, or for a migration the number that it looked at.
	Matched int `json:"matched"`
	orchestrator.Tally
	// Instances has the refused ones and, in a dry run, the others too.
	Instances []verdict `json:"instances"`
}

type verdict struct {
	ID          string `json:"id"`
	Process     string `json:"process"`
	Version     int    `json:"process_version"`
	BusinessKey string `json:"business_key"`
	Refusal     string `json:"refusal,omitempty"`
}

// inBulk runs a bulk change with progress, and reports what it did even if it then fails.
func (c *cli) inBulk(result bulkResult, change func(orchestrator.Progress) (orchestrator.Tally, error)) error {
	var done atomic.Int64
	total := ""
	if result.Matched > 0 {
		total = fmt.Sprintf(" of %d", result.Matched)
	}
	stop := working(c.stderr, func() string { return fmt.Sprintf("%d%s done", done.Load(), total) })
	result.Instances = []verdict{}
	tally, err := change(func(i orchestrator.Instance, refusal error) {
		done.Add(1)
		v := verdict{ID: i.ID, Process: i.Process, Version: i.ProcessVersion, BusinessKey: i.BusinessKey}
		if refusal != nil {
			v.Refusal = refusal.Error()
		}
		switch {
		case refusal == nil && !result.DryRun:
		case c.json:
			result.Instances = append(result.Instances, v)
		default:
			say(c.stdout, "%s, version %d, %s: %s", describe(i), i.ProcessVersion, standing(i), cmp.Or(v.Refusal, "can move"))
		}
	})
	stop()
	if err != nil && done.Load() == 0 {
		return err
	}
	result.Tally, result.Matched = tally, cmp.Or(result.Matched, int(done.Load()))
	err = cmp.Or(err, answer(c, result, func() {
		if result.DryRun {
			say(c.stdout, "Dry run: %d can move, %d cannot.", tally.Changed, tally.Refused)
		} else {
			say(c.stdout, "%d changed, %d refused.", tally.Changed, tally.Refused)
		}
	}))
	if err == nil && tally.Refused > 0 {
		return fmt.Errorf("refused for %s", counted(tally.Refused, "instance"))
	}
	return err
}

func (c *cli) migrateInstances() *cobra.Command {
	var (
		m     orchestrator.Migration
		pairs []string
	)
	command := &cobra.Command{
		Use: "migrate-instances PROCESS", Short: "Move live instances to another version of their process", Args: operands,
		Example: "  steptable migrate-instances checkout --map 'charge=charge card' --dry-run\n" +
			"  steptable migrate-instances checkout --version 3 --to 4 --reason 'release 12'",
	}
	chosen, flags := newSelection(), command.Flags()
	flags.SortFlags, chosen.flags.SortFlags = false, false
	c.signature(flags, &m.Actor, &m.Reason)
	flags.IntVar(&m.To, "to", 0, "the `version` to move to (default: the current one)")
	flags.StringArrayVar(&pairs, "map", nil, "a step or timer with another name, as `old=new`; may be repeated")
	flags.BoolVar(&m.DryRun, "dry-run", false, "say of each instance whether it can move, and change nothing")
	flags.IntVar(&m.BatchSize, "batch", 100, "how many move in one transaction")
	chosen.flags.Lookup("process").Hidden, chosen.flags.Lookup("live").Hidden = true, true
	flags.AddFlagSet(chosen.flags)
	command.RunE = c.connected(func(ctx context.Context, args []string) (err error) {
		if m.Filter, err = chosen.parse(); err != nil {
			return err
		}
		if m.Filter.Process != "" {
			return misuse("the process is the argument; leave out --process")
		}
		if err := requireReason(m.Reason); err != nil && !m.DryRun {
			return err
		}
		if m.Mapping, err = mappingOf(pairs); err != nil {
			return err
		}
		m.Filter.Process = args[0]
		return c.inBulk(bulkResult{DryRun: m.DryRun}, func(progress orchestrator.Progress) (orchestrator.Tally, error) {
			return c.engine.Migrate(ctx, m, progress)
		})
	})
	return command
}

func mappingOf(pairs []string) (map[string]string, error) {
	mapping := map[string]string{}
	for _, pair := range pairs {
		old, name, paired := strings.Cut(pair, "=")
		if old, name = strings.TrimSpace(old), strings.TrimSpace(name); !paired || mapping[old] != "" {
			return nil, misuse("--map %q: write old=new, and map each name once", pair)
		}
		mapping[old] = name
	}
	return mapping, nil
}
