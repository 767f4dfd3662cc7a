// Package flows says what business people may build with in the console's designer,
// and takes the requests that employees file on the approval flows that they publish.
//
//	studio, err := flows.New(engine, flows.Config{Handlers: handlers, Directory: directory})
//	console, err := admin.New(engine, admin.Config{Authorize: whoIs, Designer: designer.Pages(studio)})
//
// A published flow is a BPMN file like any other. docs/designer.md has the rest.
package flows

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/text/currency"

	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/studio"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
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

// Studio holds an engine's designs. Give it to designer.Pages, and use [Studio.As] for
// request pages of your own. It is safe for concurrent use, and the engine need not be running.
type Studio struct {
	box
	engine *orchestrator.Engine
	store  *store.Store
}

type box = sealed.Box[*studio.Studio]

// New returns the studio of an engine. It does not touch the database.
func New(engine *orchestrator.Engine, config Config) (*Studio, error) {
	if engine == nil {
		return nil, text.Invalid("the engine is nil")
	}
	// A request's number, its token and its instance are stored together.
	if err := sealed.Open(engine).Store.NeedsOneSchema("the designer"); err != nil {
		return nil, err
	}
	config.Currency = cmp.Or(config.Currency, "EUR")
	if unit, err := currency.ParseISO(config.Currency); err != nil || unit.String() != config.Currency {
		return nil, text.Invalid("Config.Currency is %q; give an ISO 4217 code such as EUR", config.Currency)
	}
	offer := flow.Offer{Steps: []flow.Step{}, Hosts: []string{}, Directory: config.Directory != nil}
	for _, step := range config.Steps {
		offered, err := step.offered()
		if err != nil {
			return nil, err
		}
		offer.Steps = append(offer.Steps, offered)
	}
	for _, host := range config.HTTPHosts {
		if !strings.Contains(host, "://") {
			host = "https://" + host
		}
		address, err := url.Parse(host)
		if err != nil || recipe.Origin(address) == "" {
			return nil, text.Invalid("Config.HTTPHosts has %q; write it as in files.Config", host)
		}
		offer.Hosts = append(offer.Hosts, recipe.Origin(address))
	}
	inner, err := studio.New(engine, studio.Config{Handlers: config.Handlers, Directory: config.Directory, Processes: config.Processes, Currency: config.Currency, Offer: offer})
	if err != nil {
		return nil, err
	}
	return &Studio{sealed.New(inner), engine, sealed.Open(engine).Store}, nil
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
