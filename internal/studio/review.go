package studio

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/steptable/steptable/decisions"
	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/flow/bpmn"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

// A review is what the editor is told about a document.
type review struct {
	Findings []flow.Finding `json:"findings"`
	Offer    flow.Offer     `json:"offer"`
	// Names are the directory's entries for the people that it names.
	Names    []tasks.Entry `json:"names"`
	Reserved []string      `json:"reserved"`
	// UsedBy are the flows that use a table, and Fields what it can read from them.
	UsedBy []flow.Named `json:"used_by"`
	Fields []flow.Value `json:"fields"`

	// file and loaded are set if there is no fault.
	file   []byte
	loaded *files.File
	// users are the published flows that use a table, and current is the version in force.
	users   []*document
	current int
}

func (v *review) add(at string, warning bool, format string, args ...any) {
	v.Findings = append(v.Findings, flow.Finding{At: at, Warning: warning, Message: fmt.Sprintf(format, args...)})
}

func (w *Workshop) review(ctx context.Context, r row, d *document) (*review, error) {
	v, err := store.InTx(ctx, w.studio.store, pg.Read, func(tx *store.Tx) (*review, error) { return w.survey(tx, r) })
	if err != nil {
		return nil, err
	}
	if err := w.studio.lookUp(ctx, v, d.names()); err != nil {
		return nil, err
	}
	if d.flow != nil {
		w.reviewFlow(v, d)
	} else {
		reviewGrid(v, d)
	}
	if w.studio.isHandler(d.id) {
		v.add("", false, "The service has code named “%s”, which would run in this table’s place. Make a table with another name.", d.id.Key)
	}
	if v.current != r.Version {
		v.add("", true, "Version %d, which is in force, was not published from this draft. Publishing replaces it.", v.current)
	}
	return v, nil
}

// isHandler reports whether a table has the key of a handler, which need not be one that is on offer.
func (s *Studio) isHandler(id ID) bool {
	if id.Kind != Table || s.config.Handlers == nil {
		return false
	}
	_, err := sealed.Open(s.config.Handlers)(graph.Ref{Role: handler.RoleDecision, Name: id.Key})
	return err == nil
}

// survey reads what a design may use, and what uses it.
func (w *Workshop) survey(tx *store.Tx, r row) (v *review, err error) {
	v = &review{Findings: []flow.Finding{}, Offer: w.studio.config.Offer, Names: []tasks.Entry{}, Reserved: flow.Reserved, UsedBy: []flow.Named{}, Fields: []flow.Value{}}
	defer tx.Reconfine()()
	rows, err := allRows(tx)
	if err != nil {
		return nil, err
	}
	if v.Offer.Tables, err = w.tables(tx, rows); err != nil {
		return nil, err
	}

	// A change must be checked against all flows, also those that its designer cannot see.
	scope := tx.Scope()
	defer tx.Unconfine()()
	if scope != nil {
		if rows, err = allRows(tx); err != nil {
			return nil, err
		}
	}
	v.Offer.Processes = slices.DeleteFunc(w.studio.processes(rows, r.Key), func(p flow.Process) bool { return !scope.HasProcess(p.Key) })
	for _, other := range rows {
		if r.Kind == Table && other.Kind == Flow {
			if err := w.surveyUser(tx, v, r.Key, other, scope.HasProcess(other.Process)); err != nil {
				return nil, err
			}
		}
	}
	v.current, err = currentVersion(tx, r.id())
	return v, err
}

