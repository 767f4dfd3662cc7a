// Package processes is the console's pages for processes and their versions, migration and deployment.
package processes

import (
	"embed"

	"github.com/steptable/steptable/admin/internal/web"
)

//go:embed templates
var embedded embed.FS

// Area is this package's part of the console.
var Area = web.Area{Files: embedded, Add: func(c *web.Console) {
	addProcesses(c)
	addMigration(c)
	addDeploy(c)
}}
