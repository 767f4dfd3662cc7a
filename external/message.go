package external

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// correlation is a checked message.
type correlation struct {
	camunda.Message
	handler *Handler
	account Account
	// start has the variables as its payload, and its ID serves as the message's.
	start store.Start
	keys  camunda.Fields
}

func (h *Handler) correlate(w http.ResponseWriter, r *http.Request, account Account) error {
	m, err := readBody[camunda.Message](w, r, h.worker.Store.MaxPayload)
	if err != nil {
		return err
	}
	switch {
	case !account.AllProcesses && len(account.Processes) == 0:
		return refusal(http.StatusForbidden, "AuthorizationException", "the account %q may not use any process", account.Name)
	case len(m.LocalCorrelationKeys) > 0:
		return text.Invalid("localCorrelationKeys are not supported; use businessKey, processInstanceId or correlationKeys")
	case m.ProcessInstanceID != "" && (len(m.ProcessInstanceID) != 36 || uuid.Validate(m.ProcessInstanceID) != nil):
		return text.Invalid("processInstanceId %q is not an instance's id", text.Cut(m.ProcessInstanceID, 64))
	}
	variables := camunda.Variables{}
	for _, some := range []camunda.Variables{m.ProcessVariables, m.TriggeredScope, m.ProcessVariablesLocal} {
		maps.Copy(variables, some)
	}
	m.ProcessVariables = variables
	c := &correlation{Message: m, handler: h, account: account}
	if c.keys, err = m.CorrelationKeys.Plain(); err != nil {
		return text.Invalid("correlationKeys: %w", err)
	}
	c.start, err = h.newStart(tenant.Default(r.Context(), m.TenantID), m.BusinessKey, variables)
	if err := cmp.Or(text.CheckName("messageName", m.MessageName), err); err != nil {
		return err
	}
	ctx := r.Context()
	if m.TenantID != "" {
		ctx = tenant.Confine(ctx, tenant.Scope{Tenants: []string{m.TenantID}})
	}
	if m.BusinessKey != "" {
		c.BusinessKey = c.start.Key
	}
	source := h.worker.Store
	if m.ProcessInstanceID != "" {
		source = source.ForID(m.ProcessInstanceID)
	} else if m.BusinessKey != "" {
		source = source.ForKey(c.BusinessKey)
	}
	results, err := store.InTx(ctx, source, pg.Write, c.deliver)
	switch {
	case err != nil:
	case m.ResultEnabled:
		reply(w, http.StatusOK, results)
	default:
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (c *correlation) deliver(tx *store.Tx) ([]camunda.Correlation, error) {
	recipients, err := c.recipients(tx)
	if err != nil {
		return nil, err
	}
	var starters []*store.Version
	if c.ProcessInstanceID == "" && (c.All || len(recipients) == 0) {
		if starters, err = c.starters(tx); err != nil {
			return nil, err
		}
	}
	if n := len(recipients) + len(starters); n != 1 && !c.All {
		// Camunda's callers match on the exception's name.
		return nil, refusal(http.StatusBadRequest, "RestException",
			"MismatchingMessageCorrelationException: Cannot correlate message '%s': %d instances or process definitions match, and exactly one must", c.MessageName, n)
	}
	results := []camunda.Correlation{}
	for _, to := range recipients {
		tx := tx.ForID(to.ID)
		if err := c.handler.worker.CheckBody(tx, to.Process, c.MessageName, c.start.Payload); err != nil {
			return nil, err
		}
		if _, err := tx.Signal(c.signal(to.Process, to.Key)); err != nil {
			return nil, err
		}
		if err := task.RememberTypes(tx, to.ID, c.ProcessVariables); err != nil {
			return nil, err
		}
		results = append(results, camunda.Correlation{ResultType: "Execution", Execution: &camunda.Execution{ID: to.ID, ProcessInstanceID: to.ID, TenantID: orNull(tenant.Of(to.Key))}})
	}
	for _, version := range starters {
		if c.BusinessKey != "" && slices.ContainsFunc(recipients, func(to store.Recipient) bool { return to.Process == version.Process }) {
			continue
		}
		start := c.start
		start.ID = store.NewID()
		started, err := tx.SignalWithStart(store.Origin{Version: version, Actor: c.account.Name}, start, c.signal(version.Process, start.Key))
		if err != nil && !errors.Is(err, store.ErrFinished) {
			return nil, err
		}
		s, err := settleStart(tx, started, start, c.ProcessVariables)
		if err != nil {
			return nil, err
		}
		results = append(results, camunda.Correlation{ResultType: "ProcessDefinition", ProcessInstance: s.instance()})
	}
	return results, nil
}

func (c *correlation) signal(process, key string) store.Signal {
	return store.Signal{Process: process, Key: key, Name: c.MessageName, ID: c.start.ID, Actor: c.account.Name, Body: c.start.Payload}
}

// recipients are the instances that wait for the message and match it.
func (c *correlation) recipients(tx *store.Tx) (all []store.Recipient, err error) {
	if c.ProcessInstanceID == "" && c.BusinessKey == "" {
		return store.Gather(tx, func(tx *store.Tx) ([]store.Recipient, error) {
			all, err := tx.Listeners(c.MessageName, c.account.mayUse)
			if err != nil {
				return nil, err
			}
			return c.withKeys(tx, all)
		})
	}
	if all, err = c.named(tx); err != nil {
		return nil, err
	}
	return c.withKeys(tx, all)
}

// withKeys keeps those whose variables match the correlation keys.
func (c *correlation) withKeys(tx *store.Tx, all []store.Recipient) ([]store.Recipient, error) {
	if len(c.keys) == 0 {
		return all, nil
	}
	var matching []store.Recipient
	for some := range slices.Chunk(all, 100) {
		payloads, err := tx.Payloads(some)
		if err != nil {
			return nil, err
		}
		for _, to := range some {
			if c.matches(payloads[to.ID]) {
				matching = append(matching, to)
			}
		}
	}
	return matching, nil
}

func (c *correlation) matches(data json.RawMessage) bool {
	var fields camunda.Fields
	_ = json.Unmarshal(data, &fields) // a payload that is no object has no variables
	for name, value := range c.keys {
		if fields[name] == nil || !sameJSON(fields[name], value) {
			return false
		}
	}
	return true
}

// named returns the instances with the message's id or key that wait for it or,
// if none does, that may come to. Camunda runs an instance up to its wait before
// it answers a start or a completion, so its callers send the message at once.
func (c *correlation) named(tx *store.Tx) ([]store.Recipient, error) {
	found, err := tx.Instances(`WHERE finished_at IS NULL AND business_key = coalesce(nullif($1, ''), (SELECT business_key FROM {s}.process_instance WHERE id = nullif($2, '')::uuid))`,
		c.BusinessKey, c.ProcessInstanceID)
	var waiting, later []store.Recipient
	for _, i := range found {
		to := store.Recipient{ID: i.ID, Process: i.Process, Key: i.Key}
		switch {
		case i.Unreadable != nil || !c.account.mayUse(i.Process) || c.ProcessInstanceID != "" && !strings.EqualFold(i.ID, c.ProcessInstanceID):
		case i.State.WaitsFor(i.Graph, c.MessageName):
			waiting = append(waiting, to)
		case i.Graph.ListensFor(c.MessageName):
			later = append(later, to)
		}
	}
	if len(waiting) > 0 {
		return waiting, err
	}
	return later, err
}

// starters are the current versions that begin on the message.
func (c *correlation) starters(tx *store.Tx) ([]*store.Version, error) {
	all, err := tx.Any().CurrentVersions()
	return slices.DeleteFunc(all, func(v *store.Version) bool {
		return !c.account.mayUse(v.Process) || !slices.ContainsFunc(v.Graph.Starters, func(s graph.Starter) bool { return s.Signal == c.MessageName })
	}), err
}
