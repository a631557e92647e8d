package kubeblocks

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// managerSettings shows an engine the settings that the manager has by default. The manager itself is a process.
const managerSettings = `
apiVersion: v1
kind: Pod
metadata: {name: manager, labels: {app.kubernetes.io/name: kubeblocks}}
spec:
  containers:
    - name: manager
      image: manager
      args: [--operations=false]
      env:
        - {name: KUBEBLOCKS_TOOLS_IMAGE, value: "docker.io/apecloud/kubeblocks-tools:latest"}
        - {name: KUBEBLOCKS_SERVICEACCOUNT_NAME, value: kubeblocks}`

// installForCustomOps adds the real Job controller and garbage collector.
func installForCustomOps(t *testing.T) *installation {
	k := install(t, sandbox.Options{})
	k.StartControllersT(t, "job", "garbagecollector")
	_, err := k.Apply(t.Context(), metav1.NamespaceDefault, []byte(managerSettings))
	k.Must(err)
	return k
}

func (k *installation) operateCustomOps() {
	k.restartManager(false)
	k.StartEngineIn("operate", "--manager-namespace", metav1.NamespaceDefault)
}

// A customCase is one request. The test plays the containers, and those of the actions in fails exit with 1.
type customCase struct {
	name, cluster, custom string
	fails                 []string
	// phase and tasks are what KubeBlocks has been seen to do, so that two controllers cannot agree on doing nothing.
	phase opsv1.OpsPhase
	tasks int
}

// customRun is what one op has made.
type customRun struct {
	*harness.Env
	op *opsv1.OpsRequest
	// made holds the Jobs and pods that the controller has made, and ran every pod, the Jobs' too.
	made map[types.UID]client.Object
	ran  map[types.UID]string
}

func startCustom(e *harness.Env, name, cluster, custom string) *customRun {
	e.Request(name, cluster, "type: Custom, custom: {"+custom+"}")
	return &customRun{e, e.Op(name), map[types.UID]client.Object{}, map[types.UID]string{}}
}

func (r *customRun) prefix() string { return string(r.op.UID[:8]) + "-" }

// running notes what exists, and returns the pods that run.
func (r *customRun) running() (running []*corev1.Pod) {
	var jobs batchv1.JobList
	var pods corev1.PodList
	// A Job is listed after its pod, so that it is noted before that ends.
	r.Must(r.Client.List(r.T.Context(), &pods))
	r.Must(r.Client.List(r.T.Context(), &jobs))
	for i, job := range jobs.Items {
		if strings.HasPrefix(job.Name, r.prefix()) {
			r.made[job.UID] = &jobs.Items[i]
		}
	}
	for i, pod := range pods.Items {
		if !strings.HasPrefix(pod.Name, r.prefix()) {
			continue
		}
		if r.ran[pod.UID] = pod.Name; pod.Labels[batchv1.JobNameLabel] == "" {
			r.made[pod.UID] = &pods.Items[i]
		}
		if pod.Status.Phase == corev1.PodRunning {
			running = append(running, &pods.Items[i])
		}
	}
	return running
}

func (r *customRun) end(pod *corev1.Pod, phase corev1.PodPhase) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status": {"phase": %q}}`, phase))
	r.Must(r.Client.Status().Patch(r.T.Context(), pod, patch))
}

// awaitAction returns the pod of an action, once it runs.
func (r *customRun) awaitAction(action string) (pod *corev1.Pod) {
	r.Eventually("action "+action+" to run", func() error {
		for _, pod = range r.running() {
			if strings.Contains(pod.Name, "-"+action+"-") {
				return nil
			}
		}
		return fmt.Errorf("the status is %+v", r.Op(r.op.Name).Status)
	})
	return pod
}

