package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/workload/vars"
)

const (
	agentProgram     = "opslog-agent"
	agentInstaller   = "init-" + apis.AgentContainer
	agentVolume      = "opslog-agent"
	agentInputVolume = "opslog-agent-input"
)

func named(name string) func(corev1.Container) bool {
	return func(c corev1.Container) bool { return c.Name == name }
}

// agentResources returns the token of the pods that were made without a key.
func (its *instanceSet) agentResources() []ownedResource {
	if its.agent == nil || !slices.ContainsFunc(its.Pods, func(pod *record.Object) bool { return keyless(pod.Pod) }) {
		return nil
	}
	return []ownedResource{randomSecret(apis.AgentName(its.Workload), "a token for calls to the sidecars", apis.AgentTokenKey)}
}

// addAgent adds the sidecar, the init container that copies its binary into the pod, and for a new member the one that loads it.
func (its *instanceSet) addAgent(spec *corev1.PodSpec, pt *podTemplate) {
	host := spec.Containers[slices.IndexFunc(spec.Containers, named(its.agent.Container))]
	folder := corev1.VolumeMount{Name: agentVolume, MountPath: apis.AgentFolder}
	readOnlyFolder := corev1.VolumeMount{Name: agentVolume, MountPath: apis.AgentFolder, ReadOnly: true}
	inputFolder := corev1.VolumeMount{Name: agentInputVolume, MountPath: apis.AgentInputFolder, ReadOnly: true}
	port := freePort(spec.Containers)
	sidecar := corev1.Container{
		Name: apis.AgentContainer, Image: cmp.Or(its.mirrored(its.agent.image), host.Image), ImagePullPolicy: host.ImagePullPolicy,
		Command:         []string{apis.AgentFolder + "/" + agentProgram, "serve", "--port", strconv.Itoa(int(port)), apis.AgentKeyFlag},
		Ports:           []corev1.ContainerPort{{Name: "http", ContainerPort: port}},
		VolumeMounts:    append(sharedMounts(spec, host), folder, inputFolder),
		SecurityContext: host.SecurityContext,
	}
	its.setEnv(&sidecar, its.agent.Env, pt.env, its.agentEnv())
	for i := range spec.Containers {
		spec.Containers[i].VolumeMounts = append(spec.Containers[i].VolumeMounts, readOnlyFolder)
	}
	spec.Containers = append(spec.Containers, sidecar)
	image, pullPolicy := its.agentImage()
	spec.InitContainers = append(spec.InitContainers, corev1.Container{
		Name: agentInstaller, Image: image, ImagePullPolicy: pullPolicy, SecurityContext: unprivileged(host.SecurityContext),
		Command: []string{agentProgram, "install", apis.AgentFolder}, VolumeMounts: []corev1.VolumeMount{folder},
	})
	if its.needsData(spec.Hostname) {
		loader := sidecar.DeepCopy()
		loader.Name, loader.Command, loader.Ports = apis.AgentLoader, []string{sidecar.Command[0], "load"}, nil
		spec.InitContainers = append(spec.InitContainers, *loader)
	}
	key := &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: apis.AgentKeyName(spec.Hostname)}}
	role := &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + apis.LabelRole + "']"}
	files := []corev1.DownwardAPIVolumeFile{{Path: apis.AgentRoleFile, FieldRef: role}}
	files = append(files, annotationFile(apis.AgentReportFile, apis.AnnotationReportNumber))
	if its.copiesData() {
		files = append(files, annotationFile(apis.AgentDataFile, apis.AnnotationData),
			annotationFile(apis.AgentLoadFromFile, apis.AnnotationLoadFrom), annotationFile(apis.AgentDumpToFile, apis.AnnotationDumpTo))
	}
	input := []corev1.VolumeProjection{{Secret: key}, {DownwardAPI: &corev1.DownwardAPIProjection{Items: files}}}
	spec.Volumes = append(spec.Volumes,
		corev1.Volume{Name: agentVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		corev1.Volume{Name: agentInputVolume, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: input}}})
}

