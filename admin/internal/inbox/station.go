package inbox

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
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

func addStations(c *web.Console) {
	c.AddSection(stationSection, "stations", web.RoleParticipant)
	c.Page("GET /stations", web.RoleParticipant, stationsPage)
	c.Page("GET /stations/{name}", web.RoleParticipant, func(r *web.Request) error { return stationPage(r, nil, nil) })
	c.Page("POST /stations/{name}", web.RoleParticipant, submitScan)
	web.Answer(c, "GET /api/stations", web.Operation{ID: "listStations", Summary: "The stations where tasks wait for the actor, with totals", Role: web.RoleParticipant},
		func(r *web.Request) (stationList, error) {
			stations, err := reader(r).Stations(r.Context())
			return stationList{stations}, err
		})
	web.Answer(c, "GET /api/stations/{name}/tally", web.Operation{ID: "getTally", Summary: "What a station completed in one day", Role: web.RoleParticipant, Query: []web.Parameter{
		web.Param("day", "string", "A date such as 2030-01-31; the default is today"),
		web.Param("zone", "string", "An IANA time zone; the default is UTC"),
	}}, func(r *web.Request) (tasks.Tally, error) {
		zone, err := time.LoadLocation(r.URL.Query().Get("zone"))
		if err != nil {
			return tasks.Tally{}, web.Invalid("the server does not know the time zone %q; use UTC", web.Clip(64, r.URL.Query().Get("zone")))
		}
		return tally(r, zone)
	})
	web.Accept(c, "POST /api/stations/{name}/scans", web.Operation{ID: "scan", Summary: "Complete the station's task for a business key. A repeat changes nothing.", Role: web.RoleParticipant},
		func(r *web.Request, in scanRequest) (tasks.Scanned, error) {
			return writer(r).Scan(r.Context(), r.PathValue("name"), in.Key, in.Result)
		})
}

func tally(r *web.Request, zone *time.Location) (tasks.Tally, error) {
	day, err := web.ParseTime(r.URL.Query().Get("day"), zone.String())
	if err != nil {
		return tasks.Tally{}, err
	}
	return reader(r).Tally(r.Context(), r.PathValue("name"), day.In(zone))
}

type stationsData struct {
	Stations []tasks.Station
	Now      time.Time
}

func stationsPage(r *web.Request) (err error) {
	var data stationsData
	if data.Stations, err = reader(r).Stations(r.Context()); err != nil {
		return err
	}
	if data.Now, err = clock(r); err != nil {
		return err
	}
	return r.Render(web.View{Template: "stations", Title: stationSection, Section: stationSection, Refresh: 3, Data: data})
}

// A scan is what came of one key.
type scan struct {
	Key, Message string
	State        web.Label
	// Again says that the key is wanted again, with a corrected answer.
	Again   bool
	failure *web.Problem
}

type stationData struct {
	tasks.Station
	Waiting []tasks.Task
	Tally   tasks.Tally
	Own     int
	Form    *form.Field
	Scan    *scan
	Now     time.Time
}

func waitingAtStation(r *web.Request) ([]tasks.Task, error) {
	query := tasks.Query{Station: r.PathValue("name")}
	if r.Actor.Role >= web.RoleViewer {
		query.Box = tasks.Everyone
	}
	page, err := reader(r).List(r.Context(), query)
	return page.Tasks, err
}

// stationForm is the form of the key's task or, if that is not among those listed, of the oldest.
func stationForm(r *web.Request, waiting []tasks.Task, key string) (*form.Field, error) {
	if len(waiting) == 0 {
		return &form.Field{Kind: "group"}, nil
	}
	detail, err := readTask(r, reader(r), waiting[max(0, indexOfKey(waiting, key))].ID)
	return form.Of(detail.Form), err
}

func indexOfKey(waiting []tasks.Task, key string) int {
	return slices.IndexFunc(waiting, func(t tasks.Task) bool { return strings.EqualFold(t.BusinessKey, key) })
}

func submitScan(r *web.Request) error {
	if err := r.ReadForm(); err != nil {
		return err
	}
	waiting, err := waitingAtStation(r)
	if err != nil {
		return err
	}
	s := &scan{Key: form.CleanText(r.PostForm.Get("key"))}
	fields, err := stationForm(r, waiting, s.Key)
	if err != nil {
		return err
	}
	var scanned tasks.Scanned
	result, err := fields.Read(r.PostForm)
	// The page may be from when the station was empty, or had tasks of another kind.
	unseen := fields.Names() != "" && fields.Names() != r.PostForm.Get("shown") && indexOfKey(waiting, s.Key) >= 0
	if unseen {
		err = web.Invalid("this one has fields to fill in; do that, and press Enter")
	}
	if err == nil {
		scanned, err = writer(r).Scan(r.Context(), r.PathValue("name"), s.Key, result)
	}
	switch {
	case err != nil:
		s.failure = formProblem(r, fields, err)
		s.State, s.Message, s.Again = web.Label{Text: "Not done", Tone: "bad"}, strings.TrimPrefix(s.failure.Message, "not found: "), unseen || fields.HasProblem()
		return stationPage(r, s, fields)
	case scanned.Repeat:
		s.State, s.Message = web.Label{Text: "Already done", Tone: "warn"}, "Completed by "+cmp.Or(scanned.Task.ClosedBy, r.Actor.Name)+". Nothing was changed."
	default:
		s.State, s.Message = web.Label{Text: "Done", Tone: "good"}, scanned.Task.Title
	}
	s.Key = scanned.Task.BusinessKey
	return stationPage(r, s, nil)
}

// stationPage shows an empty form unless it is given one.
func stationPage(r *web.Request, s *scan, fields *form.Field) (err error) {
	data := stationData{Station: tasks.Station{Name: r.PathValue("name")}, Scan: s, Form: fields}
	if data.Waiting, err = waitingAtStation(r); err != nil {
		return err
	}
	if fields == nil {
		if data.Form, err = stationForm(r, data.Waiting, ""); err != nil {
			return err
		}
	}
	stations, err := reader(r).Stations(r.Context())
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
		if person.Person == r.Actor.Name {
			data.Own = person.Done
		}
	}
	if data.Now, err = clock(r); err != nil {
		return err
	}
	v := web.View{Template: "station", Title: web.Capital(data.Name), Section: stationSection, Refresh: 3, Data: data}
	if s != nil {
		v.Problem = s.failure
	}
	return r.Render(v)
}
