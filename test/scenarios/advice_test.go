package scenarios

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/model"
)

// advice returns all that why advises of the op a.
func (s *scenario) advice() (lines string) {
	subject := explain.Subject{Namespace: model.Namespace, Op: "a"}
	answer, err := explain.Why(s.engine.Views, subject, explain.Clock{Now: s.world.Now()})
	s.must(err)
	if len(answer.Items) == 0 || len(answer.Items[0].Waits) == 0 {
		s.t.Fatalf("the op does not wait: %+v", answer)
	}
	for _, w := range answer.Items[0].Waits {
		lines += w.Next + "\n"
	}
	return lines
}

func TestAWayBackIsOfferedOnlyWhereItHelps(t *testing.T) {
	const (
		cancel, undo = "opslog cluster cancel-ops", "opslog undo"
		scaleOut     = "horizontalScaling: {scaleOut: {replicaChanges: 1}}"
	)
	for name, c := range map[string]struct {
		op    string
		fault model.Fault
		want  string
	}{
		"a restart that fits no node":    {"restart: {}", model.Fault{Kind: model.Unschedulable, Name: "c-db-2"}, ""},
		"a restart that cannot pull":     {"restart: {}", model.Fault{Kind: model.ImagePull, Name: "c-db-2"}, ""},
		"more cpu than any node has":     {`verticalScaling: {requests: {cpu: "32"}, limits: {cpu: "32"}}`, model.Fault{}, cancel},
		"a scaling that cannot pull":     {`verticalScaling: {limits: {cpu: "1"}}`, model.Fault{Kind: model.ImagePull, Name: "c-db-2"}, ""},
		"a new member that fits no node": {scaleOut, model.Fault{Kind: model.Unschedulable, Name: "c-db-3"}, cancel},
		"an upgrade that cannot pull":    {"upgrade: {serviceVersion: 1.1.0}", model.Fault{Kind: model.ImagePull, Image: "1.1.0"}, undo},
	} {
		for _, mode := range []record.Mode{record.ModeStandalone, record.ModeOperate, record.ModeObserve} {
			t.Run(name+" in "+string(mode), func(t *testing.T) {
				s := &scenario{t: t, mode: mode}
				s.begin(&datadriven.TestData{CmdArgs: []datadriven.CmdArg{{Key: "no-resize"}}})
				s.world.SetFault(c.fault)
				s.submitOp("a", c.op)
				s.runUntil(3*time.Minute, s.engine.Quiet)
				want, advice := c.want, s.advice()
				if want == undo && mode == record.ModeObserve {
					want = ""
				}
				if strings.Contains(advice, "cancel") != (want == cancel) || strings.Contains(advice, undo) != (want == undo) {
					t.Fatalf("it should offer %q, and advises\n%s", want, advice)
				}
				if want != cancel {
					return
				}
				s.cancel(&datadriven.TestData{CmdArgs: []datadriven.CmdArg{{Key: "a"}}})
				if !s.runUntil(time.Hour, func() bool { return s.status("a").Phase == opsv1.OpsCancelled }) {
					t.Errorf("cancelling left it %s: %s", s.status("a").Phase, s.advice())
				}
			})
		}
	}
}

func TestAdviceForAPausedOpThatCannotPull(t *testing.T) {
	s := &scenario{t: t}
	s.begin(&datadriven.TestData{})
	s.world.SetFault(model.Fault{Kind: model.ImagePull, Name: "c-db-2"})
	s.submitOp("a", "restart: {}")
	for _, paused := range []bool{false, true, false} {
		annotation := map[bool]string{true: `paused: "true"`, false: "paused: null"}[paused]
		s.annotate(&datadriven.TestData{CmdArgs: []datadriven.CmdArg{{Key: "a"}}, Input: annotation})
		s.runUntil(time.Minute, s.engine.Quiet)
		advice := s.advice()
		if strings.Contains(advice, "continues once the image pulls") == paused || strings.Contains(advice, "opslog resume") != paused {
			t.Errorf("paused %t, it advises\n%s", paused, advice)
		}
	}
}

func TestARequestForAFractionOfAByteChangesNothing(t *testing.T) {
	for _, mode := range []record.Mode{record.ModeStandalone, record.ModeOperate} {
		s := &scenario{t: t, mode: mode}
		s.begin(&datadriven.TestData{})
		generation := s.clusterObject().Generation
		s.submitOp("a", "verticalScaling: {requests: {memory: 700m}, limits: {memory: 700m}}")
		s.runUntil(time.Minute, s.engine.Quiet)
		status := s.status("a")
		message := status.Conditions[len(status.Conditions)-1].Message
		if status.Phase != opsv1.OpsFailed || !strings.Contains(message, "700Mi") || s.clusterObject().Generation != generation {
			t.Errorf("in %s it is %s: %s", mode, status.Phase, message)
		}
	}
}

