package custom

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	schemaerrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// schema is what a definition says of its parameters.
type schema struct{ spec.Schema }

// schemaOf keeps only the name of a property that has digests, if the definition comes from the log.
func schemaOf(definition *opsv1.OpsDefinition, recorded bool) (s schema, err error) {
	given := definition.Spec.ParametersSchema
	if given == nil || given.OpenAPIV3Schema == nil {
		return s, nil
	}
	var fields map[string]any
	if err := json.Unmarshal(given.OpenAPIV3Schema.Raw, &fields); err != nil {
		return s, Invalid("the parametersSchema of OpsDefinition %s cannot be read: %s", definition.Name, err)
	}
	properties, _ := fields["properties"].(map[string]any)
	for name, property := range properties {
		if recorded && strings.Contains(fmt.Sprint(property), record.DigestPrefix) {
			properties[name] = map[string]any{}
		}
	}
	raw, _ := json.Marshal(fields) // It is made of JSON.
	if err := json.Unmarshal(raw, &s.Schema); err != nil {
		return s, Invalid("the parametersSchema of OpsDefinition %s cannot be read: %s", definition.Name, err)
	}
	// The validator panics at a reference.
	if strings.Contains(string(raw), `"$ref":`) {
		return s, Invalid("the parametersSchema of OpsDefinition %s has a $ref, which is not supported", definition.Name)
	}
	return s, nil
}

// withDefaults adds the parameters that the request leaves out, and for which the schema has a default.
func (s schema) withDefaults(given []opsv1.CustomParameter) []opsv1.CustomParameter {
	all := slices.Clone(given)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		isGiven := slices.ContainsFunc(given, func(p opsv1.CustomParameter) bool { return p.Name == name })
		if value := s.Properties[name].Default; value != nil && !isGiven {
			all = append(all, opsv1.CustomParameter{Name: name, Value: asText(value)})
		}
	}
	return all
}

func asText(value any) string {
	switch value := value.(type) {
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case []any:
		var items []string
		for _, item := range value {
			items = append(items, asText(item))
		}
		return strings.Join(items, ",")
	}
	return fmt.Sprint(value)
}

// constrains reports whether the schema could refuse any text as the value of a parameter.
func (s schema) constrains(name string) bool {
	p := s.Properties[name]
	isText := len(p.Type) == 0 || p.Type.Contains("string")
	shaped := len(p.Enum) > 0 || p.Pattern != "" || p.MinLength != nil || p.MaxLength != nil || p.Format != "" && p.Format != "password"
	combined := len(p.AllOf)+len(p.AnyOf)+len(p.OneOf) > 0 || p.Not != nil
	return !isText || shaped || combined
}

// typed returns a parameter as the value of its type. An error never quotes it.
func (s schema) typed(name, text string) (any, error) {
	value, wanted := convert(s.Properties[name], text)
	if wanted != "" {
		return nil, Invalid("parameter %s must be %s", name, wanted)
	}
	return value, nil
}

// convert says what was wanted if the text is not that.
func convert(property spec.Schema, text string) (value any, wanted string) {
	switch t := property.Type; {
	case t.Contains("integer"):
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n, ""
		}
		return nil, "a whole number"
	case t.Contains("number"):
		if n, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) {
			return n, ""
		}
		return nil, "a number"
	case t.Contains("boolean"):
		if b, err := strconv.ParseBool(text); err == nil {
			return b, ""
		}
		return nil, "true or false"
	case t.Contains("array"):
		var item spec.Schema
		if property.Items != nil && property.Items.Schema != nil {
			item = *property.Items.Schema
		}
		var list []any
		for part := range strings.SplitSeq(text, ",") {
			if value, wanted = convert(item, part); wanted != "" {
				return nil, "a list, with commas, of which each item is " + wanted
			}
			list = append(list, value)
		}
		return list, ""
	}
	return text, ""
}

// check judges the parameters of one component. Of those in unknown, only the presence counts.
func (s schema) check(values map[string]string, unknown []string) error {
	lenient, document := s.Schema, map[string]any{}
	lenient.Properties = maps.Clone(s.Properties)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var err error
		if document[name], err = s.typed(name, values[name]); err != nil {
			return err
		}
	}
	for _, name := range unknown {
		if _, declared := lenient.Properties[name]; declared {
			lenient.Properties[name] = spec.Schema{}
		}
		document[name] = ""
	}
	var problems []string
	for _, err := range validate.NewSchemaValidator(&lenient, nil, "", strfmt.Default).Validate(document).Errors {
		problem := strings.TrimPrefix(strings.Replace(err.Error(), " in body", "", 1), ".")
		// This is the one error that quotes the value.
		if v, ok := errors.AsType[*schemaerrors.Validation](err); ok && v.Code() == schemaerrors.InvalidTypeCode {
			problem, _, _ = strings.Cut(problem, ": ")
		}
		problems = append(problems, problem)
	}
	if len(problems) > 0 {
		return Invalid("parameter %s", slices.Min(problems))
	}
	return nil
}
