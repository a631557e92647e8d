package manager

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// entry is an element of a Cluster's componentSpecs, or of its shardings.
type entry struct {
	name string
	*appsv1.ClusterComponentSpec
	sharding *appsv1.ClusterSharding
}

func entries(spec *appsv1.ClusterSpec) (all []entry) {
	for i, c := range spec.ComponentSpecs {
		all = append(all, entry{name: c.Name, ClusterComponentSpec: &spec.ComponentSpecs[i]})
	}
	for i, s := range spec.Shardings {
		all = append(all, entry{s.Name, &spec.Shardings[i].Template, &spec.Shardings[i]})
	}
	return all
}

// componentsOf returns the Components of a Cluster by name: those of one entry or, with no name, all.
func (m *Manager) componentsOf(cluster record.Ref, name string) []*component {
	return slices.DeleteFunc(slices.Clone(m.components), func(c *component) bool {
		ofAnother := name != "" && c.entryName() != name
		return c.cluster != cluster || ofAnother
	})
}

func (m *Manager) reconcileCluster(o *record.Object) error {
	cluster := read[appsv1.Cluster](m, o.Ref)
	if o.Terminating() && cluster.Spec.TerminationPolicy != appsv1.DoNotTerminate {
		return m.deleteCluster(o, cluster)
	}
	if err := m.addFinalizer(o, apis.FinalizerCluster); err != nil {
		return err
	}
	status := cluster.Status.DeepCopy()
	m.readPhases(o, cluster, status)
	spec := cluster.Spec.DeepCopy()
	err := m.resolveAll(spec)
	if err != nil {
		m.setCondition(&status.Conditions, appsv1.ConditionProvisioningStarted, false, "PreCheckFailed", err.Error())
		return errors.Join(err, m.writeStatus(o.Ref, &cluster.Status, status))
	}
	if !same(spec, &cluster.Spec) {
		return m.writeSpec(o.Ref, &cluster.Spec, spec)
	}
	m.setCondition(&status.Conditions, appsv1.ConditionProvisioningStarted, true, "PreCheckSucceed", "The Cluster is accepted.")
	// Nothing of a pass is written if a part of it is refused.
	if err := m.applyServices(o, spec.Services); err != nil {
		return err
	}
	m.applyComponents(o, spec)
	return m.writeStatus(o.Ref, &cluster.Status, status)
}

func (m *Manager) setCondition(conditions *[]metav1.Condition, name string, holds bool, reason, message string) {
	c := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: *m.now()}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, c)
}

// resolveAll writes each exact definition and version into a spec.
func (m *Manager) resolveAll(spec *appsv1.ClusterSpec) error {
	if spec.ClusterDef != "" {
		return errors.New("the stand-in for KubeBlocks knows no ClusterDefinition")
	}
	for _, e := range entries(spec) {
		resolved, err := m.resolve(e.ClusterComponentSpec)
		if err != nil {
			return err
		}
		e.ComponentDef, e.ServiceVersion = resolved.Definition, resolved.Version
		for i, group := range shardGroups(e)[1:] {
			if resolved, err = m.resolve(apis.ShardSpec(e.ClusterComponentSpec, &group)); err != nil {
				return err
			}
			e.sharding.ShardTemplates[i].CompDef, e.sharding.ShardTemplates[i].ServiceVersion = &resolved.Definition, &resolved.Version
		}
	}
	return nil
}

func (m *Manager) applyComponents(cluster *record.Object, spec *appsv1.ClusterSpec) {
	var wanted []*component
	for _, e := range entries(spec) {
		for _, group := range shardGroups(e) {
			for _, name := range m.componentNames(cluster.Ref, e, group) {
				c := m.component(cluster.Ref, name)
				if c == nil {
					c = m.addComponent(cluster, name, e)
					c.shardTemplate = group.Name
				}
				if wanted = append(wanted, c); c.deleting {
					continue
				}
				spec := apis.ShardSpec(e.ClusterComponentSpec, &group)
				if c.clusterGeneration = cluster.Generation; !same(c.spec, spec) {
					c.spec, c.generation = spec, c.generation+1
				}
				m.publishComponent(c)
			}
		}
	}
	for _, c := range m.componentsOf(cluster.Ref, "") {
		if !slices.Contains(wanted, c) {
			m.deleteComponent(c)
		}
	}
}

