package scenarios

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/datadriven"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// crashEverywhere runs an op from the last "given" again and again, and kills the
// engine at another point each time. It prints each outcome that some run had.
// With sample=N it takes every Nth point only, unless OPSLOG_EVERY_CRASH is set.
func (s *scenario) crashEverywhere(d *datadriven.TestData) string {
	stride := 1
	if os.Getenv("OPSLOG_EVERY_CRASH") == "" {
		d.MaybeScanArgs(s.t, "sample", &stride)
	}
	outcomes, points := map[string]bool{}, map[model.Point]bool{}
	for at := 0; ; at += stride {
		s.finish()
		s.begin(s.given)
		outcome, point := s.crashAt(at, d)
		if point == "" {
			break
		}
		outcomes[outcome], points[point] = true, true
	}
	return fmt.Sprintf("killed %v\n%s", slices.Sorted(maps.Keys(points)), strings.Join(slices.Sorted(maps.Keys(outcomes)), "or\n"))
}

func (s *scenario) crashAt(at int, d *datadriven.TestData) (outcome string, killed model.Point) {
	mark, passed := len(s.world.Journal()), 0
	s.engine.Downtime = 3 * time.Second
	s.engine.Crash = func(point model.Point) bool {
		if passed++; passed == at+1 {
			killed = point
		}
		return passed == at+1
	}
	s.submitOp("op", d.Input)
	if s.runUntil(time.Hour, func() bool { return killed != "" }) && d.HasArg("lose-log") {
		s.engine.LoseLog(s.engine.Downtime)
	}
	s.runUntil(time.Hour, s.engine.Quiet)

	journal, status := s.world.Journal()[mark:], s.status("op")
	starts, least := map[int64]bool{}, len(s.world.List(record.KindPod))
	for _, e := range journal {
		if request := record.As[opsv1.OpsRequest](e.Object); request != nil && request.Status.StartTimestamp != nil {
			starts[request.Status.StartTimestamp.Unix()] = true
		}
		if e.Pod != nil && !e.OfWorker() {
			least = min(least, e.Up)
		}
	}
	return fmt.Sprintf("%s %s, %d start time, %d edit, never fewer than %d serving, deleted %v\n%s",
		status.Phase, status.Progress, len(starts), len(journal.Of(record.KindCluster, model.SpecChanged)), least,
		slices.Sorted(slices.Values(journal.Of(record.KindPod, model.Deleted).Names())), s.summary()) + s.dataAfter(journal), killed
}
