package ops

import (
	"cmp"
	"errors"

	"github.com/opslog/opslog/events/record"
)

// Outlook is what can be said of an op from the view alone, before any op has moved.
type Outlook struct {
	// Behind lists the ops that it waits for in the queue.
	Behind []string
	// Declined says why this engine cannot run it at all, and Unhonoured why it cannot keep to a control.
	Declined, Unhonoured error
	// Refusal says why it would fail whatever those ahead of it do.
	Refusal error
	// Creates is set for an op whose one step is to create that object, and Blockers is what that step would wait for.
	Creates  *record.Ref
	Blockers []record.Wait
}

// Outlook judges one of the view's ops. It takes no step.
func (p *Planner) Outlook(uid string) (outlook Outlook) {
	o := p.op(uid)
	switch {
	case o.opType == nil:
		return Outlook{Declined: o.declined()}
	case !o.pending():
		return outlook
	case o.l == nil && !o.awaitsItsCluster():
		return Outlook{Refusal: errors.New("its Cluster does not exist, or cannot be read")}
	}
	outlook.Behind = names(o.ahead(), func(other *op) string { return other.state.Name })
	outlook.Refusal, outlook.Unhonoured = o.checkRequest(), o.checkControls()
	if outlook.Refusal == nil && len(outlook.Behind) == 0 && o.spec.PreConditionDeadlineSeconds <= 0 && !o.phaseAllowed() {
		outlook.Refusal = cmp.Or(o.validate(), o.wrongPhase())
	}
	if delegation := o.opType.delegation; delegation != nil && outlook.Refusal == nil {
		o.state.Started = o.d.Now
		_, ref, err := delegation.build(o)
		outlook.Creates, outlook.Refusal, outlook.Blockers = &ref, err, o.blockers()
	}
	return outlook
}
