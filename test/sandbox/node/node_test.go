package node_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const (
	leaderReport   = `"code":0,"output":"bGVhZGVy"`
	followerReport = `"code":0,"output":"Zm9sbG93ZXI="`
)

func runAll(t *testing.T, opts node.Options, tests map[string]func(fixture)) {
	t.Parallel()
	s := sandbox.StartT(t, sandbox.Options{CRDs: true, Node: opts})
	fixture{t, s, ""}.apply(definition)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fixture{t, s, name}
			f.apply("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name)
			test(f)
		})
	}
}

func TestNode(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	runAll(t, node.Options{}, map[string]func(fixture){
		"database": testDatabase, "action-faults": testActionFaults, "start-faults": testStartFaults,
		"in-place": testInPlace, "volumes": testVolumes, "load-balancer": testLoadBalancer,
	})
}

func TestOptions(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	const delay = 300 * time.Millisecond
	runAll(t, node.Options{Machines: 1, CPU: "3", LabelRoles: true, StartDelay: delay}, map[string]func(fixture){
		"small": func(f fixture) {
			f.apply(podWithClaim, "c-db-0", "2")
			first := await(f, "c-db-0", "labelled", func(p *corev1.Pod) bool { return p.Labels["kubeblocks.io/role"] == "leader" })
			if j := f.Node.Journal().Kind(node.PodCreated, node.PodReady); j[1].Time.Sub(j[0].Time) < delay {
				f.Errorf("the pod did not wait:\n%s", j)
			}
			f.apply(podWithClaim, "c-db-1", "2")
			f.awaitEvent("c-db-1", "FailedScheduling", "0/1 nodes are available: 1 Insufficient cpu.")
			f.must(f.Client.Delete(f.Context(), first))
			f.awaitReady("c-db-1")

			const placed = "{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: db, image: db}], %s}}"
			f.kubectl("taint", "node", "simulated-0", "dedicated:NoSchedule")
			// The selector keeps the pod off the node until the scheduler has seen the taint.
			f.apply(placed, "intolerant", "nodeSelector: {ssd: fast}")
			f.kubectl("label", "node", "simulated-0", "ssd=fast")
			f.apply(placed, "tolerant", "tolerations: [{operator: Exists}]")
			f.apply(placed, "choosy", "tolerations: [{operator: Exists}], affinity: {nodeAffinity: "+
				"{requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: gpu, operator: Exists}]}]}}}")
			f.awaitEvent("intolerant", "FailedScheduling", "untolerated taint")
			f.awaitEvent("choosy", "FailedScheduling", "node affinity")
			f.awaitReady("tolerant")
		},
	})
}

func startThree(f fixture) (pods []*corev1.Pod) {
	for i, report := range []string{leaderReport, followerReport, followerReport} {
		name := fmt.Sprintf("c-db-%d", i)
		f.apply(podWithClaim, name, "1")
		pods = append(pods, f.awaitReady(name))
		f.awaitEvent(name, "roleProbe", report)
	}
	return pods
}

