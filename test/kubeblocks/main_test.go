// Package kubeblocks tests opslog with the real KubeBlocks manager and the real
// kbcli. It takes them from KB_MANAGER, KB_CRDS and KBCLI, and skips without them.
package kubeblocks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

func TestMain(m *testing.M) { harness.Main(m) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// timeout allows for the many passes over large objects that the manager takes for each pod.
const timeout = 3 * sandbox.Timeout

// db is the Cluster that create makes.
var db = harness.Database{Cluster: "shop", Component: "db"}

const (
	component = `{name: db, componentDef: demo, serviceVersion: 1.0.0, replicas: 3,
		resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {cpu: 100m, memory: 512Mi}},
		volumeClaimTemplates: [{name: data, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}`
	plain = "componentSpecs: [" + component + "]"

	vscale = "type: VerticalScaling, verticalScaling: [{componentName: db, " +
		"requests: {cpu: 200m, memory: 1Gi}, limits: {cpu: 200m, memory: 1Gi}}]"
	scaleOut = "type: HorizontalScaling, horizontalScaling: [{componentName: db, scaleOut: {replicaChanges: 1}}]"
	restart  = "type: Restart, restart: [{componentName: db}]"
)

// managerUser is the service account that KubeBlocks' chart gives it.
const managerUser = "system:serviceaccount:kb-system:kubeblocks"

// An installation is a sandbox with KubeBlocks on it.
type installation struct {
	*harness.Env
	kb      sandbox.KubeBlocks
	manager *sandbox.Manager
}

func install(t *testing.T, options sandbox.Options) *installation {
	t.Helper()
	kb, found := sandbox.KubeBlocksFromEnv()
	if !found {
		t.Skip("set KB_MANAGER to KubeBlocks' manager, and KB_CRDS to the folder of its CRDs")
	}
	k := &installation{Env: harness.Private(t, options), kb: kb}
	k.Timeout = timeout
	// On a busy machine the largest outlasts the API server's own timeout.
	k.Eventually("KubeBlocks' CRDs", func() error { return k.InstallKubeBlocksCRDs(t.Context(), kb) })
	t.Cleanup(func() {
		if k.manager != nil && t.Failed() {
			log := k.manager.Log()
			t.Logf("the end of the manager's log:\n%s", log[max(0, len(log)-3000):])
		}
	})
	k.restartManager(true)
	define(k.Env, "definitions.yaml")
	k.awaitAvailable("ComponentDefinition", "demo")
	k.awaitAvailable("ComponentVersion", "demo")
	return k
}

// is11 reports whether the KubeBlocks under test is 1.1, by a CRD that came with it.
func is11(kb sandbox.KubeBlocks) bool {
	_, err := os.Stat(filepath.Join(kb.CRDs, "workloads.kubeblocks.io_instances.yaml"))
	return err == nil
}

// restartManager kills the manager, if it runs, and starts it with its ops controller on or off.
func (k *installation) restartManager(operations bool) {
	k.T.Helper()
	if k.manager != nil {
		k.manager.Kill()
	}
	account, err := k.AddUser(managerUser, "system:masters")
	k.Must(err)
	options := sandbox.ManagerOptions{Kubeconfig: account.Kubeconfig, Args: []string{fmt.Sprint("--operations=", operations)}}
	k.manager, err = k.StartManager(k.T.Context(), k.kb, options)
	k.Must(err)
}

func (k *installation) awaitAvailable(kind, name string) {
	k.T.Helper()
	k.Eventually(kind+"/"+name+" to be Available", func() error {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(appsv1.GroupVersion.WithKind(kind))
		k.Must(k.Client.Get(k.T.Context(), client.ObjectKey{Name: name}, object))
		if phase, _, _ := unstructured.NestedString(object.Object, "status", "phase"); phase != "Available" {
			return fmt.Errorf("its status is %v", object.Object["status"])
		}
		return nil
	})
}

// alone returns a sandbox with opslog in standalone mode, and nothing of KubeBlocks.
func alone(t *testing.T) *harness.Env {
	t.Helper()
	e := harness.Private(t, sandbox.Options{CRDs: true})
	e.Timeout = timeout
	define(e, "definitions.yaml")
	e.StartEngineIn("standalone")
	return e
}

func define(e *harness.Env, file string) {
	e.T.Helper()
	text, err := os.ReadFile("testdata/" + file)
	e.Must(err)
	_, err = e.Apply(e.T.Context(), "", text)
	e.Must(err)
}

// create makes the Cluster db, with these fields in its spec.
func create(e *harness.Env, fields string) {
	e.T.Helper()
	e.Put(clusterManifest(fields))
	awaitRest(e)
	// KubeBlocks takes a pod for restarted if it was made in the second in which the op began.
	nextSecond := time.Now().Truncate(time.Second).Add(time.Second)
	e.Eventually("a later second than that of the pods", func() error {
		if time.Now().Before(nextSecond) {
			return errors.New("it is the same second")
		}
		return nil
	})
}

func clusterManifest(fields string) string {
	const head = "apiVersion: apps.kubeblocks.io/v1\nkind: Cluster\nmetadata: {name: shop}\n"
	return head + "spec: {terminationPolicy: Delete, " + strings.ReplaceAll(fields, "\t", " ") + "}"
}

// kept reports whether standalone mode has kept the claim of a member that left.
func kept(claim corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[apis.AnnotationKept] != ""
}

// awaitRest waits until the pods and claims are those that the spec yields, and one pod of each component leads.
func awaitRest(e *harness.Env) {
	e.T.Helper()
	e.Eventually("the Cluster to come to rest", func() error {
		cluster, pods := e.Cluster(db), e.Pods(db)
		claims, err := e.Claims(e.T.Context(), e.Namespace, db.Cluster)
		e.Must(err)
		claims = slices.DeleteFunc(claims, kept)
		spec, sets := appsv1.ClusterComponentSpec{}, 1
		if len(cluster.Spec.Shardings) > 0 {
			spec, sets = cluster.Spec.Shardings[0].Template, int(cluster.Spec.Shardings[0].Shards)
		} else {
			spec = cluster.Spec.ComponentSpecs[0]
		}
		type state struct {
			Phase                          appsv1.ClusterPhase
			Generation                     int64
			Pods, Serving, Leaders, Claims int
		}
		count := sets * int(spec.Replicas)
		want := state{appsv1.ClusterRunning, cluster.Generation, count, count, sets, count}
		if spec.Stop {
			want = state{Phase: appsv1.ClusterStopped, Generation: cluster.Generation, Claims: count}
		}
		got := state{Phase: cluster.Status.Phase, Generation: cluster.Status.ObservedGeneration, Pods: len(pods), Claims: len(claims)}
		for _, pod := range pods {
			role := pod.Labels[apis.LabelRole]
			if sandbox.Ready(&pod) && (role != "" || spec.ComponentDef != "demo") {
				got.Serving++
			}
			if role == "leader" && e.Node.Leader(e.Namespace, db.Cluster, pod.Labels[apis.LabelComponent]) == pod.Name {
				got.Leaders++
			}
		}
		if spec.ComponentDef != "demo" {
			want.Leaders = 0
		}
		if got != want {
			return fmt.Errorf("it is %+v, and not %+v", got, want)
		}
		return nil
	})
}

// together runs subtests side by side, each in a namespace of its own, and waits for them.
func together(e *harness.Env, name string, tests map[string]func(*harness.Env)) {
	e.T.Run(name, func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(e.Sub(t))
			})
		}
	})
}
