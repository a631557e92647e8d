package fields

import (
	"encoding/json"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// IsSetting reports whether a field of a Parameter's spec is one of its Settings.
func IsSetting(field string) bool { return strings.Contains(field, "].parameters.") }

// Settings returns the database parameters that a Parameter or a Reconfiguring op sets, under names such as
// "parameters[mysql].max_connections". A value is a digest unless it cannot be a secret.
func Settings(o *record.Object) map[string]string {
	settings := map[string]string{}
	set := func(component, key string, value *string) {
		text := "(default)"
		if value != nil {
			text = *value
		}
		if text == "" {
			text = `""`
		}
		settings["parameters["+component+"]."+key] = text
	}
	if op := record.As[opsv1.OpsRequest](o); op != nil && op.Spec.Type == opsv1.TypeReconfiguring {
		for _, component := range op.Spec.Reconfigures {
			for _, p := range component.Parameters {
				set(component.ComponentName, p.Key, p.Value)
			}
		}
	}
	var parameter struct {
		ComponentParameters []struct {
			ComponentName string             `json:"componentName"`
			Parameters    map[string]*string `json:"parameters"`
		} `json:"componentParameters"`
	}
	if o.Kind == record.KindParameter && json.Unmarshal(o.Spec, &parameter) == nil {
		for _, component := range parameter.ComponentParameters {
			for key, value := range component.Parameters {
				set(component.ComponentName, key, value)
			}
		}
	}
	return settings
}
