package audit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// Rule is a promise that the audit checks; docs/chaos.md explains each.
type Rule string

// The rules.
const (
	Finished  Rule = "finished"
	Outcome   Rule = "outcome"
	Money     Rule = "money"
	TxOnce    Rule = "tx-once"
	UndoOrder Rule = "undo-order"
	Signals   Rule = "signals"
	Questions Rule = "questions"
	Labels    Rule = "labels"
	Queues    Rule = "queues"
	History   Rule = "history"
	Secrecy   Rule = "secrecy"
	Retention Rule = "retention"
	Progress  Rule = "progress"
)

// Rules lists them all.
var Rules = []Rule{Finished, Outcome, Money, TxOnce, UndoOrder, Signals, Questions, Labels, Queues, History, Secrecy, Retention, Progress}

// Findings says, for each rule, how it was broken.
type Findings map[Rule][]string

// Add records a breach.
func (f Findings) Add(rule Rule, format string, args ...any) {
	f[rule] = append(f[rule], fmt.Sprintf(format, args...))
}

const (
	done        = "DONE"
	compensated = "COMPENSATED"
	cancelled   = "CANCELLED"
)

func (i *Instance) final() bool {
	return i.Status == done || i.Status == compensated || i.Status == cancelled
}

// describe is for whoever must find out why an instance has not ended.
func (i *Instance) describe() string {
	var path []string
	for _, row := range i.Log {
		path = append(path, strings.TrimSpace(row.Step+" "+row.Outcome))
	}
	return fmt.Sprintf(", after %q; %s; %s", path, i.row, i.Payload)
}

// Check returns every breach of a rule.
func (e *Evidence) Check() Findings {
	findings := Findings{}
	maps.Copy(findings, e.Breaches)
	e.checkQueues(findings)
	owed, succeeded := map[string]int64{}, 0
	for _, key := range slices.Sorted(maps.Keys(e.Sagas)) {
		c := sagaCheck{Saga: e.Sagas[key], key: key, findings: findings}
		if !c.run() || !c.succeeded() {
			continue
		}
		succeeded++
		for _, p := range c.postingsDue() {
			owed[p.From] -= p.Amount
			owed[p.To] += p.Amount
		}
	}
	if succeeded*2 <= len(e.Sagas) {
		findings.Add(Progress, "only %d of %d transfers succeeded", succeeded, len(e.Sagas))
	}
	if len(findings[Finished]) == 0 { // or else money is rightly in transit
		for account, balance := range e.Balances {
			owed[account] -= balance
		}
		for _, account := range slices.Sorted(maps.Keys(owed)) {
			if owed[account] != 0 {
				findings.Add(Money, "account %s is off by %d", account, -owed[account])
			}
		}
	}
	return findings
}

type sagaCheck struct {
	*Saga
	key      string
	findings Findings
	payload  bank.Transfer
}

func (c *sagaCheck) fail(rule Rule, format string, args ...any) {
	c.findings.Add(rule, "%s: %s", c.key, fmt.Sprintf(format, args...))
}

func (c *sagaCheck) succeeded() bool { return c.Roots[0].Status == done }

// run checks the saga, and reports whether it has finished.
func (c *sagaCheck) run() bool {
	if len(c.Roots) != 1 || slices.ContainsFunc(c.StartedAs, func(id string) bool { return id != c.Roots[0].ID }) {
		c.fail(Finished, "was started as %v, and has %d instances", c.StartedAs, len(c.Roots))
		return false
	}
	if err := json.Unmarshal(c.Roots[0].Payload, &c.payload); err != nil {
		c.fail(History, "the payload is unreadable: %v", err)
	}
	finished := true
	for _, i := range slices.Concat(c.Roots, c.Children, c.Advices) {
		c.checkHistory(i)
		c.checkLoggedUndo(i)
		if !i.final() {
			c.fail(Finished, "instance %s is %s at %q%s", i.ID, i.Status, i.Step, i.describe())
			finished = false
		}
	}
	c.checkEdits()
	c.checkLedgerUndo()
	c.checkSignals()
	c.checkQuestions()
	c.checkLabels()
	if finished {
		c.checkOutcome()
		c.checkMoney()
		c.checkBookings()
	}
	return finished
}