func (w *Workshop) surveyUser(tx *store.Tx, v *review, table string, user row, inScope bool) error {
	if slices.Contains(user.Published.Tables, table) {
		published, err := readDocument(tx, user.id(), user.Number)
		if v.users = append(v.users, published); err != nil {
			return err
		}
	}
	if !slices.Contains(user.Summary.Tables, table) || !w.may(user.Process) || !inScope {
		return nil
	}
	draft, err := readDocument(tx, user.id(), 0)
	if err != nil {
		return err
	}
	v.UsedBy = append(v.UsedBy, flow.Named{Key: user.Key, Name: user.design().Name})
	for _, value := range append(draft.flow.Values(&w.studio.config.Offer), flow.Value{Key: flow.Requester, Label: "The requester", Type: flow.Someone}) {
		if !slices.ContainsFunc(v.Fields, func(other flow.Value) bool { return other.Key == value.Key }) {
			v.Fields = append(v.Fields, value)
		}
	}
	return nil
}

// tables lists those in force, and the designer's own that have never been published.
func (w *Workshop) tables(tx *store.Tx, rows []row) ([]flow.TableOffer, error) {
	deployed, err := tx.CurrentDecisions()
	if err != nil {
		return nil, err
	}
	tables := []flow.TableOffer{}
	for _, r := range rows {
		at := slices.IndexFunc(deployed, func(d store.Decision) bool { return d.Key == r.Key })
		s, isDraft := r.Published, at < 0
		if isDraft {
			s = r.Summary
		}
		if r.Kind != Table || isDraft && !w.may(r.Process) || !isDraft && deployed[at].Version != r.Version {
			continue
		}
		tables = append(tables, flow.TableOffer{Named: flow.Named{Key: r.Key, Name: cmp.Or(s.Name, r.Key)}, Inputs: append([]flow.Value{}, s.Inputs...), Outputs: append([]flow.Value{}, s.Outputs...), Draft: isDraft})
		if !isDraft {
			deployed = slices.Delete(deployed, at, at+1)
		}
	}
	for _, d := range deployed {
		inFile, err := w.studio.tablesIn(tx, d.File)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(inFile, func(t flow.TableOffer) bool { return t.Key == d.Key }); at >= 0 {
			tables = append(tables, inFile[at])
		}
	}
	return tables, nil
}

func (s *Studio) tablesIn(tx *store.Tx, digest string) ([]flow.TableOffer, error) {
	if known, ok := s.deployed.Load(digest); ok {
		return known.([]flow.TableOffer), nil
	}
	source, err := tx.DecisionSource(digest)
	if err != nil {
		return nil, err
	}
	var tables []flow.TableOffer
	for _, t := range dmn.Load(source).Grids() {
		if g := gridOf(t); givesOneRow(t.HitPolicy) {
			tables = append(tables, flow.TableOffer{Named: flow.Named{Key: g.Key, Name: g.Name}, Inputs: g.Inputs, Outputs: g.Outputs})
		}
	}
	s.deployed.Store(digest, tables)
	return tables, nil
}

func givesOneRow(hitPolicy string) bool {
	return slices.Contains([]string{"", "UNIQUE", "FIRST", "ANY", "PRIORITY"}, hitPolicy)
}

// processes lists what a flow may run as a sub-process: not itself, nor any that would run it in turn.
func (s *Studio) processes(rows []row, self string) []flow.Process {
	callers := map[string]bool{self: true}
	for grew := true; grew; {
		grew = false
		for _, r := range rows {
			if r.Kind == Flow && !callers[r.Key] && slices.ContainsFunc(r.Published.Calls, func(key string) bool { return callers[key] }) {
				callers[r.Key], grew = true, true
			}
		}
	}
	offered := []flow.Process{}
	for _, r := range rows {
		if r.Kind == Flow && r.Number > 0 && !callers[r.Key] {
			offered = append(offered, flow.Process{Named: flow.Named{Key: r.Key, Name: cmp.Or(r.Published.Name, r.Key)}, Needs: r.Published.Inputs})
		}
	}
	for _, process := range s.config.Processes {
		offered = append(offered, flow.Process{Named: flow.Named{Key: process, Name: process}})
	}
	return offered
}

