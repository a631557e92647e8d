package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// An EntryKind is something that can happen to a pod.
type EntryKind string

// The kinds of journal entry.
const (
	PodCreated    EntryKind = "created"
	PodReady      EntryKind = "ready"
	PodNotReady   EntryKind = "not-ready"
	PodResized    EntryKind = "resized"       // its spec's resources changed in place
	ImageChanged  EntryKind = "image-changed" // its spec's image changed in place
	PodDeleted    EntryKind = "deleted"       // its deletion was asked for
	PodGone       EntryKind = "gone"
	ActionCalled  EntryKind = "action-called"
	ActionDone    EntryKind = "action-done" // answered, with or without Error
	LeaderElected EntryKind = "leader"
)

// An Entry is one thing that the node saw, from the database's side.
type Entry struct {
	Seq                           int // from 1
	Time                          time.Time
	Kind                          EntryKind
	Namespace, Cluster, Component string
	Pod                           string
	UID                           types.UID
	// Role is the pod's true role at that moment, whatever its label says.
	Role   string
	Leader bool
	// Ready counts the component's pods that are Ready and not being deleted, after the entry.
	Ready      int
	Action     string
	Parameters map[string]string
	Error      string
}

func (e Entry) String() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s %s %s/%s role=%q ready=%d %s %s",
		e.Seq, e.Time.Format("15:04:05.000"), e.Kind, e.Namespace, e.Pod, e.Role, e.Ready, e.Action, e.Error))
}

// A Journal is a list of entries, oldest first.
type Journal []Entry

// Journal returns what has happened so far. It trails the API server by a watch event.
func (n *Node) Journal() Journal {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clip(n.journal)
}

// Mark returns the number of the last entry, for Since.
func (n *Node) Mark() int { return len(n.Journal()) }

// Where keeps the entries that keep accepts.
func (j Journal) Where(keep func(Entry) bool) Journal {
	var kept Journal
	for _, e := range j {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// Since keeps the entries after a Mark.
func (j Journal) Since(mark int) Journal {
	return j.Where(func(e Entry) bool { return e.Seq > mark })
}

// Cluster keeps the entries of one Cluster.
func (j Journal) Cluster(namespace, name string) Journal {
	return j.Where(func(e Entry) bool { return e.Namespace == namespace && e.Cluster == name })
}

// Kind keeps the entries of these kinds.
func (j Journal) Kind(kinds ...EntryKind) Journal {
	return j.Where(func(e Entry) bool { return slices.Contains(kinds, e.Kind) })
}

// Calls keeps the calls of one lifecycle action, answered or not.
func (j Journal) Calls(action string) Journal {
	return j.Where(func(e Entry) bool { return e.Kind == ActionCalled && e.Action == action })
}

// Pods lists the pod of each entry.
func (j Journal) Pods() []string {
	var names []string
	for _, e := range j {
		names = append(names, e.Pod)
	}
	return names
}

// MinReady is the fewest Ready pods at any entry, or -1 if there is no entry.
func (j Journal) MinReady() int {
	if len(j) == 0 {
		return -1
	}
	return slices.MinFunc(j, func(a, b Entry) int { return a.Ready - b.Ready }).Ready
}

func (j Journal) String() string {
	var b strings.Builder
	for _, e := range j {
		fmt.Fprintln(&b, e)
	}
	return b.String()
}

// record completes an entry about m and appends it. The caller holds mu.
func (n *Node) record(m *member, e Entry) {
	e.Seq, e.Time = len(n.journal)+1, time.Now()
	e.Namespace, e.Cluster, e.Component = m.db.key.namespace, m.db.key.cluster, m.db.key.component
	e.Pod, e.UID = m.pod.Name, m.pod.UID
	e.Role, e.Leader, e.Ready = m.role(), m.db.leader == m, m.db.readyCount()
	n.journal = append(n.journal, e)
}
