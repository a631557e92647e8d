package manager

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// tally is the progress of one component or sharding.
type tally struct {
	o           *op
	details     []opsv1.ProgressDetail
	done, total int
}

func (t *tally) index(object string) int {
	return slices.IndexFunc(t.details, func(d opsv1.ProgressDetail) bool { return d.ObjectKey == object })
}

// set gives an object a status, and counts it if that is final. Its group never changes, and Failed only to Succeed.
func (t *tally) set(object, group string, status opsv1.ProgressStatus) {
	if t.index(object) < 0 {
		t.details = append(t.details, opsv1.ProgressDetail{ObjectKey: object, Group: group})
	}
	d := &t.details[t.index(object)]
	if d.Status != opsv1.ProgressFailed || status == opsv1.ProgressSucceed {
		d.Status = status
	}
	if status == opsv1.ProgressProcessing && d.StartTime == nil {
		d.StartTime = t.o.m.now()
	}
	if status == opsv1.ProgressSucceed || status == opsv1.ProgressFailed {
		if t.done++; d.EndTime == nil {
			d.EndTime = t.o.m.now()
		}
	}
}

var restingPhases = []appsv1.ComponentPhase{appsv1.ComponentRunning, appsv1.ComponentStopped, appsv1.ComponentFailed}

// track shows the progress of a running op, and ends it once all is done. It does not look at the Cluster's generation.
func (o *op) track() error {
	if o.status.Components == nil {
		o.status.Components = map[string]opsv1.OpsComponentStatus{}
	}
	done, total, complete, failed := 0, 0, true, false
	for _, e := range o.entries(&o.cluster.Spec) {
		key := o.statusKey(e)
		t := &tally{o: o, details: o.status.Components[key].ProgressDetails}
		if err := o.progress(t, e); err != nil {
			return err
		}
		phase := o.cluster.Status.Components[e.name].Phase
		if e.sharding != nil {
			phase = o.cluster.Status.Shardings[e.name].Phase
		}
		o.status.Components[key] = opsv1.OpsComponentStatus{Phase: phase, ProgressDetails: t.details}
		sawNothing := e.Replicas > 0 && t.done == 0 && !o.cancelling()
		rests := slices.Contains(restingPhases, phase) && !sawNothing
		settled := rests || o.ignoresPhase
		done, total, complete = done+t.done, total+t.total, complete && t.done == t.total && settled
		failed = failed || slices.ContainsFunc(t.details, func(d opsv1.ProgressDetail) bool { return d.Status == opsv1.ProgressFailed })
	}
	o.status.Progress = fmt.Sprintf("%d/%d", done, total)
	switch timeout := time.Duration(o.spec.TimeoutSeconds) * time.Second; {
	case complete && o.cancelling():
		o.condition("Cancelled", true, "CancelSucceed", "KubeBlocks has rolled it back.")
		return o.moveTo(opsv1.OpsCancelled)
	case complete && failed:
		return o.fail(errors.New("KubeBlocks found that a part of it failed"))
	case complete:
		o.condition("Succeed", true, "OpsRequestProcessedSuccessfully", "")
		return o.moveTo(opsv1.OpsSucceed)
	case timeout > 0 && o.after(timeout):
		return o.abort("KubeBlocks aborted it at its timeout.")
	}
	return o.moveTo(o.status.Phase)
}

// running returns the Components of an entry that have an InstanceSet.
func (o *op) running(e entry) []*component {
	return slices.DeleteFunc(o.m.componentsOf(o.clusterRef, e.name), func(c *component) bool { return c.set == nil })
}

// roll follows the pods of the templates that are affected, each of which is to serve with a change applied.
func (t *tally) roll(e entry, affected func(template string) bool, applied func(*component, *record.Object) bool) {
	m := t.o.m
	if t.o.cancelling() {
		t.details = slices.DeleteFunc(t.details, func(d opsv1.ProgressDetail) bool { return d.Status == opsv1.ProgressPending })
	}
	for _, c := range t.o.running(e) {
		instances, _ := apis.Instances(c.workload(), e.Replicas, e.Instances, e.OfflineInstances) // A spec that yields none has no progress.
		for _, instance := range instances {
			object, pod := "Pod/"+instance.Name, m.pod(c, instance.Name)
			if untouched := t.o.cancelling() && t.index(object) < 0; untouched || !affected(instance.Template) {
				continue
			}
			switch t.total++; {
			case pod == nil:
			case m.serving(c, pod) && applied(c, pod):
				t.set(object, "", opsv1.ProgressSucceed)
			case pod.Created.Before(t.o.status.StartTimestamp.Time) && !pod.Terminating() && !applied(c, pod) && !t.o.cancelling():
				t.set(object, "", opsv1.ProgressPending)
			case m.failed(pod):
				t.set(object, "", opsv1.ProgressFailed)
			default:
				t.set(object, "", opsv1.ProgressProcessing)
			}
		}
	}
}

// move follows pods that are to come and pods that are to go. A new pod that crashes never counts as failed.
func (t *tally) move(c *component, coming, going []string) {
	t.total += len(coming) + len(going)
	for _, name := range coming {
		status := opsv1.ProgressProcessing
		if pod := t.o.m.pod(c, name); pod == nil {
			status = opsv1.ProgressPending
		} else if t.o.m.serving(c, pod) {
			status = opsv1.ProgressSucceed
		}
		t.set("Pod/"+name, c.name+"/Create", status)
	}
	for _, name := range going {
		status := opsv1.ProgressProcessing
		if pod := t.o.m.pod(c, name); pod == nil {
			status = opsv1.ProgressSucceed
		} else if pod.Pod.Ready && !pod.Terminating() {
			status = opsv1.ProgressPending
		}
		t.set("Pod/"+name, c.name+"/Delete", status)
	}
}
