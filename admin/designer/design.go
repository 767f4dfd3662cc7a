package designer

import (
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"net/url"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/internal/studio"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

const section = "Designer"

func (p pages) addDesigns(c *web.Console) {
	c.AddSectionFor(section, "designer", func(a web.Actor) bool { return len(a.Designs) > 0 })
	c.Page("GET /designer", web.RoleParticipant, func(r *web.Request) error { return p.listPage(r, nil) })
	c.Page("POST /designer", web.RoleParticipant, p.create)
	c.Page("GET /designer/new", web.RoleParticipant, func(r *web.Request) error { return p.newPage(r, r.URL.Query(), nil) })
	p.designPage(c, http.MethodGet, "", editorPage)
	p.designPage(c, http.MethodGet, "/file", sendFile)
	p.designPage(c, http.MethodPost, "/try", tryPage)
	for _, kind := range kinds {
		p.addDraftAPI(c, kind)
	}
	web.Accept(c, "POST /api/designer/tables", operation("createTable", "Make an empty decision table for a flow"), func(r *web.Request, in newTable) (studio.ID, error) {
		w, err := p.workshop(r)
		if err != nil {
			return studio.ID{}, err
		}
		return w.NewTable(r.Context(), in.Name, in.Flow)
	})
	web.Accept(c, "POST /api/designer/tables/{key}/paste", operation("readCells", "Read cells as a spreadsheet copies them"), func(r *web.Request, in copiedCells) (out pastedCells, _ error) {
		w, err := p.workshop(r)
		if err == nil {
			out.Rows, out.Headed, err = w.Paste(r.Context(), r.PathValue("key"), in.Text)
		}
		return out, err
	})
}

func operation(id, summary string) web.Operation {
	return web.Operation{ID: id, Summary: summary + "; for its designers", Role: web.RoleParticipant}
}

type (
	newTable struct {
		Name string `json:"name"`
		Flow string `json:"flow"`
	}
	copiedCells struct {
		Text string `json:"text"`
	}
	pastedCells struct {
		Rows   [][]string `json:"rows"`
		Headed bool       `json:"headed"`
	}
	draftChange struct {
		Revision int64           `json:"revision"`
		Document json.RawMessage `json:"document"`
	}
)

func (p pages) addDraftAPI(c *web.Console, kind studio.Kind) {
	path, name := "/api/designer/"+string(kind)+"s/{key}", web.Capital(string(kind))
	web.Answer(c, "GET "+path, operation("get"+name+"Draft", "A draft with its faults"), func(r *web.Request) (studio.Draft, error) {
		w, err := p.workshop(r)
		if err != nil {
			return studio.Draft{}, err
		}
		return w.Open(r.Context(), studio.ID{Kind: kind, Key: r.PathValue("key")})
	})
	web.Accept(c, "POST "+path, operation("save"+name+"Draft", "Replace a draft, at the revision that you saw"), func(r *web.Request, in draftChange) (studio.Draft, error) {
		w, err := p.workshop(r)
		if err != nil {
			return studio.Draft{}, err
		}
		return w.Save(r.Context(), studio.ID{Kind: kind, Key: r.PathValue("key")}, in.Revision, in.Document)
	})
}

// A listed design has its address.
type listed struct {
	studio.Design
	Path, Editor string
}

type listData struct {
	Flows, Tables []listed
	Templates     []studio.Template
}

func (p pages) listPage(r *web.Request, problem *web.Problem) error {
	w, err := p.workshop(r)
	if err != nil {
		return err
	}
	designs, err := w.List(r.Context())
	if err != nil {
		return err
	}
	var editors steps.Assignees
	for _, d := range designs {
		editors.Users = append(editors.Users, d.UpdatedBy)
	}
	data, names := listData{Templates: studio.Templates()}, form.LookUpNames(r, editors)
	for _, d := range designs {
		list := &data.Flows
		if d.Kind == studio.Table {
			list = &data.Tables
		}
		*list = append(*list, listed{d, pathOf(d.ID), names.User(d.UpdatedBy)})
	}
	return r.Render(web.View{Template: "designs", Title: section, Section: section, Problem: problem, Data: data})
}

type newData struct {
	Template studio.Template
	Typed    url.Values
}

// newPage asks for a name. Besides the templates of flows, it knows "table" and "import".
func (p pages) newPage(r *web.Request, typed url.Values, problem *web.Problem) error {
	if _, err := p.workshop(r); err != nil {
		return err
	}
	for _, t := range append(studio.Templates(), studio.Template{Key: "table", Name: "Decision table"}, studio.Template{Key: "import", Name: "Open a file"}) {
		if t.Key == typed.Get("template") {
			return r.Render(web.View{Template: "new-design", Title: t.Name, Section: section, Problem: problem, Data: newData{t, typed}})
		}
	}
	return errNowhere
}

func (p pages) create(r *web.Request) error {
	w, err := p.workshop(r)
	if err == nil {
		err = r.ReadForm()
	}
	if err != nil {
		return err
	}
	var id studio.ID
	switch typed := r.PostForm; typed.Get("template") {
	case "import":
		id, err = importUpload(r, w)
	case "table":
		id, err = w.NewTable(r.Context(), typed.Get("name"), "")
	default:
		id, err = w.NewFlow(r.Context(), typed.Get("template"), typed.Get("name"), typed.Get("key"))
	}
	if err != nil {
		return p.newPage(r, r.PostForm, r.ProblemOf(err))
	}
	return r.Redirect("designer/" + pathOf(id))
}

func importUpload(r *web.Request, w *studio.Workshop) (studio.ID, error) {
	upload, _, err := r.FormFile("file")
	if err != nil {
		return studio.ID{}, web.Invalid("choose a file first")
	}
	defer upload.Close()
	file, err := io.ReadAll(io.LimitReader(upload, files.MaxBytes+1))
	if err != nil {
		return studio.ID{}, err
	}
	return w.Import(r.Context(), file, r.PostForm.Has("replace"))
}

type editorData struct {
	studio.Draft
	Path, Script string
}

func editorPage(r *web.Request, w *studio.Workshop, id studio.ID) error {
	draft, err := w.Open(r.Context(), id)
	if err != nil {
		return err
	}
	data := editorData{draft, pathOf(id), "designer/script/" + scriptVersion() + "/" + string(id.Kind) + ".js"}
	return r.Render(web.View{Template: "editor", Title: draft.Name, Section: section, Data: data})
}

func sendFile(r *web.Request, w *studio.Workshop, id studio.ID) error {
	release, err := r.Number("release")
	if err != nil {
		return err
	}
	file, err := w.File(r.Context(), id, release)
	if err != nil {
		return err
	}
	name := id.Key + map[studio.Kind]string{studio.Flow: ".bpmn", studio.Table: ".dmn"}[id.Kind]
	r.ResponseHeader().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	return r.Send(http.StatusOK, "application/octet-stream", file)
}
