package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// op is an OpsRequest that the script made, and what has become of it.
type op struct {
	name, uid, component string
	kind                 opsv1.OpsType
	unmet                unmet
	cancelled            bool
	timing

	// edits counts its writes to the Cluster. The first, at edited, turned before into specs[spec].
	edits, spec int
	before      spec
	edited      time.Time
	// claimed is its last state in the log, and shown the phase in its status.
	claimed   record.OpState
	shown     opsv1.OpsPhase
	explained time.Time
	// phases lists those that its status has shown.
	phases []opsv1.OpsPhase
}

// unmet says what the World lacks of an op's result, going by the request and not by the planner.
type unmet func(*op, component) string

// ask draws the body of a request for a component.
type ask func(*run, dice, component) (body any, result unmet)

// requests holds a move for each type of op.
var requests = []*move{
	request(opsv1.TypeVerticalScaling, "verticalScaling", 4, askVerticalScaling),
	request(opsv1.TypeHorizontalScaling, "horizontalScaling", 8, askHorizontalScaling),
	request(opsv1.TypeStop, "stop", 2, askStop),
	request(opsv1.TypeStart, "start", 1, askStart),
	request(opsv1.TypeRestart, "restart", 2, askRestart),
	request(opsv1.TypeUpgrade, "upgrade", 2, askUpgrade),
	request(opsv1.TypeVolumeExpansion, "volumeExpansion", 2, askVolumeExpansion),
	request(opsv1.TypeSwitchover, "switchover", 2, askSwitchover),
	request(opsv1.TypeExpose, "expose", 2, askExpose),
}

func request(kind opsv1.OpsType, field string, weight int, draw ask) *move {
	return &move{string(kind), weight, func(r *run, d dice) string {
		kind, field, draw := kind, field, draw
		all := components(r.cluster())
		comp := pick(d, all[0], all[0], all[len(all)-1])
		// Little else can be done with a stopped Cluster.
		if comp.Stop && !d.oneIn(3) {
			kind, field, draw = opsv1.TypeStart, "start", askStart
		}
		body, result := draw(r, d, comp)
		spec, metadata := r.options(d)
		spec["type"], spec[field] = kind, body
		o := &op{name: fmt.Sprint("op", len(r.ops)+1), component: comp.name, kind: kind, unmet: result, explained: r.now()}
		spec["clusterName"], metadata["name"] = clusterName, o.name
		r.schedule(o, metadata)
		r.must(r.world.Put(user, fields{
			"apiVersion": opsv1.GroupVersion.String(), "kind": record.KindOpsRequest, "metadata": metadata, "spec": spec,
		}))
		o.uid, r.ops = r.world.Get(o.ref()).UID, append(r.ops, o)
		return fmt.Sprintf("%s %s", encode(metadata), encode(spec))
	}}
}

// options draws what any type of op may have.
func (r *run) options(d dice) (spec, metadata fields) {
	spec, metadata = fields{}, fields{}
	for _, option := range []struct {
		name  string
		oneIn int
		value any
	}{
		{"force", 3, true}, {"enqueueOnForce", 8, true}, {"timeoutSeconds", 8, 1 + d.IntN(30)},
		{"preConditionDeadlineSeconds", 2, 1 + d.IntN(120)}, {"ttlSecondsAfterSucceed", 16, 1 + d.IntN(20)},
	} {
		if d.oneIn(option.oneIn) {
			spec[option.name] = option.value
			r.counts["option/"+option.name]++
		}
	}
	if len(r.ops) > 0 && d.oneIn(10) {
		metadata["annotations"] = fields{apis.AnnotationDependsOn: pick(d, r.ops...).name}
		r.counts["option/dependency"]++
	}
	return spec, metadata
}

func (o *op) ref() record.Ref { return model.Ref(record.KindOpsRequest, o.name) }

func (r *run) request(o *op) *opsv1.OpsRequest {
	return record.As[opsv1.OpsRequest](r.world.Get(o.ref()))
}

func entry(comp component, body fields) []fields {
	body["componentName"] = comp.name
	return []fields{body}
}

func (r *run) notServing(pod string) string {
	if r.down(pod) {
		return "does not serve"
	}
	return ""
}

// notStarted lets a pod pass that is being resized in place. That counts against the update strategy, but the pod serves.
func (r *run) notStarted(pod string) string {
	if m := r.members[pod]; m != nil && m.present && !m.pod.Terminating() && !m.resized.Before(r.horizon) {
		return ""
	}
	return r.notServing(pod)
}

func (r *run) lacksCPU(pod string, cpu resource.Quantity) string {
	if m := r.members[pod]; m != nil && m.up {
		if has := m.pod.Pod.Containers[0].RunningResources.Limits.Cpu(); has.Cmp(cpu) != 0 {
			return fmt.Sprintf("runs with cpu %s, not %s", has, &cpu)
		}
	}
	return ""
}

