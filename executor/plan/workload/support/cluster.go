package support

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

const annotationHostNetwork = "kubeblocks.io/host-network"

func clusterFields(cluster *appsv1.Cluster) (f fields) {
	var backup struct{ Enabled bool }
	if raw := cluster.Spec.Backup; raw != nil {
		backup.Enabled = json.Unmarshal(raw.Raw, &backup) != nil || backup.Enabled
	}
	f.add(backup.Enabled, "spec.backup")
	for _, name := range []string{apis.AnnotationRestoreFrom, annotationHostNetwork} {
		f.add(cluster.Annotations[name] != "", "the annotation "+name)
	}
	return f
}

// laterOfComponent adds the fields of KubeBlocks 1.1.
func (f *fields) laterOfComponent(c *layout.Component) {
	spec, sharding := c.Spec, cmp.Or(c.Sharding, &appsv1.ClusterSharding{})
	f.add(spec.FlatInstanceOrdinal, "flatInstanceOrdinal")
	f.add(len(spec.Ordinals.Ranges)+len(spec.Ordinals.Discrete) > 0, "ordinals")
	f.add(spec.EnableInstanceAPI, "enableInstanceAPI")
	f.add(spec.Network != nil && apis.SetsAny(spec.Network.Raw), "network")
	f.add(slices.ContainsFunc(spec.VolumeClaimTemplates, namesClaims), "persistentVolumeClaimName")
	f.add(len(sharding.ShardTemplates) > 0, "shardTemplates")
	f.add(len(sharding.Offline) > 0, "offline")
	for _, t := range spec.Instances {
		f.laterOfTemplate(t)
	}
}

func (f *fields) laterOfTemplate(t appsv1.InstanceTemplate) {
	f.add(t.CompDef != "", "an instance template's compDef")
	f.add(t.ServiceVersion != "", "an instance template's serviceVersion")
	f.add(t.Canary, "an instance template's canary")
	f.add(slices.ContainsFunc(t.VolumeClaimTemplates, namesClaims), "persistentVolumeClaimName")
}

func namesClaims(t appsv1.VolumeClaimTemplate) bool { return t.PersistentVolumeClaimName != "" }
