package check

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// Read translates source with read. It records a failure, and then returns
// code that stands in, so that the loader can go on and find the other faults.
func (f *File) Read(at Place, what, source string, read func(string) (string, error)) string {
	if f.expressionBytes += min(len(source), formula.MaxBytes) + 1; f.expressionBytes > maxExpressionBytes {
		f.Fault(Place{}, "the file has more than %d KiB of expressions and mappings; split it, or move some into handlers", maxExpressionBytes>>10)
		return "nil"
	}
	code, err := read(source)
	if err != nil {
		f.Fault(at, "cannot use the %s %q: %v", what, text.Cut(strings.TrimSpace(source), 80), err)
		return "nil"
	}
	for _, getter := range formula.NeedsOf(code).Getters {
		owner, _, _ := strings.Cut(getter, ".")
		if owner == recipe.DecisionResult {
			continue
		}
		f.Warn(at, "calls %s(), which reads a field of the variable %q; if that is a bean, register the handler %q", getter, owner, getter)
	}
	return code
}

// Template reads text with ${…} in it.
func Template(source string) (string, error) { return formula.Template(source, formula.AsText) }

// Duration reads a fixed length of time; "" is zero.
func (f *File) Duration(at Place, what, source string) time.Duration {
	if source == "" {
		return 0
	}
	d, err := recipe.ParseDuration(source)
	if err != nil {
		f.Fault(at, "cannot use the %s: %v", what, err)
	}
	return d
}

// Condition makes an edge's condition from its code, named as the file spells it.
func Condition(source, code string) graph.Ref {
	return recipe.Recipe{Do: recipe.Test, Code: code}.Ref(graph.RoleCondition, source)
}

// IsComputed reports whether a setting is an expression and not a constant.
func IsComputed(source string) bool {
	return strings.HasPrefix(strings.TrimSpace(source), "=") || !formula.IsConstant(source)
}

// Computed reads a setting that is FEEL if it begins with =, and else a template.
func Computed(source string) (string, error) {
	if feel, ok := strings.CutPrefix(strings.TrimSpace(source), "="); ok {
		return formula.FEEL(feel)
	}
	return Template(source)
}

// Timer makes the trigger for a duration (recipe.After) or a date (recipe.Until). A computed one may read inputs.
func (f *File) Timer(at Place, op recipe.Op, source string, inputs []recipe.Mapping) graph.Trigger {
	var err error
	switch source = strings.TrimSpace(source); {
	case IsComputed(source):
	case op == recipe.Until:
		_, err = recipe.ParseDate(source)
	default:
		var span recipe.Span
		if span, err = recipe.ParseSpan(source); err == nil && span.Months == 0 {
			return graph.Trigger{On: graph.OnTimer, After: span.Exact}
		}
	}
	if err != nil {
		f.Fault(at, "cannot use the timer: %v", err)
	}
	date := recipe.Recipe{Do: op, Code: f.Read(at, "timer", source, Computed), Inputs: inputs}
	return graph.Trigger{On: graph.OnDate, Date: date.Ref(graph.RoleDate, source)}
}

// Assign says who may do a task. Each source is names with commas between, an
// expression, or a method call that a handler answers.
func (f *File) Assign(at Place, offer *graph.WorkSpec, base recipe.Recipe, users, groups []string) {
	if !slices.ContainsFunc(slices.Concat(users, groups), IsComputed) {
		offer.Users, offer.Groups = f.names(at, users), f.names(at, groups)
		return
	}
	r := recipe.Recipe{Do: recipe.Assign, Inputs: base.Inputs, Users: f.People(at, users), Groups: f.People(at, groups)}
	offer.Assign = r.Ref(graph.RoleAssign, strings.Join(slices.DeleteFunc(slices.Concat(users, groups), func(s string) bool { return s == "" }), ", "))
}

func (f *File) names(at Place, sources []string) []string {
	names, err := recipe.Names(strings.Join(sources, ","))
	if err != nil {
		f.Fault(at, "cannot assign the task: %v", err)
	}
	return names
}

