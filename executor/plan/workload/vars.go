package workload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// errNoValue means that a var's source holds nothing, which only a required var minds.
var errNoValue = errors.New("its source has no value")

// vars resolves the definition's vars. They go straight into each container's
// environment, where the kubelet expands $(NAME), and are left out of the
// revision: a changed value reaches a pod when it is next made.
func (its *instanceSet) vars() ([]corev1.EnvVar, error) {
	if err := its.checkServiceRefs(); err != nil {
		return nil, err
	}
	var env []corev1.EnvVar
	for _, v := range its.Component.Def.Spec.Vars {
		value, required, err := its.resolveVar(v)
		if errors.Is(err, errNoValue) && !required {
			if v.Value == "" {
				continue
			}
			value, err = corev1.EnvVar{Value: v.Value}, nil
		}
		if err != nil {
			return nil, fmt.Errorf("var %s of ComponentDefinition %s: %w", v.Name, its.Component.Def.Name, err)
		}
		value.Name = v.Name
		env = append(env, value)
	}
	return env, nil
}

// choice is one field of a var's source.
type choice struct {
	option appsv1.VarOption
	value  corev1.EnvVar
}

func plain(option appsv1.VarOption, value string) choice {
	return choice{option, corev1.EnvVar{Value: value}}
}

func choose(choices ...choice) (corev1.EnvVar, bool, error) {
	for _, c := range choices {
		if c.option == "" {
			continue
		}
		if c.value == (corev1.EnvVar{}) {
			return c.value, c.option == appsv1.VarRequired, errNoValue
		}
		return c.value, true, nil
	}
	return corev1.EnvVar{}, true, errors.New("it asks for a field that standalone mode does not support")
}

func (its *instanceSet) resolveVar(v appsv1.EnvVar) (value corev1.EnvVar, required bool, err error) {
	cluster, from := its.p.l.Cluster, v.ValueFrom
	switch {
	case from == nil || v.Expression != "":
		return corev1.EnvVar{Value: v.Value}, true, refuse("it", use{"expression", v.Expression != ""})
	case from.SecretKeyRef != nil || from.ConfigMapKeyRef != nil:
		return corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: from.SecretKeyRef, ConfigMapKeyRef: from.ConfigMapKeyRef}}, true, nil
	case from.ClusterVarRef != nil:
		ref := from.ClusterVarRef
		return choose(plain(ref.Namespace, cluster.Namespace), plain(ref.ClusterName, cluster.Name), plain(ref.ClusterUID, its.p.l.Object.UID))
	case from.ComponentVarRef != nil:
		return its.componentVar(from.ComponentVarRef)
	case from.CredentialVarRef != nil:
		return its.credentialVar(from.CredentialVarRef)
	case from.ServiceVarRef != nil:
		return its.serviceVar(from.ServiceVarRef)
	case from.ResourceVarRef != nil:
		return its.resourceVar(from.ResourceVarRef)
	case from.ServiceRefVarRef != nil:
		return its.serviceRefVar(from.ServiceRefVarRef)
	}
	// TLS and the host network are refused when switched on, so here they are off.
	return value, false, errNoValue
}

func (its *instanceSet) serviceRefVar(ref *appsv1.ServiceRefVarRef) (corev1.EnvVar, bool, error) {
	descriptor, err := its.descriptor(ref.Name)
	if descriptor == nil {
		return corev1.EnvVar{}, !ref.Optional, cmp.Or(err, errNoValue)
	}
	field := func(option appsv1.VarOption, v *appsv1.CredentialVar) choice {
		if v == nil {
			return choice{option: option}
		}
		return choice{option, corev1.EnvVar{Value: v.Value, ValueFrom: v.ValueFrom}}
	}
	spec, auth := &descriptor.Spec, cmp.Or(descriptor.Spec.Auth, &appsv1.ServiceAuth{})
	value, required, err := choose(field(ref.Endpoint, spec.Endpoint), field(ref.Host, spec.Host), field(ref.Port, spec.Port),
		field(ref.PodFQDNs, spec.PodFQDNs), field(ref.Username, auth.Username), field(ref.Password, auth.Password))
	// A pod reads only its own namespace's Secrets, and a password must not cross into another's pods.
	asksForCredential := err == nil && (ref.Username != "" || ref.Password != "")
	private := value.ValueFrom != nil || asksForCredential
	if private && descriptor.Namespace != its.p.l.Cluster.Namespace {
		err = fmt.Errorf("ServiceDescriptor %s is in another namespace, so its credentials and references cannot be used", descriptor.Name)
	}
	return value, required, err
}

// descriptor returns what the Cluster binds a declared service reference to, or nil.
func (its *instanceSet) descriptor(name string) (*appsv1.ServiceDescriptor, error) {
	for _, ref := range its.Component.Spec.ServiceRefs {
		if ref.Name != name {
			continue
		}
		if err := refuse("serviceRef "+name, use{"clusterServiceSelector", ref.ClusterServiceSelector != nil}, use{"cluster", ref.Cluster != ""}); err != nil {
			return nil, err
		}
		wanted := record.Ref{Kind: record.KindServiceDescriptor, Namespace: cmp.Or(ref.Namespace, its.p.l.Cluster.Namespace), Name: ref.ServiceDescriptor}
		for _, o := range its.d.View.All(record.KindServiceDescriptor) {
			if o.Ref == wanted {
				return record.As[appsv1.ServiceDescriptor](o), o.Unreadable
			}
		}
		return nil, layout.AbsentError{Ref: wanted}
	}
	return nil, nil
}

func (its *instanceSet) checkServiceRefs() error {
	for _, declared := range its.Component.Def.Spec.ServiceRefDeclarations {
		descriptor, err := its.descriptor(declared.Name)
		switch {
		case err != nil:
			return err
		case descriptor == nil && !declared.Optional:
			return fmt.Errorf("serviceRefs lacks %s, which ComponentDefinition %s requires", declared.Name, its.Component.Def.Name)
		case descriptor == nil:
		case !slices.ContainsFunc(declared.ServiceRefDeclarationSpecs, func(s appsv1.ServiceRefDeclarationSpec) bool {
			fits, _ := regexp.MatchString(s.ServiceVersion, descriptor.Spec.ServiceVersion)
			return fits && strings.EqualFold(s.ServiceKind, descriptor.Spec.ServiceKind)
		}):
			return fmt.Errorf("ServiceDescriptor %s offers %s %s, which serviceRef %s does not accept",
				descriptor.Name, descriptor.Spec.ServiceKind, descriptor.Spec.ServiceVersion, declared.Name)
		}
	}
	return nil
}
