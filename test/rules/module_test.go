// Package rules holds the rules of the code's layout, as tests.
// It is not a supported API.
package rules

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
)

// module is the source that ships, on any platform: no tests and no testdata.
type module struct {
	manifest *modfile.File
	// packages is keyed by folder.
	packages map[string]*pkg
}

type pkg struct {
	files []*ast.File
	// ours holds the folders that it imports, and others the remaining import paths.
	ours, others []string
}

// load reads the files itself, so that go test knows when a cached result is stale.
func load(t *testing.T, root fs.FS) *module {
	t.Helper()
	m := &module{packages: map[string]*pkg{}}
	text, err := fs.ReadFile(root, "go.mod")
	if err == nil {
		m.manifest, err = modfile.Parse("go.mod", text, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	err = fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go"):
			return m.add(root, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func (m *module) add(root fs.FS, name string) error {
	text, err := fs.ReadFile(root, name)
	if err != nil {
		return err
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	dir := path.Dir(name)
	if m.packages[dir] == nil {
		m.packages[dir] = &pkg{}
	}
	p := m.packages[dir]
	p.files = append(p.files, file)
	for _, spec := range file.Imports {
		if folder, ours := strings.CutPrefix(importPath(spec), m.manifest.Module.Mod.Path+"/"); ours {
			p.ours = append(p.ours, folder)
		} else {
			p.others = append(p.others, folder)
		}
	}
	return nil
}

func importPath(spec *ast.ImportSpec) string {
	unquoted, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
	return unquoted
}

// under reports whether name is one of roots, or beneath one.
func under(name string, roots ...string) bool {
	for _, root := range roots {
		if name == root || strings.HasPrefix(name, root+"/") {
			return true
		}
	}
	return false
}
