package kube

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"text/template"

	sprig "github.com/go-task/slim-sprig/v3"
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

func (a *Actor) addFiles(ctx context.Context, step record.Step, manifest *unstructured.Unstructured) error {
	files, err := a.render(ctx, step)
	if err != nil {
		return err
	}
	var before, annotations map[string]string
	if step.Verb != record.VerbCreate {
		if before, annotations, err = a.files(ctx, step.Target, ""); err != nil {
			return err
		}
	}
	revision, _ := strconv.Atoi(annotations[record.AnnotationEdition]) // A new one has none.
	if !maps.Equal(files, before) {
		revision++
	}
	data := map[string]any{}
	for name := range before {
		data[name] = nil
	}
	for name, text := range files {
		if step.Target.Kind == record.KindSecret {
			text = base64.StdEncoding.EncodeToString([]byte(text))
		}
		data[name] = text
	}
	manifest.Object["data"] = data
	return unstructured.SetNestedField(manifest.Object, strconv.Itoa(revision), "metadata", "annotations", record.AnnotationEdition)
}

// files reads those of a ConfigMap, of a Secret, or of one entry of a ComponentDefinition.
func (a *Actor) files(ctx context.Context, ref record.Ref, entry string) (files, annotations map[string]string, err error) {
	switch ref.Kind {
	case record.KindComponentDefinition:
		var definition unstructured.Unstructured
		err = a.get(ctx, ref, &definition)
		return record.InlineFiles(definition.GetAnnotations(), entry), definition.GetAnnotations(), err
	case record.KindSecret:
		var secret corev1.Secret
		files, err = map[string]string{}, a.get(ctx, ref, &secret)
		for name, data := range secret.Data {
			files[name] = string(data)
		}
		return files, secret.Annotations, err
	}
	var configMap corev1.ConfigMap
	err = a.get(ctx, ref, &configMap)
	return configMap.Data, configMap.Annotations, err
}

func (a *Actor) render(ctx context.Context, step record.Step) (map[string]string, error) {
	content, source := step.Content, *step.Content.Template
	templates, _, err := a.files(ctx, source, content.Entry)
	if apierrors.IsNotFound(err) && source.Kind == record.KindConfigMap {
		return nil, fmt.Errorf("its template, ConfigMap %s in namespace %s, does not exist", source.Name, source.Namespace)
	} else if err != nil {
		return nil, err
	}
	variables, err := a.filled(step, content.Variables)
	if err != nil {
		return nil, err
	}
	return renderFiles(templates, variables)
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

// renderFiles offers no function that reads the engine's environment, the network or the clock.
func renderFiles(templates, variables map[string]string) (map[string]string, error) {
	files := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		var text boundedText
		t, err := template.New(name).Option("missingkey=error").Funcs(sprig.HermeticTxtFuncMap()).Parse(templates[name])
		if err == nil {
			err = t.Execute(&text, variables)
		}
		if err != nil {
			return nil, err
		}
		files[name] = text.b.String()
	}
	return files, nil
}

type boundedText struct{ b strings.Builder }

func (t *boundedText) Write(p []byte) (int, error) {
	if t.b.Len()+len(p) > corev1.MaxSecretSize {
		return 0, fmt.Errorf("a rendered file is larger than the %d bytes that a ConfigMap holds", corev1.MaxSecretSize)
	}
	return t.b.Write(p)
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
