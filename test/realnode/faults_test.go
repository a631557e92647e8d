package realnode

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/dbtest"
)

// A stage is three etcd members under a writing client, as one fault finds them.
type stage struct {
	*recording
	name   string
	engine *node
	site   *dbtest.Site
	writer *dbtest.Writer
	before map[string]string
}

// faults stages one fault after another. Each must leave the quorum, and every acknowledged write.
func faults(n, engine *node) {
	n.setPeerName("")
	const peerName = "\n        - {name: ETCD_PEER_CERT_ALLOWED_CN, valueFrom: {secretKeyRef: {name: peers, key: name}}}"
	ops := n.create("etcd", 3, append(etcdEdits(peerName),
		"terminationPolicy: Delete", "terminationPolicy: DoNotTerminate",
		"      volumeClaimTemplates:", "      volumes: [{name: tools, emptyDir: {sizeLimit: 20Mi}}]\n      volumeClaimTemplates:")...)
	for _, fault := range []struct {
		name  string
		stage func(*stage)
	}{
		{"oom", tooLittleMemory}, {"bad-image", badImage}, {"failing-probe", failingProbe}, {"missing-secret", missingSecret},
		{"eviction", eviction}, {"drain", drain}, {"stopped-kubelet", stoppedKubelet}, {"killed-engine", killedEngine},
		{"foreground-deletion", foregroundDeletion},
	} {
		passed := n.T.Run(fault.name, func(t *testing.T) {
			sub, site := &node{Env: n.With(t)}, *ops.Site
			site.Env = sub.Env
			r := sub.record()
			fault.stage(&stage{r, fault.name, &node{Env: engine.With(t)}, &site, ops.Writer, sub.containers()})
			site.Check(ops.Writer, 3)
			r.checkQuorum()
		})
		if !passed {
			return
		}
	}
	ops.ReadBack(3)
}

// setPeerName sets what a new member demands of its peers' certificates.
func (n *node) setPeerName(name string) {
	n.Put(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: peers}, stringData: {name: %q}}", name))
}

// checkSpared fails unless writes go on, and this many members have run undisturbed. It keeps the recording of the fault.
func (s *stage) checkSpared(members int) {
	s.T.Helper()
	s.writer.AwaitWrite(s.T)
	spared := s.containers()
	maps.DeleteFunc(spared, func(pod, id string) bool { return s.before[pod] != id })
	if len(spared) != members {
		s.T.Fatalf("the members that ran undisturbed are %v, not %d", slices.Sorted(maps.Keys(spared)), members)
	}
	s.save(s.name)
}

func (s *stage) cancel(op string) {
	s.T.Helper()
	s.Opslog("cluster", "cancel-ops", op, "--auto-approve")
	s.AwaitOp(op, "Cancelled")
}

func (s *stage) vscale() (op string) { return s.Submit("vscale", etcd, "--cpu", "450m") }

func tooLittleMemory(s *stage) {
	op := s.Submit("vscale", etcd, "--memory", "16Mi")
	s.awaitWhy(op, `^Pod/.*UpdateFailed .*OOMKilled`)
	s.Eventually("a member to be killed again and again", func() error {
		if !slices.ContainsFunc(s.history(), func(pod corev1.Pod) bool {
			return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount >= 2
		}) {
			return errors.New("none has restarted twice")
		}
		return nil
	})
	s.checkSpared(2)
	s.cancel(op)
}

func badImage(s *stage) {
	// The registry lacks this release.
	op := s.Submit("upgrade", etcd, "--service-version", "3.6.4")
	s.awaitWhy(op, `^Pod/.*ImagePull .*v3\.6\.4`)
	s.checkSpared(2)
	s.AwaitOp(s.Submit("upgrade", etcd, "--service-version", "3.5.21", "--force"), "Succeed")
}

func failingProbe(s *stage) {
	s.setPeerName("nobody")
	op := s.vscale()
	// Any member fails its probe while it starts.
	s.Eventually("a member to run unready for longer than a start takes", func() error {
		for _, pod := range s.Pods(etcd) {
			for _, status := range pod.Status.ContainerStatuses {
				if running := status.State.Running; running != nil && !status.Ready && time.Since(running.StartedAt.Time) > 45*time.Second {
					return nil
				}
			}
		}
		return errors.New("none has")
	})
	s.awaitWhy(op, `^Pod/.*NotReady .*Readiness probe failed`)
	s.checkSpared(2)
	s.setPeerName("")
	s.cancel(op)
}

func missingSecret(s *stage) {
	s.Kubectl("delete", "secret", "peers")
	op := s.vscale()
	s.awaitWhy(op, `^Pod/.*CrashLoop .*secret "peers" not found`)
	s.checkSpared(2)
	s.setPeerName("")
	s.cancel(op)
}