// shardGroups returns a template with no name for the shards of none, and then an entry's shard templates. It knows no shardIDs.
func shardGroups(e entry) []appsv1.ShardTemplate {
	if e.sharding == nil {
		return []appsv1.ShardTemplate{{}}
	}
	groups := append([]appsv1.ShardTemplate{{Shards: e.sharding.Shards}}, e.sharding.ShardTemplates...)
	for _, t := range e.sharding.ShardTemplates {
		groups[0].Shards = max(0, groups[0].Shards-t.Shards)
	}
	return groups
}

// componentNames returns an entry's own name, or those of a group of its shards. A scale-in drops the last in string order.
func (m *Manager) componentNames(cluster record.Ref, e entry, group appsv1.ShardTemplate) (names []string) {
	if e.sharding == nil {
		return []string{e.name}
	}
	offline := func(name string) bool {
		return slices.Contains(e.sharding.Offline, apis.WorkloadName(cluster.Name, name))
	}
	for _, c := range m.componentsOf(cluster, e.name) {
		if !c.deleting && c.shardTemplate == group.Name && !offline(c.name) {
			names = append(names, c.name)
		}
	}
	for i := 0; len(names) < int(group.Shards); i++ {
		if name := shardName(cluster, e.name, i); m.component(cluster, name) == nil && !offline(name) {
			names = append(names, name)
		}
	}
	return names[:group.Shards]
}

// shardName is random in KubeBlocks. Here it is the name that standalone mode would give, so that a script can name a pod in any mode.
func shardName(cluster record.Ref, sharding string, index int) string {
	const letters = "bcdfghjklmnpqrstvwxz2456789"
	name, sum := sharding+"-", sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d", cluster.Name, sharding, index))
	for _, b := range sum[:3] {
		name += string(letters[int(b)%len(letters)])
	}
	return name
}

// applyServices makes the Services of spec.services, which are those with no component's label.
func (m *Manager) applyServices(cluster *record.Object, services []appsv1.ClusterService) error {
	surplus := m.owned(cluster.Ref, record.KindService, apis.LabelComponent, "")
	for _, s := range services {
		selector := map[string]string{apis.LabelComponent: s.ComponentSelector}
		name := serviceName(cluster.Name, s.ServiceName)
		surplus = slices.DeleteFunc(surplus, func(o *record.Object) bool { return o.Name == name })
		if err := m.applyService(sibling(cluster.Ref, record.KindService, name), clusterLabels(cluster.Ref), s.Service, selector); err != nil {
			return err
		}
	}
	return m.delete(surplus...)
}

func serviceName(owner, name string) string {
	if name == "" {
		return owner
	}
	return owner + "-" + name
}

func clusterLabels(cluster record.Ref) map[string]string {
	return map[string]string{apis.LabelManagedBy: apis.ManagedBy, apis.LabelInstance: cluster.Name}
}

func ownedBy(kind record.Kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: appsv1.GroupVersion.String(), Kind: string(kind), Name: name}}
}

func (m *Manager) applyService(ref record.Ref, labels map[string]string, s appsv1.Service, selector map[string]string) error {
	s.Spec.Type = cmp.Or(s.Spec.Type, corev1.ServiceTypeClusterIP)
	if existing := m.world.Get(ref); existing != nil {
		if existing.Service.Type == s.Spec.Type {
			return nil
		}
		return m.send(record.VerbPatch, ref, fields{"spec": fields{"type": s.Spec.Type}})
	}
	if maps.Copy(selector, s.Spec.Selector); s.RoleSelector != "" {
		selector[apis.LabelRole] = s.RoleSelector
	}
	s.Spec.Selector = selector
	metadata := metav1.ObjectMeta{Name: ref.Name, Labels: labels, OwnerReferences: ownedBy(record.KindCluster, labels[apis.LabelInstance])}
	return m.send(record.VerbCreate, ref, &corev1.Service{ObjectMeta: metadata, Spec: s.Spec})
}

