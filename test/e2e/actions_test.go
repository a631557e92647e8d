package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const (
	// slotsDefinition is a sharded database whose shards take and give up their data themselves.
	slotsDefinition = `{apiVersion: apps.kubeblocks.io/v1, kind: ComponentDefinition, metadata: {name: slots}, spec: {
		serviceVersion: 1.0.0, runtime: {containers: [{name: db, image: "slots:1"}]}, vars: [{name: SHARDS, valueFrom: {
			componentVarRef: {compDef: slots, shortName: Required, multipleClusterObjectOption: {strategy: combined}}}}], lifecycleActions: {
			postProvision: {exec: {command: [take]}, preCondition: RuntimeReady}, preTerminate: {exec: {command: [give]}}}}}`
	slotsCluster = `{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: c}, spec: {terminationPolicy: Delete, shardings: [
		{name: s, shards: 2, template: {name: db, componentDef: slots, replicas: 1, volumeClaimTemplates: [
			{name: data, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}]}}`
	firstShard, lastShard = "c-s-4bc-0", "c-s-cd8-0"
)

var slots = harness.Database{Cluster: "c", Component: "s"}

func awaitFailedCall(e *harness.Env, mark int, action string) {
	e.T.Helper()
	e.Eventually(action+" to fail", func() error {
		if !slices.ContainsFunc(e.Journal(mark), func(entry node.Entry) bool { return entry.Action == action && entry.Error != "" }) {
			return errors.New("it has not")
		}
		return nil
	})
}

func TestShardsAreSetUpAndDrainedByTheirOwnActions(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a control plane of its own")
	}
	t.Parallel()
	site := harness.Private(t, sandbox.Options{Definitions: true})
	site.StartControllersT(t, "garbagecollector", "namespace")
	site.StartEngineIn("standalone")
	site.Put(slotsDefinition)
	e, skipped, foreground, namespace := site.Sub(t), site.Sub(t), site.Sub(t), site.Sub(t)
	for _, each := range []*harness.Env{e, skipped, foreground, namespace} {
		each.Put(slotsCluster)
		each.AwaitPhase(slots, "Running")
	}

	t.Log("a lost log repeats no postProvision")
	lost := logID(site)
	site.StopEngine()
	site.Data = t.TempDir()
	site.StartEngineIn("standalone", "--take-over", lost)

	t.Log("a shard keeps its data until its preTerminate has succeeded")
	var pod corev1.Pod
	e.Must(e.Get(lastShard, &pod))
	mark, cure := e.Node.Mark(), e.Fault(node.Fault{Kind: node.ActionFails, Name: lastShard, Action: "preTerminate"})
	op := e.Request("fewer", "c", "type: HorizontalScaling, horizontalScaling: [{componentName: s, shards: 1}]")
	awaitFailedCall(e, mark, "preTerminate")
	claims := func() string {
		return e.Kubectl("get", "pvc", "-o", "jsonpath={.items[*].metadata['name','deletionTimestamp']}")
	}
	equal(t, "the claims", claims(), "data-"+firstShard+" data-"+lastShard)
	cure()
	e.AwaitSucceed(op, "1/1")
	equal(t, "the claims", claims(), "data-"+firstShard)
	told := e.Journal(mark).Calls("preTerminate")[0].Parameters
	for name, want := range map[string]string{
		"KB_CLUSTER_COMPONENT_IS_SCALING_IN": "true", "KB_CLUSTER_POD_NAME_LIST": firstShard + "," + lastShard,
		"KB_CLUSTER_COMPONENT_DELETING_LIST": "s-cd8", "KB_CLUSTER_COMPONENT_UNDELETED_LIST": "s-4bc",
		"KB_CLUSTER_COMPONENT_POD_IP_LIST": pod.Status.PodIP, "KB_CLUSTER_COMPONENT_POD_HOST_IP_LIST": pod.Status.HostIP,
	} {
		equal(t, name, told[name], want)
	}
	equal(t, "the pods that ran postProvision", slices.Sorted(slices.Values(e.Journal(0).Calls("postProvision").Pods())),
		[]string{firstShard, lastShard})

	t.Log("the command that why advises ends a deletion whose action fails")
	for _, each := range []*harness.Env{skipped, foreground, namespace} {
		each.Fault(node.Fault{Kind: node.ActionFails, Name: lastShard, Action: "preTerminate"})
	}
	skipped.Kubectl("delete", "cluster", "c", "--wait=false")
	var advice string
	skipped.Eventually("the advice", func() error {
		answer := skipped.TryOpslog("why", "cluster/c", "-n", skipped.Namespace).Output()
		if _, rest, found := strings.Cut(answer, "kubectl annotate"); found {
			advice, _, _ = strings.Cut(rest, "\n")
			return nil
		}
		return fmt.Errorf("why says %s", answer)
	})
	skipped.Kubectl(strings.Fields("annotate" + advice)...)
	awaitEmptyNamespace(skipped)

	t.Log("neither the garbage collector nor a namespace's deletion is held up")
	foreground.Kubectl("delete", "cluster", "c", "--cascade=foreground", "--wait=false")
	site.Kubectl("delete", "namespace", namespace.Namespace, "--wait=false")
	awaitEmptyNamespace(foreground)
	awaitEmptyNamespace(namespace)
	site.Replay("-A")
}
