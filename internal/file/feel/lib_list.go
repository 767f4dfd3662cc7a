package feel

import (
	"maps"
	"slices"
)

func listLibrary() library {
	logic := func(decisive bool) func(*invocation) Value {
		return func(c *invocation) Value {
			var result Value = !decisive
			for _, item := range c.values() {
				result = junction(decisive, result, item)
			}
			return result
		}
	}
	concatenate := func(c *invocation) List {
		all := List{}
		for i := range c.args {
			all = append(all, c.list(i)...)
		}
		return all
	}
	return library{
		"not(negand)":  func(c *invocation) Value { return !as[bool](c.args[0]) },
		"all(list...)": logic(false),
		"any(list...)": logic(true),
		"count(list)":  func(c *invocation) Value { return Int(c.size()) },
		"is empty(list)": func(c *invocation) Value {
			if fields, ok := c.args[0].(Context); ok {
				return len(fields) == 0
			}
			return c.args[0] == "" || c.size() == 0
		},
		"list contains(list, element)": func(c *invocation) Value {
			return slices.ContainsFunc(c.list(0), func(item Value) bool { return c.Equal(item, c.args[1]) == true })
		},
		"index of(list, match)": func(c *invocation) Value {
			found := List{}
			for i, item := range c.list(0) {
				if c.Equal(item, c.args[1]) == true {
					found = append(found, Int(i+1))
				}
			}
			return found
		},
		"sublist(list, start position, length?)": func(c *invocation) Value {
			items := c.list(0)
			from, to := c.span(len(items))
			return items[from:to:to]
		},
		"append(list, item...)": func(c *invocation) Value { return slices.Concat(c.list(0), c.args[1:]) },
		"concatenate(list...)":  func(c *invocation) Value { return concatenate(c) },
		"insert before(list, position, newItem)": func(c *invocation) Value {
			return slices.Insert(slices.Clone(c.list(0)), c.index(), c.args[2])
		},
		"remove(list, position)": func(c *invocation) Value {
			return slices.Delete(slices.Clone(c.list(0)), c.index(), c.index()+1)
		},
		"list replace(list, position, newItem)": listReplace,
		"list replace(list, match, newItem)":    listReplace,
		"reverse(list)": func(c *invocation) Value {
			items := slices.Clone(c.list(0))
			slices.Reverse(items)
			return items
		},
		"union(list...)":         func(c *invocation) Value { return c.occurring(concatenate(c), 1) },
		"distinct values(list)":  func(c *invocation) Value { return c.occurring(c.list(0), 1) },
		"duplicate values(list)": func(c *invocation) Value { return c.occurring(c.list(0), 2) },
		"flatten(list)":          func(c *invocation) Value { return c.flatten(List{}, c.list(0)) },
		"sort(list, precedes?)":  sortList,
		"partition(list, size)": func(c *invocation) Value {
			need(c.integer(1) > 0, c.args[1], "a size of 1 or more")
			parts := List{}
			for part := range slices.Chunk(c.list(0), int(c.integer(1))) {
				parts = append(parts, part)
			}
			return parts
		},
	}
}

func (c *invocation) size() int {
	need(c.args[0] != nil, nil, "a list")
	return len(AsList(c.args[0]))
}

// index reads the second argument as a position in the first.
func (c *invocation) index() int {
	at, ok := position(Int(c.integer(1)), c.size())
	need(ok, c.args[1], "a position in the list")
	return at
}

func listReplace(c *invocation) Value {
	items := slices.Clone(c.list(0))
	match, ok := c.args[1].(*Function)
	if !ok {
		items[c.index()] = c.args[2]
		return items
	}
	for i, item := range items {
		if as[bool](c.Call(match, nil, List{item, c.args[2]})) {
			items[i] = c.args[2]
		}
	}
	return items
}

// occurring lists, once each, the values that occur at least so many times.
func (r *Run) occurring(items List, times int) List {
	counts, keys := map[string]int{}, make([]string, len(items))
	for i, item := range items {
		if t, ok := item.(DateTime); ok {
			item = DateTime{At: t.At.UTC()}
		}
		keys[i] = r.Literal(item)
		counts[keys[i]]++
	}
	kept := List{}
	for i, key := range keys {
		if counts[key] >= times {
			kept, counts[key] = append(kept, items[i]), 0
		}
	}
	return kept
}

func (c *invocation) flatten(into, items List) List {
	c.Spend(len(items))
	for _, item := range items {
		if inner, ok := item.(List); ok {
			into = c.flatten(into, inner)
		} else {
			into = append(into, item)
		}
	}
	return into
}

func sortList(c *invocation) Value {
	items := slices.Clone(c.list(0))
	slices.SortStableFunc(items, func(a, b Value) int {
		if c.Spend(1); c.given(1) {
			return pick(c.Call(as[*Function](c.args[1]), nil, List{a, b}) == true, -1, 0)
		}
		order, ok := c.order(a, b)
		need(ok, a, "a value that can be ordered")
		return order
	})
	return items
}

func contextLibrary() library {
	return library{
		"get value(m, key)":           getValue,
		"get value(context, keys)":    getValue,
		"is defined(value)":           func(c *invocation) Value { return c.args[0] != nil },
		"get or else(value, default)": func(c *invocation) Value { return pick(c.args[0] == nil, c.args[1], c.args[0]) },
		"is(value1, value2)": func(c *invocation) Value {
			return TypeOf(c.args[0]) == TypeOf(c.args[1]) && c.Literal(c.args[0]) == c.Literal(c.args[1])
		},
		"assert(value, condition, cause?)": func(c *invocation) Value {
			if c.args[1] != true {
				c.Stop("an assertion failed: %.200s", pick(c.given(2), c.optionalText(2), "its condition is not met"))
			}
			return c.args[0]
		},
		"get entries(m)": func(c *invocation) Value {
			fields, entries := c.context(0), List{}
			c.Spend(8 * len(fields))
			for _, key := range slices.Sorted(maps.Keys(fields)) {
				entries = append(entries, Context{"key": key, "value": fields[key]})
			}
			return entries
		},
		"context(entries)": func(c *invocation) Value {
			fields := Context{}
			for _, item := range c.list(0) {
				entry := as[Context](item)
				key := as[string](entry["key"])
				_, taken := fields[key]
				value, ok := entry["value"]
				need(ok && !taken, item, "an entry with a new key and a value")
				c.spendOn(key)
				fields[key] = value
			}
			return fields
		},
		"context put(context, key, value)":  func(c *invocation) Value { return c.put(c.context(0), c.list(1)) },
		"context put(context, keys, value)": func(c *invocation) Value { return c.put(c.context(0), c.list(1)) },
		"context merge(contexts...)": func(c *invocation) Value {
			merged := Context{}
			for _, item := range c.values() {
				c.Spend(len(as[Context](item)))
				maps.Copy(merged, as[Context](item))
			}
			return merged
		},
	}
}

func getValue(c *invocation) Value {
	value := c.args[0]
	for _, key := range c.list(1) {
		c.spendOn(as[string](key))
		value = as[Context](value)[as[string](key)]
	}
	return value
}

// put returns a copy of fields with the third argument at path.
func (c *invocation) put(fields Context, path List) Context {
	need(len(path) > 0, path, "a key")
	key, value := as[string](path[0]), c.args[2]
	c.Spend(len(fields) + len(key)/bytesPerOperation)
	if len(path) > 1 {
		inner, found := fields[key]
		value = c.put(as[Context](pick[Value](found, inner, Context{})), path[1:])
	}
	fields = maps.Clone(fields)
	fields[key] = value
	return fields
}
