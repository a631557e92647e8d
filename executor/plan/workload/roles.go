package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// report is the role that a pod should carry, and when it said so, in microseconds.
type report struct {
	pod  *record.Object
	role string
	at   int64
}

// labelRoles writes the role that each pod last reported, and reports whether it is changing any.
func (c *component) labelRoles() (changing bool) {
	var reports []report
	var leader report
	for _, pod := range c.Pods {
		if pod.Terminating() {
			continue
		}
		r := c.latestReport(pod)
		if len(c.Roles) > 1 && r.role == c.Roles[0] && r.at > leader.at {
			leader = r
		}
		reports = append(reports, r)
	}
	for _, r := range reports {
		why := "it reported its role: " + cmp.Or(r.role, "none")
		// Of two that claim to lead, the later is believed. Only the other's claim is void: its
		// report that it follows may be older than the leader's, and still on its way.
		void := c.Group.Actions().Switchover != nil && r.role == leader.role && r.at < leader.at
		if void {
			r.role, why = "", "its report of the role "+leader.role+" is ignored: "+leader.pod.Name+" has reported that since"
		}
		if !void && r.role == layout.Role(r.pod) {
			continue
		}
		var label any
		if r.role != "" {
			label = r.role
		} else {
			c.losingRole = true
		}
		c.try(draft.Patch(record.VerbPatch, r.pod, draft.Fields{"metadata": draft.Fields{
			"labels":      draft.Fields{apis.LabelRole: label},
			"annotations": draft.Fields{apis.AnnotationRoleVersion: strconv.FormatInt(r.at, 10)},
		}}, why))
		changing = true
	}
	return changing
}

// latestReport prefers an Event to the label only if the Event is the newer.
func (c *component) latestReport(pod *record.Object) report {
	r := report{pod: pod, role: layout.Role(pod)}
	r.at, _ = strconv.ParseInt(pod.Annotations[apis.AnnotationRoleVersion], 10, 64)
	for _, e := range c.d.View.Events(pod) {
		if e.Event.Role == nil || e.Event.Last.UnixMicro() <= r.at {
			continue
		}
		r.role, r.at = "", e.Event.Last.UnixMicro()
		if i := slices.IndexFunc(c.Roles, func(role string) bool { return strings.EqualFold(role, *e.Event.Role) }); i >= 0 {
			r.role = c.Roles[i]
		}
	}
	return r
}
