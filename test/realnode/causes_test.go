package realnode

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// A cause is one reason why a change does not get through.
type cause struct {
	name string
	// stage brings it about around the Clusters, and returns what ends it.
	stage func(n, engine *node) (end func())
	// fields bring it about in the spec of a component. They are a JSON object.
	fields string
	// scalesOut says that it meets only a new member. Any other meets the pod that a change of CPU replaces.
	scalesOut bool
	// editOnly says that faults stages it under an op.
	editOnly bool
	// noTrigger says that no edit is known to have set it off, and mayBeReady that a pod can be Ready in spite of it.
	noTrigger, mayBeReady bool
	// logged is in the log of the container that fails.
	logged string
	// first matches the first wait, as "object reason detail advice".
	first string
}

const quickEtcd = "etcd-3-0-quick"

var causeList = []cause{
	{name: "cordon", stage: run("cordon "+nodeName, "uncordon "+nodeName), first: `^Node/node-a Unschedulable .*cordoned`},
	{name: "drain", stage: drainDatabases, noTrigger: true, first: `^Node/node-a Unschedulable .*cordoned`},
	{
		name: "taint", stage: run("taint node "+nodeName+" only=batch:NoSchedule", "taint node "+nodeName+" only-"),
		first: `^Node/node-a Unschedulable .*taint only`,
	},
	{name: "selector", fields: `{"schedulingPolicy": {"nodeSelector": {"disk": "nvme"}}}`, first: `^Pod/.*Unschedulable .*selector.*disk=nvme`},
	{
		name: "anti-affinity", first: `Unschedulable .*anti-affinity`,
		fields: `{"schedulingPolicy": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"namespaceSelector": {},
			"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "opslog"}}}]}}}}`,
	},
	{name: "service-account", fields: `{"serviceAccountName": "nobody"}`, first: `Refused .*nobody`},
	{name: "stopped-scheduler", stage: stopScheduler, first: `^Pod/.*no scheduler`},
	{
		// An empty member that collects its garbage fits in 16Mi.
		name: "oom", mayBeReady: true, editOnly: true, first: `^Pod/.*OOMKilled`,
		fields: `{"resources": {"requests": {"cpu": "400m", "memory": "16Mi"}, "limits": {"cpu": "400m", "memory": "16Mi"}},
			"env": [{"name": "GOGC", "value": "off"}]}`,
	},
	{name: "bad-image", editOnly: true, fields: `{"serviceVersion": "3.6.4"}`, first: `^Pod/.*ImagePull .*v3\.6\.4`},
	{
		name: "missing-secret", editOnly: true, first: `^Pod/.*secret "peers" not found`,
		fields: `{"env": [{"name": "PEER", "valueFrom": {"secretKeyRef": {"name": "peers", "key": "name"}}}]}`,
	},
	{name: "failing-probe", editOnly: true, fields: `{"componentDef": "etcd-3-0-unready"}`, first: `^Pod/.*Readiness probe failed.*:2999`},
	{name: "liveness-port", mayBeReady: true, fields: `{"componentDef": "etcd-3-0-unlive"}`, first: `^Pod/.*[Ll]iveness probe.*:2999`},
	{name: "unwritable-volume", logged: "permission denied", stage: lockVolumes, fields: `{"componentDef": "etcd-3-0-no-group"}`, first: `(?s)^Pod/.*permission denied`},
	{name: "eviction", mayBeReady: true, fields: `{"componentDef": "etcd-3-0-cramped"}`, first: `^Pod/.*exceeds the limit.*more of what ran out`},
	{name: "stopped-runtime", stage: stopRuntime, noTrigger: true, first: `^Node/node-a .*container runtime`},
	{name: "stopped-kubelet", stage: stopKubelet, editOnly: true, noTrigger: true, first: `^Node/node-a .*Kubelet stopped`},
	{name: "stopped-engine", stage: stopEngine, noTrigger: true, mayBeReady: true, first: `ControllerSilent .*opslog's engine`},
	{name: "storage-quota", stage: quota("requests.storage=40Gi"), scalesOut: true, first: `^PersistentVolumeClaim/.*Refused .*requests\.storage`},
	{name: "pod-quota", stage: quota("pods=2"), scalesOut: true, first: `^Pod/.*Refused .*quota.*pods`},
}

