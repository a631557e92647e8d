package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"text/tabwriter"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// campaign plays seeds in order from first, until runs are done or the deadline has passed. Zero is no limit.
type campaign struct {
	mode        record.Mode
	first, runs uint64
	deadline    time.Time
	workers     int
	plan        planner
	// report hears of a failure at once, since a campaign may run for hours.
	report func(seed uint64, b *breach)
}

// tally is what a campaign found.
type tally struct {
	runs, decisions int
	counts          map[string]int
	// failed holds the seeds that broke each rule.
	failed map[string][]uint64
}

func newTally() tally { return tally{counts: map[string]int{}, failed: map[string][]uint64{}} }

func (c campaign) play() tally {
	total := newTally()
	var mu sync.Mutex
	var next atomic.Uint64
	var workers sync.WaitGroup
	for range c.workers {
		workers.Go(func() {
			var cache clusterCache
			for {
				from := next.Add(seedsPerShape) - seedsPerShape
				for n := from; n < from+seedsPerShape; n++ {
					if c.runs > 0 && n >= c.runs || !c.deadline.IsZero() && time.Now().After(c.deadline) {
						return
					}
					r := play(generate(c.mode, c.first+n), &cache, c.plan)
					if r.breach != nil {
						c.report(c.first+n, r.breach)
					}
					mu.Lock()
					total.add(c.first+n, r)
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	return total
}

func (t *tally) add(seed uint64, r *run) {
	t.runs, t.decisions = t.runs+1, t.decisions+r.decisions
	for name, n := range r.counts {
		t.counts[name] += n
	}
	if r.breach != nil {
		t.failed[r.breach.rule] = append(t.failed[r.breach.rule], seed)
	}
}

// missing lists what never happened.
func (t tally) missing(mode record.Mode) (names []string) {
	wanted := []string{"fault/reordered-observations"}
	for _, m := range requests {
		wanted = append(wanted, fmt.Sprintf("op/%s/%s", m.name, opsv1.OpsSucceed))
	}
	for _, m := range slices.Concat(interventions, controls, edits) {
		if m.playsIn(mode) {
			wanted = append(wanted, "intervention/"+m.name)
		}
	}
	for _, m := range timings {
		if mode != record.ModeObserve {
			wanted = append(wanted, "intervention/"+m.name)
		}
	}
	if mode != record.ModeObserve {
		wanted = append(wanted, fmt.Sprintf("op/%s/%s", customOp.name, opsv1.OpsSucceed))
		for _, m := range taskFaults {
			wanted = append(wanted, "fault/"+m.name)
		}
	}
	for _, m := range slices.Concat(faults, managerFaults, hazards) {
		if m.playsIn(mode) {
			wanted = append(wanted, "fault/"+m.name)
		}
	}
	return slices.DeleteFunc(wanted, func(name string) bool { return t.counts[name] > 0 })
}

func (t tally) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%d runs, %d decisions\n\nop\tSucceed\tFailed\tCancelled\tAborted\n", t.runs, t.decisions)
	for _, m := range append(slices.Clip(requests), customOp) {
		fmt.Fprint(w, m.name)
		for _, phase := range []opsv1.OpsPhase{opsv1.OpsSucceed, opsv1.OpsFailed, opsv1.OpsCancelled, opsv1.OpsAborted} {
			fmt.Fprintf(w, "\t%d", t.counts[fmt.Sprintf("op/%s/%s", m.name, phase)])
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w)
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		if !strings.HasPrefix(name, "op/") {
			fmt.Fprintf(w, "%s\t%d\n", name, t.counts[name])
		}
	}
	_ = w.Flush() // A Builder takes all.
	return b.String()
}

// reduce returns the run of the smallest script that breaks the same rule as a seed, or the seed's own if it breaks none.
func reduce(mode record.Mode, seed uint64, p planner) *run {
	var cache clusterCache
	r := play(generate(mode, seed), &cache, p)
	if r.breach == nil {
		return r
	}
	return play(shrink(r.script, func(s script) bool {
		other := play(s, &cache, p).breach
		return other != nil && other.rule == r.breach.rule
	}), &cache, p)
}

// narrate tells the moves of a run among what happened in the World, up to its breach.
func (r *run) narrate() string {
	lines := slices.Clone(r.story)
	if r.world != nil {
		for i, e := range r.world.Journal() {
			afterBreach := r.breach != nil && i >= lines[len(r.story)-1].entries
			if afterBreach || e.Time.Before(r.start) || e.Kind == model.Patched || e.Kind == model.Warned {
				continue
			}
			text := fmt.Sprintf("    %s %s", e.Kind, e.Ref)
			if e.Step != nil {
				text += ": " + e.Step.Why
			} else if e.Call != nil {
				text += ": " + e.Call.Name
			}
			lines = append(lines, line{e.Time, i, strings.TrimSuffix(text+": "+e.Error, ": ")})
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.entries, b.entries) })
	var b strings.Builder
	fmt.Fprintf(&b, "In %s mode, Cluster %s, from its creation: %t\n", r.mode, r.shape, r.fresh)
	for _, l := range lines {
		fmt.Fprintf(&b, "%8.3fs %s\n", l.at.Sub(r.start).Seconds(), l.text)
	}
	if r.breach != nil {
		fmt.Fprintf(&b, "check %q: %s\n", r.breach.check, r.breach.text)
	}
	return b.String()
}
