package apis

import (
	"k8s.io/utils/ptr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// ShardSpec returns the spec of a shard template's shards. Each field that
// the template sets replaces the sharding's whole. The template may be nil.
func ShardSpec(sharding *appsv1.ClusterComponentSpec, t *appsv1.ShardTemplate) *appsv1.ClusterComponentSpec {
	if t == nil {
		return sharding
	}
	spec := *sharding
	if t.CompDef != nil || t.ServiceVersion != nil {
		spec.ComponentDef, spec.ServiceVersion = ptr.Deref(t.CompDef, ""), ptr.Deref(t.ServiceVersion, "")
	}
	spec.Replicas = ptr.Deref(t.Replicas, spec.Replicas)
	spec.Resources = ptr.Deref(t.Resources, spec.Resources)
	spec.Ordinals = ptr.Deref(t.Ordinals, spec.Ordinals)
	spec.FlatInstanceOrdinal = ptr.Deref(t.FlatInstanceOrdinal, spec.FlatInstanceOrdinal)
	if t.Labels != nil {
		spec.Labels = t.Labels
	}
	if t.Annotations != nil {
		spec.Annotations = t.Annotations
	}
	if t.Env != nil {
		spec.Env = t.Env
	}
	if t.SchedulingPolicy != nil {
		spec.SchedulingPolicy = t.SchedulingPolicy
	}
	if t.VolumeClaimTemplates != nil {
		spec.VolumeClaimTemplates = t.VolumeClaimTemplates
	}
	if t.Instances != nil {
		spec.Instances = t.Instances
	}
	return &spec
}
