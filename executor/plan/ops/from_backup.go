package ops

// A scale-out from a backup has a Restore make and fill the claims of each new member. It edits the spec only once all are
// whole, and KubeBlocks then starts the new pods on them.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// noteFilled marks a component whose new members have their data, and are in the spec.
var noteFilled = flagNote("filled")

func fromBackup(s opsv1.HorizontalScaling) bool {
	return s.ScaleOut != nil && s.ScaleOut.FromBackup != nil
}

func scalesFromBackup(spec *opsv1.OpsRequestSpec) bool {
	return slices.ContainsFunc(spec.HorizontalScaling, fromBackup)
}

// filling is one component's part in a scale-out from a backup.
type filling struct {
	o             *op
	its           *layout.InstanceSet
	request       *opsv1.FromBackup
	before, after membership
	coming        []apis.Instance
}

// newFilling returns nil for an entry that names no Backup.
func newFilling(o *op, c *layout.Component, s opsv1.HorizontalScaling, before membership) *filling {
	request, _ := s.ScaleOut.Backup() // checkFromBackup has read it.
	if request == nil || c.Sharding != nil || len(c.InstanceSets) == 0 {
		return nil
	}
	f := &filling{o: o, its: c.InstanceSets[0], request: request, before: before}
	f.after, _ = before.scaled(o, c, s)
	had, _ := before.pods(f.its.Workload)
	f.coming, _ = f.after.instances(f.its.Workload)
	f.coming = slices.DeleteFunc(f.coming, func(i apis.Instance) bool { return slices.Contains(had, i.Name) })
	return f
}

func fillings(o *op) (all []*filling) {
	for c, s := range each(o, o.spec.HorizontalScaling, resizedComponent) {
		if f := newFilling(o, c, s, savedMembership(o, c)); f != nil {
			all = append(all, f)
		}
	}
	return all
}

func checkFromBackup(o *op, s opsv1.HorizontalScaling) error {
	switch request, err := s.ScaleOut.Backup(); {
	case err != nil:
		return fmt.Errorf("scaleOut.fromBackup cannot be read: %w", err)
	case request == nil:
		return nil
	case request.Name == "":
		return errors.New("scaleOut.fromBackup names no Backup")
	case o.l.Component(s.ComponentName).Sharding != nil:
		return fmt.Errorf("%s is a sharding, which cannot scale out from a backup", s.ComponentName)
	}
	return o.checkRestores("scaleOut.fromBackup", need{"delete", record.KindRestore}, need{"delete", record.KindClaim})
}

// validate returns nil if f is.
func (f *filling) validate() error {
	if f == nil {
		return nil
	}
	if len(f.coming) == 0 || len(f.coming) > maxRestored {
		return fmt.Errorf("a scale-out from a backup must add from 1 to %d members, and this adds %d", maxRestored, len(f.coming))
	}
	return firstError(f.coming, func(member apis.Instance) error {
		if claims := f.its.ClaimsOf(member.Name); len(claims) > 0 {
			return fmt.Errorf("the backup would overwrite the data in the claim %s; delete that on purpose, or leave out fromBackup",
				claims[0].Name)
		}
		_, err := f.createRestore(member)
		return err
	})
}

// checkNoLeftovers refuses to start a member on a claim that an earlier scale-out may not have finished filling.
func checkNoLeftovers(its *layout.InstanceSet, coming []string) error {
	return firstError(coming, func(member string) error {
		if claim := find(its.ClaimsOf(member), neverUsed); claim != nil {
			return fmt.Errorf("the claim %s is left from a scale-out from a backup that did not finish; delete it, and its Restore",
				claim.Name)
		}
		return nil
	})
}

// neverUsed reports whether a claim was made for one of our Restores, and no pod has been made for it.
// KubeBlocks gives a claim the labels of its pod when it makes that.
func neverUsed(claim *record.Object) bool {
	return claim.Annotations[annotationOp] != "" && claim.Labels[apis.LabelDefinition] == ""
}

