package manager

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// opType is what differs between the types of op. Its functions are called for each entry that the op is about.
type opType struct {
	// started is the type and the reason of the condition that marks its start.
	started [2]string
	// phases are those of the Cluster in which it may start; nil is any.
	phases []appsv1.ClusterPhase
	// unchecked skips validation, and ignoresPhase lets it end while its components are still changing.
	ownQueue, unchecked, ignoresPhase bool

	// names returns the entries that a request is about; none is all.
	names    func(*opsv1.OpsRequestSpec) []string
	validate func(*op, entry) error
	save     func(*op, entry) opsv1.LastComponentConfiguration
	// An error of edit fails the op. One of progress is tried again.
	edit      func(*op, entry, *appsv1.ClusterSpec) error
	undo      func(*op, entry)
	overrides func(o, earlier *op) bool
	progress  func(*tally, entry) error
}

var opTypes map[opsv1.OpsType]*opType

// The types' functions look up other ops, so the table cannot be an initial value.
func init() {
	opTypes = map[opsv1.OpsType]*opType{
		opsv1.TypeVerticalScaling: verticalScaling(), opsv1.TypeHorizontalScaling: horizontalScaling(),
		opsv1.TypeStop: stop(), opsv1.TypeStart: start(), opsv1.TypeRestart: restart(), opsv1.TypeUpgrade: upgrade(),
		opsv1.TypeVolumeExpansion: volumeExpansion(), opsv1.TypeSwitchover: switchover(), opsv1.TypeExpose: expose(),
	}
}

func upOr(more ...appsv1.ClusterPhase) []appsv1.ClusterPhase {
	return append(more, appsv1.ClusterRunning, appsv1.ClusterAbnormal, appsv1.ClusterFailed)
}

func each[T any](list []T, name func(T) string) (names []string) {
	for _, item := range list {
		names = append(names, name(item))
	}
	return names
}

func componentName(c opsv1.ComponentOps) string { return c.ComponentName }

// about returns the item of a request's list that is about an entry.
func about[T any](o *op, list []T, e entry) T { return list[slices.Index(o.names(o.spec), e.name)] }

// overriding returns the rule that aborts the earlier ops of some types, if they share a component.
func overriding(types ...opsv1.OpsType) func(o, earlier *op) bool {
	return func(o, earlier *op) bool {
		ours, theirs := o.names(o.spec), earlier.names(earlier.spec)
		shared := len(ours) == 0 || len(theirs) == 0 || len(without(ours, theirs)) < len(ours)
		return shared && slices.Contains(types, earlier.spec.Type)
	}
}

func everyTemplate(string) bool { return true }

func verticalScaling() *opType {
	return &opType{
		started: [2]string{"VerticalScaling", "VerticalScalingStarted"}, phases: upOr(), overrides: overriding(opsv1.TypeVerticalScaling),
		names: func(s *opsv1.OpsRequestSpec) []string {
			return each(s.VerticalScaling, func(v opsv1.VerticalScaling) string { return v.ComponentName })
		},
		validate: func(o *op, e entry) error {
			asked := about(o, o.spec.VerticalScaling, e)
			for _, t := range asked.Instances {
				if template(e.ClusterComponentSpec, t.Name).Name == "" {
					return fmt.Errorf("there is no instance template %s", t.Name)
				}
			}
			return apis.CheckResources(asked.ResourceRequirements)
		},
		save: func(o *op, e entry) opsv1.LastComponentConfiguration {
			last := opsv1.LastComponentConfiguration{ResourceRequirements: e.Resources}
			for _, t := range about(o, o.spec.VerticalScaling, e).Instances {
				has := template(e.ClusterComponentSpec, t.Name).Resources
				last.Instances = append(last.Instances, appsv1.InstanceTemplate{Name: t.Name, Resources: has})
			}
			return last
		},
		edit: func(o *op, e entry, _ *appsv1.ClusterSpec) error {
			asked := about(o, o.spec.VerticalScaling, e)
			if len(asked.Requests)+len(asked.Limits) > 0 {
				e.Resources = asked.ResourceRequirements
			}
			for _, t := range asked.Instances {
				template(e.ClusterComponentSpec, t.Name).Resources = &t.ResourceRequirements
			}
			return nil
		},
		undo: func(o *op, e entry) {
			e.Resources = o.last(e).ResourceRequirements
			for _, t := range o.last(e).Instances {
				template(e.ClusterComponentSpec, t.Name).Resources = t.Resources
			}
		},
		progress: resized,
	}
}

