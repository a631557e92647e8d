package ops

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// delegation describes an op that creates an object, and leaves the work to that object's controller.
type delegation struct {
	// needs lists the kinds that must be watched.
	needs []record.Kind
	// made returns the object that the op has created, or nil.
	made func(*op) *record.Object
	// build returns the object to create, or why the request can never work.
	build func(*op) (draft.Fields, record.Ref, error)
}

// noteMade holds the name of the object that the op has created.
const noteMade = "made"

// delegate takes an op from Creating to Running, once its object exists.
func (o *op) delegate() {
	if made := o.opType.delegation.made(o); made != nil {
		o.note(noteMade, made.Name)
		o.state.Status.Phase = opsv1.OpsRunning
		if o.l != nil {
			o.state.Status.ClusterGeneration = o.l.Object.Generation
			o.note(noteCluster, o.l.Object.UID)
		}
		return
	}
	manifest, ref, err := o.opType.delegation.build(o)
	if err != nil {
		o.rejectOnceConfirmed("ValidateFailed", err)
		return
	}
	if !o.held() && o.announced(opsv1.OpsCreating) {
		o.try(record.Step{Verb: record.VerbCreate, Target: ref, Body: draft.JSON(manifest), Why: "have KubeBlocks do the work of a " + string(o.spec.Type) + " op"})
	}
	if o.phase() == opsv1.OpsCreating && len(o.waits) > 0 && !o.abandoned() {
		o.timedOut()
	}
}

// buildable validates an op by building its object.
func buildable(o *op) error {
	if o.opType.delegation.made(o) != nil {
		return nil
	}
	_, _, err := o.opType.delegation.build(o)
	return err
}

// labelsBack are the labels by which KubeBlocks finds the op that made an object.
func (o *op) labelsBack() (map[string]string, error) {
	if problems := validation.IsValidLabelValue(o.state.Name); len(problems) > 0 {
		return nil, fmt.Errorf("the op's name goes in a label, and so %s", problems[0])
	}
	return map[string]string{apis.LabelInstance: o.spec.ClusterName, apis.LabelOpsName: o.state.Name}, nil
}

// madeByName reports whether an object is this op's, and not left by an earlier one of its name.
func (o *op) madeByName(object *record.Object) bool {
	return object != nil && object.Labels[apis.LabelOpsName] == o.state.Name && object.Cluster == o.spec.ClusterName && !object.Created.Before(o.object.Created) &&
		cmp.Or(object.Annotations[annotationOp], o.state.UID) == o.state.UID
}

// annotationOp holds the UID of the op that made an object.
const annotationOp = "opslog.io/op"

// task is the target of a Parameter or a Backup, which ends in the phase done or in one of failed.
func (o *op) task(kind record.Kind, name, done string, failed ...string) []target {
	object := o.opType.delegation.made(o)
	t := target{component: o.spec.ClusterName, object: string(kind) + "/" + name, status: opsv1.ProgressProcessing}
	if object == nil {
		absent := layout.AbsentError{Ref: o.d.Ref(kind, name)}
		if !o.state.Observed && o.confirmed(absent) {
			o.fail(fmt.Sprintf("The op's %s was deleted before it finished.", kind))
		}
		return []target{t}
	}
	phase := object.Task.Phase
	for _, bad := range failed {
		if phase == bad && !o.state.Observed {
			o.fail(fmt.Sprintf("%s is %s: %s.", object.Ref, phase, strings.TrimSuffix(cmp.Or(object.Task.Message, "its controller gives no cause"), ".")))
		}
	}
	if phase == done {
		return []target{t.is(opsv1.ProgressSucceed, done+".")}
	}
	see := fmt.Sprintf("see kubectl describe %s -n %s %s", strings.ToLower(string(kind)), object.Namespace, object.Name)
	w := diagnose.About(object, record.ReasonInProgress, object.Created, "its phase is "+phase, "continues once it is "+done+"; "+see)
	if phase == "" {
		w.Reason, w.Detail, w.Next = record.ReasonControllerSilent, "no controller has picked it up", "continues once KubeBlocks' controller for it runs; "+see
	}
	if events := o.d.View.Events(object); len(events) > 0 {
		last := events[len(events)-1]
		w.Detail, w.Evidence = w.Detail+"; "+diagnose.Warning(last.Event), append(w.Evidence, last.Seq)
	}
	t.waits = []record.Wait{w}
	return []target{t.is(opsv1.ProgressProcessing, "Under way.")}
}
