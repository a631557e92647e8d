package custom

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/jsonpath"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// Complete returns the manifest of an action's Job or pod with the parameters, and with what it borrows from a member.
func (r Runner) Complete(ctx context.Context, step record.Step, manifest []byte) ([]byte, error) {
	s, err := r.load(ctx, step)
	if err != nil {
		return nil, err
	}
	// The Events of a Job or a pod outlast it, and are all that shows a run which no engine saw.
	if ran, err := r.API.HasEvents(ctx, step.Target); err != nil {
		return nil, err
	} else if ran {
		return nil, unmet("it has run before and was removed, so its result is not known; it is not run again")
	}
	var job batchv1.Job
	var pod corev1.Pod
	object, spec := any(&pod), &pod.Spec
	if step.Target.Kind == record.KindJob {
		object, spec = &job, &job.Spec.Template.Spec
	}
	if err := json.Unmarshal(manifest, object); err != nil {
		return nil, err
	}
	env, err := s.borrow(ctx, spec)
	if err != nil {
		return nil, err
	}
	env = append(env, s.parameterEnv()...)
	for i := range spec.Containers {
		c := &spec.Containers[i]
		c.Env = append(c.Env, env...)
		// There the name would mean a Secret of another namespace.
		j := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil })
		if j >= 0 && step.Target.Namespace != s.Op.Namespace {
			return nil, Invalid("variable %s comes from namespace %s, and the pod would run in %s; set spec.custom.serviceAccountName",
				c.Env[j].Name, s.Op.Namespace, step.Target.Namespace)
		}
	}
	return json.Marshal(object)
}

// parameterEnv gives an exec action only the parameters that it can use. Any other could steer its kubectl.
func (s *liveStep) parameterEnv() (env []corev1.EnvVar) {
	for _, p := range s.schema.withDefaults(s.entry.Parameters) {
		if exec := s.action.Exec; s.action.Workload == nil && !s.definition.Spec.Declares(p.Name) {
			if !strings.Contains(strings.Join(exec.Command, " "), "$("+p.Name+")") {
				continue
			}
		}
		variable := corev1.EnvVar{Name: p.Name, Value: literal(p.Value)}
		if source := p.Source(); source != nil {
			variable.ValueFrom = &corev1.EnvVarSource{ConfigMapKeyRef: source.ConfigMapKeyRef, SecretKeyRef: source.SecretKeyRef}
		}
		env = append(env, variable)
	}
	return env
}

// literal returns what a kubelet expands to exactly this text. It would put a variable, such as a password, in the place of $(NAME).
func literal(text string) string {
	if !strings.Contains(text, "$(") && !strings.Contains(text, "$$") {
		return text
	}
	return strings.ReplaceAll(text, "$", "$$")
}

// borrow gives a pod the member's volumes that the extractor names, and returns the variables that it names.
func (s *liveStep) borrow(ctx context.Context, spec *corev1.PodSpec) (env []corev1.EnvVar, err error) {
	extractor := s.definition.Spec.Extractor(s.action)
	if extractor == nil || s.Partial {
		return nil, nil
	}
	var member corev1.Pod
	ref := s.local(record.KindPod, s.Pod)
	if err := s.read(ctx, ref, &member); err != nil {
		return nil, err
	} else if member.Name == "" {
		return nil, stale(ref)
	}
	for _, wanted := range extractor.Env {
		found, err := s.variable(ctx, &member, wanted)
		if err != nil {
			return nil, err
		}
		for _, variable := range found {
			variable.Name = wanted.Name
			env = append(env, variable)
		}
	}
	if len(extractor.VolumeMounts) == 0 || s.action.Workload == nil {
		return env, nil
	}
	if member.Spec.NodeName == "" {
		return nil, fmt.Errorf("it mounts volumes of %s, which has no node yet", ref)
	}
	spec.NodeSelector = map[string]string{corev1.LabelHostname: member.Spec.NodeName}
	for _, mount := range extractor.VolumeMounts {
		named := func(v corev1.Volume) bool { return v.Name == mount.Name }
		i := slices.IndexFunc(member.Spec.Volumes, named)
		if i < 0 {
			continue
		}
		if !slices.ContainsFunc(spec.Volumes, named) {
			spec.Volumes = beforeTools(spec.Volumes, member.Spec.Volumes[i], func(v corev1.Volume) string { return v.Name })
		}
		for j, c := range spec.Containers {
			spec.Containers[j].VolumeMounts = beforeTools(c.VolumeMounts, mount, func(m corev1.VolumeMount) string { return m.Name })
		}
	}
	return env, nil
}

