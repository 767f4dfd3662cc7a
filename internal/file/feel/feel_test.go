package feel

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
)

func newRun() *Run {
	return &Run{Now: time.Date(2031, 1, 31, 3, 4, 5, 0, time.UTC), Variables: Context{
		"n": json.Number("5"), "date": "2031-02-01", "due": "2031-01-31T03:34:05+01:00", "Pre-bureau risk and terms": "low", "monthly income": json.Number("10"),
		"items": List{Context{"p": json.Number("1"), "k": "a"}, Context{"p": json.Number("2.5"), "k": "b"}},
	}}
}

func evaluate(source string) (result string, err error) {
	var names Names
	names.Add("Pre-bureau risk and terms")
	e, err := Parse(source, &names)
	if err != nil {
		return "", err
	}
	r := newRun()
	err = r.Do(func() {
		value := e.Eval(r, nil)
		r.Export(value)
		result = r.Literal(value)
	})
	return result, err
}

var cases = [][2]string{
	{`0.1 + 0.2 = 0.3`, `true`},
	{`[1 / 3, 2 ** -2, -2 ** 2, 1 / 0, 1.50 * 2, 1e3]`, `[0.3333333333333333333333333333333333, 0.25, 4, null, 3, 1000]`},
	{`[16 ** 0.5, decimal(exp(1), 5), decimal(log(exp(14000)), 9), exp(99999), (-8) ** 0.5]`, `[4, 2.71828, 14000, null, null]`},
	{`[true and null, false and null, true or null, not(null), 1 = "1", null = null, missing = 1]`, `[null, false, true, null, null, true, false]`},
	{`if missing > 1 then 1 else 2 // comment`, `2`},
	{`Pre-bureau risk and terms = "low" and monthly  income - 1 = 9`, `true`},
	{`"\u00e9\uD83D\uDE00\n\d"`, `"é😀\n\\d"`},
	{`[n in [1..5], n in [1..5), n in ]5..9[, n in (1, >4), n in <5, n in [4, 5], n between 1 and 5]`, `[true, false, false, true, false, true, true]`},
	{`[items[p > 1].k, items[-1].p, items[0], items[3], [1, 2][item > 1], [][1]]`, `[["b"], 2.5, null, null, [2], null]`},
	{`for a in 1..2, b in [10, 20] return a + b`, `[11, 21, 12, 22]`},
	{`for i in 0..4 return if i = 0 then 1 else i * partial[-1]`, `[1, 1, 2, 6, 24]`},
	{`[some i in items satisfies i.p > 2, every i in items satisfies i.p > 2, every i in [] satisfies false]`, `[true, false, true]`},
	{`{fact: function(x) if x < 2 then 1 else x * fact(x - 1), r: fact(x: n)}.r`, `120`},
	{`{a+b: 1, "c d": a+b + 1}`, `{a+b: 1, c d: 2}`},
	{`[n instance of number, [1] instance of list<string>, {a: 1} instance of context<a: number>, null instance of Any]`, `[true, false, true, false]`},
	{`[due < now(), date(date) - today(), date.month, today() + @"P1M", now() - due]`, `[true, P1D, 2, 2031-02-28, PT30M]`},
	{`@"2031-03-29T12:00:00@Europe/Berlin" + @"P1D"`, `2031-03-30T13:00:00@Europe/Berlin`},
	{`date and time(now(), "Asia/Tokyo").hour`, `12`},
	{`date("9999-12-31") - date("2031-01-01") > @"P1000000D"`, `true`},
	{`[@"PT36H" / 2, @"P1Y" * 1.5, @"P1D" / @"PT6H", -@"PT0.5S", @"23:30:00" + @"PT1H", @"P1D" < @"P1M"]`, `[PT18H, P1Y6M, 4, -PT0.5S, 00:30:00, null]`},
	{`[date("2031-02-30"), duration("P"), time("25:00:00"), date(2031, 2, 3), time(1, 2, 3.5, @"PT1H")]`, `[null, null, null, 2031-02-03, 01:02:03.5+01:00]`},
	{`[years and months duration(@"2001-03-15", today()), day of week(today()), last day of month(date)]`, `[P29Y10M, "Friday", 2031-02-28]`},
	{`[substring("héllo", -4, 2), split("a, b", ",\s*"), replace("abc", "(b)", "[$1]"), matches("AB", "^ab$", "i"), string join(items.k, "-")]`, `["él", ["a", "b"], "a[b]c", true, "a-b"]`},
	{`[decimal(2.5, 0), round half up(-2.5, 0), floor(-0.001), ceiling(0.001, 1), modulo(-12, 5), sqrt(16), number("1.000,5", ".", ",")]`, `[2, -3, -1, 0.1, 3, 4, 1000.5]`},
	{`[sum(items.p), mean(1, 2), median([3, 1, 2, 9]), mode(1, 2, 2), max(@"P1D", @"PT25H"), sum([]), sum([1, "a"])]`, `[3.5, 1.5, 2.5, [2], P1DT1H, null, null]`},
	{`[union([1, 2], [2.0, 3]), flatten([1, [[2]]]), sort([2, 1], function(a, b) a < b), remove([1, 2], 1), sublist([1, 2, 3], 2)]`, `[[1, 2, 3], [1, 2], [1, 2], [2], [2, 3]]`},
	{`context put(context merge({a: {b: 1}}, {c: 2}), ["a", "d"], 3)`, `{a: {b: 1, d: 3}, c: 2}`},
	{`[before([1..5), 5), overlaps([1..5], (5..8]), includes(>= 1, [2..3]), range("[1..2)")]`, `[true, false, true, [1..2)]`},
	{`[is empty(""), is empty({}), is empty([]), is empty([0]), is empty(null)]`, `[true, true, true, false, null]`},
	{`[is defined(count), is defined(n), get or else(missing.a, 1)]`, `[false, true, 1]`},
}

