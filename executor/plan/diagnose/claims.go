package diagnose

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/store/view"
)

// Claim returns why a claim does not have the storage that it requests, or nothing if it has.
func Claim(v *view.View, claim *record.Object) []record.Wait {
	c := claim.Claim
	capacity, request := c.Capacity, c.Request // Cmp and String write to their receiver, and the claim is shared.
	switch {
	case claim.Terminating():
		return []record.Wait{Terminating(claim)}
	case c.Phase != corev1.ClaimBound:
		return unbound(v, claim)
	case capacity.Cmp(request) < 0:
		notice := cmp.Or(c.Resize, &record.Notice{})
		facts := wait.Facts{"capacity": capacity.String(), "request": request.String(), "notice": quote(notice)}
		return withWarning(wait.ClaimResize.On(claim, notice.Since, facts), lastWarning(v, claim, notice.Since))
	}
	return nil
}

var (
	// awaitsScheduler holds the reasons of the Events of a claim that gets its volume only once its pod has a node.
	awaitsScheduler = []string{"WaitForFirstConsumer", "WaitForPodScheduled"}
	awaitsVolume    = []string{"ExternalProvisioning", "FailedBinding"}
	missingClass    = regexp.MustCompile(`storageclass\S* "([^"]+)" not found`)
)

func unbound(v *view.View, claim *record.Object) []record.Wait {
	w := wait.ClaimUnbound.On(claim, claim.Created, nil)
	if claim.Claim.Phase == corev1.ClaimLost {
		w.Facts["lost"] = "true"
	}
	if e := lastWarning(v, claim, claim.Created); e != nil {
		if found := missingClass.FindStringSubmatch(e.Event.Message); found != nil {
			w.Facts[wait.FactRoot] = "StorageClass/" + found[1]
		}
		return withWarning(w, e)
	}
	for _, e := range slices.Backward(v.NormalEvents(claim)) {
		if slices.Contains(awaitsVolume, e.Event.Reason) {
			w.Facts["notice"], w.Evidence = e.Event.Message, append(w.Evidence, e.Seq)
			break
		}
	}
	return []record.Wait{w}
}

// waitsForItsPod reports whether a claim is known to be Pending because of its pod, and not the other way round.
func waitsForItsPod(v *view.View, claim *record.Object) bool {
	events := slices.Concat(v.Events(claim), v.NormalEvents(claim))
	other := func(e *record.Object) bool { return !slices.Contains(awaitsScheduler, e.Event.Reason) }
	return len(events) > 0 && !slices.ContainsFunc(events, other)
}
