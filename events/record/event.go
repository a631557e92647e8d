package record

import (
	"cmp"
	"time"
)

// Event is the summary of a Warning, of a sidecar's report of a role, or of a Normal Event that says why a claim is pending.
type Event struct {
	About    Ref    `json:"about"`
	AboutUID string `json:"aboutUID"`
	Reason   string `json:"reason"`
	Message  string `json:"message,omitempty"`
	// Normal marks what says why a claim is pending, and a sidecar's report of anything
	// but a role. Its repeats are not recorded, so Last may be old.
	Normal bool `json:"normal,omitempty"`
	// First and Last are the times of its first and latest occurrence.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Role is the output of a role probe that succeeded, trimmed and in lower
	// case. It is nil in any other Event.
	Role *string `json:"role,omitempty"`
	// Output and Failed are the result in a sidecar's other reports, whose Reason is the name of their action.
	Output string `json:"output,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Signer is the public key whose signature a sidecar's report was found to have,
	// and Number the report's place among those of its pod. Anyone can make a key.
	Signer string `json:"signer,omitempty"`
	Number uint64 `json:"number,omitempty"`
}

// CompareReports orders two reports of one pod's role that have one signer, or
// none. Their dates play no part: those come from a node's clock.
func CompareReports(a, b *Object) int {
	// A copy of a signed report is a new Event, and has the old number.
	if a.Event.Signer != "" {
		return cmp.Compare(a.Event.Number, b.Event.Number)
	}
	// An Event that was read from a file may have no version.
	if a.Version() == 0 || b.Version() == 0 {
		return a.Event.Last.Compare(b.Event.Last)
	}
	return cmp.Compare(a.Version(), b.Version())
}
