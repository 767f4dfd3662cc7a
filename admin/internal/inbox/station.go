package inbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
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
	Again bool
	// Stray is another item's key, which was found in the field named StrayField and taken out.
	Stray, StrayField string
	failure           *web.Problem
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

// oldestForm is the form of the oldest task that waits.
func oldestForm(r *web.Request, waiting []tasks.Task) (*form.Field, error) {
	if len(waiting) == 0 {
		return &form.Field{Kind: "group"}, nil
	}
	detail, err := reader(r).Get(r.Context(), waiting[0].ID)
	return form.Of(detail.Form), err
}

// minGluedKey is the shortest key that is looked for at the end of a half-typed answer.
const minGluedKey = 4

// findStray takes a scan out of the field that it has landed in, as a scanner types wherever the
// focus is. A person who means that value ticks a box, which a scanner cannot.
func (s *scan) findStray(r *web.Request, task tasks.Detail, fields *form.Field) error {
	name, meant, _ := strings.Cut(r.PostForm.Get("meant"), "\t")
	if meant != "" && r.PostForm.Get(name) == "" {
		r.PostForm.Set(name, meant)
	}
	waiting, err := waitingAtStation(r)
	if err != nil {
		return err
	}
	for _, f := range fields.Fields {
		typed := form.CleanText(r.PostForm.Get(f.Name()))
		if typed == "" || f.Name() == name && typed == meant || !slices.Contains([]string{"text", "integer", "number"}, f.Kind) {
			continue
		}
		others, err := r.Engine.List(r.Context(), orchestrator.Filter{Key: typed, Process: task.Process, Live: true}, "", 1)
		if err != nil && !errors.Is(err, orchestrator.ErrInvalid) {
			return err
		}
		if len(others.Instances) > 0 || slices.ContainsFunc(waiting, func(t tasks.Task) bool {
			return strings.EqualFold(typed, t.BusinessKey) || len(t.BusinessKey) >= minGluedKey && strings.HasSuffix(strings.ToLower(typed), strings.ToLower(t.BusinessKey))
		}) {
			s.Stray, s.StrayField = typed, f.Name()
			r.PostForm.Del(f.Name())
			fields.Fill(r.PostForm)
			f.Problem = "“" + typed + "” looks like a scan, so it was not saved. Finish " + s.Key + " first."
			return web.Invalid("a scan landed in the field %q; fill that in for this one, and scan the next again", f.Label)
		}
	}
	return nil
}

var errUnseenFields = web.Invalid("this one has fields to fill in; do that, and press Enter")

// complete reads the form of the key's own task, and completes that.
func (s *scan) complete(r *web.Request) (scanned tasks.Scanned, fields *form.Field, err error) {
	task, err := writer(r).Find(r.Context(), r.PathValue("name"), s.Key)
	if err != nil {
		return scanned, nil, err
	}
	var result json.RawMessage
	if fields = form.Of(task.Form); task.CanAnswer {
		// The page may be from when the station was empty, or had tasks of another kind.
		if fields.Names() != "" && fields.Names() != r.PostForm.Get("shown") {
			return scanned, fields, errUnseenFields
		}
		if err = s.findStray(r, task, fields); err == nil {
			err = fields.Accept(r, uploadTo(r, task.ID))
		}
		if err == nil {
			result, err = fields.Read(r.PostForm)
		}
	}
	if err == nil {
		scanned, err = writer(r).Scan(r.Context(), r.PathValue("name"), s.Key, result)
	}
	return scanned, fields, err
}

func submitScan(r *web.Request) error {
	if err := r.ReadForm(); err != nil {
		return err
	}
	s := &scan{Key: form.CleanText(r.PostForm.Get("key"))}
	scanned, fields, err := s.complete(r)
	switch {
	case err != nil:
		s.failure = formProblem(r, fields, &web.Typed{}, err)
		s.State, s.Message, s.Again = web.Label{Text: "Not done", Tone: "bad"}, strings.TrimPrefix(s.failure.Message, "not found: "), errors.Is(err, errUnseenFields) || fields != nil && fields.HasProblem()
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
		if data.Form, err = oldestForm(r, data.Waiting); err != nil {
			return err
		}
	}
	stations, err := reader(r).Stations(r.Context())
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(stations, func(s tasks.Station) bool { return s.Name == data.Name }); at >= 0 {
		data.Station = stations[at]
	} else if names, err := reader(r).StationNames(r.Context()); err != nil {
		return err
	} else if !slices.Contains(names, data.Name) {
		return r.Render(web.View{Template: "no-station", Title: "No such station", Section: stationSection, Data: names, Problem: &web.Problem{
			Status: http.StatusNotFound, Code: "not_found", Message: "There is no station “" + web.Clip(80, data.Name) + "”.",
		}})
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
