// Package ops runs OpsRequests. It makes no pod: it edits the Cluster's
// spec, calls actions and watches, so it is the same in every mode.
// Each type of op has a file, listed in types.go. What differs between modes is behind mode.go.
// It is not a supported API.
package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
	"github.com/opslog/opslog/store/view"
)

// Planner plans one decision's work on the ops of one Cluster.
type Planner struct {
	d *draft.Draft
	// l is nil if the view has no readable Cluster.
	l    *layout.Layout
	mode mode
	// ops is in order of arrival.
	ops []*op
}

// New lines up the view's ops. Where KubeBlocks makes the pods, their planner may be nil.
func New(d *draft.Draft, l *layout.Layout, pods *workload.Planner) *Planner {
	return newPlanner(d, l, newMode(d, l, pods))
}

func newPlanner(d *draft.Draft, l *layout.Layout, m mode) *Planner {
	p := &Planner{d: d, l: l, mode: m}
	var ticket uint64
	for _, entry := range d.View.Ops {
		// The view also holds other Clusters' ops that these depend on.
		if entry.Object.Cluster != d.View.Key.Name && entry.Object.Cluster != "" {
			continue
		}
		o := p.load(entry)
		if ticket = max(ticket, o.state.Ticket); o.unarrived() {
			o.state.Ticket = 0
		}
		p.ops = append(p.ops, o)
	}
	slices.SortFunc(p.ops, byArrival)
	for _, o := range p.ops {
		if o.state.Ticket == 0 && !o.unarrived() {
			ticket++
			o.state.Ticket = ticket
		}
	}
	return p
}

func byArrival(a, b *op) int {
	if a.state.Ticket != 0 || b.state.Ticket != 0 {
		// Subtracting 1 puts those without a ticket last.
		return cmp.Compare(a.state.Ticket-1, b.state.Ticket-1)
	}
	// After a restart ops are listed by name, and creation times have whole seconds.
	version, _ := resourceversion.CompareResourceVersion(a.object.ResourceVersion, b.object.ResourceVersion)
	return cmp.Or(byKubeBlocksQueue(a, b), a.arrival().Compare(b.arrival()), version, cmp.Compare(a.object.Seq, b.object.Seq))
}

func (p *Planner) load(entry view.Op) *op {
	o := &op{p: p, d: p.d, l: p.l, mode: p.mode, object: entry.Object, before: entry.State, spec: &opsv1.OpsRequestSpec{}}
	if entry.State != nil {
		o.state = *entry.State
		o.state.Status, o.state.Notes = *entry.State.Status.DeepCopy(), maps.Clone(entry.State.Notes)
	}
	o.state.UID, o.state.Name = o.object.UID, o.object.Name
	request := record.As[opsv1.OpsRequest](o.object)
	if request == nil {
		return o
	}
	if o.spec, o.typed = &request.Spec, p.mode.opType(request.Spec.Type); o.declined() == nil {
		o.opType = o.typed
	}
	may := p.mode.traits()
	// Another controller's word counts for an op that we never ran, and for one that it has moved on.
	neverRan := !may.runsOps || o.before == nil || o.observed()
	if theirs := neverRan || overtaken(&o.state.Status, &request.Status, may); theirs && !o.finished() {
		o.adopt(&request.Status)
		o.state.Observed = !may.runsOps
	}
	return o
}

// Admit moves ops through the queue and makes their edits. It runs before the workload planner.
func (p *Planner) Admit() {
	for _, o := range p.ops {
		// An op that KubeBlocks finished is ours to delete at its TTL.
		if o.observed() && !o.finished() {
			o.follow()
		} else if p.mode.traits().runsOps {
			o.advance()
		}
	}
}

// Demand returns what the running ops ask of a component.
func (p *Planner) Demand(c *layout.Component) (demand workload.Demand) {
	demand.Gate, demand.Held = p.gate(c), p.heldDemand(c)
	demand.Removes = func(its *layout.InstanceSet, member string) bool {
		return slices.ContainsFunc(p.ops, func(o *op) bool {
			return o.inForce() && o.opType.removes != nil && o.opType.removes(o, its, member)
		})
	}
	for _, o := range p.ops {
		if !o.inForce() || !slices.Contains(o.componentNames(), c.Name) {
			continue
		}
		if demand.Op == "" || !o.opType.ownQueue {
			demand.Op = o.state.UID
		}
		demand.Nodes = append(demand.Nodes, o.placements()...)
		demand.Emptied = append(demand.Emptied, o.emptied()...)
		demand.Scaling = demand.Scaling || o.opType.movesMembers
	}
	return demand
}

// Track judges the running ops by what is seen.
func (p *Planner) Track() {
	for _, o := range p.ops {
		if o.inForce() {
			o.subPhase = tracked
			o.countHolds()
			o.track()
		}
	}
}

// Finish returns the states that this decision changed.
func (p *Planner) Finish() []record.OpState {
	var changed []record.OpState
	for _, o := range p.ops {
		if o.finished() && o.before != nil && o.before.Status.Phase.Final() {
			continue
		}
		if o.subPhase == trackable {
			o.wait(o.state.Waits...)
		}
		o.showControls()
		o.settleWaits()
		if o.before == nil || !draft.Same(o.before, &o.state) {
			changed = append(changed, o.state)
		}
	}
	return changed
}

// Edits returns what the Cluster's spec lacks of the edit that we would make for an op.
func (p *Planner) Edits(uid string) []draft.Change {
	if o := p.op(uid); o != nil && o.opType != nil && o.opType.edit != nil && p.l != nil {
		return o.opType.edit(o)
	}
	return nil
}

func (p *Planner) op(uid string) *op {
	return find(p.ops, func(o *op) bool { return o.state.UID == uid })
}

// Stall gives every unfinished op the wait w, ends those whose time is up, and returns the states that changed.
func (p *Planner) Stall(w record.Wait) []record.OpState {
	for _, o := range p.ops {
		if o.finished() {
			continue
		}
		o.state.Status.Phase = cmp.Or(o.phase(), opsv1.OpsPending)
		o.wait(w)
		limit := time.Duration(o.spec.TimeoutSeconds) * time.Second
		stalledSince := slices.MaxFunc([]time.Time{w.Since, o.arrival()}, time.Time.Compare)
		switch {
		case o.observed() || !p.mode.traits().runsOps:
		case o.abortAsked():
			o.abortAsAsked()
		case o.object.Gone || o.object.Terminating():
			o.abort("The OpsRequest was deleted.")
		// Its start may be the very decision that fails.
		case o.pending() && limit > 0 && o.d.Reached(stalledSince.Add(limit)):
			o.abort(fmt.Sprintf("The timeout of %d s (timeoutSeconds) passed before it could start.", o.spec.TimeoutSeconds))
		default:
			o.timedOut()
		}
	}
	return p.Finish()
}
