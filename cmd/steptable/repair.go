package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/orchestrator"
)

// repairKind is what differs between the repair commands.
type repairKind struct {
	action orchestrator.Action
	// operand names the argument that follows the key, if there is one.
	operand string
	short   string
	example string
	// atStep says that --step also tells which of an instance's steps is meant.
	atStep bool
}

var repairKinds = []repairKind{
	{action: orchestrator.ActionRetry, short: "Try parked and failing steps again now"},
	{action: orchestrator.ActionEdit, short: "Change the payload", example: ` --patch '{"email": "ana@example.com"}'`},
	{action: orchestrator.ActionSkip, short: "Go on without the result of a step or an undo", atStep: true},
	{action: orchestrator.ActionMove, operand: "STEP", short: "Go on at another step, undoing nothing", example: ` 'send receipt'`, atStep: true},
	{action: orchestrator.ActionFireTimer, short: "Make a timer due now", example: " --timer timeout", atStep: true},
	{action: orchestrator.ActionSignal, operand: "SIGNAL", short: "Send a signal", example: ` 'picked up' --body '{"courier": "DHL"}'`},
	{action: orchestrator.ActionPause, short: "Let running steps finish, and hold everything else"},
	{action: orchestrator.ActionResume, short: "Lift a pause"},
	{action: orchestrator.ActionCancel, short: "Stop, and undo the finished steps"},
	{action: orchestrator.ActionTerminate, short: "Stop, and undo nothing"},
	{action: orchestrator.ActionRunAgain, short: "Start a finished instance's key again"},
}

// repairCommand is one repair command with its flags.
type repairCommand struct {
	*cli
	repairKind
	repair               orchestrator.Repair
	chosen               *selection
	payload, patch, body string
	all, yes, dryRun     bool
}

func (c *cli) repairs() (commands []*cobra.Command) {
	for _, kind := range repairKinds {
		r := &repairCommand{cli: c, repairKind: kind, repair: orchestrator.Repair{Action: kind.action}, chosen: newSelection()}
		commands = append(commands, r.command())
	}
	return commands
}

func (r *repairCommand) command() *cobra.Command {
	command := &cobra.Command{
		Use: strings.TrimSpace(fmt.Sprintf("%s KEY %s", r.action, r.operand)), Short: r.short,
		Long:    r.short + ".\n\nKEY is a business key or an instance id. With --all in its place, the flags\nthat begin with \"only\" choose the instances.",
		Example: fmt.Sprintf("  steptable %[1]s order-1042%[2]s --reason 'ticket 4711'\n  steptable %[1]s --all%[2]s --process checkout --since 2h --dry-run", r.action, r.example),
		Args: func(command *cobra.Command, args []string) error {
			if r.all && len(args) > len(strings.Fields(r.operand)) {
				return errors.New("give a key or --all, not both")
			}
			if r.all {
				args = append([]string{"--all"}, args...)
			}
			return operands(command, args)
		},
		RunE: r.connected(r.run),
	}
	flags := command.Flags()
	flags.SortFlags, r.chosen.flags.SortFlags = false, false
	r.signature(flags, &r.repair.Actor, &r.repair.Reason)
	switch r.action {
	case orchestrator.ActionEdit, orchestrator.ActionRunAgain:
		flags.StringVar(&r.patch, "patch", "", "fields to set, or with null to remove: "+jsonForms)
		flags.StringVar(&r.payload, "payload", "", "a whole new payload: "+jsonForms)
	case orchestrator.ActionFireTimer:
		flags.StringVar(&r.repair.Timer, "timer", "", "the timer's name, if there are several")
	case orchestrator.ActionSignal:
		flags.StringVar(&r.body, "body", "", "what the signal carries: "+jsonForms)
		flags.StringVar(&r.repair.MessageID, "id", "", "a message id, so that sending twice delivers once")
	}
	if r.atStep {
		r.chosen.flags.Lookup("step").Usage += "; with KEY, which of its steps is meant"
	}
	flags.Int64Var(&r.repair.Revision, "revision", 0, "refuse if the instance has changed since show gave this revision")
	flags.BoolVar(&r.all, "all", false, "repair every instance that matches")
	flags.BoolVar(&r.dryRun, "dry-run", false, "with --all, count the instances and change nothing")
	flags.BoolVarP(&r.yes, "yes", "y", false, "with --all, go ahead")
	flags.AddFlagSet(r.chosen.flags)
	return command
}

func (r *repairCommand) run(ctx context.Context, args []string) error {
	filter, err := r.chosen.parse()
	if err != nil {
		return err
	}
	switch r.action {
	case orchestrator.ActionMove:
		r.repair.To = args[len(args)-1]
	case orchestrator.ActionSignal:
		r.repair.Signal = args[len(args)-1]
	}
	if r.atStep {
		r.repair.Step = filter.Step
	}
	var payloadErr, patchErr, bodyErr error
	r.repair.Payload, payloadErr = r.jsonOf("payload", r.payload)
	r.repair.Patch, patchErr = r.jsonOf("patch", r.patch)
	r.repair.Body, bodyErr = r.jsonOf("body", r.body)
	if err := errors.Join(payloadErr, patchErr, bodyErr); err != nil {
		return err
	}
	if r.all {
		return r.many(ctx, filter)
	}
	return r.one(ctx, args[0], filter.Process)
}

func (r *repairCommand) one(ctx context.Context, key, process string) error {
	stray := slices.DeleteFunc(r.chosen.given(), func(name string) bool { return name == "process" || name == "step" && r.atStep })
	if r.dryRun {
		stray = append(stray, "dry-run")
	}
	if len(stray) > 0 {
		return misuse("--%s goes with --all, not with a key", stray[0])
	}
	if err := requireReason(r.repair.Reason); err != nil {
		return err
	}
	before, err := r.resolve(ctx, key, process)
	if err != nil {
		return err
	}
	if r.repair.Revision == 0 {
		r.repair.Revision = orchestrator.AnyRevision
	}
	after, err := r.engine.Repair(ctx, before.ID, r.repair)
	if err != nil {
		return fmt.Errorf("%s: %w", describe(before), err)
	}
	return answer(r.cli, after, func() {
		say(r.stdout, "%s was %s, and is now %s (revision %d).", describe(before), standing(before), standing(after), after.Revision)
	})
}

func standing(i orchestrator.Instance) string {
	if i.CurrentStep == "" {
		return string(i.Status)
	}
	return fmt.Sprintf("%s at %q", i.Status, i.CurrentStep)
}

func (r *repairCommand) many(ctx context.Context, filter orchestrator.Filter) error {
	if len(r.chosen.given()) == 0 {
		return misuse("--all needs a filter, such as --status failed; for every live instance, use --live")
	}
	if err := requireReason(r.repair.Reason); err != nil && r.yes && !r.dryRun {
		return err
	}
	filter.Live = filter.Live || r.action != orchestrator.ActionRunAgain
	matched, err := r.count(ctx, filter)
	switch {
	case err != nil:
		return err
	case r.dryRun:
		return answer(r.cli, bulkResult{DryRun: true, Matched: matched, Instances: []verdict{}}, func() {
			say(r.stdout, "The filter matches %s.", counted(matched, "instance"))
		})
	case !r.yes:
		return fmt.Errorf("the filter matches %s, and nothing was changed; to go ahead, add --yes", counted(matched, "instance"))
	}
	return r.inBulk(bulkResult{Matched: matched}, func(progress orchestrator.Progress) (orchestrator.Tally, error) {
		return r.engine.RepairAll(ctx, filter, r.repair, progress)
	})
}
