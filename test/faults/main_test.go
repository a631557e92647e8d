// Package faults injects faults into real processes while ops run, and then
// holds the log, the API server's audit log and the node's journal against each other.
package faults

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/opslog/opslog/test/harness"
)

var (
	full = flag.Bool("full", false, "inject every fault as often as its table says, not once")
	seed = flag.Uint64("seed", 0, "seed of the order and the timing of faults (default a new one)")
	only = flag.String("only", "", "inject only the faults whose name contains this")
)

func TestMain(m *testing.M) {
	if config := os.Getenv(busConfigVariable); config != "" {
		serveBus(config)
	}
	harness.Main(m)
}

// A fault is one kind of injection.
type fault struct {
	name string
	// times is how often the full suite injects it. The short form skips a slow one.
	times int
	slow  bool
	// inject returns once the cause is gone. It calls s.time around what is worth timing.
	inject func()
}

// run injects the faults in a random order, each into a healthy site with an op under way.
func (s *site) run(faults []fault) {
	var order []fault
	for _, f := range faults {
		if !strings.Contains(f.name, *only) {
			continue
		}
		if *full {
			order = append(order, slices.Repeat([]fault{f}, f.times)...)
		} else if !f.slow {
			order = append(order, f)
		}
	}
	if len(order) == 0 {
		s.T.Skip("no fault is chosen")
	}
	s.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })

	s.awaitHealthy()
	s.load = startLoad(s.Env)
	for i, f := range order {
		s.awaitProgress()
		s.fault = f.name
		s.T.Logf("%s %d/%d: %s", time.Now().UTC().Format("15:04:05.000"), i+1, len(order), f.name)
		s.injected[f.name]++
		f.inject()
		s.awaitHealthy()
		s.load.faults.Add(1)
		if s.T.Failed() {
			s.T.FailNow()
		}
	}
	s.load.finish()
	s.beforeAudit()
	s.audit()
	s.report(faults, len(order))
}

// time notes how long the site takes from now until recovered returns.
func (s *site) time(recovered func()) {
	start := time.Now()
	recovered()
	s.times[s.fault] = append(s.times[s.fault], time.Since(start))
}

func (s *site) report(faults []fault, total int) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nFAULT\tINJECTIONS\tMEDIAN\tLONGEST")
	for _, f := range faults {
		if times := slices.Sorted(slices.Values(s.times[f.name])); len(times) > 0 {
			fmt.Fprintf(table, "%s\t%d\t%.1fs\t%.1fs\n", f.name, s.injected[f.name], times[len(times)/2].Seconds(),
				times[len(times)-1].Seconds())
		}
	}
	s.Must(table.Flush())
	s.T.Logf("%s%d injections, %d ops; %s", &text, total, s.load.ended.Load(), strings.Join(s.findings, "; "))
}

func newRandom(t *testing.T) *rand.Rand {
	chosen := cmp.Or(*seed, rand.Uint64())
	t.Logf("-seed %d", chosen)
	return rand.New(rand.NewPCG(chosen, 0))
}
