package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// incident returns the path of one of our own manifests, each of which says what it shares with a public bug report.
func incident(e *harness.Env, file string) string {
	path, err := filepath.Abs(filepath.Join("testdata", "incidents", file))
	e.Must(err)
	return path
}

// reproduced creates a Cluster from one of our own manifests.
func reproduced(t *testing.T, file string, db harness.Database) *harness.Env {
	e := harness.Parallel(t)
	e.Kubectl("create", "-f", incident(e, file))
	e.AwaitRunning(db)
	return e
}

// reported creates a Cluster from the reporter's manifest, unchanged, or skips: those are no part of this repository.
// They name the default namespace.
func reported(t *testing.T, file string, db harness.Database) (e *harness.Env, folder string) {
	folder = harness.Shared(t, "corpus", "incidents")
	e = harness.Parallel(t)
	e.Namespace = "default"
	e.Kubectl("create", "-f", filepath.Join(folder, file))
	t.Cleanup(func() {
		if !t.Failed() {
			e.Kubectl("delete", "-f", filepath.Join(folder, file))
		}
	})
	e.AwaitRunning(db)
	return e, folder
}

func TestIncidentVerticalScale(t *testing.T) {
	t.Parallel()
	t.Run("reported", func(t *testing.T) {
		db := harness.Database{Cluster: "etcd-xrzbpj", Component: "etcd"}
		e, _ := reported(t, "etcd-cluster.yaml", db)
		scaleVertically(e, db, "leader")
	})
	t.Run("etcd", func(t *testing.T) {
		db := harness.Database{Cluster: "registry", Component: "store"}
		scaleVertically(reproduced(t, "vscale.yaml", db), db, "leader")
	})
	t.Run("mongodb", func(t *testing.T) {
		e := harness.Parallel(t)
		e.Create(harness.MongoDB)
		scaleVertically(e, harness.MongoDB, "primary")
	})
}

func scaleVertically(e *harness.Env, db harness.Database, leaderRole string) {
	t := e.T
	e.Must(sandbox.CheckResources(e.Pods(db), "100m", "0.5Gi"))
	mark, leader, claims := e.Node.Mark(), e.Leader(db), e.ClaimUIDs(db)

	name := e.Submit("vscale", db, "--cpu", "200m", "--memory", "0.6Gi", "--force", "--wait")

	// Succeed means seen, so nothing about the pods is waited for.
	pods := e.Pods(db)
	op := e.AwaitSucceed(name, "3/3")
	equal(t, "pods", len(pods), 3)
	e.Must(sandbox.CheckResources(pods, "200m", "0.6Gi"))
	e.Must(sandbox.CheckRoll(e.Journal(mark).Cluster(e.Namespace, db.Cluster), db.Pods(3), leader))
	equal(t, "claims", e.ClaimUIDs(db), claims)
	before := op.Status.LastConfiguration.Components[db.Component]
	equal(t, "last configuration", before.Requests.Cpu().String()+" "+before.Limits.Memory().String(), "100m 512Mi")
	equal(t, "progress details", len(op.Status.Components[db.Component].ProgressDetails), 3)

	e.AwaitRunning(db)
	e.Eventually("the leader's label to move", func() error {
		selector := "app.kubernetes.io/instance=" + db.Cluster + ",kubeblocks.io/role=" + leaderRole
		got := e.Kubectl("get", "pods", "-l", selector, "-o", "jsonpath={.items[*].metadata.name}")
		if got != e.Leader(db) {
			return fmt.Errorf("it is on %q, but %s leads", got, e.Leader(db))
		}
		return nil
	})
	checkHistory(e, name, leader)
}

func TestIncidentOfflineAndBack(t *testing.T) {
	t.Parallel()
	t.Run("reported", func(t *testing.T) {
		db := harness.Database{Cluster: "kafka2-ext-zk-descriptor", Component: "kafka-broker"}
		e, folder := reported(t, "kafka-cluster.yaml", db)
		offlineAndBack(e, db,
			func() string { return e.SubmitFile(filepath.Join(folder, "kafka-offline.yaml")) },
			func() string { return e.SubmitFile(filepath.Join(folder, "kafka-online.yaml")) })
	})
	t.Run("manifests", func(t *testing.T) {
		db := harness.Database{Cluster: "clicks-2", Component: "kafka-broker"}
		e := reproduced(t, "brokers.yaml", db)
		offlineAndBack(e, db,
			func() string { return e.SubmitFile(incident(e, "broker-offline.yaml")) },
			func() string { return e.SubmitFile(incident(e, "broker-online.yaml")) })
	})
	t.Run("commands", func(t *testing.T) {
		e, db := harness.Parallel(t), harness.Kafka
		e.Create(db)
		offlineAndBack(e, db,
			func() string { return e.Submit("scale-in", db, "--offline-instances", db.Pod(2)) },
			func() string { return e.Submit("scale-out", db, "--online-instances", db.Pod(2)) })
	})
}

