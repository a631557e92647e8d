package ops

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// expose adds Services to the Cluster's spec, or removes them.
var expose = opType{
	condition: "Exposing", reason: "ExposeStarted",
	harmless: always,
	ownQueue: true, optionalComponent: true,
	componentNames: func(o *op) []string {
		return names(o.spec.Expose, func(e opsv1.Expose) string { return e.ComponentName })
	},

	validate: func(o *op) error {
		var entries []string
		for _, e := range o.spec.Expose {
			if len(e.Services) == 0 {
				return errors.New("the request lists no service")
			}
			for _, s := range exposures(e) {
				entries = append(entries, s.entry)
				err := checkNameIsFree(o, s)
				if err == nil && s.enable {
					err = checkExposure(o, s)
				}
				if err != nil {
					return fmt.Errorf("service %s: %w", s.Name, err)
				}
			}
		}
		return noRepeats("the service", entries)
	},

	save: func(o *op) {
		for _, c := range o.components() {
			o.saveLast(c, opsv1.LastComponentConfiguration{Services: c.Spec.Services})
		}
		// Once an entry is gone, nothing else tells what it called its Service.
		for _, s := range exposures(o.spec.Expose...) {
			if existing := s.in(o.l.Cluster); existing != nil && existing.ServiceName != existing.Name {
				noteServiceName.of(existing.Name).set(o, existing.ServiceName)
			}
		}
	},

	edit: exposeEdit,

	// Another writer may have given the name to another Service.
	lacks: func(o *op) []draft.Change {
		changes := exposeEdit(o)
		for _, s := range exposures(o.spec.Expose...) {
			if existing := s.in(o.l.Cluster); existing != nil && s.enable {
				changes = append(changes, unlike(o, existing, s)...)
			}
		}
		return changes
	},

	expect: func(o *op) (targets []target) {
		for _, s := range exposures(o.spec.Expose...) {
			targets = append(targets, exposed(o, s))
		}
		return targets
	},

	undo: undo{inverse: toggleServices, fields: regexp.MustCompile(`^services\[`)},
}

// An exposure is one service of a request.
type exposure struct {
	opsv1.OpsService
	// entry is its name in the Cluster's spec.services. The component may be empty.
	entry, component string
	enable, disable  bool
}

func exposures(request ...opsv1.Expose) (all []exposure) {
	for _, e := range request {
		for _, s := range e.Services {
			entry := s.Name
			if e.ComponentName != "" {
				entry = e.ComponentName + "-" + s.Name
			}
			all = append(all, exposure{s, entry, e.ComponentName, e.Switch == opsv1.ExposeEnable, e.Switch == opsv1.ExposeDisable})
		}
	}
	return all
}

// in returns the entry that a Cluster's spec has for it, or nil.
func (s exposure) in(cluster *appsv1.Cluster) *appsv1.ClusterService {
	for i, existing := range cluster.Spec.Services {
		if existing.Name == s.entry {
			return &cluster.Spec.Services[i]
		}
	}
	return nil
}

func toggleServices(p *Past, inverse *Inverse) error {
	for _, e := range p.Spec.Expose {
		back := opsv1.Expose{ComponentName: e.ComponentName, Switch: opsv1.ExposeDisable}
		if e.Switch == opsv1.ExposeDisable {
			back.Switch = opsv1.ExposeEnable
		}
		for _, s := range exposures(e) {
			switch old := s.in(record.As[appsv1.Cluster](p.Before)); {
			case s.enable && old == nil:
				back.Services = append(back.Services, opsv1.OpsService{Name: s.Name})
			case s.disable && old != nil:
				back.Services = append(back.Services, opsv1.OpsService{
					Name: s.Name, Annotations: old.Annotations, RoleSelector: old.RoleSelector, PodSelector: old.Spec.Selector,
					Ports: old.Spec.Ports, ServiceType: old.Spec.Type,
					IPFamilies: old.Spec.IPFamilies, IPFamilyPolicy: old.Spec.IPFamilyPolicy,
					ExternalTrafficPolicy: old.Spec.ExternalTrafficPolicy, InternalTrafficPolicy: old.Spec.InternalTrafficPolicy,
				})
			}
		}
		if len(back.Services) > 0 {
			inverse.Spec.Expose = append(inverse.Spec.Expose, back)
		}
	}
	return nil
}

func exposeEdit(o *op) (changes []draft.Change) {
	services := o.l.Cluster.Spec.Services
	// From the back, so that one removal does not move the next.
	for i, existing := range slices.Backward(services) {
		for _, e := range o.spec.Expose {
			if slices.ContainsFunc(exposures(e), func(s exposure) bool { return s.disable && s.entry == existing.Name }) {
				path := fmt.Sprintf("/spec/services/%d", i)
				changes = append(changes, set("", path, "services["+existing.Name+"]", nil, "present", "absent")...)
			}
		}
	}
	listed := len(services) > 0
	for _, s := range exposures(o.spec.Expose...) {
		if !s.enable || s.in(o.l.Cluster) != nil {
			continue
		}
		if !listed {
			changes, listed = append(changes, draft.Change{Path: "/spec/services", Value: []any{}}), true
		}
		changes = append(changes, set("", "/spec/services/-", "services["+s.entry+"]", clusterService(o, s), "absent", "present")...)
	}
	return changes
}

