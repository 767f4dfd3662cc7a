package feel

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/apd/v3"
)

// library maps signatures to functions. A parameter that ends in ? may be left
// out, and one that ends in ... takes a list or any number of values.
type library map[string]func(c *invocation) Value

// form is one signature of a built-in function.
type form struct {
	signature  string
	parameters []string
	required   int
	variadic   bool
	body       func(c *invocation) Value
}

var (
	builtinsOnce sync.Once
	builtinsMap  map[string]*Function
	builtinsTree Names
)

// builtins is made on first use: range() parses FEEL, so a variable's initializer would refer to itself.
func builtins() map[string]*Function {
	builtinsOnce.Do(func() {
		builtinsMap = map[string]*Function{}
		for _, lib := range []library{textLibrary(), numberLibrary(), listLibrary(), contextLibrary(), timeLibrary(), rangeLibrary()} {
			for signature, body := range lib {
				addBuiltin(signature, body)
			}
		}
	})
	return builtinsMap
}

func builtinNames() *Names {
	builtins()
	return &builtinsTree
}

func addBuiltin(signature string, body func(*invocation) Value) {
	name, list, _ := strings.Cut(strings.TrimSuffix(signature, ")"), "(")
	f := form{signature: signature, body: body, variadic: strings.HasSuffix(list, "...")}
	for parameter := range strings.SplitSeq(list, ", ") {
		if parameter == "" {
			continue
		}
		if f.parameters = append(f.parameters, strings.TrimRight(parameter, "?.")); !strings.HasSuffix(parameter, "?") {
			f.required++
		}
	}
	if builtinsMap[name] == nil {
		builtinsMap[name] = &Function{name: name}
		builtinsTree.Add(name)
	}
	forms := append(builtinsMap[name].forms, f)
	slices.SortFunc(forms, func(a, b form) int { return strings.Compare(a.signature, b.signature) })
	builtinsMap[name].forms = forms
}

func (f *Function) usage() string {
	var signatures []string
	for _, form := range f.forms {
		signatures = append(signatures, form.signature)
	}
	return strings.Join(signatures, " or ")
}

func (f form) takes(names []string, count int) bool {
	if names == nil {
		return count >= f.required && (count <= len(f.parameters) || f.variadic)
	}
	return count >= f.required && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(f.parameters, name) })
}

// invocation is one call of a built-in function. Its methods return an
// argument of the type asked for, or end the call with null.
type invocation struct {
	*Run
	args List
}

// misfit ends a call with null.
type misfit struct {
	value  Value
	needed string
}

func (r *Run) callBuiltin(f *Function, names []string, args []Value) (result Value) {
	at := slices.IndexFunc(f.forms, func(f form) bool { return f.takes(names, len(args)) })
	if at < 0 {
		return r.Null("the arguments do not fit %s", f.usage())
	}
	form := f.forms[at]
	if names != nil {
		placed := make(List, form.required, len(form.parameters))
		for i, name := range names {
			at := slices.Index(form.parameters, name)
			placed = placed[:max(len(placed), at+1)]
			placed[at] = args[i]
		}
		args = placed
	}
	defer func() {
		if thrown := recover(); thrown != nil {
			m, ok := thrown.(misfit)
			if !ok {
				panic(thrown)
			}
			r.Spend(10)
			result = r.Null("%s() found %s where %s is needed", f.name, lazy{m.value}, m.needed)
		}
	}()
	return form.body(&invocation{r, args})
}

func (c *invocation) given(i int) bool { return i < len(c.args) }

// need ends the call unless ok.
func need(ok bool, value Value, needed string) {
	if !ok {
		panic(misfit{value, needed})
	}
}

// as takes a list of one as its item, as FEEL does.
func as[T any](v Value) T {
	if items, ok := v.(List); ok && len(items) == 1 {
		v = items[0]
	}
	typed, ok := v.(T)
	if !ok {
		panic(misfit{v, fmt.Sprintf("a %s", TypeOf(typed))})
	}
	return typed
}

func (c *invocation) text(i int) string {
	s := as[string](c.args[i])
	c.spendOn(s)
	return s
}

func (c *invocation) number(i int) Number { return as[Number](c.args[i]) }

// integer drops any fraction.
func (c *invocation) integer(i int) int64 {
	var integer apd.Decimal
	c.number(i).Modf(&integer, nil)
	n, ok := whole(&integer)
	need(ok && -1<<40 < n && n < 1<<40, c.args[i], "a smaller number")
	return n
}

func (c *invocation) list(i int) List {
	need(c.args[i] != nil, nil, "a list")
	items := AsList(c.args[i])
	c.Spend(len(items))
	return items
}

// values returns the items of a variadic parameter.
func (c *invocation) values() List {
	if len(c.args) == 1 {
		return c.list(0)
	}
	return c.args
}

func (c *invocation) context(i int) Context {
	fields := as[Context](c.args[i])
	c.Spend(len(fields))
	return fields
}
