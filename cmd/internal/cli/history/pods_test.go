package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

// These make the documents that follow healthy.yaml. Each is about the pod meta-etcd-2.

const etcdContainer = `containers: [{name: etcd, image: "etcd:3.5", resources: {requests: {cpu: 200m}, limits: {cpu: 200m}}}]`

func documents(all ...string) string { return strings.Join(all, "\n---\n") }

const podGone = `{kind: Pod, metadata: {name: meta-etcd-2}, gone: true}`

func newPod(spec, status string) string {
	return documents(podGone, fmt.Sprintf(`{kind: Pod, metadata: {name: meta-etcd-2}, spec: {%s}, status: {%s}}`, spec, status))
}

func refusedByScheduler(spec, message string) string {
	condition := `{type: PodScheduled, status: "False", reason: Unschedulable, lastTransitionTime: NOW, message: %q}`
	message = "0/3 nodes are available: " + message + ". preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."
	return newPod(etcdContainer+", "+spec, "phase: Pending, conditions: ["+fmt.Sprintf(condition, message)+"]")
}

func unreadyPod(containers, phase, status string) string {
	return newPod("nodeName: node-c, "+containers,
		"phase: "+phase+`, conditions: [{type: Ready, status: "False", lastTransitionTime: NOW}], containerStatuses: [{name: etcd, `+status+"}]")
}

func creatingPod() string {
	return unreadyPod(etcdContainer, "Pending", "state: {waiting: {reason: ContainerCreating}}")
}

func crashingPod(containers, exit string) string {
	return unreadyPod(containers, "Running",
		"restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {startedAt: NOW, finishedAt: NOW, "+exit+"}}")
}

func warningOn(kind, name, reason, message string) string {
	return fmt.Sprintf(`{kind: Event, metadata: {name: e%x}, involvedObject: {kind: %s, name: %s}, reason: %s, message: %q}`,
		message[:12], kind, name, reason, message)
}

func podWarning(reason, message string) string {
	return warningOn("Pod", "meta-etcd-2", reason, message)
}

func refusal(message string) string {
	return documents(podGone, warningOn("InstanceSet", "meta-etcd", "FailedReconcile", message))
}

func node(name, fields string) string {
	return fmt.Sprintf(`{kind: Node, metadata: {name: %s, namespace: null}, %s}`, name, fields)
}

func volumeAt(key, value string) string {
	return documents(`{kind: PersistentVolumeClaim, metadata: {name: data-meta-etcd-2}, spec: {volumeName: pv}}`,
		fmt.Sprintf(`{kind: PersistentVolume, metadata: {name: pv, namespace: null}, spec: {nodeAffinity: {required: {nodeSelectorTerms: `+
			`[{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}}`, key, value))
}

func withMemory(amount string) (cluster, containers string) {
	resources := "resources: {limits: {cpu: 200m, memory: " + amount + "}}"
	return `{kind: Cluster, metadata: {name: meta}, spec: {componentSpecs: [{name: etcd, componentDef: etcd, replicas: 3, ` + resources + `}]}}`,
		`containers: [{name: etcd, image: "etcd:3.5", ` + resources + `}]`
}

