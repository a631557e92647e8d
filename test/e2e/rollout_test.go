package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestADefinitionEditStopsAtAFailureAndIsNamed(t *testing.T) {
	e := harness.Parallel(t)
	definition := "ComponentDefinition/" + e.Namespace
	define := func(mode string) {
		e.KubectlWith(fmt.Sprintf(`
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: %s}
spec: {serviceVersion: 1.0.0, runtime: {containers: [{name: db, image: db, env: [{name: MODE, value: %s}]}]}}`, e.Namespace, mode),
			"apply", "--server-side", "--field-manager", "alice", "-f", "-")
	}
	define("slow")
	clusters := []harness.Database{{Cluster: "a", Component: "db"}, {Cluster: "b", Component: "db"}, {Cluster: "c", Component: "db"}}
	for _, db := range clusters {
		e.KubectlWith(fmt.Sprintf(`
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: %s}
spec: {terminationPolicy: Delete, componentSpecs: [{name: db, componentDef: %s, replicas: 1}]}`, db.Cluster, e.Namespace), "create", "-f", "-")
		e.AwaitRunning(db)
		e.Fault(node.Fault{Kind: node.ImagePull, Name: db.Pod(0)})
	}

	define("fast")
	var stopped []harness.Database
	e.Eventually("two Clusters to say that the change has stopped", func() error {
		stopped = slices.DeleteFunc(slices.Clone(clusters), func(db harness.Database) bool {
			return !strings.Contains(e.Cluster(db).Status.Message, definition+": RolloutStopped")
		})
		if len(stopped) != 2 {
			return fmt.Errorf("%v do", stopped)
		}
		return nil
	})
	for _, db := range stopped {
		if env := e.Pods(db)[0].Spec.Containers[0].Env; !slices.Contains(env, corev1.EnvVar{Name: "MODE", Value: "slow"}) {
			t.Errorf("the pod of %s has %v", db.Cluster, env)
		}
	}

	const change = "runtime.containers[db].env[MODE].value"
	taken := awaitEntry(e, "--type", "DefinitionTaken")
	equal(t, "the entry", fmt.Sprint(taken.Name, " ", taken.Actor, " ", taken.Changes), definition+" alice [{"+change+" slow fast}]")
	exits(e, 0, definition, "audit", "-A", "--type", "DefinitionEdited", "--actor", "alice")
	first := slices.DeleteFunc(clusters, func(db harness.Database) bool { return slices.Contains(stopped, db) })[0]
	exits(e, 0, change+": slow → fast", "timeline", "cluster/"+first.Cluster, "-n", e.Namespace)
	e.Replay("-n", e.Namespace)
}
