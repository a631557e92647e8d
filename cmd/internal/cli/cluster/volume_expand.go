package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func volumeExpandCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var templates []string
	var storage string
	cmd := &cobra.Command{
		Use:     "volume-expand CLUSTER",
		Short:   "Grow the claims of components",
		Example: `  opslog cluster volume-expand orders --components mysql -t data --storage 40Gi`,
	}
	cmd.Flags().StringSliceVarP(&templates, "volume-claim-templates", "t", nil, "claim templates to grow")
	cmd.Flags().StringVar(&storage, "storage", "", "the new size, such as 40Gi")

	body := func(r *request) (any, error) {
		if len(templates) == 0 || storage == "" {
			return nil, errors.New("volume-expand needs --volume-claim-templates and --storage")
		}
		size, err := parseAmount(corev1.ResourceStorage, storage)
		if err := cmp.Or(err, refuseRepeats("volume-claim-templates", templates)); err != nil {
			return nil, err
		}
		return r.perComponent(func(c component) (object, error) {
			var entries []any
			for _, template := range templates {
				if err := checkGrowth(r, c, template, size); err != nil {
					return nil, err
				}
				entries = append(entries, object{"name": template, "storage": storage})
			}
			return object{"volumeClaimTemplates": entries}, nil
		})
	}
	return verb{opsType: opsv1.TypeVolumeExpansion, field: "volumeExpansion", body: body}.attach(cmd, kube)
}

func checkGrowth(r *request, c component, template string, size resource.Quantity) error {
	declared := slices.Clone(c.VolumeClaimTemplates)
	for _, instances := range c.Instances {
		declared = append(declared, instances.VolumeClaimTemplates...)
	}
	var known []string
	for _, t := range declared {
		known = append(known, t.Name)
	}
	first := slices.Index(known, template)
	if first < 0 {
		slices.Sort(known)
		return fmt.Errorf("component %q has no claim template %q; it has %s", c.Name, template, listOrNone(slices.Compact(known)))
	}
	selector := c.selector(r.cluster.Name)
	selector[apis.LabelClaimTemplate] = template
	claims, err := claimKind.list(r.cmd.Context(), r.client, matching(selector))
	if err != nil {
		return err
	}
	for _, listed := range claims {
		claim := listed.object
		if claim.Labels[apis.LabelInstanceTemplate] != "" {
			continue
		}
		if capacity := claim.Status.Capacity.Storage(); size.Cmp(*capacity) < 0 {
			return fmt.Errorf("--storage %s is below the %s that claim %s has; a volume cannot shrink", formatAmount(size), formatAmount(*capacity), claim.Name)
		}
	}
	if asked := declared[first].Spec.Resources.Requests.Storage(); size.Cmp(*asked) < 0 {
		return fmt.Errorf("--storage %s is below the %s that the Cluster asks for; if that was a mistake, lower it there with kubectl edit",
			formatAmount(size), formatAmount(*asked))
	}
	return nil
}
