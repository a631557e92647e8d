package e2e

import (
	"strings"
	"testing"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// withExporter has a container that disableExporter leaves out.
const withExporter = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: monitored}
spec:
  serviceVersion: 1.0.0
  exporter: {containerName: exporter}
  runtime: {containers: [{name: db, image: "db:1.0.0"}, {name: exporter, image: "exporter:1"}]}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentVersion
metadata: {name: monitored}
spec:
  compatibilityRules: [{compDefs: [monitored], releases: [1.1.0]}]
  releases: [{name: 1.1.0, serviceVersion: 1.1.0, images: {db: "db:1.1.0", exporter: "exporter:2"}}]
`

// TestFailureCases has at least one case of each kind in test/scenarios/testdata/failures,
// but for an engine that dies (TestKilledDuringEachOp) and a stale cache (TestStaleListsUndoNothing).
func TestFailureCases(t *testing.T) {
	t.Parallel()
	run := func(name, changes string, test func(*testing.T, standardCluster)) {
		t.Run(name, func(t *testing.T) { test(t, createStandard(harness.Parallel(t), changes)) })
	}

	run("fc01 swallowed error", "", func(t *testing.T, c standardCluster) {
		order := c.rollOrder()
		cure := c.Fault(node.Fault{Kind: node.ActionFails, Name: order[2], Action: "switchover"})
		op := c.submit("a", "verticalScaling: {requests: {cpu: 200m, memory: 0.6Gi}, limits: {cpu: 200m, memory: 0.6Gi}}, force: true")
		c.awaitShown(op, "2/3", "ActionFailed", order[2], "switchover")
		c.wantTouched(order[:2]...)
		cure()
		c.AwaitSucceed(op, "3/3")
		c.Must(sandbox.CheckResources(c.Env.Pods(c.Database), "200m", "0.6Gi"))
		c.wantTouched(order...)
	})

	run("fc02 ordinals and offline instances", "", func(t *testing.T, c standardCluster) {
		c.AwaitSucceed(c.submit("off", "horizontalScaling: {scaleIn: {onlineInstancesToOffline: [c-db-0]}}"), "1/1")
		equal(t, "pods while offline", names(c.PodUIDs(c.Database)), []string{"c-db-1", "c-db-2"})
		c.AwaitSucceed(c.submit("on", "horizontalScaling: {scaleOut: {offlineInstancesToOnline: [c-db-0]}}"), "1/1")
		equal(t, "members", c.Node.Members(c.Namespace, "c", "db"), c.Database.Pods(3))
		equal(t, "replicas", c.Spec(c.Database).Replicas, 3)
		c.wantTouched("c-db-0")
	})

	run("fc04 quantity comparison", "component: {replicas: 1}", func(t *testing.T, c standardCluster) {
		c.AwaitSucceed(c.submit("a", "verticalScaling: {requests: {cpu: 1000m, memory: 1024Mi}, limits: {cpu: 1000m, memory: 1024Mi}}"), "1/1")
		c.AwaitSucceed(c.submit("b", `verticalScaling: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "1", memory: 1Gi}}`), "1/1")
		c.wantTouched("c-db-0")
		c.AwaitSucceed(c.submit("c", `verticalScaling: {limits: {cpu: "2", memory: 2Gi}}`), "1/1")
		c.Must(sandbox.CheckResources(c.Env.Pods(c.Database), "2", "2Gi"))
		c.wantTouched("c-db-0", "c-db-0")
	})

	run("fc05 claim expansion", "component: {replicas: 1}", func(t *testing.T, c standardCluster) {
		c.Fault(node.Fault{Kind: node.CapacityRounding, Name: "data-c-db-0"})
		c.AwaitSucceed(c.submit("a", "volumeExpansion: {volumeClaimTemplates: [{name: data, storage: 25G}]}"), "1/1")
		equal(t, "request and capacity", c.get("pvc/data-c-db-0", "{.spec.resources.requests.storage} {.status.capacity.storage}"), "25G 24Gi")
		c.wantTouched()
	})

	run("fc06 instance templates", "component: {instances: [{name: big, replicas: 2, ordinals: {ranges: [{start: 100, end: 101}]}}]}", func(t *testing.T, c standardCluster) {
		c.AwaitSucceed(c.submit("a", `verticalScaling: {instances: [{name: big, requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "1", memory: 1Gi}}]}`), "2/2")
		c.Must(sandbox.CheckResources(c.Env.Pods(c.Database)[1:], "1", "1Gi"))
		equal(t, "pods touched", sorted(c.Journal(c.mark).Kind(node.PodDeleted).Pods()), []string{"c-db-big-100", "c-db-big-101"})
	})

	run("fc07 shardings and data loss", "{shards: 2, component: {replicas: 1}}", func(t *testing.T, c standardCluster) {
		pods, claims := names(c.PodUIDs(c.Database)), c.ClaimUIDs(c.Database)
		cure := c.Fault(node.Fault{Kind: node.ActionFails, Name: pods[1], Action: "shardRemove"})
		op := c.submit("a", "horizontalScaling: {shards: 1}")
		c.awaitShown(op, "0/1", "ActionFailed", "shardRemove", strings.TrimSuffix(pods[1], "-0"))
		c.wantTouched()
		equal(t, "claims while it fails", c.ClaimUIDs(c.Database), claims)
		cure()
		c.AwaitSucceed(op, "1/1")
		c.wantTouched(pods[1])
		delete(claims, "data-"+pods[1])
		equal(t, "claims", c.ClaimUIDs(c.Database), claims)
	})

	run("fc08 unschedulable pods and cancel", "", func(t *testing.T, c standardCluster) {
		first := c.rollOrder()[0]
		op := c.submit("a", `verticalScaling: {requests: {cpu: "3200", memory: 512Mi}, limits: {cpu: "3200", memory: 512Mi}}`)
		c.awaitShown(op, "0/3", "Unschedulable", first, "Insufficient cpu")
		c.Opslog("cluster", "cancel-ops", op, "--auto-approve")
		c.AwaitOp(op, opsv1alpha1.OpsCancelled)
		c.Must(sandbox.CheckResources(c.Env.Pods(c.Database), "500m", "512Mi"))
		c.wantTouched(first, first)
	})

	run("fc09 force on a failed cluster", "", func(t *testing.T, c standardCluster) {
		order := c.rollOrder()
		c.Fault(node.Fault{Kind: node.ImagePull, Name: order[0], ExceptUID: c.PodUIDs(c.Database)[order[0]]})
		bad := c.submit("bad", "upgrade: {serviceVersion: 1.1.0}")
		c.awaitShown(bad, "0/3", "ImagePull", order[0], "db:1.1.0")
		// From here only this very pod cannot pull. The fault has the same key, so it takes the other's place.
		c.Fault(node.Fault{Kind: node.ImagePull, Name: order[0], OnlyUID: c.PodUIDs(c.Database)[order[0]]})
		c.AwaitSucceed(c.submit("good", "upgrade: {serviceVersion: 1.1.1}, force: true"), "3/3")
		c.awaitEnding(bad, opsv1alpha1.OpsAborted, "good")
		equal(t, "images", c.get("pods", "{.items[*].spec.containers[0].image}"), "db:1.1.1 db:1.1.1 db:1.1.1")
		c.wantTouched(order[0], order[0], order[1], order[2])
	})

	run("fc11 timeouts", "component: {replicas: 1}", func(t *testing.T, c standardCluster) {
		cure := c.Fault(node.Fault{Kind: node.Unschedulable, Name: "c-db-1"})
		op := c.submit("a", "horizontalScaling: {scaleOut: {replicaChanges: 1}}, timeoutSeconds: 2")
		c.awaitEnding(op, opsv1alpha1.OpsAborted, "timeout of 2 s", "replicas: 2")
		if status := c.Op(op).Status; status.CompletionTimestamp.Sub(status.StartTimestamp.Time).Seconds() < 2 {
			t.Errorf("it ran from %s only to %s", status.StartTimestamp, status.CompletionTimestamp)
		}
		cure()
		c.AwaitRunning(c.Database)
		equal(t, "pods", names(c.PodUIDs(c.Database)), c.Database.Pods(2))
		equal(t, "phase", c.Op(op).Status.Phase, opsv1alpha1.OpsAborted)
	})

	run("fc12 stop and start", "", func(t *testing.T, c standardCluster) {
		claims := c.ClaimUIDs(c.Database)
		c.Fault(node.Fault{Kind: node.ActionFails, Name: "c-db-2", Action: "memberLeave"})
		in := c.submit("in", "horizontalScaling: {scaleIn: {replicaChanges: 1}}")
		c.awaitShown(in, "0/1", "ActionFailed", "c-db-2", "memberLeave")
		c.AwaitSucceed(c.submit("halt", "stop: [], force: true"), "3/3")
		c.awaitEnding(in, opsv1alpha1.OpsAborted, "halt")
		c.AwaitSucceed(c.submit("start", "start: []"), "2/2")
		equal(t, "pods", names(c.PodUIDs(c.Database)), c.Database.Pods(2))
		equal(t, "claims", c.ClaimUIDs(c.Database), claims)
		c.Must(says(c.get("cluster/c", `{.status.conditions[?(@.type=="MemberRemovalOwed")].message}`), []string{"c-db-2"}))
	})

	run("fc13 fc14 stopped clusters and progress counts", "{component: {replicas: 1}, also: [{name: proxy, componentDef: proxy, replicas: 0}]}", func(t *testing.T, c standardCluster) {
		c.AwaitSucceed(c.submit("stop", "stop: []"), "1/1")
		c.awaitEnding(c.submit("restart", "restart: {}, force: true"), opsv1alpha1.OpsFailed, "stopped")
		equal(t, "pods while stopped", len(c.PodUIDs(c.Database)), 0)
		c.AwaitSucceed(c.submit("start", "start: []"), "1/1")
		equal(t, "pods", names(c.PodUIDs(c.Database)), c.Database.Pods(1))
	})

	run("fc18 fc21 invalid requests, roles and name lengths", "component: {replicas: 2}", func(t *testing.T, c standardCluster) {
		generation := c.Env.Cluster(c.Database).Generation
		c.awaitEnding(c.submit("a", "switchover: {instanceName: c-db-0, candidateName: c-db-99}"), opsv1alpha1.OpsFailed, "c-db-99")
		// A template's name may have 54 characters, so it takes a high ordinal to pass 63.
		newPod := func(ordinal string) string {
			return "horizontalScaling: {scaleOut: {newInstances: [{name: " + strings.Repeat("t", 54) + ", replicas: 1, ordinals: {discrete: [" + ordinal + "]}}]}}"
		}
		c.awaitEnding(c.submit("b", newPod("1000")), opsv1alpha1.OpsFailed, "64 characters", "63")
		equal(t, "generation", c.Env.Cluster(c.Database).Generation, generation)
		equal(t, "actions", c.Journal(c.mark).Kind(node.ActionCalled).String(), "")
		c.AwaitSucceed(c.submit("c", newPod("100")), "1/1")
		c.AwaitSucceed(c.submit("d", "switchover: {instanceName: c-db-0, candidateName: c-db-1}"), "1/1")
		equal(t, "leader", c.Leader(c.Database), "c-db-1")
	})

	run("fc20 deletion mid-op", "", func(t *testing.T, c standardCluster) {
		second := c.rollOrder()[1]
		c.Fault(node.Fault{Kind: node.ImagePull, Name: second, ExceptUID: c.PodUIDs(c.Database)[second]})
		running := c.submit("a", "restart: {}")
		c.awaitShown(running, "1/3", "ImagePull", second)
		queued := c.submit("b", `verticalScaling: {limits: {cpu: "1"}}`)
		c.AwaitWait(queued, "Queued", "OpsRequest/a")
		mark := c.Node.Mark()
		c.Kubectl("delete", "cluster", "c")
		awaitEmptyNamespace(c.Env)
		equal(t, "pods created", c.Journal(mark).Kind(node.PodCreated).Pods(), nil)
		for _, op := range []string{running, queued} {
			c.Must(says(c.Opslog("timeline", op), []string{"Aborted"}))
		}
	})

	run("fc23 false Failed", "component: {replicas: 2}", func(t *testing.T, c standardCluster) {
		c.AwaitSucceed(c.submit("stop", "stop: []"), "2/2")
		cure := c.Fault(node.Fault{Kind: node.CrashLoop, Name: "c-db-1"})
		start := c.submit("start", "start: []")
		c.awaitShown(start, "1/2", "CrashLoop", "c-db-1")
		behind := c.submit("behind", "horizontalScaling: {scaleOut: {replicaChanges: 1}}")
		c.AwaitWait(behind, "Queued", "OpsRequest/start")
		cure()
		c.AwaitSucceed(start, "2/2")
		c.AwaitSucceed(behind, "1/1")
		equal(t, "members", c.Node.Members(c.Namespace, "c", "db"), c.Database.Pods(3))
	})

	t.Run("fc24 wrong completion check", func(t *testing.T) {
		e := harness.Parallel(t)
		e.Put(withExporter)
		c := createStandard(e, "component: {replicas: 1, componentDef: monitored, disableExporter: true}")
		c.AwaitSucceed(c.submit("a", "upgrade: {serviceVersion: 1.1.0}"), "1/1")
		equal(t, "images", c.get("pods", "{.items[*].status.containerStatuses[*].image}"), "docker.io/library/db:1.1.0")
		c.wantTouched("c-db-0")
	})

	run("fc27 an expose with no address", "component: {replicas: 1}", func(t *testing.T, c standardCluster) {
		cure := c.Fault(node.Fault{Kind: node.NoAddress, Name: "c-db-ext"})
		op := c.submit("a", "expose: {switch: Enable, services: [{name: ext, serviceType: LoadBalancer}]}")
		c.awaitShown(op, "0/1", "AddressPending", "c-db-ext", "no address left")
		c.AwaitSucceed(c.submit("b", "restart: {}"), "1/1")
		cure()
		c.AwaitSucceed(op, "1/1")
		if c.get("service/c-db-ext", "{.status.loadBalancer.ingress[0].ip}") == "" {
			t.Error("the Service has no address")
		}
	})

	run("fc29 false Succeed", "component: {replicas: 1, podUpdatePolicy: PreferInPlace}", func(t *testing.T, c standardCluster) {
		uids := c.PodUIDs(c.Database)
		cure := c.Fault(node.Fault{Kind: node.ResizeDeferred, Name: "c-db-0"})
		op := c.submit("a", `verticalScaling: {requests: {cpu: "2", memory: 512Mi}, limits: {cpu: "2", memory: 512Mi}}`)
		c.awaitShown(op, "0/1", "ResizePending", "c-db-0", "Deferred")
		cure()
		c.AwaitSucceed(op, "1/1")
		c.Must(sandbox.CheckResources(c.Env.Pods(c.Database), "2", "512Mi"))
		equal(t, "pods", c.PodUIDs(c.Database), uids)

		// The server refuses in place what would change the pod's QoS class.
		c.AwaitSucceed(c.submit("b", `verticalScaling: {requests: {cpu: "1", memory: 512Mi}, limits: {cpu: "2", memory: 512Mi}}`), "1/1")
		equal(t, "class", c.get("pod/c-db-0", "{.status.qosClass}"), "Burstable")
	})
}