// finish ends each pod once it runs, until the op has ended.
func (r *customRun) finish(fails ...string) {
	r.Eventually(r.op.Name+" to end", func() error {
		for _, pod := range r.running() {
			if slices.ContainsFunc(fails, func(action string) bool { return strings.Contains(pod.Name, "-"+action+"-") }) {
				r.end(pod, corev1.PodFailed)
			} else {
				r.end(pod, corev1.PodSucceeded)
			}
		}
		if r.op = r.Op(r.op.Name); !r.op.Status.Phase.Final() {
			return fmt.Errorf("its status is %+v", r.op.Status)
		}
		return nil
	})
}

func (r *customRun) jobsLeft() (left int) {
	var jobs batchv1.JobList
	r.Must(r.Client.List(r.T.Context(), &jobs, client.InNamespace(r.Namespace), client.MatchingLabels{apis.LabelOpsName: r.op.Name}))
	return len(jobs.Items)
}

// taskIndex is the place of a task among those of its action. KubeBlocks takes the pods in no order.
var taskIndex = regexp.MustCompile(`-\d+(-\d+)?$`)

// facts returns the op's status and all that was asked of each Job and pod. It also returns the scripts that offer them kubectl.
func (r *customRun) facts() (found facts, scripts []string) {
	found = facts{"phase": string(r.op.Status.Phase), "pods run": fmt.Sprint(len(r.ran)), "jobs left": fmt.Sprint(r.jobsLeft())}
	// An op that is refused shows no progress under KubeBlocks.
	if len(r.made) > 0 {
		found["progress"] = r.op.Status.Progress
	}
	targets := map[string]string{}
	stem := func(name string) string {
		return taskIndex.ReplaceAllString(strings.TrimPrefix(name, r.prefix()), "-N$1")
	}
	for component, status := range r.op.Status.Components {
		if status.PreCheck != nil {
			found[component+" preCheck"] = fmt.Sprint(*status.PreCheck)
		}
		for _, detail := range status.ProgressDetails {
			found[component+" "+detail.ActionName] = string(detail.Status)
			for _, task := range detail.ActionTasks {
				kind, name, _ := strings.Cut(task.ObjectKey, "/")
				targets[name] = anyShardName(task.TargetPodName)
				found[fmt.Sprint(component, " ", detail.ActionName, " for ", targets[name])] = fmt.Sprint(
					task.Namespace, " ", kind, " ", stem(name), " ", task.Status, " ", task.Retries)
			}
		}
	}
	for _, object := range r.made {
		var spec any
		var pod *corev1.PodSpec
		switch object := object.(type) {
		case *batchv1.Job:
			// The API server makes these of the Job's UID and name.
			object.Spec.Selector, object.Spec.Template.Labels = nil, nil
			spec, pod = &object.Spec, &object.Spec.Template.Spec
		case *corev1.Pod:
			object.Spec.NodeName = ""
			spec, pod = &object.Spec, &object.Spec
		}
		for i, c := range pod.InitContainers {
			if c.Name == "ops-utils" {
				scripts, pod.InitContainers[i].Command = append(scripts, c.Command[2]), c.Command[:2]
			}
		}
		var owners []string
		for _, owner := range object.GetOwnerReferences() {
			owners = append(owners, fmt.Sprint(owner.APIVersion, owner.Kind, owner.Name, owner.UID == r.op.UID, *owner.Controller))
		}
		raw, err := json.Marshal(map[string]any{
			"namespace": object.GetNamespace(), "labels": object.GetLabels(), "annotations": object.GetAnnotations(),
			"owners": owners, "spec": spec,
		})
		r.Must(err)
		var fields any
		r.Must(json.Unmarshal([]byte(anyShardName(string(raw))), &fields))
		found.flatten(fmt.Sprintf("%T %s for %s:", object, stem(object.GetName()), targets[object.GetName()]), fields)
	}
	return found, scripts
}

var shardName = regexp.MustCompile(`\bshard-[a-z0-9]{3}\b`)

// anyShardName hides which shard a controller has picked, where any will do.
func anyShardName(text string) string { return shardName.ReplaceAllString(text, "shard-*") }

