package formula

import (
	"encoding/json"
	"errors"
	"io"
	"reflect"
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
	{`${'2031-01-02T03:34:05+01:00' < now()}`, `true`},
	{`${'2031-01-02T04:04:05+01:00' == now()}`, `true`},
	{`${dateTime().plusMonths(1).minusDays(3).toDate()}`, `"2031-01-30T03:04:05Z"`},
	{`${now().getTime() - dateTime().minusSeconds('2').getMillis()}`, `2000`},
	{`${'10' + '5'}`, `15`},
	{`${'1.5' * 2 + none - ''}`, `3`},
	{`${approved == 'true' && word == true && 'TRUE' && !'yes' && !none}`, `true`},
	{`${count == '5' && '10' > 9 && '10' < '9'}`, `true`},
	{`${none > 1 || none < 1 || none >= 1 || none == 0 || none == false}`, `false`},
	{`${none <= none}`, `true`},
	{`${word ? 1 : 2}`, `1`},
	{`${risks[-1]}`, `null`},
	{`${risks[2]}`, `null`},
	{`${risks['1']}`, `"green"`},
	{`${none.a.b}`, `null`},
	{`${approved.equals('true') || risks.contains(1) || type.equalsIgnoreCase(none)}`, `false`},
	{`${order.get('missing')}`, `null`},
	{`${order.getAmount() + order.lines[0].getPrice()}`, `300.1`},
	{`${execution.hasVariable('none') && execution.getVariable('ty'.concat('pe')) == 'gold'}`, `true`},
	{`${type.substring(1).concat(type.substring(0, 1)).replace('o', '.')}`, `".ldg"`},
	{`${'a,b,,'.split(',')}`, `["a","b"]`},
	{`${type.matches('g.l') || !type.matches('g.+') || type.indexOf('l') != 2}`, `false`},
	{`${amount.intValue()}`, `250`},
	{`${0.12345678901234567891 * 10 + 100000000000000000000}`, `100000000000000000001.2345678901234567891`},
	{`= duration("P10D") > duration("P9D") and duration("PT60M") = duration("PT1H")`, `true`},
	{`= now() + duration("P1D")`, `"2031-01-03T03:04:05Z"`},
	{`= {amount: amount * 2, tax: amount / 10}`, `{"amount":501,"tax":50.1}`},
	{`= ["b" in "abc", order.lines.price = null]`, `[false,false]`},
	{`= get or else(order.lines.price, 0)`, `[0.1,0.2]`},
	{`= "\u00e9"`, `"é"`},
	{`= date(date) - today()`, `"PT0S"`},
	{`now() + "PT90M"`, `"2031-01-02T04:34:05Z"`},
	{`now() - "2031-01-01T03:04:05Z" < "P10D"`, `true`},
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
		`${a[0].decide(x)}`:              "calls the method decide",
		`${a} && ${b}`:                   "inside one",
		`${a = 1}`:                       `"=" is not expected`,
		`${a == “x”}`:                    "curly quote",
		`${a`:                            "ends too soon",
		`${execution.parent}`:            "steps.From",
		`= a == 1`:                       "one =",
		`= tomorrow() > due`:             `no function "tomorrow"`,
		`= count(1, 2)`:                  `do not fit count(list)`,
		`${decide(name)}`:                `is not expected`,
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
		`${!missing}`:                    `the variable "missing" is not set`,
		`${missing == 'no'}`:             `the variable "missing" is not set`,
		`${order.total > 1}`:             `order is an object with no field "total"`,
		`word == true`:                   `cannot compare the text "true" with true`,
		`!none`:                          "found null where true or false is needed",
		`none > 1`:                       "cannot compare null",
		`risks[2] == 'x'`:                "no item at the number 2",
		`${type + name}`:                 "only adds",
		`${type > 1}`:                    `found the text "gold" where a number is needed`,
		`${count && approved}`:           "found the number 5 where true or false is needed",
		`${name.substring(99)}`:          "outside the text",
		`= for i in 1..9999999 return i`: "operations",
		`${count / 0 > 1}`:               "divides by zero",
		`${huge > 1}`:                    "more than 400 digits",
		doubling + "a":                   "operations",
		doubling + "a == a":              "operations",
		doubling + "toJSON(a)":           "operations",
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
		{`\${count} is ${count}${none} \#{x}`, AsText, "${count} is 5 #{x}"},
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

// These are conditions and mappings as the first release stored them.
func TestStoredCodeFollowsItsLanguage(t *testing.T) {
	for _, c := range [][3]string{
		{`${approved == 'true'}`, `(approved == ("true"))`, `true`},
		{`${'10' + '5' == 15}`, `((("10") + ("5")) == (15))`, `true`},
		{`= "b" in "abc"`, `(("b") in ("abc"))`, `false`},
		{`= {a: 2, count: a}.count = 2`, `(({"a": (2), "count": a})["count"] == (2))`, `true`},
		{`= "a b" = "a" + " b"`, `(("a  b") == (("a") + (" b")))`, `false`},
		{"", `(("P10D") > ("P9D"))`, `true`},
		{"", `(("PT60M") == ("PT1H"))`, `true`},
		{"", `(now() + ("P1D"))`, `"2031-01-03T03:04:05Z"`},
		{"", `(order["lines"]["price"] ?? (0))`, `[0.1,0.2]`},
		{"", `(order["lines"]["price"] == (nil))`, `false`},
	} {
		if got, err := evaluate(testEnv(t), RunningCondition(c[0], c[1]), nil); got != c[2] || err != nil {
			t.Errorf("%s stored as %s = %s, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
	const source, stored = `${N == 0}`, `(N == (0))`
	if code, err := Expression(source); err != nil || StoredCondition(source, code) != stored {
		t.Errorf("%s is stored as %s, %v, which makes a new version of an unchanged file", source, StoredCondition(source, code), err)
	}
}

// echo answers each call with its own description.
type echo struct{ err error }

func (e echo) Call(name string, args []Value) (Value, error) { return Object{name: args}, e.err }
func (e echo) Fact(name string) Value                        { return name }
func (e echo) Decide(key string, inputs Object) (Value, error) {
	return Object{key: inputs["n"]}, e.err
}

func TestHostCalls(t *testing.T) {
	env := testEnv(t)
	for _, c := range []struct {
		source, want string
		needs        Needs
	}{
		{`${approved ? risk.score(execution, '2' + 1) : 0}`, `{"risk.score":[3]}`, Needs{Handlers: []string{"risk.score"}}},
		{`${staff.getManager()}`, `{"staff.getManager":[]}`, Needs{Getters: []string{"staff.getManager"}}},
		{`${decide('who')}`, `{"who":null}`, Needs{Decisions: []string{"who"}}},
		{`= decide("who", {n: count + 1})`, `{"who":6}`, Needs{Decisions: []string{"who"}}},
		{`decide("who", {n: count}).who`, `5`, Needs{Decisions: []string{"who"}}},
	} {
		env.Host = echo{}
		code, err := Expression(c.source)
		if got, err := evaluate(env, code, err); got != c.want || err != nil || !reflect.DeepEqual(NeedsOf(code), c.needs) {
			t.Errorf("%s = %s, %v, and needs %v; want %s and %v", c.source, got, err, NeedsOf(code), c.want, c.needs)
		}
		env.Host = echo{err: io.EOF}
		if _, err := evaluate(env, code, nil); !errors.Is(err, io.EOF) {
			t.Errorf("%s lost the handler's error: %v", c.source, err)
		}
	}
}

func TestNullConditionSaysWhy(t *testing.T) {
	program, err := Compile(`feel("amont > 5")`)
	if err == nil {
		_, err = program.Holds(testEnv(t))
	}
	if err == nil || !strings.Contains(err.Error(), `because the variable "amont" is not set`) {
		t.Errorf("got %v", err)
	}
}
