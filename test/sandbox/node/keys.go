package node

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/podkey"
)

const takenAnnotation = "opslog.io/report-number"

func sidecarOf(pod *corev1.Pod) corev1.Container {
	if i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == sidecarName }); i >= 0 {
		return pod.Spec.Containers[i]
	}
	return corev1.Container{}
}

// keySecret names the Secret that a sidecar with a key mounts. Any other
// sidecar speaks plain HTTP and signs nothing, as KubeBlocks' does.
func keySecret(pod *corev1.Pod) string {
	sidecar := sidecarOf(pod)
	if !slices.Contains(sidecar.Command, "--keyed") {
		return ""
	}
	for _, volume := range pod.Spec.Volumes {
		mounted := slices.ContainsFunc(sidecar.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.Name == volume.Name && m.MountPath == apis.AgentInputFolder
		})
		if !mounted || volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				return source.Secret.Name
			}
		}
	}
	return ""
}

// mounted reads a Secret's file as the sidecar would now find it.
func (n *Node) mounted(namespace, name, file string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	secret, err := n.client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return secret.Data[file], nil
}

func (n *Node) keyReader(namespace, secret string) func() (podkey.Key, error) {
	return func() (podkey.Key, error) {
		text, err := n.mounted(namespace, secret, apis.AgentPrivateKey)
		if err != nil {
			return podkey.Key{}, err
		}
		return podkey.New(text)
	}
}

func (n *Node) authorised(pod *corev1.Pod, r *http.Request) bool {
	secret := keySecret(pod)
	if secret == "" {
		return true
	}
	token, err := n.mounted(pod.Namespace, secret, apis.AgentTokenKey)
	return err == nil && len(token) > 0 && r.Header.Get("Authorization") == "Bearer "+string(token)
}

// undeclared returns a parameter that a sidecar with a key would refuse, or "".
func undeclared(pod *corev1.Pod, req actionRequest) string {
	for _, e := range sidecarOf(pod).Env {
		for name := range req.Parameters {
			if e.Name == apis.AgentVarsEnv && !apis.ActionTakes(req.Action, strings.Split(e.Value, ","), name) {
				return name
			}
		}
	}
	return ""
}
