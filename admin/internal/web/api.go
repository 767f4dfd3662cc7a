package web

import (
	"encoding/json"
	"maps"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An Operation describes a route of the JSON API, for the OpenAPI document.
type Operation struct {
	ID, Summary string
	Role        Role
	// Query lists all the query parameters that the route takes.
	Query []Parameter
	// Consumes and Produces are the media types of a body that is not described by a Go type.
	Consumes, Produces []string
	in, out            reflect.Type
}

// A Parameter is a query parameter. Its kind is a JSON Schema type.
type Parameter struct{ Name, kind, description string }

// Param describes a query parameter.
func Param(name, kind, description string) Parameter { return Parameter{name, kind, description} }

// API adds a route that writes its own response.
func (c *Console) API(pattern string, op Operation, serve func(*Request) error) {
	c.handle(pattern, op.Role, &op, func(r *Request) error {
		// A misspelt filter would otherwise match everything.
		for _, name := range slices.Sorted(maps.Keys(r.URL.Query())) {
			if !slices.ContainsFunc(op.Query, func(p Parameter) bool { return p.Name == name }) {
				return Invalid("there is no query parameter %q here; see api/openapi.json", Clip(64, name))
			}
		}
		return serve(r)
	})
}

// Answer adds a route that responds with JSON.
func Answer[Out any](c *Console, pattern string, op Operation, serve func(*Request) (Out, error)) {
	op.out = reflect.TypeFor[Out]()
	c.API(pattern, op, func(r *Request) error {
		out, err := serve(r)
		if err != nil {
			return err
		}
		return r.sendJSON(http.StatusOK, out)
	})
}

// Accept adds a route that takes JSON and responds with it.
func Accept[In, Out any](c *Console, pattern string, op Operation, serve func(*Request, In) (Out, error)) {
	op.in = reflect.TypeFor[In]()
	Answer(c, pattern, op, func(r *Request) (none Out, _ error) {
		if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
			return none, &Problem{http.StatusUnsupportedMediaType, "invalid", "Send the body with Content-Type: application/json."}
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

func (r *Request) sendJSON(status int, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return r.Send(status, "application/json", append(data, '\n'))
}

// WholeNumber reads a parameter that is not negative. An empty one is 0.
func WholeNumber(name, text string) (int, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, Invalid("%s must be a whole number, not %q", name, Clip(32, text))
	}
	return n, nil
}

// Number reads a query parameter as WholeNumber does.
func (r *Request) Number(name string) (int, error) { return WholeNumber(name, r.URL.Query().Get(name)) }

// ReadForm parses a posted form into r.PostForm, and any files into r.MultipartForm.
func (r *Request) ReadForm() error {
	err := r.ParseForm()
	if err == nil && strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data") {
		err = r.ParseMultipartForm(r.Config().MaxBodyBytes) // the body's limit is the memory's too, so that nothing is written to disk
	}
	if err != nil {
		return Invalid("the form cannot be read: %w", err)
	}
	return nil
}

// ParseTime reads a time as RFC 3339, or as a date and time in zone. Empty text is the zero time.
func ParseTime(text, zone string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		return time.Time{}, Invalid("the server does not know the time zone %q; use UTC", Clip(64, zone))
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, location); err == nil {
			return t, nil
		}
	}
	return time.Time{}, Invalid("%q is not a time; write it as 2026-01-31T09:00:00Z", Clip(64, text))
}
