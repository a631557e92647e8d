package e2e

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

const compactDefinition = `
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: compact}
spec:
  preConditions: [{rule: {expression: '{{ eq .component.status.phase "Running" }}', message: It is not Running.}}]
  parametersSchema: {openAPIV3Schema: {properties: {password: {type: string, minLength: 4}}}}
  podInfoExtractors:
    - {name: leader, podSelector: {role: leader}, env: [{name: MEMBER, valueFrom: {fieldPath: {fieldPath: .metadata.name}}}]}
  actions:
    - name: note
      resourceModifier:
        resource: {apiGroup: "", kind: ConfigMap, name: notes}
        jsonPatches: [{op: add, path: /data/compacted, value: '"yes"'}]
        completionProbe: {initialDelaySeconds: 1, matchExpressions: {success: '{{ eq .data.compacted "yes" }}'}}
    - name: compact
      workload: {type: Job, podInfoExtractorName: leader, podSpec: {containers: [{name: main, image: "compact:1"}]}}`

// TestCustomOpInStandalone runs on opslog's own CRD and the real Job controller. The test plays the container.
func TestCustomOpInStandalone(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	e, db := harness.Private(t, sandbox.Options{Definitions: true}), harness.Etcd
	e.StartControllersT(t, "job", "garbagecollector")
	e.StartEngineIn("standalone")
	e.Create(db)
	e.Put(compactDefinition)
	e.Kubectl("create", "configmap", "notes", "--from-literal", "owner=dba")
	const request = "type: Custom, custom: {opsDefinitionName: compact, components: [{componentName: etcd, " +
		"parameters: [{name: password, value: swordfish}]}]}"

	// finishUnseen has an op's Job succeed while no engine runs.
	finishUnseen := func(op string) *corev1.Pod {
		var pod corev1.Pod
		e.Eventually("the pod of "+op, func() error {
			var pods corev1.PodList
			e.Must(e.Client.List(t.Context(), &pods, client.InNamespace(e.Namespace), client.HasLabels{batchv1.JobNameLabel}))
			for _, pod = range pods.Items {
				if strings.Contains(pod.Name, "-"+op+"-") && pod.Status.Phase == corev1.PodRunning {
					return nil
				}
			}
			return fmt.Errorf("the status is %+v", e.Op(op).Status)
		})
		e.KillEngine()
		e.Must(e.Client.Status().Patch(t.Context(), &pod,
			client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`))))
		e.Kubectl("wait", "job/"+pod.Labels[batchv1.JobNameLabel], "--for", "condition=Complete")
		return &pod
	}

	pod := finishUnseen(e.Request("first", db.Cluster, request))
	env := pod.Spec.Containers[0].Env
	equal(t, "the last variables", env[len(env)-2:],
		[]corev1.EnvVar{{Name: "MEMBER", Value: e.Leader(db)}, {Name: "password", Value: "swordfish"}})
	e.StartEngineIn("standalone")
	e.AwaitSucceed("first", "2/2")
	equal(t, "the ConfigMap", e.Kubectl("get", "configmap", "notes", "-o", "jsonpath={.data}"), `{"compacted":"yes","owner":"dba"}`)

	pod = finishUnseen(e.Request("second", db.Cluster, request))
	e.Kubectl("delete", "job", pod.Labels[batchv1.JobNameLabel])
	e.StartEngineIn("standalone")
	conditions := e.AwaitOp("second", opsv1.OpsFailed).Status.Conditions
	if cause := conditions[len(conditions)-1].Message; !strings.Contains(cause, "it is not run again") {
		t.Error(cause)
	}
	equal(t, "the Jobs that are left", e.Kubectl("get", "jobs", "-o", "name"), "")
	keptOut(e, "swordfish")
	e.Replay("-A")
}
