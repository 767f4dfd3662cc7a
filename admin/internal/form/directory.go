package form

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

const maxSuggestions = 20

type entryList struct {
	Entries []tasks.Entry `json:"entries"`
}

func addDirectory(c *web.Console) {
	web.Answer(c, "GET /api/directory", web.Operation{ID: "searchDirectory", Summary: "Up to 20 people and groups; none if the console has no directory", Role: web.RoleParticipant, Query: []web.Parameter{
		web.Param("q", "string", "A part of a name or an id"), web.Param("kind", "string", "user or group; the default is both"),
	}}, func(r *web.Request) (entryList, error) {
		found, err := search(r, CleanText(r.URL.Query().Get("q")), r.URL.Query().Get("kind"))
		return entryList{append([]tasks.Entry{}, found...)}, err
	})
}

func search(r *web.Request, text, kind string) ([]tasks.Entry, error) {
	if r.Config().Directory == nil {
		return nil, nil
	}
	found, err := r.Config().Directory.Search(r.Context(), web.Clip(200, text), 5*maxSuggestions)
	if err != nil {
		return nil, fmt.Errorf("search the directory: %w", err)
	}
	found = slices.DeleteFunc(slices.Clone(found), func(e tasks.Entry) bool { return kind != "" && e.Group != (kind == "group") })
	return found[:min(len(found), maxSuggestions)], nil
}

// Resolve returns the id of the user or group whose id or whole name was typed, or
// a problem in words that follow a field's label. Without a directory, the text is the id.
func Resolve(r *web.Request, text, kind string) (id, problem string, _ error) {
	if r.Config().Directory == nil {
		return text, "", nil
	}
	wanted := steps.Assignees{Users: []string{text}}
	if kind == "group" {
		wanted = steps.Assignees{Groups: wanted.Users}
	}
	known, err := r.Config().Directory.Lookup(r.Context(), wanted)
	if err != nil || len(known) > 0 {
		return text, "", err
	}
	similar, err := search(r, text, kind)
	same := slices.DeleteFunc(slices.Clone(similar), func(e tasks.Entry) bool { return !strings.EqualFold(e.Name, text) && !strings.EqualFold(e.ID, text) })
	switch {
	case err != nil:
		return "", "", err
	case len(same) == 1:
		return same[0].ID, "", nil
	case len(similar) == 0:
		return "", "must be in the directory, which has no “" + web.Clip(64, text) + "”", nil
	}
	var names []string
	for _, e := range similar[:min(5, len(similar))] {
		names = append(names, fmt.Sprintf("%s (%s)", e.ID, strings.TrimSuffix(e.Name+", "+e.Detail, ", ")))
	}
	return "", "must be picked from the list; it could be " + strings.Join(names, " or "), nil
}

// Names has the directory's names for some ids. An id that it lacks stands for itself.
type Names struct{ users, groups map[string]string }

// LookUpNames asks the directory once. If that fails, pages show ids.
func LookUpNames(r *web.Request, ids steps.Assignees) Names {
	names := Names{map[string]string{}, map[string]string{}}
	for _, list := range []*[]string{&ids.Users, &ids.Groups} {
		*list = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(*list))), func(id string) bool { return id == "" })
	}
	if r.Config().Directory == nil || len(ids.Users)+len(ids.Groups) == 0 {
		return names
	}
	found, err := r.Config().Directory.Lookup(r.Context(), ids)
	if err != nil && r.Context().Err() == nil {
		r.Config().Logger.WarnContext(r.Context(), "console: the directory did not answer", "error", err)
	}
	for _, e := range found {
		if e.Group {
			names.groups[e.ID] = e.Name
		} else {
			names.users[e.ID] = e.Name
		}
	}
	return names
}

// User returns a person's name.
func (n Names) User(id string) string { return cmp.Or(n.users[id], id) }

// Of lists people and groups.
func (n Names) Of(a steps.Assignees) string {
	var names []string
	for _, user := range a.Users {
		names = append(names, n.User(user))
	}
	for _, group := range a.Groups {
		names = append(names, "group "+cmp.Or(n.groups[group], group))
	}
	return strings.Join(names, ", ")
}
