// Package flows keeps the approval flows and decision tables that business people
// build in the console's designer, and the requests that employees file on them.
//
//	studio, err := flows.New(engine, flows.Config{Handlers: handlers, Directory: directory})
//	console, err := admin.New(engine, admin.Config{Authorize: whoIs, Designer: designer.Pages(studio)})
//
// A published flow is a BPMN file like any other. docs/designer.md has the rest.
package flows

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/currency"

	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

// Config says what designers may build with. A flow can use nothing else.
type Config struct {
	// Handlers are those that you give to Engine.ServeFiles. New adds the one that
	// finds managers, so call it in every replica that runs flows. Leave it nil in one that runs none.
	Handlers *files.Handlers
	// Directory lets designers pick people, groups and managers. Without it, they type ids.
	Directory tasks.Directory
	// Steps are the automatic steps on offer.
	Steps []Step
	// HTTPHosts are those of files.Config.HTTPHosts that flows may call.
	HTTPHosts []string
	// Processes can be run as sub-processes, as published flows can.
	Processes []string
	// Currency is that of the templates' amounts. The default is "EUR".
	Currency string
}

// Step is a handler or an outside workers' topic that designers can choose. It is given the request's answers.
type Step struct {
	// Title is what designers see: "Place the order".
	Title string
	// Handler or Topic is set. InTx says that the handler was registered with files.HandleTx.
	Handler, Topic string
	InTx           bool
	// Sets lists the variables of its result that conditions may use.
	Sets []Variable
}

// Variable is a part of a step's result.
type Variable struct {
	Key, Label string
	// Type is "text", "number", "date", "yesno" or "user".
	Type string
}

// Studio is safe for concurrent use. Its engine need not be running.
type Studio struct {
	engine *orchestrator.Engine
	store  *store.Store
	config Config
	// offer is the part that the configuration fixes.
	offer flow.Offer
	// deployed caches the columns of the tables in each DMN file, by its digest.
	deployed sync.Map
}

// New checks the configuration. It does not touch the database.
func New(engine *orchestrator.Engine, config Config) (*Studio, error) {
	if engine == nil {
		return nil, text.Invalid("the engine is nil")
	}
	config.Currency = cmp.Or(config.Currency, "EUR")
	if unit, err := currency.ParseISO(config.Currency); err != nil || unit.String() != config.Currency {
		return nil, text.Invalid("Config.Currency is %q; give an ISO 4217 code such as EUR", config.Currency)
	}
	s := &Studio{engine: engine, store: sealed.Open(engine).Store, config: config}
	s.offer = flow.Offer{Steps: []flow.Step{}, Hosts: []string{}, Directory: config.Directory != nil}
	for _, step := range config.Steps {
		offered, err := step.offered()
		if err != nil {
			return nil, err
		}
		s.offer.Steps = append(s.offer.Steps, offered)
	}
	for _, host := range config.HTTPHosts {
		if !strings.Contains(host, "://") {
			host = "https://" + host
		}
		address, err := url.Parse(host)
		if err != nil || recipe.Origin(address) == "" {
			return nil, text.Invalid("Config.HTTPHosts has %q; write it as in files.Config", host)
		}
		s.offer.Hosts = append(s.offer.Hosts, recipe.Origin(address))
	}
	if config.Handlers != nil && config.Directory != nil {
		return s, files.Handle(config.Handlers, managerHandler, s.manager)
	}
	return s, nil
}

