package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

// These build objects for a scene, with the labels that KubeBlocks 1.0 gives them.

const (
	ofNobody   = "app.kubernetes.io/managed-by: null, app.kubernetes.io/instance: null, apps.kubeblocks.io/component-name: null, "
	ofBackup   = "app.kubernetes.io/managed-by: kubeblocks-dataprotection, dataprotection.kubeblocks.io/backup-name: monday, job-name: dp-backup-0"
	ofRestore  = ofNobody + "dataprotection.kubeblocks.io/restore: fill, job-name: restore-0"
	ofNightly  = "operations.kubeblocks.io/ops-name: nightly"
	podRuns    = "phase: Running, containerStatuses: [{name: c, ready: true, state: {running: {}}}]"
	podExited  = "phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 2, reason: Error, message: no bucket, finishedAt: NOW}}}]"
	podNoImage = "phase: Pending, containerStatuses: [{name: c, state: {waiting: {reason: ImagePullBackOff, message: denied}}}]"
)

func runningOp(spec, status string) string {
	return "{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: nightly}, " +
		"spec: {clusterName: meta, " + spec + "}, status: {phase: Running, startTimestamp: NOW, " + status + "}}"
}

func worker(name, labels, status string) string {
	return fmt.Sprintf("{kind: Pod, metadata: {name: %s, labels: {%s}}, spec: {nodeName: node-a, containers: [{name: c, image: i}]}, status: {%s}}",
		name, labels, status)
}

func task(kind, name, labels, status string) string {
	version := map[string]string{"Parameter": "parameters.kubeblocks.io/v1alpha1", "Job": "batch/v1"}[kind]
	if version == "" {
		version = "dataprotection.kubeblocks.io/v1alpha1"
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, labels: {%s}}, status: {%s}}", version, kind, name, labels, status)
}

func jobRefused(job string) string {
	return "{kind: Event, metadata: {name: e}, involvedObject: {apiVersion: batch/v1, kind: Job, name: " + job + "}, " +
		"reason: FailedCreate, message: exceeded quota}"
}

func template(status string) string {
	return "componentReconfiguringStatus: [{componentName: etcd, phase: Running, parameterStatus: [{name: config, " + status + "}]}]"
}

