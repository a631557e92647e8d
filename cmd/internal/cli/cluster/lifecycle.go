package cluster

import (
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

func stopCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stop CLUSTER",
		Short:   "Remove the pods of a cluster or of components, and keep their claims",
		Example: `  opslog cluster stop orders --wait`,
	}
	return verb{opsType: opsv1.TypeStop, body: componentList, components: componentsOptional, upToDate: stopIs(true)}.attach(cmd, kube)
}

func startCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "start CLUSTER",
		Short:   "Start a stopped cluster or components on their old claims",
		Example: `  opslog cluster start orders --wait`,
	}
	return verb{
		opsType: opsv1.TypeStart, body: componentList, components: componentsOptional, neverAsks: true, upToDate: stopIs(false),
	}.attach(cmd, kube)
}

// stopIs returns the test of whether all the components of a request are stopped, or whether none is.
func stopIs(wanted bool) func(*request, *record.Object) bool {
	return func(r *request, _ *record.Object) bool {
		components := r.components
		if len(components) == 0 {
			components = r.later.Components
		}
		return !slices.ContainsFunc(components, func(c *layout.Component) bool { return c.Spec.Stop != wanted })
	}
}

func restartCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart CLUSTER",
		Short: "Replace the pods of a cluster or of components, the leader last",
		Example: `  opslog cluster restart meta --wait

  opslog cluster restart queue --components kafka-broker`,
	}
	body := func(r *request) (any, error) {
		// To Stop and Start an empty list means everything; to Restart it is an error.
		if len(r.components) == 0 {
			r.components = r.later.Components
		}
		return componentList(r)
	}
	return verb{opsType: opsv1.TypeRestart, body: body, components: componentsOptional}.attach(cmd, kube)
}

func componentList(r *request) (any, error) {
	return r.perComponent(func(*layout.Component) (object, error) { return object{}, nil })
}
