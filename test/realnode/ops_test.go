package realnode

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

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
	run("ops", func(n *node) { plugin(n, notes, everyOp(n)) })
	run("faults", func(n *node) { faults(n, engine) })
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
	s := n.database("etcd")
	w := s.Create(3, etcdEdits("")...)
	run := func(members int, verb string, flags ...string) string {
		n.T.Helper()
		start := time.Now()
		op := n.finish(verb, etcd, flags...)
		took := time.Since(start).Round(time.Second)
		if members > 0 {
			s.Check(w, members)
		}
		writes, gap := w.Since(start)
		n.T.Logf("%-12s took %s; %d writes, longest gap %s", op, took, writes, gap)
		return op
	}
	roll := func(verb string, flags ...string) string {
		n.T.Helper()
		before, r := n.PodUIDs(etcd), n.record()
		op := run(3, verb, flags...)
		n.Must(s.Replaced(before))
		r.checkQuorum()
		return op
	}

	first = roll("vscale", "--cpu", "450m", "--memory", "0.6Gi")
	n.Must(sandbox.CheckResources(n.Pods(etcd), "450m", "0.6Gi"))
	roll("restart")

	n.patchComponent("podUpdatePolicy", `"PreferInPlace"`)
	before, r := n.containers(), n.record()
	run(3, "vscale", "--cpu", "500m", "--memory", "1Gi")
	if after := n.containers(); !maps.Equal(before, after) {
		n.T.Errorf("the resize replaced containers: %v became %v", before, after)
	}
	for pod := range before {
		if limits := n.cgroup(pod, "cpu.max memory.max"); limits != "50000 100000\n1073741824\n" {
			n.T.Errorf("the cgroup of %s has the limits %q", pod, limits)
		}
	}
	r.save("resize")

	candidate := s.Follower()
	if run(3, "promote", "--candidate", candidate); s.Leader() != candidate {
		n.T.Errorf("%s leads, not %s", s.Leader(), candidate)
	}
	run(2, "scale-in", "--offline-instances", etcd.Pod(2))
	run(3, "scale-out", "--online-instances", etcd.Pod(2))

	claims := n.ClaimUIDs(etcd)
	if run(0, "stop"); len(n.Pods(etcd)) > 0 {
		n.T.Error("pods remain after the stop")
	}
	if run(3, "start"); !maps.Equal(n.ClaimUIDs(etcd), claims) {
		n.T.Error("the claims have changed")
	}
	n.T.Logf("read back %d acknowledged writes", len(w.Acknowledged()))
	s.Check(w, 3)
	return first
}

func (n *node) patchComponent(field, value string) {
	n.Kubectl("patch", "cluster", etcd.Cluster, "--type", "json", "-p",
		fmt.Sprintf(`[{"op": "add", "path": "/spec/componentSpecs/0/%s", "value": %s}]`, field, value))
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
	s := n.database("mysql")
	w := s.Create(1, "limits: {cpu: 500m", "limits: {cpu: 2")
	claims := n.ClaimUIDs(s.Database)
	if n.finish("stop", s.Database); len(n.Pods(s.Database)) > 0 {
		n.T.Error("a pod remains after the stop")
	}
	n.AwaitSucceed(n.Submit("start", s.Database), "1/1")
	if s.Check(w, 1); !maps.Equal(n.ClaimUIDs(s.Database), claims) {
		n.T.Error("the claim has changed")
	}
	n.checkFit(s.Pod(0), len(w.Acknowledged()))
}

// mongoDBVscale is the incident in which a vscale stayed at 0/3. Only the CPU limit is not the report's.
func mongoDBVscale(n *node) {
	n.publishMongoDB()
	s := n.database("mongodb")
	w := s.Create(3, "limits: {cpu: 100m", "limits: {cpu: 1")
	before, r := n.PodUIDs(s.Database), n.record()
	n.AwaitSucceed(n.Request("vscale", s.Database.Cluster, `type: VerticalScaling, force: true, verticalScaling: [{componentName: mongodb,
  requests: {cpu: 200m, memory: 0.6Gi}, limits: {cpu: 1, memory: 0.6Gi}}]`), "3/3")
	s.Check(w, 3)
	n.Must(s.Replaced(before))
	r.checkQuorum()
	for pod := range before {
		// The kernel rounds 0.6Gi down to whole pages.
		if limit := n.cgroup(pod, "memory.max"); limit != "644243456\n" {
			n.T.Errorf("the cgroup of %s has the limit %q", pod, limit)
		}
	}
	n.checkFit(s.Leader(), len(w.Acknowledged()))
}

// checkFit fails if a database did not fit in its example's memory.
func (n *node) checkFit(name string, writes int) {
	for count := range strings.FieldsSeq(n.Kubectl("get", "pods", "-o", "jsonpath={..restartCount}")) {
		if count != "0" {
			n.T.Errorf("a container has restarted:\n%s", n.Kubectl("get", "pods"))
		}
	}
	n.T.Logf("read back %d acknowledged writes; the peak memory of %s, in bytes: %s", writes, name, n.cgroup(name, "memory.peak"))
}
