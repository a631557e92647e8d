package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// edits are what people write straight into the Cluster and its definitions, with no op.
var edits = []*move{
	edit("edit-name", 2, rename),
	edit("edit-templates", 4, editTemplates),
	edit("edit-offline", 4, editOffline),
	edit("edit-count", 4, editCount),
	intervention("edit-definition", 3, editDefinition),
	intervention("orphan-cluster", 1, func(r *run, _ dice) string {
		c := r.cluster()
		if c.DeletionTimestamp != nil {
			return ""
		}
		r.orphaned = true
		r.must(r.world.Orphan(user, clusterRef))
		return string(metav1.DeletePropagationOrphan)
	}),
}

// editCues draws from dice of its own, for about one script in two.
func editCues(seed uint64, starts []time.Duration) []cue {
	d := newDice(seed, 5)
	return d.cues(edits, pick(d, 0, 0, 0, 0, 1, 1, 2, 3), starts)
}

// edit changes a copy of the spec's first component, and writes it if its pods can be named.
func edit(name string, weight int, change func(*appsv1.ClusterSpec, component, dice) string) *move {
	return intervention(name, weight, func(r *run, d dice) string {
		c := r.cluster().DeepCopy()
		comp := components(c)[0]
		text := change(&c.Spec, comp, d)
		_, err := apis.Instances(apis.WorkloadName(clusterName, components(c)[0].name), comp.Replicas, comp.Instances, comp.OfflineInstances)
		if text == "" || err != nil {
			return ""
		}
		r.rewrite(c.Spec)
		return text
	})
}

func (r *run) rewrite(s appsv1.ClusterSpec) {
	r.reverted = true
	r.must(r.world.Patch("argocd", clusterRef, encode([]fields{{"op": "replace", "path": "/spec", "value": s}})))
}

// rename goes to another name and, the next time, back.
func rename(s *appsv1.ClusterSpec, comp component, _ dice) string {
	name, renamed := strings.CutSuffix(comp.name, "2")
	if !renamed {
		name += "2"
	}
	if comp.sharded {
		s.Shardings[0].Name = name
	} else {
		comp.Name = name
	}
	return comp.name + " to " + name
}

func editTemplates(_ *appsv1.ClusterSpec, comp component, d dice) string {
	if len(comp.Instances) == 0 {
		count := pick(d, 1, comp.Replicas)
		comp.Instances = []appsv1.InstanceTemplate{{Name: "e", Replicas: &count}}
		return fmt.Sprintf("add e, with %d of the %d replicas", count, comp.Replicas)
	}
	t := &comp.Instances[0]
	switch d.IntN(4) {
	case 0:
		t.Name += "x"
		return "rename one to " + t.Name
	case 1:
		t.Replicas = ptr.To(pick(d, 0, t.ReplicaCount()+1, comp.Replicas))
		return fmt.Sprintf("give %s %d of the %d replicas", t.Name, *t.Replicas, comp.Replicas)
	case 2:
		comp.Replicas -= t.ReplicaCount()
	}
	name := t.Name
	comp.Instances = comp.Instances[1:]
	return fmt.Sprintf("remove %s, with %d replicas left", name, comp.Replicas)
}

func editOffline(_ *appsv1.ClusterSpec, comp component, d dice) string {
	pods := comp.instances(apis.WorkloadName(clusterName, comp.name))
	switch way := d.IntN(4); {
	case comp.sharded || len(pods) == 0:
		return ""
	case way == 0 && len(comp.OfflineInstances) > 0:
		comp.OfflineInstances = nil
	case way == 1:
		for _, pod := range pods {
			comp.OfflineInstances = append(comp.OfflineInstances, pod.Name)
		}
	default:
		comp.OfflineInstances = append(comp.OfflineInstances, pick(d, pods...).Name)
		comp.Replicas -= pick[int32](d, 0, 1)
	}
	return fmt.Sprintf("%v, with %d replicas", comp.OfflineInstances, comp.Replicas)
}

func editCount(s *appsv1.ClusterSpec, comp component, d dice) string {
	if comp.sharded && d.oneIn(2) {
		s.Shardings[0].Shards = pick[int32](d, 0, 1, 1, 2, 3)
		return fmt.Sprint(s.Shardings[0].Shards, " shards")
	}
	comp.Replicas = pick[int32](d, 0, 1, 1, 2, 3, 4)
	return fmt.Sprint(comp.Replicas, " replicas")
}

// editDefinition changes what the pods run, or takes an action away.
func editDefinition(r *run, d dice) string {
	ref := model.Ref(record.KindComponentDefinition, "db")
	var change fields
	switch what := pick(d, "env", "switchover", "memberLeave", "shardRemove"); {
	case what == "env":
		env := []fields{{"name": "EDIT", "value": fmt.Sprint(r.read)}}
		change = fields{"runtime": fields{"containers": []fields{{"name": "db", "image": "db:1.0.0", "env": env}}}}
	case what == "shardRemove" && r.shape.Shards == 0:
		return ""
	case what == "shardRemove":
		ref, r.noDrain = model.Ref(record.KindShardingDefinition, "db-shards"), true
		fallthrough
	default:
		change = fields{"lifecycleActions": fields{what: nil}}
	}
	r.must(r.world.Patch("argocd", ref, encode(fields{"spec": change})))
	return string(encode(change))
}

// mendCounts raises a count of 0, for which the engine waits on a person, and reports whether there was one.
func (r *run) mendCounts() bool {
	c := r.cluster().DeepCopy()
	comp := components(c)[0]
	switch {
	case comp.Replicas == 0:
		comp.Replicas = 1
	case comp.sharded && comp.shards == 0:
		c.Spec.Shardings[0].Shards = 1
	default:
		return false
	}
	r.tell("a person raises a count of 0")
	r.rewrite(c.Spec)
	return true
}

// giveUpData deletes, on purpose, the claims beside which the engine will not found a database.
func (r *run) giveUpData() bool {
	refusal := meta.FindStatusCondition(r.cluster().Status.Conditions, appsv1.ConditionProvisioningStarted)
	if refusal == nil || !strings.Contains(refusal.Message, "would start an empty database") {
		return false
	}
	claims := r.world.List(record.KindClaim)
	i := slices.IndexFunc(claims, func(claim *record.Object) bool { return strings.Contains(refusal.Message, claim.Name+";") })
	if i < 0 {
		return false
	}
	r.tell("a person deletes %s", claims[i].Name)
	r.founded[workloadOf(claims[i])] = false
	r.must(r.world.Delete(user, claims[i].Ref))
	return true
}
