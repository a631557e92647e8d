package addons

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// A kubelet works out what a pod's containers would meet.
type kubelet struct {
	*stage
	pod *corev1.Pod
	def *podDefinition
}

// missing stands for what a kubelet would wait for in vain.
const missing = "<missing>"

// data returns that of a ConfigMap or a Secret, or nil if there is none.
func (k kubelet) data(secret bool, name string) map[string]string {
	data := map[string]string{}
	if i := slices.IndexFunc(k.Secrets, func(s corev1.Secret) bool { return s.Name == name }); secret && i >= 0 {
		for key, value := range k.Secrets[i].Data {
			data[key] = string(value)
		}
		return data
	}
	if i := slices.IndexFunc(k.ConfigMaps, func(m corev1.ConfigMap) bool { return m.Name == name }); !secret && i >= 0 {
		for key, value := range k.ConfigMaps[i].BinaryData {
			data[key] = string(value)
		}
		maps.Copy(data, k.ConfigMaps[i].Data)
		return data
	}
	return nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$$" {
			return "$"
		}
		if value, set := env[found[2:len(found)-1]]; set {
			return value
		}
		return found
	})
}

func (k kubelet) environment(c corev1.Container) map[string]string {
	env := map[string]string{}
	for _, from := range c.EnvFrom {
		source := from.ConfigMapRef
		if from.SecretRef != nil {
			source = (*corev1.ConfigMapEnvSource)(from.SecretRef)
		}
		data := k.data(from.SecretRef != nil, source.Name)
		if data == nil && !ptr.Deref(source.Optional, false) {
			env[source.Name] = missing
		}
		for name, value := range data {
			env[from.Prefix+name] = value
		}
	}
	fromKey := func(name string, secret bool, source *corev1.ConfigMapKeySelector) {
		if value, found := k.data(secret, source.Name)[source.Key]; found {
			env[name] = value
		} else if !ptr.Deref(source.Optional, false) {
			env[name] = missing
		}
	}
	for _, e := range c.Env {
		switch from := e.ValueFrom; {
		case from == nil:
			env[e.Name] = expand(e.Value, env)
		case from.FieldRef != nil:
			env[e.Name] = k.field(from.FieldRef.FieldPath)
		case from.SecretKeyRef != nil:
			fromKey(e.Name, true, (*corev1.ConfigMapKeySelector)(from.SecretKeyRef))
		case from.ConfigMapKeyRef != nil:
			fromKey(e.Name, false, from.ConfigMapKeyRef)
		default:
			env[e.Name] = compact(from)
		}
	}
	return env
}

// field leaves by name what is chosen anew in each run, and what is compared elsewhere.
func (k kubelet) field(path string) string {
	switch kind, key, _ := strings.Cut(strings.TrimSuffix(path, "']"), "['"); {
	case kind == "metadata.name":
		return k.pod.Name
	case kind == "metadata.namespace":
		return k.pod.Namespace
	case kind == "metadata.labels" && key != "":
		return k.pod.Labels[key]
	case kind == "metadata.annotations" && key != "":
		return k.pod.Annotations[key]
	case kind == "spec.serviceAccountName":
		return k.pod.Spec.ServiceAccountName
	}
	return "<" + path + ">"
}

type file struct {
	mode    int32
	content string
}

// volume says what kind a volume is, and returns the files that the kubelet puts there.
func (k kubelet) volume(name string) (kind string, files map[string]file) {
	source := k.pod.Spec.Volumes[slices.IndexFunc(k.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name })].VolumeSource
	kind, files = "files", map[string]file{}
	add := func(data map[string]string, items []corev1.KeyToPath, mode int32, optional *bool) {
		if data == nil && !ptr.Deref(optional, false) {
			kind = missing
		}
		for key, content := range data {
			if len(items) == 0 {
				files[key] = file{mode, content}
			}
		}
		for _, item := range items {
			if content, found := data[item.Key]; found {
				files[item.Path] = file{ptr.Deref(item.Mode, mode), content}
			} else if !ptr.Deref(optional, false) {
				kind = missing
			}
		}
	}
	addFields := func(items []corev1.DownwardAPIVolumeFile, mode int32) {
		for _, item := range items {
			content := compact(item.ResourceFieldRef)
			if item.FieldRef != nil {
				content = k.field(item.FieldRef.FieldPath)
			}
			files[item.Path] = file{ptr.Deref(item.Mode, mode), content}
		}
	}
	switch {
	case source.ConfigMap != nil:
		add(k.data(false, source.ConfigMap.Name), source.ConfigMap.Items, *source.ConfigMap.DefaultMode, source.ConfigMap.Optional)
	case source.Secret != nil:
		add(k.data(true, source.Secret.SecretName), source.Secret.Items, *source.Secret.DefaultMode, source.Secret.Optional)
	case source.DownwardAPI != nil:
		addFields(source.DownwardAPI.Items, *source.DownwardAPI.DefaultMode)
	case source.Projected != nil:
		for _, part := range source.Projected.Sources {
			switch mode := *source.Projected.DefaultMode; {
			case part.ConfigMap != nil:
				add(k.data(false, part.ConfigMap.Name), part.ConfigMap.Items, mode, part.ConfigMap.Optional)
			case part.Secret != nil:
				add(k.data(true, part.Secret.Name), part.Secret.Items, mode, part.Secret.Optional)
			case part.DownwardAPI != nil:
				addFields(part.DownwardAPI.Items, mode)
			default:
				kind += " " + compact(part)
			}
		}
	default:
		// Containers share such a volume by its name.
		return name + " " + compact(source), nil
	}
	return kind, files
}

// describeMounts leaves the container's other fields to the caller.
func (k kubelet) describeMounts(f facts, key string, c corev1.Container, env map[string]string) {
	for _, m := range c.VolumeMounts {
		kind, files := k.volume(m.Name)
		mount, sub := key+" mount "+m.MountPath, cmp.Or(expand(m.SubPathExpr, env), m.SubPath)
		// It matters most if a sidecar lacks a volume that the definition's containers fill.
		for _, other := range slices.Concat(k.pod.Spec.InitContainers, k.pod.Spec.Containers) {
			shares := slices.ContainsFunc(other.VolumeMounts, func(theirs corev1.VolumeMount) bool { return theirs.Name == m.Name })
			if files == nil && shares && !k.def.declares(c.Name) && k.def.declares(other.Name) {
				kind += ", as in " + other.Name
			}
		}
		// A volume of files is read-only in any case.
		if m.ReadOnly && files == nil {
			kind += " read-only"
		}
		if sub != "" {
			kind += " subPath=" + sub
		}
		if m.MountPropagation != nil {
			kind += " " + string(*m.MountPropagation)
		}
		f[mount] = kind
		for name, file := range files {
			if sub == "" || name == sub || strings.HasPrefix(name, sub+"/") {
				f[mount+" file "+name] = describeKeys(file.content)
				f[mount+" file "+name+" mode"] = fmt.Sprintf("%04o", file.mode)
			}
		}
	}
}
