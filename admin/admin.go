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
	"html/template"
	"log/slog"
	"net/http"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

// Role is what an actor may do. Each role includes those before it, and the zero Role may do nothing.
type Role int

// The roles.
const (
	// RoleParticipant sees only its own tasks, and nothing of instances.
	RoleParticipant Role = iota + 1
	// RoleViewer reads everything.
	RoleViewer
	// RoleOperator repairs single instances, but for terminating them, and retries in bulk.
	RoleOperator
	// RoleAdmin also terminates, repairs in bulk, migrates and deploys.
	RoleAdmin
)

// String is the role's name in lower case.
func (r Role) String() string {
	if r < RoleParticipant || r > RoleAdmin {
		return "none"
	}
	return [...]string{"participant", "viewer", "operator", "admin"}[r-1]
}

// Actor is whoever makes a request.
type Actor struct {
	// Name goes in the history of all that the actor changes. It must not be empty.
	Name string
	Role Role
	// Groups decide which tasks the actor is offered.
	Groups []string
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
	// TrustedOrigins may send changes from another origin: "https://support.example.com".
	TrustedOrigins []string
	// MaxBodyBytes limits a request's body. The default is 8 MiB.
	MaxBodyBytes int64
	// Title is the name in the console's header. The default is "steptable".
	Title string
	// Logger gets the errors that are not shown to users. The default is slog.Default().
	Logger *slog.Logger
}

// features add the routes and navigation of the console's parts.
var features = []func(*console){
	(*console).addOverview,
	(*console).addSearch,
	(*console).addInstance,
	(*console).addRepairs,
	(*console).addBulk,
	(*console).addProcesses,
	(*console).addMigration,
	(*console).addDeploy,
	(*console).addAudit,
	(*console).addInbox,
	(*console).addStations,
	(*console).addAssets,
	(*console).addOpenAPI,
}

// A source is a database to read from.
type source struct {
	engine    *orchestrator.Engine
	inspector *inspect.Inspector
}

type console struct {
	config           Config
	primary, replica source
	origins          *http.CrossOriginProtection
	mux              *http.ServeMux
	routes           []route
	nav              []navItem
	pages            map[string]*template.Template
}

// New returns the console of an engine, which needs no handlers and need not be running.
func New(engine *orchestrator.Engine, config Config) (http.Handler, error) {
	switch {
	case engine == nil:
		return nil, invalid("the engine is nil")
	case config.Authorize == nil:
		return nil, invalid("Config.Authorize is required: the console shows payloads and changes instances, so it must know who is asking")
	case config.MaxBodyBytes < 0:
		return nil, invalid("Config.MaxBodyBytes must be positive, or zero for the default")
	}
	config.Title, config.Logger = cmp.Or(config.Title, "steptable"), cmp.Or(config.Logger, slog.Default())
	config.MaxBodyBytes, config.Replica = cmp.Or(config.MaxBodyBytes, 8<<20), cmp.Or(config.Replica, engine)
	c := &console{
		config: config, origins: http.NewCrossOriginProtection(), mux: http.NewServeMux(),
		primary: source{engine, inspect.New(engine)}, replica: source{config.Replica, inspect.New(config.Replica)},
	}
	for _, origin := range config.TrustedOrigins {
		if err := c.origins.AddTrustedOrigin(origin); err != nil {
			return nil, invalid("Config.TrustedOrigins: %w", err)
		}
	}
	var err error
	if c.pages, err = parsePages(); err != nil {
		return nil, fmt.Errorf("parse the console's templates: %w", err)
	}
	for _, add := range features {
		add(c)
	}
	return c, nil
}
