package rules

import (
	"fmt"
	"go/ast"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	// pure packages import only each other, so what holds for each holds for all of ours that they reach.
	pure = []string{"apis", "events/json", "events/record", "store/view", "store/fields", "executor/plan"}
	// pureLibraries are all that they may take from other modules. API types
	// link net/http and os themselves, so the rule cannot follow imports there.
	pureLibraries = []string{"k8s.io/api", "k8s.io/apimachinery", "k8s.io/utils/ptr", "github.com/goccy/go-json"}
	impure        = []string{
		"os", "syscall", "net", "log", "io/ioutil", "path/filepath", "runtime", "math/rand", "crypto/rand", "hash/maphash",
		"k8s.io/apimachinery/pkg/util/rand", "k8s.io/apimachinery/pkg/util/uuid", "k8s.io/apimachinery/pkg/util/wait",
	}
	// parsers lie beneath an impure package, and do no I/O.
	parsers = []string{"net/netip", "net/url"}
	// forbiddenNames holds the clocks, and what puts a wait in words.
	forbiddenNames = map[string][]string{
		"events/record/wait":                   {"Worded", "AllWorded", "AdviceOn", "Sentence", "WordedState", "WordedStep"},
		"time":                                 {"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker", "Local", "LoadLocation"},
		"k8s.io/apimachinery/pkg/apis/meta/v1": {"Now", "NowMicro"},
	}

	// confined names the folders that may import a library.
	confined = map[string][]string{
		"github.com/goccy/go-json":       {"events/json"},
		"github.com/google/renameio":     {"events/disk"},
		"github.com/nats-io/nats-server": {"events/log/embedded", "cmd/internal/fleet/hub", "test/bench"},
		"github.com/cockroachdb/pebble":  {"store/pebble", "test/bench"},
		"cuelang.org/go":                 {"executor/reconfigure"},
	}

	// heavy are the libraries that the kubectl plugin must not link.
	heavy = []string{"github.com/nats-io/nats-server", "github.com/nats-io/nats.go", "github.com/cockroachdb/pebble", "cuelang.org/go"}

	// mayImport says what a folder may import besides itself. The longest match counts.
	mayImport = map[string][]string{
		"apis":               nil,
		"deploy":             {"apis", "events/kinds", "events/record"},
		"events":             {"apis"},
		"store":              {"apis", "events/disk", "events/json", "events/kinds", "events/record"},
		"projector":          {"apis", "events", "store"},
		"executor":           {"apis", "events", "store", "projector"},
		"cmd":                {"apis", "deploy", "events", "store", "projector", "executor"},
		"cmd/opslog-sandbox": {"apis", "deploy", "events", "store", "projector", "executor", "cmd/internal", "test"},
		"test":               {"apis", "deploy", "events", "store", "projector", "executor", "cmd"},
	}
)

const (
	disclaimer = "It is not a supported API."
	plugin     = "cmd/kubectl-opslog"
)

// broken returns one line for each breach of a rule.
func (m *module) broken() (lines []string) {
	for _, r := range m.manifest.Replace {
		lines = append(lines, "go.mod replaces "+r.Old.Path+", which breaks go install")
	}
	for dir, p := range m.packages {
		for _, rule := range []func(string, *pkg) []string{purity, layering, support} {
			for _, breach := range rule(dir, p) {
				lines = append(lines, dir+" "+breach)
			}
		}
	}
	lines = append(lines, m.heavyImports(plugin, plugin, map[string]bool{})...)
	slices.Sort(lines)
	return slices.Compact(lines)
}

// heavyImports follows our own imports from dir, which chain leads to.
func (m *module) heavyImports(dir, chain string, seen map[string]bool) (breaches []string) {
	p := m.packages[dir]
	if p == nil || seen[dir] {
		return nil
	}
	seen[dir] = true
	for _, imported := range p.others {
		if under(imported, heavy...) {
			breaches = append(breaches, chain+" links "+imported)
		}
	}
	for _, imported := range p.ours {
		breaches = append(breaches, m.heavyImports(imported, chain+" -> "+imported, seen)...)
	}
	return breaches
}

func purity(dir string, p *pkg) (breaches []string) {
	if !under(dir, pure...) {
		return nil
	}
	for _, imported := range p.ours {
		if !under(imported, pure...) {
			breaches = append(breaches, "must stay pure, and imports "+imported)
		}
	}
	for _, imported := range p.others {
		host, _, _ := strings.Cut(imported, "/")
		if strings.Contains(host, ".") && !under(imported, pureLibraries...) || under(imported, impure...) && !under(imported, parsers...) {
			breaches = append(breaches, "must stay pure, and imports "+imported)
		}
	}
	for _, file := range p.files {
		for _, use := range forbiddenUses(file) {
			// Windows are in named time zones. See window.go there.
			if dir != "executor/plan/control" || use != "time.LoadLocation" {
				breaches = append(breaches, "must stay pure, and uses "+use)
			}
		}
	}
	return breaches
}

func withoutModule(imported string) string {
	if _, folder, found := strings.Cut(imported, "/events/"); found {
		return "events/" + folder
	}
	return imported
}

func forbiddenUses(file *ast.File) (uses []string) {
	forbidden := map[string][]string{}
	for _, spec := range file.Imports {
		name := path.Base(importPath(spec))
		if spec.Name != nil {
			name = spec.Name.Name
		}
		if forbidden[name] = forbiddenNames[withoutModule(importPath(spec))]; name == "." {
			uses = append(uses, "a dot import, which could hide a clock")
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if x, ok := selector.X.(*ast.Ident); ok && slices.Contains(forbidden[x.Name], selector.Sel.Name) {
				uses = append(uses, x.Name+"."+selector.Sel.Name)
			}
		}
		return true
	})
	return uses
}

