// Package client is a worker for external steps. It speaks Camunda 7's
// external-task protocol, and links neither the engine nor a database driver.
//
//	err := client.Run(ctx, client.Config{URL: "https://shop.example/engine-rest", Authorize: addToken}, "charge",
//		func(ctx context.Context, task client.Task, o *Order) (err error) {
//			o.ChargeID, err = bank.Charge(ctx, task.IdempotencyKey, o.Total)
//			return err
//		})
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/task/camunda"
)

const (
	longPoll       = 20 * time.Second
	requestTimeout = 30 * time.Second
	retryPause     = time.Second
)

// Config is a worker's settings. Only URL is required.
type Config struct {
	// URL is the address that /external-task is under.
	URL string
	// Authorize adds credentials to each request.
	Authorize func(*http.Request)
	// Concurrency is how many tasks it does at once. The default is 1.
	Concurrency int
	// Lock is how long a task waits for a worker that has died. It is renewed
	// while the handler runs. The default is one minute.
	Lock time.Duration
	// HTTP is http.DefaultClient unless set. A Timeout on it must exceed 20 seconds.
	HTTP *http.Client
	// Logger gets the failures that are waited out. The default is slog.Default().
	Logger *slog.Logger
}

// Task describes the work that a handler is given.
type Task struct {
	InstanceID, Process, BusinessKey, Step string
	// IdempotencyKey is the same each time this run of the step is handed out.
	IdempotencyKey string
	// ForwardKey, in an undo, is the IdempotencyKey of the run that it takes back.
	ForwardKey string
	// OutcomeUnknown, in an undo, says that the run may or may not have taken effect.
	OutcomeUnknown bool
}

// Reject is a business "no", which the step's OnReject or an undo follows.
// Changes to the variables are kept. Wrap the error to give a fuller reason.
func Reject(code string) error { return rejection(cmp.Or(code, "rejected")) }

type rejection string

func (r rejection) Error() string { return string(r) }

// Run does the topic's tasks until ctx ends, and then lets those in hand finish
// and returns nil. handle is given the variables as a V, and the fields that it
// changes are sent back. Its error is retried by the step's policy. Its context
// ends if the lock is lost or the instance calls the work back.
//
// Run waits out outages. It returns an error if the server refuses it, as for wrong credentials.
func Run[V any](ctx context.Context, config Config, topic string, handle func(ctx context.Context, task Task, variables *V) error) error {
	if base, err := url.Parse(config.URL); err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return errors.New("client.Config.URL must be an address such as https://shop.example/engine-rest")
	}
	if handle == nil || config.Concurrency < 0 || config.Lock != 0 && config.Lock < 100*time.Millisecond {
		return errors.New("client.Run needs a handler, a Concurrency that is not negative, and a Lock of zero or at least 100ms")
	}
	config.HTTP, config.Logger, config.Lock = cmp.Or(config.HTTP, http.DefaultClient), cmp.Or(config.Logger, slog.Default()), cmp.Or(config.Lock, time.Minute)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	errs := make([]error, max(config.Concurrency, 1))
	var all sync.WaitGroup
	for i := range errs {
		// Each has an id of its own, so that none can answer under another's lock.
		w := &worker{Config: config, id: "go-" + rand.Text(), topic: topic, handle: typed(handle)}
		all.Go(func() {
			errs[i] = w.run(ctx)
			stop()
		})
	}
	all.Wait()
	return cmp.Or(errs...)
}

type worker struct {
	Config
	id, topic string
	handle    handler
}

func (w *worker) run(ctx context.Context) error {
	request := camunda.Fetch{
		WorkerID: w.id, MaxTasks: 1, AsyncResponseTimeout: longPoll.Milliseconds(),
		Topics: []camunda.Topic{{TopicName: w.topic, LockDuration: w.Lock.Milliseconds()}},
	}
	for ctx.Err() == nil {
		var tasks []camunda.Task
		began := time.Now()
		body, err := post(ctx, w, "fetchAndLock", request, longPoll+requestTimeout)
		if err == nil {
			err = json.Unmarshal(body, &tasks)
		}
		if refused(err) {
			return fmt.Errorf("fetch topic %q: %w", w.topic, err)
		}
		if err != nil && ctx.Err() == nil {
			w.Logger.WarnContext(ctx, "steptable worker: cannot fetch; trying again", "topic", w.topic, "error", err)
		}
		for _, task := range tasks {
			w.do(context.WithoutCancel(ctx), task)
		}
		if len(tasks) == 0 {
			pause(ctx, retryPause-time.Since(began))
		}
	}
	return nil
}

func post[T any](ctx context.Context, w *worker, path string, body T, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(w.URL, "/")+"/external-task/"+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	if request.Header.Set("Content-Type", "application/json"); w.Authorize != nil {
		w.Authorize(request)
	}
	response, err := w.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode < http.StatusMultipleChoices {
		return answer, err
	}
	failure := &camunda.Error{Status: response.StatusCode}
	_ = json.Unmarshal(answer, failure) // a proxy's error page has only its status to offer
	return nil, fmt.Errorf("%s: %w", response.Status, failure)
}

// refused reports whether the server has said no, so that asking again cannot help.
func refused(err error) bool {
	failure, ok := errors.AsType[*camunda.Error](err)
	return ok && failure.Status < http.StatusInternalServerError && failure.Status != http.StatusTooManyRequests && failure.Status != http.StatusRequestTimeout
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
