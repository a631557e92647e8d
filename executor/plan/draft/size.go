package draft

import "github.com/opslog/opslog/events/record"

// maxStepBytes is the size of a decision's steps beyond which the rest are left to the next.
const maxStepBytes = 256 << 10

// hasRoom counts a step toward the size of the decision, unless that is full. The outcomes of the
// steps that were taken bring the next turn. Once one is left out so are all later ones, which may need it.
func (d *Draft) hasRoom(s record.Step) bool {
	// These are few or small, and the planners count on seeing what became of them.
	if s.Verb == record.VerbEdit || s.Verb == record.VerbStatus || s.Verb == record.VerbRead {
		return true
	}
	if d.stepBytes >= maxStepBytes {
		return false
	}
	body := s.Body
	s.Body = nil
	d.stepBytes += len(body) + len(JSON(s))
	return true
}