func layering(dir string, p *pkg) (breaches []string) {
	room := ""
	for folder := range mayImport {
		if under(dir, folder) && len(folder) > len(room) {
			room = folder
		}
	}
	if room == "" {
		return []string{"is in no known top-level folder"}
	}
	for _, imported := range p.ours {
		if !under(imported, room) && !under(imported, mayImport[room]...) {
			breaches = append(breaches, "may not import "+imported)
		}
	}
	for _, imported := range p.others {
		for library, homes := range confined {
			if under(imported, library) && !under(dir, homes...) {
				breaches = append(breaches, "must reach "+library+" through "+homes[0])
			}
		}
	}
	return breaches
}

func support(dir string, p *pkg) []string {
	if under(dir, "apis") || under(dir, "events/record") || dir == "events/bundle" || slices.Contains(strings.Split(dir, "/"), "internal") {
		return nil
	}
	for _, file := range p.files {
		if file.Name.Name == "main" || strings.Contains(strings.Join(strings.Fields(file.Doc.Text()), " "), disclaimer) {
			return nil
		}
	}
	return []string{fmt.Sprintf("must be internal, or say %q in its doc", disclaimer)}
}

func TestTheCodeKeepsTheRules(t *testing.T) {
	m := load(t, os.DirFS("../.."))
	for _, dir := range append([]string{plugin}, pure...) {
		if m.packages[dir] == nil {
			t.Errorf("the rules name %s, which does not exist", dir)
		}
	}
	for _, line := range m.broken() {
		t.Error(line)
	}
}

func TestEachRuleCanFail(t *testing.T) {
	const head = "// " + disclaimer + "\npackage p\n"
	for _, c := range []struct{ file, text, want string }{
		{"executor/plan/ops/a.go", head + `import "k8s.io/client-go/dynamic"`, "pure, and imports k8s.io/client-go"},
		{"executor/plan/a.go", head + `import "m/store"`, "pure, and imports store"},
		{"store/view/a.go", head + `import "github.com/cockroachdb/pebble/v2"`, "pure, and imports github.com/cockroachdb"},
		{"events/record/a.go", head + `import "github.com/nats-io/nats.go"`, "pure, and imports github.com/nats-io"},
		{"apis/a.go", head + `import "net/http"`, "pure, and imports net/http"},
		{"apis/a.go", head + `import "os"`, "pure, and imports os"},
		{"apis/a.go", head + `import "math/rand/v2"`, "pure, and imports math/rand"},
		{"apis/a.go", head + `import "time"; var now = time.Now`, "uses time.Now"},
		{"apis/a.go", head + `import clock "time"; var age = clock.Since(clock.Time{})`, "uses clock.Since"},
		{"apis/a.go", head + `import . "time"`, "dot import"},
		{"apis/a.go", head + `import "k8s.io/apimachinery/pkg/apis/meta/v1"; var now = v1.Now()`, "uses v1.Now"},
		{"apis/a.go", head + `import "m/events/record"`, "may not import events/record"},
		{"events/informer/a.go", head + `import "m/store"`, "may not import store"},
		{"events/informer/a.go", head + `import "m/projector/intake"`, "may not import projector/intake"},
		{"store/a.go", head + `import "m/events/log"`, "may not import events/log"},
		{"projector/a.go", head + `import "m/executor"`, "may not import executor"},
		{"cmd/opslog/a.go", head + `import "m/test/sandbox"`, "may not import test/sandbox"},
		{"store/a.go", head + `import "github.com/goccy/go-json"`, "through events/json"},
		{"events/log/a.go", head + `import "github.com/nats-io/nats-server/v2/server"`, "through events/log/embedded"},
		{"store/a.go", head + `import "github.com/cockroachdb/pebble/v2/vfs"`, "through store/pebble"},
		{"executor/a.go", head + `import "github.com/google/renameio/v2"`, "through events/disk"},
		{"cmd/kubectl-opslog/a.go", head + `import "github.com/nats-io/nats.go"`, "links github.com/nats-io/nats.go"},
		{"executor/plan/a.go", head + `import "m/events/record/wait"; var words = wait.Worded`, "uses wait.Worded"},
		{"util/a.go", head, "no known top-level folder"},
		{"events/inbox/a.go", "package inbox", "must be internal"},
		{"go.mod", "module m\nreplace example.com/a => ../a", "replaces example.com/a"},
	} {
		root := fstest.MapFS{"go.mod": {Data: []byte("module m")}}
		root[c.file] = &fstest.MapFile{Data: []byte(c.text)}
		if got := strings.Join(load(t, root).broken(), "\n"); !strings.Contains(got, c.want) {
			t.Errorf("%s holding %q: got %q, want %q", c.file, c.text, got, c.want)
		}
	}
}

// The same walk from opslog shows that it finds each library, however deep.
func TestOpslogLinksWhatThePluginMayNot(t *testing.T) {
	found := strings.Join(load(t, os.DirFS("../..")).heavyImports("cmd/opslog", "cmd/opslog", map[string]bool{}), "\n")
	for _, library := range heavy {
		if !strings.Contains(found, " links "+library) {
			t.Errorf("no way from opslog to %s was found:\n%s", library, found)
		}
	}
}
