package audit

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

const messages = `"remarks":["fine"],"scanned":["customer-left","customer-arrived"]`

// rewrite changes the payload, and the log to match.
func rewrite(s *Saga, old, new string) {
	root := s.Roots[0]
	root.Payload = bytes.Replace(root.Payload, []byte(old), []byte(new), 1)
	root.Log[0].Change = bytes.Replace(root.Log[0].Change, []byte(old), []byte(new), 1)
}

func child(status string) []*Instance {
	return []*Instance{{Status: status, Payload: []byte("null"), Log: []LogRow{{Seq: 1, Outcome: "FINISHED"}}}}
}

// sound is the evidence of a faultless run: "paid" and "also paid" succeeded, and "undone" was rejected.
func sound() *Evidence {
	e := &Evidence{Sagas: map[string]*Saga{}, Balances: map[string]int64{"ann": -26, "bob": 20, bank.Income: 6, bank.Transit: 0}}
	for place, key := range []string{"undone", "paid", "also paid"} {
		s := e.saga(key)
		s.Order = bank.Order{Key: key, From: "ann", To: "bob", Amount: 10, Booked: true, Confirmations: 1, Traced: true, Queue: "queue"}
		s.Place, s.Scans, s.Answers = place, bank.Scans, []Answer{{"fine", 1}, {"fine", 1}, {"late", 0}}
		clock := 20 * place
		s.StartedAs, s.Signals, s.Edits = []string{key, key}, []string{"yes"}, []string{"note"}
		s.Inbox, s.Bookings = []Signal{{"yes", true}}, []Booking{{"book", false}}
		root := &Instance{ID: key, Status: done, Payload: json.RawMessage(`{` + messages + `,"confirmed":["yes"],"note":1,"receipts":{"debit":"debit","credit":"credit","fee":"fee"}}`)}
		s.Roots = []*Instance{root}
		log := func(step, outcome, change string) {
			row := LogRow{Seq: len(root.Log) + 1, Run: len(root.Log), Step: step, Outcome: outcome}
			if change != "" {
				row.Change = []byte(change)
			}
			root.Log = append(root.Log, row)
		}
		log("", "STARTED", `[{"path":"","value":{`+messages+`,"draft":true,"receipts":{}}}]`)
		log("book", "OK", `[{"path":"/draft"}]`)
		for n, step := range []string{"debit", "credit", "fee"} {
			log(step, "OK", `[{"path":"/receipts","value":{"`+step+`":"`+step+`"}}]`)
			s.Entries[step] = bank.Entry{Posting: s.Order.Postings()[step], Posted: clock + n + 1}
		}
		log("confirmation", "SIGNAL", `[{"path":"/confirmed","value":["yes"]}]`)
		log("", "EDITED", `[{"path":"/note","value":1}]`)
		if key != "undone" {
			log("", "FINISHED", "")
			continue
		}
		s.Order.RejectAt, root.Status = bank.StepSettle, compensated
		for n, step := range []string{"fee", "credit", "debit"} {
			log(step, compensated, "")
			reverse(s, step, 10+n)
		}
		log("book", compensated, "")
		log("", "FINISHED", "")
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
		{"live child", "undone", Finished, func(s *Saga) { s.Children = child("RUNNING") }},
		{"done after a cancel", "paid", Outcome, func(s *Saga) { s.CancelAccepted = true }},
		{"undone for no reason", "undone", Outcome, func(s *Saga) { s.Order.RejectAt = "" }},
		{"cancelled by nobody", "undone", Outcome, func(s *Saga) { s.Roots[0].Status = cancelled }},
		{"task skipped", "paid", Outcome, func(s *Saga) { s.Order.NeedsApproval = true }},
		{"child not undone", "undone", Outcome, func(s *Saga) {
			s.Order.Legs, s.Children = []string{"bob"}, child(done)
		}},
		{"posting missing", "paid", Money, func(s *Saga) { delete(s.Entries, "credit") }},
		{"posting not due", "paid", Money, func(s *Saga) { s.Entries["levy"] = bank.Entry{Posting: s.Order.Postings()["levy"], Posted: 29} }},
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
		{"question applied twice", "paid", Questions, func(s *Saga) { rewrite(s, `"fine"`, `"fine","fine"`) }},
		{"answered and not applied", "paid", Questions, func(s *Saga) { rewrite(s, `"fine"`, ``) }},
		{"too late and applied", "paid", Questions, func(s *Saga) { rewrite(s, `"fine"`, `"fine","late"`) }},
		{"refused and applied", "paid", Questions, func(s *Saga) { rewrite(s, `"fine"`, `"fine","customer-refused"`) }},
		{"another answer to a repeat", "paid", Questions, func(s *Saga) { s.Answers[1].Number = 2 }},
		{"signal by label twice", "undone", Labels, func(s *Saga) { rewrite(s, "arrived", "left") }},
		{"signal by label overtaken", "undone", Labels, func(s *Saga) { rewrite(s, `"customer-left",`, "") }},
		{"signal by label missed", "paid", Labels, func(s *Saga) { rewrite(s, `,"customer-arrived"`, "") }},
		{"signal to another's label", "paid", Labels, func(s *Saga) { s.Scans = nil }},
		{"turn passed before the undo's end", "undone", Queues, func(s *Saga) { reverse(s, "debit", 25) }},
		{"queue jumped", "paid", Queues, func(s *Saga) { s.Place = 3 }},
		{"advice not booked", "paid", TxOnce, func(s *Saga) { s.Advices = child(done) }},
		{"advice started twice", "paid", Finished, func(s *Saga) {
			s.Advices, s.Bookings = slices.Concat(child(done), child(done)), append(s.Bookings, Booking{"advise", false}, Booking{"advise", false})
		}},
		{"end of the log lost", "paid", History, func(s *Saga) { s.Roots[0].Log = s.Roots[0].Log[:7] }},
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

func TestArchiveNoticesEarlyAndPartialCopies(t *testing.T) {
	a, now := NewArchive(), time.Now()
	for _, c := range []struct {
		id, status        string
		age               time.Duration
		entries, breaches int
	}{{"a", done, time.Hour, 3, 0}, {"a", done, time.Hour, 3, 0}, {"a", done, time.Hour, 2, 1}, {"b", done, time.Second, 3, 2}, {"c", "WAITING", time.Hour, 3, 3}} {
		a.keep(archived{Instance: &Instance{ID: c.id, Status: c.status, FinishedAt: now.Add(-c.age)}, History: make([]LogRow, c.entries)}, now)
		if len(a.breaches[Retention]) != c.breaches {
			t.Fatalf("after %+v: %q", c, a.breaches)
		}
	}
}

func expectBreach(t *testing.T, e *Evidence, want Rule) {
	t.Helper()
	if findings := e.Check(); !slices.Equal(slices.Collect(maps.Keys(findings)), []Rule{want}) {
		t.Errorf("findings = %q; want only a breach of %q", findings, want)
	}
}