func (r *run) lacksVersion(pod, version string) string {
	if m := r.members[pod]; m != nil && !strings.HasSuffix(m.pod.Pod.Containers[0].Image, ":"+version) {
		return "does not run version " + version
	}
	return ""
}

// ownCPU returns the limit that an instance template sets itself, or nil.
func ownCPU(comp component, template string) *resource.Quantity {
	for _, t := range comp.Instances {
		if t.Name == template && t.Resources != nil {
			return t.Resources.Limits.Cpu()
		}
	}
	return nil
}

func cpuOf(comp component, template string) resource.Quantity {
	return *cmp.Or(ownCPU(comp, template), comp.Resources.Limits.Cpu())
}

func askVerticalScaling(r *run, d dice, comp component) (any, unmet) {
	cpu, template := pick(d, "250m", "500m", "0.75", "1", "2"), ""
	body := resources(cpu)
	if len(comp.Instances) > 0 && d.oneIn(2) {
		template = pick(d, comp.Instances...).Name
		body["name"] = template
		body = fields{"instances": []fields{body}}
	}
	return entry(comp, body), func(_ *op, comp component) string {
		return r.everyPod(comp, func(_ string, i apis.Instance) string {
			if i.Template != template && (template != "" || ownCPU(comp, i.Template) != nil) {
				return ""
			}
			return cmp.Or(r.notServing(i.Name), r.lacksCPU(i.Name, resource.MustParse(cpu)))
		})
	}
}

func askHorizontalScaling(r *run, d dice, comp component) (any, unmet) {
	if comp.sharded && d.oneIn(2) {
		return askShards(r, d, comp)
	}
	side, sign := "scaleOut", int32(1)
	if comp.Replicas > 1 && d.oneIn(2) || d.oneIn(16) {
		side, sign = "scaleIn", -1
	}
	by, named := pick[int32](d, 1, 1, 1, 2), ""
	body := fields{"replicaChanges": by}
	switch way := d.IntN(4); {
	case !comp.sharded && sign > 0 && len(comp.OfflineInstances) > 0 && way > 0:
		by, named = 1, pick(d, comp.OfflineInstances...)
		body = fields{"offlineInstancesToOnline": []string{named}}
	case !comp.sharded && sign < 0 && way < 2:
		by, named = 1, pick(d, comp.instances(r.workloads(comp)[0])...).Name
		body = fields{"onlineInstancesToOffline": []string{named}}
	case len(comp.Instances) > 0 && way == 2:
		body = fields{"instances": []fields{{"name": pick(d, comp.Instances...).Name, "replicaChanges": by}}}
	case sign > 0 && way == 0:
		body = fields{"newInstances": []fields{{"name": "n", "replicas": by, "ordinals": fields{"ranges": []fields{{"start": 5, "end": 6}}}}}}
	}
	return entry(comp, fields{side: body}), func(o *op, comp component) string {
		before, after := o.before.component(comp.name), r.specs[o.spec].component(comp.name)
		// An edit of the templates may take out the very pod that the op is after, and put another in its place.
		sameName := func(a, b appsv1.InstanceTemplate) bool { return a.Name == b.Name }
		retemplated := r.reverted && body["newInstances"] == nil && !slices.EqualFunc(after.Instances, before.Instances, sameName)
		if after.Replicas != before.Replicas+sign*by && !retemplated {
			return fmt.Sprintf("it took replicas from %d to %d", before.Replicas, after.Replicas)
		}
		if named != "" && after.wants(r.workloads(comp)[0], named) != (sign > 0) {
			return "it did not move " + named
		}
		after.shards, before.shards = comp.shards, comp.shards
		return cmp.Or(r.everyPod(after, func(workload string, i apis.Instance) string {
			// KubeBlocks does not let a member wait for the one that such an edit puts in its place.
			if replaces := retemplated && sign < 0 && !r.standalone(); replaces || before.wants(workload, i.Name) {
				return ""
			}
			return r.notStarted(i.Name)
		}), r.everyPod(before, func(workload string, i apis.Instance) string {
			if m := r.members[i.Name]; m != nil && m.present && !after.wants(workload, i.Name) {
				return "is still there"
			}
			return ""
		}))
	}
}

func askShards(r *run, d dice, comp component) (any, unmet) {
	shards := max(1, comp.shards+pick(d, -1, 1))
	return entry(comp, fields{"shards": shards}), func(_ *op, now component) string {
		// A shard that could not be drained keeps its data, so then only its pods tell that it has gone.
		// Nor can a postProvision bring data to a shard that has no pod.
		if r.undrained() || r.hooksMoveData && now.Replicas == 0 {
			running := map[string]bool{}
			for _, pod := range r.pods(comp.name) {
				running[workloadOf(pod)] = true
			}
			if len(running) != shards && now.Replicas > 0 {
				return fmt.Sprintf("%d shards run, not %d", len(running), shards)
			}
		} else if holding := r.holding(comp.name); holding != shards {
			return fmt.Sprintf("%d shards hold data, not %d", holding, shards)
		}
		return ""
	}
}

