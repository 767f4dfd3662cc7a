package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// A route is a method and path, with the least role that may use it.
type route struct {
	method, path string
	role         Role
	// doc is set for the routes of the JSON API.
	doc *operation
}

// A request is one that has been authorised.
type request struct {
	*http.Request
	source
	w       http.ResponseWriter
	console *console
	actor   Actor
}

type requestKey struct{}

// handle adds a route. The pattern is "METHOD /path", as for http.ServeMux.
func (c *console) handle(pattern string, role Role, doc *operation, serve func(*request) error) {
	method, routePath, _ := strings.Cut(pattern, " ")
	c.routes = append(c.routes, route{method, routePath, role, doc})
	c.mux.HandleFunc(pattern, func(_ http.ResponseWriter, matched *http.Request) {
		r := matched.Context().Value(requestKey{}).(*request)
		r.Request = matched
		err := r.require(role)
		if err == nil {
			err = serve(r)
		}
		if err != nil {
			r.fail(err)
		}
	})
}

// page adds a route for browsers.
func (c *console) page(pattern string, role Role, serve func(*request) error) {
	c.handle(pattern, role, nil, serve)
}

func (c *console) ServeHTTP(w http.ResponseWriter, original *http.Request) {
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
	r := &request{w: w, console: c, source: c.replica}
	r.Request = original.Clone(context.WithValue(original.Context(), requestKey{}, r))
	if !strings.HasPrefix(r.URL.Path, "/") { // the prefix was stripped with its slash
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, "/"+r.URL.EscapedPath()
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		r.source = c.primary
	}
	if err := r.admit(); err != nil {
		r.fail(err)
		return
	}
	c.mux.ServeHTTP(w, r.Request)
}

// admit makes the checks that are the same for all routes.
func (r *request) admit() error {
	c := r.console
	if err := c.origins.Check(r.Request); err != nil {
		return &problem{http.StatusForbidden, "forbidden", "This change was sent from another site, so it was refused."}
	}
	if r.Body == nil {
		r.Body = http.NoBody
	}
	r.Body = http.MaxBytesReader(r.w, r.Body, c.config.MaxBodyBytes)
	actor, err := c.config.Authorize(r.Request)
	if err != nil {
		c.config.Logger.DebugContext(r.Context(), "console: request not authorised", "error", err)
		if c.config.Challenge != "" {
			r.w.Header().Set("WWW-Authenticate", c.config.Challenge)
		}
		return &problem{http.StatusUnauthorized, "unauthenticated", "Sign in to use the console."}
	}
	if actor.Role < RoleParticipant || actor.Role > RoleAdmin {
		return &problem{http.StatusForbidden, "forbidden", "You have no role in this console. Ask its administrator for one."}
	}
	if strings.TrimSpace(actor.Name) == "" {
		return fmt.Errorf("admin.Config.Authorize returned an actor with the role %s and no name", actor.Role)
	}
	r.actor = actor
	if r.ContentLength > c.config.MaxBodyBytes {
		return &http.MaxBytesError{Limit: c.config.MaxBodyBytes}
	}
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return invalid("the address cannot be read: %w", err)
	}
	return r.checkRoute()
}

// checkRoute answers in the mux's place where that would redirect out of the prefix, or reply in plain text.
func (r *request) checkRoute() error {
	notFound := &problem{http.StatusNotFound, "not_found", "There is nothing at this address."}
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
		return &problem{http.StatusMethodNotAllowed, "invalid", "This address takes only " + strings.Join(allowed, " and ") + "."}
	}
	return notFound
}

func (r *request) require(role Role) error {
	if r.actor.Role < role {
		return &problem{http.StatusForbidden, "forbidden", fmt.Sprintf("This needs the role %s, and yours is %s.", role, r.actor.Role)}
	}
	return nil
}

// root leads from the request's address back to the console's first page.
func (r *request) root() string {
	if depth := strings.Count(r.URL.EscapedPath(), "/") - 1; depth > 0 {
		return strings.Repeat("../", depth)
	}
	return "./"
}

// redirect sends the browser to an address of the console, such as "instances".
// http.Redirect would resolve it against the path without its prefix.
func (r *request) redirect(to string) error {
	r.w.Header().Set("Location", r.root()+to)
	r.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (r *request) send(status int, contentType string, body []byte) error {
	r.w.Header().Set("Content-Type", contentType)
	r.w.WriteHeader(status)
	_, _ = r.w.Write(body) // nobody is left to tell
	return nil
}
