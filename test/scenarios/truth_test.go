package scenarios

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// checkSucceed holds each object that an op counted against the model, at the moment of its Succeed.
func (r *rules) checkSucceed(state record.OpState) {
	request := r.request(state)
	if request == nil {
		return
	}
	for component, status := range state.Status.Components {
		for _, detail := range status.ProgressDetails {
			if !r.achieved(request, component, detail) {
				r.report(2, "%s succeeded, and %s is not as it asked", state.Name, detail.ObjectKey)
			}
		}
	}
	changed := slices.ContainsFunc(r.world.Journal(), func(e model.Entry) bool {
		rebuilt := e.Kind == model.Deleted && len(request.Spec.RebuildFrom) > 0
		return e.Step != nil && e.Step.Op == state.UID && (e.Kind == model.SpecChanged || e.Kind == model.Action || rebuilt)
	})
	cause := state.Status.Conditions[len(state.Status.Conditions)-1].Message
	if changed == strings.Contains(cause, "changed nothing") && request.Spec.Type != opsv1.TypeSwitchover && !r.observed[state.UID] {
		r.report(2, "%s says %q, and changed something: %t", state.Name, cause, changed)
	}
}

func (r *rules) achieved(request *opsv1.OpsRequest, component string, detail opsv1.ProgressDetail) bool {
	spec := request.Spec
	kind, name, _ := strings.Cut(detail.ObjectKey, "/")
	switch kind {
	case "Pod":
		pod := r.world.Get(model.Ref(record.KindPod, name))
		if strings.HasSuffix(detail.Group, "/Delete") || strings.HasPrefix(detail.Message, "Scaling out a new pod") {
			return pod == nil
		}
		return pod != nil && r.world.Serving(pod.Ref) && podAsAsked(request, component, pod)
	case "PVC":
		claim := r.world.Get(model.Ref(record.KindClaim, name))
		return claim != nil && slices.ContainsFunc(spec.VolumeExpansion, func(e opsv1.VolumeExpansion) bool {
			return slices.ContainsFunc(e.VolumeClaimTemplates, func(size opsv1.VolumeSize) bool {
				return size.Name == detail.Group && size.Storage.Cmp(claim.Claim.Capacity) <= 0
			})
		})
	case "Service":
		service := r.world.Get(model.Ref(record.KindService, name))
		if spec.Expose[0].Switch == opsv1.ExposeDisable {
			return service == nil
		}
		return service != nil && (service.Service.Type != corev1.ServiceTypeLoadBalancer || len(service.Service.Addresses) > 0)
	case "Switchover":
		s := spec.Switchover[0]
		from := r.world.Get(model.Ref(record.KindPod, s.InstanceName))
		leader := r.world.Leader(from.Key(), from.Labels[apis.LabelComponent])
		moved := leader != s.InstanceName && leader != "" && (s.CandidateName == "" || s.CandidateName == leader)
		ofLeader := detail.Group == "leader" || detail.Group == "primary"
		return moved || !ofLeader
	}
	// A shard is there with all its pods serving, or it is gone.
	pods := slices.DeleteFunc(r.world.List(record.KindPod), func(pod *record.Object) bool { return !strings.HasPrefix(pod.Name, name+"-") })
	allServe := !slices.ContainsFunc(pods, func(pod *record.Object) bool { return !r.world.Serving(pod.Ref) })
	return (len(pods) == 0) == strings.HasPrefix(detail.Message, "Removed.") && allServe
}

func podAsAsked(request *opsv1.OpsRequest, component string, pod *record.Object) bool {
	main, template := pod.Pod.Containers[0], pod.Labels[apis.LabelInstanceTemplate]
	switch request.Spec.Type {
	case opsv1.TypeStart, opsv1.TypeHorizontalScaling, opsv1.TypeRebuildInstance, opsv1.TypeReconfiguring:
		// These ask only that the pod serves.
	case opsv1.TypeRestart:
		return !pod.Created.Before(request.CreationTimestamp.Time)
	case opsv1.TypeUpgrade:
		for _, u := range request.Spec.Upgrade.Components {
			if u.ComponentName == component && u.ServiceVersion != nil && !strings.HasSuffix(main.RunningImage, *u.ServiceVersion) {
				return false
			}
		}
	case opsv1.TypeVerticalScaling:
		for _, s := range request.Spec.VerticalScaling {
			asked := s.ResourceRequirements
			if i := slices.IndexFunc(s.Instances, func(t opsv1.InstanceResources) bool { return t.Name == template }); i >= 0 {
				asked = s.Instances[i].ResourceRequirements
			} else if template != "" {
				continue // Its template may have values of its own.
			}
			filled, _ := apis.ReadFilledIn(request.Annotations)
			for name, limit := range filled.Asked(apis.ResourceOwner(s.ComponentName, template), asked).Limits {
				if s.ComponentName == component && !apis.SameResource(name, limit, main.RunningResources.Limits[name]) {
					return false
				}
			}
		}
	default:
		panic("podAsAsked needs a case for " + request.Spec.Type)
	}
	return true
}

// roll is how far the update of one component has come under one version of the spec.
type roll struct {
	last, handedOver string
	// halfDone is the pod that a cancelled roll was at. The way back may begin with it.
	halfDone   string
	leaderDone bool
}

