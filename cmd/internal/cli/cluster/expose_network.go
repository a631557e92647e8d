package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// providerAnnotations choose the network of a load balancer, by the scheme of a Node's providerID.
var providerAnnotations = map[string]map[string]object{
	"aws": {
		intranet: {"service.beta.kubernetes.io/aws-load-balancer-type": "nlb", "service.beta.kubernetes.io/aws-load-balancer-internal": "true"},
		internet: {"service.beta.kubernetes.io/aws-load-balancer-type": "nlb", "service.beta.kubernetes.io/aws-load-balancer-internal": "false"},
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
	listed, err := nodeKind.list(r.cmd.Context(), r.conn, metav1.ListOptions{})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	var nodes []*corev1.Node
	for _, node := range listed {
		nodes = append(nodes, node.object)
	}
	provider := providerOf(nodes)
	// These have no load balancer but the Nodes themselves.
	local := provider == "kind" || provider == "k3s"
	switch marks := providerAnnotations[provider][f.network]; {
	case local && f.network == internet:
		return nil, fmt.Errorf("a %s cluster has no internet load balancer; use --type intranet", provider)
	case local, f.serviceType == string(corev1.ServiceTypeNodePort):
		return annotations, checkPrivate(nodes)
	case f.network == intranet && marks == nil && len(annotations) == 0:
		why := "the cloud provider is unknown"
		if err != nil {
			why = "the Nodes, which tell the cloud provider, cannot be listed"
		}
		return nil, fmt.Errorf("%s, so the load balancer might be public; give the annotation that makes it internal with --annotation KEY=VALUE", why)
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
func providerOf(nodes []*corev1.Node) (provider string) {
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
func checkPrivate(nodes []*corev1.Node) error {
	if len(nodes) == 0 {
		return errors.New("the Service would open a port on every Node, and none can be listed to see that their addresses are private")
	}
	for _, node := range nodes {
		for _, a := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(a.Address); err == nil && ip.IsGlobalUnicast() && !ip.IsPrivate() && !sharedAddresses.Contains(ip) {
				return fmt.Errorf("the Service would open a port on every Node, and %s has the public address %s", node.Name, ip)
			}
		}
	}
	return nil
}
