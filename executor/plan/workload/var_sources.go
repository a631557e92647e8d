package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

// fromComponent reads a var from the component that a selector chooses.
func (its *instanceSet) fromComponent(selector appsv1.ObjectSelector, read func(of *layout.InstanceSet) []choice) (corev1.EnvVar, bool, error) {
	if selector.MultipleClusterObjectOption != nil {
		return corev1.EnvVar{}, true, refuse("it", use{"multipleClusterObjectOption", true})
	}
	matches := []*layout.InstanceSet{its.InstanceSet}
	if selector.CompDef != "" && !apis.Matches(selector.CompDef, its.Component.Def.Name) {
		matches = slices.DeleteFunc(its.p.l.InstanceSets(), func(other *layout.InstanceSet) bool {
			return other.Component.Def == nil || !apis.Matches(selector.CompDef, other.Component.Def.Name)
		})
	}
	if len(matches) > 1 {
		return corev1.EnvVar{}, true, fmt.Errorf("compDef %s matches %d components", selector.CompDef, len(matches))
	}
	if len(matches) == 1 {
		if choices := read(matches[0]); choices != nil {
			return choose(choices...)
		}
	}
	return corev1.EnvVar{}, !selector.Optional, errNoValue
}

func (its *instanceSet) componentVar(ref *appsv1.ComponentVarRef) (corev1.EnvVar, bool, error) {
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
		return []choice{list(ref.PodNames, ""), list(ref.PodFQDNs, "."+its.p.l.Domain(of)), plain(ref.ComponentName, of.Workload), plain(ref.ShortName, of.Name),
			plain(ref.Replicas, strconv.Itoa(int(of.Component.Spec.Replicas))), plain(ref.ServiceVersion, of.Component.Version)}
	})
}

func (its *instanceSet) credentialVar(ref *appsv1.CredentialVarRef) (corev1.EnvVar, bool, error) {
	return its.fromComponent(ref.ObjectSelector, func(of *layout.InstanceSet) []choice {
		if !slices.ContainsFunc(of.Component.Def.Spec.SystemAccounts, func(a appsv1.SystemAccount) bool { return a.Name == ref.Name }) {
			return nil
		}
		key := func(option appsv1.VarOption, key string) choice {
			secret := corev1.LocalObjectReference{Name: apis.AccountSecretName(of.Workload, ref.Name)}
			return choice{option, corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: secret, Key: key}}}}
		}
		return []choice{key(ref.Username, corev1.BasicAuthUsernameKey), key(ref.Password, corev1.BasicAuthPasswordKey)}
	})
}

func (its *instanceSet) serviceVar(ref *appsv1.ServiceVarRef) (corev1.EnvVar, bool, error) {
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
		kind := cmp.Or(s.Spec.Type, corev1.ServiceTypeClusterIP)
		choices := []choice{plain(ref.ServiceType, string(kind))}
		// Addresses of single pods, and node ports, are not in the view.
		if !s.PodService {
			choices = append(choices, plain(ref.Host, layout.ServiceName(of.Workload, s.ServiceName)))
		}
		if ref.Port != nil && !s.PodService && kind == corev1.ServiceTypeClusterIP {
			number := ""
			if j := slices.IndexFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == ref.Port.Name }); j >= 0 {
				number = strconv.Itoa(int(s.Spec.Ports[j].Port))
			}
			choices = append(choices, plain(cmp.Or(ref.Port.Option, appsv1.VarRequired), number))
		}
		return choices
	})
}

func (its *instanceSet) resourceVar(ref *appsv1.ResourceVarRef) (corev1.EnvVar, bool, error) {
	return its.fromComponent(ref.ObjectSelector, func(of *layout.InstanceSet) []choice {
		whole := func(option appsv1.VarOption, amount *resource.Quantity) choice {
			if amount.IsZero() {
				return choice{option: option}
			}
			return plain(option, strconv.FormatInt(amount.Value(), 10))
		}
		r := of.Component.Resources("")
		requests := layout.Overlay(r.Limits, r.Requests)
		choices := []choice{whole(ref.CPU, requests.Cpu()), whole(ref.CPULimit, r.Limits.Cpu()), whole(ref.Memory, requests.Memory()), whole(ref.MemoryLimit, r.Limits.Memory())}
		if ref.Storage != nil {
			size := &resource.Quantity{}
			for _, claim := range of.Component.Spec.VolumeClaimTemplates {
				if claim.Name == ref.Storage.Name {
					size = claim.Spec.Resources.Requests.Storage()
				}
			}
			choices = append(choices, whole(cmp.Or(ref.Storage.Option, appsv1.VarRequired), size))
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
