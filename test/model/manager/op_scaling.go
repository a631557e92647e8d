package manager

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

func horizontalScaling() *opType {
	return &opType{
		started: [2]string{"HorizontalScaling", "HorizontalScalingStarted"}, phases: upOr(), ignoresPhase: true,
		names: func(s *opsv1.OpsRequestSpec) []string {
			return each(s.HorizontalScaling, func(h opsv1.HorizontalScaling) string { return h.ComponentName })
		},
		validate: (*op).checkScaling,
		save: func(o *op, e entry) opsv1.LastComponentConfiguration {
			if o.scaling(e).Shards != nil {
				return opsv1.LastComponentConfiguration{Shards: &e.sharding.Shards}
			}
			return opsv1.LastComponentConfiguration{Replicas: &e.Replicas, Instances: e.Instances, OfflineInstances: e.OfflineInstances}
		},
		edit: (*op).scale,
		undo: func(o *op, e entry) { setMembers(e, o.before(e)) },
		overrides: func(o, earlier *op) bool {
			counts := func(s opsv1.HorizontalScaling) bool { return s.Shards != nil }
			bothCount := slices.ContainsFunc(o.spec.HorizontalScaling, counts) && slices.ContainsFunc(earlier.spec.HorizontalScaling, counts)
			recounts := bothCount && earlier.status.Phase != opsv1.OpsPending
			return recounts || earlier.spec.Type == opsv1.TypeStart
		},
		progress: func(t *tally, e entry) error {
			if shards := t.o.scaling(e).Shards; shards != nil {
				t.countShards(e, *shards)
				return nil
			}
			for _, c := range t.o.running(e) {
				coming, going := t.o.moves(c.workload(), e)
				if t.o.cancelling() {
					coming, going = going, coming
				}
				t.move(c, coming, going)
			}
			return nil
		},
	}
}

func (o *op) scaling(e entry) opsv1.HorizontalScaling { return about(o, o.spec.HorizontalScaling, e) }

func setMembers(e entry, to *appsv1.ClusterComponentSpec) {
	e.Replicas, e.Instances, e.OfflineInstances = to.Replicas, to.Instances, to.OfflineInstances
}

// before returns the members that the op started from.
func (o *op) before(e entry) *appsv1.ClusterComponentSpec {
	last := o.last(e)
	replicas := ptr.Deref(last.Replicas, 0)
	return &appsv1.ClusterComponentSpec{Replicas: replicas, Instances: last.Instances, OfflineInstances: last.OfflineInstances}
}

// moves returns the pods that the op creates and those that it deletes.
func (o *op) moves(workload string, e entry) (coming, going []string) {
	was, _ := podNames(workload, o.before(e)) // A spec that yields none has no progress.
	is, _ := podNames(workload, scaled(workload, o.before(e), o.scaling(e)))
	return without(is, was), without(was, is)
}

func (o *op) checkScaling(e entry) error {
	s := o.scaling(e)
	in, out := ptr.Deref(s.ScaleIn, opsv1.ScaleIn{}), ptr.Deref(s.ScaleOut, opsv1.ScaleOut{})
	switch named := len(in.OnlineInstancesToOffline)+len(out.OfflineInstancesToOnline) > 0; {
	case s.Shards != nil && (e.sharding == nil || *s.Shards < 1):
		return errors.New("shards must be at least 1, and is for a sharding only")
	case s.Shards != nil:
		return o.checkShardsLimit(e, *s.Shards)
	case named && e.sharding != nil:
		return errors.New("the pods of a sharding cannot be named")
	}
	for _, change := range slices.Concat(in.Instances, out.Instances) {
		if template(e.ClusterComponentSpec, change.Name).Name == "" {
			return fmt.Errorf("there is no instance template %s", change.Name)
		}
	}
	for _, t := range out.NewInstances {
		if template(e.ClusterComponentSpec, t.Name).Name != "" {
			return fmt.Errorf("the instance template %s exists", t.Name)
		}
	}
	limit := appsv1.ReplicasLimit{MinReplicas: 1, MaxReplicas: apis.MaxReplicas}
	if resolved, err := o.m.resolve(e.ClusterComponentSpec); err == nil {
		limit = ptr.Deref(resolved.spec.ReplicasLimit, limit)
	}
	after := scaled(apis.WorkloadName(o.cluster.Name, e.name), e.ClusterComponentSpec, s)
	negative := slices.ContainsFunc(after.Instances, func(t appsv1.InstanceTemplate) bool { return t.ReplicaCount() < 0 })
	if negative || after.Replicas < limit.MinReplicas || after.Replicas > limit.MaxReplicas {
		return errors.New("the replicas would be beyond their limits")
	}
	return nil
}

func (o *op) checkShardsLimit(e entry, shards int32) error {
	def := read[appsv1.ShardingDefinition](o.m, record.Ref{Kind: record.KindShardingDefinition, Name: e.sharding.ShardingDef})
	if def == nil || def.Spec.ShardsLimit == nil {
		return nil
	}
	if limit := def.Spec.ShardsLimit; shards < limit.MinShards || shards > limit.MaxShards {
		return errors.New("the shards would be beyond their limits")
	}
	return nil
}

