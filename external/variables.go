package external

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// instanceID reads the path's instance. Java's client names it by a task's executionId.
func instanceID(r *http.Request) (string, error) {
	id := r.PathValue("id")
	if work, err := task.ParseID(id); err == nil {
		return work.InstanceID, nil
	}
	if len(id) != 36 || uuid.Validate(id) != nil {
		return "", fmt.Errorf("process instance %q: %w", text.Cut(id, 64), pg.ErrNotFound)
	}
	return id, nil
}

func (a Account) checkInstance(tx *store.Tx, id, process string) error {
	if a.mayUse(process) {
		return nil
	}
	works, err := task.WorksOn(tx, a.Name, id)
	if err == nil && !works {
		return refusal(http.StatusForbidden, "AuthorizationException", "the account %q has no work of instance %s in hand, and may not use its process", a.Name, id)
	}
	return err
}

// snapshot is an instance with its variables.
type snapshot struct {
	store.Record
	fields camunda.Fields
	types  camunda.Types
}

func readSnapshot(tx *store.Tx, id string) (s snapshot, err error) {
	if s.Record, err = tx.Record(id); err != nil {
		return s, err
	}
	_ = json.Unmarshal(s.Payload, &s.fields) // a payload that is no object has no variables
	types, err := task.RememberedTypes(tx, id)
	s.types = types[id]
	return s, err
}

func (s snapshot) instance() *camunda.Instance {
	return &camunda.Instance{
		ID: s.ID, DefinitionID: fmt.Sprintf("%s:%d", s.Process, s.Version), DefinitionKey: s.Process, BusinessKey: tenant.Plain(s.Key), TenantID: orNull(tenant.Of(s.Key)),
		Ended: s.Status.Final(), Suspended: s.Status == machine.StatusPaused, Links: []struct{}{},
	}
}

func (h *Handler) read(r *http.Request, account Account) (snapshot, error) {
	id, err := instanceID(r)
	if err != nil {
		return snapshot{}, err
	}
	return store.InTx(r.Context(), h.worker.Store.ForID(id), pg.ReadByIndex, func(tx *store.Tx) (snapshot, error) {
		s, err := readSnapshot(tx, id)
		if err != nil {
			return s, err
		}
		return s, account.checkInstance(tx, id, s.Process)
	})
}

// getInstance answers 404 after the end, which is how Camunda's callers learn of it.
func (h *Handler) getInstance(w http.ResponseWriter, r *http.Request, account Account) error {
	s, err := h.read(r, account)
	if err != nil {
		return err
	}
	if s.Status.Final() {
		return fmt.Errorf("%w as %s", store.ErrFinished, s.Status)
	}
	reply(w, http.StatusOK, s.instance())
	return nil
}

func (h *Handler) getVariables(w http.ResponseWriter, r *http.Request, account Account) error {
	s, err := h.read(r, account)
	if err == nil {
		reply(w, http.StatusOK, camunda.Typed(s.fields, s.types, r.URL.Query().Get("deserializeValues") != "false"))
	}
	return err
}

// readVariable returns the path's variable, typed and as it is stored.
func (h *Handler) readVariable(r *http.Request, account Account) (camunda.Variable, json.RawMessage, error) {
	s, err := h.read(r, account)
	name := r.PathValue("name")
	if err == nil && s.fields[name] == nil {
		err = fmt.Errorf("variable %q: %w", text.Cut(name, 100), pg.ErrNotFound)
	}
	if err != nil {
		return camunda.Variable{}, nil, err
	}
	return camunda.Typed(camunda.Fields{name: s.fields[name]}, s.types, r.URL.Query().Get("deserializeValue") != "false")[name], s.fields[name], nil
}

func (h *Handler) getVariable(w http.ResponseWriter, r *http.Request, account Account) error {
	v, _, err := h.readVariable(r, account)
	if err == nil {
		reply(w, http.StatusOK, v)
	}
	return err
}

func (h *Handler) getData(w http.ResponseWriter, r *http.Request, account Account) error {
	v, stored, err := h.readVariable(r, account)
	if err != nil {
		return err
	}
	var data []byte
	if v.Type != "File" && v.Type != "Bytes" || json.Unmarshal(stored, &data) != nil {
		return text.Invalid("the variable is of type %s; only File and Bytes have data", v.Type)
	}
	// Never the file's own type, under which a browser might run it.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(data) // a caller that has gone can ask again
	return nil
}

func (h *Handler) modifyVariables(w http.ResponseWriter, r *http.Request, account Account) error {
	change, err := readBody[camunda.Modification](w, r, h.worker.Store.MaxPayload)
	if err != nil {
		return err
	}
	return h.modify(w, r, account, change)
}

func (h *Handler) putVariable(w http.ResponseWriter, r *http.Request, account Account) error {
	v, err := readBody[camunda.Variable](w, r, h.worker.Store.MaxPayload)
	if err != nil {
		return err
	}
	return h.modify(w, r, account, camunda.Modification{Modifications: camunda.Variables{r.PathValue("name"): v}})
}

func (h *Handler) deleteVariable(w http.ResponseWriter, r *http.Request, account Account) error {
	return h.modify(w, r, account, camunda.Modification{Deletions: []string{r.PathValue("name")}})
}

func (h *Handler) modify(w http.ResponseWriter, r *http.Request, account Account, change camunda.Modification) error {
	id, err := instanceID(r)
	if err != nil {
		return err
	}
	maps.DeleteFunc(change.Modifications, func(_ string, v camunda.Variable) bool { return v.ValueInfo.Transient })
	fields, err := encode(change.Modifications, h.worker.Store.MaxPayload)
	if err != nil {
		return err
	}
	_, err = store.Change(r.Context(), h.worker.Store.ForID(id), id, func(l *store.Locked) (*store.Write, error) {
		if err := account.checkInstance(l.Tx, id, l.Process); err != nil {
			return nil, err
		}
		if l.Status.Final() {
			return nil, fmt.Errorf("%w as %s", store.ErrFinished, l.Status)
		}
		if err := cmp.Or(l.LoadPayload(), task.RememberTypes(l.Tx, id, change.Modifications)); err != nil {
			return nil, err
		}
		patch, err := h.worker.SetFields(l.Process, l.Payload, fields, change.Deletions...)
		if err != nil {
			return nil, text.Invalid("%w", err)
		}
		if len(patch) == 0 {
			return nil, nil
		}
		if err := h.worker.CheckPayload(l.Tx, l.Process, patch.Apply(l.Payload)); err != nil {
			return nil, err
		}
		return l.Plan(machine.Edit{By: machine.By{Actor: account.Name, Reason: "variables set by an outside worker"}, Change: patch})
	})
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