func askStop(r *run, _ dice, comp component) (any, unmet) {
	return entry(comp, fields{}), func(*op, component) string {
		if pods := r.pods(comp.name); len(pods) > 0 {
			return pods[0].Name + " is still there"
		}
		return ""
	}
}

func askStart(r *run, _ dice, comp component) (any, unmet) {
	return entry(comp, fields{}), func(_ *op, comp component) string {
		return r.everyPod(comp, func(_ string, i apis.Instance) string { return r.notStarted(i.Name) })
	}
}

func askRestart(r *run, _ dice, comp component) (any, unmet) {
	return entry(comp, fields{}), func(o *op, comp component) string {
		return r.everyPod(comp, func(_ string, i apis.Instance) string {
			if m := r.members[i.Name]; m != nil && m.born.Before(o.edited) {
				return "is older than the op"
			}
			return r.notServing(i.Name)
		})
	}
}

func askUpgrade(r *run, d dice, comp component) (any, unmet) {
	version := pick(d, "1.0.0", "1.1.0", "1.1.0", "1.1.1", "1.1.1", "9.9.9")
	return fields{"components": entry(comp, fields{"serviceVersion": version})}, func(_ *op, comp component) string {
		return r.everyPod(comp, func(_ string, i apis.Instance) string {
			return cmp.Or(r.notServing(i.Name), r.lacksVersion(i.Name, version))
		})
	}
}

func askVolumeExpansion(r *run, d dice, comp component) (any, unmet) {
	size := pick(d, "10Gi", "22Gi", "30Gi", "30Gi", "45G")
	return entry(comp, fields{"volumeClaimTemplates": []fields{{"name": "data", "storage": size}}}), func(_ *op, comp component) string {
		if comp.Stop && comp.sharded {
			comp.shards = 1 // A stopped sharding makes no shard that it lacks.
		}
		return r.everyPod(comp, func(_ string, i apis.Instance) string {
			claim := r.world.Get(model.Ref(record.KindClaim, apis.ClaimName("data", i.Name)))
			if claim == nil && !comp.Stop || claim != nil && claim.Claim.Capacity.Cmp(resource.MustParse(size)) < 0 {
				return "has no claim of " + size
			}
			return ""
		})
	}
}

func askSwitchover(r *run, d dice, comp component) (any, unmet) {
	workload := pick(d, r.workloads(comp)...)
	from := cmp.Or(r.world.Leader(clusterKey, strings.TrimPrefix(workload, clusterName+"-")), workload+"-0")
	heirs := slices.DeleteFunc(comp.instances(workload), func(i apis.Instance) bool { return i.Name == from })
	body, candidate := fields{"instanceName": from}, ""
	if len(heirs) > 0 && d.oneIn(2) {
		candidate = pick(d, heirs...).Name
		body["candidateName"] = candidate
	}
	return entry(comp, body), func(o *op, comp component) string {
		// Leadership may have moved before the op's turn, which leaves it a follower's role to hand over.
		if o.claimed.Status.Components[comp.name].ProgressDetails[0].Group != "leader" {
			return ""
		}
		// The heir may be a member that an edit has just taken out of the spec.
		for pod, led := range r.led {
			if strings.HasPrefix(pod, workload+"-") && pod != from && (candidate == "" || candidate == pod) && !led.Before(r.horizon) {
				return ""
			}
		}
		return "leadership is not with " + cmp.Or(candidate, "another pod")
	}
}

func askExpose(r *run, d dice, comp component) (any, unmet) {
	name := model.Ref(record.KindService, clusterName+"-"+comp.name+"-out")
	enable := r.world.Get(name) == nil != d.oneIn(6)
	serviceType := pick(d, "LoadBalancer", "LoadBalancer", "NodePort")
	service := fields{"name": "out", "serviceType": serviceType, "ports": []fields{{"name": "db", "port": 5000}}}
	// KubeBlocks' ops controller refuses a Service with no selector for a component with roles.
	if r.observing() && comp.name != "proxy" {
		service["roleSelector"] = "leader"
	}
	body := fields{"switch": opsv1.ExposeDisable, "services": []fields{service}}
	if enable {
		body["switch"] = opsv1.ExposeEnable
	}
	return entry(comp, body), func(*op, component) string {
		switch s := r.world.Get(name); {
		case (s != nil) != enable:
			return fmt.Sprintf("the Service exists: %t", s != nil)
		case enable && (string(s.Service.Type) != service["serviceType"] || s.Service.Type == "LoadBalancer" && len(s.Service.Addresses) == 0):
			return "the Service cannot be reached as asked"
		}
		return ""
	}
}
