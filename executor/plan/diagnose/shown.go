package diagnose

import (
	"regexp"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

var unseenReasons = []record.Reason{
	record.ReasonActionFailed, record.ReasonRefused, record.ReasonUpdateFailed, record.ReasonQuorumInDoubt,
	record.ReasonPaused, record.ReasonAwaitingApproval, record.ReasonOutsideWindow, record.ReasonSoaking, record.ReasonScheduled,
}

// Unseen reports whether a reason is one that only the engine that does the work can see. Others learn of it from a status.
func Unseen(reason record.Reason) bool { return slices.Contains(unseenReasons, reason) }

// specReasons are those that the same holds for where there is no op: what that engine makes of a spec and its definitions.
var specReasons = []record.Reason{record.ReasonSpecMismatch, record.ReasonRolloutStopped, record.ReasonRolloutQueued}

// sentence matches what wait.Sentence writes.
var sentence = regexp.MustCompile(`(?s)^(\w+/[\w.-]+): (\w+) since (\S+): (.*)`)

// shownInStatus takes over such a wait from the status of a Cluster that an opslog in standalone mode runs.
func shownInStatus(l *layout.Layout) []record.Wait {
	status := l.Cluster.Status
	found := sentence.FindStringSubmatch(status.Message)
	// KubeBlocks leaves the message behind when it takes a Cluster back.
	if found == nil || status.ObservedGeneration != l.Object.Generation || len(l.View.All(record.KindComponent)) > 0 {
		return nil
	}
	reason := record.Reason(found[2])
	since, err := time.Parse(time.RFC3339, found[3])
	if taken := Unseen(reason) || slices.Contains(specReasons, reason); !taken || err != nil {
		return nil
	}
	w := wait.ShownInStatus.On(l.Object, since.UTC(), wait.Facts{"message": record.ClipMessage(found[4]), "cluster": l.Object.Name})
	w.Reason, w.Object = reason, found[1]
	return []record.Wait{w}
}