// People reads the sources that Assign takes, leaving out the empty ones.
func (f *File) People(at Place, sources []string) []recipe.People {
	var people []recipe.People
	for _, source := range sources {
		if call, ok := formula.ReadMethodCall(source); ok && call.Called && !call.Builtin {
			people = append(people, recipe.People{Handler: call.Name, Code: Arguments(call)})
		} else if source != "" {
			people = append(people, recipe.People{Code: f.Read(at, "assignment", source, Computed)})
		}
	}
	return people
}

// Arguments returns the code for the list of a call's arguments.
func Arguments(call formula.MethodCall) string { return "[" + strings.Join(call.Arguments, ", ") + "]" }

// fixedOrigin matches a URL whose host is spelled out, up to the end of that host.
var fixedOrigin = regexp.MustCompile(`^[^/$#]*//[^/?$#]*([/?]|$)`)

// Request makes an HTTP call from a method and the templates of its URL and body.
func (f *File) Request(at Place, method, address, body string) *recipe.Request {
	address = strings.TrimSpace(address)
	r := &recipe.Request{Method: strings.ToUpper(strings.TrimSpace(method))}
	if !slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}, r.Method) {
		f.Fault(at, "has the HTTP method %q; use GET, HEAD, POST, PUT, PATCH or DELETE", text.Cut(method, 40))
	}
	r.URL = f.Read(at, "URL", address, func(s string) (string, error) { return formula.Template(s, formula.InURL) })
	if fixed := fixedOrigin.FindString(address); fixed != "" || formula.IsConstant(address) {
		if u, err := url.Parse(fixed); err == nil {
			r.Origin = recipe.Origin(u)
		}
		if r.Origin == "" {
			f.Fault(at, "has the URL %q; begin it with http:// or https:// and a host", text.Cut(address, 80))
		}
	}
	if body = strings.TrimSpace(body); body != "" {
		escape := formula.AsText
		if body[0] == '{' || body[0] == '[' {
			escape = formula.InJSON
		}
		r.Body = f.Read(at, "body", body, func(s string) (string, error) { return formula.Template(s, escape) })
	}
	return r
}

// Job is the work of an activity, as either format describes it.
type Job struct {
	// Kind is Call, Tx, Task or External. A Call with an Offer is a hybrid.
	Kind   graph.Kind
	Recipe recipe.Recipe
	Offer  *graph.WorkSpec
	// HasLocals says that it lies in a scope with variables of its own.
	HasLocals bool
}

// Fill gives n the job's kind and code.
func (j Job) Fill(n *graph.Node) {
	n.Kind, n.Work = j.Kind, j.Offer
	r := j.Recipe
	if j.Offer != nil {
		n.Work.Apply = Accept(r, n.ID)
		if j.Kind == graph.External && (j.HasLocals || len(r.Inputs) > 0) {
			n.Work.Input = recipe.Recipe{Do: recipe.Show, Inputs: r.Inputs}.Ref(graph.RoleAssign, n.ID)
		}
	}
	role, runs := map[graph.Kind][2]graph.Role{graph.Call: {graph.RoleCall, graph.RoleUndo}, graph.Tx: {graph.RoleTx, graph.RoleUndoTx}}[j.Kind]
	if !runs {
		return
	}
	if n.UndoOf != "" {
		role[0] = role[1]
	}
	name := n.ID
	if r.Do = recipe.Work; r.Handler != "" {
		name = r.Handler
	}
	n.Handler = r.Ref(role[0], name)
}

// Accept makes the code that writes a signal's body or a task's result as r maps it.
func Accept(r recipe.Recipe, name string) graph.Ref {
	return recipe.Recipe{
		Do: recipe.Accept, Wrapped: r.Wrapped, Pins: r.Pins, Inputs: r.Inputs, Outputs: r.Outputs, Private: r.Private, Result: r.Result,
	}.Ref(graph.RoleApply, name)
}