// playCustom runs the cases side by side, and then deletes their ops.
func playCustom(e *harness.Env, cases []customCase) (all facts, script string) {
	all = facts{}
	var runs []*customRun
	for _, c := range cases {
		runs = append(runs, startCustom(e, c.name, c.cluster, c.custom))
	}
	for i, r := range runs {
		c := cases[i]
		if r.finish(c.fails...); r.op.Status.Phase == opsv1.OpsSucceed {
			e.Eventually("the Jobs of "+c.name+" to go", func() error {
				if left := r.jobsLeft(); left > 0 {
					return fmt.Errorf("%d are left", left)
				}
				return nil
			})
		}
		if conditions := r.op.Status.Conditions; r.op.Status.Phase != c.phase || len(r.made) != c.tasks {
			e.T.Errorf("%s is %s after %d Jobs and pods, not %s after %d: %s",
				c.name, r.op.Status.Phase, len(r.made), c.phase, c.tasks, conditions[len(conditions)-1].Message)
		}
		found, scripts := r.facts()
		if all.add(c.name, found); len(scripts) > 0 {
			script = scripts[0]
		}
	}
	e.Kubectl("delete", "opsrequests", "--all")
	return all, script
}

// compareCustom runs the cases under KubeBlocks' ops controller, and then under opslog on the same Clusters.
func compareCustom(k *installation, cases []customCase) {
	theirs, theirScript := playCustom(k.Env, cases)
	k.operateCustomOps()
	ours, ourScript := playCustom(k.Env, cases)
	all := maps.Clone(theirs)
	maps.Copy(all, ours)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if theirs[key] != ours[key] {
			k.T.Errorf("%s: kubeblocks %.300q, operate %.300q", key, theirs[key], ours[key])
		}
	}
	k.T.Logf("%d facts of %d ops compared, and %d decisions replay", len(all), len(cases), k.Replay("-A"))
	equal(k.T, "what patch-extras-status.sh asks of kubectl", patchExtras(k.Env, ourScript), patchExtras(k.Env, theirScript))
}

// patchExtras runs the init container's script with a kubectl that prints its arguments, and then the script that this has written.
func patchExtras(e *harness.Env, script string) (asked []string) {
	root := e.T.TempDir()
	e.Must(os.Mkdir(filepath.Join(root, "scripts"), 0o700))
	e.Must(os.WriteFile(filepath.Join(root, "kubectl"), []byte("#!/bin/sh\nprintf '%s\\n' \"$@\""), 0o700))
	script = strings.NewReplacer("/scripts/", root+"/scripts/", "/usr/bin/", root+"/").Replace(script)
	cmd := exec.CommandContext(e.T.Context(), "bash", "-c", script+"\nsh "+root+`/scripts/patch-extras-status.sh '[{"a": "b c"}]'`)
	cmd.Env = append(os.Environ(), "KB_OPS_NAME=op", "KB_OPS_NAMESPACE=prod")
	out, err := cmd.Output()
	e.Must(err)
	// The two spell and order their flags otherwise.
	words := strings.NewReplacer("-n\n", "--namespace\n", "=", "\n", `": {`, `":{`, `": [`, `":[`).Replace(string(out))
	if asked = slices.Sorted(strings.SplitSeq(words, "\n")); !slices.Contains(asked, `{"status":{"extras":[{"a": "b c"}]}}`) {
		e.T.Errorf("the script calls kubectl with %q", out)
	}
	return asked
}

