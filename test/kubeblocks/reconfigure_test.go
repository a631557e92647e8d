package kubeblocks

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

var reconfiguredAddons = []string{"etcd", "apecloud-mysql", "mongodb", "kafka", "redis", "postgresql", "mysql"}

// A tuning is an addon's example of a Reconfiguring, with the example Cluster that has its component.
type tuning struct {
	name, request, cluster string
	op                     opsv1.OpsRequest
}

var exampleNamespace = regexp.MustCompile(`(?m)^  namespace: .*\n`)

func tunings(t *testing.T, folder, addon string) (all []tuning) {
	paths, _ := filepath.Glob(filepath.Join(folder, "..", "examples", addon, "*.yaml"))
	slices.SortStableFunc(paths, func(a, b string) int { return len(a) - len(b) })
	var texts []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, exampleNamespace.ReplaceAllString(string(text), ""))
	}
	for i, text := range texts {
		c := tuning{name: addon + "-" + strings.TrimSuffix(filepath.Base(paths[i]), ".yaml"), request: text}
		if yaml.Unmarshal([]byte(text), &c.op) != nil || c.op.Spec.Type != opsv1.TypeReconfiguring {
			continue
		}
		hasComponent := func(s appsv1.ClusterComponentSpec) bool { return s.Name == c.op.Spec.Reconfigures[0].ComponentName }
		for _, other := range texts {
			var cluster appsv1.Cluster
			if c.cluster == "" && yaml.Unmarshal([]byte(other), &cluster) == nil && slices.ContainsFunc(cluster.Spec.ComponentSpecs, hasComponent) {
				c.cluster = strings.Replace(other, "name: "+cluster.Name, "name: "+c.op.Spec.ClusterName, 1)
			}
		}
		if c.cluster == "" {
			t.Fatalf("no example has the component of %s", c.name)
		}
		all = append(all, c)
	}
	return all
}

var (
	settingLine = regexp.MustCompile(`^\s*([^\s=#]+)\s*=?\s*(.*?)\s*(\s#.*)?$`)
	configFile  = regexp.MustCompile(`\.(cnf|conf|properties)$`)
)

// settings reads the files of a component, by rules that owe nothing to the code under test.
func (c tuning) settings(e *harness.Env) facts {
	var all corev1.ConfigMapList
	e.Must(e.Client.List(e.T.Context(), &all))
	found := facts{}
	for _, files := range all.Items {
		if files.Namespace != e.Namespace || !strings.HasPrefix(files.Name, c.op.Spec.ClusterName+"-"+c.op.Spec.Reconfigures[0].ComponentName) {
			continue
		}
		for name, text := range files.Data {
			var tree map[string]any
			if !configFile.MatchString(name) {
				continue
			} else if yaml.Unmarshal([]byte(text), &tree) == nil {
				found.flatten(name, tree)
				continue
			}
			section := ""
			for line := range strings.SplitSeq(text, "\n") {
				if strings.HasPrefix(line, "[") {
					section = line
				} else if parts := settingLine.FindStringSubmatch(line); parts != nil {
					found[name+section+" "+strings.ToLower(parts[1])] += strings.Trim(parts[2], `'"`) + ";"
				}
			}
		}
	}
	return found
}

func (f facts) has(name, value string) bool {
	for key, found := range f {
		if strings.HasSuffix(key, name) && strings.TrimSuffix(found, ";") == strings.Trim(value, "'") {
			return true
		}
	}
	return false
}

// run returns the settings that the request changes. No sidecar answers KubeBlocks' reload here, so its op need not end.
func (c tuning) run(e *harness.Env, standalone bool) (changed facts) {
	e.KubectlWith(c.cluster, "apply", "-f", "-")
	e.Eventually("the Cluster to run", func() error {
		if status := e.Cluster(harness.Database{Cluster: c.op.Spec.ClusterName}).Status; status.Phase != appsv1.ClusterRunning {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	before, mark := c.settings(e), e.Node.Mark()
	e.KubectlWith(c.request, "apply", "-f", "-")
	e.Eventually("the op's end, or a change of the files", func() error {
		status := e.Op(c.op.Name).Status
		if status.Phase == opsv1.OpsFailed {
			e.T.Fatalf("the op failed: %+v", status.Conditions)
		}
		after := c.settings(e)
		changed = facts{}
		for _, key := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
			if before[key] != after[key] {
				changed[key] = after[key]
			}
		}
		if status.Phase != opsv1.OpsSucceed && (standalone || len(changed) == 0) {
			return errors.New("it is " + string(status.Phase))
		}
		return nil
	})
	for _, p := range c.op.Spec.Reconfigures[0].Parameters {
		if !c.settings(e).has(p.Key, *p.Value) {
			e.T.Errorf("no file has %s = %s", p.Key, *p.Value)
		}
	}
	if replaced := e.Journal(mark).Kind(node.PodDeleted); standalone && (len(replaced) > 0) != (len(changed) > 0) {
		e.T.Errorf("the changes are %v, and the deletions %v", changed, replaced)
	}
	e.Kubectl("delete", "cluster", c.op.Spec.ClusterName, "--wait=false")
	return changed
}

// TestSameStockReconfigurings compares what the addons' example requests change in the files, under KubeBlocks and in standalone mode.
func TestSameStockReconfigurings(t *testing.T) {
	folder := os.Getenv("ADDONS")
	if folder == "" {
		t.Skip("set ADDONS to the folder of KubeBlocks' stock addons")
	}
	machines := node.Options{CPU: "1024", Memory: "4Ti", FirstLeads: true}
	theirs := install(t, sandbox.Options{Node: machines})
	ours := &installation{Env: harness.Private(t, sandbox.Options{CRDs: true, Node: machines})}
	var picked []string
	for _, addon := range reconfiguredAddons {
		for _, c := range tunings(t, folder, addon) {
			t.Run(c.name, func(t *testing.T) {
				picked = append(picked, addon)
				t.Parallel() // The rest runs once the charts are installed.
				want, got := c.run(theirs.Sub(t), false), c.run(ours.Sub(t), true)
				if t.Log(want); !maps.Equal(got, want) {
					t.Errorf("standalone mode changes %v, and KubeBlocks %v", got, want)
				}
			})
		}
	}
	// The Cluster of a MySQL with a proxy has an etcd.
	charts := slices.Compact(append([]string{"etcd"}, picked...))
	theirs.installCharts(folder, charts...)
	ours.installCharts(folder, charts...)
	ours.StartEngineIn("standalone")
}
