package main

import (
	"context"
	_ "embed"
	"html/template"
	"net/http"
	"slices"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/admin/designer"
	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/tasks"
)

//go:embed lobby.html
var lobbyHTML string

var lobby = template.Must(template.New("").Parse(lobbyHTML))

// site gives each person a console under /as/id/, which stands in for signing in.
func (c *company) site() (http.Handler, error) {
	mux := http.NewServeMux()
	people := slices.DeleteFunc(slices.Clone(directory), func(e tasks.Entry) bool { return e.Group })
	console, err := admin.New(c.engine, admin.Config{
		Title: "Approvals", SignInURL: "/", Designer: designer.Pages(c.studio),
		Authorize: func(r *http.Request) (admin.Actor, error) {
			return actorOf(r.Context().Value(personKey{}).(tasks.Entry)), nil
		},
	})
	if err != nil {
		return nil, err
	}
	for _, person := range people {
		own := http.StripPrefix("/as/"+person.ID, console)
		mux.HandleFunc("/as/"+person.ID+"/", func(w http.ResponseWriter, r *http.Request) {
			own.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), personKey{}, person)))
		})
	}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _ = lobby.Execute(w, people) })
	return demo.LocalOnly(mux), nil
}

type personKey struct{}

func actorOf(person tasks.Entry) admin.Actor {
	actor := admin.Actor{Name: person.ID, Role: admin.RoleParticipant, Groups: person.Groups}
	switch person.ID {
	case "olga":
		actor.Designs = []string{"*"}
	case "li":
		actor.Designs = []string{"leave*"}
	case "carl":
		actor.Role = admin.RoleAdmin
	}
	return actor
}
