package inbox

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/tasks"
)

const (
	// slowAfter is how long a step runs before the person who watches is told not to wait.
	slowAfter = 4 * time.Second
	// maxProgressPages bounds the history that is searched for a task's end.
	maxProgressPages = 10
)

// A taskProgress is what came of a task, up to the next person's. It is for
// participants, so it holds the names of steps and never an error or a value.
type taskProgress struct {
	// State is a key of progressStates.
	State   string         `json:"state"`
	Message string         `json:"message"`
	Steps   []progressStep `json:"steps"`
}

type progressStep struct {
	Title string    `json:"title"`
	State string    `json:"state"`
	At    time.Time `json:"at"`
}

// A progressState has its words, the seconds until it may have changed, and a rank: the highest speaks for all branches.
type progressState struct {
	web.Label
	refresh, rank int
}

var progressStates = map[string]progressState{
	"open": {web.Label{Text: "open", Tone: "calm"}, 3, 0}, "waiting": {web.Label{Text: "waiting", Tone: "calm"}, 5, 1}, "working": {web.Label{Text: "running", Tone: "busy"}, 1, 2},
	"slow": {web.Label{Text: "taking a while", Tone: "warn"}, 2, 3}, "held": {web.Label{Text: "waiting for support", Tone: "bad"}, 5, 4},
	"with_person": {web.Label{Text: "waiting for a person", Tone: "human"}, 3, 0}, "passed_on": {web.Label{Text: "passed on", Tone: "human"}, 5, 0},
	"done": {web.Label{Text: "done", Tone: "good"}, 0, 0}, "rejected": {web.Label{Text: "rejected", Tone: "warn"}, 0, 0},
	"undone": {web.Label{Text: "undone", Tone: "warn"}, 0, 0}, "cancelled": {web.Label{Text: "cancelled", Tone: "plain"}, 0, 0},
}

func (p *taskProgress) Tone() string    { return progressStates[p.State].Tone }
func (s progressStep) Label() web.Label { return progressStates[s.State].Label }

var stepEndings = map[orchestrator.Outcome]string{orchestrator.OutcomeOK: "done", orchestrator.OutcomeRejected: "rejected", orchestrator.OutcomeCompensated: "undone"}

var instanceEndings = map[orchestrator.Status][2]string{
	orchestrator.StatusDone:        {"done", "All done."},
	orchestrator.StatusCompensated: {"rejected", "It has ended as rejected."},
	orchestrator.StatusCancelled:   {"cancelled", "It has been cancelled."},
}

func mayFollow(r *web.Request, task tasks.Detail) bool {
	return r.Actor.Role >= web.RoleViewer || ownPart(r, task.Task).AnsweredBy != "" || task.ClosedBy == r.Actor.Name
}

func progressAfter(r *web.Request, task tasks.Detail) (*taskProgress, error) {
	if !mayFollow(r, task) {
		return nil, fmt.Errorf("%w: only those who have answered a task can follow what comes of it", tasks.ErrNotAllowed)
	}
	p := &taskProgress{Steps: []progressStep{}}
	if task.Status == tasks.Open {
		return p.say("open", "The task is still open."), nil
	}
	r.UsePrimary()
	report, err := r.Inspector.Instance(r.Context(), task.InstanceID)
	if err != nil {
		return nil, err
	}
	entries, err := entriesAfter(r, task, report.History)
	if err != nil {
		return nil, err
	}
	g, err := r.Engine.Graph(r.Context(), task.Process, report.Instance.ProcessVersion)
	if err != nil {
		return nil, err
	}
	kinds := map[string]string{}
	for _, step := range g.Steps {
		if (!step.Hidden || step.UndoOf != "") && slices.Contains([]string{"call", "tx", "task", "external", "wait", "spawn"}, step.Kind) {
			kinds[step.ID] = step.Kind
		}
	}
	var handedOver *inspect.Entry
	for _, e := range slices.Backward(entries) {
		// A step that tries a handler first has that handler's kind.
		if e.Outcome == "OFFERED" && kinds[e.Step] != "external" && handedOver == nil {
			handedOver = &e
			p.handOver(e, report)
		}
		if state := stepEndings[e.Outcome]; state != "" && kinds[e.Step] != "" && (handedOver == nil || state == "rejected") {
			p.Steps = append(p.Steps, progressStep{e.Title, state, e.OccurredAt})
		}
	}
	if ending, ended := instanceEndings[report.Instance.Status]; ended {
		return p.say(ending[0], ending[1]), nil
	}
	if handedOver != nil {
		return p, nil
	}
	return p.addPositions(task, report, kinds), nil
}

