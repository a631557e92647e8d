package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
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
	cmd.Flags().StringArrayVar(&f.annotations, "annotation", nil,
		"KEY=VALUE for the Service, such as what makes your provider's load balancer internal")
	return verb{opsType: opsv1.TypeExpose, body: f.body, unjudged: true, components: componentsOptional}.attach(cmd, kube)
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
	definition := &appsv1.ComponentDefinition{}
	err := r.conn.get(r.cmd.Context(), record.KindComponentDefinition, c.Spec.ComponentDef, definition)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	}
	if err != nil {
		return err
	}
	roles := texts(definition.Spec.Roles, func(role appsv1.ReplicaRole) string { return role.Name })
	if roleless := role == "" && len(roles) == 0; !roleless && !slices.Contains(roles, role) {
		return fmt.Errorf("--role-selector must be a role of component %q, which has %s", c.Name, listOrNone(roles))
	}
	return nil
}

const awsPrefix = "service.beta.kubernetes.io/aws-load-balancer-"

// providerAnnotations choose the network of a load balancer, by the scheme of a Node's providerID.
var providerAnnotations = map[string]map[string]object{
	"aws": {
		intranet: {awsPrefix + "type": "nlb", awsPrefix + "internal": "true"},
		internet: {awsPrefix + "type": "nlb", awsPrefix + "internal": "false"},
	},
	"gce":   {intranet: {"networking.gke.io/load-balancer-type": "Internal"}},
	"azure": {intranet: {"service.beta.kubernetes.io/azure-load-balancer-internal": "true"}},
}

// serviceAnnotations returns those of the Service. It refuses an intranet Service that may be public.
func (f *exposeFlags) serviceAnnotations(r *request) (object, error) {
	annotations := object{}
	for _, pair := range f.annotations {
		key, value, found := strings.Cut(pair, "=")
		if !found || len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			return nil, fmt.Errorf("--annotation %q is not KEY=VALUE with a valid key", pair)
		}
		annotations[key] = value
	}
	var nodes corev1.NodeList
	err := r.conn.list(r.cmd.Context(), record.KindNode, metav1.ListOptions{}, &nodes)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	provider := providerOf(nodes.Items)
	// These have no load balancer but the Nodes themselves.
	local := provider == "kind" || provider == "k3s"
	switch marks := providerAnnotations[provider][f.network]; {
	case local && f.network == internet:
		return nil, fmt.Errorf("a %s cluster has no internet load balancer; use --type intranet", provider)
	case local, f.serviceType == string(corev1.ServiceTypeNodePort):
		return annotations, checkPrivate(nodes.Items)
	case f.network == intranet && marks == nil && len(annotations) == 0:
		why := "the cloud provider is unknown"
		if err != nil {
			why = "the Nodes, which tell the cloud provider, cannot be listed"
		}
		return nil, fmt.Errorf("%s, so the load balancer might be public; "+
			"give the annotation that makes it internal with --annotation KEY=VALUE", why)
	default:
		for _, key := range slices.Sorted(maps.Keys(marks)) {
			if given, found := annotations[key]; found && given != marks[key] {
				return nil, fmt.Errorf("--type %s needs the annotation %s=%s", f.network, key, marks[key])
			}
			annotations[key] = marks[key]
		}
		return annotations, nil
	}
}

// providerOf returns the provider that the Nodes name, or "" if they name none or several.
func providerOf(nodes []corev1.Node) (provider string) {
	for _, node := range nodes {
		scheme, _, _ := strings.Cut(node.Spec.ProviderID, "://")
		if provider != "" && scheme != "" && scheme != provider {
			return ""
		}
		provider = cmp.Or(provider, scheme)
	}
	return provider
}

// sharedAddresses are those of carrier-grade NAT, which clouds also give to Nodes.
var sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")

// checkPrivate refuses to open a port on Nodes unless all their addresses are private.
func checkPrivate(nodes []corev1.Node) error {
	if len(nodes) == 0 {
		return errors.New("the Service would open a port on every Node, and none can be listed to see that their addresses are private")
	}
	for _, node := range nodes {
		for _, a := range node.Status.Addresses {
			ip, err := netip.ParseAddr(a.Address)
			if err == nil && ip.IsGlobalUnicast() && !ip.IsPrivate() && !sharedAddresses.Contains(ip) {
				return fmt.Errorf("the Service would open a port on every Node, and %s has the public address %s", node.Name, ip)
			}
		}
	}
	return nil
}
