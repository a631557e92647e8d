package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/test/harness"
)

// injectProxy has a webhook put a container first in each new pod of the test's namespace, as a service mesh does.
func injectProxy(e *harness.Env) {
	inject(e, `[{"op": "add", "path": "/spec/containers/0", "value": {"name": "mesh", "image": "mesh:1",
		"env": [{"name": "LEVEL", "value": "its own"}], "resources": {"limits": {"cpu": "50m", "memory": "64Mi"}}}}]`)
}

// inject has a webhook apply a JSON patch, which adds one container, to each new pod of the test's namespace.
func inject(e *harness.Env, patch string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{
				UID: review.Request.UID, Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch),
			}
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	e.T.Cleanup(server.Close)
	meta := metav1.ObjectMeta{Name: e.Namespace}
	hook := &registration.MutatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []registration.MutatingWebhook{{
		Name: "mesh.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registration.SideEffectClassNone),
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
		ClientConfig: registration.WebhookClientConfig{
			URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
		Rules: []registration.RuleWithOperations{{
			Operations: []registration.OperationType{registration.Create},
			Rule:       registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}}
	e.Must(e.Client.Create(e.T.Context(), hook))
	e.T.Cleanup(func() { e.Must(e.Client.Delete(context.Background(), hook)) })
	e.Eventually("the webhook to take effect", func() error {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: "trial", Annotations: map[string]string{"trial": "true"}},
			Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{{Name: "init", Image: "trial"}},
				Containers:     []corev1.Container{{Name: "trial", Image: "trial"}},
				Volumes:        []corev1.Volume{{Name: "trial"}},
			},
		}
		if err := e.Client.Create(e.T.Context(), pod, client.DryRunAll); err != nil || len(pod.Spec.Containers) != 2 {
			return fmt.Errorf("a new pod has %d containers (%w)", len(pod.Spec.Containers), err)
		}
		return nil
	})
}

func TestAnInjectedProxyIsNotTakenForTheDatabase(t *testing.T) {
	e, db := harness.Parallel(t), harness.MySQL
	injectProxy(e)
	e.Create(db, "replicas: 1", "replicas: 1\n      podUpdatePolicy: PreferInPlace\n      env: [{name: LEVEL, value: low}]")
	before := e.PodUIDs(db)

	const vscale = "type: VerticalScaling, verticalScaling: [{componentName: mysql, " +
		"requests: {cpu: 2, memory: 3Gi}, limits: {cpu: 2, memory: 3Gi}}]"
	e.AwaitSucceed(e.Request("grow", db.Cluster, vscale), "1/1")
	memory := map[string]string{}
	for _, c := range e.Pods(db)[0].Status.ContainerStatuses {
		memory[c.Name] = c.Resources.Limits.Memory().String()
	}
	equal(t, "the memory of the proxy and the database", [2]string{memory["mesh"], memory["mysql"]}, [2]string{"64Mi", "3Gi"})
	equal(t, "pods", e.PodUIDs(db), before)

	t.Log("a new value of a variable reaches the database, even if the proxy has that value")
	e.Kubectl("patch", "cluster", db.Cluster, "--type=json", "-p",
		`[{"op": "replace", "path": "/spec/componentSpecs/0/env/0/value", "value": "its own"}]`)
	e.Eventually("the pod to be replaced", func() error {
		if uid := e.PodUIDs(db)[db.Pod(0)]; uid == "" || uid == before[db.Pod(0)] {
			return fmt.Errorf("its UID is %q", uid)
		}
		return nil
	})
}
