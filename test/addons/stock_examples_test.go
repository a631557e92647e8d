package addons

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// A stockExample is a file of manifests with a Cluster among them. It gets a namespace of its own, the same on both sides.
type stockExample struct {
	name      string // ADDON/FILE, without the extension
	namespace string
	// stages are applied in order, each once the one before runs. The last is the example's own.
	stages [][]*unstructured.Unstructured
}

func (e stockExample) own() []*unstructured.Unstructured { return e.stages[len(e.stages)-1] }

func isCluster(o *unstructured.Unstructured) bool { return o.GetKind() == "Cluster" }

// copyChart copies a chart to a scratch folder, with the library chart beside it as its dependency.
func copyChart(t *testing.T, chart string) string {
	to := filepath.Join(t.TempDir(), filepath.Base(chart))
	must(t, os.CopyFS(to, os.DirFS(chart)))
	if library := filepath.Join(to, "charts", "kblib"); !exists(library) {
		must(t, os.CopyFS(library, os.DirFS(filepath.Join(chart, "..", "kblib"))))
	}
	return to
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func addonNames(t *testing.T, addons string) (names []string) {
	charts, err := filepath.Glob(filepath.Join(addons, "*", "Chart.yaml"))
	must(t, err)
	for _, chart := range charts {
		if name := filepath.Base(filepath.Dir(chart)); name != "kblib" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		t.Fatalf("ADDONS=%s holds no chart", addons)
	}
	return names
}

func newStockExample(name string) stockExample {
	return stockExample{name: name, namespace: strings.ReplaceAll(name, "/", "-")}
}

// chartExample returns what an addon's chart of a Cluster yields with its default values.
func chartExample(t *testing.T, helm, addons, addon string) stockExample {
	chart, e := copyChart(t, filepath.Join(addons, "..", "addons-cluster", addon)), newStockExample(addon+"/chart")
	cmd := exec.CommandContext(t.Context(), helm, "template", addon, chart, "--namespace", "demo")
	cmd.Stderr = t.Output()
	text, err := cmd.Output()
	must(t, err)
	e.stages = [][]*unstructured.Unstructured{nil, decode(t, text, e.namespace)}
	return e
}

// stockExamples returns those in the folder of an addon's examples.
func stockExamples(t *testing.T, addons, addon string) (all []stockExample) {
	paths, err := filepath.Glob(filepath.Join(addons, "..", "examples", addon, "*.yaml"))
	must(t, err)
	var texts [][]byte
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		texts = append(texts, text)
	}
	hasCluster := regexp.MustCompile(`(?m)^kind: Cluster\s*$`).Match
	for i, path := range paths {
		if !hasCluster(texts[i]) {
			continue
		}
		e := newStockExample(addon + "/" + strings.TrimSuffix(filepath.Base(path), ".yaml"))
		var needed []*unstructured.Unstructured
		for j, text := range texts {
			if j != i && isReferredTo(text, texts[i]) {
				needed = append(needed, decode(t, text, e.namespace)...)
			}
		}
		own := decode(t, texts[i], e.namespace)
		needed = slices.DeleteFunc(needed, func(o *unstructured.Unstructured) bool {
			return slices.ContainsFunc(own, func(mine *unstructured.Unstructured) bool { return mine.GetName() == o.GetName() })
		})
		e.stages = [][]*unstructured.Unstructured{needed, own}
		all = append(all, e)
	}
	return all
}

var declaration = regexp.MustCompile(`(?m)^kind: (?:Cluster|ServiceDescriptor)\s*\nmetadata:\s*\n\s+name: (\S+)`)

// isReferredTo reports whether user refers to a Cluster or a ServiceDescriptor in text, or to such a Cluster's account.
func isReferredTo(text, user []byte) bool {
	for _, found := range declaration.FindAllSubmatch(text, -1) {
		name := regexp.QuoteMeta(string(found[1]))
		reference := `(?m)^[ -]+((cluster|serviceDescriptor): +"?` + name + `"?(\s|$)|name: ` + name + `-\S+-account-)`
		if regexp.MustCompile(reference).Match(user) {
			return true
		}
	}
	return false
}

var demoNamespace = regexp.MustCompile(`(namespace: +"?|\.)demo\b`)

// decode returns the objects of a file, moved from the namespace demo to another. Clusters come last.
func decode(t *testing.T, text []byte, namespace string) []*unstructured.Unstructured {
	var others, clusters []*unstructured.Unstructured
	text = demoNamespace.ReplaceAll(text, []byte("${1}"+namespace))
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		o := &unstructured.Unstructured{}
		err := decoder.Decode(&o.Object)
		if errors.Is(err, io.EOF) {
			return append(others, clusters...)
		}
		must(t, err)
		if len(o.Object) == 0 {
			continue
		}
		if o.SetNamespace(namespace); isCluster(o) {
			clusters = append(clusters, o)
		} else {
			others = append(others, o)
		}
	}
}
