package store

import (
	"slices"

	"github.com/opslog/opslog/events/record"
)

// addConfigRenderers adds the ParamConfigRenderers of ComponentDefinitions, with their ParametersDefinitions.
func (l *loader) addConfigRenderers(definitions []*record.Object) {
	for _, seq := range l.tx.seqs(key(tableShared, string(record.KindConfigRenderer))) {
		o := l.tx.ObjectAt(seq)
		if o == nil || o.ConfigRenderer == nil {
			continue
		}
		if !slices.ContainsFunc(definitions, func(def *record.Object) bool { return def.Name == o.ConfigRenderer.ComponentDef }) {
			continue
		}
		l.add(seq)
		for _, name := range o.ConfigRenderer.ParametersDefs {
			l.addShared(record.KindParametersDefinition, "", name)
		}
	}
}