// causes stages each cause for two Clusters of one member. One meets it in an op, and the other after a direct edit.
func causes(n, engine *node) {
	n.defineEtcdVariants()
	ops := n.create("etcd", 1, "cpu: 100m", "cpu: 400m", "componentDef: etcd-3", "componentDef: "+quickEtcd)
	edited := harness.Database{Cluster: "edited", Component: etcd.Component}
	spec, err := json.Marshal(n.Cluster(etcd).Spec)
	n.Must(err)
	n.Put(fmt.Sprintf("{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: %s}, spec: %s}", edited.Cluster, spec))
	n.AwaitRunning(edited)
	for i, c := range causeList {
		passed := n.T.Run(c.name, func(t *testing.T) {
			c.check(&node{Env: n.With(t)}, &node{Env: engine.With(t), scheduler: engine.scheduler}, edited, fmt.Sprintf("%dm", 401+i))
		})
		if !passed {
			return
		}
	}
	ops.ReadBack(1)
}

func (c cause) check(n, engine *node, edited harness.Database, cpu string) {
	metaSpec, editedSpec := n.Spec(etcd), n.Spec(edited)
	end := func() {}
	if c.stage != nil {
		end = c.stage(n, engine)
	}
	var op string
	switch {
	case c.scalesOut:
		op = n.Submit("scale-out", etcd, "--replicas", "1")
		n.editComponent(edited, `{"replicas": 2}`)
	case c.editOnly:
	default:
		op = n.Submit("vscale", etcd, "--cpu", cpu, "--force")
		if c.fields != "" {
			n.AwaitOp(op, opsv1.OpsRunning)
			n.editComponent(etcd, c.fields)
		}
	}
	if !c.scalesOut {
		newCPU := fmt.Sprintf(`{"resources": {"requests": {"cpu": %q, "memory": "512Mi"}, "limits": {"cpu": %[1]q, "memory": "512Mi"}}}`, cpu)
		n.editComponent(edited, cmp.Or(c.fields, newCPU))
	}

	if op != "" {
		n.awaitWhy(op, c.first)
	}
	item := n.awaitWhy("cluster/"+edited.Cluster, c.first)
	if by := item.Trigger; !c.noTrigger && (by == nil || !strings.Contains(by.Text, "edited") || by.Writer == "") {
		n.T.Errorf("the change that set it off is given as %+v", by)
	}
	if c.logged != "" {
		n.awaitLogTail("cluster/"+edited.Cluster, c.logged)
	}
	ready := 0
	for _, pod := range n.Pods(edited) {
		if sandbox.Ready(&pod) {
			ready++
		}
	}
	if oneMayBe := c.scalesOut || c.mayBeReady; ready > 1 || ready == 1 && !oneMayBe {
		n.T.Errorf("%d pods are Ready, so the cause holds nothing up", ready)
	}

	phase := opsv1.OpsSucceed
	if c.scalesOut {
		n.Opslog("cluster", "cancel-ops", op, "--auto-approve")
		phase = opsv1.OpsCancelled
	}
	if c.fields != "" && op != "" {
		metaSpec.Resources = n.Spec(etcd).Resources
		n.replaceComponent(etcd, metaSpec)
	}
	if c.fields != "" || c.scalesOut {
		n.replaceComponent(edited, editedSpec)
	}
	end()
	if op != "" {
		n.AwaitOp(op, phase)
	}
	n.awaitCalm()
}

// editComponent sets fields of a Cluster's component, as GitOps would.
func (n *node) editComponent(db harness.Database, fields string) {
	var values map[string]json.RawMessage
	n.Must(json.Unmarshal([]byte(fields), &values))
	var patch []string
	for field, value := range values {
		patch = append(patch, fmt.Sprintf(`{"op": "add", "path": "/spec/componentSpecs/0/%s", "value": %s}`, field, value))
	}
	n.Kubectl("patch", "cluster", db.Cluster, "--type", "json", "-p", "["+strings.Join(patch, ",")+"]")
}

func (n *node) replaceComponent(db harness.Database, spec appsv1.ClusterComponentSpec) {
	value, err := json.Marshal(spec)
	n.Must(err)
	n.Kubectl("patch", "cluster", db.Cluster, "--type", "json", "-p",
		fmt.Sprintf(`[{"op": "replace", "path": "/spec/componentSpecs/0", "value": %s}]`, value))
}

