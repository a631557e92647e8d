package workload

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload/vars"
)

// varSources answers for a Planner what the vars ask of it.
type varSources struct {
	p *Planner
	// forActions leaves the members that are on their way out off the lists of pods.
	forActions bool
	// forHandOver counts them among the replicas. Addons' scripts look for the leader in the list, and do nothing for one replica.
	forHandOver bool
}

// Pods gives a starting container the members that have yet to leave too, since it may be one of them.
// An action gets them only while a newcomer may have to copy one.
func (s varSources) Pods(of *layout.InstanceSet) []string {
	its := s.p.instanceSets[of.Name]
	if !s.forActions || its.awaitsNewcomer() {
		return its.roster()
	}
	return slices.DeleteFunc(its.roster(), func(name string) bool { return !its.Wants(name) })
}

func (s varSources) Replicas(of *layout.InstanceSet) int {
	if s.forHandOver {
		return len(s.Pods(of))
	}
	return int(of.Component.Spec.Replicas)
}

func (s varSources) Roster(of *layout.InstanceSet) []string {
	return s.p.instanceSets[of.Name].roster()
}

func (s varSources) Services(of *layout.InstanceSet) []appsv1.ComponentService {
	return declaredServices(of.Component)
}

func (s varSources) Removed(of *layout.InstanceSet) bool {
	return s.p.instanceSets[of.Name].memory.Shard == record.StandingLeft
}

// resolveVars also sets those of actions. No value is part of a pod's revision.
func (its *instanceSet) resolveVars() (err error) {
	if its.vars, err = vars.Resolve(its.p.l, its.InstanceSet, varSources{p: its.p}); err != nil {
		return err
	}
	// Its actions may ask a member that is leaving.
	if its.writtenForOpslog() {
		its.Vars = its.varsNotOverridden()
		return nil
	}
	its.Vars = its.vars.Plain
	shrinks := func(other *layout.InstanceSet) bool {
		return max(len(its.p.instanceSets[other.Name].memory.Members), len(other.Pods)) > len(other.Instances)
	}
	if len(its.Vars) == 0 || !slices.ContainsFunc(its.p.l.InstanceSets(), shrinks) {
		return nil
	}
	forActions, err := vars.Resolve(its.p.l, its.InstanceSet, varSources{p: its.p, forActions: true})
	if err != nil {
		return err
	}
	forHandOver, err := vars.Resolve(its.p.l, its.InstanceSet, varSources{p: its.p, forHandOver: true})
	if err != nil {
		return err
	}
	its.Vars, its.HandOverVars = forActions.Plain, forHandOver.Plain
	maps.Copy(its.vars.Expressions, forActions.Expressions)
	maps.Copy(its.vars.Expressions, forHandOver.Expressions)
	return nil
}

// writtenForOpslog reports whether the definition asks for what KubeBlocks does not give, and so cannot count on its ways.
// Nothing that its pods run comes from a ConfigMap of vars, because whoever edits one could run code.
func (its *instanceSet) writtenForOpslog() bool {
	annotations := its.Component.Def.Annotations
	inline := func(t appsv1.FileTemplate) bool {
		return t.Template == "" && len(record.InlineFiles(annotations, t.Name)) > 0
	}
	return annotations[annotationCertificate] != "" || slices.ContainsFunc(its.fileTemplates(), inline)
}

// varsNotOverridden returns the plain vars, less those that something overrides in a sidecar's environment.
func (its *instanceSet) varsNotOverridden() map[string]string {
	c, values := its.Component, maps.Clone(its.vars.Plain)
	leaveOut := func(env []corev1.EnvVar) {
		for _, e := range env {
			delete(values, e.Name)
		}
	}
	leaveOut(c.Spec.Env)
	for _, template := range c.Spec.Instances {
		leaveOut(template.Env)
	}
	for _, action := range agentActions(c) {
		if action.Exec != nil {
			leaveOut(action.Exec.Env)
		}
	}
	return values
}

func (its *instanceSet) wantsEnv() bool {
	nameTaken := slices.ContainsFunc(its.fileTemplates(), func(t appsv1.FileTemplate) bool { return t.Name == "env" })
	return len(its.Component.Def.Spec.Vars) > 0 && !its.writtenForOpslog() && !nameTaken
}

// envName returns that of the ConfigMap with the plain vars, or "" if the pods hold those themselves.
func (its *instanceSet) envName() string {
	if !its.wantsEnv() || its.envRefused() {
		return ""
	}
	return its.Workload + "-env"
}

func (its *instanceSet) envResource() ownedResource {
	return ownedResource{
		kind: record.KindConfigMap, name: its.Workload + "-env", why: "give the containers the definition's vars", fields: draft.Fields{},
		content: &record.Content{Env: &its.vars.Plain}, applied: hash(its.vars.Plain),
	}
}

