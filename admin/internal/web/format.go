package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/steptable/steptable/diagram"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

var templateFuncs = template.FuncMap{
	"span":     inspect.Span,
	"relative": Relative,
	"status": func(s orchestrator.Status) Label {
		return cmp.Or(StatusLabels[s], Label{Text: string(s), Tone: "plain"})
	},
	"outcome":   outcomeLabel,
	"count":     func(c orchestrator.Count) inspect.Count { return inspect.Count{N: c.N, Capped: c.AtLeast} },
	"segment":   url.PathEscape,
	"capital":   Capital,
	"clip":      Clip,
	"field":     fieldName,
	"value":     func(data json.RawMessage) string { return Clip(160, string(data)) },
	"highlight": highlight,
	"detail":    detailOf,
	"words":     words,
	"join":      strings.Join,
}

// A Label is a word for people, with the class that colours it.
type Label struct{ Text, Tone string }

// Statuses are in the order that pages list them.
var Statuses = []orchestrator.Status{
	orchestrator.StatusFailed, orchestrator.StatusPaused, orchestrator.StatusCompensating, orchestrator.StatusRunning,
	orchestrator.StatusWaiting, orchestrator.StatusDone, orchestrator.StatusCompensated, orchestrator.StatusCancelled,
}

// StatusLabels are the pages' words for statuses.
var StatusLabels = map[orchestrator.Status]Label{
	orchestrator.StatusFailed:       {"Parked", "bad"},
	orchestrator.StatusPaused:       {"Paused", "human"},
	orchestrator.StatusCompensating: {"Undoing", "warn"},
	orchestrator.StatusRunning:      {"Running", "busy"},
	orchestrator.StatusWaiting:      {"Waiting", "calm"},
	orchestrator.StatusDone:         {"Done", "good"},
	orchestrator.StatusCompensated:  {"Rejected", "warn"},
	orchestrator.StatusCancelled:    {"Cancelled", "plain"},
}

var outcomeLabels = map[orchestrator.Outcome]Label{
	"STARTED": {"started", "plain"}, "FINISHED": {"finished", "plain"},
	"OK": {"done", "good"}, "PASSED": {"passed", "good"}, "BRANCH": {"chose", "good"}, "SIGNAL": {"got signal", "good"},
	"RETRY": {"attempt failed", "warn"}, "LOST": {"worker lost", "warn"}, "REJECTED": {"rejected", "warn"}, "COMPENSATED": {"undone", "warn"},
	"FAILED": {"parked", "bad"}, "WAITING": {"waiting", "calm"}, "OFFERED": {"offered", "calm"}, "NOT_YET": {"not yet", "calm"}, "SET_ASIDE": {"ignored a signal", "bad"}, "TIMER": {"timer fired", "calm"},
	"CANCEL": {"cancelled", "human"}, "TERMINATE": {"terminated", "human"}, "EDITED": {"payload edited", "human"},
	"ANSWERED": {"answered a question", "good"}, "REFUSED": {"refused a question", "warn"}, "TOO_LATE": {"too late to cancel", "warn"},
	"ADMITTED": {"got its turn", "calm"}, "KEPT": {"kept its promise", "good"}, "MISSED": {"missed its promise", "bad"},
	"FIRED": {"timer brought forward", "human"}, "SIGNALLED": {"signal sent", "human"},
}

func outcomeLabel(e inspect.Entry) Label {
	plain := Label{Text: words(string(e.Outcome)), Tone: "plain"}
	if e.Actor != "" {
		plain.Tone = "human"
	}
	return cmp.Or(outcomeLabels[e.Outcome], plain)
}

// words turns a constant such as NOT_YET into "not yet".
func words(constant string) string { return strings.ReplaceAll(strings.ToLower(constant), "_", " ") }

// A detail is an entry's text, apart from the statuses that the engine wrote into it.
type detail struct{ Text, Transition string }

// detailOf puts an entry's statuses in the words that the rest of the console uses.
func detailOf(e inspect.Entry) detail {
	word := func(status orchestrator.Status) string { return cmp.Or(StatusLabels[status].Text, string(status)) }
	if e.Outcome == orchestrator.OutcomeFinished {
		status, reason, given := strings.Cut(e.Detail, ": ")
		if !given {
			return detail{Text: word(orchestrator.Status(status))}
		}
		return detail{Text: word(orchestrator.Status(status)) + ": " + reason}
	}
	t := e.Transition
	if t == nil {
		return detail{Text: e.Detail}
	}
	position := func(status orchestrator.Status, step string) string {
		if step == "" || t.FromStep == t.ToStep {
			return word(status)
		}
		return fmt.Sprintf("%s at “%s”", word(status), step)
	}
	before, after := position(t.FromStatus, e.FromTitle), position(t.ToStatus, e.ToTitle)
	if before == after {
		return detail{Text: t.Reason}
	}
	return detail{t.Reason, before + " → " + after}
}

// Relative writes t as "in 5 min" or "2 h ago".
func Relative(now, t time.Time) string {
	switch d := t.Sub(now); {
	case d.Abs() < time.Second:
		return "now"
	case d > 0:
		return "in " + inspect.Span(d)
	default:
		return inspect.Span(d) + " ago"
	}
}

// Capital makes the first letter upper case.
func Capital(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	if size == 0 {
		return s
	}
	return string(unicode.ToUpper(first)) + s[size:]
}

// Clip shortens s to n characters.
func Clip(n int, s string) string {
	for at := range s {
		if n--; n < 0 {
			return s[:at] + "…"
		}
	}
	return s
}

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

// pointerKeys splits a JSON Pointer.
func pointerKeys(pointer string) []string {
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = pointerUnescaper.Replace(key)
	}
	return keys
}

func fieldName(pointer string) string {
	return cmp.Or(strings.Join(pointerKeys(pointer), "."), "payload")
}

// maxIndentedDepth keeps the indentation of a deeply nested document from growing with the square of its size.
const maxIndentedDepth = 32

var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?|[\w.+-]+`)

// Indented lays JSON out for people.
func Indented(data json.RawMessage) string {
	var out bytes.Buffer
	if nesting(data) > maxIndentedDepth || json.Indent(&out, data, "", "  ") != nil {
		return string(data)
	}
	return out.String()
}

func nesting(data []byte) (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	return deepest
}

// A token is a piece of JSON text with the class that colours it.
type token struct{ Text, Class string }

// highlight cuts indented JSON into tokens. Past the first 2,000, the rest stays plain.
func highlight(data json.RawMessage) []token {
	var tokens []token
	text, end := Indented(data), 0
	for _, at := range jsonToken.FindAllStringIndex(text, 2000) {
		t := token{text[at[0]:at[1]], "j-literal"}
		switch {
		case t.Text == `"`+Placeholder+`"`:
			t.Class = "j-hidden"
		case strings.HasSuffix(t.Text, ":"):
			t.Class = "j-key"
		case t.Text[0] == '"':
			t.Class = "j-string"
		}
		tokens, end = append(tokens, token{Text: text[end:at[0]]}, t), at[1]
	}
	return append(tokens, token{Text: text[end:]})
}

// Drawing inlines a diagram, whose package escapes all of its text.
func Drawing(g *orchestrator.Graph, marks map[string]orchestrator.Mark) template.HTML {
	return template.HTML(diagram.SVG(g, marks))
}
