package kubeblocks

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// documentedForData lists every difference that is meant, with words from its row in docs/reference/kubeblocks.md.
var documentedForData = []struct{ difference, row string }{
	{`scale-out/cancel .*`, "Cancelling a scale-out from a backup"},
	{`scale-out/grow Restore \S+\.env\.0\.(name|value): kubeblocks "", operate "(KEY|open-sesame)"`, "`fromBackup.restoreEnv`"},
	{`in-place/spoilt progress: kubeblocks "1/1", operate "0/1"`, "The progress of a rebuild that fails"},
	{`in-place/\w+ Restore \S+\.tolerations\.[12]\.\w+: kubeblocks ".+", operate ""`, "Where a rebuild's Restore runs"},
	{`\S+ Restore \S+\.annotations\.(opslog.io/op|operations.kubeblocks.io/rebuild-from): .*`, "The claims that a Restore asks for"},
	{`\S+ Restore \S+\.labels\.(app.kubernetes.io/component|apps.kubeblocks.io/pod-name): .*`, "The claims that a Restore asks for"},
}

// A dataStep makes the op of that name, and waits for its end. want is part of what it must leave under every controller.
type dataStep struct {
	name string
	run  func(e *harness.Env, name string)
	want facts
}

// rebuildOf rebuilds the first member that does not lead, onto another node if moved is set.
func rebuildOf(name, fields string, moved bool, want facts) dataStep {
	return dataStep{name, func(e *harness.Env, name string) {
		pod := secondMember(e)
		instance, node := "name: "+pod.Name, "simulated-0"
		if pod.Spec.NodeName == node {
			node = "simulated-1"
		}
		if moved {
			instance += ", targetNodeName: " + node
		}
		before := e.PodUIDs(db)
		e.Request(name, db.Cluster, "type: RebuildInstance, force: true, "+
			"rebuildFrom: [{componentName: db, "+fields+", instances: [{"+instance+"}]}]")
		succeeded := e.AwaitEnd(name).Status.Phase == opsv1.OpsSucceed
		for _, pod := range e.Pods(db) {
			if succeeded && moved && pod.UID != before[pod.Name] {
				equal(e.T, "the node of "+pod.Name, pod.Spec.NodeName, node)
				equal(e.T, "the node that it selects", pod.Spec.NodeSelector[corev1.LabelHostname], node)
			}
		}
	}, want}
}

// secondMember returns the member with ordinal 1 of the first set of pods, once it does not lead.
func secondMember(e *harness.Env) corev1.Pod {
	pods := e.Pods(db)
	component := pods[1].Labels[apis.LabelComponent]
	if e.Node.Leader(e.Namespace, db.Cluster, component) == pods[1].Name {
		e.AwaitOp(e.Request("step-down", db.Cluster, switchover(component, pods[1].Name, pods[0].Name)), opsv1.OpsSucceed)
		awaitStorage(e)
	}
	return pods[1]
}

func scaleOutFrom(backup string) string {
	return "type: HorizontalScaling, horizontalScaling: [{componentName: db, scaleOut: {replicaChanges: 2, " +
		"fromBackup: {name: " + backup + ", restoreEnv: [{name: KEY, value: open-sesame}]}}}]"
}

const (
	twoVolumes = `{name: db, componentDef: demo, serviceVersion: 1.0.0, replicas: 3,
		schedulingPolicy: {tolerations: [{key: databases, operator: Exists}]},
		volumeClaimTemplates: [{name: data, spec: ` + realVolume + `}, {name: log, spec: ` + realVolume + `}]}`
	realVolume = "{storageClassName: " + realClass + ", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
)

type dataScript struct {
	cluster string
	steps   []dataStep
}

var dataScripts = map[string]dataScript{
	"in-place": {"componentSpecs: [" + twoVolumes + "]", []dataStep{
		rebuildOf("backup", "inPlace: true, backupName: monday, restoreEnv: [{name: KEY, value: open-sesame}]", true,
			facts{"phase": "Succeed", "data": "data-shop-db-1 monday", "new claims": "data-shop-db-1, log-shop-db-1"}),
		rebuildOf("spoilt", "inPlace: true, backupName: spoilt", false, facts{"phase": "Failed", "new pods": ""}),
	}},
	"empty": {"componentSpecs: [" + twoVolumes + "]", []dataStep{
		rebuildOf("here", "inPlace: true", false, facts{"phase": "Succeed", "new claims": "data-shop-db-1, log-shop-db-1"}),
		rebuildOf("there", "inPlace: true", true, facts{"phase": "Succeed", "new pods": "shop-db-1"}),
		rebuildOf("replaced", "inPlace: false", true, facts{"phase": "Succeed", "new pods": "shop-db-3"}),
	}},
	"shards": {"shardings: [{name: db, shards: 2, template: " + strings.Replace(twoVolumes, ": 3", ": 2", 1) + "}]", []dataStep{
		rebuildOf("dump", "inPlace: true, backupName: dump, sourceBackupTargetName: second", false,
			facts{"phase": "Succeed", "new pods": "shop-db-*-1"}),
	}},
	"scale-out": {"componentSpecs: [" + twoVolumes + "]", []dataStep{
		{"grow", func(e *harness.Env, name string) { e.AwaitEnd(e.Request(name, db.Cluster, scaleOutFrom("monday"))) },
			facts{"phase": "Succeed", "data": "data-shop-db-3 monday, data-shop-db-4 monday"}},
		{"cancel", func(e *harness.Env, name string) {
			e.Request(name, db.Cluster, scaleOutFrom(endlessBackup))
			e.AwaitObject(record.KindClaim, "data-"+db.Pod(6))
			e.Eventually("both Restores to run", func() error {
				phases := e.Kubectl("get", "restores.dataprotection.kubeblocks.io", "-o", "jsonpath={..phase}")
				if strings.Count(phases, "Running") != 2 {
					return fmt.Errorf("their phases are %s", phases)
				}
				return nil
			})
			e.Opslog("cluster", "cancel-ops", name, "--auto-approve")
			e.AwaitEnd(name)
		}, facts{"phase": "Cancelled"}},
	}},
}

