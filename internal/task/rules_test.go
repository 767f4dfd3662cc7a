package task

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
)

const opened = machine.Time(1_000_000)

// people are known by their first letter: k is in the group kyc, s supervises, and the rest are in no group.
func person(id string) Person {
	p := Person{ID: id, Supervisor: id[0] == 's'}
	if id[0] == 'k' {
		p.Groups = []string{"kyc"}
	}
	return p
}

func open(spec graph.WorkSpec, except ...string) *Task {
	t := New(&graph.Node{ID: "review", Work: &spec}, graph.Assignment{Users: spec.Users, Groups: spec.Groups}, opened)
	t.Except = except
	return t
}

// do carries out "who verb [whom]". A name that begins with @ is a group's, and "hand" has no directory.
func do(t *Task, line string, now machine.Time) error {
	words := append(strings.Fields(line), "")
	p, whom := person(words[0]), words[2]
	switch words[1] {
	case "completes":
		return t.Complete(p, json.RawMessage(`{}`), 0, now)
	case "schedules":
		return t.Complete(p, json.RawMessage(`{"later":true}`), now.Add(time.Hour), now)
	case "cancels":
		return t.CancelSend(p)
	case "rejects":
		return t.Reject(p, "no", now)
	case "claims":
		return t.Claim(p)
	case "releases":
		return t.Release(p)
	case "withdraws":
		return t.Retract(p, "oops", now)
	case "adds":
		return t.AddSigner(p, whom, now)
	case "hands":
		return t.Reassign(p, Handover{To: graph.Assignment{Users: []string{whom}}}, now)
	}
	h := Handover{To: graph.Assignment{Users: []string{whom}}, Members: []Person{person(whom)}}
	if group, ok := strings.CutPrefix(whom, "@"); ok {
		h = Handover{To: graph.Assignment{Groups: []string{group}}}
	}
	if p.Supervisor {
		h.From = words[3]
	}
	return t.Reassign(p, h, now)
}

