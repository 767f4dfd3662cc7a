package flow

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/recipe"
)

// Finding is a fault, which keeps a draft from being published, or a warning.
type Finding struct {
	// At is the id of a card or a branch, RequestStep, or "" for the whole draft.
	At string `json:"at,omitempty"`
	// Rows and Column place a finding in a table. They count from 1, over inputs and then outputs.
	Rows    []int  `json:"rows,omitempty"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
	Warning bool   `json:"warning,omitempty"`
}

// HasFault reports whether any finding is more than a warning.
func HasFault(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return !f.Warning })
}

type checker struct {
	flow  *Flow
	offer *Offer
	// imported flows get variables from whoever starts them, so an unknown one is no fault.
	imported bool
	ids      map[string]bool
	// keys maps each variable to the label of what sets it.
	keys map[string]string
	// everywhere holds the values of the whole flow, to tell one that comes too late from one that is gone.
	everywhere scope
	findings   []Finding
}

var (
	idPattern     = regexp.MustCompile(`^[\pL_][\pL\pN_.-]{0,199}$`)
	prefixPattern = regexp.MustCompile(`^[\pL\pN]{1,10}$`)
)

// Check finds what is wrong with a flow, in words for its designer.
func Check(f *Flow, offer *Offer, imported bool) []Finding {
	c := &checker{flow: f, offer: offer, imported: imported, ids: map[string]bool{f.Key: true}, keys: map[string]string{}, everywhere: valuesOf(f.Form)}
	for card := range f.All() {
		c.everywhere = append(c.everywhere, offer.Sets(card)...)
	}
	c.name(RequestStep, "The flow", f.Name, !imported)
	if len(f.Form) > 0 || !imported {
		c.request()
	}
	if len(f.Cards) == 0 {
		c.fault("", "Add a step: press + under the request.")
	}
	c.cards(f.Cards, append(scope{{Key: Requester, Label: "The requester", Type: Someone}}, valuesOf(f.Form)...))
	return c.findings
}

func (c *checker) fault(at, format string, args ...any) { c.add(at, false, format, args) }
func (c *checker) warn(at, format string, args ...any)  { c.add(at, true, format, args) }

func (c *checker) add(at string, warning bool, format string, args []any) {
	message := fmt.Sprintf(format, args...)
	if len(c.findings) < 2*MaxCards && !slices.ContainsFunc(c.findings, func(f Finding) bool { return f.At == at && f.Message == message }) {
		c.findings = append(c.findings, Finding{At: at, Message: message, Warning: warning})
	}
}

func (c *checker) request() {
	c.ids[RequestStep] = true
	if len(c.flow.Form) == 0 {
		c.fault(RequestStep, "Add a field to the request’s form.")
	}
	if !prefixPattern.MatchString(c.flow.Prefix) {
		c.fault(RequestStep, "Give request numbers a prefix of up to 10 letters or digits, such as PUR.")
	}
	c.fields(RequestStep, c.flow.Form, c.keys)
	c.named(RequestStep, c.flow.Starters)
}

func (c *checker) id(id string) {
	if c.ids[id] || !idPattern.MatchString(id) {
		c.fault(id, "Its id is taken or malformed. Delete it and add it again.")
	}
	c.ids[id] = true
}

// cards checks a column, and returns the values that exist after it.
func (c *checker) cards(cards []*Card, in scope) scope {
	for _, card := range cards {
		c.id(card.ID)
		c.name(card.ID, "The card", card.Name, !c.imported && (card.AsksPeople() || card.Kind == Copy))
		if c.flow.Locked != "" {
			in = slices.Concat(in[:1], c.everywhere)
		}
		c.card(card, in)
		in = slices.Concat(in, c.offer.Sets(card), c.branches(card, in))
	}
	return in
}

func (c *checker) card(card *Card, in scope) {
	c.duration(card.ID, "deadline", card.Deadline)
	switch card.Kind {
	case Approval, Task:
		c.people(card, in)
		c.fields(card.ID, card.Fields, c.keys)
		c.times(card)
	case Copy:
		c.people(card, in)
	case Wait:
		c.wait(card, in)
	case Table:
		c.table(card, in)
	case Automatic:
		c.automatic(card)
		for _, part := range templatePart.FindAllString(card.Action.URL+card.Action.Body, -1) {
			c.expression(card.ID, part, in)
		}
	case Call:
		c.subProcess(card, in)
	case Condition, Parallel:
		if len(card.Branches) < 2 && c.flow.Locked == "" {
			c.fault(card.ID, "Add a second branch.")
		}
	case Other:
		if !c.imported {
			c.fault(card.ID, "This step belongs to another flow’s file. Delete it.")
		}
	default:
		c.fault(card.ID, "This kind of card is unknown here. Delete it.")
	}
}

// branches returns the values that a card's branches add.
func (c *checker) branches(card *Card, in scope) (added scope) {
	tests := map[string]bool{}
	for i, b := range card.Branches {
		c.id(b.ID)
		c.name(b.ID, "The branch", b.Name, false)
		switch last := i == len(card.Branches)-1; {
		case card.Kind == Parallel && len(b.Cards) == 0 && !c.imported:
			c.warn(b.ID, "This branch is empty.")
		case card.Kind != Condition:
		case b.Otherwise && !last, !b.Otherwise && last && !c.imported:
			c.fault(b.ID, "The last branch, and only that one, must be “Otherwise”.")
		case !b.Otherwise:
			if c.condition(b, in); tests[b.Test()] && b.Test() != "" {
				c.warn(b.ID, "An earlier branch has the same condition, so this one is never taken.")
			} else if slices.ContainsFunc(card.Branches[:i], b.hiddenBy) {
				c.warn(b.ID, "An earlier branch takes every request that fits this one. Move this one to its left.")
			}
			tests[b.Test()] = true
		}
		for _, v := range c.cards(b.Cards, in)[len(in):] {
			v.skippable = v.skippable || card.Kind == Condition
			added = append(added, v)
		}
	}
	return added
}

func (c *checker) duration(at, what, iso string) time.Duration {
	if iso == "" {
		return 0
	}
	d, err := recipe.ParseDuration(iso)
	if err != nil || d <= 0 {
		c.fault(at, "The %s must be a length of time above zero.", what)
	}
	return d
}

func (c *checker) times(card *Card) {
	deadline := c.duration(card.ID, "deadline", card.Deadline)
	c.duration(card.ID, "time until it is due", card.Due)
	if every := c.duration(card.ID, "time between reminders", card.Remind); every > 0 && every < time.Minute {
		c.fault(card.ID, "Reminders must be at least a minute apart.")
	}
	switch after := c.duration(card.ID, "time until escalation", card.EscalateAfter); {
	case card.EscalateAfter != "" && len(card.EscalateTo) == 0:
		c.fault(card.ID, "Choose whom to escalate to.")
	case card.EscalateAfter == "" && len(card.EscalateTo) > 0:
		c.fault(card.ID, "Say after how long to escalate.")
	case deadline > 0 && after >= deadline:
		c.warn(card.ID, "The deadline comes before the escalation, which therefore never happens.")
	}
	c.named(card.ID, card.EscalateTo)
}

func (c *checker) wait(card *Card, in scope) {
	switch {
	case card.Until != "":
		if v := c.value(card.ID, card.Until, in); v != nil && (v.Type != Date || v.optional || v.skippable) {
			c.fault(card.ID, "“%s” must be a date that is always filled in.", v.Label)
		}
	case card.For == "":
		c.fault(card.ID, "Say how long to wait.")
	default:
		if _, err := recipe.ParseSpan(card.For); err != nil {
			c.fault(card.ID, "The wait must be a length of time.")
		}
	}
}

func (c *checker) table(card *Card, in scope) {
	table := c.offer.table(card.Table)
	if table == nil {
		c.fault(card.ID, "Choose a decision table.")
		return
	}
	c.key(card.ID, card.Result, card.Title(), c.keys)
	for _, input := range table.Inputs {
		v := in.find(input.Key)
		switch {
		case v == nil && (c.imported || !isValueKey(input.Key)):
		case v == nil || v.skippable:
			c.fault(card.ID, "The table reads “%s” (%s), which is not always there at this point.", cmp.Or(input.Label, input.Key), input.Key)
		case v.Type.comparedAs() != input.Type.comparedAs():
			c.fault(card.ID, "The table’s column “%s” and the field “%s” are of different types.", input.Label, v.Label)
		}
	}
}

func (c *checker) subProcess(card *Card, in scope) {
	switch at := slices.IndexFunc(c.offer.Processes, func(p Process) bool { return p.Key == card.Process }); {
	case card.Process == "":
		c.fault(card.ID, "Choose the process to run.")
	case card.Process == c.flow.Key:
		c.fault(card.ID, "A flow cannot run itself.")
	case at < 0:
		c.fault(card.ID, "The process “%s” is not published, or not on offer. Choose another.", clip(card.Process))
	case !c.imported:
		for _, need := range c.offer.Processes[at].Needs {
			if v := in.find(need.Key); v == nil || v.optional || v.skippable || v.Type.comparedAs() != need.Type.comparedAs() {
				c.fault(card.ID, "That flow needs “%s”. Add a required field of its type, with the key “%s”.", need.Label, need.Key)
			}
		}
	}
}

func (c *checker) automatic(card *Card) {
	if card.Action == (Action{}) {
		c.fault(card.ID, "Choose what this step does.")
	}
	for _, a := range []Action{card.Action, card.Undo} {
		switch step := c.offer.step(a); {
		case a == Action{}:
		case a.Method != "":
			c.call(card.ID, a)
		case step == nil:
			c.fault(card.ID, "The service does not offer “%s”. Choose another step.", clip(a.Handler+a.Topic))
		case step.InTx != a.InTx:
			c.fault(card.ID, "The service has changed how “%s” runs. Choose it again.", step.Title)
		}
	}
	if card.Result != "" {
		c.key(card.ID, card.Result, card.Title(), c.keys)
	}
	if card.Attempts < 0 || card.Attempts > 100 {
		c.fault(card.ID, "Choose from 1 to 100 attempts.")
	}
}

func (c *checker) call(at string, a Action) {
	fixed, _, _ := strings.Cut(a.URL, "${")
	address, err := url.Parse(fixed)
	if err != nil || !slices.Contains(c.offer.Hosts, recipe.Origin(address)) || address.Path == "" && fixed != a.URL {
		c.fault(at, "Begin the address with a host that the service offers, and a slash: %s.", cmp.Or(strings.Join(c.offer.Hosts, ", "), "it offers none"))
	}
}

// Names lists the users and groups that a flow names outright.
func (f *Flow) Names() []Person {
	all := slices.Clone(f.Starters)
	for card := range f.All() {
		all = slices.Concat(all, card.People, card.EscalateTo)
	}
	named := map[Person]bool{}
	for _, p := range all {
		if p.Kind == Manager {
			p = Person{Kind: User, Value: p.Value}
		}
		if p.Value != "" && (p.Kind == User || p.Kind == Group) {
			named[p] = true
		}
	}
	return slices.SortedFunc(maps.Keys(named), func(a, b Person) int { return cmp.Compare(a.Value, b.Value) })
}
