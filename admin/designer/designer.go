// Package designer adds to the console the pages where business people build
// approval flows and decision tables, and where employees file requests:
//
//	console, err := admin.New(engine, admin.Config{Authorize: whoIs, Designer: designer.Pages(studio)})
//
// docs/designer.md describes them.
package designer

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
	"net/url"
	"sync"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/flows"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/studio"
)

//go:embed templates assets script/*.js
var embedded embed.FS

// Pages returns what admin.Config.Designer takes. The studio must be on the console's engine.
func Pages(s *flows.Studio) admin.Designer {
	if s == nil {
		return admin.Designer{}
	}
	return admin.Designer(web.Extend(pages{s}.area()))
}

type pages struct{ studio *flows.Studio }

func (p pages) area() web.Area {
	return web.Area{Files: embedded, Add: func(c *web.Console) {
		if c.Config.Directory == nil {
			c.Config.Directory = sealed.Open(p.studio).Directory()
		}
		p.addRequests(c)
		p.addDesigns(c)
		p.addReleases(c)
		c.Page("GET /designer/script/{version}/{name}", web.RoleParticipant, sendScript)
	}}
}

// scriptVersion is part of the modules' address, so that their imports of each other carry it too.
var scriptVersion = sync.OnceValue(func() string {
	hash := sha256.New()
	names, _ := fs.Glob(embedded, "script/*.js") // the pattern is well formed
	for _, name := range names {
		module, _ := embedded.ReadFile(name) // it was just listed
		hash.Write(module)
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
})

func sendScript(r *web.Request) error {
	module, err := embedded.ReadFile("script/" + r.PathValue("name"))
	if err != nil {
		return errNowhere
	}
	if r.PathValue("version") == scriptVersion() {
		r.ResponseHeader().Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	return r.Send(http.StatusOK, "text/javascript; charset=utf-8", module)
}

var errNowhere = &web.Problem{Status: http.StatusNotFound, Code: "not_found", Message: "There is nothing at this address."}

// kinds are in the order of the list.
var kinds = []studio.Kind{studio.Flow, studio.Table}

// pathOf is a design's address below "designer/".
func pathOf(id studio.ID) string { return string(id.Kind) + "s/" + url.PathEscape(id.Key) }

// handler is that of a route about one design.
type handler func(r *web.Request, w *studio.Workshop, id studio.ID) error

// workshop refuses somebody who may design nothing.
func (p pages) workshop(r *web.Request) (*studio.Workshop, error) {
	if len(r.Actor.Designs) == 0 {
		return nil, &web.Problem{Status: http.StatusForbidden, Code: "forbidden", Message: "You have no right to design. Ask an administrator for it."}
	}
	return sealed.Open(p.studio).For(r.Actor.Name, r.Actor.Designs), nil
}

// designPage adds a page for flows and for tables.
func (p pages) designPage(c *web.Console, method, suffix string, serve handler) {
	for _, kind := range kinds {
		c.Page(method+" /designer/"+string(kind)+"s/{key}"+suffix, web.RoleParticipant, func(r *web.Request) error {
			w, err := p.workshop(r)
			if err == nil && method == http.MethodPost {
				err = r.ReadForm()
			}
			if err != nil {
				return err
			}
			return serve(r, w, studio.ID{Kind: kind, Key: r.PathValue("key")})
		})
	}
}
