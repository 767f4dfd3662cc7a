package dmn

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/steptable/steptable/internal/file/feel"
	"github.com/steptable/steptable/internal/file/formula"
)

const (
	standard = `xmlns="https://www.omg.org/spec/DMN/20230324/MODEL/" namespace="urn:shop"`
	camunda  = `xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" namespace="http://camunda.org/schema/1.0/dmn"`
	camunda1 = `xmlns="http://www.omg.org/spec/DMN/20151101/dmn.xsd" namespace="http://camunda.org/schema/1.0/dmn"`
)

func file(flavour string, elements ...string) string {
	return "<definitions " + flavour + ">\n" + strings.Join(elements, "\n") + "</definitions>"
}

func textOf(name, source string) string {
	return fmt.Sprintf("<%s><text>%s</text></%[1]s>", name, textEscaper.Replace(strings.TrimSpace(source)))
}

// grid writes a table from lines such as "a | b => out", the first of which has the columns.
func grid(policy string, lines ...string) string {
	policy, aggregation, _ := strings.Cut(policy, "/")
	var b strings.Builder
	fmt.Fprintf(&b, `<decisionTable hitPolicy=%q aggregation=%q>`, policy, aggregation)
	for i, line := range lines {
		when, then, _ := strings.Cut(line, "=>")
		var cells string
		for cell := range strings.SplitSeq(when, "|") {
			source, typ, _ := strings.Cut(cell, " as ")
			cells += []string{fmt.Sprintf(`<input><inputExpression typeRef=%q><text>%s</text></inputExpression></input>`, strings.TrimSpace(typ), source), textOf("inputEntry", cell)}[min(i, 1)]
		}
		for cell := range strings.SplitSeq(then, "|") {
			name, values, _ := strings.Cut(cell, " in ")
			cells += []string{fmt.Sprintf(`<output name=%q>%s</output>`, strings.TrimSpace(name), textOf("outputValues", values)), textOf("outputEntry", cell)}[min(i, 1)]
		}
		b.WriteString([]string{cells, "\n<rule>" + cells + "</rule>"}[min(i, 1)])
	}
	return b.String() + "</decisionTable>"
}

func decision(id string, parts ...string) string {
	return fmt.Sprintf(`<decision id=%q name="The %[1]s">%s</decision>`, id, strings.Join(parts, ""))
}

func requires(kind, id string) string {
	return fmt.Sprintf(`<informationRequirement><required%s href="#%s"/></informationRequirement>`, kind, id)
}

// ask evaluates the decision d, and returns its value or its error.
func ask(source, mapping, variables string) string {
	m := Load([]byte(source))
	if len(m.Faults) > 0 {
		return fmt.Sprint(m.Faults)
	}
	decoded, _ := formula.Decode([]byte(variables))
	result, err := m.Evaluate(m.Find("d"), decoded.(feel.Context), time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC))
	var value feel.Value
	if err == nil {
		value, err = result.Mapped(mapping)
	}
	if err != nil {
		return err.Error()
	}
	data, _ := json.Marshal(value)
	return string(data)
}