func TestWorkIsFollowedToItsCause(t *testing.T) {
	tune := runningOp("type: Reconfiguring, reconfigures: [{componentName: etcd, parameters: [{key: k, value: v}]}]", "")
	custom := runningOp("type: Custom", "")
	rebuild := runningOp("type: RebuildInstance, rebuildFrom: [{componentName: etcd, inPlace: true, instances: [{name: meta-etcd-2}]}]", "")
	restore := runningOp("type: Restore, restore: {backupName: monday}", "")
	fromBackup := runningOp("type: HorizontalScaling, horizontalScaling: [{componentName: etcd, scaleOut: {replicaChanges: 1, fromBackup: {name: b}}}]",
		"lastConfiguration: {components: {etcd: {replicas: 3}}}")
	crashes := `{kind: Pod, metadata: {name: meta-etcd-2}, status: {conditions: [{type: Ready, status: "False", lastTransitionTime: NOW}],
		containerStatuses: [{name: etcd, restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}}]}}`
	parameter := func(status string) string { return task("Parameter", "nightly", ofNightly, status) }
	backup := []string{"healthy", "backup"}
	for name, c := range map[string]struct {
		files   []string
		objects []string
		// cause is the first wait of the first item. If it has no words, nobody is needed.
		cause, words string
		after        time.Duration
	}{
		"a Parameter with an error":   {nil, []string{tune, parameter("phase: Running, message: k is unknown")}, "TaskFailing Parameter/nightly", "k is unknown", 0},
		"a Parameter that is retried": {nil, []string{tune, parameter("phase: FailedAndRetry")}, "TaskFailing Parameter/nightly", "FailedAndRetry", 0},
		"a component that is retried": {nil, []string{tune, parameter("phase: Running, " + template("phase: FailedAndRetry, reconcileDetail: {errMessage: no reload}"))},
			"TaskFailing Parameter/nightly", "component etcd, template config: no reload", 0},
		"an error that it got past": {nil, []string{tune, parameter("phase: Running, message: not found, " + template("phase: Upgrading"))},
			"InProgress Parameter/nightly", "", 0},
		"a remark on the change before": {nil, []string{tune, parameter("phase: Running, " + template(`phase: Upgrading, reconcileDetail: {errMessage: "phase: created"}`))},
			"InProgress Parameter/nightly", "", 0},
		"a lost race":                   {nil, []string{tune, parameter("phase: Running, message: the object has been modified")}, "InProgress Parameter/nightly", "", 0},
		"a value that crashes a member": {nil, []string{tune, parameter("phase: Running"), crashes}, "CrashLoop Pod/meta-etcd-2", "etcd", 0},
		"no Parameter":                  {nil, []string{tune}, "NotFollowed OpsRequest/nightly", "", 0},

		"a long backup":             {backup, []string{worker("p", ofBackup, podRuns)}, "InProgress Backup/monday", "", 3 * time.Hour},
		"a backup's image":          {backup, []string{worker("p", ofBackup, podNoImage)}, "ImagePull Pod/p", "denied", 0},
		"a backup's pod is refused": {backup, []string{jobRefused("dp-backup-0")}, "TaskFailing Job/dp-backup-0", "exceeded quota", 0},
		"and then admitted":         {backup, []string{jobRefused("dp-backup-0"), worker("p", ofBackup, podRuns)}, "InProgress Backup/monday", "", 0},
		"a backup fails twice": {backup, []string{worker("p", ofBackup, podExited), worker("q", ofBackup, podExited)},
			"TaskFailing Pod/q", "no bucket) (2 attempts", 0},
		"its second attempt runs": {backup, []string{worker("p", ofBackup, podExited), worker("q", ofBackup, podRuns)}, "InProgress Backup/monday", "", 0},

		"a Custom op's pod": {nil, []string{custom, worker("p", ofNobody+ofNightly, podNoImage)}, "ImagePull Pod/p", "denied", 0},
		"a Custom op's Job": {nil, []string{custom, task("Job", "j", ofNobody+ofNightly, ""), jobRefused("j")}, "TaskFailing Job/j", "OpsRequest/nightly", 0},
		"the pod of that Job": {nil, []string{custom, task("Job", "j", ofNobody+ofNightly, ""), worker("p", ofNobody+"job-name: j", podExited)},
			"TaskFailing Pod/p", "OpsRequest/nightly", 0},
		"a Job that only its status names": {nil, []string{
			runningOp("type: Custom", "components: {etcd: {progressDetails: [{status: Processing, actionTasks: [{objectKey: Job/j}]}]}}"),
			worker("p", ofNobody+"job-name: j", podNoImage)}, "ImagePull Pod/p", "denied", 0},
		"a pod of an earlier op": {nil, []string{worker("p", ofNobody+ofNightly, podExited), custom}, "NotFollowed OpsRequest/nightly", "", 0},
		"a stranger's pod":       {nil, []string{custom, worker("meta-etcd-3", "job-name: j", podExited)}, "NotFollowed OpsRequest/nightly", "", 0},
		"another tenant's pod": {nil, []string{custom, strings.Replace(worker("p", ofNightly+", operations.kubeblocks.io/ops-namespace: prod", podExited),
			"name: p,", "name: p, namespace: other,", 1)}, "NotFollowed OpsRequest/nightly", "", 0},

		"a rebuild": {nil, []string{crashes, rebuild, task("Restore", "fill", ofNobody+ofNightly, "phase: Running"), worker("p", ofRestore, podNoImage)},
			"ImagePull Pod/p", "denied", 0},
		"a scale-out": {nil, []string{fromBackup, task("Restore", "fill", ofNightly, "phase: Running"), worker("p", ofRestore, podExited)},
			"TaskFailing Pod/p", "Restore/fill", 0},
		"a restore": {nil, []string{"{kind: Cluster, metadata: {name: meta}, status: {phase: Creating}}", restore,
			task("Restore", "fill", "", `phase: Failed, conditions: [{type: PrepareData, status: "False", reason: Failed, message: no repo}]`)},
			"TaskFailing Restore/fill", "no repo", 0},
	} {
		t.Run(name, func(t *testing.T) { checkWork(t, c.files, c.objects, c.after, c.cause, c.words) })
	}
}

