package external

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/internal/text"
)

// report is a worker's request about one piece of work, whose row is locked.
type report struct {
	camunda.Report
	by         task.Locker
	work       *task.External
	paused     bool
	now        machine.Time
	maxPayload int
	// kept are the variables that go into the payload.
	kept camunda.Variables
}

var actions = map[string]func(*report) error{
	"complete": (*report).complete, "failure": (*report).failure, "bpmnError": (*report).reject,
	"extendLock": (*report).extendLock, "lock": (*report).lock, "unlock": (*report).unlock,
}

func (h *Handler) report(w http.ResponseWriter, r *http.Request, account Account) error {
	s, id, action := h.worker.Store, r.PathValue("id"), actions[r.PathValue("verb")]
	body, err := readBody[camunda.Report](w, r, s.MaxPayload)
	if err != nil {
		return err
	}
	workID, err := task.ParseID(id)
	if err == nil {
		err = store.Do(r.Context(), s.ForID(workID.InstanceID), pg.Write, func(tx *store.Tx) error {
			rep := &report{Report: body, by: task.Locker{WorkerID: body.WorkerID, Account: account.Name}, maxPayload: s.MaxPayload}
			if err := rep.load(tx, workID, account); err != nil {
				return err
			}
			if err := action(rep); err != nil {
				return err
			}
			if err := task.RememberTypes(tx, workID.InstanceID, rep.kept); err != nil {
				return err
			}
			return tx.SaveExternal(rep.work)
		})
	}
	if errors.Is(err, pg.ErrNotFound) {
		// Some workers match on this wording.
		return refusal(http.StatusNotFound, "RestException", "External task with id %s does not exist", text.Cut(id, 64))
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (r *report) load(tx *store.Tx, id task.ID, account Account) (err error) {
	if r.work, err = task.LockExternal(tx, id); err != nil {
		return err
	}
	if err := account.checkTopic(r.work.Topic); err != nil {
		return err
	}
	instance, err := tx.Load(id.InstanceID)
	if err != nil {
		return err
	}
	if r.now, err = tx.Now(); err != nil {
		return err
	}
	if r.work.Expire(r.now); !r.work.IsOpen() || instance.Unreadable == nil && !instance.Awaits(id.Run) {
		return pg.ErrNotFound
	}
	r.paused = instance.State.Paused
	return nil
}

func (r *report) refuse(why string) error {
	return refusal(http.StatusBadRequest, "RestException", "External task %s %s", r.work.ID, why)
}

// checkHolder refuses a request from any worker but the last to have fetched the work. Its lock may have run out.
func (r *report) checkHolder() error {
	switch err := text.CheckName("workerId", r.WorkerID); {
	case err != nil:
		return err
	case r.work.Locker == task.Locker{}:
		return r.refuse("is not locked; fetch it first")
	case r.work.Locker != r.by:
		return r.refuse("is locked by worker '" + r.work.WorkerID + "' of account '" + r.work.Account + "'")
	}
	return nil
}

func (r *report) complete() error {
	if err := cmp.Or(r.checkHolder(), r.keepVariables()); err != nil {
		return err
	}
	r.work.Close(machine.Verdict{Kind: machine.WorkDone, Actor: r.by.Account})
	return nil
}

func (r *report) reject() error {
	if err := cmp.Or(r.checkHolder(), text.CheckName("errorCode", r.ErrorCode), r.keepVariables()); err != nil {
		return err
	}
	reason := r.ErrorCode
	if r.ErrorMessage != "" {
		reason += ": " + r.ErrorMessage
	}
	r.work.Close(machine.Verdict{Kind: machine.WorkRejected, Actor: r.by.Account, Code: r.ErrorCode, Reason: text.Clean(reason), HasResult: len(r.Variables) > 0})
	return nil
}

// keepVariables puts the worker's variables in the row. Transient ones count as local.
func (r *report) keepVariables() (err error) {
	kept, locals := camunda.Variables{}, camunda.Variables{}
	for name, v := range r.Variables {
		if v.ValueInfo.Transient {
			locals[name] = v
		} else {
			kept[name] = v
		}
	}
	maps.Copy(locals, r.LocalVariables)
	r.kept = kept
	if r.work.Result, err = encode(kept, r.maxPayload); err == nil {
		r.work.Locals, err = encode(locals, r.maxPayload)
	}
	return err
}

// encode returns variables as a plain JSON object.
func encode(variables camunda.Variables, limit int) (json.RawMessage, error) {
	fields, err := variables.Plain()
	if err != nil {
		return nil, text.Invalid("%w", err)
	}
	encoded, err := payload.Encode(fields)
	if err != nil {
		return nil, err
	}
	return encoded, payload.CheckSize("the set of variables", encoded, limit)
}

func (r *report) failure() error {
	if err := r.checkHolder(); err != nil {
		return err
	}
	x := r.work
	x.ErrorMessage, x.ErrorDetails, x.Retries = text.Clean(r.ErrorMessage), text.Clean(r.ErrorDetails), nil
	v := machine.Verdict{Kind: machine.WorkFailed, Actor: r.by.Account, Reason: cmp.Or(x.ErrorMessage, "the worker reported a failure and gave no message")}
	if r.Retries != nil {
		if x.Retries = new(int(*r.Retries)); *r.Retries < 0 {
			return text.Invalid("retries must not be negative")
		}
	}
	if r.RetryTimeout != nil {
		delay, err := milliseconds("retryTimeout", *r.RetryTimeout, 0, maxDuration)
		if err != nil {
			return err
		}
		v.Delay = &delay
	}
	v.Retries = x.Retries
	x.Close(v)
	return nil
}

func (r *report) extendLock() error {
	if err := r.checkHolder(); err != nil {
		return err
	}
	if r.work.LockedUntil == 0 {
		return r.refuse("has a lock that has run out, which cannot be extended; an answer is still taken until another worker fetches it")
	}
	return r.lockFor("newDuration", r.NewDuration)
}

func (r *report) lock() error {
	switch {
	case r.work.LockedUntil != 0:
		if err := r.checkHolder(); err != nil {
			return err
		}
	case r.paused:
		return r.refuse("belongs to an instance that is paused")
	}
	return r.lockFor("lockDuration", r.LockDuration)
}

func (r *report) lockFor(field string, value int64) error {
	d, err := milliseconds(field, value, 1, maxDuration)
	if err := cmp.Or(text.CheckName("workerId", r.WorkerID), err); err != nil {
		return err
	}
	if r.work.CancelRequested {
		return r.refuse("has been called back by a cancel or a timeout; stop, and report how far you got before the lock runs out")
	}
	r.work.Lock(r.by, r.now.Add(d))
	return nil
}

// unlock names no worker, so it goes by the account.
func (r *report) unlock() error {
	if r.work.LockedUntil == 0 {
		return nil
	}
	if r.work.Account != r.by.Account {
		return refusal(http.StatusForbidden, "AuthorizationException", "external task %s is locked by another account", r.work.ID)
	}
	r.work.Unlock()
	return nil
}
