package workload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

// What a roll has to know of pods that KubeBlocks makes.

// heldSet is what an instance set has beside KubeBlocks.
type heldSet struct {
	// marker is nil unless the roll is held.
	marker *layout.Held
	// See record.HeldMemory.
	read     int64
	replaced []string
}

// recallHeld starts from the last decision's memory, and from what its steps did.
func (its *instanceSet) recallHeld() {
	v := its.d.View
	var memory record.HeldMemory
	if v.Memory.Watched == its.p.l.Object.UID {
		memory = v.Memory.Held[its.Name]
	}
	its.memory, its.held.read, its.held.replaced = memory.ComponentMemory, memory.Read, slices.Clone(memory.Replaced)
	its.memory.Hold = cmp.Or(memory.Hold, its.held.marker.Blocked)
	if its.recallActions(); its.Component.Sharding != nil {
		its.memory.Sharding = its.Component.Name
	}
	for _, r := range v.Results {
		deleted := r.Step.Verb == record.VerbDelete && r.Outcome != nil && r.Outcome.Failure == nil
		if name := r.Step.Target.Name; deleted && r.Step.Target.Kind == record.KindPod && its.Wants(name) {
			its.held.replaced = append(its.held.replaced, name)
		}
	}
}

func (its *instanceSet) kubeBlocksSet() *record.Object {
	return its.d.View.Get(record.KindInstanceSet, its.Workload)
}

// prepareHeld works out the members and the templates, as far as a roll needs them.
func (its *instanceSet) prepareHeld() {
	c, m := its.Component, &its.memory
	its.podTemplates = map[string]*podTemplate{}
	for _, template := range append([]appsv1.InstanceTemplate{{}}, c.Spec.Instances...) {
		annotations := merged(c.Spec.Annotations, template.Annotations)
		its.podTemplates[template.Name] = &podTemplate{template: template, resources: c.Resources(template.Name), annotations: annotations}
	}
	m.Members, m.Shard = map[string]record.Standing{}, ""
	if its.Surplus {
		m.Shard = record.StandingLeft
	}
	for _, instance := range its.Instances {
		if m.Members[instance.Name] = record.StandingNew; len(its.ClaimsOf(instance.Name)) > 0 {
			m.Members[instance.Name] = record.StandingMember
		}
	}
	for _, pod := range its.Pods {
		m.Members[pod.Name] = record.StandingMember
	}
	if set := its.kubeBlocksSet(); set != nil {
		for _, name := range slices.Concat(set.Workload.Unloaded, set.Workload.Unjoined) {
			m.Members[name] = record.StandingJoining
		}
	}
	its.noteLeaders()
}

func (its *instanceSet) hasOutdatedPod() bool {
	if its.Surplus || its.Component.Spec.Stop {
		return false
	}
	its.prepareHeld()
	return its.lagsBehindSpec()
}

// hasTemplate reports whether the Cluster's spec has reached the InstanceSet. A pod that went sooner would come back as it was.
func (its *instanceSet) hasTemplate() bool {
	component, set := its.d.View.Get(record.KindComponent, its.Workload), its.kubeBlocksSet()
	if component == nil || set == nil || component.Terminating() {
		return false
	}
	passedDown := component.Workload.ParentGeneration == its.p.l.Object.Generation && set.Workload.ParentGeneration == component.Generation
	return passedDown && set.Workload.ObservedGeneration == set.Generation
}

// heldDifference finds outdated what KubeBlocks would. Its revisions leave out the resources and the images.
func (its *instanceSet) heldDifference(pod *record.Object) difference {
	c, set := its.Component, its.kubeBlocksSet()
	var revisions []string
	if set != nil {
		revisions = set.Workload.Revisions
	}
	// An instance template may have a version of its own, which the label need not show.
	differs := func(has, wanted, own string) bool { return has != "" && wanted != "" && has != wanted && has != own }
	pt := its.podTemplateOf(pod.Name)
	switch restart := pt.annotations[apis.AnnotationRestart]; {
	// Admission may change any new pod, and that must not look like work to do.
	case slices.Contains(its.held.replaced, pod.Name) && set != nil && set.Generation == its.held.read && its.hasTemplate():
		return same
	case len(revisions) > 0 && !slices.Contains(revisions, pod.Labels[apis.LabelRevision]),
		restart != "" && pod.Annotations[apis.AnnotationRestart] != restart,
		differs(pod.Labels[apis.LabelServiceVersion], c.Spec.ServiceVersion, pt.template.ServiceVersion),
		differs(pod.Labels[apis.LabelDefinition], c.Spec.ComponentDef, pt.template.CompDef):
		return otherRevision
	case !layout.SameResources(layout.MainContainer(pod).Resources, pt.resources):
		return otherResources
	}
	return same
}

// madeForHeldRoll reports whether a pod is no older than the op that holds the roll. A creation time has whole seconds.
func (its *instanceSet) madeForHeldRoll(pod *record.Object) bool {
	return !pod.Created.Before(its.held.marker.Since.Truncate(time.Second))
}

// settling reports whether a pod, which may be nil, is about to restart for what KubeBlocks changed in place before the roll was held.
func (its *instanceSet) settling(pod *record.Object) bool {
	settling := its.demand.Held.Settling
	// A spec that cannot be resolved yields no templates.
	prepared := its.held != nil && its.held.marker != nil && its.podTemplates != nil
	return settling != nil && prepared && pod != nil && !its.needsUpdate(pod) && settling(its.InstanceSet, pod)
}

// rollBesideKubeBlocks takes the next steps of a roll, and reports whether no pod is outdated.
func (its *instanceSet) rollBesideKubeBlocks() (rolled bool) {
	if !its.hasTemplate() || !its.podsRead() {
		return false
	}
	// KubeBlocks replaces no pod that has ended.
	for _, pod := range its.Pods {
		if layout.Ended(pod) && its.needsUpdate(pod) {
			its.update(pod)
		}
	}
	its.roll()
	its.adviseOnSwitchover()
	if !its.lagsBehindSpec() {
		return true
	}
	its.wait(its.leaderless()...)
	return false
}

// adviseOnSwitchover offers the ways past a switchover that fails. KubeBlocks would have ignored that.
func (its *instanceSet) adviseOnSwitchover() {
	for i, w := range its.waits {
		if wait.ActionFailed.Is(w) || wait.NoPodForAction.Is(w) {
			_, name, _ := strings.Cut(w.Object, "/")
			leader := its.d.Ref(record.KindPod, cmp.Or(w.Facts["subject"], name))
			facts := wait.Facts{"error": w.Facts["error"], "cluster": its.p.l.Object.Name}
			its.waits[i] = wait.HeldSwitchoverFails.OnName(leader, w.Since, facts, w.Evidence...)
		}
	}
}

// podsRead reads the pods live, once for each template. Until it got that one, KubeBlocks may have taken a pod, unseen.
func (its *instanceSet) podsRead() bool {
	generation := its.kubeBlocksSet().Generation
	if its.held.read == generation {
		return true
	}
	var reads []record.Step
	for _, instance := range its.Instances {
		pod := its.d.Ref(record.KindPod, instance.Name)
		reads = append(reads, record.Step{Verb: record.VerbRead, Target: pod, Why: "see how KubeBlocks has left it"})
	}
	confirmed, waits := its.d.Confirm(reads)
	if its.wait(waits...); confirmed {
		its.held.read, its.held.replaced = generation, nil
	}
	return confirmed
}
