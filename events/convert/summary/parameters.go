package summary

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// ParametersDefinition summarizes a ParametersDefinition.
func ParametersDefinition(_ *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	var definition parametersv1.ParametersDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &definition); err != nil {
		return err
	}
	spec := definition.Spec
	o.ParametersDefinition = &record.ParametersDefinition{
		FileName: spec.FileName, HasSchema: spec.ParametersSchema != nil, Immutable: append([]string(nil), spec.ImmutableParameters...),
	}
	if reload := spec.ReloadAction; reload != nil {
		o.ParametersDefinition.AutoReload = reload.AutoTrigger != nil
		o.ParametersDefinition.NeedsReload = reload.AutoTrigger == nil && !ptr.Deref(spec.MergeReloadAndRestart, true)
		if reload.ShellTrigger != nil {
			o.ParametersDefinition.Tools = scrubbedTools(reload.ShellTrigger.ToolsSetup)
		}
	}
	return nil
}

func scrubbedTools(setup *parametersv1.ToolsSetup) *parametersv1.ToolsSetup {
	if setup == nil {
		return nil
	}
	// A command that shows a credential must not be recorded, and could not be run without it.
	for i, tool := range setup.ToolConfigs {
		if line := strings.Join(tool.Command, " "); redact.ScrubForms(line) != line {
			setup.ToolConfigs[i].Command = []string{record.Redacted}
		}
	}
	return setup
}

// ConfigRenderer summarizes a ParamConfigRenderer.
func ConfigRenderer(_ *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	var renderer parametersv1.ParamConfigRenderer
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &renderer); err != nil {
		return err
	}
	o.ConfigRenderer = &renderer.Spec
	return nil
}
