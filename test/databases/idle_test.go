package databases

import (
	"fmt"
	"testing"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/process"
)

const idleWindow = 20 * time.Second

// mostTasks is how many processes and threads an idle member may start in a minute. A slow machine starts fewer.
var mostTasks = map[string]struct{ database, sidecar int }{
	"etcd":    {60, 400},
	"mongodb": {200, 60},
	"mysql":   {150, 300},
}

// TestIdleCost checks counts, and only prints CPU and memory.
func TestIdleCost(t *testing.T) {
	each(t, func(s *site) {
		// No client writes.
		var edits []string
		if s.Database == harness.MySQL {
			edits = []string{"replicas: 1", "replicas: 3"}
		}
		s.Env.Create(s.Database, edits...)
		pods := s.Pods(s.Database)
		most := map[string]int{s.Component: mostTasks[s.Component].database, apis.AgentContainer: mostTasks[s.Component].sidecar}
		read := func() (all []process.Usage) {
			for _, pod := range pods {
				for _, c := range pod.Spec.Containers {
					usage, err := s.node.Usage(s.T.Context(), pod.Name, c.Name)
					s.Must(err)
					all = append(all, usage)
				}
			}
			return all
		}
		// This is the span that is measured, and the pause before it lets the members finish starting.
		time.Sleep(idleWindow / 4)
		start, before := time.Now(), read()
		time.Sleep(idleWindow)
		after := read()
		minutes := time.Since(start).Minutes()

		for _, pod := range pods {
			for _, c := range pod.Spec.Containers {
				was, now := before[0], after[0]
				before, after = before[1:], after[1:]
				tasks := int(float64(now.Tasks-was.Tasks-1) / minutes)
				name := fmt.Sprintf("%s (%s) %s", pod.Name, pod.Labels[apis.LabelRole], c.Name)
				s.T.Logf("%-42s %4.0fm CPU, %4d tasks a minute, %3d MiB; %s of CPU to start",
					name, 1000*(now.CPU-was.CPU).Minutes()/minutes, tasks, now.Memory>>20, was.CPU)
				if tasks > most[c.Name] {
					s.T.Errorf("%s starts %d processes and threads a minute, and may start %d", name, tasks, most[c.Name])
				}
			}
		}
	})
}
