package simulation

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/test/model"
)

// truth follows the World, and never the engine's views.
//
// The engine cannot answer for news that has not reached it. So truth also keeps
// a horizon, before which all had been delivered when the engine last decided.
// What the engine did itself counts at once, whether or not a reply came.
type truth struct {
	world *model.World
	read  int

	specs   []spec
	members map[string]*member
	shards  map[string]*shard
	// led holds when each pod was last seen to lead.
	led map[string]time.Time

	definitionEdits int
	// noDrain says that the definition has lost its shardRemove action.
	noDrain bool
	// hooksMoveData says that a postProvision gives a shard its data.
	hooksMoveData bool
	// provisioned holds the workloads that have had their postProvision, and skipped the components that go without a preTerminate.
	provisioned, skipped map[string]bool

	horizon time.Time
	late    []interval
	// acted is the engine's last step, and disturbed when it was last down, blind or cut off.
	acted, disturbed time.Time
	// answered are the actions whose success is on its way to the log, and done those whose success is in it.
	answered []record.Action
	done     map[string]string
}

// spec is a version of the Cluster or of its definition, and when it came into force.
type spec struct {
	*appsv1.Cluster
	since time.Time
}

type interval struct{ from, to time.Time }

// member is the story of one pod's name.
type member struct {
	// pod is the last that had the name, and born when it was made.
	pod     *record.Object
	born    time.Time
	present bool
	// spec counts the versions of the Cluster when the pod was made, if the engine must have known the last.
	spec int
	// lateRolls counts its updates for a definition that was edited before it was made. A Cluster takes one only in its turn.
	lateRolls int
	up        bool
	since     time.Time
	// running is since when its containers have all run, or zero.
	running time.Time
	// ours says that the engine took it down, or has yet to bring it up.
	ours bool
	// rolled says that it was serving when the engine took it down for an update.
	rolled bool
	// resizing says that it serves during a resize in place, and resized when it was last seen to.
	resizing bool
	resized  time.Time
	// struck says that a fault stopped it from serving, before or during that resize.
	struck bool
}

type shard struct {
	sharding string
	// holdsData runs from the founding or shardAdd to shardRemove.
	holdsData bool
	// ran says that one of its pods has been running.
	ran bool
}

func newTruth(w *model.World) truth {
	t := truth{world: w, members: map[string]*member{}, shards: map[string]*shard{}, led: map[string]time.Time{}, done: map[string]string{}}
	t.specs = []spec{{Cluster: record.As[appsv1.Cluster](w.Get(clusterRef))}}
	t.sample()
	for _, m := range t.members {
		m.since, m.born = time.Time{}, time.Time{}
	}
	return t
}

func (t *truth) news() model.Journal {
	news := t.world.Journal()[t.read:]
	t.read += len(news)
	return news
}

func (t *truth) note(e model.Entry) {
	switch {
	case e.Ref == clusterRef && (e.Kind == model.SpecChanged || e.Kind == model.Deleted):
		c := asItsUserHasIt(record.As[appsv1.Cluster](e.Object))
		onlyHolds := e.Step != nil && e.Step.Op == "" && bytes.Contains(e.Step.Body, []byte("instanceUpdateStrategy"))
		if !onlyHolds || !bytes.Equal(encode(c.Spec), encode(t.specs[len(t.specs)-1].Spec)) {
			t.specs = append(t.specs, spec{c, e.Time})
		}
	case (e.Ref.Kind == record.KindComponentDefinition || e.Ref.Kind == record.KindShardingDefinition) && e.Kind == model.SpecChanged:
		t.specs = append(t.specs, spec{t.specs[len(t.specs)-1].Cluster, e.Time})
		t.definitionEdits++
	case e.Kind == model.Created && e.Claim != nil:
		t.meetShard(e.Object)
	case e.Kind == model.Elected:
		t.led[e.Name] = t.world.Now()
	case e.Kind == model.Action && e.Error == "":
		if s := t.shards[e.Call.Subject]; s != nil {
			s.holdsData = t.fills(e.Call) || s.holdsData && !drains(e.Call)
		}
	case e.Pod != nil && e.Step != nil && (e.Kind == model.Deleted || e.Kind == model.Resized):
		m := t.members[e.Name]
		m.struck, m.ours = e.Kind == model.Resized && (m.struck || !m.up && !m.ours), true
		// A founder that is cut before it ever ran has not had the postProvision that brings it data.
		cut := t.shardsEver(func(from, to int32) bool { return to < from })
		if s := t.shards[workloadOf(e.Object)]; s != nil && t.hooksMoveData && cut && !s.ran {
			s.holdsData = false
		}
	}
}

