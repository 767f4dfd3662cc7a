// Package bank is the chaos run's workload: a transfer saga, and the ledger that it moves money in.
package bank

import (
	"fmt"
	"math/rand/v2"
)

// The bank's own accounts. Transit is empty whenever no transfer is under way.
const (
	Transit = "transit"
	Income  = "income"
)

// Secret is in every payload, message and label, so that a value which is stored in the clear shows.
const Secret = "customer-"

const (
	accounts = 100
	fee      = 3
	// queueSpan is how many consecutive orders can share a queue, and so have one tenant.
	queueSpan = 100
)

// Order is what a customer asks for. It also decides which way the saga goes.
type Order struct {
	Key    string `json:"key"`
	Tenant string `json:"tenant,omitempty"`
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
	// Booked says that the saga begins with a Tx step.
	Booked bool `json:"booked,omitempty"`
	// Limited says that its fee is taken under a limit.
	Limited bool `json:"limited,omitempty"`
	// Legs are further payees, each paid by a child instance.
	Legs []string `json:"legs,omitempty"`
	// Confirmations is how many different signals the saga waits for.
	Confirmations int  `json:"confirmations,omitempty"`
	NeedsApproval bool `json:"needs_approval,omitempty"`
	CoolsOff      bool `json:"cools_off,omitempty"`
	// Traced says that the saga gets a label, and waits for Scans signals to it.
	Traced bool `json:"traced,omitempty"`
	// Cleared has an outside worker make one more posting.
	Cleared bool `json:"cleared,omitempty"`
	// Queue is the queue that it starts in, if any.
	Queue string `json:"queue,omitempty"`
	// Advised has the last step start a process of its own, which books an advice.
	Advised bool `json:"advised,omitempty"`
	// Jams parks the last step once.
	Jams bool `json:"jams,omitempty"`
	// RejectAt is the step that says no, if any.
	RejectAt string `json:"reject_at,omitempty"`
}

// NewOrder draws the nth order. A plain one only makes its three postings, and succeeds.
func NewOrder(random *rand.Rand, n int, plain bool) Order {
	account := func() string { return fmt.Sprint(Secret, random.IntN(accounts)) }
	percent := func(p int) bool { return random.IntN(100) < p && !plain }
	o := Order{
		Key: fmt.Sprint("transfer-", n), From: account(), To: account(), Amount: 1 + random.Int64N(10_000),
		Booked: percent(50), NeedsApproval: percent(2), CoolsOff: percent(2), Jams: percent(1), Advised: percent(10),
		Limited: percent(15), Traced: percent(4), Cleared: percent(4),
	}
	if percent(4) {
		o.Queue = fmt.Sprint("queue-", n/queueSpan)
	}
	if percent(4) {
		o.Legs = []string{account(), account()}
	}
	if percent(6) {
		o.Confirmations = 2
	}
	if percent(8) {
		rejecting := []string{StepCredit, StepSettle}
		if o.Legs != nil {
			rejecting = append(rejecting, legName(1))
		}
		o.RejectAt = rejecting[random.IntN(len(rejecting))]
	}
	return o
}

// Scans are the signals that a traced order waits for, in the order in which they are sent.
var Scans = []string{Secret + "left", Secret + "arrived"}

// LabelValue is what a traced order can be signalled by, once it is debited.
func (o *Order) LabelValue() string { return Secret + o.Key }

// Posting is one movement of money.
type Posting struct {
	Saga   string `json:"saga"`
	Step   string `json:"step"`
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
	// Stage rises along the saga. Postings of one stage run side by side.
	Stage int `json:"stage"`
}

const legStage = 4

// IsLeg reports whether a child instance makes the posting.
func (p Posting) IsLeg() bool { return p.Stage == legStage }

// Postings returns, by step, what a successful transfer moves. Only the changed
// definition makes the one named StepLevy.
func (o *Order) Postings() map[string]Posting {
	all := map[string]Posting{}
	add := func(stage int, step, from, to string, amount int64) {
		all[step] = Posting{Saga: o.Key, Step: step, From: from, To: to, Amount: amount, Stage: stage}
	}
	add(1, StepDebit, o.From, Transit, o.Amount*int64(1+len(o.Legs))+fee)
	add(2, StepLevy, o.From, Income, 1)
	add(3, StepCredit, Transit, o.To, o.Amount)
	add(3, StepFee, Transit, Income, fee)
	for i, payee := range o.Legs {
		add(legStage, legName(i), Transit, payee, o.Amount)
	}
	if o.Cleared {
		add(5, StepClear, o.From, Income, 2)
	}
	return all
}

// Bookings names the Tx effects of a successful transfer.
func (o *Order) Bookings() []string {
	var names []string
	if o.Booked {
		names = append(names, StepBook)
	}
	for i := range o.Legs {
		names = append(names, legName(i))
	}
	return names
}

func legName(i int) string { return fmt.Sprint("leg ", i) }
