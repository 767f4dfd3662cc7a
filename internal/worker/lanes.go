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

// share is those within a process who compete for its slots: one tenant, or for "" the common queue.
type share struct{ process, tenant string }

func shareOf(lane store.Lane) share { return share{lane.Process, lane.Tenant} }

// take shares free slots among the due lanes, and forgets those that got any.
// Each slot goes to the process that holds the fewest, and there to the tenant
// that does, so that no backlog can starve another. Within a tenant, or without
// tenants within a process, only the highest priority gets one.
func (l lanes) take(now machine.Time, free int, held map[string]int, heldForTenants map[share]int) []store.Quota {
	top := map[share]int{}
	for lane, due := range l {
		if best, ok := top[shareOf(lane)]; due <= now && (!ok || lane.Priority > best) {
			top[shareOf(lane)] = lane.Priority
		}
	}
	var quotas []store.Quota
	for lane, due := range l {
		if due <= now && lane.Priority == top[shareOf(lane)] {
			quotas = append(quotas, store.Quota{Lane: lane, From: due})
		}
	}
	if len(quotas) == 0 {
		return nil
	}
	slices.SortFunc(quotas, func(a, b store.Quota) int { return cmp.Compare(a.From, b.From) })
	// Each quota points at the counts of its process and share, since the loop below may run 100,000 times.
	type load struct{ process, share *int }
	loads, byProcess, byShare := make([]load, len(quotas)), map[string]*int{}, map[share]*int{}
	for i, q := range quotas {
		s := shareOf(q.Lane)
		if byProcess[q.Process] == nil {
			byProcess[q.Process] = new(held[q.Process])
		}
		if byShare[s] == nil {
			byShare[s] = new(heldBy(s, held, heldForTenants))
		}
		loads[i] = load{byProcess[q.Process], byShare[s]}
	}
	for range free {
		next := 0
		for i := 1; i < len(quotas); i++ {
			a, b := loads[i], loads[next]
			if *a.process < *b.process || a.process == b.process && (*a.share < *b.share || a.share == b.share && quotas[i].N < quotas[next].N) {
				next = i
			}
		}
		quotas[next].N++
		*loads[next].process++
		*loads[next].share++
	}
	quotas = slices.DeleteFunc(quotas, func(q store.Quota) bool { return q.N == 0 })
	for _, q := range quotas {
		delete(l, q.Lane)
	}
	return quotas
}

func heldBy(s share, held map[string]int, heldForTenants map[share]int) int {
	if s.tenant != "" {
		return heldForTenants[s]
	}
	n := held[s.process]
	for other, theirs := range heldForTenants {
		if other.process == s.process {
			n -= theirs
		}
	}
	return n
}

// restore remembers the lanes that filled their quota and so may have more. It
// reports whether any ran dry.
func (l lanes) restore(quotas []store.Quota, claimed []*store.Claimed) (dry bool) {
	for _, q := range quotas {
		count, last := 0, q.From
		for i := range claimed {
			lane := claimed[i].Lane()
			if lane.Tenant = claimed[i].ForTenant; lane == q.Lane {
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
