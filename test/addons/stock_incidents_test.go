package addons

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// TestStockIncidents runs the reporters' manifests, unchanged, on the stock definitions.
func TestStockIncidents(t *testing.T) {
	addons := os.Getenv("ADDONS")
	if addons == "" || testing.Short() {
		t.Skip("set ADDONS to the folder of the addons' charts; not with -short")
	}
	reports, helm := harness.Shared(t, "corpus", "incidents"), sandbox.Helm(t)
	chart := func(name string) string { return copyChart(t, filepath.Join(addons, name)) }
	s := newSide(t, true)
	s.installCharts(helm, []string{chart("kafka"), chart("mongodb"), chart("apecloud-mysql")})
	// A definition's name ends in its chart's version, and the report names that of its day.
	packed := t.TempDir()
	if out, err := s.Command(t.Context(), helm, "package", chart("etcd"), "--version", "1.0.0-alpha.0", "-d", packed).CombinedOutput(); err != nil {
		t.Fatalf("helm package: %v\n%s", err, out)
	}
	s.installCharts(helm, []string{filepath.Join(packed, "etcd-1.0.0-alpha.0.tgz")})
	s.StartEngineIn("standalone")

	run := func(name, namespace, manifest string, db harness.Database, story func(*harness.Env, harness.Database)) {
		t.Run(name, func(t *testing.T) {
			e := s.With(t)
			if e.Namespace = namespace; e.Kubectl("get", "namespace", namespace, "--ignore-not-found") == "" {
				e.Kubectl("create", "namespace", namespace)
			}
			e.Kubectl("create", "-f", manifest)
			e.AwaitRunning(db)
			story(e, db)
			e.AwaitRunning(db)
			e.Replay("-n", namespace)
		})
	}
	example := func(addon string) string { return filepath.Join(addons, "..", "examples", addon, "cluster.yaml") }
	run("vscale", "default", filepath.Join(reports, "etcd-cluster.yaml"), harness.Database{Cluster: "etcd-xrzbpj", Component: "etcd"}, vscale)
	run("vscale of MongoDB", "demo", example("mongodb"), harness.Database{Cluster: "mongo-cluster", Component: "mongodb"}, vscale)
	brokers := harness.Database{Cluster: "kafka2-ext-zk-descriptor", Component: "kafka-broker"}
	run("online", "default", filepath.Join(reports, "kafka-cluster.yaml"), brokers, func(e *harness.Env, db harness.Database) {
		offlineAndBack(e, db, reports)
	})
	// That report has no manifest, and tells of one replica.
	one, err := os.ReadFile(example("apecloud-mysql"))
	must(t, err)
	single := filepath.Join(t.TempDir(), "cluster.yaml")
	must(t, os.WriteFile(single, []byte(strings.Replace(string(one), "replicas: 3", "replicas: 1", 1)), 0o600))
	run("start", "demo", single, harness.Database{Cluster: "acmysql-cluster", Component: "mysql"}, stopAndStart)
}

func vscale(e *harness.Env, db harness.Database) {
	mark, leader := e.Node.Mark(), e.Leader(db)
	e.AwaitSucceed(e.Submit("vscale", db, "--cpu", "200m", "--memory", "0.6Gi", "--force"), "3/3")
	e.Must(sandbox.CheckResources(e.Pods(db), "200m", "0.6Gi"))
	e.Must(sandbox.CheckRoll(e.Journal(mark).Cluster(e.Namespace, db.Cluster), db.Pods(3), leader))
}

func offlineAndBack(e *harness.Env, db harness.Database, reports string) {
	mark := e.Node.Mark()
	e.AwaitSucceed(e.SubmitFile(filepath.Join(reports, "kafka-offline.yaml")), "1/1")
	checkReady(e, db, 2)
	e.AwaitSucceed(e.SubmitFile(filepath.Join(reports, "kafka-online.yaml")), "1/1")
	checkReady(e, db, 3)
	if touched := e.Journal(mark).Cluster(e.Namespace, db.Cluster).Kind(node.PodDeleted).Pods(); !slices.Equal(touched, []string{db.Pod(2)}) {
		e.T.Errorf("the deleted pods are %v", touched)
	}
}

func stopAndStart(e *harness.Env, db harness.Database) {
	claim := "data-" + db.Pod(0)
	mark, uid := e.Node.Mark(), e.ClaimUIDs(db)[claim]
	e.AwaitSucceed(e.Submit("stop", db), "1/1")
	checkReady(e, db, 0)
	e.AwaitSucceed(e.Submit("start", db), "1/1")
	checkReady(e, db, 1)
	if now := e.ClaimUIDs(db)[claim]; uid == "" || now != uid {
		e.T.Errorf("the claim was %q, and is %q", uid, now)
	}
	// The report's Start looked for a member to copy from.
	if called := e.Journal(mark).Cluster(e.Namespace, db.Cluster).Kind(node.ActionCalled); len(called) > 0 {
		e.T.Errorf("actions were called:\n%s", called)
	}
}

// checkReady checks that a component has its first count pods, all Ready, and no other.
func checkReady(e *harness.Env, db harness.Database, count int) {
	e.T.Helper()
	var ready []string
	pods := e.Pods(db)
	for i := range pods {
		if sandbox.Ready(&pods[i]) {
			ready = append(ready, pods[i].Name)
		}
	}
	if len(pods) != count || !slices.Equal(ready, db.Pods(count)) {
		e.T.Fatalf("of %d pods, %v are Ready; want the first %d", len(pods), ready, count)
	}
}
