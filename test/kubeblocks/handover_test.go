package kubeblocks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A heldRoll lets a rolling change of db go on one pod at a time.
type heldRoll struct {
	*harness.Env
	mark  int
	cures map[string]func()
}

func holdRoll(e *harness.Env) *heldRoll {
	r := &heldRoll{e, e.Node.Mark(), map[string]func(){}}
	for pod, uid := range e.PodUIDs(db) {
		r.cures[pod] = e.Fault(node.Fault{Kind: node.NeverReady, Name: pod, ExceptUID: uid})
	}
	return r
}

// reach lets the pods before it through, and waits until the nth has been replaced.
func (r *heldRoll) reach(n int) {
	r.T.Helper()
	r.Eventually(fmt.Sprint("the replacement of pod ", n), func() error {
		created := r.Journal(r.mark).Kind(node.PodCreated).Pods()
		for _, pod := range created[:min(len(created), n-1)] {
			if cure := r.cures[pod]; cure != nil {
				cure()
				delete(r.cures, pod)
			}
		}
		if len(created) < n {
			return fmt.Errorf("only %v were made", created)
		}
		return nil
	})
}

func (r *heldRoll) finish(op string) {
	r.T.Helper()
	for _, cure := range r.cures {
		cure()
	}
	r.AwaitSucceed(op, "3/3")
	deleted := r.Journal(r.mark).Kind(node.PodDeleted).Pods()
	r.T.Logf("%s replaced %v", op, deleted)
	equal(r.T, "pods replaced", slices.Sorted(slices.Values(deleted)), db.Pods(3))
	r.Must(sandbox.CheckResources(r.Pods(db)[:3], "200m", "1Gi"))
}

func awaitProgress(e *harness.Env, op, progress string) {
	e.T.Helper()
	e.Eventually(op+" to be at "+progress, func() error {
		if status := e.Op(op).Status; status.Progress != progress {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
}

func TestHandOverAndBack(t *testing.T) {
	k := install(t, sandbox.Options{})
	// KubeBlocks starts the op of there, and opslog those of back and scaled. KubeBlocks ends them all.
	there, back, scaled, done := k.Sub(t), k.Sub(t), k.Sub(t), k.Sub(t)
	for _, e := range []*harness.Env{there, back, scaled, done} {
		create(e, plain)
	}
	k.StartEngineIn("observe")
	rollThere, rollBack := holdRoll(there), holdRoll(back)
	there.Request("grow", db.Cluster, vscale)
	rollThere.reach(1)
	there.AwaitOp(there.Request("add", db.Cluster, scaleOut+", preConditionDeadlineSeconds: 600"), opsv1.OpsPending)
	cure := done.Fault(node.Fault{Kind: node.NeverReady, Name: db.Pod(3)})
	done.AwaitOp(done.Request("add", db.Cluster, scaleOut), opsv1.OpsRunning)

	t.Log("to opslog")
	k.restartManager(false)
	k.StopEngine()
	k.StartEngineIn("operate")
	rollThere.reach(2)
	awaitProgress(there, "grow", "1/3")
	back.Request("grow", db.Cluster, vscale)
	rollBack.reach(2)
	cureScaled := scaled.Fault(node.Fault{Kind: node.NeverReady, Name: db.Pod(3)})
	scaled.AwaitOp(scaled.Request("add", db.Cluster, scaleOut), opsv1.OpsRunning)
	scaled.AwaitOp(scaled.Request("add-more", db.Cluster, scaleOut+", preConditionDeadlineSeconds: 600"), opsv1.OpsPending)
	cure()
	done.AwaitSucceed("add", "1/1")
	done.Kubectl("delete", "opsrequest", "add") // It has KubeBlocks' finalizer.
	awaitRest(done)
	done.AwaitSucceed(done.Request("add-more", db.Cluster, scaleOut), "1/1")
	k.Replay("-A")

	t.Log("and back, with no warning")
	k.KillEngine()
	uninstall(k.Env) // A dead engine cannot let go of the rolls that it held.
	k.restartManager(true)
	cureScaled()
	rollThere.finish("grow")
	rollBack.finish("grow")
	there.AwaitSucceed("add", "1/1")
	scaled.AwaitSucceed("add", "1/1")
	scaled.AwaitSucceed("add-more", "1/1")
	// Anything that KubeBlocks ran again would come before this.
	awaitRest(done)
	done.AwaitOp(done.Request("last", db.Cluster, scaleOut), opsv1.OpsSucceed)
	for e, replicas := range map[*harness.Env]int32{there: 4, back: 3, scaled: 5, done: 6} {
		awaitRest(e)
		equal(t, e.Namespace+" replicas", e.Spec(db).Replicas, replicas)
		e.Eventually("an empty queue", func() error {
			if queue := e.Cluster(db).Annotations[apis.AnnotationOpsQueue]; queue != "" {
				return fmt.Errorf("it is %s", queue)
			}
			return nil
		})
	}
	equal(t, "pods deleted in all", len(there.Journal(0).Kind(node.PodDeleted))+len(back.Journal(0).Kind(node.PodDeleted)), 6)
}

func TestOperateYieldsToTheStockController(t *testing.T) {
	k := install(t, sandbox.Options{Audit: true})
	create(k.Env, plain)
	crds := func() string { return k.Kubectl("get", "crds", "-o", "jsonpath={.items[*].metadata.generation}") }
	before := crds()
	for _, mode := range []string{"operate", "standalone"} {
		r := k.TryOpslog("run", "--mode", mode, "--install-crds", "--data", t.TempDir(), "--listen", "127.0.0.1:0")
		if r.Status != 2 || !strings.Contains(r.Stderr, "KubeBlocks") {
			t.Errorf("%s with --install-crds: %+v", mode, r)
		}
	}
	equal(t, "the CRDs' generations", crds(), before)

	k.StartEngineIn("operate")
	k.AwaitSucceed(k.Request("add", db.Cluster, scaleOut), "1/1")
	var status struct{ Mode, Yielded string }
	k.Must(k.Engine.Get(t.Context(), "/api/v1/status", &status))
	if status.Mode != "observe" || !strings.Contains(status.Yielded, "wrote the op "+k.Namespace+"/add") {
		t.Errorf("the engine's status is %+v", status)
	}
	equal(t, "replicas", k.Spec(db).Replicas, 4)
	release, doctor := "1.0", k.TryOpslog("doctor")
	if is11(k.kb) {
		release = "1.1"
	}
	for _, want := range []string{"it wrote the op " + k.Namespace + "/add", "KubeBlocks manages the pods", "CRD is that of " + release} {
		if !strings.Contains(doctor.Stdout, want) {
			t.Errorf("doctor does not say %q:\n%s", want, doctor.Output())
		}
	}

	ours := func() int {
		writes, err := k.Writes()
		k.Must(err)
		return len(slices.DeleteFunc(writes, func(w sandbox.Write) bool { return w.User != "operate" || w.OnLease() }))
	}
	written := ours()
	awaitRest(k.Env)
	k.AwaitSucceed(k.Request("add-more", db.Cluster, scaleOut), "1/1")
	equal(t, "writes after it yielded", ours()-written, 0)
}
