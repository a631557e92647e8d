package vars

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

// headless names the Service that every component has without declaring it.
const headless = "headless"

// service is one that a var reads. What Kubernetes has yet to assign is missing.
type service struct {
	name string
	record.Service
	// awaitsPorts says that Ports are not known yet, or lack their node ports.
	awaitsPorts bool
	// leaving marks that of a pod which the spec no longer yields. Nothing waits for it.
	leaving bool
}

// services is what one name stands for: a Service, or one for each pod.
type services struct {
	all    []service
	perPod bool
}

// named returns the Service of that name or else, by name, all whose names continue it.
func named(candidates []service, name string) services {
	if i := slices.IndexFunc(candidates, func(s service) bool { return s.name == name }); i >= 0 {
		return services{all: candidates[i : i+1]}
	}
	candidates = slices.DeleteFunc(candidates, func(s service) bool { return !strings.HasPrefix(s.name, name+"-") })
	slices.SortFunc(candidates, func(a, b service) int { return cmp.Compare(a.name, b.name) })
	return services{all: candidates, perPod: true}
}

// serviceName returns that of a Service which a definition declares. An empty name stands for the component's own.
func serviceName(def *appsv1.ComponentDefinition, workload, declared string) (string, bool) {
	if declared == "" {
		return workload, true
	}
	i := slices.IndexFunc(def.Spec.Services, func(s appsv1.ComponentService) bool { return s.Name == declared })
	if i < 0 {
		return "", false
	}
	return layout.ServiceName(workload, def.Spec.Services[i].ServiceName), true
}

// ownServices goes by the spec, so that pods wait for no Service of which they only need the name.
func (r *resolver) ownServices(of *layout.InstanceSet, declared string) services {
	if declared == headless {
		s := service{name: apis.HeadlessServiceName(of.Workload), awaitsPorts: true}
		s.Type = corev1.ServiceTypeClusterIP
		if o := r.l.View.Get(record.KindService, s.name); o != nil {
			s.Ports, s.awaitsPorts = o.Service.Ports, false
		}
		return services{all: []service{s}}
	}
	wanted, known := serviceName(of.Component.Def, of.Workload, declared)
	if !known {
		return services{}
	}
	var all []service
	for _, s := range r.workload.Services(of) {
		name := layout.ServiceName(of.Workload, s.ServiceName)
		if !s.PodService {
			all = append(all, r.asAssigned(name, &s.Spec))
			continue
		}
		// A member that is leaving keeps its Service, and memberLeave may look its address up.
		for _, pod := range r.workload.Roster(of) {
			if of.Wants(pod) || of.Pod(pod) != nil {
				each := r.asAssigned(name+strings.TrimPrefix(pod, of.Workload), &s.Spec)
				each.leaving = !of.Wants(pod) || of.Surplus
				all = append(all, each)
			}
		}
	}
	return named(all, wanted)
}

// asAssigned returns a Service of the spec with what Kubernetes has given it.
func (r *resolver) asAssigned(name string, spec *corev1.ServiceSpec) service {
	s, live := service{name: name}, &record.Service{}
	s.Type = cmp.Or(spec.Type, corev1.ServiceTypeClusterIP)
	if o := r.l.View.Get(record.KindService, name); o != nil && !o.Terminating() && o.Service.Type == s.Type {
		live = o.Service
	}
	s.Addresses = live.Addresses
	balancesOverNodes := s.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
	for _, declared := range spec.Ports {
		port := record.ServicePort{Name: declared.Name, Port: declared.Port}
		if s.Type == corev1.ServiceTypeNodePort || balancesOverNodes {
			if i := slices.IndexFunc(live.Ports, func(p record.ServicePort) bool { return p.Name == port.Name }); i >= 0 {
				port.NodePort = live.Ports[i].NodePort
			}
			s.awaitsPorts = s.awaitsPorts || port.NodePort == 0
		}
		s.Ports = append(s.Ports, port)
	}
	return s
}

