package formula

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// juel translates the expression language of Camunda 7, Activiti and Flowable.
type juel struct {
	scanner
	// coerces says that the code has an operator whose meaning in JUEL is not expr's.
	coerces bool
}

var juelOperators = []map[string]string{
	{"||": "||", "or": "||"},
	{"&&": "&&", "and": "&&"},
	{"==": "==", "eq": "==", "!=": "!=", "ne": "!="},
	{"<": "<", "lt": "<", "<=": "<=", "le": "<=", ">": ">", "gt": ">", ">=": ">=", "ge": ">="},
	{"+": "+", "-": "-"},
	{"*": "*", "/": "/", "div": "/", "%": "%", "mod": "%"},
}

// juelMethods are those of Java's strings, numbers, collections and dates, of
// Joda-Time, and of Spin's JSON nodes. A name that ends in 2 takes two arguments.
var juelMethods = func() map[string]string {
	methods := map[string]string{
		"size": "len($0)", "length": "len($0)", "isEmpty": "(len($0) == 0)", "isBlank": "(len(trim($0)) == 0)", "get": "get($0, $1)",
		"equals": "same($0, $1)", "equalsIgnoreCase": "same(lower($0), lower(string($1)))", "compareTo": "compare($0, $1)",
		"contains": "($0 contains $1)", "containsKey": "($0 contains $1)", "containsValue": "(values($0) contains $1)",
		"keySet": "keys($0)", "values": "values($0)", "indexOf": "indexOf($0, $1)",
		"startsWith": "($0 startsWith $1)", "endsWith": "($0 endsWith $1)",
		"toLowerCase": "lower($0)", "toUpperCase": "upper($0)", "trim": "trim($0)", "toString": "string($0)",
		"concat": "concat($0, $1)", "substring": "textFrom($0, $1)", "substring2": "textBetween($0, $1, $2)",
		"replace2": "replace($0, $1, $2)", "replaceAll2": "replaceAll($0, $1, $2)", "split": "split($0, $1)", "matches": "matchesAll($0, $1)",
		"intValue": "int($0)", "longValue": "int($0)", "doubleValue": "$0", "booleanValue": "$0",
		"prop": "$0[$1]", "hasProp": "($0 contains $1)", "elements": "$0", "fieldNames": "keys($0)", "isNull": "($0 == nil)",
		"value": "$0", "stringValue": "$0", "numberValue": "$0", "boolValue": "$0",
		"getEntry": "get($0, $1)", "collectEntries": `pluck($0["resultList"], $1)`,
		"toDate": "$0", "before": "($0 < $1)", "isBefore": "($0 < $1)", "after": "($0 > $1)", "isAfter": "($0 > $1)",
		"isBeforeNow": "($0 < now())", "isAfterNow": "($0 > now())", "getTime": `datePart($0, "millis")`,
	}
	for unit := range timeUnits {
		methods["plus"+unit] = "dateAdd($0, $1, " + Quote(unit) + ")"
		methods["minus"+unit] = "dateAdd($0, -$1, " + Quote(unit) + ")"
	}
	for _, getter := range []string{"getMillis", "getYear", "getMonthOfYear", "getDayOfMonth", "getDayOfWeek", "getHourOfDay", "getMinuteOfHour"} {
		methods[getter] = "datePart($0, " + Quote(propertyOf(getter)) + ")"
	}
	return methods
}()

var juelFunctions = map[string]string{"S": "fromJSON($0)", "JSON": "fromJSON($0)", "now": "now()", "dateTime": "now()", "decide": "decide($0)"}

// facts are the properties of Camunda's execution object that a Host answers.
var facts = []string{"id", "processInstanceId", "processDefinitionKey", "currentActivityId"}

// whole reads an expression, and marks its code as JUEL's where that matters.
func (j *juel) whole() string {
	j.coerces = false
	code := j.expression()
	if j.coerces {
		return juelPrefix + code + ")"
	}
	return code
}

const juelPrefix = "juel("

func (j *juel) expression() string {
	return j.nested(func() string {
		operands := 0
		test := j.binary(juelOperators, func() string {
			operands++
			return j.unary()
		})
		if j.coerces = j.coerces || operands > 1 || j.token == "?"; !j.accept("?") {
			return test
		}
		yes := j.expression()
		j.expect(":")
		return "(" + test + " ? " + yes + " : " + j.expression() + ")"
	})
}

func (j *juel) unary() string {
	switch {
	case j.accept("!") || j.accept("not"):
		j.coerces = true
		return "(!" + j.nested(j.unary) + ")"
	case j.accept("-"):
		j.coerces = true
		return "(-" + j.nested(j.unary) + ")"
	case j.accept("empty"):
		return "empty(" + j.nested(j.unary) + ")"
	}
	// path is the dotted name that has been read, as long as it is nothing else.
	code, path := j.primary()
	for {
		switch {
		case j.accept("["):
			code, path = code+"["+j.expression()+"]", ""
			j.expect("]")
		case j.accept("."):
			name := j.name()
			if j.accept("(") {
				code, path = j.method(code, path, name), ""
			} else if code = field(code, name); path != "" {
				path += "." + name
			}
		default:
			return code
		}
		j.coerces = true
	}
}

