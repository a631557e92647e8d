package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// report is the role that a pod should carry.
//
// No node's clock orders reports. Those of one pod are ordered by their signed
// numbers, and those of two pods by when the API server stored them. The pod's
// annotations hold both for the last report taken, so that a copy of an old
// report is no news even if the log is lost.
type report struct {
	pod  *record.Object
	role string
	// version is that of the Event that first brought the report.
	version uint64
	// event is nil if the report has been taken, and role is then the pod's label.
	event *record.Object
}

// labelRoles writes the role that each pod last reported, and reports whether it is changing any.
func (its *instanceSet) labelRoles() (changing bool) {
	var reports []report
	for _, pod := range its.Pods {
		if !pod.Terminating() {
			reports = append(reports, its.latestReport(pod))
		}
	}
	holders := map[string]*report{}
	for _, role := range its.exclusiveRoles() {
		holders[role] = believedHolder(role, reports)
	}
	for _, r := range reports {
		leader := holders[r.role]
		why := "it reported its role: " + cmp.Or(r.role, "none")
		notes, needsReceipt := r.receipt(), r.event != nil && r.pod.Pod.AgentKeyed
		switch conflicts := leader != nil && r.pod != leader.pod; {
		case conflicts && r.version < leader.version:
			// Only its claim is void: its report that it follows may be older than the leader's, and still on its way.
			r.role, why = "", "its report of the role "+leader.role+" is ignored: "+leader.pod.Name+" has reported that since"
		case conflicts && layout.Role(r.pod) == "":
			// The report is not taken, so it counts once the leader's no longer stands. Its date says that it was seen.
			date := notes[apis.AnnotationRoleVersion]
			if date == r.pod.Annotations[apis.AnnotationRoleVersion] {
				continue
			}
			notes = draft.Fields{apis.AnnotationRoleVersion: date}
			r.role, why = "", "its report of the role "+leader.role+" is ignored: "
			why += "it has not been seen to follow, and " + leader.pod.Name + " still leads"
		case r.role == layout.Role(r.pod) && !needsReceipt:
			continue
		}
		var label any
		if r.role != "" {
			label = r.role
		} else {
			its.losingRole = true
		}
		its.try(draft.Patch(record.VerbPatch, r.pod, draft.Fields{"metadata": draft.Fields{
			"labels": draft.Fields{apis.LabelRole: label}, "annotations": notes,
		}}, why))
		changing = true
	}
	return changing
}

// exclusiveRoles returns those that only one pod may have: the ones declared so,
// and the highest where leadership can be handed over, and so is known to be one pod's.
func (its *instanceSet) exclusiveRoles() (roles []string) {
	for _, role := range its.Component.Def.Spec.Roles {
		handedOver := len(its.Roles) > 1 && role.Name == its.Roles[0] && its.Component.Actions().Switchover != nil
		if role.IsExclusive || handedOver {
			roles = append(roles, role.Name)
		}
	}
	return roles
}

// believedHolder returns the latest claim to an exclusive role, or nil.
func believedHolder(role string, reports []report) (leader *report) {
	claims := slices.DeleteFunc(slices.Clone(reports), func(r report) bool { return r.role != role })
	led := slices.ContainsFunc(claims, func(r report) bool { return r.pod.Pod.Ready && layout.Role(r.pod) == role })
	for _, r := range claims {
		// A pod that has never been seen to follow may have founded a second database.
		unconfirmed := led && layout.Role(r.pod) == ""
		if newest := leader == nil || r.version > leader.version; newest && !unconfirmed {
			leader = &r
		}
	}
	return leader
}

// latestReport prefers an Event to the label only if it is the pod's own, and newer than the last report taken.
func (its *instanceSet) latestReport(pod *record.Object) report {
	r := report{pod: pod, role: layout.Role(pod)}
	number, _ := strconv.ParseUint(pod.Annotations[apis.AnnotationReportNumber], 10, 64)
	r.version, _ = strconv.ParseUint(pod.Annotations[apis.AnnotationReportVersion], 10, 64)
	for _, e := range its.d.View.Events(pod) {
		switch {
		case e.Event.Role == nil || !layout.Authentic(its.d.View, pod, e.Event):
		case pod.Pod.AgentKeyed && e.Event.Number <= number:
		case !pod.Pod.AgentKeyed && e.Version() <= r.version:
		case r.version == 0 && !pod.Pod.AgentKeyed && pod.Annotations[apis.AnnotationRoleVersion] == micros(e.Event.Last):
			// An earlier release took it, and noted only its date.
			r.version = e.Version()
		default:
			r.role, r.version, r.event = "", e.Version(), e
			if i := slices.IndexFunc(its.Roles, func(role string) bool { return strings.EqualFold(role, *e.Event.Role) }); i >= 0 {
				r.role = its.Roles[i]
			}
		}
	}
	return r
}

// receipt returns the annotations that say that the report was taken.
func (r report) receipt() draft.Fields {
	notes := draft.Fields{apis.AnnotationReportVersion: strconv.FormatUint(r.version, 10)}
	if r.event != nil {
		notes[apis.AnnotationRoleVersion] = micros(r.event.Seen)
	}
	if r.event != nil && r.pod.Pod.AgentKeyed {
		notes[apis.AnnotationReportNumber] = strconv.FormatUint(r.event.Event.Number, 10)
	}
	return notes
}

func micros(t time.Time) string { return strconv.FormatInt(t.UnixMicro(), 10) }