func resized(t *tally, e entry) error {
	asked, last := about(t.o, t.o.spec.VerticalScaling, e), t.o.last(e)
	own := func(name string) int {
		return slices.IndexFunc(asked.Instances, func(i opsv1.InstanceResources) bool { return i.Name == name })
	}
	affected := func(name string) bool {
		inherits := template(e.ClusterComponentSpec, name).Resources == nil
		reached := inherits && len(asked.Requests)+len(asked.Limits) > 0
		return reached || own(name) >= 0
	}
	t.roll(e, affected, func(c *component, pod *record.Object) bool {
		name, wanted := instanceOf(c, pod).Template, asked.ResourceRequirements
		if t.o.cancelling() {
			wanted = resources(&appsv1.ClusterComponentSpec{Resources: last.ResourceRequirements, Instances: last.Instances}, name)
		} else if own(name) >= 0 {
			wanted = asked.Instances[own(name)].ResourceRequirements
		}
		has := pod.Pod.Containers[0].Resources
		return holdsAll(has.Limits, wanted.Limits) && holdsAll(has.Requests, wanted.Requests)
	})
	return nil
}

func holdsAll(has, wanted corev1.ResourceList) bool {
	for name, quantity := range wanted {
		if quantity.Cmp(has[name]) != 0 {
			return false
		}
	}
	return true
}

func stop() *opType {
	return &opType{
		started: [2]string{"Stopping", "StopStarted"}, phases: upOr(appsv1.ClusterUpdating), unchecked: true,
		overrides: overriding(opsv1.TypeHorizontalScaling, opsv1.TypeVerticalScaling, opsv1.TypeRestart, opsv1.TypeStart),
		names:     func(s *opsv1.OpsRequestSpec) []string { return each(s.Stop, componentName) },
		edit: func(o *op, e entry, _ *appsv1.ClusterSpec) error {
			e.Stop = e.Stop || !o.clusterStops()
			return nil
		},
		progress: func(t *tally, e entry) error {
			for _, c := range t.o.running(e) {
				names, _ := podNames(c.workload(), e.ClusterComponentSpec) // A spec that yields none has no progress.
				t.move(c, nil, names)
			}
			return nil
		},
	}
}

func (o *op) clusterStops() bool {
	return o.cluster.Status.Phase == appsv1.ClusterStopping || o.cluster.Status.Phase == appsv1.ClusterStopped
}

func start() *opType {
	return &opType{
		started: [2]string{"Starting", "StartCluster"}, unchecked: true, overrides: overriding(opsv1.TypeStop),
		phases: upOr(appsv1.ClusterUpdating, appsv1.ClusterStopping, appsv1.ClusterStopped),
		names:  func(s *opsv1.OpsRequestSpec) []string { return each(s.Start, componentName) },
		edit: func(_ *op, e entry, _ *appsv1.ClusterSpec) error {
			e.Stop = false
			return nil
		},
		progress: func(t *tally, e entry) error {
			for _, c := range t.o.running(e) {
				names, _ := podNames(c.workload(), e.ClusterComponentSpec) // A spec that yields none has no progress.
				t.move(c, names, nil)
			}
			return nil
		},
	}
}

func restart() *opType {
	return &opType{
		started: [2]string{"Restarting", "RestartStarted"}, phases: upOr(), overrides: overriding(opsv1.TypeRestart),
		names: func(s *opsv1.OpsRequestSpec) []string { return each(s.Restart, componentName) },
		edit: func(o *op, e entry, _ *appsv1.ClusterSpec) error {
			// Times in UTC sort as their texts do.
			stamp := max(e.Annotations[apis.AnnotationRestart], o.status.StartTimestamp.UTC().Format(time.RFC3339))
			e.Annotations = labels.Merge(e.Annotations, labels.Set{apis.AnnotationRestart: stamp})
			return nil
		},
		progress: func(t *tally, e entry) error {
			t.roll(e, everyTemplate, func(_ *component, pod *record.Object) bool {
				return !pod.Created.Before(t.o.status.StartTimestamp.Time)
			})
			return nil
		},
	}
}

