// Package api holds the record of the public API, and the test that keeps it.
package api

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/steptable/steptable/"
	record = "promised.txt"
)

var add = flag.Bool("add", false, "add new names to "+record+"; nothing is ever removed from it")

// TestPromisedAPIIsKept fails if anything that a release exported is gone or
// has changed, and also if something new has not been promised on purpose.
func TestPromisedAPIIsKept(t *testing.T) {
	data, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	promised, current := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' }), currentAPI(t)
	for _, line := range promised {
		if !slices.Contains(current, line) {
			t.Errorf("removed or changed, which breaks users' programs: %s", line)
		}
	}
	fresh := slices.DeleteFunc(current, func(line string) bool { return slices.Contains(promised, line) })
	if *add {
		all := slices.Sorted(slices.Values(append(promised, fresh...)))
		if err := os.WriteFile(record, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(fresh) > 0 {
		t.Errorf("new API; if it is meant to last for years, run `go test ./api -add`:\n%s", strings.Join(fresh, "\n"))
	}
}

func currentAPI(t *testing.T) []string {
	list := func(args ...string) []string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
		if err != nil {
			t.Fatalf("go list: %v", err)
		}
		return strings.Fields(string(out))
	}
	public := slices.DeleteFunc(list("-f", `{{if and (ne .Name "main") .GoFiles}}{{.ImportPath}}{{end}}`, module+"..."),
		func(path string) bool {
			return strings.Contains(path, "/internal/") || strings.Contains(path, "/node_modules/")
		})
	exports := map[string]string{}
	for _, line := range list(append([]string{"-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, "=")
		exports[path] = file
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })

	var lines []string
	for _, path := range public {
		pkg, err := imports.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			for _, line := range describe(pkg.Scope().Lookup(name)) {
				if line = strings.TrimPrefix(path, module) + ": " + line; strings.Contains(line, "internal/") {
					t.Errorf("an internal type shows in the API: %s", line)
				}
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// describe gives a line for each thing about an object that a program can rely on.
func describe(object types.Object) []string {
	if !object.Exported() {
		return nil
	}
	show := func(t types.Type) string {
		return types.TypeString(unnamed(t), func(p *types.Package) string {
			if p == object.Pkg() {
				return ""
			}
			return strings.TrimPrefix(p.Path(), module)
		})
	}
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", object.Name(), show(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{fmt.Sprintf("var %s %s", object.Name(), show(object.Type()))}
	case *types.Func:
		return []string{"func " + object.Name() + typeParams(object.Signature().TypeParams(), show) + strings.TrimPrefix(show(object.Type()), "func")}
	}
	return describeType(object.Type(), show)
}

func describeType(t types.Type, show func(types.Type) string) (lines []string) {
	name := show(t)
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		lines = append(lines, "type "+name+" struct")
		if types.Comparable(t) {
			lines = append(lines, "type "+name+" is comparable")
		}
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", name, field.Name(), show(field.Type()), underlying.Tag(i))))
			}
		}
	case *types.Interface:
		// Users may implement it, so even a new method is a break, unless it is sealed.
		var methods []string
		for method := range underlying.Methods() {
			if !method.Exported() {
				methods = []string{"sealed"}
				break
			}
			methods = append(methods, method.Name())
		}
		lines = append(lines, fmt.Sprintf("type %s interface %v", name, methods))
	default:
		lines = append(lines, "type "+name+" "+show(underlying))
	}
	byValue := types.NewMethodSet(t)
	for _, set := range []*types.MethodSet{byValue, types.NewMethodSet(types.NewPointer(t))} {
		for selection := range set.Methods() {
			method, receiver := selection.Obj(), name
			if set != byValue {
				receiver = "*" + name
			}
			if method.Exported() && (set == byValue || byValue.Lookup(method.Pkg(), method.Name()) == nil) {
				lines = append(lines, fmt.Sprintf("method (%s) %s%s", receiver, method.Name(), strings.TrimPrefix(show(method.Type()), "func")))
			}
		}
	}
	return lines
}

func typeParams(list *types.TypeParamList, show func(types.Type) string) string {
	var params []string
	for param := range list.TypeParams() {
		params = append(params, show(param)+" "+show(param.Constraint()))
	}
	if len(params) == 0 {
		return ""
	}
	return "[" + strings.Join(params, ", ") + "]"
}

// unnamed drops a function's parameter names, which no caller depends on.
func unnamed(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(signature.Params()), strip(signature.Results()), signature.Variadic())
}