// beforeTools adds to a list where KubeBlocks does.
func beforeTools[T any](list []T, added T, name func(T) string) []T {
	if last := len(list) - 1; last >= 0 && name(list[last]) == record.ToolsName {
		return slices.Insert(list, last, added)
	}
	return append(list, added)
}

// variable returns several entries only where it cannot read which Secret has the key. The last that exists wins.
func (s *liveStep) variable(ctx context.Context, member *corev1.Pod, wanted opsv1.OpsEnvVar) (found []corev1.EnvVar, err error) {
	missing := func(what string) ([]corev1.EnvVar, error) {
		if wanted.Optional {
			return nil, nil
		}
		return nil, Invalid("pod %s has no %s, from which the variable %s is to come", member.Name, what, wanted.Name)
	}
	ref := wanted.ValueFrom.EnvRef
	if ref == nil {
		path := cmp.Or(wanted.ValueFrom.FieldPath, &corev1.ObjectFieldSelector{}).FieldPath
		if value, ok := field(member, path); ok {
			return []corev1.EnvVar{{Value: literal(value)}}, nil
		}
		return missing("field " + path)
	}
	i := slices.IndexFunc(member.Spec.Containers, func(c corev1.Container) bool {
		return ref.TargetContainerName == "" || c.Name == ref.TargetContainerName
	})
	if i < 0 {
		return missing("container " + ref.TargetContainerName)
	}
	container := member.Spec.Containers[i]
	for _, variable := range slices.Backward(container.Env) {
		if variable.Name != ref.EnvName {
			continue
		}
		// In the new pod it would be about that pod.
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			value, _ := downwardField(member, from.FieldRef.FieldPath)
			variable = corev1.EnvVar{Value: literal(value)}
		}
		return []corev1.EnvVar{variable}, nil
	}
	if found, err = s.variableFrom(ctx, container.EnvFrom, ref.EnvName); err != nil {
		return nil, err
	} else if len(found) == 0 {
		return missing("variable " + ref.EnvName + " in container " + container.Name)
	}
	if only := found[0].ValueFrom; len(found) == 1 && only != nil && !wanted.Optional {
		only.SecretKeyRef.Optional = nil
	}
	return found, nil
}

func (s *liveStep) variableFrom(ctx context.Context, sources []corev1.EnvFromSource, name string) (found []corev1.EnvVar, err error) {
	for _, source := range sources {
		key, prefixed := strings.CutPrefix(name, source.Prefix)
		switch {
		case !prefixed:
		case source.ConfigMapRef != nil:
			data, err := s.data(ctx, s.local(record.KindConfigMap, source.ConfigMapRef.Name))
			if err != nil {
				return nil, err
			}
			if value, has := data[key]; has {
				found = []corev1.EnvVar{{Value: literal(value)}}
			}
		case source.SecretRef != nil:
			selector := &corev1.SecretKeySelector{LocalObjectReference: source.SecretRef.LocalObjectReference, Key: key}
			variable := corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: selector}}
			data, err := s.data(ctx, s.local(record.KindSecret, source.SecretRef.Name))
			switch _, has := data[key]; {
			case apierrors.IsForbidden(err):
				selector.Optional, found = new(true), append(found, variable)
			case err != nil:
				return nil, err
			case has:
				found = []corev1.EnvVar{variable}
			}
		}
	}
	return found, nil
}

var subscript = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.+)'\]$`)

// downwardField resolves a path of the downward API.
func downwardField(pod *corev1.Pod, path string) (string, bool) {
	if m := subscript.FindStringSubmatch(path); m != nil {
		path = "metadata." + m[1] + "." + strings.ReplaceAll(m[2], ".", `\.`)
	}
	if path == "status.podIPs" || path == "status.hostIPs" {
		addresses, ok := field(pod, "."+path+"[*].ip")
		return strings.ReplaceAll(addresses, " ", ","), ok
	}
	return field(pod, "."+path)
}

// field resolves a JSONPath.
func field(pod *corev1.Pod, path string) (string, bool) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if !strings.HasPrefix(path, ".") && !strings.HasPrefix(path, "$") {
		path = "." + path
	}
	var text strings.Builder
	query := jsonpath.New("field")
	if err != nil || query.Parse("{"+path+"}") != nil || query.Execute(&text, content) != nil {
		return "", false
	}
	return text.String(), true
}
