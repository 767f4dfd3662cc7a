package admin

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/tasks"
)

const stationSection = "Stations"

type stationList struct {
	Stations []tasks.Station `json:"stations"`
}

type scanRequest struct {
	Key    string          `json:"key"`
	Result json.RawMessage `json:"result,omitempty"`
}

func (c *console) addStations() {
	c.nav = append(c.nav, navItem{stationSection, "stations", RoleParticipant})
	c.page("GET /stations", RoleParticipant, stationsPage)
	c.page("GET /stations/{name}", RoleParticipant, func(r *request) error { return stationPage(r, nil, nil) })
	c.page("POST /stations/{name}", RoleParticipant, submitScan)
	answer(c, "GET /api/stations", operation{id: "listStations", summary: "The stations where tasks wait for the actor, with totals", role: RoleParticipant},
		func(r *request) (stationList, error) {
			stations, err := r.reader().Stations(r.Context())
			return stationList{stations}, err
		})
	answer(c, "GET /api/stations/{name}/tally", operation{id: "getTally", summary: "What a station completed in one day", role: RoleParticipant, query: []parameter{
		{"day", "string", "A date such as 2030-01-31; the default is today"},
		{"zone", "string", "An IANA time zone; the default is UTC"},
	}}, func(r *request) (tasks.Tally, error) {
		zone, err := time.LoadLocation(r.URL.Query().Get("zone"))
		if err != nil {
			return tasks.Tally{}, invalid("the server does not know the time zone %q; use UTC", clip(64, r.URL.Query().Get("zone")))
		}
		return tally(r, zone)
	})
	accept(c, "POST /api/stations/{name}/scans", operation{id: "scan", summary: "Complete the station's task for a business key. A repeat changes nothing.", role: RoleParticipant},
		func(r *request, in scanRequest) (tasks.Scanned, error) {
			return r.writer().Scan(r.Context(), r.PathValue("name"), in.Key, in.Result)
		})
}

func tally(r *request, zone *time.Location) (tasks.Tally, error) {
	day, err := parseTime(r.URL.Query().Get("day"), zone.String())
	if err != nil {
		return tasks.Tally{}, err
	}
	return r.reader().Tally(r.Context(), r.PathValue("name"), day.In(zone))
}

type stationsData struct {
	Stations []tasks.Station
	Now      time.Time
}

func stationsPage(r *request) (err error) {
	var data stationsData
	if data.Stations, err = r.reader().Stations(r.Context()); err != nil {
		return err
	}
	if data.Now, err = r.now(); err != nil {
		return err
	}
	return r.render(view{Template: "stations", Title: stationSection, Section: stationSection, Refresh: 3, Data: data})
}

// A scan is what came of one key.
type scan struct {
	Key, Message string
	State        label
	// Again says that the key is wanted again, with a corrected answer.
	Again   bool
	problem *problem
}

type stationData struct {
	tasks.Station
	Waiting []tasks.Task
	Tally   tasks.Tally
	Own     int
	Form    *formField
	Scan    *scan
	Now     time.Time
}

func (r *request) waitingAtStation() ([]tasks.Task, error) {
	query := tasks.Query{Station: r.PathValue("name")}
	if r.actor.Role >= RoleViewer {
		query.Box = tasks.Everyone
	}
	page, err := r.reader().List(r.Context(), query)
	return page.Tasks, err
}

// stationForm is the form of the key's task or, if that is not among those listed, of the oldest.
func (r *request) stationForm(waiting []tasks.Task, key string) (*formField, error) {
	if len(waiting) == 0 {
		return &formField{Kind: "group"}, nil
	}
	detail, err := r.task(r.reader(), waiting[max(0, indexOfKey(waiting, key))].ID)
	return formOf(detail.Form), err
}

func indexOfKey(waiting []tasks.Task, key string) int {
	return slices.IndexFunc(waiting, func(t tasks.Task) bool { return strings.EqualFold(t.BusinessKey, key) })
}

// Names tells one group's fields from another's.
func (f *formField) Names() string {
	names := make([]string, len(f.Fields))
	for i, inner := range f.Fields {
		names[i] = inner.ID()
	}
	return strings.Join(names, " ")
}

func submitScan(r *request) error {
	if err := r.readForm(); err != nil {
		return err
	}
	waiting, err := r.waitingAtStation()
	if err != nil {
		return err
	}
	s := &scan{Key: cleanText(r.PostForm.Get("key"))}
	form, err := r.stationForm(waiting, s.Key)
	if err != nil {
		return err
	}
	var scanned tasks.Scanned
	result, err := form.read(r.PostForm)
	// The page may be from when the station was empty, or had tasks of another kind.
	unseen := form.Names() != "" && form.Names() != r.PostForm.Get("shown") && indexOfKey(waiting, s.Key) >= 0
	if unseen {
		err = invalid("this one has fields to fill in; do that, and press Enter")
	}
	if err == nil {
		scanned, err = r.writer().Scan(r.Context(), r.PathValue("name"), s.Key, result)
	}
	switch {
	case err != nil:
		s.problem = r.formProblem(form, err)
		s.State, s.Message, s.Again = label{"Not done", "bad"}, strings.TrimPrefix(s.problem.Message, "not found: "), unseen || form.hasProblem()
		return stationPage(r, s, form)
	case scanned.Repeat:
		s.State, s.Message = label{"Already done", "warn"}, "Completed by "+cmp.Or(scanned.Task.ClosedBy, r.actor.Name)+". Nothing was changed."
	default:
		s.State, s.Message = label{"Done", "good"}, scanned.Task.Title
	}
	s.Key = scanned.Task.BusinessKey
	return stationPage(r, s, nil)
}

func (f *formField) hasProblem() bool {
	return f.Problem != "" || slices.ContainsFunc(f.Fields, (*formField).hasProblem)
}

// stationPage shows an empty form unless it is given one.
func stationPage(r *request, s *scan, form *formField) (err error) {
	data := stationData{Station: tasks.Station{Name: r.PathValue("name")}, Scan: s, Form: form}
	if data.Waiting, err = r.waitingAtStation(); err != nil {
		return err
	}
	if form == nil {
		if data.Form, err = r.stationForm(data.Waiting, ""); err != nil {
			return err
		}
	}
	stations, err := r.reader().Stations(r.Context())
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(stations, func(s tasks.Station) bool { return s.Name == data.Name }); at >= 0 {
		data.Station = stations[at]
	}
	zone, err := time.LoadLocation(r.URL.Query().Get("zone"))
	if err != nil {
		zone = time.UTC // scanning must go on, and the page names the zone that it counts in
	}
	if data.Tally, err = tally(r, zone); err != nil {
		return err
	}
	for _, person := range data.Tally.People {
		if person.Person == r.actor.Name {
			data.Own = person.Done
		}
	}
	if data.Now, err = r.now(); err != nil {
		return err
	}
	v := view{Template: "station", Title: capital(data.Name), Section: stationSection, Refresh: 3, Data: data}
	if s != nil {
		v.Problem = s.problem
	}
	return r.render(v)
}
