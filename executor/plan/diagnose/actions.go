package diagnose

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

// dataCopy is how long a new member may take to load its data.
const dataCopy = time.Hour

// dueActions returns the lifecycle actions that KubeBlocks owes a component. It retries one that fails with no Event, and
// says why only in its log.
func dueActions(l *layout.Layout, its *layout.InstanceSet) (waits []record.Wait) {
	component, set := l.View.Get(record.KindComponent, its.Workload), l.View.Get(record.KindInstanceSet, its.Workload)
	if component == nil || set == nil || component.Terminating() {
		return nil
	}
	actions := its.Component.Actions()
	for _, pod := range its.Pods {
		_, unloaded := slices.BinarySearch(set.Workload.Unloaded, pod.Name)
		_, unjoined := slices.BinarySearch(set.Workload.Unjoined, pod.Name)
		switch {
		case pod.Terminating():
		case !its.Wants(pod.Name):
			// The InstanceSet is scaled in only once its members have left.
			asked := component.Workload.ParentGeneration == l.Object.Generation && int(set.Workload.Replicas) > len(its.Instances)
			if asked && actions.MemberLeave != nil {
				waits = append(waits, wait.MemberLeaveDue.OnName(pod.Ref, time.Time{}, nil, pod.Seq, set.Seq))
			}
		case unloaded:
			waits = append(waits, WithTimeout(wait.DataLoadDue.OnName(pod.Ref, pod.Created, nil, pod.Seq, set.Seq), dataCopy))
		case unjoined && pod.Pod.Ready:
			waits = append(waits, wait.MemberJoinDue.OnName(pod.Ref, latest(pod.Created, pod.Pod.ReadyChanged), nil, pod.Seq, set.Seq))
		case unjoined && pod.Pod.Phase == corev1.PodRunning:
			// Some databases are not Ready until they have joined, and some are just slow to start.
			w := wait.MemberJoinDue.OnName(pod.Ref, pod.Created, nil, pod.Seq, set.Seq)
			waits = append(waits, WithTimeout(w, RuleOf(record.ReasonNotReady).Timeout))
		}
	}
	if actions.PostProvision != nil && component.Workload.Unprovisioned && mayProvision(l, its, actions.PostProvision) {
		since := latest(component.Created, podsChanged([]*layout.InstanceSet{its}))
		waits = append(waits, wait.PostProvisionDue.On(component, since, nil))
	}
	return waits
}

// mayProvision reports whether nothing that has a wait of its own keeps a postProvision action from running.
func mayProvision(l *layout.Layout, its *layout.InstanceSet, action *appsv1.Action) bool {
	if action.PreCondition == "ClusterReady" && !Settled(l.Phase) {
		return false
	}
	down := func(i apis.Instance) bool { return its.Pod(i.Name) == nil || !its.Pod(i.Name).Pod.Ready }
	return its.Component.Spec.Stop && len(its.Pods) == 0 || len(its.Instances) > 0 && !slices.ContainsFunc(its.Instances, down)
}
