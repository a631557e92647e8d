package manager

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// component is a Component: a component of a Cluster, or one shard.
type component struct {
	cluster        record.Ref
	name, sharding string
	shardTemplate  string
	spec           *appsv1.ClusterComponentSpec
	deleting       bool
	// clusterGeneration is that of the Cluster's spec that it was made from.
	generation, clusterGeneration int64

	observed int64
	phase    appsv1.ComponentPhase

	// set is nil until the first pass.
	set *instanceSet
	// unjoined lists the pods of a scale-out for which memberJoin has yet to succeed.
	unjoined []string
}

func (c *component) entryName() string { return cmp.Or(c.sharding, c.name) }

func (c *component) workload() string { return apis.WorkloadName(c.cluster.Name, c.name) }

func (c *component) ref(kind record.Kind) record.Ref { return sibling(c.cluster, kind, c.workload()) }

func (c *component) labels() map[string]string {
	labels := clusterLabels(c.cluster)
	if labels[apis.LabelComponent] = c.name; c.sharding != "" {
		labels[apis.LabelSharding] = c.sharding
	}
	if c.shardTemplate != "" {
		labels[apis.LabelShardTemplate] = c.shardTemplate
	}
	return labels
}

func (m *Manager) component(cluster record.Ref, name string) *component {
	if i := slices.IndexFunc(m.components, func(c *component) bool { return c.cluster == cluster && c.name == name }); i >= 0 {
		return m.components[i]
	}
	return nil
}

func (m *Manager) addComponent(cluster *record.Object, name string, e entry) *component {
	c := &component{cluster: cluster.Ref, name: name}
	if e.sharding != nil {
		c.sharding = e.name
	}
	m.components = append(m.components, c)
	slices.SortStableFunc(m.components, func(a, b *component) int { return cmp.Compare(a.name, b.name) })
	return c
}

func (m *Manager) deleteComponent(c *component) {
	if !c.deleting {
		c.deleting, c.generation = true, c.generation+1
		m.publishComponent(c)
	}
}

func (m *Manager) publishComponent(c *component) {
	m.publish(c, record.KindComponent, c.generation, record.Workload{
		ObservedGeneration: c.observed, ParentGeneration: c.clusterGeneration, Replicas: c.spec.Replicas, Phase: string(c.phase),
	})
}

func (m *Manager) objectsOf(c *component, kind record.Kind) []*record.Object {
	return m.owned(c.cluster, kind, apis.LabelComponent, c.name)
}

func (m *Manager) pod(c *component, name string) *record.Object {
	return m.world.Get(sibling(c.cluster, record.KindPod, name))
}

// podNames is what the ops controller expects. Even that of KubeBlocks 1.1 knows only the names of 1.0.
func podNames(workload string, spec *appsv1.ClusterComponentSpec) ([]string, error) {
	return namesOf(apis.Instances(workload, spec.Replicas, spec.Instances, spec.OfflineInstances))
}

