package kubeblocks

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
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

// TestObserveFollowsWork has KubeBlocks' real controllers make the Parameters, the Backup and the Job.
func TestObserveFollowsWork(t *testing.T) {
	k := install(t, sandbox.Options{})
	define(k.Env, "tunable.yaml")
	k.awaitAvailable("ComponentDefinition", "tunable")
	k.StartEngine("--mode", "observe")
	e := k.Sub(t)
	create(e, strings.NewReplacer("demo", "tunable", "replicas: 3", "replicas: 1").Replace(plain))

	const tune = `type: Reconfiguring, reconfigures: [{componentName: db, parameters: [{key: %s, value: "%d"}]}]`
	e.AwaitOp(e.Request("tune", db.Cluster, fmt.Sprintf(tune, "connections", 500)), opsv1.OpsSucceed)
	awaitRest(e)
	backUp(e)
	for _, op := range []string{"tune", "full"} {
		var story explain.Timeline
		e.Must(json.Unmarshal([]byte(e.Opslog("timeline", op, "-n", e.Namespace, "-o", "json")), &story))
		alarming := func(s explain.Span) bool {
			return diagnose.RuleOf(s.Reason).Fault() || s.Reason == record.ReasonControllerSilent
		}
		if t.Logf("%s waited for %v", op, story.Waits); len(story.Waits) == 0 || slices.ContainsFunc(story.Waits, alarming) {
			t.Errorf("the healthy op %s raised an alarm, or was not followed", op)
		}
	}

	customJob(e)
	directParameter(e)
	k.Replay("-A")
}

// directParameter applies one as a GitOps tool would, and then corrects it as the advice says.
func directParameter(e *harness.Env) {
	const parameter = `
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: Parameter
metadata: {name: typo}
spec: {clusterName: shop, componentParameters: [{componentName: db, parameters: {%s: "600"}}]}`
	for _, key := range []string{"conections", "connections"} {
		e.Put(fmt.Sprintf(parameter, key))
		e.Eventually("why to judge the key "+key, func() error {
			answer := e.TryOpslog("why", "cluster/"+db.Cluster, "-n", e.Namespace).Stdout
			blamed := strings.Contains(answer, "Parameter/typo: TaskFailing") && strings.Contains(answer, "conections not found")
			if answer == "" || blamed != (key == "conections") {
				return fmt.Errorf("it says %s", answer)
			}
			return nil
		})
	}
}

// customJob plays the Job controller, which does not run here.
func customJob(e *harness.Env) {
	e.Put(`
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: purge}
spec:
  actions: [{name: purge, workload: {type: Job, podSpec: {containers: [{name: purge, image: "purge:1"}]}}}]`)
	e.Request("nightly", db.Cluster, "type: Custom, custom: {opsDefinitionName: purge, components: [{componentName: db}]}")
	var jobs batchv1.JobList
	e.Eventually("the Job", func() error {
		if err := e.Client.List(e.T.Context(), &jobs, client.InNamespace(e.Namespace)); err != nil || len(jobs.Items) == 0 {
			return fmt.Errorf("there is none: %w", err)
		}
		return nil
	})
	job := &jobs.Items[0]
	e.Must(e.Client.Create(e.T.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: e.Namespace, Name: "refused"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "batch/v1", Kind: "Job", Namespace: e.Namespace, Name: job.Name, UID: job.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedCreate", Message: "exceeded quota", LastTimestamp: metav1.Now(),
	}))
	awaitCause(e, "nightly", "TaskFailing", "Job/"+job.Name, "exceeded quota")

	pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
	pod.Namespace, pod.Name = e.Namespace, job.Name+"-x"
	e.Fault(node.Fault{Kind: node.ImagePull, Name: pod.Name})
	e.Must(e.Client.Create(e.T.Context(), pod))
	awaitCause(e, "nightly", "ImagePull", "Pod/"+pod.Name, "purge:1")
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
