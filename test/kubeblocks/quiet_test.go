package kubeblocks

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// An addon is a stock one, and the Cluster that the test makes of it. Both the Cluster and its main component have its name.
type addon struct {
	name, version string
	// topology is empty if the addon has no ClusterDefinition. sidekick is a second component.
	topology, sidekick string
	replicas           int
	// copiesData says that a new member needs a copy of the data, which the simulated node cannot make. Such a Cluster only shrinks.
	copiesData bool
}

var addons = []addon{
	{name: "etcd", version: "3.6.1", replicas: 5, copiesData: true},
	{name: "mongodb", version: "6.0.27", topology: "replicaset", replicas: 3},
	{name: "postgresql", version: "14.7.2", topology: "replication", replicas: 2},
	{name: "redis", version: "7.2.4", topology: "replication", sidekick: "redis-sentinel", replicas: 2},
}

func (a addon) database() harness.Database {
	return harness.Database{Cluster: a.name, Component: a.name}
}

// sync applies the Cluster as a GitOps tool does.
func (a addon) sync(e *harness.Env, replicas int, memory, storage string) {
	e.T.Helper()
	const component = `{name: %s, %s serviceVersion: %s, replicas: %d, resources: {limits: {cpu: 100m, memory: %s}},
	  volumeClaimTemplates: [{name: data, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}]}`
	definition, topology := "componentDef: "+a.name+",", ""
	if a.topology != "" {
		definition, topology = "", fmt.Sprintf("clusterDef: %s, topology: %s,", a.name, a.topology)
	}
	components := fmt.Sprintf(component, a.name, definition, a.version, replicas, memory, storage)
	if a.sidekick != "" {
		components += ", " + fmt.Sprintf(component, a.sidekick, "", a.version, 3, "256Mi", "1Gi")
	}
	manifest := fmt.Sprintf("---\n{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: %s},\n"+
		" spec: {terminationPolicy: Delete, %s componentSpecs: [%s]}}", a.name, topology, components)
	e.KubectlWith(strings.ReplaceAll(manifest, "\t", " "), "apply", "--field-manager", "argocd-controller", "-f", "-")
}

func (a addon) awaitRest(e *harness.Env, replicas int, memory string) {
	e.T.Helper()
	e.Eventually(a.name+" to come to rest", func() error {
		cluster, serving := e.Cluster(a.database()), 0
		for _, pod := range e.Pods(a.database()) {
			if pod.Labels[apis.LabelComponent] != a.name {
				continue
			}
			if !sandbox.Ready(&pod) || pod.Labels[apis.LabelRole] == "" || pod.Spec.Containers[0].Resources.Limits.Memory().String() != memory {
				return fmt.Errorf("%s does not serve with %s", pod.Name, memory)
			}
			serving++
		}
		if serving != replicas || cluster.Status.Phase != appsv1.ClusterRunning || cluster.Status.ObservedGeneration != cluster.Generation {
			return fmt.Errorf("%d pods serve, and the status is %+v", serving, cluster.Status)
		}
		return nil
	})
}

