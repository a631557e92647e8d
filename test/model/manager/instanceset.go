package manager

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/sandbox/imagename"
)

const (
	// failureGrace is how long a container may be in trouble before its pod counts as failed.
	failureGrace = 10 * time.Second
	// roleTimeout is how long Ready pods may lack a role before their component has failed.
	roleTimeout = time.Minute
)

// setSpec is what a Component asks of its InstanceSet.
type setSpec struct {
	Component *appsv1.ClusterComponentSpec
	Release   release
	Stopped   bool
}

// instanceSet is an InstanceSet.
type instanceSet struct {
	setSpec
	// componentGeneration is that of the Component's spec that it was made from.
	generation, componentGeneration int64

	// assigned is what it has dealt out under flatInstanceOrdinal, which came with KubeBlocks 1.1.
	assigned apis.Assignment

	observed      int64
	revisions     []string
	pods          int
	ready, failed bool
}

func (s *instanceSet) replicas() int32 {
	if s.Stopped {
		return 0
	}
	return s.Component.Replicas
}

func (s *instanceSet) roles() []appsv1.ReplicaRole { return s.Release.spec.Roles }

func (s *instanceSet) role(pod *record.Object) (role appsv1.ReplicaRole) {
	if i := slices.IndexFunc(s.roles(), func(r appsv1.ReplicaRole) bool { return r.Name == pod.Labels[apis.LabelRole] }); i >= 0 {
		return s.roles()[i]
	}
	return role
}

func (s *instanceSet) lacksRole(pod *record.Object) bool {
	return len(s.roles()) > 0 && s.role(pod).Name == ""
}

func (m *Manager) publishSet(c *component) {
	s := c.set
	summary := record.Workload{ObservedGeneration: s.observed, ParentGeneration: s.componentGeneration, Replicas: s.replicas()}
	highestFirst := func(a, b appsv1.ReplicaRole) int { return b.UpdatePriority - a.UpdatePriority }
	for _, role := range slices.SortedStableFunc(slices.Values(s.roles()), highestFirst) {
		summary.Roles = append(summary.Roles, role.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.assigned)) {
		if summary.Ordinals == nil {
			summary.Ordinals = map[string][]int32{}
		}
		instance, _ := apis.ParseInstance(c.workload(), name)
		summary.Ordinals[s.assigned[name]] = append(summary.Ordinals[s.assigned[name]], instance.Ordinal)
	}
	summary.Revisions = s.revisions
	m.publish(c, record.KindInstanceSet, s.generation, summary)
}

func (m *Manager) available(c *component, pod *record.Object) bool {
	minReady := time.Duration(c.set.Release.spec.MinReadySeconds) * time.Second
	return pod != nil && pod.Pod.Ready && !pod.Terminating() && m.reached(pod.Pod.ReadyChanged.Add(minReady))
}

// serving is available, with a role if there are roles, and running the images of its spec.
func (m *Manager) serving(c *component, pod *record.Object) bool {
	stale := func(container record.Container) bool {
		return imagename.Normalize(container.RunningImage) != imagename.Normalize(container.Image)
	}
	return m.available(c, pod) && !c.set.lacksRole(pod) && !slices.ContainsFunc(pod.Pod.Containers, stale)
}

// failed reports whether a container has been in trouble for a while. A pod that fits no node has not failed.
func (m *Manager) failed(pod *record.Object) bool {
	inTrouble := func(c record.Container) bool {
		cannotStart := c.Waiting != nil && c.Waiting.Message != ""
		return cannotStart || c.Crash != nil
	}
	return slices.ContainsFunc(pod.Pod.Containers, inTrouble) && m.reached(pod.Pod.ReadyChanged.Add(failureGrace))
}

// reconcileSet writes no status if a write fails, so the generation then stays behind.
func (m *Manager) reconcileSet(c *component) error {
	if c.deleting {
		return nil
	}
	s := c.set
	var wanted []apis.Instance
	if !s.Stopped {
		var err error
		if wanted, err = apis.InstancesOf(c.workload(), s.Component, s.assigned); err != nil {
			return err
		}
		s.assign(wanted)
	}
	pods := m.objectsOf(c, record.KindPod)
	slices.SortFunc(pods, func(a, b *record.Object) int { return compareInstances(instanceOf(c, b), instanceOf(c, a)) })
	surplus := slices.DeleteFunc(slices.Clone(pods), func(pod *record.Object) bool { return slices.Contains(wanted, instanceOf(c, pod)) })
	aligned := len(surplus) == 0 && len(pods) == len(wanted)
	if err := m.align(c, wanted, surplus); err != nil {
		return err
	}
	if aligned {
		if err := m.update(c, pods); err != nil {
			return err
		}
	}
	s.observed, s.pods, s.ready, s.failed = s.generation, len(pods), aligned, m.hasFailed(c, pods)
	s.revisions = s.revisionsOf(wanted)
	for _, pod := range pods {
		s.ready = s.ready && m.serving(c, pod) && change(c, pod) == noChange
	}
	m.publishSet(c)
	return nil
}

func (s *instanceSet) assign(instances []apis.Instance) {
	if !s.Component.FlatInstanceOrdinal {
		return
	}
	s.assigned = apis.Assignment{}
	for _, instance := range instances {
		s.assigned[instance.Name] = instance.Template
	}
}

func (m *Manager) hasFailed(c *component, pods []*record.Object) bool {
	var allReady time.Time
	ready, roleless := true, false
	for _, pod := range pods {
		if pod.Pod.Phase == corev1.PodFailed || m.failed(pod) {
			return true
		}
		ready, roleless = ready && pod.Pod.Ready, roleless || c.set.lacksRole(pod)
		if pod.Pod.ReadyChanged.After(allReady) {
			allReady = pod.Pod.ReadyChanged
		}
	}
	return ready && roleless && m.reached(allReady.Add(roleTimeout))
}

