package apis

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// MaxReplicas is the most pods that a component can have.
const MaxReplicas = 16384

// Instance is one pod of a component.
type Instance struct {
	// Template is empty for a pod of no instance template.
	Name, Template string
	Ordinal        int32
}

// Instances is InstancesOf for a spec that has only the fields of KubeBlocks 1.0.
func Instances(workload string, replicas int32, templates []appsv1.InstanceTemplate, offline []string) ([]Instance, error) {
	return InstancesOf(workload, &appsv1.ClusterComponentSpec{Replicas: replicas, Instances: templates, OfflineInstances: offline}, nil)
}

// InstancesOf returns the pods that a component should have, in the order of their creation.
//
// Each template numbers its own pods, and so do the replicas that no template
// takes. They are sorted by template and then by ordinal. Under flatInstanceOrdinal
// all share one series, and the result depends on what is assigned already.
// An offline name is skipped; it does not lower the count.
func InstancesOf(workload string, spec *appsv1.ClusterComponentSpec, assigned Assignment) ([]Instance, error) {
	if spec.Replicas < 0 || spec.Replicas > MaxReplicas {
		return nil, fmt.Errorf("replicas is %d, but must be from 0 to %d", spec.Replicas, MaxReplicas)
	}
	groups, err := instanceGroups(spec)
	if err != nil {
		return nil, err
	}
	if spec.FlatInstanceOrdinal {
		return flatInstances(workload, groups, spec.OfflineInstances, assigned)
	}
	skip := sets.New(spec.OfflineInstances...)
	instances := make([]Instance, 0, spec.Replicas)
	for _, g := range groups {
		before := len(instances)
		instances = g.appendInstances(instances, workload, skip)
		if found := len(instances) - before; found < g.count {
			return nil, g.tooFewOrdinals(found)
		}
	}
	return instances, nil
}

// ParseInstance reads the template and ordinal from a pod's name. It reports
// false for a name that InstancesOf could never give to this workload.
// Under flatInstanceOrdinal a name shows no template.
func ParseInstance(workload, podName string) (Instance, bool) {
	digits, ok := strings.CutPrefix(podName, workload+"-")
	if !ok {
		return Instance{}, false
	}
	var template string
	if i := strings.LastIndexByte(digits, '-'); i > 0 {
		template, digits = digits[:i], digits[i+1:]
	}
	ordinal, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || strconv.FormatUint(ordinal, 10) != digits {
		return Instance{}, false
	}
	return Instance{Name: podName, Template: template, Ordinal: int32(ordinal)}, true
}

// A group is the pods of one template. Where the template is in their names, prefixes
// differ and an ordinal holds no dash, so two groups cannot give the same name.
type group struct {
	template string
	count    int
	ordinals []appsv1.Range // sorted by start; they may overlap, and none means any
}

func instanceGroups(spec *appsv1.ClusterComponentSpec) ([]group, error) {
	groups := make([]group, 0, len(spec.Instances)+1)
	var taken int64
	for _, t := range spec.Instances {
		if t.Name == "" {
			return nil, errors.New("an instance template has no name")
		}
		g, err := newGroup(t.Name, t.ReplicaCount(), t.Ordinals)
		if err != nil {
			return nil, err
		}
		groups = append(groups, g)
		taken += int64(g.count)
	}
	if taken > int64(spec.Replicas) {
		return nil, fmt.Errorf("instance templates take %d replicas, but the component has %d", taken, spec.Replicas)
	}
	if rest := spec.Replicas - int32(taken); rest > 0 {
		g, err := newGroup("", rest, spec.Ordinals)
		if err != nil {
			return nil, err
		}
		groups = append(groups, g)
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.template, b.template) })
	for i := 1; i < len(groups); i++ {
		if groups[i].template == groups[i-1].template {
			return nil, fmt.Errorf("instance template %q appears twice", groups[i].template)
		}
	}
	return groups, nil
}

func newGroup(template string, replicas int32, listed appsv1.Ordinals) (group, error) {
	if replicas < 0 {
		return group{}, fmt.Errorf("%s has negative replicas", describeTemplate(template))
	}
	ordinals := slices.Clone(listed.Ranges)
	for _, n := range listed.Discrete {
		ordinals = append(ordinals, appsv1.Range{Start: n, End: n})
	}
	for _, r := range ordinals {
		if r.Start < 0 {
			return group{}, fmt.Errorf("%s has the negative ordinal %d", describeTemplate(template), r.Start)
		}
		if r.End < r.Start {
			return group{}, fmt.Errorf("%s has the backward range %d to %d", describeTemplate(template), r.Start, r.End)
		}
	}
	slices.SortFunc(ordinals, byStart)
	return group{template: template, count: int(replicas), ordinals: ordinals}, nil
}

func byStart(a, b appsv1.Range) int { return cmp.Compare(a.Start, b.Start) }

func describeTemplate(name string) string {
	if name == "" {
		return "the component"
	}
	return fmt.Sprintf("instance template %q", name)
}

func (g group) tooFewOrdinals(found int) error {
	return fmt.Errorf("%s needs %d ordinals, but has %d that are not offline", describeTemplate(g.template), g.count, found)
}

// ascending yields each ordinal of sorted ranges once.
func ascending(ranges []appsv1.Range) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		var next int64
		for _, r := range ranges {
			for next = max(next, int64(r.Start)); next <= int64(r.End); next++ {
				if !yield(int32(next)) {
					return
				}
			}
		}
	}
}

// appendInstances visits an ordinal only to take it or to skip an offline
// name, so the width of a range costs nothing.
func (g group) appendInstances(instances []Instance, workload string, skip sets.Set[string]) []Instance {
	prefix, ranges := workload+"-", g.ordinals
	if g.template != "" {
		prefix += g.template + "-"
	}
	if len(ranges) == 0 {
		ranges = []appsv1.Range{{End: math.MaxInt32}}
	}
	want := len(instances) + g.count
	for ordinal := range ascending(ranges) {
		if len(instances) == want {
			break
		}
		if name := prefix + strconv.Itoa(int(ordinal)); !skip.Has(name) {
			instances = append(instances, Instance{Name: name, Template: g.template, Ordinal: ordinal})
		}
	}
	return instances
}