// readPhases sums up the Components, as they were before this pass changes them.
func (m *Manager) readPhases(o *record.Object, cluster *appsv1.Cluster, status *appsv1.ClusterStatus) {
	status.Components, status.Shardings = map[string]appsv1.ClusterComponentStatus{}, map[string]appsv1.ClusterComponentStatus{}
	in := func(sharded bool) map[string]appsv1.ClusterComponentStatus {
		if sharded {
			return status.Shardings
		}
		return status.Components
	}
	for _, c := range m.componentsOf(o.Ref, "") {
		in(c.sharding != "")[c.entryName()] = appsv1.ClusterComponentStatus{Phase: appsv1.ComponentDeleting, ObservedGeneration: o.Generation}
	}
	for _, e := range entries(&cluster.Spec) {
		in(e.sharding != nil)[e.name] = sumUp(m.componentsOf(o.Ref, e.name), o.Generation)
	}
	var phases []appsv1.ComponentPhase
	status.ObservedGeneration = o.Generation
	for _, s := range slices.Concat(slices.Collect(maps.Values(status.Components)), slices.Collect(maps.Values(status.Shardings))) {
		phases, status.ObservedGeneration = append(phases, s.Phase), min(status.ObservedGeneration, s.ObservedGeneration)
	}
	status.Phase = cmp.Or(clusterPhase(phases), status.Phase)
}

func sumUp(components []*component, generation int64) appsv1.ClusterComponentStatus {
	status := appsv1.ClusterComponentStatus{ObservedGeneration: generation, UpToDate: len(components) > 0}
	var phases []appsv1.ComponentPhase
	for _, c := range components {
		if phases = append(phases, c.phase); !c.deleting {
			status.ObservedGeneration = min(status.ObservedGeneration, c.clusterGeneration)
		}
		status.UpToDate = status.UpToDate && c.observed == c.generation && c.clusterGeneration == generation
	}
	switch phase := clusterPhase(phases); {
	case len(components) == 0:
	case components[0].sharding == "":
		status.Phase = phases[0]
	case phase == appsv1.ClusterAbnormal:
		status.Phase = appsv1.ComponentFailed
	default:
		status.Phase = appsv1.ComponentPhase(phase)
	}
	return status
}

// clusterPhase returns nothing for a mix that leaves the phase as it is.
func clusterPhase(phases []appsv1.ComponentPhase) appsv1.ClusterPhase {
	all := func(among ...appsv1.ComponentPhase) bool {
		return !slices.ContainsFunc(phases, func(p appsv1.ComponentPhase) bool { return !slices.Contains(among, p) })
	}
	switch {
	case all(appsv1.ComponentStopped):
		return appsv1.ClusterStopped
	case all(appsv1.ComponentRunning, appsv1.ComponentStopped):
		return appsv1.ClusterRunning
	case all(appsv1.ComponentCreating, ""):
		return appsv1.ClusterCreating
	case all(appsv1.ComponentCreating, appsv1.ComponentRunning, appsv1.ComponentUpdating), slices.Contains(phases, appsv1.ComponentStarting):
		return appsv1.ClusterUpdating
	case slices.Contains(phases, appsv1.ComponentStopping):
		return appsv1.ClusterStopping
	case all(appsv1.ComponentFailed):
		return appsv1.ClusterFailed
	case slices.Contains(phases, appsv1.ComponentFailed):
		return appsv1.ClusterAbnormal
	}
	return ""
}

// deleteCluster lets the Cluster go once its Components have, and plays the garbage collector for its ops.
func (m *Manager) deleteCluster(o *record.Object, cluster *appsv1.Cluster) error {
	if err := m.writeStatus(o.Ref, fields{"phase": cluster.Status.Phase}, fields{"phase": appsv1.ClusterDeleting}); err != nil {
		return err
	}
	components := m.componentsOf(o.Ref, "")
	for _, c := range components {
		m.deleteComponent(c)
	}
	if len(components) > 0 {
		return nil
	}
	dependents := slices.DeleteFunc(m.owned(o.Ref, record.KindOpsRequest, apis.LabelInstance, o.Name), func(op *record.Object) bool {
		request := record.As[opsv1.OpsRequest](op)
		return request == nil || len(request.OwnerReferences) == 0
	})
	if err := cmp.Or(m.applyServices(o, nil), m.delete(dependents...)); err != nil {
		return err
	}
	return m.removeFinalizer(o, apis.FinalizerCluster)
}
