package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// teardown returns what holds up KubeBlocks' deletion of a Cluster. The deepest thing that remains is the cause.
func teardown(d *draft.Draft, l *layout.Layout) []record.Wait {
	v, o := d.View, l.Object
	waits := leavingComponents(d, l)
	if len(waits) > 0 {
		return waits
	}
	for _, its := range slices.Concat(l.InstanceSets(), l.Orphans) {
		waits = append(waits, leavingMembers(d, its)...)
	}
	for _, service := range v.All(record.KindService) {
		if service.Terminating() {
			waits = append(waits, Terminating(service))
		}
	}
	if e := lastWarning(v, o, o.Deleting, string(appsv1.DoNotTerminate)); e != nil && len(waits) == 0 {
		return withWarning(wait.ControllerFails.On(o, latest(o.Deleting, e.Event.First), nil), e)
	}
	notBegun := l.Phase != appsv1.ClusterDeleting && slices.Contains(o.Finalizers, apis.FinalizerCluster)
	if notBegun && len(waits) == 0 {
		return []record.Wait{wait.DeletionNotBegun.On(o, o.Deleting, wait.Facts{wait.FactRoot: kubeBlocks})}
	}
	return waits
}

// leavingComponents returns what holds up the Components that are being deleted, with their Cluster or without.
func leavingComponents(d *draft.Draft, l *layout.Layout) (waits []record.Wait) {
	sets := map[string]*layout.InstanceSet{}
	for _, its := range slices.Concat(l.InstanceSets(), l.Orphans) {
		sets[its.Workload] = its
	}
	for _, component := range d.View.All(record.KindComponent) {
		if component.Terminating() {
			its := cmp.Or(sets[component.Name], &layout.InstanceSet{Workload: component.Name})
			waits = slices.Concat(waits, leavingComponent(d, its, component), []record.Wait{Terminating(component)})
		}
	}
	return waits
}

func leavingComponent(d *draft.Draft, its *layout.InstanceSet, component *record.Object) []record.Wait {
	v := d.View
	if waits := leavingMembers(d, its); len(waits) > 0 {
		return waits
	}
	if set := v.Get(record.KindInstanceSet, its.Workload); set != nil && set.Terminating() {
		return []record.Wait{Terminating(set)}
	}
	e := lastWarning(v, component, component.Deleting)
	since := component.Deleting
	if e != nil {
		since = latest(since, e.Event.First)
	}
	defined := its.Component != nil && its.Component.Actions().PreTerminate != nil
	named := e != nil && strings.Contains(strings.ToLower(strings.ReplaceAll(e.Event.Message, "-", "")), "preterminate")
	setRemains := v.Get(record.KindInstanceSet, its.Workload) != nil || !v.Knows(record.KindInstanceSet)
	switch due := !component.Workload.PreTerminated && setRemains; {
	case named && !component.Workload.PreTerminated:
		return withWarning(wait.PreTerminateFails.On(component, since, nil), e)
	case defined && due:
		return withWarning(wait.PreTerminateDue.On(component, since, nil), e)
	case e != nil:
		return withWarning(wait.ControllerFails.On(component, since, nil), e)
	}
	return nil
}

// leavingMembers returns the waits of the pods that are being deleted or, once they are gone, of the claims.
func leavingMembers(d *draft.Draft, its *layout.InstanceSet) (waits []record.Wait) {
	for _, pod := range its.Pods {
		if pod.Terminating() {
			waits = append(waits, Going(d.View, pod)...)
		}
	}
	for _, claim := range its.Claims {
		if claim.Terminating() && its.Pod(layout.PodOfClaim(claim)) == nil {
			waits = append(waits, Terminating(claim))
		}
	}
	return waits
}
