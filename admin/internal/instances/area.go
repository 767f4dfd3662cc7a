// Package instances is the console's overview, search, instance pages, repairs and audit trail.
package instances

import (
	"embed"

	"github.com/steptable/steptable/admin/internal/web"
)

//go:embed templates
var embedded embed.FS

// Area is all but the audit trail.
var Area = web.Area{Files: embedded, Add: func(c *web.Console) {
	web.Enum(c, actionNames())
	addOverview(c)
	addSearch(c)
	addUnmatched(c)
	addInstance(c)
	addRepairs(c)
	addBulk(c)
	addErasure(c)
}}

// AuditArea is the audit trail, whose link comes later in the header.
var AuditArea = web.Area{Add: addAudit}
