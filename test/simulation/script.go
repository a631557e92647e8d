// Package simulation runs the real gate, fold, planners and executor against
// the model of Kubernetes, on a virtual clock, from one seed and in one mode.
// The manual's page on the simulation describes the faults and the checks.
// It is not a supported API.
package simulation

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
)

// seedsPerShape is how many seeds in a row share a Cluster, so that it is built once.
const seedsPerShape = 20

// script is all that decides a run.
type script struct {
	mode  record.Mode
	shape shape
	// fresh begins with the Cluster's creation, and not with a settled one.
	fresh bool
	// decode reads every record back from its bytes, which is slower.
	decode bool
	// debounce lets decisions wait as in the real engine, which takes more turns.
	debounce bool
	cues     []cue
}

// cue is a move and its moment. The move picks its target only when it is
// played, with dice of its own, so a script less any cue is still a script.
type cue struct {
	move *move
	at   time.Duration
	// steps defers the move until just before the engine's nth step after at, when that is already decided.
	steps int
	dice  uint64
}

// move is something that a person or the world does.
type move struct {
	name   string
	weight int
	// play returns what it did, or nothing if it found no target.
	play func(*run, dice) string
}

type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// span favours short times, and has whole milliseconds.
func (d dice) span(longest time.Duration) time.Duration {
	return time.Duration(d.Float64() * d.Float64() * float64(longest)).Truncate(time.Millisecond)
}

// pick returns the zero value if there is no choice.
func pick[T any](d dice, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[d.IntN(len(choices))]
	}
	return choice
}

func (d dice) move(moves []*move) *move {
	total := 0
	for _, m := range moves {
		total += m.weight
	}
	n := d.IntN(total)
	return moves[slices.IndexFunc(moves, func(m *move) bool { n -= m.weight; return n < 0 })]
}

// cues draws moves that come at, or soon after, one of the starts.
func (d dice) cues(moves []*move, count int, starts []time.Duration) (cues []cue) {
	for range count {
		c := cue{move: d.move(moves), at: pick(d, starts...) + pick(d, 0, d.span(30*time.Second)), dice: d.Uint64()}
		if d.oneIn(3) {
			c.steps = 1 + d.IntN(8)
		}
		cues = append(cues, c)
	}
	return cues
}

// generate draws the same script for every mode, and then leaves out or adds what the mode needs.
func generate(mode record.Mode, seed uint64) script {
	d := newDice(seed, 1)
	s := script{mode: mode, shape: generateShape(newDice(seed/seedsPerShape, 2))}
	// The stand-in for KubeBlocks does not call them.
	if mode != record.ModeStandalone {
		s.shape.Hooks = ""
	}
	s.fresh, s.decode, s.debounce = d.oneIn(16), seed%8 == 0, seed%4 == 1
	var starts []time.Duration
	var at time.Duration
	for range pick(d, 1, 1, 2, 2, 2, 3, 4) {
		s.cues, starts = append(s.cues, cue{move: d.move(requests), at: at, dice: d.Uint64()}), append(starts, at)
		at += pick(d, d.span(20*time.Second), d.span(20*time.Second), time.Minute)
	}
	people, mishaps := pick(d, 0, 0, 1, 1, 2), d.IntN(6)
	s.cues = slices.Concat(s.cues, d.cues(interventions, people, starts), d.cues(faults, mishaps, starts))
	s.cues = slices.Concat(s.cues, controlCues(seed, starts), editCues(seed, starts), managerCues(seed, starts), hazardCues(seed, starts))
	s.cues = append(inMode(mode, s.cues), timingCues(mode, seed, starts)...)
	s.cues = append(s.cues, customCues(mode, seed, starts)...)
	slices.SortStableFunc(s.cues, func(a, b cue) int { return cmp.Compare(a.at, b.at) })
	return s
}

// shrink returns a script that still fails, and from which nothing more can be taken.
func shrink(s script, fails func(script) bool) script {
	for {
		candidates := s.simpler()
		i := slices.IndexFunc(candidates, fails)
		if i < 0 {
			return s
		}
		s = candidates[i]
	}
}

func (s script) simpler() (all []script) {
	try := func(change func(*script)) {
		next := s
		next.cues = slices.Clone(s.cues)
		change(&next)
		all = append(all, next)
	}
	for i := range s.cues {
		try(func(s *script) { s.cues = slices.Delete(s.cues, i, i+1) })
	}
	if s.fresh {
		try(func(s *script) { s.fresh = false })
	}
	for _, shape := range s.shape.simpler() {
		try(func(s *script) { s.shape = shape })
	}
	for i, c := range s.cues {
		if c.steps > 0 {
			try(func(s *script) { s.cues[i].steps = 0 })
		}
	}
	return all
}
