package ops

// What a rebuild in place may count on of the other members. With force it runs beside other ops, and beside their rolls.

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

// noteNewestClaim holds when the newest claim of an instance set was made, as of the op's start. Only the API server's clock is in it.
var noteNewestClaim = timeNote("newestClaim")

func (m *rebuilt) noteNewestClaim() {
	var newest time.Time
	for _, claim := range m.its.Claims {
		if claim.Created.After(newest) {
			newest = claim.Created
		}
	}
	noteNewestClaim.of(m.its.Name).set(m.o, newest)
}

// holders returns the pods that show that the data does not depend on this member: one that the request does not name, and the leader.
func (m *rebuilt) holders() (holders []*record.Object, err error) {
	o, its := m.o, m.its
	others := slices.DeleteFunc(slices.Clone(its.Pods), func(pod *record.Object) bool {
		member := its.Wants(pod.Name) && o.mode.memberState(its, pod.Name) == record.StandingMember
		return pod.Name == m.Name || !member || !m.servesOn(pod)
	})
	unnamed := func(pod *record.Object) bool { return !slices.Contains(broken(m.request), pod.Name) }
	keeper := find(others, func(pod *record.Object) bool { return unnamed(pod) && m.keepsItsData(pod) })
	leader := find(others, its.Leads)
	switch {
	case !slices.ContainsFunc(others, unnamed):
		return nil, fmt.Errorf("no other member of %s serves, to copy the data from", its.Name)
	case keeper == nil:
		return nil, fmt.Errorf("the other members of %s that serve have claims that are deleted, or newer than the op", its.Name)
	case m.leads():
		return nil, errors.New("it leads, and may hold writes that no other member has; switch over first")
	case len(its.Roles) <= 1:
		return []*record.Object{keeper}, nil
	case leader == nil:
		return nil, fmt.Errorf("no other member of %s leads, so it may hold writes that they lack", its.Name)
	}
	return slices.Compact([]*record.Object{keeper, leader}), nil
}

// servesOn reports whether a pod, which may be nil, serves and is not deleted in this very decision.
func (m *rebuilt) servesOn(pod *record.Object) bool {
	return m.its.Stable(m.o.d, pod) && !m.o.p.deletes(pod)
}

// keepsItsData reports whether a pod is on claims that were there when the op began, and that stay. A newer one may be Ready and empty.
func (m *rebuilt) keepsItsData(pod *record.Object) bool {
	newest, claims := noteNewestClaim.of(m.its.Name), m.its.ClaimsOf(pod.Name)
	if len(claims) == 0 {
		return !newest.isSet(m.o) // A client's view may have none.
	}
	return !slices.ContainsFunc(claims, func(claim *record.Object) bool {
		newer := newest.isSet(m.o) && claim.Created.Truncate(time.Second).After(newest.get(m.o))
		return newer || claim.Terminating() || m.o.p.deletes(claim)
	})
}

// deletes reports whether this decision deletes an object. The view still shows that as it was.
func (p *Planner) deletes(object *record.Object) bool {
	return slices.ContainsFunc(p.d.Steps, func(s record.Step) bool { return s.Verb == record.VerbDelete && s.Target == object.Ref })
}

// TakesMember reports whether this decision stops a member for a rebuild. A roll beside it would count on that member.
func (p *Planner) TakesMember() bool {
	return slices.ContainsFunc(p.d.Steps, func(s record.Step) bool {
		o := p.op(s.Op)
		return s.Verb == record.VerbDelete && s.Target.Kind == record.KindPod && o != nil && inPlace(o.spec)
	})
}

// mayBeLeader is true of any member where no role marks a leader, or no other member has that role.
func (m *rebuilt) mayBeLeader() bool {
	leadsInstead := func(pod *record.Object) bool { return pod.Name != m.Name && m.its.Leads(pod) }
	return m.pod() != nil && m.its.Leads(m.pod()) || !slices.ContainsFunc(m.its.Pods, leadsInstead)
}

// switchovers returns a wait for each one under way. A pod's role trails the database's, so the member may lead already.
func (m *rebuilt) switchovers() (waits []record.Wait) {
	o, v := m.o, m.o.d.View
	for _, other := range o.p.ops {
		if other.typed != nil && other.typed.movesRoles != nil && !other.pending() && !other.finished() {
			waits = append(waits, wait.OpAhead.On(other.object, time.Time{}, nil))
		}
	}
	asked := []string{o.l.Memory()[m.its.Name].HandingOver, v.Memory.Held[m.its.Name].HandingOver}
	for _, r := range v.Results {
		if action := r.Step.Action; action != nil && action.Name == layout.ActionSwitchover {
			asked = append(asked, action.Subject)
		}
	}
	if leader := find(m.its.Pods, func(pod *record.Object) bool { return slices.Contains(asked, pod.Name) }); leader != nil {
		waits = append(waits, wait.MayLead.On(leader, time.Time{}, wait.Facts{"pod": m.Name}))
	}
	return waits
}
