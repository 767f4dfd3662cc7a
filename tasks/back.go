package tasks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/text"
)

// Return closes the task and sends its instance back to an earlier one, named
// by its step; [Detail].ReturnTo lists those that it can go to. That task and
// the steps since are undone in reverse order, and it opens again with the
// reason. The payload keeps what they wrote.
func (d *Desk) Return(ctx context.Context, id, step, reason string) error {
	if err := checkRemark("the reason", reason); err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error {
		if _, err := s.SeatFor(d.person); err != nil {
			return err
		}
		earlier, err := s.earlier()
		if err != nil {
			return err
		}
		at := slices.IndexFunc(earlier, func(t *task.Task) bool { return t.Step == step })
		if at < 0 {
			return fmt.Errorf("%w: nobody has completed a task %q before this one", machine.ErrRefused, text.Cut(step, text.MaxName))
		}
		if err := s.checkReturn(s.Run, earlier[at]); err != nil {
			return err
		}
		s.Return(d.person, task.LogReturned, earlier[at], reason, s.now)
		return nil
	})
}

// earlier returns the request's own form if the process has one, and then the latest completion of each other task before s, newest first.
func (s *subject) earlier() ([]*task.Task, error) {
	all, err := task.OfInstance(s.tx, s.InstanceID)
	seen := map[string]bool{s.Step: true}
	all = slices.DeleteFunc(all, func(t *task.Task) bool {
		if t.Run > s.Run || t.Status() != string(Done) || t.IsUndo || t.IsCopy || seen[t.Step] {
			return true
		}
		seen[t.Step] = true
		return false
	})
	request := s.instance.Graph.ReworkTask()
	if request == nil || request.ID == s.Step {
		return all, err
	}
	// Until it has been reworked, the request dates from the instance's first run.
	first := &task.Task{Step: request.ID, Title: request.Title(), Run: 1, Verdict: new(machine.Verdict)}
	if at := slices.IndexFunc(all, func(t *task.Task) bool { return t.Step == request.ID }); at >= 0 {
		first = all[at]
		all = slices.Delete(all, at, at+1)
	}
	return slices.Insert(all, 0, first), err
}

// checkReturn says why the open task of this run cannot go back to target, if it cannot.
func (s *subject) checkReturn(run int, target *task.Task) error {
	g := s.instance.Graph
	if _, err := s.instance.State.ReturnFrom(g, run, target.Step); err != nil {
		return err
	}
	var final []string
	for _, n := range g.Nodes {
		if n.NoReturn {
			final = append(final, n.ID)
		}
	}
	if len(final) == 0 {
		return nil
	}
	last, err := s.tx.LastRunOf(s.InstanceID, final)
	if err == nil && last >= target.Run {
		return fmt.Errorf("%w: a point of no return has been passed since %q began", machine.ErrRefused, target.Title)
	}
	return err
}

// Withdraw takes back what the person submitted to task id, as long as nobody
// after them has claimed or answered. If the task has ended, the instance must
// be waiting at a later task, and goes back as for [Desk.Return].
func (d *Desk) Withdraw(ctx context.Context, id, reason string) error {
	if err := checkRemark("the reason", reason); err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error {
		if s.Verdict == nil || s.AnswerOf(d.person.ID) == nil {
			return s.Retract(d.person, reason, s.now)
		}
		next, err := s.withdrawable(d.person, task.Lock)
		for _, t := range next {
			if err == nil {
				t.Return(d.person, task.LogWithdrawn, s.Task, reason, s.now)
				err = s.tx.SaveTask(t)
			}
		}
		return err
	})
}

// canWithdraw reports whether Withdraw would succeed now.
func (s *subject) canWithdraw(p task.Person) (bool, error) {
	seat := s.AnswerOf(p.ID)
	if seat == nil || s.Verdict == nil {
		return seat != nil && !seat.Pending && s.CheckRetract(p) == nil, nil
	}
	_, err := s.withdrawable(p, task.Read)
	if errors.Is(err, machine.ErrRefused) || errors.Is(err, ErrClosed) {
		return false, nil
	}
	return err == nil, err
}

// withdrawable returns the open tasks that came of s, which p closed, provided that nobody has acted on any.
func (s *subject) withdrawable(p task.Person, read func(pg.Querier, task.ID) (*task.Task, error)) ([]*task.Task, error) {
	if s.Status() != string(Done) {
		return nil, s.CheckOpen()
	}
	if s.Verdict.Actor != p.ID {
		return nil, fmt.Errorf("%w: %s has answered since", machine.ErrRefused, s.Verdict.Actor)
	}
	all, err := task.OfInstance(s.tx, s.InstanceID)
	if err != nil {
		return nil, err
	}
	var next []*task.Task
	for _, t := range slices.Backward(all) {
		if t.Run <= s.Run || t.Step != s.Step && !s.instance.Graph.Follows(t.Step, s.Step) {
			continue
		}
		if t, err = read(s.tx, task.ID{InstanceID: t.InstanceID, Run: t.Run}); err != nil {
			return nil, err
		}
		if t.Acted() || t.Step == s.Step || t.Status() == string(Returned) {
			return nil, fmt.Errorf("%w: it is too late, as somebody has acted on %q", machine.ErrRefused, t.Title)
		}
		if t.Verdict != nil {
			continue
		}
		if err := s.checkReturn(t.Run, s.Task); err != nil {
			return nil, err
		}
		next = append(next, t)
	}
	if len(next) == 0 {
		return nil, fmt.Errorf("%w: no later task is waiting; the steps after it are still running, or the instance has ended", machine.ErrRefused)
	}
	return next, nil
}
