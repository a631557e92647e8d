package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// stock is the name under which KubeBlocks' manager writes.
const stock = "KubeBlocks 1.0.2"

// TestOperate runs operate mode with the test in the part of KubeBlocks'
// controllers. test/kubeblocks runs it beside the real ones.
func TestOperate(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	e := harness.Private(t, sandbox.Options{Definitions: true, Audit: true})
	t.Run("doctor without KubeBlocks", func(t *testing.T) { doctorAlone(e.With(t)) })
	for _, kind := range []record.Kind{record.KindComponent, record.KindInstanceSet, record.KindParameter, record.KindBackup, record.KindBackupPolicy} {
		gvr, _ := kinds.Resource(kind)
		e.Put(strings.NewReplacer("PLURAL", gvr.Resource, "GROUP", gvr.Group, "KIND", string(kind),
			"name: v1,", "name: "+gvr.Version+", subresources: {status: {}},").Replace(workloadCRD))
	}
	steps := []struct {
		name string
		run  func(*harness.Env)
	}{
		{"reconfigure", reconfigure}, {"backup", backUp}, {"restore", restore}, {"limits", declines}, {"controls", refusesControls},
		{"ready to hand back", readyToHandBack}, {"take over", takeOver}, {"yield to a pod", yieldToPod}, {"yield to a write", yieldToWrite},
	}
	// Standalone mode makes the pods that KubeBlocks would have.
	e.StartEngineIn("standalone")
	envs := map[string]*harness.Env{}
	for _, step := range steps {
		envs[step.name] = e.Sub(t)
		envs[step.name].Create(harness.MySQL)
	}
	e.StopEngine()
	lacksAPermission(envs["limits"])
	e.StartEngineIn("operate")
	t.Run("KubeBlocks' pods", func(t *testing.T) { withStockPods(e.Sub(t)) })
	for _, step := range steps {
		t.Run(step.name, func(t *testing.T) { step.run(envs[step.name].With(t)) })
	}
	e.Replay("-A")
}

// failsWith checks that an op ends Failed, and says why.
func failsWith(e *harness.Env, op, cause string) {
	e.T.Helper()
	conditions := e.AwaitOp(op, opsv1.OpsFailed).Status.Conditions
	if message := conditions[len(conditions)-1].Message; !strings.Contains(message, cause) {
		e.T.Errorf("%s failed with %q, which lacks %q", op, message, cause)
	}
}

// holds checks a field of an object against YAML.
func holds(e *harness.Env, object *unstructured.Unstructured, path, want string) {
	e.T.Helper()
	value, _, err := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
	e.Must(err)
	got, err := json.Marshal(value)
	e.Must(err)
	wanted, err := yaml.YAMLToJSON([]byte(want))
	e.Must(err)
	equal(e.T, object.GetName()+" "+path, string(got), string(wanted))
}

// keptOut checks that no record of the log holds a secret.
func keptOut(e *harness.Env, secret string) {
	e.T.Helper()
	digests := 0
	for seq := e.Head(); seq > 0; seq-- {
		var raw json.RawMessage
		e.Must(e.Engine.Get(e.T.Context(), fmt.Sprintf("/api/v1/records/%d", seq), &raw))
		if digests += strings.Count(string(raw), record.DigestPrefix); strings.Contains(string(raw), secret) {
			e.T.Errorf("record %d holds the secret: %s", seq, raw)
		}
	}
	if digests == 0 {
		e.T.Error("no record holds a digest, so these are not the records")
	}
}

func reconfigure(e *harness.Env) {
	const request = `type: Reconfiguring, reconfigures: [{componentName: mysql, parameters: [%s]}]`
	requestAsPlanned(e, "tune", "orders", fmt.Sprintf(request, `{key: max_connections, value: "500"}, {key: report_password, value: hunter2-tune}, {key: sql_mode}`))
	holds(e, e.AwaitObject(record.KindParameter, "tune"), "spec",
		`{clusterName: orders, componentParameters: [{componentName: mysql, parameters: {max_connections: "500", report_password: hunter2-tune, sql_mode: null}}]}`)
	e.AwaitWait("tune", "ControllerSilent", "Parameter/tune")
	e.SetStatus(stock, record.KindParameter, "tune", "{phase: Running}")
	e.AwaitWait("tune", "InProgress", "Parameter/tune")

	e.Request("mistune", "orders", fmt.Sprintf(request, `{key: report_password, value: hunter2-mistune}`))
	e.AwaitWait("mistune", "Queued", "OpsRequest/tune")
	e.SetStatus(stock, record.KindParameter, "tune", "{phase: Finished}")
	e.AwaitSucceed("tune", "1/1")
	e.AwaitObject(record.KindParameter, "mistune")
	e.SetStatus(stock, record.KindParameter, "mistune", "{phase: MergeFailed, message: hunter2-mistune is too short}")
	failsWith(e, "mistune", "is too short")
	keptOut(e, "hunter2")

	failsWith(e, e.Request("empty", "orders", fmt.Sprintf(request, "")), "no parameter")
	e.Put("{apiVersion: parameters.kubeblocks.io/v1alpha1, kind: Parameter, metadata: {name: taken}}")
	failsWith(e, e.Request("taken", "orders", fmt.Sprintf(request, "{key: a, value: b}")), "exists already")
}

