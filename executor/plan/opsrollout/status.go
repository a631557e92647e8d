package opsrollout

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

// endingSeparator stands between why an OpsRollout ended and what stays in force.
const endingSeparator = "\n"

// noteStatusWrite takes in what came of the previous decision's write. What the status shows is known only from
// that, since recording each version of it would fill the log with lists of targets.
func (p *planner) noteStatusWrite() {
	for _, r := range p.v.Results {
		switch {
		case r.Step.Verb != record.VerbStatus || r.Outcome == nil:
		case r.Outcome.Failure == nil:
			p.state.Shown = p.state.Showing
		case r.Outcome.Failure.Class == record.FailureRefused:
			// Someone may have changed the list, so all of it is written again.
			p.state.Shown = record.StatusPrint{}
		case p.state.Shown.Targets != "":
			p.state.Shown = record.StatusPrint{Targets: "unknown"}
		default:
			p.state.Shown.Head = ""
		}
	}
	p.state.Showing = record.StatusPrint{}
}

func (p *planner) targetsPrint() string {
	if !p.state.Fixed {
		return ""
	}
	return record.ShortHash(draft.JSON([]any{p.state.Next, append([]record.TargetState{}, p.state.Batch...)}))
}

func (p *planner) targetsShown() bool { return p.state.Shown.Targets == p.targetsPrint() }

// showStatus takes the step that brings the status up to date, and returns its wait if it keeps failing.
func (p *planner) showStatus(waits []record.Wait) []record.Wait {
	// Until it has been read, and its ops looked for, the status may know more than the log.
	unread := (p.state.Epoch != p.v.Basis.Epoch || slices.ContainsFunc(p.state.Batch, sought)) && !p.state.Phase.Final()
	if p.object == nil || p.d.Mode() == record.ModeObserve || unread {
		return nil
	}
	step := record.Step{Verb: record.VerbStatus, Target: p.ref, UID: p.state.UID, Why: "show how far it has come"}
	// A target that is about to get its op is not worth a write.
	unclaimed := len(waits) == 1 && wait.BatchRuns.Is(waits[0]) && p.state.Counts().Running == 0
	passing := len(waits) == 1 && wait.OpsRolloutStarts.Is(waits[0])
	if attempt, _ := p.d.Attempt(step); attempt.Failure == nil && (p.midStep() || unclaimed || passing) {
		return nil
	}
	if len(waits) > 0 {
		shown := waits[0]
		shown.Evidence = nil
		step.Waits = map[string][]record.Wait{opslogv1.ConditionWaiting: {shown}}
	}
	head := p.head(step.Waits)
	wanted := record.StatusPrint{Head: record.ShortHash(draft.JSON(head)), Targets: p.targetsPrint()}
	if wanted == p.state.Shown {
		return nil
	}
	if p.state.Shown.Targets == "" {
		step.Body = p.wholeStatus(head)
	} else {
		step.Body = p.statusEdit(head)
	}
	taken := len(p.d.Steps)
	failing := p.d.Try(step)
	if len(p.d.Steps) > taken {
		p.state.Showing = wanted
	}
	return failing
}

// head returns the fields of the status other than its targets.
func (p *planner) head(shown map[string][]record.Wait) draft.Fields {
	s := &p.state
	status := opslogv1.OpsRolloutStatus{ObservedGeneration: p.object.Generation, Phase: s.Phase, Conditions: p.conditions(shown)}
	if s.Fixed {
		status.Counts, status.Progress = s.Counts(), Progress(s.Counts())
	}
	if !s.Started.IsZero() {
		status.StartTimestamp = new(timestamp(s.Started))
	}
	if s.Phase.Final() {
		status.CompletionTimestamp = new(timestamp(s.Since))
	}
	head := draft.AsFields(draft.JSON(status))
	head["stoppedAt"] = append([]string{}, s.StoppedAt...)
	return head
}

// Progress returns "done/total".
func Progress(c opslogv1.Counts) string {
	return fmt.Sprintf("%d/%d", c.Succeeded+c.Failed+c.Skipped, c.Total)
}

func timestamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func (p *planner) conditions(shown map[string][]record.Wait) (conditions []metav1.Condition) {
	s := &p.state
	add := func(conditionType string, status metav1.ConditionStatus, reason, message string, since time.Time) {
		conditions = append(conditions, metav1.Condition{
			Type: conditionType, Status: status, Reason: reason, Message: message,
			ObservedGeneration: p.object.Generation, LastTransitionTime: timestamp(since),
		})
	}
	message := ""
	if waits := shown[opslogv1.ConditionWaiting]; len(waits) > 0 {
		message = wait.Placeholder(opslogv1.ConditionWaiting, wait.Fingerprint(shown))
		add(opslogv1.ConditionWaiting, metav1.ConditionTrue, string(waits[0].Reason), message, waits[0].Since)
	}
	if s.Phase.Final() {
		message = s.Ending + endingSeparator + InForce(s)
	}
	switch s.Phase {
	case opslogv1.RolloutSucceed:
		add(opslogv1.ConditionReady, metav1.ConditionTrue, string(s.Phase), message, s.Since)
		return conditions
	case opslogv1.RolloutStopped, opslogv1.RolloutFailed, opslogv1.RolloutAborted:
		add(opslogv1.ConditionStalled, metav1.ConditionTrue, string(s.Phase), message, s.Since)
	default:
		add(opslogv1.ConditionReconciling, metav1.ConditionTrue, string(s.Phase), message, s.Since)
	}
	add(opslogv1.ConditionReady, metav1.ConditionFalse, string(s.Phase), message, p.object.Created)
	return conditions
}

// InForce says what an OpsRollout that has ended leaves behind.
func InForce(s *record.OpsRolloutState) string {
	c := s.Counts()
	if c.Succeeded+c.Failed+c.Running == 0 {
		return "No op was made."
	}
	var parts []string
	for _, part := range []struct {
		count int32
		words string
	}{
		{c.Succeeded, "updated"}, {c.Failed, "failed"}, {c.Running, "with an op that still runs"},
		{c.Skipped, "skipped"}, {c.Pending, "untouched"},
	} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprint(part.count, " ", part.words))
		}
	}
	text := "Its Clusters: " + strings.Join(parts, ", ") + "."
	if s.Phase != opslogv1.RolloutSucceed || c.Failed > 0 {
		text += " Nothing is rolled back: what its ops have changed stays in force."
	}
	return text
}

// Target returns the entry of the status for one of the targets of the OpsRollout with a key.
func Target(key record.Key, spec *opslogv1.OpsRolloutSpec, s *record.OpsRolloutState, targets []record.FixedTarget, i int) opslogv1.Target {
	fixed, state := targets[i], s.Target(i)
	return opslogv1.Target{
		Namespace: fixed.Namespace, ClusterName: fixed.Name, ClusterUID: fixed.UID, OpName: view.OpOf(key, s.UID, fixed.Key).Name,
		OpUID: state.OpUID, Batch: spec.BatchOf(i), Phase: state.Phase, Message: state.Message,
	}
}

func (p *planner) target(index int) opslogv1.Target {
	spec := &opslogv1.OpsRolloutSpec{}
	if p.rollout != nil {
		spec = &p.rollout.Spec
	}
	return Target(p.v.Key, spec, &p.state, p.targets, index)
}

// wholeStatus returns a merge patch. Before the targets are fixed, it leaves alone any that the status has.
func (p *planner) wholeStatus(head draft.Fields) []byte {
	if p.state.Fixed {
		targets := make([]opslogv1.Target, p.state.Total)
		for i := range targets {
			targets[i] = p.target(i)
		}
		head["targets"] = targets
	}
	return draft.JSON(draft.Fields{"metadata": draft.Fields{"uid": p.state.UID}, "status": head})
}

// statusEdit returns a JSON patch that holds, of the targets, only the latest batch.
func (p *planner) statusEdit(head draft.Fields) []byte {
	edits := []draft.Fields{{"op": "test", "path": "/metadata/uid", "value": p.state.UID}}
	for _, field := range slices.Sorted(maps.Keys(head)) {
		edits = append(edits, draft.Fields{"op": "add", "path": "/status/" + field, "value": head[field]})
	}
	for _, t := range p.state.Batch {
		edits = append(edits, draft.Fields{"op": "replace", "path": "/status/targets/" + strconv.Itoa(t.Index), "value": p.target(t.Index)})
	}
	return draft.JSON(edits)
}
