package model

import (
	"slices"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// FaultKind is a way for the world to go wrong.
type FaultKind string

// Faults of a pod.
const (
	Unschedulable    FaultKind = "unschedulable"     // a new pod fits no node
	ImagePull        FaultKind = "image-pull"        // a new pod is in ImagePullBackOff
	CrashLoop        FaultKind = "crash-loop"        // its first container does not stay up
	SidecarCrash     FaultKind = "sidecar-crash"     // its last container does not stay up, and the first serves on
	EndsFailed       FaultKind = "ends-failed"       // it goes to phase Failed as soon as it has a node
	EndsSucceeded    FaultKind = "ends-succeeded"    // it goes to phase Succeeded as soon as it has a node
	NeverReady       FaultKind = "never-ready"       // it runs and is not Ready
	NoRole           FaultKind = "no-role"           // it is Ready and has no role
	NoLeader         FaultKind = "no-leader"         // it follows and cannot lead
	StuckTerminating FaultKind = "stuck-terminating" // its deletion, or a claim's, does not finish
	ResizeDeferred   FaultKind = "resize-deferred"   // the node holds back an in-place resize
	MemoryRounding   FaultKind = "memory-rounding"   // admission rounds its memory up to a whole byte
)

// Faults of the actions that run in a pod, or are about a pod or a shard.
const (
	ActionFails   FaultKind = "action-fails"
	ActionHangs   FaultKind = "action-hangs"   // no answer comes for 30 s
	ActionIgnored FaultKind = "action-ignored" // it succeeds and does nothing
)

// Faults of a claim or a Service.
const (
	ClaimPending     FaultKind = "claim-pending"      // a new claim is not bound
	ResizePending    FaultKind = "resize-pending"     // growth stops at FileSystemResizePending
	GrowsOnlyMounted FaultKind = "grows-only-mounted" // it does so only while no running pod has the claim
	CapacityRounding FaultKind = "capacity-rounding"  // capacity is a multiple of RoundTo
	NoAddress        FaultKind = "no-address"         // a LoadBalancer gets none
)

// Faults of the engine's requests to the API server.
const (
	WriteRefused   FaultKind = "write-refused"
	WriteConflicts FaultKind = "write-conflicts"
	Unreachable    FaultKind = "unreachable" // reads too
)

// FaultKinds lists every kind of fault.
var FaultKinds = []FaultKind{
	Unschedulable, ImagePull, CrashLoop, SidecarCrash, NeverReady, NoRole, NoLeader, StuckTerminating, ResizeDeferred, MemoryRounding,
	EndsFailed, EndsSucceeded,
	ActionFails, ActionHangs, ActionIgnored, ClaimPending, ResizePending, GrowsOnlyMounted, CapacityRounding, NoAddress,
	WriteRefused, WriteConflicts, Unreachable,
}

// Fault holds until it is cleared, for objects that exist and those to come. Each field that is set narrows it.
type Fault struct {
	Kind FaultKind
	Name string
	// Of is the kind of object, for a fault of requests.
	Of record.Kind
	// OnlyUID makes replacing the object a cure, and ExceptUID spares one so that only its replacements suffer.
	OnlyUID, ExceptUID string
	// Image is part of the name of a pod's first image.
	Image string
	// Action and Verb select steps.
	Action string
	Verb   record.Verb

	// Message replaces the error of ActionFails or WriteRefused.
	Message string
	// RoundTo is the unit of CapacityRounding in bytes; default 8Gi.
	RoundTo int64
	// Bites, if set, is called whenever the fault holds something up.
	Bites func()
}

// SetFault puts a fault in force.
func (w *World) SetFault(f Fault) {
	w.faults = append(w.faults, f)
	w.settle()
}

// ClearFaults clears those of a kind on a name. An empty kind or name matches any.
func (w *World) ClearFaults(kind FaultKind, name string) {
	w.faults = slices.DeleteFunc(w.faults, func(f Fault) bool { return (kind == "" || f.Kind == kind) && (name == "" || f.Name == name) })
	w.settle()
}

func (w *World) fault(kind FaultKind, o *record.Object) *Fault {
	return w.faultOnStep(kind, o, record.Step{})
}

func (w *World) faultOnStep(kind FaultKind, o *record.Object, step record.Step) *Fault {
	for i := range w.faults {
		switch f := &w.faults[i]; {
		case f.Kind != kind, f.Name != "" && f.Name != o.Name, f.Of != "" && f.Of != o.Kind:
		case f.OnlyUID != "" && f.OnlyUID != o.UID, f.ExceptUID != "" && f.ExceptUID == o.UID:
		case f.Image != "" && (o.Pod == nil || !strings.Contains(o.Pod.Containers[0].Image, f.Image)):
		case f.Verb != "" && f.Verb != step.Verb, f.Action != "" && (step.Action == nil || step.Action.Name != f.Action):
		default:
			if f.Bites != nil {
				f.Bites()
			}
			return f
		}
	}
	return nil
}
