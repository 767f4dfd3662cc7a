package external

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// Limits on a request; docs/external-workers.md states them.
const (
	maxTasks    = 100
	maxTopics   = 200
	maxWait     = 30 * time.Minute
	maxDuration = 365 * 24 * time.Hour
)

func (h *Handler) fetch(w http.ResponseWriter, r *http.Request, account Account) error {
	request, err := readBody[camunda.Fetch](w, r, 0)
	if err != nil {
		return err
	}
	f, err := newFetch(request, account)
	if err != nil {
		return err
	}
	// The host's own write timeout must not cut a long poll off.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(f.wait + 2*time.Minute))
	tasks, err := h.await(r.Context(), f)
	if err == nil {
		reply(w, http.StatusOK, tasks)
	}
	return err
}

// await fetches until there is work or the wait is over. Polling is the truth;
// news from this replica only shortens the sleep.
func (h *Handler) await(ctx context.Context, f *fetch) ([]camunda.Task, error) {
	woken, leave := h.polls.join(f.wants)
	defer leave()
	over := time.After(f.wait)
	for {
		tasks, err := f.from(ctx, h.worker.Store)
		if err != nil || len(tasks) > 0 || f.wait == 0 {
			return tasks, err
		}
		select {
		case <-woken:
		case <-time.After(h.worker.Config.PollInterval):
		case <-over:
			return tasks, nil
		case <-h.closed:
			return tasks, nil
		case <-ctx.Done():
			return tasks, nil
		}
	}
}

// fetch is a checked request for work. Its slices have one entry for each topic.
type fetch struct {
	by     task.Locker
	limit  int
	wait   time.Duration
	wants  []task.Want
	locks  []time.Duration
	topics []camunda.Topic
}

func newFetch(request camunda.Fetch, account Account) (*fetch, error) {
	f := &fetch{by: task.Locker{WorkerID: request.WorkerID, Account: account.Name}, limit: min(request.MaxTasks, maxTasks)}
	if request.MaxTasks < 0 || len(request.Topics) > maxTopics {
		return nil, text.Invalid("maxTasks must not be negative, and there may be at most %d topics", maxTopics)
	}
	var err error
	f.wait, err = milliseconds("asyncResponseTimeout", request.AsyncResponseTimeout, 0, maxWait)
	if err := cmp.Or(text.CheckName("workerId", request.WorkerID), err); err != nil {
		return nil, err
	}
	for _, topic := range request.Topics {
		lock, err := milliseconds("lockDuration", topic.LockDuration, 1, maxDuration)
		if err := cmp.Or(text.CheckName("topicName", topic.TopicName), err, account.checkTopic(topic.TopicName)); err != nil {
			return nil, err
		}
		// Ignoring this would hand out work that the worker did not ask for, and obeying it would leave it idle.
		if topic.ProcessDefinitionVersionTag != "" {
			return nil, text.Invalid("processes here have no version tags; remove processDefinitionVersionTag")
		}
		want := task.Want{
			Topic: topic.TopicName, Key: topic.BusinessKey, Tenants: both("", topic.TenantIDIn),
			Processes: both(topic.ProcessDefinitionKey, topic.ProcessDefinitionKeyIn), Versions: both(topic.ProcessDefinitionID, topic.ProcessDefinitionIDIn),
		}
		if topic.WithoutTenantID {
			want.Tenants = append(want.Tenants, "")
		}
		if len(topic.ProcessVariables) > 0 {
			want.Fields, _ = json.Marshal(topic.ProcessVariables) // it was read as JSON
		}
		f.wants, f.locks, f.topics = append(f.wants, want), append(f.locks, lock), append(f.topics, topic)
	}
	return f, nil
}

// both combines a filter with its plural, either of which may be unset. It is nil for no filter.
func both(one string, many []string) []string {
	switch {
	case one == "" && len(many) == 0:
		return nil
	case one == "":
		return many
	case len(many) == 0 || slices.Contains(many, one):
		return []string{one}
	}
	return []string{}
}

