package dmn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/steptable/steptable/internal/file/feel"
	"github.com/steptable/steptable/internal/handler"
)

// maxCachedBytes bounds the sources whose models are kept. Each file counts as at least a thousandth of it.
const maxCachedBytes = 32 << 20

// cache holds models by the digest of their source, so engines and schemas can share it.
var cache struct {
	sync.Mutex
	models map[string]cached
	bytes  int
}

type cached struct {
	model func() *Model
	bytes int
}

func modelOf(decisions handler.Decisions, file string) (*Model, error) {
	cache.Lock()
	entry, ok := cache.models[file]
	cache.Unlock()
	if ok {
		return entry.model(), nil
	}
	source, err := decisions.DecisionSource(file)
	if err != nil {
		return nil, err
	}
	cache.Lock()
	if entry, ok = cache.models[file]; !ok {
		entry = cached{sync.OnceValue(func() *Model { return Load(source) }), max(len(source), maxCachedBytes/1000)}
		for other, old := range cache.models {
			if cache.bytes+entry.bytes > maxCachedBytes {
				delete(cache.models, other)
				cache.bytes -= old.bytes
			}
		}
		if cache.models == nil {
			cache.models = map[string]cached{}
		}
		cache.models[file], cache.bytes = entry, cache.bytes+entry.bytes
	}
	cache.Unlock()
	return entry.model(), nil
}

// facts is what the history stores, and orchestrator.Decided reads: never rename a tag.
type facts struct {
	Key     string `json:"key"`
	Version int    `json:"version"`
	// Part is set for a required decision or a knowledge model.
	Part   string          `json:"part,omitempty"`
	Name   string          `json:"name"`
	Inputs []Input         `json:"inputs,omitempty"`
	Rules  []int           `json:"rules,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
}

// Decide evaluates a deployed decision for the attempt that ctx belongs to, and
// records it in the history. mapping is as for Result.Mapped.
func Decide(ctx context.Context, ref handler.DecisionRef, mapping string, variables feel.Context) (feel.Value, Result, error) {
	decisions := handler.DecisionsFrom(ctx)
	if decisions == nil {
		return nil, Result{}, errors.New("a deployed decision can only be evaluated with the context of a step; elsewhere use decisions.Parse")
	}
	version, file, err := decisions.FindDecision(ref)
	if err != nil {
		return nil, Result{}, err
	}
	m, err := modelOf(decisions, file)
	if err != nil {
		return nil, Result{}, err
	}
	d, which := m.Find(ref.Key), fmt.Sprintf("%q, version %d", ref.Key, version)
	if d == nil || len(m.Faults) > 0 {
		return nil, Result{}, fmt.Errorf("the decision %s needs a newer release than this replica has", which)
	}
	result, err := m.Evaluate(d, variables, decisions.DecisionTime())
	for _, step := range result.Steps {
		f, summary := facts{Key: ref.Key, Version: version, Name: step.Name, Inputs: step.Inputs, Rules: step.Rules, Output: step.Output}, which
		if step.Key != ref.Key {
			f.Part, summary = step.Key, fmt.Sprintf("%q for %s", step.Key, which)
		}
		if step.Table {
			summary += ": " + ruleList(step.Rules) + " matched"
		}
		encoded, _ := json.Marshal(f) // its raw parts were encoded just now
		decisions.RecordDecision(summary, encoded)
	}
	var value feel.Value
	if err == nil {
		value, err = result.Mapped(mapping)
	}
	if err != nil {
		return nil, result, &handler.Parked{Err: fmt.Errorf("the decision %s: %w; deploy corrected rules or edit the payload, and retry", which, err)}
	}
	return value, result, nil
}
