package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A Database is a Cluster and the component that a test cares about.
type Database struct{ Cluster, Component string }

// The Clusters of the shipped examples.
var (
	Etcd    = Database{"meta", "etcd"}
	MongoDB = Database{"docs", "mongodb"}
	Kafka   = Database{"queue", "kafka-broker"}
	MySQL   = Database{"orders", "mysql"}
)

var exampleFiles = map[Database]string{Etcd: "etcd.yaml", MongoDB: "mongodb.yaml", Kafka: "kafka.yaml", MySQL: "mysql.yaml"}

// Pod names the pod with this ordinal.
func (d Database) Pod(ordinal int) string {
	return fmt.Sprintf("%s-%s-%d", d.Cluster, d.Component, ordinal)
}

// Pods names the first count pods.
func (d Database) Pods(count int) []string {
	var names []string
	for i := range count {
		names = append(names, d.Pod(i))
	}
	return names
}

// Create creates an example with kubectl and waits until it is Running. Edits
// are pairs of old and new text.
func (e *Env) Create(db Database, edits ...string) {
	e.T.Helper()
	example, err := fs.ReadFile(deploy.Examples, exampleFiles[db])
	e.Must(err)
	manifest := string(example)
	for edit := range slices.Chunk(edits, 2) {
		if !strings.Contains(manifest, edit[0]) {
			e.T.Fatalf("%s has no %q", exampleFiles[db], edit[0])
		}
		manifest = strings.ReplaceAll(manifest, edit[0], edit[1])
	}
	e.KubectlWith(manifest, "create", "-f", "-")
	e.AwaitRunning(db)
}

// AwaitRunning waits until a Cluster is Running and all its pods are Ready.
func (e *Env) AwaitRunning(db Database) {
	e.T.Helper()
	e.Eventually(db.Cluster+" to be Running", func() error { return e.CheckRunning(e.T.Context(), e.Namespace, db.Cluster) })
}

// AwaitPhase waits until a Cluster is in a phase.
func (e *Env) AwaitPhase(db Database, phase string) {
	e.T.Helper()
	e.Eventually(db.Cluster+" to be "+phase, func() error {
		if status := e.Cluster(db).Status; string(status.Phase) != phase {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
}

// Get reads an object of the test's namespace.
func (e *Env) Get(name string, into client.Object) error {
	return e.Client.Get(e.T.Context(), client.ObjectKey{Namespace: e.Namespace, Name: name}, into)
}

// Cluster reads a Cluster.
func (e *Env) Cluster(db Database) *appsv1.Cluster {
	e.T.Helper()
	var cluster appsv1.Cluster
	e.Must(e.Get(db.Cluster, &cluster))
	return &cluster
}

// Spec reads a component's spec from its Cluster.
func (e *Env) Spec(db Database) appsv1.ClusterComponentSpec {
	e.T.Helper()
	specs := e.Cluster(db).Spec.ComponentSpecs
	i := slices.IndexFunc(specs, func(c appsv1.ClusterComponentSpec) bool { return c.Name == db.Component })
	if i < 0 {
		e.T.Fatalf("%s has no component %s", db.Cluster, db.Component)
	}
	return specs[i]
}

// Pods lists a Cluster's pods in name order.
func (e *Env) Pods(db Database) []corev1.Pod {
	e.T.Helper()
	pods, err := e.Sandbox.Pods(e.T.Context(), e.Namespace, db.Cluster)
	e.Must(err)
	return pods
}

// PodUIDs gives the UID of each of a Cluster's pods, by name.
func (e *Env) PodUIDs(db Database) map[string]types.UID {
	e.T.Helper()
	uids := map[string]types.UID{}
	for _, pod := range e.Pods(db) {
		uids[pod.Name] = pod.UID
	}
	return uids
}

// AwaitReplaced waits for the pod that takes the name of an older one.
func (e *Env) AwaitReplaced(name string, old types.UID) (pod corev1.Pod) {
	e.T.Helper()
	e.Eventually(name+" to be replaced", func() error {
		err := e.Get(name, &pod)
		if err == nil && pod.UID == old {
			return errors.New("it is the same pod")
		}
		return err
	})
	return pod
}

// ClaimUIDs gives the UID of each of a Cluster's claims that is not being deleted, by name.
func (e *Env) ClaimUIDs(db Database) map[string]types.UID {
	e.T.Helper()
	claims, err := e.Claims(e.T.Context(), e.Namespace, db.Cluster)
	e.Must(err)
	uids := map[string]types.UID{}
	for _, claim := range claims {
		if claim.DeletionTimestamp == nil {
			uids[claim.Name] = claim.UID
		}
	}
	return uids
}

// Leader names the pod that truly leads.
func (e *Env) Leader(db Database) string {
	e.T.Helper()
	leader := e.Node.Leader(e.Namespace, db.Cluster, db.Component)
	if leader == "" {
		e.T.Fatalf("%s has no leader", db.Cluster)
	}
	return leader
}

// Journal returns what the node has seen in the test's namespace since a Node.Mark.
func (e *Env) Journal(mark int) node.Journal {
	return e.Node.Journal().Since(mark).Where(func(entry node.Entry) bool { return entry.Namespace == e.Namespace })
}

// Fault sets a fault in the test's namespace until cure is called or the test ends.
func (e *Env) Fault(fault node.Fault) (cure func()) {
	e.T.Helper()
	fault.Namespace = e.Namespace
	e.Must(e.Node.SetFault(e.T.Context(), fault))
	cure = func() { e.Must(e.Node.ClearFault(context.Background(), fault)) }
	e.T.Cleanup(cure)
	return cure
}
