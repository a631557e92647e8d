package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
	"github.com/opslog/opslog/store/view"
)

// The Jobs and pods of a Custom op have the names, labels and variables that KubeBlocks gives them. Addons' scripts count on those.

const (
	labelAction      = "opsrequest.kubeblocks.io/action-name"
	labelOpNamespace = "operations.kubeblocks.io/ops-namespace"

	toolsName, toolsPath = record.ToolsName, "/scripts"
)

// toolsScript offers an action kubectl, and a script that puts its first argument in the op's status.extras.
const toolsScript = `set -e
cp /usr/bin/kubectl /scripts/
cat > /scripts/patch-extras-status.sh <<'END'
exec /scripts/kubectl patch opsrequests.operations.kubeblocks.io "$KB_OPS_NAME" --namespace "$KB_OPS_NAMESPACE" \
  --subresource status --type merge --patch '{"status": {"extras": '"$1"'}}'
END
`

// taskKey returns Kind/name for one try of a task. A Job tries again by itself.
func (c *customOp) taskKey(component *layout.Component, action opsv1.OpsAction, index int, retries int32) string {
	prefix, name := view.TaskPrefix(c.state.UID), cmp.Or(component.Spec.Name, component.Name)
	if isJob(action) {
		stem := prefix + cut(c.state.Name, 18) + "-" + cut(name, 18) + "-" + action.Name
		return fmt.Sprintf("Job/%s-%d", cut(stem, 57), index)
	}
	return fmt.Sprintf("Pod/%s%s-%s-%s-%d-%d", prefix, cut(c.state.Name, 30), name, action.Name, index, retries)
}

func (c *customOp) tools() record.Tools { return *cmp.Or(c.d.View.Epoch.Tools, &record.Tools{}) }

// usesToolsAccount reports whether an action's pod runs as the account that the engine was given for kubectl exec.
func (c *customOp) usesToolsAccount(action opsv1.OpsAction) bool {
	return isExec(action) && c.request.ServiceAccountName == nil
}

func (a *actionRun) namespace() string {
	if a.usesToolsAccount(a.action) {
		return cmp.Or(a.tools().Namespace, a.object.Namespace)
	}
	return a.object.Namespace
}

// checkTools finds what this engine lacks for the definition's actions.
func (c *customOp) checkTools() error {
	return cmp.Or(firstError(c.def.Actions, c.checkMayCreate), firstError(c.def.Actions, c.checkToolsFor))
}

func (c *customOp) checkMayCreate(action opsv1.OpsAction) error {
	switch {
	case isModifier(action):
		return nil
	case isJob(action):
		return c.checkPermitted("action "+action.Name, need{"create", record.KindJob})
	}
	return c.checkPermitted("action "+action.Name, need{"create", record.KindPod})
}

func (c *customOp) checkToolsFor(action opsv1.OpsAction) error {
	const ownAccount = "name an account that may use pods/exec in spec.custom.serviceAccountName"
	switch tools := c.tools(); {
	case tools.Image == "" && needsKubectl(action):
		return fmt.Errorf("action %s needs kubectl, and the engine has no --tools-image", action.Name)
	case !c.usesToolsAccount(action):
	case tools.Account == "":
		return fmt.Errorf("action %s runs kubectl exec, and the engine has no --exec-account; %s", action.Name, ownAccount)
	case !c.watches(tools.Namespace):
		return fmt.Errorf("action %s would run in namespace %s, which the engine does not watch; %s", action.Name, tools.Namespace,
			ownAccount)
	}
	return nil
}

func needsKubectl(action opsv1.OpsAction) bool {
	if action.Workload == nil {
		return isExec(action)
	}
	spec := string(draft.JSON(action.Workload.PodSpec))
	return strings.Contains(spec, toolsPath+"/kubectl") || strings.Contains(spec, toolsPath+"/patch-extras-status.sh")
}

// member returns a pod of the component, or nil.
func (r *componentRun) member(name string) *record.Object {
	for _, its := range r.component.InstanceSets {
		if pod := its.Pod(name); pod != nil {
			return pod
		}
	}
	return nil
}

