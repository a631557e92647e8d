package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

var plain = harness.Database{Cluster: "c", Component: "db"}

// plainManifests hold a database that fits Pod Security restricted, and has a sidecar and an init container with no resources.
const plainManifests = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: NAMESPACE}
spec:
  serviceVersion: 1.0.0
  runtime:
    securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
    initContainers:
      - {name: prepare, image: "busybox:1", securityContext: &own {runAsUser: 998, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
    containers:
      - {name: db, image: "images.example/team/db:1", securityContext: *own}
  lifecycleActions:
    memberLeave: {exec: {image: team/tools, command: [leave]}}
---
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: c}
spec:
  terminationPolicy: Delete
  componentSpecs: [{name: db, componentDef: NAMESPACE, replicas: 2, podUpdatePolicy: PreferInPlace, resources: RESOURCES}]
`

func createPlain(e *harness.Env, resources string) {
	e.T.Helper()
	e.Put(strings.NewReplacer("NAMESPACE", e.Namespace, "RESOURCES", resources).Replace(plainManifests))
	e.AwaitRunning(plain)
}

func containerOf(pod corev1.Pod, name string) corev1.Container {
	all := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	return all[slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == name })]
}

func sizeOf(c corev1.Container) string {
	r := c.Resources
	return fmt.Sprintf("%s-%s %s-%s", r.Requests.Cpu(), r.Limits.Cpu(), r.Requests.Memory(), r.Limits.Memory())
}

// setQuota also plays the quota controller, without whose status the API server enforces nothing.
func setQuota(e *harness.Env) {
	const amounts = `{requests.cpu: "%[1]d", limits.cpu: "%[1]d", requests.memory: %[1]dGi, limits.memory: %[1]dGi}`
	e.Put("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: " + fmt.Sprintf(amounts, 16) + "}}")
	e.SetStatus("quota", "ResourceQuota", "q", "{hard: "+fmt.Sprintf(amounts, 16)+", used: "+fmt.Sprintf(amounts, 0)+"}")
}

func setLimitRange(e *harness.Env, limits string) {
	e.Put("{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [" + limits + "]}}")
}

func TestPodsRunInARestrictedNamespace(t *testing.T) {
	t.Parallel()
	const none = "0-0 0-0"
	for name, c := range map[string]struct {
		limits, sidecar string
		quota           bool
	}{
		"quota":    {quota: true, sidecar: none},
		"defaults": {limits: "{type: Container, default: {cpu: 50m, memory: 64Mi}}", sidecar: none},
		"maximum":  {limits: "{type: Container, max: {cpu: 4, memory: 4Gi}}", sidecar: "10m-500m 32Mi-512Mi"},
		"minimum":  {limits: "{type: Container, min: {cpu: 50m, memory: 64Mi}}", sidecar: "50m-500m 64Mi-512Mi"},
		"ratio":    {limits: "{type: Container, maxLimitRequestRatio: {cpu: 1, memory: 2}}", sidecar: "500m-500m 256Mi-512Mi"},
		"all": {quota: true, sidecar: "125m-500m 192Mi-768Mi", limits: "{type: Container, min: {cpu: 50m, memory: 64Mi}, " +
			"max: {cpu: 64, memory: 64Gi}, default: {memory: 768Mi}, maxLimitRequestRatio: {cpu: 4, memory: 4}}"},
		"full pod":    {sidecar: "0-0 32Mi-512Mi", limits: "{type: Container, max: {cpu: 4, memory: 4Gi}}, {type: Pod, max: {cpu: 1}}"},
		"pod maximum": {sidecar: "50m-200m 0-0", limits: "{type: Container, min: {cpu: 50m}}, {type: Pod, max: {cpu: 1200m}}"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.Parallel(t)
			e.Kubectl("label", "namespace", e.Namespace, "pod-security.kubernetes.io/enforce=restricted")
			if c.quota {
				setQuota(e)
			}
			if c.limits != "" {
				setLimitRange(e, c.limits)
			}
			createPlain(e, "{limits: {cpu: 1, memory: 1Gi}}")
			before := e.PodUIDs(plain)

			const vscale = "type: VerticalScaling, verticalScaling: [{componentName: db, limits: {cpu: 1, memory: 2Gi}}]"
			e.AwaitSucceed(e.Request("grow", plain.Cluster, vscale), "2/2")
			equal(t, "the pods after a resize in place", e.PodUIDs(plain), before)
			pod := e.Pods(plain)[0]
			equal(t, "the database", sizeOf(containerOf(pod, "db")), "1-1 2Gi-2Gi")
			equal(t, "the sidecar", sizeOf(containerOf(pod, "kbagent")), c.sidecar)
		})
	}
}

func TestDefaultsAndANativeSidecarRollNoPod(t *testing.T) {
	e := harness.Serial(t)
	inject(e, `[{"op": "add", "path": "/spec/containers/0", "value": {"name": "mesh", "image": "mesh:1"}},
		{"op": "add", "path": "/spec/initContainers/0", "value": {"name": "native", "image": "mesh:1", "restartPolicy": "Always"}},
		{"op": "add", "path": "/spec/initContainers/0", "value": {"name": "routes", "image": "mesh:1"}},
		{"op": "add", "path": "/spec/volumes/0", "value": {"name": "mesh", "emptyDir": {}}},
		{"op": "add", "path": "/metadata/annotations/mesh", "value": "injected"}]`)
	setLimitRange(e, "{type: Container, default: {cpu: 300m, memory: 64Mi}}")
	createPlain(e, "{limits: {memory: 1Gi}}")
	before := e.PodUIDs(plain)

	e.AwaitSucceed(e.Request("grow", plain.Cluster, "type: VerticalScaling, verticalScaling: [{componentName: db, limits: {memory: 2Gi}}]"), "2/2")
	e.Settle()
	setLimitRange(e, "{type: Container, min: {cpu: 100m}, default: {cpu: 400m, memory: 128Mi}}")
	e.Settle()
	equal(t, "the pods", e.PodUIDs(plain), before)
	for _, pod := range e.Pods(plain) {
		sizes := []string{sizeOf(containerOf(pod, "db")), sizeOf(containerOf(pod, "mesh")), sizeOf(containerOf(pod, "native"))}
		equal(t, "the database and the proxies", sizes, []string{"300m-300m 2Gi-2Gi", "300m-300m 64Mi-64Mi", "300m-300m 64Mi-64Mi"})
	}
}

// failAgentPull gives a pod the status that a kubelet gives it when it lacks the agent's image. The simulated node has let go of it.
func failAgentPull(e *harness.Env, name string) {
	var pod corev1.Pod
	e.Eventually(name, func() error { return e.Get(name, &pod) })
	patch := `{"status": {"phase": "Pending", "conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": null,
		"initContainerStatuses": [{"name": "init-kbagent", "state": {"waiting": {"reason": "ErrImageNeverPull"}}}]}}`
	e.Must(e.Client.Status().Patch(e.T.Context(), &pod, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func TestCorrectedSettingsReplaceOnlyStuckPods(t *testing.T) {
	t.Parallel()
	healthy, stuck := plain.Pod(0), plain.Pod(1)
	lacksImage := func(pod *corev1.Pod) bool {
		return pod.Name == stuck && pod.DeletionTimestamp == nil && containerOf(*pod, "init-kbagent").ImagePullPolicy == corev1.PullNever
	}
	e := harness.Private(t, sandbox.Options{Audit: true, CRDs: true, Node: node.Options{Elsewhere: lacksImage}})
	e.Put("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: own}, {name: b}]}")
	e.StartEngineIn("standalone")
	e.Put(strings.NewReplacer("NAMESPACE", e.Namespace, "RESOURCES", "{}").Replace(plainManifests))
	failAgentPull(e, stuck)
	awaitWhy(e, plain, "the engine has no --agent-image")
	before := e.PodUIDs(plain)

	e.StopEngine()
	agent := []string{"--agent-image", "own.example/opslog:1", "--agent-pull-policy", "Always"}
	e.StartEngineIn("standalone", agent...)
	installer := containerOf(e.AwaitReplaced(stuck, before[stuck]), "init-kbagent")
	e.AwaitRunning(plain)
	equal(t, "the agent", fmt.Sprint(installer.Image, " ", installer.ImagePullPolicy), "own.example/opslog:1 Always")

	t.Log("another agent is no cure for the database's own trouble")
	crashing := e.PodUIDs(plain)[stuck]
	e.Fault(node.Fault{Kind: node.CrashLoop, Name: stuck, OnlyUID: crashing})
	awaitWhy(e, plain, "CrashLoop")
	e.StopEngine()
	e.StartEngineIn("standalone", "--agent-image", "own.example/opslog:2")
	e.Settle()
	equal(t, "the crashing pod", e.PodUIDs(plain)[stuck], crashing)

	e.StopEngine()
	e.StartEngineIn("standalone", append(agent, "--registry", "mirror.example/all", "--pull-secrets", "a,b", "--assigned-uids")...)
	pod := e.AwaitReplaced(stuck, crashing)
	e.AwaitRunning(plain)
	var images []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		images = append(images, c.Image)
		equal(t, "the user of "+c.Name, c.SecurityContext.RunAsUser, nil)
	}
	equal(t, "the images", images, []string{
		"mirror.example/all/library/busybox:1", "own.example/opslog:1", "mirror.example/all/team/db:1", "mirror.example/all/team/tools",
	})
	equal(t, "the pull secrets", pod.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "a"}, {Name: "b"}, {Name: "own"}})
	equal(t, "the pod's identity", *pod.Spec.SecurityContext, corev1.PodSecurityContext{
		RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	})
	e.Settle()
	equal(t, "the pods", e.PodUIDs(plain), map[string]types.UID{healthy: before[healthy], stuck: pod.UID})
	e.Replay("-A")
}

// A kubelet runs the init containers again, over the same emptyDir, when it makes a pod's sandbox anew.
func TestTheAgentInstallsAgainAsAnyUser(t *testing.T) {
	t.Parallel()
	program, err := os.ReadFile(harness.Built(t, "opslog-agent"))
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	root, err := os.MkdirTemp("", "opslog-agent-")
	check(err)
	t.Cleanup(func() { check(os.RemoveAll(root)) })
	image, volume := filepath.Join(root, "opslog-agent"), filepath.Join(root, "volume")
	// A fork while the program is open for writing would make running it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	err = os.WriteFile(image, program, 0o755)
	syscall.ForkLock.RUnlock()
	check(err)
	check(os.Mkdir(volume, 0o777))
	check(os.Chmod(volume, 0o777))
	check(os.Chmod(root, 0o755))

	// The second copy replaces a program that is running, and another user's file.
	installed := filepath.Join(volume, "opslog-agent")
	for i, from := range []string{image, installed} {
		cmd := exec.CommandContext(t.Context(), from, "install", volume)
		cmd.Env = []string{"TMPDIR=" + filepath.Join(root, "absent")}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(60001 + i)}}
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("install %d: %v: %s", i+1, err, out)
		}
	}
	copied, err := os.ReadFile(installed)
	check(err)
	equal(t, "the copy is whole", slices.Equal(copied, program), true)
}
