package custom

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

func (s *liveStep) checkPreconditions(ctx context.Context) error {
	conditions := s.definition.Spec.PreConditions
	values, unknown, err := s.values(ctx, s.entry, func(name string) bool {
		return slices.ContainsFunc(conditions, func(c opsv1.PreCondition) bool { return mayRead(c, name) })
	})
	if err != nil {
		return err
	}
	ref := s.local(record.KindCluster, s.op.Spec.ClusterName)
	cluster, err := s.API.Get(ctx, ref)
	if err != nil {
		return err
	} else if cluster == nil {
		return stale(ref)
	}
	components, err := s.components(ctx, cluster)
	if err != nil {
		return err
	}
	for _, component := range components {
		// As in KubeBlocks, every number is a float.
		var data map[string]any
		raw, _ := json.Marshal(map[string]any{"cluster": cluster, "component": component, "parameters": values, "params": values})
		if err := json.Unmarshal(raw, &data); err != nil {
			return err
		}
		for i, condition := range conditions {
			if condition.Rule == nil || slices.ContainsFunc(unknown, func(name string) bool { return mayRead(condition, name) }) {
				continue
			}
			switch result, err := evaluate(condition.Rule.Expression, data, nil); {
			case err != nil:
				return Invalid("precondition %d of OpsDefinition %s cannot be evaluated: %s", i+1, s.Definition, withoutValues(err))
			case result == "false":
				return unmet(condition.Rule.Message)
			}
		}
	}
	return nil
}

// mayRead reports whether a precondition could depend on a parameter.
func mayRead(condition opsv1.PreCondition, parameter string) bool {
	has := func(word string) bool {
		return condition.Rule != nil && strings.Contains(condition.Rule.Expression, word)
	}
	return has("param") && (has(parameter) || has("range") || has("len"))
}

// components returns KubeBlocks' Components or, where there are none, one that is made of what the Cluster says.
func (s *liveStep) components(ctx context.Context, cluster map[string]any) (found []map[string]any, err error) {
	for _, name := range s.Workloads {
		component, err := s.API.Get(ctx, s.local(record.KindComponent, name))
		if err != nil {
			return nil, err
		}
		if component != nil {
			found = append(found, component)
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	spec, status := entryOf(cluster, "componentSpecs", "components", s.Component)
	if spec == nil {
		var sharding map[string]any
		sharding, status = entryOf(cluster, "shardings", "shardings", s.Component)
		spec, _ = sharding["template"].(map[string]any)
	}
	if spec = maps.Clone(spec); spec == nil {
		return nil, fmt.Errorf("the Cluster has no component %s", s.Component)
	}
	spec["compDef"] = spec["componentDef"]
	metadata := map[string]any{"namespace": s.Op.Namespace, "name": apis.WorkloadName(s.op.Spec.ClusterName, s.Component)}
	return []map[string]any{{"metadata": metadata, "spec": spec, "status": status}}, nil
}

// entryOf returns the element of that name in a list of the Cluster's spec, and its status.
func entryOf(cluster map[string]any, inSpec, inStatus, name string) (spec, status map[string]any) {
	entries, _, _ := unstructured.NestedSlice(cluster, "spec", inSpec)
	for _, entry := range entries {
		if entry, _ := entry.(map[string]any); entry["name"] == name {
			spec = entry
		}
	}
	if status, _, _ = unstructured.NestedMap(cluster, "status", inStatus, name); status == nil {
		status = map[string]any{"phase": ""}
	}
	return spec, status
}
