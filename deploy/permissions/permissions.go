// Package permissions lists what the engine asks of Kubernetes in each mode.
// It is not a supported API.
package permissions

import (
	"path"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// Modes lists the engine's modes, the one that asks least first.
var Modes = []string{string(record.ModeObserve), string(record.ModeOperate), string(record.ModeStandalone)}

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
}

// Logs lets an engine of any mode keep the tails of logs in the namespaces that it watches.
// A log can hold anything, so it is granted apart.
func Logs() []Grant {
	return []Grant{{Resources: list("pods/log"), Verbs: list("get"), Without: "why shows no log of a failed container"}}
}

// ManagerLogs is what it needs in the namespace of KubeBlocks' manager, if that is not among them.
func ManagerLogs() []Grant {
	const without = "why shows no lines of KubeBlocks' manager"
	return []Grant{
		{Resources: list("pods"), Verbs: list("list"), Without: without},
		{Resources: list("pods/log"), Verbs: list("get"), Without: without},
	}
}

func list(words ...string) []string { return words }

// ClientRules returns what lets a user's opslog command see which engine runs, and for which Kubernetes cluster.
func ClientRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: list(coordinationv1.GroupName), Resources: list("leases"), ResourceNames: list(apis.LeaseName), Verbs: list("get")},
		{APIGroups: list(""), Resources: list("namespaces"), ResourceNames: list(metav1.NamespaceSystem), Verbs: list("get")},
	}
}

// For returns the grants of a mode, or none if there is no such mode.
func For(mode string) (grants []Grant) {
	if !slices.Contains(Modes, mode) {
		return nil
	}
	for _, row := range kinds.All() {
		for _, access := range row.Access {
			if slices.Contains(access.Modes, record.Mode(mode)) {
				grants = add(grants, row, access)
			}
		}
	}
	// The rest are for objects that are not recorded.
	grants = append(grants, Grant{
		Resources: list("namespaces"), Name: metav1.NamespaceSystem, Verbs: list("get"), ClusterScoped: true,
		Without: "a command with --context may be unable to tell that the engine watches that cluster",
	})
	if record.Mode(mode) == record.ModeObserve {
		return grants
	}
	read := Grant{Group: coordinationv1.GroupName, Resources: list("leases"), Name: apis.LeaseName}
	write := read
	read.Verbs, read.ClusterScoped = list("get", "list"), true
	write.Verbs = list("create", "update", "delete")
	review := Grant{
		Group: authorizationv1.GroupName, Resources: list("subjectaccessreviews"), Verbs: list("create"), ClusterScoped: true,
		Without: kinds.NoOpsRollout,
	}
	if grants = append(grants, read, write, review); record.Mode(mode) == record.ModeStandalone {
		grants = append(grants, forAddons()...)
	}
	return grants
}

// forAddons are rights that the engine never uses. KubeBlocks' stock addons declare them in policyRules, and Kubernetes lets the
// engine grant only what it holds. The verbs escalate and bind would lift that limit, and so any limit on what a definition gets.
func forAddons() []Grant {
	const without = "a definition gets no pods if its policyRules "
	return []Grant{
		{Resources: list("configmaps", "pods"), Verbs: list("update"), Without: without + "update ConfigMaps or pods"},
		{
			Resources: list("endpoints"), Verbs: list("create", "update", "patch", "delete", "get", "list", "watch"),
			Without: without + "name Endpoints",
		},
		{Resources: list("pods/exec"), Verbs: list("create"), Without: without + "name pods/exec"},
	}
}

// add puts resources that are granted alike in one grant, which keeps a Role short.
func add(grants []Grant, row kinds.Row, access kinds.Access) []Grant {
	next := Grant{Group: row.GVR().Group, Verbs: access.Verbs, ClusterScoped: row.ClusterScoped, Without: access.Without}
	i := slices.IndexFunc(grants, func(g Grant) bool {
		return g.Group == next.Group && slices.Equal(g.Verbs, next.Verbs) &&
			g.ClusterScoped == next.ClusterScoped && g.Without == next.Without
	})
	if i < 0 {
		i, grants = len(grants), append(grants, next)
	}
	grants[i].Resources = append(grants[i].Resources, path.Join(row.Resource, access.Subresource))
	return grants
}

// Rules returns all that an engine uses in a mode, as the rules of a ClusterRole.
func Rules(mode string) []rbacv1.PolicyRule { return AsRules(append(For(mode), Logs()...)) }

// AsRules returns one rule for each grant.
func AsRules(grants []Grant) (rules []rbacv1.PolicyRule) {
	for _, g := range grants {
		rule := rbacv1.PolicyRule{APIGroups: list(g.Group), Resources: slices.Clone(g.Resources), Verbs: slices.Clone(g.Verbs)}
		if g.Name != "" {
			rule.ResourceNames = list(g.Name)
		}
		rules = append(rules, rule)
	}
	return rules
}
