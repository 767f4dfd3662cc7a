package flow

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var cast = Cast{Manager: Person{Kind: Manager, Level: 1}, Finance: Person{Kind: Group, Value: "finance"}, HR: Person{Kind: Group, Value: "hr"}, Director: Person{Kind: User, Value: "dana"}}

func template(name string) (*Flow, *Offer) {
	f, table := FromTemplate(name, name, cast)
	f.Name = name
	offer := &Offer{Directory: true, Hosts: []string{"https://erp.example.com"}, Steps: []Step{{Title: "Order", Action: Action{Handler: "order"}}}}
	if table != nil {
		offer.Tables = []TableOffer{{Named: Named{table.Key, table.Name}, Inputs: table.Inputs, Outputs: table.Outputs}}
	}
	return f, offer
}

func TestTemplatesHaveNoFindings(t *testing.T) {
	for _, each := range Templates {
		f, offer := template(each.Key)
		if findings := Check(f, offer, false); len(findings) > 0 {
			t.Errorf("%s: %+v", each.Key, findings)
		}
	}
}

func TestFaultsAreOnTheirCards(t *testing.T) {
	add := func(c Card) func(*Flow) {
		c.ID, c.Name = "New", "New"
		return func(f *Flow) { f.Cards = append(f.Cards, &c) }
	}
	rule := func(r Rule) func(*Flow) { return func(f *Flow) { f.Cards[2].Branches[0].Rules = []Rule{r} } }
	for _, test := range []struct {
		at, want string
		edit     func(*Flow)
	}{
		{"New", "Choose who approves", add(Card{Kind: Approval})},
		{"New", "3 must answer, but only 1", add(Card{Kind: Approval, Mode: Some, Need: 3, People: []Person{cast.Director}})},
		{"New", "groups come after people", add(Card{Kind: Approval, Mode: InTurn, People: []Person{cast.Finance, cast.Director}})},
		{"New", "no group “finanse”", add(Card{Kind: Approval, People: []Person{{Kind: Group, Value: "finanse"}}})},
		{"New", "cannot be the id", add(Card{Kind: Approval, People: []Person{{Kind: User, Value: "${requester}"}}})},
		{"New", "left empty, there is nobody", add(Card{Kind: Task, People: []Person{{Kind: UserIn, Value: "reason"}}})},
		{"New", "same key as “Amount”", add(Card{Kind: Task, People: []Person{cast.Director}, Fields: []Field{{Key: "Amount", Label: "Sum", Type: Number}}})},
		{"New", "does not offer “pay”", add(Card{Kind: Automatic, Action: Action{Handler: "pay"}})},
		{"New", "Begin the address with a host", add(Card{Kind: Automatic, Action: Action{Method: "GET", URL: "https://erp.example.com${item}"}})},
		{"New", "cannot approve their own", add(Card{Kind: Approval, People: []Person{{Kind: UserIn, Value: Requester}}})},
		{"New", "cannot run itself", add(Card{Kind: Call, Process: "purchase"})},
		{"New", "must be a date", add(Card{Kind: Wait, Until: "item"})},
		{"Limits", "not always there", func(f *Flow) { f.Form = slices.Delete(f.Form, 1, 2) }},
		{"Large", "not filled in yet", func(f *Flow) { f.Cards[1], f.Cards[2] = f.Cards[2], f.Cards[1] }},
		{"Large", "no longer exists", rule(Rule{Field: "gone", Op: "filled"})},
		{"Large", "two ways", rule(Rule{Field: "amount", Op: ">", Value: "1,000", As: Number})},
		{"Large", "type of “Amount” has changed", rule(Rule{Field: "amount", Op: "=", Value: "5", As: Text})},
		{"Large", "not one of the choices", rule(Rule{Field: "limits.level", Op: "=", Value: "Board", As: Text})},
		{"Medium", "Move this one to its left", func(f *Flow) {
			for i, limit := range []string{"1000", "10 000"} {
				f.Cards[2].Branches[i].Rules = []Rule{{Field: "amount", Op: ">", Value: limit, As: Number}}
			}
		}},
		{"Large", "reads “amuont”", func(f *Flow) {
			f.Cards[2].Branches[0].Expression = `= starts with(lower case(item), "x y") and limits.level != null and (some n in [1] satisfies amuont > n)`
		}},
		{"New", "reads “price”", add(Card{Kind: Automatic, Action: Action{Method: "GET", URL: "https://erp.example.com/buy/${item}?at=${price}"}})},
		{"New", "needs “Days”", add(Card{Kind: Call, Process: "leave"})},
		{RequestStep, "reserved word", func(f *Flow) { f.Form[0].Key = Requester }},
		{RequestStep, "currency code", func(f *Flow) { f.Form[1].Currency = "euro" }},
	} {
		f, offer := template("purchase")
		offer.Strangers = map[Person]bool{{Kind: Group, Value: "finanse"}: true}
		offer.Processes = []Process{{Named{Key: "leave"}, []Value{{Key: "days", Label: "Days", Type: Number}}}}
		test.edit(f)
		findings := Check(f, offer, false)
		if !slices.ContainsFunc(findings, func(f Finding) bool { return f.At == test.at && strings.Contains(f.Message, test.want) }) {
			t.Errorf("want %q at %s, got %+v", test.want, test.at, findings)
		} else if strings.HasPrefix(test.want, "reads") && len(findings) > 1 {
			t.Errorf("other words were taken for variables: %+v", findings)
		}
	}
}

