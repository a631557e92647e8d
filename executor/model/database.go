package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// database is one component or shard. It has at most one leader, which stays
// until it hands over or stops serving. There is no quorum.
type database struct {
	cluster   record.Key
	component string
	// pods is in order of name.
	pods   []*object
	leader *object
	// joined is the database's own list of members.
	joined map[string]bool
}

// member is what the node and the database know of one pod.
type member struct {
	db     *database
	claims []string
	// roles are its definition's, highest first, and joins says that it has a memberJoin action.
	roles []string
	joins bool

	condition condition
	started   time.Time
	// role is its true role. reported is what its sidecar last said, and reportDue when it will say otherwise.
	role, reported string
	reportDue      time.Time
	// signer is the key of its last report.
	signer string
}

func (w *World) database(cluster record.Key, component string) *database {
	for _, db := range w.databases {
		if db.cluster == cluster && db.component == component {
			return db
		}
	}
	return nil
}

// enrol gives a new pod to its database.
func (w *World) enrol(o *object, pod *corev1.Pod) {
	component := o.Labels[apis.LabelComponent]
	db := w.database(o.Key(), component)
	if db == nil {
		db = &database{cluster: o.Key(), component: component, joined: map[string]bool{}}
		w.databases = append(w.databases, db)
	}
	m := &member{db: db}
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			m.claims = append(m.claims, source.ClaimName)
		}
	}
	if def := w.definitionOf(o.Object); def != nil {
		m.roles = layout.RolesOf(def)
		m.joins = def.Spec.LifecycleActions != nil && def.Spec.LifecycleActions.MemberJoin != nil
	}
	for _, variable := range pod.Spec.Containers[0].Env {
		if _, listed := o.Pod.Env[variable.Name]; listed && w.Converter == nil {
			o.Pod.Env[variable.Name] = variable.Value
		}
	}
	if len(db.pods) == 0 {
		w.found(db, o)
	}
	if !m.joins {
		db.joined[o.Name] = true
	}
	o.member, db.pods = m, append(slices.Clone(db.pods), o)
	slices.SortFunc(db.pods, func(a, b *object) int { return byOrdinal(a.Name, b.Name) })
}

func (w *World) definitionOf(pod *record.Object) *appsv1.ComponentDefinition {
	return record.As[appsv1.ComponentDefinition](w.Get(clusterScoped(record.KindComponentDefinition, pod.Labels[apis.LabelDefinition])))
}

// found starts a database that has no pod, with every pod of the spec as a member.
func (w *World) found(db *database, first *object) {
	cluster := record.As[appsv1.Cluster](w.Get(sibling(first, record.KindCluster, db.cluster.Name)))
	if cluster == nil {
		return
	}
	for _, c := range layout.ComponentsOf(cluster) {
		if c.Name == cmp.Or(first.Labels[apis.LabelSharding], db.component) {
			workload := apis.WorkloadName(cluster.Name, db.component)
			// Claims that are there already show which ordinals and which shard template the members have.
			spec, assigned, shardTemplate := c.Spec, apis.Assignment{}, first.Labels[apis.LabelShardTemplate]
			for _, claim := range w.List(record.KindClaim) {
				if claim.Key() == db.cluster && claim.Labels[apis.LabelComponent] == db.component {
					assigned[layout.PodOfClaim(claim)] = claim.Labels[apis.LabelInstanceTemplate]
					shardTemplate = cmp.Or(shardTemplate, claim.Labels[apis.LabelShardTemplate])
				}
			}
			for _, shards := range c.ShardTemplates() {
				if shards.ShardTemplate.Name == shardTemplate {
					spec = shards.Spec
				}
			}
			instances, _ := apis.InstancesOf(workload, spec, assigned)
			for _, instance := range instances {
				db.joined[instance.Name] = true
			}
		}
	}
}

