package ops

// A rebuild in place keeps a member's name, and gives it new volumes. It deletes the member's
// claims and pod, and whoever makes the pods then makes both again.
//
// A claim goes only if it is one that the member had when the op began, and then only while
// another member has the data, or once a whole backup is in a volume that is reserved for the member.
// Which claims those are is in the op's marker. All else is read from the objects, so a lost log costs nothing.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
)

var (
	// noteOldClaims holds the UIDs of a member's claims, and noteStages how a component's Backup is restored.
	noteOldClaims = listNote("claims")
	noteStages    = jsonNote[record.ActionSet]("stages")
	// noteOldPod holds the UID of the pod that a member had when its claims were deleted.
	noteOldPod = textNote("pod")
	// noteServed marks a member that served when the op began, and noteRebuilt one that is done.
	noteServed, noteRebuilt = flagNote("served"), flagNote("rebuilt")
)

// rebuilt is a member that is rebuilt in place.
type rebuilt struct {
	opsv1.RebuildTarget
	o *op
	// request is the entry that lists it, at index.
	request opsv1.RebuildInstance
	index   int
	// its is nil if the spec does not yield it.
	its *layout.InstanceSet
}

func rebuiltInPlace(o *op) (members []*rebuilt) {
	for c, r := range each(o, o.spec.RebuildFrom, rebuiltComponent) {
		if !r.InPlace {
			continue
		}
		for i, instance := range r.Instances {
			its := find(c.Staying(), func(its *layout.InstanceSet) bool { return its.Wants(instance.Name) })
			members = append(members, &rebuilt{RebuildTarget: instance, o: o, request: r, index: i, its: its})
		}
	}
	return members
}

// emptied returns the members whose claims the op has given up, and that are not back yet.
func (o *op) emptied() (members []record.Emptied) {
	for _, m := range rebuiltInPlace(o) {
		if m.checkStillThere() != nil || noteRebuilt.of(m.Name).get(o) {
			continue
		}
		if noteOldPod.of(m.Name).isSet(o) || !m.untouched() {
			members = append(members, record.Emptied{Member: m.Name, Claims: noteOldClaims.of(m.Name).get(o)})
		}
	}
	return members
}

func (m *rebuilt) pod() *record.Object { return m.its.Pod(m.Name) }

func (m *rebuilt) serves() bool { return m.its.Stable(m.o.d, m.pod()) }

func (m *rebuilt) leads() bool { return m.serves() && m.its.Leads(m.pod()) }

func (m *rebuilt) stages() record.ActionSet { return noteStages.of(m.request.ComponentName).get(m.o) }

// oldClaims returns what is left of the claims that it had. One that was still unbound may have got the restored volume instead.
func (m *rebuilt) oldClaims() []*record.Object {
	uids := noteOldClaims.of(m.Name).get(m.o)
	isNew := func(claim *record.Object) bool { return !slices.Contains(uids, claim.UID) || m.o.reserved(claim) }
	return slices.DeleteFunc(m.its.ClaimsOf(m.Name), isNew)
}

// untouched reports whether it has an old claim that has not been deleted.
func (m *rebuilt) untouched() bool {
	return slices.ContainsFunc(m.oldClaims(), func(c *record.Object) bool { return !c.Terminating() })
}

// hasOldData is also true while its pod is all that keeps claims which someone else has deleted.
func (m *rebuilt) hasOldData() bool {
	pod := m.pod()
	keepsClaims := pod != nil && !pod.Terminating() && pod.Pod.Node != "" && len(m.oldClaims()) > 0
	return m.untouched() || keepsClaims && !noteOldPod.of(m.Name).isSet(m.o)
}

func checkInPlace(o *op, r opsv1.RebuildInstance) error {
	switch {
	case r.BackupName == "" && (r.SourceBackupTargetName != "" || len(r.RestoreEnv) > 0):
		return errors.New("sourceBackupTargetName and restoreEnv go only with backupName")
	case r.BackupName != "" && len(r.Instances) > maxRestored:
		return fmt.Errorf("one op rebuilds at most %d members of a component from a backup", maxRestored)
	case r.BackupName != "":
		if err := o.checkRestores("backupName"); err != nil {
			return err
		}
	case !r.InPlace:
		return nil
	}
	return o.checkPermitted("a rebuild in place", need{"delete", record.KindClaim}, need{"delete", record.KindPod})
}

