package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// schedulerPatience is how long a scheduler may say nothing of a pod. One that runs takes less than a second.
const schedulerPatience = time.Minute

// unscheduled returns the waits of a pod that has no node.
func unscheduled(v *view.View, its *layout.InstanceSet, pod *record.Object) []record.Wait {
	notice, placement := pod.Pod.Unschedulable, ptr.Deref(pod.Pod.Placement, record.Placement{})
	said := ptr.Deref(notice, record.Notice{})
	since, claims := latest(pod.Created, said.Since), claimsOf(v, its, pod)
	if len(placement.Gates) > 0 || said.Reason == corev1.PodReasonSchedulingGated {
		return []record.Wait{wait.Gated.On(pod, since, wait.Facts{"gates": strings.Join(placement.Gates, ", ")})}
	}
	if notice == nil || strings.Contains(said.Message, "unbound") || strings.Contains(said.Message, "VolumeBinding") {
		for _, claim := range claims {
			if claim.Claim.Phase != corev1.ClaimBound && !waitsForItsPod(v, claim) {
				return Claim(v, claim)
			}
		}
	}
	if notice == nil {
		return []record.Wait{notScheduled(pod, claims, placement.Scheduler)}
	}
	// What follows is about the pods that could have been preempted, and changes with them.
	message, _, _ := strings.Cut(cmp.Or(said.Message, said.Reason), " preemption: ")
	message = strings.TrimSuffix(message, " no new claims to deallocate,")
	met := obstaclesIn(message)
	own := wait.Unschedulable.On(pod, since, remedies(pod, message, met))
	claim := pinningClaim(v, claims)
	waits := closedNodes(v, pod, met, volumeOf(v, claim), since)
	if met["pinned"] && claim != nil {
		waits = append(waits, volumePinned(v, pod, claim, met, since))
	}
	return slices.Concat(waits, unusableClaims(v, its, pod, message, since), []record.Wait{own})
}

func notScheduled(pod *record.Object, claims []*record.Object, scheduler string) record.Wait {
	since := pod.Created
	for _, claim := range claims {
		// A scheduler says nothing while it waits for a new claim's volume.
		if isNew := claim.Created.After(pod.Created.Add(-schedulerPatience)); isNew && claim.Claim.Phase == corev1.ClaimBound {
			since = latest(since, claim.Seen)
		}
	}
	facts := wait.Facts{"scheduler": scheduler, wait.FactRoot: "Scheduler/" + cmp.Or(scheduler, corev1.DefaultSchedulerName)}
	return WithTimeout(wait.NotScheduled.On(pod, since, facts), schedulerPatience)
}

