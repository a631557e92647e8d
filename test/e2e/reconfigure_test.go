package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const tunableCluster = `
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: shop}
spec:
  terminationPolicy: Delete
  componentSpecs:
    - {name: db, componentDef: NAMESPACE, replicas: 2, resources: {limits: {cpu: "1", memory: 1Gi}}}
  shardings:
    - name: s
      shards: 2
      template: {name: s, componentDef: NAMESPACE, replicas: 1, resources: {limits: {cpu: "1", memory: 1Gi}}}`

// tunable is a Cluster of the definition in testdata/tunable.yaml.
type tunable struct {
	*harness.Env
	db harness.Database
}

func newTunable(e *harness.Env) tunable {
	addon, err := os.ReadFile("testdata/tunable.yaml")
	e.Must(err)
	c := tunable{e, harness.Database{Cluster: "shop", Component: "db"}}
	c.send("apply", string(addon))
	c.send("apply", tunableCluster)
	e.AwaitPhase(c.db, "Running")
	return c
}

func (c tunable) send(verb, manifests string) {
	c.KubectlWith(strings.ReplaceAll(manifests, "NAMESPACE", c.Namespace), verb, "-f", "-")
}

func reconfiguring(entries string) string {
	return "type: Reconfiguring, reconfigures: [" + entries + "]"
}

func (c tunable) set(name, parameters string) string {
	return c.Request(name, "shop", reconfiguring("{componentName: db, parameters: ["+parameters+"]}"))
}

// mounts checks the file that each pod of a component or a sharding mounts, and returns the number of pods.
func (c tunable) mounts(component, settings string) (count int) {
	c.T.Helper()
	for _, name := range strings.Fields(c.Kubectl("get", "pods", "-o", "jsonpath={.items[*].metadata.name}")) {
		if !strings.HasPrefix(name, "shop-"+component+"-") {
			continue
		}
		var pod corev1.Pod
		c.Must(c.Get(name, &pod))
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == "config" {
				var files corev1.ConfigMap
				c.Must(c.Get(volume.ConfigMap.Name, &files))
				equal(c.T, "the file of "+name, files.Data["db.cnf"], "[server]\n"+strings.ReplaceAll(settings, " ", "\n")+"\n")
				count++
			}
		}
	}
	return count
}

func (c tunable) replacedSince(mark int) []string {
	return c.Journal(mark).Kind(node.PodDeleted).Pods()
}

