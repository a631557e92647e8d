package ops

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// membership is the part of a component's spec that decides its pods' names.
type membership struct {
	replicas  int32
	templates []appsv1.InstanceTemplate
	offline   []string
	// of has the rest of the spec, and assigned matters only under flatInstanceOrdinal.
	of       *layout.Component
	assigned apis.Assignment
}

func currentMembership(c *layout.Component) membership {
	return membership{c.Spec.Replicas, c.Spec.Instances, c.Spec.OfflineInstances, c, c.Assignment()}
}

func savedMembership(o *op, c *layout.Component) membership {
	last := o.last(c)
	return membership{ptr.Deref(last.Replicas, c.Spec.Replicas), last.Instances, last.OfflineInstances, c, o.savedAssignment(c)}
}

func (m membership) asLast() opsv1.LastComponentConfiguration {
	return opsv1.LastComponentConfiguration{Replicas: &m.replicas, Instances: m.templates, OfflineInstances: m.offline}
}

func (m membership) instances(workload string) ([]apis.Instance, error) {
	spec := *m.of.Spec
	spec.Replicas, spec.Instances, spec.OfflineInstances = m.replicas, m.templates, m.offline
	return m.of.Instances(workload, &spec, m.assigned)
}

func (m membership) pods(workload string) ([]string, error) {
	instances, err := m.instances(workload)
	return names(instances, func(i apis.Instance) string { return i.Name }), err
}

// difference returns the pods that come and go between m and to.
func (m membership) difference(to membership, workload string) (coming, going []string) {
	before, _ := m.pods(workload)
	after, _ := to.pods(workload)
	return without(after, before), without(before, after)
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), sets.New(some...).Has)
}

func (m membership) template(name string) int {
	return slices.IndexFunc(m.templates, func(t appsv1.InstanceTemplate) bool { return t.Name == name })
}

// scaled returns m after a request. With an error it returns m itself.
func (m membership) scaled(o *op, c *layout.Component, s opsv1.HorizontalScaling) (membership, error) {
	workload := apis.WorkloadName(o.l.Cluster.Name, c.Name)
	out, in := sides(s)
	lenient := o.object.Annotations[apis.AnnotationLenientNames] == "true"
	current, _ := m.pods(workload)
	offline, err := knownNames(lenient, in.OnlineInstancesToOffline, current, "is not one of the component's pods")
	if err != nil {
		return m, err
	}
	online, err := knownNames(lenient, out.OfflineInstancesToOnline, m.offline, "is not in offlineInstances")
	if err != nil {
		return m, err
	}
	after := membership{m.replicas, slices.Clone(m.templates), without(slices.Concat(m.offline, offline), online), c, m.assigned}
	if err := after.move(workload, -1, in.ReplicaChanges, in.Instances, offline, 0); err != nil {
		return m, fmt.Errorf("scaleIn: %w", err)
	}
	var added int64
	for _, t := range out.NewInstances {
		if after.template(t.Name) >= 0 {
			return m, fmt.Errorf("there already is an instance template %q", t.Name)
		}
		if problems := validation.IsDNS1123Label(t.Name); len(problems) > 0 {
			return m, fmt.Errorf("%q cannot name an instance template: %s", t.Name, problems[0])
		}
		after.templates, added = append(after.templates, t), added+int64(t.ReplicaCount())
	}
	if err := after.move(workload, +1, out.ReplicaChanges, out.Instances, online, added); err != nil {
		return m, fmt.Errorf("scaleOut: %w", err)
	}
	after.assigned = o.assignmentAfter(m)
	yielded, err := after.pods(workload)
	if err != nil {
		return m, err
	}
	for _, name := range online {
		if !slices.Contains(yielded, name) {
			return m, fmt.Errorf("with replicas: %d the spec would not yield %s, because lower ordinals come first; raise replicaChanges",
				after.replicas, name)
		}
	}
	return after, nil
}

// knownNames returns the listed names, all of which must be known unless the op asks to drop the others.
func knownNames(lenient bool, listed, known []string, complaint string) (kept []string, err error) {
	unused := sets.New(known...)
	for _, name := range listed {
		if unused.Has(name) {
			kept = append(kept, name)
			unused.Delete(name)
		} else if !lenient {
			return nil, fmt.Errorf("the instance %s %s", name, complaint)
		}
	}
	return kept, nil
}

