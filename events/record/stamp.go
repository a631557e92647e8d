package record

import "strings"

// The stamps: annotations in which the admission webhook names the authenticated user.
const (
	StampSubmitted = "opslog.io/submitted-by"
	StampCancelled = "opslog.io/cancelled-by"
	// StampEdited is the author of the spec's current generation.
	StampEdited = "opslog.io/edited-by"
)

// Stamp returns the stamp that names a command's author.
func (v CommandVerb) Stamp() string {
	return map[CommandVerb]string{
		CommandSubmit: StampSubmitted, CommandCancel: StampCancelled, CommandPause: StampPaused, CommandResume: StampResumed,
		CommandApprove: StampApproved, CommandRevoke: StampRevoked, CommandOverride: StampOverridden, CommandConfigure: StampConfigured,
		CommandAbort: StampAborted, CommandSchedule: StampScheduled, CommandRelease: StampReleased, CommandResumePast: StampResumedPast,
	}[v]
}

// SealSuffix after a stamp is the annotation that shows the webhook wrote it.
const SealSuffix = ".seal"

// SenderSuffix after a stamp names the sender of a command from the hub, for whom the engine wrote.
const SenderSuffix = ".sender"

// SenderPrefix sets a sender's name apart from the users of the site's Kubernetes.
const SenderPrefix = "hub:"

// SameUser reports whether two verified names are taken for one person's. The sender hub:alice is taken for the user alice.
func SameUser(a, b string) bool {
	a, aSent := strings.CutPrefix(a, SenderPrefix)
	b, bSent := strings.CutPrefix(b, SenderPrefix)
	if aSent || bSent {
		return strings.EqualFold(a, b)
	}
	return a == b
}

// Actor returns the user of a verified stamp, or else the field manager that is known to have submitted or
// cancelled an op. What the annotation itself says counts for nothing, since anyone may have written it.
func (o *Object) Actor(stamp string) Actor {
	switch user := o.Stamps[stamp]; {
	case user != "":
		return Actor{Name: user, Verified: true}
	case stamp == StampCancelled:
		return Actor{Name: o.Managers.Only("spec.cancel")}
	case stamp == StampSubmitted:
		return Actor{Name: o.Submitter()}
	}
	return Actor{}
}

// Submitter returns the field manager that created an op, or "". Nobody can change an op's type.
func (o *Object) Submitter() string {
	if o.Managers == nil && o.Generation <= 1 {
		return ManagerName(o.Writer)
	}
	return o.Managers.Only("spec.type")
}

// WrittenByKubeBlocks reports whether Writer is KubeBlocks.
func (o *Object) WrittenByKubeBlocks() bool { return KubeBlocksManager(o.Writer) }
