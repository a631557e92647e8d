package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/test/model"
)

// hazards are the faults under which a roll could cost the quorum.
var hazards = []*move{
	{string(model.OutOfMemory), 2, lowerMemory},
	{"starved-node", 1, func(r *run, d dice) string { return r.unready(d, model.NeverReady, "starved-node") }},
	{string(model.NodeLost), 1, func(r *run, d dice) string { return r.unready(d, model.NodeLost, "") }},
}

// hazardCues draws from dice of its own, for one script in five.
func hazardCues(seed uint64, starts []time.Duration) []cue {
	d := newDice(seed, 7)
	return d.cues(hazards, pick(d, 0, 0, 0, 0, 1), starts)
}

// lowerMemory edits the Cluster so that each new member is Ready, and then killed.
func lowerMemory(r *run, d dice) string {
	c := r.cluster().DeepCopy()
	resources := &components(c)[0].Resources
	if resources.Requests == nil || resources.Limits == nil {
		return ""
	}
	little := *resource.NewQuantity(model.NeededMemory/2, resource.BinarySI)
	resources.Requests[corev1.ResourceMemory], resources.Limits[corev1.ResourceMemory] = little, little
	r.rewrite(c.Spec)
	return r.lasting(d, model.Fault{Kind: model.OutOfMemory}, func() {})
}

// unready strikes two pods at once, which go on running.
func (r *run) unready(d dice, kind model.FaultKind, countAs string) (text string) {
	pods := r.world.List(record.KindPod)
	if len(pods) < 2 {
		return ""
	}
	d.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	for _, pod := range pods[:2] {
		text += r.lasting(d, model.Fault{Kind: kind, Name: pod.Name, OnlyUID: pod.UID}, func() {}) + "; "
	}
	if countAs != "" {
		r.bite(countAs)
	}
	return text
}

// checkBadChange judges the update of a serving member: a change that kills members may cost no more than the update strategy allows.
func (r *run) checkBadChange(pod *record.Object) {
	// The time that a member is given cannot cover news that is late.
	late := r.decided.Sub(r.horizon) > 2*core.ProbeDelay
	if late || model.LacksMemory(pod) {
		return
	}
	text := objection(r.recent(), func(s spec) string {
		comp, killed := s.component(componentOf(pod)), 0
		instances := comp.instances(workloadOf(pod))
		for _, i := range instances {
			if m := r.members[i.Name]; m != nil && m.present && r.doomed(m) {
				killed++
			}
		}
		if !givesTooLittle(comp.ClusterComponentSpec) || killed < r.budget(comp, len(instances)) {
			return ""
		}
		return "a bad change costs one more member"
	})
	if text != "" {
		r.fail(checkSafety, "%s is taken down, and %s", pod.Name, text)
	}
}

// doomed reports whether a member is being killed for its memory, or is about to be.
func (r *run) doomed(m *member) bool {
	return !m.pod.Terminating() && model.LacksMemory(m.pod) && r.world.Fault(model.OutOfMemory, m.pod) != nil
}

func givesTooLittle(s *appsv1.ClusterComponentSpec) bool {
	limit := s.Resources.Limits.Memory().Value()
	return limit > 0 && limit < model.NeededMemory
}

// checkQuorum judges the update of a member that does not serve: if it runs, it may not go while too many others only seem to be down.
func (r *run) checkQuorum(pod *record.Object) {
	runsUnready := func(name string) bool {
		m := r.members[name]
		known := m != nil && m.present && r.known(m.running) && r.down(name)
		return known && !m.pod.Pod.Ready && !m.pod.Terminating() && layout.Role(m.pod) != ""
	}
	if !runsUnready(pod.Name) {
		return
	}
	joined := r.world.Members(clusterKey, pod.Labels[apis.LabelComponent])
	text := objection(r.recent(), func(s spec) string {
		comp := s.component(componentOf(pod))
		instances, others := comp.instances(workloadOf(pod)), 0
		for _, i := range instances {
			if i.Name != pod.Name && slices.Contains(joined, i.Name) && runsUnready(i.Name) {
				others++
			}
		}
		voters := max(len(instances), len(joined))
		if majority := 2*(voters-1-others) > voters; majority || others < r.budget(comp, len(instances)) {
			return ""
		}
		return "the quorum is in doubt"
	})
	if text != "" {
		r.fail(checkSafety, "%s still runs and is taken down, and %s", pod.Name, text)
	}
}
