package view

import (
	"cmp"
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// Reference is a serviceRef to another Cluster.
type Reference struct {
	Cluster  record.Key
	Selector *appsv1.ClusterServiceSelector
}

// References returns those of a Cluster, which may be nil.
func References(cluster *appsv1.Cluster) (all []Reference) {
	if cluster == nil {
		return nil
	}
	add := func(spec *appsv1.ClusterComponentSpec) {
		for _, ref := range spec.ServiceRefs {
			if s := ref.ClusterServiceSelector; s != nil {
				all = append(all, Reference{record.Key{Namespace: cmp.Or(ref.Namespace, cluster.Namespace), Name: s.Cluster}, s})
			}
		}
	}
	for i := range cluster.Spec.ComponentSpecs {
		add(&cluster.Spec.ComponentSpecs[i])
	}
	for i := range cluster.Spec.Shardings {
		add(&cluster.Spec.Shardings[i].Template)
	}
	return all
}

// AccountSecret names the Secret of a selector's credential.
func AccountSecret(s *appsv1.ClusterServiceSelector) string {
	return apis.AccountSecretName(apis.WorkloadName(s.Cluster, s.Credential.Component), s.Credential.Name)
}

// ComponentSpec returns that of a component or a shard of a Cluster. Either may be nil.
func ComponentSpec(cluster *appsv1.Cluster, name string) *appsv1.ClusterComponentSpec {
	if cluster == nil {
		return nil
	}
	for i, spec := range cluster.Spec.ComponentSpecs {
		if spec.Name == name {
			return &cluster.Spec.ComponentSpecs[i]
		}
	}
	for i, sharding := range cluster.Spec.Shardings {
		if strings.HasPrefix(name, sharding.Name+"-") {
			return &cluster.Spec.Shardings[i].Template
		}
	}
	return nil
}

func (v *View) takeReferenced(r *record.Record) bool {
	o := r.Object()
	if o != nil && !o.Gone {
		v.Referenced = append(v.Referenced, o)
	}
	return o != nil
}

// Referent returns an object that a serviceRef leads to, or nil.
func (v *View) Referent(ref record.Ref) *record.Object {
	if i := slices.IndexFunc(v.Referenced, func(o *record.Object) bool { return o.Ref == ref }); i >= 0 {
		return v.Referenced[i]
	}
	return nil
}

// Referents returns such objects of one kind and Cluster, by name.
func (v *View) Referents(kind record.Kind, cluster record.Key) []*record.Object {
	objects := slices.DeleteFunc(slices.Clone(v.Referenced), func(o *record.Object) bool { return o.Kind != kind || o.Key() != cluster })
	slices.SortFunc(objects, byName)
	return objects
}
