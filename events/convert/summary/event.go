package summary

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/podkey"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// reasonRoleProbeFailed is recorded in place of the reason of a role probe that failed.
const reasonRoleProbeFailed = "roleProbeFailed"

// claimReasons are those of the Normal Events in which the volume controllers and the CSI sidecars say what a claim waits for.
var claimReasons = []string{
	"WaitForFirstConsumer", "WaitForPodScheduled", "FailedBinding", "ExternalProvisioning", "Provisioning", "ExternalExpanding",
}

// Recorded reports whether an Event is a Warning, a sidecar's report of a role, or says why a claim is pending.
func Recorded(event *corev1.Event) bool {
	return event.Type == corev1.EventTypeWarning || event.Reason == apis.ReasonRoleProbe || explainsClaim(event)
}

func explainsClaim(event *corev1.Event) bool {
	ofClaim := event.InvolvedObject.Kind == string(record.KindClaim)
	return ofClaim && event.Type != corev1.EventTypeWarning && slices.Contains(claimReasons, event.Reason)
}

// Event summarizes an Event that is Recorded.
func Event(r *redact.Redactor, event *corev1.Event, o *record.Object) error {
	about, scrub := event.InvolvedObject, redact.ScrubForms
	e := &record.Event{
		About: record.Ref{
			Kind:      record.KindOf(scrub(about.APIVersion), scrub(about.Kind)),
			Namespace: scrub(about.Namespace),
			Name:      scrub(about.Name),
		},
		AboutUID: scrub(string(about.UID)),
		Reason:   clip(scrub(event.Reason)),
		Normal:   explainsClaim(event),
	}
	e.First, e.Last = eventTimes(event)
	message := event.Message
	if event.Reason == apis.ReasonRoleProbe {
		e.Signer, e.Number = podkey.Verify(event)
		if e.Role, message = readProbe(r, event.Message); e.Role == nil {
			e.Reason = reasonRoleProbeFailed
		}
	}
	e.Message = clip(r.Scrub(message))
	// An Event belongs to the Cluster of its subject, whatever labels it has.
	o.Event, o.Cluster = e, ""
	return nil
}

// readProbe returns the role that a sidecar reported, or why there is none.
func readProbe(r *redact.Redactor, message string) (role *string, failure string) {
	var report *struct {
		Code    int    `json:"code"`
		Output  []byte `json:"output"`
		Message string `json:"message"`
	}
	if err := json.Unmarshal([]byte(message), &report); err != nil || report == nil {
		return nil, "the sidecar's report is unreadable: " + message
	}
	if report.Code != 0 {
		return nil, report.Message
	}
	// A probe can print anything. A plain word stays even if it is somebody's password, or that would take a role away.
	output := strings.TrimSpace(string(report.Output))
	// For KubeBlocks 1.1, a number may follow the role, by which it orders the reports.
	if words := strings.Fields(output); len(words) == 2 && strings.Trim(words[1], "0123456789") == "" {
		output = words[0]
	}
	if strings.ContainsFunc(output, func(r rune) bool { return !unicode.IsLetter(r) && r != '-' }) {
		output = r.Scrub(output)
	}
	return new(clip(strings.ToLower(output))), ""
}

// eventTimes prefers eventTime, which has microseconds.
func eventTimes(event *corev1.Event) (first, last time.Time) {
	first = cmp.Or(event.EventTime.UTC(), event.FirstTimestamp.UTC(), event.LastTimestamp.UTC(), event.CreationTimestamp.UTC())
	times := []time.Time{first, event.LastTimestamp.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return first, slices.MaxFunc(times, time.Time.Compare).UTC()
}
