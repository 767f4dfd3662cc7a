// Package web is what all areas of the console share: routing, the checks that
// every request passes, redaction, rendering, errors and the OpenAPI document.
package web

import (
	"log/slog"
	"net/http"
	"reflect"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/tasks"
)

// Role is what an actor may do. Each includes those before it.
type Role int

// The roles, which package admin publishes and describes.
const (
	RoleParticipant Role = iota + 1
	RoleViewer
	RoleOperator
	RoleAdmin
)

func (r Role) String() string {
	if r < RoleParticipant || r > RoleAdmin {
		return "none"
	}
	return [...]string{"participant", "viewer", "operator", "admin"}[r-1]
}

// Actor is whoever makes a request.
type Actor struct {
	Name   string
	Role   Role
	Groups []string
	// Scope is already applied to the request's context. Pages need it only to leave out what would be refused.
	Scope orchestrator.Scope
	// Designs is as in admin.Actor, and is all processes for an administrator.
	Designs []string
	// Hides is admin.Config.Redact for this actor, or nil.
	Hides func(Field) bool
}

// Config is admin.Config with its defaults filled in.
type Config struct {
	Primary, Replica            *orchestrator.Engine
	Authorize                   func(*http.Request) (Actor, error)
	Challenge, SignInURL, Title string
	TrustedOrigins              []string
	Directory                   tasks.Directory
	MaxBodyBytes                int64
	Logger                      *slog.Logger
}

// A Source is a database to read from.
type Source struct {
	Engine    *orchestrator.Engine
	Inspector *inspect.Inspector
}

// Console is the http.Handler.
type Console struct {
	Config Config
	Routes []Route

	site             *Site
	primary, replica Source
	origins          *http.CrossOriginProtection
	mux              *http.ServeMux
	sections         []Section
	enums            map[reflect.Type][]string
}

// New returns a console with the routes of all the site's areas.
func New(site *Site, config Config) (*Console, error) {
	c := &Console{
		Config: config, site: site, origins: http.NewCrossOriginProtection(), mux: http.NewServeMux(), enums: map[reflect.Type][]string{},
		primary: Source{config.Primary, inspect.New(config.Primary)}, replica: Source{config.Replica, inspect.New(config.Replica)},
	}
	for _, origin := range config.TrustedOrigins {
		if err := c.origins.AddTrustedOrigin(origin); err != nil {
			return nil, Invalid("Config.TrustedOrigins: %w", err)
		}
	}
	for _, area := range site.areas {
		if area.Add != nil {
			area.Add(c)
		}
	}
	Enum(c, Statuses)
	c.addAssets()
	c.addOpenAPI()
	return c, nil
}

// AddSection adds a link to the header. The path is relative to the console's root.
func (c *Console) AddSection(label, path string, role Role) {
	c.AddSectionFor(label, path, func(a Actor) bool { return a.Role >= role })
}

// AddSectionFor adds a link that not all actors of a role get.
func (c *Console) AddSectionFor(label, path string, shows func(Actor) bool) {
	c.sections = append(c.sections, Section{label, path, shows})
}

// Config returns the console's settings.
func (r *Request) Config() *Config { return &r.console.Config }

// Primary returns the database that takes changes.
func (r *Request) Primary() Source { return r.console.primary }

// UsePrimary makes the rest of the request read from the primary, as a replica may lack a change.
func (r *Request) UsePrimary() { r.Source = r.console.primary }

// ResponseHeader returns the headers of the response.
func (r *Request) ResponseHeader() http.Header { return r.w.Header() }