func namesOf(instances []apis.Instance, err error) (names []string, _ error) {
	for _, instance := range instances {
		names = append(names, instance.Name)
	}
	return names, err
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func (m *Manager) reconcileComponent(c *component) error {
	if c.deleting {
		return m.tearDown(c)
	}
	resolved, err := m.resolve(c.spec)
	if err != nil {
		return err
	}
	if err := m.applyComponentServices(c, resolved); err != nil {
		return err
	}
	// The status is of the InstanceSet as this pass finds it, and is written only if the pass gets through.
	phase, observed := c.phase, c.observed
	if c.set != nil {
		phase, observed = m.componentPhase(c), c.set.componentGeneration
	}
	if err := m.applySet(c, setSpec{Component: c.spec, Release: resolved}); err != nil {
		return err
	}
	c.phase, c.observed = phase, observed
	m.publishComponent(c)
	return nil
}

func (m *Manager) applyComponentServices(c *component, resolved release) error {
	for _, s := range resolved.spec.Services {
		if s.DisableAutoProvision || s.PodService {
			continue
		}
		ref := sibling(c.cluster, record.KindService, serviceName(c.workload(), s.ServiceName))
		if err := m.applyService(ref, c.labels(), s.Service, c.labels()); err != nil {
			return err
		}
	}
	return nil
}

// applySet hands a spec to the InstanceSet. A stop or a start changes nothing else, and any other change waits for the start.
func (m *Manager) applySet(c *component, next setSpec) error {
	switch {
	case c.set == nil:
		c.set, next.Stopped = &instanceSet{}, c.spec.Stop
	case c.spec.Stop || c.set.Stopped:
		next = c.set.setSpec
		next.Stopped = c.spec.Stop
	default:
		if err := m.changeMembers(c); err != nil {
			return err
		}
	}
	if c.set.componentGeneration = c.generation; !same(c.set.setSpec, next) {
		c.set.setSpec, c.set.generation = next, c.set.generation+1
	}
	m.publishSet(c)
	return nil
}

// changeMembers has the members leave that the spec no longer yields, and those of an earlier scale-out join.
func (m *Manager) changeMembers(c *component) error {
	has, _ := namesOf(apis.InstancesOf(c.workload(), c.set.Component, c.set.assigned)) // One that yields none can still be corrected.
	wanted, err := namesOf(apis.InstancesOf(c.workload(), c.spec, c.set.assigned))
	if err != nil {
		return err
	}
	leaving, coming := without(has, wanted), without(wanted, has)
	if len(leaving)+len(coming) == 0 {
		return m.join(c)
	}
	if len(wanted) == 0 && len(c.spec.VolumeClaimTemplates) > 0 && retention(c.spec).WhenScaled != appsv1.RetentionRetain {
		return errors.New("scaling in to 0 needs the claims to be retained")
	}
	actions := c.set.Release.actions()
	for _, name := range without(leaving, c.unjoined) {
		m.switchOver(c, name)
		if actions.MemberLeave != nil && m.call(c, actions.MemberLeave, record.Action{Name: "memberLeave", Subject: name}) != nil {
			err = errRequeue
		}
	}
	if err != nil {
		return err
	}
	if c.unjoined = without(c.unjoined, leaving); actions.MemberJoin != nil {
		c.unjoined = append(c.unjoined, coming...)
	}
	return nil
}

func (m *Manager) join(c *component) error {
	action := c.set.Release.actions().MemberJoin
	c.unjoined = slices.DeleteFunc(c.unjoined, func(name string) bool {
		joined := action == nil || m.call(c, action, record.Action{Name: "memberJoin", Subject: name}) == nil
		if joined {
			m.requeue()
		}
		return joined
	})
	if len(c.unjoined) > 0 {
		return errRequeue
	}
	return nil
}

// switchOver is called for any pod that is about to go, whatever its role, and its error is ignored.
func (m *Manager) switchOver(c *component, pod string) {
	if action := c.set.Release.actions().Switchover; action != nil {
		_ = m.call(c, action, record.Action{Name: "switchover", Subject: pod})
	}
}

// call runs an action on its subject or, if the definition lets another pod run it, on the first that can.
func (m *Manager) call(c *component, def *appsv1.Action, action record.Action) error {
	host := m.pod(c, action.Subject)
	if host == nil {
		return fmt.Errorf("pod %s does not exist", action.Subject)
	}
	if def.TargetPodSelector != "" {
		pods := m.objectsOf(c, record.KindPod)
		if i := slices.IndexFunc(pods, func(pod *record.Object) bool { return pod.Pod.Ready }); i >= 0 {
			host = pods[i]
		}
	}
	_, err := m.world.Send(model.ManagerWriter, record.Step{Verb: record.VerbAction, Target: host.Ref, UID: host.UID, Action: &action})
	return err
}

func retention(spec *appsv1.ClusterComponentSpec) appsv1.PersistentVolumeClaimRetentionPolicy {
	if spec.PersistentVolumeClaimRetentionPolicy == nil {
		return appsv1.PersistentVolumeClaimRetentionPolicy{}
	}
	return *spec.PersistentVolumeClaimRetentionPolicy
}

func (m *Manager) componentPhase(c *component) appsv1.ComponentPhase {
	growing := slices.ContainsFunc(m.objectsOf(c, record.KindClaim), func(claim *record.Object) bool {
		return claim.Claim.Phase == corev1.ClaimBound && claim.Claim.Capacity.Cmp(claim.Claim.Request) < 0
	})
	current := c.set.componentGeneration == c.generation && c.set.observed == c.set.generation
	switch {
	case c.spec.Stop && c.set.pods > 0:
		return appsv1.ComponentStopping
	case c.spec.Stop:
		return appsv1.ComponentStopped
	case current && c.set.ready && len(c.unjoined) == 0 && !growing:
		return appsv1.ComponentRunning
	case c.set.failed:
		return appsv1.ComponentFailed
	case c.phase == "" || c.phase == appsv1.ComponentCreating:
		return appsv1.ComponentCreating
	case c.phase == appsv1.ComponentStopping || c.phase == appsv1.ComponentStopped || c.phase == appsv1.ComponentStarting:
		return appsv1.ComponentStarting
	}
	return appsv1.ComponentUpdating
}

// tearDown deletes all that a Component has, and then the Component. No member is asked to leave.
func (m *Manager) tearDown(c *component) error {
	c.phase = appsv1.ComponentDeleting
	m.publishComponent(c)
	owned := slices.Concat(m.objectsOf(c, record.KindPod), m.objectsOf(c, record.KindService))
	if retention(c.spec).WhenDeleted != appsv1.RetentionRetain {
		owned = append(owned, m.objectsOf(c, record.KindClaim)...)
	}
	if len(owned) > 0 {
		return m.delete(owned...)
	}
	for _, kind := range []record.Kind{record.KindInstanceSet, record.KindComponent} {
		if m.world.Get(c.ref(kind)) != nil {
			m.world.Set(record.Object{Ref: c.ref(kind), Gone: true})
		}
	}
	m.components = slices.DeleteFunc(m.components, func(other *component) bool { return other == c })
	return nil
}
