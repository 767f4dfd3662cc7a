package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/inspect"
)

func (c *cli) show() *cobra.Command {
	var (
		process            string
		whole, onlyPayload bool
	)
	command := &cobra.Command{
		Use: "show KEY", Short: "Explain where an instance stands and why, with its history", Args: operands,
		Long: "Explain where an instance stands and why, with its history. KEY is a business key or an instance id.",
	}
	command.Flags().StringVar(&process, "process", "", "the process, if several have this key")
	command.Flags().BoolVar(&whole, "history", false, "show the whole history, not only the last 50 entries")
	command.Flags().BoolVar(&onlyPayload, "payload", false, "print only the payload, ready for edit --payload")
	command.RunE = c.connected(func(ctx context.Context, args []string) error {
		instance, err := c.resolve(ctx, args[0], process)
		if err != nil {
			return err
		}
		inspector := inspect.New(c.engine)
		report, err := inspector.Instance(ctx, instance.ID)
		if err != nil {
			return err
		}
		if onlyPayload {
			return writeJSON(c.stdout, report.Instance.Payload)
		}
		for history := &report.History; whole && history.Earlier != 0; {
			page, err := inspector.History(ctx, instance.ID, history.Earlier)
			if err != nil {
				return err
			}
			history.Entries, history.Earlier = append(history.Entries, page.Entries...), page.Earlier
		}
		if c.json {
			return writeJSON(c.stdout, report)
		}
		return c.report(report)
	})
	return command
}

func (c *cli) report(r *inspect.Report) error {
	say(c.stdout, "%s is %s", describe(r.Instance), r.Instance.Status)
	say(c.stdout, "%s", r.Explanation)
	if r.Advice != "" {
		say(c.stdout, "%s", r.Advice)
	}
	fmt.Fprintln(c.stdout)
	table(c.stdout, facts(r))

	fmt.Fprintln(c.stdout)
	rows := [][]string{{"#", "TIME", "STEP", "OUTCOME", "TOOK", "BY", "DETAIL"}}
	for _, e := range slices.Backward(r.History.Entries) {
		took := ""
		if e.Duration > 0 {
			took = inspect.Span(e.Duration)
		}
		rows = append(rows, []string{strconv.Itoa(e.Seq), clock(e.OccurredAt), e.Step, string(e.Outcome), took, e.Actor, detail(e)})
	}
	if table(c.stdout, rows); r.History.Earlier != 0 {
		say(c.stdout, "For earlier entries, add --history.")
	}
	fmt.Fprint(c.stdout, "\nPayload: ")
	return writeJSON(c.stdout, r.Instance.Payload)
}

func facts(r *inspect.Report) (rows [][]string) {
	add := func(label, format string, args ...any) {
		rows = append(rows, []string{label, fmt.Sprintf(format, args...)})
	}
	relative := func(label string, b *inspect.Brief) {
		if b != nil {
			add(label, "%s  %q of %s is %s", b.ID, b.BusinessKey, b.Process, b.Status)
		}
	}
	i := r.Instance
	add("Id", "%s", i.ID)
	add("Version", "%d", i.ProcessVersion)
	add("Revision", "%d", i.Revision)
	add("Started", "%s", clock(i.CreatedAt))
	for _, p := range r.Positions {
		if len(r.Positions) == 1 {
			add("Step", "%q, since %s", p.Step, clock(p.Since))
		} else {
			add("Step", "%q: %s", p.Step, p.Explanation)
		}
	}
	for _, t := range r.Timers {
		add("Timer", "%q of %q, due %s", t.Name, t.Step, clock(t.Due))
	}
	for _, name := range r.AwaitedSignals {
		add("Awaits signal", "%q", name)
	}
	for _, name := range r.Questions {
		add("Answers", "%q", name)
	}
	for _, p := range r.Promises {
		add("Promise", "%q, due %s: %s", p.Name, clock(p.Due), p.Status)
	}
	for _, s := range r.UnconsumedSignals {
		add("Unused signal", "%q, sent %s", s.Name, clock(s.SentAt))
	}
	if len(r.Undoable) > 0 {
		add("Cancel undoes", "%s", strings.Join(r.Undoable, ", "))
	}
	for _, l := range r.Labels {
		if values := l.Values(i.Payload); len(values) > 0 {
			add("Label", "%s: %q", l.Name, values)
		}
	}
	if q := r.Queue; q != nil {
		add("Queue", "%q", q.Name)
		relative("Has the turn", q.Head)
		relative("Ahead", q.Ahead)
	}
	relative("Parent", r.Family.Parent)
	relative("Successor", r.Family.Successor)
	for _, child := range r.Family.Children {
		relative("Child", &child)
	}
	if r.Family.MoreChildren {
		add("More children", "steptable list --parent %s", i.ID)
	}
	for _, other := range r.Family.Generations {
		relative(fmt.Sprintf("Generation %d", other.Generation), &other)
	}
	return rows
}

// detail is an entry's own words, and what it changed in the payload.
func detail(e inspect.Entry) string {
	const most = 5
	var parts []string
	if e.Detail != "" {
		parts = append(parts, shorten(e.Detail, 300))
	}
	for n, change := range e.Changes {
		switch value, old := shorten(string(change.Value), 40), shorten(string(change.Old), 40); {
		case e.Seq == 1:
		case n == most:
			return strings.Join(append(parts, fmt.Sprintf("and %d more", len(e.Changes)-most)), "; ")
		case value == "":
			parts = append(parts, change.Path+" removed")
		case old == "":
			parts = append(parts, change.Path+" = "+value)
		default:
			parts = append(parts, change.Path+": "+old+" → "+value)
		}
	}
	return strings.Join(parts, "; ")
}
