package manager

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// annotationQueueEnd, on an op, is when its preConditionDeadlineSeconds began to count.
const annotationQueueEnd = "operations.kubeblocks.io/queue-end-time"

// op is an OpsRequest during one pass, with the status that the pass is giving it.
type op struct {
	m *Manager
	*record.Object
	*opType
	spec   *opsv1.OpsRequestSpec
	status *opsv1.OpsRequestStatus
	// cluster is nil if there is none.
	cluster    *appsv1.Cluster
	clusterRef record.Ref
}

// loadOp returns nil if there is no such op.
func (m *Manager) loadOp(ref record.Ref) *op {
	request := read[opsv1.OpsRequest](m, ref)
	if request == nil {
		return nil
	}
	o := &op{m: m, Object: m.world.Get(ref), opType: opTypes[request.Spec.Type], spec: &request.Spec, status: request.Status.DeepCopy()}
	o.clusterRef = sibling(ref, record.KindCluster, o.spec.ClusterName)
	o.cluster = read[appsv1.Cluster](m, o.clusterRef)
	return o
}

func (o *op) other(name string) *op { return o.m.loadOp(sibling(o.Ref, record.KindOpsRequest, name)) }

// reconcileOp takes an op one phase further, at most.
func (m *Manager) reconcileOp(object *record.Object) error {
	o := m.loadOp(object.Ref)
	phase := o.status.Phase
	clusterGoes := o.cluster != nil && o.cluster.DeletionTimestamp != nil
	runsOn := phase == opsv1.OpsRunning && o.cluster != nil && !clusterGoes
	switch {
	case o.Terminating() && !runsOn:
		if err := o.dequeue(); err != nil {
			return err
		}
		return m.removeFinalizer(object, apis.FinalizerOps)
	case clusterGoes:
		return m.delete(object)
	case phase.Final():
		return cmp.Or(o.dequeue(), o.expire())
	case o.opType == nil:
		return o.reject("OpsTypeNotSupported", fmt.Errorf("the stand-in for KubeBlocks runs no %s", o.spec.Type))
	case o.cluster == nil:
		return o.reject("ClusterNotFound", fmt.Errorf("there is no Cluster %s", o.spec.ClusterName))
	case phase == "":
		return o.receive()
	case o.spec.Cancel && phase == opsv1.OpsPending:
		return o.moveTo(opsv1.OpsCancelled)
	case o.spec.Cancel && phase != opsv1.OpsCancelling && o.canCancel():
		return o.cancel()
	case phase == opsv1.OpsRunning || phase == opsv1.OpsCancelling:
		return o.track()
	}
	// This is repeated while the op is queued, against the Cluster as it then is.
	if err := o.check(); err != nil {
		return o.reject("ValidateFailed", err)
	}
	if phase == opsv1.OpsPending {
		return o.start()
	}
	return o.act()
}

func (o *op) condition(name string, holds bool, reason, message string) {
	o.m.setCondition(&o.status.Conditions, name, holds, reason, message)
}

// moveTo writes the status, with a phase.
func (o *op) moveTo(phase opsv1.OpsPhase) error {
	if o.status.Phase = phase; phase.Final() {
		o.status.CompletionTimestamp = o.m.now()
	}
	o.status.Progress = cmp.Or(o.status.Progress, "-/-")
	if err := o.m.writeStatus(o.Ref, &read[opsv1.OpsRequest](o.m, o.Ref).Status, o.status); err != nil || !phase.Final() {
		return err
	}
	return o.dequeue()
}

func (o *op) reject(reason string, cause error) error {
	o.condition("Validated", false, reason, cause.Error())
	return o.moveTo(opsv1.OpsFailed)
}

func (o *op) fail(cause error) error {
	o.condition("Failed", false, "OpsRequestFailed", cause.Error())
	return o.moveTo(opsv1.OpsFailed)
}

func (o *op) abort(why string) error {
	o.condition("Aborted", true, "Aborted", why)
	return o.moveTo(opsv1.OpsAborted)
}

func (o *op) receive() error {
	owners := ownedBy(record.KindCluster, o.cluster.Name)
	owners[0].UID = types.UID(o.m.world.Get(o.clusterRef).UID)
	labels := fields{apis.LabelInstance: o.cluster.Name, apis.LabelOpsType: o.spec.Type}
	if err := o.m.addFinalizer(o.Object, apis.FinalizerOps); err != nil {
		return err
	}
	if err := o.m.patchMetadata(o.Object, fields{"labels": labels, "ownerReferences": owners}); err != nil {
		return err
	}
	o.condition("WaitForProgressing", true, "WaitForProgressing", "KubeBlocks has the op.")
	return o.moveTo(opsv1.OpsPending)
}

// entries returns those of a spec that the op is about.
func (o *op) entries(spec *appsv1.ClusterSpec) []entry {
	names := o.names(o.spec)
	return slices.DeleteFunc(entries(spec), func(e entry) bool { return len(names) > 0 && !slices.Contains(names, e.name) })
}