func TestReconfiguring(t *testing.T) {
	c := newTunable(harness.Parallel(t))

	t.Log("a refusal changes nothing, not even in the component whose parameters are valid")
	mark := c.Node.Mark()
	failsWith(c.Env, c.set("unknown", `{key: conections, value: "5"}`), "does not know it. Nothing was changed")
	failsWith(c.Env, c.set("immutable", "{key: data_dir, value: /hunter2}"), "immutable")
	failsWith(c.Env, c.set("smuggled", `{key: banner, value: "hunter2\ndata_dir=/"}`), "line break")
	failsWith(c.Env, c.Request("half", "shop", reconfiguring(`{componentName: db, parameters: [{key: connections, value: "5"}]},
		{componentName: s, parameters: [{key: connections, value: hunter2}]}`)), "<=1000")
	equal(t, "pods", c.mounts("db", "connections=100 buffer=512"), 2)

	t.Log("what is set already rolls nothing")
	c.AwaitSucceed(c.set("as-it-is", `{key: connections, value: "100"}`), "2/2")
	equal(t, "pods replaced", len(c.replacedSince(mark)), 0)

	earlier := len(c.EngineWrites())
	c.AwaitSucceed(c.Submit("configure", c.db, "--set", "connections=200,banner=hunter2"), "2/2")
	c.mounts("db", "connections=200 buffer=512 banner=hunter2")
	c.mounts("s", "connections=100 buffer=512")
	var order []string
	for _, w := range c.EngineWrites()[earlier:] {
		if w.Namespace == c.Namespace && (w.Resource == "configmaps" || w.Resource == "pods" && w.Verb == "delete") {
			order = append(order, w.Name)
		}
	}
	equal(t, "the order of writes", order, []string{"shop-db-config", "shop-db-1", "shop-db-0"})

	mark = c.Node.Mark()
	c.AwaitSucceed(c.set("again", "{key: banner, value: hunter2}"), "2/2")
	equal(t, "pods replaced", len(c.replacedSince(mark)), 0)

	t.Log("every shard takes a sharding's, and so does a new one")
	sharded := reconfiguring(`{componentName: s, parameters: [{key: connections, value: "7"}]}`)
	c.AwaitSucceed(requestAsPlanned(c.Env, "shards", "shop", sharded), "2/2")
	c.AwaitEnd(c.Request("more", "shop", "type: HorizontalScaling, horizontalScaling: [{componentName: s, shards: 3}]"))
	equal(t, "shards", c.mounts("s", "connections=7 buffer=512"), 3)

	t.Log("a new render keeps them, and a null gives the template's value back")
	c.AwaitPhase(c.db, "Running")
	c.AwaitSucceed(c.Submit("vscale", c.db, "--memory", "512Mi"), "2/2")
	c.mounts("db", "connections=200 buffer=256 banner=hunter2")
	c.AwaitSucceed(c.set("unset", "{key: connections}"), "2/2")
	c.mounts("db", "connections=100 buffer=256 banner=hunter2")

	if statuses := c.Kubectl("get", "opsrequests,clusters", "-o", "jsonpath={.items[*].status}"); strings.Contains(statuses, "hunter2") {
		t.Errorf("a status holds the value: %s", statuses)
	}
	c.Replay("unset")

	c.Kubectl("delete", "cluster", "shop")
	for _, name := range []string{"shop.db.parameters", "shop.s.parameters"} {
		if err := c.Get(name, &corev1.Secret{}); !apierrors.IsNotFound(err) {
			t.Errorf("%s outlives its Cluster: %v", name, err)
		}
	}
}

func TestParametersOutliveTheLogAndTheSpec(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs an engine of its own")
	}
	t.Parallel()
	e := harness.Private(t, sandbox.Options{CRDs: true, Audit: true})
	e.StartEngineIn("standalone")
	c := newTunable(e)
	const settings = "connections=200 buffer=512 banner=hunter2"
	c.AwaitSucceed(c.set("tune", `{key: connections, value: "200"}, {key: banner, value: hunter2}`), "2/2")
	failsWith(e, c.set("mistune", "{key: connections, value: hunter2}"), "rejects the value")
	keptOut(e, "hunter2")
	c.Kubectl("delete", "opsrequests", "--all")

	before, lost := c.PodUIDs(c.db), logID(e)
	e.StopEngine()
	// A sync that replaces the Cluster drops its annotations.
	c.send("replace", tunableCluster)
	e.Data = filepath.Join(t.TempDir(), "empty")
	e.StartEngineIn("standalone", "--take-over", lost)
	e.Settle()
	c.AwaitPhase(c.db, "Running")
	c.mounts("db", settings)
	equal(t, "the pods", c.PodUIDs(c.db), before)

	c.Kubectl("delete", "configmap", "shop-db-config")
	e.Eventually("a new render", func() error { return c.Get("shop-db-config", &corev1.ConfigMap{}) })
	c.mounts("db", settings)

	c.AwaitEnd(c.Request("stop", "shop", "type: Stop"))
	c.AwaitEnd(c.Request("start", "shop", "type: Start"))
	c.AwaitPhase(c.db, "Running")
	c.AwaitSucceed(c.Submit("scale-out", c.db, "--replicas", "1"), "1/1")
	c.AwaitPhase(c.db, "Running")
	c.AwaitSucceed(c.Submit("restart", c.db), "3/3")
	equal(t, "pods", c.mounts("db", settings), 3)
}
