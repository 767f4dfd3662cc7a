package studio

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/schedule"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
)

// Change is one difference between two versions, in words.
type Change struct {
	// Subject is the card, field or row. What is the setting that differs, or "added", "removed" or "moved".
	Subject string `json:"subject"`
	What    string `json:"what"`
	Before  string `json:"before,omitempty"`
	After   string `json:"after,omitempty"`
}

// Release is the record of one publication.
type Release struct {
	// Number counts them. Version is that of the process or decision, and comes back with a rollback.
	Number   int       `json:"number"`
	Version  int       `json:"version"`
	Rollback bool      `json:"rollback,omitempty"`
	By       string    `json:"by"`
	At       time.Time `json:"at"`
	Note     string    `json:"note,omitempty"`
	Changes  []Change  `json:"changes"`
}

// Preview is what publishing a draft would do.
type Preview struct {
	Design
	Changes []Change
	// Faults keep it from being published.
	Faults, Warnings []string
	// Tables are the names of a flow's tables that have never been published, and go with it.
	Tables []string
}

// A plan is a document that has been checked, and is ready to deploy unless it has faults.
type plan struct {
	row      row
	document *document
	review   *review
	changes  []Change
}

// plans checks a release, or for 0 the draft. The tables that must go with it come first.
func (w *Workshop) plans(ctx context.Context, id ID, number int) ([]plan, error) {
	var p plan
	var err error
	if p.row, p.document, err = w.load(ctx, id, number); err != nil {
		return nil, err
	}
	if p.review, err = w.review(ctx, p.row, p.document); err != nil {
		return nil, err
	}
	var latest *document
	if p.row.Number > 0 {
		if _, latest, err = w.load(ctx, id, p.row.Number); err != nil {
			return nil, err
		}
	}
	p.changes = p.document.changesSince(latest)
	var plans []plan
	for _, table := range p.review.Offer.Tables { // in the order of their keys, so that two publishers lock alike
		if table.Draft && slices.Contains(p.document.summary().Tables, table.Key) {
			own, err := w.plans(ctx, ID{Table, table.Key}, 0)
			if plans = append(plans, own...); err != nil {
				return nil, err
			}
		}
	}
	return append(plans, p), nil
}

func previewOf(plans []plan) Preview {
	own := plans[len(plans)-1]
	preview := Preview{Design: own.row.design(), Changes: own.changes}
	for _, p := range plans {
		if p.row.id() != own.row.id() {
			preview.Tables = append(preview.Tables, p.row.design().Name)
		}
		for _, f := range p.review.Findings {
			message := p.placeOf(f, p.row.id() != own.row.id()) + f.Message
			if f.Warning {
				preview.Warnings = append(preview.Warnings, message)
			} else {
				preview.Faults = append(preview.Faults, message)
			}
		}
	}
	return preview
}

func (p plan) placeOf(f flow.Finding, named bool) (place string) {
	if named {
		place = "The table “" + p.row.design().Name + "”: "
	}
	if len(f.Rows) == 1 && f.Column > 0 {
		return fmt.Sprintf("%sRow %d: ", place, f.Rows[0])
	}
	if p.document.flow != nil {
		for c := range p.document.flow.All() {
			if c.ID == f.At || slices.ContainsFunc(c.Branches, func(b *flow.Branch) bool { return b.ID == f.At }) {
				return "“" + c.Title() + "”: "
			}
		}
	}
	return place
}

// Preview says what [Workshop.Publish] would do now.
func (w *Workshop) Preview(ctx context.Context, id ID) (Preview, error) {
	plans, err := w.plans(ctx, id, 0)
	if err != nil {
		return Preview{}, err
	}
	return previewOf(plans), nil
}

