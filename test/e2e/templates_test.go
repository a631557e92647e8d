package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

// managedDB is a Cluster of the definition in testdata/managed.yaml, which is named after the test's namespace.
type managedDB struct {
	*harness.Env
	harness.Database
	// renderer is the manifest of its ParamConfigRenderer.
	renderer string
}

// newManagedDB applies all but the renderer, and adds fields to the component.
func newManagedDB(t *testing.T, fields string) *managedDB {
	e := harness.Parallel(t)
	manifests, err := os.ReadFile("testdata/managed.yaml")
	e.Must(err)
	text := strings.NewReplacer("NAMESPACE", e.Namespace, "# FIELDS", fields).Replace(string(manifests))
	renderer, rest, _ := strings.Cut(text, "---\n")
	e.KubectlWith(rest, "apply", "-f", "-")
	return &managedDB{Env: e, Database: harness.Database{Cluster: "shop", Component: "kv"}, renderer: renderer}
}

func (m *managedDB) start() {
	m.KubectlWith(m.renderer, "apply", "-f", "-")
	m.AwaitRunning(m.Database)
}

func (m *managedDB) file(entry, name string) string {
	var files corev1.ConfigMap
	m.Must(m.Get("shop-kv-"+entry, &files))
	return files.Data[name]
}

// awaitWhy waits until why says this of the Cluster, and returns all that it says.
func (m *managedDB) awaitWhy(text string) (all string) {
	m.T.Helper()
	m.Eventually("why to say "+text, func() error {
		waits, err := m.Why("cluster/shop")
		if all = fmt.Sprint(waits); err == nil && !strings.Contains(all, text) {
			return fmt.Errorf("it says %s", all)
		}
		return err
	})
	return all
}

func TestManagedConfigsFollowTheirRenderer(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs four ops, two of which roll the pods")
	}
	m := newManagedDB(t, "")
	db := m.Database
	m.awaitWhy("no ParamConfigRenderer of ComponentDefinition " + m.Namespace)
	equal(t, "the pods without a renderer", len(m.Env.Pods(db)), 0)
	m.start()
	equal(t, "the sized file", m.file("sized", "kv.conf"), "buffer=512 port=7000 cluster=shop members=2")
	equal(t, "the file that follows nothing", m.file("fixed", "proxy.conf"), "connections=1024")
	equal(t, "the members", m.file("members", "members.conf"), "shop-kv-0,shop-kv-1")
	token := m.file("plain", "token")
	equal(t, "the token's length", len(token), 24)

	before := m.PodUIDs(db)
	m.AwaitSucceed(m.Submit("scale-out", db, "--replicas", "1"), "1/1")
	m.AwaitRunning(db)
	equal(t, "the members", m.file("members", "members.conf"), "shop-kv-0,shop-kv-1,shop-kv-2")
	equal(t, "the sized file", m.file("sized", "kv.conf"), "buffer=512 port=7000 cluster=shop members=2")
	equal(t, "the token", m.file("plain", "token"), token)
	for name, uid := range before {
		equal(t, name+" after a scale-out", m.PodUIDs(db)[name], uid)
	}

	// No pod is resized in place, since it would keep the buffer that it started with.
	earlier := len(m.EngineWrites())
	m.AwaitSucceed(m.Submit("vscale", db, "--memory", "512Mi"), "3/3")
	equal(t, "the sized file", m.file("sized", "kv.conf"), "buffer=256 port=7000 cluster=shop members=3")
	equal(t, "the file that follows nothing", m.file("fixed", "proxy.conf"), "connections=1024")
	var order []string
	for _, w := range m.EngineWrites()[earlier:] {
		disturbs := w.Resource == "pods" && (w.Verb == "delete" || w.Subresource == "resize")
		if w.Namespace == m.Namespace && (disturbs || w.Name == "shop-kv-sized") {
			order = append(order, w.Verb+" "+w.Name)
		}
	}
	equal(t, "the writes", strings.Join(order, ", "), "patch shop-kv-sized, delete shop-kv-2, delete shop-kv-1, delete shop-kv-0")

	before = m.PodUIDs(db)
	m.AwaitSucceed(m.Submit("scale-in", db, "--replicas", "1"), "1/1")
	m.Eventually("the member that left to leave the file", func() error {
		if members := m.file("members", "members.conf"); members != "shop-kv-0,shop-kv-1" {
			return fmt.Errorf("it has %s", members)
		}
		return nil
	})
	m.AwaitRunning(db)
	for name, uid := range m.PodUIDs(db) {
		equal(t, name+" after a scale-in", uid, before[name])
	}

	// A chart's upgrade takes the renderer away, and leaves the definition.
	m.KubectlWith(m.renderer, "delete", "-f", "-")
	m.AwaitSucceed(m.Submit("restart", db), "2/2")
	equal(t, "the sized file", m.file("sized", "kv.conf"), "buffer=256 port=7000 cluster=shop members=3")
	m.AwaitRunning(db)
	m.AwaitSucceed(m.Submit("vscale", db, "--memory", "256Mi"), "2/2")
	equal(t, "the sized file", m.file("sized", "kv.conf"), "buffer=128 port=7000 cluster=shop members=2")
	m.awaitWhy("a new pod would lack the tools in its volume kb-tools")
}

