package simulation

import (
	"bytes"
	"flag"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
)

const (
	quickRuns = 300
	// plenty is a number of runs in which even the rarest fault bites.
	plenty = 20_000
)

var (
	runs  = flag.Uint64("runs", 0, "how many seeds to play in each mode")
	span  = flag.Duration("for", 0, "how long to play seeds in each mode")
	only  = flag.String("mode", "", "the one mode to play; default all")
	first = flag.Uint64("first", 0, "the first seed")
	seed  = flag.Int64("seed", -1, "tell the story of this seed alone, shrunk if it fails")
)

func inEachMode(t *testing.T, test func(*testing.T, record.Mode)) {
	if *only != "" && !slices.Contains(modes, record.Mode(*only)) {
		t.Fatalf("the mode is %q, and must be one of %v", *only, modes)
	}
	// A run makes much garbage and keeps little.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	for _, mode := range modes {
		if *only == "" || *only == string(mode) {
			t.Run(string(mode), func(t *testing.T) { test(t, mode) })
		}
	}
}

func TestSimulation(t *testing.T) { inEachMode(t, simulate) }

func simulate(t *testing.T, mode record.Mode) {
	if *seed >= 0 {
		r := reduce(mode, uint64(*seed), plan.Plan)
		if t.Log("\n" + r.narrate()); r.breach != nil {
			t.Fail()
		}
		return
	}
	c := campaign{mode: mode, first: *first, runs: *runs, workers: runtime.GOMAXPROCS(0), plan: plan.Plan}
	c.report = func(seed uint64, b *breach) { t.Logf("seed %d: %.200s", seed, b.text) }
	if *span > 0 {
		c.deadline = time.Now().Add(*span)
	} else if c.runs == 0 {
		if c.runs = quickRuns; testing.Short() {
			c.runs /= 5
		}
	}
	total := c.play()
	t.Log("\n" + total.String())
	for _, rule := range slices.Sorted(maps.Keys(total.failed)) {
		seeds := slices.Sorted(slices.Values(total.failed[rule]))
		t.Errorf("%d seeds fail alike, among them %v. make simulate MODE=%s SEED=%d shrinks to:\n%s",
			len(seeds), seeds[:min(len(seeds), 30)], mode, seeds[0], reduce(mode, seeds[0], plan.Plan).narrate())
	}
	if missing := total.missing(mode); len(missing) > 0 && total.runs >= plenty {
		t.Errorf("these never happened: %v", missing)
	}
}

func TestEveryMoveTakesEffect(t *testing.T) { inEachMode(t, playEveryMove) }

func playEveryMove(t *testing.T, mode record.Mode) {
	var cache clusterCache
	total := newTally()
	for seed := uint64(0); len(total.missing(mode)) > 0; seed++ {
		missing, s := strings.Join(total.missing(mode), " "), generate(mode, seed)
		if seed == 10*plenty {
			t.Fatal("these never happened: ", missing)
		}
		if slices.ContainsFunc(s.cues, func(c cue) bool { return strings.Contains(missing, c.move.name) }) || seed < seedsPerShape {
			total.add(seed, play(s, &cache, plan.Plan))
		}
	}
}

func TestASeedGivesTheSameLogWhateverRanBeforeAndWhetherOrNotItIsDecoded(t *testing.T) {
	inEachMode(t, playTwice)
}

func playTwice(t *testing.T, mode record.Mode) {
	var shared clusterCache
	// Only standalone runs share a Cluster, so only they need seeds of a second shape.
	seeds := uint64(8)
	if mode == record.ModeStandalone {
		seeds = seedsPerShape + 4
	}
	for seed := range seeds {
		s := generate(mode, seed)
		a := play(s, &shared, plan.Plan)
		s.decode = !s.decode
		b := play(s, &clusterCache{}, plan.Plan)
		// The last record holds the hash of all before it.
		if x, y := a.engine.Log, b.engine.Log; !bytes.Equal(x[len(x)-1].Raw, y[len(y)-1].Raw) {
			t.Errorf("seed %d gives two logs", seed)
		}
	}
}
