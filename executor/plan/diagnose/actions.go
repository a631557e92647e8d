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
	if component != nil && component.Terminating() {
		return nil
	}
	// The InstanceSet is scaled in only once its members have left.
	taken := component != nil && component.Workload.ParentGeneration == l.Object.Generation
	for _, pod := range its.Pods {
		switch {
		case set == nil || pod.Terminating():
		case its.Wants(pod.Name):
			waits = append(waits, joining(set, pod)...)
		case taken && int(set.Workload.Replicas) > len(its.Instances):
			waits = append(waits, leaving(its, set, pod)...)
		}
	}
	action := its.Component.Actions().PostProvision
	if action != nil && component != nil && component.Workload.Unprovisioned && mayProvision(l, its, action) {
		since := latest(component.Created, podsChanged([]*layout.InstanceSet{its}))
		waits = append(waits, wait.PostProvisionDue.On(component, since, nil))
	}
	return waits
}

func joining(set, pod *record.Object) []record.Wait {
	_, unloaded := slices.BinarySearch(set.Workload.Unloaded, pod.Name)
	_, unjoined := slices.BinarySearch(set.Workload.Unjoined, pod.Name)
	switch {
	case unloaded:
		return []record.Wait{WithTimeout(wait.DataLoadDue.OnName(pod.Ref, pod.Created, nil, pod.Seq, set.Seq), dataCopy)}
	case unjoined && pod.Pod.Ready:
		return []record.Wait{wait.MemberJoinDue.OnName(pod.Ref, latest(pod.Created, pod.Pod.ReadyChanged), nil, pod.Seq, set.Seq)}
	case unjoined && pod.Pod.Phase == corev1.PodRunning:
		// Some databases are not Ready until they have joined, and some are just slow to start.
		w := wait.MemberJoinDue.OnName(pod.Ref, pod.Created, nil, pod.Seq, set.Seq)
		return []record.Wait{WithTimeout(w, RuleOf(record.ReasonNotReady).Timeout)}
	}
	return nil
}

func leaving(its *layout.InstanceSet, set, pod *record.Object) []record.Wait {
	w := wait.MemberLeaveDue.OnName(pod.Ref, time.Time{}, nil, pod.Seq, set.Seq)
	switch {
	case its.Component.Def == nil:
		// It may as well be a silent controller, and gets no longer than one.
		w.Facts["maybe"] = "true"
		return []record.Wait{WithTimeout(w, RuleOf(record.ReasonControllerSilent).Timeout)}
	case its.Component.Actions().MemberLeave != nil:
		return []record.Wait{w}
	}
	return nil
}

// mayProvision reports whether nothing that has a wait of its own keeps a postProvision action from running.
func mayProvision(l *layout.Layout, its *layout.InstanceSet, action *appsv1.Action) bool {
	if action.PreCondition == "ClusterReady" && !Settled(l.Phase) {
		return false
	}
	// With no pod to run in, it fails for ever.
	if its.Component.Spec.Stop {
		return len(its.Pods) == 0
	}
	down := func(i apis.Instance) bool { return its.Pod(i.Name) == nil || !its.Pod(i.Name).Pod.Ready }
	return !slices.ContainsFunc(its.Instances, down)
}
