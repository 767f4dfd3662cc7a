package property

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"pgregory.net/rapid"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

const keepFor = time.Hour

var (
	noted    = steps.NewSignal[int]("noted")
	released = steps.NewSignal[int]("released")
)

// parcel counts its beginnings, and collects notes until it is released.
type parcel struct {
	Label string
	Begun int
	Notes []int
}

// member is the model of one instance.
type member struct {
	parcel
	id, key, queue string
	status         orchestrator.Status
	// mail holds the notes that came before its turn.
	mail []int
}

// keptNote is a signal to a label that nobody had.
type keptNote struct {
	label   string
	note    int
	expires time.Time
}

// depot plays each action on an engine and on the model.
type depot struct {
	*trial
	name    string
	process *orchestrator.Process[parcel]
	members []*member
	kept    []keptNote
	notes   int
	seen    map[string]int
}

// TestQueuesAndLabelsFollowTheirRules starts, relabels, signals and ends many instances
// in a random order, and compares every one of them with a model after each action.
func TestQueuesAndLabelsFollowTheirRules(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	forAll(t, func(c *trial) {
		d := &depot{trial: c, name: c.prefix(), seen: seen}
		begin := steps.TxBatch("begin", 10, func(_ context.Context, _ *sqlx.Tx, all []*parcel) error {
			for _, p := range all {
				p.Begun++
			}
			return nil
		})
		var err error
		d.process, err = orchestrator.Register(c.Context(), c.Engine(), steps.Define(d.name, begin, steps.Wait("hold", steps.On[parcel](released, nil))).
			Meanwhile(steps.On(noted, func(p *parcel, note int) { p.Notes = append(p.Notes, note) })).Label("label", "Label"))
		c.check(err)
		actions := []func(){d.start, d.note, d.note, d.end, d.start, d.relabel, func() { c.Advance(40 * time.Minute) }}
		for range rapid.IntRange(4, 12).Draw(c.rapid, "actions") {
			actions[rapid.IntRange(0, len(actions)-1).Draw(c.rapid, "action")]()
			d.compare()
		}
		for len(d.live()) > 0 {
			d.release(d.live()[0])
			d.compare()
		}
	})
	t.Log(seen)
	for _, what := range []string{"repeated start", "waited its turn", "kept", "several recipients"} {
		if seen[what] < 3 && !t.Failed() {
			t.Errorf("only %d times %s, which tests too little", seen[what], what)
		}
	}
}

func (d *depot) one(what string, of ...string) string {
	return rapid.SampledFrom(of).Draw(d.rapid, what)
}

func (d *depot) live() []*member {
	return slices.DeleteFunc(slices.Clone(d.members), func(m *member) bool { return m.status.Final() })
}

func (d *depot) pick() *member {
	if live := d.live(); len(live) > 0 {
		return live[rapid.IntRange(0, len(live)-1).Draw(d.rapid, "instance")]
	}
	return nil
}

