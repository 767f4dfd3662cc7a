package feel

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

func textLibrary() library {
	test := func(f func(s, part string) bool) func(*invocation) Value {
		return func(c *invocation) Value { return f(c.text(0), c.text(1)) }
	}
	change := func(f func(string) string) func(*invocation) Value {
		return func(c *invocation) Value { return f(c.text(0)) }
	}
	return library{
		"contains(string, match)":    test(strings.Contains),
		"starts with(string, match)": test(strings.HasPrefix),
		"ends with(string, match)":   test(strings.HasSuffix),
		"upper case(string)":         change(strings.ToUpper),
		"lower case(string)":         change(strings.ToLower),
		"trim(string)":               change(strings.TrimSpace),
		"to base64(value)":           change(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
		"is blank(string)":           func(c *invocation) Value { return strings.TrimSpace(c.text(0)) == "" },
		"string length(string)":      func(c *invocation) Value { return Int(utf8.RuneCountInString(c.text(0))) },
		"string(from)": func(c *invocation) Value {
			return pick[Value](c.args[0] == nil, nil, c.Text(c.args[0]))
		},
		"substring(string, start position, length?)": func(c *invocation) Value {
			letters := []rune(c.text(0))
			from, to := c.span(len(letters))
			return string(letters[from:to])
		},
		"substring before(string, match)": func(c *invocation) Value {
			before, _, found := strings.Cut(c.text(0), c.text(1))
			return pick(found, before, "")
		},
		"substring after(string, match)": func(c *invocation) Value {
			_, after, _ := strings.Cut(c.text(0), c.text(1))
			return after
		},
		"string join(list, delimiter?)":                         join,
		"string join(list, delimiter, prefix, suffix)":          func(c *invocation) Value { return c.text(2) + as[string](join(c)) + c.text(3) },
		"matches(input, pattern, flags?)":                       func(c *invocation) Value { return c.pattern(2).MatchString(c.text(0)) },
		"replace(input, pattern, replacement, flags?)":          replace,
		"split(string, delimiter)":                              split,
		"extract(string, pattern)":                              extract,
		"from base64(value)":                                    fromBase64,
		"from json(value)":                                      fromJSON,
		"to json(value)":                                        toJSON,
		"number(from, grouping separator?, decimal separator?)": number,
	}
}

// span reads a start position and an optional length from the second and third arguments.
func (c *invocation) span(size int) (from, to int) {
	start := c.integer(1)
	need(start != 0, c.args[1], "a position, which counts from 1")
	from, to = int(min(max(start+pick(start < 0, int64(size), -1), 0), int64(size))), size
	if c.given(2) && c.args[2] != nil {
		need(c.integer(2) >= 0, c.args[2], "a length")
		to = int(min(int64(from)+c.integer(2), int64(size)))
	}
	return from, to
}

func (c *invocation) optionalText(i int) string {
	if !c.given(i) || c.args[i] == nil {
		return ""
	}
	return c.text(i)
}

func join(c *invocation) Value {
	var parts []string
	delimiter := c.optionalText(1)
	for _, item := range c.list(0) {
		if item != nil {
			parts = append(parts, as[string](item))
			c.Spend((len(parts[len(parts)-1]) + len(delimiter)) / bytesPerOperation)
		}
	}
	return strings.Join(parts, delimiter)
}

// pattern is a regular expression with what one pass over the input costs.
type pattern struct {
	*regexp.Regexp
	cost int
}

var spaceOutsideClass = regexp.MustCompile(`\\\S|\[[^\]]*\]|\s+`)

// pattern compiles the second argument, with the flags in the given one, and pays for one pass over the first.
func (c *invocation) pattern(flagsAt int) pattern {
	source, flags := c.text(1), c.optionalText(flagsAt)
	need(strings.Trim(flags, "smixq") == "", flags, "flags out of s, m, i, x and q")
	if strings.Contains(flags, "q") {
		source = regexp.QuoteMeta(source)
	} else if strings.Contains(flags, "x") {
		source = spaceOutsideClass.ReplaceAllStringFunc(source, strings.TrimSpace)
	}
	if flags = strings.NewReplacer("x", "", "q", "").Replace(flags); flags != "" {
		source = "(?" + flags + ")" + source
	}
	p, known := c.patterns[source]
	if !known {
		p = c.compile(source)
		if c.patterns == nil {
			c.patterns = map[string]pattern{}
		}
		c.patterns[source] = p
	}
	p.cost *= 1 + len(c.text(0))/bytesPerOperation
	c.Spend(p.cost)
	return p
}

var wideRange = regexp.MustCompile(`-(\\x\{|[^\x00-\x{7ff}])`)

// compile gives a pattern whose cost is that of a short input.
func (c *invocation) compile(source string) pattern {
	// Unicode classes are large, and ignoring case visits every letter of a range.
	c.Spend(50 + 10*len(source) + 2000*strings.Count(strings.ToLower(source), `\p`))
	if strings.Contains(source, "(?") {
		c.Spend(50_000 * len(wideRange.FindAllString(source, -1)))
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		// Null here would read as "does not match", although the pattern may be one that Java takes.
		c.Stop("cannot use the pattern %.60q: %w; patterns are in RE2's syntax", c.args[1], err)
	}
	size := patternSize(tree)
	c.Spend(2 * size)
	compiled, err := regexp.Compile(source)
	need(err == nil, c.args[1], "a pattern")
	return pattern{compiled, size}
}

// patternSize estimates the instructions that a pattern compiles to.
func patternSize(tree *syntax.Regexp) int {
	size := 1 + pick(tree.Op == syntax.OpLiteral, len(tree.Rune), 0)
	for _, sub := range tree.Sub {
		size += patternSize(sub) * max(1, tree.Min, tree.Max)
	}
	return size
}

// all finds every match. Each search may read to the end of the input, unless the pattern is plain text.
func (c *invocation) all(p pattern) [][]int {
	each := 1 + p.NumSubexp()
	if _, plain := p.LiteralPrefix(); !plain {
		each += p.cost / 8
	}
	found := p.FindAllStringSubmatchIndex(c.text(0), Budget/each+1)
	c.Spend(len(found) * each)
	return found
}

var groupReference = regexp.MustCompile(`\\[\\$]|\$\d?`)

func replace(c *invocation) Value {
	input, p := c.text(0), c.pattern(3)
	template := groupReference.ReplaceAllStringFunc(c.text(2), func(s string) string {
		if s[0] == '$' && len(s) == 2 {
			return "${" + s[1:] + "}"
		}
		return pick(s == `\\`, `\`, "$$")
	})
	var out []byte
	end, groups := 0, strings.Count(template, "${")
	for _, match := range c.all(p) {
		c.Spend((len(template) + groups*(match[1]-match[0])) / bytesPerOperation)
		out = p.ExpandString(append(out, input[end:match[0]]...), template, input, match)
		end = match[1]
	}
	return string(out) + input[end:]
}

func split(c *invocation) Value {
	input, parts, end := c.text(0), List{}, 0
	for _, match := range c.all(c.pattern(2)) {
		if match[1] > 0 && match[0] < len(input) {
			parts, end = append(parts, input[end:match[0]]), match[1]
		}
	}
	return append(parts, input[end:])
}

func extract(c *invocation) Value {
	input, parts := c.text(0), List{}
	for _, match := range c.all(c.pattern(2)) {
		parts = append(parts, input[match[0]:match[1]])
	}
	return parts
}

func fromBase64(c *invocation) Value {
	data, err := base64.StdEncoding.DecodeString(c.text(0))
	need(err == nil && utf8.Valid(data), c.args[0], "text in Base64")
	return string(data)
}

func fromJSON(c *invocation) Value {
	var value Value
	s := c.text(0)
	c.Spend(len(s) / 2)
	decoder := json.NewDecoder(strings.NewReader(s))
	decoder.UseNumber()
	need(json.Valid([]byte(s)) && decoder.Decode(&value) == nil, s, "JSON")
	return c.Import(value)
}

func toJSON(c *invocation) Value {
	data, err := json.Marshal(c.Export(c.args[0]))
	need(err == nil, c.args[0], "a JSON value")
	return string(data)
}

func number(c *invocation) Value {
	if n, ok := c.args[0].(Number); ok && len(c.args) == 1 {
		return n
	}
	s, grouping, point := c.text(0), c.optionalText(1), c.optionalText(2)
	need(len(grouping) <= 1 && strings.Trim(grouping, " ,.") == "", grouping, "a space, a comma or a point")
	need(point == "" || point != grouping && (point == "," || point == "."), point, "a comma or a point")
	if grouping != "" {
		s = strings.ReplaceAll(s, grouping, "")
	}
	if point == "," {
		need(!strings.Contains(s, "."), c.args[0], "a number")
		s = strings.Replace(s, ",", ".", 1)
	}
	n, ok := ParseNumber(strings.TrimSpace(s))
	need(ok, c.args[0], "a number")
	return n
}
