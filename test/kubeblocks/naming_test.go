package kubeblocks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func install11(t *testing.T) *installation {
	t.Helper()
	if kb, found := sandbox.KubeBlocksFromEnv(); found && !is11(kb) {
		t.Skip("set KB_MANAGER and KB_CRDS to those of KubeBlocks 1.1")
	}
	return install(t, sandbox.Options{})
}

// withFields returns the component db, with fields in the place of its count.
func withFields(fields string) string { return strings.Replace(component, "replicas: 3", fields, 1) }

func single(fields string) string { return "componentSpecs: [" + withFields(fields) + "]" }

func namedClaims(spec string) string {
	return strings.Replace(spec, "{name: data,", "{name: data, persistentVolumeClaimName: data-disk,", 1)
}

const (
	flat      = "flatInstanceOrdinal: true, replicas: 3, instances: [{name: big, replicas: 1}]"
	vscaleBig = "type: VerticalScaling, verticalScaling: [{componentName: db, " +
		"instances: [{name: big, requests: {cpu: 1, memory: 2Gi}, limits: {cpu: 1, memory: 2Gi}}]}]"
	toNextVersion = "type: Upgrade, upgrade: {components: [{componentName: db, serviceVersion: 1.1.0}]}"
	hotShard      = `shardings: [{name: db, shards: 2, template: TEMPLATE, shardTemplates: [{name: hot, shards: 1, replicas: 2,
		flatInstanceOrdinal: true, instances: [{name: big}], annotations: {tier: hot}, resources: {limits: {cpu: 2, memory: 2Gi}},
		volumeClaimTemplates: [{name: data, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]}]}]`
)

func resize(fields string) string {
	return "type: HorizontalScaling, horizontalScaling: [{componentName: db, " + fields + "}]"
}

func grow(size string) string {
	return "type: VolumeExpansion, volumeExpansion: [{componentName: db, volumeClaimTemplates: [{name: data, storage: " + size + "}]}]"
}

// A namedStep is an op, and what it must leave. Pods is as members words them, and an empty one means no change.
type namedStep struct {
	name, op, progress string
	pods               string
	// made counts the pods that must be new.
	made int
}

