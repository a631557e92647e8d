package record

import "time"

// Wait is a reason why work is not advancing.
type Wait struct {
	Reason Reason `json:"reason"`
	// Object is Kind/name.
	Object string    `json:"object"`
	Since  time.Time `json:"since"`
	// Detail says what was seen.
	Detail string `json:"detail"`
	// Evidence lists the records that show it.
	Evidence []uint64 `json:"evidence"`
	// Next says what would end the wait.
	Next string `json:"next"`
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
	ReasonSoaking          Reason = "Soaking"
	ReasonClaimKept        Reason = "ClaimKept"
	ReasonEngineNotReady   Reason = "EngineNotReady"
	ReasonRolloutQueued    Reason = "RolloutQueued"
	ReasonRolloutStopped   Reason = "RolloutStopped"
	ReasonTurnFailing      Reason = "TurnFailing"
	ReasonSiteSilent       Reason = "SiteSilent"
)