func TestDecodeRefusesWhatIsPastItsLimits(t *testing.T) {
	deep := `[]`
	for range MaxDepth + 1 {
		deep = `[{"id":"a","kind":"parallel","branches":[{"id":"b","cards":` + deep + `}]}]`
	}
	for _, cards := range []string{deep, `[null]`, `[` + strings.Repeat(`{},`, MaxCards) + `{}]`, `[{"colour":"red"}]`} {
		if _, err := Decode([]byte(`{"cards":` + cards + `}`)); err == nil {
			t.Errorf("accepted %.60s", cards)
		}
	}
}

func TestCells(t *testing.T) {
	amount, team := Value{Type: Money}, Value{Type: Text}
	for _, test := range []struct {
		column      Value
		typed, want string
	}{
		{amount, "", "-"}, {amount, "> 10 000,50", "> 10000.5"}, {amount, "≥1.250,00 €", ">= 1250"}, {amount, "<= $1,250.00", "<= 1250"},
		{amount, "1\u00a0000 – 5\u00a0000", "[1000..5000]"}, {amount, "100-200", "[100..200]"}, {amount, "(0..1,5]", "(0..1.5]"},
		{amount, "> 1000 and <= 5000", "(1000..5000]"}, {amount, "-5", "-5"}, {amount, "1; 2,5", "1, 2.5"}, {amount, "<> 0", "not(0)"},
		{amount, "１２００", "1200"}, {amount, "=> limit", "> limit"},
		{amount, "1,250", "two ways"}, {amount, "lots", "not a number"}, {amount, "50%", "not a number"},
		{team, "IT, HR", `"IT", "HR"`}, {team, `"Smith, J"; 财务、Сбыт`, `"Smith, J", "财务", "Сбыт"`}, {team, "≠ IT", `not("IT")`},
		{Value{Type: Choice, Choices: []string{"Food, drink"}}, "Food, drink", `"Food, drink"`},
		{Value{Type: Choice, Choices: []string{"Food"}}, "food", "not one of the choices"},
		{Value{Type: YesNo}, "ИСТИНА", "true"},
		{Value{Type: Date}, ">= 31.01.2030", `>= "2030-01-31"`}, {Value{Type: Date}, "2030/1/5..2030-02-01", `["2030-01-05".."2030-02-01"]`},
		{Value{Type: Date}, "01/02/2030", "year first"},
	} {
		got, err := test.column.when(test.typed)
		if err == nil && got != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q gave %q, %v; want %q", test.typed, got, err, test.want)
		}
		if again, _ := test.column.when(test.column.Cell(got, false)); err == nil && again != got {
			t.Errorf("%q is shown as %q, which means %q", got, test.column.Cell(got, false), again)
		}
	}
}

func TestPaste(t *testing.T) {
	_, g := FromTemplate("purchase", "p", cast)
	for copied, want := range map[string][][]string{
		"<= 1 000,50\tManager\r\n\t\r\n\r\n\tDirector\r\n":                                     {{"<= 1 000,50", "Manager"}, {"", "Director"}},
		"Limits 2030\t\n\nlast approver\tOwner\tAMOUNT\tNote\nFinance\tAnn\t< 5\t\"a\nb\"\"\"": {{"< 5", "Finance", "a\nb\""}},
		"\"a\",\"b\"\t5\" disk": {{`"a","b"`, `5" disk`}},
	} {
		if got, _ := g.Paste(copied); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %q, want %q", copied, got, want)
		}
	}
}

func TestChangesSayWhatDiffers(t *testing.T) {
	before, _ := template("leave")
	after, _ := template("leave")
	after.Cards[1].Branches[0].Rules[0].Value = "15"
	after.Cards = []*Card{after.Cards[2], after.Cards[0], after.Cards[1], {ID: "Pause", Kind: Wait, For: "P3D"}}
	after.Form = after.Form[:3]
	wantChanges(t, Changes(before, after), []Change{
		{"“Tell HR”", "moved", "", ""},
		{"Branch “Long leave” of “How long is it?”", "condition", "Working days > 10", "Working days > 15"},
		{"“Wait”", "added", "", "3 days"},
		{"Field “Who stands in”", "removed", "user", ""},
	})

	_, old := FromTemplate("purchase", "p", cast)
	_, table := FromTemplate("purchase", "p", cast)
	table.Rows[0].Cells[0] = "<= 500"
	table.Rows = slices.Insert(table.Rows, 2, GridRow{Cells: []string{"7", "Manager"}})
	wantChanges(t, GridChanges(old, table), []Change{{"Row 1", "Amount", "<= 1000", "<= 500"}, {"Row 3", "added", "", "Amount: 7; Last approver: Manager"}})
}

func wantChanges(t *testing.T, got, want []Change) {
	t.Helper()
	if !slices.Equal(got, want) {
		shown, _ := json.MarshalIndent(got, "", " ")
		t.Errorf("got %s", shown)
	}
}