func (f *filling) restoreName(member apis.Instance) string {
	parts := []string{shortUID(f.o.state.UID), f.its.Workload, shortUID(f.o.l.Object.UID), stagePrepareData}
	if member.Template != "" {
		parts = append(parts, member.Template)
	}
	if member.Ordinal != 0 {
		parts = append(parts, fmt.Sprint(member.Ordinal))
	}
	return strings.Join(parts, "-")
}

func (f *filling) createRestore(member apis.Instance) (record.Step, error) {
	o := f.o
	backup := record.Ref{Kind: record.KindBackup, Namespace: cmp.Or(f.request.Namespace, o.object.Namespace), Name: f.request.Name}
	from, err := o.findSource(backup, "")
	if from == nil {
		return record.Step{}, err
	}
	// With no member yet, there is no data for the new ones to differ from.
	if err := o.checkOrigin(from, f.its); err != nil && f.before.replicas > 0 && !o.spec.Force {
		return record.Step{}, fmt.Errorf("%w; set force to start new members on it all the same", err)
	}
	// A template that the op adds is not in the spec yet.
	c, spec := *f.its.Component, *f.its.Component.Spec
	for _, t := range f.after.templates {
		if c.TemplateIndex(t.Name) < 0 {
			spec.Instances = append(slices.Clone(spec.Instances), t)
		}
	}
	c.Spec = &spec
	var claims []restoreClaim
	for _, volume := range c.ClaimTemplates(member.Template) {
		if from.holds(volume) {
			claims = append(claims, f.claimTemplate(member, volume))
		}
	}
	switch {
	case !from.stages.PrepareData && !from.Backup.Method.Snapshot:
		return record.Step{}, fmt.Errorf("%s has no action that fills a volume", from.Ref)
	case len(claims) == 0:
		return record.Step{}, fmt.Errorf("%s holds none of the volumes of %s", from.Ref, member.Name)
	}
	restore := restoreSpec{Env: f.request.RestoreEnv, PrepareData: draft.Fields{
		"volumeClaimsTemplate":     draft.Fields{"templates": claims, "replicas": 1, "startingIndex": member.Ordinal},
		"volumeClaimRestorePolicy": "Parallel", "schedulingSpec": o.scheduling(&c, member.Template, ""),
	}}
	if from.target.EachPod {
		restore.PrepareData["requiredPolicyForAllPodSelection"] = draft.Fields{"dataRestorePolicy": "OneToOne"}
	}
	if restore.Time, err = f.restoreTime(from); err != nil {
		return record.Step{}, err
	}
	labels := map[string]string{apis.LabelInstance: o.spec.ClusterName, apis.LabelComponent: f.its.Name}
	return o.createRestore(f.restoreName(member), from, labels, restore, "fill the volumes of "+member.Name+" from "+from.String()), nil
}

// claimTemplate leaves the ordinal out of the claim's name, since the Restore's controller adds it.
func (f *filling) claimTemplate(member apis.Instance, volume appsv1.VolumeClaimTemplate) restoreClaim {
	name := strings.TrimSuffix(apis.ClaimNameOf(volume, f.its.Workload, member.Name), "-"+strconv.Itoa(int(member.Ordinal)))
	claim := f.o.claimToFill(f.its, member.Template, volume, name)
	// Without this, a name that begins with the template's would be taken to hold the pod's.
	if prefix := volume.PersistentVolumeClaimName; prefix != "" {
		claim.Metadata.Annotations[apis.AnnotationClaimPrefix] = prefix
	}
	labels := map[string]string{apis.LabelPodName: member.Name}
	if def := f.its.Component.Def; def != nil {
		labels["componentdefinition.kubeblocks.io/name"] = def.Name
	}
	maps.Copy(labels, volume.Labels)
	maps.Copy(labels, claim.Metadata.Labels)
	claim.Metadata.Labels = labels
	return claim
}