// start sends some requests in one call, or each from a caller of its own. The rules
// give no order among the latter, nor say which of a group gets a kept signal.
func (d *depot) start() {
	apart := rapid.Bool().Draw(d.rapid, "concurrent callers")
	var requests []orchestrator.Request[parcel]
	for range rapid.IntRange(1, 4).Draw(d.rapid, "starts") {
		r := orchestrator.Request[parcel]{BusinessKey: d.one("key", "a", "b", "c", "d", "e", "f", "g", "h"), Payload: parcel{Label: d.one("label", "x", "y", "")}}
		if queue := d.one("queue", "q", "", "r"); queue != "" {
			r.Queue = d.name + queue
		}
		wanted := slices.ContainsFunc(d.kept, func(k keptNote) bool { return k.label == r.Payload.Label })
		if !slices.ContainsFunc(requests, func(other orchestrator.Request[parcel]) bool {
			return wanted && other.Payload.Label == r.Payload.Label || apart && (other.BusinessKey == r.BusinessKey || r.Queue != "" && other.Queue == r.Queue)
		}) {
			requests = append(requests, r)
		}
	}
	started, errs := make([]orchestrator.Started, len(requests)), make([]error, len(requests))
	if apart {
		var callers sync.WaitGroup
		for i, r := range requests {
			callers.Go(func() { started[i], errs[i] = d.process.StartWith(d.Context(), r) })
		}
		callers.Wait()
	} else {
		started, errs[0] = d.process.StartMany(d.Context(), requests)
	}
	for i, r := range requests {
		d.check(errs[i])
		at := slices.IndexFunc(d.members, func(m *member) bool { return m.key == r.BusinessKey })
		if started[i].Created != (at < 0) || at >= 0 && started[i].ID != d.members[at].id {
			d.Fatalf("the start of %s gave %+v", r.BusinessKey, started[i])
		}
		if at >= 0 {
			d.seen["repeated start"]++
			continue
		}
		m := &member{parcel: r.Payload, id: started[i].ID, key: r.BusinessKey, queue: r.Queue, status: orchestrator.StatusWaiting}
		d.members = append(d.members, m)
		d.takeKept(m)
	}
}

func (d *depot) takeKept(m *member) {
	d.kept = slices.DeleteFunc(d.kept, func(k keptNote) bool {
		if k.label == m.Label && k.expires.After(d.Now()) {
			m.mail = append(m.mail, k.note)
			d.seen["kept"]++
		}
		return k.label == m.Label
	})
}

// note sends a signal by label, twice.
func (d *depot) note() {
	d.notes++
	label, recipients := d.one("label", "x", "y"), 0
	for _, m := range d.live() {
		if m.Label == label {
			m.mail = append(m.mail, d.notes)
			recipients++
		}
	}
	if recipients == 0 {
		d.kept = append(d.kept, keptNote{label, d.notes, d.Now().Add(keepFor)})
	} else if recipients > 1 {
		d.seen["several recipients"]++
	}
	for range 2 {
		delivered, err := d.process.SignalLabelled(d.Context(), orchestrator.Label{Name: "label", Value: label, KeepFor: keepFor}, noted.With(fmt.Sprint(d.notes), d.notes))
		if d.check(err); delivered != (recipients > 0) {
			d.Fatalf("note %d to %s: delivered is %t, with %d recipients", d.notes, label, delivered, recipients)
		}
	}
}

func (d *depot) relabel() {
	m, label := d.pick(), d.one("label", "y", "x", "")
	if m != nil && m.Label != label {
		m.Label = label
		d.repair(m.id, orchestrator.Repair{Action: orchestrator.ActionEdit, Patch: fmt.Appendf(nil, `{"Label": %q}`, label)})
		d.takeKept(m)
	}
}

func (d *depot) end() {
	m := d.pick()
	if m == nil {
		return
	}
	if m.Begun > 0 && rapid.Bool().Draw(d.rapid, "release") {
		d.release(m)
		return
	}
	m.status = orchestrator.StatusCancelled
	d.check(d.process.Cancel(d.Context(), m.key, "enough"))
}

func (d *depot) release(m *member) {
	m.status = orchestrator.StatusDone
	d.check(d.process.Signal(d.Context(), m.key, released.With("", 0)))
}

// compare lets the engine and the model run. Of each queue, only the oldest live member does.
func (d *depot) compare() {
	d.Settle()
	taken := map[string]bool{}
	for _, m := range d.live() {
		if taken[m.queue] {
			d.seen["waited its turn"]++
			continue
		}
		taken[m.queue] = m.queue != ""
		m.Begun, m.Notes, m.mail = 1, append(m.Notes, m.mail...), nil
	}
	for _, m := range d.members {
		got, err := d.process.Get(d.Context(), m.key)
		if d.check(err); got.Status != m.status || fmt.Sprint(got.Payload) != fmt.Sprint(m.parcel) {
			d.Fatalf("%s in queue %q is %s %+v, want %s %+v", m.key, m.queue, got.Status, got.Payload, m.status, m.parcel)
		}
	}
}