func (t *truth) sample() {
	now := t.world.Now()
	for name, m := range t.members {
		if m.present && t.world.Get(model.Ref(record.KindPod, name)) == nil {
			if m.present = false; m.up {
				m.up, m.since = false, now
			}
		}
	}
	for _, pod := range t.world.List(record.KindPod) {
		m := t.members[pod.Name]
		if m == nil {
			m = &member{pod: pod, born: now, ours: true}
			t.members[pod.Name] = m
		}
		if s := t.shards[workloadOf(pod)]; s != nil && (pod.Pod.Ready || pod.Pod.Phase == corev1.PodRunning) {
			s.ran = true
		}
		if m.pod.UID != pod.UID {
			m.born = now
			if m.spec = 0; len(t.recent()) == 1 && t.specReached(pod) {
				m.spec = len(t.specs)
			}
			delete(t.done, pod.Name)
		}
		// A pod that is Ready again has a role label that no probe has had the time to correct.
		if up := t.world.Serving(pod.Ref) && pod.Pod.Resize == nil; up != m.up || pod.Pod.Ready != m.pod.Pod.Ready {
			m.up, m.since = up, now
		}
		halted := func(c record.Container) bool { return c.Waiting != nil || c.Crash != nil }
		if pod.Pod.Phase != corev1.PodRunning || slices.ContainsFunc(pod.Pod.Containers, halted) {
			m.running = time.Time{}
		} else if m.running.IsZero() || m.pod.UID != pod.UID {
			m.running = now
		}
		if m.resizing {
			m.resized = now
		}
		if m.resizing && !t.world.Serving(pod.Ref) && !pod.Terminating() {
			m.struck, m.since = true, now
		}
		// Once the resize is done, only the fault keeps it down, and that takes time to become news.
		if m.struck && pod.Pod.Resize == nil {
			m.struck, m.ours, m.rolled = false, m.ours && pod.Terminating(), false
		}
		if m.resizing = t.world.Serving(pod.Ref) && pod.Pod.Resize != nil; m.resizing {
			m.resized = now
		}
		m.pod, m.present, m.ours, m.rolled = pod, true, m.ours && !m.up, m.rolled && !m.up
		if t.world.Leader(clusterKey, pod.Labels[apis.LabelComponent]) == pod.Name {
			t.led[pod.Name] = now
		}
		t.meetShard(pod)
	}
	for _, o := range t.world.List(record.KindComponent) {
		t.meetShard(o)
	}
}

// meetShard notes the shard of a pod, a claim or a Component, whichever comes first.
func (t *truth) meetShard(o *record.Object) {
	if name := workloadOf(o); o.Labels[apis.LabelSharding] != "" && t.shards[name] == nil {
		t.shards[name] = &shard{sharding: componentOf(o), holdsData: !t.recounted(componentOf(o))}
	}
}

// decide sets the horizon for a decision. A role takes a probe to become news.
func (t *truth) decide(now time.Time) {
	t.late = slices.DeleteFunc(t.late, func(i interval) bool { return i.to.Before(now) })
	if t.horizon = now; len(t.late) > 0 {
		t.horizon = t.late[0].from
	}
	t.horizon = t.horizon.Add(-core.ProbeDelay - time.Millisecond)
}

func (t *truth) acknowledge() {
	for _, action := range t.answered {
		if action.Name != layout.ActionSwitchover && !action.Partial {
			t.done[action.Subject] = action.Name
		}
	}
	t.answered = nil
}

// down and serving report what the engine must know of a pod. Neither holds for one that changed since the horizon.
func (t *truth) down(pod string) bool {
	m := t.members[pod]
	return m == nil || !m.up && (m.ours || m.since.Before(t.horizon))
}

func (t *truth) serving(pod string) bool {
	m := t.members[pod]
	return m != nil && m.up && m.since.Before(t.horizon)
}

// recent returns the versions of the Cluster that the engine may take for the current one.
func (t *truth) recent() []spec {
	i := len(t.specs) - 1
	for i > 0 && !t.specs[i].since.Before(t.horizon) {
		i--
	}
	return t.specs[i:]
}

