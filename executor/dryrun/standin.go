package dryrun

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/executor/plan/layout"
)

// Beside KubeBlocks the pods are not ours: the workload planner would find each
// one outdated, and may not support its definition. So it is given a stand-in
// that keeps all that decides the order of steps, and makes its own pods first.

// standIn returns the input as it would be if opslog had made the pods, and the ops under way had ended.
func (in *input) standIn(ctx context.Context, p *Plan, l *layout.Layout, now time.Time) (*input, error) {
	bare := &input{key: in.key, memory: record.Memory{ClusterUID: l.Object.UID, Components: map[string]record.ComponentMemory{}}}
	bare.epoch.Forecast = true
	bare.add(in.bareCluster(l))
	var later []*record.Object
	var states []record.OpState
	for _, o := range in.objects {
		switch o.Kind {
		case record.KindComponentDefinition, record.KindShardingDefinition:
			bare.add(bareDefinition(o))
		case record.KindComponentVersion, record.KindClusterDefinition, record.KindStorageClass, record.KindClaim:
			bare.add(o)
		case record.KindQuota, record.KindOpsDefinition:
			later = append(later, o)
		case record.KindOpsRequest:
			if !in.begun(o) {
				later = append(later, o)
			}
		}
	}
	for _, state := range in.states {
		if slices.ContainsFunc(later, func(o *record.Object) bool { return o.UID == state.UID }) {
			states = append(states, record.OpState{UID: state.UID, Name: state.Name, Ticket: state.Ticket, Notes: state.Notes})
		}
	}
	for _, c := range l.Components {
		if c.Def == nil {
			p.warnf(WarnUnknown, "the definition of component %s is not among the evidence, "+
				"so the plan takes it to have a switchover action and no others", c.Name)
			bare.add(in.guessDefinitions(c)...)
		}
		for _, its := range c.InstanceSets {
			if c.Sharding != nil {
				bare.memory.Components[its.Name] = record.ComponentMemory{Sharding: c.Name, Shard: record.StandingMember}
			}
		}
	}
	settled, err := bare.settle(ctx, l, now)
	if err != nil {
		return nil, err
	}
	next := *in
	next.epoch, next.memory, next.states, next.objects = bare.epoch, settled.memory, states, nil
	next.epoch.Tools = in.epoch.Tools
	next.add(slices.Concat(settled.objects, bare.objects, later)...)
	return &next, nil
}

// settle makes the pods, and gives each role of leader to the pod that really has it.
func (in *input) settle(ctx context.Context, l *layout.Layout, now time.Time) (*input, error) {
	v, err := in.view()
	if err != nil {
		return nil, err
	}
	// It is done long ago, so that no soak counts from it.
	e, err := model.FromView(v, model.Options{Start: now.AddDate(-1, 0, 0)})
	if err != nil {
		return nil, err
	}
	quiet := func() bool { return e.Next().IsZero() }
	if _, err := e.World.RunUntil(ctx, e, time.Hour*maxMembers, quiet); err != nil {
		return nil, err
	}
	for _, its := range l.InstanceSets() {
		if i := slices.IndexFunc(its.Pods, its.Leads); i >= 0 {
			e.World.FailOver(its.Pods[i].Ref)
		}
	}
	if _, err := e.World.RunUntil(ctx, e, time.Hour, quiet); err != nil {
		return nil, err
	}
	if v, err = e.Views.View(in.key); err != nil {
		return nil, err
	}
	if waits := v.Memory.Waits; len(waits) > 0 {
		return nil, explain.Invalid("Cluster %s cannot be modelled: %s", in.key.Name, wait.Worded(waits[0]).Detail)
	}
	settled := &input{memory: v.Memory}
	for _, kind := range model.Kinds {
		settled.add(v.All(kind)...)
	}
	return settled, nil
}

func (in *input) bareCluster(l *layout.Layout) *record.Object {
	cluster := &appsv1.Cluster{TypeMeta: l.Cluster.TypeMeta, Spec: *l.Cluster.Spec.DeepCopy()}
	cluster.Generation, cluster.Spec.Backup = l.Object.Generation, nil
	if l.Topology == nil {
		cluster.Spec.ClusterDef = ""
	}
	for _, bare := range layout.ComponentsOf(cluster) {
		spec, actual := bare.Spec, l.Component(bare.Name)
		spec.TLS, spec.Configs, spec.SystemAccounts, spec.ServiceRefs, spec.Env = false, nil, nil, nil, nil
		spec.ComponentDef, spec.InstanceUpdateStrategy = definitionName(actual), l.OwnStrategy(actual)
		for i := range spec.Instances {
			spec.Instances[i].Env = nil
		}
		if bare.Sharding != nil && actual.ShardingDef == nil {
			bare.Sharding.ShardingDef = ""
		}
	}
	return rewritten(l.Object, cluster)
}

func definitionName(c *layout.Component) string {
	if c.Def != nil {
		return c.Def.Name
	}
	return cmp.Or(c.Spec.ComponentDef, c.Name)
}