func (o *op) scale(e entry, _ *appsv1.ClusterSpec) error {
	s, workload := o.scaling(e), apis.WorkloadName(o.cluster.Name, e.name)
	if o.clusterStops() {
		return errors.New("a stopped Cluster cannot be scaled")
	}
	if s.Shards != nil {
		e.sharding.Shards = *s.Shards
		return nil
	}
	before := o.before(e)
	online, _ := podNames(workload, before) // Then no name is among them.
	toOffline := ptr.Deref(s.ScaleIn, opsv1.ScaleIn{}).OnlineInstancesToOffline
	toOnline := ptr.Deref(s.ScaleOut, opsv1.ScaleOut{}).OfflineInstancesToOnline
	if named := slices.Concat(toOffline, toOnline); sets.New(named...).Len() < len(named) {
		return errors.New("a pod is named twice")
	}
	unknown := slices.Concat(without(toOffline, online), without(toOnline, before.OfflineInstances))
	if len(unknown) > 0 {
		return fmt.Errorf("%s is not where the request takes it to be", unknown[0])
	}
	after := scaled(workload, before, s)
	if _, err := podNames(workload, after); err != nil {
		return err
	}
	_, going := o.moves(workload, e)
	for _, earlier := range o.earlier() {
		if earlier.spec.Type != opsv1.TypeHorizontalScaling || earlier.last(e).Replicas == nil {
			continue
		}
		if coming, _ := earlier.moves(workload, e); len(without(going, coming)) < len(going) {
			return fmt.Errorf("it would delete a pod that the op %s creates", earlier.Name)
		}
	}
	setMembers(e, after)
	return nil
}

// scaled returns the members that a request makes of others.
func scaled(workload string, before *appsv1.ClusterComponentSpec, s opsv1.HorizontalScaling) *appsv1.ClusterComponentSpec {
	in, out := ptr.Deref(s.ScaleIn, opsv1.ScaleIn{}), ptr.Deref(s.ScaleOut, opsv1.ScaleOut{})
	after := before.DeepCopy()
	after.OfflineInstances = without(slices.Concat(before.OfflineInstances, in.OnlineInstancesToOffline), out.OfflineInstancesToOnline)
	shift(workload, after, -1, in.ReplicaChanges, in.Instances, in.OnlineInstancesToOffline)

	var returning []string
	if out.ReplicaChanges == nil {
		// A name counts only if raising the counts would yield it. Otherwise it leaves the offline list, and gets no pod.
		raised := after.DeepCopy()
		shift(workload, raised, 1, nil, nil, out.OfflineInstancesToOnline)
		yielded, _ := podNames(workload, raised) // Then none counts.
		returning = without(out.OfflineInstancesToOnline, without(out.OfflineInstancesToOnline, yielded))
		for _, t := range out.NewInstances {
			after.Replicas += t.ReplicaCount()
		}
	}
	shift(workload, after, 1, out.ReplicaChanges, out.Instances, returning)
	after.Instances = append(after.Instances, out.NewInstances...)
	return after
}

// shift moves the counts one way: a template's by what is given for it or else by its named pods, and the total likewise.
func shift(workload string, spec *appsv1.ClusterComponentSpec, sign int32, total *int32, given []opsv1.InstanceReplicas, pods []string) {
	changes := slices.Clone(given)
	for _, pod := range pods {
		instance, _ := apis.ParseInstance(workload, pod) // Any other name is of no template.
		if !slices.ContainsFunc(given, func(g opsv1.InstanceReplicas) bool { return g.Name == instance.Template }) {
			changes = append(changes, opsv1.InstanceReplicas{Name: instance.Template, ReplicaChanges: 1})
		}
	}
	var sum int32
	for _, change := range changes {
		t := template(spec, change.Name)
		t.Replicas, sum = new(t.ReplicaCount()+sign*change.ReplicaChanges), sum+change.ReplicaChanges
	}
	spec.Replicas += sign * ptr.Deref(total, sum)
}

// countShards follows the shards that have come since the op started, and those that it has seen going.
func (t *tally) countShards(e entry, shards int32) {
	change := int(shards - ptr.Deref(t.o.last(e).Shards, shards))
	t.total = max(change, -change)
	components := t.o.m.componentsOf(t.o.clusterRef, e.name)
	for _, c := range components {
		object := t.o.m.world.Get(c.ref(record.KindComponent))
		switch added := change > 0 && !object.Created.Before(t.o.status.StartTimestamp.Time); {
		case added && c.phase == appsv1.ComponentRunning:
			t.set(object.String(), "", opsv1.ProgressSucceed)
		case added && c.phase == appsv1.ComponentFailed:
			t.set(object.String(), "", opsv1.ProgressFailed)
		case added, change < 0 && c.deleting:
			t.set(object.String(), "", opsv1.ProgressProcessing)
		}
	}
	for _, d := range t.details {
		exists := func(c *component) bool { return c.ref(record.KindComponent).String() == d.ObjectKey }
		if change < 0 && !slices.ContainsFunc(components, exists) {
			t.set(d.ObjectKey, "", opsv1.ProgressSucceed)
		}
	}
}