var namedScripts = map[string]struct {
	cluster, pods string
	steps         []namedStep
}{
	"flat-members": {single(flat), "0, 1, 2 big", []namedStep{
		{"out", resize("scaleOut: {replicaChanges: 1}"), "1/1", "0, 1, 2 big, 3", 1},
		{"big-out", resize("scaleOut: {instances: [{name: big, replicaChanges: 1}]}"), "1/1", "0, 1, 2 big, 3, 4 big", 1},
		{"in", resize("scaleIn: {replicaChanges: 1}"), "1/1", "0, 1, 2 big, 4 big", 0},
		{"offline", resize("scaleIn: {onlineInstancesToOffline: [shop-db-2]}"), "1/1", "0, 1, 4 big", 0},
		{"rebuild", "type: RebuildInstance, force: true, rebuildFrom: [{componentName: db, inPlace: false, instances: [{name: shop-db-4}]}]",
			"1/1", "0, 1, 3 big", 1},
	}},
	"flat-rolls": {single(flat), "0, 1, 2 big", []namedStep{
		{"big", vscaleBig, "1/1", "0, 1, 2 big cpu=1", 1},
		{"vscale", vscale, "2/2", "0 cpu=200m, 1 cpu=200m, 2 big cpu=1", 2},
		{"restart", restart, "3/3", "", 3},
	}},
	"flat-ordinals": {single("flatInstanceOrdinal: true, replicas: 3, instances: [{name: big, replicas: 2, ordinals: {discrete: [0, 7]}}]"),
		"0 big, 1, 7 big", []namedStep{
			{"offline", resize("scaleIn: {onlineInstancesToOffline: [shop-db-7]}"), "1/1", "0 big, 1", 0},
			{"online", resize("scaleOut: {offlineInstancesToOnline: [shop-db-7]}"), "1/1", "0 big, 1, 7 big", 1},
			{"new", resize("scaleOut: {newInstances: [{name: spare}]}"), "1/1", "0 big, 1, 2 spare, 7 big", 1},
		}},
	"claims": {namedClaims(single("replicas: 2, ordinals: {ranges: [{start: 10, end: 19}]}")), "10 data-disk-10, 11 data-disk-11", []namedStep{
		{"expand", grow("2Gi"), "2/2", "10 data-disk-10 2Gi, 11 data-disk-11 2Gi", 0},
		{"out", resize("scaleOut: {replicaChanges: 1}"), "1/1", "10 data-disk-10 2Gi, 11 data-disk-11 2Gi, 12 data-disk-12 2Gi", 1},
		{"offline", resize("scaleIn: {onlineInstancesToOffline: [shop-db-11]}"), "1/1", "10 data-disk-10 2Gi, 12 data-disk-12 2Gi", 0},
	}},
	"instance-api": {single("enableInstanceAPI: true, " + flat), "0, 1, 2 big", []namedStep{
		{"big", vscaleBig, "1/1", "0, 1, 2 big cpu=1", 1},
		{"restart", restart, "3/3", "", 3},
		{"big-out", resize("scaleOut: {instances: [{name: big, replicaChanges: 1}]}"), "1/1", "0, 1, 2 big cpu=1, 3 big cpu=1", 1},
		{"expand", grow("2Gi"), "4/4", "0 2Gi, 1 2Gi, 2 big cpu=1 2Gi, 3 big cpu=1 2Gi", 0},
		{"offline", resize("scaleIn: {onlineInstancesToOffline: [shop-db-3]}"), "1/1", "0 2Gi, 1 2Gi, 2 big cpu=1 2Gi", 0},
	}},
	"versions": {strings.Replace(single("replicas: 2, instances: [{name: pinned, serviceVersion: 1.0.0}]"), "demo", "tooled", 1), "0, pinned-0 pinned", []namedStep{
		{"upgrade", toNextVersion, "2/2", "0 demo:1.1.0, pinned-0 pinned demo:1.1.0", 2},
	}},
	"version-ahead": {strings.Replace(single("replicas: 2, instances: [{name: next, serviceVersion: 1.1.0}]"), "demo", "tooled", 1),
		"0, next-0 next demo:1.1.0", []namedStep{
			{"restart", restart, "2/2", "", 2},
		}},
	"shard-members": {strings.Replace(hotShard, "TEMPLATE", withFields("replicas: 1"), 1), "*-0, hot-0 cpu=2 2Gi, hot-1 big cpu=2 2Gi", []namedStep{
		{"add", resize("shards: 3"), "1/1", "*-0, *-0, hot-0 cpu=2 2Gi, hot-1 big cpu=2 2Gi", 1},
		{"out", resize("scaleOut: {replicaChanges: 1}"), "2/2", "*-0, *-0, *-1, *-1, hot-0 cpu=2 2Gi, hot-1 big cpu=2 2Gi", 2},
		{"remove", resize("shards: 1"), "2/2", "hot-0 cpu=2 2Gi, hot-1 big cpu=2 2Gi", 0},
	}},
	"shard-rolls": {strings.Replace(hotShard, "TEMPLATE", withFields("replicas: 1"), 1), "*-0, hot-0 cpu=2 2Gi, hot-1 big cpu=2 2Gi", []namedStep{
		{"vscale", vscale, "1/1", "*-0 cpu=200m, hot-0 cpu=2 2Gi, hot-1 big cpu=2 2Gi", 1},
		{"restart", restart, "3/3", "", 3},
		{"expand", grow("3Gi"), "3/3", "*-0 cpu=200m 3Gi, hot-0 cpu=2 3Gi, hot-1 big cpu=2 3Gi", 0},
		{"upgrade", toNextVersion, "3/3", "*-0 cpu=200m demo:1.1.0 3Gi, hot-0 cpu=2 demo:1.1.0 3Gi, hot-1 big cpu=2 demo:1.1.0 3Gi", 3},
	}},
}