// checkJournal applies the rules on claims and on rolling changes to all that the engine did.
func (r *rules) checkJournal() {
	clusters, rolls, broken := map[string]*appsv1.Cluster{}, map[string]*roll{}, map[string]string{}
	for _, e := range r.world.Journal() {
		if cluster := record.As[appsv1.Cluster](e.Object); cluster != nil {
			if clusters[e.Name] = cluster; e.Kind == model.SpecChanged {
				for workload, state := range rolls {
					if rolls[workload] = (&roll{}); e.Step != nil && strings.HasPrefix(e.Step.Why, "roll back") {
						rolls[workload].halfDone = state.last
					}
				}
			}
		}
		cluster, workload := clusters[e.Cluster], apis.WorkloadName(e.Cluster, e.Component())
		if cluster == nil || e.Component() == "" {
			continue
		}
		if rolls[workload] == nil || e.Kind == model.Elected && rolls[workload].handedOver == "" && !rolls[workload].leaderDone {
			rolls[workload] = &roll{}
		}
		spec, wanted := asks(cluster, e)
		takenDown := (e.Kind == model.Deleted || e.Kind == model.Resized) && e.Serving
		switch state := rolls[workload]; {
		case e.Step == nil:
		// checkDeletions has judged these.
		case e.Claim != nil && r.rebuildsInPlace(e, e.Labels[apis.LabelPodName]):
		case e.Kind == model.Action && e.Error == "" && e.Step.Action.Candidate != "":
			state.handedOver = e.Step.Action.Subject
		case e.Kind == model.Deleted && e.Claim != nil:
			r.checkClaim(cluster, spec, slices.Contains(wanted, e.Labels[apis.LabelPodName]), e)
		case takenDown && slices.Contains(wanted, e.Name) && !spec.Stop && !leaving(cluster, e):
			if problem := state.take(e, spec, len(wanted), workload); problem != "" {
				broken[e.Name] = problem
			}
		}
	}
	for pod, problem := range broken {
		r.report(6, "%s was taken down %s", pod, problem)
	}
}

// asks returns the spec of an entry's component, or nil, and the pods that it yields.
func asks(cluster *appsv1.Cluster, e model.Entry) (spec *appsv1.ClusterComponentSpec, pods []string) {
	for i, c := range cluster.Spec.ComponentSpecs {
		if c.Name == e.Component() {
			spec = &cluster.Spec.ComponentSpecs[i]
		}
	}
	for i, s := range cluster.Spec.Shardings {
		if s.Name == e.Labels[apis.LabelSharding] {
			spec = &cluster.Spec.Shardings[i].Template
		}
	}
	if spec != nil {
		instances, _ := apis.Instances(apis.WorkloadName(cluster.Name, e.Component()), spec.Replicas, spec.Instances, spec.OfflineInstances)
		for _, instance := range instances {
			pods = append(pods, instance.Name)
		}
	}
	return spec, pods
}

// leaving reports whether an entry's whole Cluster or shard is on its way out.
func leaving(cluster *appsv1.Cluster, e model.Entry) bool {
	clusterGoes := cluster.DeletionTimestamp != nil && cluster.Spec.TerminationPolicy != appsv1.DoNotTerminate
	shardGoes := e.Labels[apis.LabelSharding] != "" && e.Step.Why == "its shard was removed"
	return clusterGoes || shardGoes
}

func (r *rules) checkClaim(cluster *appsv1.Cluster, spec *appsv1.ClusterComponentSpec, wanted bool, e model.Entry) {
	if spec == nil {
		if !leaving(cluster, e) {
			r.report(5, "claim %s was deleted, only because its component left the spec", e.Name)
		}
		return
	}
	var policy appsv1.PersistentVolumeClaimRetentionPolicy
	if spec.PersistentVolumeClaimRetentionPolicy != nil {
		policy = *spec.PersistentVolumeClaimRetentionPolicy
	}
	retention := policy.WhenScaled
	if cluster.DeletionTimestamp != nil {
		retention = policy.WhenDeleted
	}
	if wanted && !leaving(cluster, e) || retention == appsv1.RetentionRetain {
		r.report(5, "claim %s was deleted", e.Name)
	}
}

// take judges the update of a pod that was serving.
func (state *roll) take(e model.Entry, spec *appsv1.ClusterComponentSpec, wanted int, workload string) (problem string) {
	allowed := 1
	if s := spec.InstanceUpdateStrategy; s != nil && s.RollingUpdate != nil && s.RollingUpdate.MaxUnavailable != nil {
		allowed = s.RollingUpdate.MaxUnavailable.IntValue()
	}
	this, _ := apis.ParseInstance(workload, e.Name)
	last, _ := apis.ParseInstance(workload, state.last)
	switch {
	case e.Kind == model.Deleted && e.Up < wanted-allowed || e.Kind == model.Resized && e.Up <= wanted-allowed:
		return fmt.Sprintf("with %d of %d left serving", e.Up, wanted)
	case state.leaderDone:
		return "after the leader"
	case e.Leader || e.Name == state.handedOver:
		state.leaderDone = true
	case state.last == "" && e.Name == state.halfDone:
		return ""
	case state.last != "" && this.Template == last.Template && this.Ordinal > last.Ordinal:
		return "after " + state.last
	}
	state.last = e.Name
	return ""
}
