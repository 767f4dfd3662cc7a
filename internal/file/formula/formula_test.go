package formula

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func testEnv(t testing.TB) Env {
	vars, err := Decode([]byte(`{"approved": true, "amount": 250.50, "count": 5, "type": "gold", "date": "2031-01-02", "in": 1,
		"big": 9007199254740993, "none": null, "word": "true", "name": "A/B \"c\"", "my name": "x", "huge": 1e999999999,
		"order": {"amount": 300, "lines": [{"price": 0.1}, {"price": 0.2}]}, "risks": ["red", "green"], "doc": "{\"a\": 1}"}`))
	if err != nil {
		t.Fatal(err)
	}
	return Env{Vars: vars.(Object), BusinessKey: "order-1", Now: time.Date(2031, 1, 2, 3, 4, 5, 0, time.UTC)}
}

func evaluate(env Env, code string, err error) (string, error) {
	if err != nil {
		return "", err
	}
	program, err := Compile(code)
	if err != nil {
		return "", err
	}
	value, err := program.Eval(env)
	if err != nil {
		return "", err
	}
	data, err := json.Marshal(value)
	return string(data), err
}

var values = [][2]string{
	{`${!approved}`, `false`},
	{` #{order.amount > 200} `, `true`},
	{`${type eq 'gold' and not (count lt 5)}`, `true`},
	{`${not approved == false}`, `true`},
	{`${count == 5.0 && in == 01}`, `true`},
	{`${count div 2 + count mod 2}`, `3.5`},
	{`${empty missing && empty none && !empty risks}`, `true`},
	{`${missing != null && missing.x > 1}`, `false`},
	{`${risks.contains('red') ? risks[1].toUpperCase() : '}'}`, `"GREEN"`},
	{`${execution.getVariable('missing') == null}`, `true`},
	{`${execution.processBusinessKey}`, `"order-1"`},
	{`${S(doc).prop("a").numberValue()}`, `1`},
	{`${big == 9007199254740992}`, `false`},
	{`${big + 2}`, `9007199254740995`},
	{`${amount}`, `250.50`},
	{`= not(approved)`, `false`},
	{`=type = "gold" and count between 1 and 5`, `true`},
	{`= some risk in risks satisfies risk = "red"`, `true`},
	{`= every a in risks satisfies some b in risks satisfies a != b`, `true`},
	{`= sum(for line in order.lines return line.price) = 0.3`, `true`},
	{`= if missing != null then missing.level else ["green"]`, `["green"]`},
	{`= {first: risks[1], "last one": risks[-1]}`, `{"first":"red","last one":"green"}`},
	{`= type in ("gold", "silver") and list contains(risks, "red")`, `true`},
	{"= `my name` + string(count)", `"x5"`},
	{`= get or else(missing, 3)`, `3`},
	{`= is defined(order.missing)`, `false`},
	{`= date and time("2031-01-02T00:00:00Z") < now()`, `true`},
	{`count == 5 && type == "gold" && date > "2031"`, `true`},
	{`count(order.lines, .price > 0.1)`, `1`},
	{`filter(risks, # == "blue")`, `[]`},
	{`order?.customer?.vip ?? false`, `false`},
	{`"blue" not in risks`, `true`},
	{`1 / 3`, `0.3333333333333333333333333333333333`},
	{`order == {lines: order.lines, amount: 300.0}`, `true`},
}

func TestValues(t *testing.T) {
	for _, c := range values {
		code, err := Expression(c[0])
		if got, err := evaluate(testEnv(t), code, err); got != c[1] || err != nil {
			t.Errorf("%s (as %s) = %s, %v; want %s", c[0], code, got, err, c[1])
		}
	}
}

