// Package support says what standalone mode refuses, so that nothing which it lacks is half run.
//
// A refusal names every such field at once. It is not a supported API.
package support

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

// fields are the unsupported ones that a manifest uses.
type fields []string

func (f *fields) add(used bool, field string) {
	if used && !slices.Contains(*f, field) {
		*f = append(*f, field)
	}
}

// of says who uses the fields. It is empty if there are none.
func (f fields) of(owner string) string {
	if len(f) == 0 {
		return ""
	}
	return owner + " uses " + strings.Join(f, ", ")
}

func refuse(uses ...string) error {
	var distinct fields
	for _, use := range uses {
		distinct.add(use != "", use)
	}
	if len(distinct) == 0 {
		return nil
	}
	return fmt.Errorf("%s, which standalone mode does not support", strings.Join(distinct, "; and "))
}

// CheckCluster refuses a Cluster for fields that are no component's. It then names its components' too.
func CheckCluster(l *layout.Layout) error {
	own := clusterFields(l.Cluster)
	own.add(!l.View.Epoch.Forecast && layout.AsksForRestore(l.Object), "restore")
	if len(own) == 0 {
		return nil
	}
	return check(l, own, l.Components...)
}

// CheckComponent refuses a component for its own fields, and for those of its definitions.
func CheckComponent(l *layout.Layout, c *layout.Component) error { return check(l, nil, c) }

// CheckManifest refuses a Cluster for its own fields and its components', whatever its definitions are.
func CheckManifest(cluster *appsv1.Cluster) error {
	all := clusterFields(cluster)
	for _, c := range layout.ComponentsOf(cluster) {
		all.ofComponent(c, false)
	}
	return refuse(all.of("Cluster " + cluster.Namespace + "/" + cluster.Name))
}

// CheckDefinition refuses a ComponentDefinition that no Cluster could run.
func CheckDefinition(def *appsv1.ComponentDefinition) error { return refuse(definitionUse(def)) }

// CheckSharding refuses a ShardingDefinition that no Cluster could run.
func CheckSharding(def *appsv1.ShardingDefinition) error { return refuse(shardingUse(def)) }

// CheckTemplate refuses an instance template that a request adds.
func CheckTemplate(t appsv1.InstanceTemplate) error {
	var f fields
	f.laterOfTemplate(t)
	return refuse(f.of("the request"))
}

// check refuses the fields of a Cluster that are known already, with those of some of its components and of their definitions.
func check(l *layout.Layout, own fields, components ...*layout.Component) error {
	var definitions []string
	for _, c := range components {
		own.ofComponent(c, l.View.Epoch.Forecast)
		definitions = append(definitions, shardingUse(c.ShardingDef), definitionUse(c.Def))
	}
	return refuse(append([]string{own.of("the Cluster")}, definitions...)...)
}

// ofComponent adds what a component's spec uses. In a forecast, standalone mode plays KubeBlocks 1.1.
func (f *fields) ofComponent(c *layout.Component, forecast bool) {
	f.filesOfComponent(c)
	if !forecast {
		f.laterOfComponent(c)
	}
}

func definitionUse(def *appsv1.ComponentDefinition) string {
	if def == nil {
		return ""
	}
	var f fields
	f.add(def.Spec.HostNetwork != nil && def.Spec.Runtime.HostNetwork, "hostNetwork with runtime.hostNetwork")
	f.accessOfDefinition(def)
	f.filesOfDefinition(def)
	f.actionsOfDefinition(def)
	f.sidecarOfDefinition(def)
	return f.of("ComponentDefinition " + def.Name)
}

func shardingUse(def *appsv1.ShardingDefinition) string {
	if def == nil {
		return ""
	}
	var f fields
	f.actionsOfSharding(def)
	f.sidecarOfSharding(def)
	return f.of("ShardingDefinition " + def.Name)
}
