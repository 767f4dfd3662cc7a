package limit

import (
	"fmt"
	"testing"
	"time"
)

func TestOnlyAFastGateWakesItsQueueEarly(t *testing.T) {
	need, now := Need{Gate{Name: "bank"}, 5}, time.Unix(1, 0)
	var pace Pace
	admit := func(n int) {
		pace.Ahead(now, 64)
		for run := range n {
			r := PermitRequest{RunID: RunID{"i", run}, Try: 1, Needs: []Need{need}}
			pace.Note([]PermitRequest{r}, Grants{Admitted: map[RunID]int{r.RunID: 1}})
		}
	}
	for _, c := range []struct {
		what           string
		admitted, want int
		then           time.Duration
	}{
		{"one round of permits", 5, 0, 0},
		{"five rounds", 20, 20, 0},
		{"a window later", 0, 20, paceWindow},
		{"after a rest", 0, 0, 2 * paceWindow},
		{"very fast", 1000, 64, 0},
	} {
		admit(c.admitted)
		if now = now.Add(c.then); pace.Ahead(now, 64)[need.Gate] != c.want {
			t.Errorf("%s: %d ahead, want %d", c.what, pace.Ahead(now, 64)[need.Gate], c.want)
		}
	}

	near := Grants{Near: map[Gate][]RunID{need.Gate: {{"asleep", 1}, {"asking", 1}}}}
	asking := []PermitRequest{{RunID: RunID{"asking", 1}}}
	if got := fmt.Sprint(pace.Note(asking, near), pace.Note(asking, near)); got != "[{asleep 1}] []" {
		t.Errorf("woke %s", got)
	}
}
