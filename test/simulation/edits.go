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

// edit changes a copy of the spec's first group, and writes it if its pods can be named.
func edit(name string, weight int, change func(*appsv1.ClusterSpec, group, dice) string) *move {
	return intervention(name, weight, func(r *run, d dice) string {
		c := r.cluster().DeepCopy()
		g := groups(c)[0]
		text := change(&c.Spec, g, d)
		_, err := apis.Instances(apis.WorkloadName(clusterName, groups(c)[0].name), g.Replicas, g.Instances, g.OfflineInstances)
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
func rename(s *appsv1.ClusterSpec, g group, _ dice) string {
	name, renamed := strings.CutSuffix(g.name, "2")
	if !renamed {
		name += "2"
	}
	if g.sharded {
		s.Shardings[0].Name = name
	} else {
		g.Name = name
	}
	return g.name + " to " + name
}

func editTemplates(_ *appsv1.ClusterSpec, g group, d dice) string {
	if len(g.Instances) == 0 {
		count := pick(d, 1, g.Replicas)
		g.Instances = []appsv1.InstanceTemplate{{Name: "e", Replicas: &count}}
		return fmt.Sprintf("add e, with %d of the %d replicas", count, g.Replicas)
	}
	t := &g.Instances[0]
	switch d.IntN(4) {
	case 0:
		t.Name += "x"
		return "rename one to " + t.Name
	case 1:
		t.Replicas = ptr.To(pick(d, 0, t.ReplicaCount()+1, g.Replicas))
		return fmt.Sprintf("give %s %d of the %d replicas", t.Name, *t.Replicas, g.Replicas)
	case 2:
		g.Replicas -= t.ReplicaCount()
	}
	name := t.Name
	g.Instances = g.Instances[1:]
	return fmt.Sprintf("remove %s, with %d replicas left", name, g.Replicas)
}

func editOffline(_ *appsv1.ClusterSpec, g group, d dice) string {
	pods := g.instances(apis.WorkloadName(clusterName, g.name))
	switch way := d.IntN(4); {
	case g.sharded || len(pods) == 0:
		return ""
	case way == 0 && len(g.OfflineInstances) > 0:
		g.OfflineInstances = nil
	case way == 1:
		for _, pod := range pods {
			g.OfflineInstances = append(g.OfflineInstances, pod.Name)
		}
	default:
		g.OfflineInstances = append(g.OfflineInstances, pick(d, pods...).Name)
		g.Replicas -= pick[int32](d, 0, 1)
	}
	return fmt.Sprintf("%v, with %d replicas", g.OfflineInstances, g.Replicas)
}

func editCount(s *appsv1.ClusterSpec, g group, d dice) string {
	if g.sharded && d.oneIn(2) {
		s.Shardings[0].Shards = pick[int32](d, 0, 1, 1, 2, 3)
		return fmt.Sprint(s.Shardings[0].Shards, " shards")
	}
	g.Replicas = pick[int32](d, 0, 1, 1, 2, 3, 4)
	return fmt.Sprint(g.Replicas, " replicas")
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
	g := groups(c)[0]
	switch {
	case g.Replicas == 0:
		g.Replicas = 1
	case g.sharded && g.shards == 0:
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
