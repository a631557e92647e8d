package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload/available"
)

// agent is what a component's sidecars are made from.
//
// Its exported fields are a part of the pods' revision. The others add what earlier
// releases ignored, which must roll no pod and so reaches each when it is next made.
type agent struct {
	Commands  map[string]appsv1.Probe `json:"commands"`
	Image     string                  `json:"image,omitempty"`
	Container string                  `json:"container"`
	Env       []corev1.EnvVar         `json:"env,omitempty"`
	// OutputTests are those of the availableProbe's output.
	OutputTests []appsv1.ActionAssertion `json:"outputTests,omitempty"`

	// told is what the sidecar is told of each action: Commands, with the probes' thresholds.
	told map[string]appsv1.Probe
	// image is Image, or else one that a release gives under an action's name in another case. It is empty for that of Container.
	image string
}

// agentActions returns what the sidecar runs, by name.
func agentActions(c *layout.Component) map[string]appsv1.Probe {
	own, shard, all := c.Actions(), shardActions(c), map[string]appsv1.Probe{}
	add := func(name string, action *appsv1.Action) {
		if action != nil {
			all[name] = appsv1.Probe{Action: *action}
		}
	}
	add(layout.ActionSwitchover, own.Switchover)
	add(layout.ActionMemberJoin, own.MemberJoin)
	add(layout.ActionMemberLeave, own.MemberLeave)
	add(layout.ActionAccountProvision, own.AccountProvision)
	add(layout.ActionPostProvision, own.PostProvision)
	add(layout.ActionPreTerminate, own.PreTerminate)
	add(apis.ActionDataDump, own.DataDump)
	add(apis.ActionDataLoad, own.DataLoad)
	add(layout.ActionShardAdd, shard.ShardAdd)
	add(layout.ActionShardRemove, shard.ShardRemove)
	add(layout.ActionShardingPostProvision, shard.PostProvision)
	add(layout.ActionShardingPreTerminate, shard.PreTerminate)
	if own.RoleProbe != nil {
		all[layout.ActionRoleProbe] = *own.RoleProbe
	}
	if own.AvailableProbe != nil {
		all[apis.ActionAvailableProbe] = *own.AvailableProbe
	}
	return all
}

// buildAgent returns nil for a definition without actions.
func (its *instanceSet) buildAgent() (*agent, error) {
	c, actions := its.Component, agentActions(its.Component)
	if len(actions) == 0 {
		return nil, nil
	}
	a := &agent{Commands: map[string]appsv1.Probe{}, told: map[string]appsv1.Probe{}, OutputTests: available.OutputTests(c.Def)}
	containers, owner := c.Def.Spec.Runtime.Containers, "ComponentDefinition "+c.Def.Name
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		action := actions[name]
		command, err := commandOf(action, containers)
		if err != nil {
			return nil, fmt.Errorf("the action %s of %s: %w", name, owner, err)
		}
		a.Commands[name] = command
		command.SuccessThreshold, command.FailureThreshold = action.SuccessThreshold, action.FailureThreshold
		command.TimeoutSeconds = layout.TimeoutSeconds(name, &action.Action)
		a.told[name] = command
		if action.HTTP != nil && action.Exec == nil {
			continue
		}
		exec := cmp.Or(action.Exec, &appsv1.ExecAction{})
		image := cmp.Or(c.ActionImages[name], exec.Image)
		a.Image, a.Container, a.Env = cmp.Or(a.Image, image), cmp.Or(a.Container, exec.Container), withEnv(a.Env, exec.Env)
		if cmp.Or(image, a.Image) != a.Image || cmp.Or(exec.Container, a.Container) != a.Container {
			return nil, fmt.Errorf("the actions of %s name more than one image or container, and share one sidecar", owner)
		}
		a.image = cmp.Or(a.image, releasedImage(c, name))
	}
	a.image, a.Container = cmp.Or(a.image, a.Image), cmp.Or(a.Container, containers[0].Name)
	if a.Container == disabledExporter(c) || !slices.ContainsFunc(containers, named(a.Container)) {
		return nil, fmt.Errorf("the actions of %s name container %s, which its pods lack", owner, a.Container)
	}
	return a, nil
}

// releasedImage returns the image that the component's version gives an action, or "". KubeBlocks ignores the case of the name.
func releasedImage(c *layout.Component, action string) string {
	for _, name := range slices.Sorted(maps.Keys(c.ActionImages)) {
		if strings.EqualFold(name, action) {
			return c.ActionImages[name]
		}
	}
	return ""
}

// commandOf leaves of an action what the sidecar needs to run it.
func commandOf(action appsv1.Probe, containers []corev1.Container) (command appsv1.Probe, err error) {
	command.TimeoutSeconds = action.TimeoutSeconds
	command.InitialDelaySeconds, command.PeriodSeconds = action.InitialDelaySeconds, action.PeriodSeconds
	if action.HTTP != nil && action.Exec == nil {
		command.HTTP = action.HTTP.DeepCopy()
		command.HTTP.Port, err = portNumber(action.HTTP.Port, containers)
		return command, err
	}
	exec := cmp.Or(action.Exec, &appsv1.ExecAction{})
	command.Exec = &appsv1.ExecAction{Command: slices.Concat(exec.Command, exec.Args)}
	return command, nil
}

// portNumber resolves a port that is given by its name.
func portNumber(port string, containers []corev1.Container) (string, error) {
	if _, err := strconv.ParseUint(port, 10, 16); err == nil {
		return port, nil
	}
	for _, container := range containers {
		for _, p := range container.Ports {
			if p.Name == port {
				return strconv.Itoa(int(p.ContainerPort)), nil
			}
		}
	}
	return "", fmt.Errorf("no container has the port %q", port)
}
