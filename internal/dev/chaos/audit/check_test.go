package audit

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// sound is the evidence of a faultless run: "paid" and "also paid" succeeded, and "undone" was rejected.
func sound() *Evidence {
	e := &Evidence{Sagas: map[string]*Saga{}, Balances: map[string]int64{"ann": -26, "bob": 20, bank.Income: 6, bank.Transit: 0}}
	for _, key := range []string{"paid", "also paid", "undone"} {
		s := e.saga(key)
		s.Order = bank.Order{Key: key, From: "ann", To: "bob", Amount: 10, Booked: true, Confirmations: 1}
		s.StartedAs, s.Signals, s.Edits = []string{key, key}, []string{"yes"}, []string{"note"}
		s.Inbox, s.Bookings = []Signal{{"yes", true}}, []Booking{{"book", false}}
		root := &Instance{ID: key, Status: done, Payload: json.RawMessage(`{"confirmed":["yes"],"note":1,"receipts":{"debit":"debit","credit":"credit","fee":"fee"}}`)}
		s.Roots = []*Instance{root}
		log := func(step, outcome, change string) {
			row := LogRow{Seq: len(root.Log) + 1, Run: len(root.Log), Step: step, Outcome: outcome}
			if change != "" {
				row.Change = []byte(change)
			}
			root.Log = append(root.Log, row)
		}
		log("", "STARTED", `[{"path":"","value":{"draft":true,"receipts":{}}}]`)
		log("book", "OK", `[{"path":"/draft"}]`)
		for n, step := range []string{"debit", "credit", "fee"} {
			log(step, "OK", `[{"path":"/receipts","value":{"`+step+`":"`+step+`"}}]`)
			s.Entries[step] = bank.Entry{Posting: s.Order.Postings()[step], Posted: n + 1}
		}
		log("confirmation", "SIGNAL", `[{"path":"/confirmed","value":["yes"]}]`)
		log("", "EDITED", `[{"path":"/note","value":1}]`)
		if key != "undone" {
			continue
		}
		s.Order.RejectAt, root.Status = bank.StepSettle, compensated
		for n, step := range []string{"fee", "credit", "debit"} {
			log(step, compensated, "")
			reverse(s, step, 10+n)
		}
		log("book", compensated, "")
		s.Bookings = append(s.Bookings, Booking{"book", true})
	}
	return e
}

func reverse(s *Saga, key string, at int) {
	entry := s.Entries[key]
	entry.Reversed = at
	s.Entries[key] = entry
}

func TestSoundEvidencePasses(t *testing.T) {
	if findings := sound().Check(); len(findings) > 0 {
		t.Fatal(findings)
	}
}

func TestARunInWhichNothingWorksFails(t *testing.T) {
	e := sound()
	delete(e.Sagas, "paid")
	delete(e.Sagas, "also paid")
	e.Balances = nil
	expectBreach(t, e, Progress)
	expectBreach(t, &Evidence{}, Progress)
}

func TestBalancesMustMatchTheOrders(t *testing.T) {
	e := sound()
	e.Balances["bob"]--
	e.Balances[bank.Transit]++
	expectBreach(t, e, Money)
}

func TestEachBreachIsFound(t *testing.T) {
	for _, c := range []struct {
		name, saga string
		want       Rule
		spoil      func(*Saga)
	}{
		{"lost start", "undone", Finished, func(s *Saga) { s.Roots = nil }},
		{"started twice", "undone", Finished, func(s *Saga) { s.Roots = append(s.Roots, s.Roots[0]) }},
		{"start answered with another id", "undone", Finished, func(s *Saga) { s.StartedAs[1] = "other" }},
		{"still parked", "undone", Finished, func(s *Saga) { s.Roots[0].Status = "FAILED" }},
		{"live child", "undone", Finished, func(s *Saga) { s.Children = []*Instance{{Status: "RUNNING", Payload: []byte("null")}} }},
		{"done after a cancel", "paid", Outcome, func(s *Saga) { s.CancelAccepted = true }},
		{"undone for no reason", "undone", Outcome, func(s *Saga) { s.Order.RejectAt = "" }},
		{"cancelled by nobody", "undone", Outcome, func(s *Saga) { s.Roots[0].Status = cancelled }},
		{"task skipped", "paid", Outcome, func(s *Saga) { s.Order.NeedsApproval = true }},
		{"child not undone", "undone", Outcome, func(s *Saga) {
			s.Order.Legs, s.Children = []string{"bob"}, []*Instance{{Status: done, Payload: []byte("null")}}
		}},
		{"posting missing", "paid", Money, func(s *Saga) { delete(s.Entries, "credit") }},
		{"posting not due", "paid", Money, func(s *Saga) { s.Entries["levy"] = bank.Entry{Posting: s.Order.Postings()["levy"], Posted: 9} }},
		{"refund missing", "undone", Money, func(s *Saga) { reverse(s, "debit", 0) }},
		{"Tx twice", "paid", TxOnce, func(s *Saga) { s.Bookings = append(s.Bookings, s.Bookings[0]) }},
		{"Tx lost", "paid", TxOnce, func(s *Saga) { s.Bookings = nil }},
		{"Tx undo lost", "undone", TxOnce, func(s *Saga) { s.Bookings = s.Bookings[:1] }},
		{"Tx and undo twice", "undone", TxOnce, func(s *Saga) { s.Bookings = append(s.Bookings, s.Bookings...) }},
		{"ledger order", "undone", UndoOrder, func(s *Saga) { reverse(s, "debit", 9) }},
		{"log order", "undone", UndoOrder, func(s *Saga) { s.Roots[0].Log[7].Step, s.Roots[0].Log[8].Step = "credit", "fee" }},
		{"unknown outcome undone late", "undone", UndoOrder, func(s *Saga) { s.Roots[0].Log[3].Outcome = "INTERRUPTED" }},
		{"signal lost", "undone", Signals, func(s *Saga) { s.Signals = append(s.Signals, "gone") }},
		{"signal stored twice", "paid", Signals, func(s *Saga) { s.Inbox = append(s.Inbox, Signal{"yes", false}) }},
		{"signal not applied", "paid", Signals, func(s *Saga) { s.Inbox = append(s.Inbox, Signal{"other", true}) }},
		{"gap in the log", "paid", History, func(s *Saga) { s.Roots[0].Log[6].Seq++ }},
		{"run completed twice", "paid", History, func(s *Saga) { s.Roots[0].Log[2].Run = 1 }},
		{"change not logged", "paid", History, func(s *Saga) { s.Roots[0].Log[1].Change = nil }},
		{"change not stored", "paid", History, func(s *Saga) {
			s.Roots[0].Payload = bytes.Replace(s.Roots[0].Payload, []byte(`"note":1`), []byte(`"note":2`), 1)
		}},
		{"edit lost", "paid", History, func(s *Saga) { s.Edits = append(s.Edits, "gone") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := sound()
			c.spoil(e.Sagas[c.saga])
			expectBreach(t, e, c.want)
		})
	}
}

func expectBreach(t *testing.T, e *Evidence, want Rule) {
	t.Helper()
	if findings := e.Check(); !slices.Equal(slices.Collect(maps.Keys(findings)), []Rule{want}) {
		t.Errorf("findings = %q; want only a breach of %q", findings, want)
	}
}
