package studio

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Design is a flow or a table, as a list shows it.
type Design struct {
	ID
	Name string `json:"name"`
	// Revision rises with every change to the draft.
	Revision  int64     `json:"revision"`
	UpdatedBy string    `json:"updated_by"`
	UpdatedAt time.Time `json:"updated_at"`
	// Version is the one that was published last, or 0. Unpublished says that the draft differs from it.
	Version     int  `json:"version"`
	Unpublished bool `json:"unpublished"`
}

func (r row) design() Design {
	return Design{r.id(), cmp.Or(r.Summary.Name, r.Key), r.Revision, r.UpdatedBy, r.UpdatedAt.UTC(), r.Version, r.Differs}
}

// Draft is a design as the editor works on it. The JSON of Document and Review is the editor's own, and may change.
type Draft struct {
	Design
	// Imported marks one that was read from another tool's file, and Locked says why its shape cannot be changed.
	Imported bool            `json:"imported"`
	Locked   string          `json:"locked,omitempty"`
	Document json.RawMessage `json:"document"`
	Review   json.RawMessage `json:"review"`
}

// List returns the designs that the designer has the right to, flows first.
func (w *Workshop) List(ctx context.Context) ([]Design, error) {
	rows, err := store.InTx(ctx, w.studio.store, pg.Read, allRows)
	designs := []Design{}
	for _, r := range rows {
		if w.may(r.Process) {
			designs = append(designs, r.design())
		}
	}
	return designs, err
}

// load reads a design with one of its releases, or for 0 with its draft.
func (w *Workshop) load(ctx context.Context, id ID, number int) (r row, d *document, _ error) {
	type both struct {
		row
		*document
	}
	read, err := store.InTx(ctx, w.studio.store, pg.Read, func(tx *store.Tx) (b both, err error) {
		// The revision must be that of the document, though each statement sees the latest commit.
		for last := int64(-1); err == nil; last = b.Revision {
			if b.row, err = readRow(tx, id); err != nil || b.Revision == last {
				break
			}
			if err = w.check(b.Process); err == nil {
				b.document, err = readDocument(tx, id, number)
			}
		}
		return b, err
	})
	return read.row, read.document, err
}

// Open returns a draft with its faults.
func (w *Workshop) Open(ctx context.Context, id ID) (Draft, error) {
	r, d, err := w.load(ctx, id, 0)
	if err != nil {
		return Draft{}, err
	}
	return w.draft(ctx, r, d)
}

func (w *Workshop) draft(ctx context.Context, r row, d *document) (Draft, error) {
	review, err := w.review(ctx, r, d)
	draft := Draft{Design: r.design(), Imported: d.source != nil, Document: d.encode(), Review: encode(review)}
	if d.flow != nil {
		draft.Locked = d.flow.Locked
	}
	return draft, err
}

// Save stores a document, faults and all, in place of the draft at revision. If the
// draft has changed since, the error is orchestrator.ErrChanged, and says by whom.
func (w *Workshop) Save(ctx context.Context, id ID, revision int64, content json.RawMessage) (Draft, error) {
	if _, _, err := w.load(ctx, id, 0); err != nil {
		return Draft{}, err
	}
	d, err := decodeDocument(id, content)
	if err != nil {
		return Draft{}, err
	}
	r, err := w.replace(ctx, d, revision, true)
	if err != nil {
		return Draft{}, err
	}
	return w.draft(ctx, r, d)
}

// replace stores d as the draft. Storing what is there already succeeds at any revision, so it is safe to repeat.
func (w *Workshop) replace(ctx context.Context, d *document, revision int64, keepSource bool) (row, error) {
	return store.InTx(ctx, w.studio.store, pg.Idempotent, func(tx *store.Tx) (row, error) {
		r, err := w.lock(ctx, tx, d.id)
		if err != nil {
			return r, err
		}
		old, err := readDocument(tx, d.id, 0)
		if err != nil {
			return r, err
		}
		if keepSource {
			if d.source = old.source; d.flow != nil {
				d.flow.Locked = old.flow.Locked
			}
		}
		if bytes.Equal(d.encode(), old.encode()) && bytes.Equal(d.source, old.source) {
			return r, nil
		}
		if err := r.checkRevision(revision); err != nil {
			return r, err
		}
		if err := updateDraft(tx, d, w.designer); err != nil {
			return r, err
		}
		return readRow(tx, d.id)
	})
}

// lock is for all changes to a design. It lifts the caller's confinement, having checked it.
func (w *Workshop) lock(ctx context.Context, tx *store.Tx, id ID) (row, error) {
	r, err := readRow(tx, id)
	if err = cmp.Or(err, w.checkWrite(ctx, r.Process)); err != nil {
		return r, err
	}
	tx.Unconfine()
	return lockRow(tx, id)
}

// A changedError is orchestrator.ErrChanged in a designer's words.
type changedError struct{ by string }

func (e changedError) Error() string { return e.by + " has changed this draft in the meantime." }
func (changedError) Unwrap() error   { return orchestrator.ErrChanged }

