package record

import (
	"strings"
	"time"
)

// Wait is a reason why work is not advancing.
type Wait struct {
	Reason Reason `json:"reason"`
	// Object is Kind/name.
	Object string    `json:"object"`
	Since  time.Time `json:"since"`
	// Cause says which of the reason's causes this is, and Facts holds what was seen. Package wait lists the causes.
	Cause string            `json:"cause,omitempty"`
	Facts map[string]string `json:"facts,omitempty"`
	// TimeoutSeconds is how long it may last before it needs a person, if that differs from its reason's. A negative one is for ever.
	TimeoutSeconds *int64 `json:"timeoutSeconds,omitempty"`
	// Detail says in words what was seen. A record with a Cause leaves it and Next to wait.Worded.
	Detail string `json:"detail"`
	// Evidence lists the records that show it.
	Evidence []uint64 `json:"evidence"`
	// Next says in words what would end the wait.
	Next string `json:"next"`
}

// Same reports whether two waits are for one reason on one object, whatever else has changed.
func (w Wait) Same(other Wait) bool {
	// An OpsRollout waits on objects of many namespaces.
	ours, theirs := w.Facts["namespace"], other.Facts["namespace"]
	return w.Reason == other.Reason && w.Object == other.Object && (ours == theirs || ours == "" || theirs == "")
}

// ClipMessage keeps the message of a condition under the API server's limit, whatever a request holds.
func ClipMessage(message string) string {
	const limit = 4096
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit], "") + "..."
}

// Reason is one of a closed list of wait reasons.
type Reason string

// The wait reasons.
const (
	ReasonQueued           Reason = "Queued"
	ReasonUnschedulable    Reason = "Unschedulable"
	ReasonImagePull        Reason = "ImagePull"
	ReasonCrashLoop        Reason = "CrashLoop"
	ReasonNotReady         Reason = "NotReady"
	ReasonNoRole           Reason = "NoRole"
	ReasonPodMissing       Reason = "PodMissing"
	ReasonTerminating      Reason = "Terminating"
	ReasonRefused          Reason = "Refused"
	ReasonActionFailed     Reason = "ActionFailed"
	ReasonVolumePending    Reason = "VolumePending"
	ReasonResizePending    Reason = "ResizePending"
	ReasonAddressPending   Reason = "AddressPending"
	ReasonSpecMismatch     Reason = "SpecMismatch"
	ReasonSpecReverted     Reason = "SpecReverted"
	ReasonControllerError  Reason = "ControllerError"
	ReasonControllerSilent Reason = "ControllerSilent"
	ReasonInProgress       Reason = "InProgress"
	ReasonNotFollowed      Reason = "NotFollowed"
	ReasonPaused           Reason = "Paused"
	ReasonAwaitingApproval Reason = "AwaitingApproval"
	ReasonOutsideWindow    Reason = "OutsideWindow"
	ReasonScheduled        Reason = "Scheduled"
	ReasonSoaking          Reason = "Soaking"
	ReasonClaimKept        Reason = "ClaimKept"
	ReasonEngineNotReady   Reason = "EngineNotReady"
	ReasonRolloutQueued    Reason = "RolloutQueued"
	ReasonRolloutStopped   Reason = "RolloutStopped"
	ReasonTurnFailing      Reason = "TurnFailing"
	ReasonUpdateFailed     Reason = "UpdateFailed"
	ReasonQuorumInDoubt    Reason = "QuorumInDoubt"
	ReasonSiteSilent       Reason = "SiteSilent"
	ReasonUnprotected      Reason = "Unprotected"
	ReasonTaskFailing      Reason = "TaskFailing"
	ReasonNoEvidence       Reason = "NoEvidence"
	ReasonActionDue        Reason = "ActionDue"
	ReasonDown             Reason = "Down"
	ReasonNodeDown         Reason = "NodeDown"
	ReasonNoQuorum         Reason = "NoQuorum"

	// ReasonOpsRolloutStopped is of an OpsRollout. ReasonRolloutStopped is of a changed definition.
	ReasonOpsRolloutStopped Reason = "OpsRolloutStopped"
)
