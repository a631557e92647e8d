package render

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The functions of this file read the parts of the built-in objects, which a template holds as plain JSON.

// of makes a template function of one that reads a typed object.
func of[T, R any](read func(*T) R) func(any) (R, error) {
	return func(object any) (result R, err error) {
		typed, err := decode[T](object)
		if err != nil {
			return result, err
		}
		return read(&typed), nil
	}
}

// named returns the element of a list that has a name, or nil.
func named(list any, name string) map[string]any {
	elements, _ := list.([]any)
	for _, element := range elements {
		if object, _ := element.(map[string]any); object["name"] == name {
			return object
		}
	}
	return nil
}

// orNil keeps a nil map from passing for an object.
func orNil(object map[string]any) any {
	if object == nil {
		return nil
	}
	return object
}

func field(object any, name string) any {
	fields, _ := object.(map[string]any)
	return fields[name]
}

func containerByName(containers []any, name string) any { return orNil(named(containers, name)) }

func portByName(container any, name string) any { return orNil(named(field(container, "ports"), name)) }

func mountPathByName(container any, name string) string {
	path, _ := named(field(container, "volumeMounts"), name)["mountPath"].(string)
	return path
}

func volumeSourceByName(volumes []any, name string) (any, error) {
	volume := named(volumes, name)
	if volume == nil {
		return nil, nil
	}
	source, err := decode[map[string]any](volume)
	delete(source, "name")
	return source, err
}

// cpuLimit is in whole cores, rounded up. Like the next two, it is 0 if it is not set.
func cpuLimit(c *corev1.Container) int64 { return c.Resources.Limits.Cpu().Value() }

func memoryLimit(c *corev1.Container) int64 { return c.Resources.Limits.Memory().Value() }

func memoryRequest(c *corev1.Container) int64 { return c.Resources.Requests.Memory().Value() }

// claimSize is -1 if it is not set.
func claimSize(claim *corev1.PersistentVolumeClaimTemplate) int64 {
	if storage, set := claim.Spec.Resources.Requests[corev1.ResourceStorage]; set {
		return storage.Value()
	}
	return -1
}

func claimSizeByName(component any, name string) (int64, error) {
	claims, _ := field(component, "volumeClaimTemplates").([]any)
	for _, claim := range claims {
		if field(field(claim, "metadata"), "name") == name {
			return of(claimSize)(claim)
		}
	}
	return -1, nil
}

// bufferPoolSize is the size of InnoDB's buffer pool that fits a container's limits, or empty if it has none.
// A shared server leaves no memory aside for anything else.
func bufferPoolSize(container any, shared ...bool) (string, error) {
	c, err := decode[corev1.Container](container)
	if err != nil || len(c.Resources.Limits) == 0 {
		return "", err
	}
	return fmt.Sprintf("%dM", bufferPoolMiB(memoryLimit(&c), cpuLimit(&c), len(shared) > 0 && shared[0])), nil
}

func bufferPoolMiB(memory, cores int64, shared bool) int64 {
	const gibibyte = 1 << 30
	switch smallest := memory == gibibyte || cores == 1; {
	case memory < gibibyte || cores < 1:
		return 128
	case smallest && shared:
		return 512
	case smallest:
		return 256
	}
	usable := memory >> 20
	if !shared {
		usable -= 285 + min(usable/2, 2048) + max(64*cores, usable/64) + usable/64
	}
	pool, chunk := usable*3/4, int64(128)
	if pool > 1024 {
		chunk = 1024
	}
	return pool - pool%chunk
}

var envReference = regexp.MustCompile(`\$\((\w+)\)`)

// envByName returns the first value of that name, with its references expanded. It reads no other object.
func envByName(container any, name string) (string, error) {
	c, err := decode[corev1.Container](container)
	if err != nil {
		return "", err
	}
	e := environment{container: &c}
	return e.value(name)
}

type environment struct {
	container *corev1.Container
	// lookups and bytes are what has been used so far.
	lookups, bytes int
}

func (e *environment) value(name string) (value string, err error) {
	const maxLookups = 100
	i := slices.IndexFunc(e.container.Env, func(v corev1.EnvVar) bool { return v.Name == name })
	switch e.lookups++; {
	case e.lookups > maxLookups:
		return "", fmt.Errorf("%s refers to itself, or to more than %d others", name, maxLookups)
	case i < 0 && len(e.container.EnvFrom) > 0, i >= 0 && e.container.Env[i].ValueFrom != nil:
		return "", fmt.Errorf("%s may come from valueFrom or envFrom, which a template cannot read", name)
	case i < 0:
		return "", nil
	}
	if e.bytes += len(e.container.Env[i].Value); e.bytes > maxValue {
		return "", errValue
	}
	value = envReference.ReplaceAllStringFunc(e.container.Env[i].Value, func(reference string) (expanded string) {
		if err == nil {
			expanded, err = e.value(reference[len("$(") : len(reference)-len(")")])
		}
		return expanded
	})
	return value, err
}