func (step Step) offered() (flow.Step, error) {
	offered := flow.Step{Title: step.Title, Action: flow.Action{Handler: step.Handler, Topic: step.Topic, InTx: step.InTx}}
	if step.Title == "" || (step.Handler == "") == (step.Topic == "") || step.InTx && step.Handler == "" {
		return offered, text.Invalid("the step %q needs a Title, and either a Handler or a Topic", cmp.Or(step.Title, step.Handler, step.Topic))
	}
	for _, v := range step.Sets {
		if v.Key == "" || !slices.Contains([]flow.Type{flow.Text, flow.Number, flow.Date, flow.YesNo, flow.Someone}, flow.Type(v.Type)) {
			return offered, text.Invalid("the variable %q of the step %q needs a Key, and the Type text, number, date, yesno or user", v.Key, step.Title)
		}
		offered.Sets = append(offered.Sets, flow.Value{Key: v.Key, Label: cmp.Or(v.Label, v.Key), Type: flow.Type(v.Type)})
	}
	return offered, nil
}

// Directory returns that of the configuration, which may be nil.
func (s *Studio) Directory() tasks.Directory { return s.config.Directory }

// managerHandler answers ${directory.manager(requester, levels, 'stand-in')}.
const managerHandler = "directory.manager"

type managerCall struct {
	Arguments []json.RawMessage `json:"arguments"`
}

// manager goes up some levels from a person, or as far as there are managers.
func (s *Studio) manager(ctx context.Context, call managerCall) (string, error) {
	var person, standIn string
	levels := 1
	for i, argument := range call.Arguments[:min(3, len(call.Arguments))] {
		if err := json.Unmarshal(argument, []any{&person, &levels, &standIn}[i]); err != nil {
			return "", steps.Park(fmt.Errorf("%s takes a person's id, a number of levels and a stand-in's id: %w", managerHandler, err))
		}
	}
	chain := []string{person}
	for range min(levels, flow.MaxLevel) {
		found, err := s.config.Directory.Lookup(ctx, steps.Assignees{Users: chain[len(chain)-1:]})
		if err != nil {
			return "", fmt.Errorf("look up the manager of %q: %w", person, err)
		}
		// Some directories make the head of the company their own manager.
		if len(found) == 0 || found[0].Manager == "" || slices.Contains(chain, found[0].Manager) {
			break
		}
		chain = append(chain, found[0].Manager)
	}
	if len(chain) > 1 {
		return chain[len(chain)-1], nil
	}
	if standIn == "" {
		return "", steps.Park(fmt.Errorf("the directory has no manager for %q, and the step names no stand-in; add one, then retry", person))
	}
	return standIn, nil
}

// Kind tells flows from decision tables.
type Kind string

// The kinds of design.
const (
	Flow  Kind = "flow"
	Table Kind = "table"
)

// ID names a design. A flow's key is its process, and a table's its decision.
type ID struct {
	Kind Kind   `json:"kind"`
	Key  string `json:"key"`
}

// Workshop is one designer's view of the studio.
type Workshop struct {
	studio   *Studio
	designer string
	rights   []string
}

// For returns a designer's workshop. rights are the processes that they may design: keys, or the
// start of keys followed by "*". A table goes with the flow that it was made for, or else by its own key.
func (s *Studio) For(designer string, rights []string) *Workshop {
	return &Workshop{s, designer, slices.Clone(rights)}
}

func (w *Workshop) may(process string) bool {
	return slices.ContainsFunc(w.rights, func(right string) bool {
		start, open := strings.CutSuffix(right, "*")
		return right == process || open && strings.HasPrefix(process, start)
	})
}

func (w *Workshop) check(process string) error {
	if !w.may(process) {
		return fmt.Errorf("%w: you have no right to design %q; ask an administrator for it", tenant.ErrNotAllowed, process)
	}
	return text.CheckName("the designer's name", w.designer)
}

// checkWrite also refuses a caller who is confined to some tenants, as all of them share a design.
func (w *Workshop) checkWrite(ctx context.Context, process string) error {
	if scope := tenant.ScopeOf(ctx); scope != nil && (scope.Tenants != nil || !scope.HasProcess(process)) {
		return fmt.Errorf("%w: all tenants share %q, so only somebody who is not confined can change it", tenant.ErrNotAllowed, process)
	}
	return w.check(process)
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // only the package's own plain types are passed
	return data
}