// defineEtcdVariants adds a definition that needs no time to prove a member, and some that have a fault.
func (n *node) defineEtcdVariants() {
	wrongPort := &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/health", Port: intstr.FromInt(2999)}},
		PeriodSeconds: 2, TimeoutSeconds: 5,
	}
	for name, change := range map[string]func(*corev1.PodSpec){
		quickEtcd:          func(*corev1.PodSpec) {},
		"etcd-3-0-unready": func(pod *corev1.PodSpec) { pod.Containers[0].ReadinessProbe = wrongPort },
		"etcd-3-0-unlive":  func(pod *corev1.PodSpec) { pod.Containers[0].LivenessProbe = wrongPort },
		"etcd-3-0-cramped": func(pod *corev1.PodSpec) { pod.Volumes[0].EmptyDir.SizeLimit = new(resource.MustParse("1Ki")) },
		"etcd-3-0-no-group": func(pod *corev1.PodSpec) {
			pod.SecurityContext.FSGroup, pod.SecurityContext.FSGroupChangePolicy = nil, nil
		},
	} {
		var def appsv1.ComponentDefinition
		n.Must(json.Unmarshal([]byte(n.Kubectl("get", "componentdefinition", "etcd-3-1.0.0-alpha.0", "-o", "json")), &def))
		def.ObjectMeta = metav1.ObjectMeta{Name: name, Annotations: def.Annotations}
		// The pods of these two are Ready for a while, and no op must succeed meanwhile.
		if def.Spec.MinReadySeconds = 0; name == "etcd-3-0-unlive" || name == "etcd-3-0-cramped" {
			def.Spec.MinReadySeconds = 60
		}
		change(&def.Spec.Runtime)
		manifest, err := json.Marshal(def)
		n.Must(err)
		n.Put(string(manifest))
	}
}

// run stages a cause with one kubectl command, and ends it with another.
func run(stage, end string) func(n, _ *node) func() {
	return func(n, _ *node) func() {
		n.Kubectl(strings.Fields(stage)...)
		return func() { n.Kubectl(strings.Fields(end)...) }
	}
}

func drainDatabases(n, _ *node) func() {
	n.Kubectl("drain", nodeName, "--delete-emptydir-data", "--disable-eviction", "--pod-selector", "app.kubernetes.io/managed-by=kubeblocks")
	return func() { n.Kubectl("uncordon", nodeName) }
}

func quota(hard string) func(n, _ *node) func() {
	return func(n, _ *node) func() {
		n.Kubectl("create", "quota", "full", "--hard", hard)
		n.Kubectl("wait", "resourcequota/full", "--for", "jsonpath={.status.used}")
		return func() { n.Kubectl("delete", "quota", "full") }
	}
}

func stopScheduler(n, engine *node) func() {
	n.Must(engine.scheduler.Signal(syscall.SIGSTOP))
	return func() { n.Must(engine.scheduler.Signal(syscall.SIGCONT)) }
}

// lockVolumes gives the top folder of each database's volume to root. Only fsGroup gives it back.
func lockVolumes(n, _ *node) func() {
	for volume := range strings.FieldsSeq(n.Kubectl("get", "pvc", "-o", "jsonpath={..volumeName}")) {
		n.guest("cd /volumes/%s; chown 0:0 .; chmod 700 .", strings.TrimPrefix(volume, "local-"))
	}
	return func() {}
}

func stopRuntime(n, engine *node) func() {
	n.guest("kill $(pidof containerd)")
	n.awaitNode(corev1.ConditionFalse)
	return func() {
		n.guest("setsid containerd </dev/null >>/var/log/containerd.log 2>&1 &")
		n.awaitNode(corev1.ConditionTrue)
		engine.awaitEngine()
	}
}

func stopKubelet(n, engine *node) func() {
	n.guest("kill $(cat /run/kubelet.pid)")
	n.awaitNode(corev1.ConditionUnknown)
	n.Kubectl("wait", "pods", "--all", "--for", "condition=Ready=false")
	return func() {
		n.guest("start-kubelet")
		n.awaitNode(corev1.ConditionTrue)
		engine.awaitEngine()
	}
}

// stopEngine leaves why to read the cluster itself.
func stopEngine(_, engine *node) func() {
	engine.Kubectl("scale", "statefulset", "opslog", "--replicas", "0")
	engine.Kubectl("wait", "pod", enginePod, "--for", "delete", "--timeout", "2m")
	return func() {
		engine.Kubectl("scale", "statefulset", "opslog", "--replicas", "1")
		engine.awaitEngine()
	}
}
