package record

import "time"

// Trial is how a pod has fared since it was updated. It is kept until the roll is over.
type Trial struct {
	UID string `json:"uid"`
	// Resized is when it was asked to take other resources in place.
	Resized time.Time `json:"resized,omitzero"`
	// Restarts counts those of its containers that are accounted for.
	Restarts int32 `json:"restarts,omitempty"`
	// Ready is the pod's ReadyChanged while it is Ready. Another value shows a lapse that nobody saw.
	Ready time.Time `json:"ready,omitzero"`
	// WasReady says that it has been seen Ready.
	WasReady bool `json:"wasReady,omitempty"`
	// Well is since when it has served undisturbed, by the engine's clock.
	Well time.Time `json:"well,omitzero"`
	// Failed is when it first had a setback, and Setback is the worst so far.
	Failed  time.Time `json:"failed,omitzero"`
	Setback Setback   `json:"setback,omitempty"`
	// Ended says that it has, and Retry that it replaces a pod which ended or failed with the same spec.
	Ended bool `json:"ended,omitempty"`
	Retry bool `json:"retry,omitempty"`
	// Mending says that it was failing when it was resized, and has yet to serve with its new resources.
	Mending bool `json:"mending,omitempty"`
	// Cleared says that it has been well for so long that no later trouble is held against its update.
	Cleared bool `json:"cleared,omitempty"`
}

// Setback is a way in which a pod fails its trial.
type Setback string

// The setbacks.
const (
	SetbackUnready   Setback = "unready"
	SetbackRestarted Setback = "restarted"
	SetbackEnded     Setback = "ended"
)
