package admin

import (
	"net/http"

	"github.com/steptable/steptable/admin/internal/web"
)

// Route is a route as the tests see it.
type Route struct {
	Method, Path string
	Role         Role
}

// Routes lists all routes of a console, so that no test can miss a new one.
func Routes(h http.Handler) []Route {
	var all []Route
	for _, r := range h.(*web.Console).Routes {
		all = append(all, Route{r.Method, r.Path, Role(r.Role)})
	}
	return all
}
