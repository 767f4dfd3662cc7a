package studio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/decisions"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/flow/trial"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Trial is what a draft does with sample answers.
type Trial struct {
	Stops []Stop
	// Path has the ids of the cards and branches on the way, or the number of a table's row.
	Path []string
	// Stuck says why a real request would not get to the end, and is empty if it would.
	Stuck string
}

// Stop is a card on the way, or a result of a table.
type Stop struct {
	// Kind is the card's, such as "approval".
	Kind, Title, Detail string
	People              steps.Assignees
}

// sample is a document that has no faults, with the questions for trying it.
type sample struct {
	plan
	fields []flow.Field
}

// otherVariables takes, as JSON, what a flow from elsewhere expects from the service.
const otherVariables = "other variables"

func (w *Workshop) sample(ctx context.Context, id ID) (sample, error) {
	plans, err := w.plans(ctx, id, 0)
	if err != nil {
		return sample{}, err
	}
	if faults := previewOf(plans).Faults; len(faults) > 0 {
		return sample{}, fmt.Errorf("%w: mend the problems first. %s", orchestrator.ErrInvalidDefinition, faults[0])
	}
	s := sample{plan: plans[len(plans)-1]}
	ask := func(key string, v flow.Value) {
		s.fields = append(s.fields, flow.Field{Key: key, Label: v.Label, Type: cmp.Or(map[flow.Type]flow.Type{flow.Money: flow.Number}[v.Type], v.Type), Choices: v.Choices})
	}
	if s.document.grid != nil {
		for i, input := range s.document.grid.Inputs {
			ask(fmt.Sprint("column", i), input)
		}
		return s, nil
	}
	f, offer := s.document.flow, &s.review.Offer
	// Only what decides the way is asked for.
	for _, field := range f.Form {
		if f.Reads(field.Key, offer) {
			s.fields = append(s.fields, field)
		}
	}
	for c := range f.All() {
		for _, field := range c.Fields {
			if field.Help = "As answered at “" + c.Title() + "”"; f.Reads(field.Key, offer) {
				s.fields = append(s.fields, field)
			}
		}
		for _, v := range offer.Sets(c) {
			if c.Kind == flow.Automatic && f.Reads(v.Key, offer) && !slices.ContainsFunc(s.fields, func(f flow.Field) bool { return f.Key == v.Key }) {
				ask(v.Key, v)
			}
		}
	}
	s.fields = slices.Insert(s.fields, 0, flow.Field{Key: flow.Requester, Label: "Who files it", Type: flow.Someone, Required: true})
	if s.document.source != nil {
		s.fields = append(s.fields, flow.Field{Key: otherVariables, Label: "Other variables", Type: flow.LongText, Help: `As JSON: {"total": 900}`})
	}
	return s, nil
}

// SampleForm returns the JSON Schema of the answers that [Workshop.Try] takes: those that decide the way.
func (w *Workshop) SampleForm(ctx context.Context, id ID) (json.RawMessage, error) {
	s, err := w.sample(ctx, id)
	return flow.Schema(s.fields, false), err
}

// Try runs a draft on the engine's own state machine, in memory. It asks the directory
// and the tables, and takes all people to agree. No handler runs, and nothing is stored.
func (w *Workshop) Try(ctx context.Context, id ID, answers json.RawMessage) (Trial, error) {
	s, err := w.sample(ctx, id)
	if err != nil {
		return Trial{}, err
	}
	var given map[string]json.RawMessage
	if err := json.Unmarshal(answers, &given); err != nil {
		return Trial{}, text.Invalid("the answers must be a JSON object: %w", err)
	}
	if s.document.grid != nil {
		return s.tryGrid(given), nil
	}
	run, err := s.prepare(given)
	if err != nil {
		return Trial{}, err
	}
	run.Table = func(key string) ([]byte, error) {
		source, err := w.studio.engine.DecisionSource(ctx, key, 0)
		if errors.Is(err, orchestrator.ErrNotFound) {
			return w.File(ctx, ID{Table, key}, 0)
		}
		return source, err
	}
	if w.studio.config.Directory != nil {
		if err := run.Handlers.Add(managerHandler, recipe.Handler{Run: w.studio.managerOf}); err != nil {
			return Trial{}, err
		}
	}
	for _, g := range sealed.Open(s.review.loaded).Processes {
		if g.Process == id.Key {
			outcome, err := trial.Run(ctx, g, run)
			return s.describe(outcome), err
		}
	}
	return Trial{}, text.Invalid("the process %q is not executable", id.Key)
}

func (s *Studio) managerOf(ctx context.Context, _ *sqlx.Tx, variables json.RawMessage) (json.RawMessage, error) {
	var call managerCall
	if err := json.Unmarshal(variables, &call); err != nil {
		return nil, err
	}
	manager, err := s.manager(ctx, call)
	return encode(manager), err
}

