package opsrollout

import (
	"slices"

	"github.com/opslog/opslog/events/record"
)

// unmade reports whether a target is still to get its op, as far as is known.
func unmade(t record.TargetState) bool { return unfinished(t) && t.OpUID == "" && !t.InDoubt }

// sought reports whether a target's op is being looked for.
func sought(t record.TargetState) bool { return unfinished(t) && t.InDoubt }

// regroup cuts what was adopted from the status, which may span many batches, down to the latest that is known to have begun.
func (p *planner) regroup() {
	s := &p.state
	if slices.ContainsFunc(s.Batch, sought) {
		return
	}
	for len(s.Batch) > 0 && p.batchEnd(s.BatchStart()) < s.Next {
		size := p.batchEnd(s.BatchStart()) - s.BatchStart()
		first, later := s.Batch[:size], s.Batch[size:]
		switch begun := slices.ContainsFunc(later, func(t record.TargetState) bool { return !unmade(t) }); {
		// A claim alone must not cut a soak short.
		case !begun:
			s.Batch, s.Next = first, s.Next-len(later)
		case slices.ContainsFunc(first, unfinished):
			return
		default:
			for _, t := range first {
				s.Retire(t)
			}
			s.Batch = later
		}
		// An edit of the status would miss those that have left the batch.
		s.Shown = record.StatusPrint{}
	}
}
