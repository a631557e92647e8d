package workload

// An externally managed config is one that a ParamConfigRenderer describes, or that a Cluster supplies ready-made.
// It does not follow the vars, as other files do, but only the changes that its renderer names.

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// annotationDescribed holds what the renderer last said of a ConfigMap's files.
// A chart's upgrade may keep an old definition and not its renderer, and the files must still follow what they did.
const annotationDescribed = "opslog.io/described"

func (its *instanceSet) managed(t appsv1.FileTemplate) bool {
	return ptr.Deref(its.override(t).ExternalManaged, t.ExternalManaged)
}

// suppliedFiles returns the name of the ConfigMap that pods mount as it is, in place of a rendered one, or "".
func (its *instanceSet) suppliedFiles(t appsv1.FileTemplate) string {
	if own := its.override(t).ConfigMap; own != nil && its.managed(t) {
		return own.Name
	}
	return ""
}

// managedResource completes the resource of an externally managed config.
func (its *instanceSet) managedResource(t appsv1.FileTemplate, r ownedResource) (ownedResource, error) {
	c, files := its.Component, its.describedFiles(t)
	switch {
	case len(files) > 0:
	case !rendererMayDescribe(t) && its.d.View.Get(r.kind, r.name) != nil:
		return r, nil // The Cluster has taken the files over.
	case !rendererMayDescribe(t):
		return r, fmt.Errorf("config %s is externalManaged, so the Cluster's configs must name its configMap", t.Name)
	case !its.d.View.Knows(record.KindConfigRenderer):
		return r, fmt.Errorf("config %s is externalManaged, and the engine cannot read ParamConfigRenderers: see opslog doctor", t.Name)
	default:
		return r, fmt.Errorf("config %s is externalManaged, and no ParamConfigRenderer of ComponentDefinition %s describes it, "+
			"nor do the Cluster's configs name its configMap", t.Name, c.Def.Name)
	}
	r.content.Overrides = its.overrides(files)
	r.annotations = map[string]string{annotationDescribed: string(draft.JSON(files))}
	def := &c.Def.Spec
	managed := &record.Managed{
		Cluster: its.p.l.Cluster.Name, ClusterDomain: cmp.Or(its.d.View.Epoch.ClusterDomain, "cluster.local"),
		Definition: appsv1.ComponentDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: c.Def.Name},
			Spec:       appsv1.ComponentDefinitionSpec{Runtime: def.Runtime, ServiceKind: def.ServiceKind, Roles: def.Roles, Services: def.Services},
		},
		Component: appsv1.ClusterComponentSpec{
			Name: its.Name, ServiceVersion: c.Version, Replicas: c.Spec.Replicas, Resources: c.Spec.Resources,
			Env: c.Spec.Env, Volumes: c.Spec.Volumes, VolumeClaimTemplates: c.Spec.VolumeClaimTemplates,
			Instances: c.Spec.Instances, OfflineInstances: c.Spec.OfflineInstances, TLS: c.Spec.TLS, Issuer: c.Spec.Issuer,
		},
		Triggers: map[string]string{},
	}
	for _, file := range files {
		if len(file.ReRenderResourceTypes) > 0 {
			managed.Triggers[file.Name] = its.trigger(file)
		}
		// A Reconfiguring counts on new pods.
		if its.reloaded(file) && r.content.Overrides.Edition == "" {
			managed.Reloaded = append(managed.Reloaded, file.Name)
		}
	}
	// Even an op that changes no override has the files rendered, since someone may have edited them.
	managed.Basis = hash([]any{r.content.Template, its.override(t).Variables, r.content.Overrides.Edition, opsTaken(its.p.parameters(c))})
	r.content.Managed, r.applied = managed, hash([]any{managed.Basis, managed.Triggers, files})
	return r, nil
}

func rendererMayDescribe(t appsv1.FileTemplate) bool { return t.ExternalManaged && t.Template != "" }

// describedFiles returns the files of the definition's renderer that are, or may be, a template's. Failing that, it returns the last ones.
func (its *instanceSet) describedFiles(t appsv1.FileTemplate) (files []parametersv1.ConfigFile) {
	if !rendererMayDescribe(t) {
		return nil
	}
	if renderer := its.d.View.ConfigRenderer(its.Component.Def); renderer != nil {
		for _, file := range renderer.ConfigRenderer.Configs {
			if cmp.Or(file.TemplateName, t.Name) == t.Name {
				files = append(files, file)
			}
		}
	}
	rendered := its.d.View.Get(record.KindConfigMap, its.filesName(t))
	if len(files) == 0 && rendered != nil && json.Unmarshal([]byte(rendered.Annotations[annotationDescribed]), &files) != nil {
		return nil
	}
	return files
}

// trigger returns a hash of what a file follows. The vars list a member or a shard until it has left, which is after the spec has changed.
func (its *instanceSet) trigger(file parametersv1.ConfigFile) string {
	c, followed := its.Component, map[parametersv1.ReRenderResourceType]any{}
	for _, change := range file.ReRenderResourceTypes {
		switch {
		case change == parametersv1.ReRenderOnResources:
			followed[change] = resourcesHash(c.Resources(""))
		case change == parametersv1.ReRenderOnReplicas:
			followed[change] = []any{c.Spec.Replicas, its.roster()}
		case change == parametersv1.ReRenderOnTLS && c.Spec.TLS:
			followed[change] = c.Spec.Issuer
		case change == parametersv1.ReRenderOnShards && c.Sharding != nil:
			followed[change] = []any{c.Sharding.Shards, c.Spec.Replicas, its.shardRosters()}
		}
	}
	return hash(followed)
}

func (its *instanceSet) shardRosters() map[string][]string {
	rosters := map[string][]string{}
	for _, shard := range its.p.of(its.Component) {
		if shard.memory.Shard != record.StandingLeft {
			rosters[shard.Name] = shard.roster()
		}
	}
	return rosters
}

// reloaded reports whether a file is a list of members that the database follows by itself, so that a scaling need roll no pod.
func (its *instanceSet) reloaded(file parametersv1.ConfigFile) bool {
	follows := func(change parametersv1.ReRenderResourceType) bool {
		return slices.Contains(file.ReRenderResourceTypes, change)
	}
	listsMembers := follows(parametersv1.ReRenderOnReplicas) || follows(parametersv1.ReRenderOnShards)
	if !listsMembers || follows(parametersv1.ReRenderOnResources) {
		return false
	}
	return slices.ContainsFunc(its.parametersDefinitions(), func(d *record.ParametersDefinition) bool {
		return d.FileName == file.Name && d.AutoReload
	})
}
