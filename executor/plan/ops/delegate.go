package ops

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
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
var noteMade = textNote("made")

// delegate takes an op from Creating to Running, once its object exists.
func (o *op) delegate() {
	if made := o.opType.delegation.made(o); made != nil {
		noteMade.set(o, made.Name)
		o.state.Status.Phase = opsv1.OpsRunning
		if o.l != nil {
			o.state.Status.ClusterGeneration = o.l.Object.Generation
			noteCluster.set(o, o.l.Object.UID)
		}
		return
	}
	manifest, ref, err := o.opType.delegation.build(o)
	if err != nil {
		o.rejectOnceConfirmed("ValidateFailed", err)
		return
	}
	if !o.blocked() && o.announced(opsv1.OpsCreating) {
		why := fmt.Sprintf("have KubeBlocks do the work of a %s op", o.spec.Type)
		o.try(record.Step{Verb: record.VerbCreate, Target: ref, Body: draft.JSON(manifest), Why: why})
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
	// An op that a client asks about may have no name yet.
	if object == nil || o.state.Name == "" || object.Labels[apis.LabelOpsName] != o.state.Name || object.Cluster != o.spec.ClusterName {
		return false
	}
	return !object.Created.Before(o.object.Created) && cmp.Or(object.Annotations[annotationOp], o.state.UID) == o.state.UID
}

// annotationOp holds the UID of the op that made an object.
const annotationOp = "opslog.io/op"

// task is the target of a Parameter or a Backup, which ends in the phase done or fails.
func (o *op) task(kind record.Kind, name, done string) target {
	object := o.opType.delegation.made(o)
	t := target{component: o.spec.ClusterName, object: o.d.Ref(kind, name).String(), status: opsv1.ProgressProcessing}
	if object == nil {
		absent := layout.AbsentError{Ref: o.d.Ref(kind, name)}
		if o.confirmed(absent) {
			o.fail(fmt.Sprintf("The op's %s was deleted before it finished.", kind))
		}
		return t
	}
	phase := object.Task.Phase
	if object.Task.Failed() {
		cause := cmp.Or(object.Task.Message, "its controller gives no cause")
		o.fail(fmt.Sprintf("%s is %s: %s.", object.Ref, phase, strings.TrimSuffix(cause, ".")))
	}
	if phase == done {
		return t.is(opsv1.ProgressSucceed, done+".")
	}
	if t.waits = diagnose.OpWork(o.d, o.object); len(t.waits) == 0 {
		t.waits = []record.Wait{wait.TaskRunning.On(object, object.Created, wait.Facts{"phase": phase, "done": done})}
	}
	return t.is(opsv1.ProgressProcessing, "Under way.")
}

func isFault(w record.Wait) bool { return diagnose.RuleOf(w.Reason).Fault() }
