package ops

// A Restore fills temporary claims while the member keeps its own. Each filled volume is then reserved for the name of the
// member's claim, so Kubernetes binds it to the next claim of that name. It is never released on the way, and so its
// reclaim policy is never changed.

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// The stages of a restore, as they are written in names.
const (
	stagePrepareData = "preparedata"
	stagePostReady   = "postready"
)

// memberVolume is one of a member's claim templates, with its claim and its temporary claim, which may be nil.
type memberVolume struct {
	template                 appsv1.VolumeClaimTemplate
	claimName, temporaryName string
	claim, temporary         *record.Object
}

func (m *rebuilt) volumes() (all []memberVolume) {
	for _, template := range m.its.Component.ClaimTemplates(m.its.TemplateOf(m.Name)) {
		v := memberVolume{
			template: template, claimName: apis.ClaimNameOf(template, m.its.Workload, m.Name),
			temporaryName: fmt.Sprintf("rebuild-%s-%s-%d", shortUID(m.o.state.UID), cut(m.its.Name+"-"+template.Name, 30), m.index),
		}
		v.claim = m.o.d.View.Get(record.KindClaim, v.claimName)
		if claim := m.o.d.View.Get(record.KindClaim, v.temporaryName); claim != nil && claim.Annotations[annotationOp] == m.o.state.UID {
			v.temporary = claim
		}
		all = append(all, v)
	}
	return all
}

func (m *rebuilt) restoreName(stage string) string {
	return fmt.Sprintf("rebuild-%s-%s-%s-%s-%d", shortUID(m.o.state.UID), stage, cut(m.o.state.Name, 10), m.its.Name, m.index)
}

// source returns the Backup that the request names, if any.
func (m *rebuilt) source() (*source, error) {
	if m.request.BackupName == "" {
		return nil, nil
	}
	from, err := m.o.findSource(m.o.d.Ref(record.KindBackup, m.request.BackupName), m.request.SourceBackupTargetName)
	if from == nil {
		return nil, err
	}
	// Force does not lift this: every rebuild of a member that serves has it.
	if err := m.o.checkOrigin(from, m.its); err != nil {
		return nil, err
	}
	volumes, holdsSome := m.volumes(), false
	for _, v := range volumes {
		holdsSome = holdsSome || from.holds(v.template)
	}
	switch kind := from.Labels[labelBackupType]; {
	case kind != "Full" && kind != "Incremental":
		return nil, fmt.Errorf("%s is not a Full or an Incremental backup", from.Ref)
	case from.target.EachPod:
		return nil, fmt.Errorf("%s holds a copy for each pod, and a rebuild cannot choose one", from.Ref)
	case !from.stages.PrepareData && (from.Backup.Method.Snapshot || !from.stages.PostReady):
		return nil, fmt.Errorf("%s has no action that would put its data in a rebuilt member; leave out backupName", from.Ref)
	case from.stages.PrepareData && !holdsSome:
		return nil, fmt.Errorf("%s holds none of the volumes of %s", from.Ref, m.Name)
	}
	return from, noRepeats("the temporary claim", names(volumes, func(v memberVolume) string { return v.temporaryName }))
}

func (m *rebuilt) createRestore(stage string, from *source, spec restoreSpec, why string) record.Step {
	spec.Backup.Target, spec.Env = m.request.SourceBackupTargetName, m.request.RestoreEnv
	labels := map[string]string{labelOpNamespace: m.o.object.Namespace}
	return m.o.createRestore(m.restoreName(stage), from, labels, spec, why)
}

