package ops

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

// StatusWrite is the next write that brings an OpsRequest in line with its recorded state.
type StatusWrite struct {
	// Step makes the write. Most are replaced before they are due.
	Step func() record.Step
	// Urgent says that the write is made once only, so holding it back would save nothing.
	Urgent bool
	// Warning is set if the write shows a fault or a failure that deserves a Warning Event.
	Warning *metav1.Condition
}

// NextStatusWrite returns the next write for an op, or nil. It decides nothing: the
// state that it copies is in the log already, and the caller has put its waits in words.
func NextStatusWrite(v *view.View, op view.Op) *StatusWrite {
	request, state := record.As[opsv1.OpsRequest](op.Object), op.State
	may := traitsOf(v.Epoch.Mode)
	if !may.runsOps || op.Object.Gone || op.Object.Cluster != v.Key.Name || state == nil {
		return nil
	}
	final := state.Status.Phase.Final()
	if state.Observed && !final {
		return nil
	}
	// Whoever sees the op end must also find the Cluster's status that was decided with it.
	if final && op.Decision == v.Basis.Previous && v.Open() {
		return nil
	}
	if final && stillStopping(v, state) {
		return nil
	}
	if request == nil {
		request = &opsv1.OpsRequest{}
	}
	if !final && overtaken(&state.Status, &request.Status, may) {
		return nil // The planner is about to adopt that status.
	}
	// Labels come before the status, since listings select by them. The finalizer goes last.
	marks := metadataFor(v, op.Object, request)
	hasFinalizer := slices.Contains(op.Object.Finalizers, apis.FinalizerOps)
	// KubeBlocks' ops controller, if it is still on, adds the finalizer first of all, which gives it away before we act.
	// So ours waits for the start to show.
	startShows := !may.sharesOps || request.Status.StartTimestamp != nil
	running := !final && !state.Started.IsZero() && startShows
	if running && !hasFinalizer && !op.Object.Terminating() {
		marks["finalizers"] = append(slices.Clone(op.Object.Finalizers), apis.FinalizerOps)
	}
	if i := slices.Index(op.Object.Finalizers, opslogv1.FinalizerUnseen); i >= 0 {
		marks["finalizers"] = slices.Delete(slices.Clone(op.Object.Finalizers), i, i+1)
	}
	if len(marks) > 0 {
		return &StatusWrite{Step: metadataStep(op.Object, marks), Urgent: true}
	}
	// The phase of an op that cannot be read is not known, so it counts as shown once it has been written.
	writtenBlind := op.Object.Unreadable != nil && op.Object.Seq > op.Decision
	shown := request.Status.Phase.Final() || writtenBlind
	was, wanted := request.Status, state.Status
	// There the extras are for the op's own Jobs to write.
	if request.Spec.Type == opsv1.TypeCustom {
		was.Extras, wanted.Extras = nil, nil
	}
	if step := draft.Status(op.Object, &was, &wanted, "show the op's state"); step != nil && !shown {
		awaited := may.sharesOps && !showsStart(&was, &wanted, wanted.Phase) || tasksAhead(&wanted, &was)
		return &StatusWrite{Step: step, Urgent: final || awaited, Warning: warning(&request.Status, state)}
	}
	if final && hasFinalizer {
		others := slices.DeleteFunc(slices.Clone(op.Object.Finalizers), func(f string) bool { return f == apis.FinalizerOps })
		return &StatusWrite{Step: metadataStep(op.Object, draft.Fields{"finalizers": others}), Urgent: true}
	}
	return nil
}

// metadataStep replaces whole lists, so it is meant for exactly the version that it saw.
func metadataStep(o *record.Object, metadata draft.Fields) func() record.Step {
	metadata["resourceVersion"] = o.ResourceVersion
	return func() record.Step {
		return draft.Patch(record.VerbPatch, o, draft.Fields{"metadata": metadata}, "mark the op")
	}
}

// metadataFor returns the labels and the owner that the OpsRequest lacks.
func metadataFor(v *view.View, o *record.Object, request *opsv1.OpsRequest) draft.Fields {
	marks, labels := draft.Fields{}, draft.Fields{}
	if o.Terminating() || request.Status.Phase.Final() {
		return marks
	}
	for key, value := range map[string]string{apis.LabelInstance: request.Spec.ClusterName, apis.LabelOpsType: string(request.Spec.Type)} {
		if value != "" && o.Labels[key] != value && len(validation.IsValidLabelValue(value)) == 0 {
			labels[key] = value
		}
	}
	if len(labels) == 0 {
		return marks
	}
	marks["labels"] = labels
	if cluster := v.Cluster(); cluster != nil && !cluster.Terminating() && len(request.OwnerReferences) == 0 {
		marks["ownerReferences"] = []metav1.OwnerReference{{
			APIVersion: appsv1.GroupVersion.String(), Kind: string(cluster.Kind), Name: cluster.Name, UID: types.UID(cluster.UID),
		}}
	}
	return marks
}

func warning(was *opsv1.OpsRequestStatus, state *record.OpState) *metav1.Condition {
	conditions := state.Status.Conditions
	if failed := state.Status.Phase == opsv1.OpsFailed || state.Status.Phase == opsv1.OpsAborted; failed && len(conditions) > 0 {
		return &conditions[len(conditions)-1]
	}
	now := meta.FindStatusCondition(conditions, opsv1.ConditionWaiting)
	if !state.Alarm || now == nil {
		return nil
	}
	if before := meta.FindStatusCondition(was.Conditions, opsv1.ConditionWaiting); before != nil && before.Message == now.Message {
		return nil
	}
	return now
}
