package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/record"
)

// withContent returns a body with the data that the log must not hold.
func (a *Actor) withContent(ctx context.Context, step record.Step, body []byte) ([]byte, error) {
	if step.Content.AccountPullSecrets {
		return a.withAccountPullSecrets(ctx, body)
	}
	var manifest unstructured.Unstructured
	if err := json.Unmarshal(body, &manifest.Object); err != nil {
		return nil, err
	}
	if err := a.addSecretData(ctx, step, &manifest); err != nil {
		return nil, err
	}
	if step.Content.Parameters != nil {
		if err := a.addParameters(ctx, step, &manifest); err != nil {
			return nil, err
		}
	}
	if step.Content.Template != nil {
		if err := a.addFiles(ctx, step, &manifest); err != nil {
			return nil, err
		}
	}
	return json.Marshal(manifest.Object)
}

// withAccountPullSecrets returns a pod with the pull secrets of its ServiceAccount after its own.
func (a *Actor) withAccountPullSecrets(ctx context.Context, body []byte) ([]byte, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(body, &pod); err != nil {
		return nil, err
	}
	var account corev1.ServiceAccount
	ref := record.Ref{Kind: record.KindServiceAccount, Namespace: pod.Namespace, Name: cmp.Or(pod.Spec.ServiceAccountName, "default")}
	// The API server says best what a missing one means for the pod.
	if err := a.get(ctx, ref, &account); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	for _, secret := range account.ImagePullSecrets {
		if !slices.Contains(pod.Spec.ImagePullSecrets, secret) {
			pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, secret)
		}
	}
	return json.Marshal(&pod)
}

// filled returns a copy of values with what their digests stand for.
func (a *Actor) filled(step record.Step, values map[string]string) (result map[string]string, err error) {
	raw, err := json.Marshal(values)
	if err == nil {
		raw, err = a.converter.Fill(step, raw)
	}
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(raw, &result)
	return result, err
}

// get reads an object in full. Nothing of it may reach a record.
func (a *Actor) get(ctx context.Context, ref record.Ref, into runtime.Object) error {
	return a.request(http.MethodGet, ref).Name(ref.Name).Do(ctx).Into(into)
}

// withRevisionChecked returns a pod's patch with the answer in place of a record.RevisionCheck, if it has one.
func (a *Actor) withRevisionChecked(step record.Step, body []byte) ([]byte, error) {
	var patch map[string]any
	var check record.RevisionCheck
	if json.Unmarshal(body, &patch) != nil {
		return body, nil
	}
	// A patch that copies a Cluster's annotations has others too. Its author must not be able to test guesses of a secret.
	annotations, _, _ := unstructured.NestedStringMap(patch, "metadata", "annotations")
	if len(annotations) != 1 || json.Unmarshal([]byte(annotations[record.AnnotationSameRevision]), &check) != nil {
		return body, nil
	}
	filled, err := a.filled(step, map[string]string{"inputs": check.Inputs})
	if err != nil {
		return nil, err
	}
	answer := "none"
	if record.ShortHash([]byte(filled["inputs"])) == check.Label {
		answer = check.Current
	}
	if err := unstructured.SetNestedField(patch, answer, "metadata", "annotations", record.AnnotationSameRevision); err != nil {
		return nil, err
	}
	return json.Marshal(patch)
}
