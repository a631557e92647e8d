package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/layout"
)

const (
	internet = "internet"
	intranet = "intranet"
)

type exposeFlags struct {
	enable, network, serviceType, role string
	annotations                        []string
}

func exposeCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var f exposeFlags
	cmd := &cobra.Command{
		Use:   "expose CLUSTER",
		Short: "Add or remove a Service that reaches a component from outside Kubernetes",
		Example: `  opslog cluster expose orders --type intranet --role-selector primary --enable=true

  opslog cluster expose orders --type intranet --enable=false`,
	}
	cmd.Flags().StringVar(&f.enable, "enable", "", "true to add the Service, false to remove it")
	cmd.Flags().StringVar(&f.network, "type", "", "who can reach it: internet or intranet (required)")
	cmd.Flags().StringVar(&f.serviceType, "sub-type", string(corev1.ServiceTypeLoadBalancer), "LoadBalancer, or NodePort for intranet")
	cmd.Flags().StringVar(&f.role, "role-selector", "", "the role of the pods that it reaches")
	cmd.Flags().StringArrayVar(&f.annotations, "annotation", nil, "KEY=VALUE for the Service, such as what makes your provider's load balancer internal")
	return verb{opsType: opsv1.TypeExpose, field: "expose", body: f.body, unjudged: true, components: componentsOptional}.attach(cmd, kube)
}

func (f *exposeFlags) body(r *request) (any, error) {
	enable, err := strconv.ParseBool(f.enable)
	nodePort := f.serviceType == string(corev1.ServiceTypeNodePort)
	if len(r.components) == 0 {
		r.components = r.later.Components
	}
	switch {
	case err != nil:
		return nil, errors.New("expose needs --enable=true or --enable=false")
	case f.network == "":
		return nil, errors.New("expose needs --type intranet or --type internet")
	case f.network != internet && f.network != intranet:
		return nil, fmt.Errorf("--type %q is not internet or intranet", f.network)
	case !nodePort && f.serviceType != string(corev1.ServiceTypeLoadBalancer):
		return nil, fmt.Errorf("--sub-type %q is not LoadBalancer or NodePort", f.serviceType)
	case nodePort && f.network != intranet:
		return nil, errors.New("--sub-type NodePort needs --type intranet")
	case len(r.components) != 1:
		return nil, errors.New("expose works on one component; name it with --components")
	}
	return r.perComponent(func(c *layout.Component) (object, error) {
		service := object{"name": f.network, "serviceType": f.serviceType}
		if !enable {
			return object{"switch": string(opsv1.ExposeDisable), "services": []any{service}}, nil
		}
		if err := checkRole(r, c, f.role); err != nil {
			return nil, err
		}
		if f.role != "" {
			service["roleSelector"] = f.role
		}
		annotations, err := f.serviceAnnotations(r)
		if err != nil {
			return nil, err
		}
		if len(annotations) > 0 {
			service["annotations"] = annotations
		}
		return object{"switch": string(opsv1.ExposeEnable), "services": []any{service}}, nil
	})
}

func checkRole(r *request, c *layout.Component, role string) error {
	// Until an engine has resolved the definition, the op has to do this check.
	if c.Spec.ComponentDef == "" {
		return nil
	}
	definition, err := definitionKind.get(r.cmd.Context(), r.conn, c.Spec.ComponentDef)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if roles := roleNames(definition); (role != "" || len(roles) > 0) && !slices.Contains(roles, role) {
		return fmt.Errorf("--role-selector must be a role of component %q, which has %s", c.Name, listOrNone(roles))
	}
	return nil
}
