package steps

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
)

// Assignees are the users and groups that a task goes to, by the names that your service knows them by.
type Assignees struct {
	Users  []string `json:"users,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

// Answer is one person's completion of a task.
type Answer[R any] struct {
	Result R
	By     string
	At     time.Time
}

// TaskStep is a step that people do. [Task] and [Confirm] make one, and package
// tasks has what they can do with it. Unless it is assigned, anyone may do it.
type TaskStep[P any] struct {
	node     graph.Node
	spec     graph.WorkSpec
	form     reflect.Type
	apply    *work
	assign   *work
	except   *work
	try      *work
	undo     *work
	faults   []string
	triggers triggers[P]
}

// Task waits for a person to submit an R, a struct from which the task's form
// is made; docs/tasks.md lists its tags. apply copies the answer into the
// payload, once for each person who completed the task. If it returns [Reject]
// the step rejects, and its changes are kept; any other error parks the step.
func Task[P, R any](name string, apply func(p *P, answer Answer[R]) error) TaskStep[P] {
	run := func(ctx context.Context, in handler.Input) (handler.Output, error) {
		result, err := handler.Decode[R]("result of the task", in.Body)
		if err != nil {
			return handler.Output{}, err
		}
		origin := handler.OriginFrom(ctx)
		var verdict error
		out, err := handler.Mutate(in, func(p *P) error {
			verdict = apply(p, Answer[R]{Result: *result, By: origin.By, At: origin.At})
			return nil
		})
		if err == nil {
			err = verdict
		}
		return out, err
	}
	return TaskStep[P]{node: graph.Node{ID: name}, form: reflect.TypeFor[R](), apply: &work{present: apply != nil, run: run}}
}

// Confirm is a task with nothing to fill in.
func Confirm[P any](name string) TaskStep[P] {
	return TaskStep[P]{node: graph.Node{ID: name}, form: reflect.TypeFor[struct{}]()}
}

// Decline hands the step to a person, who is shown the reason. Return it from
// the handler given to [TaskStep.TryFirst].
func Decline(reason string) error { return &handler.Declined{Reason: reason} }

// Users lets these people do the task.
func (t TaskStep[P]) Users(ids ...string) TaskStep[P] {
	t.spec.Users = slices.Concat(t.spec.Users, ids)
	return t.faultIf(len(ids) == 0, "is given an empty list of users, which would let anyone do it; name at least one")
}

// Groups lets the members of these groups do the task.
func (t TaskStep[P]) Groups(names ...string) TaskStep[P] {
	t.spec.Groups = slices.Concat(t.spec.Groups, names)
	return t.faultIf(len(names) == 0, "is given an empty list of groups, which would let anyone do it; name at least one")
}

// Assign works out who does the task when it opens, and may call other systems
// to do so. An error is retried. An answer that names nobody parks the step.
func (t TaskStep[P]) Assign(assign func(ctx context.Context, p *P) (Assignees, error)) TaskStep[P] {
	t.assign = &work{present: assign != nil, run: func(ctx context.Context, in handler.Input) (handler.Output, error) {
		p, err := handler.Decode[P]("payload", in.Payload)
		if err != nil {
			return handler.Output{}, err
		}
		to, err := assign(ctx, p)
		if err != nil {
			return handler.Output{}, err
		}
		var value json.RawMessage
		if value, err = payload.Encode(to); err != nil {
			err = handler.Unstorable(err)
		}
		return handler.Output{Value: value}, err
	}}
	return t
}

// NeedAll makes the task wait for each of its users and for one member of each
// of its groups, all different people. One rejection rejects the step.
func (t TaskStep[P]) NeedAll() TaskStep[P] {
	t.spec.Need = -1
	return t
}

// Need makes the task wait for n different people. The step rejects once too
// few users are left to make n or, if it goes to a group, at the first rejection.
// Without Need or NeedAll, the first answer decides.
func (t TaskStep[P]) Need(n int) TaskStep[P] {
	t.spec.Need = max(n, 0)
	return t.faultIf(n < 1, "needs fewer than one person; give a positive number, or use NeedAll")
}

// InTurn asks one approver at a time: the users in order, then the groups.
// Without [TaskStep.Need] it needs them all.
func (t TaskStep[P]) InTurn() TaskStep[P] {
	t.spec.InTurn = true
	return t
}

// AtStation keeps the task out of inboxes. It is listed at the station, and
// completed by scanning or typing its business key.
func (t TaskStep[P]) AtStation(name string) TaskStep[P] {
	t.spec.Station = name
	return t.faultIf(name == "", "has a station with no name")
}

// TryFirst runs try as a [Call] would, and opens the task only if it returns [Decline].
func (t TaskStep[P]) TryFirst(try func(ctx context.Context, p *P) error) TaskStep[P] {
	t.try = callWork(try)
	return t
}

// Retry replaces the policy for the functions given to TryFirst and Assign.
func (t TaskStep[P]) Retry(policy RetryPolicy) TaskStep[P] {
	t.node.Retry = retryOf(policy)
	return t
}

// Due sets the due date, d after the task opens. Passing it is logged, and the task stays open.
func (t TaskStep[P]) Due(d time.Duration) TaskStep[P] {
	t.spec.Due = d
	return t.faultIf(d == 0, "is due after no time; give a positive duration")
}

// Escalate lifts any claim and lets these people do the task too, if it is
// still open after d. Call it again, with a longer d, for further levels.
func (t TaskStep[P]) Escalate(d time.Duration, to Assignees) TaskStep[P] {
	t.spec.Escalations = append(slices.Clip(t.spec.Escalations), graph.Escalation{After: d, To: graph.Assignment(to)})
	return t
}

// RejectWhenUntouched has the sweeper reject the step, with the code
// "untouched", where it would otherwise only report that nobody has touched it.
func (t TaskStep[P]) RejectWhenUntouched() TaskStep[P] {
	t.spec.RejectUntouched = true
	return t
}

// Remind runs steps once, beside the task, if it is still open after d.
func (t TaskStep[P]) Remind(d time.Duration, steps ...Step[P]) TaskStep[P] {
	t.triggers = t.triggers.with(reminder(d, 0, steps))
	return t
}

// RemindEvery is [TaskStep.Remind] at every multiple of d.
func (t TaskStep[P]) RemindEvery(d time.Duration, steps ...Step[P]) TaskStep[P] {
	t.triggers = t.triggers.with(reminder(d, Forever, steps))
	return t
}

// Timeout closes the task after d, runs then, and goes on. A completion that
// was accepted before the task closed wins.
func (t TaskStep[P]) Timeout(d time.Duration, then ...Step[P]) TaskStep[P] {
	t.triggers = t.triggers.with(timer("timeout", d, then))
	return t
}

// OnReject runs then, and goes on, if the task is rejected. Earlier steps stand.
func (t TaskStep[P]) OnReject(then ...Step[P]) TaskStep[P] {
	t.triggers = t.triggers.with(catch("", then))
	return t
}

// Undo takes a completed task back after a rejection, a cancel or a return. See [Action.Undo].
func (t TaskStep[P]) Undo(undo func(ctx context.Context, p *P) error) TaskStep[P] {
	t.undo = callWork(undo)
	return t
}

// UndoTx is [TaskStep.Undo] in a transaction, so it takes effect exactly once.
func (t TaskStep[P]) UndoTx(undo func(ctx context.Context, tx *sqlx.Tx, p *P) error) TaskStep[P] {
	t.undo = txWork(undo)
	return t
}

// PointOfNoReturn makes everything done so far final once the task is completed.
func (t TaskStep[P]) PointOfNoReturn() TaskStep[P] {
	t.node.NoReturn = true
	return t
}

func (t TaskStep[P]) faultIf(wrong bool, problem string) TaskStep[P] {
	if wrong {
		t.faults = append(slices.Clip(t.faults), problem)
	}
	return t
}

func (t TaskStep[P]) compile(c *compiler[P], in ways) ways {
	if t.form == nil {
		c.fault("", "one of its steps is a zero TaskStep; make it with Task or Confirm")
		return in
	}
	n, o := c.add(in, &t.node), &t.spec
	n.Kind, n.Work = graph.Task, o
	if o.InTurn && o.Need == 0 {
		o.Need = -1
	}
	bind := func(role graph.Role, w *work) graph.Ref {
		if w == nil {
			return graph.Ref{}
		}
		return c.bind(n.ID, graph.Ref{Role: role, Name: n.ID}, w.present, w.run)
	}
	n.Handler, o.Assign, o.Apply = bind(graph.RoleCall, t.try), bind(graph.RoleAssign, t.assign), bind(graph.RoleApply, t.apply)
	if t.except != nil {
		o.Except = c.bind(n.ID, graph.Ref{Role: graph.RoleAssign, Name: derived(n.ID, "except")}, t.except.present, t.except.run)
	}
	if t.try != nil {
		n.Kind = graph.Call
	}
	var err error
	if o.Form, err = formOf(t.form); err != nil {
		c.fault(n.ID, "has a result type that cannot be a form: %v", err)
	}
	t = t.faultIf(t.assign != nil && len(o.Users)+len(o.Groups) > 0, "has both Assign and fixed users or groups; return them all from Assign")
	for _, problem := range t.faults {
		c.fault(n.ID, "%s", problem)
	}
	c.addUndo(n, t.undo, nil)
	return append(onward(n), c.listen(n, t.triggers)...)
}