// prepareData returns the step that has the temporary claims made and filled.
func (m *rebuilt) prepareData() (record.Step, error) {
	from, err := m.source()
	if err != nil {
		return record.Step{}, err
	}
	template := m.its.TemplateOf(m.Name)
	var claims []restoreClaim
	for i, v := range m.volumes() {
		claim := m.o.claimToFill(m.its, template, v.template, v.temporaryName)
		claim.Metadata.Namespace = m.o.object.Namespace
		// A claim that was grown by hand may hold more than its template would.
		if asked := claim.Spec.Resources.Requests; v.claim != nil && asked != nil && !layout.AtLeast(*asked.Storage(), v.claim.Claim.Request) {
			asked[corev1.ResourceStorage] = v.claim.Claim.Request
		}
		if !from.holds(v.template) {
			claim.Source, claim.MountPath = "", fmt.Sprintf("/kb-tmp/%d", i)
		}
		claims = append(claims, claim)
	}
	spec := restoreSpec{PrepareData: draft.Fields{
		"volumeClaims": claims, "volumeClaimRestorePolicy": "Serial",
		"schedulingSpec": m.o.scheduling(m.its.Component, template, m.TargetNodeName),
	}}
	return m.createRestore(stagePrepareData, from, spec, "fill new volumes for "+m.Name), nil
}

// postReady returns the step that has the backup loaded into the new pod.
func (m *rebuilt) postReady() (record.Step, error) {
	from, err := m.source()
	if err != nil {
		return record.Step{}, err
	}
	labels := m.o.componentLabels(m.its)
	labels[apis.LabelPodName] = m.Name
	job := draft.Fields{"podSelector": draft.Fields{"matchLabels": labels, "strategy": "Any"}}
	if mounts := from.Backup.Method.Mounts; len(mounts) > 0 {
		job["volumeMounts"] = mounts
	}
	spec := restoreSpec{PostReady: draft.Fields{
		"execAction": draft.Fields{"target": draft.Fields{"podSelector": metav1.LabelSelector{MatchLabels: labels}}},
		"jobAction":  draft.Fields{"target": job},
	}}
	if account := from.target.Account; account != nil {
		spec.PostReady["connectionCredential"] = account
	}
	return m.createRestore(stagePostReady, from, spec, "load the backup into "+m.Name), nil
}

// volumeOf returns the volume of a claim. Both may be nil.
func (o *op) volumeOf(claim *record.Object) *record.Object {
	if claim == nil {
		return nil
	}
	return o.d.View.Get(record.KindVolume, claim.Claim.Volume)
}

// reserved reports whether a claim names a volume that this op has filled and given to a member.
func (o *op) reserved(claim *record.Object) bool {
	volume := o.volumeOf(claim)
	return volume != nil && volume.Volume.ReservedBy == o.state.UID
}

// reserveVolumes returns the filled volumes once Kubernetes keeps each for the member's next claim, and nil until then.
func (m *rebuilt) reserveVolumes() (volumes []*record.Object, err error) {
	o, ready := m.o, true
	for _, v := range m.volumes() {
		volume := o.volumeOf(v.temporary)
		switch {
		case o.reserved(v.claim):
			volumes = append(volumes, o.volumeOf(v.claim))
			continue
		case v.temporary == nil:
			absent := layout.AbsentError{Ref: o.d.Ref(record.KindClaim, v.temporaryName)}
			return nil, o.onceConfirmed(fmt.Errorf("the Restore has completed, and its %w", absent))
		case v.temporary.Terminating(), volume != nil && volume.Terminating():
			return nil, fmt.Errorf("the restored data in the claim %s is being deleted", v.temporaryName)
		// Kubernetes would pass the reserved volume over, and give the member an empty one.
		case !layout.AtLeast(v.temporary.Claim.Request, *v.template.Spec.Resources.Requests.Storage()):
			return nil, fmt.Errorf("the volume %s has been expanded meanwhile, and the restored one is too small for it", v.template.Name)
		case v.temporary.Claim.Volume == "":
			o.wait(diagnose.Claim(o.d.View, v.temporary)...)
			ready = false
			continue
		case volume != nil && volume.Volume.ClaimUID == v.temporary.UID:
			o.try(m.reserve(v, volume))
		}
		// An old claim that has no volume yet takes the restored one, and must then stay.
		oldMayBind := v.claim != nil && v.claim.Claim.Phase == corev1.ClaimPending && v.claim.Claim.Volume == ""
		if !o.reserved(v.temporary) || !volume.Volume.Available || oldMayBind {
			o.wait(wait.VolumeNotFree.On(v.temporary, time.Time{}, wait.Facts{"volume": v.temporary.Claim.Volume, "claim": v.claimName}))
			ready = false
		}
		volumes = append(volumes, volume)
	}
	if !ready {
		return nil, nil
	}
	return volumes, nil
}