func (f *filling) restoreTime(from *source) (string, error) {
	asked := f.request.RestorePointInTime
	switch continuous := from.Labels[labelBackupType] == "Continuous"; {
	case continuous && asked == "":
		return "", fmt.Errorf("%s is continuous, and so needs restorePointInTime", from.Ref)
	case !continuous && asked != "":
		return "", fmt.Errorf("restorePointInTime needs a continuous backup, and %s is not one", from.Ref)
	case !continuous:
		return "", nil
	}
	at, err := restorePoint(asked, from.Object)
	return formatTime(at), err
}

func awaitsData(o *op, c *layout.Component, s opsv1.HorizontalScaling) bool {
	return fromBackup(s) && newFilling(o, c, s, savedMembership(o, c)).awaitsData()
}

// awaitsData reports whether we hold a component's edit back. It is false if f is nil.
func (f *filling) awaitsData() bool {
	if f == nil || f.o.observed() || !f.o.mode.traits().runsOps {
		return false
	}
	filled := noteFilled.of(f.its.Name)
	if m := cmp.Or(f.o.marker(), &marker{}); filled.get(f.o) || filled.decode(m.Notes[filled.key]) {
		return false
	}
	// KubeBlocks' ops controller leaves no marker.
	return slices.ContainsFunc(f.coming, func(member apis.Instance) bool {
		return !f.its.Wants(member.Name) || !f.o.restored(f.restoreName(member))
	})
}

// fillNewMembers runs the Restores, and then makes the edit.
func fillNewMembers(o *op) {
	if o.spec.Cancel && o.cancellable() {
		return
	}
	for _, f := range fillings(o) {
		if !f.awaitsData() {
			noteFilled.of(f.its.Name).set(o, true)
		} else if !noteGivenUp.isSet(o) {
			if err := f.fill(); err != nil {
				noteGivenUp.set(o, err.Error())
			}
		}
	}
	if noteGivenUp.isSet(o) && !o.d.Edited && discardAll(o) {
		o.failLeaving(errors.New(noteGivenUp.get(o)))
	}
}

func (f *filling) fill() (failure error) {
	o, c, whole := f.o, f.its.Component, true
	if coming, going := f.before.difference(currentMembership(c), f.its.Workload); len(coming)+len(going) > 0 {
		return fmt.Errorf("another writer changed the members of component %s while the backup was restored", c.Name)
	}
	for _, member := range f.coming {
		done, err := o.runRestore(f.restoreName(member), func() (record.Step, error) {
			// The op may have stood still since it was validated.
			if claim := find(f.its.ClaimsOf(member.Name), o.isOthers); claim != nil {
				return record.Step{}, fmt.Errorf("the claim %s has been made meanwhile, and the backup would overwrite its data", claim.Name)
			}
			return f.createRestore(member)
		})
		if done {
			done, err = f.hasClaims(member)
		}
		whole, failure = whole && done, cmp.Or(failure, err)
	}
	if !whole || o.d.Edited || o.blocked() || !o.mayEditAgain() {
		return failure
	}
	changes := f.after.changes(c, f.before)
	noteEdit.set(o, draft.Describe(changes))
	// Only the marker has the note, until the edit is seen.
	noteFilled.of(f.its.Name).set(o, true)
	o.try(o.editStep(changes, "set "+draft.Describe(changes)))
	noteFilled.of(f.its.Name).clear(o)
	return nil
}

func (o *op) isOthers(claim *record.Object) bool {
	return claim.Annotations[annotationOp] != o.state.UID
}

// hasClaims reports whether a Restore that has completed has left its member something to start on.
func (f *filling) hasClaims(member apis.Instance) (bool, error) {
	claims := f.its.ClaimsOf(member.Name)
	if going := find(claims, (*record.Object).Terminating); going != nil {
		return false, fmt.Errorf("the restored data in the claim %s is being deleted", going.Name)
	}
	if len(claims) > 0 {
		return true, nil
	}
	var reads []record.Step
	for _, volume := range f.its.Component.ClaimTemplates(member.Template) {
		claim := f.o.d.Ref(record.KindClaim, apis.ClaimNameOf(volume, f.its.Workload, member.Name))
		reads = append(reads, record.Step{Verb: record.VerbRead, Target: claim, Op: f.o.state.UID, Why: "confirm that it does not exist"})
	}
	confirmed, waits := f.o.d.Confirm(reads)
	if f.o.wait(waits...); !confirmed {
		return false, nil
	}
	return false, fmt.Errorf("the Restore %s has completed, and %s has no claim", f.restoreName(member), member.Name)
}

