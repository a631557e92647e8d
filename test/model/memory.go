package model

import (
	"time"

	"github.com/opslog/opslog/events/record"
)

// What the fault OutOfMemory goes by.
const (
	NeededMemory = 256 << 20
	TimeToKill   = 4 * time.Second
)

// memoryState is where a container is in its round of OOM kills.
type memoryState struct {
	// dies is when its present run ends, and returns when the next begins.
	dies, returns time.Time
	lastRun       *record.Run
	kills         int
	// restarts counts those that its status has yet to show.
	restarts int32
}

// LacksMemory reports whether a pod runs, or is about to, with less than NeededMemory.
func LacksMemory(pod *record.Object) bool {
	main := pod.Pod.Containers[0]
	if main.RunningResources != nil {
		main.Resources = *main.RunningResources
	}
	limit := main.Resources.Limits.Memory().Value()
	return limit > 0 && limit < NeededMemory
}

// killedForMemory reports whether a pod's container is down between two runs.
func (w *World) killedForMemory(pod *record.Object) bool {
	s := &w.state(pod).memory
	if !s.returns.IsZero() {
		if !w.Elapsed(&s.returns, 0) {
			return true
		}
		s.dies, s.returns, s.restarts = time.Time{}, time.Time{}, s.restarts+1
	}
	if !LacksMemory(pod) || !w.has(OutOfMemory, pod) {
		s.dies = time.Time{}
		return false
	}
	if !w.Elapsed(&s.dies, TimeToKill) {
		return false
	}
	s.lastRun = &record.Run{Started: w.stamp().Add(-TimeToKill), Ended: w.stamp(), Reason: "OOMKilled", ExitCode: 137}
	// The kubelet restarts a container at once the first time, and then backs off.
	backOff := time.Second
	if s.kills > 0 {
		backOff = 5 * time.Second << min(s.kills, 6)
	}
	s.kills++
	return !w.Elapsed(&s.returns, backOff)
}

func (s *memoryState) show(c *record.Container, down bool) {
	if s.lastRun == nil {
		return
	}
	c.LastRun, c.Restarts, s.restarts = s.lastRun, c.Restarts+s.restarts, 0
	if down {
		showCrash(c)
	}
	if down && s.kills > 1 {
		c.Waiting = &record.Notice{Reason: crashLoopBackOff}
	}
}