// claimsOf returns those of the view that a pod mounts. An older record does not list them.
func claimsOf(v *view.View, its *layout.InstanceSet, pod *record.Object) (claims []*record.Object) {
	if len(pod.Pod.Claims) == 0 {
		return its.ClaimsOf(pod.Name)
	}
	for _, name := range pod.Pod.Claims {
		if claim := v.Get(record.KindClaim, name); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// obstacles holds what the scheduler has found in a pod's way. For each Node it gives only the first.
type obstacles map[string]bool

// obstaclePhrases are the scheduler's, in all of its versions.
var obstaclePhrases = map[string]*regexp.Regexp{
	"cordon":       regexp.MustCompile(`were unschedulable`),
	"tainted":      regexp.MustCompile(`had (untolerated )?taint`),
	"labels":       regexp.MustCompile(`didn't match (Pod's node affinity|node selector)`),
	"short":        insufficient,
	"full":         regexp.MustCompile(`Too many pods|exceed max volume count|didn't have free ports`),
	"pinned":       regexp.MustCompile(`[vV]olume('s)? node affinity|no available volume zone|\[VolumeBinding\]`),
	"spread":       regexp.MustCompile(`topology spread constraints`),
	"affinity":     regexp.MustCompile(`didn't match pod affinity rules`),
	"antiAffinity": regexp.MustCompile(`anti-affinity`),
}

var (
	insufficient = regexp.MustCompile(`Insufficient ([\w./-]*\w)`)
	// Later schedulers do not name the taint.
	namedTaint = regexp.MustCompile(`taint \{([^:}]+)`)
)

func obstaclesIn(message string) obstacles {
	met := obstacles{}
	for name, phrase := range obstaclePhrases {
		if phrase.MatchString(message) {
			met[name] = true
		}
	}
	return met
}

// remedies returns a fact for each obstacle that is worth removing.
func remedies(pod *record.Object, message string, met obstacles) wait.Facts {
	facts, placement := wait.Facts{"notice": message}, ptr.Deref(pod.Pod.Placement, record.Placement{})
	for _, name := range []string{"cordon", "full", "spread", "affinity", "antiAffinity"} {
		if met[name] {
			facts[name] = "true"
		}
	}
	if met["antiAffinity"] {
		facts["apart"] = strings.Join(placement.Apart, ", ")
	}
	if met["short"] {
		facts["short"], facts["requests"] = shortage(pod, message)
	}
	taints := namedTaint.FindAllStringSubmatch(message, -1)
	foreign := met["tainted"] && len(taints) == 0
	for _, taint := range taints {
		if strings.HasPrefix(taint[1], stateTaint) {
			facts["down"] = "true"
		} else if len(met) == 1 || !strings.HasPrefix(taint[1], controlPlaneTaint) {
			foreign = true
		}
	}
	// A Node that is only too small has passed the taints and the labels, so those are as someone meant them.
	if foreign && !met["short"] {
		facts["taint"] = "true"
	}
	if met["labels"] && !met["short"] {
		facts["labels"], facts["selector"] = "true", placement.Selector
	}
	return facts
}

// shortage names the resources that Nodes lack, and what the pod's main container requests of them.
func shortage(pod *record.Object, message string) (names, requests string) {
	var short []string
	asked := corev1.ResourceList{}
	for _, found := range insufficient.FindAllStringSubmatch(message, -1) {
		short = append(short, found[1])
		if amount, asks := layout.MainContainer(pod).Resources.Requests[corev1.ResourceName(found[1])]; asks {
			asked[corev1.ResourceName(found[1])] = amount
		}
	}
	slices.Sort(short)
	return strings.Join(short, " and "), layout.DescribeResources(asked)
}

// pinningClaim returns the bound claim that ties its pod most closely to a place, as far as the view shows, or nil.
func pinningClaim(v *view.View, claims []*record.Object) (pinning *record.Object) {
	for _, claim := range claims {
		switch volume := volumeOf(v, claim); {
		case claim.Claim.Phase != corev1.ClaimBound:
		case volume != nil && len(volume.Nodes) > 0:
			return claim
		case pinning == nil, volume != nil && len(volume.Zones) > 0:
			pinning = claim
		}
	}
	return pinning
}

// volumeOf returns the volume of a claim, if there is one and the view has it.
func volumeOf(v *view.View, claim *record.Object) *record.Volume {
	if claim == nil {
		return nil
	}
	if volume := v.Get(record.KindVolume, claim.Claim.Volume); volume != nil {
		return volume.Volume
	}
	return nil
}

func volumePinned(v *view.View, pod, claim *record.Object, met obstacles, since time.Time) record.Wait {
	facts := wait.Facts{"pod": pod.Name, "volume": claim.Claim.Volume}
	evidence := []uint64{claim.Seq, pod.Seq}
	if volume := v.Get(record.KindVolume, claim.Claim.Volume); volume != nil && volume.Volume != nil {
		if facts["nodes"] = strings.Join(volume.Volume.Nodes, " or "); facts["nodes"] == "" {
			facts["zones"] = strings.Join(volume.Volume.Zones, " or ")
		}
		evidence = append(evidence, volume.Seq)
	}
	if len(met) > 1 {
		facts["crowded"] = "true"
	}
	return wait.VolumePinned.OnName(claim.Ref, since, facts, evidence...)
}

var (
	claimUnusable = regexp.MustCompile(`persistentvolumeclaim "([^"]+)" (not found|is being deleted)`)
	noVolume      = regexp.MustCompile(`didn't find available persistent volumes|did not have enough free storage`)
)

// unusableClaims returns the waits on a pod's claims that the scheduler finds missing, going or without any volume.
func unusableClaims(v *view.View, its *layout.InstanceSet, pod *record.Object, message string, since time.Time) (waits []record.Wait) {
	if found := claimUnusable.FindStringSubmatch(message); found != nil {
		if claim := v.Get(record.KindClaim, found[1]); claim != nil {
			return Claim(v, claim)
		}
		return []record.Wait{missingClaim(v, its, pod, found[1], since)}
	}
	for _, claim := range claimsOf(v, its, pod) {
		if claim.Claim.Phase != corev1.ClaimBound && noVolume.MatchString(message) {
			facts := wait.Facts{"pod": pod.Name, "class": claim.Claim.StorageClass}
			waits = append(waits, wait.NoVolumeFits.OnName(claim.Ref, since, facts, claim.Seq, pod.Seq))
		}
	}
	return waits
}
