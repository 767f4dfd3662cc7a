package admin

import "net/http"

// Route is a route as the tests see it.
type Route struct {
	Method, Path string
	Role         Role
}

// Routes lists all routes of a console, so that no test can miss a new one.
func Routes(h http.Handler) []Route {
	var all []Route
	for _, r := range h.(*console).routes {
		all = append(all, Route{r.method, r.path, r.role})
	}
	return all
}
