package flows

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/studio"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// Requester is one employee's view of the studio.
type Requester struct {
	studio *Studio
	person tasks.Person
}

// As returns the view of a person whom your service has identified. To confine it, use orchestrator.Confine.
func (s *Studio) As(person tasks.Person) *Requester {
	return &Requester{s, tasks.Person{ID: person.ID, Groups: slices.Clone(person.Groups)}}
}

// Form is a published flow that takes requests.
type Form struct {
	Process, Name, Description string
	// Schema is the JSON Schema of the answers. [Requester.Forms] leaves it out.
	Schema json.RawMessage
	prefix string
}

func (q *Requester) mayStart(r studio.Published) bool {
	return r.Prefix != "" && (len(r.Starters) == 0 || slices.ContainsFunc(r.Starters, func(p flow.Person) bool {
		return p.Kind == flow.User && p.Value == q.person.ID || p.Kind == flow.Group && slices.Contains(q.person.Groups, p.Value)
	}))
}

func formOf(r studio.Published) Form {
	return Form{Process: r.Key, Name: r.Name, Description: r.Description, prefix: r.Prefix}
}

// Forms lists the flows that the person may start, by name.
func (q *Requester) Forms(ctx context.Context) (forms []Form, _ error) {
	rows, err := store.InTx(ctx, q.studio.store, pg.Read, studio.PublishedFlows)
	for _, r := range rows {
		if q.mayStart(r) {
			forms = append(forms, formOf(r))
		}
	}
	slices.SortStableFunc(forms, func(a, b Form) int { return cmp.Compare(a.Name, b.Name) })
	return forms, err
}

// Form returns a flow that the person may start, with the form of its current version.
func (q *Requester) Form(ctx context.Context, process string) (Form, error) {
	return store.InTx(ctx, q.studio.store, pg.Read, func(tx *store.Tx) (Form, error) { return q.form(tx, process) })
}

func (q *Requester) form(tx *store.Tx, process string) (Form, error) {
	r, err := studio.PublishedFlow(tx, process)
	if err != nil {
		return Form{}, err
	}
	if !q.mayStart(r) {
		return Form{}, fmt.Errorf("%w: you cannot file a request of this kind", tenant.ErrNotAllowed)
	}
	version, err := tx.Current(process)
	if err != nil {
		return Form{}, err
	}
	form, request := formOf(r), version.Graph.ReworkTask()
	if request == nil {
		return Form{}, fmt.Errorf("%w: the version of %q that is in force has no request form", orchestrator.ErrRefused, process)
	}
	form.Schema = slices.Clone(request.Work.Form)
	return form, nil
}

const firstNumber = 1001

// Submit starts a request and returns its instance's id. Its business key is the flow's prefix and the next number.
// token is yours to make up for each form: submitting with the same one again returns the first request.
// Answers that do not fit give a *tasks.FormError. Store their files first, with tasks.Desk.UploadAhead.
func (q *Requester) Submit(ctx context.Context, process, token string, answers json.RawMessage) (id string, _ error) {
	if err := cmp.Or(text.CheckName("the person's ID", q.person.ID), text.CheckName("the form's token", token)); err != nil {
		return "", err
	}
	return store.InTx(ctx, q.studio.store, pg.Idempotent, func(tx *store.Tx) (string, error) {
		// The lock makes a second click wait for the first, and so find its request.
		if err := tx.Lock(tx.Store.Schema + " request " + q.person.ID + token); err != nil {
			return "", err
		}
		id, err := pg.Value[string](tx, `SELECT instance_id FROM {s}.process_request WHERE requester = $1 AND token = $2`, q.person.ID, token)
		if !errors.Is(err, pg.ErrNotFound) {
			return id, err
		}
		if id, err = q.start(ctx, tx, process, answers); err != nil {
			return "", err
		}
		defer tx.Unconfine()()
		_, err = tx.Exec(`INSERT INTO {s}.process_request (instance_id, requester, token) VALUES ($1, $2, $3)`, id, q.person.ID, token)
		return id, err
	})
}

