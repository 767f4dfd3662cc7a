package admin

import (
	"encoding/json"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// An operation describes a route of the JSON API, for the OpenAPI document.
type operation struct {
	id, summary string
	role        Role
	// query lists all the query parameters that the route takes.
	query []parameter
	// consumes and produces are the media types of a body that is not described by a Go type.
	consumes, produces []string
	in, out            reflect.Type
}

// A parameter's kind is a JSON Schema type.
type parameter struct{ name, kind, description string }

// api adds a route that writes its own response.
func (c *console) api(pattern string, op operation, serve func(*request) error) {
	c.handle(pattern, op.role, &op, func(r *request) error {
		// A misspelt filter would otherwise match everything.
		for name := range r.URL.Query() {
			if !slices.ContainsFunc(op.query, func(p parameter) bool { return p.name == name }) {
				return invalid("there is no query parameter %q here; see api/openapi.json", clip(64, name))
			}
		}
		return serve(r)
	})
}

// answer adds a route that responds with JSON.
func answer[Out any](c *console, pattern string, op operation, serve func(*request) (Out, error)) {
	op.out = reflect.TypeFor[Out]()
	c.api(pattern, op, func(r *request) error {
		out, err := serve(r)
		if err != nil {
			return err
		}
		return r.sendJSON(http.StatusOK, out)
	})
}

// accept adds a route that takes JSON and responds with it.
func accept[In, Out any](c *console, pattern string, op operation, serve func(*request, In) (Out, error)) {
	op.in = reflect.TypeFor[In]()
	answer(c, pattern, op, func(r *request) (none Out, _ error) {
		if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
			return none, &problem{http.StatusUnsupportedMediaType, "invalid", "Send the body with Content-Type: application/json."}
		}
		var in In
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decodeOne(decoder, &in); err != nil {
			return none, err
		}
		return serve(r, in)
	})
}

func (r *request) sendJSON(status int, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return r.send(status, "application/json", append(data, '\n'))
}

// wholeNumber reads a parameter that is not negative. An empty one is 0.
func wholeNumber(name, text string) (int, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, invalid("%s must be a whole number, not %q", name, clip(32, text))
	}
	return n, nil
}

func (r *request) number(name string) (int, error) { return wholeNumber(name, r.URL.Query().Get(name)) }

// readForm parses a posted form into r.PostForm.
func (r *request) readForm() error {
	if err := r.ParseForm(); err != nil {
		return invalid("the form cannot be read: %w", err)
	}
	return nil
}