func byOrdinal(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

func (w *World) hasRole(pod *object) bool {
	m := pod.member
	wasUp := pod.Pod.Ready || m.role != ""
	return len(m.roles) > 0 && m.db.joined[pod.Name] && wasUp && w.can(TaskRole, pod)
}

func (w *World) canLead(pod *object) bool {
	return pod.Pod.Ready && !pod.Terminating() && w.hasRole(pod) && w.can(TaskLead, pod)
}

func (w *World) successor(db *database) *object {
	for _, pod := range db.pods {
		if pod != db.leader && w.canLead(pod) {
			return pod
		}
	}
	return nil
}

func (w *World) promote(db *database, pod *object) {
	if db.leader = pod; pod == nil {
		return
	}
	if pod.member.role = pod.member.roles[0]; w.Elected != nil {
		w.Elected(pod.Object)
	}
}

func (w *World) losesLead(leader *object) bool {
	return !w.canLead(leader) && w.can(TaskFailOver, leader)
}

// probeFailed is no role's name.
const probeFailed = "(failed)"

// runDatabase fails over, and plays the sidecars, which report a role only when it changes.
func (w *World) runDatabase(db *database) {
	if db.leader == nil || w.losesLead(db.leader) {
		w.promote(db, w.successor(db))
	}
	for _, pod := range db.pods {
		m := pod.member
		switch {
		case !w.hasRole(pod):
			m.role = ""
		case pod != db.leader && !w.can(TaskVote, pod):
			m.role = m.roles[len(m.roles)-1]
		case pod != db.leader && w.can(TaskFollow, pod):
			m.role = m.roles[min(1, len(m.roles)-1)]
		// It may have lost its role for a while, when no other could take over.
		default:
			m.role = m.roles[0]
		}
		// A probe of a database that is down fails, which leaves the label as it was. The next that works is news.
		answers := w.can(TaskProbe, pod)
		if !answers && m.reported != "" {
			m.reported = probeFailed
		}
		signer := w.signer(pod)
		// A report that a lost key signed does not count, so it is repeated until the label agrees.
		counted := signer == m.signer || m.role == layout.Role(pod.Object)
		told := m.role == m.reported && counted
		lacksKey := pod.Pod.AgentKeyed && signer == ""
		if told || lacksKey || pod.Terminating() || !answers || pod.Pod.Phase != corev1.PodRunning {
			m.reportDue = time.Time{}
		} else if w.Elapsed(&m.reportDue, ProbeDelay) {
			// No two reports have the same time, as with real clocks.
			w.now = w.now.Add(time.Microsecond)
			m.reported, m.signer, m.reportDue = m.role, signer, time.Time{}
			w.ReportRole(pod.Ref, m.role, w.now)
		}
	}
}

// signer returns the public key of a pod that has one.
func (w *World) signer(pod *object) string {
	if !pod.Pod.AgentKeyed {
		return ""
	}
	if secret := w.Get(sibling(pod, record.KindSecret, apis.AgentKeyName(pod.Name))); secret != nil {
		return secret.PublicKey
	}
	return ""
}

// ReportRole leaves a sidecar's report, true or not, dated as given. One dated in the
// past was made then and arrives late. One dated ahead is from a node whose clock is wrong.
func (w *World) ReportRole(pod record.Ref, role string, at time.Time) {
	if o := w.objects[pod]; o != nil {
		e := record.Event{Reason: apis.ReasonRoleProbe, Role: &role, Last: at.Truncate(time.Microsecond), Signer: w.signer(o)}
		if e.Signer != "" {
			e.Number = uint64(Sooner(at, w.now).UnixMicro()) //nolint:gosec // It is after 1970.
		}
		w.Emit(o.Object, e)
	}
}

// call plays a sidecar that is asked to run an action.
func (w *World) call(step record.Step) error {
	host := w.objects[step.Target]
	if host == nil || host.UID != step.UID || host.Pod.Phase != corev1.PodRunning {
		return fmt.Errorf("dial the sidecar: %w", ErrUnreachable)
	}
	action, db := step.Action, host.member.db
	hasKey := action.TokenSecret == apis.AgentKeyName(host.Name) && w.signer(host) != ""
	if host.Pod.AgentKeyed && !hasKey {
		return errors.New("the caller lacks the pod's key")
	}
	switch {
	case action.Name == layout.ActionMemberJoin:
		db.joined[action.Subject] = true
	case action.Name == layout.ActionMemberLeave:
		delete(db.joined, action.Subject)
	case action.Name == layout.ActionSwitchover && db.leader != nil && db.leader.Name == action.Subject:
		heir := w.successor(db)
		if action.Candidate != "" {
			heir = w.objects[sibling(host, record.KindPod, action.Candidate)]
		}
		if heir == nil || !w.canLead(heir) {
			return errors.New("exit status 1: no healthy member can take over")
		}
		w.promote(db, heir)
	}
	return nil
}

// Leader names the pod that truly leads a component or shard, or nothing.
func (w *World) Leader(cluster record.Key, component string) string {
	if db := w.database(cluster, component); db != nil && db.leader != nil {
		return db.leader.Name
	}
	return ""
}

// Members returns the database's own list. A pod that was removed without memberLeave is still on it.
func (w *World) Members(cluster record.Key, component string) []string {
	if db := w.database(cluster, component); db != nil {
		return slices.SortedFunc(maps.Keys(db.joined), byOrdinal)
	}
	return nil
}

// Serving reports whether a pod is Ready and, if its database has roles, truly has one.
func (w *World) Serving(pod record.Ref) bool {
	o := w.objects[pod]
	if o == nil || o.member == nil {
		return false
	}
	lacksRole := len(o.member.roles) > 0 && o.member.role == ""
	return o.Pod.Ready && !o.Terminating() && !lacksRole
}

// FailOver moves leadership to a pod unasked, if that pod can lead.
func (w *World) FailOver(to record.Ref) {
	if pod := w.objects[to]; pod != nil && pod.member != nil && w.canLead(pod) {
		w.promote(pod.member.db, pod)
		w.Settle()
	}
}
