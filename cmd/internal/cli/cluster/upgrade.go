package cluster

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func upgradeCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var definition, version string
	cmd := &cobra.Command{
		Use:     "upgrade CLUSTER",
		Short:   "Change the version or the definition of components",
		Example: `  opslog cluster upgrade meta --components etcd --service-version 3.6.4`,
	}
	cmd.Flags().StringVar(&definition, "component-def", "", "the ComponentDefinition to move to")
	cmd.Flags().StringVar(&version, "service-version", "", `the version to move to; "" means the newest`)

	body := func(r *request) (any, error) {
		setDefinition, setVersion := cmd.Flags().Changed("component-def"), cmd.Flags().Changed("service-version")
		if !setDefinition && !setVersion {
			return nil, errors.New("upgrade needs --component-def or --service-version")
		}
		ahead, err := r.ahead(opsv1.TypeUpgrade)
		if err != nil {
			return nil, err
		}
		entries, err := r.perComponent(func(c component) (object, error) {
			unchanged := (!setDefinition || definition == c.ComponentDef) && (!setVersion || version == c.ServiceVersion)
			if unchanged && len(ahead) == 0 {
				return nil, fmt.Errorf("component %q already has definition %q and version %q", c.Name, c.ComponentDef, c.ServiceVersion)
			}
			entry := object{}
			if setDefinition {
				entry["componentDefinitionName"] = definition
			}
			if setVersion {
				entry["serviceVersion"] = version
			}
			return entry, nil
		})
		return object{"components": entries}, err
	}
	return verb{opsType: opsv1.TypeUpgrade, field: "upgrade", body: body}.attach(cmd, kube)
}
