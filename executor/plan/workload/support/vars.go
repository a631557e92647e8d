package support

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

func (f *fields) varsOfComponent(c *layout.Component) {
	for _, ref := range c.Spec.ServiceRefs {
		f.add(ref.ClusterServiceSelector != nil, "serviceRefs.clusterServiceSelector")
		f.add(ref.Cluster != "", "serviceRefs.cluster")
	}
}

func (f *fields) varsOfDefinition(def *appsv1.ComponentDefinition) {
	const several = "vars.multipleClusterObjectOption"
	for _, v := range def.Spec.Vars {
		f.add(v.Expression != "", "vars.expression")
		if from := v.ValueFrom; from != nil {
			f.add(from.ComponentVarRef != nil && from.ComponentVarRef.MultipleClusterObjectOption != nil, several)
			f.add(from.CredentialVarRef != nil && from.CredentialVarRef.MultipleClusterObjectOption != nil, several)
			f.add(from.ServiceVarRef != nil && from.ServiceVarRef.MultipleClusterObjectOption != nil, several)
			f.add(from.ResourceVarRef != nil && from.ResourceVarRef.MultipleClusterObjectOption != nil, several)
		}
	}
}