func TestAnEvictedWorkerGetsAdvice(t *testing.T) {
	s := newScene(t, "healthy", "backup")
	s.see(10*time.Second, worker("p", ofBackup, `phase: Failed, reason: Evicted, message: "The node was low on resource: memory."`))
	items := why(t, s.stream, "--now", explain.Stamp(s.now.Add(20*time.Minute))).Items
	if len(items) == 0 || !strings.Contains(items[0].Waits[0].Next, "more of what ran out") {
		t.Errorf("got %+v", items)
	}
}

// checkWork sees objects ten seconds apart, and asks why of the stream and of a dump.
func checkWork(t *testing.T, files, objects []string, after time.Duration, cause, words string) {
	if files == nil {
		files = []string{"healthy"}
	}
	s := newScene(t, files...)
	for _, object := range objects {
		s.see(10*time.Second, object)
	}
	for form, file := range map[string][]byte{"stream": s.stream, "dump": s.dump()} {
		items := why(t, file, "--now", explain.Stamp(s.now.Add(max(after, 20*time.Minute)))).Items
		if cause == "" || len(items) == 0 {
			if cause != "" || len(items) > 0 {
				t.Errorf("%s: got %+v, want %q", form, items, cause)
			}
			continue
		}
		// The op's item, if there is one.
		item := items[max(0, slices.IndexFunc(items, func(item explain.Item) bool { return item.Kind == record.KindOpsRequest }))]
		first := item.Waits[0]
		if got := fmt.Sprint(first.Reason, " ", first.Object); got != cause || !strings.Contains(first.Detail, words) || item.NeedsPerson != (words != "") {
			t.Errorf("%s: got %s: %s (needs a person: %t), want %s: %s", form, got, first.Detail, item.NeedsPerson, cause, words)
		}
		if members := item.Risk.Components[0]; members.Wanted != 3 || members.Surplus != 0 {
			t.Errorf("%s: the members are %+v", form, members)
		}
	}
}

func TestWorkOfNoOpIsTheClustersOwn(t *testing.T) {
	direct := func(name, status string) string {
		return strings.Replace(task("Parameter", name, ofNobody, status), "status:", "spec: {clusterName: meta}, status:", 1)
	}
	failedBackup := task("Backup", "monday", "", "phase: Failed, failureReason: too slow, completionTimestamp: NOW")
	const restored = `{kind: Cluster, metadata: {name: meta, annotations: {kubeblocks.io/restore-from-backup: "{}"}}}`
	for name, c := range map[string]struct {
		objects      []string
		cause, words string
		after        time.Duration
	}{
		"a Parameter with an error": {[]string{direct("a", "phase: Running, message: k is unknown")}, "TaskFailing Parameter/a", "k is unknown", 0},
		"one that has failed":       {[]string{direct("a", "phase: MergeFailed, message: too big")}, "TaskFailing Parameter/a", "too big", 48 * time.Hour},
		"and is made up for":        {[]string{direct("a", "phase: MergeFailed"), direct("b", "phase: Finished")}, "", "", 0},
		"one that an op told of":    {[]string{task("Parameter", "nightly", ofNightly, "phase: MergeFailed")}, "", "", 0},
		"a continuous backup":       {[]string{task("Backup", "monday", "", "phase: Running"), worker("p", ofBackup, podRuns)}, "", "", 48 * time.Hour},
		"a scheduled backup's pod": {[]string{task("Backup", "monday", "", "phase: Running"), worker("p", ofBackup, podNoImage)},
			"ImagePull Pod/p", "denied", 0},
		"a backup that has just failed": {[]string{worker("p", ofBackup, podExited), failedBackup}, "TaskFailing Pod/p", "no bucket", 0},
		"one that failed last night":    {[]string{worker("p", ofBackup, podExited), failedBackup}, "", "", 8 * time.Hour},
		"a restore by annotation": {[]string{restored, task("Restore", "fill", "", "phase: Running"), worker("p", ofRestore, podNoImage)},
			"ImagePull Pod/p", "denied", 0},
		"an old restore": {[]string{task("Restore", "fill", "", "phase: Failed")}, "", "", 0},
	} {
		t.Run(name, func(t *testing.T) { checkWork(t, nil, c.objects, c.after, c.cause, c.words) })
	}
}

