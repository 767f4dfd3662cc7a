package web

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

//go:embed templates assets
var embedded embed.FS

// An Area is a part of the console.
type Area struct {
	// Files may hold templates/NAME.html, a page that defines "main";
	// templates/parts/*.html, which all pages of all areas can use; and
	// assets/*.css and assets/*.js, which are joined into one file of each kind.
	Files fs.FS
	// Add adds the area's routes and sections.
	Add func(*Console)
}

// A Site is the parsed files of all areas. Consoles can share one.
type Site struct {
	areas []Area
	pages map[string]*template.Template
	// assets are keyed by extension, and version is their hash.
	assets  map[string][]byte
	version string
}

// NewSite parses the areas' files.
func NewSite(areas []Area) (*Site, error) {
	site := &Site{areas: areas, pages: map[string]*template.Template{}, assets: map[string][]byte{}}
	parts, hash := template.New("").Funcs(templateFuncs), sha256.New()
	partsErr := site.eachFile("templates/parts/*.html", func(name string, data []byte) error {
		_, err := parts.New("parts/" + name).Parse(string(data))
		return err
	})
	pagesErr := site.eachFile("templates/*.html", func(name string, data []byte) error {
		page, err := parts.Clone()
		if err != nil {
			return err
		}
		site.pages[strings.TrimSuffix(name, ".html")], err = page.New(name).Parse(string(data))
		return err
	})
	assetsErr := site.eachFile("assets/*.*", func(name string, data []byte) error {
		site.assets[path.Ext(name)] = append(site.assets[path.Ext(name)], data...)
		_, err := hash.Write(data)
		return err
	})
	site.version = hex.EncodeToString(hash.Sum(nil)[:6])
	return site, cmp.Or(partsErr, pagesErr, assetsErr)
}

// eachFile calls use with the base name and content of each file that matches, this package's first.
func (s *Site) eachFile(pattern string, use func(name string, data []byte) error) error {
	for _, area := range append([]Area{{Files: embedded}}, s.areas...) {
		if area.Files == nil {
			continue
		}
		names, err := fs.Glob(area.Files, pattern)
		if err != nil {
			return err
		}
		for _, name := range names {
			data, err := fs.ReadFile(area.Files, name)
			if err != nil {
				return err
			}
			if err := use(path.Base(name), data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Console) addAssets() {
	for extension, contentType := range map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"} {
		c.Page("GET /assets/console"+extension, RoleParticipant, func(r *Request) error {
			// During a rolling upgrade, another replica's page may ask for its own version.
			if r.URL.Query().Get("v") == c.site.version {
				r.w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
			}
			return r.Send(http.StatusOK, contentType, c.site.assets[extension])
		})
	}
}
