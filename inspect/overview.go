package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/orchestrator"
)

const (
	maxCounted = 10_000
	// maxSampled bounds the instances whose rows are read, which costs more than counting them.
	maxSampled  = 2000
	maxErrors   = 5
	maxLate     = 20
	claimGrace  = time.Minute
	maxVersions = 2000
)

// Overview is the state of all processes together.
type Overview struct {
	Now time.Time `json:"now"`
	// Counts has every status. Live ones are counted up to 10,000 each; final
	// ones are of the last 24 hours, and counted up to 10,000 together.
	Counts map[orchestrator.Status]Count `json:"counts"`
	// Parked groups up to 10,000 parked instances by step, the 50 largest groups first.
	Parked []ParkedGroup `json:"parked"`
	// Overdue holds up to 20 instances, the longest overdue first.
	Overdue []Overdue `json:"overdue"`
	Workers []Worker  `json:"workers"`
}

// ParkedGroup is the instances of a process that are parked at one step.
type ParkedGroup struct {
	Process string `json:"process"`
	Step    string `json:"step"`
	Title   string `json:"title"`
	Count   Count  `json:"count"`
	// Since is when the first of them came to the step.
	Since time.Time `json:"since"`
	// Errors are the five commonest.
	Errors []ErrorCount `json:"errors"`
}

// ErrorCount is how many instances of a group share an error.
type ErrorCount struct {
	Error string `json:"error"`
	Count Count  `json:"count"`
}

// Overdue is an instance that should have moved on at Due.
type Overdue struct {
	Brief
	Due time.Time `json:"due"`
	// Unclaimed says that its work has been due for over a minute and no worker
	// has taken it. Otherwise it has waited for longer than its step allows.
	Unclaimed bool `json:"unclaimed,omitempty"`
}

// Overview says what needs attention.
func (in *Inspector) Overview(ctx context.Context) (*Overview, error) {
	return store.InTx(ctx, in.store, pg.ReadByIndex, func(tx *store.Tx) (*Overview, error) {
		now, err := tx.Now()
		if err != nil {
			return nil, err
		}
		o := &Overview{Now: now.Std()}
		if o.Counts, err = statusCounts(tx); err != nil {
			return nil, err
		}
		if o.Parked, err = parkedGroups(tx, o.Counts[orchestrator.StatusFailed].Capped); err != nil {
			return nil, err
		}
		if o.Overdue, err = overdue(tx); err != nil {
			return nil, err
		}
		workers, err := search.LiveWorkerRows(tx, maxWorkers)
		o.Workers = each(workers, workerOf)
		return o, err
	})
}

func statusCounts(tx *store.Tx) (map[orchestrator.Status]Count, error) {
	live, err := search.LiveTotals(tx, maxCounted+1)
	if err != nil {
		return nil, err
	}
	finished, err := search.FinishedTotals(tx, 24*time.Hour, maxCounted)
	if err != nil {
		return nil, err
	}
	all := 0
	for _, total := range finished {
		all += total.N
	}
	none := Count{Capped: all >= maxCounted}
	counts := map[orchestrator.Status]Count{orchestrator.StatusDone: none, orchestrator.StatusCompensated: none, orchestrator.StatusCancelled: none}
	for _, total := range finished {
		counts[orchestrator.Status(total.Status)] = none.plus(Count{N: total.N})
	}
	for _, total := range live {
		counts[orchestrator.Status(total.Status)] = capped(total.N, maxCounted)
	}
	return counts, nil
}

func parkedGroups(tx *store.Tx, more bool) ([]ParkedGroup, error) {
	totals, err := search.ParkedTotals(tx, maxCounted)
	if err != nil {
		return nil, err
	}
	groups, places := []ParkedGroup{}, map[[2]string]int{}
	for _, total := range totals {
		at, known := places[[2]string{total.Process, total.Step}]
		if !known {
			g, err := graphOf(tx, store.VersionID{Process: total.Process, Number: total.Version})
			if err != nil {
				return nil, err
			}
			at, places[[2]string{total.Process, total.Step}] = len(groups), len(groups)
			groups = append(groups, ParkedGroup{Process: total.Process, Step: total.Step, Title: titleOf(g, total.Step), Since: total.Since.UTC()})
		}
		group, count := &groups[at], Count{total.N, more}
		if group.Count = group.Count.plus(count); total.Since.Before(group.Since) {
			group.Since = total.Since.UTC()
		}
		if len(group.Errors) < maxErrors {
			group.Errors = append(group.Errors, ErrorCount{total.Error, count})
		}
	}
	slices.SortStableFunc(groups, func(a, b ParkedGroup) int { return cmp.Compare(b.Count.N, a.Count.N) })
	return firstListed(groups), nil
}

func overdue(tx *store.Tx) ([]Overdue, error) {
	unclaimed, err := search.Unclaimed(tx, claimGrace, maxLate)
	if err != nil {
		return nil, err
	}
	isUnclaimed := func(row search.LateRow) bool {
		return slices.ContainsFunc(unclaimed, func(listed search.LateRow) bool { return listed.ID == row.ID })
	}
	watched, err := allowancesInUse(tx)
	if err != nil {
		return nil, err
	}
	rows := slices.Clone(unclaimed)
	for id, allowances := range watched {
		// The versions share one budget of rows.
		overstayed, err := search.Overstayed(tx, id, allowances, max(maxLate, maxSampled/len(watched)), maxLate)
		if err != nil {
			return nil, err
		}
		rows = append(rows, slices.DeleteFunc(overstayed, isUnclaimed)...)
	}
	slices.SortFunc(rows, func(a, b search.LateRow) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.ID, b.ID)) })
	briefs, err := briefsOf(tx, each(rows[:min(len(rows), maxLate)], func(row search.LateRow) store.Record { return row.Record })...)
	late := make([]Overdue, len(briefs))
	for i, brief := range briefs {
		late[i] = Overdue{brief, rows[i].Due.UTC(), isUnclaimed(rows[i])}
	}
	return late, err
}

// allowancesInUse returns, for each version with waiting instances, how many microseconds its steps may take.
func allowancesInUse(tx *store.Tx) (map[store.VersionID]map[string]int64, error) {
	versions, err := search.VersionRows(tx, "", maxVersions)
	if err != nil {
		return nil, err
	}
	inUse, err := search.VersionTotals(tx, each(versions, func(v search.VersionRow) store.VersionID { return v.VersionID }), 1)
	if err != nil {
		return nil, err
	}
	watched := map[store.VersionID]map[string]int64{}
	for _, total := range inUse {
		if orchestrator.Status(total.Status) != orchestrator.StatusWaiting {
			continue
		}
		g, err := graphOf(tx, total.VersionID)
		if err != nil {
			return nil, err
		}
		allowances := map[string]int64{}
		for _, n := range g.Nodes {
			if n.Overdue > 0 {
				allowances[n.ID] = n.Overdue.Microseconds()
			}
		}
		if len(allowances) > 0 {
			watched[total.VersionID] = allowances
		}
	}
	return watched, nil
}
