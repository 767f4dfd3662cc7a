package ingress

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
)

type startRequest struct {
	Key      string          `json:"key"`
	Payload  json.RawMessage `json:"payload"`
	Queue    string          `json:"queue"`
	Priority int             `json:"priority"`
	At       time.Time       `json:"at"`
}

type started struct {
	ID         string `json:"id"`
	Key        string `json:"key"`
	Generation int    `json:"generation"`
	Created    bool   `json:"created"`
}

func (c *call) start() error {
	request, err := read[startRequest](c)
	if err != nil {
		return err
	}
	if request.Payload == nil || string(request.Payload) == "null" {
		request.Payload = json.RawMessage("{}")
	}
	if err := c.check(func(tx *store.Tx) error { return c.worker.CheckPayload(tx, c.process.Name(), request.Payload) }); err != nil {
		return err
	}
	s, err := c.process.StartWith(c.ctx, orchestrator.Request[json.RawMessage]{
		BusinessKey: request.Key, Payload: request.Payload, Queue: request.Queue, Priority: request.Priority, At: request.At,
	})
	if err != nil {
		return err
	}
	status := http.StatusOK
	if s.Created {
		status = http.StatusCreated
	}
	reply(c.w, status, started{s.ID, request.Key, s.Generation, s.Created})
	return nil
}

// check runs f on the stored definitions.
func (c *call) check(f func(*store.Tx) error) error {
	_, err := store.FromAny(c.ctx, c.worker.Store, pg.ReadByKey, func(tx *store.Tx) (struct{}, error) { return struct{}{}, f(tx) })
	return err
}

// instance leaves out the last error, which is for the service's own people.
type instance struct {
	ID         string              `json:"id"`
	Key        string              `json:"key"`
	Generation int                 `json:"generation"`
	Status     orchestrator.Status `json:"status"`
	Finished   bool                `json:"finished"`
	Step       string              `json:"step,omitempty"`
	Reason     string              `json:"reason,omitempty"`
	Payload    json.RawMessage     `json:"payload"`
	CreatedAt  time.Time           `json:"created_at"`
	FinishedAt time.Time           `json:"finished_at,omitzero"`
}

func (c *call) get() error {
	wait, err := c.wait(0)
	if err != nil {
		return err
	}
	var r orchestrator.Result[json.RawMessage]
	if wait > 0 {
		ctx, cancel := c.waiting(wait)
		defer cancel()
		r, _ = c.process.Await(ctx, c.key) // how it ended is in r, and Get meets any other error again
	}
	if !r.Status.Final() {
		if r, err = c.process.Get(c.ctx, c.key); err != nil {
			return err
		}
	}
	status := http.StatusOK
	if wait > 0 && !r.Status.Final() && r.Status != orchestrator.StatusFailed {
		status = http.StatusAccepted
	}
	reply(c.w, status, instance{r.ID, r.BusinessKey, r.Generation, r.Status, r.Status.Final(), r.CurrentStep, r.Reason, r.Payload, r.CreatedAt, r.FinishedAt})
	return nil
}

type cancelRequest struct {
	Reason         string `json:"reason"`
	OnlyIfUndoable bool   `json:"only_if_undoable"`
}

func (c *call) cancel() error {
	request, err := read[cancelRequest](c)
	if err != nil {
		return err
	}
	cancel := c.process.Cancel
	if request.OnlyIfUndoable {
		cancel = c.process.TryCancel
	}
	if err = cancel(c.ctx, c.key, request.Reason); err == nil {
		reply(c.w, http.StatusAccepted, struct{}{})
	}
	return err
}
