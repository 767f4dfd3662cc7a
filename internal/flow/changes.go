package flow

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/recipe"
)

// Change is one difference between two versions, in words.
type Change struct {
	// Subject is the card, field or row, and What the setting, or "added", "removed" or "moved".
	Subject string `json:"subject"`
	What    string `json:"what"`
	Before  string `json:"before,omitempty"`
	After   string `json:"after,omitempty"`
}

// An item is something with settings that may differ between two versions.
type item struct {
	id, title string
	// parent is the list that it is in.
	parent   string
	settings [][2]string
}

// Changes lists what publishing after would change. before is nil for the first version.
func Changes(before, after *Flow) []Change {
	if before == nil {
		return compare(after.items()[:1], after.items())
	}
	return compare(before.items(), after.items())
}

func compare(before, after []item) (changes []Change) {
	old, current := map[string]item{}, map[string]item{}
	for _, it := range before {
		old[it.id] = it
	}
	for _, it := range after {
		current[it.id] = it
	}
	stays := func(items []item) (ids []string) {
		for _, it := range items {
			if old[it.id].id != "" && current[it.id].id != "" && old[it.id].parent == current[it.id].parent {
				ids = append(ids, it.id)
			}
		}
		return ids
	}
	inPlace := common(stays(before), stays(after))
	for _, it := range after {
		was, existed := old[it.id]
		if !existed {
			changes = append(changes, Change{Subject: it.title, What: "added", After: it.summary()})
			continue
		}
		if !inPlace[it.id] {
			changes = append(changes, Change{Subject: it.title, What: "moved"})
		}
		for i, setting := range it.settings {
			if i < len(was.settings) && was.settings[i][1] != setting[1] {
				changes = append(changes, Change{it.title, setting[0], was.settings[i][1], setting[1]})
			}
		}
	}
	for _, it := range before {
		if _, exists := current[it.id]; !exists {
			changes = append(changes, Change{Subject: it.title, What: "removed", Before: it.summary()})
		}
	}
	return changes
}

// summary is an item's main setting, which follows its name.
func (it item) summary() string {
	for _, setting := range it.settings[1:] {
		if setting[1] != "" {
			return setting[1]
		}
	}
	return ""
}

// common returns the members of a longest subsequence that a and b share.
func common(a, b []string) map[string]bool {
	lengths := make([][]int32, len(a)+1)
	for i := range lengths {
		lengths[i] = make([]int32, len(b)+1)
	}
	for i := range slices.Backward(a) {
		for j := range slices.Backward(b) {
			if lengths[i][j] = max(lengths[i+1][j], lengths[i][j+1]); a[i] == b[j] {
				lengths[i][j] = lengths[i+1][j+1] + 1
			}
		}
	}
	shared := map[string]bool{}
	for i, j := 0, 0; i < len(a) && j < len(b); {
		switch {
		case a[i] == b[j]:
			shared[a[i]] = true
			i, j = i+1, j+1
		case lengths[i+1][j] >= lengths[i][j+1]:
			i++
		default:
			j++
		}
	}
	return shared
}

func (f *Flow) items() []item {
	labels := scope(valuesOf(f.Form))
	for c := range f.All() {
		labels = append(labels, valuesOf(c.Fields)...)
	}
	items := []item{{id: "flow", title: "The flow", settings: [][2]string{
		{"name", f.Name}, {"description", f.Description}, {"number prefix", f.Prefix}, {"who may file", cmp.Or(labels.people(f.Starters), "everybody")},
	}}}
	return labels.cardItems(fieldItems(items, RequestStep, f.Form), "", f.Cards)
}

func fieldItems(items []item, parent string, fields []Field) []item {
	for _, f := range fields {
		id := parent + "/" + f.Key
		items = fieldItems(append(items, item{id, "Field “" + f.Label + "”", parent, [][2]string{
			{"label", f.Label}, {"type", strings.TrimSpace(string(f.Type) + " " + f.Currency)}, {"required", yesNo(f.Required)},
			{"choices", strings.Join(f.Choices, ", ")}, {"help", f.Help},
		}}), id, f.Columns)
	}
	return items
}

func yesNo(b bool) string { return map[bool]string{true: "yes"}[b] }

func (s scope) cardItems(items []item, parent string, cards []*Card) []item {
	for _, c := range cards {
		mode := map[Mode]string{Any: "", All: "all", InTurn: "all, in turn", Some: strconv.Itoa(c.Need)}[c.Mode]
		items = fieldItems(append(items, item{"card " + c.ID, "“" + c.Title() + "”", parent, [][2]string{
			{"name", c.Name}, {"who", s.people(c.People)}, {"how many", mode}, {"may approve their own", yesNo(c.Self)},
			{"due after", span(c.Due)}, {"remind every", span(c.Remind)}, {"escalate after", span(c.EscalateAfter)}, {"escalate to", s.people(c.EscalateTo)},
			{"wait for", span(c.For)}, {"wait until", s.label(c.Until)}, {"table", c.Table}, {"action", c.Action.String()}, {"sub-process", c.Process},
			{"result’s key", c.Result}, {"attempts", strings.TrimPrefix(strconv.Itoa(c.Attempts), "0")}, {"undo", c.Undo.String()},
			{"cannot be undone", yesNo(c.Final)}, {"deadline", span(c.Deadline)}, {"note", c.Note},
		}}), c.ID, c.Fields)
		for i, b := range c.Branches {
			title := fmt.Sprintf("Branch “%s” of “%s”", cmp.Or(b.Name, strconv.Itoa(i+1)), c.Title())
			items = s.cardItems(append(items, item{"branch " + b.ID, title, c.ID, [][2]string{{"name", b.Name}, {"condition", s.test(b)}}}), b.ID, b.Cards)
		}
	}
	return items
}