func instanceOf(c *component, pod *record.Object) apis.Instance {
	instance, _ := apis.ParseInstance(c.workload(), pod.Name) // Any other name is surplus.
	if template, assigned := c.set.assigned[pod.Name]; assigned {
		instance.Template = template
	}
	return instance
}

func compareInstances(a, b apis.Instance) int {
	return cmp.Or(cmp.Compare(a.Template, b.Template), cmp.Compare(a.Ordinal, b.Ordinal))
}

// align creates the pods that are missing, in rising order, and deletes the surplus in falling order.
func (m *Manager) align(c *component, wanted []apis.Instance, surplus []*record.Object) error {
	ordered := c.set.Release.spec.PodManagementPolicy != appsv1.PodsParallel
	room := max(1, len(wanted))
	for _, instance := range wanted {
		if pod := m.pod(c, instance.Name); pod != nil && !m.available(c, pod) {
			room--
		}
	}
	for i, instance := range wanted {
		missing := m.pod(c, instance.Name) == nil
		if missing && ordered && i > 0 && !m.available(c, m.pod(c, wanted[i-1].Name)) {
			break
		}
		if err := m.applyClaims(c, instance); err != nil {
			return err
		}
		if missing {
			room--
			pod := m.placed(c, buildPod(c, instance))
			if err := m.send(record.VerbCreate, sibling(c.cluster, record.KindPod, instance.Name), pod); err != nil {
				return fmt.Errorf("create pod %s: %w", instance.Name, err)
			}
		}
	}
	if ordered {
		room = 1
	}
	for _, pod := range surplus[:min(len(surplus), max(0, room))] {
		doomed := []*record.Object{pod}
		if !c.set.Stopped && retention(c.set.Component).WhenScaled != appsv1.RetentionRetain {
			doomed = append(doomed, m.owned(c.cluster, record.KindClaim, apis.LabelPodName, pod.Name)...)
		}
		if err := m.delete(doomed...); err != nil {
			return fmt.Errorf("delete pod %s: %w", pod.Name, err)
		}
	}
	return nil
}

func (m *Manager) applyClaims(c *component, instance apis.Instance) (err error) {
	for _, wanted := range buildClaims(c, instance) {
		ref := sibling(c.cluster, record.KindClaim, wanted.Name)
		switch claim := m.world.Get(ref); {
		case claim == nil:
			err = m.send(record.VerbCreate, ref, wanted)
		case claim.Claim.Phase == corev1.ClaimBound && wanted.Spec.Resources.Requests.Storage().Cmp(claim.Claim.Request) > 0:
			err = m.send(record.VerbPatch, ref, fields{"spec": fields{"resources": wanted.Spec.Resources}})
		}
		if err != nil {
			return fmt.Errorf("write claim %s: %w", ref.Name, err)
		}
	}
	return nil
}

// update walks the pods from the lowest role to the highest, and stops at the first that does not serve.
func (m *Manager) update(c *component, pods []*record.Object) error {
	s := c.set
	strategy := cmp.Or(s.Component.InstanceUpdateStrategy, &appsv1.InstanceUpdateStrategy{})
	if strategy.Type == appsv1.StrategyOnDelete {
		return nil
	}
	slices.SortStableFunc(pods, func(a, b *record.Object) int { return s.role(a).UpdatePriority - s.role(b).UpdatePriority })
	room := 1
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.MaxUnavailable != nil {
		scaled, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, len(pods), false) // What cannot be read is 0.
		room = max(1, scaled)
	}
	for _, pod := range pods {
		if pod.Pod.Phase == corev1.PodPending && change(c, pod) != noChange {
			return m.delete(pod)
		}
		if !m.available(c, pod) {
			room--
		}
	}
	room = min(room, s.atOnce(len(pods)))
	for _, pod := range pods {
		if room <= 0 || !m.serving(c, pod) {
			break
		}
		how := change(c, pod)
		if how == noChange {
			continue
		}
		room--
		if err := m.updatePod(c, pod, how); err != nil {
			return err
		}
	}
	return nil
}

// atOnce is how many pods the definition lets be updated together.
func (s *instanceSet) atOnce(pods int) int {
	switch strategy := s.Release.spec.UpdateStrategy; {
	case len(s.roles()) == 0 || strategy == appsv1.UpdateParallel:
		return pods
	case strategy == appsv1.UpdateBestEffortParallel:
		return max(1, (pods-1)/2)
	}
	return 1
}

func (m *Manager) updatePod(c *component, pod *record.Object, how podChange) error {
	s := c.set
	if how == recreate && s.Component.PodUpdatePolicy == appsv1.StrictInPlace {
		message := fmt.Sprintf("pod %s cannot be updated in place, and the policy is StrictInPlace", pod.Name)
		m.world.Warning(m.world.Get(c.ref(record.KindInstanceSet)), m.world.Now(), "StrictInPlace", message)
		return nil
	}
	m.switchOver(c, pod.Name)
	if how == recreate || cmp.Or(s.Release.spec.PodUpgradePolicy, s.Release.spec.PodUpdatePolicy) == appsv1.ReCreate {
		return m.delete(pod)
	}
	if err := m.patchMetadata(pod, fields{"labels": fields{apis.LabelServiceVersion: s.Release.Version}}); err != nil {
		return err
	}
	m.world.SetImages(model.ManagerWriter, m.world.Get(pod.Ref), s.Release.Images)
	return nil
}
