package ops

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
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
		if newer := found.Object == nil || other.Object.Seq > found.Object.Seq; newer && other.Object.Name == name {
			found = other
		}
	}
	if own := find(o.p.ops, func(other *op) bool { return other.object == found.Object }); own != nil {
		return found.Object, own.phase()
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
		case object == nil && o.awaitsCreation(wait.DependencyAbsent, o.d.Ref(record.KindOpsRequest, name)):
			noteWaited.set(o, true)
			met = false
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

// creationGrace is how long an op waits for what it depends on to be created. Objects that are applied together arrive in any order.
const creationGrace = 30 * time.Second

func (o *op) awaitsCreation(cause wait.Cause, ref record.Ref) bool {
	// What cannot be an object's name will never be one's.
	if len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		return false
	}
	w := cause.OnName(ref, o.d.Now, wait.Facts{"time": creationGrace.String()}, o.object.Seq)
	for _, before := range o.state.Waits {
		if cause.Is(before) && before.Object == w.Object {
			w.Since = before.Since
		}
	}
	// The wait stays while the absence is confirmed, or the grace would begin anew.
	o.wait(w)
	return !o.d.Reached(w.Since.Add(creationGrace))
}

// refuse fails an op that has not started. If all that it lacks is its OpsDefinition, that may be on its way.
func (o *op) refuse(cause error) {
	absent, _ := errors.AsType[layout.AbsentError](cause)
	if absent.Ref.Kind != record.KindOpsDefinition || !o.awaitsCreation(wait.NotCreatedYet, absent.Ref) {
		o.rejectOnceConfirmed("ValidateFailed", cause)
	}
}

// noteNoCluster marks an op that came before its Cluster, and has not seen it yet.
var noteNoCluster = flagNote("noCluster")

// awaitCluster keeps an op whose Cluster does not exist, for a while after the ops that it depends on. One of them may restore it.
func (o *op) awaitCluster() {
	ref := o.d.Ref(record.KindCluster, o.d.View.Key.Name)
	if o.pending() && !o.spec.Cancel {
		noteNoCluster.set(o, true)
		if !o.dependenciesMet() || o.awaitsCreation(wait.NotCreatedYet, ref) {
			return
		}
	}
	o.rejectOnceConfirmed("ClusterNotFound", layout.AbsentError{Ref: ref})
}

// cameWithItsCluster reports whether the two were applied together, in either order, and the Cluster has yet to start.
func (o *op) cameWithItsCluster() bool {
	starting := o.l.Phase == "" || o.l.Phase == appsv1.ClusterCreating
	return starting && o.object.Created.Sub(o.l.Object.Created) <= creationGrace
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