// unlike returns how an entry of the spec differs from the service that is asked for. These are never written.
func unlike(o *op, existing *appsv1.ClusterService, s exposure) (changes []draft.Change) {
	compare := func(field, has, asked string) {
		changes = append(changes, set("", "", "services["+existing.Name+"]."+field, asked, cmp.Or(has, "none"), cmp.Or(asked, "none"))...)
	}
	// KubeBlocks fills in the rest by rules of its own.
	if compare("type", serviceType(existing.Spec.Type), serviceType(s.ServiceType)); o.observed() || o.adopted() {
		return changes
	}
	compare("roleSelector", existing.RoleSelector, s.RoleSelector)
	compare("selector", labels.Set(existing.Spec.Selector).String(), labels.Set(s.PodSelector).String())
	if len(s.Ports) > 0 {
		compare("ports", describePorts(existing.Spec.Ports), describePorts(s.Ports))
	}
	if s.ExternalTrafficPolicy != "" {
		compare("externalTrafficPolicy", trafficPolicy(&existing.Spec.ExternalTrafficPolicy), trafficPolicy(&s.ExternalTrafficPolicy))
	}
	if s.InternalTrafficPolicy != nil {
		compare("internalTrafficPolicy", trafficPolicy(existing.Spec.InternalTrafficPolicy), trafficPolicy(s.InternalTrafficPolicy))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Annotations)) {
		compare("annotations["+key+"]", existing.Annotations[key], s.Annotations[key])
	}
	return changes
}

func describePorts(ports []corev1.ServicePort) string {
	described := names(ports, func(p corev1.ServicePort) string {
		text := fmt.Sprintf("%d/%s", p.Port, cmp.Or(p.Protocol, corev1.ProtocolTCP))
		if target := p.TargetPort.String(); target != "0" && target != fmt.Sprint(p.Port) {
			text += " to " + target
		}
		if p.NodePort != 0 {
			text += fmt.Sprintf(" on node port %d", p.NodePort)
		}
		return text
	})
	slices.Sort(described)
	return strings.Join(described, ", ")
}

// noteServiceName holds, for an entry of the spec, the serviceName that it had if that was not its name.
var noteServiceName = textNote("service")

func serviceType(t corev1.ServiceType) string { return string(cmp.Or(t, corev1.ServiceTypeClusterIP)) }

// trafficPolicy returns the API server's default for one that is not set.
func trafficPolicy[T ~string](policy *T) string {
	return cmp.Or(string(ptr.Deref(policy, "")), "Cluster")
}

func checkTrafficPolicies(spec corev1.ServiceSpec) error {
	known := []string{"Cluster", "Local"}
	switch external, internal := spec.ExternalTrafficPolicy, spec.InternalTrafficPolicy; {
	case !slices.Contains(known, trafficPolicy(&external)):
		return fmt.Errorf("externalTrafficPolicy is %q, and must be Cluster or Local", external)
	case internal != nil && !slices.Contains(known, string(*internal)):
		return fmt.Errorf("internalTrafficPolicy is %q, and must be Cluster or Local", *internal)
	case external != "" && serviceType(spec.Type) == string(corev1.ServiceTypeClusterIP):
		return errors.New("externalTrafficPolicy goes only with a NodePort or a LoadBalancer")
	}
	return nil
}

func clusterService(o *op, s exposure) appsv1.ClusterService {
	spec := corev1.ServiceSpec{
		Type: s.ServiceType, Ports: s.Ports, Selector: s.PodSelector, IPFamilies: s.IPFamilies, IPFamilyPolicy: s.IPFamilyPolicy,
		ExternalTrafficPolicy: s.ExternalTrafficPolicy, InternalTrafficPolicy: s.InternalTrafficPolicy,
	}
	if c := o.l.Component(s.component); len(s.Ports) == 0 && c != nil && c.Def != nil {
		for _, declared := range c.Def.Spec.Services {
			internal := declared.Spec.Type != corev1.ServiceTypeNodePort && declared.Spec.Type != corev1.ServiceTypeLoadBalancer
			for _, port := range declared.Spec.Ports {
				clashes := func(p corev1.ServicePort) bool { return p.Port == port.Port || p.Name == port.Name }
				if internal && !slices.ContainsFunc(spec.Ports, clashes) {
					spec.Ports = append(spec.Ports, port)
				}
			}
		}
	}
	return appsv1.ClusterService{ComponentSelector: s.component,
		Service: appsv1.Service{Name: s.entry, ServiceName: s.entry, Annotations: s.Annotations, RoleSelector: s.RoleSelector, Spec: spec}}
}

