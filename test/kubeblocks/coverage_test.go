package kubeblocks

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opslog/opslog/executor/plan/ops"
)

// TestEveryTypeIsCompared looks for a request of each type in the tests named TestSame..., and in all that they use.
// It needs no KubeBlocks.
func TestEveryTypeIsCompared(t *testing.T) {
	declared, requested := declarations(t), map[string]bool{}
	request := regexp.MustCompile(`\btype: (\w+)`)
	var visit func(ast.Node) bool
	visit = func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.BasicLit:
			for _, match := range request.FindAllStringSubmatch(n.Value, -1) {
				requested[match[1]] = true
			}
		case *ast.Ident:
			if declaration := declared[n.Name]; declaration != nil {
				delete(declared, n.Name)
				ast.Inspect(declaration, visit)
			}
		}
		return true
	}
	for name := range declared {
		if strings.HasPrefix(name, "TestSame") {
			visit(ast.NewIdent(name))
		}
	}
	for _, opType := range ops.Types() {
		if !requested[string(opType)] {
			t.Errorf("no test compares a %s op with what KubeBlocks' ops controller does", opType)
		}
	}
}

// declarations returns the package's functions, variables and constants by name.
func declarations(t *testing.T) map[string]ast.Node {
	declared := map[string]ast.Node{}
	paths, _ := filepath.Glob("*_test.go") // The pattern is well formed.
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.FuncDecl:
				declared[n.Name.Name] = n
				return false
			case *ast.ValueSpec:
				for _, name := range n.Names {
					declared[name.Name] = n
				}
			}
			return true
		})
	}
	return declared
}
