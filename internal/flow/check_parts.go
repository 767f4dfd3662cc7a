package flow

import (
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/currency"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

var (
	keyPattern      = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,59}$`)
	valueKeyPattern = regexp.MustCompile(`^` + valuePattern + `$`)
)

// Reserved are the words that cannot be a variable, because an expression gives them a meaning.
var Reserved = strings.Fields(`requester directory execution arguments response headers and or not in if then else for return some every satisfies
	between instance of function true false null nil empty let eq ne lt gt le ge div mod contains matches date time duration sum count now today
	number string`)

func isValueKey(key string) bool { return valueKeyPattern.MatchString(key) }

func (c *checker) name(at, what, name string, required bool) {
	if strings.TrimSpace(name) == "" && required {
		c.fault(at, "%s needs a name.", what)
	} else if len(name) > text.MaxName && !c.imported {
		c.fault(at, "%s has too long a name.", what)
	}
}

// key claims a variable. Keys that differ only in case would be one field of a Go struct.
func (c *checker) key(at, key, label string, taken map[string]string) {
	switch other, clash := taken[strings.ToLower(key)]; {
	case !keyPattern.MatchString(key):
		c.fault(at, "“%s” needs a key of Latin letters, digits and _, with a letter first.", clip(label))
	case slices.Contains(Reserved, key):
		c.fault(at, "“%s” has the key “%s”, which is a reserved word. Change it.", clip(label), key)
	case clash:
		c.fault(at, "“%s” has the same key as “%s”, and would overwrite it. Change the key “%s”.", clip(label), clip(other), key)
	default:
		taken[strings.ToLower(key)] = label
	}
}

func (c *checker) fields(at string, fields []Field, taken map[string]string) {
	if len(fields) > MaxFields {
		c.fault(at, "A form has at most %d fields.", MaxFields)
		return
	}
	for _, f := range fields {
		c.name(at, "Every field", f.Label, true)
		c.key(at, f.Key, f.Label, taken)
		switch f.Type {
		case Text, LongText, Number, Date, YesNo, Someone, File:
		case Money:
			if unit, err := currency.ParseISO(f.Currency); err != nil || unit.String() != f.Currency {
				c.fault(at, "“%s” needs a currency code, such as EUR, RUB or CNY.", clip(f.Label))
			}
		case Choice:
			if distinct := slices.Compact(slices.Sorted(slices.Values(f.Choices))); len(distinct) == 0 || distinct[0] == "" {
				c.fault(at, "“%s” needs something to choose from.", clip(f.Label))
			} else if len(distinct) < len(f.Choices) {
				c.fault(at, "“%s” has the same choice twice.", clip(f.Label))
			}
		case Rows:
			if len(f.Columns) == 0 || slices.ContainsFunc(f.Columns, func(column Field) bool { return column.Type == Rows || column.Type == File }) {
				c.fault(at, "“%s” needs columns, and none of them can be a file or more rows.", clip(f.Label))
			} else {
				c.fields(at, f.Columns, map[string]string{})
			}
		default:
			c.fault(at, "“%s” needs a type.", clip(f.Label))
		}
	}
}

// value returns nil for a value that is not there, which it reports unless the flow was imported.
func (c *checker) value(at, key string, in scope) *Value {
	v := in.find(key)
	switch later := c.everywhere.find(key); {
	case v != nil, c.imported && isValueKey(key):
	case key == "":
		c.fault(at, "Choose a field.")
	case later != nil:
		c.fault(at, "“%s” is not filled in yet at this point. Move this card below the one that sets it.", later.Label)
	default:
		c.fault(at, "This uses “%s”, which no longer exists. Choose another field.", clip(key))
	}
	return v
}

// named checks a list that can hold only users and groups.
func (c *checker) named(at string, people []Person) {
	for _, p := range people {
		switch {
		case p.Kind != User && p.Kind != Group:
			c.fault(at, "Only people and groups can be chosen here.")
		case text.NameFault(p.Value) != "" || strings.ContainsAny(p.Value, ",{") || p.Value[0] == '=' || strings.TrimSpace(p.Value) != p.Value:
			c.fault(at, "“%s” cannot be the id of a %s: it must not be empty, begin with = or hold a comma or a brace.", clip(p.Value), p.Kind)
		case c.offer.Strangers[p]:
			c.fault(at, "The directory has no %s “%s”. Choose another.", p.Kind, clip(p.Value))
		}
	}
}

func (c *checker) people(card *Card, in scope) {
	sure, open := false, false
	for i, p := range card.People {
		maybeEmpty := false
		switch p.Kind {
		case Manager:
			c.manager(card.ID, p)
		case UserIn, GroupIn:
			v := c.value(card.ID, p.Value, in)
			if maybeEmpty = v != nil && v.optional; v != nil && (v.skippable || v.Type.comparedAs() != Text) {
				c.fault(card.ID, "“%s” must be a name, and not come from a branch that may be skipped.", v.Label)
			}
		case UserBy, GroupBy:
		default:
			c.named(card.ID, []Person{p})
		}
		if card.Kind == Approval && !card.Self && p == (Person{Kind: UserIn, Value: Requester}) {
			c.fault(card.ID, "Requesters cannot approve their own requests. Allow that under “Advanced”, or use a task.")
		}
		if slices.Contains(card.People[:i], p) {
			c.fault(card.ID, "Somebody is chosen twice.")
		}
		sure, open = sure || !maybeEmpty, open || p.IsGroup() || p.Kind == UserIn || p.Kind == UserBy
		if card.Mode == InTurn && i > 0 && card.People[i-1].IsGroup() && !p.IsGroup() {
			c.fault(card.ID, "In turn, groups come after people. Move them to the end, or use a card for each.")
		}
	}
	switch {
	case len(card.People) == 0 && c.imported && card.Kind != Copy: // the loader warns that anyone may
	case len(card.People) == 0:
		c.fault(card.ID, "Choose who %s.", map[Kind]string{Approval: "approves", Task: "does this", Copy: "gets a copy"}[card.Kind])
	case len(card.People) > graph.MaxAssignees:
		c.fault(card.ID, "Choose at most %d people, or a group.", graph.MaxAssignees)
	case !sure:
		c.fault(card.ID, "If the field is left empty, there is nobody to ask. Make it required, or add somebody.")
	case card.Mode == Some && (card.Need < 1 || card.Need > graph.MaxAssignees):
		c.fault(card.ID, "Say how many must answer.")
	case card.Mode == Some && !open && card.Need > len(card.People):
		c.fault(card.ID, "%d must answer, but only %d are chosen.", card.Need, len(card.People))
	case !slices.Contains([]Mode{Any, All, Some, InTurn}, card.Mode):
		c.fault(card.ID, "Choose how many must answer.")
	case card.Mode != Any && len(card.Fields) > 0:
		c.warn(card.ID, "Several people fill in the same fields, and the last answer counts.")
	}
}

// MaxLevel is how far above the requester a manager can be asked for.
const MaxLevel = 5

func (c *checker) manager(at string, p Person) {
	switch {
	case !c.offer.Directory:
		c.fault(at, "The service has no directory, so it does not know anyone’s manager. Choose people or a group.")
	case p.Level < 1 || p.Level > MaxLevel:
		c.fault(at, "Choose a manager from 1 to %d levels up.", MaxLevel)
	case p.Value != "":
		c.named(at, []Person{{Kind: User, Value: p.Value}})
	}
}

func (c *checker) condition(b *Branch, in scope) {
	if b.Expression != "" {
		c.expression(b.ID, b.Expression, in) // the loader reads the rest
		return
	}
	if len(b.Rules) == 0 {
		c.fault(b.ID, "Say when this branch is taken.")
	}
	for _, r := range b.Rules {
		v := c.value(b.ID, r.Field, in)
		ordered := slices.Contains([]string{"<", "<=", ">", ">="}, r.Op)
		switch {
		case r.Op == "empty" || r.Op == "filled":
		case !ordered && r.Op != "=" && r.Op != "!=" && r.Op != "contains":
			c.fault(b.ID, "Choose a comparison.")
		case v != nil && (v.Type.comparedAs() != r.As || v.Type == Rows || v.Type == File || ordered && v.Type != Date && r.As != Number || r.Op == "contains" && r.As != Text):
			c.fault(b.ID, "The type of “%s” has changed. Choose the comparison again.", v.Label)
		case r.As == Number:
			if _, err := TypedNumber(r.Value); err != nil {
				c.fault(b.ID, "%s.", capital(err.Error()))
			}
		case v == nil:
		case r.Value == "":
			c.fault(b.ID, "Give a value to compare “%s” with.", v.Label)
		case v.Type == Date:
			if _, err := time.Parse(time.DateOnly, r.Value); err != nil {
				c.fault(b.ID, "Give a date to compare “%s” with.", v.Label)
			}
		case len(v.Choices) > 0 && r.Op != "contains" && !slices.Contains(v.Choices, r.Value):
			c.fault(b.ID, "“%s” is not one of the choices of “%s”.", clip(r.Value), v.Label)
		}
	}
}

var (
	templatePart = regexp.MustCompile(`\$\{[^}]*}`)
	// notVariables are texts, filters, fields of something else, and functions, whose names may have spaces.
	notVariables = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\[[^\]]*]|\.\s*\w+|\b(?:(?:lower|upper|string|list|starts|ends|is|get or|get|date and|day of) )?\w+\(`)
	ownVariable  = regexp.MustCompile(`\b(?:for|some|every|let) (\w+)`)
	word         = regexp.MustCompile(`\b[A-Za-z_]\w*`)
)

