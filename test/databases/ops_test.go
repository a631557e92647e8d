package databases

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/dbtest"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// everyOp runs each op under a writing client. Submit starts an op, and returns its name.
func everyOp(s *site, submit func(verb string, db harness.Database, flags ...string) string) {
	ops := dbtest.Ops{Site: s.Site, Writer: s.Create(3), Submit: submit}
	ops.Roll("vscale", "--cpu", "200m", "--memory", "1Gi")
	s.Must(sandbox.CheckResources(s.Pods(s.Database), "200m", "1Gi"))
	ops.Roll("restart")
	ops.Promote(3, s.Follower())
	ops.Run(4, "scale-out", "--replicas", "1")
	// The newcomer leads, so that the scale-in has to hand over first.
	ops.Promote(4, s.Pod(3))
	ops.Run(3, "scale-in", "--replicas", "1")
	ops.OfflineAndOnline()
	ops.StopAndStart(3)
	ops.ReadBack(3)
}

func TestEveryOp(t *testing.T) {
	each(t, func(s *site) { everyOp(s, s.Submit) })
}

// The third member sees no switchover itself, and must follow the first heir before it can be the second.
func TestSwitchoversInARow(t *testing.T) {
	each(t, func(s *site) {
		w := s.Create(3)
		for _, heir := range []int{1, 2, 0} {
			start := time.Now()
			s.AwaitOp(s.Submit("promote", s.Database, "--candidate", s.Pod(heir)), opsv1alpha1.OpsSucceed)
			s.T.Logf("the switchover to %s took %s", s.Pod(heir), time.Since(start).Round(time.Second/10))
		}
		if s.Check(w, 3); s.Leader() != s.Pod(0) {
			s.T.Errorf("%s leads", s.Leader())
		}
	}, "mysql")
}

func TestEveryOpWithTheEngineKilled(t *testing.T) {
	each(t, func(s *site) { everyOp(s, s.submitAndKill) }, "etcd")
}

// submitAndKill kills the engine at an op's first change to a pod, and again whenever
// another pod is labelled leader. Until the first kill, the op is kept from finishing.
func (s *site) submitAndKill(verb string, db harness.Database, flags ...string) string {
	release := s.node.Hold()
	defer release()
	signalCandidate := func(signal syscall.Signal) {
		if verb == "promote" {
			s.Must(s.node.Signal(flags[1], apis.AgentContainer, signal))
		}
	}
	signalCandidate(syscall.SIGSTOP)
	kills := 0
	pods := func() (text string) {
		for _, pod := range s.Pods(db) {
			if role := pod.Labels[apis.LabelRole]; kills == 0 {
				text += fmt.Sprintln(pod.UID, pod.DeletionTimestamp, role)
			} else if role == s.LeaderRole {
				text += pod.Name
			}
		}
		return text
	}
	seen := pods()
	op := s.Submit(verb, db, flags...)
	for ended := false; !ended; {
		s.Eventually(op+" to go on", func() error {
			if ended = s.Op(op).Status.Phase.Final(); !ended && pods() == seen {
				return errors.New("no pod has changed")
			}
			return nil
		})
		if !ended {
			s.KillEngine()
			release()
			signalCandidate(syscall.SIGCONT)
			kills++
			seen = pods()
			s.StartEngineIn("standalone")
		}
	}
	if s.T.Logf("%-12s engine kills: %d", op, kills); kills == 0 {
		s.T.Errorf("%s ended before the engine was killed", op)
	}
	return op
}

// TestWriteGaps measures, and asserts only that no write is lost.
func TestWriteGaps(t *testing.T) {
	asked := os.Getenv("OPSLOG_GAP_ROLLS")
	if asked == "" {
		t.Skip("run by make write-gaps")
	}
	rolls, err := strconv.Atoi(asked)
	if err != nil || rolls < 1 {
		t.Fatalf("OPSLOG_GAP_ROLLS=%s is not a count", asked)
	}
	each(t, func(s *site) {
		w, cpu := s.Create(3), 100
		measure := func(how string) {
			var gaps []time.Duration
			for range rolls {
				cpu += 100
				start := time.Now()
				s.AwaitOp(s.Submit("vscale", s.Database, "--cpu", fmt.Sprint(cpu, "m")), opsv1alpha1.OpsSucceed)
				s.Check(w, 3)
				_, gap := w.Since(start)
				gaps = append(gaps, gap)
			}
			load, _ := os.ReadFile("/proc/loadavg") // It is only shown.
			s.T.Logf("longest gap of each roll, %s the switchover: %v (load %.14s)", how, gaps, load)
		}
		measure("with")
		// The sidecar changes with its actions, so this rolls the pods once.
		before, definition := s.PodUIDs(s.Database), s.Pods(s.Database)[0].Labels[apis.LabelDefinition]
		s.Kubectl("patch", "componentdefinition", definition, "--type", "json", "-p", `[{"op": "remove", "path": "/spec/lifecycleActions/switchover"}]`)
		s.Eventually("every pod to be replaced", func() error { return s.Replaced(before) })
		s.Check(w, 3)
		measure("without")
	})
}
