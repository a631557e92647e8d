package vars

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

const strategyIndividual = "individual"

// selected returns the components and shards that a var reads, by name.
func (r *resolver) selected(selector appsv1.ObjectSelector) ([]*layout.InstanceSet, error) {
	several := selector.MultipleClusterObjectOption
	if selector.CompDef == "" || several == nil && apis.Matches(selector.CompDef, r.self.Component.Def.Name) {
		return []*layout.InstanceSet{r.self}, nil
	}
	// All that the spec asks for are known at once. So to require them all only leaves out a shard that is on its way out.
	exact := several != nil && several.RequireAllComponentObjects
	matches := slices.DeleteFunc(r.l.InstanceSets(), func(other *layout.InstanceSet) bool {
		def := other.Component.Def
		leaving := other.Surplus && (exact || r.workload.Removed(other))
		return def == nil || !apis.Matches(selector.CompDef, def.Name) || leaving && other != r.self
	})
	if len(matches) > 1 && several == nil {
		return nil, fmt.Errorf("compDef %s matches %d components", selector.CompDef, len(matches))
	}
	slices.SortFunc(matches, func(a, b *layout.InstanceSet) int { return cmp.Compare(a.Name, b.Name) })
	return matches, nil
}

// fromComponents reads a var from each component that a selector chooses. With only one, no strategy applies.
func (r *resolver) fromComponents(selector appsv1.ObjectSelector, read func(*layout.InstanceSet) (*value, error)) ([]value, error) {
	matches, err := r.selected(selector)
	if err != nil {
		return nil, err
	}
	if len(matches) == 0 && !selector.Optional {
		return nil, fmt.Errorf("compDef %s matches no component", selector.CompDef)
	}
	// Each is named after its component for now.
	each, found := make([]value, len(matches)), false
	for i, of := range matches {
		v, err := read(of)
		if mayLack := selector.Optional && errors.Is(err, errNoObject); err != nil && !mayLack {
			return nil, err
		}
		if v != nil {
			each[i], found = *v, true
		}
		each[i].Name = of.Name
	}
	switch several := selector.MultipleClusterObjectOption; {
	case !found:
		return nil, nil
	case len(each) == 1:
		return each, nil
	case several.Strategy == strategyIndividual:
		return r.individual(each), nil
	default:
		return r.combined(each, cmp.Or(several.CombinedOption, &appsv1.CombinedOption{}))
	}
}

// individual gives each component a var NAME_COMPONENT, and leaves NAME empty.
func (r *resolver) individual(each []value) []value {
	credential := slices.ContainsFunc(each, func(v value) bool { return v.credential })
	all := []value{{credential: credential}}
	for _, v := range each {
		v.Name, v.credential = r.current+"_"+strings.ToUpper(strings.ReplaceAll(v.Name, "-", "_")), credential
		all = append(all, v)
	}
	return all
}

// combined joins the pairs COMPONENT:VALUE.
func (r *resolver) combined(each []value, option *appsv1.CombinedOption) ([]value, error) {
	format := cmp.Or(option.FlattenFormat, &appsv1.FlattenFormat{Delimiter: ",", KeyValueDelimiter: ":"})
	var joined value
	var pairs []string
	for _, v := range each {
		if v.from != nil {
			return nil, errors.New("the strategy combined cannot join values that are in Secrets or ConfigMaps")
		}
		pairs = append(pairs, v.Name+format.KeyValueDelimiter+v.Value)
		joined.credential = joined.credential || v.credential
		joined.byRole, joined.pending = joined.byRole || v.byRole, joined.pending || v.pending
	}
	joined.Value = strings.Join(pairs, format.Delimiter)
	if option.NewVarSuffix == "" {
		return []value{joined}, nil
	}
	joined.Name = r.current + "_" + option.NewVarSuffix
	return []value{{}, joined}, nil
}

// ReadsShards reports whether a definition has a var over several components of its own kind.
func ReadsShards(def *appsv1.ComponentDefinition) bool {
	return slices.ContainsFunc(def.Spec.Vars, func(v appsv1.EnvVar) bool {
		if v.ValueFrom == nil {
			return false
		}
		selector := selectorOf(v.ValueFrom)
		return selector.MultipleClusterObjectOption != nil && selector.CompDef != "" && apis.Matches(selector.CompDef, def.Name)
	})
}
