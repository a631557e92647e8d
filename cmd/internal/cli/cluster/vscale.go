package cluster

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/layout"
)

func vscaleCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var cpu, memory string
	var templates []string
	cmd := &cobra.Command{
		Use:   "vscale CLUSTER",
		Short: "Change the cpu and memory of components",
		Long: `Change the cpu and memory of components. A value becomes both the request and
the limit. A resource that you do not name keeps the values that it has
when the op starts.`,
		Example: `  opslog cluster vscale meta --components etcd --cpu 200m --memory 0.6Gi --wait

  # Only the pods of the instance template "large"
  opslog cluster vscale docs --components mongodb --instance-tpl large --memory 4Gi`,
	}
	cmd.Flags().StringVar(&cpu, "cpu", "", "cpu request and limit, such as 500m")
	cmd.Flags().StringVar(&memory, "memory", "", "memory request and limit, such as 2Gi")
	cmd.Flags().StringSliceVar(&templates, "instance-tpl", nil, "instance templates to change instead of the component")

	body := func(r *request) (any, error) {
		typed := map[corev1.ResourceName]string{}
		for name, text := range map[corev1.ResourceName]string{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory} {
			if cmd.Flags().Changed(string(name)) {
				typed[name] = text
			}
		}
		if len(typed) == 0 {
			return nil, errors.New("vscale needs --cpu or --memory")
		}
		if cmd.Flags().Changed("instance-tpl") && len(templates) == 0 {
			return nil, errors.New("--instance-tpl is empty")
		}
		if err := refuseRepeats("instance-tpl", templates); err != nil {
			return nil, err
		}
		r.filled.Resources = map[string]corev1.ResourceRequirements{}
		return r.perComponent(func(c *layout.Component) (object, error) {
			if len(templates) == 0 {
				return resized(r, c.Name, c.Spec.Resources, typed)
			}
			var entries []any
			for _, name := range templates {
				own := ptr.Deref(c.Template(name).Resources, corev1.ResourceRequirements{})
				entry, err := resized(r, apis.ResourceOwner(c.Name, name), own, typed)
				if err != nil {
					return nil, err
				}
				entry["name"] = name
				entries = append(entries, entry)
			}
			return object{"instances": entries}, nil
		})
	}
	return verb{opsType: opsv1.TypeVerticalScaling, body: body, upToDate: keepsSpec}.attach(cmd, kube)
}

// resized lays the typed values over the current ones, and notes the rest as filled in. Our engine
// reads those again at the op's start. KubeBlocks takes the request as it is, and would drop what it lacks.
func resized(r *request, owner string, current corev1.ResourceRequirements, typed map[corev1.ResourceName]string) (object, error) {
	// Only our engine runs a rollout, so one request fits every Cluster.
	if r.many {
		current = corev1.ResourceRequirements{}
	}
	copied := corev1.ResourceRequirements{Requests: maps.Clone(current.Requests), Limits: maps.Clone(current.Limits)}
	asked := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		q, err := parseAmount(name, typed[name])
		if err != nil {
			return nil, err
		}
		asked[name] = q
		delete(copied.Requests, name)
		delete(copied.Limits, name)
	}
	r.filled.Resources[owner] = copied
	want := corev1.ResourceRequirements{Requests: layout.Overlay(copied.Requests, asked), Limits: layout.Overlay(copied.Limits, asked)}
	format := func(list corev1.ResourceList) object {
		formatted := object{}
		for name, q := range list {
			formatted[string(name)] = cmp.Or(typed[name], formatAmount(q))
		}
		return formatted
	}
	entry := object{"requests": format(want.Requests), "limits": format(want.Limits)}
	if len(current.Claims) > 0 {
		entry["claims"] = current.Claims
	}
	return entry, nil
}
