package graph

import (
	"encoding/json"
	"time"
)

// Offer describes work that is handed to people or to outside workers.
type Offer struct {
	// Users and Groups may do a task.
	Users  []string `json:"users,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Assign, if set, computes an Assignment from the payload instead.
	Assign Ref `json:"assign,omitzero"`
	// Station, if set, keeps the task out of inboxes and lists it there.
	Station string `json:"station,omitempty"`
	// Due is how long after it opens the task should be done.
	Due time.Duration `json:"due,omitempty"`
	// Form is a JSON Schema of the task's result; without one, any object will do.
	Form json.RawMessage `json:"form,omitempty"`
	// FormKey names a form that the host provides.
	FormKey string `json:"formKey,omitempty"`

	// Topic is what outside workers fetch an External node by.
	Topic string `json:"topic,omitempty"`
	// Input, if set, computes the variables that an outside worker is given.
	Input Ref `json:"input,omitzero"`

	// Apply, if set, writes a result to the payload. Without it the result, an
	// object, is merged into the payload.
	Apply Ref `json:"apply,omitzero"`
}

// Assignment is what an Assign function returns, as JSON.
type Assignment struct {
	Users  []string `json:"users,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

func (o *Offer) refs() []Ref { return []Ref{o.Assign, o.Input, o.Apply} }

func (n *Node) offerFaults() []string {
	switch {
	case n.Offer == nil && (n.Kind == Task || n.Kind == External):
		return []string{"does not say who does it"}
	case n.Kind == External && n.Offer.Topic == "":
		return []string{"has no topic; name the one that its workers fetch"}
	}
	return nil
}
