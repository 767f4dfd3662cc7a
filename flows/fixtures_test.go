package flows_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/steptable/steptable/flows"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/studio"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var directory = tasks.Entries{
	{ID: "tom", Manager: "wei"}, {ID: "wei", Manager: "dana"}, {ID: "dana", Groups: []string{"directors"}},
	{ID: "ivan", Manager: "dana", Groups: []string{"finance"}}, {ID: "farah", Manager: "dana", Groups: []string{"finance"}}, {ID: "li", Groups: []string{"hr"}},
	{ID: "finance", Group: true}, {ID: "hr", Group: true}, {ID: "directors", Group: true},
}

type office struct {
	*Rig
	ctx    context.Context
	studio *flows.Studio
	shop   *studio.Workshop
	calls  Notes[string]
}

func open(t *testing.T) *office {
	t.Parallel()
	o, handlers := &office{Rig: NewRig(t, orchestrator.Config{}), ctx: t.Context()}, Must(files.NewHandlers(files.Config{}))
	config := flows.Config{Handlers: handlers, Directory: directory}
	for _, name := range []string{"order", "cancel", "secret"} {
		Check(t, files.Handle(handlers, name, func(context.Context, struct{}) (struct{}, error) { o.calls.Add(name); return struct{}{}, nil }))
		if name != "secret" {
			config.Steps = append(config.Steps, flows.Step{Title: name, Handler: name})
		}
	}
	o.studio = Must(flows.New(o.Engine, config))
	o.shop = sealed.Open(o.studio).For("olga", []string{"*"})
	Check(t, o.ServeFiles(handlers))
	return o
}

func person(id string) tasks.Person {
	return tasks.Person{ID: id, Groups: Must(directory.Lookup(context.Background(), steps.Assignees{Users: []string{id}}))[0].Groups}
}

func users(ids ...string) (people []flow.Person) {
	for _, id := range ids {
		people = append(people, flow.Person{Kind: flow.User, Value: id})
	}
	return people
}

func approval(id string, people ...flow.Person) *flow.Card {
	return &flow.Card{ID: id, Name: id, Kind: flow.Approval, People: people}
}

func edit[T any](o *office, id studio.ID, change func(*T)) studio.Draft {
	draft, document := Must(o.shop.Open(o.ctx, id)), new(T)
	Check(o.T, json.Unmarshal(draft.Document, document))
	change(document)
	return Must(o.shop.Save(o.ctx, id, draft.Revision, Must(json.Marshal(document))))
}

func (o *office) publish(id studio.ID) (int, error) {
	return o.shop.Publish(o.ctx, id, Must(o.shop.Open(o.ctx, id)).Revision, "")
}

// build publishes the purchase template's form with other cards.
func (o *office) build(key string, cards ...*flow.Card) studio.ID {
	id := Must(o.shop.NewFlow(o.ctx, "purchase", "", key))
	edit(o, id, func(f *flow.Flow) { f.Cards = cards })
	Must(o.publish(id))
	return id
}

func (o *office) file(who, process string, amount int) string {
	return Must(o.studio.As(person(who)).Submit(o.ctx, process, rand.Text(), fmt.Appendf(nil, `{"item": "desk", "amount": %d, "reason": "old one broke"}`, amount)))
}

func (o *office) inbox(who string, box tasks.Box) []tasks.Task {
	return Must(tasks.For(o.Engine, person(who)).List(o.ctx, tasks.Query{Box: box})).Tasks
}

func (o *office) await(who, instance, step string) (found tasks.Task) {
	o.T.Helper()
	pgtest.Eventually(o.T, who+" to get "+step, func() bool {
		inbox := o.inbox(who, tasks.Inbox)
		at := slices.IndexFunc(inbox, func(t tasks.Task) bool { return t.InstanceID == instance && t.Step == step })
		if at >= 0 {
			found = inbox[at]
		}
		return at >= 0
	})
	return found
}

func (o *office) answer(who, instance, step, result string) {
	o.T.Helper()
	Check(o.T, tasks.For(o.Engine, person(who)).Complete(o.ctx, o.await(who, instance, step).ID, json.RawMessage(result)))
}

func (o *office) reach(instance string, status orchestrator.Status) orchestrator.Instance {
	o.T.Helper()
	pgtest.Eventually(o.T, string(status), func() bool { return o.Stored(instance).Status == status })
	return o.Stored(instance)
}