func TestSameCustomOps(t *testing.T) {
	k := installForCustomOps(t)
	define(k.Env, "custom.yaml")
	create(k.Env, plain+", schedulingPolicy: {tolerations: [{key: databases, operator: Exists}]}")
	k.Kubectl("create", "configmap", "settings", "--from-literal", "format=json")
	k.Kubectl("create", "secret", "generic", "login", "--from-literal", "token=opensesame")
	inspect := func(fields, parameters string) string {
		return "opsDefinitionName: inspect, " + fields + " components: [{componentName: db, parameters: [" + parameters + "]}]"
	}
	const (
		deep    = `{name: depth, value: "3"}`
		sourced = `, {name: format, value: "", valueFrom: {configMapKeyRef: {name: settings, key: format}}},` +
			` {name: token, value: "", valueFrom: {secretKeyRef: {name: login, key: token}}}`
	)
	compareCustom(k, []customCase{
		{"plain", db.Cluster, inspect("", deep+", {name: token, value: swordfish}"), nil, opsv1.OpsSucceed, 4},
		{"sourced", db.Cluster, inspect("serviceAccountName: mine,", deep+sourced), nil, opsv1.OpsSucceed, 4},
		{"ignored", db.Cluster, inspect("", deep), []string{"scan"}, opsv1.OpsSucceed, 4},
		{"retried", db.Cluster, inspect("", deep), []string{"report"}, opsv1.OpsFailed, 3},
		{"shallow", db.Cluster, inspect("", `{name: depth, value: "0"}`), nil, opsv1.OpsFailed, 0},
		{"too-deep", db.Cluster, inspect("", `{name: depth, value: "10"}`), nil, opsv1.OpsFailed, 0},
		{"no-depth", db.Cluster, inspect("", ""), nil, opsv1.OpsFailed, 0},
		{"no-such-format", db.Cluster, inspect("", deep+", {name: format, value: yaml}"), nil, opsv1.OpsFailed, 0},
		{"no-such-definition", db.Cluster, "opsDefinitionName: nope, components: [{componentName: db}]", nil, opsv1.OpsFailed, 0},
	})
	t.Run("plan, timeline and audit",
		func(t *testing.T) { tellsOfCustomOp(k.With(t), inspect("", deep+", {name: token, value: swordfish}")) })
	t.Run("abort", func(t *testing.T) { abortStopsTheJob(k.With(t)) })
	t.Run("resourceModifier", func(t *testing.T) { modifies(k.With(t)) })
	handOverCustom(k)
}

func tellsOfCustomOp(e *harness.Env, custom string) {
	manifest := filepath.Join(e.T.TempDir(), "op.yaml")
	plan := func(custom string) harness.Result {
		const head = "{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: told},"
		e.Must(os.WriteFile(manifest, []byte(head+" spec: {clusterName: shop, type: Custom, custom: {"+custom+"}}}"), 0o600))
		return e.TryOpslog("plan", "-f", manifest, "-n", e.Namespace)
	}
	contains := func(what, text string, parts ...string) {
		e.T.Logf("%s:\n%s", what, text)
		for _, part := range parts {
			if !strings.Contains(text, part) {
				e.T.Errorf("%s lacks %q", what, part)
			}
		}
	}
	contains("the plan", plan(custom).Output(), "action scan", "action report", "action flush")
	contains("a refused plan", plan(strings.Replace(custom, "{name: token", "{name: format", 1)).Output(), "should be one of [text json]")

	r := startCustom(e, "told", db.Cluster, custom)
	pod := r.awaitAction("scan")
	e.AwaitWait("told", "InProgress", "Job/"+pod.Labels[batchv1.JobNameLabel])
	// This is what patch-extras-status.sh does.
	e.Kubectl("patch", "ops", "told", "--subresource", "status", "--type", "merge", "--patch", `{"status": {"extras": [{"rows": "7"}]}}`)
	r.finish()
	equal(e.T, "the extras that the Job has written", r.op.Status.Extras, []map[string]string{{"rows": "7"}})
	contains("the timeline", e.Opslog("timeline", "told"), "action scan", "action flush", "Succeed")
	contains("the audit", e.Opslog("audit", "-n", e.Namespace), "told", "Custom")
	keptOutOfLog(e, "swordfish")
}

