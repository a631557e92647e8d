package workload

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
)

// reports says that the sidecars send Events.
func (its *instanceSet) reports() bool {
	actions := its.Component.Actions()
	return actions.RoleProbe != nil || actions.AvailableProbe != nil || its.copiesData()
}

func (its *instanceSet) declaresRights() bool { return len(its.Component.Def.Spec.PolicyRules) > 0 }

// namedServiceAccount returns the one that the spec or the definition names, or "".
func (its *instanceSet) namedServiceAccount() string {
	return cmp.Or(its.Component.Spec.ServiceAccountName, its.Component.Def.Spec.Runtime.ServiceAccountName)
}

// makesServiceAccount says that the pods need rights, which the namespace's default account must not get.
func (its *instanceSet) makesServiceAccount() bool {
	return its.namedServiceAccount() == "" && (its.reports() || its.declaresRights())
}

// serviceAccount returns the one that new pods run as. It is empty for the namespace's default.
func (its *instanceSet) serviceAccount() string {
	if its.makesServiceAccount() {
		return apis.AgentName(its.Workload)
	}
	return its.namedServiceAccount()
}

// rightsResources returns the pods' account, the sidecars' right to report, and the rights that the definition declares.
func (its *instanceSet) rightsResources() (all []ownedResource) {
	name, why := apis.AgentName(its.Workload), "give the pods the rights that their definition declares"
	if its.reports() {
		why = "let the sidecars report roles"
	}
	if its.makesServiceAccount() {
		all = append(all, plainResource(record.KindServiceAccount, name, why, draft.Fields{}))
	}
	if its.reports() {
		createEvents := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}}
		all = append(all, role(name, why, createEvents), its.roleBinding(name, name, why))
	}
	if its.declaresRights() {
		all = append(all, its.declaredRights()...)
	}
	return all
}

// declaredRights are named after the definition and the account, so that in a roll to others the old pods keep what they need.
func (its *instanceSet) declaredRights() []ownedResource {
	const why = "give the pods the rights that their definition declares"
	def := its.Component.Def
	name := its.Workload + "." + def.Name
	rules, binding := role(name, why, def.Spec.PolicyRules...), its.roleBinding(name, name, why)
	// A binding to a Role that was refused would be refused too, for a reason that misleads.
	binding.blocked = func() bool { return its.d.View.Get(record.KindRole, name) == nil }
	// Otherwise whoever may create a Cluster could give these rights to any account of the namespace, and use that one's.
	if account := its.Component.Spec.ServiceAccountName; account != "" {
		binding.name += "." + account
		binding.content = &record.Content{Consent: &record.Consent{Account: account, Cluster: its.p.l.Cluster.Name}}
		binding.refusal = &refusal{wait.AccountNotLent, wait.Facts{"account": account, "cluster": its.p.l.Cluster.Name}}
	}
	return []ownedResource{rules, binding}
}

func plainResource(kind record.Kind, name, why string, fields draft.Fields) ownedResource {
	return ownedResource{kind: kind, name: name, why: why, fields: fields, applied: hash(fields)}
}

func role(name, why string, rules ...rbacv1.PolicyRule) ownedResource {
	return plainResource(record.KindRole, name, why, draft.Fields{"rules": rules})
}

func (its *instanceSet) roleBinding(name, role, why string) ownedResource {
	return plainResource(record.KindRoleBinding, name, why, draft.Fields{
		"roleRef":  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: string(record.KindRole), Name: role},
		"subjects": []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: its.p.l.Cluster.Namespace, Name: its.serviceAccount()}},
	})
}

// withdrawRights deletes those that the spec no longer yields, once no pod is from an earlier spec. The pods need not be well.
func (its *instanceSet) withdrawRights(surplus []*record.Object) {
	rights := slices.DeleteFunc(slices.Clone(surplus), func(o *record.Object) bool {
		return o.Kind != record.KindRole && o.Kind != record.KindRoleBinding
	})
	earlier := func(pod *record.Object) bool { return its.difference(pod) == otherRevision }
	if len(rights) > 0 && its.resourcesExist() && !slices.ContainsFunc(its.Pods, earlier) {
		its.deleteAll(rights, "the spec no longer yields it")
	}
}