func (q *Requester) start(ctx context.Context, tx *store.Tx, process string, answers json.RawMessage) (string, error) {
	// Publishing waits, so that the form and the instance are of one version.
	if err := studio.HoldFlow(tx, process); err != nil {
		return "", err
	}
	form, err := q.form(tx, process)
	if err != nil {
		return "", err
	}
	desk := tasks.For(q.studio.engine, q.person).WithTx(tx.AsHost())
	answers, uploads, err := desk.CheckAhead(ctx, form.Schema, answers)
	if err != nil {
		return "", err
	}
	// A field that was left empty is null, which tables and conditions can test.
	variables, given := map[string]json.RawMessage{}, gjson.ParseBytes(answers).Map()
	for key := range gjson.GetBytes(form.Schema, "properties").Map() {
		variables[key] = json.RawMessage(cmp.Or(given[key].Raw, "null"))
	}
	if variables[flow.Requester], err = json.Marshal(q.person.ID); err != nil {
		return "", err
	}
	instances := orchestrator.Open[map[string]json.RawMessage](q.studio.engine, process).WithTx(tx.AsHost())
	for {
		number, err := nextNumber(tx, tenant.Key(tenant.Default(ctx, ""), form.prefix))
		if err != nil {
			return "", err
		}
		// The service may have used the key itself.
		if started, err := instances.Start(ctx, fmt.Sprint(form.prefix, "-", number), variables); err != nil {
			return "", err
		} else if started.Created {
			return started.ID, desk.Attach(ctx, started.ID, uploads...)
		}
	}
}

func nextNumber(tx *store.Tx, prefix string) (int64, error) {
	defer tx.Unconfine()()
	return pg.Value[int64](tx, `
		INSERT INTO {s}.process_request_number AS n (prefix, last) VALUES ($1, $2)
		ON CONFLICT (prefix) DO UPDATE SET last = n.last + 1 RETURNING last`, prefix, firstNumber)
}

// Request is one that a person has filed. It goes when retention deletes its instance.
type Request struct {
	// Instance has, as its payload, only the answers to the request's form.
	orchestrator.Instance
	// Name is the flow's, and Schema its form.
	Name   string
	Schema json.RawMessage
	// WithdrawnBy is whoever cancelled it, if somebody has.
	WithdrawnBy string
	// Tasks are those so far, oldest first.
	Tasks []tasks.Task
}

const pageSize = 20

// Requests lists up to 20 of the person's requests, the newest first. after is "", or the
// next of the page before. next is empty on the last page.
func (q *Requester) Requests(ctx context.Context, after string) (requests []Request, next string, _ error) {
	if err := cmp.Or(text.CheckName("the person's ID", q.person.ID), checkID(cmp.Or(after, store.FirstID))); err != nil {
		return nil, "", err
	}
	ids, err := store.InTx(ctx, q.studio.store, pg.Read, func(tx *store.Tx) ([]string, error) {
		return pg.Column[string](tx, `
			SELECT instance_id FROM {s}.process_request WHERE requester = $1 AND instance_id < $2 ORDER BY instance_id DESC LIMIT $3`,
			q.person.ID, cmp.Or(after, "ffffffff-ffff-ffff-ffff-ffffffffffff"), pageSize+1)
	})
	if len(ids) > pageSize {
		ids, next = ids[:pageSize], ids[pageSize-1]
	}
	for _, id := range ids {
		if request, err := q.read(ctx, id); err == nil {
			requests = append(requests, request)
		} else if !errors.Is(err, pg.ErrNotFound) {
			return nil, "", err
		}
	}
	return requests, next, err
}

func checkID(id string) error {
	if len(id) != len(store.FirstID) || uuid.Validate(id) != nil {
		return fmt.Errorf("request %q: %w", text.Cut(id, 64), pg.ErrNotFound)
	}
	return nil
}

// Request returns one of the person's requests. Anybody else's gives orchestrator.ErrNotFound.
func (q *Requester) Request(ctx context.Context, id string) (Request, error) {
	if err := cmp.Or(text.CheckName("the person's ID", q.person.ID), checkID(id)); err != nil {
		return Request{}, err
	}
	if _, err := store.InTx(ctx, q.studio.store, pg.Read, func(tx *store.Tx) (string, error) {
		return pg.Value[string](tx, `SELECT instance_id FROM {s}.process_request WHERE instance_id = $1 AND requester = $2`, id, q.person.ID)
	}); err != nil {
		return Request{}, fmt.Errorf("request %s: %w", id, err)
	}
	return q.read(ctx, id)
}

