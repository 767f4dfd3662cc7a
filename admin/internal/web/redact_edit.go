package web

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/steptable/steptable/orchestrator"
)

func (d Redactor) conceals(value any) bool { return !reflect.DeepEqual(d.mask(value), value) }

func (d Redactor) errHidden() error {
	if d.Path == "" {
		return Invalid("the payload is hidden from you, so you cannot change it")
	}
	return Invalid("the field %q is or holds something that is hidden from you, so you cannot change, move or remove it; leave it as it was", d.Path)
}

// restore returns edited with the stored values in place of their placeholders.
func (d Redactor) restore(stored, edited any) (any, error) {
	if reflect.DeepEqual(d.mask(stored), edited) {
		return stored, nil
	}
	if d.hidden() {
		return nil, d.errHidden()
	}
	was, wasObject := stored.(map[string]any)
	if is, ok := edited.(map[string]any); ok && wasObject {
		return d.restoreObject(was, is)
	}
	items, wasList := stored.([]any)
	if is, ok := edited.([]any); ok && wasList && d.conceals(stored) {
		return d.restoreList(items, is)
	}
	if d.conceals(stored) {
		return nil, d.errHidden()
	}
	return edited, d.checkNew(edited)
}

func (d Redactor) restoreObject(stored, edited map[string]any) (any, error) {
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if _, kept := edited[key]; !kept && d.into(key).conceals(stored[key]) {
			return nil, d.into(key).errHidden()
		}
	}
	for key, value := range edited {
		var err error
		if was, known := stored[key]; known {
			edited[key], err = d.into(key).restore(was, value)
		} else {
			err = d.into(key).checkNew(value)
		}
		if err != nil {
			return nil, err
		}
	}
	return edited, nil
}

// restoreList allows one changed item. With more, items may have changed
// places, and each would get another's hidden values.
func (d Redactor) restoreList(stored, edited []any) (any, error) {
	refusal := Invalid("the items of %q hold hidden values, so change one item at a time, and do not add, remove or reorder them", d.Path)
	if len(stored) != len(edited) {
		return nil, refusal
	}
	changed := 0
	for i := range edited {
		if !reflect.DeepEqual(d.item().mask(stored[i]), edited[i]) {
			if changed++; changed > 1 {
				return nil, refusal
			}
		}
		var err error
		if edited[i], err = d.item().restore(stored[i], edited[i]); err != nil {
			return nil, err
		}
	}
	return edited, nil
}

// checkNew refuses a value that would write a hidden field, or store a placeholder.
func (d Redactor) checkNew(value any) error {
	if d.conceals(value) {
		return d.errHidden()
	}
	if bytes.Contains(EncodeJSON(value), EncodeJSON(Placeholder)) {
		return Invalid("%q holds %q, which only stands for a hidden value and cannot be stored", d.Path, Placeholder)
	}
	return nil
}

// checkPatch refuses a merge patch that names a hidden field, or replaces a stored value that holds one.
func (d Redactor) checkPatch(stored, patch any) error {
	if d.hidden() {
		return d.errHidden()
	}
	fields, merges := patch.(map[string]any)
	was, wasObject := stored.(map[string]any)
	if (!merges || !wasObject) && d.conceals(stored) {
		return d.errHidden()
	}
	for key, value := range fields {
		if err := d.into(key).checkPatch(was[key], value); err != nil {
			return err
		}
	}
	return d.checkNew(patch)
}

// Guard makes a repair's payload or patch safe to store. stored is nil in a bulk repair.
func (d Redactor) Guard(repair *orchestrator.Repair, stored json.RawMessage) error {
	var was any
	if stored != nil {
		var err error
		if was, err = DecodeJSON(stored); err != nil {
			return err
		}
	}
	if len(repair.Patch) > 0 {
		patch, err := DecodeJSON(repair.Patch)
		if err == nil {
			err = d.checkPatch(was, patch)
		}
		if err != nil {
			return err
		}
		repair.Patch = EncodeJSON(patch)
	}
	if len(repair.Payload) > 0 {
		edited, err := DecodeJSON(repair.Payload)
		if err == nil {
			edited, err = d.restore(was, edited)
		}
		if err != nil {
			return err
		}
		repair.Payload = EncodeJSON(edited)
	}
	return nil
}
