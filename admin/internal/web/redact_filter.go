package web

import (
	"maps"
	"slices"
	"strings"

	"github.com/steptable/steptable/orchestrator"
)

// CheckFilter refuses a search that would let the actor test guesses at a hidden value.
func (r *Request) CheckFilter(f orchestrator.Filter) error {
	if r.Actor.Hides == nil {
		return nil
	}
	if err := r.Redactor(f.Process).checkField(f); err != nil || f.LabelValue == "" {
		return err
	}
	switch hidden, visible, err := r.labelsIn(f); {
	case err != nil || len(hidden) == 0:
		return err
	case f.LabelName == "":
		return Invalid("some labels are hidden from you, so give the name of the one to search")
	case len(visible) > 0:
		return Invalid("the label %q is hidden from you in some processes, so choose a process", f.LabelName)
	}
	return Invalid("the label %q is hidden from you, so you cannot search by it", f.LabelName)
}

func (d Redactor) checkField(f orchestrator.Filter) error {
	switch {
	case f.PayloadField == "":
		return nil
	case f.Process == "":
		return Invalid("choose a process to search by a payload field")
	case d.At(f.PayloadField).hidden():
		return Invalid("the field %q is hidden from you, so you cannot search by it", f.PayloadField)
	case strings.HasPrefix(f.PayloadValue, "{") || strings.HasPrefix(f.PayloadValue, "["):
		return Invalid("search by a single value, not by an object or a list")
	}
	return nil
}

// LabelSearches narrows a search by label to those that together cover what the actor may search by.
func (r *Request) LabelSearches(f orchestrator.Filter) (searches []orchestrator.Filter, _ error) {
	hidden, visible, err := r.labelsIn(f)
	if len(hidden) == 0 {
		return []orchestrator.Filter{f}, err
	}
	seen := map[processLabel]bool{}
	for _, l := range visible {
		if !slices.ContainsFunc(hidden, func(h processLabel) bool { return h.name == l.name }) {
			l.process = f.Process
		}
		if narrowed := f; !seen[l] {
			narrowed.Process, narrowed.LabelName, seen[l] = l.process, l.name, true
			searches = append(searches, narrowed)
		}
	}
	return searches, nil
}

type processLabel struct{ process, name string }

// labelsIn sorts the labels that a filter would search. One is hidden if any of its paths is.
func (r *Request) labelsIn(f orchestrator.Filter) (hidden, visible []processLabel, _ error) {
	if r.Actor.Hides == nil {
		return nil, nil, nil
	}
	all, err := r.Inspector.Labels(r.Context())
	for _, process := range slices.Sorted(maps.Keys(all)) {
		for _, l := range all[process] {
			switch {
			case f.Process != "" && f.Process != process, f.LabelName != "" && f.LabelName != l.Name:
			case r.Redactor(process).hidesLabel(l.Path):
				hidden = append(hidden, processLabel{process, l.Name})
			default:
				visible = append(visible, processLabel{process, l.Name})
			}
		}
	}
	return hidden, slices.DeleteFunc(visible, func(l processLabel) bool { return slices.Contains(hidden, l) }), err
}

// hidesLabel takes a "*" for hidden, since the hook cannot be asked about every key that it stands for.
func (d Redactor) hidesLabel(path string) bool {
	return d.hook != nil && slices.Contains(strings.Split(path, "."), "*") || d.At(path).hidden()
}