func (r row) checkRevision(revision int64) error {
	if r.Revision != revision {
		return changedError{r.UpdatedBy}
	}
	return nil
}

// Template is something to start a flow from.
type Template struct{ Key, Name, Description string }

// Templates lists what [Workshop.NewFlow] takes.
func Templates() (templates []Template) {
	for _, t := range flow.Templates {
		templates = append(templates, Template{t.Key, t.Name, t.Description})
	}
	return templates
}

var (
	keyPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)
	notInKey   = regexp.MustCompile(`[^a-z0-9]+`)
)

// NewFlow makes a draft that is ready to publish, with its table if it has one. An empty
// key is made from the name. The template's approvers are the directory's groups of those names.
func (w *Workshop) NewFlow(ctx context.Context, template, name, key string) (ID, error) {
	at := slices.IndexFunc(flow.Templates, func(t flow.Template) bool { return t.Key == template })
	if at < 0 {
		return ID{}, text.Invalid("there is no template %q", text.Cut(template, 64))
	}
	cast, err := w.cast(ctx)
	if err != nil {
		return ID{}, err
	}
	name = cmp.Or(strings.TrimSpace(name), flow.Templates[at].Name)
	return w.create(ctx, "", key, slug(name, template), func(key string) []*document {
		f, table := flow.FromTemplate(template, key, cast)
		if f.Name = name; table == nil {
			return []*document{flowDocument(f)}
		}
		return []*document{flowDocument(f), gridDocument(table)}
	})
}

// NewTable makes the draft of an empty table. With the key of a flow, it is that flow's, and reads one of its fields.
func (w *Workshop) NewTable(ctx context.Context, name, flowKey string) (ID, error) {
	name = cmp.Or(strings.TrimSpace(name), "New table")
	input, base := flow.Value{Key: "amount", Label: "Amount", Type: flow.Number}, slug(name, "table")
	if flowKey != "" {
		_, owner, err := w.load(ctx, ID{Flow, flowKey}, 0)
		if err != nil {
			return ID{}, err
		}
		if fields := owner.flow.Values(new(flow.Offer)); len(fields) > 0 {
			input = fields[max(0, slices.IndexFunc(fields, func(v flow.Value) bool { return v.Type == flow.Money }))]
		}
		base = slug(flowKey+"-"+base, "table")
	}
	return w.create(ctx, flowKey, "", base, func(key string) []*document {
		return []*document{gridDocument(&flow.Grid{
			Key: key, Name: name, HitPolicy: "FIRST", Inputs: []flow.Value{input}, Outputs: []flow.Value{{Key: "approver", Label: "Approver", Type: flow.Someone}},
			Rows: []flow.GridRow{{Cells: []string{"", ""}}, {Cells: []string{"", ""}}},
		})}
	})
}

func slug(name, fallback string) string {
	key := notInKey.ReplaceAllString(strings.ToLower(name), "-")
	return cmp.Or(strings.TrimRight(strings.TrimLeft(key[:min(len(key), 40)], "-0123456789"), "-"), fallback)
}

// create stores the documents that build makes for a key: the one given, or else a free one like base.
func (w *Workshop) create(ctx context.Context, owner, given, base string, build func(key string) []*document) (ID, error) {
	if given = strings.TrimSpace(given); given != "" && !keyPattern.MatchString(given) {
		return ID{}, text.Invalid("the key must begin with a Latin letter, and have up to 64 letters, digits, - and _")
	}
	if owner == "" && !w.may(base) && len(w.rights) > 0 {
		if base = strings.Replace(w.rights[0], "*", base, 1); !keyPattern.MatchString(base) {
			base = "flow"
		}
	}
	return store.InTx(ctx, w.studio.store, pg.Write, func(tx *store.Tx) (ID, error) {
		tx.Unconfine()
		for n := 1; ; n++ {
			key := cmp.Or(given, strings.TrimSuffix(fmt.Sprint(base, "-", n), "-1"))
			documents, process := build(key), cmp.Or(owner, key)
			if err := w.checkWrite(ctx, process); err != nil {
				return ID{}, err
			}
			switch taken, err := w.anyTaken(tx, documents); {
			case err != nil:
				return ID{}, err
			case taken && given != "":
				return ID{}, text.Invalid("the key %q is taken; choose another", key)
			case !taken:
				return documents[0].id, w.insert(tx, documents, process)
			}
		}
	})
}

// anyTaken also counts what was deployed without the designer, which a new draft must not replace by accident.
func (w *Workshop) anyTaken(tx *store.Tx, documents []*document) (bool, error) {
	for _, d := range documents {
		drafted, err := pg.Value[bool](tx, `SELECT EXISTS (SELECT FROM {s}.process_design WHERE kind = $1 AND key = $2)`, d.id.Kind, d.id.Key)
		if drafted || err != nil || w.studio.isHandler(d.id) || sealed.Open(w.studio.engine).OwnVersion(d.id.Key) != nil {
			return true, err
		}
		if version, err := currentVersion(tx, d.id); version > 0 || err != nil {
			return true, err
		}
	}
	return false, nil
}

