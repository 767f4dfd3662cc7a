package instances

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
)

// A payload with more values, or deeper ones, is edited as JSON.
const maxLeaves, maxLeafDepth = 200, 16

// An editor changes a payload, field by field or as JSON. Its documents are as web.DecodeJSON gives them.
type editor struct {
	// Base is the payload that the controls were made from, and Original the stored one that the editing began with.
	Base, Original string
	AsJSON         bool
	// Leaves is empty if the payload cannot be edited by field.
	Leaves  []leaf
	Changes []orchestrator.Change
	// Reviewed stands for the changes that are shown. A form that asks for others gets a new preview.
	Reviewed string
}

// A leaf is one value of the payload.
type leaf struct {
	web.Control
	Label string
	// Kind is text, prose, time, number, boolean, json or hidden.
	Kind string
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// mapLeaves returns a copy of a document in which each value is what replace makes of it.
func mapLeaves(value any, pointer string, labels []string, replace func(leaf, any) any) any {
	object, _ := value.(map[string]any)
	list, _ := value.([]any)
	switch {
	case len(labels) >= maxLeafDepth:
	case len(object) > 0:
		copied := make(map[string]any, len(object))
		for _, key := range slices.Sorted(maps.Keys(object)) {
			copied[key] = mapLeaves(object[key], pointer+"/"+pointerEscaper.Replace(key), append(slices.Clip(labels), form.LabelOf(key)), replace)
		}
		return copied
	case len(list) > 0:
		copied := make([]any, len(list))
		for i, item := range list {
			copied[i] = mapLeaves(item, pointer+"/"+strconv.Itoa(i), append(slices.Clip(labels), strconv.Itoa(i+1)), replace)
		}
		return copied
	}
	l := leaf{Control: web.Control{Name: "f" + pointer, Value: string(web.EncodeJSON(value))}, Label: cmp.Or(strings.Join(labels, " · "), "Payload"), Kind: "json"}
	switch v := value.(type) {
	case json.Number:
		l.Kind = "number"
	case bool:
		l.Kind = "boolean"
	case string:
		l.Kind, l.Value = kindOfText(v), v
	}
	return replace(l, value)
}

func kindOfText(text string) string {
	switch _, notTime := time.Parse(time.RFC3339, text); {
	case text == web.Placeholder:
		return "hidden"
	case notTime == nil:
		return "time"
	case len(text) > 200 || strings.ContainsAny(text, "\r\n"):
		return "prose"
	}
	return "text"
}

// lineEnds makes them as a browser does, so that an untouched text is not taken for a changed one.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// read returns what was typed as a value of the leaf's own type.
func (l leaf) read(typed string) (any, error) {
	switch text := form.CleanText(typed); l.Kind {
	case "number":
		number, err := form.TypedNumber(text, false)
		return json.Number(number), err
	case "boolean":
		return text == "true", nil
	case "json":
		data, err := web.TypedJSON(url.Values{"value": {cmp.Or(text, "null")}}, "value")
		if err != nil {
			return nil, errors.New(`takes JSON, such as "a text" in double quotes, 12, true or null`)
		}
		return web.DecodeJSON(data)
	case "time":
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			return nil, errors.New("must be a time such as 2030-01-31T09:00:00Z")
		}
		return text, nil
	default:
		return text, nil
	}
}

// typedPayload returns base with what the form changes in it. A field that cannot be read is left as it was.
func typedPayload(base any, typed url.Values, problems web.FieldErrors) any {
	if typed.Has("payload") {
		data, err := web.TypedJSON(typed, "payload")
		if err == nil && data == nil {
			err = web.Invalid("the payload is empty")
		}
		if problems.Add("payload", err); err != nil {
			return base
		}
		edited, _ := web.DecodeJSON(data) // it has just been read
		return edited
	}
	return mapLeaves(base, "", nil, func(l leaf, value any) any {
		if !typed.Has(l.Name) || lineEnds.Replace(typed.Get(l.Name)) == lineEnds.Replace(l.Value) {
			return value
		}
		edited, err := l.read(typed.Get(l.Name))
		if err != nil {
			problems[l.Name] = l.Label + " " + err.Error() + "."
			return value
		}
		return edited
	})
}

