package view

import (
	"strings"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// Dependencies returns the names of the ops that must succeed before op starts.
func Dependencies(op *record.Object) []string {
	return strings.FieldsFunc(op.Annotations[apis.AnnotationDependsOn], func(r rune) bool { return r == ',' || r == ' ' })
}

// TTL returns for how many seconds an op is kept once it has ended in phase. Zero is for ever.
func TTL(spec *opsv1.OpsRequestSpec, phase opsv1.OpsPhase) int32 {
	if phase == opsv1.OpsSucceed {
		return spec.TTLSecondsAfterSucceed
	}
	return spec.TTLSecondsAfterUnsuccessfulCompletion
}

// RequestedDefinitions returns the ComponentDefinitions that op would move components to.
func RequestedDefinitions(op *record.Object) []string {
	request := record.As[opsv1.OpsRequest](op)
	if request == nil || request.Spec.Upgrade == nil {
		return nil
	}
	var names []string
	for _, c := range request.Spec.Upgrade.Components {
		if c.ComponentDefinitionName != nil {
			names = append(names, *c.ComponentDefinitionName)
		}
	}
	return names
}
