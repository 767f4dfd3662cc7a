package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/steps/files"
)

// checkedFile is the report on one file.
type checkedFile struct {
	File string `json:"file"`
	files.Report
}

func (c *cli) check() *cobra.Command {
	command := &cobra.Command{Use: "check FILE...", Short: "Check BPMN, DMN or JSON files; needs no database", Args: operands}
	command.RunE = c.runs(func(_ context.Context, names []string) error {
		all, faulty := make([]checkedFile, len(names)), 0
		for i, name := range names {
			data, err := c.read(name, files.MaxBytes)
			if all[i] = (checkedFile{name, files.Check(data)}); err != nil {
				all[i].Faults = []files.Finding{{Message: err.Error()}}
			}
			if len(all[i].Faults) > 0 {
				faulty++
			}
		}
		err := answer(c, all, func() {
			for _, file := range all {
				c.findings(file)
				if len(file.Faults) == 0 {
					say(c.stdout, "%s: ok, with %s", file.File, quoted("process", file.Processes)+quoted("decision", file.Decisions))
				}
				c.needs(file.Report)
			}
		})
		if err == nil && faulty > 0 {
			return fmt.Errorf("%s would not load", counted(faulty, "file"))
		}
		return err
	})
	return command
}

// findings writes faults and warnings in the form that editors jump to.
func (c *cli) findings(file checkedFile) {
	write := func(severity string, all []files.Finding) {
		for _, f := range all {
			place := file.File
			if f.Line > 0 {
				place, f.Line = fmt.Sprintf("%s:%d", place, f.Line), 0
			}
			say(c.stdout, "%s: %s: %s", place, severity, f)
		}
	}
	write("error", file.Faults)
	write("warning", file.Warnings)
}

func (c *cli) needs(r files.Report) {
	for _, need := range []string{quoted("handler", r.RequiredHandlers()), quoted("topic", r.Topics), quoted("host", r.Hosts), quoted("process", r.Calls), quoted("decision", r.Decides)} {
		if need != "" {
			say(c.stdout, "  needs %s", need)
		}
	}
}

// quoted gives `handlers "a", "b"`, or "" for no names.
func quoted(noun string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	if len(names) > 1 {
		noun = cmp.Or(map[string]string{"process": "processes"}[noun], noun+"s")
	}
	each := make([]string, len(names))
	for i, name := range names {
		each[i] = fmt.Sprintf("%q", name)
	}
	return noun + " " + strings.Join(each, ", ")
}

func (c *cli) deploy() *cobra.Command {
	command := &cobra.Command{Use: "deploy FILE", Short: "Make a BPMN, DMN or JSON file the current version of its processes or decisions", Args: operands}
	var actor string
	c.actorFlag(command.Flags(), &actor)
	command.RunE = c.connected(func(ctx context.Context, args []string) error {
		data, err := c.read(args[0], files.MaxBytes)
		if err != nil {
			return err
		}
		file, err := files.Load(data)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		deployments, err := c.engine.DeployAs(ctx, file, cmp.Or(actor, "command line"))
		if err != nil {
			return err
		}
		for i := range deployments {
			deployments[i].Missing = nil // this program has no handlers, and runs nothing
		}
		return answer(c, deployments, func() {
			c.findings(checkedFile{args[0], file.Report})
			for _, d := range deployments {
				if d.Decision != "" {
					say(c.stdout, "Decision %q is now at version %d, for running instances too.", d.Decision, d.Version)
				} else {
					say(c.stdout, "Process %q now starts on version %d.", d.Process, d.Version)
				}
			}
			c.needs(file.Report)
		})
	})
	return command
}
