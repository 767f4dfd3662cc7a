// Package form makes controls from a JSON Schema, reads what people type into
// them, and spells documents out for people who do not read JSON.
package form

import (
	"embed"

	"github.com/steptable/steptable/admin/internal/web"
)

//go:embed templates assets
var embedded embed.FS

// Area holds the templates "form" and "facts", and the search of the directory.
var Area = web.Area{Files: embedded, Add: addDirectory}
