package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/task/camunda"
)

// handler returns the variables that it changed.
type handler func(context.Context, Task, camunda.Variables) (camunda.Variables, error)

func typed[V any](handle func(context.Context, Task, *V) error) handler {
	return func(ctx context.Context, task Task, given camunda.Variables) (_ camunda.Variables, err error) {
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
			}
		}()
		fields, err := given.Plain()
		if err != nil {
			return nil, err
		}
		fetched, err := json.Marshal(fields)
		if err != nil {
			return nil, err
		}
		value := new(V)
		if err := json.Unmarshal(fetched, value); err != nil {
			return nil, fmt.Errorf("the variables do not fit the handler's type: %w", err)
		}
		tracker, err := payload.Track(fetched, value)
		if err != nil {
			return nil, fmt.Errorf("the handler's type cannot be encoded: %w", err)
		}
		verdict := handle(ctx, task, value)
		var before, after camunda.Fields
		patch, err := tracker.Changes()
		if err == nil {
			err = errors.Join(json.Unmarshal(fetched, &before), json.Unmarshal(patch.Apply(fetched), &after))
		}
		if err != nil {
			return nil, fmt.Errorf("the variables cannot be sent: %w", err)
		}
		return camunda.Typed(changes(before, after), given.Types(), false), verdict
	}
}

// changes leaves out what is as it was, so that other branches' writes survive.
// The protocol cannot remove a variable, so one that is gone becomes null.
func changes(before, after camunda.Fields) camunda.Fields {
	changed := camunda.Fields{}
	for name := range before {
		if after[name] == nil {
			changed[name] = json.RawMessage("null")
		}
	}
	for name, value := range after {
		if !bytes.Equal(value, before[name]) {
			changed[name] = value
		}
	}
	return changed
}

func (w *worker) do(ctx context.Context, task camunda.Task) {
	path, properties := url.PathEscape(task.ID)+"/", task.ExtensionProperties
	held, lose := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { w.renew(held, lose, path) })
	changed, err := w.handle(held, Task{
		InstanceID: task.ProcessInstanceID, Process: task.ProcessDefinitionKey, BusinessKey: task.BusinessKey, Step: task.ActivityID,
		IdempotencyKey: properties[camunda.IdempotencyKey], ForwardKey: properties[camunda.ForwardKey], OutcomeUnknown: properties[camunda.OutcomeUnknown] == "true",
	}, task.Variables)
	lose()
	renewing.Wait()

	verb, report := "complete", camunda.Report{Variables: changed}
	if code, ok := errors.AsType[rejection](err); ok {
		verb, report.ErrorCode = "bpmnError", string(code)
		report.ErrorMessage = strings.TrimPrefix(strings.TrimPrefix(err.Error(), string(code)), ": ")
	} else if err != nil {
		verb, report = "failure", camunda.Report{ErrorMessage: fmt.Sprintf("%.4096s", err.Error())}
	}
	if err = w.send(ctx, path+verb, report); refused(err) && verb != "failure" {
		// If it was the variables that were refused, the history should say so.
		_ = w.send(ctx, path+"failure", camunda.Report{ErrorMessage: "the worker's answer was refused: " + err.Error()})
	}
	if err != nil {
		w.Logger.WarnContext(ctx, "steptable worker: the answer was not taken", "business_key", task.BusinessKey, "step", task.ActivityID, "error", err)
	}
}

// send tries for as long as the lock can last.
func (w *worker) send(ctx context.Context, path string, report camunda.Report) error {
	ctx, cancel := context.WithTimeout(ctx, w.Lock)
	defer cancel()
	for report.WorkerID = w.id; ; pause(ctx, min(retryPause, w.Lock/10)) {
		if _, err := post(ctx, w, path, report, requestTimeout); err == nil || refused(err) || ctx.Err() != nil {
			return err
		}
	}
}

// renew extends the lock until ctx ends, and calls lose once it cannot.
func (w *worker) renew(ctx context.Context, lose func(), path string) {
	expiry := time.AfterFunc(w.Lock, lose)
	defer expiry.Stop()
	for pause(ctx, w.Lock/3); ctx.Err() == nil; pause(ctx, w.Lock/3) {
		sent := time.Now()
		_, err := post(ctx, w, path+"extendLock", camunda.Report{WorkerID: w.id, NewDuration: w.Lock.Milliseconds()}, w.Lock/3)
		if refused(err) {
			lose()
		} else if err == nil {
			expiry.Reset(w.Lock - time.Since(sent))
		}
	}
}