// prepare shares the answers out among the request and the cards that would give them.
func (s sample) prepare(given map[string]json.RawMessage) (trial.Sample, error) {
	run := trial.Sample{Results: map[string]json.RawMessage{}, Handlers: new(recipe.Registry), Now: time.Now()}
	variables := map[string]json.RawMessage{}
	if typed := gjson.ParseBytes(given[otherVariables]).Str; typed != "" && (json.Unmarshal([]byte(typed), &variables) != nil || variables == nil) {
		return run, text.Invalid(`the other variables must be a JSON object, such as {"total": 900}`)
	}
	variables[flow.Requester] = given[flow.Requester]
	for _, field := range s.document.flow.Form {
		variables[field.Key] = given[field.Key]
	}
	for c := range s.document.flow.All() {
		result := map[string]json.RawMessage{}
		for _, v := range s.review.Offer.Sets(c) {
			if given[v.Key] != nil {
				result[v.Key] = given[v.Key]
			}
		}
		run.Results[c.ID] = encode(result)
	}
	run.Payload = encode(variables)
	return run, nil
}

func (s sample) describe(outcome trial.Outcome) Trial {
	cards := map[string]*flow.Card{}
	for c := range s.document.flow.All() {
		cards[c.ID] = c
	}
	t := Trial{Path: []string{flow.RequestStep}}
	for _, visit := range outcome.Visits {
		if c := cards[strings.TrimSuffix(visit.Node, "_fork")]; c != nil && !slices.Contains(t.Path, c.ID) {
			t.Path = append(t.Path, c.ID)
			t.add(c, visit, s.review.Offer, outcome.Step == c.ID)
		}
	}
	place := "The request"
	if c := cards[outcome.Step]; c != nil {
		place = "At “" + c.Title() + "” it"
	}
	reason := strings.NewReplacer("; edit the payload and retry", "", ", then retry", "").Replace(outcome.Reason)
	switch outcome.Status {
	case machine.StatusDone:
	case machine.StatusWaiting:
		t.Stuck = place + " waits for a message from outside, which a trial does not send."
	case machine.StatusCompensated:
		t.Stuck = sentence(place + " would be rejected: " + reason)
	default:
		t.Stuck = sentence(place + " would get stuck: " + reason)
	}
	return t
}

func (t *Trial) add(c *flow.Card, visit *trial.Visit, offer flow.Offer, stuck bool) {
	stop := Stop{Kind: string(c.Kind), Title: c.Title()}
	if visit.To != nil {
		stop.People = steps.Assignees(*visit.To)
		stop.Detail = map[flow.Mode]string{flow.All: "all of them", flow.InTurn: "in turn", flow.Some: fmt.Sprint(c.Need, " of them")}[c.Mode]
	}
	for i, b := range c.Branches {
		if c.Kind == flow.Parallel {
			t.Path = append(t.Path, b.ID)
		} else if !stuck && (i == visit.Way || b.Otherwise && visit.Way < 0) {
			t.Path, stop.Detail = append(t.Path, b.ID), cmp.Or(b.Name, map[bool]string{true: "Otherwise"}[b.Otherwise], fmt.Sprint("Branch ", i+1))
		}
	}
	if at := slices.IndexFunc(offer.Tables, func(table flow.TableOffer) bool { return table.Key == c.Table }); at >= 0 && len(visit.Decided) > 0 {
		var results []string
		for _, result := range resultsOf(offer.Tables[at].Outputs, gjson.Get(visit.Decided[len(visit.Decided)-1], "output")) {
			results = append(results, result.Title+": "+result.Detail)
		}
		stop.Detail = strings.Join(results, "; ")
	}
	if c.Kind == flow.Automatic || c.Kind == flow.Call {
		stop.Detail = "not run in a trial"
	}
	t.Stops = append(t.Stops, stop)
}

// resultsOf lists a table's result, which is an object only if it has several outputs.
func resultsOf(outputs []flow.Value, result gjson.Result) (stops []Stop) {
	for _, output := range outputs {
		value := result
		if result.IsObject() {
			value = result.Map()[output.Key]
		}
		if value.Type != gjson.Null {
			stops = append(stops, Stop{Kind: string(flow.Table), Title: output.Label, Detail: value.String()})
		}
	}
	return stops
}

// tryGrid gives each column its sample directly, whatever it would read that from.
func (s sample) tryGrid(given map[string]json.RawMessage) (t Trial) {
	g, variables := *s.document.grid, map[string]json.RawMessage{}
	g.Inputs = slices.Clone(g.Inputs)
	for i := range g.Inputs {
		column := fmt.Sprint("column", i)
		variables[column], variables[g.Inputs[i].Key], g.Inputs[i].Key = given[column], given[column], column
	}
	file, err := gridDocument(&g).file()
	if err != nil {
		return Trial{Stuck: sentence(err.Error())}
	}
	model, _ := decisions.Parse(file)
	result, err := model.Evaluate(g.Key, encode(variables))
	rows, _ := g.Compile(nil)
	for _, evaluation := range result.Evaluations {
		for _, rule := range evaluation.Rules {
			t.Path = append(t.Path, strconv.Itoa(rows[rule-1].Row))
		}
	}
	if errors.Is(err, decisions.ErrNoMatch) {
		t.Stuck = "No row fits, so a request with these values would get stuck. Add a last row with no conditions."
	} else if err != nil {
		t.Stuck = sentence(err.Error())
	}
	t.Stops = resultsOf(g.Outputs, gjson.ParseBytes(result.Value))
	return t
}