// manifest returns a task's Job or pod, less what the executor adds, or why there is none to create.
func (a *actionRun) manifest(i int, ref record.Ref) (_ any, problem string) {
	task := a.detail.ActionTasks[i]
	target, extractor := a.member(task.TargetPodName), a.def.Extractor(a.action)
	switch err := a.checkToolsFor(a.action); {
	case err != nil:
		return nil, err.Error()
	case task.ObjectKey != a.taskKey(a.component, a.action, i, task.Retries) || task.Namespace != a.namespace():
		return nil, "this engine would give it another name or namespace"
	case extractor == nil:
	case target == nil:
		return nil, fmt.Sprintf("the pod %s that it is about is gone", task.TargetPodName)
	// An earlier try may itself have moved the role.
	case task.Retries == 0 && extractor.PodSelector.Role != "" && layout.Role(target) != extractor.PodSelector.Role:
		return nil, fmt.Sprintf("the pod %s that it is about no longer has the role %s", task.TargetPodName, extractor.PodSelector.Role)
	}
	meta := metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, Labels: map[string]string{
		apis.LabelManagedBy: apis.ManagedBy, apis.LabelOpsName: a.state.Name, labelAction: a.action.Name,
	}}
	if ref.Namespace == a.object.Namespace {
		meta.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: opsv1.GroupVersion.String(), Kind: string(a.object.Kind), Name: a.state.Name, UID: types.UID(a.state.UID),
			Controller: new(true),
		}}
	}
	spec := a.podSpec(target)
	if ref.Kind == record.KindJob {
		return &batchv1.Job{
			TypeMeta: metav1.TypeMeta{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: ref.Kind.Name()}, ObjectMeta: meta,
			Spec: batchv1.JobSpec{BackoffLimit: new(a.backoffLimit()), Template: corev1.PodTemplateSpec{Spec: *spec}},
		}, ""
	}
	meta.Labels[labelOpNamespace], spec.RestartPolicy = a.object.Namespace, corev1.RestartPolicyNever
	return &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: ref.Kind.Name()}, ObjectMeta: meta, Spec: *spec}, ""
}

func (a *actionRun) podSpec(target *record.Object) (spec *corev1.PodSpec) {
	if isExec(a.action) {
		spec = a.execSpec(target)
	} else {
		spec = a.workloadSpec()
	}
	for i := range spec.Containers {
		spec.Containers[i].Env = append(spec.Containers[i].Env, a.env(target)...)
	}
	if policy := cmp.Or(a.component.Spec.SchedulingPolicy, a.l.Cluster.Spec.SchedulingPolicy); policy != nil && len(spec.Tolerations) == 0 {
		spec.Tolerations = policy.Tolerations
	}
	if account := a.request.ServiceAccountName; account != nil {
		spec.ServiceAccountName = *account
	}
	if a.mode.traits().delegates {
		zeroLimits(spec.InitContainers)
		zeroLimits(spec.Containers)
	}
	return spec
}

func (a *actionRun) execSpec(target *record.Object) *corev1.PodSpec {
	tools, exec := a.tools(), a.action.Exec
	container := cmp.Or(exec.ContainerName, layout.MainContainer(target).Name)
	spec := &corev1.PodSpec{ServiceAccountName: tools.Account, Containers: []corev1.Container{{
		Name: a.action.Name, Image: tools.Image, ImagePullPolicy: corev1.PullPolicy(tools.PullPolicy), Command: []string{"kubectl"},
		Args: slices.Concat([]string{"-n", target.Namespace, "exec", target.Name, "-c", container, "--"}, exec.Command),
	}}}
	for _, name := range tools.PullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return spec
}

