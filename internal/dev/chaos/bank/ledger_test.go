package bank

import "testing"

func TestLedgerActsOnceOnEachKey(t *testing.T) {
	l := NewLedger(1)
	send := func(key string, reverse bool, want int64) {
		t.Helper()
		l.apply(request{Key: key, Reverse: reverse, Posting: Posting{From: "ann", To: "bob", Amount: 5}})
		if b := l.Statement().Balances; b["bob"] != want || b["ann"] != -want {
			t.Fatalf("after %s (reverse %t): %v; want %d moved", key, reverse, b, want)
		}
	}
	send("a", false, 5)
	send("a", false, 5)
	send("b", false, 10)
	send("a", true, 5)
	send("a", true, 5)
	send("a", false, 5)
	send("overtaken", true, 5)
	send("overtaken", false, 5)
	if s := l.Statement(); s.Repeats != 3 || !s.Entries["overtaken"].Overtaken || s.Entries["a"].Stands() || !s.Entries["b"].Stands() {
		t.Errorf("statement = %+v", s)
	}
}
