// Package studio stores, checks, tries and publishes the designer's drafts. It stands
// on the public engine. Package flows configures it, and admin/designer has its pages.
package studio

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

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

// Config is flows.Config once it has been checked.
type Config struct {
	Handlers  *files.Handlers
	Directory tasks.Directory
	Processes []string
	Currency  string
	// Offer has the steps and hosts. A review adds the tables and processes.
	Offer flow.Offer
}

// Studio is an engine's designs. It is safe for concurrent use.
type Studio struct {
	engine *orchestrator.Engine
	store  *store.Store
	config Config
	// deployed caches the columns of the tables in each DMN file, by its digest.
	deployed sync.Map
}

// New also registers the handler that finds managers.
func New(engine *orchestrator.Engine, config Config) (*Studio, error) {
	s := &Studio{engine: engine, store: sealed.Open(engine).Store, config: config}
	if config.Handlers != nil && config.Directory != nil {
		return s, files.Handle(config.Handlers, managerHandler, s.manager)
	}
	return s, nil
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
