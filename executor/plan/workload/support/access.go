package support

import (
	"cmp"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

func (f *fields) accessOfComponent(c *layout.Component) {
	f.add(c.Spec.TLS, "tls")
	f.add(len(c.Spec.SystemAccounts) > 0, "systemAccounts")
}

func (f *fields) accessOfDefinition(def *appsv1.ComponentDefinition) {
	f.add(len(def.Spec.PolicyRules) > 0, "policyRules")
	for _, account := range def.Spec.SystemAccounts {
		f.add(cmp.Or(account.PasswordConfig, &account.PasswordGenerationPolicy).Seed != "", "passwordGenerationPolicy.seed")
	}
}

func (f *fields) accessOfSharding(def *appsv1.ShardingDefinition) {
	f.add(len(def.Spec.SystemAccounts) > 0, "systemAccounts")
}
