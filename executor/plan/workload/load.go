package workload

// A new member of a definition with dataDump and dataLoad is filled from another before its database starts.
//
// Its claims are marked as empty when they are made, and only such claims are ever loaded. Its pod gets an
// init container, which fetches the dump from the pod that an annotation names, and reports when it is done.
// The mark then comes off the claims, and only after that off the pod, which lets the database start.
// All of this stands on the objects, so it needs no memory, and outlives the log.

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// copiesData is false of a definition with only one of the two actions, as under KubeBlocks.
func (its *instanceSet) copiesData() bool {
	actions := its.Component.Actions()
	return actions.DataDump != nil && actions.DataLoad != nil
}

func markedEmpty(o *record.Object) bool { return o.Annotations[apis.AnnotationData] == apis.DataNeeded }

func mayHoldData(o *record.Object) bool { return !markedEmpty(o) }

// needsData reports whether a pod or a claim that is made now for a member is to be loaded.
func (its *instanceSet) needsData(name string) bool {
	if !its.copiesData() {
		return false
	}
	if claims := its.ClaimsOf(name); len(claims) > 0 {
		return !slices.ContainsFunc(claims, mayHoldData)
	}
	if pod := its.Pod(name); pod != nil {
		return markedEmpty(pod) && !started(pod)
	}
	// A claim that is merely missing is not enough: someone may be moving the member's volume to a new one.
	state := its.memory.Members[name]
	rebuilt := slices.ContainsFunc(its.demand.Emptied, func(e record.Emptied) bool { return e.Member == name })
	return state == record.StandingNew || state == record.StandingJoining || rebuilt
}

// markIfEmpty adds to the annotations of a member's new pod or claim.
func (its *instanceSet) markIfEmpty(name string, annotations map[string]string) {
	if delete(annotations, apis.AnnotationData); its.needsData(name) {
		annotations[apis.AnnotationData] = apis.DataNeeded
	}
}

// loadData pairs each pod that waits for data with a source, and notes the loads that have ended.
func (its *instanceSet) loadData() {
	if !its.copiesData() && !slices.ContainsFunc(its.Claims, markedEmpty) {
		return
	}
	readers := map[string][]string{}
	for _, pod := range its.Pods {
		if pod.Terminating() || its.endLoad(pod) {
			continue
		}
		// A claim that the view lacks may turn out to exist, with data.
		unseen := slices.ContainsFunc(pod.Pod.Claims, func(name string) bool {
			return its.ownsClaim(pod.Name, name) && its.d.View.Get(record.KindClaim, name) == nil
		})
		var from string
		if source, key := its.dataSource(pod), its.publicKey(pod); source != nil && key != "" && !unseen {
			from = its.describeSource(source)
			readers[source.Name] = append(readers[source.Name], pod.Name+"/"+key)
		}
		its.annotate(pod, apis.AnnotationLoadFrom, from, "say where the new member gets its data")
	}
	for _, pod := range its.Pods {
		if !pod.Terminating() {
			its.annotate(pod, apis.AnnotationDumpTo, strings.Join(readers[pod.Name], " "), "say which new members may fetch a dump")
		}
	}
}

func (its *instanceSet) ownsClaim(pod, claim string) bool {
	return slices.ContainsFunc(its.volumesOf(pod), func(volume string) bool { return its.ClaimName(volume, pod) == claim })
}

// endLoad takes the marks off a member that has data, and reports whether it has.
func (its *instanceSet) endLoad(pod *record.Object) bool {
	claims := its.ClaimsOf(pod.Name)
	report := layout.Report(its.d.View, pod, apis.ActionDataLoad)
	reported := report != nil && report.Event.Output == apis.DataLoaded
	// A pod without the mark starts its database on whatever is there, so its claims no longer count as empty.
	if markedEmpty(pod) && !reported && !started(pod) && !slices.ContainsFunc(claims, mayHoldData) {
		return false
	}
	const why = "the member has its data"
	for _, claim := range claims {
		if markedEmpty(claim) {
			its.try(draft.Annotate(claim, draft.Fields{apis.AnnotationData: apis.DataLoaded}, why))
		}
	}
	if markedEmpty(pod) && !slices.ContainsFunc(claims, markedEmpty) {
		its.try(draft.Annotate(pod, draft.Fields{apis.AnnotationData: apis.DataLoaded, apis.AnnotationLoadFrom: nil}, why))
	}
	return true
}

// annotate sets an annotation, or removes it for an empty value.
func (its *instanceSet) annotate(pod *record.Object, key, value, why string) {
	switch {
	case pod.Annotations[key] == value:
	case value == "":
		its.try(draft.Annotate(pod, draft.Fields{key: nil}, why))
	default:
		its.try(draft.Annotate(pod, draft.Fields{key: value}, why))
	}
}

// dataSource returns a member that serves and that dataDump selects, or nil. A reader keeps the one that it has.
func (its *instanceSet) dataSource(reader *record.Object) (source *record.Object) {
	if !its.copiesData() {
		return nil
	}
	selector, key := layout.Selector(its.Component.Actions().DataDump)
	for _, pod := range its.Pods {
		otherRole := selector == appsv1.TargetRole && layout.Role(pod) != key
		otherOrdinal := selector == appsv1.TargetOrdinal && !strings.HasSuffix(pod.Name, "-"+key)
		reachable := pod.Pod.IP != "" && its.publicKey(pod) != ""
		if otherRole || otherOrdinal || !reachable || !its.Serves(pod) || !its.holdsData(pod.Name) {
			continue
		}
		if reader.Annotations[apis.AnnotationLoadFrom] == its.describeSource(pod) {
			return pod
		}
		if source == nil || its.Leads(pod) {
			source = pod
		}
	}
	return source
}

// holdsData also counts a member that the spec no longer yields: a newcomer may be its replacement.
func (its *instanceSet) holdsData(name string) bool {
	return its.isMember(name) && !slices.ContainsFunc(its.ClaimsOf(name), markedEmpty)
}

func (its *instanceSet) describeSource(pod *record.Object) string {
	ip, _ := netip.ParseAddr(pod.Pod.IP) // The API server has checked it.
	address := netip.AddrPortFrom(ip, uint16(cmp.Or(pod.Pod.AgentPort, apis.AgentPort))).String()
	return apis.DataSource{Pod: pod.Name, Address: address, Key: its.publicKey(pod)}.String()
}

// publicKey returns that of a pod's sidecar, or "".
func (its *instanceSet) publicKey(pod *record.Object) string {
	if secret := its.d.View.Get(record.KindSecret, apis.AgentKeyName(pod.Name)); secret != nil && pod.Pod.AgentKeyed {
		return secret.PublicKey
	}
	return ""
}