func bareAction(a *appsv1.Action) *appsv1.Action {
	if a == nil {
		return nil
	}
	return &appsv1.Action{Exec: &appsv1.ExecAction{Command: []string{"true"}}, PreCondition: a.PreCondition}
}

func bareDefinition(o *record.Object) *record.Object {
	if def := record.As[appsv1.ShardingDefinition](o); def != nil {
		actions := ptr.Deref(def.Spec.LifecycleActions, appsv1.ShardingLifecycleActions{})
		actions = appsv1.ShardingLifecycleActions{ShardAdd: bareAction(actions.ShardAdd), ShardRemove: bareAction(actions.ShardRemove)}
		return rewritten(o, &appsv1.ShardingDefinition{Spec: appsv1.ShardingDefinitionSpec{
			Template: def.Spec.Template, ShardsLimit: def.Spec.ShardsLimit, LifecycleActions: &actions,
			ProvisionStrategy: def.Spec.ProvisionStrategy, UpdateStrategy: def.Spec.UpdateStrategy,
		}})
	}
	def := record.As[appsv1.ComponentDefinition](o)
	if def == nil {
		return o
	}
	was, actions := def.Spec, ptr.Deref(def.Spec.LifecycleActions, appsv1.LifecycleActions{})
	spec := appsv1.ComponentDefinitionSpec{
		ServiceVersion: was.ServiceVersion, Services: was.Services, Roles: was.Roles, ReplicasLimit: was.ReplicasLimit,
		MinReadySeconds: was.MinReadySeconds, UpdateStrategy: was.UpdateStrategy, PodManagementPolicy: was.PodManagementPolicy,
		LifecycleActions: &appsv1.LifecycleActions{Switchover: bareAction(actions.Switchover),
			MemberJoin: bareAction(actions.MemberJoin), MemberLeave: bareAction(actions.MemberLeave),
			PostProvision: bareAction(actions.PostProvision), PreTerminate: bareAction(actions.PreTerminate)},
	}
	// Only a pod with a sidecar can report a role.
	if len(was.Roles) > 0 {
		spec.LifecycleActions.RoleProbe = &appsv1.Probe{Action: *bareAction(&appsv1.Action{}), PeriodSeconds: 1}
	}
	for _, c := range was.Runtime.Containers {
		bare := corev1.Container{Name: c.Name, Image: cmp.Or(c.Image, c.Name), Resources: c.Resources}
		spec.Runtime.Containers = append(spec.Runtime.Containers, bare)
	}
	return rewritten(o, &appsv1.ComponentDefinition{Spec: spec})
}

// guessDefinitions returns definitions with the roles that a component shows, in its version and any that the op asks for.
func (in *input) guessDefinitions(c *layout.Component) (objects []*record.Object) {
	spec := appsv1.ComponentDefinitionSpec{Runtime: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "main"}}}}
	for _, its := range c.InstanceSets[:min(1, len(c.InstanceSets))] {
		for i, role := range its.Roles {
			spec.Roles = append(spec.Roles, appsv1.ReplicaRole{Name: role, UpdatePriority: len(its.Roles) - i})
		}
	}
	spec.LifecycleActions = &appsv1.LifecycleActions{Switchover: bareAction(&appsv1.Action{})}
	unknown := appsv1.Service{Name: "unknown", Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 1}}}}
	spec.Services = []appsv1.ComponentService{{DisableAutoProvision: true, Service: unknown}}
	spec.ServiceVersion = c.Spec.ServiceVersion
	names, wanted := []string{definitionName(c)}, []string{c.Spec.ServiceVersion}
	for _, u := range ptr.Deref(in.spec.Upgrade, opsv1.Upgrade{}).Components {
		names, wanted = append(names, ptr.Deref(u.ComponentDefinitionName, "")), append(wanted, ptr.Deref(u.ServiceVersion, ""))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	guessed := func(kind record.Kind, name string) *record.Object {
		return &record.Object{Ref: record.Ref{Kind: kind, Name: name}, UID: "guessed-" + string(kind) + "-" + name}
	}
	versions := &appsv1.ComponentVersion{}
	for _, version := range wanted {
		images := map[string]string{"main": "main:" + version}
		versions.Spec.Releases = append(versions.Spec.Releases, appsv1.Release{Name: version, ServiceVersion: version, Images: images})
	}
	versions.Spec.CompatibilityRules = []appsv1.CompatibilityRule{{CompDefs: names, Releases: wanted}}
	for _, name := range names {
		objects = append(objects, rewritten(guessed(record.KindComponentDefinition, name), &appsv1.ComponentDefinition{Spec: spec}))
	}
	return append(objects, rewritten(guessed(record.KindComponentVersion, c.Name), versions))
}

// withPolicy gives a stand-in the controls of the real Cluster.
func withPolicy(standIn, actual *record.Object) *record.Object {
	cluster := record.As[appsv1.Cluster](standIn).DeepCopy()
	for _, key := range record.Controls(record.KindCluster)[0].Annotations {
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, key, actual.Annotations[key])
	}
	return rewritten(standIn, cluster)
}
