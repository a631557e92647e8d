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
	MissingSecret    FaultKind = "missing-secret"    // the first container to start in a new pod is in CreateContainerConfigError
	CrashLoop        FaultKind = "crash-loop"        // its first container does not stay up
	SidecarCrash     FaultKind = "sidecar-crash"     // its last container does not stay up, and the first serves on
	EndsFailed       FaultKind = "ends-failed"       // it goes to phase Failed as soon as it has a node
	EndsSucceeded    FaultKind = "ends-succeeded"    // it goes to phase Succeeded as soon as it has a node
	NeverReady       FaultKind = "never-ready"       // it runs and is not Ready
	OutOfMemory      FaultKind = "out-of-memory"     // with a limit under NeededMemory it is Ready, and killed after TimeToKill, over and over
	NodeLost         FaultKind = "node-lost"         // it is marked not Ready, its containers' statuses stay, and its database serves on
	ResizeFails      FaultKind = "resize-fails"      // the node reports an error for an in-place resize
	NoRole           FaultKind = "no-role"           // it is Ready and has no role
	NoLeader         FaultKind = "no-leader"         // it follows and cannot lead
	AlsoLeads        FaultKind = "also-leads"        // it has the highest role beside the leader
	LowestRole       FaultKind = "lowest-role"       // it has the lowest role, unless it leads
	StuckTerminating FaultKind = "stuck-terminating" // its deletion, or a claim's, does not finish
	ResizeDeferred   FaultKind = "resize-deferred"   // the node holds back an in-place resize
	MemoryRounding   FaultKind = "memory-rounding"   // admission rounds its memory up to a whole byte
)

// Faults of the actions that run in a pod, or are about a pod or a shard.
const (
	ActionFails   FaultKind = "action-fails"
	ActionHangs   FaultKind = "action-hangs"   // no answer comes for 30 s, or one that does not block stays in progress
	ActionIgnored FaultKind = "action-ignored" // it succeeds and does nothing
)

// Faults of the Jobs and pods of Custom ops. Name selects those whose names contain it.
const (
	TaskFails FaultKind = "task-fails" // its pod exits with 1
	TaskHangs FaultKind = "task-hangs" // its pod does not end
)

// Faults of a claim or a Service.
const (
	ClaimPending     FaultKind = "claim-pending"      // a new claim is not bound
	ResizePending    FaultKind = "resize-pending"     // growth stops at FileSystemResizePending
	GrowsOnlyMounted FaultKind = "grows-only-mounted" // it does so only while no running pod has the claim
	CapacityRounding FaultKind = "capacity-rounding"  // capacity is a multiple of 8Gi
	NoAddress        FaultKind = "no-address"         // a LoadBalancer gets none
)

// Faults of the engine's requests to the API server.
const (
	WriteRefused   FaultKind = "write-refused" // the manager's too
	WriteConflicts FaultKind = "write-conflicts"
	Unreachable    FaultKind = "unreachable" // reads too
)

// Faults of KubeBlocks' manager. Of narrows them to the controller of one kind.
const (
	ManagerDown     FaultKind = "manager-down"     // it does nothing
	ControllerError FaultKind = "controller-error" // every pass ends in a Warning Event
)

// FaultKinds lists every kind of fault.
var FaultKinds = []FaultKind{
	Unschedulable, ImagePull, CrashLoop, SidecarCrash, NeverReady, NoRole, NoLeader, StuckTerminating, ResizeDeferred, MemoryRounding,
	EndsFailed, EndsSucceeded, OutOfMemory, NodeLost, ResizeFails, MissingSecret, AlsoLeads, LowestRole,
	ActionFails, ActionHangs, ActionIgnored, ClaimPending, ResizePending, GrowsOnlyMounted, CapacityRounding, NoAddress,
	WriteRefused, WriteConflicts, Unreachable, ManagerDown, ControllerError, TaskFails, TaskHangs,
}

// Fault holds until it is cleared, for objects that exist and those to come. Each field that is set narrows it.
type Fault struct {
	Kind FaultKind
	Name string
	// Of is the kind of object, for a fault of requests or of the manager.
	Of record.Kind
	// OnlyUID makes replacing the object a cure, and ExceptUID spares one so that only its replacements suffer.
	OnlyUID, ExceptUID string
	// Image is part of the name of a pod's first image.
	Image string
	// Action and Verb select steps.
	Action string
	Verb   record.Verb

	// Message replaces the error of ActionFails, WriteRefused or ControllerError.
	Message string
	// Bites, if set, is called whenever the fault holds something up.
	Bites func()
}

// SetFault puts a fault in force.
func (w *World) SetFault(f Fault) {
	w.faults = append(w.faults, f)
	w.Changes++
	w.Settle()
}

// ClearFaults clears those of a kind on a name. An empty kind or name matches any.
func (w *World) ClearFaults(kind FaultKind, name string) {
	w.faults = slices.DeleteFunc(w.faults, func(f Fault) bool { return matches(kind, f.Kind) && matches(name, f.Name) })
	w.Changes++
	w.Settle()
}

// matches takes an empty pattern for any value.
func matches[T ~string](pattern, value T) bool { return pattern == "" || pattern == value }

// Fault returns the fault of a kind that holds for an object, or nil. One that is returned has bitten.
func (w *World) Fault(kind FaultKind, o *record.Object) *Fault {
	return w.faultOnStep(kind, o, record.Step{})
}

func (w *World) has(kind FaultKind, o *record.Object) bool { return w.Fault(kind, o) != nil }

func (w *World) faultOnStep(kind FaultKind, o *record.Object, step record.Step) *Fault {
	for i := range w.faults {
		if f := &w.faults[i]; f.Kind == kind && f.covers(o) && f.selects(step) {
			if f.Bites != nil {
				f.Bites()
			}
			return f
		}
	}
	return nil
}

func (f *Fault) covers(o *record.Object) bool {
	spared := f.ExceptUID != "" && f.ExceptUID == o.UID
	hasImage := o.Pod != nil && strings.Contains(o.Pod.Containers[0].Image, f.Image)
	named := matches(f.Name, o.Name) || len(o.WorksFor) > 0 && strings.Contains(o.Name, f.Name)
	return named && matches(f.Of, o.Kind) && matches(f.OnlyUID, o.UID) && !spared && (f.Image == "" || hasImage)
}

func (f *Fault) selects(step record.Step) bool {
	if step.Action == nil {
		return f.Action == "" && matches(f.Verb, step.Verb)
	}
	return matches(f.Action, step.Action.Name) && matches(f.Verb, step.Verb)
}
