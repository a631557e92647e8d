// Package permissions lists what the engine asks of Kubernetes in each mode.
// It is not a supported API.
package permissions

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Modes lists the engine's modes, the one that asks least first.
var Modes = []string{observe, operate, standalone}

const (
	observe    = "observe"
	operate    = "operate"
	standalone = "standalone"

	core         = ""
	apps         = "apps.kubeblocks.io"
	operations   = "operations.kubeblocks.io"
	workloads    = "workloads.kubeblocks.io"
	protection   = "dataprotection.kubeblocks.io"
	parameters   = "parameters.kubeblocks.io"
	coordination = "coordination.k8s.io"
)

// A Grant is some verbs on some resources of one API group.
type Grant struct {
	Group     string
	Resources []string
	// Name is empty for every object.
	Name  string
	Verbs []string
	// ClusterScoped resources need a ClusterRole even if the engine watches only some namespaces.
	ClusterScoped bool
	// Without says what is lost without the grant. If it is empty, the mode cannot run.
	Without string
	modes   []string
}

func list(words ...string) []string { return words }

var (
	read        = list("get", "list", "watch")
	supply      = append(list("create", "patch", "delete"), read...)
	definitions = list("componentdefinitions", "componentversions", "clusterdefinitions", "shardingdefinitions")
	writing     = list(operate, standalone)
)

const (
	vaguer = "explanations are vaguer"
	// lease is the name of every Lease of opslog's.
	lease = "opslog"
)

var table = []Grant{
	{modes: Modes, Group: apps, Resources: list("clusters"), Verbs: read},
	{modes: Modes, Group: operations, Resources: list("opsrequests"), Verbs: read},
	{modes: Modes, Group: core, Resources: list("pods"), Verbs: read},
	{modes: Modes, Group: core, Resources: list("resourcequotas"), Verbs: read, Without: vaguer},
	{modes: Modes, Group: core, Resources: list("nodes"), Verbs: read, ClusterScoped: true, Without: "a plan cannot tell that a pod fits no node"},
	{modes: Modes, Group: "storage.k8s.io", Resources: list("storageclasses"), Verbs: read, ClusterScoped: true, Without: vaguer},
	{modes: Modes, Group: core, Resources: list("namespaces"), Name: "kube-system", Verbs: list("get"), ClusterScoped: true,
		Without: "a command with --context may be unable to tell that the engine watches that cluster"},

	{modes: list(observe), Group: core, Resources: list("persistentvolumeclaims", "services", "events"), Verbs: read, Without: vaguer},
	{modes: list(observe), Group: apps, Resources: definitions, Verbs: read, ClusterScoped: true, Without: vaguer},
	{modes: list(observe), Group: apps, Resources: list("servicedescriptors", "components"), Verbs: read, Without: vaguer},
	{modes: list(observe), Group: workloads, Resources: list("instancesets"), Verbs: read, Without: vaguer},

	{modes: writing, Group: core, Resources: list("persistentvolumeclaims", "services", "events"), Verbs: read},
	{modes: writing, Group: apps, Resources: definitions, Verbs: read, ClusterScoped: true},
	{modes: writing, Group: apps, Resources: list("servicedescriptors", "components"), Verbs: read},
	{modes: writing, Group: workloads, Resources: list("instancesets"), Verbs: read},
	{modes: writing, Group: apps, Resources: list("clusters"), Verbs: list("patch")},
	{modes: writing, Group: operations, Resources: list("opsrequests"), Verbs: list("patch", "delete")},
	{modes: writing, Group: operations, Resources: list("opsrequests/status"), Verbs: list("patch")},
	{modes: writing, Group: core, Resources: list("events"), Verbs: list("create")},
	{modes: writing, Group: coordination, Resources: list("leases"), Name: lease, Verbs: list("get", "list"), ClusterScoped: true},
	{modes: writing, Group: coordination, Resources: list("leases"), Name: lease, Verbs: list("create", "update", "delete")},

	{modes: list(operate), Group: parameters, Resources: list("parameters"), Verbs: append(list("create"), read...), Without: "no Reconfiguring op runs"},
	{modes: list(operate), Group: protection, Resources: list("backups"), Verbs: append(list("create"), read...), Without: "no Backup or Restore op runs"},
	{modes: list(operate), Group: protection, Resources: list("backuppolicies"), Verbs: read, Without: "no Backup op runs"},
	{modes: list(operate), Group: apps, Resources: list("clusters"), Verbs: list("create"), Without: "no Restore op runs"},
	{modes: list(operate), Group: core, Resources: list("configmaps"), Verbs: list("get"), Without: "most Switchover ops fail"},

	{modes: list(standalone), Group: apps, Resources: list("clusters/status"), Verbs: list("patch")},
	{modes: list(standalone), Group: core, Resources: list("pods", "persistentvolumeclaims", "services"), Verbs: list("create", "patch", "delete")},
	{modes: list(standalone), Group: core, Resources: list("pods/resize"), Verbs: list("patch")},
	{modes: list(standalone), Group: core, Resources: list("secrets", "configmaps", "serviceaccounts"), Verbs: supply},
	{modes: list(standalone), Group: rbacv1.GroupName, Resources: list("roles", "rolebindings"), Verbs: supply},
}

// ClientRules returns what lets a user's opslog command see which engine runs, and for which Kubernetes cluster.
func ClientRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: list(coordination), Resources: list("leases"), ResourceNames: list(lease), Verbs: list("get")},
		{APIGroups: list(core), Resources: list("namespaces"), ResourceNames: list("kube-system"), Verbs: list("get")},
	}
}

// For returns the grants of a mode, or none if there is no such mode.
func For(mode string) []Grant {
	return slices.DeleteFunc(slices.Clone(table), func(g Grant) bool { return !slices.Contains(g.modes, mode) })
}

// Rules returns every grant of a mode as the rules of a ClusterRole.
func Rules(mode string) (rules []rbacv1.PolicyRule) {
	for _, g := range For(mode) {
		rule := rbacv1.PolicyRule{APIGroups: list(g.Group), Resources: slices.Clone(g.Resources), Verbs: slices.Clone(g.Verbs)}
		if g.Name != "" {
			rule.ResourceNames = list(g.Name)
		}
		rules = append(rules, rule)
	}
	return rules
}