func (w *Workshop) insert(tx *store.Tx, documents []*document, process string) error {
	for _, d := range documents {
		if _, err := decodeDocument(d.id, d.encode()); err != nil { // what is stored must open again
			return err
		}
		if inserted, err := insertDraft(tx, d, process, w.designer); err != nil {
			return err
		} else if !inserted {
			return fmt.Errorf("%w: there is a %s %q already, which this would replace", orchestrator.ErrRefused, d.id.Kind, d.id.Key)
		}
	}
	return nil
}

// cast finds the groups that the templates name. Where there is none, a manager takes the part, or else the designer.
func (w *Workshop) cast(ctx context.Context) (flow.Cast, error) {
	directory, self := w.studio.config.Directory, flow.Person{Kind: flow.User, Value: w.designer}
	cast := flow.Cast{Manager: self, Finance: self, HR: self, Director: self, Currency: w.studio.config.Currency}
	if directory == nil {
		return cast, nil
	}
	cast.Manager = flow.Person{Kind: flow.Manager, Level: 1}
	for _, part := range []struct {
		player *flow.Person
		groups []string
	}{{&cast.Finance, []string{"finance", "accounting"}}, {&cast.HR, []string{"hr"}}, {&cast.Director, []string{"directors", "board"}}} {
		found, err := directory.Lookup(ctx, steps.Assignees{Groups: part.groups})
		if err != nil {
			return cast, fmt.Errorf("ask the directory: %w", err)
		}
		if *part.player = (flow.Person{Kind: flow.Manager, Level: 2}); len(found) > 0 {
			*part.player = flow.Person{Kind: flow.Group, Value: found[0].ID}
		}
	}
	return cast, nil
}

// Import makes a draft of a BPMN file, or of a DMN file with one table. If its
// key has a draft already, the error is orchestrator.ErrRefused unless replace is set.
func (w *Workshop) Import(ctx context.Context, file []byte, replace bool) (ID, error) {
	d, err := readFile(file)
	if err != nil {
		return ID{}, err
	}
	if _, err := decodeDocument(d.id, d.encode()); err != nil {
		return ID{}, err
	}
	if err := text.CheckName("the file's id", d.id.Key); err != nil {
		return ID{}, err
	}
	if r, _, err := w.load(ctx, d.id, 0); err == nil && replace {
		_, err = w.replace(ctx, d, r.Revision, false)
		return d.id, err
	}
	return d.id, store.Do(ctx, w.studio.store, pg.Write, func(tx *store.Tx) error {
		if err := w.checkWrite(ctx, d.id.Key); err != nil {
			return err
		}
		tx.Unconfine()
		return w.insert(tx, []*document{d}, d.id.Key)
	})
}

// File returns the BPMN or DMN file of a release, or for 0 of the draft.
func (w *Workshop) File(ctx context.Context, id ID, release int) ([]byte, error) {
	_, d, err := w.load(ctx, id, release)
	if err != nil {
		return nil, err
	}
	return d.file()
}

// Restore makes a release the draft, in place of the one at revision.
func (w *Workshop) Restore(ctx context.Context, id ID, release int, revision int64) error {
	_, d, err := w.load(ctx, id, release)
	if err == nil {
		_, err = w.replace(ctx, d, revision, false)
	}
	return err
}

// Delete removes a draft, at revision, that has never been published.
func (w *Workshop) Delete(ctx context.Context, id ID, revision int64) error {
	return store.Do(ctx, w.studio.store, pg.Write, func(tx *store.Tx) error {
		r, err := w.lock(ctx, tx, id)
		if err = cmp.Or(err, r.checkRevision(revision)); err != nil {
			return err
		}
		if r.Number > 0 {
			return fmt.Errorf("%w: it has been published, so its history is kept", orchestrator.ErrRefused)
		}
		_, err = tx.Exec(`DELETE FROM {s}.process_design WHERE kind = $1 AND key = $2`, id.Kind, id.Key)
		return err
	})
}

// Paste reads cells as a spreadsheet copies them, for a table. If they have a row
// of the table's headings, headed is set, and the rows below it come in the table's order.
func (w *Workshop) Paste(ctx context.Context, key, copied string) (rows [][]string, headed bool, _ error) {
	_, d, err := w.load(ctx, ID{Table, key}, 0)
	if err != nil {
		return nil, false, err
	}
	if len(copied) > flow.MaxBytes {
		return nil, false, text.Invalid("that is more than %d MiB of cells", flow.MaxBytes>>20)
	}
	if rows, headed = d.grid.Paste(copied); len(rows) > flow.MaxGridRows {
		return nil, false, text.Invalid("that is %d rows, and a table has at most %d", len(rows), flow.MaxGridRows)
	}
	return append([][]string{}, rows...), headed, nil
}
