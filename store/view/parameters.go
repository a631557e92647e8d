package view

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// ConfigRenderer returns the ParamConfigRenderer of a ComponentDefinition, or nil. Of several it takes the first by name.
func (v *View) ConfigRenderer(def *appsv1.ComponentDefinition) *record.Object {
	for _, o := range v.All(record.KindConfigRenderer) {
		if o.ConfigRenderer != nil && o.ConfigRenderer.Describes(def.Name, def.Spec.ServiceVersion) {
			return o
		}
	}
	return nil
}
