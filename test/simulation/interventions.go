package simulation

import (
	"slices"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// interventions are what people and other controllers do while ops run.
var interventions = []*move{
	intervention("cancel", 12, func(r *run, d dice) string {
		o := pick(d, r.unfinished(opsv1.TypeVerticalScaling, opsv1.TypeHorizontalScaling)...)
		if o == nil {
			return ""
		}
		o.cancelled = true
		r.must(r.world.Patch(user, o.ref(), encode(fields{"spec": fields{"cancel": true}})))
		return o.name
	}),
	intervention("delete-op", 2, func(r *run, d dice) string {
		o := pick(d, r.unfinished()...)
		if o == nil {
			return ""
		}
		r.must(r.world.Delete(user, o.ref()))
		return o.name
	}),
	intervention("delete-cluster", 1, func(r *run, _ dice) string {
		r.must(r.world.Delete(user, clusterRef))
		return clusterName
	}),
	intervention("revert", 2, func(r *run, _ dice) string {
		if len(r.specs) < 2 {
			return ""
		}
		r.rewrite(r.specs[len(r.specs)-2].Spec)
		return "the last edit"
	}),
}

func intervention(name string, weight int, play func(*run, dice) string) *move {
	return &move{name, weight, func(r *run, d dice) string {
		text := play(r, d)
		if text != "" {
			r.counts["intervention/"+name]++
		}
		return text
	}}
}

// unfinished returns the ops of these types, or of any, that exist and have not ended.
func (r *run) unfinished(kinds ...opsv1.OpsType) []*op {
	return slices.DeleteFunc(slices.Clone(r.ops), func(o *op) bool {
		return o.shown.Final() || r.request(o) == nil || len(kinds) > 0 && !slices.Contains(kinds, o.kind)
	})
}

// unblock does one thing for which the engine rightly waits on a person, and reports whether there was one.
func (r *run) unblock() bool {
	c := r.cluster()
	if c == nil {
		return false
	}
	if r.shape.OnDelete && components(c)[0].InstanceUpdateStrategy != nil {
		path := "/spec/componentSpecs/0/instanceUpdateStrategy"
		if r.shape.Shards > 0 {
			path = "/spec/shardings/0/template/instanceUpdateStrategy"
		}
		r.tell("a person lifts OnDelete")
		r.must(r.world.Patch(user, clusterRef, encode([]fields{{"op": "remove", "path": path}})))
		return true
	}
	if r.observing() {
		return r.deleteEndedPod()
	}
	for _, o := range r.unfinished() {
		if r.reverted && o.waitsFor(record.ReasonSpecReverted, record.ReasonSpecMismatch) {
			r.giveUp(o)
			return true
		}
	}
	if r.release() || r.mendCounts() {
		return true
	}
	if r.standalone() {
		return r.giveUpData()
	}
	return r.deleteEndedPod() || r.startForExpansion() || r.giveUpOnKubeBlocks()
}

// waitsFor reports whether an op's first wait has one of these reasons.
func (o *op) waitsFor(reasons ...record.Reason) bool {
	return len(o.claimed.Waits) > 0 && slices.Contains(reasons, o.claimed.Waits[0].Reason)
}

func (r *run) giveUp(o *op) {
	r.tell("a person gives up %s", o.name)
	r.must(r.world.Delete(user, o.ref()))
	if r.request(o) != nil {
		r.must(r.world.Patch(user, o.ref(), encode(fields{"metadata": fields{"finalizers": nil}})))
	}
}
