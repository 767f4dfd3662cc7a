package flow

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/number"
)

// Rule compares a value with a constant.
type Rule struct {
	// Field is the Key of a Value.
	Field string `json:"field"`
	// Op is =, !=, <, <=, >, >=, contains, empty or filled.
	Op string `json:"op"`
	// Value is the constant as it was typed. As says whether it is Text, a Number or YesNo.
	Value string `json:"value,omitempty"`
	As    Type   `json:"as,omitempty"`
}

// comparedAs is the kind of constant that a value of this type is compared with. A date is text that sorts.
func (t Type) comparedAs() Type {
	switch t {
	case Number, Money:
		return Number
	case YesNo:
		return YesNo
	}
	return Text
}

// Test is the branch's condition as a file spells it. A field that was left
// empty equals nothing, and is neither above nor below anything.
func (b *Branch) Test() string {
	if b.Otherwise || b.Expression == "" && len(b.Rules) == 0 {
		return ""
	}
	if b.Expression != "" {
		return b.Expression
	}
	clauses := make([]string, len(b.Rules))
	for i, r := range b.Rules {
		clauses[i] = r.clause()
	}
	if b.Any {
		return "= " + strings.Join(clauses, " or ")
	}
	return "= " + strings.Join(clauses, " and ")
}

func (r Rule) clause() string {
	constant := Quote(r.Value)
	switch r.As {
	case YesNo:
		constant = fmt.Sprint(r.Value == "true")
	case Number:
		constant, _ = TypedNumber(r.Value) // Check reports one that cannot be read
		constant = cmp.Or(constant, "0")
	}
	switch r.Op {
	case "empty":
		return "(" + r.Field + " = null)"
	case "filled":
		return "(" + r.Field + " != null)"
	case "!=":
		return fmt.Sprintf("(%[1]s = null or %[1]s != %[2]s)", r.Field, constant)
	case "contains":
		return fmt.Sprintf("(%[1]s != null and contains(lower case(%[1]s), lower case(%[2]s)))", r.Field, constant)
	}
	return fmt.Sprintf("(%[1]s != null and %[1]s %[2]s %[3]s)", r.Field, r.Op, constant)
}

const (
	valuePattern    = `(?:sum\([\w.]+\)|[\w.]+)`
	quotedPattern   = `"(?:[^"\\]|\\.)*"`
	constantPattern = `(` + quotedPattern + `|[-\w.]+)`
)

var clausePattern = regexp.MustCompile(`\((` + valuePattern + `) (!?=) null(?: (?:and|or) (?:` + valuePattern + ` ([!<>=]=?) ` + constantPattern +
	`|contains\(lower case\(` + valuePattern + `\), lower case\((` + quotedPattern + `)\)\)))?\)( or )?`)

// SetTest is the inverse of Test. What Test could not have written from rules stays an expression.
func (b *Branch) SetTest(test string) {
	b.Rules, b.Any, b.Expression = nil, false, ""
	for _, m := range clausePattern.FindAllStringSubmatch(test, MaxFields) {
		r, constant := Rule{Field: m[1], Op: m[3]}, m[4]+m[5]
		switch {
		case constant == "":
			r.Op = map[string]string{"=": "empty", "!=": "filled"}[m[2]]
		case constant[0] == '"':
			r.Op, r.As, r.Value = cmp.Or(r.Op, "contains"), Text, unquote(constant)
		case constant == "true" || constant == "false":
			r.As, r.Value = YesNo, constant
		default:
			r.As, r.Value = Number, unambiguous(constant)
		}
		b.Rules, b.Any = append(b.Rules, r), b.Any || m[6] != ""
	}
	if b.Test() != test {
		b.Rules, b.Any, b.Expression = nil, false, test
	}
}

var (
	quoter   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
	unquoter = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\r`, "\r", `\t`, "\t")
)

// Quote writes text as a constant of FEEL.
func Quote(s string) string { return `"` + quoter.Replace(s) + `"` }

func unquote(s string) string { return unquoter.Replace(s[1 : len(s)-1]) }

// moneyMark is what a spreadsheet shows beside an amount.
var moneyMark = regexp.MustCompile(`^(?:\p{Sc}|[A-Z]{3}\b) ?| ?(?:\p{Sc}|[A-Z]{3}|руб\.?|元)$`)

// TypedNumber reads a number as people and spreadsheets write it, and never guesses.
func TypedNumber(typed string) (string, error) {
	s := moneyMark.ReplaceAllString(strings.TrimSpace(number.Fold(typed)), "")
	if number.Ambiguous(s) {
		return "", fmt.Errorf("“%s” could be read in two ways: write %s for thousands, or %s0 for decimals", s, number.Ungroup(s), s)
	}
	if plain, ok := number.Parse(s); ok && len(s) <= 40 {
		return plain, nil
	}
	if s == "" {
		return "", errors.New("a number is missing")
	}
	return "", fmt.Errorf("“%s” is not a number; write it like 1250.50", clip(typed))
}

// unambiguous writes a plain number so that TypedNumber reads it back.
func unambiguous(plain string) string {
	if number.Ambiguous(plain) {
		return plain + "0"
	}
	return plain
}

var dottedDate = regexp.MustCompile(`^\d{1,2}\.\d{1,2}\.\d{4}$`)

// typedDate reads a date whose order of day and month is not in doubt.
func typedDate(typed string) (string, error) {
	s, layout := strings.TrimSpace(typed), "2006-1-2"
	if dottedDate.MatchString(s) {
		layout = "2.1.2006"
	}
	day, err := time.Parse(layout, strings.ReplaceAll(s, "/", "-"))
	if err != nil {
		return "", fmt.Errorf("“%s” is not a date with the year first; write it like 2030-01-31", clip(typed))
	}
	return day.Format(time.DateOnly), nil
}

func clip(s string) string {
	if runes := []rune(strings.TrimSpace(s)); len(runes) > 40 {
		return string(runes[:40]) + "…"
	}
	return strings.TrimSpace(s)
}
