//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/dev/chaos/audit"
)

const module = "github.com/steptable/steptable"

// mutant is the engine without one of its safeguards.
type mutant struct {
	name string
	// caughtBy are the rules of which one must break. A run that merely stalls proves nothing.
	caughtBy []audit.Rule
	edits    []edit
}

type edit struct{ file, old, new string }

var mutants = []mutant{
	{name: "fence", caughtBy: []audit.Rule{audit.TxOnce, audit.Money, audit.Signals, audit.History, audit.Outcome}, edits: []edit{
		{"internal/store/write.go", "c.version = w.version", "true"},
		{"internal/store/write.go", "= w.lease", "IS NOT NULL"},
		{"internal/worker/commit.go", "l.Lease != lease", "false"},
		// The log's key would stop a stale write too.
		{"internal/store/write.go", "RETURNING instance_id, seq", "ON CONFLICT DO NOTHING RETURNING instance_id, seq"},
	}},
	{name: "undo-order", caughtBy: []audit.Rule{audit.UndoOrder}, edits: []edit{
		{"internal/machine/undo.go", "next < 0 || done.Unknown || !m.Undo[next].Unknown", "next < 0"},
	}},
	{name: "signal-dedup", caughtBy: []audit.Rule{audit.Signals}, edits: []edit{
		{"migrations/sql/00001_engine.sql", "CREATE UNIQUE INDEX process_inbox_once", "CREATE INDEX process_inbox_once"},
		{"internal/store/signal_group.go", "ON CONFLICT (business_key, process, signal, message_id) WHERE kind = 'signal' DO NOTHING", ""},
	}},
	{name: "idempotency-key", caughtBy: []audit.Rule{audit.Money}, edits: []edit{
		{"internal/worker/attempt.go", "machine.Keys(i.ID, a.Run,", "machine.Keys(i.ID, a.Run+1000*a.Token.Failures,"},
	}},
}

func mutantNames() string {
	var names []string
	for _, m := range mutants {
		names = append(names, m.name)
	}
	return strings.Join(names, ", ")
}

func tryMutants(ctx context.Context, o options, name string) error {
	chosen := slices.DeleteFunc(slices.Clone(mutants), func(m mutant) bool { return name != "all" && name != m.name })
	if len(chosen) == 0 {
		return fmt.Errorf("-remove takes all, or one of %s", mutantNames())
	}
	for _, m := range chosen {
		fmt.Printf("== without the %s\n", m.name)
		findings, err := runOnce(ctx, o, m.edits)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(m.caughtBy, func(rule audit.Rule) bool { return len(findings[rule]) > 0 }) {
			return fmt.Errorf("the audit missed the removal of the %s: none of %v broke", m.name, m.caughtBy)
		}
		fmt.Printf("== caught the removal of the %s\n", m.name)
	}
	return nil
}

// buildWorker compiles the worker into dir, over edited copies of the sources.
func buildWorker(ctx context.Context, dir string, edits []edit) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("run this in a checkout of steptable: %w", err)
	}
	sources, err := mutate(strings.TrimSpace(string(root)), edits)
	if err != nil {
		return "", err
	}
	copies := map[string]string{}
	for path, source := range sources {
		copies[path] = filepath.Join(dir, fmt.Sprintf("%d.go", len(copies)))
		if err := os.WriteFile(copies[path], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "worker")
	list, err := json.Marshal(struct{ Replace map[string]string }{copies})
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(overlay, list, 0o600); err != nil {
		return "", err
	}
	if out, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-overlay", overlay, "-o", binary, module+"/internal/dev/chaos/worker").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the worker: %w\n%s", err, out)
	}
	return binary, nil
}

// mutate returns the edited sources by path.
func mutate(root string, edits []edit) (map[string]string, error) {
	sources := map[string]string{}
	for _, e := range edits {
		path := filepath.Join(root, e.file)
		if _, read := sources[path]; !read {
			source, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			sources[path] = string(source)
		}
		if n := strings.Count(sources[path], e.old); n != 1 {
			return nil, fmt.Errorf("%s has %q %d times, not once; update internal/dev/chaos/mutant.go", e.file, e.old, n)
		}
		sources[path] = strings.Replace(sources[path], e.old, e.new, 1)
	}
	// The store's hottest statements are also in a generated migration.
	generated, _ := filepath.Glob(filepath.Join(root, "migrations/sql/*_routines.sql")) // the pattern is sound
	for _, path := range generated {
		source, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		sources[path] = string(source)
		for _, e := range edits {
			sources[path] = strings.ReplaceAll(sources[path], e.old, e.new)
		}
	}
	return sources, nil
}