func backUp(e *harness.Env) {
	e.Put(`
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: BackupPolicy
metadata:
  name: policy
  labels: {app.kubernetes.io/instance: orders}
  annotations: {dataprotection.kubeblocks.io/is-default-policy: "true"}
spec: {backupMethods: [{name: dump}, {name: snapshot, snapshotVolumes: true}]}`)
	e.SetStatus(stock, record.KindBackupPolicy, "policy", "{phase: Available}")
	requestAsPlanned(e, "full", "orders", "type: Backup, backup: {backupName: monday, retentionPeriod: 7d}")
	holds(e, e.AwaitObject(record.KindBackup, "monday"), "spec", "{backupMethod: snapshot, backupPolicyName: policy, deletionPolicy: Delete, retentionPeriod: 7d}")
	for name, c := range map[string][2]string{
		"same-name":  {"backupName: monday", "exists already"},
		"method":     {"backupMethod: tape", "dump, snapshot"},
		"policy":     {"backupPolicyName: other", "BackupPolicy other does not exist"},
		"retention":  {"retentionPeriod: a week", "must be like 7d"},
		"raw-parent": {"parentBackupName: monday", "not Completed"},
	} {
		failsWith(e, e.Request(name, "orders", "type: Backup, backup: {"+c[0]+"}"), c[1])
	}
	e.SetStatus(stock, record.KindBackup, "monday", "{phase: Completed}")
	e.AwaitSucceed("full", "1/1")

	e.Request("broken", "orders", "type: Backup, backup: {backupName: tuesday, backupMethod: dump, parentBackupName: monday}")
	e.Request("deleted", "orders", "type: Backup, backup: {backupName: wednesday}")
	e.AwaitObject(record.KindBackup, "tuesday")
	e.SetStatus(stock, record.KindBackup, "tuesday", "{phase: Failed, failureReason: the bucket is full}")
	failsWith(e, "broken", "the bucket is full")
	e.AwaitOp("deleted", opsv1.OpsRunning)
	e.Must(e.Client.Delete(e.T.Context(), e.AwaitObject(record.KindBackup, "wednesday")))
	failsWith(e, "deleted", "was deleted")

	e.AwaitOp(e.Request("bare-1", "orders", "type: Backup"), opsv1.OpsRunning)
	e.AwaitOp(e.Request("bare-2", "orders", "type: Backup"), opsv1.OpsRunning)
	equal(e.T, "Backups named by opslog", strings.Count(e.Kubectl("get", "backups", "-o", "name"), "/backup-"+e.Namespace+"-orders-"), 2)
}

