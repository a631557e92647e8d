package record

import (
	"strings"

	"github.com/opslog/opslog/apis"
)

// The commands that set a control. All are about an op, and configure may be about a Cluster.
const (
	CommandPause   CommandVerb = "pause"
	CommandResume  CommandVerb = "resume"
	CommandApprove CommandVerb = "approve"
	CommandRevoke  CommandVerb = "revoke"
	// CommandOverride sets or removes the reason to ignore a window.
	CommandOverride CommandVerb = "override"
	// CommandAbort gives the reason to end an op where it stands, or takes it back before the op has ended.
	CommandAbort CommandVerb = "abort"
	// CommandSchedule sets or removes the time before which an op does not start.
	CommandSchedule CommandVerb = "schedule"
	// CommandConfigure changes the approval that is required, the window or the soak.
	CommandConfigure CommandVerb = "configure"
)

// The stamps of those commands.
const (
	StampPaused     = "opslog.io/paused-by"
	StampResumed    = "opslog.io/resumed-by"
	StampApproved   = "opslog.io/approved-by"
	StampRevoked    = "opslog.io/revoked-by"
	StampOverridden = "opslog.io/overridden-by"
	StampAborted    = "opslog.io/aborted-by"
	StampScheduled  = "opslog.io/scheduled-by"
	StampConfigured = "opslog.io/configured-by"
)

// Control is a setting that users make through annotations. Each change of its value is a command.
type Control struct {
	// Set is the command that gives it a value, and Clear the one that leaves it none.
	Set, Clear  CommandVerb
	Annotations []string
}

// Controls returns the controls of a kind of object.
func Controls(kind Kind) []Control {
	policy := Control{Set: CommandConfigure, Clear: CommandConfigure}
	policy.Annotations = []string{apis.AnnotationRequireApproval, apis.AnnotationWindow, apis.AnnotationSoak}
	switch kind {
	case KindCluster:
		return []Control{policy}
	case KindOpsRollout:
		return opsRolloutControls()
	case KindOpsRequest:
		return []Control{policy,
			{CommandPause, CommandResume, []string{apis.AnnotationPaused}},
			{CommandApprove, CommandRevoke, []string{apis.AnnotationApprove}},
			{CommandOverride, CommandOverride, []string{apis.AnnotationIgnoreWindow}},
			{CommandSchedule, CommandSchedule, []string{apis.AnnotationNotBefore}},
			{CommandAbort, CommandAbort, []string{apis.AnnotationAbort}},
		}
	}
	return nil
}

// Value returns the setting in words, or "" if it is not made.
func (c Control) Value(annotations map[string]string) string {
	var parts []string
	for _, key := range c.Annotations {
		switch value := strings.TrimSpace(annotations[key]); {
		case value == "", key == apis.AnnotationPaused && !Paused(annotations), key == apis.AnnotationAbort && AbortReason(annotations) == "":
		case key == apis.AnnotationPaused:
			return "true"
		case len(c.Annotations) == 1:
			return value
		default:
			parts = append(parts, strings.TrimPrefix(key, "opslog.io/")+": "+value)
		}
	}
	return strings.Join(parts, ", ")
}

// Paused reports whether annotations pause an op. A misspelt value does, since to go on cannot be undone.
func Paused(annotations map[string]string) bool {
	value := strings.TrimSpace(annotations[apis.AnnotationPaused])
	return value != "" && !strings.EqualFold(value, "false")
}

// AbortReason returns why annotations abort an op, or "" if they do not. The word false is no reason.
func AbortReason(annotations map[string]string) string {
	reason := strings.TrimSpace(annotations[apis.AnnotationAbort])
	if strings.EqualFold(reason, "false") {
		return ""
	}
	return reason
}

// Approves reports whether annotations hold an approval, by whomever, of the op with this UID.
func Approves(annotations map[string]string, uid string) bool {
	named, _, _ := strings.Cut(strings.TrimSpace(annotations[apis.AnnotationApprove]), "/")
	return named != "" && named == uid
}

// Hold is what an op still held back when it last served a component. It
// outlives the op, whose edit stays in the spec.
type Hold struct {
	Op     string `json:"op"`
	Reason Reason `json:"reason"`
	// LeaderOnly says that the other members were free to go.
	LeaderOnly bool `json:"leaderOnly,omitempty"`
}
