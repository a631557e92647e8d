package layout

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// kubeBlocksVars returns the vars that KubeBlocks sends with an action: all but the
// credentials, as they resolve now. Values holds those that follow from the view,
// where a change of role shows first. Rest names those that only KubeBlocks resolves.
func (l *Layout) kubeBlocksVars(its *InstanceSet) (values map[string]string, rest []string) {
	sources := map[string]string{}
	var credentials []string
	for _, v := range its.Component.Def.Spec.Vars {
		if isCredential(v) {
			credentials = append(credentials, v.Name)
		} else if value, known := l.kubeBlocksVar(its, v); known {
			sources[v.Name] = value
		}
	}
	values = map[string]string{}
	for _, v := range its.Component.Def.Spec.Vars {
		// The pod has its own copy of a credential, and of a value that holds one.
		if slices.ContainsFunc(credentials, func(name string) bool { return name == v.Name || strings.Contains(v.Value, "$("+name+")") }) {
			continue
		}
		value, known := sources[v.Name]
		if value = expandOnce(value, sources); known && !strings.Contains(value, "$(") {
			values[v.Name] = value
		} else {
			rest = append(rest, v.Name)
		}
	}
	return values, rest
}

func isCredential(v appsv1.EnvVar) bool {
	from := cmp.Or(v.ValueFrom, &appsv1.VarSource{})
	service := cmp.Or(from.ServiceRefVarRef, &appsv1.ServiceRefVarRef{})
	return from.SecretKeyRef != nil || from.CredentialVarRef != nil || service.Username != "" || service.Password != ""
}

func (l *Layout) kubeBlocksVar(its *InstanceSet, v appsv1.EnvVar) (value string, known bool) {
	switch from := v.ValueFrom; {
	case v.Expression != "":
	case from == nil:
		return v.Value, true
	case from.ClusterVarRef != nil:
		return l.clusterVar(from.ClusterVarRef)
	case from.ComponentVarRef != nil && selectsItself(its, from.ComponentVarRef.ObjectSelector):
		return l.componentVar(its, from.ComponentVarRef)
	}
	return "", false
}

func selectsItself(its *InstanceSet, selector appsv1.ObjectSelector) bool {
	if selector.MultipleClusterObjectOption != nil {
		return false
	}
	return selector.CompDef == "" || apis.Matches(selector.CompDef, its.Component.Def.Name)
}

func (l *Layout) clusterVar(ref *appsv1.ClusterVarRef) (value string, known bool) {
	switch {
	case ref.Namespace != "":
		return l.Cluster.Namespace, true
	case ref.ClusterName != "":
		return l.Cluster.Name, true
	}
	return l.Object.UID, ref.ClusterUID != ""
}

func (l *Layout) componentVar(its *InstanceSet, ref *appsv1.ComponentVarRef) (value string, known bool) {
	var pods []string
	switch byRole := cmp.Or(ref.PodNamesForRole, ref.PodFQDNsForRole); {
	case ref.ComponentName != "":
		return its.Workload, true
	case ref.ShortName != "":
		return its.Name, true
	case ref.Replicas != "":
		return strconv.Itoa(int(its.Component.Spec.Replicas)), true
	case ref.PodNames != "" || ref.PodFQDNs != "":
		for _, instance := range its.Instances {
			pods = append(pods, instance.Name)
		}
	case byRole != nil:
		// Commas separate several roles, and an empty one stands for none.
		for _, pod := range its.Pods {
			if slices.Contains(strings.Split(byRole.Role, ","), Role(pod)) {
				pods = append(pods, pod.Name)
			}
		}
	default:
		return "", false
	}
	if ref.PodFQDNs != "" || ref.PodFQDNsForRole != nil {
		for i := range pods {
			pods[i] += "." + l.Domain(its)
		}
	}
	return strings.Join(pods, ","), true
}

var varReference = regexp.MustCompile(`\$?\$\([^)]+\)`)

// expandOnce leaves a reference that is escaped, or whose value is not known.
func expandOnce(text string, values map[string]string) string {
	return varReference.ReplaceAllStringFunc(text, func(reference string) string {
		if value, known := values[reference[len("$("):len(reference)-1]]; known {
			return value
		}
		return reference
	})
}
