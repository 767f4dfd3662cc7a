package web

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/orchestrator"
)

// FieldErrors says, by a control's name, what is wrong with what was typed into it.
type FieldErrors map[string]string

func (e FieldErrors) Error() string {
	return strings.Join(slices.Sorted(maps.Values(e)), " ")
}

func (e FieldErrors) Unwrap() error { return orchestrator.ErrInvalid }

// Add records err, if there is one, as the problem of a control.
func (e FieldErrors) Add(name string, err error) {
	if err != nil {
		e[name] = Capital(strings.TrimSuffix(plainMessage(err), ".")) + "."
	}
}

// Err returns nil if no control has a problem.
func (e FieldErrors) Err() error {
	if len(e) == 0 {
		return nil
	}
	return e
}

// CheckText refuses text that is empty, or has over limit characters. what begins the message.
func CheckText(what, text string, limit int) error {
	if strings.TrimSpace(text) == "" {
		return Invalid("%s is empty; give one", what)
	}
	if n := utf8.RuneCountInString(text); n > limit {
		return Invalid("%s has %d characters, and the limit is %d", what, n, limit)
	}
	return nil
}

// Typed is a form's values, with the problems to show beside them.
type Typed struct {
	url.Values
	Problems FieldErrors
}

// A Control is what the templates "named" and "problem" take.
type Control struct{ Name, Value, Problem string }

// ProblemID is the id of the element that holds the problem.
func (c Control) ProblemID() string { return "problem-" + url.QueryEscape(c.Name) }

// Control returns the control of that name.
func (t Typed) Control(name string) Control { return Control{name, t.Get(name), t.Problems[name]} }

// Explain keeps the part of a failure that belongs beside controls, and returns what to say above the form.
func (t *Typed) Explain(r *Request, failure error) *Problem {
	if failure == nil {
		return nil
	}
	problems, ok := errors.AsType[FieldErrors](failure)
	if !ok {
		return r.ProblemOf(failure)
	}
	t.Problems = problems
	return &Problem{http.StatusBadRequest, "invalid", "Nothing was done. Correct what is marked, and try again."}
}

// An unsent is a form whose own page cannot be shown, as during an outage.
type unsent struct {
	// Shown is what the person typed. Resend is the whole form, if sending it again may help.
	Shown, Resend []Control
}

// untypedNames are the controls that pages fill in themselves.
var untypedNames = []string{"do", "zone", "revision", "answering", "shown", "base", "reviewed", "listed", "listed_at", "kept", "show", "kind", "from", "name"}

// unsentForm returns nil if nothing was typed.
func (r *Request) unsentForm(p *Problem) *unsent {
	var form unsent
	for _, name := range slices.Sorted(maps.Keys(r.PostForm)) {
		last := name[strings.LastIndex(name, ".")+1:]
		for _, value := range r.PostForm[name] {
			if strings.TrimSpace(value) != "" && !slices.Contains(untypedNames, last) {
				label := strings.NewReplacer("/", " · ", "_", " ", ".text", "", ".", " · ").Replace(strings.TrimPrefix(name, "f/"))
				form.Shown = append(form.Shown, Control{Name: Capital(label), Value: value})
			}
			if (p.Status >= http.StatusInternalServerError || p.Status == http.StatusUnauthorized) && (r.MultipartForm == nil || len(r.MultipartForm.File) == 0) {
				form.Resend = append(form.Resend, Control{Name: name, Value: value})
			}
		}
	}
	if form.Shown == nil {
		return nil
	}
	return &form
}

// maxTrail bounds the pages that "Previous page" can go back through, as the address holds a cursor for each.
const maxTrail = 20

// Paging links the pages of a list that is read by cursor.
type Paging struct{ First, Previous, Next string }

// Paging returns links to path with query, and with a cursor in the parameter name. next is "" on the last page.
func (r *Request) Paging(path string, query url.Values, name, next string) (p Paging) {
	link := func(cursor string, trail []string) string {
		q := url.Values{}
		maps.Copy(q, query)
		if cursor != "" {
			q[name], q["back"] = []string{cursor}, trail[max(0, len(trail)-maxTrail):]
		}
		return fmt.Sprint(r.root(), path, "?", q.Encode())
	}
	current, trail := r.URL.Query().Get(name), r.URL.Query()["back"]
	if last := len(trail) - 1; current != "" && last >= 0 {
		p.Previous = link(trail[last], trail[:last])
	}
	if current != "" && p.Previous != link("", nil) {
		p.First = link("", nil)
	}
	if next != "" {
		p.Next = link(next, append(trail, current))
	}
	return p
}