// envRefusals is how often that ConfigMap must have been refused before pods do without it.
const envRefusals = 5

// envRefused reports whether a component that has run cannot get that ConfigMap, as when a quota is full or a user has taken the name.
// Its pods may have come from a release that made none, and their repair must not depend on it.
func (its *instanceSet) envRefused() bool {
	target := its.d.Ref(record.KindConfigMap, its.Workload+"-env")
	if its.d.View.Get(target.Kind, target.Name) != nil || len(its.Pods)+len(its.Claims) == 0 {
		return false
	}
	tried, _ := its.d.Attempt(record.Step{Verb: record.VerbCreate, Target: target})
	return tried.Failures >= envRefusals && tried.Failure.Class != record.FailureUnreachable
}

// retryEnv keeps asking for a ConfigMap that was refused. The wait holds up no op.
func (its *instanceSet) retryEnv() {
	if its.wantsEnv() && its.envRefused() && len(its.vars.Waits) == 0 {
		its.p.guardWaits = append(its.p.guardWaits, its.d.Try(its.resourceStep(its.envResource(), nil))...)
	}
}

// addVarResources adds that ConfigMap. While a var is awaited, it and the files stay as they are.
func (its *instanceSet) addVarResources() {
	if its.envName() != "" {
		its.resources = append(its.resources, its.envResource())
	}
	for i, r := range its.resources {
		if r.content == nil {
			continue
		}
		// Like the templates themselves, these are read when files are rendered, and are no reason to render them.
		if r.content.Template != nil {
			r.content.Variables = merged(its.vars.FromConfigMaps, r.content.Variables)
		}
		if readsVars := r.content.Template != nil || r.content.Env != nil; readsVars && len(its.vars.Waits) > 0 {
			its.resources[i].onHold = true
		}
	}
}

// resourcesSettled passes over a ConfigMap of vars that is about to be written. That follows roles and other Clusters,
// and an op that came at such a moment would be refused for the Cluster's phase.
func (its *instanceSet) resourcesSettled() bool {
	return !slices.ContainsFunc(its.resources, func(r ownedResource) bool {
		followsVars := r.content != nil && r.content.Env != nil && !r.onHold
		return !followsVars && its.outdated(r)
	})
}

// varsAllow reports whether a pod made now would get its vars. A member that has run before can do with those that it had.
func (its *instanceSet) varsAllow(pod string) bool {
	current := len(its.vars.Waits) == 0
	name := its.envName()
	if name == "" {
		return current
	}
	o := its.d.View.Get(record.KindConfigMap, name)
	if its.memory.Booting || its.memory.Members[pod] == record.StandingNew {
		return current && o != nil && o.Annotations[annotationApplied] == hash(its.vars.Plain)
	}
	return o != nil && !its.vars.Incomplete
}

// setEnv gives a container the vars, then its own env, and then more. Of two with the same name, the later wins.
func (its *instanceSet) setEnv(container *corev1.Container, more ...[]corev1.EnvVar) {
	env := slices.Clone(its.vars.Env)
	if name := its.envName(); name != "" {
		source := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Optional: new(false)}
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{ConfigMapRef: source})
		env = slices.DeleteFunc(env, func(e corev1.EnvVar) bool {
			_, plain := its.vars.Plain[e.Name]
			return plain
		})
	}
	var last []corev1.EnvVar
	for _, list := range more {
		last = withEnv(last, list)
	}
	if its.writtenForOpslog() {
		container.Env = withEnv(withEnv(env, container.Env), last)
		return
	}
	env = slices.Concat(env, container.Env, last)
	container.Env = nil
	for i, e := range env {
		if !overridden(e.Name, env[i+1:]) {
			container.Env = append(container.Env, e)
		}
	}
}

// overridden reports whether a later entry takes a name before any has read it.
func overridden(name string, later []corev1.EnvVar) bool {
	for _, e := range later {
		if strings.Contains(e.Value, "$("+name+")") {
			return false
		}
		// The planner cannot see what a digest refers to.
		if strings.Contains(e.Value, record.DigestPrefix) && e.Name != name {
			return false
		}
		if e.Name == name {
			return true
		}
	}
	return false
}

// attachExpressions gives each step those that it has placeholders for, whichever planner took it.
func (p *Planner) attachExpressions() {
	all := map[string]record.Expression{}
	for _, its := range p.instanceSets {
		if its.vars != nil {
			maps.Copy(all, its.vars.Expressions)
		}
	}
	if len(all) == 0 {
		return
	}
	for i, step := range p.d.Steps {
		text, used := draft.JSON(step), maps.Clone(all)
		maps.DeleteFunc(used, func(placeholder string, _ record.Expression) bool { return !bytes.Contains(text, []byte(placeholder)) })
		if len(used) > 0 {
			p.d.Steps[i].Expressions = used
		}
	}
}
