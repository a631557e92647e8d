package workload

import (
	"cmp"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// reports says that the sidecars send Events.
func (its *instanceSet) reports() bool {
	actions := its.Component.Actions()
	return actions.RoleProbe != nil || actions.AvailableProbe != nil || its.copiesData()
}

// namedServiceAccount returns the one that the spec or the definition names, or "".
func (its *instanceSet) namedServiceAccount() string {
	return cmp.Or(its.Component.Spec.ServiceAccountName, its.Component.Def.Spec.Runtime.ServiceAccountName)
}

// serviceAccount returns the one that new pods run as. It is empty for the namespace's default.
func (its *instanceSet) serviceAccount() string {
	if its.namedServiceAccount() == "" && its.reports() {
		return apis.AgentName(its.Workload)
	}
	return its.namedServiceAccount()
}

// rightsResources returns the sidecars' right to report.
func (its *instanceSet) rightsResources() (all []ownedResource) {
	if !its.reports() {
		return nil
	}
	const why = "let the sidecars report roles"
	name := apis.AgentName(its.Workload)
	add := func(kind record.Kind, fields draft.Fields) {
		all = append(all, ownedResource{kind: kind, name: name, why: why, fields: fields, applied: hash(fields)})
	}
	if its.namedServiceAccount() == "" {
		add(record.KindServiceAccount, draft.Fields{})
	}
	createEvents := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}}
	add(record.KindRole, draft.Fields{"rules": []rbacv1.PolicyRule{createEvents}})
	add(record.KindRoleBinding, draft.Fields{
		"roleRef":  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: string(record.KindRole), Name: name},
		"subjects": []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: its.p.l.Cluster.Namespace, Name: its.serviceAccount()}},
	})
	return all
}
