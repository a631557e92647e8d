package layout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

func (l *Layout) resolveTopology() error {
	spec := &l.Cluster.Spec
	if spec.ClusterDef == "" || !l.View.Knows(record.KindClusterDefinition) {
		return nil
	}
	def := record.As[appsv1.ClusterDefinition](l.View.Get(record.KindClusterDefinition, spec.ClusterDef))
	if def == nil {
		return AbsentError{record.Ref{Kind: record.KindClusterDefinition, Name: spec.ClusterDef}}
	}
	i := slices.IndexFunc(def.Spec.Topologies, func(t appsv1.Topology) bool {
		return t.Name == spec.Topology || spec.Topology == "" && t.Default
	})
	if i < 0 {
		return fmt.Errorf("ClusterDefinition %s has no topology %s", def.Name, cmp.Or(spec.Topology, "marked default"))
	}
	l.Topology = &def.Spec.Topologies[i]
	if spec.Topology == "" {
		l.Defaults = append(l.Defaults, draft.Change{Path: "/spec/topology", Value: l.Topology.Name})
	}
	var absent []draft.Fields
	for _, c := range l.Topology.Components {
		if !c.Template && l.Group(c.Name) == nil {
			absent = append(absent, draft.Fields{"name": c.Name, "replicas": 0})
		}
	}
	if len(spec.ComponentSpecs) == 0 && len(absent) > 0 {
		l.Defaults = append(l.Defaults, draft.Change{Path: "/spec/componentSpecs", Value: []draft.Fields{}})
	}
	for _, c := range absent {
		l.Defaults = append(l.Defaults, draft.Change{Path: "/spec/componentSpecs/-", Value: c})
	}
	return nil
}

// topologyEntry returns the name and the definition pattern under which the topology lists a group.
func (l *Layout) topologyEntry(g *Group) (name, definition string) {
	if g.Sharding != nil {
		for _, s := range l.Topology.Shardings {
			if s.Name == g.Name {
				return s.Name, s.ShardingDef
			}
		}
		return "", ""
	}
	for _, c := range l.Topology.Components {
		if c.Name == g.Name {
			return c.Name, c.CompDef
		}
		if c.Template && strings.HasPrefix(g.Name, c.Name) {
			name, definition = c.Name, c.CompDef
		}
	}
	return name, definition
}

// definitionPattern returns what selects the group's ComponentDefinition.
func (l *Layout) definitionPattern(g *Group) (string, error) {
	var name, inherited string
	if l.Topology != nil {
		if name, inherited = l.topologyEntry(g); name == "" {
			return "", fmt.Errorf("topology %s of ClusterDefinition %s has no such component", l.Topology.Name, l.Cluster.Spec.ClusterDef)
		}
	}
	if g.Sharding != nil {
		if pattern := cmp.Or(g.Sharding.ShardingDef, inherited); pattern != "" {
			found := l.matching(record.KindShardingDefinition, pattern)
			if len(found) > 0 {
				g.ShardingDef = record.As[appsv1.ShardingDefinition](found[len(found)-1])
			}
			if g.ShardingDef == nil {
				return "", AbsentError{record.Ref{Kind: record.KindShardingDefinition, Name: pattern}}
			}
			inherited = g.ShardingDef.Spec.Template.CompDef
		}
	}
	if pattern := cmp.Or(g.Spec.ComponentDef, inherited); pattern != "" {
		return pattern, nil
	}
	return "", errors.New("componentDef is empty, and no topology supplies one")
}

// Before returns the groups that an order of the topology puts in earlier stages than g.
func (l *Layout) Before(g *Group, order func(*appsv1.TopologyOrders) []string) (earlier []*Group) {
	if l.Topology == nil || l.Topology.Orders == nil {
		return nil
	}
	stage := func(g *Group) int {
		name, _ := l.topologyEntry(g)
		return slices.IndexFunc(order(l.Topology.Orders), func(names string) bool {
			return slices.Contains(strings.Split(strings.ReplaceAll(names, " ", ""), ","), name)
		})
	}
	own := stage(g)
	for _, other := range l.Groups {
		if s := stage(other); s >= 0 && s < own {
			earlier = append(earlier, other)
		}
	}
	return earlier
}

// TopologyDefinition returns the pattern by which the topology selects a component's definition, or "".
func (l *Layout) TopologyDefinition(g *Group) string {
	if l.Topology == nil || g.Sharding != nil {
		return ""
	}
	_, definition := l.topologyEntry(g)
	return definition
}
