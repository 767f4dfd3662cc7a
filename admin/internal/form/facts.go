package form

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/admin/internal/web"
)

// A Fact is a field of a payload or an answer, for people who do not read JSON.
type Fact struct {
	Label, Text string
	Time        time.Time
	Hidden      bool
	// JSON is a value that is too deep or too long to spell out.
	JSON json.RawMessage
	// FileID and Size are set for a file, whose name is Text, and Link where it can be had.
	FileID, Size, Link string
	// Table is set for repeating rows, whose JSON is Text.
	Table  *Table
	userID string
	// Was is what an answer had here in the round before, if that differs.
	Was *Fact
}

// LinkFiles makes each file lead to prefix and its id.
func LinkFiles(facts []Fact, prefix string) []Fact {
	for i, f := range facts {
		if f.FileID != "" {
			facts[i].Link = prefix + url.PathEscape(f.FileID)
		}
	}
	return facts
}

// Compared notes on each fact what it was before, and adds those that are gone.
func Compared(facts, before []Fact) []Fact {
	for i, f := range facts {
		was := Fact{Text: "nothing"}
		if at := slices.IndexFunc(before, func(b Fact) bool { return b.Label == f.Label }); at >= 0 {
			was = before[at]
		}
		if was.Text != f.Text || was.FileID != f.FileID {
			facts[i].Was = &was
		}
	}
	for _, b := range before {
		if !slices.ContainsFunc(facts, func(f Fact) bool { return f.Label == b.Label }) {
			facts = append(facts, Fact{Label: b.Label, Text: "nothing", Was: &b})
		}
	}
	return facts
}

func isFile(value gjson.Result) bool {
	return value.IsObject() && len(value.Get("id").Str) == 36 && value.Get("name").Str != "" && value.Get("size").Int() > 0 && len(value.Map()) == 3
}

const maxFacts, maxFactDepth = 100, 3

// FactsOf lists a document's fields, with the titles and in the order of its form if it has one.
func FactsOf(document json.RawMessage, form *Field) []Fact {
	if len(document) == 0 {
		return nil
	}
	facts := addFacts(nil, nil, gjson.ParseBytes(document), form)
	if len(facts) > maxFacts {
		return []Fact{{Label: "All", JSON: document}}
	}
	return facts
}

func addFacts(facts []Fact, path []string, value gjson.Result, form *Field) []Fact {
	f := Fact{Label: cmp.Or(strings.Join(path, " · "), "All"), Text: value.String(), Hidden: value.Str == web.Placeholder}
	switch nested := value.Type == gjson.JSON; {
	case isFile(value):
		f.FileID, f.Text, f.Size = value.Get("id").Str, value.Get("name").Str, size(value.Get("size").Int())
	case form != nil && form.Kind == "rows" && value.IsArray() && len(value.Array()) <= form.MaxRows:
		f.Table = form.tableOf(value)
	case nested && len(path) < maxFactDepth:
		var members [][2]gjson.Result
		value.ForEach(func(key, member gjson.Result) bool {
			members = append(members, [2]gjson.Result{key, member})
			return true
		})
		// As unsigned, the -1 of a field that the form lacks comes last.
		slices.SortStableFunc(members, func(a, b [2]gjson.Result) int {
			return cmp.Compare(uint(form.place(a[0].Str)), uint(form.place(b[0].Str)))
		})
		for i := 0; i < len(members) && len(facts) <= maxFacts; i++ {
			name, inner := LabelOf(members[i][0].Str), (*Field)(nil)
			if at := form.place(members[i][0].Str); value.IsArray() {
				name = strconv.Itoa(i + 1)
			} else if at >= 0 {
				inner = form.Fields[at]
				name = inner.Label
			}
			facts = addFacts(facts, append(slices.Clip(path), name), members[i][1], inner)
		}
		return facts
	case nested:
		f.JSON = json.RawMessage(value.Raw)
	case f.Text == "":
		return facts
	case value.IsBool():
		f.Text = map[bool]string{true: "Yes", false: "No"}[value.Bool()]
	case value.Type == gjson.Number && form != nil && form.Currency != "":
		f.Text = form.amount(value.Raw)
	case form != nil && form.Kind == "user":
		f.userID = f.Text
	case value.Type == gjson.Number:
		f.Text = value.Raw
	default:
		f.Time, _ = time.Parse(time.RFC3339, f.Text) // most strings are no time
	}
	return append(facts, f)
}
