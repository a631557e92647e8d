package ops

import (
	"fmt"
	"slices"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// dependency returns the latest op of a name in the view, and its phase.
func (o *op) dependency(name string) (*record.Object, opsv1.OpsPhase) {
	var found view.Op
	for _, other := range o.d.View.Ops {
		if other.Object.Name == name && (found.Object == nil || other.Object.Seq > found.Object.Seq) {
			found = other
		}
	}
	if i := slices.IndexFunc(o.p.ops, func(other *op) bool { return other.object == found.Object }); i >= 0 {
		return found.Object, o.p.ops[i].phase()
	}
	if found.State == nil {
		return found.Object, ""
	}
	return found.Object, found.State.Status.Phase
}

func (o *op) unmetDependency() string {
	for _, name := range view.Dependencies(o.object) {
		if _, phase := o.dependency(name); phase != opsv1.OpsSucceed && o.pending() {
			return name
		}
	}
	return ""
}

func (o *op) dependenciesMet() bool {
	met := true
	for _, name := range view.Dependencies(o.object) {
		switch object, phase := o.dependency(name); {
		case object == nil:
			absent := layout.AbsentError{Ref: o.d.Ref(record.KindOpsRequest, name)}
			o.rejectOnceConfirmed("ValidateFailed", fmt.Errorf("it depends on another op: %w", absent))
			return false
		case phase == opsv1.OpsSucceed:
		case phase.Final():
			o.cancelUnstarted(fmt.Sprintf("The op %s, on which it depends, ended %s.", name, phase))
			return false
		case o.dependsOnItself(object, map[string]bool{}):
			o.reject("ValidateFailed", fmt.Errorf("it depends on the op %s, which cannot finish before it", name))
			return false
		default:
			o.queuedBehind(object, wait.Dependency)
			met = false
		}
	}
	return met
}

func (o *op) dependsOnItself(through *record.Object, visited map[string]bool) bool {
	if through == nil || visited[through.UID] {
		return false
	}
	visited[through.UID] = true
	return through.UID == o.state.UID || slices.ContainsFunc(view.Dependencies(through), func(name string) bool {
		next, phase := o.dependency(name)
		return !phase.Final() && o.dependsOnItself(next, visited)
	})
}
