package ingress

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

type messageRequest struct {
	ID   string          `json:"id"`
	Body json.RawMessage `json:"body"`
}

// checkMessage refuses what the process could not use. A missing body becomes null.
func (c *call) checkMessage(m *messageRequest, question bool) error {
	if m.ID == "" {
		return text.Invalid("the request has no id; give the id of your event, or any unique text, so that it can be repeated safely")
	}
	if m.Body == nil {
		m.Body = json.RawMessage("null")
	}
	if err := text.CheckName("the name of the signal or question", c.name); err != nil {
		return err
	}
	process, name, body := c.process.Name(), c.name, m.Body
	return c.check(func(tx *store.Tx) error {
		// A successor gets the signals that this process leaves.
		takes, err := tx.AnyVersion(process, func(g *graph.Graph) bool {
			return g.Answers(name) == question && (g.ListensFor(name) || slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return handsOver(g, n) }))
		})
		if err != nil {
			return err
		}
		if !takes {
			return unknownMessage(tx, process, name, question)
		}
		return c.worker.CheckBody(tx, process, name, body)
	})
}

func handsOver(g *graph.Graph, n *graph.Node) bool {
	return n.Kind == graph.HandOver && n.Children.Process != g.Process
}

func unknownMessage(tx *store.Tx, process, name string, question bool) error {
	current, err := tx.Current(process)
	if err != nil {
		return err
	}
	kind := "signal"
	if question {
		kind = "question"
	}
	return text.Invalid("process %q has no %s %q; its %[2]ss are %[4]q", process, kind, name, current.Graph.Signals(question))
}

func (c *call) message(m messageRequest) steps.Message {
	return steps.NewSignal[json.RawMessage](c.name).With(m.ID, m.Body)
}

func (c *call) readMessage(question bool) (messageRequest, error) {
	m, err := read[messageRequest](c)
	if err == nil {
		err = c.checkMessage(&m, question)
	}
	return m, err
}

func (c *call) signal() error {
	m, err := c.readMessage(false)
	if err != nil {
		return err
	}
	if err = c.process.Signal(c.ctx, c.key, c.message(m)); err == nil {
		reply(c.w, http.StatusAccepted, struct{}{})
	}
	return err
}

type labelledRequest struct {
	messageRequest
	Label       string `json:"label"`
	Value       string `json:"value"`
	KeepSeconds int32  `json:"keep_seconds"`
}

type delivery struct {
	Delivered bool `json:"delivered"`
}

func (c *call) signalLabelled() error {
	m, err := read[labelledRequest](c)
	if err == nil {
		err = c.checkMessage(&m.messageRequest, false)
	}
	if err != nil {
		return err
	}
	to := orchestrator.Label{Name: m.Label, Value: m.Value, KeepFor: time.Duration(m.KeepSeconds) * time.Second}
	delivered, err := c.process.SignalLabelled(c.ctx, to, c.message(m.messageRequest))
	if err == nil {
		reply(c.w, http.StatusAccepted, delivery{delivered})
	}
	return err
}

type audience struct {
	Recipients int `json:"recipients"`
}

func (c *call) broadcast() error {
	m, err := c.readMessage(false)
	if err != nil {
		return err
	}
	n, err := c.process.Broadcast(c.ctx, c.message(m))
	if err == nil {
		reply(c.w, http.StatusAccepted, audience{n})
	}
	return err
}

type answer struct {
	Answer json.RawMessage `json:"answer"`
}

type pending struct {
	Pending bool `json:"pending"`
}

// leastWait lets a caller who will not wait read an answer that is already there.
const leastWait = 250 * time.Millisecond

func (c *call) ask() error {
	wait, err := c.wait(defaultWait)
	if err != nil {
		return err
	}
	m, err := c.readMessage(true)
	if err != nil {
		return err
	}
	request := steps.NewQuestion[json.RawMessage, json.RawMessage](c.name).With(m.ID, m.Body)
	ctx, cancel := c.waiting(max(wait, leastWait))
	defer cancel()
	value, err := orchestrator.Ask(ctx, c.process, c.key, request)
	switch {
	case err == nil:
		reply(c.w, http.StatusOK, answer{value})
	case ctx.Err() != nil && problemOf(err).Kind == "unavailable":
		// The wait may have ended before the question was stored, and 202 says that it is.
		if err = orchestrator.Submit(c.ctx, c.process, c.key, request); err == nil {
			reply(c.w, http.StatusAccepted, pending{true})
		}
	}
	return err
}