func TestRefusedAtLoad(t *testing.T) {
	for source, want := range map[string]string{
		`${bean.decide(x)}`:              "calls the method decide",
		`${a} && ${b}`:                   "inside one",
		`${a = 1}`:                       `"=" is not expected`,
		`${a == “x”}`:                    "curly quote",
		`${a`:                            "ends too soon",
		`${execution.id}`:                "steps.From",
		`= a == 1`:                       "one =",
		`= items[price > 1]`:             "instead of a filter",
		`= order total > 1`:              "backticks",
		`= today() > due`:                `"today" is not supported`,
		`repeat("x", 1000000)`:           "repeat is not supported",
		`1..1000000`:                     "operator .. is not supported",
		`a matches "(x+)+"`:              "operator matches",
		`bpmn:getDataObject('approved')`: "unexpected token",
		``:                               "empty",
		strings.Repeat("a+", MaxBytes):   "longer than",
		"${" + strings.Repeat("(", 99):   "nested",
		strings.Repeat("1 < (", 40) + "a" + strings.Repeat(") < 2", 40): "more than 2000 parts",
	} {
		if _, err := Expression(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", source, err, want)
		}
	}
}

func TestNeverGuesses(t *testing.T) {
	doubling := "let a = [risks, risks];" + strings.Repeat("let a = [a, a];", 60)
	for source, want := range map[string]string{
		`${!missing}`:          `the variable "missing" is not set`,
		`${missing == 'no'}`:   `the variable "missing" is not set`,
		`= order.total > 1`:    `order is an object with no field "total"`,
		`${word == true}`:      `cannot compare the text "true" with true`,
		`${!none}`:             "found null where true or false is needed",
		`${none > 1}`:          "cannot compare null",
		`${risks[2] == 'x'}`:   "no item at the number 2",
		`${count / 0 > 1}`:     "divides by zero",
		`${huge > 1}`:          "more than 400 digits",
		doubling + "a":         "operations",
		doubling + "a == a":    "operations",
		doubling + "toJSON(a)": "operations",
		"let s = name;" + strings.Repeat("let s = s + s;", 60) + "s":                     "operations",
		strings.Repeat("all([1,2,3,4,5,6,7,8], ", 12) + "true" + strings.Repeat(")", 12): "operations",
	} {
		code, err := Expression(source)
		if err != nil {
			t.Fatalf("%.40s: %v", source, err)
		}
		if _, err := evaluate(testEnv(t), code, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", source, err, want)
		}
	}
}

func TestTemplatesKeepValuesAsText(t *testing.T) {
	for _, c := range []struct {
		source string
		escape Escape
		want   string
	}{
		{"clerk_${count}", AsText, "clerk_5"},
		{"${type}/x/${name}?n=#{count}", InURL, "gold/x/A%2FB%20%22c%22?n=5"},
		{`{"a": "\"${name}", "b": ${name}, "c": ${risks}}`, InJSON, `{"a": "\"A/B \"c\"", "b": "A/B \"c\"", "c": ["red","green"]}`},
		{"plain é\n", AsText, "plain é\n"},
	} {
		code, err := Template(c.source, c.escape)
		got, err := evaluate(testEnv(t), code, err)
		if want, _ := json.Marshal(c.want); got != string(want) || err != nil {
			t.Errorf("%s = %s, %v; want %s", c.source, got, err, want)
		}
	}
}

func FuzzExpression(f *testing.F) {
	for _, c := range values {
		f.Add(c[0])
	}
	env := testEnv(f)
	f.Fuzz(func(t *testing.T, source string) {
		ReadMethodCall(source)
		for _, read := range []func(string) (string, error){Expression, func(s string) (string, error) { return Template(s, InJSON) }} {
			code, err := read(source)
			if err == nil {
				_, err = evaluate(env, code, nil)
			}
			// expr turns a panic into an error.
			if err != nil && (strings.HasPrefix(err.Error(), "runtime error") || strings.HasPrefix(err.Error(), "interface conversion")) {
				t.Fatalf("%q as %q: %v", source, code, err)
			}
		}
	})
}