// objection returns what judge has against the last of specs, unless it has nothing against one of them.
func objection(specs []spec, judge func(spec) string) (text string) {
	for _, s := range specs {
		if text = judge(s); text == "" {
			break
		}
	}
	return text
}

func (t *truth) shardsEver(changed func(from, to int32) bool) bool {
	for i, s := range t.specs[1:] {
		if len(s.Spec.Shardings) > 0 && changed(t.specs[i].Spec.Shardings[0].Shards, s.Spec.Shardings[0].Shards) {
			return true
		}
	}
	return false
}

// recounted reports whether a sharding's count has changed under that name. Until then its shards are founders.
func (t *truth) recounted(sharding string) bool {
	for i, s := range t.specs[1:] {
		if from, to := t.specs[i].component(sharding), s.component(sharding); !from.gone && !to.gone && from.shards != to.shards {
			return true
		}
	}
	return false
}

// shardMayGo reports whether a workload is a shard that holds no data or cannot be drained, of a sharding that was once cut.
func (t *truth) shardMayGo(workload string) bool {
	s := t.shards[workload]
	return (s == nil || !s.holdsData || t.undrained()) && strings.HasPrefix(workload, clusterName+"-s") &&
		t.shardsEver(func(from, to int32) bool { return to < from })
}

// undrained reports whether a shard may have had to go with its data on it.
func (t *truth) undrained() bool {
	return t.noDrain || t.shardsEver(func(_, to int32) bool { return to == 0 })
}

// holding counts the shards of a sharding that hold data.
func (t *truth) holding(sharding string) (n int) {
	for _, s := range t.shards {
		if s.holdsData && s.sharding == sharding {
			n++
		}
	}
	return n
}

// component is an entry of componentSpecs or of shardings.
type component struct {
	name string
	*appsv1.ClusterComponentSpec
	// shards is 0 for a component.
	shards  int
	sharded bool
	// gone marks one that has left the spec. It yields no pod.
	gone bool
}

func components(c *appsv1.Cluster) (all []component) {
	for i, s := range c.Spec.Shardings {
		all = append(all, component{name: s.Name, ClusterComponentSpec: &c.Spec.Shardings[i].Template, shards: int(s.Shards), sharded: true})
	}
	for i, s := range c.Spec.ComponentSpecs {
		all = append(all, component{name: s.Name, ClusterComponentSpec: &c.Spec.ComponentSpecs[i]})
	}
	return all
}

func (s spec) component(name string) component {
	for _, comp := range components(s.Cluster) {
		if comp.name == name {
			return comp
		}
	}
	return component{name: name, ClusterComponentSpec: &appsv1.ClusterComponentSpec{Stop: true}, gone: true}
}

func componentOf(o *record.Object) string {
	if sharding := o.Labels[apis.LabelSharding]; sharding != "" {
		return sharding
	}
	return o.Labels[apis.LabelComponent]
}

func workloadOf(o *record.Object) string {
	return apis.WorkloadName(clusterName, o.Labels[apis.LabelComponent])
}

func (comp component) instances(workload string) []apis.Instance {
	instances, _ := apis.Instances(workload, comp.Replicas, comp.Instances, comp.OfflineInstances)
	return instances
}

func (comp component) wants(workload, pod string) bool {
	return slices.ContainsFunc(comp.instances(workload), func(i apis.Instance) bool { return i.Name == pod })
}

// workloads returns a component, or every shard that there has been.
func (t *truth) workloads(comp component) []string {
	if comp.sharded {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(t.shards)), func(name string) bool { return t.shards[name].sharding != comp.name })
	}
	return []string{apis.WorkloadName(clusterName, comp.name)}
}

// everyPod returns what judge has against a pod of the component. A sharding passes if enough of its shards do.
func (t *truth) everyPod(comp component, judge func(workload string, i apis.Instance) string) string {
	text, good := "a shard is missing", 0
	for _, workload := range t.workloads(comp) {
		good++
		for _, i := range comp.instances(workload) {
			if against := judge(workload, i); against != "" {
				text, good = i.Name+" "+against, good-1
				break
			}
		}
	}
	if good >= max(1, comp.shards) || comp.Replicas == 0 {
		return ""
	}
	return text
}

// pods returns those of a component that exist.
func (t *truth) pods(component string) []*record.Object {
	return slices.DeleteFunc(t.world.List(record.KindPod), func(pod *record.Object) bool { return componentOf(pod) != component })
}