func TestAnEditToAFractionOfAByteReplacesNoPod(t *testing.T) {
	s := &scenario{t: t, mode: record.ModeStandalone}
	s.begin(&datadriven.TestData{})
	before := s.pods("")
	edit := func(memory string) []explain.Item {
		s.patch(&datadriven.TestData{Input: "resources: {limits: {cpu: 500m, memory: " + memory + "}}"})
		s.runUntil(time.Hour, func() bool { return false })
		answer, err := explain.Why(s.engine.Views, explain.Subject{}, explain.Clock{Now: s.world.Now()})
		s.must(err)
		return answer.Items
	}
	if items := edit("700m"); len(items) != 1 || !items[0].NeedsPerson || !strings.Contains(items[0].Summary, "700Mi may have been meant") {
		t.Errorf("%+v", items)
	}
	if after := s.pods(""); !slices.Equal(before, after) {
		t.Errorf("the pods were %q, and are %q", before, after)
	}
	if items := edit("700Mi"); len(items) > 0 || strings.Count(strings.Join(s.pods(""), " "), "700Mi") != len(before) {
		t.Errorf("once it is corrected: %+v, %q", items, s.pods(""))
	}
}

// runUntilCause returns the first wait of why, once that has a cause.
func (s *scenario) runUntilCause(cause wait.Cause) (w explain.Wait) {
	met := s.runUntil(time.Minute, func() bool {
		answer, err := explain.Why(s.engine.Views, explain.Subject{}, explain.Clock{Now: s.world.Now()})
		s.must(err)
		if len(answer.Items) > 0 && len(answer.Items[0].Waits) > 0 {
			w = answer.Items[0].Waits[0]
		}
		return cause.Is(w.Wait)
	})
	if !met {
		s.t.Fatalf("why never gave %v; its last wait was %s: %s", cause, w.Cause, w.Detail)
	}
	return w
}

func TestTheWaitsThatFollowAnEvictionTellOfIt(t *testing.T) {
	evict := func(s *scenario) { s.world.Evict(s.ref("Pod/c-db-2")) }
	keepEvicting := func(s *scenario) { s.world.SetFault(model.Fault{Kind: model.EndsFailed, Name: "c-db-2"}) }
	for name, c := range map[string]struct {
		mode  record.Mode
		given string
		stage func(*scenario)
		cause wait.Cause
	}{
		"KubeBlocks leaves the pod":     {record.ModeObserve, "", evict, wait.PodEnded},
		"the new pod starts":            {record.ModeStandalone, "", evict, wait.NotReady},
		"the new pod has no role":       {record.ModeStandalone, "", evict, wait.NoRole},
		"the new pod has to stay Ready": {record.ModeStandalone, "definition: {minReadySeconds: 10}", evict, wait.MinReadySeconds},
		"the new pod ends too":          {record.ModeStandalone, "", keepEvicting, wait.RepairBackOff},
	} {
		t.Run(name, func(t *testing.T) {
			s := &scenario{t: t, mode: c.mode}
			s.begin(&datadriven.TestData{Input: c.given})
			c.stage(s)
			if w := s.runUntilCause(c.cause); !strings.Contains(w.Detail, "The node was low") || !strings.Contains(w.Next, "more of what ran out") {
				t.Errorf("why gives %s; %s", w.Detail, w.Next)
			}
		})
	}
}

func TestAnEvictionIsNotPutBesideALaterPod(t *testing.T) {
	s := &scenario{t: t, mode: record.ModeStandalone}
	s.begin(&datadriven.TestData{})
	s.world.Evict(s.ref("Pod/c-db-2"))
	s.runUntil(time.Minute, func() bool { return false })
	s.must(s.world.Delete("kubectl", s.ref("Pod/c-db-2")))
	if w := s.runUntilCause(wait.NoRole); strings.Contains(strings.ToLower(w.Detail+w.Next), "evicted") {
		t.Errorf("why gives %s; %s", w.Detail, w.Next)
	}
}

func TestATimelineShowsEvictionsThatWhyNoLongerDoes(t *testing.T) {
	s := &scenario{t: t, mode: record.ModeStandalone}
	s.begin(&datadriven.TestData{})
	for range 2 {
		s.world.Evict(s.ref("Pod/c-db-2"))
		s.runUntil(time.Minute, func() bool { return false })
	}
	subject := explain.Subject{Namespace: model.Namespace, Cluster: "c"}
	timeline, err := explain.Tell(s.engine.Views, subject, explain.Window{Limit: 1000}, explain.Clock{Now: s.world.Now()})
	s.must(err)
	told := 0
	for _, entry := range timeline.Entries {
		if entry.Kind == explain.EntryWarning && strings.Contains(entry.Text, "Evicted") {
			told += 1 + entry.Repeats
		}
	}
	if told != 2 {
		t.Errorf("it tells of %d evictions: %+v", told, timeline.Entries)
	}
}