// TestOpsUnderTheNamingOf11 has opslog run ops on Clusters whose pods and claims the real manager names in the ways of 1.1.
func TestOpsUnderTheNamingOf11(t *testing.T) {
	k := install11(t)
	// Under a template with a version, 1.1.0-beta.9 gives the sidecar no image unless the actions name one.
	text, err := os.ReadFile("testdata/definitions.yaml")
	k.Must(err)
	tooled := strings.NewReplacer("name: demo", "name: tooled", "[demo]", "[tooled]", "{command:", `{image: "tools:1", command:`)
	_, err = k.Apply(t.Context(), "", []byte(tooled.Replace(string(text))))
	k.Must(err)
	k.awaitAvailable("ComponentVersion", "tooled")
	k.restartManager(false)
	k.StartEngineIn("operate")
	tests := map[string]func(*harness.Env){
		"expose": exposeWithPolicies, "offline-shard": restartPastAnOfflineShard, "shard-add": addShardByItsAction,
		"rebuild-in-place": rebuildANamedClaim,
	}
	for name, script := range namedScripts {
		tests[name] = func(e *harness.Env) {
			e.Put(clusterManifest(script.cluster))
			awaitMembers(e, script.pods)
			for _, s := range script.steps {
				before, had := e.PodUIDs(db), members(e)
				forecast, claims := planOf(e, s.op), e.ClaimUIDs(db)
				e.AwaitSucceed(e.Request(s.name, db.Cluster, s.op), s.progress)
				// Succeed means seen, so the pods are as asked at once. Only a claim may still be on its way out.
				want := cmp.Or(s.pods, had)
				equal(e.T, "the pods after "+s.name, members(e), want)
				equal(e.T, "new pods after "+s.name, countNew(before, e.PodUIDs(db)), s.made)
				awaitMembers(e, want)
				equal(e.T, "the failure in the plan of "+s.name, forecast.Failure, "")
				lost := sets.KeySet(claims).Difference(sets.KeySet(e.ClaimUIDs(db)))
				equal(e.T, "the claims that the plan of "+s.name+" deletes", sets.New(forecast.DeletedClaims...), lost)
			}
		}
	}
	together(k.Env, "scripts", tests)
	k.Replay("-A")
}

func planOf(e *harness.Env, fields string) (plan dryrun.Plan) {
	file := filepath.Join(e.T.TempDir(), "op.yaml")
	const manifest = "{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: next}, spec: {clusterName: shop, %s}}"
	e.Must(os.WriteFile(file, fmt.Appendf(nil, manifest, fields), 0o600))
	e.Must(json.Unmarshal([]byte(e.Opslog("plan", "-f", file, "-o", "json")), &plan))
	return plan
}

func countNew(before, after map[string]types.UID) (count int) {
	for name, uid := range after {
		if before[name] != uid {
			count++
		}
	}
	return count
}

