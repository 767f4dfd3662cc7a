package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/steptable/steptable/orchestrator"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// A Route is a method and path, with the least role that may use it.
type Route struct {
	Method, Path string
	Role         Role
	// doc is set for the routes of the JSON API.
	doc *Operation
}

// A Request is one that has been authorised.
type Request struct {
	*http.Request
	Source
	w       http.ResponseWriter
	console *Console
	Actor   Actor
}

type requestKey struct{}

// handle adds a route. The pattern is "METHOD /path", as for http.ServeMux.
func (c *Console) handle(pattern string, role Role, doc *Operation, serve func(*Request) error) {
	method, routePath, _ := strings.Cut(pattern, " ")
	c.Routes = append(c.Routes, Route{method, routePath, role, doc})
	c.mux.HandleFunc(pattern, func(_ http.ResponseWriter, matched *http.Request) {
		r := matched.Context().Value(requestKey{}).(*Request)
		r.Request = matched
		err := r.Require(role)
		if err == nil {
			err = serve(r)
		}
		if err != nil {
			r.fail(err)
		}
	})
}

// Page adds a route for browsers.
func (c *Console) Page(pattern string, role Role, serve func(*Request) error) {
	c.handle(pattern, role, nil, serve)
}

func (c *Console) ServeHTTP(w http.ResponseWriter, original *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	// Links are relative, so the first page's address must end with a slash.
	if asked, _, _ := strings.Cut(original.RequestURI, "?"); original.URL.Path == "" && asked != "" && !strings.HasSuffix(asked, "/") {
		header.Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	r := &Request{w: w, console: c, Source: c.replica}
	r.Request = original.Clone(context.WithValue(original.Context(), requestKey{}, r))
	if !strings.HasPrefix(r.URL.Path, "/") { // the prefix was stripped with its slash
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, "/"+r.URL.EscapedPath()
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		r.Source = c.primary
	}
	if err := r.admit(); err != nil {
		r.fail(err)
		return
	}
	c.mux.ServeHTTP(w, r.Request)
}

// admit makes the checks that are the same for all routes.
func (r *Request) admit() error {
	c := r.console
	if err := c.origins.Check(r.Request); err != nil {
		return &Problem{http.StatusForbidden, "forbidden", "This change was sent from another site, so it was refused."}
	}
	if r.Body == nil {
		r.Body = http.NoBody
	}
	r.Body = http.MaxBytesReader(r.w, r.Body, c.Config.MaxBodyBytes)
	actor, err := c.Config.Authorize(r.Request)
	if err != nil {
		c.Config.Logger.DebugContext(r.Context(), "console: request not authorised", "error", err)
		if c.Config.Challenge != "" {
			r.w.Header().Set("WWW-Authenticate", c.Config.Challenge)
		}
		return &Problem{http.StatusUnauthorized, "unauthenticated", "Sign in to use the console."}
	}
	if actor.Role < RoleParticipant || actor.Role > RoleAdmin {
		return &Problem{http.StatusForbidden, "forbidden", "You have no role in this console. Ask its administrator for one."}
	}
	if strings.TrimSpace(actor.Name) == "" {
		return fmt.Errorf("admin.Config.Authorize returned an actor with the role %s and no name", actor.Role)
	}
	// Every statement that the request causes is narrowed by its context, so no route has to.
	r.Actor, r.Request = actor, r.WithContext(orchestrator.Confine(r.Context(), actor.Scope))
	if r.ContentLength > c.Config.MaxBodyBytes {
		return &http.MaxBytesError{Limit: c.Config.MaxBodyBytes}
	}
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return Invalid("the address cannot be read: %w", err)
	}
	return r.checkRoute()
}

// checkRoute answers in the mux's place where that would redirect out of the prefix, or reply in plain text.
func (r *Request) checkRoute() error {
	notFound := &Problem{http.StatusNotFound, "not_found", "There is nothing at this address."}
	if escaped := r.URL.EscapedPath(); escaped != path.Clean(escaped) {
		return notFound
	}
	if _, pattern := r.console.mux.Handler(r.Request); pattern != "" {
		return nil
	}
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if _, pattern := r.console.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			r.w.Header().Add("Allow", method)
		}
	}
	if allowed := r.w.Header().Values("Allow"); len(allowed) > 0 {
		return &Problem{http.StatusMethodNotAllowed, "invalid", "This address takes only " + strings.Join(allowed, " and ") + "."}
	}
	return notFound
}

// Require refuses an actor with a lesser role.
func (r *Request) Require(role Role) error {
	if r.Actor.Role < role {
		return &Problem{http.StatusForbidden, "forbidden", fmt.Sprintf("This needs the role %s, and yours is %s.", role, r.Actor.Role)}
	}
	return nil
}

// root leads from the request's address back to the console's first page.
func (r *Request) root() string {
	if depth := strings.Count(r.URL.EscapedPath(), "/") - 1; depth > 0 {
		return strings.Repeat("../", depth)
	}
	return "./"
}

// Redirect sends the browser to an address of the console, such as "instances".
// http.Redirect would resolve it against the path without its prefix.
func (r *Request) Redirect(to string) error {
	r.w.Header().Set("Location", r.root()+to)
	r.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// Send writes the response.
func (r *Request) Send(status int, contentType string, body []byte) error {
	r.w.Header().Set("Content-Type", contentType)
	r.w.WriteHeader(status)
	_, _ = r.w.Write(body) // nobody is left to tell
	return nil
}
