package designer

import (
	"errors"
	"strings"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/internal/studio"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

type tryData struct {
	Kind  studio.Kind
	Form  *form.Field
	Trial *studio.Trial
	Names form.Names
	// Problem is about the answers as a whole.
	Problem string
}

// Path is what the editor marks.
func (d tryData) Path() string { return strings.Join(d.Trial.Path, " ") }

// tryPage is shown in the editor's side panel. Unless do is "try", it has only the form.
func tryPage(r *web.Request, w *studio.Workshop, id studio.ID) error {
	schema, err := w.SampleForm(r.Context(), id)
	if err != nil {
		return err
	}
	data := tryData{Kind: id.Kind, Form: form.Of(schema)}
	for _, field := range data.Form.Fields {
		if field.Kind == "file" {
			field.Kind = "text" // only whether there is one can count
		}
	}
	if !r.PostForm.Has("f/requester") {
		r.PostForm.Set("f/requester", r.Actor.Name)
	}
	if data.Form.Fill(r.PostForm); r.PostForm.Get("do") == "try" {
		err = data.try(r, w, id)
	}
	if misfit, ok := errors.AsType[*tasks.FormError](err); ok {
		data.Problem = strings.Join(data.Form.Blame(misfit), " ")
	} else if err != nil {
		data.Problem = web.Capital(r.ProblemOf(err).Message)
	}
	return r.Render(web.View{Template: "try", Title: "Try it", Section: section, Data: data})
}

func (d *tryData) try(r *web.Request, w *studio.Workshop, id studio.ID) error {
	if err := d.Form.Accept(r, nil); err != nil {
		return err
	}
	answers, err := d.Form.Read(r.PostForm)
	if err != nil {
		return err
	}
	trial, err := w.Try(r.Context(), id, answers)
	if err != nil {
		return err
	}
	var people steps.Assignees
	for _, stop := range trial.Stops {
		people.Users, people.Groups = append(people.Users, stop.People.Users...), append(people.Groups, stop.People.Groups...)
	}
	d.Trial, d.Names = &trial, form.LookUpNames(r, people)
	return nil
}
