package audit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// checkQuestions holds each answer against the remarks in the payload.
func (c *sagaCheck) checkQuestions() {
	remarks := c.payload.Remarks
	for n, remark := range remarks {
		if remark == bank.RefusedRemark || slices.Index(remarks, remark) < n {
			c.fail(Questions, "the payload has the remarks %q", remarks)
			return
		}
	}
	for _, a := range c.Answers {
		if slices.Index(remarks, a.Remark)+1 != a.Number {
			c.fail(Questions, "%q got the number %d, and the payload has %q", a.Remark, a.Number, remarks)
		}
	}
}

// checkLabels wants the signals by label applied once and in order, and all of them if the transfer succeeded.
func (c *sagaCheck) checkLabels() {
	got := c.payload.Scanned
	if len(got) > len(c.Scans) || !slices.Equal(got, c.Scans[:len(got)]) || c.succeeded() && c.Order.Traced && len(got) < len(bank.Scans) {
		c.fail(Labels, "is %s; %q were accepted, and the payload has %q", c.Roots[0].Status, c.Scans, got)
	}
}

// checkQueues asks the ledger whether the members of each queue moved money one at a time, in start order.
func (e *Evidence) checkQueues(findings Findings) {
	type turn struct {
		key                string
		place, first, last int
	}
	queues := map[string][]turn{}
	for key, s := range e.Sagas {
		if s.Order.Queue == "" {
			continue
		}
		var times []int
		for _, entry := range s.Entries {
			times = append(times, entry.Posted, entry.Reversed)
		}
		if times = slices.DeleteFunc(times, func(t int) bool { return t == 0 }); len(times) > 0 {
			queues[s.Order.Queue] = append(queues[s.Order.Queue], turn{key, s.Place, slices.Min(times), slices.Max(times)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		turns := queues[name]
		slices.SortFunc(turns, func(a, b turn) int { return cmp.Compare(a.first, b.first) })
		for n, next := range turns[1:] {
			if before := turns[n]; next.first < before.last {
				findings.Add(Queues, "%s: %s began before %s had ended", name, next.key, before.key)
			} else if next.place < before.place {
				findings.Add(Queues, "%s: %s ran after %s, which was started later", name, next.key, before.key)
			}
		}
	}
}
