package inspect

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

const (
	// maxHistories, maxMarks and maxMarksEach bound how much of the log a report reads.
	maxHistories = 1000
	maxMarks     = 15_000
	maxMarksEach = 1000
	maxPeriod    = 100 * 366 * 24 * time.Hour
)

// survey is one reading of a cohort.
type survey struct {
	tx     *store.Tx
	now    machine.Time
	cohort Cohort
	// shown is the chosen version or the current one. graphs has it and those of detailed.
	shown  int
	graphs map[int]*graph.Graph
	// samples are of the resting instances and of the running ones.
	samples [2]search.Sample
	// detailed are the instances whose histories gave the visits, and cut says that one was too long to read whole.
	detailed []search.Member
	cut      bool
	visits   []visit
}

// study checks a cohort, fills in its defaults, and runs f in a transaction.
func study[T any](ctx context.Context, in *Inspector, c Cohort, f func(*survey) (T, error)) (none T, _ error) {
	if err := cmp.Or(text.CheckName("the process name", c.Process), tenant.Check(c.Tenant)); err != nil {
		return none, err
	}
	if c.Version < 0 || c.Version > math.MaxInt32 {
		return none, text.Invalid("there is no version %d; they count from 1", c.Version)
	}
	return store.InTx(ctx, in.store, pg.ReadByIndex, func(tx *store.Tx) (none T, err error) {
		s := &survey{tx: tx, cohort: c}
		if s.now, err = tx.Now(); err != nil {
			return none, err
		}
		if err := s.settlePeriod(); err != nil {
			return none, err
		}
		var shown *store.Version
		if c.Version == 0 {
			shown, err = tx.Any().Current(c.Process)
		} else {
			shown, err = tx.Any().Version(store.VersionID{Process: c.Process, Number: c.Version})
		}
		if err != nil {
			return none, err
		}
		s.shown, s.graphs = shown.Number, map[int]*graph.Graph{shown.Number: shown.Graph}
		return f(s)
	})
}

func (s *survey) settlePeriod() error {
	c := &s.cohort
	if c.Until.IsZero() {
		c.Until = s.now.Std().Truncate(time.Second).Add(time.Second)
	}
	if c.From.IsZero() {
		c.From = c.Until.AddDate(0, 0, -30)
	}
	switch c.Until = c.Until.In(c.From.Location()); {
	case !c.From.Before(c.Until):
		return text.Invalid("the period begins at %s, which is not before its end, %s", c.From.Format(time.RFC3339), c.Until.Format(time.RFC3339))
	case c.Until.Sub(c.From) > maxPeriod:
		return text.Invalid("the period is longer than 100 years; check its dates")
	}
	return nil
}

func (s *survey) chosen() search.Cohort {
	c := s.cohort
	return search.Cohort{Process: c.Process, Version: c.Version, Tenant: c.Tenant, From: machine.TimeOf(c.From), Until: machine.TimeOf(c.Until)}
}

func (s *survey) sample() (err error) {
	running, err := search.SampleRunning(s.tx, s.chosen())
	if err != nil {
		return err
	}
	resting, err := search.SampleResting(s.tx, s.chosen())
	// One that has come to rest between the two statements is in both.
	ids := map[string]bool{}
	for _, m := range running.Members {
		ids[m.ID] = true
	}
	resting.Members = slices.DeleteFunc(resting.Members, func(m search.Member) bool { return ids[m.ID] })
	s.samples = [2]search.Sample{resting, running}
	return err
}

func idsOf(members []search.Member) []string {
	return each(members, func(m search.Member) string { return m.ID })
}

// readHistories reads the steps of a random few of the sample, in which running and resting instances have the same chance.
func (s *survey) readHistories() error {
	parts := min(s.samples[0].Parts, s.samples[1].Parts)
	all := slices.DeleteFunc(slices.Concat(s.samples[0].Members, s.samples[1].Members), func(m search.Member) bool { return m.Part() >= parts })
	if enough := parts*2*maxHistories/max(len(all), 1) + 1; enough < parts { // it saves sorting them all
		all = slices.DeleteFunc(all, func(m search.Member) bool { return m.Part() >= enough })
	}
	slices.SortFunc(all, func(a, b search.Member) int { return cmp.Compare(a.Rank, b.Rank) })
	s.detailed = all[:min(len(all), maxHistories)]
	marks, err := search.Marks(s.tx, idsOf(s.detailed), maxMarksEach, maxMarks)
	if err != nil {
		return err
	}
	if len(marks) == maxMarks {
		s.detailed = s.detailed[:marks[len(marks)-1].Member] // the last may be incomplete
	}
	open, err := search.OpenRuns(s.tx, idsOf(s.detailed))
	if err != nil {
		return err
	}
	for i, m := range s.detailed {
		if s.graphs[m.Version] == nil {
			if s.graphs[m.Version], err = graphOf(s.tx, store.VersionID{Process: s.cohort.Process, Number: m.Version}); err != nil {
				return err
			}
		}
		history := take(&marks, func(mark search.Mark) bool { return mark.Member == i })
		s.cut = s.cut || len(history) == maxMarksEach
		s.visits = append(s.visits, visitsOf(i, s.graphs[m.Version], history, take(&open, func(run search.OpenRun) bool { return run.Member == i }), s.now)...)
	}
	return nil
}

// take removes and returns the items at the front of a list that match.
func take[T any](list *[]T, matches func(T) bool) (taken []T) {
	n := 0
	for n < len(*list) && matches((*list)[n]) {
		n++
	}
	taken, *list = (*list)[:n], (*list)[n:]
	return taken
}

// nodes yields the nodes of the shown version, and then those of the others from the newest on.
func (s *survey) nodes(yield func(*graph.Node) bool) {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(s.graphs)), func(version int) bool { return version == s.shown })
	for _, version := range slices.Backward(append(others, s.shown)) {
		for _, n := range s.graphs[version].Nodes {
			if !yield(n) {
				return
			}
		}
	}
}