// Publish deploys the draft at revision, and records who did so and what changed, in one transaction.
// Running requests stay on their version of a flow, and use a table's new version from their next look at it.
// A draft with faults gives orchestrator.ErrInvalidDefinition. Publishing what is in force does nothing.
func (w *Workshop) Publish(ctx context.Context, id ID, revision int64, note string) (version int, _ error) {
	plans, err := w.plans(ctx, id, 0)
	if err != nil {
		return 0, err
	}
	if err := plans[len(plans)-1].row.checkRevision(revision); err != nil {
		return 0, err
	}
	return w.deploy(ctx, plans, Release{By: w.designer, Note: note})
}

// RollBack puts an earlier release in force again, under its old version. The draft stays as it is.
func (w *Workshop) RollBack(ctx context.Context, id ID, release int, note string) (version int, _ error) {
	plans, err := w.plans(ctx, id, cmp.Or(release, -1))
	if err != nil {
		return 0, err
	}
	return w.deploy(ctx, plans, Release{By: w.designer, Note: note, Rollback: true})
}

// Releases returns a design with its latest 200 releases, the newest first.
func (w *Workshop) Releases(ctx context.Context, id ID) (Design, []Release, error) {
	r, _, err := w.load(ctx, id, 0)
	if err != nil {
		return Design{}, nil, err
	}
	releases, err := store.InTx(ctx, w.studio.store, pg.Read, func(tx *store.Tx) ([]Release, error) { return readReleases(tx, id) })
	return r.design(), releases, err
}

const maxNote = 2000

func (w *Workshop) deploy(ctx context.Context, plans []plan, release Release) (int, error) {
	if release.Note = strings.TrimSpace(release.Note); len(release.Note) > maxNote || text.Clean(release.Note) != release.Note {
		return 0, text.Invalid("the note must be plain text of at most %d bytes", maxNote)
	}
	if faults := previewOf(plans).Faults; len(faults) > 0 {
		return 0, fmt.Errorf("%w: %s", orchestrator.ErrInvalidDefinition, strings.Join(faults[:min(5, len(faults))], " "))
	}
	version, err := store.InTx(ctx, w.studio.store, pg.Idempotent, func(tx *store.Tx) (version int, err error) {
		for _, p := range plans {
			if version, err = w.install(ctx, tx, p, release); err != nil {
				break
			}
		}
		return version, err
	})
	if err != nil {
		return 0, err
	}
	sealed.Open(w.studio.engine).RefreshCatalog()
	return version, nil
}

func (w *Workshop) install(ctx context.Context, tx *store.Tx, p plan, release Release) (int, error) {
	r, err := w.lock(ctx, tx, p.row.id())
	if err != nil {
		return 0, err
	}
	if r.Number > 0 {
		latest, err := readDocument(tx, r.id(), r.Number)
		if err != nil {
			return 0, err
		}
		current, err := currentVersion(tx, r.id())
		if err != nil || current == r.Version && bytes.Equal(latest.encode(), p.document.encode()) && bytes.Equal(latest.source, p.document.source) {
			return r.Version, err
		}
	}
	if r.Number != p.row.Number {
		return 0, fmt.Errorf("%w: somebody has just published %q; look at it again", orchestrator.ErrChanged, r.Key)
	}
	loaded := sealed.Open(p.review.loaded)
	if r.Kind == Table {
		versions, err := tx.RegisterDecisions(loaded.Source, loaded.Decisions)
		if err != nil {
			return 0, err
		}
		release.Version = versions[0]
	}
	for _, g := range loaded.All() {
		version, err := tx.Register(g)
		if err == nil {
			err = schedule.SetTimerStarts(tx, g)
		}
		if err != nil {
			return 0, fmt.Errorf("process %q: %w", g.Process, err)
		}
		if g.Process == r.Key {
			release.Version = version.Number
		}
	}
	by := store.Deployer{Request: store.NewID(), Actor: w.designer}
	if err := tx.RecordDeployment(by, store.VersionID{Process: r.Key, Number: release.Version}, r.Kind == Table); err != nil {
		return 0, err
	}
	release.Changes = p.changes
	return release.Version, insertRelease(tx, r, p.document, p.review.file, release)
}