// sharedMounts returns a container's mounts, and the volume in which KubeBlocks keeps its own sidecar's
// binary, if the pod has it. Some definitions put programs there for their actions.
func sharedMounts(spec *corev1.PodSpec, host corev1.Container) []corev1.VolumeMount {
	tools := corev1.VolumeMount{Name: "kubeblocks", MountPath: "/kubeblocks"}
	exists := slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == tools.Name })
	taken := slices.ContainsFunc(host.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tools.MountPath })
	if exists && !taken {
		return append([]corev1.VolumeMount{tools}, host.VolumeMounts...)
	}
	return slices.Clone(host.VolumeMounts)
}

func annotationFile(path, key string) corev1.DownwardAPIVolumeFile {
	return corev1.DownwardAPIVolumeFile{Path: path, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + key + "']"}}
}

// unprivileged returns the same identity with no rights, which is all that copying a file takes.
func unprivileged(like *corev1.SecurityContext) *corev1.SecurityContext {
	context := cmp.Or(like.DeepCopy(), &corev1.SecurityContext{})
	context.Privileged, context.AllowPrivilegeEscalation, context.ReadOnlyRootFilesystem = nil, new(false), new(true)
	context.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	return context
}

func (its *instanceSet) agentEnv() []corev1.EnvVar {
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	// The kubelet would expand $(NAME) and $$ inside the commands.
	literal := func(value any) string { return strings.ReplaceAll(string(draft.JSON(value)), "$", "$$") }
	env := []corev1.EnvVar{
		field("KB_AGENT_NAMESPACE", "metadata.namespace"), field("KB_AGENT_POD_NAME", "metadata.name"),
		field("KB_AGENT_POD_UID", "metadata.uid"), field("KB_AGENT_POD_IP", "status.podIP"), field("KB_AGENT_NODE_NAME", "spec.nodeName"),
		{Name: "OPSLOG_COMPONENT", Value: its.Name},
		{Name: "OPSLOG_ROLES", Value: strings.Join(its.Roles, ",")},
		{Name: apis.AgentVarsEnv, Value: strings.Join(vars.Settable(its.Component.Def), ",")},
		{Name: apis.AgentActionsEnv, Value: literal(its.agent.told)},
	}
	if tests := its.agent.OutputTests; len(tests) > 0 {
		env = append(env, corev1.EnvVar{Name: apis.AgentTestsEnv, Value: literal(tests)})
	}
	return env
}

func freePort(containers []corev1.Container) int32 {
	for port := int32(apis.AgentPort); ; port++ {
		if !slices.ContainsFunc(containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port })
		}) {
			return port
		}
	}
}

const tokenLength = 43 // letters, for over 240 bits

func randomSecret(name, why string, keys ...string) ownedResource {
	content := &record.Content{Generate: map[string]appsv1.PasswordGenerationPolicy{}}
	for _, key := range keys {
		content.Generate[key] = appsv1.PasswordGenerationPolicy{Length: tokenLength}
	}
	return ownedResource{kind: record.KindSecret, name: name, why: why, fields: draft.Fields{}, content: content}
}

// keyless reports whether a pod has a sidecar that was made without a key. It keeps it until it is replaced.
func keyless(pod *record.Pod) bool { return pod.AgentPort != 0 && !pod.AgentKeyed }

// ensureKey makes the Secret that only one pod's sidecar mounts, and reports whether
// the pod can use it. Like a claim it outlives the pod, so a roll does not write it.
func (its *instanceSet) ensureKey(pod string) bool {
	name, before := apis.AgentKeyName(pod), len(its.waits)
	if its.agent != nil && its.d.View.Get(record.KindSecret, name) == nil {
		its.try(its.resourceStep(randomSecret(name, "a key for the sidecar of "+pod, apis.AgentPrivateKey, apis.AgentTokenKey), nil))
	}
	return len(its.waits) == before
}

// wantsKey reports whether o is the key of a pod that exists, or may have to be made again.
func (its *instanceSet) wantsKey(o *record.Object) bool {
	pod, isKey := strings.CutSuffix(o.Name, apis.AgentKeyName(""))
	state := its.memory.Members[pod]
	yetToLeave := state != "" && state != record.StandingLeft
	inUse := its.Wants(pod) || its.Pod(pod) != nil || yetToLeave
	return isKey && o.Kind == record.KindSecret && its.agent != nil && inUse
}