func TestValues(t *testing.T) {
	for _, c := range cases {
		if got, err := evaluate(c[0]); got != c[1] || err != nil {
			t.Errorf("%s = %s, %v; want %s", c[0], got, err, c[1])
		}
	}
}

func TestUnaryTests(t *testing.T) {
	for source, want := range map[string]bool{
		`-`: true, ``: true, `5`: true, `-5`: false, `< 5`: false, `<= n`: true, `1, [4..6[`: true, `not(1, 2)`: true, `not(>1)`: false,
		`odd(?) and ? > 1`: true, `? in (1, 2)`: false, `items.p`: false, `[1, 5]`: true, `null`: false, `not(null)`: true, `"5"`: false, `!= 4`: true,
		`not(? > 9) and true`: true, `cellInput > 4`: true, `n > 4`: true,
	} {
		tests, err := ParseTests(source, nil, "cellInput")
		got, r := false, newRun()
		if err == nil {
			err = r.Do(func() { got = tests.Match(r, nil, Int(5)) })
		}
		if got != want || err != nil {
			t.Errorf("5 against %s = %v, %v", source, got, err)
		}
	}
}

func TestRefusalsAndLimits(t *testing.T) {
	doubling := func(first, twice string) string {
		return `(for i in 1..99 return if i = 1 then ` + first + ` else {a: partial[-1], b: ` + twice + `}.b)[-1]`
	}
	for source, want := range map[string]string{
		`a == 1`: "one =", `'a'`: "double quotes", `a && b`: "and, or", `“a”`: "curly", `"a`: "not closed", `1 +`: "too soon",
		`@"soon"`: "not a date", `{a: 1, a: 2}`: "twice", `matches("a", "(?=a)")`: "RE2", `1e99999`: "too many digits",
		strings.Repeat("(", 9999):                       "nested",
		strings.Repeat("-", 9999):                       "nested",
		strings.Repeat("1 in (", 9999):                  "nested",
		"1 instance of " + strings.Repeat("list<", 999): "nested",
		strings.Repeat("a", MaxBytes+1):                 "longer",
		`{f: function() f(), r: f()}`:                   "deep",
		`for a in 1..2000, b in 1..2000 return 1`:       "operations",
		doubling(`"a"`, `a + a`):                        "operations",
		`split(` + strings.Replace(doubling(`"a"`, `a + a`), "99", "15", 1) + `, "a*b|a")`: "operations",
		doubling(`[]`, `[a, a]`):                         "operations",
		doubling(`[1]`, `concatenate(a, a)`):             "operations",
		doubling(`"aa"`, `replace(a, "a", a)`):           "operations",
		doubling(`"aa"`, `string join(["", "", ""], a)`): "operations",
	} {
		if _, err := evaluate(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", source, err, want)
		}
	}
}

// A panic, or an evaluation that does not end, fails the fuzzer.
func FuzzParse(f *testing.F) {
	for _, c := range cases {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, source string) {
		first, _ := evaluate(source)
		if second, _ := evaluate(source); first != second {
			t.Errorf("%q gave %s and then %s", source, first, second)
		}
		if tests, err := ParseTests(source, nil, "cellInput"); err == nil {
			r := newRun()
			_ = r.Do(func() { tests.Match(r, nil, Int(5)) }) // only a panic matters
		}
	})
}

// A fuzzer rarely hits upon a function's name, so each is tried with values of every type.
func TestNoValuesMakeAnOperationPanic(t *testing.T) {
	e, err := Parse(`[null, true, "", "a", "P1D", 0, -1, 2.5, 1e30, [], [1, "a"], [[]], {}, {a: null}, @"2031-01-31", @"23:00:00Z",
		@"2031-01-31T10:00:00", @"-P1D", @"P1M", < 1, [1..2), != null, function(a, b) a]`, nil)
	if err != nil {
		t.Fatal(err)
	}
	values := AsList(e.Eval(newRun(), nil))
	try := func(name string, args List, operation func(r *Run) Value) {
		defer func() {
			if thrown := recover(); thrown != nil {
				t.Fatalf("%s of %s: %v", name, new(Run).Literal(args), thrown)
			}
		}()
		r := &Run{Reason: "-"}
		_ = r.Do(func() { r.Export(operation(r)) }) // only a panic matters
	}
	for i, a := range values {
		for j, b := range values {
			for _, operator := range []string{"+", "-", "*", "/", "**"} {
				try(operator, List{a, b}, func(r *Run) Value { return r.Arithmetic(operator, a, b) })
			}
			try("comparison", List{a, b}, func(r *Run) Value { return List{r.compare("<", a, b), r.matches(a, b), r.sequence(a, b)} })
			for name, f := range builtins() {
				for _, args := range []List{{a}, {a, b}, {a, b, values[(i+j)%len(values)]}, {a, b, a}, {a, b, b, a}} {
					if slices.ContainsFunc(f.forms, func(f form) bool { return f.takes(nil, len(args)) }) && (j == 0 || len(args) > 1) {
						try(name, args, func(r *Run) Value { return r.Call(f, nil, args) })
					}
				}
			}
		}
	}
}