func (a Action) String() string {
	return strings.Join(strings.Fields(strings.Join([]string{a.Handler, a.Topic, a.Method, a.URL, a.Body}, " ")), " ")
}

func (s scope) label(key string) string {
	if v := s.find(key); v != nil {
		return v.Label
	}
	return key
}

func (s scope) people(people []Person) string {
	names := make([]string, len(people))
	for i, p := range people {
		switch names[i] = p.Value; p.Kind {
		case Group:
			names[i] = "group " + p.Value
		case UserIn, GroupIn:
			names[i] = "whoever “" + s.label(p.Value) + "” names"
		case Manager:
			if names[i] = "the requester’s manager" + strings.Repeat("’s manager", max(0, min(p.Level, MaxLevel)-1)); p.Value != "" {
				names[i] += " (or else " + p.Value + ")"
			}
		}
	}
	return strings.Join(names, ", ")
}

func (s scope) test(b *Branch) string {
	if b.Otherwise {
		return "otherwise"
	}
	clauses := make([]string, len(b.Rules))
	for i, r := range b.Rules {
		clauses[i] = strings.TrimSpace(s.label(r.Field) + " " + r.Op + " " + r.Value)
	}
	return cmp.Or(b.Expression, strings.Join(clauses, map[bool]string{false: " and ", true: " or "}[b.Any]))
}

// span spells out an ISO 8601 duration.
func span(iso string) string {
	d, err := recipe.ParseDuration(iso)
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}} {
		if err == nil && d == unit.size {
			return "1 " + unit.name
		} else if err == nil && d > 0 && d%unit.size == 0 {
			return fmt.Sprintf("%d %ss", d/unit.size, unit.name)
		}
	}
	return iso
}

// GridChanges is Changes for a table.
func GridChanges(before, after *Grid) []Change {
	if before == nil {
		before = &Grid{Name: after.Name, HitPolicy: after.HitPolicy, Inputs: after.Inputs, Outputs: after.Outputs}
	}
	changes := compare(before.items(), after.items())
	old, current := before.lines(), after.lines()
	same := common(old, current)
	for i, j := 0, 0; i < len(old) || j < len(current); {
		gone, fresh := i < len(old) && !same[old[i]], j < len(current) && !same[current[j]]
		subject := fmt.Sprint("Row ", j+1)
		switch {
		case gone && fresh && reflect.DeepEqual(before.Columns(), after.Columns()):
			for at, column := range after.Columns() {
				if was, is := before.Rows[i].Cells[at], after.Rows[j].Cells[at]; was != is {
					changes = append(changes, Change{subject, column.Label, was, is})
				}
			}
			if was, is := before.Rows[i].Note, after.Rows[j].Note; was != is {
				changes = append(changes, Change{subject, "note", was, is})
			}
		case gone || j == len(current):
			changes = append(changes, Change{Subject: fmt.Sprint("Old row ", i+1), What: "removed", Before: before.spell(i)})
			j--
		case fresh || i == len(old):
			changes = append(changes, Change{Subject: subject, What: "added", After: after.spell(j)})
			i--
		}
		i, j = i+1, j+1
	}
	return changes
}

// lines identifies the rows by their contents. Equal ones are told apart by their count.
func (g *Grid) lines() []string {
	lines, seen := make([]string, len(g.Rows)), map[string]int{}
	for i, row := range g.Rows {
		line := string(encode(row))
		seen[line]++
		lines[i] = line + strconv.Itoa(seen[line])
	}
	return lines
}

func (g *Grid) spell(row int) string {
	var cells []string
	for i, column := range g.Columns() {
		if cell := g.Rows[row].Cells[i]; cell != "" {
			cells = append(cells, column.Label+": "+cell)
		}
	}
	return strings.Join(cells, "; ")
}

func (g *Grid) items() []item {
	items := []item{{id: "table", title: "The table", settings: [][2]string{{"name", g.Name}, {"which row counts", g.HitPolicy}}}}
	for i, v := range g.Columns() {
		side := strconv.FormatBool(i < len(g.Inputs))
		items = append(items, item{side + v.Key, "Column “" + v.Label + "”", side, [][2]string{{"label", v.Label}, {"type", string(v.Type)}, {"choices", strings.Join(v.Choices, ", ")}}})
	}
	return items
}