// members words each pod by the end of its name and its template, and by all in which it or its claim is unlike those of plain.
// A shard's random name becomes that of its template, or a star.
func members(e *harness.Env) string {
	claims, err := e.Claims(e.T.Context(), e.Namespace, db.Cluster)
	e.Must(err)
	var all []string
	for _, pod := range e.Pods(db) {
		name := strings.TrimPrefix(anyShard(pod.Name), "shop-db-")
		words := []string{strings.Replace(name, "*", cmp.Or(pod.Labels[apis.LabelShardTemplate], "*"), 1)}
		unlike := func(value, usual string) {
			if value != usual {
				words = append(words, value)
			}
		}
		main := pod.Spec.Containers[0]
		unlike(pod.Labels[apis.LabelInstanceTemplate], "")
		unlike("cpu="+main.Resources.Limits.Cpu().String(), "cpu=100m")
		unlike(path.Base(main.Image), "demo:1.0.0")
		for _, claim := range claims {
			mounts := func(v corev1.Volume) bool {
				return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
			}
			if slices.ContainsFunc(pod.Spec.Volumes, mounts) {
				unlike(claim.Name, "data-"+pod.Name)
				unlike(claim.Status.Capacity.Storage().String(), "1Gi")
			}
		}
		all = append(all, strings.Join(words, " "))
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

// awaitMembers waits until the Cluster rests with these pods and no other claims, and why finds nothing amiss in it, nor in a dump of it.
func awaitMembers(e *harness.Env, want string) {
	e.T.Helper()
	dump := filepath.Join(e.T.TempDir(), "dump.json")
	e.Eventually("the members "+want, func() error {
		cluster := e.Cluster(db)
		claims, err := e.Claims(e.T.Context(), e.Namespace, db.Cluster)
		e.Must(err)
		rests := cluster.Status.Phase == appsv1.ClusterRunning && cluster.Status.ObservedGeneration == cluster.Generation
		if got := members(e); got != want || len(claims) != len(e.Pods(db)) || !rests {
			return fmt.Errorf("the Cluster is %s, with %d claims and the pods %s", cluster.Status.Phase, len(claims), got)
		}
		_ = os.Remove(dump) // There is none at first.
		e.Opslog("dump", "cluster/shop", "--to", dump)
		if found := causes(e, "--from", dump); found != "" {
			return fmt.Errorf("why finds %s", found)
		}
		return nil
	})
}

// causes returns the first wait of each item of why.
func causes(e *harness.Env, source ...string) string {
	var answer explain.Answer
	e.Must(json.Unmarshal([]byte(e.Opslog(append([]string{"why", "-o", "json", "--now", "2100-01-01"}, source...)...)), &answer))
	var found []string
	for _, item := range answer.Items {
		found = append(found, fmt.Sprint(item.Name, " ", item.Waits[0].Reason, " ", item.Waits[0].Object))
	}
	return strings.Join(found, ", ")
}

const exposeLocally = "type: Expose, expose: [{componentName: db, switch: Enable, services: [{name: public, " +
	"serviceType: LoadBalancer, roleSelector: leader, externalTrafficPolicy: Local, internalTrafficPolicy: Local}]}]"

func exposeWithPolicies(e *harness.Env) {
	create(e, single("replicas: 1"))
	e.AwaitSucceed(e.Request("expose", db.Cluster, exposeLocally), "1/1")
	var service corev1.Service
	e.Must(e.Get("shop-db-public", &service))
	equal(e.T, "externalTrafficPolicy", service.Spec.ExternalTrafficPolicy, "Local")
	equal(e.T, "internalTrafficPolicy", ptr.Deref(service.Spec.InternalTrafficPolicy, ""), "Local")
}

// TestTrafficPoliciesInStandalone needs no KubeBlocks.
func TestTrafficPoliciesInStandalone(t *testing.T) {
	exposeWithPolicies(alone(t))
}

func restartPastAnOfflineShard(e *harness.Env) {
	e.Put(clusterManifest("shardings: [{name: db, shards: 2, template: " + withFields("replicas: 1") + "}]"))
	awaitMembers(e, "*-0, *-0")
	// By the count alone, the first in string order is the one that would stay.
	first := slices.Sorted(maps.Keys(e.PodUIDs(db)))[0]
	e.Kubectl("patch", "cluster", db.Cluster, "--type=json", "-p", fmt.Sprintf(`[{"op": "add", "path": "/spec/shardings/0/shards", "value": 1},
		{"op": "add", "path": "/spec/shardings/0/offline", "value": [%q]}]`, strings.TrimSuffix(first, "-0")))
	awaitMembers(e, "*-0")
	before := e.PodUIDs(db)
	equal(e.T, "the offline shard's pod", before[first], "")
	e.AwaitSucceed(e.Request("restart", db.Cluster, restart), "1/1")
	equal(e.T, "new pods", countNew(before, e.PodUIDs(db)), 1)
}

func rebuildANamedClaim(e *harness.Env) {
	const pods = "0 data-disk-0, 1 data-disk-1, 2 big data-disk-2"
	e.Put(clusterManifest(namedClaims(single(flat))))
	awaitMembers(e, pods)
	before, follower := e.ClaimUIDs(db), 2
	if e.Leader(db) == db.Pod(follower) {
		follower = 1
	}
	e.AwaitSucceed(e.Request("rebuild", db.Cluster,
		"type: RebuildInstance, force: true, rebuildFrom: [{componentName: db, inPlace: true, instances: [{name: "+db.Pod(follower)+"}]}]"), "1/1")
	awaitMembers(e, pods)
	for claim, uid := range e.ClaimUIDs(db) {
		equal(e.T, claim+" is new", uid != before[claim], claim == fmt.Sprint("data-disk-", follower))
	}
}

// 1.1.0-beta.9 leaves its mark of a pending shardAdd on the Component after the call, so the op must not wait for that to go.
func addShardByItsAction(e *harness.Env) {
	_, err := e.Apply(e.T.Context(), "", []byte(`{apiVersion: apps.kubeblocks.io/v1, kind: ShardingDefinition,
  metadata: {name: shards, annotations: {kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1}},
  spec: {template: {compDef: demo}, lifecycleActions: {shardAdd: {exec: {command: [add]}}}}}`))
	e.Must(err)
	e.Put(clusterManifest("shardings: [{name: db, shardingDef: shards, shards: 1, template: " + withFields("replicas: 1") + "}]"))
	awaitMembers(e, "*-0")
	mark, old := e.Node.Mark(), e.PodUIDs(db)
	e.AwaitSucceed(e.Request("add", db.Cluster, resize("shards: 2")), "1/1")
	added := func(call node.Entry) bool { return strings.HasSuffix(call.Action, "ShardAdd") && old[call.Pod] == "" }
	e.Eventually("a call of shardAdd", func() error {
		if calls := e.Journal(mark).Kind(node.ActionDone); !slices.ContainsFunc(calls, added) {
			return fmt.Errorf("the calls are %v", calls)
		}
		return nil
	})
	awaitMembers(e, "*-0, *-0")
}

// TestAnswersUnderTheNamingOf11 asks why about such a Cluster, beside KubeBlocks' own ops controller.
func TestAnswersUnderTheNamingOf11(t *testing.T) {
	k := install11(t)
	k.StartEngineIn("observe")
	e := k.Env
	e.Put(clusterManifest(namedClaims(single(flat))))
	awaitMembers(e, "0 data-disk-0, 1 data-disk-1, 2 big data-disk-2")
	e.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)})
	e.Kubectl("patch", "cluster", db.Cluster, "--type=json", "-p", `[{"op": "add", "path": "/spec/componentSpecs/0/replicas", "value": 4}]`)
	const want = "shop Unschedulable Pod/shop-db-3"
	e.Eventually("why to name the new pod", func() error {
		if got := causes(e); got != want {
			return fmt.Errorf("it says %q", got)
		}
		return nil
	})
	dir := t.TempDir()
	for name, kinds := range map[string]string{"whole": "clusters,components,instancesets,pods,pvc", "bare": "clusters,pods,pvc"} {
		file := filepath.Join(dir, name+".yaml")
		e.Must(os.WriteFile(file, []byte(e.Kubectl("get", kinds, "-o", "yaml")), 0o600))
		equal(t, "the cause in the dump "+name, causes(e, "--from", file), want)
	}
	k.Replay("-A")
}
