package support

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

func (f *fields) filesOfComponent(c *layout.Component) {
	for _, config := range c.Spec.Configs {
		f.add(config.Reconfigure != nil, "configs.reconfigure")
		f.add(config.ExternalManaged != nil && *config.ExternalManaged, "configs.externalManaged")
	}
}

func (f *fields) filesOfDefinition(def *appsv1.ComponentDefinition) {
	for _, config := range def.Spec.Configs {
		f.add(config.ExternalManaged, "configs.externalManaged")
	}
}
