package orchestrator

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// Decided is how a decision was evaluated.
type Decided struct {
	// Key and Version are those of the decision that was asked.
	Key     string `json:"key"`
	Version int    `json:"version"`
	// Part is set if the rest is about a decision or knowledge model that it requires, and is that one's id.
	Part   string          `json:"part,omitempty"`
	Name   string          `json:"name"`
	Inputs []DecisionInput `json:"inputs,omitempty"`
	// Rules are the rows that matched, counted from 1.
	Rules []int `json:"rules,omitempty"`
	// Output is nil if the evaluation failed.
	Output json.RawMessage `json:"output,omitempty"`
}

// DecisionInput is a value that a decision read. One of more than 2 KiB is replaced by a note.
type DecisionInput struct {
	Label      string          `json:"label"`
	Expression string          `json:"expression"`
	Value      json.RawMessage `json:"value"`
}

// DecisionVersion is a deployed version of a decision.
type DecisionVersion struct {
	Key     string `json:"key"`
	Name    string `json:"name"`
	Version int    `json:"version"`
	// Tag is the file's version tag.
	Tag string `json:"tag,omitempty"`
	// Current says that evaluations use this version.
	Current bool `json:"current"`
	// DeployedAt is when it last became current.
	DeployedAt time.Time `json:"deployed_at"`
}

func (e *Engine) deployDecisions(ctx context.Context, file graph.File, by store.Deployer) ([]Deployment, error) {
	if err := e.store.CheckSchema(ctx); err != nil {
		return nil, err
	}
	versions, err := store.Replicate(ctx, e.store, func(tx *store.Tx) ([]int, error) {
		versions, err := tx.RegisterDecisions(file.Source, file.Decisions)
		for i := 0; i < len(versions) && err == nil; i++ {
			err = tx.RecordDeployment(by, store.VersionID{Process: file.Decisions[i].Key, Number: versions[i]}, true)
		}
		return versions, err
	}, func(tx *store.Tx) ([]int, error) {
		if by.Actor != "" {
			return nil, store.ErrDiffers // the audit trail must name them
		}
		return tx.DecisionsInForce(file.Decisions)
	})
	if err != nil {
		return nil, fmt.Errorf("deploy: %w", err)
	}
	deployments := make([]Deployment, len(versions))
	for i, version := range versions {
		deployments[i] = Deployment{Decision: file.Decisions[i].Key, Version: version}
	}
	return deployments, nil
}

// Decisions lists the current version of every deployed decision, by key.
func (e *Engine) Decisions(ctx context.Context) ([]DecisionVersion, error) {
	return decisionVersions(store.FromAny(ctx, e.store, pg.Read, (*store.Tx).CurrentDecisions))
}

// DecisionVersions lists the versions of one decision, the highest first.
func (e *Engine) DecisionVersions(ctx context.Context, key string) ([]DecisionVersion, error) {
	if err := text.CheckName("the decision's key", key); err != nil {
		return nil, err
	}
	return decisionVersions(store.FromAny(ctx, e.store, pg.Read, func(tx *store.Tx) ([]store.Decision, error) { return tx.DecisionVersions(key) }))
}

func decisionVersions(rows []store.Decision, err error) ([]DecisionVersion, error) {
	versions := make([]DecisionVersion, len(rows))
	for i, d := range rows {
		versions[i] = DecisionVersion{Key: d.Key, Name: d.Name, Version: d.Version, Tag: d.Tag, Current: d.Current, DeployedAt: d.DeployedAt.UTC()}
	}
	return versions, err
}

// DecisionSource returns the DMN file that last deployed a version of a
// decision, or for 0 the current one. If there is none, the error is [ErrNotFound].
func (e *Engine) DecisionSource(ctx context.Context, key string, version int) ([]byte, error) {
	if err := text.CheckName("the decision's key", key); err != nil {
		return nil, err
	}
	return store.FromAny(ctx, e.store, pg.Read, func(tx *store.Tx) ([]byte, error) {
		d, err := tx.Decision(key, max(-1, min(version, math.MaxInt32)), "")
		if err != nil {
			return nil, fmt.Errorf("decision %q: %w", key, err)
		}
		return tx.DecisionSource(d.File)
	})
}
