package machine_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
)

var rewrite = flag.Bool("rewrite", false, "write the scripts' output back to testdata")

var epoch = machine.TimeOf(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))

// TestScripts runs testdata/*.txt. A line that begins with "node" adds to a
// graph, one with ">" is a command, and the indented lines after a command are
// what it must print: the new log entries, and then the state.
func TestScripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no scripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := runScript(t, string(want))
			if *rewrite {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("the output differs; run with -rewrite and read the diff. Got:\n%s", got)
			}
		})
	}
}

type script struct {
	t       *testing.T
	out     strings.Builder
	nodes   []*graph.Node
	graph   *graph.Graph
	state   machine.State
	now     machine.Time
	signals int64
	last    []machine.Event
}

func runScript(t *testing.T, text string) string {
	s := &script{t: t}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "    ") {
			continue
		}
		s.out.WriteString(line)
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case words[0] == "node":
			s.addNode(words[1], graph.Kind(words[2]), words[3:])
		case words[0] == ">":
			var events []machine.Event
			for command := range strings.SplitSeq(line[1:], ";") {
				events = append(events, s.events(strings.Fields(command))...)
			}
			s.apply(events)
		}
	}
	return s.out.String()
}

// addNode reads settings of the form name, name=value, name=value>next and >next.
// A trigger's value may be followed by +inside, +beside, +broadcast and +apply.
func (s *script) addNode(id string, kind graph.Kind, settings []string) {
	n := &graph.Node{ID: id, Kind: kind, Retry: graph.Retry{Attempts: 2}}
	s.nodes = append(s.nodes, n)
	if kind == graph.Call || kind == graph.Tx || kind == graph.Spawn {
		n.Handler = graph.Ref{Role: graph.RoleCall, Name: id}
	}
	for _, setting := range settings {
		setting, next, _ := strings.Cut(setting, ">")
		setting, marks, _ := strings.Cut(setting, "+")
		marked := func(mark string) bool { return slices.Contains(strings.Split(marks, "+"), mark) }
		name, value, _ := strings.Cut(setting, "=")
		number, _ := strconv.Atoi(value)
		duration, _ := time.ParseDuration(value)
		trigger := graph.Trigger{Name: setting, Next: next, Undo: true, Inside: marked("inside"), NonInterrupting: marked("beside"), Broadcast: marked("broadcast")}
		if marked("apply") {
			trigger.Apply = graph.Ref{Role: graph.RoleApply, Name: setting}
		}
		switch name {
		case "":
			n.Next = append(n.Next, graph.Edge{To: next})
		case "when":
			n.Next = append(n.Next, graph.Edge{To: next, When: graph.Ref{Role: graph.RoleCondition, Name: value}})
		case "else":
			n.Next = append(n.Next, graph.Edge{To: next, Default: true})
		case "in":
			n.Scope = value
		case "entries":
			n.Entries = strings.Split(value, ",")
		case "need":
			n.Need = number
		case "limit":
			n.Children = &graph.Children{Process: "child", Limit: number}
		case "code":
			n.Code = value
		case "noreturn":
			n.NoReturn = true
		case "exhaust":
			n.RejectWhenExhausted = true
		case "undo":
			n.Undo = "un-" + id
			s.addNode(n.Undo, graph.Call, nil)
			s.nodes[len(s.nodes)-1].UndoOf = id
		case "signal", "fresh":
			trigger.On, trigger.Signal, trigger.Fresh = graph.OnSignal, value, name == "fresh"
		case "timer":
			trigger.On, trigger.After = graph.OnTimer, duration
		case "every":
			trigger.On, trigger.After, trigger.NonInterrupting, trigger.Repeat = graph.OnTimer, duration, true, -1
		case "catch":
			trigger.On, trigger.Code = graph.OnRejection, value
		case "question":
			trigger.On, trigger.Signal, trigger.Apply = graph.OnSignal, value, graph.Ref{Role: graph.RoleReply, Name: value}
			trigger.Question, trigger.Queued, trigger.Inside, trigger.NonInterrupting = true, true, true, true
		case "escalation":
			trigger.On, trigger.Code = graph.OnEscalation, value
		case "condition":
			trigger.On, trigger.When, trigger.Watch = graph.OnCondition, graph.Ref{Role: graph.RoleCondition, Name: value}, []string{value}
		default:
			s.t.Fatalf("unknown setting %q", setting)
		}
		if trigger.On != "" {
			n.Triggers = append(n.Triggers, trigger)
		}
	}
}

var outcomes = map[string]machine.Outcome{
	"ok": machine.Succeeded, "fail": machine.Failed, "reject": machine.Rejected, "park": machine.Parked,
	"notyet": machine.NotYet, "unfit": machine.Unfit, "shutdown": machine.Interrupted, "unrun": machine.Unrun, "conflict": machine.Conflicted,
}