func (q *Requester) read(ctx context.Context, id string) (r Request, err error) {
	if r.Instance, err = q.studio.engine.Get(ctx, id); err != nil {
		return r, err
	}
	version, err := store.InTx(ctx, q.studio.store, pg.Read, func(tx *store.Tx) (*store.Version, error) {
		return tx.Version(store.VersionID{Process: r.Process, Number: r.ProcessVersion})
	})
	if err != nil {
		return r, err
	}
	if request := version.Graph.ReworkTask(); request != nil {
		r.Schema = slices.Clone(request.Work.Form)
	}
	answers, all := map[string]json.RawMessage{}, gjson.ParseBytes(r.Payload).Map()
	for key := range gjson.GetBytes(r.Schema, "properties").Map() {
		answers[key] = json.RawMessage(cmp.Or(all[key].Raw, "null"))
	}
	r.Name, r.LastError = cmp.Or(version.Graph.Title, r.Process), ""
	if r.Payload, err = json.Marshal(answers); err != nil {
		return r, err
	}
	if r.Status == orchestrator.StatusCancelled {
		for entry, err := range q.studio.engine.History(ctx, id) {
			if err != nil {
				return r, err
			} else if entry.Outcome == machine.LogCancel {
				r.WithdrawnBy = entry.Actor
			}
		}
	}
	r.Tasks, err = q.overseer().OfInstance(ctx, id)
	return r, err
}

// overseer reads the tasks of the person's own request, which they have no part in.
func (q *Requester) overseer() *tasks.Desk {
	return tasks.For(q.studio.engine, tasks.Person{ID: q.person.ID, Groups: q.person.Groups, Supervisor: true})
}

// Reasons returns why the person's request has been rejected or sent back, oldest first.
func (q *Requester) Reasons(ctx context.Context, id string) ([]tasks.Event, error) {
	r, err := q.Request(ctx, id)
	if err != nil || len(r.Tasks) == 0 {
		return nil, err
	}
	thread, err := q.overseer().Thread(ctx, r.Tasks[0].ID)
	return slices.DeleteFunc(thread.Events, func(e tasks.Event) bool { return e.Kind != tasks.EventRejected && e.Kind != tasks.EventReturned }), err
}

// File returns a file from the form of one of the person's requests.
func (q *Requester) File(ctx context.Context, id, fileID string) (tasks.Content, error) {
	r, err := q.Request(ctx, id)
	if err != nil {
		return tasks.Content{}, err
	}
	// Only a file field counts: anybody can type an id into a text.
	for key, field := range gjson.GetBytes(r.Schema, "properties").Map() {
		if field.Get("format").Str == "file" && gjson.ParseBytes(r.Payload).Map()[key].Get("id").Str == fileID {
			return tasks.ReadFile(ctx, q.studio.engine, steps.File{ID: fileID})
		}
	}
	return tasks.Content{}, fmt.Errorf("file %q: %w", text.Cut(fileID, 64), pg.ErrNotFound)
}

// Withdraw cancels one of the person's requests, and undoes its steps. If it has
// ended, or passed a step that cannot be undone, the error is orchestrator.ErrRefused.
func (q *Requester) Withdraw(ctx context.Context, id, reason string) error {
	r, err := q.Request(ctx, id)
	if err != nil {
		return err
	}
	by := machine.By{Actor: q.person.ID, Reason: text.Clean(strings.TrimSuffix("withdrawn by the requester: "+strings.TrimSpace(reason), ": "))}
	past, err := store.InTx(ctx, q.studio.store, pg.Idempotent, func(tx *store.Tx) (*machine.PastNoReturn, error) {
		instance, err := tx.Load(r.ID)
		if err != nil {
			return nil, err
		}
		if instance.Status.Final() && instance.Status != machine.StatusCancelled {
			return nil, store.ErrFinished
		} else if instance.Status.Final() { // its key may have run again since
			return nil, nil
		}
		return tx.TryCancel(instance.Process, instance.Key, by)
	})
	if errors.Is(err, store.ErrFinished) {
		return fmt.Errorf("%w: the request has ended, so it cannot be withdrawn", orchestrator.ErrRefused)
	} else if err == nil && past != nil {
		return fmt.Errorf("%w: the request has passed a step that cannot be undone, so it cannot be withdrawn", orchestrator.ErrRefused)
	}
	return err
}