// validateInPlace finds what can never work.
func validateInPlace(o *op) error {
	members := rebuiltInPlace(o)
	return firstError(members, func(m *rebuilt) error {
		switch {
		case m.its == nil:
			return fmt.Errorf("the instance %s is not a pod of component %s", m.Name, m.request.ComponentName)
		case len(m.volumes()) == 0:
			return fmt.Errorf("the instance %s has no volume to rebuild; delete its pod instead", m.Name)
		case m.serves() && !o.forced():
			return fmt.Errorf("the instance %s is available; set force to rebuild it all the same", m.Name)
		}
		if err := o.checkNotReserved(m.its, m.Name); err != nil {
			return err
		}
		if m.request.BackupName != "" {
			elsewhere := func(other *rebuilt) bool {
				return other.request.ComponentName == m.request.ComponentName && other.its != m.its
			}
			if slices.ContainsFunc(members, elsewhere) {
				return errors.New("the instances are of different shards, whose data a backup holds apart; use one op for each")
			}
			from, err := m.source()
			if err != nil || from == nil {
				return err
			}
			if from.stages.PrepareData {
				return o.checkPermitted("a rebuild from "+from.String(), need{"", record.KindVolume}, need{"patch", record.KindVolume})
			}
		}
		if _, err := m.holders(); err != nil {
			return fmt.Errorf("rebuilding %s could lose data: %w", m.Name, err)
		}
		return nil
	})
}

// noteMembers notes what is to be replaced, just before the marker is written, and reports whether it could.
func noteMembers(o *op) bool {
	if !inPlace(o.spec) {
		return true
	}
	// Some time has passed since the op began, and it may have been another controller that began it.
	if err := o.revalidate(); err != nil {
		o.rejectOnceConfirmed("ValidateFailed", err)
		return false
	}
	for _, m := range rebuiltInPlace(o) {
		noteOldClaims.of(m.Name).set(o, names(m.its.ClaimsOf(m.Name), func(claim *record.Object) string { return claim.UID }))
		noteServed.of(m.Name).set(o, m.serves())
		m.noteNewestClaim()
		if from, _ := m.source(); from != nil {
			noteStages.of(m.request.ComponentName).set(o, from.stages)
		}
	}
	return true
}

// rebuildInPlace takes the next steps for every member. Those that do not serve go together, since none may come back without the others.
// Those that serve, or did when the op began, go one by one, as in a roll: from the highest ordinal, and the leader last.
func rebuildInPlace(o *op) {
	members := slices.DeleteFunc(rebuiltInPlace(o), func(m *rebuilt) bool { return noteRebuilt.of(m.Name).get(o) })
	if err := firstError(members, (*rebuilt).checkStillThere); err != nil {
		o.failLeaving(err)
		return
	}
	slices.SortStableFunc(members, func(a, b *rebuilt) int {
		return cmp.Or(cmp.Compare(a.turn(), b.turn()), cmp.Compare(b.place(), a.place()))
	})
	var failure error
	busy, stopping := map[*layout.InstanceSet]bool{}, false
	for _, m := range members {
		if m.its.Component.Spec.Stop {
			continue
		}
		var err error
		if m.hasOldData() {
			downAllAlong := !m.serves() && !noteServed.of(m.Name).get(o)
			err = m.discard(!busy[m.its] || downAllAlong)
		} else {
			err = m.comeBack()
		}
		failure = cmp.Or(failure, err)
		busy[m.its] = busy[m.its] || !noteRebuilt.of(m.Name).get(o)
		stopping = stopping || m.pod() != nil && o.p.deletes(m.pod())
	}
	// A pod that is left on deleted claims would lose them at some later time.
	if failure != nil && !stopping {
		o.failLeaving(failure)
	}
}

func (m *rebuilt) checkStillThere() error {
	switch {
	case m.its == nil:
		return fmt.Errorf("the instance %s has left the Cluster's spec", m.Name)
	case !noteOldClaims.of(m.Name).isSet(m.o):
		return fmt.Errorf("the Cluster has lost the op's marker, which said which claims of %s are the old ones", m.Name)
	}
	return nil
}

func (m *rebuilt) turn() int {
	switch {
	case !m.hasOldData():
		return 0
	case !m.serves():
		return 1
	case m.leads():
		return 3
	}
	return 2
}

// place is the member's among those of its instance set.
func (m *rebuilt) place() int {
	return slices.IndexFunc(m.its.Instances, func(i apis.Instance) bool { return i.Name == m.Name })
}

