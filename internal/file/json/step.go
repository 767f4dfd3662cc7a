package json

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

func (l *loader) activity(o *object, n *graph.Node, byPerson bool) {
	if n.NoReturn = o.flag("point_of_no_return", false); o.has("undo") {
		how := o.inner("undo")
		undo := l.add(how, &graph.Node{ID: n.ID + " (undo)", Label: check.Label(how.text("name")), UndoOf: n.ID})
		n.Undo = undo.ID
		job(how, undo, false).Fill(undo)
		how.finish()
	}
	job(o, n, byPerson).Fill(n)
}

// job reads the work of a step or of an undo, and sets n's policies.
func job(o *object, n *graph.Node, byPerson bool) check.Job {
	j := check.Job{Kind: graph.Call, Recipe: recipe.Recipe{
		Inputs: mappings(o, "inputs"), Outputs: mappings(o, "outputs"), Result: o.text("result_variable"),
	}}
	j.Recipe.Private = len(j.Recipe.Outputs) > 0 && j.Recipe.Result == ""
	usual := "machine"
	if byPerson {
		usual = "person"
	} else if o.has("topic") {
		usual = "external"
	}
	switch execution := cmp.Or(o.text("execution"), usual); execution {
	case "person", "station":
		j.Kind, j.Offer = graph.Task, offer(o, j.Recipe)
		if execution == "station" && j.Offer.Station == "" {
			o.Fault(o.at("execution"), `is done at a station, but has no "station" that names it`)
		}
		return j
	case "external":
		j.Kind, j.Offer, n.Retry = graph.External, &graph.WorkSpec{Topic: o.text("topic")}, retry(o)
		return j
	case "transaction":
		j.Kind = graph.Tx
	case "hybrid":
		j.Offer = offer(o, j.Recipe)
	case "machine":
	default:
		o.Fault(o.at("execution"), "has the execution %q; use machine, transaction, person, station, hybrid or external", execution)
	}
	n.Retry, n.Timeout = retry(o), o.duration("timeout")
	implementation(o, &j)
	return j
}

func implementation(o *object, j *check.Job) {
	r := &j.Recipe
	r.Handler = o.text("handler_ref")
	switch fault := text.NameFault(r.Handler); {
	case o.has("http") && (r.Handler != "" || j.Kind == graph.Tx):
		o.Fault(o.at("http"), `is an HTTP call, so it can have no "handler_ref" and run in no transaction`)
	case o.has("http"):
		r.HTTP, r.Private = request(o.inner("http")), r.Result == ""
	case r.Handler == "" && len(r.Outputs) == 0:
		o.Fault(o.Place, `does nothing; give it a "handler_ref", a "topic", an "http" call or "outputs"`)
	case r.Handler != "" && fault != "":
		o.Fault(o.at("handler_ref"), `has a "handler_ref" that %s`, fault)
	}
	settings := o.inner("settings")
	for _, key := range settings.keys {
		if r.Settings == nil {
			r.Settings = map[string]string{}
		}
		r.Settings[key] = settings.text(key)
	}
}

func mappings(o *object, key string) []recipe.Mapping {
	var list []recipe.Mapping
	m := o.inner(key)
	for _, name := range m.keys {
		list = append(list, recipe.Mapping{To: strings.Split(name, "."), Code: m.Read(m.at(name), "mapping", m.text(name), formula.Expression)})
	}
	return list
}

func retry(o *object) graph.Retry {
	r := o.inner("retry")
	defer r.finish()
	if r.get("attempts").Raw == "0" {
		r.Fault(r.at("attempts"), `"attempts" counts the first one too; give 1 for no retry, or -1 for no limit`)
	}
	return graph.Retry{Attempts: r.integer("attempts"), Initial: r.duration("initial"), Max: r.duration("max"), Fixed: r.flag("fixed", false)}
}

func offer(o *object, r recipe.Recipe) *graph.WorkSpec {
	offer := &graph.WorkSpec{Station: o.text("station"), Due: o.duration("due"), FormKey: o.text("form_key")}
	offer.Form = form(o)
	who := o.inner("assignees")
	o.Assign(who.Place, offer, r, who.texts("users"), who.texts("groups"))
	who.finish()
	return offer
}

func request(o *object) *recipe.Request {
	defer o.finish()
	body := o.get("body")
	r := o.Request(o.Place, cmp.Or(o.text("method"), "POST"), o.text("url"), body.Str)
	if body.Exists() && body.Type != gjson.String {
		r.Body = o.Read(o.at("body"), "body", literal(o, body, check.Template), formula.Expression)
	}
	if headers := o.inner("headers"); len(headers.keys) > 0 {
		r.Headers = o.Read(o.at("headers"), "headers", literal(o, o.get("headers"), check.Template), formula.Expression)
	}
	for _, status := range o.list("reject_on") {
		if r.Reject = append(r.Reject, int(status.Int())); status.Type != gjson.Number || status.Num < 400 || status.Num > 499 {
			o.Fault(o.at("reject_on"), `"reject_on" must list statuses from 400 to 499: after any other, the call may have taken effect`)
		}
	}
	return r
}

// literal returns the code for a JSON value, reading each text in it with read.
func literal(o *object, value gjson.Result, read func(string) (string, error)) string {
	var parts []string
	value.ForEach(func(key, item gjson.Result) bool {
		if value.IsObject() {
			parts = append(parts, formula.Quote(key.Str)+": "+literal(o, item, read))
		} else if value.IsArray() {
			parts = append(parts, literal(o, item, read))
		}
		return true
	})
	switch {
	case value.IsObject():
		return "({" + strings.Join(parts, ", ") + "})"
	case value.IsArray():
		return "[" + strings.Join(parts, ", ") + "]"
	case value.Type == gjson.String:
		return o.Read(check.Place{Line: o.line(value.Index), Element: o.Element}, "text", value.Str, read)
	case value.Type == gjson.Number:
		return "number(" + formula.Quote(value.Raw) + ")" // exact, where expr's own literal would round
	case value.IsBool():
		return value.Raw
	}
	return "nil"
}