// TestSameRebuildsAndRestores compares the Restores, claims, volumes and pods that rebuilds and scale-outs from a backup leave.
func TestSameRebuildsAndRestores(t *testing.T) {
	k := install(t, sandbox.Options{})
	startStorage(k.Env)
	define(k.Env, "actionsets.yaml")
	kubeBlocks := playData(k.Env, "kubeblocks", 4)
	k.restartManager(false)
	k.StartEngineIn("operate")
	operate := playData(k.Env, "operate", 1)
	k.Replay("-A")
	for _, fact := range []string{"new pods", "new claims"} {
		equal(t, "after a cancel, "+fact, operate["scale-out/cancel "+fact], "")
	}

	table, err := os.ReadFile("../../docs/reference/kubeblocks.md")
	k.Must(err)
	all := maps.Clone(kubeBlocks)
	maps.Copy(all, operate)
	var differences []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if kubeBlocks[key] != operate[key] {
			differences = append(differences, fmt.Sprintf("%s: kubeblocks %q, operate %q", key, kubeBlocks[key], operate[key]))
		}
	}
	t.Logf("%d facts compared, of which %d differ", len(all), len(differences))
	for _, d := range documentedForData {
		before := len(differences)
		if differences = slices.DeleteFunc(differences, regexp.MustCompile("^"+d.difference+"$").MatchString); len(differences) == before {
			t.Errorf("no longer differs: %s", d.difference)
		}
		if !strings.Contains(string(table), d.row) {
			t.Errorf("docs/reference/kubeblocks.md lacks %q", d.row)
		}
	}
	for _, difference := range differences {
		t.Error(difference)
	}
}

// playData runs one script at a time. KubeBlocks 1.0 leaves a restored volume free for a moment, when any other claim can take it.
// Its rebuild can also lose a race with its own cache, and so gets several attempts.
func playData(site *harness.Env, controller string, attempts int) facts {
	results := facts{}
	for _, name := range slices.Sorted(maps.Keys(dataScripts)) {
		site.T.Run(controller+"/"+name, func(t *testing.T) {
			for range attempts {
				if dataScripts[name].play(site.Sub(t), name, results) {
					return
				}
			}
			t.Error("an op did not end as it should")
		})
	}
	return results
}

// play adds what each step leaves to the results, and reports whether all ended in the phase that is wanted.
func (s dataScript) play(e *harness.Env, name string, results facts) bool {
	takeBackups(e)
	e.Put(clusterManifest(s.cluster))
	awaitStorage(e)
	for _, step := range s.steps {
		pods, claims := e.PodUIDs(db), e.ClaimUIDs(db)
		step.run(e, step.name)
		if status := e.Op(step.name).Status; string(status.Phase) != step.want["phase"] {
			e.T.Logf("%s ended with %+v", step.name, status)
			return false
		}
		awaitStorage(e)
		left := inspect(e, step.name).facts(pods)
		maps.Copy(left, storageFacts(e, claims))
		maps.Copy(left, restoreFacts(e, step.name))
		for fact, value := range step.want {
			equal(e.T, step.name+" "+fact, left[fact], value)
		}
		results.add(name+"/"+step.name, left)
	}
	return true
}

