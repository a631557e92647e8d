// Package standard makes the cluster that scenarios start from, and ops for it,
// so that the model and a real API server are given the same manifests.
// It is not a supported API.
package standard

import (
	_ "embed"
	"fmt"
	"maps"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/yaml"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

// Definitions holds the ComponentDefinitions db and proxy, the versions of db, and the ShardingDefinition db-shards.
//
//go:embed definitions.yaml
var Definitions []byte

//go:embed component.yaml
var component []byte

// Fields is a JSON object.
type Fields = map[string]any

// Changes says how a Cluster differs from the standard one.
type Changes struct {
	// Component and Spec are merge patches, of the component db and of the Cluster's spec.
	Component, Spec Fields
	// Also lists further components.
	Also []any
	// Shards makes db the template of a sharding s with that many shards.
	Shards int
}

// Cluster returns the manifest of the standard cluster under a name.
func Cluster(name string, changes Changes) (Fields, error) {
	db, err := merged(component, changes.Component)
	if err != nil {
		return nil, err
	}
	spec := Fields{"terminationPolicy": "Delete", "componentSpecs": append([]any{db}, changes.Also...)}
	if changes.Shards > 0 {
		spec["shardings"] = []any{Fields{"name": "s", "shardingDef": "db-shards", "shards": changes.Shards, "template": db}}
		spec["componentSpecs"] = append([]any{}, changes.Also...)
	}
	maps.Copy(spec, changes.Spec)
	return Fields{"apiVersion": appsv1.GroupVersion.String(), "kind": "Cluster", "metadata": Fields{"name": name}, "spec": spec}, nil
}

func merged(base []byte, patch Fields) (result Fields, err error) {
	sides := [][]byte{base, nil}
	if sides[1], err = yaml.Marshal(patch); err != nil || patch == nil {
		return result, yaml.Unmarshal(base, &result)
	}
	for i := range sides {
		if sides[i], err = yaml.YAMLToJSON(sides[i]); err != nil {
			return nil, err
		}
	}
	both, err := jsonpatch.MergePatch(sides[0], sides[1])
	if err != nil {
		return nil, err
	}
	return result, yaml.Unmarshal(both, &result)
}

var types = map[string]opsv1.OpsType{
	"verticalScaling": opsv1.TypeVerticalScaling, "horizontalScaling": opsv1.TypeHorizontalScaling,
	"stop": opsv1.TypeStop, "start": opsv1.TypeStart, "restart": opsv1.TypeRestart, "upgrade": opsv1.TypeUpgrade,
	"volumeExpansion": opsv1.TypeVolumeExpansion, "switchover": opsv1.TypeSwitchover, "expose": opsv1.TypeExpose,
	"rebuildFrom": opsv1.TypeRebuildInstance,
}

// Op returns the manifest of an OpsRequest from the YAML of its spec. The type
// follows from the body's key, and a body that is no list is taken as one entry,
// for component. A key "annotations" goes to the metadata.
func Op(name, cluster, component, text string) (Fields, error) {
	spec := Fields{"clusterName": cluster}
	if err := yaml.Unmarshal([]byte(text), &spec); err != nil {
		return nil, fmt.Errorf("op %s: %w", name, err)
	}
	metadata := Fields{"name": name}
	if annotations, found := spec["annotations"]; found {
		metadata["annotations"] = annotations
		delete(spec, "annotations")
	}
	if spec["custom"] != nil {
		spec["type"] = opsv1.TypeCustom
	}
	for key, kind := range types {
		body, found := spec[key]
		if !found {
			continue
		}
		spec["type"] = kind
		entry, single := body.(Fields)
		if !single || entry["components"] != nil {
			continue
		}
		if entry["componentName"] == nil && entry["componentObjectName"] == nil {
			entry["componentName"] = component
		}
		if spec[key] = []any{entry}; kind == opsv1.TypeUpgrade {
			spec[key] = Fields{"components": spec[key]}
		}
	}
	return Fields{"apiVersion": opsv1.GroupVersion.String(), "kind": "OpsRequest", "metadata": metadata, "spec": spec}, nil
}

// OpsDefinition returns the manifest of one.
func OpsDefinition(name string, spec Fields) Fields {
	return Fields{"apiVersion": opsv1.GroupVersion.String(), "kind": "OpsDefinition", "metadata": Fields{"name": name}, "spec": spec}
}