func TestRules(t *testing.T) {
	kyc, pair := []string{"kyc"}, []string{"ana", "bo"}
	for name, c := range map[string]struct {
		task *Task
		// script has steps with commas between them. One that begins with ! is refused.
		script, status string
	}{
		"the first answer decides":        {open(graph.WorkSpec{Users: pair}), "!cy completes, bo rejects, !ana completes", "REJECTED"},
		"nobody answers twice":            {open(graph.WorkSpec{Groups: kyc, Need: 2}), "k1 completes, !k1 completes, !k1 reassigns k2, k2 completes", "DONE"},
		"two of three":                    {open(graph.WorkSpec{Users: []string{"ana", "bo", "cy"}, Need: 2}), "ana rejects, bo completes, cy completes", "DONE"},
		"in turn":                         {open(graph.WorkSpec{Users: pair, Need: -1, InTurn: true}), "!bo completes, ana adds cy, ana completes, !bo completes, cy completes, bo completes", "DONE"},
		"an added signer has a veto":      {open(graph.WorkSpec{Users: pair}), "ana adds cy, bo completes, cy rejects", "REJECTED"},
		"a claim keeps others out":        {open(graph.WorkSpec{Groups: kyc}), "k1 claims, !k2 completes, !k2 releases, sue releases, k2 completes", "DONE"},
		"only the latest withdraws":       {open(graph.WorkSpec{Groups: kyc, Need: 3}), "k1 completes, k2 completes, !k1 withdraws, k2 withdraws, k3 claims, !k1 withdraws", Open},
		"a supervisor is no assignee":     {open(graph.WorkSpec{Users: pair}), "!sue completes, sue reassigns sue, sue completes", "DONE"},
		"a signature stays in group":      {open(graph.WorkSpec{Groups: kyc, Need: 2}), "!k1 reassigns out, !k1 reassigns @others, !k1 hands out, !k1 hands k2, !out completes", Open},
		"who hands over signs no more":    {open(graph.WorkSpec{Groups: kyc, Need: 2}), "k1 reassigns k2, !k1 completes, k2 completes, !k1 completes, k3 completes", "DONE"},
		"nor after a second hand-over":    {open(graph.WorkSpec{Groups: kyc, Need: 2}), "k1 reassigns k2, k2 reassigns k3, !k1 completes, !k2 completes, k3 completes", Open},
		"a hand-over can be taken back":   {open(graph.WorkSpec{Groups: kyc, Need: 2}), "k1 reassigns k2, k1 releases, k1 completes, k3 completes", "DONE"},
		"an outsider never answers":       {open(graph.WorkSpec{Groups: kyc}), "k1 hands out, !out completes, k1 releases, k1 hands k2, !k3 completes, k2 completes", "DONE"},
		"a supervisor may go outside":     {open(graph.WorkSpec{Groups: kyc, Need: 2}), "k1 completes, sue reassigns out kyc, out completes", "DONE"},
		"a task may allow that":           {open(graph.WorkSpec{Groups: kyc, Need: 2, FreeReassign: true}), "k1 reassigns out, !k1 completes, out completes, k2 completes", "DONE"},
		"a named part can be passed on":   {open(graph.WorkSpec{Users: pair, Need: -1}), "!ana reassigns bo, ana reassigns cy, !ana completes, cy reassigns ana, ana completes, bo completes", "DONE"},
		"but not to who passed theirs on": {open(graph.WorkSpec{Users: pair, Need: -1}), "ana reassigns cy, !bo reassigns ana, sue reassigns ana bo, ana completes", Open},
		"the excluded never answer":       {open(graph.WorkSpec{Groups: kyc}, "k1"), "!k1 completes, !k1 claims, !k2 adds k1, !k2 reassigns k1, !sue reassigns k1, k2 completes", "DONE"},
		"nor where anyone may":            {open(graph.WorkSpec{}, "ana"), "!ana rejects, bo completes", "DONE"},
	} {
		for line := range strings.SplitSeq(c.script, ", ") {
			line, refused := strings.CutPrefix(line, "!")
			before := string(encode(c.task))
			if err := do(c.task, line, opened+1); refused != (err != nil) {
				t.Errorf("%s: %s: %v", name, line, err)
			} else if refused && string(encode(c.task)) != before {
				t.Errorf("%s: %s was refused, but changed the task", name, line)
			}
		}
		if c.task.Status() != c.status {
			t.Errorf("%s: it is %s, want %s", name, c.task.Status(), c.status)
		}
	}
}

// listedFor reports whether the task is in p's inbox.
func listedFor(t *Task, p Person) bool {
	return t.Involves(p) && slices.ContainsFunc(t.Listings(), func(l Listing) bool {
		return l.List == InboxList && slices.Contains(p.Readers(), l.Reader) && !slices.Contains(l.HiddenFrom, p.ID)
	})
}

func TestWhateverMembersDoTwoOtherMembersMustSign(t *testing.T) {
	ids := []string{"k1", "k2", "k3", "k4", "out"}
	verbs := []string{"completes", "schedules", "cancels", "claims", "releases", "withdraws", "hands", "reassigns", "reassigns"}
	done := 0
	for seed := range uint64(2000) {
		random, task, script := rand.New(rand.NewPCG(seed, 0)), open(graph.WorkSpec{Groups: []string{"kyc"}, Need: 2}, "k4"), ""
		for now := opened; now < opened+30 && task.Verdict == nil; now++ {
			line := fmt.Sprint(ids[random.IntN(len(ids))], " ", verbs[random.IntN(len(verbs))], " ", ids[random.IntN(len(ids))])
			if do(task, line, now) == nil {
				script += line + ", "
			}
			for _, id := range ids {
				if _, err := task.SeatFor(person(id)); err == nil && !listedFor(task, person(id)) || err != nil && listedFor(task, person(id)) {
					t.Fatalf("after %s the inbox of %s disagrees with: %v", script, id, err)
				}
			}
		}
		if task.Advance(opened.Add(2 * time.Hour)); task.Status() != "DONE" {
			continue
		}
		done++
		a, b := task.Seats[0], task.Seats[1]
		if a.By == b.By || slices.ContainsFunc(task.Seats, func(s Seat) bool { return s.By == "out" || s.By == "k4" }) ||
			slices.Contains(a.HandedBy, b.By) || slices.Contains(b.HandedBy, a.By) {
			t.Fatalf("after %s it was signed by %+v", script, task.Seats)
		}
	}
	if done < 500 {
		t.Errorf("only %d tasks were completed", done)
	}
}

