package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
)

// staysPerPage is how many instances Slowest and Missed return.
const staysPerPage = 50

// Stays lists the instances behind one of Timings' figures.
type Stays struct {
	Stays []Stay `json:"stays"`
	// Sampled says that they were picked from Read instances, and not from all.
	Sampled bool `json:"sampled,omitempty"`
	Read    int  `json:"read,omitempty"`
	// Next, unless empty, gets the next page from Missed.
	Next string `json:"next,omitempty"`
}

// Stay is how long one instance took.
type Stay struct {
	ID          string              `json:"id"`
	BusinessKey string              `json:"business_key"`
	Tenant      string              `json:"tenant,omitempty"`
	Status      orchestrator.Status `json:"status"`
	CreatedAt   time.Time           `json:"created_at"`
	// Took is the time so far if Ongoing.
	Took    time.Duration `json:"took_ns"`
	Ongoing bool          `json:"ongoing,omitempty"`
	// Late is how much of Took came after a promise was due.
	Late time.Duration `json:"late_ns,omitempty"`
}

// Slowest returns the 50 longest stays of a cohort at a step, or for "" in the
// whole process, from the instances that [Inspector.Timings] reads.
func (in *Inspector) Slowest(ctx context.Context, cohort Cohort, step string) (*Stays, error) {
	return study(ctx, in, cohort, func(s *survey) (*Stays, error) {
		if err := s.sample(); err != nil {
			return nil, err
		}
		all := slices.Concat(s.samples[0].Members, s.samples[1].Members)
		found := &Stays{Read: len(all), Sampled: min(s.samples[0].Parts, s.samples[1].Parts) < search.Parts}
		if step == "" {
			found.Stays = each(all, func(m search.Member) Stay {
				return Stay{ID: m.ID, Took: cmp.Or(m.Finished, s.now).Sub(m.Created), Ongoing: m.Finished == 0}
			})
		} else if err := s.staysAt(step, found); err != nil {
			return nil, err
		}
		slices.SortFunc(found.Stays, func(a, b Stay) int { return cmp.Or(cmp.Compare(b.Took, a.Took), cmp.Compare(a.ID, b.ID)) })
		found.Stays = found.Stays[:min(len(found.Stays), staysPerPage)]
		return found, found.describe(s.tx)
	})
}

func (s *survey) staysAt(step string, found *Stays) error {
	if err := s.readHistories(); err != nil {
		return err
	}
	if !slices.ContainsFunc(slices.Collect(s.nodes), func(n *graph.Node) bool { return n.ID == step }) {
		return fmt.Errorf("step %q of process %q: %w", text.Cut(step, text.MaxName), s.cohort.Process, orchestrator.ErrNotFound)
	}
	found.Sampled, found.Read = found.Sampled || len(s.detailed) < found.Read, len(s.detailed)
	for _, v := range s.visits {
		if v.step == step {
			found.Stays = append(found.Stays, Stay{ID: s.detailed[v.member].ID, Took: v.took, Ongoing: v.ongoing})
		}
	}
	return nil
}

// Missed lists every miss of a promise in a cohort, the oldest first, 50 at a time. after is "" or an earlier result's Next.
func (in *Inspector) Missed(ctx context.Context, cohort Cohort, promise, after string) (*Stays, error) {
	if err := text.CheckName("the promise's name", promise); err != nil {
		return nil, err
	}
	var last search.Miss
	if after != "" {
		var micros int64
		if _, err := fmt.Sscanf(after, "%d.%d.%s", &micros, &last.Run, &last.ID); err != nil || uuid.Validate(last.ID) != nil || len(last.ID) != len(store.FirstID) {
			return nil, text.Invalid("this is not a place in the list of missed promises; begin again from its first page")
		}
		last.Started = time.UnixMicro(micros)
	}
	return study(ctx, in, cohort, func(s *survey) (*Stays, error) {
		misses, err := search.Misses(s.tx, s.chosen(), promise, last, staysPerPage+1)
		if err != nil {
			return nil, err
		}
		found := new(Stays)
		if len(misses) > staysPerPage {
			misses = misses[:staysPerPage]
			end := misses[staysPerPage-1]
			found.Next = fmt.Sprintf("%d.%d.%s", end.Started.UnixMicro(), end.Run, end.ID)
		}
		found.Stays = each(misses, func(m search.Miss) Stay {
			ended := *cmp.Or(m.Ended, new(s.now.Std()))
			return Stay{ID: m.ID, Took: ended.Sub(m.Started), Late: max(ended.Sub(m.Due), 0), Ongoing: m.Ended == nil}
		})
		return found, found.describe(s.tx)
	})
}

// describe fills in each stay's instance, and drops those that have been deleted meanwhile.
func (s *Stays) describe(tx *store.Tx) error {
	records, err := search.Records(tx, each(s.Stays, func(stay Stay) string { return stay.ID }))
	described := []Stay{}
	for _, stay := range s.Stays {
		if at := slices.IndexFunc(records, func(r store.Record) bool { return r.ID == stay.ID }); at >= 0 {
			r := records[at]
			stay.BusinessKey, stay.Tenant, stay.Status, stay.CreatedAt = tenant.Plain(r.Key), tenant.Of(r.Key), orchestrator.Status(r.Status), r.CreatedAt.UTC()
			described = append(described, stay)
		}
	}
	s.Stays = described
	return err
}
