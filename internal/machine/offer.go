package machine

import "encoding/json"

// Offer is the state of work that is in the hands of a person or an outside worker.
type Offer struct {
	// Reason is why a hybrid step's handler declined.
	Reason string `json:"reason,omitempty"`
	// Withdrawing says that the work has been called back and the answer is awaited.
	Withdrawing bool `json:"withdrawing,omitempty"`
	// Doubt says that somebody may have acted without reporting it.
	Doubt bool `json:"doubt,omitempty"`
}

func (o *Offer) clone() *Offer { return copyOf(o) }

func (o *Offer) mayHaveActed() bool { return o != nil && o.Doubt }

// due is when the machine next needs to look at the offer, or zero.
func (o *Offer) due() Time { return 0 }

// OfferOrder is one effect on a task or a piece of external work.
type OfferOrder struct {
	Run  int
	Node string
	// Withdraw calls the work back instead of handing it out.
	Withdraw bool
	// Value is the answer of the node's Assign or Input function, if it has one.
	Value   json.RawMessage
	Reason  string
	Undoing *Done
}

func (m *machine) beginOffer(t *Token, reason string) {
	t.Offer = &Offer{Reason: reason, Doubt: t.Doubt}
	if offer := m.node(t).Offer; !offer.Assign.IsZero() || !offer.Input.IsZero() {
		m.startJob(t, Assigning)
		return
	}
	m.offer(t, nil)
}

func (m *machine) offer(t *Token, value json.RawMessage) {
	t.Phase, t.Job = Offered, Job{Try: t.Try}
	m.effects.Offers = append(m.effects.Offers, OfferOrder{Run: t.Run, Node: t.Node, Value: value, Reason: t.Offer.Reason, Undoing: t.Undoing})
	m.log(t, Entry{Outcome: LogWaiting, Detail: t.Offer.Reason})
}

func (m *machine) advanceOffer(*Token) bool { return false }

func (m *machine) declined(t *Token, r Result, entry Entry) {
	switch {
	case m.node(t).Offer == nil || t.Phase != Acting:
		entry.Detail = "the handler declined, but this step has nobody to hand over to: " + r.Error
		m.park(t, entry)
	case !m.Stopping(t):
		m.beginOffer(t, r.Error)
	}
}

// accepted completes a step whose result has been applied to the payload.
func (m *machine) accepted(t *Token, _ Result, entry Entry) { m.complete(t, entry) }

// owesResult reports whether t has an accepted result that must be applied even while it stops.
func (s *State) owesResult(t *Token) bool {
	return t.Phase == Accepting && !t.Parked && !t.Doubt && (s.Stop == nil || !s.Stop.Hard)
}

// withdrawOffer calls t's work back, and reports whether nothing more is to be heard of it.
func (m *machine) withdrawOffer(t *Token, _ bool) bool {
	if t.Phase == Offered && !t.Offer.Withdrawing {
		t.Offer.Withdrawing = true
		m.effects.Offers = append(m.effects.Offers, OfferOrder{Run: t.Run, Node: t.Node, Withdraw: true})
	}
	return true
}