func TestTimePasses(t *testing.T) {
	task := open(graph.WorkSpec{Groups: []string{"kyc"}, Due: time.Minute, Escalations: []graph.Escalation{{After: 2 * time.Minute, To: graph.Assignment{Users: []string{"boss"}}}}})
	if err := errors.Join(do(task, "k1 schedules", opened), do(task, "k1 cancels", opened), do(task, "k1 reassigns k2", opened)); err != nil {
		t.Fatal(err)
	}
	if len(task.Drafts) != 1 || len(task.Answers) != 0 {
		t.Errorf("drafts %v, answers %v", task.Drafts, task.Answers)
	}
	if task.Advance(opened.Add(time.Minute)); !task.PastDue || listedFor(task, person("boss")) || listedFor(task, person("k1")) {
		t.Errorf("when it is due: %+v", task)
	}
	if task.Advance(opened.Add(2 * time.Minute)); !listedFor(task, person("boss")) || !listedFor(task, person("k1")) {
		t.Errorf("after the escalation: %+v", task.Listings())
	}
	if err := do(task, "k1 schedules", opened.Add(3*time.Minute)); err != nil || len(task.Drafts) > 0 {
		t.Fatal(err, task.Drafts)
	}
	if task.Advance(opened.Add(62 * time.Minute)); task.Status() != Open {
		t.Error("it was sent early")
	}
	if task.Advance(opened.Add(63 * time.Minute)); task.Status() != "DONE" {
		t.Error("it was not sent")
	}
}

func TestATaskKnowsWhyItCameBack(t *testing.T) {
	first, sender, beside := open(graph.WorkSpec{}), open(graph.WorkSpec{}), open(graph.WorkSpec{})
	sender.Step, beside.Step = "sign", "audit"
	sender.Return(person("bo"), LogReturned, first, "no receipt", opened)
	again := open(graph.WorkSpec{})
	again.Reason = "above the limit"
	if again.Follow([]*Task{beside, sender, first}); again.Returned.Text != "no receipt" || again.Reason != "above the limit" || again.Repeats != 1 {
		t.Errorf("%+v", again)
	}
	third := open(graph.WorkSpec{})
	if third.Follow([]*Task{again, beside, sender, first}); third.Returned != nil || third.Repeats != 2 {
		t.Errorf("%+v", third)
	}
}

func TestFields(t *testing.T) {
	payload := json.RawMessage(`{"n":12345678901234567890,"who":{"name":"Ana","iban":"x"},"items":[{"sku":"a","cost":1},"odd"],"none":null,"whom":7}`)
	for paths, want := range map[string]string{
		"n who.name": `{"n":12345678901234567890,"who":{"name":"Ana"}}`, "items.sku": `{"items":[{"sku":"a"},{}]}`, "nothing n.x who.name.x none.x": `{}`,
	} {
		if got := string(Pick(payload, strings.Fields(paths))); got != want {
			t.Errorf("%s: %s", paths, got)
		}
	}
	for path, want := range map[string]string{"who.name": "Ana", "items.sku": "a", "whom": "7", "none": "", "who": "", "Who.name": ""} {
		if got := strings.Join(NamesAt(payload, path), " "); got != want {
			t.Errorf("%s names %q", path, got)
		}
	}
	for want, task := range map[string]Task{
		`[{"path":"n","value":12345678901234567890},{"path":"whom","value":7}]`: {},
		`[{"path":"who.name","value":"Ana"}]`:                                   {Show: []string{"who.name", "items"}},
		`[{"path":"items.sku","value":"a"}]`:                                    {Summary: []string{"items.sku", "gone"}},
	} {
		if got := string(encode(task.Summarize(payload))); got != want {
			t.Errorf("the summary is %s, want %s", got, want)
		}
	}
}