func keptOutOfLog(e *harness.Env, secret string) {
	steps := 0
	for seq := e.Head(); seq > 0; seq-- {
		var raw json.RawMessage
		e.Must(e.Engine.Get(e.T.Context(), fmt.Sprintf("/api/v1/records/%d", seq), &raw))
		if steps += strings.Count(string(raw), "run action"); strings.Contains(string(raw), secret) {
			e.T.Errorf("record %d holds the secret: %s", seq, raw)
		}
	}
	if steps == 0 {
		e.T.Error("no record starts an action, so these are not the records")
	}
}

const relay = "opsDefinitionName: relay, components: [{componentName: db}]"

func abortStopsTheJob(e *harness.Env) {
	r := startCustom(e, "aborted", db.Cluster, relay)
	r.awaitAction("one")
	e.Opslog("abort", "aborted", "--reason", "wrong day")
	e.AwaitOp("aborted", opsv1.OpsAborted)
	e.Eventually("the Job and its pod to go", func() error {
		if pods, jobs := r.running(), r.jobsLeft(); len(pods)+jobs > 0 {
			return fmt.Errorf("there are %d pods and %d Jobs", len(pods), jobs)
		}
		return nil
	})
	equal(e.T, "the pods that ran", len(r.ran), 1)
}

const resizeProxy = `opsDefinitionName: resize-proxy, components: [{componentName: db,
  parameters: [{name: replicas, value: "3"}, {name: reason, value: 'sale", "x": "{{'}]}]`

// modifies plays the Deployment controller, which does not run here.
func modifies(e *harness.Env) {
	e.Kubectl("create", "deployment", "proxy", "--image", "proxy:1")
	e.Kubectl("patch", "deployment", "proxy", "--type", "json", "-p",
		`[{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["run"]}]`)
	startCustom(e, "resize", db.Cluster, resizeProxy)
	e.AwaitWait("resize", "Refused", "Deployment/proxy")
	e.Kubectl("create", "role", "proxy", "--verb", "get,patch", "--resource", "deployments", "--resource-name", "proxy")
	e.Kubectl("create", "rolebinding", "proxy", "--role", "proxy", "--user", "operate")
	e.AwaitWait("resize", "InProgress", "Deployment/proxy")
	e.Kubectl("patch", "deployment", "proxy", "--subresource", "status", "--type", "merge", "-p", `{"status": {"replicas": 3}}`)
	e.AwaitSucceed("resize", "1/1")
	var proxy appsv1.Deployment
	e.Must(e.Get("proxy", &proxy))
	equal(e.T, "replicas", *proxy.Spec.Replicas, 3)
	equal(e.T, "arguments", proxy.Spec.Template.Spec.Containers[0].Args, []string{"run", `--reason=sale", "x": "{{`})
}

// handOverCustom passes one op to and fro. Each controller finds an action under way, and opslog also one that has come and gone.
func handOverCustom(k *installation) {
	r := startCustom(k.Env, "relay", db.Cluster, relay)
	first := r.awaitAction("one")
	k.KillEngine()
	k.restartManager(true)
	r.end(first, corev1.PodSucceeded)
	r.end(r.awaitAction("two"), corev1.PodSucceeded)
	third := r.awaitAction("three")

	unimplemented := startCustom(k.Env, "unimplemented", db.Cluster, resizeProxy)
	if unimplemented.finish(); unimplemented.op.Status.Phase != opsv1.OpsFailed {
		k.T.Errorf("KubeBlocks now runs a resourceModifier, so compare it: %+v", unimplemented.op.Status)
	}

	k.Kubectl("delete", "jobs", "-l", apis.LabelOpsName+"=relay")
	k.operateCustomOps()
	r.end(third, corev1.PodSucceeded)
	r.finish()
	equal(k.T, "the end", []any{r.op.Status.Phase, r.op.Status.Progress}, []any{opsv1.OpsSucceed, "4/4"})
	equal(k.T, "Jobs and pods made, and pods run", []int{len(r.made), len(r.ran)}, []int{4, 4})
	k.Replay("-A")
}
