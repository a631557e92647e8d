package apis

import (
	"cmp"
	"errors"
	"fmt"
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

// Instances returns the pods that a component should have, sorted by template
// and then by ordinal.
//
// Each template numbers its own pods, and so do the replicas that no template
// takes. A name in offline is skipped; it does not lower the count.
func Instances(workload string, replicas int32, templates []appsv1.InstanceTemplate, offline []string) ([]Instance, error) {
	if replicas < 0 || replicas > MaxReplicas {
		return nil, fmt.Errorf("replicas is %d, but must be from 0 to %d", replicas, MaxReplicas)
	}
	groups, err := instanceGroups(replicas, templates)
	if err != nil {
		return nil, err
	}
	skip := sets.New(offline...)
	instances := make([]Instance, 0, replicas)
	for _, g := range groups {
		before := len(instances)
		instances = g.appendInstances(instances, workload, skip)
		if found := len(instances) - before; found < g.count {
			return nil, fmt.Errorf("instance template %q needs %d ordinals, but has %d that are not offline", g.template, g.count, found)
		}
	}
	return instances, nil
}

// ParseInstance reads the template and ordinal from a pod's name. It reports
// false for a name that Instances could never give to this workload.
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

// A group is the pods that share a name prefix. Prefixes differ and an ordinal
// holds no dash, so two groups cannot give the same name.
type group struct {
	template string
	count    int
	ordinals []appsv1.Range // sorted by start; they may overlap
}

func instanceGroups(replicas int32, templates []appsv1.InstanceTemplate) ([]group, error) {
	groups := make([]group, 0, len(templates)+1)
	var taken int64
	for _, t := range templates {
		g, err := templateGroup(t)
		if err != nil {
			return nil, err
		}
		groups = append(groups, g)
		taken += int64(g.count)
	}
	if taken > int64(replicas) {
		return nil, fmt.Errorf("instance templates take %d replicas, but the component has %d", taken, replicas)
	}
	groups = append(groups, group{count: int(int64(replicas) - taken), ordinals: everyOrdinal()})
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.template, b.template) })
	for i := 1; i < len(groups); i++ {
		if groups[i].template == groups[i-1].template {
			return nil, fmt.Errorf("instance template %q appears twice", groups[i].template)
		}
	}
	return groups, nil
}

func templateGroup(t appsv1.InstanceTemplate) (group, error) {
	if t.Name == "" {
		return group{}, errors.New("an instance template has no name")
	}
	if t.ReplicaCount() < 0 {
		return group{}, fmt.Errorf("instance template %q has negative replicas", t.Name)
	}
	ordinals := slices.Clone(t.Ordinals.Ranges)
	for _, n := range t.Ordinals.Discrete {
		ordinals = append(ordinals, appsv1.Range{Start: n, End: n})
	}
	for _, r := range ordinals {
		if r.Start < 0 {
			return group{}, fmt.Errorf("instance template %q has the negative ordinal %d", t.Name, r.Start)
		}
		if r.End < r.Start {
			return group{}, fmt.Errorf("instance template %q has the backward range %d to %d", t.Name, r.Start, r.End)
		}
	}
	if len(ordinals) == 0 {
		ordinals = everyOrdinal()
	}
	slices.SortFunc(ordinals, func(a, b appsv1.Range) int { return cmp.Compare(a.Start, b.Start) })
	return group{template: t.Name, count: int(t.ReplicaCount()), ordinals: ordinals}, nil
}

func everyOrdinal() []appsv1.Range { return []appsv1.Range{{End: math.MaxInt32}} }

// appendInstances visits an ordinal only to take it or to skip an offline
// name, so the width of a range costs nothing.
func (g group) appendInstances(instances []Instance, workload string, skip sets.Set[string]) []Instance {
	prefix := workload + "-"
	if g.template != "" {
		prefix += g.template + "-"
	}
	want := len(instances) + g.count
	var next int64
	for _, r := range g.ordinals {
		for next = max(next, int64(r.Start)); next <= int64(r.End) && len(instances) < want; next++ {
			if name := prefix + strconv.FormatInt(next, 10); !skip.Has(name) {
				instances = append(instances, Instance{Name: name, Template: g.template, Ordinal: int32(next)})
			}
		}
	}
	return instances
}