func testDatabase(f fixture) {
	pods := startThree(f)
	mark := f.Node.Mark()
	for _, step := range []struct{ action, current, candidate, wantError, wantLeader string }{
		{"switchover", "c-db-1", "", "", "c-db-0"},
		{"switchover", "c-db-0", "c-db-9", "failed", "c-db-0"},
		{"dataDump", "c-db-0", "", "notDefined", "c-db-0"},
		{"switchover", "c-db-0", "", "", "c-db-1"},
		{"switchover", "c-db-1", "c-db-2", "", "c-db-2"},
	} {
		got := call(f.Context(), pods[0], step.action, map[string]string{"KB_SWITCHOVER_CURRENT_NAME": step.current, "KB_SWITCHOVER_CANDIDATE_NAME": step.candidate})
		if leader := f.Node.Leader(f.ns, "c", "db"); got != step.wantError || leader != step.wantLeader {
			f.Fatalf("%+v: error %q, leader %s", step, got, leader)
		}
	}
	f.awaitEvent("c-db-0", "roleProbe", followerReport)
	f.awaitEvent("c-db-2", "roleProbe", leaderReport)

	f.must(f.Client.Delete(f.Context(), pods[2]))
	f.awaitEvent("c-db-0", "roleProbe", leaderReport)
	journal := f.Node.Journal().Cluster(f.ns, "c").Since(mark)
	if d := journal.Kind(node.PodDeleted); len(d) != 1 || d[0].UID != pods[2].UID || d[0].Role != "leader" || journal.MinReady() != 2 {
		f.Errorf("journal:\n%s", journal)
	}

	if got := f.Node.Members(f.ns, "c", "db"); len(got) != 3 {
		f.Errorf("a pod that did not leave is off the list: %v", got)
	}
	failure := call(f.Context(), pods[0], "memberLeave", map[string]string{"KB_LEAVE_MEMBER_POD_NAME": "c-db-2"})
	if got := f.Node.Members(f.ns, "c", "db"); failure != "" || !slices.Equal(got, []string{"c-db-0", "c-db-1"}) {
		f.Errorf("after memberLeave: %q, members %v", failure, got)
	}

	cure := f.set(node.Fault{Kind: node.NoRole, Name: "c-db-1"})
	f.awaitEvent("c-db-1", "roleProbe", `"code":0}`)
	cure()
	f.awaitEvent("c-db-1", "roleProbe", followerReport)
}

func testActionFaults(f fixture) {
	pods := startThree(f)
	handOver := map[string]string{"KB_SWITCHOVER_CURRENT_NAME": "c-db-0"}
	cure := f.set(node.Fault{Kind: node.ActionFails, Name: "c-db-0", Action: "switchover"})
	if a, b := call(f.Context(), pods[0], "switchover", handOver), call(f.Context(), pods[0], "roleProbe", nil); a != "failed" || b != "" {
		f.Errorf("switchover: %q, roleProbe: %q", a, b)
	}
	cure()

	cure = f.set(node.Fault{Kind: node.ActionHangs, Name: "c-db-0"})
	reply := make(chan string, 1)
	go func() { reply <- call(f.Context(), pods[0], "switchover", handOver) }()
	sandbox.Eventually(f, "the call", func() error {
		if j := f.Node.Journal().Cluster(f.ns, "c"); len(j.Calls("switchover")) != 2 {
			return fmt.Errorf("journal:\n%s", j)
		}
		return nil
	})
	if leader := f.Node.Leader(f.ns, "c", "db"); leader != "c-db-0" || len(reply) > 0 {
		f.Fatalf("the call did not hang; the leader is %s", leader)
	}
	cure()
	if got := <-reply; got != "" || f.Node.Leader(f.ns, "c", "db") != "c-db-1" {
		f.Errorf("after the cure: %q", got)
	}
}

func waitingFor(reason string) func(*corev1.Pod) bool {
	return func(p *corev1.Pod) bool {
		s := p.Status.ContainerStatuses
		return len(s) > 0 && s[0].State.Waiting != nil && s[0].State.Waiting.Reason == reason
	}
}

func testStartFaults(f fixture) {
	unschedulable := hasCondition(corev1.PodScheduled, corev1.ConditionFalse, "Unschedulable")
	for _, c := range []struct {
		kind          node.FaultKind
		prefix, event string
		symptom       func(*corev1.Pod) bool
	}{
		{node.Unschedulable, "", "FailedScheduling", unschedulable},
		{node.ClaimPending, "data-", "FailedScheduling", unschedulable},
		{node.ImagePull, "", "Failed", waitingFor("ImagePullBackOff")},
		{node.MissingSecret, "", "Failed", waitingFor("CreateContainerConfigError")},
		{node.CrashLoop, "", "BackOff", waitingFor("CrashLoopBackOff")},
		{node.NeverReady, "", "Unhealthy", hasCondition(corev1.PodReady, corev1.ConditionFalse, "ContainersNotReady")},
	} {
		name := string(c.kind)
		cure := f.set(node.Fault{Kind: c.kind, Name: c.prefix + name})
		f.apply(podWithClaim, name, "1")
		await(f, name, "stuck", c.symptom)
		f.awaitEvent(name, c.event, "")
		cure()
		f.awaitReady(name)
	}
}

