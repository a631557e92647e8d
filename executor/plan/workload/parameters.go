package workload

// What Reconfiguring ops have set is kept in a Secret for each component or sharding, and laid over its files
// whenever they are rendered. It is not in the Cluster, which a GitOps tool may put back and the log records.

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

const (
	// labelParametersOf names the component or the sharding of such a Secret.
	labelParametersOf = "opslog.io/parameters-of"
	// annotationOps lists the UIDs of the ops whose parameters it has taken, so that each is taken once even if the log is lost.
	annotationOps = "opslog.io/ops"
)

// parametersRef has a dot, which no template's or account's Secret has in that place.
func (p *Planner) parametersRef(c *layout.Component) record.Ref {
	return p.d.Ref(record.KindSecret, p.l.Object.Name+"."+c.Name+".parameters")
}

func (p *Planner) parameters(c *layout.Component) *record.Object {
	return p.d.View.Get(record.KindSecret, p.parametersRef(c).Name)
}

// ParametersEdition changes whenever a component's overrides do. It is empty if it has never had any.
func (p *Planner) ParametersEdition(c *layout.Component) string {
	if secret := p.parameters(c); secret != nil {
		return secret.Annotations[record.AnnotationEdition]
	}
	return ""
}

// overrides returns what the executor needs in order to lay the parameters over the externally managed files.
func (its *instanceSet) overrides(described []parametersv1.ConfigFile) *record.Overrides {
	c := its.Component
	overrides := &record.Overrides{Secret: its.p.parametersRef(c).Name, Edition: its.p.ParametersEdition(c), Files: described}
	if renderer := its.d.View.ConfigRenderer(c.Def); renderer != nil {
		overrides.Files = slices.Concat(described, renderer.ConfigRenderer.Configs)
	}
	return overrides
}

// ManagedConfigMaps names those of a set of pods whose files may have parameters.
func (p *Planner) ManagedConfigMaps(set *layout.InstanceSet) (names []string) {
	for _, r := range p.instanceSets[set.Name].resources {
		if r.content != nil && r.content.Overrides != nil {
			names = append(names, r.name)
		}
	}
	return names
}

// Rendered reports whether the files of a set of pods have the parameters that the view shows.
func (p *Planner) Rendered(set *layout.InstanceSet) bool {
	return set.Component.Problem == nil && p.instanceSets[set.Name].resourcesExist()
}

// HasParameters reports whether a component has taken those of an op.
func (p *Planner) HasParameters(c *layout.Component, op string) bool {
	return slices.Contains(opsTaken(p.parameters(c)), op)
}

func opsTaken(secret *record.Object) []string {
	if secret == nil {
		return nil
	}
	return strings.Fields(secret.Annotations[annotationOps])
}

// CheckParameters returns the step that has a change judged, and makes none.
func (p *Planner) CheckParameters(c *layout.Component, op string, change *record.ParameterChange) record.Step {
	return record.Step{
		Verb: record.VerbRead, Target: p.parametersRef(c), Op: op, Content: &record.Content{Parameters: change},
		Why: "check the parameters of " + c.Name + " against the addon's schema and files",
	}
}

// SetParameters returns the step by which a component takes those of an op. It forgets the ops that have left the view.
func (p *Planner) SetParameters(c *layout.Component, op string, change *record.ParameterChange, why string) (step record.Step) {
	secret, taken := p.parameters(c), []string{op}
	for _, other := range p.d.View.Ops {
		if p.HasParameters(c, other.Object.UID) {
			taken = append(taken, other.Object.UID)
		}
	}
	annotations := map[string]string{annotationApplied: "once", annotationOps: strings.Join(taken, " ")}
	if secret != nil {
		step = draft.Patch(record.VerbPatch, secret, draft.Fields{"metadata": draft.Fields{"annotations": annotations}}, why)
	} else {
		meta := metav1.ObjectMeta{Name: p.parametersRef(c).Name, Annotations: annotations, OwnerReferences: p.owners()}
		meta.Labels = merged(p.clusterLabels(), map[string]string{labelParametersOf: c.Name})
		step = p.create(record.KindSecret, meta, nil, why)
	}
	step.Op, step.Content = op, &record.Content{Parameters: change}
	return step
}

func (p *Planner) parameterSecrets() []*record.Object {
	return slices.DeleteFunc(p.made(record.KindSecret), func(o *record.Object) bool { return o.Labels[labelParametersOf] == "" })
}

// dropParameters deletes those of a component that has left the spec, unless its data stays and may need them again.
func (p *Planner) dropParameters() {
	for _, secret := range p.parameterSecrets() {
		name := secret.Labels[labelParametersOf]
		remains := func(orphan *layout.InstanceSet) bool {
			its := p.instanceSets[orphan.Name]
			return !its.forgotten && (its.Name == name || its.memory.Sharding == name)
		}
		if p.l.Component(name) == nil && !secret.Terminating() && !slices.ContainsFunc(p.l.Orphans, remains) {
			p.try(draft.Delete(secret, "its component has left the spec"))
		}
	}
}