func (a *actionRun) workloadSpec() *corev1.PodSpec {
	spec := a.action.Workload.PodSpec.DeepCopy()
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, corev1.RestartPolicyNever)
	spec.ServiceAccountName = cmp.Or(a.component.Spec.ServiceAccountName, a.definitionAccount(), spec.ServiceAccountName)
	for i, c := range spec.Containers {
		spec.Containers[i].Image = cmp.Or(a.mappedImages()[c.Name], c.Image)
	}
	workload.FitToPlatform(a.d, spec)
	if image := a.tools().Image; image != "" {
		mount := corev1.VolumeMount{Name: toolsName, MountPath: toolsPath}
		for i := range spec.Containers {
			spec.Containers[i].VolumeMounts = append(spec.Containers[i].VolumeMounts, mount)
		}
		spec.Volumes = append(spec.Volumes,
			corev1.Volume{Name: toolsName, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		spec.InitContainers = append(spec.InitContainers, corev1.Container{
			Name: toolsName, Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
			Command: []string{"sh", "-c", toolsScript}, VolumeMounts: []corev1.VolumeMount{mount},
		})
	}
	return spec
}

// definitionAccount returns the account that has the rights of the component's definition, if the pods show one.
func (a *actionRun) definitionAccount() string {
	name := "kb-" + definitionName(a.component)
	if c := a.component; !a.mode.traits().delegates && c.Def != nil && len(c.Def.Spec.PolicyRules) > 0 && len(c.InstanceSets) > 0 {
		name = apis.AgentName(c.InstanceSets[0].Workload)
	}
	uses := func(pod *record.Object) bool { return pod.Pod.ServiceAccount == name }
	if slices.ContainsFunc(a.d.View.All(record.KindPod), uses) {
		return name
	}
	return ""
}

func (a *actionRun) mappedImages() map[string]string {
	if info := a.componentInfo(a.component); info != nil {
		for _, mapping := range info.ImageMappings {
			if slices.Contains(mapping.ServiceVersions, cmp.Or(a.component.Spec.ServiceVersion, a.component.Version)) {
				return mapping.Images
			}
		}
	}
	return nil
}

// zeroLimits gives a limit of zero, which is none, to what a container does not ask for. It lets a pod pass a quota.
func zeroLimits(containers []corev1.Container) {
	for i := range containers {
		r := &containers[i].Resources
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if _, asked := layout.Overlay(r.Requests, r.Limits)[name]; !asked {
				r.Limits = layout.Overlay(r.Limits, corev1.ResourceList{name: resource.Quantity{}})
			}
		}
	}
}

// env tells an action of its op and its component or, in a sharding, of the shard of its pod.
func (a *actionRun) env(target *record.Object) (env []corev1.EnvVar) {
	set := func(name, value string) { env = append(env, corev1.EnvVar{Name: name, Value: value}) }
	name := a.component.Name
	if target != nil {
		name = target.Labels[apis.LabelComponent]
	}
	owner := apis.WorkloadName(a.l.Cluster.Name, name)
	set("KB_OPS_NAME", a.state.Name)
	set("KB_OPS_NAMESPACE", a.object.Namespace)
	set("KB_CLUSTER_NAME", a.l.Cluster.Name)
	set("KB_COMP_NAME", name)
	set("KB_CLUSTER_COMP_NAME", owner)
	set("KB_COMP_REPLICAS", fmt.Sprint(a.component.Spec.Replicas))
	set("KB_COMP_HEADLESS_SVC_NAME", apis.HeadlessServiceName(owner))
	info, def := a.componentInfo(a.component), a.component.Def
	if info == nil || def == nil {
		return env
	}
	set("KB_COMP_SERVICE_VERSION", def.Spec.ServiceVersion)
	if info.AccountName != "" {
		set("KB_ACCOUNT_USERNAME", info.AccountName)
		secret := corev1.LocalObjectReference{Name: apis.AccountSecretName(owner, info.AccountName)}
		password := &corev1.SecretKeySelector{LocalObjectReference: secret, Key: corev1.BasicAuthPasswordKey}
		env = append(env, corev1.EnvVar{Name: "KB_ACCOUNT_PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: password}})
	}
	for _, service := range def.Spec.Services {
		if service.Name != info.ServiceName {
			continue
		}
		set("KB_COMP_SVC_NAME", layout.ServiceName(owner, service.ServiceName))
		for _, port := range service.Spec.Ports {
			set("KB_COMP_SVC_PORT_"+strings.ToUpper(strings.ReplaceAll(port.Name, "-", "_")), fmt.Sprint(port.Port))
		}
	}
	return env
}
