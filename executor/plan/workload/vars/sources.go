package vars

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

var (
	// errNoObject means that a component lacks the Service, the account or the serviceRef that a var names.
	errNoObject             = errors.New("its source does not exist")
	errNoValue              = errors.New("its source has no value")
	errExpressionOverSecret = errors.New("it has an expression, and its source keeps the value in a Secret, which only the kubelet reads")
)

// absent is the result for a field that an object lacks.
func absent(option appsv1.VarOption) (*value, error) {
	if option == appsv1.VarOptional {
		return nil, nil
	}
	return nil, errNoValue
}

// read returns nothing for a var that has no source, or whose source may lack the value and does.
func (r *resolver) read(v appsv1.EnvVar) ([]value, error) {
	from := v.ValueFrom
	switch {
	case from == nil, from.HostNetworkVarRef != nil:
		// The host network is refused when it is switched on, so here it is off.
		return nil, nil
	case from.SecretKeyRef != nil:
		return []value{{from: &corev1.EnvVarSource{SecretKeyRef: from.SecretKeyRef}, credential: true}}, nil
	case from.ConfigMapKeyRef != nil:
		return []value{{Var: record.Var{Key: from.ConfigMapKeyRef}, from: &corev1.EnvVarSource{ConfigMapKeyRef: from.ConfigMapKeyRef}}}, nil
	case from.ClusterVarRef != nil:
		return r.clusterVar(from.ClusterVarRef), nil
	}
	return r.fromComponents(selectorOf(from), func(of *layout.InstanceSet) (*value, error) {
		switch {
		case from.ComponentVarRef != nil:
			return r.componentVar(of, from.ComponentVarRef), nil
		case from.CredentialVarRef != nil:
			return r.credentialVar(of, from.CredentialVarRef)
		case from.ServiceVarRef != nil:
			return r.serviceVar(of, from.ServiceVarRef)
		case from.ServiceRefVarRef != nil:
			return r.serviceRefVar(of, from.ServiceRefVarRef)
		case from.ResourceVarRef != nil:
			return resourceVar(of.Component, from.ResourceVarRef), nil
		case from.TLSVarRef != nil && from.TLSVarRef.Enabled != "" && of.Component.Spec.TLS:
			// Without TLS it is unset, and not false.
			return text("true"), nil
		}
		return nil, nil
	})
}

func selectorOf(from *appsv1.VarSource) appsv1.ObjectSelector {
	switch {
	case from.ComponentVarRef != nil:
		return from.ComponentVarRef.ObjectSelector
	case from.CredentialVarRef != nil:
		return from.CredentialVarRef.ObjectSelector
	case from.ServiceVarRef != nil:
		return from.ServiceVarRef.ObjectSelector
	case from.ServiceRefVarRef != nil:
		return from.ServiceRefVarRef.ObjectSelector
	case from.ResourceVarRef != nil:
		return from.ResourceVarRef.ObjectSelector
	case from.TLSVarRef != nil:
		return from.TLSVarRef.ObjectSelector
	}
	return appsv1.ObjectSelector{}
}

func (r *resolver) clusterVar(ref *appsv1.ClusterVarRef) []value {
	switch {
	case ref.Namespace != "":
		return []value{*text(r.l.Cluster.Namespace)}
	case ref.ClusterName != "":
		return []value{*text(r.l.Cluster.Name)}
	case ref.ClusterUID != "":
		return []value{*text(r.l.Object.UID)}
	}
	return nil
}

func (r *resolver) componentVar(of *layout.InstanceSet, ref *appsv1.ComponentVarRef) *value {
	domain := "." + r.l.Domain(of)
	switch {
	case ref.ShortName != "":
		return text(of.Name)
	case ref.ComponentName != "":
		return text(of.Workload)
	case ref.Replicas != "":
		return text(strconv.Itoa(r.workload.Replicas(of)))
	case ref.PodFQDNs != "":
		return list(r.workload.Pods(of), domain)
	case ref.PodNames != "":
		return list(r.workload.Pods(of), "")
	case ref.PodFQDNsForRole != nil:
		return listByRole(of.Pods, ref.PodFQDNsForRole.Role, domain)
	case ref.PodNamesForRole != nil:
		return listByRole(of.Pods, ref.PodNamesForRole.Role, "")
	case ref.ServiceVersion != "":
		return text(of.Component.Version)
	}
	return nil
}

// list is empty for no pods, which is a value.
func list(pods []string, suffix string) *value {
	names := make([]string, len(pods))
	for i, name := range pods {
		names[i] = name + suffix
	}
	return text(strings.Join(names, ","))
}

// listByRole takes several roles with commas between them. An empty one stands for no role.
func listByRole(pods []*record.Object, roles, suffix string) *value {
	var names []string
	for _, pod := range pods {
		if slices.Contains(strings.Split(roles, ","), layout.Role(pod)) {
			names = append(names, pod.Name)
		}
	}
	v := list(names, suffix)
	v.byRole = true
	return v
}

func (r *resolver) credentialVar(of *layout.InstanceSet, ref *appsv1.CredentialVarRef) (*value, error) {
	c := of.Component
	declared := slices.ContainsFunc(c.Def.Spec.SystemAccounts, func(a appsv1.SystemAccount) bool { return a.Name == ref.Name })
	disabled := slices.ContainsFunc(c.Spec.SystemAccounts, func(a appsv1.ComponentSystemAccount) bool {
		return a.Name == ref.Name && a.Disabled
	})
	if !declared || disabled {
		return nil, errNoObject
	}
	secret := apis.AccountSecretName(of.Workload, ref.Name)
	if ref.MultipleClusterObjectOption != nil {
		r.follow(secret)
	}
	switch {
	case ref.Username != "":
		return secretKey(secret, corev1.BasicAuthUsernameKey), nil
	case ref.Password != "":
		return secretKey(secret, corev1.BasicAuthPasswordKey), nil
	}
	return nil, nil
}

func (r *resolver) follow(secret string) {
	if !slices.Contains(r.result.Secrets, secret) {
		r.result.Secrets = append(r.result.Secrets, secret)
	}
}

func secretKey(secret, key string) *value {
	selector := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key}
	return &value{from: &corev1.EnvVarSource{SecretKeyRef: selector}, credential: true}
}

// resourceVar gives whole cores or bytes. An amount that is not set is 0, unless it is optional.
func resourceVar(c *layout.Component, ref *appsv1.ResourceVarRef) *value {
	whole := func(option appsv1.VarOption, amount *resource.Quantity) *value {
		if amount.IsZero() && option == appsv1.VarOptional {
			return nil
		}
		return text(strconv.FormatInt(amount.Value(), 10))
	}
	resources := c.Resources("")
	requests := layout.Overlay(resources.Limits, resources.Requests)
	switch {
	case ref.CPU != "":
		return whole(ref.CPU, requests.Cpu())
	case ref.CPULimit != "":
		return whole(ref.CPULimit, resources.Limits.Cpu())
	case ref.Memory != "":
		return whole(ref.Memory, requests.Memory())
	case ref.MemoryLimit != "":
		return whole(ref.MemoryLimit, resources.Limits.Memory())
	case ref.Storage != nil:
		size := &resource.Quantity{}
		for _, claim := range c.Spec.VolumeClaimTemplates {
			if claim.Name == ref.Storage.Name {
				size = claim.Spec.Resources.Requests.Storage()
			}
		}
		return whole(cmp.Or(ref.Storage.Option, appsv1.VarRequired), size)
	}
	return nil
}
