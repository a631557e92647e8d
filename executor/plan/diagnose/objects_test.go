package diagnose

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

func TestWhatAPodThatHasRestartedWaitsFor(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	const second, month = time.Second, 30 * 24 * time.Hour
	for name, test := range map[string]struct {
		ready                  bool
		restarts               int32
		ran, exited, readiness time.Duration
		want                   string
	}{
		"a second restart after a long run":        {false, 2, month, 5 * second, 5 * second, "NotReady"},
		"a second restart after a short run":       {false, 2, 30 * second, 5 * second, 5 * second, "Crashes"},
		"Ready between two kills":                  {true, 2, 30 * second, 50 * second, 40 * second, "Flaps"},
		"Ready for much longer than its last run":  {true, 2, 30 * second, 80 * second, 70 * second, ""},
		"a restart that its readiness never shows": {true, 1, month, 5 * second, month, "MinReadySeconds"},
		"a time that is cut to the second":         {true, 1, month, month, 20 * second, "MinReadySeconds"},
		"a node whose clock is ahead":              {true, 1, month, month, -month, ""},
	} {
		c := record.Container{Name: "db", Restarts: test.restarts}
		c.LastRun = &record.Run{Started: now.Add(-test.exited - test.ran), Ended: now.Add(-test.exited), Reason: "OOMKilled", ExitCode: 137}
		if !test.ready {
			c.Crash, c.ExitCode = &record.Notice{Reason: c.LastRun.Reason, Since: c.LastRun.Ended}, c.LastRun.ExitCode
		}
		pod := &record.Object{Seen: now, Pod: &record.Pod{
			Phase: corev1.PodRunning, Node: "n", Ready: test.ready, ReadyChanged: now.Add(-test.readiness), Containers: []record.Container{c},
		}}
		if test.readiness < 0 {
			pod.Seen = now.Add(-time.Minute)
		}
		its := &layout.InstanceSet{Component: &layout.Component{}}
		its.Component.Def = &appsv1.ComponentDefinition{Spec: appsv1.ComponentDefinitionSpec{MinReadySeconds: 20}}
		got := ""
		for _, w := range Pod(draft.New(&view.View{}, now), its, pod) {
			got += w.Cause
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAnEvictedPodHasEndedAndIsInNoCrashLoop(t *testing.T) {
	c := record.Container{Name: "db", Restarts: 2, ExitCode: 137, Crash: &record.Notice{Reason: "ContainerStatusUnknown"}}
	c.LastRun = &record.Run{Reason: c.Crash.Reason, ExitCode: c.ExitCode}
	pod := &record.Object{Pod: &record.Pod{Phase: corev1.PodFailed, Node: "n", Containers: []record.Container{c}}}
	if w, _ := Failing(pod); w.Cause != "PodEnded" {
		t.Errorf("it waits for %s", w.Cause)
	}
}
