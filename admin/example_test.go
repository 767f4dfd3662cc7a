package admin_test

import (
	"database/sql"
	"errors"
	"log"
	"net/http"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/orchestrator"
)

func ExampleNew() {
	var db *sql.DB // your service's pool
	engine, err := orchestrator.New(db, orchestrator.Config{})
	if err != nil {
		log.Fatal(err)
	}
	console, err := admin.New(engine, admin.Config{
		// This trusts a proxy in front, which signs people in and sets the header.
		Authorize: func(r *http.Request) (admin.Actor, error) {
			name := r.Header.Get("X-Forwarded-User")
			if name == "" {
				return admin.Actor{}, errors.New("not signed in")
			}
			return admin.Actor{Name: name, Role: admin.RoleOperator}, nil
		},
		Redact: func(f admin.Field) bool { return f.Name == "card" },
	})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/console/", http.StripPrefix("/console", console))
}
