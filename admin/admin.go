// Package admin is the support console and its JSON API, as one http.Handler
// that mounts under any prefix:
//
//	console, err := admin.New(engine, admin.Config{Authorize: whoIs})
//	mux.Handle("/console/", http.StripPrefix("/console", console))
//
// Pages are rendered on the server and load nothing from elsewhere.
// docs/console.md describes roles, redaction and the API.
package admin

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/inbox"
	"github.com/steptable/steptable/admin/internal/instances"
	"github.com/steptable/steptable/admin/internal/processes"
	"github.com/steptable/steptable/admin/internal/reports"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/tasks"
)

// Role is what an actor may do. Each role includes those before it, and the zero Role may do nothing.
type Role int

// The roles.
const (
	// RoleParticipant sees only its own tasks, and nothing of instances.
	RoleParticipant = Role(web.RoleParticipant)
	// RoleViewer reads everything.
	RoleViewer = Role(web.RoleViewer)
	// RoleOperator repairs single instances, but for terminating them, and retries in bulk.
	RoleOperator = Role(web.RoleOperator)
	// RoleAdmin also terminates, repairs in bulk, migrates, deploys and erases.
	RoleAdmin = Role(web.RoleAdmin)
)

// String is the role's name in lower case.
func (r Role) String() string { return web.Role(r).String() }

// Actor is whoever makes a request.
type Actor struct {
	// Name goes in the history of all that the actor changes. It must not be empty.
	Name string
	Role Role
	// Groups decide which tasks the actor is offered.
	Groups []string
	// Scope confines the actor to some tenants or processes, on every page and route.
	// One who is confined to tenants cannot change what tenants share, such as definitions.
	Scope orchestrator.Scope
	// Designs lists the processes that the actor may design and publish, whatever their role: keys, or
	// the start of keys followed by "*". An administrator may design all. It needs Config.Designer.
	Designs []string
}

// Designer is what Pages of package admin/designer returns. A console without one links none of its code.
type Designer web.Extension

// Field is a part of a payload, a signal's body or a task's result that is about to be shown.
type Field struct {
	Actor   Actor
	Process string
	// Path is the keys that lead to the field, with dots between them. Places in
	// lists, and keys that are whole numbers, are left out: "items.card.number".
	// The whole document has the path "".
	Path string
	// Name is the last key of Path.
	Name string
	// Signal is the signal's name if the field is in its body, and "" in a payload.
	Signal string
	// Task is the step's name if the field is in the result of a task, and "" in a payload.
	Task string
}

// Config is a console's settings. Only Authorize is required.
type Config struct {
	// Authorize says who makes a request. It is called for every request, with the
	// path below the prefix. Any error is answered with 401, and never shown.
	Authorize func(*http.Request) (Actor, error)
	// Challenge is the WWW-Authenticate header of a 401, such as `Basic realm="console"`.
	Challenge string
	// SignInURL is where the page that goes with a 401 sends people, and so does the header's "Switch user".
	SignInURL string
	// Redact reports whether to hide a field, with all that is inside it, from an actor.
	Redact func(Field) bool

	// Replica, if set, is an engine on a read replica, which need not be running.
	// It answers all reads but those of tasks, and those just before and after a change.
	Replica *orchestrator.Engine
	// Directory, if set, lets people and groups be picked instead of typed, and shows their names.
	Directory tasks.Directory
	// Designer, if set, adds the designer of approval flows, and the pages for filing requests.
	Designer Designer
	// TrustedOrigins may send changes from another origin: "https://support.example.com".
	TrustedOrigins []string
	// MaxBodyBytes limits a request's body. The default is 8 MiB.
	MaxBodyBytes int64
	// Title is the name in the console's header. The default is "steptable".
	Title string
	// Logger gets the errors that are not shown to users. The default is slog.Default().
	Logger *slog.Logger
}

// areas are the console's parts, in the order of their links in the header.
var areas = []web.Area{instances.Area, processes.Area, reports.Area, instances.AuditArea, form.Area, inbox.Area}

var site = sync.OnceValues(func() (*web.Site, error) { return web.NewSite(areas) })

// New returns the console of an engine, which needs no handlers and need not be running.
func New(engine *orchestrator.Engine, config Config) (http.Handler, error) {
	switch {
	case engine == nil:
		return nil, web.Invalid("the engine is nil")
	case config.Authorize == nil:
		return nil, web.Invalid("Config.Authorize is required: the console shows payloads and changes instances, so it must know who is asking")
	case config.MaxBodyBytes < 0:
		return nil, web.Invalid("Config.MaxBodyBytes must be positive, or zero for the default")
	}
	parse := site
	if designer := web.Extension(config.Designer).Area(); designer != nil {
		parse = func() (*web.Site, error) { return web.NewSite(append(slices.Clip(areas), *designer)) }
	}
	parsed, err := parse()
	if err != nil {
		return nil, fmt.Errorf("parse the console's templates: %w", err)
	}
	console, err := web.New(parsed, web.Config{
		Primary: engine, Replica: cmp.Or(config.Replica, engine), Authorize: config.authorize,
		Challenge: config.Challenge, SignInURL: config.SignInURL, TrustedOrigins: config.TrustedOrigins, Directory: config.Directory,
		MaxBodyBytes: cmp.Or(config.MaxBodyBytes, 8<<20), Title: cmp.Or(config.Title, "steptable"), Logger: cmp.Or(config.Logger, slog.Default()),
	})
	if err != nil {
		return nil, err
	}
	return console, nil
}

// authorize returns the host's actor as the pages know it.
func (c Config) authorize(r *http.Request) (web.Actor, error) {
	actor, err := c.Authorize(r)
	known := web.Actor{Name: actor.Name, Role: web.Role(actor.Role), Groups: actor.Groups, Scope: actor.Scope, Designs: actor.Designs}
	if actor.Role == RoleAdmin {
		known.Designs = []string{"*"}
	}
	if c.Redact != nil {
		known.Hides = func(f web.Field) bool {
			return c.Redact(Field{Actor: actor, Process: f.Process, Path: f.Path, Name: f.Name, Signal: f.Signal, Task: f.Task})
		}
	}
	return known, err
}
