package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/orchestrator"
)

// keys reads STEPTABLE_KEYS. There is no flag, which other users of the machine could read.
func (c *cli) keys() (encryption.Keys, error) {
	list := c.getenv("STEPTABLE_KEYS")
	if list == "" {
		return nil, nil
	}
	keys, err := encryption.ParseKeys(list)
	if err != nil {
		return nil, misuse("STEPTABLE_KEYS: %w", err)
	}
	return keys, nil
}

// checkKeys fails if the newest instance cannot be decrypted. What a command
// without the service's keys stored would be in the clear, or unreadable to the service.
func (c *cli) checkKeys(ctx context.Context) error {
	ctx = tenant.Unconfine(ctx)
	page, err := c.engine.List(ctx, orchestrator.Filter{}, "", 1)
	if err != nil || len(page.Instances) == 0 {
		return err
	}
	if _, err := c.engine.Get(ctx, page.Instances[0].ID); errors.Is(err, encryption.ErrKey) {
		return err
	}
	return nil
}

// confined applies --tenant. An empty name stands for the instances that have no tenant.
func (c *cli) confined(command *cobra.Command) context.Context {
	if !command.Flags().Changed("tenant") {
		return command.Context()
	}
	return orchestrator.Confine(command.Context(), orchestrator.Scope{Tenants: []string{c.tenant}})
}

func (c *cli) erase() *cobra.Command {
	var (
		erasure orchestrator.Erasure
		label   string
		yes     bool
	)
	command := &cobra.Command{
		Use: "erase [KEY]", Short: "Remove all data of a finished key, or of those with a label, for good", Args: operands,
		Long: "Remove all data of a finished key: every generation, with all children.\n\n" +
			"What stays is the key, so that it does not start again, and who erased it and why.\nWithout --yes it only says what would go.",
		Example: "  steptable erase order-1042 --reason 'ticket 4711' --yes\n  steptable erase --label email=ana@example.com --tenant acme",
	}
	flags := command.Flags()
	flags.SortFlags = false
	c.signature(flags, &erasure.Actor, &erasure.Reason)
	flags.StringVar(&erasure.Process, "process", "", "the key's process, if several have it")
	flags.StringVar(&label, "label", "", "in place of KEY, all with this label, as `name=value`")
	flags.BoolVarP(&yes, "yes", "y", false, "go ahead")
	command.RunE = c.connected(func(ctx context.Context, args []string) error {
		if err := requireReason(erasure.Reason); err != nil && yes {
			return err
		}
		if (label == "") == (len(args) == 0) {
			return misuse("give either a key or --label")
		}
		erasure.DryRun = !yes
		if erasure.LabelName, erasure.LabelValue = labelFilter(label); label == "" {
			found, err := c.resolve(ctx, args[0], erasure.Process)
			if err != nil {
				return err
			}
			erasure.BusinessKey, erasure.Tenant, erasure.Process = found.BusinessKey, found.Tenant, found.Process
		}
		stop := working(c.stderr, func() string { return "erasing" })
		erased, err := c.engine.Erase(ctx, erasure)
		if stop(); err != nil {
			return err
		}
		what := counted(erased.Instances, "instance")
		if erased.Signals > 0 {
			what += " and " + counted(erased.Signals, "unmatched signal")
		}
		for _, k := range erased.Keys {
			what += "\n  " + describe(orchestrator.Instance{BusinessKey: k.BusinessKey, Tenant: k.Tenant, Process: k.Process})
		}
		if !yes {
			return fmt.Errorf("nothing was changed; add --yes to erase, for good, %s", what)
		}
		return answer(c, erased, func() { fmt.Fprintln(c.stdout, plainLines("Erased "+what)) })
	})
	return command
}

func (c *cli) encrypt() *cobra.Command {
	command := &cobra.Command{
		Use: "encrypt", Short: "Encrypt all stored data with the first key of STEPTABLE_KEYS", Args: operands,
		Long: "Encrypt all stored data with the first key of STEPTABLE_KEYS, beside running replicas.\n\n" +
			"Give every replica that key first. Afterwards, the tables need no other key.",
	}
	command.RunE = c.connected(func(ctx context.Context, _ []string) error {
		if c.getenv("STEPTABLE_KEYS") == "" {
			return misuse("STEPTABLE_KEYS is not set; set it to the service's keys, as name:secret,name:secret")
		}
		var done atomic.Int64
		stop := working(c.stderr, func() string { return fmt.Sprintf("%d rows done", done.Load()) })
		rows, err := c.engine.Encrypt(ctx, func(rows int) { done.Store(int64(rows)) })
		if stop(); err != nil {
			return err
		}
		return answer(c, map[string]int{"rows": rows}, func() { say(c.stdout, "Encrypted %s. The tables need only the first key.", counted(rows, "row")) })
	})
	return command
}