func TestHitPoliciesAndMappings(t *testing.T) {
	for _, c := range []struct {
		policy, mapping string
		n               int
		want            string
	}{
		{"UNIQUE", "", 1, `10`},
		{"UNIQUE", "", 3, `rules 1, 2 and 3 match, and the hit policy UNIQUE allows one`},
		{"UNIQUE", "", 0, `no rule matches its inputs (n)`},
		{"FIRST", "", 4, `10`},
		{"PRIORITY", "", 4, `30`},
		{"ANY", "", 2, `10`},
		{"ANY", "", 3, `rules 1, 2 and 3 match with different outputs, which the hit policy ANY does not allow`},
		{"COLLECT", "", 0, `[]`},
		{"RULE ORDER", "", 4, `[10,10,30,5]`},
		{"OUTPUT ORDER", "", 4, `[30,5,10,10]`},
		{"COLLECT/SUM", "", 4, `55`},
		{"COLLECT/SUM", "", 0, `null`},
		{"COLLECT/MIN", "", 4, `5`},
		{"COLLECT/MAX", "", 4, `30`},
		{"COLLECT/COUNT", "", 4, `4`},
		{"COLLECT/COUNT", "singleEntry", 0, `0`},
		{"FIRST", "singleEntry", 1, `10`},
		{"FIRST", "singleEntry", 0, `no rule matches its inputs (n)`},
		{"FIRST", "singleResult", 1, `{"fee":10}`},
		{"FIRST", "resultList", 0, `[]`},
		{"FIRST", "collectEntries", 0, `[]`},
		{"COLLECT", "collectEntries", 2, `[10,10]`},
		{"COLLECT", "resultList", 2, `[{"fee":10},{"fee":10}]`},
		{"COLLECT", "singleResult", 2, `2 rules match, and the result mapping singleResult takes one`},
	} {
		source := file(standard, decision("d", grid(c.policy, `n => fee in 30, 5, 10`, `>= 1 => 10`, `>= 2 => 10`, `>= 3 => 30`, `>= 4 => 5`)))
		if got := ask(source, c.mapping, fmt.Sprintf(`{"n": %d}`, c.n)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

var (
	level  = decision("level", grid("FIRST", `order.total => tier | rate`, `> 100 => "gold" | 0.1`, `- => "plain" |`))
	models = []struct{ name, source, variables, want string }{
		{"several outputs", file(standard, decision("d", requires("Decision", "level"), textOf("literalExpression", "The level")), level), `{"order": {"total": 1}}`, `{"rate":null,"tier":"plain"}`},
		{"required by output", file(camunda, level, decision("d", requires("Decision", "level"), grid("", `tier => out`, `"gold" => rate * 2`))), `{"order": {"total": 101}, "tier": "old"}`, `0.2`},
		{"required by id", file(camunda, level, decision("d", requires("Decision", "level"), textOf("literalExpression", "level.tier"))), `{"order": {"total": 101}}`, `"gold"`},
		{"error in a required one", file(camunda, level, decision("d", requires("Decision", "level"), textOf("literalExpression", "1"))), `{"order": {"total": "much"}}`,
			`in "level", which it requires: the input "order.total" is a string, but the rules compare it with a number`},
		{"knowledge model", file(standard, `<inputData id="i" name="Net-of-tax price"><variable name="Net-of-tax price" typeRef="number"/></inputData>`,
			`<businessKnowledgeModel id="k" name="Fee"><encapsulatedLogic><formalParameter name="p"/>`+grid("", `p => fee`, `< 5 => 1`, `>= 5 => p / 2`)+`</encapsulatedLogic></businessKnowledgeModel>`,
			decision("d", requires("Input", "i"), requires("Knowledge", "k"), `<context><contextEntry><variable name="a"/><invocation>`, textOf("literalExpression", "Fee"),
				`<binding><parameter name="p"/>`, textOf("literalExpression", "Net-of-tax price"), `</binding></invocation></contextEntry><contextEntry>`,
				textOf("literalExpression", "a + Fee(1)"), `</contextEntry></context>`)), `{"Net-of-tax price": 9}`, `5.5`},
		{"typed input", file(standard, `<inputData id="i" name="due"><variable name="due" typeRef="date"/></inputData>`, decision("d", requires("Input", "i"), textOf("literalExpression", "due - today()"))),
			`{"due": "2031-01-03T09:00:00Z"}`, `"P2D"`},
		{"number as text", file(camunda, decision("d", grid("", `n as string => out`, `> 9 => true`, `<= 9 => false`))), `{"n": "10"}`, `true`},
		{"date as text", file(camunda, decision("d", grid("", `at as date => out`, `< date and time("2031-01-01T00:00:00") => 1`))), `{"at": "2031-01-01T00:30:00+01:00"}`, `1`},
		{"list input", file(camunda, decision("d", grid("FIRST", `tags as string => out`, `"a" => 1`, `list contains(cellInput, "b") => 2`))), `{"tags": ["b", "c"]}`, `2`},
		{"missing input", file(camunda, decision("d", grid("", `amont => out`, `> 1 => 1`))), `{}`, `no rule matches its inputs (amont), and the variable "amont" is not set`},
		{"JUEL", file(camunda1, decision("d", grid("", `a == 'x' => out`, `true => ${n + 1}`, `false => 'no'`))), `{"a": "x", "n": "1"}`, `2`},
		{"JUEL condition", file(camunda, decision("d", grid("", `n => out`, `${cellInput gt limit} => 1`))), `{"n": 2, "limit": 1}`, `1`},
		{"default", strings.Replace(file(standard, decision("d", grid("", `n => out`, `1 => 1`))), "</output>", textOf("defaultOutputEntry", "7")+"</output>", 1), `{"n": 2}`, `7`},
		{"endless", file(standard, `<businessKnowledgeModel id="k" name="f"><encapsulatedLogic>`+textOf("literalExpression", "f()")+`</encapsulatedLogic></businessKnowledgeModel>`,
			decision("d", requires("Knowledge", "k"), textOf("literalExpression", "f()"))), `{}`, `its functions call each other more than 200 deep`},
	}
)

func TestModels(t *testing.T) {
	for _, c := range models {
		if got := ask(c.source, "", c.variables); got != c.want {
			t.Errorf("%s: got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	source := file(camunda, decision("d", grid("", `name => out`, `"Müller" => 1`)))
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`<?xml version="1.0" encoding="UTF-16"?>` + source)
	for name, saved := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(source, "\n", "\r\n"), "UTF-16": wide,
		"Latin-1":  `<?xml version="1.0" encoding="ISO-8859-1"?>` + strings.Replace(source, "ü", "\xfc", 1),
		"prefixed": strings.NewReplacer("</", "</m:", "<", "<m:", "xmlns", "xmlns:m").Replace(source),
	} {
		if got := ask(saved, "", `{"name": "Müller"}`); got != "1" || !Is([]byte(saved)) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestFaults(t *testing.T) {
	one := func(parts ...string) string { return file(standard, decision("d", parts...)) }
	for source, want := range map[string]string{
		`<definitions/>`:           "not a DMN file",
		`<!DOCTYPE a><a/>`:         "DOCTYPE",
		`<a><b></a>`:               "</a> closes <b>",
		strings.Repeat("<a>", 100): "deep",
		one():                      "no decision with a table",
		one(grid("", `n => o`, `1 => 1`, `>> 2 2) => 1`)):                                        `{4 d  [2] cannot use rule 2's condition ">> 2 2)"`,
		one(grid("", `n => o`, `1 | 2 => 1`)):                                                    "rule 1 has 2 inputs",
		one(grid("", `n => o | o`)):                                                              "a name of its own",
		one(grid("BEST", `n => o`)):                                                              "use one of UNIQUE",
		one(grid("FIRST/SUM", `n => o`)):                                                         "needs the hit policy COLLECT",
		one(grid("PRIORITY", `n => o`)):                                                          "highest priority first",
		one(grid("", `n => o`, `1 => ${bean.pick(n)}`)):                                          "cannot call a bean",
		one(grid("", `n => o`, `1 => decide("d")`)):                                              "draw a requirement",
		one(requires("Decision", "d"), grid("", `n => o`)):                                       "requires itself",
		one(requires("Decision", "x"), grid("", `n => o`)):                                       "not in this file",
		one(`<literalExpression expressionLanguage="groovy"><text>1</text></literalExpression>`): "is in groovy",
	} {
		if got := fmt.Sprint(Load([]byte(source)).Faults); !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}

func TestFingerprintCoversWhatIsRequiredAndNoLayout(t *testing.T) {
	source := file(camunda, level, decision("d", requires("Decision", "level"), textOf("literalExpression", "tier")), decision("other", textOf("literalExpression", "7")))
	changed := func(old, with string) (keys string) {
		before, after := Load([]byte(source)), Load([]byte(strings.Replace(source, old, with, 1)))
		for i, d := range before.Decisions {
			if d.Fingerprint != after.Decisions[i].Fingerprint {
				keys += d.Key + " "
			}
		}
		return keys
	}
	if got := changed("100", "200"); got != "level d " {
		t.Errorf("a changed rule changes %q", got)
	}
	if got := changed("<input>", ` <input xmlns:b="urn:b" b:width="300">`) + changed("</definitions>", "<DMNDI/></definitions>"); got != "" {
		t.Errorf("a changed layout changes %q", got)
	}
}

func FuzzLoad(f *testing.F) {
	for _, c := range models {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		m := Load([]byte(source))
		m.Analyse()
		for _, g := range m.Grids() {
			if again, err := SetGrid([]byte(source), g); len(m.Faults) == 0 && (err != nil || len(Load(again).Faults) > 0) {
				t.Errorf("writing a table back breaks the file: %v\n%s", err, again)
			}
		}
		for _, d := range m.Decisions {
			if len(m.Faults) == 0 {
				_, _ = m.Evaluate(d, feel.Context{"n": json.Number("2")}, time.Time{}) // only a panic matters
			}
		}
	})
}

func thousandRules() string {
	lines := []string{`region | amount | tier | day => fee`}
	for i := range 1000 {
		lines = append(lines, fmt.Sprintf(`"north", "south" | [%d..%d) | "t%d" | >= date("2031-01-01") => %d`, i/10*100, i/10*100+100, i%10, i))
	}
	return file(camunda, decision("d", grid("UNIQUE", lines...)))
}

// Every rule passes its first cell, and UNIQUE looks at all rules.
func BenchmarkThousandRules(b *testing.B) {
	m := Load([]byte(thousandRules()))
	variables := feel.Context{"region": "south", "amount": json.Number("9950.25"), "tier": "t9", "day": "2031-05-01"}
	for b.Loop() {
		if result, err := m.Evaluate(m.Decisions[0], variables, time.Time{}); result.Value != json.Number("999") || err != nil {
			b.Fatal(result.Value, err)
		}
	}
}

func BenchmarkCheckThousandRules(b *testing.B) {
	source := []byte(thousandRules())
	for b.Loop() {
		Load(source).Analyse()
	}
}