func restore(e *harness.Env) {
	snapshot, err := yaml.YAMLToJSON([]byte(`
metadata: {name: orders, annotations: {team: shop}}
spec:
  terminationPolicy: Delete
  services: [{name: public, spec: {type: LoadBalancer}}, {name: nodes, spec: {type: NodePort, ports: [{port: 3306, nodePort: 30306}]}}]
  componentSpecs: [{name: mysql, componentDef: mysql, replicas: 1, offlineInstances: [orders-mysql-1], env: [{name: PASSWORD, value: 'swordfish"1'}]}]`))
	e.Must(err)
	e.Put(fmt.Sprintf(`
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: Backup
metadata:
  name: monday
  labels: {app.kubernetes.io/instance: orders, apps.kubeblocks.io/component-name: mysql}
  annotations: {kubeblocks.io/cluster-snapshot: %q, dataprotection.kubeblocks.io/connection-password: swordfish2}`, snapshot))
	failsWith(e, e.Request("early", "copy", "type: Restore, restore: {backupName: monday}"), "only a Completed")
	e.SetStatus(stock, record.KindBackup, "monday", "{phase: Completed}")
	failsWith(e, e.Request("absent", "copy", "type: Restore, restore: {backupName: sunday}"), "Backup sunday does not exist")
	failsWith(e, e.Request("over", "orders", "type: Restore, restore: {backupName: monday}"), "exists already")
	failsWith(e, e.Request("moment", "copy", `type: Restore, restore: {backupName: monday, restorePointInTime: "2026-01-01T00:00:00Z"}`), "continuous")

	// The second restore takes the name of a Cluster that was deleted.
	for _, op := range []string{"first", "second"} {
		requestAsPlanned(e, op, "copy", `type: Restore, restore: {backupName: monday, env: [{name: KEY, value: 'swordfish"3'}]}`)
		cluster := e.AwaitObject(record.KindCluster, "copy")
		spec, annotations := e.Cluster(harness.Database{Cluster: "copy"}).Spec, cluster.GetAnnotations()
		equal(e.T, "env", spec.ComponentSpecs[0].Env[0].Value, `swordfish"1`)
		equal(e.T, "offline instances", len(spec.ComponentSpecs[0].OfflineInstances), 0)
		equal(e.T, "services and node port", [2]int{len(spec.Services), int(spec.Services[0].Spec.Ports[0].NodePort)}, [2]int{1, 0})
		equal(e.T, "annotation", annotations["team"], "shop")
		var from map[string]map[string]string
		e.Must(json.Unmarshal([]byte(annotations["kubeblocks.io/restore-from-backup"]), &from))
		equal(e.T, "instructions", from["mysql"], map[string]string{
			"name": "monday", "namespace": e.Namespace, "volumeRestorePolicy": "Parallel", "doReadyRestoreAfterClusterRunning": "false",
			"connectionPassword": "swordfish2", "restoreEnv": `[{"name":"KEY","value":"swordfish\"3"}]`,
		})
		e.SetStatus(stock, record.KindCluster, "copy", "{phase: Creating}")
		e.AwaitWait(op, "InProgress", "Cluster/copy")
		e.SetStatus(stock, record.KindCluster, "copy", "{phase: Running}")
		e.AwaitSucceed(op, "1/1")
		e.Must(e.Client.Delete(e.T.Context(), cluster))
	}
	keptOut(e, "swordfish")
}

const (
	custom         = "type: Custom, custom: {opsDefinitionName: flush, components: [{componentName: mysql}]}"
	rebuildInPlace = "type: RebuildInstance, force: true, rebuildFrom: [{componentName: mysql, inPlace: true, instances: [{name: orders-mysql-0}]}]"
)

func declines(e *harness.Env) {
	e.AwaitWait(e.Request("custom", "orders", custom), "Queued", "OpsDefinition/flush")
	e.Opslog("abort", "custom", "--reason", "its OpsDefinition is not coming")
	failsWith(e, e.Request("in-place", "orders", rebuildInPlace), "no other member")
}

func TestRebuildByReplacement(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	broken, kept := db.Pod(2), e.PodUIDs(db)
	request := func(name, pod string) string {
		return e.Request(name, db.Cluster, "type: RebuildInstance, rebuildFrom: [{componentName: etcd, inPlace: false, instances: [{name: "+pod+"}]}]")
	}
	e.Fault(node.Fault{Kind: node.NeverReady, Name: broken})
	e.AwaitPhase(db, "Updating")
	failsWith(e, request("healthy", db.Pod(1)), "is available")
	failsWith(e, request("absent", db.Pod(7)), "is not a pod")

	mark := e.Node.Mark()
	e.AwaitSucceed(request("rebuild", broken), "1/1")
	e.AwaitRunning(db)
	now := e.PodUIDs(db)
	equal(t, "pods", names(now), []string{db.Pod(0), db.Pod(1), db.Pod(3)})
	equal(t, "the other pods", []any{now[db.Pod(0)], now[db.Pod(1)]}, []any{kept[db.Pod(0)], kept[db.Pod(1)]})
	equal(t, "the new pod serves before the old one goes", e.Journal(mark).Kind(node.PodReady, node.PodDeleted).Pods(), []string{db.Pod(3), broken})
	equal(t, "members", e.Node.Members(e.Namespace, db.Cluster, db.Component), names(now))
}
