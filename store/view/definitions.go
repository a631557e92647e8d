package view

import (
	"maps"
	"slices"

	"github.com/opslog/opslog/events/record"
)

func (v *View) takeFormer(r *record.Record) bool {
	o := r.Object()
	if o != nil {
		v.Former = append(v.Former, o)
	}
	return o != nil
}

// Definitions returns the view's definitions, by kind and name.
func (v *View) Definitions() (definitions []*record.Object) {
	for _, kind := range slices.Sorted(maps.Keys(v.live)) {
		if kind.Definition() {
			definitions = append(definitions, v.live[kind]...)
		}
	}
	return definitions
}

// WithDefinitions returns a copy of the view that has these definitions in place of its own.
func (v *View) WithDefinitions(definitions []*record.Object) *View {
	other := *v
	other.live = maps.Clone(v.live)
	maps.DeleteFunc(other.live, func(kind record.Kind, _ []*record.Object) bool { return kind.Definition() })
	for _, o := range slices.SortedFunc(slices.Values(definitions), byName) {
		other.live[o.Kind] = append(other.live[o.Kind], o)
	}
	return &other
}
