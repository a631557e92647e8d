package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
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

	changes := func(c *layout.Component) bool {
		newDefinition := cmd.Flags().Changed("component-def") && definition != c.Spec.ComponentDef
		return newDefinition || cmd.Flags().Changed("service-version") && version != c.Spec.ServiceVersion
	}
	upToDate := func(r *request, _ *record.Object) bool { return !slices.ContainsFunc(r.components, changes) }
	body := func(r *request) (any, error) {
		setDefinition, setVersion := cmd.Flags().Changed("component-def"), cmd.Flags().Changed("service-version")
		if !setDefinition && !setVersion {
			return nil, errors.New("upgrade needs --component-def or --service-version")
		}
		upgradeAhead := slices.ContainsFunc(r.now.Queued, func(op *record.Object) bool {
			return record.As[opsv1.OpsRequest](op).Spec.Type == opsv1.TypeUpgrade
		})
		entries, err := r.perComponent(func(c *layout.Component) (object, error) {
			// A rollout leaves the Cluster out, unless it has other components to upgrade.
			if !changes(c) && !upgradeAhead && !r.many {
				return nil, fmt.Errorf("component %q already has definition %q and version %q",
					c.Name, c.Spec.ComponentDef, c.Spec.ServiceVersion)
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
	return verb{opsType: opsv1.TypeUpgrade, body: body, unjudged: true, upToDate: upToDate}.attach(cmd, kube)
}