// unused returns the claims that the op has had made, and that no member has.
func (f *filling) unused() (claims []*record.Object) {
	for _, member := range f.coming {
		if f.its.Wants(member.Name) || f.its.Pod(member.Name) != nil {
			continue
		}
		for _, claim := range f.its.ClaimsOf(member.Name) {
			if claim.Annotations[annotationOp] == f.o.state.UID && neverUsed(claim) {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// discard stops the Restores, deletes the claims that no member has, and reports whether all of that has been asked for.
// A Restore that has failed stays, with its logs.
func (f *filling) discard() (done bool) {
	o, done := f.o, true
	for _, member := range f.coming {
		// It would make its claims again.
		if made := o.runningRestore(f.restoreName(member)); made != nil {
			if done = false; made.Terminating() {
				o.wait(diagnose.Terminating(made))
			} else {
				o.try(draft.Delete(made, "its member is not added after all"))
			}
		}
	}
	if !done {
		return false
	}
	for _, claim := range f.unused() {
		if !claim.Terminating() {
			o.try(draft.Delete(claim, "it holds only a copy of the backup, for a member that is not added"))
			done = false
		}
	}
	return done
}

// noteGivenUp holds why the op fails, while it clears away what it has made.
var noteGivenUp = textNote("givenUp")

// discardAll is discard for every component.
func discardAll(o *op) (done bool) {
	done = true
	for _, f := range fillings(o) {
		done = f.discard() && done
	}
	return done
}

// clearedAway is the target of what a cancelled op has made, for as long as any of that is left.
func clearedAway(o *op) (targets []target) {
	if !o.observed() && !discardAll(o) {
		t := target{component: o.componentNames()[0], object: o.object.String()}
		targets = append(targets, t.is(opsv1.ProgressProcessing, "Its Restores and their claims are being deleted."))
	}
	return targets
}

// targets stand for the members while their pods are not due yet.
func (f *filling) targets() (targets []target) {
	if f.o.cancelling() {
		return nil
	}
	for _, member := range f.coming {
		t := target{component: f.its.Name, object: "Pod/" + member.Name, group: f.its.Name + "/Create"}
		if t = t.is(opsv1.ProgressProcessing, "Its volumes are being filled from the backup."); f.o.restored(f.restoreName(member)) {
			t.message = "Its volumes are filled, and it waits to be created."
		}
		targets = append(targets, t)
	}
	return targets
}

func (f *filling) leaves() (sentences []string) {
	if f.awaitsData() {
		sentences = append(sentences, fmt.Sprintf("No member has been added to component %s.", f.its.Name))
	}
	for _, member := range f.coming {
		sentences = append(sentences, f.o.restoreGoesOn(f.restoreName(member))...)
	}
	for _, claim := range f.unused() {
		if !claim.Terminating() {
			sentences = append(sentences, fmt.Sprintf("The claim %s remains, and must be deleted before its member is added.", claim.Name))
		}
	}
	return sentences
}

// outlineScaling returns the steps of a scaling that goes well.
func outlineScaling(o *op) (steps []record.Step) {
	for _, f := range fillings(o) {
		for _, member := range f.coming {
			step, _ := f.createRestore(member) // Validation has passed.
			step.Target.Name = "(new)"
			steps = append(steps, step)
		}
	}
	for c, s := range each(o, o.spec.HorizontalScaling, resizedComponent) {
		steps = append(steps, record.Step{Verb: record.VerbEdit, Target: o.l.Object.Ref, Why: "set " + draft.Describe(scaling(o, c, s))})
	}
	return steps
}
