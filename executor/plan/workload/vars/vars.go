// Package vars resolves a definition's vars to what its containers, templates and actions get.
//
// A value that takes more than the view, such as that of an expression, is a placeholder here.
// The executor works it out from the step's Expressions. It is not a supported API.
package vars

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// Workload is what only the workload planner knows of a Cluster's instance sets.
type Workload interface {
	// Pods names those that a list of pods holds.
	Pods(*layout.InstanceSet) []string
	// Replicas is the number that a var gives.
	Replicas(*layout.InstanceSet) int
	// Roster names those that the spec yields, and the members that have yet to leave.
	Roster(*layout.InstanceSet) []string
	// Services returns the definition's that are switched on.
	Services(*layout.InstanceSet) []appsv1.ComponentService
	// Removed reports whether a shard has left the database.
	Removed(*layout.InstanceSet) bool
}

// Resolved is the vars of one instance set.
type Resolved struct {
	// Env holds them all as a container would, with what is left of $(NAME) for the kubelet to expand.
	Env []corev1.EnvVar
	// Plain holds those of them that are complete, and hold no credential. They may go into a ConfigMap.
	Plain map[string]string
	// ForTemplates holds the values that templates see. It stays the same when a role changes.
	ForTemplates map[string]string
	// FromConfigMaps holds placeholders for more that templates see: the vars that the kubelet reads from ConfigMaps.
	FromConfigMaps map[string]string
	// Secrets names those of other components and Clusters that a pod has to be replaced to follow.
	Secrets []string
	// Expressions is keyed by placeholder.
	Expressions map[string]record.Expression
	// Waits says why some vars are left out for now. Incomplete says that one of those could not be in Plain.
	Waits      []record.Wait
	Incomplete bool
}

// value is one var as its source gave it.
type value struct {
	record.Var
	// from is set if the kubelet reads it.
	from *corev1.EnvVarSource
	// credential keeps it out of Plain.
	credential bool
	// byRole says that it changes with the pods' roles, and pending that its source will have it later.
	byRole, pending bool
}

func text(s string) *value { return &value{Var: record.Var{Value: s}} }

type resolver struct {
	l        *layout.Layout
	self     *layout.InstanceSet
	workload Workload
	// bound holds what each serviceRef offers.
	bound map[string]*offer
	// current is the name of the var at hand.
	current string
	result  Resolved
}

// Resolve returns an error for vars that cannot work as the Cluster and its definitions are written.
func Resolve(l *layout.Layout, its *layout.InstanceSet, workload Workload) (*Resolved, error) {
	r := &resolver{l: l, self: its, workload: workload}
	if err := r.bindServiceRefs(); err != nil {
		return nil, err
	}
	var values []value
	for _, v := range its.Component.Def.Spec.Vars {
		yielded, err := r.resolve(v)
		if err != nil {
			return nil, fmt.Errorf("var %s of ComponentDefinition %s: %w", v.Name, its.Component.Def.Name, err)
		}
		for _, next := range yielded {
			if !next.Unset || next.Expression != "" {
				values = append(slices.DeleteFunc(values, func(old value) bool { return old.Name == next.Name }), next)
			}
		}
	}
	r.deliver(values)
	return &r.result, nil
}

// resolve returns the var itself, and then those that it yields for several components.
func (r *resolver) resolve(v appsv1.EnvVar) ([]value, error) {
	r.current = v.Name
	yielded, err := r.read(v)
	if err != nil {
		return nil, err
	}
	if len(yielded) == 0 {
		yielded = []value{{Var: record.Var{Value: v.Value, Unset: v.ValueFrom != nil && v.Value == ""}}}
	}
	own := &yielded[0]
	own.Name = v.Name
	switch {
	case own.credential, v.Expression == "":
		// KubeBlocks does not apply the expression of a credential either.
	case own.from != nil && own.Key == nil:
		return nil, errExpressionOverSecret
	default:
		own.Expression, own.from = v.Expression, nil
	}
	return yielded, nil
}

// Settable names the vars whose current values a call may bring. A name that ends in * stands for all that begin so.
func Settable(def *appsv1.ComponentDefinition) (names []string) {
	for _, v := range def.Spec.Vars {
		from := v.ValueFrom
		if from == nil {
			from = &appsv1.VarSource{}
		}
		readByKubelet := from.ConfigMapKeyRef != nil && v.Expression == ""
		if from.SecretKeyRef != nil || from.CredentialVarRef != nil || readByKubelet {
			continue
		}
		if names = append(names, v.Name); selectorOf(from).MultipleClusterObjectOption != nil {
			names = append(names, v.Name+"_*")
		}
	}
	return names
}
