package worker

import (
	"cmp"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

// lanes is what the poller believes about the queues: for each, a time before
// which nothing in it is due. That time is both its alarm and its cursor.
type lanes map[store.Lane]machine.Time

func (l lanes) note(lane store.Lane, due machine.Time) {
	if known, ok := l[lane]; !ok || due < known {
		l[lane] = due
	}
}

// earliest returns the first due time, or zero.
func (l lanes) earliest() machine.Time {
	var first machine.Time
	for _, due := range l {
		if first == 0 || due < first {
			first = due
		}
	}
	return first
}

// take shares free slots among the due lanes, and forgets those that got any.
// Each slot goes to the process that holds the fewest, so that no backlog can
// starve another process; within a process, only the highest priority gets one.
func (l lanes) take(now machine.Time, free int, held map[string]int) []store.Quota {
	top := map[string]int{}
	for lane, due := range l {
		if best, ok := top[lane.Process]; due <= now && (!ok || lane.Priority > best) {
			top[lane.Process] = lane.Priority
		}
	}
	var quotas []store.Quota
	for lane, due := range l {
		if due <= now && lane.Priority == top[lane.Process] {
			quotas = append(quotas, store.Quota{Lane: lane, From: due})
		}
	}
	if len(quotas) == 0 {
		return nil
	}
	slices.SortFunc(quotas, func(a, b store.Quota) int { return cmp.Compare(a.From, b.From) })
	given := make(map[string]int, len(top))
	load := func(q *store.Quota) int { return held[q.Process] + given[q.Process] }
	for range free {
		next := &quotas[0]
		for i := 1; i < len(quotas); i++ {
			if q := &quotas[i]; load(q) < load(next) || q.Process == next.Process && q.N < next.N {
				next = q
			}
		}
		next.N++
		given[next.Process]++
	}
	quotas = slices.DeleteFunc(quotas, func(q store.Quota) bool { return q.N == 0 })
	for _, q := range quotas {
		delete(l, q.Lane)
	}
	return quotas
}

// restore remembers the lanes that filled their quota and so may have more. It
// reports whether any ran dry.
func (l lanes) restore(quotas []store.Quota, claimed []*store.Claimed) (dry bool) {
	for _, q := range quotas {
		count, last := 0, q.From
		for i := range claimed {
			if claimed[i].Lane() == q.Lane {
				count, last = count+1, max(last, claimed[i].Due)
			}
		}
		if count == q.N {
			l.note(q.Lane, last)
		} else {
			dry = true
		}
	}
	return dry
}