// lookUp notes which of the people the directory knows.
func (s *Studio) lookUp(ctx context.Context, v *review, people []flow.Person) error {
	if s.config.Directory == nil || len(people) == 0 {
		return nil
	}
	var ids steps.Assignees
	v.Offer.Strangers = map[flow.Person]bool{}
	for _, p := range people {
		if v.Offer.Strangers[p] = true; p.IsGroup() {
			ids.Groups = append(ids.Groups, p.Value)
		} else {
			ids.Users = append(ids.Users, p.Value)
		}
	}
	found, err := s.config.Directory.Lookup(ctx, ids)
	if err != nil {
		// The draft is stored all the same, and only publishing has to wait.
		v.Offer.Strangers = nil
		sealed.Open(s.engine).Config.Logger.WarnContext(ctx, "steptable: the directory did not answer the designer", "error", err)
		v.add("", false, "The directory does not answer, so people cannot be checked. Try again in a moment.")
		return ctx.Err()
	}
	for _, e := range found {
		delete(v.Offer.Strangers, flow.Person{Kind: map[bool]flow.PersonKind{false: flow.User, true: flow.Group}[e.Group], Value: e.ID})
	}
	v.Names = append(v.Names, found...)
	return nil
}

func (w *Workshop) reviewFlow(v *review, d *document) {
	if v.Findings = append(v.Findings, flow.Check(d.flow, &v.Offer, d.source != nil)...); flow.HasFault(v.Findings) {
		return
	}
	file, err := d.file()
	if err != nil {
		v.add("", false, "%s", sentence(err.Error()))
		return
	}
	var report files.Report
	if v.loaded, err = files.Load(file); err == nil {
		v.file, report = file, v.loaded.Report
	} else {
		report = files.Check(file)
	}
	if d.source == nil {
		report.Warnings = nil // they compare a file with what other engines would do
	}
	for i, f := range slices.Concat(report.Faults, report.Warnings) {
		at, subject := bpmn.Owner(d.flow, f.Element), "It "
		if at == "" && f.Element != "" {
			subject = "“" + f.Element + "” "
		}
		if first, _, _ := strings.Cut(f.Message, " "); !slices.Contains([]string{"is", "has", "cannot", "names", "leads", "refers", "needs", "must"}, first) {
			subject = ""
		}
		v.add(at, i >= len(report.Faults), "%s", sentence(subject+f.Message))
	}
	w.checkNeeds(v, report)
}

// checkNeeds holds a file to what the service offers, also in the parts that are no card's settings.
func (w *Workshop) checkNeeds(v *review, report files.Report) {
	need := func(what string, names []string, offered func(string) bool) {
		for _, name := range names {
			if !offered(name) {
				v.add("", false, "It needs the %s “%s”, which the service does not offer to designers.", what, name)
			}
		}
	}
	need("handler", report.RequiredHandlers(), func(name string) bool {
		return name == managerHandler && v.Offer.Directory || slices.ContainsFunc(v.Offer.Steps, func(s flow.Step) bool { return s.Handler == name })
	})
	need("table", report.Decides, func(name string) bool {
		return slices.ContainsFunc(v.Offer.Tables, func(t flow.TableOffer) bool { return t.Key == name })
	})
	need("topic", report.Topics, func(name string) bool {
		return slices.ContainsFunc(v.Offer.Steps, func(s flow.Step) bool { return s.Topic == name })
	})
	need("host", report.Hosts, func(name string) bool { return slices.Contains(v.Offer.Hosts, name) })
	need("process", report.Calls, func(name string) bool {
		return slices.ContainsFunc(v.Offer.Processes, func(p flow.Process) bool { return p.Key == name })
	})
	if v.loaded != nil {
		for _, g := range sealed.Open(v.loaded).All() {
			if computesTarget(g) {
				v.add("", false, "It computes a host or a process, so it could reach what the service does not offer. Name a fixed one.")
			}
		}
	}
	for _, process := range report.Processes {
		if !w.may(process) {
			v.add("", false, "The file also holds the process “%s”, which you have no right to design.", process)
		} else if sealed.Open(w.studio.engine).OwnVersion(process) != nil {
			v.add("", false, "The process “%s” is written in the service’s own code, and cannot be replaced.", process)
		}
	}
}