func upgrade() *opType {
	return &opType{
		started: [2]string{"VersionUpgrading", "VersionUpgradeStarted"}, phases: upOr(), overrides: overriding(opsv1.TypeUpgrade),
		names: func(s *opsv1.OpsRequestSpec) []string {
			return each(ptr.Deref(s.Upgrade, opsv1.Upgrade{}).Components, func(u opsv1.UpgradeComponent) string { return u.ComponentName })
		},
		save: func(_ *op, e entry) opsv1.LastComponentConfiguration {
			return opsv1.LastComponentConfiguration{ComponentDefinitionName: e.ComponentDef, ServiceVersion: e.ServiceVersion}
		},
		edit: func(o *op, e entry, _ *appsv1.ClusterSpec) error {
			asked := about(o, o.spec.Upgrade.Components, e)
			e.ServiceVersion = ptr.Deref(asked.ServiceVersion, e.ServiceVersion)
			e.ComponentDef = cmp.Or(ptr.Deref(asked.ComponentDefinitionName, ""), e.ComponentDef)
			return nil
		},
		progress: func(t *tally, e entry) error {
			resolved, err := t.o.m.resolve(e.ClusterComponentSpec)
			if err != nil {
				return err
			}
			other := func(c record.Container) bool { return cmp.Or(resolved.Images[c.Name], c.Image) != c.Image }
			t.roll(e, everyTemplate, func(_ *component, pod *record.Object) bool { return !slices.ContainsFunc(pod.Pod.Containers, other) })
			return nil
		},
	}
}

const expansionDeadline = 30 * time.Minute

func volumeExpansion() *opType {
	sizes := func(o *op, e entry) []opsv1.VolumeSize {
		return about(o, o.spec.VolumeExpansion, e).VolumeClaimTemplates
	}
	named := func(e entry, size opsv1.VolumeSize) *appsv1.VolumeClaimTemplate {
		if i := slices.IndexFunc(e.VolumeClaimTemplates, func(t appsv1.VolumeClaimTemplate) bool { return t.Name == size.Name }); i >= 0 {
			return &e.VolumeClaimTemplates[i]
		}
		return &appsv1.VolumeClaimTemplate{}
	}
	return &opType{
		started: [2]string{"VolumeExpanding", "VolumeExpansionStarted"}, ownQueue: true, ignoresPhase: true,
		names: func(s *opsv1.OpsRequestSpec) []string {
			return each(s.VolumeExpansion, func(v opsv1.VolumeExpansion) string { return v.ComponentName })
		},
		validate: func(o *op, e entry) (err error) {
			for _, size := range sizes(o, e) {
				err = cmp.Or(err, o.checkGrowth(e, size))
			}
			return err
		},
		save: func(o *op, e entry) (last opsv1.LastComponentConfiguration) {
			for _, size := range sizes(o, e) {
				size.Storage = *named(e, size).Spec.Resources.Requests.Storage()
				last.VolumeClaimTemplates = append(last.VolumeClaimTemplates, size)
			}
			return last
		},
		edit: func(o *op, e entry, _ *appsv1.ClusterSpec) error {
			for _, size := range sizes(o, e) {
				named(e, size).Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size.Storage}
			}
			return nil
		},
		progress: func(t *tally, e entry) error {
			for _, c := range t.o.running(e) {
				pods, _ := podNames(c.workload(), e.ClusterComponentSpec) // A spec that yields none has no progress.
				for _, size := range sizes(t.o, e) {
					for _, pod := range pods {
						t.grow(apis.ClaimName(size.Name, pod), size)
					}
				}
			}
			return nil
		},
	}
}

func (o *op) checkGrowth(e entry, size opsv1.VolumeSize) error {
	for _, c := range o.running(e) {
		for _, claim := range o.m.objectsOf(c, record.KindClaim) {
			switch class := o.m.world.Get(record.Ref{Kind: record.KindStorageClass, Name: claim.Claim.StorageClass}); {
			case claim.Labels[apis.LabelClaimTemplate] != size.Name:
			case size.Storage.Cmp(claim.Claim.Capacity) < 0:
				return fmt.Errorf("claim %s is larger already", claim.Name)
			case class == nil || !class.StorageClass.Expandable:
				return errors.New("the storage class does not allow expansion")
			}
		}
	}
	return nil
}

func (t *tally) grow(name string, size opsv1.VolumeSize) {
	status, claim := opsv1.ProgressPending, &record.Claim{}
	if o := t.o.m.world.Get(sibling(t.o.Ref, record.KindClaim, name)); o != nil {
		claim = o.Claim
	}
	switch {
	case size.Storage.Cmp(claim.Request) == 0 && size.Storage.Cmp(claim.Capacity) <= 0:
		status = opsv1.ProgressSucceed
	case t.o.after(expansionDeadline):
		status = opsv1.ProgressFailed
	case claim.Resize != nil:
		status = opsv1.ProgressProcessing
	}
	t.total++
	t.set("PVC/"+name, size.Name, status)
}
