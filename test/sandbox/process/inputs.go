package process

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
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

func (p *pod) environment(ctx context.Context, declared []corev1.EnvVar) (map[string]string, error) {
	server, err := url.Parse(p.node.box.Config.Host)
	if err != nil {
		return nil, err
	}
	env := map[string]string{"HOME": "/", "KUBERNETES_SERVICE_HOST": server.Hostname(), "KUBERNETES_SERVICE_PORT": server.Port()}
	for _, e := range declared {
		var data map[string][]byte
		switch from := e.ValueFrom; {
		case from == nil:
			env[e.Name] = expand(e.Value, env)
		case from.FieldRef != nil:
			env[e.Name] = p.field(from.FieldRef.FieldPath)
		case from.SecretKeyRef != nil:
			data, err = p.secret(ctx, from.SecretKeyRef.Name)
			env[e.Name] = string(data[from.SecretKeyRef.Key])
		default:
			err = errors.ErrUnsupported
		}
		if err != nil {
			return nil, fmt.Errorf("env %s: %w", e.Name, err)
		}
	}
	return env, nil
}

func (p *pod) field(path string) string {
	o := p.object.Load()
	kind, key, _ := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	return map[string]string{
		"metadata.name": o.Name, "metadata.namespace": o.Namespace, "metadata.uid": string(o.UID), "spec.nodeName": o.Spec.NodeName,
		"status.podIP": p.ip, "metadata.labels": o.Labels[key], "metadata.annotations": o.Annotations[key],
	}[kind]
}

func (p *pod) secret(ctx context.Context, name string) (map[string][]byte, error) {
	secret, err := p.node.box.Clientset.CoreV1().Secrets(p.object.Load().Namespace).Get(ctx, name, metav1.GetOptions{})
	return secret.Data, err
}

// folderOf names a claim's folder after its UID, so that the data lasts just as long as the claim.
func (p *pod) folderOf(ctx context.Context, volume corev1.Volume) (folder string, writable bool, err error) {
	folder = filepath.Join(p.dir, "volumes", volume.Name)
	if source := volume.PersistentVolumeClaim; source != nil {
		claim, err := p.node.box.Clientset.CoreV1().PersistentVolumeClaims(p.object.Load().Namespace).Get(ctx, source.ClaimName, metav1.GetOptions{})
		if err != nil {
			return "", false, err
		}
		folder = filepath.Join(p.node.dir, "claims", string(claim.UID))
	}
	return folder, volume.PersistentVolumeClaim != nil || volume.EmptyDir != nil, os.MkdirAll(folder, 0o755)
}

// fillVolumes writes the files of the volumes that mirror objects.
func (p *pod) fillVolumes(ctx context.Context) error {
	o := p.object.Load()
	for _, volume := range o.Spec.Volumes {
		files, mode := map[string][]byte{}, int32(0o644)
		switch {
		case volume.PersistentVolumeClaim != nil || volume.EmptyDir != nil:
			continue
		case volume.ConfigMap != nil:
			source, err := p.node.box.Clientset.CoreV1().ConfigMaps(o.Namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			for name, text := range source.Data {
				files[name] = []byte(text)
			}
			mode = *volume.ConfigMap.DefaultMode
		case volume.Secret != nil:
			data, err := p.secret(ctx, volume.Secret.SecretName)
			if err != nil {
				return err
			}
			files, mode = data, *volume.Secret.DefaultMode
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					data, err := p.secret(ctx, source.Secret.Name)
					if err != nil {
						return err
					}
					maps.Copy(files, data)
				}
				for _, item := range ptr.Deref(source.DownwardAPI, corev1.DownwardAPIProjection{}).Items {
					files[item.Path] = []byte(p.field(item.FieldRef.FieldPath))
				}
			}
		default:
			return fmt.Errorf("volume %s: %w", volume.Name, errors.ErrUnsupported)
		}
		if err := writeFiles(filepath.Join(p.dir, "volumes", volume.Name), os.FileMode(mode), files); err != nil {
			return err
		}
	}
	return nil
}

// fillServiceAccount gives the pod a real token, so that it may do only what RBAC grants it.
func (p *pod) fillServiceAccount(ctx context.Context) error {
	o, files := p.object.Load(), map[string][]byte{"ca.crt": p.node.box.Config.CAData}
	if name := o.Spec.ServiceAccountName; name != "" {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
		answer, err := p.node.box.Clientset.CoreV1().ServiceAccounts(o.Namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		files["token"] = []byte(answer.Status.Token)
	}
	return writeFiles(filepath.Join(p.dir, "account"), 0o644, files)
}

// writeFiles replaces each file that differs, in one step.
func writeFiles(folder string, mode os.FileMode, files map[string][]byte) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(folder, name)
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
			continue
		}
		next, err := os.CreateTemp(folder, ".")
		if err != nil {
			return err
		}
		_, err = next.Write(content)
		if err = cmp.Or(err, next.Chmod(mode), next.Close(), os.Rename(next.Name(), path)); err != nil {
			return err
		}
	}
	return nil
}
