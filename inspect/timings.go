package inspect

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/orchestrator"
)

// maxTenants is how many tenants a report lists.
const maxTenants = 50

// Cohort chooses the instances of a process that started in a period.
type Cohort struct {
	Process string `json:"process"`
	// Version and Tenant match all if they are zero.
	Version int    `json:"version,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	// Until is not in the period, and defaults to now. From defaults to 30 days
	// before it. Days, weeks and months begin as they do in From's time zone.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}

// Timings says what became of a cohort, and where its time went.
type Timings struct {
	Cohort
	Figures
	// Sampled says that Figures, here and in Slices, Versions and Tenants, are estimates from Read instances.
	Sampled bool `json:"sampled"`
	Read    int  `json:"read"`
	// StepsSampled says that Steps and Promises are estimates from the histories of StepsRead instances.
	StepsSampled bool `json:"steps_sampled"`
	StepsRead    int  `json:"steps_read"`
	// Unit is the length of a slice: "5 minutes", "hour", "day", "week", "month" or "year".
	Unit   string  `json:"unit"`
	Slices []Slice `json:"slices"`
	// Versions has the newest first, and Tenants the 50 with the most instances.
	Versions []VersionFigures `json:"versions"`
	Tenants  []TenantFigures  `json:"tenants"`
	// Steps are in the order of Graph, followed by those that only other versions have.
	Steps    []StepTiming   `json:"steps"`
	Promises []PromiseCount `json:"promises"`
	// Graph is the version that was chosen, or else the current one.
	Graph *orchestrator.Graph `json:"-"`
}

// Figures counts instances by what has become of them.
type Figures struct {
	Started   int `json:"started"`
	Done      int `json:"done"`
	Rejected  int `json:"rejected"`
	Cancelled int `json:"cancelled"`
	Live      int `json:"live"`
	// Median and P95 are of the time from start to end, of those that are done.
	Median time.Duration `json:"median_ns"`
	P95    time.Duration `json:"p95_ns"`
}

// Slice is the instances that started in a part of the period.
type Slice struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	Figures
}

// VersionFigures is the instances that are on one version.
type VersionFigures struct {
	Version int `json:"version"`
	Figures
}

// TenantFigures is the instances of one tenant, or of none.
type TenantFigures struct {
	Tenant string `json:"tenant"`
	Figures
}

// Timings reports on a cohort. Its work is bounded: past about 20,000
// instances, or 5,000 running ones, it reads a random sample and says so.
func (in *Inspector) Timings(ctx context.Context, cohort Cohort) (*Timings, error) {
	t, err := study(ctx, in, cohort, func(s *survey) (*Timings, error) {
		t := &Timings{Cohort: s.cohort}
		if err := s.sample(); err != nil {
			return nil, err
		}
		s.count(t)
		if err := s.readHistories(); err != nil {
			return nil, err
		}
		t.StepsRead, t.StepsSampled = len(s.detailed), t.Sampled || s.cut || len(s.detailed) < t.Read
		scale := float64(t.Started) / float64(max(t.StepsRead, 1))
		t.Steps = s.stepTimings(scale)
		var err error
		t.Promises, err = s.promises(scale, t.Sampled || len(s.detailed) < t.Read)
		return t, err
	})
	if err != nil {
		return nil, err
	}
	t.Graph, err = in.engine.Graph(ctx, cohort.Process, cohort.Version)
	return t, err
}

// tally gathers Figures. Its counts are weighted by the share that was sampled.
type tally struct {
	done, rejected, cancelled, live float64
	durations                       []time.Duration
}

func (t *tally) add(m search.Member, weight float64) {
	switch m.Status {
	case machine.StatusDone:
		t.done += weight
		t.durations = append(t.durations, m.Finished.Sub(m.Created))
	case machine.StatusCompensated:
		t.rejected += weight
	case machine.StatusCancelled:
		t.cancelled += weight
	default:
		t.live += weight
	}
}

func (t *tally) figures() Figures {
	f := Figures{Done: rounded(t.done), Rejected: rounded(t.rejected), Cancelled: rounded(t.cancelled), Live: rounded(t.live)}
	f.Started = f.Done + f.Rejected + f.Cancelled + f.Live
	f.Median, f.P95 = percentiles(t.durations)
	return f
}

func rounded(n float64) int { return int(math.Round(n)) }

// percentiles sorts the durations, and takes the nearest ranks, so each is one that was measured.
func percentiles(durations []time.Duration) (median, p95 time.Duration) {
	if len(durations) == 0 {
		return 0, 0
	}
	slices.Sort(durations)
	rank := func(percent int) time.Duration { return durations[(len(durations)*percent+99)/100-1] }
	return rank(50), rank(95)
}

func tallyOf[K comparable](tallies map[K]*tally, key K) *tally {
	if tallies[key] == nil {
		tallies[key] = new(tally)
	}
	return tallies[key]
}

// count fills in all of t's Figures.
func (s *survey) count(t *Timings) {
	t.Unit, t.Slices = slice(s.cohort.From, s.cohort.Until)
	ends := each(t.Slices, func(s Slice) machine.Time { return machine.TimeOf(s.Until) })
	whole, bySlice, byVersion, byTenant := new(tally), make([]tally, len(ends)), map[int]*tally{}, map[string]*tally{}
	for _, sample := range s.samples {
		t.Read, t.Sampled = t.Read+len(sample.Members), t.Sampled || sample.Parts < search.Parts
		for _, m := range sample.Members {
			at, _ := slices.BinarySearch(ends, m.Created+1)
			for _, tally := range [...]*tally{whole, &bySlice[min(at, len(ends)-1)], tallyOf(byVersion, m.Version), tallyOf(byTenant, m.Tenant)} {
				tally.add(m, search.Parts/float64(sample.Parts))
			}
		}
	}
	t.Figures, t.Versions, t.Tenants = whole.figures(), []VersionFigures{}, []TenantFigures{}
	for i := range t.Slices {
		t.Slices[i].Figures = bySlice[i].figures()
	}
	for _, version := range slices.Backward(slices.Sorted(maps.Keys(byVersion))) {
		t.Versions = append(t.Versions, VersionFigures{version, byVersion[version].figures()})
	}
	if len(byTenant) > 1 || byTenant[""] == nil {
		for name, tally := range byTenant {
			t.Tenants = append(t.Tenants, TenantFigures{name, tally.figures()})
		}
	}
	slices.SortFunc(t.Tenants, func(a, b TenantFigures) int { return cmp.Or(b.Started-a.Started, cmp.Compare(a.Tenant, b.Tenant)) })
	t.Tenants = t.Tenants[:min(len(t.Tenants), maxTenants)]
}

// slice cuts a period at the calendar's boundaries into about 60 slices at most.
func slice(from, until time.Time) (unit string, cut []Slice) {
	const day = 24 * time.Hour
	// Hours are counted from the one on the clock, which in some zones is not a whole hour of UTC.
	every := func(d time.Duration) func(time.Time) time.Time {
		return func(t time.Time) time.Time {
			past := time.Duration(t.Minute())*time.Minute + time.Duration(t.Second())*time.Second + time.Duration(t.Nanosecond())
			return t.Add(d - past%d)
		}
	}
	var next func(time.Time) time.Time
	switch length := until.Sub(from); {
	case length <= 4*time.Hour:
		unit, next = "5 minutes", every(5*time.Minute)
	case length <= 50*time.Hour:
		unit, next = "hour", every(time.Hour)
	case length <= 63*day:
		unit, next = "day", func(t time.Time) time.Time { return dayStart(t.Year(), t.Month(), t.Day()+1, t.Location()) }
	case length <= 300*day:
		unit, next = "week", func(t time.Time) time.Time {
			return dayStart(t.Year(), t.Month(), t.Day()+7-(int(t.Weekday())+6)%7, t.Location())
		}
	case length <= 5*366*day:
		unit, next = "month", func(t time.Time) time.Time { return dayStart(t.Year(), t.Month()+1, 1, t.Location()) }
	default:
		unit, next = "year", func(t time.Time) time.Time { return dayStart(t.Year()+1, 1, 1, t.Location()) }
	}
	for from.Before(until) {
		end := next(from)
		if end.After(until) || !end.After(from) {
			end = until
		}
		cut, from = append(cut, Slice{From: from, Until: end}), end
	}
	return unit, cut
}

// dayStart is a day's first moment, also where the clocks skip its midnight.
func dayStart(year int, month time.Month, day int, zone *time.Location) time.Time {
	t := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if t.Day() != time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Day() {
		_, t = t.ZoneBounds()
	}
	return t
}
