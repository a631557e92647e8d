package record

import "slices"

// Permission is a verb of Kubernetes' on a kind.
type Permission struct {
	Verb string `json:"verb"`
	Kind Kind   `json:"kind"`
}

// Forbids reports whether the engine was found to lack an optional permission when it started.
func (e *Epoch) Forbids(verb string, kind Kind) bool {
	return slices.Contains(e.Forbidden, Permission{verb, kind})
}