// propertyOf returns "total" for getTotal and "open" for isOpen, and "" for any other kind of name.
func propertyOf(method string) string {
	name, ok := strings.CutPrefix(method, "get")
	if !ok {
		name, ok = strings.CutPrefix(method, "is")
	}
	first, size := utf8.DecodeRuneInString(name)
	if second, _ := utf8.DecodeRuneInString(name[size:]); !ok || !unicode.IsUpper(first) {
		return ""
	} else if unicode.IsUpper(second) {
		return name
	}
	return string(unicode.ToLower(first)) + name[size:]
}

// builtinMethod returns the pattern for a method with so many arguments, or "".
func builtinMethod(name string, args int) string {
	if args == 2 {
		name += "2"
	}
	if pattern := juelMethods[name]; args < 3 && strings.Contains(pattern, "$1") == (args > 0) && strings.Contains(pattern, "$2") == (args == 2) {
		return pattern
	}
	return ""
}

func (j *juel) method(owner, path, name string) string {
	args, ownObjects := j.arguments()
	pattern, property := builtinMethod(name, len(args)), propertyOf(name)
	switch getter := len(args) == 0 && property != ""; {
	case ownObjects && path != "":
		return Call(path+"."+name, args...)
	case pattern != "":
		return j.apply(name, pattern, append([]string{owner}, args...))
	case getter && path != "" && !strings.Contains(path, "."):
		return "getter(" + Quote(path+"."+name) + ")"
	case getter:
		return field(owner, property)
	case path != "":
		return Call(path+"."+name, args...)
	}
	return j.fail("it calls the method %s on a computed value; compute the value in a handler and store it in a variable", name)
}

// arguments reads up to a closing bracket. It leaves out the engine's own objects, and says whether there were any.
func (j *juel) arguments() (args []string, ownObjects bool) {
	j.items(")", func() string {
		if after := strings.TrimSpace(j.rest); (j.token == "execution" || j.token == "task") && (strings.HasPrefix(after, ",") || strings.HasPrefix(after, ")")) {
			ownObjects = true
			return j.next()
		}
		args = append(args, j.whole())
		return ""
	})
	return args, ownObjects
}

func (j *juel) primary() (code, path string) {
	if code, ok := j.literal(); ok {
		return "(" + code + ")", ""
	}
	if j.accept("(") {
		defer j.expect(")")
		return j.expression(), ""
	}
	name := j.name()
	switch {
	case name == "execution":
		return j.execution(), ""
	case !j.accept("("):
		return Variable(name), name
	case juelFunctions[name] == "":
		args, _ := j.arguments()
		j.coerces = true
		return Call(name, args...), ""
	case name == "decide":
		key, _ := j.literal()
		j.expect(")")
		return "decide(" + key + ")", ""
	}
	return j.apply(name, juelFunctions[name], j.items(")", j.expression)), ""
}

// execution reads the uses of Camunda's execution object that mean something here.
func (j *juel) execution() string {
	j.expect(".")
	name := j.name()
	switch name {
	case "getVariable", "getVariableLocal", "hasVariable", "hasVariableLocal":
		j.expect("(")
		defer j.expect(")")
		variable := j.expression()
		if name[0] == 'h' {
			return "isSet(" + variable + ")"
		} else if quoted := strings.TrimSuffix(strings.TrimPrefix(variable, "("), ")"); isQuoted(quoted) {
			return "($env[" + quoted + "] ?? nil)"
		}
		return "variable(" + variable + ")"
	}
	if property := propertyOf(name); property != "" && j.accept("(") {
		name = property
		j.expect(")")
	}
	switch {
	case name == "businessKey" || name == "processBusinessKey" || name == "processInstanceBusinessKey":
		return "businessKey()"
	case name == "eventName":
		return Optional("$execution.eventName")
	case name == "processInstance":
		return j.nested(j.execution)
	case slices.Contains(facts, name):
		return "fact(" + Quote(name) + ")"
	}
	return j.fail("execution.%s is not supported; a handler gets such facts from steps.From", name)
}

// MethodCall is a JUEL expression such as ${billing.charge(execution, amount)}.
type MethodCall struct {
	// Name is "billing.charge", or only "billing" for ${billing}.
	Name string
	// Arguments are code, without those that name the engine's own objects.
	Arguments []string
	Called    bool
	// Builtin says that an expression can evaluate the call without a handler, as with ${name.trim()}.
	Builtin bool
}

// ReadMethodCall recognises an expression that only names a bean, or calls one method.
func ReadMethodCall(source string) (call MethodCall, ok bool) {
	source = strings.TrimSpace(source)
	if len(source) > MaxBytes || opening(source) != 0 {
		return call, false
	}
	j := newJUEL(source[2:])
	first := j.name()
	last := first
	for call.Name = first; j.accept("."); call.Name += "." + last {
		last = j.name()
	}
	if call.Called = j.accept("("); call.Called {
		var ownObjects bool
		call.Arguments, ownObjects = j.arguments()
		call.Builtin = first == "execution" || juelFunctions[call.Name] != "" || !ownObjects && call.Name != last && builtinMethod(last, len(call.Arguments)) != ""
	}
	return call, j.err == nil && j.token == "}" && j.rest == ""
}

func newJUEL(source string) *juel {
	j := &juel{scanner: scanner{rest: source}}
	j.next()
	return j
}
