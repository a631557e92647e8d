package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/workload/vars"
	"github.com/opslog/opslog/executor/render"
)

// filler puts values in the place of digests, and those of one step's expressions in the place of their placeholders.
type filler struct {
	*convert.Converter
	results map[string]string
}

var placeholder = regexp.MustCompile(`"` + record.ExpressionPrefix + `[0-9a-f]+"`)

// Fill is for the values of vars. What an expression gives is not searched for digests again.
func (f filler) Fill(step record.Step, values []byte) ([]byte, error) {
	filled, err := f.Converter.Fill(step, values)
	if err != nil || len(f.results) == 0 {
		return filled, err
	}
	return placeholder.ReplaceAllFunc(filled, func(quoted []byte) []byte {
		if result, known := f.results[strings.Trim(string(quoted), `"`)]; known {
			quoted, _ = json.Marshal(result) // A string always encodes.
		}
		return quoted
	}), nil
}

// withResults returns an actor for one step, which knows the values of that step's expressions.
func (a *Actor) withResults(ctx context.Context, step record.Step) (*Actor, error) {
	results := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(step.Expressions)) {
		var err error
		if results[key], err = a.evaluate(ctx, step, step.Expressions[key]); err != nil {
			return nil, err
		}
	}
	forStep := *a
	forStep.converter.results = results
	return &forStep, nil
}

// evaluate applies the expressions in order. Each sees the results of the earlier ones, and $(NAME) is expanded last.
func (a *Actor) evaluate(ctx context.Context, step record.Step, e record.Expression) (string, error) {
	all, fields := slices.Clone(e.Vars), map[string]string{}
	for i := range all {
		v := &all[i]
		filled, err := a.filled(step, map[string]string{"value": v.Value, "expression": v.Expression})
		if err != nil {
			return "", err
		}
		if v.Value, v.Expression = filled["value"], filled["expression"]; v.Key != nil {
			if err := a.readKey(ctx, step.Target.Namespace, v); err != nil {
				return "", fmt.Errorf("var %s: %w", v.Name, err)
			}
		}
		if !v.Unset {
			fields[vars.FieldName(v.Name)] = v.Value
		}
	}
	for i, v := range all {
		if v.Expression == "" {
			continue
		}
		text, err := render.Text(v.Expression, fields)
		if err != nil {
			return "", fmt.Errorf("the expression of var %s: %w", v.Name, err)
		}
		all[i].Value, all[i].Unset = text, false
		fields[vars.FieldName(v.Name)] = all[i].Value
	}
	result, _ := vars.Expand(all, e.Name)
	return result, nil
}

func (a *Actor) readKey(ctx context.Context, namespace string, v *record.Var) error {
	var source corev1.ConfigMap
	err := a.get(ctx, record.Ref{Kind: record.KindConfigMap, Namespace: namespace, Name: v.Key.Name}, &source)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	value, found := source.Data[v.Key.Key]
	if !found && !ptr.Deref(v.Key.Optional, false) {
		return fmt.Errorf("there is no ConfigMap %s with the key %s", v.Key.Name, v.Key.Key)
	}
	v.Value, v.Unset = value, !found
	return nil
}

// withVars returns a body with the values of vars: in the env of a new pod, or as all the data of a ConfigMap.
func (a *Actor) withVars(ctx context.Context, step record.Step, body []byte) ([]byte, error) {
	switch {
	case step.Content != nil && step.Content.Env != nil:
		return a.withEnvData(ctx, step, body)
	case step.Target.Kind != record.KindPod || step.Verb != record.VerbCreate || len(step.Expressions) == 0:
		return body, nil
	}
	var pod corev1.Pod
	if err := json.Unmarshal(body, &pod); err != nil {
		return nil, err
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for i, e := range container.Env {
			if result, known := a.converter.results[e.Value]; known {
				container.Env[i].Value = result
			}
		}
	}
	return json.Marshal(&pod)
}

func (a *Actor) withEnvData(ctx context.Context, step record.Step, body []byte) ([]byte, error) {
	values, err := a.filled(step, *step.Content.Env)
	if err != nil {
		return nil, err
	}
	var before corev1.ConfigMap
	if step.Verb != record.VerbCreate {
		if err := a.get(ctx, step.Target, &before); err != nil {
			return nil, err
		}
	}
	// A merge keeps the keys that it does not name.
	data := map[string]any{}
	for name := range before.Data {
		data[name] = nil
	}
	for name, value := range values {
		data[name] = value
	}
	var manifest map[string]any
	if err := json.Unmarshal(body, &manifest); err != nil {
		return nil, err
	}
	manifest["data"] = data
	return json.Marshal(manifest)
}
