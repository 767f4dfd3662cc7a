package external

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

func (h *Handler) start(w http.ResponseWriter, r *http.Request, account Account) error {
	id := store.VersionID{Process: r.PathValue("process")}
	if definition := r.PathValue("definition"); definition != "" {
		at := strings.LastIndex(definition, ":")
		number, err := strconv.ParseUint(definition[at+1:], 10, 31)
		if at < 0 || err != nil || number == 0 {
			return fmt.Errorf("process definition %q: %w; write process:version", text.Cut(definition, 100), pg.ErrNotFound)
		}
		id = store.VersionID{Process: definition[:at], Number: int(number)}
	}
	if err := cmp.Or(text.CheckName("the process", id.Process), account.checkProcess(id.Process)); err != nil {
		return err
	}
	request, err := readBody[camunda.Start](w, r, h.worker.Store.MaxPayload)
	if err != nil {
		return err
	}
	if len(request.StartInstructions) > 0 {
		return text.Invalid("startInstructions are not supported; start it, and move it with a repair")
	}
	start, err := h.newStart(tenant.Default(r.Context(), r.PathValue("tenant")), request.BusinessKey, request.Variables)
	if err != nil {
		return err
	}
	s, err := store.InTx(r.Context(), h.worker.Store.ForKey(start.Key), pg.Idempotent, func(tx *store.Tx) (_ snapshot, err error) {
		if err := h.worker.CheckPayload(tx, id.Process, start.Payload); err != nil {
			return snapshot{}, err
		}
		origin := store.Origin{Process: id.Process, Actor: account.Name}
		if id.Number > 0 {
			if origin.Version, err = tx.Version(id); err == nil {
				err = tx.Keep(origin.Version)
			}
			if err != nil {
				return snapshot{}, err
			}
		}
		started, err := pg.First(tx.Start(origin, start))
		if err != nil {
			return snapshot{}, err
		}
		return settleStart(tx, started, start, request.Variables)
	})
	if err != nil {
		return err
	}
	instance := s.instance()
	if request.WithVariablesInReturn {
		instance.Variables = camunda.Typed(s.fields, s.types, false)
	}
	reply(w, http.StatusOK, instance)
	return nil
}

// newStart makes up a business key for a caller that gives none.
func (h *Handler) newStart(owner, key string, variables camunda.Variables) (start store.Start, err error) {
	start.ID = store.NewID()
	key = cmp.Or(key, start.ID)
	start.Key = tenant.Key(owner, key)
	start.Payload, err = encode(variables, h.worker.Store.MaxPayload)
	return start, cmp.Or(text.CheckName("businessKey", key), tenant.Check(owner), err)
}

// settleStart refuses a taken key unless the request is a repeat. Camunda would
// start a second instance, so its callers would not notice that nothing had.
func settleStart(tx *store.Tx, started store.Started, start store.Start, variables camunda.Variables) (snapshot, error) {
	if tx = tx.ForID(started.ID); started.Created {
		if err := task.RememberTypes(tx, started.ID, variables); err != nil {
			return snapshot{}, err
		}
		return readSnapshot(tx, started.ID)
	}
	first, err := tx.FirstPayload(started.ID)
	if err != nil && !errors.Is(err, pg.ErrNotFound) {
		return snapshot{}, err
	}
	if err != nil || !sameJSON(first, start.Payload) {
		return snapshot{}, refusal(http.StatusConflict, "RestException",
			"the business key %q already has instance %s, which began with other variables; a process has one instance for each key", tenant.Plain(start.Key), started.ID)
	}
	return readSnapshot(tx, started.ID)
}

func sameJSON(a, b json.RawMessage) bool {
	a, errA := payload.Canonical(a)
	b, errB := payload.Canonical(b)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}