func testInPlace(f fixture) {
	f.apply(podWithClaim, "p", "1")
	f.awaitReady("p")
	cpu := func(p *corev1.Pod) string { return p.Status.ContainerStatuses[0].Resources.Requests.Cpu().String() }

	// As a user would, with no Go.
	f.kubectl("-n", node.FaultNamespace, "patch", "configmap", node.FaultConfigMap, "-p", `{"data":{"resize-deferred.in-place.p":""}}`)
	cure := f.set(node.Fault{Kind: node.NoAddress, Name: "barrier"})
	cure()
	f.kubectl("patch", "pod", "p", "--subresource=resize", "-p", `{"spec":{"containers":[{"name":"db","resources":{"requests":{"cpu":"2"}}}]}}`)
	if pod := await(f, "p", "Deferred", hasCondition(corev1.PodResizePending, corev1.ConditionTrue, "Deferred")); cpu(pod) != "1" {
		f.Errorf("a deferred resize took effect: %s", cpu(pod))
	}
	f.must(f.Node.ClearFault(f.Context(), node.Fault{Kind: node.ResizeDeferred, Namespace: f.ns, Name: "p"}))
	await(f, "p", "resized", func(p *corev1.Pod) bool { return cpu(p) == "2" })

	f.kubectl("set", "image", "pod/p", "db=db:2")
	await(f, "p", "upgraded", func(p *corev1.Pod) bool {
		s := p.Status.ContainerStatuses[0]
		return s.Image == "docker.io/library/db:2" && s.RestartCount == 1 && s.Ready
	})
}

func testVolumes(f fixture) {
	holds := func(size string) func(*corev1.PersistentVolumeClaim) bool {
		return func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Capacity.Storage().String() == size }
	}
	f.set(node.Fault{Kind: node.CapacityRounding, Name: "data-p"})
	f.apply(podWithClaim, "p", "1")
	pod := f.awaitReady("p")
	await(f, "data-p", "rounded up", holds("24Gi"))

	cure := f.set(node.Fault{Kind: node.ResizePending, Name: "data-p"})
	f.kubectl("patch", "pvc", "data-p", "-p", `{"spec":{"resources":{"requests":{"storage":"30Gi"}}}}`)
	await(f, "data-p", "pending", func(c *corev1.PersistentVolumeClaim) bool { return len(c.Status.Conditions) == 1 && holds("24Gi")(c) })
	cure()
	claim := await(f, "data-p", "grown", holds("32Gi"))

	cure = f.set(node.Fault{Kind: node.StuckTerminating, Name: "p"})
	f.must(f.Client.Delete(f.Context(), claim))
	f.must(f.Client.Delete(f.Context(), pod))
	f.apply(podWithClaim, "later", "1")
	f.awaitReady("later") // by now the node has had its chance
	await(f, "p", "Terminating", func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })
	await(f, "data-p", "kept while mounted", holds("32Gi"))
	cure()
	f.awaitGone(pod)
	f.awaitGone(claim)
}

func testLoadBalancer(f fixture) {
	cure := f.set(node.Fault{Kind: node.NoAddress, Name: "ext"})
	f.apply("---\n{apiVersion: v1, kind: Service, metadata: {name: ext}, spec: {type: LoadBalancer, ports: [{port: 1}]}}")
	f.awaitEvent("ext", "SyncLoadBalancerFailed", "no address")
	cure()
	await(f, "ext", "given an address", func(s *corev1.Service) bool { return len(s.Status.LoadBalancer.Ingress) == 1 })
}
