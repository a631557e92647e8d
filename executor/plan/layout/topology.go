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
		byDefault := spec.Topology == "" && t.Default
		return t.Name == spec.Topology || byDefault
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
		if !c.Template && l.Component(c.Name) == nil {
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

// topologyEntry returns the name and the definition pattern under which the topology lists a component.
func (l *Layout) topologyEntry(c *Component) (name, definition string) {
	if c.Sharding != nil {
		for _, s := range l.Topology.Shardings {
			if s.Name == c.Name {
				return s.Name, s.ShardingDef
			}
		}
		return "", ""
	}
	for _, entry := range l.Topology.Components {
		if entry.Name == c.Name {
			return entry.Name, entry.CompDef
		}
		if entry.Template && strings.HasPrefix(c.Name, entry.Name) {
			name, definition = entry.Name, entry.CompDef
		}
	}
	return name, definition
}

// definitionPattern returns what selects the component's ComponentDefinition.
func (l *Layout) definitionPattern(c *Component) (string, error) {
	var name, inherited string
	if l.Topology != nil {
		if name, inherited = l.topologyEntry(c); name == "" {
			return "", fmt.Errorf("topology %s of ClusterDefinition %s has no such component", l.Topology.Name, l.Cluster.Spec.ClusterDef)
		}
	}
	if c.Sharding != nil {
		if pattern := cmp.Or(c.Sharding.ShardingDef, inherited); pattern != "" {
			found := l.matching(record.KindShardingDefinition, pattern)
			if len(found) > 0 {
				c.ShardingDef = record.As[appsv1.ShardingDefinition](found[len(found)-1])
			}
			if c.ShardingDef == nil {
				return "", AbsentError{record.Ref{Kind: record.KindShardingDefinition, Name: pattern}}
			}
			inherited = c.ShardingDef.Spec.Template.CompDef
		}
	}
	if pattern := cmp.Or(c.Spec.ComponentDef, inherited); pattern != "" {
		return pattern, nil
	}
	return "", errors.New("componentDef is empty, and no topology supplies one")
}

// Before returns the components that an order of the topology puts in earlier stages than c.
func (l *Layout) Before(c *Component, order func(*appsv1.TopologyOrders) []string) (earlier []*Component) {
	if l.Topology == nil || l.Topology.Orders == nil {
		return nil
	}
	stage := func(c *Component) int {
		name, _ := l.topologyEntry(c)
		return slices.IndexFunc(order(l.Topology.Orders), func(names string) bool {
			return slices.Contains(strings.Split(strings.ReplaceAll(names, " ", ""), ","), name)
		})
	}
	own := stage(c)
	for _, other := range l.Components {
		if s := stage(other); s >= 0 && s < own {
			earlier = append(earlier, other)
		}
	}
	return earlier
}

// TopologyDefinition returns the pattern by which the topology selects a component's definition, or "".
func (l *Layout) TopologyDefinition(c *Component) string {
	if l.Topology == nil || c.Sharding != nil {
		return ""
	}
	_, definition := l.topologyEntry(c)
	return definition
}