// reserve is meant for exactly the version that is bound to the temporary claim, so it can take nobody else's volume.
func (m *rebuilt) reserve(v memberVolume, volume *record.Object) record.Step {
	claim := draft.Fields{"namespace": m.o.object.Namespace, "name": v.claimName, "uid": nil, "resourceVersion": nil}
	annotations := draft.Fields{annotationOp: m.o.state.UID, record.AnnotationReservedFor: m.o.l.Object.UID}
	metadata := draft.Fields{"resourceVersion": volume.ResourceVersion, "annotations": annotations}
	fields := draft.Fields{"metadata": metadata, "spec": draft.Fields{"claimRef": claim}}
	return draft.Patch(record.VerbPatch, volume, fields, "reserve the restored volume for the claim "+v.claimName)
}

// endReservation reports whether the member's new claim has the restored volume. The temporary claim then stands for nothing, and goes.
func (m *rebuilt) endReservation(v memberVolume) (done bool, err error) {
	o := m.o
	if !o.reserved(v.claim) {
		return false, o.onceConfirmed(fmt.Errorf("the new claim %s has got another volume than the restored one", v.claimName))
	}
	if v.temporary == nil || v.temporary.Terminating() {
		return true, nil
	}
	o.try(draft.Delete(v.temporary, "its volume now belongs to the claim "+v.claimName))
	return false, nil
}

// restoresLeft says what the member's Restores would leave behind.
func (m *rebuilt) restoresLeft() (sentences []string) {
	o := m.o
	for _, stage := range []string{stagePrepareData, stagePostReady} {
		sentences = append(sentences, o.restoreGoesOn(m.restoreName(stage))...)
	}
	for _, v := range m.volumes() {
		if v.temporary == nil || v.temporary.Terminating() {
			continue
		}
		if o.reserved(v.temporary) && !o.reserved(v.claim) {
			sentences = append(sentences, fmt.Sprintf("The next claim %s gets the restored volume %s, unless that is deleted.",
				v.claimName, v.temporary.Claim.Volume))
		}
		sentences = append(sentences, fmt.Sprintf("The temporary claim %s remains, and can be deleted.", v.temporaryName))
	}
	if m.stages().PostReady && !m.untouched() && !o.restored(m.restoreName(stagePostReady)) {
		sentences = append(sentences, fmt.Sprintf("The backup's postReady stage has not completed on %s.", m.Name))
	}
	return sentences
}

// outline returns the steps of a rebuild that goes well.
func (m *rebuilt) outline() (steps []record.Step) {
	o := m.o
	from, _ := m.source() // Validation has passed.
	add := func(verb record.Verb, kind record.Kind, name, why string) {
		steps = append(steps, record.Step{Verb: verb, Target: o.d.Ref(kind, name), Why: why})
	}
	fills := from != nil && from.stages.PrepareData
	if fills {
		add(record.VerbCreate, record.KindRestore, "(new)", "fill new volumes for "+m.Name+" from "+from.String())
	}
	for _, v := range m.volumes() {
		if fills {
			add(record.VerbPatch, record.KindVolume, "(new)", "reserve the restored volume for the claim "+v.claimName)
		}
		add(record.VerbDelete, record.KindClaim, v.claimName, "rebuild "+m.Name+" on new volumes")
	}
	add(record.VerbDelete, record.KindPod, m.Name, "start "+m.Name+" on new volumes")
	if from != nil && from.stages.PostReady {
		add(record.VerbCreate, record.KindRestore, "(new)", "load "+from.String()+" into "+m.Name)
	}
	return steps
}
