package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/events/record"
)

// ToolOptions say how the pods of Custom ops get kubectl.
type ToolOptions struct {
	ToolsImage  string
	ExecAccount string
}

func (o *ToolOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.ToolsImage, "tools-image", "",
		"an image with /usr/bin/kubectl and a shell, for the pods of Custom ops (default that of KubeBlocks' manager)")
	flags.StringVar(&o.ExecAccount, "exec-account", "",
		"NAMESPACE/NAME of the ServiceAccount that runs the exec actions of Custom ops (default that of KubeBlocks' manager)")
}

func (o *ToolOptions) check() error {
	namespace, name, _ := strings.Cut(o.ExecAccount, "/")
	switch problems := append(validation.IsDNS1123Label(namespace), validation.IsDNS1123Subdomain(name)...); {
	case o.ExecAccount != "" && len(problems) > 0:
		return fmt.Errorf("--exec-account takes NAMESPACE/NAME, not %q", o.ExecAccount)
	case strings.ContainsAny(o.ToolsImage, " \t\n") || strings.Contains(o.ToolsImage, "://"):
		return fmt.Errorf("--tools-image takes an image such as registry.example/tools:1, not %q", o.ToolsImage)
	}
	return nil
}

// addTools takes from KubeBlocks' manager what the flags leave out.
func (e *engine) addTools(ctx context.Context, epoch *record.Epoch) error {
	tools := record.Tools{PullSecrets: e.Pods.PullSecrets}
	if e.Mode != record.ModeStandalone && e.ManagerNamespace != "" {
		client, err := corev1client.NewForConfig(e.Kube)
		if err != nil {
			return err
		}
		// Anyone can make a pod with this label, so only the manager's own namespace is believed.
		pods, err := client.Pods(string(e.ManagerNamespace)).List(ctx, metav1.ListOptions{LabelSelector: kubeblocks.Selector})
		if err == nil {
			tools = managersTools(pods.Items)
		} else if !apierrors.IsForbidden(err) {
			return fmt.Errorf("look for KubeBlocks' manager: %w", err)
		}
	}
	tools.Image = cmp.Or(e.Pods.ToolsImage, tools.Image)
	if namespace, name, given := strings.Cut(e.Pods.ExecAccount, "/"); given {
		tools.Namespace, tools.Account = namespace, name
	}
	if tools.Image != "" {
		epoch.Tools = &tools
	}
	return nil
}

// managersTools reads the settings of the newest manager, which are variables of its container.
func managersTools(pods []corev1.Pod) (tools record.Tools) {
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, pod := range pods {
		i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == kubeblocks.Container })
		if i < 0 {
			continue
		}
		env := map[string]string{}
		for _, variable := range pod.Spec.Containers[i].Env {
			env[variable.Name] = variable.Value
		}
		tools.Image, tools.PullPolicy = env["KUBEBLOCKS_TOOLS_IMAGE"], env["KUBEBLOCKS_IMAGE_PULL_POLICY"]
		tools.Namespace, tools.Account = pod.Namespace, cmp.Or(env["KUBEBLOCKS_SERVICEACCOUNT_NAME"], pod.Spec.ServiceAccountName)
		var secrets []corev1.LocalObjectReference
		_ = json.Unmarshal([]byte(env["KUBEBLOCKS_IMAGE_PULL_SECRETS"]), &secrets) // The manager too takes none then.
		for _, secret := range secrets {
			tools.PullSecrets = append(tools.PullSecrets, secret.Name)
		}
		break
	}
	return tools
}
