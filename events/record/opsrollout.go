package record

import (
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
)

// KindOpsRollout is recorded in full, though a change of its status is no news unless the phase changes.
const KindOpsRollout Kind = "OpsRollout.opslog.io"

// opsRolloutPrefix sets the key of an OpsRollout apart from a Cluster's, whose name has no slash.
const opsRolloutPrefix = "OpsRollout/"

// OpsRolloutKey returns the key of an OpsRollout's view and history.
func OpsRolloutKey(namespace, name string) Key {
	return Key{Namespace: namespace, Name: opsRolloutPrefix + name}
}

// OpsRollout returns the OpsRollout that a key names, if it names one and not a Cluster.
func (k Key) OpsRollout() (Ref, bool) {
	name, is := strings.CutPrefix(k.Name, opsRolloutPrefix)
	return Ref{Kind: KindOpsRollout, Namespace: k.Namespace, Name: name}, is
}

// IsOpsRollout reports whether a key names an OpsRollout.
func (k Key) IsOpsRollout() bool { return strings.HasPrefix(k.Name, opsRolloutPrefix) }

// The commands that only an OpsRollout takes, and their stamps.
const (
	CommandRelease    CommandVerb = "release"
	CommandResumePast CommandVerb = "resume-past"

	StampReleased    = "opslog.io/released-by"
	StampResumedPast = "opslog.io/resumed-past-by"
)

// AnnotationAuthor, on an OpsRollout, holds its author's groups and extras. The webhook encrypts them, and they are never recorded.
const AnnotationAuthor = "opslog.io/author"

func opsRolloutControls() []Control {
	return []Control{
		{CommandPause, CommandResume, []string{apis.AnnotationPaused}},
		{CommandAbort, CommandAbort, []string{apis.AnnotationAbort}},
		{CommandRelease, CommandRelease, []string{opslogv1.AnnotationReleased}},
		{CommandResumePast, CommandResumePast, []string{opslogv1.AnnotationResumePast}},
	}
}

// VerbReview asks whether the author of the OpsRollout that is the step's target has a right. It fails as FailureDenied if not.
const (
	VerbReview    Verb         = "review"
	FailureDenied FailureClass = "denied"
)

// Review is the question of a SubjectAccessReview. The executor adds the user's groups and extras.
type Review struct {
	User string `json:"user"`
	Verb string `json:"verb"`
	Kind Kind   `json:"kind"`
	// Namespace is empty for all.
	Namespace string `json:"namespace,omitempty"`
}

// MadeFor says of the step that creates an op on whose behalf it does. The executor seals the op as submitted by Author,
// and fills in the secrets of the OpsRollout.
type MadeFor struct {
	OpsRollout Ref    `json:"opsRollout"`
	Author     string `json:"author"`
}

// FixedTarget is one Cluster of an OpsRollout. Its UID is empty if it did not exist.
type FixedTarget struct {
	Key
	UID string `json:"uid,omitempty"`
}

// OpsRolloutState is how far an OpsRollout has come. One decision lists its targets, and the state holds only the latest batch.
type OpsRolloutState struct {
	UID   string                `json:"uid"`
	Phase opslogv1.RolloutPhase `json:"phase"`
	// Since is when it came into the phase, and Ending says why if that is final.
	Since   time.Time `json:"since"`
	Started time.Time `json:"started,omitzero"`
	Ending  string    `json:"ending,omitempty"`
	// StoppedAt lists the targets that stop it, and that a person may let it go past.
	StoppedAt []string `json:"stoppedAt,omitempty"`

	// Epoch is the one in which its status was last read. Another log's engine may have written that.
	Epoch uint64 `json:"epoch,omitempty"`
	// Reviewed counts the namespaces in which the author was found to have the rights to start, and Cleared says that those are all.
	Reviewed int  `json:"reviewed,omitempty"`
	Cleared  bool `json:"cleared,omitempty"`
	// Fixed says that it has its Total of targets, and Adopted that they were taken from its status.
	Fixed   bool `json:"fixed,omitempty"`
	Adopted bool `json:"adopted,omitempty"`
	Total   int  `json:"total,omitempty"`

	// Batch holds the targets just before the index Next. Earlier ones have succeeded, unless they are among Exceptions.
	Next       int           `json:"next,omitempty"`
	Batch      []TargetState `json:"batch,omitempty"`
	Exceptions []TargetState `json:"exceptions,omitempty"`
	// Broke holds the indexes of the updated targets that have needed a person or been undone since, until someone resumes past them.
	Broke []int `json:"broke,omitempty"`
	// Allowed is when the author was found to have the right to make the batch's ops. It is good for one try.
	Allowed time.Time `json:"allowed,omitzero"`
	// Steady is since when the batch has been done, and its Clusters well.
	Steady time.Time `json:"steady,omitzero"`

	// Shown is what the status is known to show, and Showing what this decision's step writes.
	Shown   StatusPrint `json:"shown,omitzero"`
	Showing StatusPrint `json:"showing,omitzero"`
}

