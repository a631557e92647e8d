package kubeblocks

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// TestSameObjectsForOtherControllers compares what Reconfiguring, Backup and Restore ops create.
func TestSameObjectsForOtherControllers(t *testing.T) {
	k := install(t, sandbox.Options{})
	define(k.Env, "tunable.yaml")
	k.awaitAvailable("ComponentDefinition", "tunable")
	run := func(controller string) facts {
		found := facts{}
		t.Run(controller, func(t *testing.T) {
			e := k.Sub(t)
			create(e, strings.NewReplacer("demo", "tunable", "replicas: 3", "replicas: 1").Replace(plain))
			note := func(kind record.Kind, name string) {
				object := e.AwaitObject(kind, name)
				found.flatten(string(kind)+".spec", object.Object["spec"])
				for _, label := range []string{apis.LabelInstance, apis.LabelOpsName, apis.LabelOpsType} {
					found[string(kind)+" "+label] = object.GetLabels()[label]
				}
				found[string(kind)+" restore"] = strings.ReplaceAll(object.GetAnnotations()[apis.AnnotationRestoreFrom], e.Namespace, "NAMESPACE")
			}
			reconfigure(e)
			note(record.KindParameter, "tune")
			backUp(e)
			note(record.KindBackup, "monday")
			restore(e, func() { note(record.KindCluster, "copy") })
		})
		return found
	}
	kubeBlocks := run("kubeblocks")
	k.restartManager(false)
	k.StartEngineIn("operate")
	operate := run("operate")
	all := maps.Clone(kubeBlocks)
	maps.Copy(all, operate)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		equal(t, key, operate[key], kubeBlocks[key])
	}
	t.Logf("%d facts compared", len(all))
	k.Replay("-A")
}

// reconfigure runs on KubeBlocks' real parameters controller.
func reconfigure(e *harness.Env) {
	const request = `type: Reconfiguring, reconfigures: [{componentName: db, parameters: [{key: connections, value: "%d"}]}]`
	mark := e.Node.Mark()
	e.AwaitOp(e.Request("tune", db.Cluster, fmt.Sprintf(request, 500)), opsv1.OpsSucceed)
	var file corev1.ConfigMap
	if e.Must(e.Get("shop-db-config", &file)); !strings.Contains(file.Data["db.ini"], "connections=500") {
		e.T.Errorf("the file is %q", file.Data)
	}
	e.Eventually("the restart", func() error {
		if deleted := e.Journal(mark).Kind(node.PodDeleted); len(deleted) != 1 {
			return fmt.Errorf("the deletions are %v", deleted)
		}
		return nil
	})
	awaitRest(e)
	e.AwaitOp(e.Request("mistune", db.Cluster, fmt.Sprintf(request, 5000)), opsv1.OpsFailed)
}

// dataProtection is a program of its own, which does not run here. The tests write the statuses that it would.
const dataProtection = "dataprotection"

func backUp(e *harness.Env) {
	e.Put(`
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: BackupPolicy
metadata:
  name: policy
  labels: {app.kubernetes.io/instance: shop}
  annotations: {dataprotection.kubeblocks.io/is-default-policy: "true"}
spec:
  target: {podSelector: {matchLabels: {app.kubernetes.io/instance: shop}}}
  backupMethods: [{name: dump}, {name: snapshot, snapshotVolumes: true}]`)
	e.SetStatus(dataProtection, record.KindBackupPolicy, "policy", "{phase: Available}")
	e.Request("full", db.Cluster, "type: Backup, backup: {backupName: monday, retentionPeriod: 7d, parameters: [{name: level, value: fast}]}")
	e.AwaitOp("full", opsv1.OpsRunning)

	snapshot, err := json.Marshal(map[string]any{"apiVersion": "apps.kubeblocks.io/v1", "kind": "Cluster",
		"spec": e.AwaitObject(record.KindCluster, db.Cluster).Object["spec"]})
	e.Must(err)
	e.Kubectl("annotate", "backup", "monday", "kubeblocks.io/cluster-snapshot="+string(snapshot),
		"dataprotection.kubeblocks.io/connection-password=sealed")
	e.Kubectl("label", "backup", "monday", apis.LabelComponent+"=db")
	e.SetStatus(dataProtection, record.KindBackup, "monday",
		"{phase: Completed, target: {name: db, podSelector: {strategy: Any}}, "+
			"backupMethod: {name: snapshot, snapshotVolumes: true, targetVolumes: {volumes: [data]}}}")
	e.AwaitOp("full", opsv1.OpsSucceed)
}

// restore sees KubeBlocks' real apps controller ask for the Backup's data, and go on once it has it.
func restore(e *harness.Env, note func()) {
	e.AwaitOp(e.Request("copy", "copy", "type: Restore, restore: {backupName: monday, env: [{name: KEY, value: open-sesame}]}"),
		opsv1.OpsRunning)
	const restores = "restores.dataprotection.kubeblocks.io"
	e.Eventually("a Restore of the Backup", func() error {
		asked := e.Kubectl("get", restores, "-o", "jsonpath={.items[*].spec.backup.name} {.items[*].spec.env[*].value}")
		if asked != "monday open-sesame" {
			return fmt.Errorf("they are %q", asked)
		}
		return nil
	})
	note()
	e.Eventually("the op to succeed", func() error {
		for name := range strings.FieldsSeq(e.Kubectl("get", restores, "-o", "name")) {
			e.Run(nil, e.Sandbox.Kubectl, "patch", "-n", e.Namespace, name, "--subresource=status",
				"--type=merge", "-p", `{"status": {"phase": "Completed"}}`)
		}
		if status := e.Op("copy").Status; status.Phase != opsv1.OpsSucceed {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	e.AwaitRunning(harness.Database{Cluster: "copy"})
}
