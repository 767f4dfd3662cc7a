package main

import (
	_ "embed"
	"html/template"
	"net/http"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/tasks"
)

// A member of staff has a console under /as/name/, which stands in for signing in.
type member struct {
	admin.Actor
	Job, Home string
}

var staff = []member{
	{participant("clerk", "branch"), "Prepares applications, and reworks them.", "tasks"},
	{participant("underwriter", "credit"), "Decides what the machine would not.", "tasks"},
	{participant("manager", "board"), "One of two signatures for large sums.", "tasks"},
	{participant("director", "board"), "The other signature.", "tasks"},
	{participant("mailroom", "mailroom"), "Scans the contracts that come back signed.", "stations/signed contracts"},
	{admin.Actor{Name: "support", Role: admin.RoleOperator}, "Sees every loan and task, and repairs.", "instances"},
}

func participant(name, group string) admin.Actor {
	return admin.Actor{Name: name, Role: admin.RoleParticipant, Groups: []string{group}}
}

// directory stands in for a company's list of people.
func directory() (all tasks.Entries) {
	for _, m := range staff {
		all = append(all, tasks.Entry{ID: m.Name, Name: "The " + m.Name, Groups: m.Groups})
	}
	for _, group := range []string{"branch", "credit", "board", "mailroom"} {
		all = append(all, tasks.Entry{ID: group, Name: group, Group: true})
	}
	return all
}

// hideAccount keeps the account number from all but the branch.
func hideAccount(f admin.Field) bool { return f.Name == "account" && f.Actor.Name != "clerk" }

//go:embed lobby.html
var lobbyHTML string

var lobby = template.Must(template.New("").Parse(lobbyHTML))

func (o *office) site() (http.Handler, error) {
	mux := http.NewServeMux()
	for _, m := range staff {
		console, err := admin.New(o.engine, admin.Config{
			Title: "Loans", SignInURL: "/", Redact: hideAccount, Directory: directory(),
			Authorize: func(*http.Request) (admin.Actor, error) { return m.Actor, nil },
		})
		if err != nil {
			return nil, err
		}
		mux.Handle("/as/"+m.Name+"/", http.StripPrefix("/as/"+m.Name, console))
	}
	mux.HandleFunc("GET /{$}", o.showLobby)
	mux.HandleFunc("POST /applications", o.takeApplication)
	return demo.LocalOnly(http.NewCrossOriginProtection().Handler(mux)), nil
}

func (o *office) showLobby(w http.ResponseWriter, r *http.Request) {
	f, err := o.bank.funds(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	_ = lobby.Execute(w, struct { // it fails only if the browser has gone
		Staff []member
		Funds funds
	}{staff, f})
}

func (o *office) takeApplication(w http.ResponseWriter, r *http.Request) {
	for n := len(applicants); ; n++ {
		started, err := o.apply(r.Context(), n)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		if started.Created {
			http.Redirect(w, r, "/as/clerk/tasks", http.StatusSeeOther)
			return
		}
	}
}
