package explain

import (
	"slices"
	"time"
)

// Logs holds what is kept of the logs that bear on a Cluster, the latest first. None of it is in the permanent log.
type Logs struct {
	Items []Tail `json:"items"`
	// Note says why some or all are not shown.
	Note string `json:"note,omitempty"`
}

// Tail is the end of a failed container's log, or the last lines of KubeBlocks' manager about one object.
type Tail struct {
	// Source is TailContainer or TailManager.
	Source string `json:"source"`
	// Object is Kind/name: the pod that failed, or what the manager's lines are about.
	Object string `json:"object"`
	// For lists the objects of the waits that the manager's lines belong to, such as the pods that an InstanceSet lacks.
	For       []string `json:"for,omitempty"`
	Container string   `json:"container"`
	// Time is when the container ended, or that of the manager's last line.
	Time    time.Time `json:"time"`
	Expires time.Time `json:"expires"`
	Lines   []string  `json:"lines"`
}

// The sources of a Tail.
const (
	TailContainer = "container"
	TailManager   = "manager"
)

const (
	// ManagerLookBack outlasts the longest pause of a controller between two tries, which is 1,000 seconds.
	ManagerLookBack = 20 * time.Minute
	// containerLookBack allows for a wait that is dated by the back-off after a crash.
	containerLookBack = time.Minute
)

// Of returns the tails that belong to a wait: of each container the latest, unless that is from before the wait.
func (l Logs) Of(w Wait) (tails []Tail) {
	for _, tail := range l.Items {
		lookBack := containerLookBack
		if tail.Source == TailManager {
			lookBack = ManagerLookBack
		}
		about := tail.Object == w.Object || slices.Contains(tail.For, w.Object)
		superseded := slices.ContainsFunc(tails, func(later Tail) bool { return later.Object == tail.Object && later.Container == tail.Container })
		if about && !superseded && !tail.Time.Before(w.Since.Add(-lookBack)) {
			tails = append(tails, tail)
		}
	}
	return tails
}