func TestToolsAreInstalledForAContainerThatMountsThem(t *testing.T) {
	m := newManagedDB(t, "")
	m.start()
	var got []string
	spec := m.Env.Pods(m.Database)[0].Spec
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, mount := range c.VolumeMounts {
			if mount.Name == "kb-tools" {
				got = append(got, fmt.Sprint(c.Name, " ", c.Image, " ", c.Command, " ", mount.MountPath))
			}
		}
	}
	equal(t, "the containers with the tools", strings.Join(got, "; "),
		"copy kvctl:1 [cp /kvctl /tools] /tools; kv kv:1.0.0 [] /tools; metrics metrics:1 [] /opt/tools")
}

func TestCancelledVscaleRestoresTheConfigAndRollsNoMore(t *testing.T) {
	m := newManagedDB(t, "")
	db := m.Database
	m.start()
	before := m.PodUIDs(db)
	cure := m.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(1)})
	op := m.Submit("vscale", db, "--memory", "4Gi")
	m.AwaitWait(op, "Unschedulable", "Pod/"+db.Pod(1))
	equal(t, "the sized file", m.file("sized", "kv.conf"), "buffer=2048 port=7000 cluster=shop members=2")
	stuck := m.PodUIDs(db)[db.Pod(1)]
	m.Opslog("cluster", "cancel-ops", op, "--auto-approve")
	m.AwaitReplaced(db.Pod(1), stuck)
	cure()
	m.AwaitOp(op, opsv1alpha1.OpsCancelled)
	m.AwaitRunning(db)
	equal(t, "the sized file", m.file("sized", "kv.conf"), "buffer=512 port=7000 cluster=shop members=2")
	equal(t, "the pod that the op had not reached", m.PodUIDs(db)[db.Pod(0)], before[db.Pod(0)])
}

func TestClusterSuppliesAManagedConfig(t *testing.T) {
	m := newManagedDB(t, "configs: [{name: sized, configMap: {name: mine}}, {name: plain, configMap: {name: mine}, externalManaged: true}]")
	m.Kubectl("create", "configmap", "mine", "--from-literal", "kv.conf={{ not rendered }}")
	m.start()
	mounted := map[string]string{}
	for _, volume := range m.Env.Pods(m.Database)[0].Spec.Volumes {
		if volume.ConfigMap != nil {
			mounted[volume.Name] = fmt.Sprintf("%s %o", volume.ConfigMap.Name, *volume.ConfigMap.DefaultMode)
		}
	}
	text, err := json.Marshal(mounted)
	m.Must(err)
	equal(t, "the volumes", string(text),
		`{"fixed":"shop-kv-fixed 444","members":"shop-kv-members 444","plain":"mine 555","sized":"mine 444"}`)
	if err := m.Get("shop-kv-sized", &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
		t.Errorf("the supplied config was rendered too: %v", err)
	}
}

func TestTemplateErrorsNameWhatIsLackingAndNoValue(t *testing.T) {
	const value = "marmalade"
	m := newManagedDB(t, "env: [{name: FLAVOUR, value: "+value+"}]")
	setTemplate := func(text string) {
		patch, err := json.Marshal(map[string]any{"data": map[string]string{"kv.conf": text}})
		m.Must(err)
		m.Kubectl("patch", "configmap", "sized", "--type", "merge", "-p", string(patch))
	}
	setTemplate(`{{ getShoeSize . }}`)
	m.KubectlWith(m.renderer, "apply", "-f", "-")
	m.awaitWhy(`function "getShoeSize" not defined`)
	setTemplate(`{{ range $.cluster.spec.componentSpecs }}{{ fail (print "cannot use " (index .env 0).value) }}{{ end }}`)
	if all := m.awaitWhy("calling fail: cannot use"); strings.Contains(all, value) {
		t.Errorf("why shows the value: %s", all)
	}
	equal(t, "the pods", len(m.Env.Pods(m.Database)), 0)
	setTemplate(`{{ getEnvByName (index $.podSpec.containers 0) "FLAVOUR" }}`)
	m.AwaitRunning(m.Database)
	equal(t, "the file", m.file("sized", "kv.conf"), value)
}
