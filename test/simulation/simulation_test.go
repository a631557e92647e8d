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

	"github.com/opslog/opslog/executor/plan"
)

const (
	quickRuns = 300
	// plenty is a number of runs in which even the rarest fault bites.
	plenty = 20_000
)

var (
	runs  = flag.Uint64("runs", 0, "how many seeds to play")
	span  = flag.Duration("for", 0, "how long to play seeds")
	first = flag.Uint64("first", 0, "the first seed")
	seed  = flag.Int64("seed", -1, "tell the story of this seed alone, shrunk if it fails")
)

func TestSimulation(t *testing.T) {
	if *seed >= 0 {
		r := reduce(uint64(*seed), plan.Plan)
		if t.Log("\n" + r.narrate()); r.breach != nil {
			t.Fail()
		}
		return
	}
	// A run makes much garbage and keeps little.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	c := campaign{first: *first, runs: *runs, workers: runtime.GOMAXPROCS(0), plan: plan.Plan}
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
		t.Errorf("%d seeds fail alike, among them %v. make simulate SEED=%d shrinks to:\n%s",
			len(seeds), seeds[:min(len(seeds), 30)], seeds[0], reduce(seeds[0], plan.Plan).narrate())
	}
	if missing := total.missing(); len(missing) > 0 && total.runs >= plenty {
		t.Errorf("these never happened: %v", missing)
	}
}

func TestEveryMoveTakesEffect(t *testing.T) {
	var k stock
	total := newTally()
	for seed := uint64(0); len(total.missing()) > 0; seed++ {
		missing, s := strings.Join(total.missing(), " "), generate(seed)
		if seed == 10*plenty {
			t.Fatal("these never happened: ", missing)
		}
		if slices.ContainsFunc(s.cues, func(c cue) bool { return strings.Contains(missing, c.move.name) }) || seed < seedsPerShape {
			total.add(seed, play(s, &k, plan.Plan))
		}
	}
}

func TestASeedGivesTheSameLogWhateverRanBeforeAndWhetherOrNotItIsDecoded(t *testing.T) {
	var shared stock
	for seed := range uint64(seedsPerShape + 4) {
		s := generate(seed)
		a := play(s, &shared, plan.Plan)
		s.decode = !s.decode
		b := play(s, &stock{}, plan.Plan)
		// The last record holds the hash of all before it.
		if x, y := a.engine.Log, b.engine.Log; !bytes.Equal(x[len(x)-1].Raw, y[len(y)-1].Raw) {
			t.Errorf("seed %d gives two logs", seed)
		}
	}
}