// eviction has the kubelet evict the leader, for a volume that has grown past its limit.
func eviction(s *stage) {
	leader := s.site.Leader()
	uid := s.PodUIDs(etcd)[leader]
	s.guest("dd if=/dev/zero of=/var/lib/kubelet/pods/%s/volumes/kubernetes.io~empty-dir/tools/ballast bs=1M count=30", uid)
	s.awaitWhy("cluster/"+etcd.Cluster, `^Pod/`+leader+` .*exceeds the limit`)
	s.AwaitReplaced(leader, uid)
	if !slices.ContainsFunc(s.history(), func(pod corev1.Pod) bool { return pod.UID == uid && pod.Status.Reason == "Evicted" }) {
		s.T.Error("the kubelet did not evict the pod")
	}
	s.checkSpared(2)
}

// drain empties the only node as far as the budget allows. The engine goes too.
func drain(s *stage) {
	s.start(s.Sandbox.Kubectl, "drain", nodeName, "--delete-emptydir-data", "--timeout", "45s")
	var said []byte
	s.Eventually("the drain to give up", func() (err error) {
		if said, err = os.ReadFile(s.Dir + "/kubectl.log"); err == nil && !strings.Contains(string(said), "pending nodes") {
			return errors.New(string(said))
		}
		return err
	})
	if !strings.Contains(string(said), "disruption budget") {
		s.T.Errorf("no budget stopped the drain:\n%s", said)
	}
	// Which it is depends on whether the engine could replace the member before it went itself.
	s.awaitWhy("cluster/"+etcd.Cluster, `^Node/node-a .*cordoned|opslog's engine`)
	s.checkSpared(2)
	s.Kubectl("uncordon", nodeName)
	s.engine.awaitEngine()
}

// stoppedKubelet asks for a roll while every member serves, and none is Ready.
func stoppedKubelet(s *stage) {
	s.guest("kill $(cat /run/kubelet.pid)")
	s.awaitNode(corev1.ConditionUnknown)
	s.Kubectl("wait", "pods", "--all", "--for", "condition=Ready=false")
	op := s.Submit("vscale", etcd, "--cpu", "450m", "--force")
	item := s.awaitWhy(op, `^Node/node-a .*Kubelet stopped`)
	if !slices.ContainsFunc(item.Waits, func(w explain.Wait) bool { return w.Reason == record.ReasonQuorumInDoubt }) {
		s.T.Errorf("the roll does not wait for the quorum: %+v", item.Waits)
	}
	s.checkSpared(3)
	s.Opslog("cluster", "cancel-ops", op, "--auto-approve")
	s.guest("start-kubelet")
	s.awaitNode(corev1.ConditionTrue)
	s.AwaitOp(op, "Cancelled")
	s.engine.awaitEngine()
}

func killedEngine(s *stage) {
	uids := s.PodUIDs(etcd)
	op := s.Submit("restart", etcd)
	s.Eventually("the roll to begin", func() error {
		if maps.Equal(s.containers(), s.before) {
			return errors.New("every member runs")
		}
		return nil
	})
	engine, err := s.engine.pod(enginePod)
	s.Must(err)
	s.guest("echo 1 >$(find /sys/fs/cgroup -name pod%s)/cgroup.kill", engine.UID)
	s.engine.Kubectl("delete", "pod", enginePod, "--wait=false")
	s.engine.AwaitReplaced(enginePod, engine.UID)
	s.AwaitSucceed(op, "3/3")
	s.Must(s.site.Replaced(uids))
	made := map[types.UID]bool{}
	for _, pod := range s.history() {
		made[pod.UID] = true
	}
	if len(made) != 6 {
		s.T.Errorf("there have been %d pods, so one was replaced twice", len(made))
	}
	s.save(s.name)
}

func foregroundDeletion(s *stage) {
	remove := []string{"delete", "cluster", etcd.Cluster, "-n", s.Namespace, "--cascade=foreground", "--wait=false"}
	s.Eventually("the chart's policy to refuse the deletion", func() error {
		if r := s.tryKubectl(append(remove, "--dry-run=server")...); r.Status == 0 || !strings.Contains(r.Stderr, "DoNotTerminate") {
			return errors.New(r.Output())
		}
		return nil
	})
	// The pods must also survive where that policy is not installed.
	s.Kubectl("delete", "validatingadmissionpolicybinding", "opslog."+s.engine.Namespace+".clusters")
	s.Eventually("the Cluster to be deleted", func() error {
		if r := s.tryKubectl(remove...); r.Status != 0 {
			return errors.New(r.Output())
		}
		return nil
	})
	s.Eventually("the garbage collector to finish", func() error {
		if finalizers := s.Cluster(etcd).Finalizers; slices.Contains(finalizers, metav1.FinalizerDeleteDependents) {
			return fmt.Errorf("the Cluster has %v", finalizers)
		}
		return nil
	})
	s.awaitWhy("cluster/"+etcd.Cluster, `^Cluster/meta .*DoNotTerminate`)
	s.checkSpared(3)
}
