package kubeblocks

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A roll is an op that replaces every pod of db, with the update strategy that its Cluster is given and the test of its result.
type roll struct {
	spec, strategy string
	check          func(*harness.Env)
}

var rolls = map[string]roll{
	"vscale": {vscale, "null", func(e *harness.Env) { e.Must(sandbox.CheckResources(e.Pods(db), "200m", "1Gi")) }},
	"restart": {restart, `{"rollingUpdate":{"maxUnavailable":1}}`, func(e *harness.Env) {
		for _, pod := range e.Pods(db) {
			equal(e.T, pod.Name+" was restarted", pod.Annotations[apis.AnnotationRestart] != "", true)
		}
	}},
	"upgrade": {"type: Upgrade, upgrade: {components: [{componentName: db, serviceVersion: 1.1.0}]}", `{"type":"RollingUpdate"}`,
		func(e *harness.Env) {
			for _, pod := range e.Pods(db) {
				equal(e.T, "the image of "+pod.Name, path.Base(pod.Status.ContainerStatuses[0].Image), "demo:1.1.0")
			}
		}},
}

func withStrategy(strategy string) string {
	return strings.Replace(plain, "replicas: 3,", "replicas: 3, instanceUpdateStrategy: "+strategy+",", 1)
}

// strategyOf returns db's instanceUpdateStrategy as JSON, and whether the Cluster has the marker of a hold.
func strategyOf(e *harness.Env) (strategy string, marked bool) {
	cluster := e.AwaitObject(record.KindCluster, db.Cluster)
	components, _, _ := unstructured.NestedSlice(cluster.Object, "spec", "componentSpecs")
	_, marked = cluster.GetAnnotations()[record.HeldPrefix+db.Component]
	return string(draft.JSON(components[0].(map[string]any)["instanceUpdateStrategy"])), marked
}

func hasOwnStrategy(e *harness.Env, own string) error {
	if strategy, marked := strategyOf(e); strategy != own || marked {
		return fmt.Errorf("the strategy is %s and not %s, or the marker is left (%t)", strategy, own, marked)
	}
	return nil
}

// taken names the pods that were deleted, or given another image, since a mark.
func taken(e *harness.Env, mark int) []string {
	return e.Journal(mark).Kind(node.PodDeleted, node.ImageChanged).Pods()
}

// awaitIdle waits until KubeBlocks has taken in the Cluster's spec and sees that so many pods are up to date, with all three serving.
// The pass that writes that status is one in which it would have taken the next pod.
func awaitIdle(e *harness.Env, updated int) {
	e.T.Helper()
	e.Eventually("KubeBlocks to have nothing to do", func() error {
		const fields = `{.metadata.generation} {.metadata.annotations.kubeblocks\.io/generation}`
		component := strings.Fields(e.Kubectl("get", "component", "shop-db", "-o", "jsonpath="+fields))
		set := strings.Fields(e.Kubectl("get", "its", "shop-db", "-o",
			"jsonpath="+fields+" {.status.observedGeneration} {.status.availableReplicas} 0{.status.updatedReplicas}"))
		want := []string{set[0], component[0], set[0], "3", strings.Replace(fmt.Sprint("0", updated), "00", "0", 1)}
		if component[1] != fmt.Sprint(e.Cluster(db).Generation) || !slices.Equal(set, want) {
			return fmt.Errorf("the Component has %v, and the InstanceSet %v and not %v", component, set, want)
		}
		if slices.ContainsFunc(e.Pods(db), func(pod corev1.Pod) bool { return pod.Labels[apis.LabelRole] == "" }) {
			return errors.New("a pod has no role")
		}
		return nil
	})
}

// TestWhatStopsKubeBlocksRoll pins what a held roll relies on. No engine runs.
func TestWhatStopsKubeBlocksRoll(t *testing.T) {
	k := install(t, sandbox.Options{})
	grow := func(e *harness.Env, strategy string) (mark int) {
		create(e, withStrategy(strategy))
		mark = e.Node.Mark()
		e.Kubectl("patch", "cluster", db.Cluster, "--type=json", "-p", `[{"op": "add", "path": "/spec/componentSpecs/0/resources",
			"value": {"requests": {"cpu": "200m", "memory": "1Gi"}, "limits": {"cpu": "200m", "memory": "1Gi"}}}]`)
		return mark
	}
	together(k.Env, "strategy", map[string]func(*harness.Env){
		"OnDelete leaves the pods": func(e *harness.Env) {
			mark := grow(e, "{type: OnDelete}")
			awaitIdle(e, 0)
			e.Kubectl("delete", "pod", db.Pod(2))
			awaitIdle(e, 1)
			equal(e.T, "pods taken", taken(e, mark), []string{db.Pod(2)})
			e.Must(sandbox.CheckResources(e.Pods(db)[2:], "200m", "1Gi"))
			e.Must(sandbox.CheckResources(e.Pods(db)[:2], "100m", "512Mi"))
		},
		"replicas is a partition only in 1.1": func(e *harness.Env) {
			mark := grow(e, "{rollingUpdate: {replicas: 1}}")
			updated := 3
			if is11(k.kb) {
				updated = 1
			}
			awaitIdle(e, updated)
			equal(e.T, "pods taken", len(taken(e, mark)), updated)
		},
	})
}

