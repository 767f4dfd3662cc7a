package web

import (
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// An object is a part of the OpenAPI document.
type object = map[string]any

func (c *Console) addOpenAPI() {
	document := sync.OnceValues(func() ([]byte, error) { return json.MarshalIndent(c.openAPI(), "", " ") })
	op := Operation{ID: "getOpenAPI", Summary: "This document", Role: RoleViewer, Produces: []string{"application/json"}}
	c.API("GET /api/openapi.json", op, func(r *Request) error {
		data, err := document()
		if err != nil {
			return err
		}
		return r.Send(http.StatusOK, "application/json", append(data, '\n'))
	})
}

// openAPI describes the routes from their Go types, so that it cannot fall behind them.
func (c *Console) openAPI() object {
	paths, named := map[string]object{}, schemas{map[string]object{}, c.enums}
	for _, route := range c.Routes {
		if route.doc == nil {
			continue
		}
		path := strings.TrimPrefix(route.Path, "/api")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(route.Method)] = named.operation(route)
	}
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title": "steptable console API", "version": "1",
			"description": "The service that mounts the console decides how requests are authenticated. Later releases may add fields to responses.",
		},
		"servers":    []object{{"url": "."}},
		"paths":      paths,
		"components": object{"schemas": named.byName},
	}
}

// schemas holds a schema for each struct type, by name.
type schemas struct {
	byName map[string]object
	enums  map[reflect.Type][]string
}

// Enum tells the OpenAPI document all the values of a type.
func Enum[T ~string](c *Console, values []T) {
	t := reflect.TypeFor[T]()
	for _, value := range values {
		c.enums[t] = append(c.enums[t], string(value))
	}
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (s schemas) operation(r Route) object {
	parameters := []object{}
	for _, match := range pathParameter.FindAllStringSubmatch(r.Path, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, p := range r.doc.Query {
		schema := object{"type": p.kind}
		if p.kind == "array" {
			schema["items"] = object{"type": "string"}
		}
		parameters = append(parameters, object{"name": p.Name, "in": "query", "description": p.description, "schema": schema})
	}
	op := object{
		"operationId": r.doc.ID, "summary": r.doc.Summary, "description": "Needs at least the role " + r.Role.String() + ".", "parameters": parameters,
		"responses": object{
			"200":     object{"description": "Success", "content": s.content(r.doc.out, r.doc.Produces)},
			"default": object{"description": "Failure", "content": s.content(reflect.TypeFor[failure](), nil)},
		},
	}
	if content := s.content(r.doc.in, r.doc.Consumes); len(content) > 0 {
		op["requestBody"] = object{"required": true, "content": content}
	}
	return op
}

func (s schemas) content(t reflect.Type, mediaTypes []string) object {
	content := object{}
	for _, mediaType := range mediaTypes {
		content[mediaType] = object{}
	}
	if t != nil {
		content["application/json"] = object{"schema": s.of(t)}
	}
	return content
}

func (s schemas) of(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[json.RawMessage]():
		return object{"description": "Any JSON value"}
	case reflect.TypeFor[time.Duration]():
		return object{"type": "integer", "format": "int64", "description": "Nanoseconds"}
	}
	if values := s.enums[t]; values != nil {
		return object{"type": "string", "enum": values}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.Struct:
		return s.named(t)
	case reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float32, reflect.Float64:
		return object{"type": "number"}
	case reflect.Interface:
		return object{}
	}
	return object{"type": "integer", "format": "int64"}
}

// named puts a struct's schema under its name, with its package's before it unless that is this one or the engine's.
func (s schemas) named(t reflect.Type) object {
	pkg, name, _ := strings.Cut(t.String(), ".")
	if name = Capital(name); !strings.Contains(t.PkgPath(), "/admin/") && pkg != "orchestrator" {
		name = Capital(pkg) + name
	}
	if s.byName[name] == nil {
		properties, required := object{}, []string{}
		s.byName[name] = object{"type": "object", "properties": properties}
		for _, field := range reflect.VisibleFields(t) {
			tag := strings.Split(field.Tag.Get("json"), ",")
			if !field.IsExported() || tag[0] == "" || tag[0] == "-" {
				continue
			}
			properties[tag[0]] = s.of(field.Type)
			if !slices.Contains(tag, "omitempty") && !slices.Contains(tag, "omitzero") {
				required = append(required, tag[0])
			}
		}
		s.byName[name]["required"] = required
	}
	return object{"$ref": "#/components/schemas/" + name}
}
