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

// Tail is the end of a container's log, or the last lines of KubeBlocks' manager about one object.
type Tail struct {
	// Source is TailContainer or TailManager.
	Source string `json:"source"`
	// Object is Kind/name: the pod that failed, or what the manager's lines are about.
	Object string `json:"object"`
	// For lists the objects of the waits that it belongs to, such as the pods that an InstanceSet lacks, or the Backup of a Job's pod.
	For       []string `json:"for,omitempty"`
	Container string   `json:"container"`
	// Running says that the container had not failed, but ran without becoming ready.
	Running bool `json:"running,omitempty"`
	// PodGone says that the pod has since been deleted, so that any pod of its name is another.
	PodGone bool `json:"podGone,omitempty"`
	// Time is when the container ended, when a running one was read, or that of the manager's last line.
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

// Take removes the tails that belong to a wait, so that none is shown twice. It returns the latest of each container.
func (l *Logs) Take(w Wait) (taken []Tail) {
	l.Items = slices.DeleteFunc(l.Items, func(tail Tail) bool {
		if !tail.belongsTo(w) {
			return false
		}
		replaces := func(later Tail) bool {
			return later.Object == tail.Object && later.Container == tail.Container && later.Running == tail.Running
		}
		if !slices.ContainsFunc(taken, replaces) {
			taken = append(taken, tail)
		}
		return true
	})
	return taken
}

func (t Tail) belongsTo(w Wait) bool {
	if slices.Contains(t.For, w.Object) {
		return !t.Time.Before(w.Since.Add(-ManagerLookBack))
	}
	from := w.Since
	// What an earlier pod met before the wait began may well have been mended.
	if !t.PodGone {
		from = from.Add(-containerLookBack)
	}
	return t.Object == w.Object && !t.Time.Before(from)
}