// discard deletes the member's claims and pod, once that is safe and its turn has come.
func (m *rebuilt) discard(itsTurn bool) error {
	o, restores := m.o, m.stages().PrepareData
	if restores {
		if done, err := o.runRestore(m.restoreName(stagePrepareData), m.prepareData); !done {
			return err
		}
	}
	if m.serves() && !o.forced() {
		return fmt.Errorf("the instance %s serves again; set force to rebuild it all the same", m.Name)
	}
	if !itsTurn || !m.mayGo() {
		return nil
	}
	// With force, another rebuild may have run beside this one.
	if err := o.checkNotReserved(m.its, m.Name); err != nil {
		return err
	}
	var witnesses []*record.Object
	var err error
	if restores {
		if witnesses, err = m.reserveVolumes(); witnesses == nil {
			return err
		}
	} else if witnesses, err = m.holders(); err != nil {
		o.wait(wait.NoOtherCopy.OnName(o.d.Ref(record.KindPod, m.Name), time.Time{}, wait.Facts{"error": err.Error()}, o.l.Object.Seq))
		return nil
	}
	if m.TargetNodeName != "" && !o.askForNodes(m.its, workload.Placement{Pod: m.Name, Node: m.TargetNodeName}) {
		return nil
	}
	var deletions []record.Step
	for _, claim := range m.oldClaims() {
		if claim.Terminating() {
			witnesses = append(witnesses, claim) // If it has gone, the pod is on a new one.
		} else {
			deletions = append(deletions, draft.Delete(claim, "rebuild "+m.Name+" on new volumes"))
		}
	}
	if !o.tryAfterReading(witnesses, "confirm that the data of "+m.Name+" is safe", deletions...) {
		return nil
	}
	// Once only: if the deletion of a claim is refused, each new pod must not go too.
	if !noteOldPod.of(m.Name).isSet(o) {
		noteOldPod.of(m.Name).set(o, cmp.Or(m.pod(), &record.Object{}).UID)
		m.stopPod()
	}
	return nil
}

// mayGo asks the controls. A member that serves also waits for every other one to, and for the soak.
func (m *rebuilt) mayGo() bool {
	o := m.o
	if o.blocked() {
		return false
	}
	waits := m.switchovers()
	if len(waits) == 0 && m.serves() {
		waits = m.untilSteady()
	}
	if len(waits) == 0 && m.mayBeLeader() {
		waits = o.unapproved(apis.ApprovalBeforeLeader)
	}
	o.wait(waits...)
	return len(waits) == 0
}

func (m *rebuilt) untilSteady() (waits []record.Wait) {
	o := m.o
	var down []string
	var steady time.Time
	for _, instance := range m.its.Instances {
		if pod := m.its.Pod(instance.Name); !m.servesOn(pod) {
			down = append(down, instance.Name)
		} else if pod.Pod.ReadyChanged.After(steady) {
			steady = pod.Pod.ReadyChanged
		}
	}
	switch _, soak := o.pacing(); {
	case len(down) > 0:
		waits = append(waits, wait.RebuildInDoubt.On(m.pod(), time.Time{}, wait.Facts{"others": strings.Join(down, ", ")}))
	case soak > 0 && !o.d.Reached(steady.Add(soak)):
		facts := wait.Facts{"soak": soak.String(), "end": formatTime(steady.Add(soak))}
		waits = append(waits, wait.Soaking.OnName(o.d.Ref(record.KindComponent, m.its.Workload), time.Time{}, facts, o.l.Object.Seq))
	}
	return waits
}

// tryAfterReading takes steps in the decision that follows a live read of what they rest on, and reports whether it has.
func (o *op) tryAfterReading(objects []*record.Object, why string, steps ...record.Step) bool {
	// Reading during a back-off would spin.
	if i := slices.IndexFunc(steps, o.d.BackingOff); i >= 0 {
		o.try(steps[i])
		return false
	}
	var reads []record.Step
	for _, object := range objects {
		reads = append(reads, record.Step{Verb: record.VerbRead, Target: object.Ref, UID: object.UID, Op: o.state.UID, Why: why})
	}
	confirmed, waits := o.d.Confirm(reads)
	if o.wait(waits...); confirmed {
		for _, step := range steps {
			o.try(step)
		}
	}
	return confirmed
}

// stopPod deletes the pod that stands between the member and its new claims.
func (m *rebuilt) stopPod() {
	o, pod, old := m.o, m.pod(), m.oldClaims()
	if pod == nil {
		return
	}
	switch step := draft.Delete(pod, "start "+m.Name+" on new volumes"); {
	case pod.Terminating():
		o.forceOut(pod)
	case pod.UID == noteOldPod.of(m.Name).get(o):
		o.try(step)
	// A pod with a node keeps a deleted claim from going. But it may be on the new one already, if news of claims is late.
	case pod.Pod.Node != "" && len(old) > 0:
		o.tryAfterReading(old, "confirm that "+m.Name+" still has an old claim", step)
	}
}

