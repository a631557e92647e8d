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
	if uses = slices.DeleteFunc(uses, func(use string) bool { return use == "" }); len(uses) == 0 {
		return nil
	}
	return fmt.Errorf("%s, which standalone mode does not support", strings.Join(uses, "; and "))
}

// CheckCluster refuses a Cluster for fields that are no component's. It then names its components' too.
func CheckCluster(l *layout.Layout) error {
	own := clusterFields(l).of("the Cluster")
	if own == "" {
		return nil
	}
	uses := []string{own}
	for _, c := range l.Components {
		for _, use := range componentUses(l, c) {
			if !slices.Contains(uses, use) {
				uses = append(uses, use)
			}
		}
	}
	return refuse(uses...)
}

// CheckComponent refuses a component for its own fields, and for those of its definitions.
func CheckComponent(l *layout.Layout, c *layout.Component) error {
	return refuse(componentUses(l, c)...)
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

func componentUses(l *layout.Layout, c *layout.Component) []string {
	var f fields
	f.accessOfComponent(c)
	f.filesOfComponent(c)
	f.varsOfComponent(c)
	if !l.View.Epoch.Forecast {
		f.laterOfComponent(c)
	}
	return []string{f.of("component " + c.Name), shardingUse(c.ShardingDef), definitionUse(c.Def)}
}

func definitionUse(def *appsv1.ComponentDefinition) string {
	if def == nil {
		return ""
	}
	var f fields
	f.add(def.Spec.DisableDefaultHeadlessService, "disableDefaultHeadlessService")
	f.accessOfDefinition(def)
	f.filesOfDefinition(def)
	f.varsOfDefinition(def)
	f.actionsOfDefinition(def)
	f.sidecarOfDefinition(def)
	return f.of("ComponentDefinition " + def.Name)
}

func shardingUse(def *appsv1.ShardingDefinition) string {
	if def == nil {
		return ""
	}
	var f fields
	f.accessOfSharding(def)
	f.actionsOfSharding(def)
	f.sidecarOfSharding(def)
	return f.of("ShardingDefinition " + def.Name)
}