func milliseconds(field string, value, least int64, most time.Duration) (time.Duration, error) {
	if value < least || value > most.Milliseconds() {
		return 0, text.Invalid("%s is %d; give from %d to %d milliseconds", field, value, least, most.Milliseconds())
	}
	return time.Duration(value) * time.Millisecond, nil
}

func (f *fetch) lock(tx *store.Tx, limit int) ([]camunda.Task, error) {
	tasks := []camunda.Task{}
	if len(f.wants) == 0 {
		return tasks, nil
	}
	ready, err := task.LockReady(tx.Tx, f.wants, limit)
	if err != nil || len(ready) == 0 {
		return tasks, err
	}
	now, err := tx.Now()
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(ready))
	for i, x := range ready {
		ids[i] = x.InstanceID
	}
	types, err := task.RememberedTypes(tx, ids...)
	if err != nil {
		return nil, err
	}
	var locked []*task.External
	for _, x := range ready {
		if slices.ContainsFunc(locked, func(other *task.External) bool { return other.ID == x.ID }) {
			continue
		}
		x.Lock(f.by, now.Add(f.locks[x.Want]))
		task, err := describe(x, f.topics[x.Want], types[x.InstanceID])
		if err != nil {
			return nil, err
		}
		tasks, locked = append(tasks, task), append(locked, &x.External)
	}
	return tasks, tx.SaveExternal(locked...)
}

func describe(x *task.Ready, topic camunda.Topic, types camunda.Types) (camunda.Task, error) {
	undoes, err := x.Undoes()
	if err != nil {
		return camunda.Task{}, err
	}
	var fields camunda.Fields
	_ = json.Unmarshal(x.Input, &fields) // a payload that is no object has no variables
	if topic.Variables != nil {
		maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return !slices.Contains(topic.Variables, name) })
	}
	key, forward := machine.Keys(x.InstanceID, x.Run, undoes)
	properties := map[string]string{camunda.IdempotencyKey: key}
	if undoes != nil {
		properties[camunda.ForwardKey], properties[camunda.OutcomeUnknown] = forward, strconv.FormatBool(undoes.Unknown)
	}
	id := x.String()
	return camunda.Task{
		ID: id, TopicName: x.Topic, WorkerID: x.WorkerID, ActivityID: x.Step, ActivityInstanceID: id, ExecutionID: id,
		ProcessInstanceID: x.InstanceID, ProcessDefinitionID: fmt.Sprintf("%s:%d", x.Process, x.Version), ProcessDefinitionKey: x.Process,
		BusinessKey: tenant.Plain(x.Key), TenantID: orNull(tenant.Of(x.Key)), Priority: x.Priority, Retries: x.Retries, ErrorMessage: orNull(x.ErrorMessage), ErrorDetails: orNull(x.ErrorDetails),
		CreateTime: x.Opened.UTC().Format(camunda.DateLayout), LockExpirationTime: x.LockedUntil.Std().Format(camunda.DateLayout),
		Variables: camunda.Typed(fields, types, topic.DeserializeValues), ExtensionProperties: properties,
	}, nil
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// polls are the long polls that are waiting, with what each waits for.
type polls struct {
	mu      sync.Mutex
	waiting map[chan struct{}][]task.Want
}

func (p *polls) join(wants []task.Want) (woken <-chan struct{}, leave func()) {
	bell := make(chan struct{}, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		p.waiting = map[chan struct{}][]task.Want{}
	}
	p.waiting[bell] = wants
	return bell, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.waiting, bell)
	}
}

func (p *polls) hear(news *store.CommitEvent) {
	for _, w := range news.Writes {
		for _, order := range w.Work {
			if n := w.After.Graph.Node(order.Node); n.Work != nil && n.Work.Topic != "" {
				p.wake(n.Work.Topic)
			}
		}
	}
}

// wake rings one poll of the topic that has not been rung yet, so that one
// piece of work does not send every idle worker to the database.
func (p *polls) wake(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for bell, wants := range p.waiting {
		if len(bell) == 0 && slices.ContainsFunc(wants, func(want task.Want) bool { return want.Topic == topic }) {
			bell <- struct{}{}
			return
		}
	}
}