func TestALongRestoreNeedsNobody(t *testing.T) {
	s := newScene(t)
	s.see(0, `{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: meta, generation: 1},
		spec: {componentSpecs: [{name: etcd, replicas: 3}]}, status: {phase: Creating, observedGeneration: 1}}`)
	s.see(time.Second, task("Restore", "fill", "", "phase: Running"))
	s.see(time.Second, worker("p", ofRestore, podRuns))
	items := why(t, s.stream, "--now", explain.Stamp(s.now.Add(3*time.Hour))).Items
	if len(items) != 1 || items[0].NeedsPerson || items[0].Waits[0].Object != "Restore/fill" {
		t.Errorf("got %+v", items)
	}
}

func TestOpsOfOneSilentControllerHaveOneCause(t *testing.T) {
	s := newScene(t, "healthy")
	for _, name := range []string{"a", "b"} {
		s.see(time.Second, "{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: "+name+"}, spec: {type: Stop, clusterName: meta}}")
	}
	items := why(t, s.stream, "--now", explain.Stamp(s.now.Add(time.Hour))).Items
	if len(items) != 2 || items[0].Cause != items[1].Cause || !strings.HasPrefix(items[0].Cause, "Controller/kubeblocks") {
		t.Errorf("got %+v", items)
	}
}

func TestOnlyAnOverdueSilenceIsBooked(t *testing.T) {
	silent := func(s *scene, after time.Duration) bool {
		story := ask[explain.Timeline](t, s.stream, "timeline", "--from", "-", "-n", "prod", "grow", "--now", explain.Stamp(s.now.Add(after)))
		return slices.ContainsFunc(story.Waits, func(s explain.Span) bool { return s.Reason == record.ReasonControllerSilent })
	}
	if silent(slowRoll(t), 0) {
		t.Error("a healthy op's time is booked as silence")
	}
	if !silent(newScene(t, "healthy", "vscale"), time.Hour) {
		t.Error("an hour in which nothing is done is not")
	}
}

func TestAClustersOwnWaitsAreInItsStory(t *testing.T) {
	s := newScene(t, "healthy")
	const pod = `{kind: Pod, metadata: {name: meta-etcd-2}, status: {conditions: [{type: Ready, status: "%s", lastTransitionTime: NOW}], containerStatuses: %s}}`
	s.see(time.Minute, fmt.Sprintf(pod, "False", "[{name: etcd, state: {waiting: {reason: ErrImagePull}}}]"))
	s.see(5*time.Minute, fmt.Sprintf(pod, "True", "null"))
	mentions(t, opslog(t.Context(), s.stream, "timeline", "cluster/meta", "-n", "prod", "--from", "-").String(),
		"the Cluster waits, ImagePull", "ImagePull is over after 5m00s", "Time in each wait")
}

func TestLackingEvidenceAsksForADump(t *testing.T) {
	s := newScene(t, "healthy", "vscale")
	for _, kinds := range [][]string{{"OpsRequest"}, {"OpsRequest", "Cluster"}} {
		w := why(t, s.dump(kinds...)).Items[0].Waits[0]
		if w.Reason != record.ReasonNoEvidence || !strings.HasSuffix(w.Next, "opslog dump cluster/meta -n prod --to dump.json") {
			t.Errorf("with only %v: %s: %s", kinds, w.Reason, w.Next)
		}
	}
}

func TestRiskCountsWantedPodsOfTheClusterAtFault(t *testing.T) {
	s := newScene(t, "healthy", "vscale")
	s.see(time.Second, `{kind: Cluster, metadata: {name: meta}, spec: {componentSpecs: [{name: etcd, replicas: 2, resources: {limits: {cpu: 200m}}}]}}
---
{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: other}, spec: {componentSpecs: [{name: db, replicas: 1}]}, status: {phase: Running}}
---
{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, spec: {type: Stop, clusterName: other}, status: {phase: Pending},
 metadata: {name: next, annotations: {operations.kubeblocks.io/dependent-on-successful-ops: grow}}}`)
	const members = "etcd: 2 of 2 up, and 1 more that the spec no longer has, leader is meta-etcd-0"
	for op, want := range map[string]string{"grow": members, "next": "Cluster meta, " + members} {
		if got := ask[explain.Answer](t, s.stream, "why", "--from", "-", "-n", "prod", op).Items[0].Risk.Components; len(got) != 1 || got[0].Text != want {
			t.Errorf("the risk of %s is %+v", op, got)
		}
	}
}