// checkNameIsFree keeps the op from taking another Service for its own, or from waiting for that to go.
func checkNameIsFree(o *op, s exposure) error {
	name := layout.ServiceName(o.l.Cluster.Name, s.entry)
	other := o.d.View.Get(record.KindService, name)
	// KubeBlocks' headless Services lack the label that would put them in the view.
	headless := slices.ContainsFunc(o.l.InstanceSets(), func(its *layout.InstanceSet) bool {
		return name == apis.HeadlessServiceName(its.Workload)
	})
	exists := other != nil && !other.Terminating()
	if taken := exists || headless; taken && s.in(o.l.Cluster) == nil {
		return fmt.Errorf("the Service %s exists, and does not come from an entry %s of spec.services", name, s.entry)
	}
	return nil
}

// checkService refuses what the API server would refuse for ever.
func checkService(spec corev1.ServiceSpec) error {
	if !slices.Contains([]string{"ClusterIP", "NodePort", "LoadBalancer"}, serviceType(spec.Type)) {
		return fmt.Errorf("serviceType is %q, and must be ClusterIP, NodePort or LoadBalancer", spec.Type)
	}
	if len(spec.Ports) == 0 {
		return errors.New("it has no ports, and no definition supplies any")
	}
	var numbers []string
	for _, port := range spec.Ports {
		protocol, needsName := cmp.Or(port.Protocol, corev1.ProtocolTCP), port.Name != "" || len(spec.Ports) > 1
		switch numbers = append(numbers, fmt.Sprintf("%d/%s", port.Port, protocol)); {
		case len(validation.IsValidPortNum(int(port.Port))) > 0:
			return fmt.Errorf("port %d is not from 1 to 65535", port.Port)
		case !slices.Contains([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, protocol):
			return fmt.Errorf("port %d has the protocol %q, and must have TCP, UDP or SCTP", port.Port, protocol)
		case needsName && len(validation.IsDNS1123Label(port.Name)) > 0:
			return fmt.Errorf("port %d needs a name that is a DNS label, and has %q", port.Port, port.Name)
		case port.NodePort != 0 && cmp.Or(spec.Type, corev1.ServiceTypeClusterIP) == corev1.ServiceTypeClusterIP:
			return fmt.Errorf("port %d has a nodePort, which a ClusterIP Service cannot", port.Port)
		}
	}
	portNames := names(spec.Ports, func(p corev1.ServicePort) string { return p.Name })
	return cmp.Or(noRepeats("the port", numbers), noRepeats("the port", portNames), checkTrafficPolicies(spec))
}

func checkExposure(o *op, s exposure) error {
	name := layout.ServiceName(o.l.Cluster.Name, s.entry)
	if problems := validation.IsDNS1035Label(name); len(problems) > 0 {
		return cmp.Or(layout.CheckName("Service", name), fmt.Errorf("%s cannot name a Service: %s", name, problems[0]))
	}
	if existing := s.in(o.l.Cluster); existing != nil {
		if differs := unlike(o, existing, s); len(differs) > 0 {
			return fmt.Errorf("it is already exposed, with %s: %s; disable it first", differs[0].Field, differs[0].Was)
		}
		return nil
	}
	if err := cmp.Or(checkService(clusterService(o, s).Spec), checkMetadata(s.PodSelector, s.Annotations)); err != nil {
		return err
	}
	if c := o.l.Component(s.component); c != nil && len(c.InstanceSets) > 0 {
		if s.RoleSelector != "" && !slices.Contains(c.InstanceSets[0].Roles, s.RoleSelector) {
			return fmt.Errorf("component %s has no role %s", c.Name, s.RoleSelector)
		}
	}
	return nil
}

func exposed(o *op, s exposure) target {
	serviceName := s.entry
	if existing := s.in(o.l.Cluster); existing != nil {
		serviceName = existing.ServiceName
	} else if noted := noteServiceName.of(serviceName); noted.isSet(o) {
		serviceName = noted.get(o)
	}
	name := layout.ServiceName(o.l.Cluster.Name, serviceName)
	t := target{component: cmp.Or(s.component, o.l.Cluster.Name), object: "Service/" + name}
	service := o.d.View.Get(record.KindService, name)
	if service != nil {
		t.waits = diagnose.Service(o.d.View, service)
	}
	reachable := service != nil && len(t.waits) == 0 && serviceType(service.Service.Type) == serviceType(s.ServiceType)
	switch {
	case s.disable && service == nil:
		t.absent = new(o.d.Ref(record.KindService, name))
		return t.is(opsv1.ProgressSucceed, "Removed.")
	case s.enable && reachable:
		return t.is(opsv1.ProgressSucceed, "Can be reached.")
	}
	t.waits = slices.Concat(t.waits, o.mode.serviceWaits())
	return t.is(opsv1.ProgressProcessing, "Being changed.")
}
