package kube

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/reconfigure"
)

// storedOverrides is the Secret of a component's parameters. One that does not exist has none.
type storedOverrides struct {
	reconfigure.Overrides
	data    map[string]string
	edition int
}

func (a *Actor) overrides(ctx context.Context, secret record.Ref) (stored storedOverrides, err error) {
	data, annotations, err := a.files(ctx, secret, "")
	if err != nil && !apierrors.IsNotFound(err) {
		return stored, err
	}
	stored.data = data
	stored.edition, _ = strconv.Atoi(annotations[record.AnnotationEdition]) // A new one has none.
	if stored.Overrides, err = reconfigure.Decode(data); err != nil {
		return stored, refusal{fmt.Errorf("%s cannot be read: %w", secret, err)}
	}
	return stored, nil
}

// applyOverrides lays a component's parameters over its files. It reads them live, so a view that lags cannot drop one.
func (a *Actor) applyOverrides(ctx context.Context, step record.Step, files map[string]string) error {
	wanted := step.Content.Overrides
	if wanted == nil {
		return nil
	}
	stored, err := a.overrides(ctx, record.Ref{Kind: record.KindSecret, Namespace: step.Target.Namespace, Name: wanted.Secret})
	if err != nil {
		return err
	}
	return stored.Apply(wanted.Files, files)
}

// changedOverrides returns the target's overrides with a step's change made, or the refusal of that change. It writes nothing.
func (a *Actor) changedOverrides(ctx context.Context, step record.Step) (storedOverrides, error) {
	change := step.ParameterChange()
	stored, err := a.overrides(ctx, step.Target)
	if err != nil {
		return stored, err
	}
	addon, err := a.addon(ctx, change)
	if err != nil {
		return stored, err
	}
	files := map[string]string{}
	for _, name := range change.ConfigMaps {
		rendered, _, err := a.files(ctx, record.Ref{Kind: record.KindConfigMap, Namespace: step.Target.Namespace, Name: name}, "")
		if err != nil {
			return stored, err
		}
		maps.Copy(files, rendered)
	}
	values, err := a.requestedValues(step)
	if err == nil {
		err = addon.Change(stored.Overrides, values, files)
	}
	if err != nil {
		return stored, refusal{err}
	}
	return stored, nil
}

func (a *Actor) addon(ctx context.Context, change *record.ParameterChange) (reconfigure.Addon, error) {
	addon := reconfigure.Addon{Files: change.Files, Definitions: make([]parametersv1.ParametersDefinition, len(change.Definitions))}
	for i, name := range change.Definitions {
		var live unstructured.Unstructured
		if err := a.get(ctx, record.Ref{Kind: record.KindParametersDefinition, Name: name}, &live); err != nil {
			return addon, err
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &addon.Definitions[i]); err != nil {
			return addon, refusal{err}
		}
	}
	return addon, nil
}

func (a *Actor) requestedValues(step record.Step) (map[string]*string, error) {
	raw, _ := json.Marshal(step.ParameterChange().Parameters) // It is made of strings.
	raw, err := a.converter.Fill(step, raw)
	if err != nil {
		return nil, err
	}
	var pairs []opsv1.ParameterPair
	err = json.Unmarshal(raw, &pairs)
	values := map[string]*string{}
	for _, pair := range pairs {
		values[pair.Key] = pair.Value
	}
	return values, err
}

// addParameters gives a Secret the changed overrides, and a new edition if they differ from those that it has.
func (a *Actor) addParameters(ctx context.Context, step record.Step, secret *unstructured.Unstructured) error {
	stored, err := a.changedOverrides(ctx, step)
	if err != nil {
		return err
	}
	changed := stored.Encode()
	if maps.Equal(changed, stored.data) {
		return nil
	}
	data := map[string]any{}
	for file := range stored.data {
		data[file] = nil
	}
	for file, text := range changed {
		data[file] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	secret.Object["data"] = data
	return unstructured.SetNestedField(secret.Object, strconv.Itoa(stored.edition+1), "metadata", "annotations", record.AnnotationEdition)
}
