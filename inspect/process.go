package inspect

import (
	"context"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
)

const durationSamples = 100

// Process is a process with its stored versions, the newest first.
type Process struct {
	Name     string    `json:"name"`
	Live     Count     `json:"live"`
	Parked   Count     `json:"parked"`
	Versions []Version `json:"versions"`
}

// Version is one stored version of a process.
type Version struct {
	Version int `json:"version"`
	// Current marks the version that takes new starts by name.
	Current   bool      `json:"current"`
	CreatedAt time.Time `json:"created_at"`
	// Live counts its unfinished instances, and Parked those of them that are parked.
	Live   Count `json:"live"`
	Parked Count `json:"parked"`
	// Workers is how many live workers serve it. If none does, Missing is the code that they lack, where known.
	Workers int      `json:"workers"`
	Missing []string `json:"missing,omitempty"`
}

// Processes lists every process by name. It counts up to 1,000 instances of each version and status.
func (in *Inspector) Processes(ctx context.Context) ([]Process, error) {
	return store.InTx(ctx, in.store, pg.ReadByIndex, func(tx *store.Tx) ([]Process, error) { return processes(tx, "", maxCounted/10) })
}

// Process returns one process. It counts up to 10,000 instances of each version and status.
func (in *Inspector) Process(ctx context.Context, name string) (Process, error) {
	if err := text.CheckName("the process name", name); err != nil {
		return Process{}, err
	}
	found, err := store.InTx(ctx, in.store, pg.ReadByIndex, func(tx *store.Tx) ([]Process, error) { return processes(tx, name, maxCounted) })
	if err != nil {
		return Process{}, err
	}
	if len(found) == 0 {
		return Process{}, fmt.Errorf("process %q: %w", name, orchestrator.ErrNotFound)
	}
	return found[0], nil
}

func processes(tx *store.Tx, name string, limit int) ([]Process, error) {
	rows, err := search.VersionRows(tx, name, maxVersions)
	if err != nil {
		return nil, err
	}
	totals, err := search.VersionTotals(tx, each(rows, func(v search.VersionRow) store.VersionID { return v.VersionID }), limit+1)
	if err != nil {
		return nil, err
	}
	workers, err := search.LiveWorkerRows(tx, maxWorkers)
	if err != nil {
		return nil, err
	}
	live, parked := map[store.VersionID]Count{}, map[store.VersionID]Count{}
	for _, total := range totals {
		live[total.VersionID] = live[total.VersionID].plus(capped(total.N, limit))
		if orchestrator.Status(total.Status) == orchestrator.StatusFailed {
			parked[total.VersionID] = parked[total.VersionID].plus(capped(total.N, limit))
		}
	}
	all := []Process{}
	for _, row := range rows {
		if len(all) == 0 || all[len(all)-1].Name != row.Process {
			all = append(all, Process{Name: row.Process})
		}
		p, service := &all[len(all)-1], serviceOf(workers, row.VersionID)
		v := Version{
			Version: row.Number, Current: row.Current, CreatedAt: row.CreatedAt.UTC(),
			Live: live[row.VersionID], Parked: parked[row.VersionID], Workers: service.serving, Missing: service.missing,
		}
		p.Versions, p.Live, p.Parked = append(p.Versions, v), p.Live.plus(v.Live), p.Parked.plus(v.Parked)
	}
	return all, nil
}

// Traffic is where a version's instances are, and how long its steps take.
type Traffic struct {
	Graph *orchestrator.Graph `json:"graph"`
	// Steps are in the graph's order. Gateways and hidden steps are listed only while an instance is there.
	Steps []StepTraffic `json:"steps"`
}

// StepTraffic is the traffic at one step.
type StepTraffic struct {
	Step  string `json:"step"`
	Title string `json:"title"`
	// Live counts the branches that are here, in up to 2,000 instances of each status.
	Live   Count `json:"live"`
	Parked Count `json:"parked"`
	// Typical is the median of Samples durations, from up to 200 recent instances.
	Typical time.Duration `json:"typical_ns,omitempty"`
	Samples int           `json:"samples"`
}

// Traffic describes one version, which counts from 1.
func (in *Inspector) Traffic(ctx context.Context, process string, version int) (*Traffic, error) {
	if version == 0 {
		return nil, text.Invalid("0 is not a version; they count from 1")
	}
	view, err := in.engine.Graph(ctx, process, version)
	if err != nil {
		return nil, err
	}
	id := store.VersionID{Process: process, Number: version}
	steps, err := store.InTx(ctx, in.store, pg.ReadByIndex, func(tx *store.Tx) ([]StepTraffic, error) { return stepTraffic(tx, id) })
	if err != nil {
		return nil, err
	}
	return &Traffic{Graph: view, Steps: steps}, nil
}

func stepTraffic(tx *store.Tx, id store.VersionID) ([]StepTraffic, error) {
	g, err := graphOf(tx, id)
	if err != nil {
		return nil, err
	}
	totals, err := search.StepTotals(tx, id, maxSampled)
	if err != nil {
		return nil, err
	}
	durations, err := search.StepDurations(tx, id, durationSamples)
	if err != nil {
		return nil, err
	}
	full := map[orchestrator.Status]bool{}
	for _, total := range totals {
		if total.Seen == maxSampled {
			full[orchestrator.Status(total.Status)] = true
		}
	}
	found := map[string]StepTraffic{}
	for _, d := range durations {
		found[d.Step] = StepTraffic{Typical: time.Duration(d.Micros) * time.Microsecond, Samples: d.Samples}
	}
	for _, total := range totals {
		step, more := found[total.Step], full[orchestrator.Status(total.Status)]
		step.Live, step.Parked = step.Live.plus(Count{total.N, more}), step.Parked.plus(Count{total.Parked, more && total.Parked > 0})
		found[total.Step] = step
	}
	steps := []StepTraffic{}
	for _, n := range g.Nodes {
		if step := found[n.ID]; step.Live.N > 0 || n.IsStep() && !n.Hidden && n.UndoOf == "" {
			step.Step, step.Title = n.ID, n.Title()
			steps = append(steps, step)
		}
	}
	return steps, nil
}

// Marks shows the traffic on the version's diagram: give them to diagram.SVG.
func (t *Traffic) Marks() map[string]orchestrator.Mark {
	marks := map[string]orchestrator.Mark{}
	for _, step := range t.Steps {
		mark := orchestrator.Mark{Count: step.Live.N}
		if step.Samples > 0 {
			mark.Note = "typically " + Span(step.Typical)
		}
		if step.Parked.N > 0 {
			mark.Note = step.Parked.String() + " parked"
		}
		marks[step.Step] = mark
	}
	return marks
}
