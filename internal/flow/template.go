package flow

import "cmp"

// Template is something to start a flow from.
type Template struct {
	Named
	Description string `json:"description"`
}

// Templates lists what FromTemplate takes.
var Templates = []Template{
	{Named{"purchase", "Purchase request"}, "The manager, then finance and the director as a table of amounts says."},
	{Named{"leave", "Leave request"}, "The manager, a second approval for long leave, and a copy to HR."},
	{Named{"expense", "Expense claim"}, "Rows of expenses, approved by the manager and paid by finance."},
	{Named{"blank", "Blank flow"}, "One field and one approval, to build on."},
}

// Cast is who plays the parts of a template in one company.
type Cast struct {
	Manager, Finance, HR, Director Person
	Currency                       string
}

// FromTemplate returns a flow with no faults, and its table if it has one. The flow is nil for an unknown template.
func FromTemplate(template, key string, cast Cast) (*Flow, *Grid) {
	cast.Currency = cmp.Or(cast.Currency, "EUR")
	switch template {
	case "purchase":
		return purchase(key, cast)
	case "leave":
		return leave(key, cast), nil
	case "expense":
		return expense(key, cast), nil
	case "blank":
		return &Flow{Key: key, Prefix: "REQ", Form: []Field{{Key: "subject", Label: "Subject", Type: Text, Required: true}},
			Cards: []*Card{approval("Manager", "Manager’s approval", cast.Manager)}}, nil
	}
	return nil, nil
}

func approval(id, name string, by Person) *Card {
	return &Card{ID: id, Kind: Approval, Name: name, People: []Person{by}, Due: "P2D"}
}

// onlyIf is a condition with one branch that does something.
func onlyIf(id, question, answer string, rule Rule, cards ...*Card) *Card {
	return &Card{ID: id, Kind: Condition, Name: question, Branches: []*Branch{
		{ID: id + "Yes", Name: answer, Rules: []Rule{rule}, Cards: cards}, {ID: id + "No", Otherwise: true},
	}}
}

func purchase(key string, cast Cast) (*Flow, *Grid) {
	levels := []string{"Manager", "Finance", "Director"}
	table := &Grid{
		Key: key + "-limits", Name: "Approval limits", HitPolicy: "FIRST",
		Inputs:  []Value{{Key: "amount", Label: "Amount", Type: Money}},
		Outputs: []Value{{Key: "level", Label: "Last approver", Type: Choice, Choices: levels}},
		Rows:    []GridRow{{Cells: []string{"<= 1000", levels[0]}}, {Cells: []string{"<= 10000", levels[1]}}, {Cells: []string{"", levels[2]}, Note: "All that is larger"}},
	}
	level := func(name string) []Rule { return []Rule{{Field: "limits.level", Op: "=", Value: name, As: Text}} }
	return &Flow{
		Key: key, Prefix: "PUR", Description: "Ask to buy goods or services.",
		Form: []Field{
			{Key: "item", Label: "What to buy", Type: Text, Required: true},
			{Key: "amount", Label: "Amount", Type: Money, Currency: cast.Currency, Required: true},
			{Key: "reason", Label: "Why it is needed", Type: LongText},
			{Key: "quote", Label: "Supplier’s quote", Type: File},
		},
		Cards: []*Card{
			approval("Manager", "Manager’s approval", cast.Manager),
			{ID: "Limits", Kind: Table, Name: "Look up the limits", Table: table.Key, Result: "limits"},
			{ID: "Level", Kind: Condition, Name: "Who else must approve?", Branches: []*Branch{
				{ID: "Large", Name: "Large", Rules: level(levels[2]), Cards: []*Card{
					approval("FinanceFirst", "Finance’s check", cast.Finance), approval("Director", "Director’s approval", cast.Director),
				}},
				{ID: "Medium", Name: "Medium", Rules: level(levels[1]), Cards: []*Card{approval("Finance", "Finance’s approval", cast.Finance)}},
				{ID: "Small", Name: "Small", Otherwise: true},
			}},
		},
	}, table
}

func leave(key string, cast Cast) *Flow {
	return &Flow{
		Key: key, Prefix: "LV", Description: "Ask for time off.",
		Form: []Field{
			{Key: "kind", Label: "Kind of leave", Type: Choice, Choices: []string{"Holiday", "Unpaid", "Parental"}, Required: true},
			{Key: "first_day", Label: "First day", Type: Date, Required: true},
			{Key: "days", Label: "Working days", Type: Number, Required: true},
			{Key: "stand_in", Label: "Who stands in", Type: Someone},
		},
		Cards: []*Card{
			approval("Manager", "Manager’s approval", cast.Manager),
			onlyIf("Length", "How long is it?", "Long leave", Rule{Field: "days", Op: ">", Value: "10", As: Number}, approval("Director", "Director’s approval", cast.Director)),
			{ID: "Tell", Kind: Copy, Name: "Tell HR", People: []Person{cast.HR}},
		},
	}
}

func expense(key string, cast Cast) *Flow {
	return &Flow{
		Key: key, Prefix: "EXP", Description: "Get back what you have paid for the company.",
		Form: []Field{
			{Key: "purpose", Label: "Purpose", Type: Text, Required: true},
			{Key: "expenses", Label: "Expenses", Type: Rows, Required: true, Columns: []Field{
				{Key: "day", Label: "Date", Type: Date, Required: true},
				{Key: "what", Label: "What", Type: Text, Required: true},
				{Key: "amount", Label: "Amount", Type: Money, Currency: cast.Currency, Required: true},
			}},
			{Key: "receipts", Label: "Receipts", Type: File},
		},
		Cards: []*Card{
			approval("Manager", "Manager’s approval", cast.Manager),
			onlyIf("Size", "How much is it?", "Large claim", Rule{Field: "sum(expenses.amount)", Op: ">", Value: "500", As: Number},
				approval("Director", "Director’s approval", cast.Director)),
			{ID: "Pay", Kind: Task, Name: "Pay the claim", People: []Person{cast.Finance}, Due: "P5D",
				Fields: []Field{{Key: "payment", Label: "Payment reference", Type: Text, Required: true}}},
		},
	}
}
