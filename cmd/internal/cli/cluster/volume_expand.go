package cluster

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/layout"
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
		_, err := parseAmount(corev1.ResourceStorage, storage)
		if err := cmp.Or(err, refuseRepeats("volume-claim-templates", templates)); err != nil {
			return nil, err
		}
		return r.perComponent(func(c *layout.Component) (object, error) {
			var entries []any
			for _, template := range templates {
				entries = append(entries, object{"name": template, "storage": storage})
			}
			return object{"volumeClaimTemplates": entries}, nil
		})
	}
	return verb{opsType: opsv1.TypeVolumeExpansion, body: body, reads: readsClaims}.attach(cmd, kube)
}