// rebase returns current with the changes that lead from original to edited. Where both changed a value or a list, edited wins.
func rebase(original, edited, current any) any {
	if reflect.DeepEqual(original, edited) {
		return current
	}
	was, wasObject := original.(map[string]any)
	mine, mineObject := edited.(map[string]any)
	theirs, theirsObject := current.(map[string]any)
	if !wasObject || !mineObject || !theirsObject {
		return edited
	}
	merged := maps.Clone(theirs)
	for key := range was {
		if _, kept := mine[key]; !kept {
			delete(merged, key)
		}
	}
	for key, value := range mine {
		if old, known := was[key]; !known {
			merged[key] = value
		} else if !reflect.DeepEqual(old, value) {
			merged[key] = rebase(old, value, theirs[key])
		}
	}
	return merged
}

// absent stands for a field that a document does not have.
type absent struct{}

func changesBetween(changes []orchestrator.Change, pointer string, before, after any) []orchestrator.Change {
	if reflect.DeepEqual(before, after) {
		return changes
	}
	was, wasObject := before.(map[string]any)
	if is, ok := after.(map[string]any); ok && wasObject {
		member := func(object map[string]any, key string) any {
			if value, has := object[key]; has {
				return value
			}
			return absent{}
		}
		both := maps.Clone(was)
		maps.Copy(both, is)
		for _, key := range slices.Sorted(maps.Keys(both)) {
			changes = changesBetween(changes, pointer+"/"+pointerEscaper.Replace(key), member(was, key), member(is, key))
		}
		return changes
	}
	items, wasList := before.([]any)
	if is, ok := after.([]any); ok && wasList && len(is) == len(items) {
		for i := range is {
			changes = changesBetween(changes, pointer+"/"+strconv.Itoa(i), items[i], is[i])
		}
		return changes
	}
	encode := func(value any) json.RawMessage {
		if value == (absent{}) {
			return nil
		}
		return web.EncodeJSON(value)
	}
	return append(changes, orchestrator.Change{Path: pointer, Old: encode(before), Value: encode(after)})
}

// editPage shows the editor, then a preview of the change, and stores the change once it has been seen.
func editPage(r *web.Request) error {
	typed := url.Values{}
	maps.Copy(typed, r.PostForm)
	d, err := newRepairData(r, typed)
	if err != nil {
		return err
	}
	current, err := web.DecodeJSON(d.Instance.Payload)
	if err != nil {
		return err
	}
	problems := web.FieldErrors{}
	edited := rebase(documentOr(typed.Get("original.base"), current), typedPayload(documentOr(typed.Get("base"), current), typed, problems), current)
	e := &editor{Original: string(d.Instance.Payload), Base: string(web.EncodeJSON(edited)), AsJSON: typed.Has("payload"), Changes: changesBetween(nil, "", current, edited)}
	digest := sha256.Sum256(web.EncodeJSON(e.Changes))
	d.Editor, e.Reviewed = e, hex.EncodeToString(digest[:])

	var failure error
	switch unreadable := problems["payload"] != ""; {
	case unreadable:
		e.Original, failure = cmp.Or(typed.Get("original.base"), e.Original), problems // the text was typed against it
	case len(problems) > 0:
		failure = problems
	case typed.Has("show"):
		e.AsJSON = typed.Get("show") == "json"
	case r.Method != http.MethodPost:
	case typed.Get("revision") != strconv.FormatInt(d.Instance.Revision, 10):
		failure = orchestrator.ErrChanged
	case len(e.Changes) == 0:
		failure = web.Invalid("nothing has been changed yet")
	case !typed.Has("reviewed") || typed.Get("reviewed") == e.Reviewed:
		in := repairRequest{remedy: remedyOf(orchestrator.ActionEdit, typed, problems), Payload: web.EncodeJSON(edited)}
		if failure = applyForm(r, in, problems); failure == nil {
			return nil
		}
	}
	if len(problems) > 0 && problems["reason"] == "" {
		e.Changes, e.Reviewed = nil, "" // they lack what could not be read
	}
	e.fill(edited, typed, problems)
	return d.render(r, failure)
}

func documentOr(text string, fallback any) any {
	if document, err := web.DecodeJSON([]byte(text)); err == nil {
		return document
	}
	return fallback
}

// fill makes the controls. One with a problem keeps what was typed.
func (e *editor) fill(edited any, typed url.Values, problems web.FieldErrors) {
	mapLeaves(edited, "", nil, func(l leaf, value any) any {
		if l.Problem = problems[l.Name]; l.Problem != "" {
			l.Value = typed.Get(l.Name)
		}
		if len(e.Leaves) <= maxLeaves {
			e.Leaves = append(e.Leaves, l)
		}
		return value
	})
	if len(e.Leaves) > maxLeaves || e.Leaves[0].Name == "f" {
		e.Leaves, e.AsJSON = nil, true
	}
	if problems["payload"] == "" {
		typed.Set("payload", web.Indented(json.RawMessage(e.Base)))
	}
}
