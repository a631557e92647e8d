package model

import "github.com/opslog/opslog/events/record"

// Worked is the entry of a worker's pod that has succeeded.
const Worked EntryKind = "worked"

// OfWorker reports whether an entry is about a Job or a pod of a Custom op, or about the engine's try to make one.
func (e Entry) OfWorker() bool {
	if e.Step != nil && e.Step.Custom() != nil {
		return true
	}
	return e.Ref.Kind == record.KindJob || e.Ref.Kind == record.KindPod && len(e.WorksFor) > 0
}

// StartedTwice returns the Jobs and pods that one Custom op has created more than once.
func (j Journal) StartedTwice() (twice []record.Ref) {
	type task struct {
		op  string
		ref record.Ref
	}
	started := map[task]bool{}
	for _, e := range j {
		if e.Kind != Created || e.Step == nil || !e.OfWorker() {
			continue
		}
		if t := (task{e.Step.Op, e.Ref}); started[t] {
			twice = append(twice, e.Ref)
		} else {
			started[t] = true
		}
	}
	return twice
}
