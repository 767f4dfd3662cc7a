package recipe

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/handler"
)

const (
	// MaxPasses is the most passes of one multi-instance activity.
	MaxPasses = 10_000
	// maxScatterBytes bounds the children's payloads together, each being a copy of the variables.
	maxScatterBytes = 64 << 20

	totalName     = "nrOfInstances"
	activeName    = "nrOfActiveInstances"
	completedName = "nrOfCompletedInstances"
	itemsSuffix   = " items"
	// inheritedKey holds, in a child, a digest of each variable that it began with.
	inheritedKey = privatePrefix + " inherited"
)

func number(n int) json.Number { return json.Number(strconv.Itoa(n)) }

// counters are the variables that a completion condition reads, by Camunda 7's and Camunda 8's names.
func counters(total, completed, active int) formula.Object {
	return formula.Object{
		totalName: number(total), completedName: number(completed), activeName: number(active),
		"numberOfInstances": number(total), "numberOfCompletedInstances": number(completed), "numberOfActiveInstances": number(active),
	}
}

// pass adds the variables of one pass to vars.
func (l *Loop) pass(vars formula.Object, items []formula.Value, at int) formula.Object {
	if l.Own != "" {
		vars[l.Own] = nil
	}
	if vars[l.Index] = number(l.Base + at); l.Element != "" && at < len(items) {
		vars[l.Element] = items[at]
	}
	return vars
}

func (a *attempt) items() ([]formula.Value, error) {
	value, err := a.eval("the collection or cardinality", a.Loop.Items, a.vars.view())
	if err != nil {
		return nil, err
	}
	items, isList := value.([]formula.Value)
	count := len(items)
	if n, isNumber := value.(json.Number); isNumber {
		count, err = strconv.Atoi(string(n))
	} else if !isList {
		count = -1
	}
	switch {
	case count < 0 || err != nil:
		return nil, park("found %s where a list or a number of passes is needed; edit the payload and retry", formula.Describe(value))
	case count > MaxPasses:
		return nil, park("the activity would run %d times and the limit is %d; split the list into batches", count, MaxPasses)
	}
	for at := len(items); at < count; at++ {
		items = append(items, number(at))
	}
	return items, nil
}

func (a *attempt) first() (handler.Output, error) {
	items, err := a.items()
	if err != nil {
		return handler.Output{}, err
	}
	a.vars.root[privatePrefix+a.Local+itemsSuffix] = items
	if a.Loop.Into != "" {
		a.vars.set([]string{a.Loop.Into}, make([]formula.Value, len(items)))
	}
	return a.beginPass(items, 0, len(items) > 0)
}

func (a *attempt) beginPass(items []formula.Value, at int, more bool) (handler.Output, error) {
	if more {
		a.vars.root[privatePrefix+a.Local] = a.Loop.pass(counters(len(items), at, 1), items, at)
	} else {
		delete(a.vars.root, privatePrefix+a.Local)
		delete(a.vars.root, privatePrefix+a.Local+itemsSuffix)
	}
	return a.changes()
}

func (a *attempt) more() (handler.Output, error) {
	return handler.Output{Holds: a.vars.local(a.Local) != nil}, nil
}

func (a *attempt) next() (handler.Output, error) {
	view := a.vars.view()
	maps.Copy(view, a.vars.local(a.Local))
	items, _ := a.vars.root[privatePrefix+a.Local+itemsSuffix].([]formula.Value)
	completed, _ := a.vars.local(a.Local)[completedName].(json.Number)
	at, err := strconv.Atoi(string(completed))
	if err != nil || at < 0 || at >= len(items) {
		return handler.Output{}, park("the loop's state in the payload's %q fields was changed; restore it from the history and retry", privatePrefix+a.Local)
	}
	if a.Loop.Into != "" {
		results := make([]formula.Value, len(items))
		earlier, _ := view[a.Loop.Into].([]formula.Value)
		copy(results, earlier)
		if results[at], err = a.eval("the output element", a.Loop.Output, view); err != nil {
			return handler.Output{}, err
		}
		a.vars.set([]string{a.Loop.Into}, results)
		view[a.Loop.Into] = results
	}
	enough := false
	if a.Loop.Until != "" {
		maps.Copy(view, counters(len(items), at+1, 0))
		if enough, err = a.holds("the completion condition", a.Loop.Until, view); err != nil {
			return handler.Output{}, err
		}
	}
	return a.beginPass(items, at+1, at+1 < len(items) && !enough)
}

func digest(value formula.Value) string {
	data, _ := json.Marshal(value) // it was decoded from JSON
	sum := sha256.Sum256(data)
	return base64.RawStdEncoding.EncodeToString(sum[:12])
}

func (a *attempt) scatter() (handler.Output, error) {
	items, err := a.items()
	if err != nil {
		return handler.Output{}, err
	}
	vars, inherited := a.vars.view(), formula.Object{}
	maps.Copy(vars, counters(len(items), 0, len(items)))
	for name, value := range vars {
		inherited[name] = digest(value)
	}
	vars[inheritedKey] = inherited
	var out handler.Output
	for at, size := 0, 0; at < len(items); at++ {
		item, err := json.Marshal(a.Loop.pass(vars, items, at))
		if err != nil {
			return handler.Output{}, err
		}
		if size += len(item); size > maxScatterBytes {
			return handler.Output{}, park("%d copies of the variables would take more than %d MiB; make the activity sequential, or keep large data outside the payload",
				len(items), maxScatterBytes>>20)
		}
		out.Items = append(out.Items, item)
	}
	return out, nil
}

// outcome returns a child's variables, and those of them that it wrote for the parent.
func (a *attempt) outcome(child handler.Child) (view, written formula.Object, err error) {
	vars, err := readVariables(child.Payload, nil)
	if err != nil {
		return nil, nil, err
	}
	inherited, _ := vars.root[inheritedKey].(formula.Object)
	view, written = vars.view(), vars.view()
	maps.DeleteFunc(written, func(name string, value formula.Value) bool {
		return slices.Contains([]string{a.Loop.Element, a.Loop.Index, a.Loop.Own}, name) ||
			inherited[name] == digest(value)
	})
	return view, written, nil
}

func (a *attempt) enough() (handler.Output, error) {
	view := a.vars.view()
	for child, err := range a.in.Children {
		if err != nil {
			return handler.Output{}, err
		}
		own, written, err := a.outcome(child)
		if err != nil {
			return handler.Output{}, err
		}
		maps.Copy(own, view)
		maps.Copy(own, written)
		view = own
	}
	maps.Copy(view, counters(a.in.Progress.Total, a.in.Progress.Ended, a.in.Progress.Active))
	holds, err := a.holds("the completion condition", a.Loop.Until, view)
	return handler.Output{Holds: holds}, err
}

func (a *attempt) gather() (handler.Output, error) {
	results := []formula.Value{}
	for child, err := range a.in.Children {
		if err != nil {
			return handler.Output{}, err
		}
		var result formula.Value
		if child.Done {
			view, written, err := a.outcome(child)
			if err == nil && a.Loop.Into != "" {
				result, err = a.eval("the output element of "+child.Key, a.Loop.Output, view)
			}
			if err != nil {
				return handler.Output{}, err
			}
			a.vars.setAll(written)
		}
		results = append(results, result)
	}
	if a.Loop.Into != "" {
		a.vars.set([]string{a.Loop.Into}, results)
	}
	return a.changes()
}