// entriesAfter returns the history since a task closed, newest first.
func entriesAfter(r *web.Request, task tasks.Detail, page inspect.History) (entries []inspect.Entry, err error) {
	for range maxProgressPages {
		end := slices.IndexFunc(page.Entries, func(e inspect.Entry) bool {
			return e.Run == task.Run && e.Step == task.Step && e.Outcome != orchestrator.OutcomeCompensated || e.OccurredAt.Before(task.ClosedAt)
		})
		if end >= 0 {
			return append(entries, page.Entries[:end]...), nil
		}
		if entries = append(entries, page.Entries...); page.Earlier == 0 {
			return entries, nil
		}
		if page, err = r.Inspector.History(r.Context(), task.InstanceID, page.Earlier); err != nil {
			return nil, err
		}
	}
	return nil, nil // so much has happened that the latest entries are not this task's doing
}

func (p *taskProgress) say(state, message string) *taskProgress {
	p.State, p.Message = state, message
	return p
}

func (p *taskProgress) handOver(offer inspect.Entry, report *inspect.Report) {
	p.say("passed_on", "It went on to “"+offer.Title+"”.")
	if slices.ContainsFunc(report.Positions, func(at inspect.Position) bool { return at.Run == offer.Run }) {
		p.say("with_person", "It now waits for a person at “"+offer.Title+"”.")
	} else if at := slices.IndexFunc(report.Positions, func(at inspect.Position) bool { return at.WithPerson }); at >= 0 {
		p.Message += " It now waits for a person at “" + report.Positions[at].Title + "”."
	}
	p.Steps = append(p.Steps, progressStep{offer.Title, p.State, offer.OccurredAt})
}

func (p *taskProgress) addPositions(task tasks.Detail, report *inspect.Report, kinds map[string]string) *taskProgress {
	for _, at := range report.Positions {
		kind, since := kinds[at.Step], at.Since
		if at.Run == task.Run {
			kind, since = "tx", task.ClosedAt
		} else if kind == "" && !at.Parked {
			continue
		} else if at.WithPerson { // another person's, on another branch
			kind = "wait"
		}
		state, message := standing(at, kind, report.Now.Sub(since), report)
		if at.Run != task.Run && kind != "" {
			p.Steps = append(p.Steps, progressStep{at.Title, state, at.Since})
		}
		if progressStates[state].rank > progressStates[p.State].rank {
			p.say(state, message)
		}
	}
	return p.say(cmp.Or(p.State, "working"), cmp.Or(p.Message, "Working on it…"))
}

func standing(at inspect.Position, kind string, age time.Duration, report *inspect.Report) (state, message string) {
	name := "“" + at.Title + "”"
	switch outside := kind != "tx"; {
	case at.Parked:
		return "held", "It is parked at " + name + " until support looks at it."
	case report.Instance.Status == orchestrator.StatusPaused:
		return "held", "Support has paused it at " + name + "."
	case kind == "wait", kind == "spawn":
		return "waiting", "It now waits at " + name + "."
	case at.Retrying && outside:
		return "slow", "An outside system is slow or down at " + name + ". It will be asked again automatically."
	case age >= slowAfter && outside:
		return "slow", "An outside system is slow to answer at " + name + "."
	case age >= slowAfter, at.Retrying:
		return "slow", "This is taking longer than usual."
	}
	return "working", "Working on it…"
}