// move applies one direction of a request to the counts. Every listed name
// counts, whatever its ordinal: the names follow from the counts, not the reverse.
func (m *membership) move(workload string, sign int64, total *int32, counts []opsv1.InstanceReplicas, listed []string, added int64) error {
	deltas := map[string]int64{}
	for _, name := range listed {
		deltas[m.templateOf(workload, name)]++
	}
	for _, t := range counts {
		if int64(t.ReplicaChanges) < deltas[t.Name] {
			return fmt.Errorf("instance template %s changes by %d, and %d of its instances are listed",
				t.Name, t.ReplicaChanges, deltas[t.Name])
		}
		deltas[t.Name] = int64(t.ReplicaChanges)
	}
	sum := added
	for _, name := range sets.List(sets.KeySet(deltas)) {
		if sum += deltas[name]; name == "" {
			continue
		}
		i := m.template(name)
		if i < 0 {
			return fmt.Errorf("there is no instance template %q", name)
		}
		count, err := moved("instance template "+name, m.templates[i].ReplicaCount(), sign*deltas[name])
		if err != nil {
			return err
		}
		m.templates[i].Replicas = &count
	}
	if total != nil {
		if int64(*total) < sum {
			return fmt.Errorf("replicaChanges is %d, and the templates and instances listed come to %d", *total, sum)
		}
		sum = int64(*total)
	}
	var err error
	m.replicas, err = moved("the component", m.replicas, sign*sum)
	return err
}

func moved(what string, count int32, by int64) (int32, error) {
	result := int64(count) + by
	if result < 0 {
		return 0, fmt.Errorf("%s has only %d replicas, and cannot lose %d", what, count, -by)
	}
	if result > apis.MaxReplicas {
		return 0, fmt.Errorf("%s has %d replicas and would have %d", what, count, result)
	}
	return int32(result), nil
}

// over returns what changes would make of now.
func (m membership) over(now, other membership) membership {
	result := membership{replicas: m.replicas, offline: m.offline, of: now.of, assigned: now.assigned}
	for _, t := range now.templates {
		switch wanted := m.template(t.Name); {
		case wanted >= 0:
			t.Replicas = m.templates[wanted].Replicas
		case other.template(t.Name) >= 0:
			continue
		default:
			// A template that came after both stays, and so its pods still count.
			result.replicas += t.ReplicaCount()
		}
		result.templates = append(result.templates, t)
	}
	return result
}

// changes returns what makes a component's spec m, coming from other. It touches
// only the templates in which the two differ, and of those only the counts.
func (m membership) changes(c *layout.Component, other membership) []draft.Change {
	now := currentMembership(c)
	changes := setCount(c.Name, c.Path+"/replicas", "replicas", now.replicas, m.over(now, other).replicas)
	if !sets.New(now.offline...).Equal(sets.New(m.offline...)) {
		var value any
		if len(m.offline) > 0 {
			value = m.offline
		}
		list := func(names []string) string { return "[" + strings.Join(names, ", ") + "]" }
		changes = append(changes, set(c.Name, c.Path+"/offlineInstances", "offlineInstances", value, list(now.offline), list(m.offline))...)
	}
	for i, t := range slices.Backward(now.templates) {
		path, field := fmt.Sprintf("%s/instances/%d", c.Path, i), "instances["+t.Name+"]"
		switch wanted := m.template(t.Name); {
		case wanted >= 0:
			count := m.templates[wanted].ReplicaCount()
			changes = append(changes, setCount(c.Name, path+"/replicas", field+".replicas", t.ReplicaCount(), count)...)
		case other.template(t.Name) >= 0:
			changes = append(changes, set(c.Name, path, field, nil, "present", "absent")...)
		}
	}
	listed := len(now.templates) > 0
	for _, t := range m.templates {
		if now.template(t.Name) >= 0 || other.template(t.Name) >= 0 {
			continue
		}
		if !listed {
			changes, listed = append(changes, draft.Change{Path: c.Path + "/instances", Value: []any{}}), true
		}
		wanted := fmt.Sprintf("{replicas: %d}", t.ReplicaCount())
		changes = append(changes, set(c.Name, c.Path+"/instances/-", "instances["+t.Name+"]", t, "absent", wanted)...)
	}
	return changes
}