// A heldOp is a roll under way in operate mode.
type heldOp struct {
	*harness.Env
	roll
	mark   int
	leader string
}

func prepare(e *harness.Env, r roll) *heldOp {
	create(e, withStrategy(r.strategy))
	return &heldOp{e, r, e.Node.Mark(), e.Leader(db)}
}

// submit creates the op, which is called roll. Annotations is the inside of a YAML flow map.
func (h *heldOp) submit(annotations string) {
	h.Put(fmt.Sprintf("{apiVersion: %s, kind: OpsRequest, metadata: {name: roll, annotations: {%s}}, spec: {clusterName: %s, %s}}",
		opsv1.GroupVersion, annotations, db.Cluster, h.spec))
}

// standsAt checks that the op waits for a reason, and that nobody takes a pod beyond the first few.
func (h *heldOp) standsAt(reason string, pods int) {
	h.T.Helper()
	awaitProgress(h.Env, "roll", fmt.Sprint(pods, "/3"))
	h.AwaitWait("roll", reason, "")
	awaitIdle(h.Env, pods)
	if taken := taken(h.Env, h.mark); len(taken) != pods || slices.Contains(taken, h.leader) {
		h.T.Fatalf("under %s, %v were taken; %s leads", reason, taken, h.leader)
	}
}

// ends checks that each pod was replaced once, the leader last and after a switchover, and that the strategy is back.
func (h *heldOp) ends() {
	h.T.Helper()
	h.AwaitSucceed("roll", "3/3")
	h.Must(hasOwnStrategy(h.Env, h.strategy))
	equal(h.T, "the Cluster's phase", string(h.Cluster(db).Status.Phase), "Running")
	awaitIdle(h.Env, 3)
	h.Must(sandbox.CheckRoll(h.Journal(h.mark), db.Pods(3), h.leader))
	equal(h.T, "pods taken", slices.Sorted(slices.Values(taken(h.Env, h.mark))), db.Pods(3))
	h.check(h.Env)
}

// atFirstMember submits the op, and does something while its first new pod is kept from being Ready.
func (h *heldOp) atFirstMember(do func()) {
	r := holdRoll(h.Env)
	h.submit("")
	h.Eventually("the first member to be taken", func() error {
		if len(taken(h.Env, h.mark)) == 0 {
			return errors.New("none is")
		}
		return nil
	})
	do()
	for _, cure := range r.cures {
		cure()
	}
}

func TestControlsHoldARoll(t *testing.T) {
	k := install(t, sandbox.Options{})
	k.restartManager(false)
	k.StartWebhook("--mode", "operate", "--kubeconfig", k.Account("operate"))
	bob, err := k.AddUser("bob", "system:masters")
	k.Must(err)
	controls := map[string]func(*heldOp){
		"pause": func(h *heldOp) {
			h.atFirstMember(func() { h.Opslog("pause", "roll") })
			h.standsAt("Paused", 1)
			h.Opslog("resume", "roll")
		},
		"window": func(h *heldOp) {
			h.Opslog("cluster", "controls", db.Cluster, "--window", "00:00-24:00 UTC")
			h.atFirstMember(func() {
				h.Opslog("cluster", "controls", db.Cluster, "--window", time.Now().UTC().AddDate(0, 0, 3).Format("Mon")+" 02:00-03:00 UTC")
				h.AwaitWait("roll", "NotReady", "")
			})
			h.standsAt("OutsideWindow", 1)
			h.Opslog("cluster", "controls", db.Cluster, "--window", "00:00-24:00 UTC")
		},
		"soak": func(h *heldOp) {
			h.atFirstMember(func() { h.Opslog("cluster", "controls", db.Cluster, "--soak", "1h") })
			h.standsAt("Soaking", 1)
			h.Opslog("cluster", "controls", db.Cluster, "--soak", "1s")
		},
		"before-leader": func(h *heldOp) {
			h.submit("opslog.io/require-approval: before-leader")
			h.standsAt("AwaitingApproval", 2)
			equal(h.T, "the leader", h.Leader(db), h.leader)
			if r := h.TryOpslog("approve", "roll", "--auto-approve", "--kubeconfig", bob.Kubeconfig, "-n", h.Namespace); r.Status != 0 {
				h.T.Fatal(r.Output())
			}
		},
	}
	tests := map[string]func(*harness.Env){}
	for control, hold := range controls {
		for name, r := range rolls {
			tests[control+"/"+name] = func(e *harness.Env) {
				h := prepare(e, r)
				hold(h)
				h.ends()
			}
		}
	}
	tests["failed member"] = stopsAtAFailedMember
	together(k.Env, "held", tests)
	k.Replay("-A")
}