const (
	thePod    = "Pod/meta-etcd-2"
	theClaim  = "PersistentVolumeClaim/data-meta-etcd-2"
	claimGone = `{kind: PersistentVolumeClaim, metadata: {name: data-meta-etcd-2}, gone: true}`
	// otherClaim shows that the file has claims.
	otherClaim = `{kind: PersistentVolumeClaim, metadata: {name: data-meta-etcd-1}, status: {phase: Bound}}`
	cordoned   = `spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}`
	tainted    = `spec: {taints: [{key: gpu, value: "yes", effect: NoSchedule}]}`
	forbidden  = `pods "meta-etcd-2" is forbidden: `
	// unrelated only moves the latest time in a dump.
	unrelated = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: unrelated, namespace: null}}`
)

type podCase struct {
	given string
	// first is the root cause's reason, object and root. Its words have each of says, and none that begins with "!".
	first string
	says  []string
}

func schedulingCases() map[string]podCase {
	const elsewhere, antiAffinity = "2 node(s) didn't match PersistentVolume's node affinity", "node(s) didn't match pod anti-affinity rules"
	return map[string]podCase{
		"a cordon": {documents(node("node-c", cordoned), refusedByScheduler("", "1 node(s) were unschedulable, 2 "+antiAffinity)),
			"Unschedulable Node/node-c", []string{"kubectl uncordon node-c", "!cancel"}},
		"a cordon, with no Node known": {refusedByScheduler("", "3 node(s) were unschedulable"),
			"Unschedulable " + thePod, []string{"uncordon a node", "!cancel", "!Preemption"}},
		"too little cpu beside a cordon": {documents(node("old", cordoned), refusedByScheduler("", "1 node(s) were unschedulable, 2 Insufficient cpu")),
			"Unschedulable " + thePod, []string{"enough free cpu", "less than cpu: 200m", "uncordon"}},
		"a taint": {documents(node("node-c", tainted), refusedByScheduler("", "1 node(s) had untolerated taint(s)")),
			"Unschedulable Node/node-c", []string{"kubectl taint node node-c gpu:NoSchedule-", "toleration"}},
		"an anti-affinity beside a pool with a taint": {
			documents(node("gpu", tainted), refusedByScheduler("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
				"[{topologyKey: rack}]}}", "1 node(s) had untolerated taint {gpu: yes}, 2 "+antiAffinity)),
			"Unschedulable " + thePod, []string{"another rack", "podAntiAffinity", "!cancel"}},
		"a selector beside the control plane": {refusedByScheduler("nodeSelector: {disk: ssd}",
			"1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }, 2 node(s) didn't match Pod's node affinity/selector"),
			"Unschedulable " + thePod, []string{"disk=ssd", "!toleration", "!cancel"}},
		"a volume in a zone": {documents(volumeAt("topology.ebs.csi.aws.com/zone", "east"), refusedByScheduler("", elsewhere)),
			"Unschedulable " + theClaim, []string{"add a node in zone east", "!cancel"}},
		"a volume on a cordoned node": {
			documents(volumeAt("kubernetes.io/hostname", "node-c"), node("node-b", cordoned), node("node-c", cordoned),
				refusedByScheduler("", "2 node(s) were unschedulable, "+elsewhere)),
			"Unschedulable Node/node-c", []string{"uncordon"}},
		"a gate": {newPod(etcdContainer+", schedulingGates: [{name: example.com/queue}]",
			`phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: SchedulingGated}]`),
			"Unschedulable " + thePod, []string{"gate: example.com/queue", "!add a node"}},
		"no scheduler": {newPod(etcdContainer, "phase: Pending"),
			"NotReady " + thePod + " Scheduler/default-scheduler", []string{"check that the scheduler runs"}},
		"no volume to bind": {
			documents(`{kind: PersistentVolumeClaim, metadata: {name: data-meta-etcd-2}, spec: {storageClassName: local}, status: {phase: Pending}}`,
				refusedByScheduler("", "3 node(s) didn't find available persistent volumes to bind")),
			"Unschedulable " + theClaim, []string{"of the class local"}},
	}
}

func nodeCases() map[string]podCase {
	down := func(status, message string) string {
		return node("node-c", fmt.Sprintf(`status: {conditions: [{type: Ready, status: %q, lastTransitionTime: NOW, message: %q}]}`, status, message))
	}
	const unready = `{kind: Pod, metadata: {name: meta-etcd-2}, status: {conditions: [{type: Ready, status: "False", lastTransitionTime: NOW}]}}`
	return map[string]podCase{
		"a lost node": {documents(down("Unknown", "Kubelet stopped posting node status."), unready),
			"NodeDown Node/node-c", []string{"stopped reporting", "surely powered off", "kubectl describe node node-c"}},
		"a lost node that is not known": {documents(unready, podWarning("NodeNotReady", "Node is not ready")), "NodeDown Node/node-c", nil},
		"a stopped runtime": {documents(down("False", "container runtime is down"), unready),
			"NodeDown Node/node-c", []string{"start or mend the container runtime"}},
		"a pod that no node starts": {
			newPod("nodeName: node-c, "+etcdContainer, `phase: Pending, conditions: [{type: PodScheduled, status: "True", lastTransitionTime: NOW}]`),
			"NotReady " + thePod + " Node/node-c", []string{"has not begun to start it"}},
		"an eviction": {newPod("nodeName: node-c, "+etcdContainer, `phase: Failed, reason: Evicted, message: "The node was low on resource: memory."`),
			"CrashLoop " + thePod, []string{"low on resource: memory", "kubectl delete pod -n prod meta-etcd-2"}},
	}
}

func containerCases() map[string]podCase {
	small, smallContainers := withMemory("1Gi")
	_, largeContainers := withMemory("4Gi")
	return map[string]podCase{
		"a liveness probe": {documents(crashingPod(etcdContainer, "exitCode: 143, reason: Error"),
			podWarning("Unhealthy", "Liveness probe failed: dial tcp 192.0.2.1:81: connect: connection refused"),
			podWarning("Unhealthy", "Readiness probe failed: not yet")),
			"CrashLoop " + thePod, []string{"Liveness probe failed: dial tcp 192.0.2.1:81", "correct that probe", "!cancel"}},
		"a crash during a startup probe": {documents(crashingPod(etcdContainer, "exitCode: 1, reason: Error"),
			podWarning("Unhealthy", "Startup probe failed: refused")), "CrashLoop " + thePod, []string{"kubectl logs", "!probe"}},
		"a volume that may not be written": {crashingPod(etcdContainer, `exitCode: 1, reason: Error, message: "mkdir /data/db: permission denied"`),
			"CrashLoop " + thePod, []string{"fsGroup"}},
		"a database that denies its own user": {crashingPod(etcdContainer, `exitCode: 1, reason: Error, message: "permission denied for table t"`),
			"CrashLoop " + thePod, []string{"!fsGroup"}},
		"less memory than the others have": {documents(small, `{kind: Pod, metadata: {name: meta-etcd-0}, spec: {`+largeContainers+`}}`,
			crashingPod(smallContainers, "exitCode: 137, reason: OOMKilled, message: ready to serve")),
			"CrashLoop " + thePod, []string{"limit is 1Gi, lowered from 4Gi", "!kubectl logs", "!ready to serve"}},
		"killed for memory with no limit": {crashingPod(`containers: [{name: etcd, image: "etcd:3.5"}]`,
			"exitCode: 137, reason: OOMKilled, message: ready to serve"), "CrashLoop " + thePod, []string{"its node ran out of memory"}},
		"a registry that wants a login": {unreadyPod("serviceAccountName: db, "+etcdContainer, "Pending",
			`state: {waiting: {reason: ErrImagePull, message: "failed to authorize: 401 Unauthorized"}}`),
			"ImagePull " + thePod + " Image/etcd:3.5", []string{"ServiceAccount db, imagePullSecrets", "!cancel"}},
		"a key that is missing": {unreadyPod(etcdContainer, "Pending",
			`state: {waiting: {reason: CreateContainerConfigError, message: "couldn't find key user in ConfigMap prod/login"}}`),
			"CrashLoop " + thePod + " ConfigMap/login", []string{"has the key user"}},
		"a mounted Secret, and then a timeout": {documents(creatingPod(),
			podWarning("FailedMount", `MountVolume.SetUp failed for volume "tls" : secret "certs" not found`),
			podWarning("FailedMount", "Unable to attach or mount volumes: unmounted volumes=[tls]: timed out waiting for the condition")),
			"VolumePending Secret/certs", []string{"create it"}},
		"a sandbox": {documents(creatingPod(),
			podWarning("FailedCreatePodSandBox", `failed to setup network for sandbox "`+strings.Repeat("ab", 32)+`": no IP left`)),
			"NotReady " + thePod, []string{"no IP left", "network plugin", "!abab"}},
	}
}

func refusalCases() map[string]podCase {
	quota := func(amounts string) string {
		return `{kind: ResourceQuota, metadata: {name: small}, status: {hard: {` + amounts + `}, used: {` + amounts + `}}}`
	}
	const overStorage = `persistentvolumeclaims "data-meta-etcd-2" is forbidden: exceeded quota: small, limited: requests.storage=40Gi`
	return map[string]podCase{
		"a full quota of pods, with no Event": {documents(quota("pods: 2"), podGone),
			"Refused " + thePod + " ResourceQuota/small", []string{"2 of 2 is used", "!cancel"}},
		"a full quota of claims, with no Event": {documents(quota("persistentvolumeclaims: 2"), otherClaim, claimGone, podGone),
			"Refused " + theClaim + " ResourceQuota/small", []string{"the claim does not fit"}},
		"a refused claim": {refusal(overStorage), "Refused " + theClaim + " ResourceQuota/small", []string{"raise ResourceQuota small"}},
		"a refused claim, and its pod": {documents(claimGone, refusedByScheduler("", `persistentvolumeclaim "data-meta-etcd-2" not found`),
			warningOn("InstanceSet", "meta-etcd", "FailedReconcile", overStorage)), "Refused " + theClaim + " ResourceQuota/small", nil},
		"a LimitRange": {refusal(forbidden + "minimum cpu usage per Container is 25m, but request is 0"),
			"Refused " + thePod + " LimitRange/*", []string{"kubectl describe limitrange -n prod", "!quota"}},
		"PodSecurity": {refusal(forbidden + `violates PodSecurity "restricted:latest": runAsNonRoot != true`),
			"Refused " + thePod + " PodSecurity/restricted:latest", []string{"kubectl get namespace prod --show-labels", "!quota"}},
		"a missing ServiceAccount": {refusal(forbidden + `error looking up service account prod/db: serviceaccount "db" not found`),
			"Refused " + thePod + " ServiceAccount/db", []string{"kubectl create serviceaccount -n prod db"}},
	}
}

func TestTheCauseBehindAPod(t *testing.T) {
	for _, cases := range []map[string]podCase{schedulingCases(), nodeCases(), containerCases(), refusalCases()} {
		for name, c := range cases {
			t.Run(name+" under an op", func(t *testing.T) { c.check(t, "healthy", "vscale") })
			t.Run(name+" with no op", func(t *testing.T) { c.check(t, "healthy") })
		}
	}
}

func TestOnlyARefusalThatStillHoldsDatesAMissingPod(t *testing.T) {
	const otherPodChanges = `{kind: Pod, metadata: {name: meta-etcd-1}, status: {conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}}`
	live := warningOn("InstanceSet", "meta-etcd", "ReconcileError", `admission webhook "policy" denied the request: no limits`)
	for name, c := range map[string]struct {
		// then is seen after the first refusal, every five minutes.
		then []string
		age  time.Duration
	}{
		"another pod has changed since": {[]string{otherPodChanges, unrelated}, 0},
		"it is no longer repeated":      {slices.Repeat([]string{unrelated}, 5), 0},
		"another has followed it":       {[]string{otherPodChanges, live, unrelated}, 5 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "healthy")
			s.see(time.Minute, refusal(forbidden+"minimum cpu usage per Container is 25m, but request is 0"))
			for i, objects := range c.then {
				s.see(5*time.Minute, strings.Replace(objects, "unrelated", fmt.Sprint("unrelated-", i), 1))
			}
			items := why(t, s.dump()).Items
			if len(items) != 1 || s.now.Sub(items[0].Waits[0].Since) != c.age {
				t.Errorf("at %s, got %+v", s.now, items)
			}
		})
	}
}

func TestTooLittleMemoryIsLaidToWhatAskedForIt(t *testing.T) {
	cluster, containers := withMemory("512m")
	edit := documents(cluster, unreadyPod(containers, "Pending", "state: {waiting: {reason: ContainerCreating}}"))
	podCase{edit, "SpecMismatch Cluster/meta", []string{"512m,", "512Mi", "kubectl edit cluster -n prod meta"}}.check(t, "healthy")
	const op = `{kind: OpsRequest, metadata: {name: grow}, spec: {verticalScaling: [{componentName: etcd, limits: {cpu: 200m, memory: 512m}}]}}`
	podCase{documents(op, edit), "SpecMismatch OpsRequest/grow", []string{"512m,", "cancel-ops -n prod grow"}}.check(t, "healthy", "vscale")
}

func TestAPendingClaimSaysWhatItAwaits(t *testing.T) {
	pending := func(reason, message string) string {
		return documents(`{kind: PersistentVolumeClaim, metadata: {name: data-meta-etcd-2}, status: {phase: Pending}}`,
			newPod(etcdContainer, "phase: Pending"),
			strings.Replace(warningOn("PersistentVolumeClaim", "data-meta-etcd-2", reason, message), "reason:", "type: Normal, reason:", 1))
	}
	podCase{pending("WaitForFirstConsumer", "waiting for first consumer to be created before binding"),
		"NotReady " + thePod + " Scheduler/default-scheduler", nil}.check(t, "healthy", "vscale")
	podCase{pending("ExternalProvisioning", "Waiting for a volume to be created by the external provisioner 'disks'"),
		"VolumePending " + theClaim, []string{"provisioner 'disks'", "!Warning"}}.check(t, "healthy", "vscale")
}

func (c podCase) check(t *testing.T, files ...string) {
	s := newScene(t, files...)
	s.see(time.Minute, c.given)
	// Only a volume and a sandbox have as long as a slow start may take.
	patience := 3 * time.Minute
	if strings.HasPrefix(c.first, "VolumePending") || strings.Contains(c.given, "SandBox") {
		patience = 11 * time.Minute
	}
	forms := map[string][]byte{"stream": s.stream, "dump": s.dump()}
	// Whoever looks only now, as why does with no engine, has to date the wait by the objects.
	s.see(patience, unrelated)
	// Nothing says since when a pod that is absent has not fitted a quota, unless an op or an Event does.
	if onlyAQuota := strings.HasPrefix(c.first, "Refused") && !strings.Contains(c.given, "kind: Event"); !onlyAQuota || len(files) > 1 {
		forms["late dump"] = s.dump()
	}
	for form, file := range forms {
		items := why(t, file, "--now", explain.Stamp(s.now)).Items
		if len(items) == 0 || len(items[0].Waits) == 0 {
			t.Fatalf("%s: nothing waits", form)
		}
		w := items[0].Waits[0]
		if first := strings.TrimSpace(fmt.Sprint(w.Reason, " ", w.Object, " ", w.Facts["root"])); first != c.first || !w.NeedsPerson {
			t.Fatalf("%s: the cause is %s, and needs a person %t: %+v", form, first, w.NeedsPerson, items[0].Waits)
		}
		words := w.Detail + "; " + w.Next
		for _, text := range c.says {
			if text, barred := strings.CutPrefix(text, "!"); strings.Contains(words, text) == barred {
				t.Errorf("%s: %q is barred %t, in %q", form, text, barred, words)
			}
		}
		if noOp := len(files) == 1; noOp && strings.Contains(words, "opslog ") {
			t.Errorf("%s: there is no op, and it advises %q", form, w.Next)
		}
	}
}