func offlineAndBack(e *harness.Env, db harness.Database, offline, online func() string) {
	t := e.T
	mark, claims := e.Node.Mark(), e.ClaimUIDs(db)

	e.AwaitSucceed(offline(), "1/1")
	equal(t, "pods while offline", names(e.PodUIDs(db)), db.Pods(2))
	equal(t, "replicas while offline", e.Spec(db).Replicas, 2)
	equal(t, "offline instances", e.Spec(db).OfflineInstances, []string{db.Pod(2)})

	back := e.AwaitSucceed(online(), "1/1")
	pods := e.Pods(db)
	if len(pods) != 3 || pods[2].Name != db.Pod(2) || !sandbox.Ready(&pods[2]) {
		t.Fatalf("broker 2 is not back and Ready: %v", names(e.PodUIDs(db)))
	}
	equal(t, "replicas", e.Spec(db).Replicas, 3)
	equal(t, "offline instances", len(e.Spec(db).OfflineInstances), 0)
	touched := e.Journal(mark).Cluster(e.Namespace, db.Cluster).Kind(node.PodDeleted, node.PodResized)
	equal(t, "pods touched", touched.Pods(), []string{db.Pod(2)})

	now := e.ClaimUIDs(db)
	equal(t, "claims", names(now), names(claims))
	for name, uid := range claims {
		if !strings.HasSuffix(name, db.Pod(2)) {
			equal(t, "UID of "+name, now[name], uid)
		}
	}
	e.AwaitRunning(db)
	checkHistory(e, back.Name, db.Pod(2))
}

func TestIncidentStopAndStart(t *testing.T) {
	db := harness.Database{Cluster: "ledger", Component: "mysql"}
	e := reproduced(t, "stop-and-start.yaml", db)
	mark, claims := e.Node.Mark(), e.ClaimUIDs(db)
	equal(t, "claims", names(claims), []string{"data-" + db.Pod(0)})

	e.AwaitSucceed(e.Submit("stop", db), "1/1")
	equal(t, "pods while stopped", len(e.Pods(db)), 0)
	equal(t, "replicas while stopped", e.Spec(db).Replicas, 1)
	equal(t, "claims while stopped", e.ClaimUIDs(db), claims)
	e.AwaitPhase(db, "Stopped")

	start := e.AwaitSucceed(e.Submit("start", db), "1/1")
	pods := e.Pods(db)
	if len(pods) != 1 || pods[0].Name != db.Pod(0) || !sandbox.Ready(&pods[0]) {
		t.Fatalf("the pod is not back and Ready: %v", pods)
	}
	equal(t, "role", pods[0].Labels["kubeblocks.io/role"], "primary")
	equal(t, "claims", e.ClaimUIDs(db), claims)
	mounted := e.Kubectl("get", "pod", db.Pod(0), "-o", "jsonpath={.spec.volumes[*].persistentVolumeClaim.claimName}")
	equal(t, "mounted claims", mounted, "data-"+db.Pod(0))
	equal(t, "actions called", e.Journal(mark).Kind(node.ActionCalled).String(), "")
	e.AwaitRunning(db)
	checkHistory(e, start.Name, db.Pod(0))
}

// checkHistory checks that an op's timeline tells of a pod, and that the op and
// the whole log replay.
func checkHistory(e *harness.Env, op, pod string) {
	e.T.Helper()
	if timeline := e.Opslog("timeline", op); !strings.Contains(timeline, pod) {
		e.T.Errorf("the timeline does not mention %s:\n%s", pod, timeline)
	}
	if one, all := e.Replay(op, "-n", e.Namespace), e.Replay("-A"); one == 0 || all <= one {
		e.T.Errorf("replayed %d decisions of %s, and %d in all", one, op, all)
	}
}
