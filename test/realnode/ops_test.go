package realnode

import (
	"maps"
	"strings"
	"testing"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

var etcd = harness.Etcd

// TestStandalone installs the chart once. Its namespace and the databases' admit only restricted pods.
func TestStandalone(t *testing.T) {
	engine := boot(t)
	engine.restrict()
	notes := engine.installChart("mode=standalone", "installCRDs=true", "webhook.enabled=true", "webhook.anyClient=true")
	engine.Must(engine.InstallDefinitions(t.Context()))
	engine.publishEtcd()

	run := func(name string, test func(*node)) {
		engine.run(name, func(n *node) {
			n.restrict()
			n.allowPulls()
			test(n)
		})
	}
	run("faults", func(n *node) { faults(n, engine) })
	run("causes", func(n *node) { causes(n, engine) })
	run("ops", func(n *node) { plugin(n, notes, everyOp(n)) })
	run("custom", customOp)
	run("mysql", mysqlStopAndStart)
	run("mongodb", mongoDBVscale)
	t.Logf("%d decisions replay", engine.Replay("-A"))
	engine.helm("uninstall", "opslog")
}

func (n *node) restrict() {
	n.Kubectl("label", "namespace", n.Namespace, "pod-security.kubernetes.io/enforce=restricted")
}

// etcdEdits give the example the processor time, and the patience, that it needs under emulation.
func etcdEdits(env string) []string {
	return []string{"cpu: 100m", "cpu: 400m", "      resources:\n        requests: {cpu", `      env:
        - {name: ETCD_HEARTBEAT_INTERVAL, value: "500"}
        - {name: ETCD_ELECTION_TIMEOUT, value: "5000"}` + env + "\n      resources:\n        requests: {cpu"}
}

// everyOp runs the ops under a writing client, and returns the name of the first.
func everyOp(n *node) (first string) {
	ops := n.create("etcd", 3, etcdEdits("")...)
	rolls := n.record()
	first = ops.Roll("vscale", "--cpu", "450m", "--memory", "0.6Gi")
	n.Must(sandbox.CheckResources(n.Pods(etcd), "450m", "0.6Gi"))
	ops.Roll("restart")
	rolls.checkQuorum()

	n.editComponent(etcd, `{"podUpdatePolicy": "PreferInPlace"}`)
	before, r := n.containers(), n.record()
	ops.Run(3, "vscale", "--cpu", "500m", "--memory", "1Gi")
	if after := n.containers(); !maps.Equal(before, after) {
		n.T.Errorf("the resize replaced containers: %v became %v", before, after)
	}
	for pod := range before {
		if limits := n.cgroup(pod, "cpu.max memory.max"); limits != "50000 100000\n1073741824\n" {
			n.T.Errorf("the cgroup of %s has the limits %q", pod, limits)
		}
	}
	r.save("resize")

	ops.Promote(3, ops.Follower())
	ops.OfflineAndOnline()
	ops.StopAndStart(3)
	ops.ReadBack(3)
	return first
}

// containers gives the id of each running etcd, by its pod's name.
func (n *node) containers() map[string]string {
	ids := map[string]string{}
	for _, pod := range n.Pods(etcd) {
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name == etcd.Component && status.State.Running != nil && pod.DeletionTimestamp == nil {
				ids[pod.Name] = status.ContainerID
			}
		}
	}
	return ids
}

// cgroup reads files of the cgroup that a pod's database runs in.
func (n *node) cgroup(name, files string) string {
	pod, err := n.pod(name)
	n.Must(err)
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == pod.Labels[apis.LabelComponent] {
			return n.guest("cd $(find /sys/fs/cgroup -name %s); cat %s", status.ContainerID[len("containerd://"):], files)
		}
	}
	n.T.Fatalf("%s runs no database", name)
	return ""
}

// mysqlStopAndStart is the incident in which a Start made no pod.
func mysqlStopAndStart(n *node) {
	n.publishMySQL()
	ops := n.create("mysql", 1, "limits: {cpu: 500m", "limits: {cpu: 2")
	n.AwaitSucceed(ops.StopAndStart(1), "1/1")
	ops.ReadBack(1)
	n.checkFit(ops.Pod(0))
}

// mongoDBVscale is the incident in which a vscale stayed at 0/3. Only the CPU limit is not the report's.
func mongoDBVscale(n *node) {
	n.publishMongoDB()
	ops := n.create("mongodb", 3, "limits: {cpu: 100m", "limits: {cpu: 1")
	before, r := n.PodUIDs(ops.Database), n.record()
	n.AwaitSucceed(n.Request("vscale", ops.Database.Cluster, `type: VerticalScaling, force: true, verticalScaling: [{componentName: mongodb,
  requests: {cpu: 200m, memory: 0.6Gi}, limits: {cpu: 1, memory: 0.6Gi}}]`), "3/3")
	ops.ReadBack(3)
	n.Must(ops.Replaced(before))
	r.checkQuorum()
	for pod := range before {
		// The kernel rounds 0.6Gi down to whole pages.
		if limit := n.cgroup(pod, "memory.max"); limit != "644243456\n" {
			n.T.Errorf("the cgroup of %s has the limit %q", pod, limit)
		}
	}
	n.checkFit(ops.Leader())
}

// checkFit fails if a database did not fit in its example's memory.
func (n *node) checkFit(name string) {
	for count := range strings.FieldsSeq(n.Kubectl("get", "pods", "-o", "jsonpath={..restartCount}")) {
		if count != "0" {
			n.T.Errorf("a container has restarted:\n%s", n.Kubectl("get", "pods"))
		}
	}
	n.T.Logf("the peak memory of %s, in bytes: %s", name, n.cgroup(name, "memory.peak"))
}