func (r *resolver) serviceVar(of *layout.InstanceSet, ref *appsv1.ServiceVarRef) (*value, error) {
	found := r.ownServices(of, ref.Name)
	if len(found.all) == 0 {
		// A component without pods has no Services for them.
		if found.perPod && len(of.Instances) == 0 && !ref.Optional {
			return text(""), nil
		}
		return nil, errNoObject
	}
	balanced := slices.ContainsFunc(found.all, func(s service) bool { return s.Type == corev1.ServiceTypeLoadBalancer })
	switch {
	case ref.ServiceType != "":
		return text(string(found.all[0].Type)), nil
	case ref.Host != "" && ref.LoadBalancer != "" && balanced:
		return r.addresses(found, ref.Host)
	case ref.Host != "":
		return text(found.hosts("")), nil
	case ref.Port != nil:
		if r.awaits(&found, "port", func(s service) bool { return s.awaitsPorts }) {
			return &value{pending: true}, nil
		}
		if ports := found.ports(ref.Port.Name); ports != "" {
			return text(ports), nil
		}
		return absent(ref.Port.Option)
	case ref.LoadBalancer != "" && balanced:
		return r.addresses(found, ref.LoadBalancer)
	case ref.LoadBalancer != "":
		return absent(ref.LoadBalancer)
	}
	return nil, nil
}

func (r *resolver) addresses(found services, option appsv1.VarOption) (*value, error) {
	unassigned := func(s service) bool { return s.Type == corev1.ServiceTypeLoadBalancer && len(s.Addresses) == 0 }
	if option != appsv1.VarOptional && r.awaits(&found, "load balancer address", unassigned) {
		return &value{pending: true}, nil
	}
	addresses := found.each(func(s service) string {
		if len(s.Addresses) == 0 {
			return ""
		}
		return s.Addresses[0]
	})
	if addresses == "" {
		return absent(option)
	}
	return text(addresses), nil
}

// awaits reports whether some Service lacks what the var needs, and waits for it. It drops those that are leaving without it.
func (r *resolver) awaits(found *services, what string, lacks func(service) bool) bool {
	found.all = slices.DeleteFunc(found.all, func(s service) bool { return s.leaving && lacks(s) && len(found.all) > 1 })
	i := slices.IndexFunc(found.all, lacks)
	if i < 0 {
		return false
	}
	ref, evidence := record.Ref{Kind: record.KindService, Namespace: r.l.Cluster.Namespace, Name: found.all[i].name}, r.l.Object
	facts := wait.Facts{"what": what, "component": r.self.Name, "var": r.current}
	evidence = cmp.Or(r.l.View.Get(record.KindService, ref.Name), evidence)
	r.result.Waits = append(r.result.Waits, wait.VarNeedsAddress.OnName(ref, time.Time{}, facts, evidence.Seq))
	return true
}

func (found services) hosts(suffix string) string {
	var names []string
	for _, s := range found.all {
		names = append(names, s.name+suffix)
	}
	return strings.Join(names, ",")
}

// ports gives node ports where there are any. A Service's only port is meant if either has no name.
func (found services) ports(name string) string {
	return found.each(func(s service) string {
		for _, port := range s.Ports {
			if only := len(s.Ports) == 1 && (port.Name == "" || name == ""); only || port.Name == name {
				return strconv.Itoa(int(cmp.Or(port.NodePort, port.Port)))
			}
		}
		return ""
	})
}

// each returns the value of the one Service, or the pairs SERVICE:VALUE of those of pods. It is empty if any lacks it.
func (found services) each(read func(service) string) string {
	var all []string
	for _, s := range found.all {
		switch v := read(s); {
		case v == "":
			return ""
		case found.perPod:
			all = append(all, s.name+":"+v)
		default:
			all = append(all, v)
		}
	}
	return strings.Join(all, ",")
}