func (c *sagaCheck) checkOutcome() {
	status, rejects := c.Roots[0].Status, c.Order.RejectAt != ""
	if status == done && (rejects || c.CancelAccepted) || status == compensated && !rejects || status == cancelled && !c.CancelTried {
		c.fail(Outcome, "is %s (rejects at %q, cancel tried %t, accepted %t)", status, c.Order.RejectAt, c.CancelTried, c.CancelAccepted)
	}
	if c.payload.Approvals > 1 || status == done && c.Order.NeedsApproval != (c.payload.Approvals == 1) {
		c.fail(Outcome, "is %s with %d approvals", status, c.payload.Approvals)
	}
	if len(c.Children) > len(c.Order.Legs) || status == done && len(c.Children) < len(c.Order.Legs) {
		c.fail(Outcome, "has %d children for %d legs", len(c.Children), len(c.Order.Legs))
	}
	for _, child := range c.Children {
		if (child.Status == done) != (status == done) {
			c.fail(Outcome, "is %s, and its child %s", status, child.Status)
		}
	}
}

// postingsDue is what should stand in the ledger.
func (c *sagaCheck) postingsDue() map[string]bank.Posting {
	if !c.succeeded() {
		return nil
	}
	due := c.Order.Postings()
	if c.payload.Receipts[bank.StepLevy] == "" {
		delete(due, bank.StepLevy)
	}
	return due
}

func (c *sagaCheck) checkMoney() {
	due := c.postingsDue()
	for key, entry := range c.Entries {
		if !entry.Stands() {
			continue
		}
		if due[entry.Step] != entry.Posting {
			c.fail(Money, "is %s, with a posting too many: %+v", c.Roots[0].Status, entry.Posting)
			continue
		}
		delete(due, entry.Step)
		if !entry.IsLeg() && c.payload.Receipts[entry.Step] != key {
			c.fail(History, "the payload lacks the receipt that %q wrote", entry.Step)
		}
	}
	for step := range due {
		c.fail(Money, "succeeded without the posting %q", step)
	}
}

func (c *sagaCheck) checkBookings() {
	count := map[Booking]int{}
	for _, b := range c.Bookings {
		count[b]++
	}
	if n := count[Booking{bank.StepAdvise, false}]; n != len(c.Advices) || n == 0 && c.Order.Advised && c.succeeded() {
		c.fail(TxOnce, "is %s; its %d advices were booked %d times", c.Roots[0].Status, len(c.Advices), n)
	}
	// A step that is repeated after the retention finds the key free.
	slices.SortFunc(c.Advices, func(a, b *Instance) int { return a.CreatedAt.Compare(b.CreatedAt) })
	for n := 1; n < len(c.Advices); n++ {
		if c.Advices[n].CreatedAt.Sub(c.Advices[n-1].FinishedAt) < bank.Retention-time.Second {
			c.fail(Finished, "its advice was started twice")
		}
	}
	for _, step := range c.Order.Bookings() {
		made, undone := count[Booking{step, false}], count[Booking{step, true}]
		if c.succeeded() && (made != 1 || undone != 0) || !c.succeeded() && (made > 1 || undone != made) {
			c.fail(TxOnce, "is %s; %q took effect %d times and its undo %d", c.Roots[0].Status, step, made, undone)
		}
	}
}

func (c *sagaCheck) checkSignals() {
	stored := map[string]int{}
	var consumed []string
	for _, signal := range c.Inbox {
		if stored[signal.ID]++; stored[signal.ID] == 2 {
			c.fail(Signals, "signal %s was stored twice", signal.ID)
		}
		if signal.Consumed {
			consumed = append(consumed, signal.ID)
		}
	}
	for _, id := range c.Signals {
		if stored[id] == 0 {
			c.fail(Signals, "signal %s was accepted and is gone", id)
		} else if c.succeeded() && !slices.Contains(consumed, id) {
			c.fail(Signals, "succeeded without consuming signal %s", id)
		}
	}
	slices.Sort(consumed)
	if applied := slices.Sorted(slices.Values(c.payload.Confirmed)); !slices.Equal(consumed, applied) {
		c.fail(Signals, "consumed %v, and the payload has %v", consumed, applied)
	}
}
