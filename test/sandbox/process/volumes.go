package process

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// folderOf names a claim's folder after its UID, so that the data lasts just as long as the claim.
func (p *pod) folderOf(ctx context.Context, volume corev1.Volume) (folder string, writable bool, err error) {
	folder = filepath.Join(p.dir, "volumes", volume.Name)
	if source := volume.PersistentVolumeClaim; source != nil {
		claim, err := p.node.box.Clientset.CoreV1().PersistentVolumeClaims(p.object.Load().Namespace).Get(ctx, source.ClaimName, metav1.GetOptions{})
		if err != nil {
			return "", false, err
		}
		folder = filepath.Join(p.node.dir, "claims", claim.Name+"-"+string(claim.UID))
	}
	return folder, volume.PersistentVolumeClaim != nil || volume.EmptyDir != nil, os.MkdirAll(folder, 0o755)
}

// fillVolumes writes the files of the volumes that mirror objects.
func (p *pod) fillVolumes(ctx context.Context) error {
	for _, volume := range p.object.Load().Spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.EmptyDir != nil {
			continue
		}
		if err := p.fillVolume(ctx, volume); err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
	}
	return nil
}

func (p *pod) fillVolume(ctx context.Context, volume corev1.Volume) error {
	projected := asProjected(volume)
	if projected == nil {
		return errors.ErrUnsupported
	}
	folder, mode := filepath.Join(p.dir, "volumes", volume.Name), os.FileMode(*projected.DefaultMode)
	for _, source := range projected.Sources {
		files, err := p.project(ctx, source)
		if err != nil {
			return err
		}
		if err := writeFiles(folder, mode, files); err != nil {
			return err
		}
	}
	return nil
}

func asProjected(volume corev1.Volume) *corev1.ProjectedVolumeSource {
	only := func(mode *int32, source corev1.VolumeProjection) *corev1.ProjectedVolumeSource {
		return &corev1.ProjectedVolumeSource{DefaultMode: mode, Sources: []corev1.VolumeProjection{source}}
	}
	if v := volume.ConfigMap; v != nil {
		source := corev1.ConfigMapProjection{LocalObjectReference: v.LocalObjectReference, Items: v.Items, Optional: v.Optional}
		return only(v.DefaultMode, corev1.VolumeProjection{ConfigMap: &source})
	}
	if v := volume.Secret; v != nil {
		source := corev1.SecretProjection{Items: v.Items, Optional: v.Optional}
		source.Name = v.SecretName
		return only(v.DefaultMode, corev1.VolumeProjection{Secret: &source})
	}
	if v := volume.DownwardAPI; v != nil {
		return only(v.DefaultMode, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.Items}})
	}
	return volume.Projected
}

func (p *pod) project(ctx context.Context, source corev1.VolumeProjection) (map[string][]byte, error) {
	switch {
	case source.ConfigMap != nil:
		data, err := p.configMap(ctx, source.ConfigMap.Name, source.ConfigMap.Optional)
		return pick(data, source.ConfigMap.Items), err
	case source.Secret != nil:
		data, err := p.secret(ctx, source.Secret.Name, source.Secret.Optional)
		return pick(data, source.Secret.Items), err
	case source.DownwardAPI != nil:
		files := map[string][]byte{}
		for _, item := range source.DownwardAPI.Items {
			files[item.Path] = []byte(p.field(ptr.Deref(item.FieldRef, corev1.ObjectFieldSelector{}).FieldPath))
		}
		return files, nil
	}
	return nil, errors.ErrUnsupported
}

func pick(data map[string][]byte, items []corev1.KeyToPath) map[string][]byte {
	if items == nil {
		return data
	}
	files := map[string][]byte{}
	for _, item := range items {
		if content, found := data[item.Key]; found {
			files[item.Path] = content
		}
	}
	return files
}

// fillServiceAccount gives the pod a real token, so that it may do only what RBAC grants it.
func (p *pod) fillServiceAccount(ctx context.Context) error {
	o, files := p.object.Load(), map[string][]byte{"ca.crt": p.node.box.Config.CAData}
	files["namespace"] = []byte(o.Namespace)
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
