package scenarios

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/test/model"
)

// checkWaitsAreData fails if a decision holds the words of a wait, or a fact that its cause's words do not use, as a misspelt one.
func (s *scenario) checkWaitsAreData() {
	for _, r := range s.engine.Log {
		if r.Decision == nil {
			continue
		}
		waits := r.Decision.Memory.Waits
		for _, state := range r.Decision.Ops {
			waits = slices.Concat(waits, state.Waits)
		}
		for _, w := range waits {
			if w.Cause == "" || w.Detail != "" || w.Next != "" {
				s.t.Fatalf("%s: a wait is recorded in words: %+v", s.given.Pos, w)
			}
			if fact := unusedFact(w); fact != "" {
				s.t.Fatalf("%s: the words of %s do not use the fact %s", s.given.Pos, w.Cause, fact)
			}
		}
	}
}

// checked holds each combination of a cause and the names of its facts that has been seen.
var checked sync.Map

func unusedFact(w record.Wait) string {
	if _, done := checked.LoadOrStore(fmt.Sprint(w.Cause, slices.Sorted(maps.Keys(w.Facts))), true); done {
		return ""
	}
	words := wait.Worded(w)
	for fact := range w.Facts {
		without := w
		without.Facts = maps.Clone(w.Facts)
		delete(without.Facts, fact)
		// Every wait has its namespace, a template may name only one of an approval's two stages, and the other two are for grouping.
		wordless := fact == "namespace" || fact == "stage" || fact == wait.FactRoot || fact == "restore"
		if other := wait.Worded(without); !wordless && other.Detail+other.Next == words.Detail+words.Next {
			return fact
		}
	}
	return ""
}

func TestAReplayShowsWordsAndNoPlaceholder(t *testing.T) {
	s := stuckOnAnImage(t)
	worded := 0
	for _, r := range s.engine.Log {
		if r.Decision == nil || !slices.ContainsFunc(r.Decision.Steps, func(step record.Step) bool { return len(step.Waits) > 0 }) {
			continue
		}
		m, err := explain.At(s.engine.Views, replay.Current(), explain.Subject{Cluster: "c"}, explain.Point{Seq: r.Seq}, nil)
		s.must(err)
		if steps := string(draft.JSON(m.Plan.Steps)); !strings.Contains(steps, " since ") || strings.Contains(steps, "opslog-waits") {
			t.Errorf("decision %d has the steps %s", r.Seq, steps)
		}
		worded++
	}
	if worded == 0 {
		t.Error("no decision showed a wait in the Cluster's status")
	}
}

func stuckOnAnImage(t *testing.T) *scenario {
	s := &scenario{t: t}
	s.begin(&datadriven.TestData{})
	s.world.SetFault(model.Fault{Kind: model.ImagePull, Name: "c-db-2"})
	s.submitOp("op", "restart: {}")
	s.runUntil(time.Hour, s.engine.Quiet)
	return s
}

// A release that words a wait otherwise finds other words in the Cluster's status than it would write.
func TestOtherWordsInAStatusChangeNoDecision(t *testing.T) {
	s := stuckOnAnImage(t)
	cluster := model.Ref(record.KindCluster, "c")
	decisions := func() (n int) {
		for _, r := range s.engine.Log {
			if r.Decision != nil {
				n++
			}
		}
		return n
	}
	setMessage := func(message string) (made int) {
		before := decisions()
		step := record.Step{Verb: record.VerbStatus, Target: cluster, Body: []byte(`{"status": {"message": ` + message + `}}`)}
		if _, failure := s.world.Do(t.Context(), step); failure != nil {
			t.Fatal(failure.Message)
		}
		s.must(s.engine.Run(time.Minute))
		return decisions() - before
	}
	if made := setMessage(`"the same wait, in other words"`); made != 0 {
		t.Errorf("other words led to %d decisions", made)
	}
	if made := setMessage("null"); made == 0 {
		t.Error("a status that shows no wait at all was left so")
	}
}
