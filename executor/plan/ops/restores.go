package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A rebuild and a scale-out can fill a member from a Backup. Each asks KubeBlocks' data protection controller for that
// with a Restore. The names are those that KubeBlocks' ops controller gives, so neither starts what the other has.

// maxRestored keeps an op's Restores, at two for each member, within what a view holds of its work.
const maxRestored = 25

// RestoresMembers reports whether a request fills members of a Cluster from a Backup.
func RestoresMembers(spec *opsv1.OpsRequestSpec) bool {
	named := func(r opsv1.RebuildInstance) bool { return r.BackupName != "" }
	return scalesFromBackup(spec) || slices.ContainsFunc(spec.RebuildFrom, named)
}

// checkRestores refuses a request that names a Backup, in a field, if this engine cannot have it restored.
func (o *op) checkRestores(field string, more ...need) error {
	if may := o.mode.traits(); may.runsOps && !may.delegates {
		return fmt.Errorf("%s needs KubeBlocks' data protection controller, so it runs in operate mode and not in %s mode",
			field, o.d.Mode())
	}
	if _, err := o.labelsBack(); err != nil {
		return err
	}
	needs := []need{{"", record.KindBackup}, {"", record.KindActionSet}, {"", record.KindRestore}, {"create", record.KindRestore}}
	return o.checkPermitted(field, append(needs, more...)...)
}

// source is a Backup that members can be restored from.
type source struct {
	*record.Object
	stages record.ActionSet
	target record.BackupTarget
}

// findSource returns nil with no error to a client, whose view cannot tell.
func (o *op) findSource(ref record.Ref, target string) (*source, error) {
	if !o.mode.traits().runsOps {
		return nil, nil
	}
	backup := findBackup(o, ref)
	switch {
	case backup == nil:
		return nil, fmt.Errorf("in namespace %s, %w", ref.Namespace, layout.AbsentError{Ref: ref})
	case backup.Terminating():
		return nil, fmt.Errorf("%s is being deleted", ref)
	case backup.Task.Phase != backupCompleted && backup.Labels[labelBackupType] != "Continuous":
		return nil, fmt.Errorf("the phase of %s is %q, and not Completed", ref, backup.Task.Phase)
	case backup.Backup.Method == nil:
		return nil, fmt.Errorf("the status of %s does not say how it was taken", ref)
	}
	from, targets := &source{Object: backup}, backup.Backup.Targets
	if name := backup.Backup.Method.ActionSet; name != "" {
		actions := o.d.View.Get(record.KindActionSet, name)
		if actions == nil {
			absent := layout.AbsentError{Ref: record.Ref{Kind: record.KindActionSet, Name: name}}
			return nil, fmt.Errorf("%s cannot be restored: %w", ref, absent)
		}
		from.stages = *actions.ActionSet
	}
	switch i := slices.IndexFunc(targets, func(t record.BackupTarget) bool { return t.Name == target }); {
	case i >= 0:
		from.target = targets[i]
	case len(targets) == 1 && target == "":
		from.target = targets[0]
	case len(targets) > 0:
		known := strings.Join(names(targets, func(t record.BackupTarget) string { return t.Name }), ", ")
		return nil, fmt.Errorf("%s has the targets %s, and the request names %s", ref, known, cmp.Or(target, "none"))
	}
	return from, nil
}

// holds reports whether the Backup has a copy of a volume.
func (s *source) holds(volume appsv1.VolumeClaimTemplate) bool {
	method := s.Backup.Method
	mounted := slices.ContainsFunc(method.Mounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
	return mounted || slices.Contains(method.Volumes, volume.Name)
}

// restoreSpec is the spec of a Restore.
type restoreSpec struct {
	Backup struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
		Target    string `json:"sourceTargetName,omitempty"`
	} `json:"backup"`
	Time        string          `json:"restoreTime,omitempty"`
	Env         []corev1.EnvVar `json:"env,omitempty"`
	PrepareData draft.Fields    `json:"prepareDataConfig,omitempty"`
	PostReady   draft.Fields    `json:"readyConfig,omitempty"`
}

// restoreClaim is a claim that a Restore makes. It is filled from the Backup's volume Source, or else only mounted.
type restoreClaim struct {
	Metadata  metav1.ObjectMeta                `json:"metadata"`
	Spec      corev1.PersistentVolumeClaimSpec `json:"volumeClaimSpec"`
	Source    string                           `json:"volumeSource,omitempty"`
	MountPath string                           `json:"mountPath,omitempty"`
}

// claimToFill gives a claim the part of a template's spec that KubeBlocks gives a member's.
func (o *op) claimToFill(its *layout.InstanceSet, template string, volume appsv1.VolumeClaimTemplate, name string) restoreClaim {
	labels := o.componentLabels(its)
	if labels[apis.LabelClaimTemplate] = volume.Name; template != "" {
		labels[apis.LabelInstanceTemplate] = template
	}
	asked := volume.Spec.DeepCopy()
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes: asked.AccessModes, Resources: asked.Resources, VolumeMode: asked.VolumeMode,
		VolumeAttributesClassName: asked.VolumeAttributesClassName,
	}
	if ptr.Deref(asked.StorageClassName, "") != "" {
		spec.StorageClassName = asked.StorageClassName
	}
	metadata := metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{annotationOp: o.state.UID}}
	return restoreClaim{Metadata: metadata, Spec: spec, Source: volume.Name}
}

func (o *op) componentLabels(its *layout.InstanceSet) map[string]string {
	return map[string]string{apis.LabelManagedBy: apis.ManagedBy, apis.LabelInstance: o.spec.ClusterName, apis.LabelComponent: its.Name}
}