func computesTarget(g *graph.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
		does, _ := recipe.Of(n.Handler) // a node without one calls nothing
		return n.Children != nil && n.Children.Computed || does.HTTP != nil && does.HTTP.Origin == ""
	})
}

func reviewGrid(v *review, d *document) {
	rows, findings := d.grid.Compile(v.Offer.Strangers)
	if v.Findings = append(v.Findings, findings...); flow.HasFault(findings) {
		return
	}
	file, err := d.file()
	if err != nil {
		v.add("", false, "%s", sentence(err.Error()))
		return
	}
	_, report := decisions.Parse(file)
	for i, f := range slices.Concat(report.Faults, report.Warnings) {
		// Under UNIQUE, a request that fits two rows would stop.
		finding := flow.Finding{Message: sentence(inRows(f, rows)), Warning: i >= len(report.Faults) && (f.Kind != "overlap" || d.grid.HitPolicy != "UNIQUE")}
		for _, rule := range f.Rules {
			finding.Rows = append(finding.Rows, rows[rule-1].Row)
		}
		v.Findings = append(v.Findings, finding)
	}
	checkUsers(v, d.grid)
	if v.loaded, err = files.Load(file); err == nil {
		v.file = file
	} else if !flow.HasFault(v.Findings) {
		v.add("", false, "%s", sentence(err.Error()))
	}
}

var (
	ruleNumber = regexp.MustCompile(`\b[Rr]ule (\d+)|^rules (\d+) and (\d+)`)
	plainWords = strings.NewReplacer("no rule matches", "no row fits", "; an instance that needs a result then parks", ", so such a request would get stuck",
		"which parks the instance under the hit policy UNIQUE", "so such a request would get stuck", "matches whenever", "fits whenever")
)

// inRows words a finding as the grid does, whose empty rows the file lacks.
func inRows(f decisions.Finding, rows []flow.CompiledRow) string {
	return plainWords.Replace(ruleNumber.ReplaceAllStringFunc(f.Message, func(phrase string) string {
		words := strings.Fields(strings.Replace(strings.ToLower(phrase), "rule", "row", 1))
		for i, word := range words {
			if n, _ := strconv.Atoi(word); slices.Contains(f.Rules, n) {
				words[i] = strconv.Itoa(rows[n-1].Row)
			}
		}
		return strings.Join(words, " ")
	}))
}

// checkUsers refuses a change to the columns that would give a published flow a fault.
func checkUsers(v *review, g *flow.Grid) {
	changed := v.Offer
	changed.Tables = slices.DeleteFunc(slices.Clone(changed.Tables), func(t flow.TableOffer) bool { return t.Key == g.Key })
	changed.Tables = append(changed.Tables, flow.TableOffer{Named: flow.Named{Key: g.Key}, Inputs: g.Inputs, Outputs: g.Outputs})
	for _, user := range v.users {
		if !givesOneRow(g.HitPolicy) {
			v.add("", false, "The published flow “%s” needs one row to count.", user.flow.Name)
		}
		before := flow.Check(user.flow, &v.Offer, user.source != nil)
		for _, f := range flow.Check(user.flow, &changed, user.source != nil) {
			if !f.Warning && !slices.ContainsFunc(before, func(old flow.Finding) bool { return old.At == f.At && old.Message == f.Message }) {
				v.add("", false, "This would break the published flow “%s”, which must change first: %s", user.flow.Name, f.Message)
			}
		}
	}
}

// sentence turns an error's text into one.
func sentence(s string) string {
	letters := []rune(strings.TrimSuffix(strings.TrimPrefix(s, "invalid argument: "), ".") + ".")
	letters[0] = unicode.ToUpper(letters[0])
	return string(letters)
}
