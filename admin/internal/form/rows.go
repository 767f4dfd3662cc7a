package form

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/steps"
)

// maxRows is how many repeating rows are read if the schema sets no limit.
const maxRows = 100

// rows is the settings of a field of the kind rows, whose Fields are the rows that have something in them.
type rows struct {
	schema  gjson.Result
	MaxRows int
}

// isRow reports whether a group is flat enough to be a row.
func (f *Field) isRow() bool {
	for _, inner := range f.Fields {
		if inner.Kind == "group" || inner.Kind == "rows" || inner.Kind == "file" || inner.Kind == "json" {
			return false
		}
	}
	return f.Kind == "group" && len(f.Fields) > 0
}

func (f *Field) newRow(at int) *Field {
	row := fieldOf(f.schema, f.path+"/"+strconv.Itoa(at), "", 0)
	row.Required, row.Label = true, f.Label
	return row
}

// Rows are those to show. An empty one follows, so that one more can be added without the script.
func (f *Field) Rows() []*Field {
	if len(f.Fields) >= f.MaxRows {
		return f.Fields
	}
	return append(f.Fields[:len(f.Fields):len(f.Fields)], f.newRow(len(f.Fields)))
}

// fillRows closes the gaps that empty rows leave, in typed too, so that a row's place is that in the result.
func (f *Field) fillRows(typed url.Values) {
	f.Fields = nil
	for at := range f.MaxRows + 1 {
		row := f.newRow(at)
		if row.Fill(typed); row.isEmpty() {
			continue
		}
		kept := f.newRow(len(f.Fields))
		for i, cell := range row.Fields {
			typed.Del(cell.Name())
			typed.Set(kept.Fields[i].Name(), cell.Value)
		}
		kept.Fill(typed)
		f.Fields = append(f.Fields, kept)
	}
}

func (f *Field) prefillRows(value gjson.Result) {
	f.Fields = nil
	for at, item := range value.Array() {
		f.Fields = append(f.Fields, f.newRow(at))
		f.Fields[at].Prefill(item)
	}
}

func (f *Field) rowValues(zone string, unreadable, missing map[string]string) json.RawMessage {
	items := make([]json.RawMessage, len(f.Fields))
	for i, row := range f.Fields {
		items[i] = row.value(zone, unreadable, missing)
	}
	return web.EncodeJSON(items)
}

// A Table is repeating rows as a fact.
type Table struct {
	Head []*Field
	Rows [][]Fact
}

func (f *Field) tableOf(value gjson.Result) *Table {
	t := &Table{Head: f.newRow(0).Fields}
	for _, item := range value.Array() {
		cells, members := make([]Fact, len(t.Head)), item.Map()
		for i, column := range t.Head {
			if facts := addFacts(nil, nil, members[column.key], column); len(facts) > 0 {
				cells[i] = facts[0]
			}
		}
		t.Rows = append(t.Rows, cells)
	}
	return t
}

// amount writes money with its thousands apart, in a way that reads the same in every country.
func (f *Field) amount(number string) string {
	whole, fraction, _ := strings.Cut(number, ".")
	if strings.ContainsAny(number, "eE-") {
		return number + "\u00a0" + f.Currency
	}
	for at := len(whole) - 3; at > 0; at -= 3 {
		whole = whole[:at] + "\u202f" + whole[at:]
	}
	if fraction != "" || f.places > 0 {
		whole += "." + fraction + strings.Repeat("0", max(0, f.places-len(fraction)))
	}
	return whole + "\u00a0" + f.Currency
}

// Described returns the facts of one value, given its schema, which may be nil, and its key.
func Described(key string, value, schema json.RawMessage) []Fact {
	field := fieldOf(gjson.ParseBytes(schema), key, key, 0)
	return addFacts(nil, []string{field.Label}, gjson.ParseBytes(value), field)
}

// PeopleIn adds the users whom facts name.
func PeopleIn(ids steps.Assignees, facts []Fact) steps.Assignees {
	eachFact(facts, func(f *Fact) { ids.Users = append(ids.Users, f.userID) })
	return ids
}

// Name replaces the ids of users by their names.
func (n Names) Name(facts []Fact) []Fact {
	eachFact(facts, func(f *Fact) { f.Text = cmp.Or(n.users[f.userID], f.Text) })
	return facts
}

func eachFact(facts []Fact, visit func(*Fact)) {
	for i := range facts {
		if visit(&facts[i]); facts[i].Table != nil {
			for _, row := range facts[i].Table.Rows {
				eachFact(row, visit)
			}
		}
	}
}
