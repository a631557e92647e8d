package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

// use says whether a manifest uses a field.
type use struct {
	field string
	used  bool
}

// refuse names the first field in use. What standalone lacks is never half run.
func refuse(owner string, uses ...use) error {
	for _, u := range uses {
		if u.used {
			return fmt.Errorf("%s uses %s, which standalone mode does not support", owner, u.field)
		}
	}
	return nil
}

func unsupportedCluster(cluster *appsv1.Cluster) error {
	var backup struct{ Enabled bool }
	if raw := cluster.Spec.Backup; raw != nil {
		backup.Enabled = json.Unmarshal(raw.Raw, &backup) != nil || backup.Enabled
	}
	return refuse("the Cluster",
		use{"spec.backup", backup.Enabled},
		use{"the annotation " + apis.AnnotationRestoreFrom, cluster.Annotations[apis.AnnotationRestoreFrom] != ""},
		use{"the annotation kubeblocks.io/host-network", cluster.Annotations["kubeblocks.io/host-network"] != ""},
	)
}

// unsupportedComponent names a field of a component or its definitions that standalone mode lacks.
func unsupportedComponent(c *layout.Component) error {
	sharding, actions := cmp.Or(c.ShardingDef, &appsv1.ShardingDefinition{}), shardActions(c)
	return cmp.Or(
		refuse("the Cluster", use{"tls", c.Spec.TLS}, use{"systemAccounts", len(c.Spec.SystemAccounts) > 0}),
		refuse("ShardingDefinition "+sharding.Name,
			use{"systemAccounts", len(sharding.Spec.SystemAccounts) > 0},
			use{"lifecycleActions.postProvision", actions.PostProvision != nil},
			use{"lifecycleActions.preTerminate", actions.PreTerminate != nil},
			selectorUse(layout.ActionShardAdd, actions.ShardAdd),
			selectorUse(layout.ActionShardRemove, actions.ShardRemove),
		),
		UnsupportedDefinition(c.Resolution),
	)
}

// unsupportedLaterFields names a field of KubeBlocks 1.1 or 1.2 that a component sets.
func unsupportedLaterFields(l *layout.Layout, c *layout.Component) error {
	if l.View.Epoch.Forecast {
		return nil
	}
	spec, sharding := c.Spec, cmp.Or(c.Sharding, &appsv1.ClusterSharding{})
	uses := []use{
		{"flatInstanceOrdinal", spec.FlatInstanceOrdinal},
		{"ordinals", len(spec.Ordinals.Ranges)+len(spec.Ordinals.Discrete) > 0},
		{"enableInstanceAPI", spec.EnableInstanceAPI},
		{"network", spec.Network != nil && apis.SetsAny(spec.Network.Raw)},
		{"persistentVolumeClaimName", slices.ContainsFunc(spec.VolumeClaimTemplates, namesClaims)},
		{"shardTemplates", len(sharding.ShardTemplates) > 0},
		{"offline", len(sharding.Offline) > 0},
	}
	for _, t := range spec.Instances {
		uses = append(uses, laterTemplateUses(t)...)
	}
	return cmp.Or(refuse("the Cluster", uses...), layout.CheckRestore(l.Object))
}

func namesClaims(t appsv1.VolumeClaimTemplate) bool { return t.PersistentVolumeClaimName != "" }

// UnsupportedTemplate names a field of a new instance template that standalone mode lacks.
func UnsupportedTemplate(t appsv1.InstanceTemplate) error {
	return refuse("the request", laterTemplateUses(t)...)
}

func laterTemplateUses(t appsv1.InstanceTemplate) []use {
	return []use{
		{"an instance template's compDef", t.CompDef != ""},
		{"an instance template's serviceVersion", t.ServiceVersion != ""},
		{"an instance template's canary", t.Canary},
		{"persistentVolumeClaimName", slices.ContainsFunc(t.VolumeClaimTemplates, namesClaims)},
	}
}

// UnsupportedDefinition names a field of a ComponentDefinition that standalone mode lacks.
func UnsupportedDefinition(r layout.Resolution) error {
	def, actions, roles := &r.Def.Spec, r.Actions(), layout.RolesOf(r.Def)
	unguarded := func(role appsv1.ReplicaRole) bool {
		return role.IsExclusive && (len(roles) == 1 || role.Name != roles[0])
	}
	return refuse("ComponentDefinition "+r.Def.Name,
		use{"configs.externalManaged", slices.ContainsFunc(def.Configs, func(t appsv1.FileTemplate) bool { return t.ExternalManaged })},
		use{"policyRules", len(def.PolicyRules) > 0},
		use{"disableDefaultHeadlessService", def.DisableDefaultHeadlessService},
		use{"isExclusive on a role that is not the highest of several", slices.ContainsFunc(def.Roles, unguarded)},
		use{"lifecycleActions.dataDump", actions.DataDump != nil},
		use{"lifecycleActions.dataLoad", actions.DataLoad != nil},
		use{"lifecycleActions.postProvision", actions.PostProvision != nil},
		use{"lifecycleActions.preTerminate", actions.PreTerminate != nil},
		use{"lifecycleActions.availableProbe", actions.AvailableProbe != nil},
		selectorUse(layout.ActionSwitchover, actions.Switchover),
		selectorUse(layout.ActionMemberJoin, actions.MemberJoin),
		selectorUse(layout.ActionMemberLeave, actions.MemberLeave),
		selectorUse(layout.ActionAccountProvision, actions.AccountProvision),
	)
}

func selectorUse(name string, action *appsv1.Action) use {
	if action == nil {
		return use{}
	}
	if action.TargetShardSelector == "All" {
		return use{fmt.Sprintf("lifecycleActions.%s.targetShardSelector: All", name), true}
	}
	selector, _ := layout.Selector(action)
	if selector == "" || selector == appsv1.TargetAny || selector == appsv1.TargetRole {
		return use{}
	}
	return use{fmt.Sprintf("lifecycleActions.%s.targetPodSelector: %s", name, selector), true}
}
