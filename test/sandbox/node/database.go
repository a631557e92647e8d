package node

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

const (
	clusterLabel    = "app.kubernetes.io/instance"
	componentLabel  = "apps.kubeblocks.io/component-name"
	definitionLabel = "app.kubernetes.io/component"
	roleLabel       = "kubeblocks.io/role"
)

type databaseKey struct{ namespace, cluster, component string }

// A database is the model of one component. It has at most one leader, which
// stays until it is switched over or stops serving. There is no quorum.
type database struct {
	key    databaseKey
	pods   map[string]*member
	leader *member
	led    bool // has had a leader
	// joined is the database's own member list. A pod is on it from when it
	// first serves or memberJoin names it, until memberLeave names it.
	joined map[string]bool
}

// A member is one pod, from its creation until it is gone.
type member struct {
	pod        *corev1.Pod // as last seen
	db         *database
	definition *definition // nil until the kubelet has looked it up
	ready      bool        // Ready, and not being deleted
	served     bool        // was ready once
	deleted    bool
	noRole     bool
	loaded     bool // was filled from another's dump

	machine   string
	demand    demand
	startAt   time.Time
	ip        string
	sidecar   *http.Server
	number    uint64 // of the last report
	report    probeReport
	reportDue time.Time
	reportGap time.Duration
}

// Leader names the pod that leads a component, or nothing.
func (n *Node) Leader(namespace, cluster, component string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if db := n.databases[databaseKey{namespace, cluster, component}]; db != nil && db.leader != nil {
		return db.leader.pod.Name
	}
	return ""
}

// Elect has a pod take the lead of its component, as after an election. It does nothing if the pod cannot lead.
func (n *Node) Elect(namespace, cluster, component, pod string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if db := n.databases[databaseKey{namespace, cluster, component}]; db != nil {
		if m := db.pods[pod]; m != nil && m != db.leader && m.canLead() {
			n.promote(db, m)
		}
	}
}

// Members returns the database's own member list. A pod that was removed
// without memberLeave is still on it.
func (n *Node) Members(namespace, cluster, component string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if db := n.databases[databaseKey{namespace, cluster, component}]; db != nil {
		return slices.SortedFunc(maps.Keys(db.joined), byOrdinal)
	}
	return nil
}

// podChanged moves the model. It runs on the watch, not on a worker, so that the
// journal has the API server's order.
func (n *Node) podChanged(pod *corev1.Pod, gone bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	m := n.members[pod.UID]
	if m == nil {
		m = n.admit(pod)
	}
	before := m.pod
	m.pod = pod
	n.recordEdits(m, before)

	deleted := gone || pod.DeletionTimestamp != nil
	ready, wasReady := !deleted && conditionTrue(pod, corev1.PodReady), m.ready
	m.ready = ready
	switch {
	case deleted && !m.deleted:
		m.deleted = true
		n.record(m, Entry{Kind: PodDeleted})
	case ready && !wasReady:
		if !m.served {
			m.served, m.db.joined[pod.Name] = true, true
		}
		n.record(m, Entry{Kind: PodReady})
	case wasReady && !ready:
		n.record(m, Entry{Kind: PodNotReady})
	}
	n.elect(m.db)
	if gone {
		n.forget(m)
	}
	n.queue.Add(m.task())
}

func (n *Node) admit(pod *corev1.Pod) *member {
	key := databaseKey{pod.Namespace, pod.Labels[clusterLabel], pod.Labels[componentLabel]}
	db := n.databases[key]
	if db == nil {
		db = &database{key: key, pods: map[string]*member{}, joined: map[string]bool{}}
		n.databases[key] = db
	}
	m := &member{pod: pod, db: db}
	n.members[pod.UID], db.pods[pod.Name] = m, m
	n.record(m, Entry{Kind: PodCreated})
	return m
}

func (n *Node) recordEdits(m *member, before *corev1.Pod) {
	if !slices.EqualFunc(before.Spec.Containers, m.pod.Spec.Containers, func(a, b corev1.Container) bool {
		return equality.Semantic.DeepEqual(a.Resources, b.Resources)
	}) {
		n.record(m, Entry{Kind: PodResized})
	}
	if !slices.EqualFunc(before.Spec.Containers, m.pod.Spec.Containers, func(a, b corev1.Container) bool { return a.Image == b.Image }) {
		n.record(m, Entry{Kind: ImageChanged})
	}
}

func (n *Node) forget(m *member) {
	n.record(m, Entry{Kind: PodGone})
	delete(n.members, m.pod.UID)
	delete(m.db.pods, m.pod.Name)
	delete(n.unscheduled, m.task())
	m.closeSidecar()
	n.addresses.release(m.ip)
	n.reserve(m, "", demand{})
	for _, claim := range claimsOf(m.pod) {
		n.queue.Add(task{claimTask, m.pod.Namespace, claim})
	}
}

// elect fails over if the leader cannot lead.
func (n *Node) elect(db *database) {
	if db.leader != nil && db.leader.canLead() {
		return
	}
	next := db.successor()
	if n.opts.FirstLeads && !db.led && next != nil && !strings.HasSuffix(next.pod.Name, "-0") {
		return
	}
	n.promote(db, next)
}

func (n *Node) promote(db *database, m *member) {
	if db.leader != nil {
		n.queue.Add(db.leader.task())
	}
	if db.leader = m; m != nil {
		db.led = true
		n.record(m, Entry{Kind: LeaderElected})
		n.queue.Add(m.task())
	}
}

// successor is the first member by ordinal that could take over, or nil.
func (db *database) successor() *member {
	for _, name := range slices.SortedFunc(maps.Keys(db.pods), byOrdinal) {
		if m := db.pods[name]; m != db.leader && m.canLead() {
			return m
		}
	}
	return nil
}

func (db *database) readyCount() int {
	count := 0
	for _, m := range db.pods {
		if m.ready {
			count++
		}
	}
	return count
}

func (m *member) hasRole() bool {
	return m.served && !m.noRole && m.definition != nil && len(m.definition.Roles) > 0
}

func (m *member) canLead() bool { return m.ready && m.hasRole() && m.db.joined[m.pod.Name] }

func (m *member) role() string {
	switch {
	case !m.hasRole():
		return ""
	case m.db.leader == m:
		return m.definition.leaderRole()
	default:
		return m.definition.followerRole()
	}
}

func (m *member) task() task { return task{podTask, m.pod.Namespace, m.pod.Name} }

// byOrdinal puts db-2 before db-10.
func byOrdinal(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }
