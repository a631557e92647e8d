package workload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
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

// errOptional means that the source of an optional var holds nothing.
var errOptional = errors.New("its optional source has no value")

func noValue(required bool) error {
	if required {
		return errors.New("its source has no value")
	}
	return errOptional
}

// vars resolves the definition's vars. They go straight into each container's
// environment, where the kubelet expands $(NAME), and are left out of the
// revision: a changed value reaches a pod when it is next made.
func (its *instanceSet) vars() ([]corev1.EnvVar, error) {
	if err := its.checkServiceRefs(); err != nil {
		return nil, err
	}
	var env []corev1.EnvVar
	for _, v := range its.Component.Def.Spec.Vars {
		value, err := its.resolveVar(v)
		if errors.Is(err, errOptional) {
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

func choose(choices ...choice) (corev1.EnvVar, error) {
	for _, c := range choices {
		if c.option == "" {
			continue
		}
		if c.value == (corev1.EnvVar{}) {
			return c.value, noValue(c.option == appsv1.VarRequired)
		}
		return c.value, nil
	}
	return corev1.EnvVar{}, errors.New("it asks for a field that standalone mode does not support")
}

func (its *instanceSet) resolveVar(v appsv1.EnvVar) (corev1.EnvVar, error) {
	cluster, from := its.p.l.Cluster, v.ValueFrom
	switch {
	case from == nil:
		return corev1.EnvVar{Value: v.Value}, nil
	case from.SecretKeyRef != nil || from.ConfigMapKeyRef != nil:
		return corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: from.SecretKeyRef, ConfigMapKeyRef: from.ConfigMapKeyRef}}, nil
	case from.ClusterVarRef != nil:
		ref, uid := from.ClusterVarRef, its.p.l.Object.UID
		return choose(plain(ref.Namespace, cluster.Namespace), plain(ref.ClusterName, cluster.Name), plain(ref.ClusterUID, uid))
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
	return corev1.EnvVar{}, errOptional
}

func (its *instanceSet) serviceRefVar(ref *appsv1.ServiceRefVarRef) (corev1.EnvVar, error) {
	descriptor, err := its.descriptor(ref.Name)
	if descriptor == nil {
		return corev1.EnvVar{}, cmp.Or(err, noValue(!ref.Optional))
	}
	field := func(option appsv1.VarOption, v *appsv1.CredentialVar) choice {
		if v == nil {
			return choice{option: option}
		}
		return choice{option, corev1.EnvVar{Value: v.Value, ValueFrom: v.ValueFrom}}
	}
	spec, auth := &descriptor.Spec, cmp.Or(descriptor.Spec.Auth, &appsv1.ServiceAuth{})
	value, err := choose(field(ref.Endpoint, spec.Endpoint), field(ref.Host, spec.Host), field(ref.Port, spec.Port),
		field(ref.PodFQDNs, spec.PodFQDNs), field(ref.Username, auth.Username), field(ref.Password, auth.Password))
	// A pod reads only its own namespace's Secrets, and a password must not cross into another's pods.
	asksForCredential := err == nil && (ref.Username != "" || ref.Password != "")
	private := value.ValueFrom != nil || asksForCredential
	if private && descriptor.Namespace != its.p.l.Cluster.Namespace {
		err = fmt.Errorf("ServiceDescriptor %s is in another namespace, so its credentials and references cannot be used", descriptor.Name)
	}
	return value, err
}

// descriptor returns what the Cluster binds a declared service reference to, or nil.
func (its *instanceSet) descriptor(name string) (*appsv1.ServiceDescriptor, error) {
	for _, ref := range its.Component.Spec.ServiceRefs {
		if ref.Name != name {
			continue
		}
		namespace := cmp.Or(ref.Namespace, its.p.l.Cluster.Namespace)
		wanted := record.Ref{Kind: record.KindServiceDescriptor, Namespace: namespace, Name: ref.ServiceDescriptor}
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

// fromComponent reads a var from the component that a selector chooses.
func (its *instanceSet) fromComponent(selector appsv1.ObjectSelector, read func(*layout.InstanceSet) []choice) (corev1.EnvVar, error) {
	matches := []*layout.InstanceSet{its.InstanceSet}
	if selector.CompDef != "" && !apis.Matches(selector.CompDef, its.Component.Def.Name) {
		matches = slices.DeleteFunc(its.p.l.InstanceSets(), func(other *layout.InstanceSet) bool {
			return other.Component.Def == nil || !apis.Matches(selector.CompDef, other.Component.Def.Name)
		})
	}
	if len(matches) > 1 {
		return corev1.EnvVar{}, fmt.Errorf("compDef %s matches %d components", selector.CompDef, len(matches))
	}
	if len(matches) == 1 {
		if choices := read(matches[0]); choices != nil {
			return choose(choices...)
		}
	}
	return corev1.EnvVar{}, noValue(!selector.Optional)
}

func (its *instanceSet) componentVar(ref *appsv1.ComponentVarRef) (corev1.EnvVar, error) {
	return its.fromComponent(ref.ObjectSelector, func(of *layout.InstanceSet) []choice {
		roster := its.p.instanceSets[of.Name].roster()
		list := func(option appsv1.VarOption, suffix string) choice {
			names := make([]string, len(roster))
			for i, name := range roster {
				names[i] = name + suffix
			}
			// A component with no pods has an empty list, which is a value.
			return choice{option, corev1.EnvVar{Name: "list", Value: strings.Join(names, ",")}}
		}
		return []choice{list(ref.PodNames, ""), list(ref.PodFQDNs, "."+its.p.l.Domain(of)),
			plain(ref.ComponentName, of.Workload), plain(ref.ShortName, of.Name),
			plain(ref.Replicas, strconv.Itoa(int(of.Component.Spec.Replicas))), plain(ref.ServiceVersion, of.Component.Version)}
	})
}

func (its *instanceSet) credentialVar(ref *appsv1.CredentialVarRef) (corev1.EnvVar, error) {
	return its.fromComponent(ref.ObjectSelector, func(of *layout.InstanceSet) []choice {
		if !slices.ContainsFunc(of.Component.Def.Spec.SystemAccounts, func(a appsv1.SystemAccount) bool { return a.Name == ref.Name }) {
			return nil
		}
		key := func(option appsv1.VarOption, key string) choice {
			secret := &corev1.SecretKeySelector{Key: key}
			secret.Name = apis.AccountSecretName(of.Workload, ref.Name)
			return choice{option, corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: secret}}}
		}
		return []choice{key(ref.Username, corev1.BasicAuthUsernameKey), key(ref.Password, corev1.BasicAuthPasswordKey)}
	})
}

func (its *instanceSet) serviceVar(ref *appsv1.ServiceVarRef) (corev1.EnvVar, error) {
	return its.fromComponent(ref.ObjectSelector, func(of *layout.InstanceSet) []choice {
		if ref.Name == "headless" {
			return []choice{plain(ref.Host, apis.HeadlessServiceName(of.Workload))}
		}
		declared := declaredServices(of.Component)
		i := slices.IndexFunc(declared, func(s appsv1.ComponentService) bool { return s.Name == ref.Name })
		if i < 0 {
			return nil
		}
		s := declared[i]
		serviceType := cmp.Or(s.Spec.Type, corev1.ServiceTypeClusterIP)
		choices := []choice{plain(ref.ServiceType, string(serviceType))}
		// Addresses of single pods, and node ports, are not in the view.
		if !s.PodService {
			choices = append(choices, plain(ref.Host, layout.ServiceName(of.Workload, s.ServiceName)))
		}
		if ref.Port != nil && !s.PodService && serviceType == corev1.ServiceTypeClusterIP {
			number := ""
			if j := slices.IndexFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == ref.Port.Name }); j >= 0 {
				number = strconv.Itoa(int(s.Spec.Ports[j].Port))
			}
			choices = append(choices, plain(cmp.Or(ref.Port.Option, appsv1.VarRequired), number))
		}
		return choices
	})
}

func (its *instanceSet) resourceVar(ref *appsv1.ResourceVarRef) (corev1.EnvVar, error) {
	return its.fromComponent(ref.ObjectSelector, func(of *layout.InstanceSet) []choice {
		integer := func(option appsv1.VarOption, amount *resource.Quantity) choice {
			if amount.IsZero() {
				return choice{option: option}
			}
			return plain(option, strconv.FormatInt(amount.Value(), 10))
		}
		r := of.Component.Resources("")
		requests := layout.Overlay(r.Limits, r.Requests)
		choices := []choice{integer(ref.CPU, requests.Cpu()), integer(ref.CPULimit, r.Limits.Cpu()),
			integer(ref.Memory, requests.Memory()), integer(ref.MemoryLimit, r.Limits.Memory())}
		if ref.Storage != nil {
			size := &resource.Quantity{}
			for _, claim := range of.Component.Spec.VolumeClaimTemplates {
				if claim.Name == ref.Storage.Name {
					size = claim.Spec.Resources.Requests.Storage()
				}
			}
			choices = append(choices, integer(cmp.Or(ref.Storage.Option, appsv1.VarRequired), size))
		}
		return choices
	})
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// plainVars returns the values that templates see, with $(NAME) expanded as the kubelet will.
func plainVars(env []corev1.EnvVar) map[string]string {
	values := map[string]string{}
	for _, e := range env {
		if e.ValueFrom != nil {
			continue
		}
		values[e.Name] = reference.ReplaceAllStringFunc(e.Value, func(text string) string {
			if text == "$$" {
				return "$"
			}
			if value, known := values[text[2:len(text)-1]]; known {
				return value
			}
			return text
		})
	}
	return values
}