// awaitStorage waits until the Cluster is Running, each pod has its role, and no claim or volume is on its way out.
func awaitStorage(e *harness.Env) {
	e.T.Helper()
	e.Eventually("the members to come to rest", func() error {
		cluster, pods, members := e.Cluster(db), e.Pods(db), 0
		for _, c := range cluster.Spec.ComponentSpecs {
			members += int(c.Replicas)
		}
		for _, s := range cluster.Spec.Shardings {
			members += int(s.Shards * s.Template.Replicas)
		}
		if cluster.Status.Phase != appsv1.ClusterRunning || len(pods) != members {
			return fmt.Errorf("the Cluster is %s, with %d of %d pods", cluster.Status.Phase, len(pods), members)
		}
		for _, pod := range pods {
			role, leads := pod.Labels[apis.LabelRole], e.Node.Leader(e.Namespace, db.Cluster, pod.Labels[apis.LabelComponent]) == pod.Name
			if !sandbox.Ready(&pod) || role == "" || (role == "leader") != leads {
				return fmt.Errorf("%s is not Ready, or has the role %q", pod.Name, role)
			}
		}
		claims, err := e.Claims(e.T.Context(), e.Namespace, db.Cluster)
		e.Must(err)
		volumes := volumesOf(e)
		for _, claim := range claims {
			if claim.DeletionTimestamp != nil || volumes[claim.Spec.VolumeName].Status.Phase != corev1.VolumeBound {
				return fmt.Errorf("%s is going, or is not bound", claim.Name)
			}
		}
		if len(volumes) != len(claims) {
			return fmt.Errorf("there are %d volumes for %d claims", len(volumes), len(claims))
		}
		return nil
	})
}

func volumesOf(e *harness.Env) map[string]corev1.PersistentVolume {
	var all corev1.PersistentVolumeList
	e.Must(e.Client.List(e.T.Context(), &all))
	volumes := map[string]corev1.PersistentVolume{}
	for _, volume := range all.Items {
		if claim := volume.Spec.ClaimRef; claim != nil && claim.Namespace == e.Namespace {
			volumes[volume.Name] = volume
		}
	}
	return volumes
}

// Names hold the start of UIDs, and the names of shards and of nodes.
var varying = regexp.MustCompile(`\b[0-9a-f]{8}\b|\bsimulated-\d|\bdb-[bcdfghjklmnpqrstvwxz2456789]{3}\b`)

func anyName(e *harness.Env, text string) string {
	return varying.ReplaceAllString(strings.ReplaceAll(text, e.Namespace, "NAMESPACE"), "*")
}

func storageFacts(e *harness.Env, before map[string]types.UID) facts {
	claims, err := e.Claims(e.T.Context(), e.Namespace, db.Cluster)
	e.Must(err)
	l, volumes := lists{}, volumesOf(e)
	for _, claim := range claims {
		name, volume := anyName(e, anyShard(claim.Name)), volumes[claim.Spec.VolumeName]
		l.add("claims", name, claim.Spec.Resources.Requests.Storage(), claim.Status.Capacity.Storage(), *claim.Spec.StorageClassName)
		l.add("volumes", name, volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.ClaimRef.UID == claim.UID)
		if data := volume.Annotations[annotationData]; data != "" {
			l.add("data", name, data)
		}
		if before[claim.Name] != claim.UID {
			l.add("new claims", name)
			l.add("new claims' labels", name, sets.List(sets.KeySet(claim.Labels)), len(claim.OwnerReferences))
		}
	}
	return l.facts()
}

func restoreFacts(e *harness.Env, op string) facts {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(restoreList)
	e.Must(e.Client.List(e.T.Context(), &list, client.InNamespace(e.Namespace), client.MatchingLabels{apis.LabelOpsName: op}))
	raw, found := facts{}, facts{}
	for _, restore := range list.Items {
		// KubeBlocks lists them in no order.
		claims, _, _ := unstructured.NestedFieldNoCopy(restore.Object, "spec", "prepareDataConfig", "volumeClaims")
		if claims, listed := claims.([]any); listed {
			name := func(claim any) string { return fmt.Sprint(claim.(map[string]any)["metadata"].(map[string]any)["name"]) }
			slices.SortFunc(claims, func(a, b any) int { return strings.Compare(name(a), name(b)) })
		}
		raw.flatten(restore.GetName(), restore.Object["spec"])
		raw[restore.GetName()+".labels"] = fmt.Sprint(restore.GetLabels())
		raw[restore.GetName()+".owner"] = restore.GetOwnerReferences()[0].Name
	}
	for key, value := range raw {
		found["Restore "+anyName(e, key)] = anyName(e, value)
	}
	return found
}

// takeBackups makes Backups that are Completed. All are of volumes but dump, which is loaded into a running pod.
func takeBackups(e *harness.Env) {
	const (
		manifest = `
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: Backup
metadata: {name: %s, labels: {dataprotection.kubeblocks.io/backup-type: Full}}
spec: {backupMethod: copy, backupPolicyName: policy}`
		target = "podSelector: {strategy: Any}, connectionCredential: {secretName: %s-root, usernameKey: username, passwordKey: password}"
		method = "backupMethod: {name: copy, actionSetName: %s, targetVolumes: {volumeMounts: [{name: data, mountPath: /data}]}}"
	)
	ofVolumes := fmt.Sprintf("target: {name: db, "+target+"}, "+method, "shop", "files")
	for name, status := range map[string]string{
		"monday": ofVolumes, endlessBackup: ofVolumes, spoiltBackup: ofVolumes,
		"dump": fmt.Sprintf("targets: [{name: first, "+target+"}, {name: second, "+target+"}], "+method, "first", "second", "dump"),
	} {
		e.Put(fmt.Sprintf(manifest, name))
		e.SetStatus(dataProtection, record.KindBackup, name, "{phase: Completed, "+status+"}")
	}
}
