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

// Actor returns the user of a verified stamp, or else the field manager. What
// the annotation itself says counts for nothing, since anyone may have written it.
func (o *Object) Actor(stamp string) Actor {
	if user := o.Stamps[stamp]; user != "" {
		return Actor{Name: user, Verified: true}
	}
	return Actor{Name: o.Writer}
}

// WrittenByKubeBlocks goes by the field manager, which KubeBlocks takes from its user agent or its program's name.
func (o *Object) WrittenByKubeBlocks() bool {
	return strings.HasPrefix(strings.ToLower(o.Writer), "kubeblocks") || o.Writer == "manager"
}