// scheduling returns where the pods of an instance template may run. A volume that is tied to a node must be filled there.
func (o *op) scheduling(c *layout.Component, template, node string) appsv1.SchedulingPolicy {
	policy := cmp.Or(c.Template(template).SchedulingPolicy, c.Spec.SchedulingPolicy, o.l.Cluster.Spec.SchedulingPolicy).DeepCopy()
	if policy == nil && c.Def != nil {
		pod := c.Def.Spec.Runtime.DeepCopy()
		policy = &appsv1.SchedulingPolicy{
			SchedulerName: pod.SchedulerName, NodeSelector: pod.NodeSelector, NodeName: pod.NodeName,
			Affinity: pod.Affinity, Tolerations: pod.Tolerations, TopologySpreadConstraints: pod.TopologySpreadConstraints,
		}
	}
	where := ptr.Deref(policy, appsv1.SchedulingPolicy{})
	if node != "" {
		selector := map[string]string{}
		maps.Copy(selector, where.NodeSelector)
		selector[corev1.LabelHostname], where.NodeSelector = node, selector
	}
	return where
}

// createRestore returns the step that creates a Restore, which goes when the op does.
func (o *op) createRestore(name string, from *source, labels map[string]string, spec restoreSpec, why string) record.Step {
	spec.Backup.Name, spec.Backup.Namespace = from.Name, from.Namespace
	labels[apis.LabelOpsName] = o.state.Name
	owner := metav1.OwnerReference{
		APIVersion: opsv1.GroupVersion.String(), Kind: string(record.KindOpsRequest),
		Name: o.state.Name, UID: types.UID(o.state.UID), Controller: new(true),
	}
	manifest := draft.Fields{
		"apiVersion": "dataprotection.kubeblocks.io/v1alpha1", "kind": record.KindRestore.Name(), "spec": spec,
		"metadata": metav1.ObjectMeta{
			Name: name, Labels: labels, Annotations: map[string]string{annotationOp: o.state.UID},
			OwnerReferences: []metav1.OwnerReference{owner},
		},
	}
	return record.Step{Verb: record.VerbCreate, Target: o.d.Ref(record.KindRestore, name), Body: draft.JSON(manifest), Why: why}
}

// ownRestore returns the Restore of that name, if this op made it.
func (o *op) ownRestore(name string) *record.Object {
	made := o.d.View.Get(record.KindRestore, name)
	if made == nil || made.Labels[apis.LabelOpsName] != o.state.Name || cmp.Or(made.Annotations[annotationOp], o.state.UID) != o.state.UID {
		return nil
	}
	return made
}

// runningRestore is ownRestore for one that has not ended.
func (o *op) runningRestore(name string) *record.Object {
	if made := o.ownRestore(name); made != nil && !made.Task.Done() && !made.Task.Failed() {
		return made
	}
	return nil
}

// restoreGoesOn says so of a Restore that would outlast the op.
func (o *op) restoreGoesOn(name string) []string {
	if o.runningRestore(name) == nil {
		return nil
	}
	return []string{fmt.Sprintf("The Restore %s goes on until it or the op is deleted.", name)}
}

func (o *op) restored(name string) bool {
	made := o.ownRestore(name)
	return made != nil && made.Task.Phase == backupCompleted
}

// noteRestore marks a Restore that has been seen, so that it is never made again.
var noteRestore = flagNote("restore")

// runRestore starts a Restore once, and reports whether it has completed. An error says that it never will.
func (o *op) runRestore(name string, create func() (record.Step, error)) (done bool, err error) {
	made := o.ownRestore(name)
	if made == nil {
		return false, o.startRestore(name, create)
	}
	noteRestore.of(name).set(o, true)
	switch task := made.Task; {
	case task.Failed():
		return false, fmt.Errorf("the Restore %s has failed: %s", name, cmp.Or(strings.TrimSuffix(task.Message, "."), "it gives no cause"))
	case task.Phase == backupCompleted:
		return true, nil
	}
	work := diagnose.OpWork(o.d, o.object)
	if len(work) == 0 {
		work = append(work, wait.TaskRunning.On(made, made.Created, wait.Facts{"phase": made.Task.Phase, "done": backupCompleted}))
	}
	o.wait(work...)
	return false, nil
}

func (o *op) startRestore(name string, create func() (record.Step, error)) error {
	if noteRestore.of(name).get(o) {
		if o.confirmed(layout.AbsentError{Ref: o.d.Ref(record.KindRestore, name)}) {
			return fmt.Errorf("the Restore %s was deleted", name)
		}
		return nil
	}
	step, err := create()
	if err != nil {
		return o.onceConfirmed(err)
	}
	if halts := o.halts(); len(halts) > 0 {
		o.wait(halts...)
	} else {
		o.try(step)
	}
	return nil
}

// onceConfirmed returns a cause of failure, but only after a live read of what it rests on.
func (o *op) onceConfirmed(cause error) error {
	if o.confirmed(cause) {
		return cause
	}
	return nil
}

// failLeaving fails a running op, and says what it leaves behind.
func (o *op) failLeaving(cause error) {
	text := cause.Error()
	o.fail(strings.ToUpper(text[:1]) + text[1:] + "." + o.leftOver())
}

// cut returns the first bytes of a name.
func cut(name string, length int) string { return name[:min(len(name), length)] }

// shortUID is the part of a UID that KubeBlocks puts in names.
func shortUID(uid string) string { return cut(uid, 8) }
