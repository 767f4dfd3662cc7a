package web

import (
	"bytes"
	"net/http"
)

// A Section is a link in the header.
type Section struct {
	Label, Path string
	shows       func(Actor) bool
}

// A View is a page to render.
type View struct {
	// Template is the file's name in templates, without ".html".
	Template string
	Title    string
	// Section is the Label of the Section that the page belongs to.
	Section string
	// Refresh is how many seconds apart the browser renews the elements marked data-live, or 0.
	Refresh int
	// Notice says what the actor has just done. Set it from what is stored, never from the address alone.
	Notice string
	// Problem is what went wrong, and sets the status.
	Problem *Problem
	Data    any
}

// A frame is a view with what every page needs.
type frame struct {
	View
	Root, Brand, AssetVersion string
	SignInURL                 string
	Actor                     Actor
	Nav                       []Section
	MaxBodyBytes              int64
	HasDirectory              bool
}

func (f frame) CanView() bool    { return f.Actor.Role >= RoleViewer }
func (f frame) CanOperate() bool { return f.Actor.Role >= RoleOperator }
func (f frame) IsAdmin() bool    { return f.Actor.Role >= RoleAdmin }

// Render sends a page.
func (r *Request) Render(v View) error {
	f := frame{View: v, Root: r.root(), Brand: r.console.Config.Title, AssetVersion: r.console.site.version, Actor: r.Actor, Nav: r.Navigation()}
	f.SignInURL, f.MaxBodyBytes, f.HasDirectory = r.Config().SignInURL, r.Config().MaxBodyBytes, r.Config().Directory != nil
	status := http.StatusOK
	if v.Problem != nil {
		status = v.Problem.Status
	}
	return r.execute(status, v.Template, "layout", f)
}

// Navigation returns the sections that the actor may open.
func (r *Request) Navigation() []Section {
	var items []Section
	for _, item := range r.console.sections {
		if item.shows(r.Actor) {
			items = append(items, item)
		}
	}
	return items
}

// execute sends nothing until the whole page is there, so that an error can still be answered.
func (r *Request) execute(status int, page, name string, data any) error {
	var body bytes.Buffer
	if err := r.console.site.pages[page].ExecuteTemplate(&body, name, data); err != nil {
		return err
	}
	return r.Send(status, "text/html; charset=utf-8", body.Bytes())
}
