package convert

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/podkey"
	"github.com/opslog/opslog/events/record"
)

const (
	// ReasonRoleProbe is the reason of the Event in which a sidecar reports a role.
	ReasonRoleProbe = "roleProbe"
	// ReasonRoleProbeFailed replaces it in the projection of a probe that failed.
	ReasonRoleProbeFailed = "roleProbeFailed"

	maxMessage = 1024
)

func (cv *Converter) event(event *corev1.Event) *record.Object {
	if event.Type != corev1.EventTypeWarning && event.Reason != ReasonRoleProbe {
		return nil
	}
	about := event.InvolvedObject
	e := &record.Event{
		About:    record.Ref{Kind: record.Kind(about.Kind), Namespace: about.Namespace, Name: about.Name},
		AboutUID: string(about.UID),
		Reason:   clip(scrub(event.Reason, nil)),
	}
	e.First, e.Last = eventTimes(event)
	message := event.Message
	if event.Reason == ReasonRoleProbe {
		e.Signer, e.Number = podkey.Verify(event)
		if e.Role, message = cv.readProbe(event.Message); e.Role == nil {
			e.Reason = ReasonRoleProbeFailed
		}
	}
	e.Message = clip(cv.Scrub(message))
	o := summaryHeader(record.KindEvent, event)
	o.Event = e
	return o
}

// readProbe returns the role that a sidecar reported, or why there is none.
func (cv *Converter) readProbe(message string) (role *string, failure string) {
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
	if strings.ContainsFunc(output, func(r rune) bool { return !unicode.IsLetter(r) && r != '-' }) {
		output = cv.Scrub(output)
	}
	return new(clip(strings.ToLower(output))), ""
}

// eventTimes prefers eventTime, which has microseconds.
func eventTimes(event *corev1.Event) (first, last time.Time) {
	first = cmp.Or(event.EventTime.UTC(), event.FirstTimestamp.UTC(), event.LastTimestamp.UTC(), event.CreationTimestamp.UTC())
	last = latest(first, event.LastTimestamp.Time)
	if event.Series != nil {
		last = latest(last, event.Series.LastObservedTime.Time)
	}
	return first, last
}

// clip makes text valid UTF-8 of at most maxMessage bytes. Scrub first: half a
// secret would no longer be recognised.
func clip(text string) string {
	const ellipsis = "…"
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage-len(ellipsis)], "") + ellipsis
}
