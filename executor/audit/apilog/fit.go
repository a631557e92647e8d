package apilog

import (
	"cmp"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
)

// slack allows for clocks that differ, and for the time until the engine sees a write.
const slack = 2 * time.Second

// A fit says how well one request fits one of our writes, whatever other requests there are.
type fit int

const (
	unfit fit = iota
	// possible is too little for a name, even if no other request fits.
	possible
	likely
	// shown needs the response.
	shown
)

func (s *slot) fit(r *request) fit {
	if r.action != s.Write.Verb || r.uid != "" && r.uid != s.Write.UID {
		return unfit
	}
	switch {
	case r.action == audit.WriteCreate:
		return s.fitCreation(r)
	case r.action == audit.WriteDelete:
		return s.fitDeletion(r)
	case r.patch.known && !r.patch.names(s.command()):
		return unfit
	case r.version == 0:
		return s.fitUpdateByTime(r)
	}
	return s.fitUpdateByResponse(r)
}

func (s *slot) fitCreation(r *request) fit {
	switch {
	case r.uid != "":
		return shown
	case !s.during(r), s.otherManager(r), !strings.HasPrefix(s.Write.Name, r.prefix):
		return unfit
	case r.Name == "" && s.Write.Manager == "":
		return possible
	}
	return likely
}

func (s *slot) fitDeletion(r *request) fit {
	switch {
	case r.repeats, !s.during(r):
		return unfit
	case r.selective, r.claimsDry:
		return possible
	case r.began && !r.mayBeDry:
		return shown
	}
	return likely
}

func (s *slot) fitUpdateByTime(r *request) fit {
	switch {
	case s.Unseen, !s.during(r), s.otherManager(r):
		return unfit
	case s.Write.Skipped > 0:
		return possible
	case s.Write.Manager != "", r.patch.removes:
		return likely
	}
	return possible
}

// fitUpdateByResponse has to tell the write from later ones, which return the same generation or even the same version.
func (s *slot) fitUpdateByResponse(r *request) fit {
	later := s.version != 0 && r.version > s.version
	if changedNothing := r.base == r.version; changedNothing || later || s.otherManager(r) {
		return unfit
	}
	// After a gap, the version that was seen may be later than the one that the write made.
	sameVersion := r.version == s.version && s.Write.NotBefore.IsZero()
	named, changed := r.patch.names(s.command()), r.stamped || r.base != 0
	if !s.showsIn(r) {
		// A command may be first seen in a later version: after a gap, or in the reply to a write of the engine's.
		if s.Write.Command != "" && named && s.during(r) {
			return possible
		}
		return unfit
	}
	// A busy engine may see a version many seconds after its request.
	switch seenLate := sameVersion && r.done.Before(s.Write.Time); {
	case r.raised && s.Write.Command == "", changed && (named || sameVersion):
		return shown
	case !s.during(r) && !seenLate:
		return unfit
	case sameVersion && r.patch.removes, sameVersion && !r.hasStamps && s.Write.Manager != "":
		return likely
	}
	return possible
}

// showsIn reports whether a response has the result of an update. A command need not raise the generation.
func (s *slot) showsIn(r *request) bool {
	if r.uid != s.Write.UID || r.version == 0 {
		return false
	}
	if s.Write.Command != "" {
		return r.version == s.version
	}
	return r.generation == s.Write.Generation
}

func (s *slot) command() record.CommandVerb { return record.CommandVerb(s.Write.Command) }

func (s *slot) otherManager(r *request) bool {
	return s.Write.Manager != "" && managerName(s.Write.Manager) != r.manager
}

// span returns the times between which the write was made.
func (s *slot) span() span {
	return span{cmp.Or(s.Write.NotBefore, s.Write.Time), s.Write.Time.Add(time.Second)}
}

func (s *slot) during(r *request) bool { return s.span().near(span{r.Time, r.done}) }

// A span is an interval that includes both its ends. The zero value is empty.
type span struct{ from, to time.Time }

func (s span) near(other span) bool {
	return !s.to.IsZero() && !other.to.Before(s.from.Add(-slack)) && !other.from.After(s.to.Add(slack))
}

func (s *span) extend(t time.Time) {
	if s.from.IsZero() || t.Before(s.from) {
		s.from = t
	}
	if t.After(s.to) {
		s.to = t
	}
}
