package graph

import (
	"slices"
	"strings"
)

// Counterparts returns, by name, what old's timers and dates are called in n,
// which is the same step in another version.
//
// The builder numbers them by position, which changes when cases are reordered.
// So each is first recognised by the step that it leads to, whose new id next gives.
func Counterparts(old, n *Node, next func(id string) string) map[string]string {
	names, taken := map[string]string{}, map[string]bool{}
	for _, matches := range []func(was, is *Trigger) bool{
		func(was, is *Trigger) bool { return was.Name == is.Name && next(was.Next) == is.Next },
		func(was, is *Trigger) bool { return next(was.Next) == is.Next && stem(was.Name) == stem(is.Name) },
		func(was, is *Trigger) bool { return was.Name == is.Name },
		// Its own name went to another case, so it has that one's.
		func(was, is *Trigger) bool { return taken[was.Name] && stem(was.Name) == stem(is.Name) },
	} {
		for i := range old.Triggers {
			was := &old.Triggers[i]
			if !was.IsTimed() || names[was.Name] != "" {
				continue
			}
			at := slices.IndexFunc(n.Triggers, func(is Trigger) bool {
				return is.On == was.On && is.NonInterrupting == was.NonInterrupting && is.Promise == was.Promise && !taken[is.Name] && matches(was, &is)
			})
			if at >= 0 {
				names[was.Name], taken[n.Triggers[at].Name] = n.Triggers[at].Name, true
			}
		}
	}
	return names
}

// stem is a trigger's name without the builder's number.
func stem(name string) string {
	first, _, _ := strings.Cut(name, " ")
	return first
}
