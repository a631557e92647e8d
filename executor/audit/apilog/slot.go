package apilog

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/executor/audit"
)

// maxCandidates bounds the requests that are kept for one write.
const maxCandidates = 16

// A slot is one of our writes, waiting for its request.
type slot struct {
	Match
	// version is the resourceVersion that the engine saw, or 0.
	version    uint64
	candidates []candidate
	// first is the earliest request whose response has the result of an update, and lowest is the lowest version of those.
	first  *request
	lowest uint64
}

type candidate struct {
	*request
	fit fit
}

// An identity tells requests apart. The audit ID alone does not, since a client can choose it.
type identity struct {
	auditID, user, name string
	time                time.Time
}

func (r *Request) identity() identity { return identity{r.AuditID, r.User, r.Name, r.Time.UTC()} }

// offer shows the slot a request. They come in no order, since files do not.
func (s *slot) offer(r *request) {
	if s.Write.Verb == audit.WriteUpdate && s.showsIn(r) {
		if s.first == nil || r.done.Before(s.first.done) {
			s.first = r
		}
		s.lowest = min(cmp.Or(s.lowest, r.version), r.version)
	}
	// Files may overlap.
	same := func(c candidate) bool { return c.identity() == r.identity() }
	fit := s.fit(r)
	if r.timedOut {
		fit = min(fit, possible)
	}
	if fit != unfit && !slices.ContainsFunc(s.candidates, same) {
		s.candidates = append(s.candidates, candidate{r, fit})
	}
	if s.first != nil {
		s.candidates = slices.DeleteFunc(s.candidates, func(c candidate) bool {
			return c.version > s.lowest || s.first.precedes(c.request)
		})
	}
	if len(s.candidates) > maxCandidates {
		s.dropOne()
	}
}

// dropOne makes room. It spares each user's best request while it can, so that no crowd hides a second user.
func (s *slot) dropOne() {
	slices.SortStableFunc(s.candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.fit, a.fit), a.Time.Compare(b.Time)) })
	drop := len(s.candidates) - 1
	for i, c := range slices.Backward(s.candidates) {
		if slices.ContainsFunc(s.candidates[:i], func(better candidate) bool { return better.User == c.User }) {
			drop = i
			break
		}
	}
	s.candidates, s.More = slices.Delete(s.candidates, drop, drop+1), true
}

// dropNameless prefers a creation that has the object's name to those of names that the log lacks.
func (s *slot) dropNameless() {
	if s.Write.Verb == audit.WriteCreate && slices.ContainsFunc(s.candidates, func(c candidate) bool { return c.Name != "" }) {
		s.candidates = slices.DeleteFunc(s.candidates, func(c candidate) bool { return c.Name == "" })
	}
}

// dropEarlierCommands prefers the request that made the very version in which a command was seen as it happened.
func (s *slot) dropEarlierCommands() {
	if s.Write.Command != "" && s.Write.NotBefore.IsZero() && bestFit(s.candidates) > possible {
		s.candidates = slices.DeleteFunc(s.candidates, func(c candidate) bool { return c.version != 0 && c.version < s.version })
	}
}

// dropRepeats keeps the first deletion, since those after it found the object terminating.
// One that has no UID may have hit an earlier object of the same name, unless the slot is alone in a short time.
func (s *slot) dropRepeats(alone bool) {
	all := slices.Clone(s.candidates)
	s.candidates = slices.DeleteFunc(s.candidates, func(later candidate) bool {
		return slices.ContainsFunc(all, func(c candidate) bool {
			hit := c.uid != "" || alone && c.Name != "" && s.Write.NotBefore.IsZero() && !c.done.Before(s.Write.Time)
			return hit && !c.mayBeDry && !c.timedOut && c.precedes(later.request)
		})
	})
}

// resolve gives the verdict. Doubt says that the true request may be absent, so that fitting alone is no evidence.
func (s *slot) resolve(doubt bool) Match {
	m, candidates := s.Match, s.candidates
	verified := s.Write.User
	own := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return c.User != verified })
	best := bestFit(candidates)
	enough := best == shown || best == likely && !doubt
	oneUser := !slices.ContainsFunc(candidates, func(c candidate) bool { return c.User != candidates[0].User })
	switch {
	case verified != "" && bestFit(own) == shown:
		m.Result, m.User, candidates = Matched, verified, own
	// Another's request can look like the write, if it changed nothing in the second of an earlier one.
	case verified != "" && len(own) > 0:
		m.Result, m.User, candidates = Inferred, verified, own
	case len(candidates) == 0:
		m.Result = Missing
	case verified != "" && enough:
		m.Result = Conflict
	case !enough || !oneUser:
		m.Result = Ambiguous
	case best == shown:
		m.Result, m.User = Matched, candidates[0].User
	default:
		m.Result, m.User = Inferred, candidates[0].User
	}
	m.Requests = []Request{}
	for _, c := range candidates {
		m.Requests = append(m.Requests, c.Request)
	}
	slices.SortStableFunc(m.Requests, func(a, b Request) int { return a.Time.Compare(b.Time) })
	return m
}

func bestFit(candidates []candidate) (best fit) {
	for _, c := range candidates {
		best = max(best, c.fit)
	}
	return best
}
