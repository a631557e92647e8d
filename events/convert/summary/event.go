package summary

import (
	"cmp"
	"encoding/json"
	"regexp"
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

// Recorded reports whether an Event is a Warning, a sidecar's report, or says why a claim is pending.
func Recorded(event *corev1.Event) bool {
	return event.Type == corev1.EventTypeWarning || isReport(event) || explainsClaim(event)
}

func isReport(event *corev1.Event) bool {
	return event.Reason == apis.ReasonRoleProbe || event.Reason == apis.ReasonAgentReport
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
	if isReport(event) {
		e.Signer, e.Number = podkey.Verify(event)
		message = readReport(r, event.Message, e)
	}
	e.Message = clip(r.Scrub(message))
	// An Event belongs to the Cluster of its subject, whatever labels it has.
	o.Event, o.Cluster = e, ""
	return nil
}

// readReport fills in what a sidecar reported, and returns its words.
// The message alone says what it reports on, since the signature does not cover the Event's reason.
func readReport(r *redact.Redactor, message string, e *record.Event) string {
	var report *struct {
		Probe   string `json:"probe"`
		Code    int    `json:"code"`
		Output  []byte `json:"output"`
		Message string `json:"message"`
	}
	switch err := json.Unmarshal([]byte(message), &report); {
	case err != nil || report == nil:
		e.Reason = reasonRoleProbeFailed
		return "the sidecar's report is unreadable: " + message
	case report.Probe == apis.ActionAvailableProbe || report.Probe == apis.ActionDataLoad:
		e.Reason, e.Normal, e.Failed = report.Probe, true, report.Code != 0
		if ownOutput.Match(report.Output) {
			e.Output = clip(string(report.Output))
		}
	case report.Code != 0:
		e.Reason = reasonRoleProbeFailed
	default:
		e.Reason, e.Role = apis.ReasonRoleProbe, readRole(r, string(report.Output))
		return ""
	}
	return report.Message
}

// ownOutput matches what our sidecar says of a load, and of the tests that a probe's output passed. It needs no scrubbing.
var ownOutput = regexp.MustCompile(`^(` + apis.DataLoaded + `|\d{1,3}( \d{1,3})*)$`)

func readRole(r *redact.Redactor, output string) *string {
	// A probe can print anything. A plain word stays even if it is somebody's password, or that would take a role away.
	output = strings.TrimSpace(output)
	// For KubeBlocks 1.1, a number may follow the role, by which it orders the reports.
	if words := strings.Fields(output); len(words) == 2 && strings.Trim(words[1], "0123456789") == "" {
		output = words[0]
	}
	if strings.ContainsFunc(output, func(r rune) bool { return !unicode.IsLetter(r) && r != '-' }) {
		output = r.Scrub(output)
	}
	return new(clip(strings.ToLower(output)))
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
