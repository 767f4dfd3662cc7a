package designer

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/internal/studio"
	"github.com/steptable/steptable/steps"
)

func (p pages) addReleases(c *web.Console) {
	p.designPage(c, http.MethodGet, "/publish", func(r *web.Request, w *studio.Workshop, id studio.ID) error { return publishPage(r, w, id, nil) })
	p.designPage(c, http.MethodPost, "/publish", publish)
	p.designPage(c, http.MethodGet, "/history", func(r *web.Request, w *studio.Workshop, id studio.ID) error { return historyPage(r, w, id, nil) })
	p.designPage(c, http.MethodPost, "/history", changeHistory)
}

type publishData struct {
	studio.Preview
	Path, Note string
}

func publishPage(r *web.Request, w *studio.Workshop, id studio.ID, problem *web.Problem) error {
	preview, err := w.Preview(r.Context(), id)
	if err != nil {
		return err
	}
	return r.Render(web.View{Template: "publish", Title: "Publish " + preview.Name, Section: section, Problem: problem, Data: publishData{preview, pathOf(id), r.PostForm.Get("note")}})
}

func revisionOf(r *web.Request) int64 {
	revision, _ := strconv.ParseInt(r.PostForm.Get("revision"), 10, 64) // 0 is no draft's, and so is refused
	return revision
}

func publish(r *web.Request, w *studio.Workshop, id studio.ID) error {
	if _, err := w.Publish(r.Context(), id, revisionOf(r), r.PostForm.Get("note")); err != nil {
		return publishPage(r, w, id, r.ProblemOf(err))
	}
	return r.Redirect("designer/" + pathOf(id))
}

type historyData struct {
	studio.Design
	Path     string
	Releases []studio.Release
	Names    form.Names
}

func historyPage(r *web.Request, w *studio.Workshop, id studio.ID, problem *web.Problem) error {
	design, releases, err := w.Releases(r.Context(), id)
	if err != nil {
		return err
	}
	var people steps.Assignees
	for _, release := range releases {
		people.Users = append(people.Users, release.By)
	}
	page := web.View{Template: "releases", Title: "History of " + design.Name, Section: section, Problem: problem, Data: historyData{design, pathOf(id), releases, form.LookUpNames(r, people)}}
	if r.URL.Query().Has("done") && len(releases) > 0 && releases[0].Rollback && releases[0].By == r.Actor.Name {
		page.Notice = fmt.Sprintf("Rolled back. Version %d is in force again, and the draft is as you left it.", releases[0].Version)
	}
	return r.Render(page)
}

func changeHistory(r *web.Request, w *studio.Workshop, id studio.ID) error {
	release, err := web.WholeNumber("the release", r.PostForm.Get("release"))
	if err != nil {
		return err
	}
	next := "designer/" + pathOf(id)
	switch r.PostForm.Get("do") {
	case "rollback":
		_, err = w.RollBack(r.Context(), id, release, "")
		next += "/history?done=rollback"
	case "restore":
		err = w.Restore(r.Context(), id, release, revisionOf(r))
	case "delete":
		err, next = w.Delete(r.Context(), id, revisionOf(r)), "designer"
	default:
		err = web.Invalid("press one of the page's buttons")
	}
	if err != nil {
		return historyPage(r, w, id, r.ProblemOf(err))
	}
	return r.Redirect(next)
}