// day is a busy day of one database: its creation, seven or eight ops, two edits in Git, and its deletion.
func (a addon) day(e *harness.Env) {
	run := func(name, fields string, replicas int, memory string) {
		// KubeBlocks can call a Cluster Updating for an op that has already succeeded, and would then refuse the next.
		fields = "preConditionDeadlineSeconds: 60, " + strings.Replace(fields, "[{", "[{componentName: "+a.name+", ", 1)
		e.AwaitOp(e.Request(name, a.name, fields), opsv1.OpsSucceed)
		if replicas > 0 {
			a.awaitRest(e, replicas, memory)
		}
	}
	n := a.replicas
	a.sync(e, n, "512Mi", "1Gi")
	a.awaitRest(e, n, "512Mi")
	run("restart", "type: Restart, restart: [{}]", n, "512Mi")
	run("grow", "type: VerticalScaling, verticalScaling: [{limits: {cpu: 100m, memory: 600Mi}}]", n, "600Mi")
	step := 1
	if a.copiesData {
		n, step = n-1, -1
	} else {
		run("add", "type: HorizontalScaling, horizontalScaling: [{scaleOut: {replicaChanges: 1}}]", n+1, "600Mi")
	}
	run("remove", "type: HorizontalScaling, horizontalScaling: [{scaleIn: {replicaChanges: 1}}]", n, "600Mi")
	run("expand", "type: VolumeExpansion, volumeExpansion: [{volumeClaimTemplates: [{name: data, storage: 2Gi}]}]", n, "600Mi")
	run("switch", "type: Switchover, switchover: [{instanceName: "+e.Leader(a.database())+"}]", n, "600Mi")
	run("stop", "type: Stop", 0, "")
	run("start", "type: Start", n, "600Mi")
	a.sync(e, n, "700Mi", "2Gi")
	a.awaitRest(e, n, "700Mi")
	a.sync(e, n+step, "700Mi", "2Gi")
	a.awaitRest(e, n+step, "700Mi")
	e.Kubectl("delete", "cluster", a.name, "--wait=false")
	e.Eventually(a.name+" to go", func() error {
		if _, err := e.Object(record.KindCluster, a.name); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is still there: %w", err)
		}
		return nil
	})
}

func (k *installation) installAddons(folder string) {
	var names []string
	for _, a := range addons {
		names = append(names, a.name)
	}
	k.installCharts(folder, names...)
	for _, name := range names {
		k.awaitAvailable("ComponentVersion", name)
	}
}

func (k *installation) installCharts(folder string, names ...string) {
	charts := k.T.TempDir() // Helm writes the dependency into the chart's folder.
	k.Must(os.CopyFS(filepath.Join(charts, "kblib"), os.DirFS(filepath.Join(folder, "kblib"))))
	// KubeBlocks' chart would make this role.
	k.Kubectl("create", "clusterrole", "kubeblocks-cluster-pod-role", "--verb", "get,create,update", "--resource", "events")
	for _, name := range names {
		chart := filepath.Join(charts, name)
		k.Must(os.CopyFS(chart, os.DirFS(filepath.Join(folder, name))))
		// The addons have null fields, which server-side apply refuses.
		result := k.Run(nil, sandbox.Helm(k.T), "install", name, chart, "-n", k.Namespace, "--dependency-update", "--server-side=false")
		if result.Status != 0 {
			k.T.Fatalf("helm install %s: %s", name, result.Output())
		}
	}
}

// watchWhy fails the test for anything that why says needs a person, until stop is called.
func watchWhy(e *harness.Env) (stop func()) {
	ctx, cancel := context.WithCancel(e.T.Context())
	var running sync.WaitGroup
	running.Go(func() {
		answers, said := 0, map[string]bool{}
		for ticks := time.Tick(500 * time.Millisecond); ctx.Err() == nil; <-ticks {
			var answer explain.Answer
			if err := e.Engine.Get(context.WithoutCancel(ctx), "/api/v1/why", &answer); err != nil {
				e.T.Error(err)
			}
			for _, item := range answer.Items {
				if item.NeedsPerson && !said[item.UID] {
					said[item.UID] = true
					e.T.Errorf("%s %s of %s needs a person: %+v", item.Kind, item.Name, item.Cluster, item.Waits)
				}
			}
			answers++
		}
		e.T.Logf("why was asked %d times", answers)
	})
	return func() { cancel(); running.Wait() }
}

