package instances

import (
	"slices"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

// An action is a repair as the console offers it.
type action struct {
	Name         orchestrator.Action
	Label, About string
	// Grave marks what cannot be taken back, and Suggested what an instance's page shows first.
	Grave, Suggested bool
	// done says only what the actor did, as what comes of it may differ. logged is its entry in the history.
	done    string
	logged  orchestrator.Outcome
	role    web.Role
	applies func(*inspect.Report) bool
}

func isLive(r *inspect.Report) bool     { return !r.Instance.Status.Final() }
func isReadable(r *inspect.Report) bool { return isLive(r) && !r.Unreadable }
func hasBegun(r *inspect.Report) bool   { return isReadable(r) && (r.Queue == nil || !r.Queue.Waiting) }
func isPaused(r *inspect.Report) bool   { return r.Instance.Status == orchestrator.StatusPaused }

var actions = []action{
	{
		Name: orchestrator.ActionResume, Label: "Resume", done: "You resumed it.", logged: "RESUMED", role: web.RoleOperator, applies: isPaused,
		About: "Lets it go on. Timers that came due during the pause fire at once.",
	}, {
		Name: orchestrator.ActionRetry, Label: "Retry now", done: "You retried it. The timeline shows the result.", logged: "RETRIED", role: web.RoleOperator,
		About: "Runs the step again now. A parked step gets a fresh set of attempts.",
		applies: func(r *inspect.Report) bool {
			return r.Instance.Status == orchestrator.StatusFailed || slices.ContainsFunc(r.Positions, func(p inspect.Position) bool { return p.Parked || p.Retrying })
		},
	}, {
		Name: orchestrator.ActionSignal, Label: "Send signal", done: "The signal was sent.", logged: "SIGNALLED", role: web.RoleOperator, applies: isReadable,
		About: "Tells it that something has happened. A signal that it is not waiting for yet is kept until it is.",
	}, {
		Name: orchestrator.ActionEdit, Label: "Edit payload", done: "The payload was changed. A parked step stays parked until you retry it.", logged: "EDITED", role: web.RoleOperator, applies: isReadable,
		About: "Changes the data that later steps and undos work with. The history keeps the values before and after.",
	}, {
		Name: orchestrator.ActionFireTimer, Label: "Fire timer", done: "The timer was brought forward.", logged: "FIRED", role: web.RoleOperator,
		About: "Acts as if the time had come.", applies: func(r *inspect.Report) bool { return len(r.Timers) > 0 },
	}, {
		Name: orchestrator.ActionPause, Label: "Pause", done: "You paused it.", logged: "PAUSED", role: web.RoleOperator,
		About: "Lets running steps finish, and holds all else until somebody resumes it.", applies: func(r *inspect.Report) bool { return isReadable(r) && !isPaused(r) },
	}, {
		Name: orchestrator.ActionSkip, Label: "Skip step", done: "You skipped the step.", logged: "SKIPPED", role: web.RoleOperator, applies: hasBegun, Grave: true,
		About: "Goes on without the step's result. Do this when its work was done by hand, or is not needed.",
	}, {
		Name: orchestrator.ActionMove, Label: "Move to step", done: "You moved it.", logged: "MOVED", role: web.RoleOperator, applies: hasBegun, Grave: true,
		About: "Stops the present step and goes on at another. Nothing is undone, and going back runs steps a second time.",
	}, {
		Name: orchestrator.ActionCancel, Label: "Cancel and undo", done: "You asked to cancel it. The timeline shows what has been undone.", logged: "CANCEL", role: web.RoleOperator, Grave: true,
		applies: func(r *inspect.Report) bool { return isReadable(r) && (!r.Undoing || isPaused(r)) },
		About:   "Stops it and takes back its finished steps, the latest first.",
	}, {
		Name: orchestrator.ActionTerminate, Label: "Terminate", done: "You terminated it. Nothing more will be undone.", logged: "TERMINATE", role: web.RoleAdmin, applies: isLive, Grave: true,
		About: "Stops it and its children for good, and undoes nothing: a charge stays charged.",
	}, {
		Name: orchestrator.ActionRunAgain, Label: "Run again", done: "This is the new run.", logged: "RUN_AGAIN", role: web.RoleOperator, Grave: true,
		About: "Starts the same business key anew, with the payload that it first had. Every step runs again.", applies: func(r *inspect.Report) bool { return !isLive(r) && !r.Erased },
	},
}

// actionNamed returns the zero action for an unknown name.
func actionNamed(name orchestrator.Action) action {
	if at := slices.IndexFunc(actions, func(a action) bool { return a.Name == name }); at >= 0 {
		return actions[at]
	}
	return action{}
}

func actionNames() []orchestrator.Action {
	var names []orchestrator.Action
	for _, a := range actions {
		names = append(names, a.Name)
	}
	return names
}

func knownAction(name orchestrator.Action) (action, error) {
	a := actionNamed(name)
	if a.Name == "" {
		return a, web.Invalid("%q is not a repair; choose from %s", web.Clip(64, string(name)), actionNames())
	}
	return a, nil
}

// noticeFor is how long a page says what the actor has just done.
const noticeFor = time.Minute

// notice returns the action's words if the history shows that the actor has just
// done it, that nobody has acted since, and that the instance has not parked since.
func (a action) notice(report *inspect.Report, actor web.Actor) string {
	for _, e := range report.History.Entries {
		did := e.Outcome == a.logged || a.Name == orchestrator.ActionRunAgain && e.Seq == 1
		switch {
		case did && e.Actor == actor.Name && report.Now.Sub(e.OccurredAt) < noticeFor:
			return a.done
		case e.Actor != "" && e.Actor != actor.Name, e.Outcome == orchestrator.OutcomeFailed,
			slices.ContainsFunc(actions, func(other action) bool { return other.logged == e.Outcome }):
			return ""
		}
	}
	return ""
}

// actionsFor lists what a role can do to an instance. The engine has the last word.
func actionsFor(report *inspect.Report, role web.Role) []action {
	var offered []action
	for _, a := range actions {
		if role >= a.role && a.applies(report) {
			likely := a.Name == orchestrator.ActionResume || a.Name == orchestrator.ActionRetry || a.Name == orchestrator.ActionSignal && len(report.AwaitedSignals) > 0
			a.Suggested = likely && len(offered) == 0
			offered = append(offered, a)
		}
	}
	return offered
}
