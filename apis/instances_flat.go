package apis

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// An Assignment gives the instance template of each pod, by the pod's name. Under
// flatInstanceOrdinal a name does not show it, and a pod keeps the ordinal that it has.
type Assignment map[string]string

// FlatName returns the name of a pod under flatInstanceOrdinal.
func FlatName(workload string, ordinal int32) string {
	return workload + "-" + strconv.Itoa(int(ordinal))
}

// flatNamer deals out one series of ordinals among a workload's templates.
type flatNamer struct {
	groups  []group
	offline sets.Set[int32]
	// holders has the template of each ordinal that is in use. One that is given up
	// stays here, since its pod and claims still exist.
	holders map[int32]string
}

func flatInstances(workload string, groups []group, offline []string, assigned Assignment) ([]Instance, error) {
	n := flatNamer{groups: groups, offline: sets.New[int32](), holders: map[int32]string{}}
	for _, name := range offline {
		// KubeBlocks reads only the ordinal, so that one list serves every shard.
		ordinal, err := strconv.ParseUint(name[strings.LastIndexByte(name, '-')+1:], 10, 31)
		if err != nil {
			return nil, fmt.Errorf("the offline instance %q has no ordinal", name)
		}
		n.offline.Insert(int32(ordinal))
	}
	for name, template := range assigned {
		if instance, ok := ParseInstance(workload, name); ok && instance.Template == "" {
			n.holders[instance.Ordinal] = template
		}
	}
	if err := checkDisjoint(groups); err != nil {
		return nil, err
	}
	var instances []Instance
	for _, g := range groups {
		ordinals := n.deal(g)
		if len(ordinals) < g.count {
			return nil, g.tooFewOrdinals(len(ordinals))
		}
		for _, ordinal := range ordinals {
			instances = append(instances, Instance{Name: FlatName(workload, ordinal), Template: g.template, Ordinal: ordinal})
		}
	}
	slices.SortFunc(instances, func(a, b Instance) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	return instances, nil
}

func checkDisjoint(groups []group) error {
	type owned struct {
		appsv1.Range
		template string
	}
	var all []owned
	for _, g := range groups {
		for _, r := range g.ordinals {
			all = append(all, owned{r, g.template})
		}
	}
	slices.SortStableFunc(all, func(a, b owned) int { return cmp.Compare(a.Start, b.Start) })
	furthest := owned{Range: appsv1.Range{End: -1}}
	for _, r := range all {
		if r.Start <= furthest.End && r.template != furthest.template {
			return fmt.Errorf("%s and %s both list the ordinal %d", describeTemplate(furthest.template), describeTemplate(r.template), r.Start)
		}
		if r.End > furthest.End {
			furthest = r
		}
	}
	return nil
}

// deal keeps the lowest of the ordinals that a template has, and adds the lowest that it may have.
func (n flatNamer) deal(g group) (ordinals []int32) {
	for ordinal, holder := range n.holders {
		if holder == g.template && n.mayKeep(g, ordinal) {
			ordinals = append(ordinals, ordinal)
		}
	}
	slices.Sort(ordinals)
	ordinals = ordinals[:min(len(ordinals), g.count)]
	take := func(free func(holder string, held bool) bool) {
		for ordinal := range n.candidates(g) {
			if len(ordinals) == g.count {
				return
			}
			if holder, held := n.holders[ordinal]; !n.offline.Has(ordinal) && free(holder, held) {
				ordinals, n.holders[ordinal] = append(ordinals, ordinal), g.template
			}
		}
	}
	if len(g.ordinals) == 0 {
		take(func(_ string, held bool) bool { return !held })
		return ordinals
	}
	// A pod moves at once to or from the component's own replicas. Between two templates, it moves only if it must.
	take(func(holder string, held bool) bool { return !held || (holder == "") != (g.template == "") })
	take(func(holder string, _ bool) bool { return holder != g.template })
	return ordinals
}

// mayKeep reports whether an ordinal is one that a template lists or, if it lists none, one that no other does.
func (n flatNamer) mayKeep(g group, ordinal int32) bool {
	switch {
	case n.offline.Has(ordinal):
		return false
	case len(g.ordinals) > 0:
		return covers(g.ordinals, ordinal)
	}
	return !slices.ContainsFunc(n.groups, func(other group) bool { return covers(other.ordinals, ordinal) })
}

func covers(ranges []appsv1.Range, ordinal int32) bool {
	return slices.ContainsFunc(ranges, func(r appsv1.Range) bool { return r.Start <= ordinal && ordinal <= r.End })
}

// candidates yields, from the lowest, the ordinals that a template lists or else those that none does.
func (n flatNamer) candidates(g group) iter.Seq[int32] {
	if len(g.ordinals) > 0 {
		return ascending(g.ordinals)
	}
	var listed, gaps []appsv1.Range
	for _, other := range n.groups {
		listed = append(listed, other.ordinals...)
	}
	slices.SortFunc(listed, byStart)
	var next int64
	for _, r := range listed {
		if int64(r.Start) > next {
			gaps = append(gaps, appsv1.Range{Start: int32(next), End: r.Start - 1})
		}
		next = max(next, int64(r.End)+1)
	}
	if next <= math.MaxInt32 {
		gaps = append(gaps, appsv1.Range{Start: int32(next), End: math.MaxInt32})
	}
	return ascending(gaps)
}

// TemplateListing returns the instance template whose ordinals include one, if there is any.
func TemplateListing(templates []appsv1.InstanceTemplate, ordinal int32) (name string, found bool) {
	for _, t := range templates {
		if covers(t.Ordinals.Ranges, ordinal) || slices.Contains(t.Ordinals.Discrete, ordinal) {
			return t.Name, true
		}
	}
	return "", false
}