// expression looks for variables that nothing sets. It only warns, as an automatic step may set more than it declares.
func (c *checker) expression(at, source string, in scope) {
	known := slices.Clone(Reserved)
	for _, m := range ownVariable.FindAllStringSubmatch(source, -1) {
		known = append(known, m[1])
	}
	for _, v := range in {
		variable, _, _ := strings.Cut(v.Key, ".")
		known = append(known, variable)
	}
	for _, name := range word.FindAllString(notVariables.ReplaceAllString(source, " "), MaxFields) {
		if !c.imported && !slices.Contains(known, name) {
			c.warn(at, "It reads “%s”, which is not the key of any field at this point.", clip(name))
		}
	}
}

// hiddenBy finds the commonest slip: "above 10,000" after "above 1,000".
func (b *Branch) hiddenBy(earlier *Branch) bool {
	if len(earlier.Rules) != 1 || earlier.Expression+b.Expression != "" || b.Any && len(b.Rules) > 1 {
		return false
	}
	first := earlier.Rules[0]
	return slices.ContainsFunc(b.Rules, func(r Rule) bool {
		own, other := r.number(), first.number()
		if own == nil || other == nil || r.Field != first.Field || r.Op == "" || !strings.HasPrefix(first.Op, r.Op[:1]) {
			return false
		}
		return r.Op[0] == '>' && own.Cmp(other) > 0 || r.Op[0] == '<' && own.Cmp(other) < 0
	})
}

func (r Rule) number() *big.Rat {
	plain, err := TypedNumber(r.Value)
	if err != nil || r.As != Number {
		return nil
	}
	n, _ := new(big.Rat).SetString(plain)
	return n
}

func capital(s string) string {
	if s != "" && s[0] >= 'a' && s[0] <= 'z' {
		return strings.ToUpper(s[:1]) + s[1:]
	}
	return s
}
