package manager

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

const switchoverDeadline = 5 * time.Minute

// switchover looks at the first item of a request only.
func switchover() *opType {
	return &opType{
		started: [2]string{"Switchover", "SwitchoverStarted"}, phases: upOr(), ignoresPhase: true,
		names: func(s *opsv1.OpsRequestSpec) []string {
			return each(s.Switchover[:min(1, len(s.Switchover))], func(item opsv1.Switchover) string {
				// A shard's Component is CLUSTER-SHARDING-xxx.
				name, _, _ := strings.Cut(strings.TrimPrefix(item.ComponentObjectName, s.ClusterName+"-"), "-")
				return cmp.Or(item.ComponentName, name)
			})
		},
		edit:     (*op).beginSwitchover,
		progress: switched,
	}
}

// statusKey returns the name under which an op shows an entry's progress.
func (o *op) statusKey(e entry) string {
	if o.spec.Type == opsv1.TypeSwitchover {
		return cmp.Or(o.spec.Switchover[0].ComponentObjectName, e.name)
	}
	return e.name
}

// holder returns the Component that has a pod, and the pod. Both are nil if none has.
func (o *op) holder(e entry, name string) (*component, *record.Object) {
	for _, c := range o.running(e) {
		if pod := o.m.pod(c, name); pod != nil && pod.Labels[apis.LabelComponent] == c.name {
			return c, pod
		}
	}
	return nil, nil
}

func (o *op) beginSwitchover(e entry, _ *appsv1.ClusterSpec) error {
	s, key := o.spec.Switchover[0], o.statusKey(e)
	c, instance := o.holder(e, s.InstanceName)
	candidates, _ := o.holder(e, cmp.Or(s.CandidateName, s.InstanceName))
	switch {
	case c == nil || candidates != c:
		return errors.New("the instance or the candidate is no pod of the component")
	case c.set.Release.actions().Switchover == nil || len(c.set.roles()) == 0:
		return errors.New("the component has no roles, or no switchover action")
	case instance.Labels[apis.LabelRole] == "":
		return fmt.Errorf("%s has no role", instance.Name)
	}
	t := &tally{o: o}
	t.set("Switchover/"+key, instance.Labels[apis.LabelRole], opsv1.ProgressPending)
	o.status.Components = map[string]opsv1.OpsComponentStatus{key: {Phase: appsv1.ComponentUpdating, ProgressDetails: t.details}}
	return nil
}

// switched calls the action once. With no candidate, it does not check that the role has moved.
func switched(t *tally, e entry) error {
	if t.total = 1; len(t.details) == 0 {
		return errors.New("the switchover has no progress detail")
	}
	o, s, detail := t.o, t.o.spec.Switchover[0], t.details[0]
	c, _ := o.holder(e, s.InstanceName)
	_, candidate := o.holder(e, s.CandidateName)
	status := opsv1.ProgressProcessing
	switch {
	case detail.Status == opsv1.ProgressPending:
		action := record.Action{Name: "switchover", Subject: s.InstanceName, Role: detail.Group, Candidate: s.CandidateName}
		if c == nil || o.m.call(c, cmp.Or(c.set.Release.actions().Switchover, &appsv1.Action{}), action) != nil {
			status = opsv1.ProgressFailed
		}
	case s.CandidateName == "", candidate != nil && candidate.Labels[apis.LabelRole] == detail.Group:
		status = opsv1.ProgressSucceed
	case o.after(switchoverDeadline):
		status = opsv1.ProgressFailed
	}
	t.set(detail.ObjectKey, detail.Group, status)
	return nil
}

// expose handles the items that name a component.
func expose() *opType {
	return &opType{
		started: [2]string{"Exposing", "ExposeStarted"}, ownQueue: true, ignoresPhase: true,
		names: func(s *opsv1.OpsRequestSpec) []string {
			return each(s.Expose, func(item opsv1.Expose) string { return item.ComponentName })
		},
		save: func(_ *op, e entry) opsv1.LastComponentConfiguration {
			return opsv1.LastComponentConfiguration{Services: e.Services}
		},
		edit: (*op).expose,
		progress: func(t *tally, e entry) error {
			item := about(t.o, t.o.spec.Expose, e)
			for _, s := range item.Services {
				service := t.o.m.world.Get(sibling(t.o.Ref, record.KindService, t.o.cluster.Name+"-"+e.name+"-"+s.Name))
				done := service == nil
				if item.Switch == opsv1.ExposeEnable {
					done = service != nil && (s.ServiceType != corev1.ServiceTypeLoadBalancer || len(service.Service.Addresses) > 0)
				}
				if t.total++; done {
					t.done++
				}
			}
			return nil
		},
	}
}

func (o *op) expose(e entry, spec *appsv1.ClusterSpec) error {
	item := about(o, o.spec.Expose, e)
	resolved, err := o.m.resolve(e.ClusterComponentSpec)
	if err != nil {
		return err
	}
	for _, s := range item.Services {
		name := e.name + "-" + s.Name
		listed := func(existing appsv1.ClusterService) bool { return existing.Name == name }
		if item.Switch == opsv1.ExposeDisable {
			spec.Services = slices.DeleteFunc(spec.Services, listed)
			continue
		}
		if len(s.Ports) == 0 {
			s.Ports = defaultPorts(resolved)
		}
		switch selects := s.RoleSelector != "" || len(s.PodSelector) > 0; {
		case slices.ContainsFunc(spec.Services, listed):
		case len(s.Ports) == 0:
			return fmt.Errorf("service %s has no ports", s.Name)
		case len(resolved.spec.Roles) > 0 && !selects:
			return fmt.Errorf("service %s needs a roleSelector or a podSelector", s.Name)
		default:
			spec.Services = append(spec.Services, appsv1.ClusterService{ComponentSelector: e.name, Service: appsv1.Service{
				Name: name, ServiceName: name, Annotations: s.Annotations, RoleSelector: s.RoleSelector,
				Spec: corev1.ServiceSpec{Type: s.ServiceType, Ports: s.Ports, Selector: s.PodSelector},
			}})
		}
	}
	return nil
}

func defaultPorts(r release) (ports []corev1.ServicePort) {
	for _, s := range r.spec.Services {
		for _, port := range s.Spec.Ports {
			internal := s.Spec.Type != corev1.ServiceTypeNodePort && s.Spec.Type != corev1.ServiceTypeLoadBalancer
			if internal && !slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Port == port.Port }) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