func (o *op) check() error {
	if o.unchecked {
		return nil
	}
	found := o.entries(&o.cluster.Spec)
	if len(o.names(o.spec)) != len(found) {
		return errors.New("the request names no component, or one that the Cluster lacks")
	}
	for _, e := range found {
		if o.validate == nil {
			break
		}
		if err := o.validate(o, e); err != nil {
			return err
		}
	}
	return nil
}

func (o *op) forced() bool { return o.spec.Force && o.spec.Type != opsv1.TypeStart }

// start takes a Pending op to Creating, once its queue, its dependencies and the Cluster's phase let it.
func (o *op) start() error {
	if len(o.queue()) >= maxQueue && o.place() < 0 {
		return o.reject("ValidateFailed", errors.New("the Cluster's queue is full"))
	}
	if waits, err := o.enqueue(); waits || err != nil {
		return err
	}
	for name := range strings.FieldsFuncSeq(o.Annotations[apis.AnnotationDependsOn], func(r rune) bool { return r == ',' }) {
		switch other := o.other(name); {
		case other == nil:
			return o.reject("ValidateFailed", fmt.Errorf("there is no op %s to depend on", name))
		case !other.status.Phase.Final():
			return nil
		case other.status.Phase != opsv1.OpsSucceed:
			return o.moveTo(opsv1.OpsCancelled)
		}
	}
	deadline := time.Duration(o.spec.PreConditionDeadlineSeconds) * time.Second
	released, err := time.Parse(time.RFC3339, o.Annotations[annotationQueueEnd])
	if deadline > 0 && err != nil {
		return o.m.patchMetadata(o.Object, fields{"annotations": fields{annotationQueueEnd: o.m.now()}})
	}
	if phase := o.cluster.Status.Phase; o.phases != nil && !o.forced() && !slices.Contains(o.phases, phase) {
		if deadline > 0 && !o.m.reached(released.Add(deadline)) {
			return nil
		}
		return o.reject("ValidateFailed", fmt.Errorf("a %s cannot start while the Cluster is %s", o.spec.Type, phase))
	}
	if o.save != nil {
		o.status.LastConfiguration.Components = map[string]opsv1.LastComponentConfiguration{}
		for _, e := range o.entries(&o.cluster.Spec) {
			o.status.LastConfiguration.Components[e.name] = o.save(o, e)
		}
	}
	o.condition("Validated", true, "ValidateOpsRequestPassed", "KubeBlocks has found it valid.")
	o.condition(o.started[0], true, o.started[1], "KubeBlocks has started it.")
	o.status.StartTimestamp = o.m.now()
	return o.moveTo(opsv1.OpsCreating)
}

func (o *op) last(e entry) opsv1.LastComponentConfiguration {
	return o.status.LastConfiguration.Components[e.name]
}

// act takes a Creating op to Running, with its edit of the Cluster.
func (o *op) act() error {
	spec := o.cluster.Spec.DeepCopy()
	for _, e := range o.entries(spec) {
		if err := o.edit(o, e, spec); err != nil {
			return o.fail(err)
		}
	}
	for _, earlier := range o.earlier() {
		if o.overrides != nil && o.overrides(o, earlier) {
			if err := earlier.abort("KubeBlocks aborted it for the op " + o.Name + "."); err != nil {
				return err
			}
		}
	}
	if err := o.m.writeSpec(o.clusterRef, &o.cluster.Spec, spec); err != nil {
		return err
	}
	o.status.ClusterGeneration = o.m.world.Get(o.clusterRef).Generation
	return o.moveTo(opsv1.OpsRunning)
}

func (o *op) canCancel() bool {
	countsShards := slices.ContainsFunc(o.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) bool { return s.Shards != nil })
	if o.undo == nil || countsShards {
		o.m.world.Warning(o.Object, time.Time{}, "CancelActionNotSupported", "this op cannot be cancelled once it has started")
		return false
	}
	return true
}

func (o *op) cancelling() bool { return o.status.Phase == opsv1.OpsCancelling }

func (o *op) cancel() error {
	spec := o.cluster.Spec.DeepCopy()
	for _, e := range o.entries(spec) {
		o.undo(o, e)
	}
	if err := o.m.writeSpec(o.clusterRef, &o.cluster.Spec, spec); err != nil {
		return err
	}
	o.status.CancelTimestamp = o.m.now()
	o.condition("Cancelled", false, "Canceling", "KubeBlocks is rolling it back.")
	return o.moveTo(opsv1.OpsCancelling)
}

// after reports whether the op has run for so long.
func (o *op) after(span time.Duration) bool {
	return o.status.StartTimestamp != nil && o.m.reached(o.status.StartTimestamp.Add(span))
}

func (o *op) expire() error {
	ttl := o.spec.TTLSecondsAfterUnsuccessfulCompletion
	if o.status.Phase == opsv1.OpsSucceed {
		ttl = o.spec.TTLSecondsAfterSucceed
	}
	if ended := o.status.CompletionTimestamp; ttl == 0 || ended == nil || !o.m.reached(ended.Add(time.Duration(ttl)*time.Second)) {
		return nil
	}
	return o.m.delete(o.Object)
}
