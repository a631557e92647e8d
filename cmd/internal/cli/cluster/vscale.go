package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func vscaleCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var cpu, memory string
	var templates []string
	cmd := &cobra.Command{
		Use:   "vscale CLUSTER",
		Short: "Change the cpu and memory of components",
		Long: `Change the cpu and memory of components. A value becomes both the request and
the limit. A resource that you do not name keeps its current values.`,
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
		return r.perComponent(func(c component) (object, error) {
			if len(templates) == 0 {
				return resized(cmd, c.Name, c.Resources, typed)
			}
			return resizedTemplates(cmd, c, templates, typed)
		})
	}
	return verb{opsType: opsv1.TypeVerticalScaling, field: "verticalScaling", body: body}.attach(cmd, kube)
}

func resizedTemplates(cmd *cobra.Command, c component, names []string, typed map[corev1.ResourceName]string) (object, error) {
	var entries []any
	for _, name := range names {
		i := c.template(name)
		if i < 0 {
			return nil, fmt.Errorf("component %q has no instance template %q", c.Name, name)
		}
		// What a template does not set, it goes on taking from the component.
		current := cmp.Or(c.Instances[i].Resources, &corev1.ResourceRequirements{})
		entry, err := resized(cmd, c.Name+"/"+name, *current, typed)
		if err != nil {
			return nil, err
		}
		entry["name"] = name
		entries = append(entries, entry)
	}
	return object{"instances": entries}, nil
}

// resized lays the typed values over the current ones, because the op replaces
// resources whole: a request that held only cpu would drop the memory limit.
func resized(cmd *cobra.Command, owner string, current corev1.ResourceRequirements, typed map[corev1.ResourceName]string) (object, error) {
	want := corev1.ResourceRequirements{
		Requests: carriedOver(cmd, owner, "request", current.Requests),
		Limits:   carriedOver(cmd, owner, "limit", current.Limits),
	}
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		q, err := parseAmount(name, typed[name])
		if err != nil {
			return nil, err
		}
		want.Requests[name], want.Limits[name] = q, q
	}
	if err := apis.CheckResources(want); err != nil {
		return nil, fmt.Errorf("%s: %w", owner, err)
	}
	spell := func(list corev1.ResourceList) object {
		spelled := object{}
		for name, q := range list {
			spelled[string(name)] = cmp.Or(typed[name], formatAmount(q))
		}
		return spelled
	}
	entry := object{"requests": spell(want.Requests), "limits": spell(want.Limits)}
	if len(current.Claims) > 0 {
		entry["claims"] = current.Claims
	}
	return entry, nil
}

// carriedOver returns the part of list that an op may hold, and owns up to the rest.
func carriedOver(cmd *cobra.Command, owner, what string, list corev1.ResourceList) corev1.ResourceList {
	kept := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if apis.CheckResources(corev1.ResourceRequirements{Limits: corev1.ResourceList{name: {}}}) != nil {
			notef(cmd, "Warning: %s loses its %s %s, which a VerticalScaling cannot hold.", owner, name, what)
			continue
		}
		kept[name] = list[name]
	}
	return kept
}
