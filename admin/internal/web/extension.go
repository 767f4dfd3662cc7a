package web

// Extension is an area that only hosts who ask for it link. A public type can be
// defined as one without showing anything of this package.
type Extension struct{ area *Area }

// Extend wraps an area.
func Extend(area Area) Extension { return Extension{&area} }

// Area is nil for the zero Extension.
func (e Extension) Area() *Area { return e.area }