// forceOut ends the deletion of a pod that no kubelet will confirm, if the op has force. Its data is given up anyway.
func (o *op) forceOut(pod *record.Object) {
	node, may := o.d.View.Get(record.KindNode, pod.Pod.Node), !o.d.View.Epoch.Forbids("delete", record.KindPod)
	if o.spec.Force && may && node != nil && node.Node.Lost {
		step := draft.Delete(pod, "its node is lost, and the op has force")
		step.Body = draft.JSON(draft.Fields{"gracePeriodSeconds": 0})
		o.try(step)
	}
}

// comeBack follows a member from the deletion of its claims until it serves on the new ones.
func (m *rebuilt) comeBack() error {
	o := m.o
	m.stopPod()
	if old := m.oldClaims(); len(old) > 0 {
		if m.pod() == nil || m.pod().Pod.Node == "" {
			o.wait(diagnose.Terminating(old[0]))
		}
		return nil
	}
	for _, v := range m.volumes() {
		if ready, err := m.onNewVolume(v); !ready {
			return err
		}
	}
	pod := m.pod()
	joined := o.mode.memberState(m.its, m.Name) == record.StandingMember
	if back := m.its.Available(o.d, pod) || m.readyWithoutRole(); !back || !joined || pod.UID == noteOldPod.of(m.Name).get(o) {
		return nil
	}
	if m.TargetNodeName != "" && pod.Pod.Node != m.TargetNodeName {
		return fmt.Errorf("the instance %s serves on node %s, and not on %s", m.Name, pod.Pod.Node, m.TargetNodeName)
	}
	if m.stages().PostReady {
		if done, err := o.runRestore(m.restoreName(stagePostReady), m.postReady); !done {
			return err
		}
	}
	noteRebuilt.of(m.Name).set(o, true)
	return nil
}

// annotationIgnoreRole, "true" on a rebuild, takes a Ready pod for rebuilt. Some databases give a role only after the postReady Restore.
const annotationIgnoreRole = "operations.kubeblocks.io/ignore-role-check"

func (m *rebuilt) readyWithoutRole() bool {
	pod := m.pod()
	return m.o.object.Annotations[annotationIgnoreRole] == "true" && pod != nil && pod.Pod.Ready && !pod.Terminating()
}

// onNewVolume reports whether one of the member's claims is back, and bound to what it should be.
func (m *rebuilt) onNewVolume(v memberVolume) (ready bool, err error) {
	o := m.o
	switch {
	case v.claim == nil:
		o.wait(wait.ClaimDue.OnName(o.d.Ref(record.KindClaim, v.claimName), time.Time{}, wait.Facts{"pod": m.Name}, o.l.Object.Seq))
		return false, nil
	case v.claim.Terminating() || v.claim.Claim.Phase != corev1.ClaimBound:
		o.wait(diagnose.Claim(o.d.View, v.claim)...)
		return false, nil
	case m.stages().PrepareData:
		return m.endReservation(v)
	}
	return true, nil
}

// target leaves the member's own troubles out until it is the new pod that has them.
func (m *rebuilt) target() target {
	t := target{component: m.request.ComponentName, object: "Pod/" + m.Name}
	switch {
	case noteRebuilt.of(m.Name).get(m.o):
		return t.is(opsv1.ProgressSucceed, "Rebuilt, and serving.")
	case m.its == nil:
	case !m.hasOldData():
		t.of, t.pod = m.its, m.Name
		// By this very wording KubeBlocks' ops controller, if it returns, knows that the volumes have been replaced.
		return t.is(opsv1.ProgressProcessing, "Waiting for the rebuilding instance to be ready")
	case m.stages().PrepareData && !m.o.restored(m.restoreName(stagePrepareData)):
		return t.is(opsv1.ProgressProcessing, "Its new volumes are being filled from the backup.")
	}
	return t.is(opsv1.ProgressPending, "Waits for its turn.")
}

// leaves says how far the member has come.
func (m *rebuilt) leaves() []string {
	o := m.o
	if m.its == nil || !noteOldClaims.of(m.Name).isSet(o) {
		return nil
	}
	var state string
	switch old := m.oldClaims(); {
	case noteRebuilt.of(m.Name).get(o):
		state = "%s has been rebuilt."
	case m.untouched():
		state = "%s still has its old volumes."
	case len(old) > 0:
		state = "The old claims of %s are deleted, and go as soon as its pod does."
	default:
		state = "The old claims of %s are gone."
	}
	return append([]string{fmt.Sprintf(state, m.Name)}, m.restoresLeft()...)
}