func (s *script) events(words []string) []machine.Event {
	if outcome, ok := outcomes[words[0]]; ok {
		return []machine.Event{s.result(outcome, words[1], words[2:])}
	}
	switch words[0] {
	case "start":
		if len(s.nodes) > 0 {
			s.graph, s.nodes = &graph.Graph{Process: "p", Start: s.nodes[0].ID, Nodes: s.nodes}, nil
			if err := s.graph.Seal(); err != nil {
				s.t.Fatal(err)
			}
		}
		s.state, s.now = machine.New(s.graph.Start, 0), epoch
		return nil
	case "after":
		d, _ := time.ParseDuration(words[1])
		s.now = s.now.Add(d)
		return nil
	case "reclaim": // the sweeper releases a lost lease, and a worker claims the instance a minute later
		s.state, _, _ = machine.Apply(s.graph, s.state, s.now, machine.LeaseLost{})
		s.now = s.now.Add(time.Minute)
		s.state = machine.Claimed(s.graph, s.state, s.now)
		return []machine.Event{machine.PutBack{}}
	case "again":
		return s.last
	case "signal", "ask":
		s.signals++
		return []machine.Event{machine.Signal{ID: s.signals, Name: words[1], At: s.now, Question: words[0] == "ask"}}
	case "edit":
		return []machine.Event{machine.Edit{Change: payload.Patch{{Path: "/" + words[1], Value: []byte("1")}}}}
	case "child":
		run, _ := strconv.Atoi(words[1])
		return []machine.Event{map[string]machine.ChildUpdate{
			"done":      {Run: run, End: &machine.End{Status: machine.StatusDone}, Undoable: true},
			"rejected":  {Run: run, End: &machine.End{Status: machine.StatusCompensated, Code: "no", Reason: "no"}},
			"undone":    {Run: run, End: &machine.End{Status: machine.StatusCancelled}},
			"parked":    {Run: run, Parked: 1},
			"resumed":   {Run: run, Parked: -1},
			"escalates": {Run: run, Escalation: &machine.Cause{Code: "late"}},
			"none":      {Run: run, None: true},
		}[words[2]]}
	}
	event := map[string]machine.Event{
		"lose": machine.LeaseLost{}, "cancel": machine.Cancel{}, "terminate": machine.Terminate{},
		"pause": machine.Pause{}, "resume": machine.Resume{}, "retry": machine.Retry{},
	}[words[0]]
	if event == nil {
		s.t.Fatalf("unknown command %q", words[0])
	}
	return []machine.Event{event}
}

// result ends a node's open attempt. Its arguments are a code, a number of items, or the conditions that hold.
func (s *script) result(outcome machine.Outcome, node string, args []string) machine.Result {
	for _, open := range s.state.OpenAttempts() {
		if open.Token.Node != node {
			continue
		}
		r := machine.Result{AttemptID: open.AttemptID, Outcome: outcome, Delay: time.Minute, Code: strings.Join(args, " ")}
		if outcome != machine.Succeeded {
			r.Error = strings.TrimSpace("error " + r.Code)
		}
		for _, arg := range args {
			items, _ := strconv.Atoi(arg)
			r.Items = make([]json.RawMessage, items)
			r.Holding = append(r.Holding, graph.Ref{Role: graph.RoleCondition, Name: arg})
		}
		return r
	}
	s.t.Fatalf("%s has no open attempt after:\n%s", node, s.out.String())
	return machine.Result{}
}

func (s *script) apply(events []machine.Event) {
	s.last = events
	state, effects, err := machine.Apply(s.graph, s.state, s.now, append(events, machine.Dispatch{})...)
	if err != nil {
		fmt.Fprintf(&s.out, "    %v\n", err)
		return
	}
	s.state = state
	for _, entry := range effects.Log {
		line := strings.TrimSpace(entry.Step + " " + entry.Outcome)
		if entry.Detail != "" {
			line += fmt.Sprintf(" (%.48s)", entry.Detail)
		}
		fmt.Fprintf(&s.out, "    %s\n", line)
	}
	for _, order := range effects.Family {
		action := []string{"store items", fmt.Sprintf("start %d..%d", order.From, order.To), "cancel", "dismiss", "terminate", "undo the last"}[order.Action]
		fmt.Fprintf(&s.out, "    children of run %d: %s\n", order.Run, action)
	}
	fmt.Fprintf(&s.out, "    = %s\n", s.describe())
}

func (s *script) describe() string {
	summary := s.state.Summarize(s.graph, s.now)
	parts := []string{string(summary.Status)}
	for _, open := range s.state.OpenAttempts() {
		part := fmt.Sprintf("runs %s#%d", open.Token.Node, open.Run)
		if s.state.Cancels(s.graph, open.Token) {
			part += " (cancelled)"
		}
		if done := open.Token.Undoing; done != nil && done.Unknown {
			part += " (outcome unknown)"
		}
		parts = append(parts, part)
	}
	if summary.Due != 0 {
		parts = append(parts, fmt.Sprint("due in ", summary.Due.Sub(s.now)))
	}
	if len(s.state.Mail) > 0 {
		parts = append(parts, fmt.Sprint(len(s.state.Mail), " unconsumed"))
	}
	if summary.Status == machine.StatusFailed {
		parts = append(parts, fmt.Sprintf("%.60s", summary.LastError))
	}
	return strings.Join(parts, ", ")
}
