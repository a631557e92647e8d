package support

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

// annotationCustomTemplate, on a component, has KubeBlocks merge a user's template into an externally managed config.
const annotationCustomTemplate = "config.kubeblocks.io/custom-template"

func (f *fields) filesOfComponent(c *layout.Component) {
	f.add(c.Spec.Annotations[annotationCustomTemplate] != "", "the annotation "+annotationCustomTemplate)
	for _, config := range c.Spec.Configs {
		f.add(config.Reconfigure != nil && string(config.Reconfigure.Raw) != "false", "configs.reconfigure")
		f.add(config.ReconfigureAction != nil, "configs.reconfigureAction")
		f.add(len(config.ReconfigureArgs) > 0, "configs.reconfigureArgs")
		f.add(config.ConfigHash != "", "configs.configHash")
		f.add(config.Restart, "configs.restart")
	}
}

// filesOfDefinition refuses an action that reloads a changed file, unless the change rolls the pods and so needs none.
func (f *fields) filesOfDefinition(def *appsv1.ComponentDefinition) {
	for _, t := range slices.Concat(def.Spec.Configs, def.Spec.Scripts) {
		f.add(t.Reconfigure != nil && !t.ExternalManaged && !t.RestartOnFileChange, "a template's reconfigure")
	}
	for _, t := range def.Spec.Scripts {
		f.add(t.ExternalManaged, "scripts.externalManaged")
	}
}
