package workload

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
)

// toolsVolume is the one that KubeBlocks fills with the tools of a ParametersDefinition's reload action.
const toolsVolume = "kb-tools"

// countsOnTools reports whether a container mounts their volume, and nothing else provides that.
func (its *instanceSet) countsOnTools(volumes []corev1.Volume) bool {
	provided := slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == toolsVolume })
	uses := func(c corev1.Container) bool { return mounts(&c, toolsVolume) }
	return !provided && slices.ContainsFunc(its.Component.Def.Spec.Runtime.Containers, uses)
}

// checkTools says why a pod made now would lack tools that it counts on.
func (its *instanceSet) checkTools() error {
	def := its.Component.Def
	if !its.countsOnTools(slices.Concat(def.Spec.Runtime.Volumes, its.Component.Spec.Volumes)) {
		return nil
	}
	const lacking = "a new pod would lack the tools in its volume " + toolsVolume + ": "
	renderer := its.d.View.ConfigRenderer(def)
	if renderer == nil {
		if slices.ContainsFunc(def.Spec.Configs, func(t appsv1.FileTemplate) bool { return len(its.describedFiles(t)) > 0 }) {
			return fmt.Errorf(lacking+"ComponentDefinition %s has no ParamConfigRenderer", def.Name)
		}
		return nil
	}
	for _, name := range renderer.ConfigRenderer.ParametersDefs {
		o := its.d.View.Get(record.KindParametersDefinition, name)
		if o == nil || o.ParametersDefinition == nil {
			return fmt.Errorf(lacking+"ParametersDefinition %s does not exist", name)
		}
		if setup := o.ParametersDefinition.Tools; setup != nil && slices.ContainsFunc(setup.ToolConfigs, withheld) {
			return fmt.Errorf(lacking+"a command in the toolsSetup of ParametersDefinition %s shows a credential", name)
		}
	}
	return nil
}

// noticeLackingTools holds up nothing, since the pods that run have theirs, and a member is better repaired without them than not at all.
func (its *instanceSet) noticeLackingTools() {
	if err := its.checkTools(); err != nil && its.InstanceSet == its.Component.InstanceSets[0] {
		its.p.notice(its.p.mismatch(wait.SpecInvalid, wait.Facts{"error": fmt.Sprintf("in component %s, %v", its.Component.Name, err)}))
	}
}

// withheld reports whether a tool is to be run, and the log does not hold its command.
func withheld(tool parametersv1.Tool) bool {
	return !tool.AsContainerImage && slices.Equal(tool.Command, []string{record.Redacted})
}

// addTools has those tools installed, if a container counts on them.
// It returns their images by container. They are no part of the revision, since a chart's upgrade may take their definitions away.
func (its *instanceSet) addTools(spec *corev1.PodSpec) map[string]string {
	if !its.countsOnTools(spec.Volumes) {
		return nil
	}
	images := map[string]string{}
	for _, definition := range its.parametersDefinitions() {
		if definition.Tools == nil {
			continue
		}
		mount := corev1.VolumeMount{Name: toolsVolume, MountPath: definition.Tools.MountPoint}
		for _, tool := range definition.Tools.ToolConfigs {
			if tool.AsContainerImage || withheld(tool) || slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), named(tool.Name)) {
				continue
			}
			images[tool.Name] = cmp.Or(toolImage(tool, its.Component.Version), its.Component.Images[spec.Containers[0].Name])
			spec.InitContainers = append(spec.InitContainers, corev1.Container{
				Name: tool.Name, Command: tool.Command, ImagePullPolicy: corev1.PullIfNotPresent,
				VolumeMounts: append(its.configMounts(), mount),
			})
		}
		its.mountBesideConfigs(spec, mount)
	}
	return images
}

// configMounts returns the first mount of each config.
func (its *instanceSet) configMounts() (all []corev1.VolumeMount) {
	var every []corev1.VolumeMount
	for _, c := range its.Component.Def.Spec.Runtime.Containers {
		every = append(every, c.VolumeMounts...)
	}
	for _, t := range its.Component.Def.Spec.Configs {
		if i := slices.IndexFunc(every, func(m corev1.VolumeMount) bool { return m.Name == t.VolumeName }); i >= 0 {
			all = append(all, every[i])
		}
	}
	return all
}

// mountBesideConfigs gives the tools to each container that has a managed config.
func (its *instanceSet) mountBesideConfigs(spec *corev1.PodSpec, mount corev1.VolumeMount) {
	for _, t := range its.Component.Def.Spec.Configs {
		for i := range spec.Containers {
			if c := &spec.Containers[i]; t.ExternalManaged && mounts(c, t.VolumeName) && !mounts(c, toolsVolume) {
				c.VolumeMounts = append(c.VolumeMounts, mount)
			}
		}
	}
}

func mounts(c *corev1.Container, volume string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
}

func toolImage(tool parametersv1.Tool, version string) string {
	for _, mapping := range tool.ImageMappings {
		if slices.Contains(mapping.ServiceVersions, version) {
			return mapping.Image
		}
	}
	return tool.Image
}

// parametersDefinitions returns those of the definition's renderer that exist.
func (its *instanceSet) parametersDefinitions() (all []*record.ParametersDefinition) {
	renderer := its.d.View.ConfigRenderer(its.Component.Def)
	if renderer == nil {
		return nil
	}
	for _, name := range renderer.ConfigRenderer.ParametersDefs {
		if o := its.d.View.Get(record.KindParametersDefinition, name); o != nil && o.ParametersDefinition != nil {
			all = append(all, o.ParametersDefinition)
		}
	}
	return all
}
