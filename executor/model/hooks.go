package model

import (
	"github.com/opslog/opslog/events/record"
)

// Task is a piece of the World's own work on an object.
type Task string

// The tasks.
const (
	TaskSchedule  Task = "schedule"  // give a pod a node
	TaskPull      Task = "pull"      // pull its images
	TaskReady     Task = "ready"     // make it Ready, once it has started
	TaskResize    Task = "resize"    // give it other resources in place
	TaskTerminate Task = "terminate" // finish its deletion, or a claim's
	TaskRole      Task = "role"      // give it a role in its database
	TaskLead      Task = "lead"      // let it lead
	TaskFollow    Task = "follow"    // keep it out of the highest role, while another leads
	TaskVote      Task = "vote"      // give it more than the lowest role
	TaskFailOver  Task = "fail-over" // take the lead from it, once it cannot lead
	TaskProbe     Task = "probe"     // ask the database for its role
	TaskBind      Task = "bind"      // bind a claim
	TaskMount     Task = "mount"     // have it mounted, so that it can grow
	TaskGrow      Task = "grow"      // grow it
	TaskAddress   Task = "address"   // give a LoadBalancer its address
)

// Hooks let a caller watch the World, and make it go wrong. Each may be nil.
type Hooks struct {
	// Blocks says why a task cannot be done now, or nothing. It is asked again whenever the World settles.
	Blocks func(Task, *record.Object) (reason string)
	// Intercept stands between a writer and its write or action, which send carries out.
	Intercept func(writer string, step record.Step, send func(record.Step) error) error
	// Admit is a mutating webhook for custom resources. Old is nil for a new one.
	Admit func(ref record.Ref, old, next map[string]any) (map[string]any, error)
	// Denies says that a user lacks a right.
	Denies func(record.Review) bool
	// Amend may change a new version of a custom resource, or a new status of a pod or a claim, before it is stored.
	Amend func(next *record.Object)
	// Changed sees each new version. Before is nil for an Event.
	Changed func(before, after *record.Object)
	// Elected sees each new leader.
	Elected func(pod *record.Object)
	// Controllers run beside the World's own, until none changes anything.
	Controllers func()
}

func (w *World) blocker(task Task, o *object) (reason string) {
	if w.Blocks == nil {
		return ""
	}
	return w.Blocks(task, o.Object)
}

func (w *World) can(task Task, o *object) bool { return w.blocker(task, o) == "" }

func (w *World) amended(next record.Object) record.Object {
	if w.Amend != nil {
		w.Amend(&next)
	}
	return next
}

func (w *World) admit(ref record.Ref, old, next map[string]any) (map[string]any, error) {
	if w.Admit == nil {
		return next, nil
	}
	return w.Admit(ref, old, next)
}
