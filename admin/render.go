package admin

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

// Each file in templates is a page, which defines "main" and can use all that
// templates/parts defines. The files in assets are joined by their extension.
//
//go:embed templates assets
var embedded embed.FS

// A navItem is a link in the header. Path is relative to the console's root.
type navItem struct {
	Label, Path string
	Role        Role
}

// A view is a page to render.
type view struct {
	// Template is the file's name in templates, without ".html".
	Template string
	Title    string
	// Section is the Label of the navItem that the page belongs to.
	Section string
	// Refresh is how many seconds apart the browser renews the elements marked data-live, or 0.
	Refresh int
	// Notice says what has just been done.
	Notice string
	// Problem is what went wrong, and sets the status.
	Problem *problem
	Data    any
}

// A frame is a view with what every page needs.
type frame struct {
	view
	Root, Brand, AssetVersion string
	SignInURL                 string
	Actor                     Actor
	Nav                       []navItem
}

func (f frame) CanView() bool    { return f.Actor.Role >= RoleViewer }
func (f frame) CanOperate() bool { return f.Actor.Role >= RoleOperator }
func (f frame) IsAdmin() bool    { return f.Actor.Role >= RoleAdmin }

var parsePages = sync.OnceValues(func() (map[string]*template.Template, error) {
	names, err := fs.Glob(embedded, "templates/*.html")
	if err != nil {
		return nil, err
	}
	pages := map[string]*template.Template{}
	for _, name := range names {
		page, err := template.New("").Funcs(templateFuncs).ParseFS(embedded, "templates/parts/*.html", name)
		if err != nil {
			return nil, err
		}
		pages[strings.TrimSuffix(path.Base(name), ".html")] = page
	}
	return pages, nil
})

func (r *request) render(v view) error {
	f := frame{view: v, Root: r.root(), Brand: r.console.config.Title, AssetVersion: bundles().version, Actor: r.actor, Nav: r.navigation()}
	f.SignInURL = r.console.config.SignInURL
	status := http.StatusOK
	if v.Problem != nil {
		status = v.Problem.status
	}
	return r.execute(status, v.Template, "layout", f)
}

func (r *request) navigation() []navItem {
	var items []navItem
	for _, item := range r.console.nav {
		if r.actor.Role >= item.Role {
			items = append(items, item)
		}
	}
	return items
}

// execute sends nothing until the whole page is there, so that an error can still be answered.
func (r *request) execute(status int, page, name string, data any) error {
	var body bytes.Buffer
	if err := r.console.pages[page].ExecuteTemplate(&body, name, data); err != nil {
		return err
	}
	return r.send(status, "text/html; charset=utf-8", body.Bytes())
}

type assets struct {
	byExtension map[string][]byte
	version     string
}

var bundles = sync.OnceValue(func() assets {
	all, hash := assets{byExtension: map[string][]byte{}}, sha256.New()
	names, _ := fs.Glob(embedded, "assets/*") // embedded files cannot fail to read
	for _, name := range names {
		data, _ := embedded.ReadFile(name)
		all.byExtension[path.Ext(name)] = append(all.byExtension[path.Ext(name)], data...)
		hash.Write(data)
	}
	all.version = hex.EncodeToString(hash.Sum(nil)[:6])
	return all
})

func (c *console) addAssets() {
	for extension, contentType := range map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"} {
		c.page("GET /assets/console"+extension, RoleParticipant, func(r *request) error {
			// During a rolling upgrade, another replica's page may ask for its own version.
			if r.URL.Query().Get("v") == bundles().version {
				r.w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
			}
			return r.send(http.StatusOK, contentType, bundles().byExtension[extension])
		})
	}
}