// StatusPrint holds fingerprints of the parts of an OpsRollout's status.
type StatusPrint struct {
	Head    string `json:"head,omitempty"`
	Targets string `json:"targets,omitempty"`
}

// TargetState is how far one target has come.
type TargetState struct {
	Index   int                  `json:"index"`
	Phase   opslogv1.TargetPhase `json:"phase"`
	OpUID   string               `json:"opUID,omitempty"`
	Message string               `json:"message,omitempty"`
	// InDoubt says that its op may have been made, though the log does not show it. A target that fails for that stays in doubt.
	InDoubt bool `json:"inDoubt,omitempty"`
	// Sent says that a request to create its op has not been refused, so the op may yet appear.
	Sent bool `json:"sent,omitempty"`
	// Alike, in an exception, counts the targets right after it that were skipped for the same reason. A whole namespace may be.
	Alike int `json:"alike,omitempty"`
}

// Retire takes note of a finished target that leaves the batch, after all earlier ones have.
func (s *OpsRolloutState) Retire(t TargetState) {
	if t.Phase == opslogv1.TargetSucceed {
		return
	}
	// The slice is shared with the decision before.
	s.Exceptions = slices.Clone(s.Exceptions)
	if n := len(s.Exceptions); n > 0 && t.Phase == opslogv1.TargetSkipped {
		if last := &s.Exceptions[n-1]; last.Phase == t.Phase && last.Message == t.Message && last.Index+last.Alike+1 == t.Index {
			last.Alike++
			return
		}
	}
	s.Exceptions = append(s.Exceptions, t)
}

// BatchStart returns the index of the first target of the latest batch.
func (s *OpsRolloutState) BatchStart() int { return s.Next - len(s.Batch) }

// Target returns the state of the target with an index.
func (s *OpsRolloutState) Target(index int) TargetState {
	switch {
	case index >= s.Next:
		return TargetState{Index: index, Phase: opslogv1.TargetPending}
	case index >= s.BatchStart():
		return s.Batch[index-s.BatchStart()]
	}
	i, _ := slices.BinarySearchFunc(s.Exceptions, index, func(t TargetState, index int) int { return t.Index + t.Alike - index })
	if i < len(s.Exceptions) && s.Exceptions[i].Index <= index {
		return TargetState{Index: index, Phase: s.Exceptions[i].Phase, Message: s.Exceptions[i].Message}
	}
	return TargetState{Index: index, Phase: opslogv1.TargetSucceed}
}

// Counts returns how many targets are in each phase.
func (s *OpsRolloutState) Counts() opslogv1.Counts {
	c := opslogv1.Counts{Total: int32(s.Total), Pending: int32(s.Total - s.Next)}
	for _, t := range slices.Concat(s.Exceptions, s.Batch) {
		switch t.Phase {
		case opslogv1.TargetPending:
			c.Pending++
		case opslogv1.TargetRunning:
			c.Running++
		case opslogv1.TargetFailed:
			c.Failed++
		case opslogv1.TargetSkipped:
			c.Skipped += int32(1 + t.Alike)
		}
	}
	c.Succeeded = c.Total - c.Pending - c.Running - c.Failed - c.Skipped
	return c
}

// Over reports whether the OpsRollout has ended, and so have its ops.
func (s *OpsRolloutState) Over() bool { return s.Phase.Final() && s.Counts().Running == 0 }

// unwellReasons are those that say that a Cluster's members do not all serve as they should.
var unwellReasons = []Reason{
	ReasonDown, ReasonNoQuorum, ReasonQuorumInDoubt, ReasonUpdateFailed, ReasonCrashLoop, ReasonImagePull, ReasonUnschedulable,
	ReasonNodeDown, ReasonNotReady, ReasonNoRole, ReasonPodMissing, ReasonTerminating, ReasonVolumePending, ReasonActionFailed, ReasonRefused,
}

// Unwell reports whether a wait of a Cluster holds up an OpsRollout that has updated it.
func (w Wait) Unwell() bool { return slices.Contains(unwellReasons, w.Reason) }
