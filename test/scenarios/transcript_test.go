package scenarios

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	core "github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/test/model"
)

// transcript remembers what the script has been told already.
type transcript struct {
	start   time.Time
	entries int
	ops     map[string]string
}

// tell returns what the engine has done since the last command, and then each op that is unfinished or has changed.
func (s *scenario) tell(steps bool) string {
	var lines []string
	journal := s.world.Journal()[s.told.entries:]
	s.told.entries += len(journal)
	for _, e := range journal {
		line := s.describe(e)
		switch n := len(lines) - 1; {
		case line == "" || !steps:
		case n >= 0 && e.Kind == model.Created && e.Pod != nil && strings.HasPrefix(lines[n], by(e)+"delete "+e.Ref.String()):
			lines[n] = strings.Replace(lines[n], "delete", "replace", 1)
		case e.Error != "" && slices.Contains(lines, line):
		default:
			lines = append(lines, line)
		}
	}
	if s.told.ops == nil {
		s.told.ops = map[string]string{}
	}
	ops := s.world.List(record.KindOpsRequest)
	slices.SortFunc(ops, func(a, b *record.Object) int { return cmp.Compare(a.UID, b.UID) })
	for _, op := range ops {
		status := s.status(op.Name)
		text := op.Name + ": " + opLine(status) + s.observedWait(op)
		received := status.Phase != "" || s.engine.Epoch.Mode == record.ModeObserve
		if news := text != s.told.ops[op.UID] || !status.Phase.Final(); received && news && op.Name != givenStop {
			lines, s.told.ops[op.UID] = append(lines, text), text
		}
	}
	return text(lines)
}

// observedWait gives the first wait of an op whose status is KubeBlocks', so that only the log has it.
func (s *scenario) observedWait(op *record.Object) string {
	if state := s.rules.states[op.UID]; state.Observed && len(state.Waits) > 0 {
		return "\n  the log says that it waits for " + timeless(wait.Sentence(state.Waits[0]))
	}
	return ""
}

// by begins the line for what KubeBlocks did.
func by(e model.Entry) string {
	if e.Writer == model.ManagerWriter {
		return "KubeBlocks: "
	}
	return ""
}

func text(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

func short(ref record.Ref) string {
	return strings.Replace(ref.String(), string(record.KindClaim), "PVC", 1)
}

func (s *scenario) describe(e model.Entry) string {
	switch {
	case e.Kind == model.Gone && e.Ref.Kind == record.KindOpsRequest:
		return fmt.Sprintf("%s is gone; in the log it is %s", e.Ref, opLine(wait.WordedState(s.rules.states[e.UID]).Status))
	case e.Kind == model.Gone && e.Ref.Kind == record.KindCluster:
		return e.Ref.String() + " is gone"
	case e.Writer == model.ManagerWriter && e.Kind == model.SpecChanged:
		return by(e) + "edit " + e.Ref.String()
	case e.Ref.Kind == record.KindBudget && e.Kind != model.Refused:
		return ""
	case e.Step == nil && e.Writer != model.ManagerWriter, slices.Contains(record.SupplyKinds, e.Ref.Kind) && e.Kind != model.Refused:
		return ""
	}
	if line := describeWrite(e); line != "" {
		return by(e) + line
	}
	return ""
}

func describeWrite(e model.Entry) string {
	switch e.Kind {
	case model.ImageChanged:
		return "change the image of " + short(e.Ref)
	case model.Created:
		return "create " + short(e.Ref)
	case model.Deleted:
		if e.Leader {
			return "delete " + short(e.Ref) + " (the leader)"
		} else if e.Ref.Kind != record.KindOpsRequest {
			return "delete " + short(e.Ref)
		}
	case model.Resized:
		if e.Claim != nil {
			return fmt.Sprintf("grow %s to %s", short(e.Ref), quantity(e.Claim.Request))
		}
		return "resize " + short(e.Ref)
	case model.SpecChanged:
		return fmt.Sprintf("edit %s: %s", e.Ref, e.Step.Why)
	case model.Patched:
		if e.Service != nil {
			return "update " + e.Ref.String()
		}
	case model.Refused:
		return fmt.Sprintf("%s %s fails: %s", e.Step.Verb, short(e.Ref), e.Error)
	case model.Action:
		action := e.Call
		line := action.Name + " " + action.Subject
		if action.Candidate != "" {
			line += " to " + action.Candidate
		}
		plainShardAction := (action.Name == layout.ActionShardAdd || action.Name == layout.ActionShardRemove) && !action.Partial
		if e.Name != action.Subject && e.Pod != nil && !plainShardAction {
			line += " on " + e.Name
		}
		if list := action.Components; list != nil && len(list.Deleting) > 0 {
			line += fmt.Sprintf(", with %v of %v going", list.Deleting, list.All)
		}
		if list := action.Components; list != nil && list.ScalingIn {
			line += " in a scale-in"
		}
		if e.Error == core.ErrInProgress.Error() {
			line += " is in progress"
		} else if e.Error != "" {
			line += " fails"
		}
		return line
	}
	return ""
}

// status is what the OpsRequest shows its user.
func (s *scenario) status(name string) opsv1.OpsRequestStatus {
	if request := record.As[opsv1.OpsRequest](s.world.Get(model.Ref(record.KindOpsRequest, name))); request != nil {
		return request.Status
	}
	return opsv1.OpsRequestStatus{}
}

// opLine gives an op's phase and progress, with its wait or the cause of its end.
func opLine(status opsv1.OpsRequestStatus) string {
	line := fmt.Sprintf("%s %s", cmp.Or(status.Phase, "no phase"), cmp.Or(status.Progress, "-/-"))
	if waiting := meta.FindStatusCondition(status.Conditions, opsv1.ConditionWaiting); waiting != nil {
		return line + "\n  waits for " + timeless(waiting.Message)
	}
	if n := len(status.Conditions); n > 0 && status.Phase.Final() {
		if cause, _, _ := strings.Cut(status.Conditions[n-1].Message, "The result was seen"); cause != "" {
			return line + "\n  " + timeless(strings.TrimSpace(cause))
		}
	}
	return line
}

// A wait's time and advice are left out: the rules check that they are there, and their wording is tested where it lives.
var asides = regexp.MustCompile(`^Needs a person\. | since \d{4}-\S+Z|; (continues|starts|is tried again|look for) .*$`)

func timeless(message string) string { return asides.ReplaceAllString(message, "") }
