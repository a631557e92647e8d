package cluster

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func testLists(t *testing.T, w world) {
	w.setStatus("cluster", "c", "phase: Running")
	wantText(t, w.must("list").stdout, "NAME NAMESPACE CLUSTER-DEFINITION TERMINATION-POLICY STATUS CREATED-TIME\nc lists Delete Running ")
	wantText(t, w.must("list c -o wide --show-labels").stdout, "c-db.lists.svc:27017 <none> team=a")
	wantText(t, w.must("list -A -l team=a --status running -o json").stdout, `"kind": "List"`, `"namespace": "lists"`)
	wantText(t, w.must("list --status stopped").stderr, "No clusters found")
	wantText(t, w.must("list --status stopped -o json").stdout, `"items": []`)
	wantError(t, w.run("list c nope"), 2, `cluster "nope" not found`)

	w.setStatus("pod", "c-db-0", "phase: Running, hostIP: 10.0.0.1, containerStatuses: [{name: db, state: {waiting: {reason: CrashLoopBackOff}}}]")
	instances := w.must("list-instances c").stdout
	wantText(t, instances,
		"c-db-0 lists c db CrashLoopBackOff primary <none> 150m / 150m 0.6Gi / 0.6Gi data:20Gi n1/10.0.0.1 ",
		"c-shard-abc-0 lists c shard(shard-abc) Pending <none>")
	if strings.Contains(instances, "backup") {
		t.Errorf("a backup pod is listed:\n%s", instances)
	}
	wantError(t, w.run("list-instances nope"), 2, "not found")

	for _, name := range []string{"a-unseen", "b-cancelling", "c-done"} {
		w.must("start c --components db --name " + name)
	}
	w.setStatus("ops", "b-cancelling", "phase: Cancelling, progress: 1/2")
	w.setStatus("ops", "c-done", "phase: Succeed")
	wantText(t, w.must("list-ops c").stdout, "NAME NAMESPACE TYPE CLUSTER COMPONENT STATUS PROGRESS CREATED-TIME", "b-cancelling lists Start c db Cancelling 1/2 ")
	for flags, want := range map[string]string{
		"":                   "a-unseen b-cancelling",
		"--status all":       "a-unseen b-cancelling c-done",
		"--status canceling": "b-cancelling",
		"--name c-done":      "c-done",
		"--type stop":        "",
	} {
		names := strings.ReplaceAll(w.must("list-ops -o name "+flags).stdout, "opsrequest.operations.kubeblocks.io/", "")
		if got := strings.Join(strings.Fields(names), " "); got != want {
			t.Errorf("list-ops %s: got %q, want %q", flags, got, want)
		}
	}
	wantError(t, w.run("list-ops --status done"), 2, "not one of")
	wantError(t, w.run("list-ops nope"), 2, `cluster "nope" not found`)
}

func testDescribe(t *testing.T, w world) {
	w.must("vscale c --components db --cpu 200m --memory 0.6Gi --force --auto-approve --name v")
	w.setStatus("ops", "v", `phase: Running, progress: 1/3, startTimestamp: "2026-01-01T00:00:00Z",
		conditions: [`+condition("Waiting", "NotReady", "pod c-db-2\nforged")+`],
		lastConfiguration: {components: {db: {requests: {cpu: 100m}, limits: {memory: 0.5Gi}}}},
		components: {db: {progressDetails: [{objectKey: Pod/c-db-3, group: g, status: Succeed, message: done,
			startTime: "2026-01-01T00:00:00Z", endTime: "2026-01-01T00:00:42Z"}]}}`)
	_, err := w.sandbox.Clientset.CoreV1().Events(w.namespace).Create(t.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "e"},
		InvolvedObject: corev1.ObjectReference{Namespace: w.namespace, UID: types.UID(w.kubectl("get", "ops", "v", "-o", "jsonpath={.metadata.uid}"))},
		Type:           corev1.EventTypeWarning, Reason: "DoActionFailed", Message: "refused",
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	description := w.must("describe-ops v").stdout
	wantText(t, description,
		"opslog cluster vscale c --components=db --cpu=200m --memory=0.6Gi --namespace=describe --force\n",
		"db 100m <none> <none> 512Mi", "Progress: 1/3", `Waiting: NotReady: pod c-db-2\nforged`,
		"Pod/c-db-3(g) Succeed 42s done", "Warning DoActionFailed OpsRequest/v refused")
	wantError(t, w.run("describe-ops nope"), 2, "not found")
}

func TestCommandLinesQuoteText(t *testing.T) {
	op := &opsv1.OpsRequest{Spec: opsv1.OpsRequestSpec{Type: opsv1.TypeStop, ClusterName: "a'; echo $b"}}
	op.Namespace = "n"
	if got, want := commandLines(op), `opslog cluster stop 'a'\''; echo $b' --namespace=n`; !slices.Equal(got, []string{want}) {
		t.Errorf("got %q, want %q", got, want)
	}
}