// stopsAtAFailedMember has no control. KubeBlocks would go on as soon as the member is Ready again.
func stopsAtAFailedMember(e *harness.Env) {
	h := prepare(e, rolls["vscale"])
	h.atFirstMember(func() { h.Opslog("pause", "roll") })
	h.standsAt("Paused", 1)
	e.T.Log(e.TryOpslog("why", "-n", e.Namespace).Output())
	first := taken(e, h.mark)[0]
	cure := e.Fault(node.Fault{Kind: node.CrashLoop, Name: first})
	e.AwaitWait("roll", "UpdateFailed", "Pod/"+first)
	e.Opslog("resume", "roll")
	cure()
	awaitIdle(e, 1)
	e.AwaitWait("roll", "UpdateFailed", "Pod/"+first)

	e.Opslog("undo", "roll", "--name", "back", "--auto-approve", "--wait")
	equal(e.T, "pods taken", taken(e, h.mark), []string{first, first})
	e.Must(sandbox.CheckResources(e.Pods(db), "100m", "512Mi"))
	e.Must(hasOwnStrategy(e, h.strategy))
	trail := e.Opslog("audit")
	if e.T.Log(trail); !strings.Contains(trail, "OnDelete (opslog holds the roll)") {
		e.T.Error("the audit trail does not say whose OnDelete it was")
	}
}

func TestHeldRollsChangeHands(t *testing.T) {
	k := install(t, sandbox.Options{})
	all := map[string]*heldOp{}
	for _, name := range slices.Sorted(maps.Keys(rolls)) {
		all[name] = prepare(k.Sub(t), rolls[name])
	}
	caught, yielded, uninstalled := all["vscale"], all["restart"], all["upgrade"]
	takenOnce := func(h *heldOp) {
		h.AwaitSucceed("roll", "3/3")
		h.Must(hasOwnStrategy(h.Env, h.strategy))
		equal(t, "pods taken", slices.Sorted(slices.Values(taken(h.Env, h.mark))), db.Pods(3))
		h.check(h.Env)
	}

	t.Log("a pause catches a roll that KubeBlocks began")
	caught.atFirstMember(func() {
		k.restartManager(false)
		k.StartEngineIn("operate")
		caught.Opslog("pause", "roll")
		awaitHeld(caught.Env)
	})
	caught.standsAt("Paused", 1)
	caught.Opslog("resume", "roll")
	caught.ends()

	t.Log("a restart of the engine lets nothing go, and an uninstall does")
	uninstalled.atFirstMember(func() { uninstalled.Opslog("pause", "roll") })
	k.StopEngine()
	k.StartEngineIn("operate")
	uninstalled.standsAt("Paused", 1)
	k.StopEngine()
	if out := uninstall(k.Env); !strings.Contains(out, uninstalled.Namespace+"/shop has its own update strategy back") {
		t.Errorf("uninstall says:\n%s", out)
	}
	uninstalled.Must(hasOwnStrategy(uninstalled.Env, uninstalled.strategy))
	k.restartManager(true)
	takenOnce(uninstalled)

	t.Log("an engine that yields lets go")
	k.restartManager(false)
	k.StartEngineIn("operate")
	yielded.atFirstMember(func() { yielded.Opslog("pause", "roll") })
	yielded.standsAt("Paused", 1)
	k.restartManager(true)
	k.Put(`{apiVersion: v1, kind: Pod, metadata: {name: manager, labels: {app.kubernetes.io/name: kubeblocks}},
		spec: {containers: [{name: manager, image: kubeblocks}]}}`)
	takenOnce(yielded)
	k.Replay("-A")
}

// awaitHeld waits until the InstanceSet has OnDelete.
func awaitHeld(e *harness.Env) {
	e.T.Helper()
	e.Eventually("the roll to be held", func() error {
		if strategy := e.Kubectl("get", "its", "shop-db", "-o", "jsonpath={.spec.instanceUpdateStrategy.type}"); strategy != "OnDelete" {
			return fmt.Errorf("the InstanceSet has the strategy %q", strategy)
		}
		return nil
	})
}

func uninstall(e *harness.Env) string {
	e.T.Helper()
	r := e.TryOpslog("uninstall", "--mode", "operate")
	if r.Status != 0 {
		e.T.Fatal(r.Output())
	}
	return r.Stdout
}
