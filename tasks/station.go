package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// bounce is how long a second scan counts as a repeat even if the key has
// another task at the station, which a double scan must not complete.
const bounce = 10 * time.Second

// Station is the total of one station's open tasks.
type Station struct {
	Name   string    `json:"name"`
	Open   int       `json:"open"`
	Oldest time.Time `json:"oldest"`
}

// Stations totals, by name, the stations where tasks wait for the person. A supervisor is shown all.
func (d *Desk) Stations(ctx context.Context) ([]Station, error) {
	readers := d.person.Readers()
	if d.person.Supervisor {
		readers = []string{task.Supervisors}
	}
	totals, err := read(ctx, d, func(tx *store.Tx) ([]task.StationTotal, error) {
		return store.Gather(tx, func(tx *store.Tx) ([]task.StationTotal, error) { return task.StationTotals(tx, readers, d.person.ID) })
	})
	slices.SortFunc(totals, func(a, b task.StationTotal) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Oldest.Compare(b.Oldest))
	})
	stations := []Station{}
	for _, total := range totals {
		if last := len(stations) - 1; last >= 0 && stations[last].Name == total.Name {
			stations[last].Open += total.Open
		} else {
			stations = append(stations, Station{total.Name, total.Open, total.Oldest.UTC()})
		}
	}
	return stations, err
}

// StationNames returns the stations that any stored version has, whether or not tasks wait there.
func (d *Desk) StationNames(ctx context.Context) ([]string, error) {
	return read(ctx, d, func(tx *store.Tx) ([]string, error) { return task.StationNames(tx.Any()) })
}

// Scanned is what a scan did.
type Scanned struct {
	Task Task `json:"task"`
	// Repeat says that the task had been completed already, and nothing was changed.
	Repeat bool `json:"repeat"`
}

// Scan completes the station's task for a business key, as [Desk.Complete]
// does. Space around the key is ignored, and so is its case unless that leaves
// a choice. Scanning again is harmless.
func (d *Desk) Scan(ctx context.Context, station, businessKey string, result any) (Scanned, error) {
	key := strings.TrimSpace(businessKey)
	encoded, err := encodeResult(result, d.store.MaxPayload)
	if err := cmp.Or(text.CheckName("the station", station), text.CheckName("the business key", key), err); err != nil {
		return Scanned{}, err
	}
	request := store.NewID()
	return submit(ctx, d, func(tx *store.Tx) (Scanned, error) {
		t, err := d.findAt(tx, station, key)
		if err != nil {
			return Scanned{}, err
		}
		s, err := d.changeIn(tx.ForID(t.InstanceID), task.ID{InstanceID: t.InstanceID, Run: t.Run}, request, func(s *subject) error {
			if s.Status() == string(Done) && s.Visible(d.person) || s.Verdict == nil && s.AnswerOf(d.person.ID) != nil {
				return errRepeat
			}
			return d.answer(s, encoded, 0)
		})
		if err != nil && !errors.Is(err, errRepeat) {
			return Scanned{}, err
		}
		return Scanned{Task: d.view(s.Task), Repeat: err != nil}, nil
	})
}

// Find returns the task that [Desk.Scan] would complete, or has completed, and changes nothing.
func (d *Desk) Find(ctx context.Context, station, businessKey string) (Detail, error) {
	key := strings.TrimSpace(businessKey)
	if err := cmp.Or(text.CheckName("the station", station), text.CheckName("the business key", key)); err != nil {
		return Detail{}, err
	}
	return read(ctx, d, func(tx *store.Tx) (Detail, error) {
		t, err := d.findAt(tx, station, key)
		if err != nil {
			return Detail{}, err
		}
		s, err := d.open(tx.ForID(t.InstanceID), task.ID{InstanceID: t.InstanceID, Run: t.Run})
		if err != nil {
			return Detail{}, err
		}
		return d.detail(s)
	})
}

var errRepeat = errors.New("scanned already")

// findAt returns the task that a scan means.
func (d *Desk) findAt(tx *store.Tx, station, key string) (*task.Task, error) {
	found, err := store.GatherFrom(tx, tx.Store.Within(tx.Scope(), key), func(tx *store.Tx) ([]*task.Task, error) { return task.AtStation(tx, station, key) })
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: station %q has no task for %q; check the key, and whether it has got this far", pg.ErrNotFound, station, key)
	}
	if slices.ContainsFunc(found, func(t *task.Task) bool { return tenant.Plain(t.Key) == key }) {
		found = slices.DeleteFunc(found, func(t *task.Task) bool { return tenant.Plain(t.Key) != key })
	}
	if slices.ContainsFunc(found, func(t *task.Task) bool { return tenant.Of(t.Key) != tenant.Of(found[0].Key) }) {
		return nil, text.Invalid("several tenants have %q at this station; scan it as somebody who is confined to one", key)
	}
	if other := slices.IndexFunc(found, func(t *task.Task) bool { return t.Key != found[0].Key }); other >= 0 {
		return nil, text.Invalid("%q could be %q or %q; type its capitals exactly", key, tenant.Plain(found[0].Key), tenant.Plain(found[other].Key))
	}
	now, err := tx.Now()
	justDone := slices.IndexFunc(found, func(t *task.Task) bool { return t.Status() == string(Done) && now.Sub(t.Closed) < bounce })
	if justDone >= 0 && found[justDone].Visible(d.person) {
		return found[justDone], err
	}
	return found[max(0, slices.IndexFunc(found, func(t *task.Task) bool { return d.view(t).CanAnswer }))], err
}

// Tally counts what a station completed in one day.
type Tally struct {
	// Day is the midnight that it counts from.
	Day   time.Time `json:"day"`
	Total int       `json:"total"`
	// People is ordered by most done. Only a supervisor is shown other people's counts.
	People []PersonTally `json:"people"`
}

// PersonTally is one person's share of a [Tally].
type PersonTally struct {
	Person string `json:"person"`
	Done   int    `json:"done"`
}

// Tally counts the calendar day that day falls on, in day's own time zone. The
// zero time stands for today by the database's clock: time.Time{}.In(zone).
func (d *Desk) Tally(ctx context.Context, station string, day time.Time) (Tally, error) {
	if err := text.CheckName("the station", station); err != nil {
		return Tally{}, err
	}
	return read(ctx, d, func(tx *store.Tx) (Tally, error) {
		at := day
		if day.IsZero() {
			now, err := tx.Now()
			if err != nil {
				return Tally{}, err
			}
			at = now.Std().In(day.Location())
		}
		tally := Tally{Day: time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, at.Location()), People: []PersonTally{}}
		counts, err := store.Gather(tx, func(tx *store.Tx) ([]task.PersonTally, error) {
			return task.Tally(tx, station, machine.TimeOf(tally.Day), machine.TimeOf(tally.Day.AddDate(0, 0, 1)))
		})
		done := map[string]int{}
		for _, count := range counts {
			if tally.Total += count.Done; d.person.Supervisor || count.Person == d.person.ID {
				done[count.Person] += count.Done
			}
		}
		for person, n := range done {
			tally.People = append(tally.People, PersonTally{person, n})
		}
		slices.SortFunc(tally.People, func(a, b PersonTally) int { return cmp.Or(b.Done-a.Done, cmp.Compare(a.Person, b.Person)) })
		return tally, err
	})
}