// checkFaults reads every recorded wait. Simulated pods start in seconds and real ones in minutes, so a
// fault that lasts through the start of a pod would need a person. Those that pass sooner are only listed.
func checkFaults(e *harness.Env) {
	type holder struct{ namespace, op string }
	// faults holds each fault's first record, and starting that of each pod which has yet to be Ready.
	faults, starting, reasons := map[holder]map[string]uint64{}, map[string]uint64{}, map[record.Reason]int{}
	note := func(h holder, waits []record.Wait, seq uint64) {
		before := faults[h]
		faults[h] = map[string]uint64{}
		for _, w := range waits {
			if reasons[w.Reason]++; diagnose.RuleOf(w.Reason).Fault() {
				fault := w.Cause + " " + w.Object
				if faults[h][fault] = cmp.Or(before[fault], seq); before[fault] == 0 {
					e.T.Logf("record %d: %s", seq, wait.Sentence(w))
				}
			}
		}
	}
	for seq, head := uint64(1), e.Head(); seq <= head; seq++ {
		var r record.Record
		e.Must(e.Engine.Get(e.T.Context(), fmt.Sprint("/api/v1/records/", seq), &r))
		if d := r.Decision; d != nil {
			note(holder{d.Cluster.Namespace, ""}, d.Memory.Waits, seq)
			for _, op := range d.Ops {
				note(holder{d.Cluster.Namespace, op.Name}, op.Waits, seq)
			}
		}
		pod := r.Observation
		if pod == nil || pod.Pod == nil || pod.Terminating() {
			continue
		}
		if !pod.Pod.Ready {
			starting[pod.UID] = seq
			continue
		}
		for h, lasting := range faults {
			for fault, since := range lasting {
				if h.namespace == pod.Namespace && since < starting[pod.UID] {
					e.T.Errorf("the fault %s of record %d lasts until %s is Ready, in record %d", fault, since, pod.Name, seq)
				}
			}
		}
		delete(starting, pod.UID)
	}
	if e.T.Logf("the recorded waits: %v", reasons); reasons[record.ReasonNotReady] == 0 {
		e.T.Error("no pod was seen to start")
	}
}

func TestAHealthyDayIsQuietAndAStuckEditIsPostedOnce(t *testing.T) {
	folder := os.Getenv("ADDONS")
	if folder == "" {
		t.Skip("set ADDONS to the folder of KubeBlocks' stock addons")
	}
	k := install(t, sandbox.Options{Node: node.Options{StartDelay: time.Second}})
	k.installAddons(folder)
	receiver := k.NewReceiver()
	flags := []string{"--notify", receiver.URL, "--metrics-listen", "127.0.0.1:0"}
	k.StartEngineIn("observe", flags...)
	defer func() {
		if t.Failed() && k.Engine.Running() {
			t.Log(k.TryOpslog("export", "-A", "--to", filepath.Join(t.ArtifactDir(), "day.bundle")).Output())
		}
	}()

	stop, days := watchWhy(k.Env), map[string]func(*harness.Env){}
	for _, a := range addons {
		days[a.name] = a.day
	}
	together(k.Env, "day", days)
	stop()
	checkFaults(k.Env)
	receiver.Await()

	etcd := addons[0]
	etcd.sync(k.Env, 3, "512Mi", "1Gi")
	etcd.awaitRest(k.Env, 3, "512Mi")
	k.Kubectl("annotate", "cluster", etcd.name, apis.AnnotationNeedsPersonAfter+"=Unschedulable=5s")
	etcd.sync(k.Env, 3, "64Ti", "1Gi")
	const stuck = "needs-person etcd Unschedulable"
	told := receiver.Await(stuck)[0].Data
	if t.Logf("%+v", told); !strings.Contains(told.Cause, "Insufficient memory") || !strings.Contains(told.Trigger, "argocd-controller") {
		t.Error("the message lacks the cause, or the writer of the edit")
	}
	k.AwaitNoted(k.Engine, 1)
	k.KillEngine()
	k.StartEngineIn("observe", flags...)
	// Messages keep their order, so a repeat would come before that of a trouble which begins now.
	k.Put(strings.Replace(clusterManifest(strings.ReplaceAll(plain, "512Mi", "32Ti")), "name: shop",
		"name: shop, annotations: {"+apis.AnnotationNeedsPersonAfter+": Unschedulable=5s}", 1))
	const later = "needs-person shop Unschedulable"
	receiver.Await(stuck, later)

	etcd.sync(k.Env, 3, "512Mi", "1Gi")
	etcd.awaitRest(k.Env, 3, "512Mi")
	receiver.Await(stuck, later, "resolved etcd Unschedulable")
	k.AwaitNoted(k.Engine, 2)
	k.Replay("-A")
}
