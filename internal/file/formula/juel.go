package formula

import "strings"

// juel translates the expression language of Camunda 7, Activiti and Flowable.
type juel struct{ scanner }

var juelOperators = []map[string]string{
	{"||": "||", "or": "||"},
	{"&&": "&&", "and": "&&"},
	{"==": "==", "eq": "==", "!=": "!=", "ne": "!="},
	{"<": "<", "lt": "<", "<=": "<=", "le": "<=", ">": ">", "gt": ">", ">=": ">=", "ge": ">="},
	{"+": "+", "-": "-"},
	{"*": "*", "/": "/", "div": "/", "%": "%", "mod": "%"},
}

// juelMethods are those of Java's strings and collections, and of Spin's JSON nodes.
var juelMethods = map[string]string{
	"size": "len($0)", "length": "len($0)", "isEmpty": "(len($0) == 0)", "get": "$0[$1]",
	"equals": "($0 == $1)", "equalsIgnoreCase": "(lower($0) == lower($1))",
	"contains": "($0 contains $1)", "containsKey": "($0 contains $1)",
	"startsWith": "($0 startsWith $1)", "endsWith": "($0 endsWith $1)",
	"toLowerCase": "lower($0)", "toUpperCase": "upper($0)", "trim": "trim($0)", "toString": "string($0)",
	"prop": "$0[$1]", "hasProp": "($0 contains $1)", "elements": "$0",
	"value": "$0", "stringValue": "$0", "numberValue": "$0", "boolValue": "$0",
}

var juelFunctions = map[string]string{"S": "fromJSON($0)", "JSON": "fromJSON($0)", "now": "now()"}

func (j *juel) expression() string {
	return j.nested(func() string {
		test := j.binary(juelOperators, j.unary)
		if !j.accept("?") {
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
		return "(!" + j.nested(j.unary) + ")"
	case j.accept("-"):
		return "(-" + j.nested(j.unary) + ")"
	case j.accept("empty"):
		return "empty(" + j.nested(j.unary) + ")"
	}
	code := j.primary()
	for {
		switch {
		case j.accept("["):
			code += "[" + j.expression() + "]"
			j.expect("]")
		case j.accept("."):
			code = j.member(code, j.name())
		default:
			return code
		}
	}
}

func (j *juel) member(owner, name string) string {
	if !j.accept("(") {
		return field(owner, name)
	}
	pattern, ok := juelMethods[name]
	if !ok {
		return j.fail("it calls the method %s; compute the value in a handler and store it in a variable", name)
	}
	return j.apply(name, pattern, append([]string{owner}, j.items(")", j.expression)...))
}

func (j *juel) primary() string {
	if code, ok := j.literal(); ok {
		return "(" + code + ")"
	}
	if j.accept("(") {
		defer j.expect(")")
		return j.expression()
	}
	name := j.name()
	switch {
	case name == "execution":
		return j.execution()
	case !j.accept("("):
		return Variable(name)
	case juelFunctions[name] == "":
		return j.fail("it calls the function %s; compute the value in a handler and store it in a variable", name)
	}
	return j.apply(name, juelFunctions[name], j.items(")", j.expression))
}

// execution reads the uses of Camunda's execution object that mean something here.
func (j *juel) execution() string {
	j.expect(".")
	switch name := j.name(); name {
	case "businessKey", "processBusinessKey", "processInstanceBusinessKey":
		return "businessKey()"
	case "getBusinessKey", "getProcessBusinessKey":
		j.expect("(")
		j.expect(")")
		return "businessKey()"
	case "getVariable", "hasVariable":
		j.expect("(")
		quoted, _ := j.literal()
		if j.expect(")"); !strings.HasPrefix(quoted, `"`) {
			return j.fail("execution.%s needs a name in quotes", name)
		}
		if name == "hasVariable" {
			return "($env[" + quoted + "] != nil)"
		}
		return "($env[" + quoted + "] ?? nil)"
	default:
		return j.fail("execution.%s is not supported; a handler gets such facts from steps.From", name)
	}
}

// MethodCall is a JUEL expression such as ${billing.charge(execution, amount)}.
type MethodCall struct {
	// Name is "billing.charge", or only "billing" for ${billing}.
	Name string
	// Arguments are code, without those that name the engine's own objects.
	Arguments []string
	Called    bool
}

// ReadMethodCall recognises an expression that only names a bean, or calls one
// of its methods that no expression could evaluate.
func ReadMethodCall(source string) (call MethodCall, ok bool) {
	source = strings.TrimSpace(source)
	if len(source) > MaxBytes || opening(source) != 0 {
		return call, false
	}
	j := &juel{scanner{rest: source[2:]}}
	j.next()
	last := j.name()
	for call.Name = last; j.accept("."); call.Name += "." + last {
		last = j.name()
	}
	if call.Called = j.accept("("); call.Called {
		j.items(")", func() string {
			if after := strings.TrimSpace(j.rest); (j.token == "execution" || j.token == "task") && !strings.HasPrefix(after, ".") {
				return j.next()
			}
			call.Arguments = append(call.Arguments, j.expression())
			return ""
		})
	}
	return call, j.err == nil && j.token == "}" && j.rest == ""
}
