package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces $(NAME) and $$ as a kubelet does.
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

func (c *runner) environment(ctx context.Context) (map[string]string, error) {
	server, err := url.Parse(c.pod.node.box.Config.Host)
	if err != nil {
		return nil, err
	}
	env := map[string]string{"KUBERNETES_SERVICE_HOST": server.Hostname(), "KUBERNETES_SERVICE_PORT": server.Port()}
	for _, from := range c.spec.EnvFrom {
		var data map[string][]byte
		if from.SecretRef != nil {
			data, err = c.pod.secret(ctx, from.SecretRef.Name, from.SecretRef.Optional)
		} else {
			data, err = c.pod.configMap(ctx, from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
		}
		if err != nil {
			return nil, fmt.Errorf("envFrom: %w", err)
		}
		for name, value := range data {
			env[from.Prefix+name] = string(value)
		}
	}
	for _, e := range c.spec.Env {
		if err := c.setVariable(ctx, env, e); err != nil {
			return nil, fmt.Errorf("env %s: %w", e.Name, err)
		}
	}
	return env, nil
}

func (c *runner) setVariable(ctx context.Context, env map[string]string, e corev1.EnvVar) error {
	take := func(data map[string][]byte, key string, optional *bool) error {
		if value, found := data[key]; found {
			env[e.Name] = string(value)
		} else if !ptr.Deref(optional, false) {
			return fmt.Errorf("there is no key %s", key)
		}
		return nil
	}
	switch from := e.ValueFrom; {
	case from == nil:
		env[e.Name] = expand(e.Value, env)
	case from.FieldRef != nil:
		env[e.Name] = c.pod.field(from.FieldRef.FieldPath)
	case from.ResourceFieldRef != nil:
		env[e.Name] = c.resource(from.ResourceFieldRef)
	case from.SecretKeyRef != nil:
		data, err := c.pod.secret(ctx, from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
		return cmp.Or(err, take(data, from.SecretKeyRef.Key, from.SecretKeyRef.Optional))
	case from.ConfigMapKeyRef != nil:
		data, err := c.pod.configMap(ctx, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
		return cmp.Or(err, take(data, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional))
	default:
		return errors.ErrUnsupported
	}
	return nil
}

// resource rounds up. For a missing limit it gives 0, where a kubelet gives what the node has.
func (c *runner) resource(ref *corev1.ResourceFieldSelector) string {
	resources, containers := c.spec.Resources, c.pod.object.Load().Spec.Containers
	if i := slices.IndexFunc(containers, func(other corev1.Container) bool { return other.Name == ref.ContainerName }); i >= 0 {
		resources = containers[i].Resources
	}
	kind, name, _ := strings.Cut(ref.Resource, ".")
	amount := map[string]corev1.ResourceList{"limits": resources.Limits, "requests": resources.Requests}[kind][corev1.ResourceName(name)]
	divisor := cmp.Or(ref.Divisor.MilliValue(), 1000)
	return fmt.Sprint((amount.MilliValue() + divisor - 1) / divisor)
}

// withDefaults adds what an image and a container runtime set, which $(NAME) cannot refer to.
func withDefaults(env map[string]string, image Image, hostname string) (list []string) {
	all := map[string]string{"HOME": "/", "HOSTNAME": hostname, "PATH": strings.Join(slices.Concat(image.Packaged, image.Path), ":")}
	maps.Copy(all, env)
	for name, value := range all {
		list = append(list, name+"="+value)
	}
	return list
}

func (p *pod) field(path string) string {
	o := p.object.Load()
	kind, key, _ := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	return map[string]string{
		"metadata.name": o.Name, "metadata.namespace": o.Namespace, "metadata.uid": string(o.UID), "spec.nodeName": o.Spec.NodeName,
		"status.podIP": p.ip, "status.podIPs": p.ip, "status.hostIP": p.hostIP(), "spec.serviceAccountName": o.Spec.ServiceAccountName,
		"metadata.labels": o.Labels[key], "metadata.annotations": o.Annotations[key],
	}[kind]
}

func (p *pod) secret(ctx context.Context, name string, optional *bool) (map[string][]byte, error) {
	secret, err := p.node.box.Clientset.CoreV1().Secrets(p.object.Load().Namespace).Get(ctx, name, metav1.GetOptions{})
	return secret.Data, unlessOptional(err, optional)
}

func (p *pod) configMap(ctx context.Context, name string, optional *bool) (map[string][]byte, error) {
	source, err := p.node.box.Clientset.CoreV1().ConfigMaps(p.object.Load().Namespace).Get(ctx, name, metav1.GetOptions{})
	data := map[string][]byte{}
	maps.Copy(data, source.BinaryData)
	for key, text := range source.Data {
		data[key] = []byte(text)
	}
	return data, unlessOptional(err, optional)
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil
	}
	return err
}
