package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/schedule"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// File is a *files.File, from files.Load. It is an interface so that a service
// without definition files links none of their code.
type File interface {
	sealed.Holder[graph.File]
}

// FileHandlers is a *files.Handlers, from files.NewHandlers.
type FileHandlers interface {
	sealed.Holder[handler.Resolver]
}

// Deployment is one process, or one decision, of a deployed file.
type Deployment struct {
	// Decision is a decision's id. Process is then empty.
	Decision string `json:"decision,omitempty"`
	Process  string `json:"process"`
	Version  int    `json:"version"`
	// Missing is the code that this engine lacks to run the version. Its
	// instances wait until they find a replica that lacks nothing.
	Missing []string `json:"missing,omitempty"`
}

// ServeFiles lets this engine run the deployed files that need no more than
// handlers has, whenever and wherever they are deployed. Call it even if the
// files name no handler.
func (e *Engine) ServeFiles(handlers FileHandlers) error {
	resolve := unbox(handlers)
	if resolve == nil {
		return text.Invalid("make the handlers with files.NewHandlers")
	}
	e.worker.AddResolver(resolve)
	return nil
}

// Deploy stores all the processes of a file, or none, and returns their
// versions in the file's order. New instances start on them on every replica;
// running ones stay on theirs. A file that was deployed before gets its old
// version numbers, and is the current one again. Its timer starts become
// schedules, in place of those of the version before.
//
// The decisions of a DMN file apply from the next evaluation, in running instances too.
func (e *Engine) Deploy(ctx context.Context, file File) ([]Deployment, error) {
	return e.deploy(ctx, file, store.Deployer{Request: store.NewID()})
}

// DeployAs is [Engine.Deploy] on somebody's word, whom the audit trail then names.
func (e *Engine) DeployAs(ctx context.Context, file File, actor string) ([]Deployment, error) {
	if err := text.CheckName("the actor", actor); err != nil {
		return nil, err
	}
	return e.deploy(ctx, file, store.Deployer{Request: store.NewID(), Actor: actor})
}

func (e *Engine) deploy(ctx context.Context, file File, by store.Deployer) ([]Deployment, error) {
	loaded := unbox(file)
	graphs := loaded.All()
	if len(loaded.Decisions) > 0 {
		return e.deployDecisions(ctx, loaded, by)
	} else if len(graphs) == 0 {
		return nil, text.Invalid("make the file with files.Load")
	}
	for _, g := range graphs {
		if e.worker.OwnVersion(g.Process) != nil {
			return nil, text.Invalid("process %q is registered in Go; give the file's process another id", g.Process)
		}
	}
	if err := e.store.CheckSchema(ctx); err != nil {
		return nil, err
	}
	versions, err := store.Replicate(ctx, e.store, func(tx *store.Tx) (map[string]*store.Version, error) {
		versions, err := install(tx, graphs)
		for _, g := range loaded.Processes {
			if err == nil {
				err = tx.RecordDeployment(by, versions[g.Process].VersionID, false)
			}
		}
		return versions, err
	}, func(tx *store.Tx) (versions map[string]*store.Version, err error) {
		if by.Actor != "" {
			return nil, store.ErrDiffers // the audit trail must name them
		}
		versions = map[string]*store.Version{}
		for i := 0; i < len(graphs) && err == nil; i++ {
			versions[graphs[i].Process], err = tx.InForce(graphs[i])
		}
		return versions, err
	})
	if err != nil {
		return nil, fmt.Errorf("deploy: %w", err)
	}
	e.worker.RefreshCatalog()
	e.rereadSchedules()
	var deployments []Deployment
	for _, g := range loaded.Processes {
		d := Deployment{Process: g.Process, Version: versions[g.Process].Number, Missing: e.worker.Missing(versions[g.Process])}
		for _, part := range loaded.Parts[g.Process] {
			d.Missing = append(d.Missing, e.worker.Missing(versions[part.Process])...)
		}
		slices.Sort(d.Missing)
		d.Missing = slices.Compact(d.Missing)
		deployments = append(deployments, d)
	}
	return deployments, nil
}

// install registers in the order of the names, so that two deployments cannot deadlock.
func install(tx *store.Tx, graphs []*graph.Graph) (map[string]*store.Version, error) {
	versions := map[string]*store.Version{}
	for _, g := range slices.SortedFunc(slices.Values(graphs), func(a, b *graph.Graph) int { return cmp.Compare(a.Process, b.Process) }) {
		var err error
		if versions[g.Process], err = tx.Register(g); err == nil {
			err = schedule.SetTimerStarts(tx, g)
		}
		if err != nil {
			return nil, fmt.Errorf("process %q: %w", g.Process, err)
		}
	}
	return versions, nil
}

// unbox gives the zero value for a nil holder.
func unbox[T any](holder sealed.Holder[T]) (value T) {
	if v := reflect.ValueOf(holder); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return value
	}
	return sealed.Open(holder)
}
