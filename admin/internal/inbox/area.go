// Package inbox is the console's pages for the people who do tasks.
package inbox

import (
	"embed"

	"github.com/steptable/steptable/admin/internal/web"
)

//go:embed templates assets
var embedded embed.FS

// Area is this package's part of the console.
var Area = web.Area{Files: embedded, Add: func(c *web.Console) {
	addInbox(c)
	addStations(c)
}}
