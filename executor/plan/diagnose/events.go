package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Idle reports whether a Warning is one that KubeBlocks gives in healthy ops: a pod is awaited, a write is, or one lost a race.
func Idle(e *record.Event) bool {
	return strings.Contains(e.Reason+e.Message, "is waiting for Pod") || strings.HasPrefix(e.Message, "requeue to wait") || lostRace(e.Message)
}

func lostRace(message string) bool { return strings.Contains(message, "the object has been modified") }

// Warning quotes a Warning Event. Some controllers give "Warning", or a whole sentence, as the reason.
func Warning(e *record.Event) string {
	if e.Reason == "" || e.Reason == "Warning" || strings.Contains(e.Reason, " ") {
		return "Warning: " + e.Message
	}
	return "Warning " + e.Reason + ": " + e.Message
}

// AddWarning adds a Warning Event to a wait's facts and evidence.
func AddWarning(w *record.Wait, e *record.Object) {
	w.Facts["warning"], w.Evidence = steady(Warning(e.Event)), append(w.Evidence, e.Seq)
	// The Event comes before the pod's status shows it.
	if e.Event.Reason == reasonEvicted {
		w.Facts["evicted"] = "true"
	}
}

// Each retry has a new sandbox and a new local port, and each change of a fact costs a record.
var (
	containerID = regexp.MustCompile(`\b[0-9a-f]{64}\b`)
	localPort   = regexp.MustCompile(`:\d+->`)
)

// steady takes out of a message what differs from one retry to the next.
func steady(message string) string {
	message = strings.Replace(message, "(combined from similar events): ", "", 1)
	return localPort.ReplaceAllString(containerID.ReplaceAllString(message, "…"), "->")
}

// lastEvent returns the latest Event about o that has one of these reasons, or nil.
func lastEvent(v *view.View, o *record.Object, reasons ...string) *record.Object {
	for _, e := range slices.Backward(v.Events(o)) {
		if slices.Contains(reasons, e.Event.Reason) {
			return e
		}
	}
	return nil
}

// withWarning returns w with a Warning Event, which may be nil.
func withWarning(w record.Wait, e *record.Object) []record.Wait {
	if e != nil {
		AddWarning(&w, e)
	}
	return []record.Wait{w}
}

// lastWarning returns the latest Warning about o since a time, or nil.
func lastWarning(v *view.View, o *record.Object, since time.Time, except ...string) *record.Object {
	for _, e := range slices.Backward(v.Events(o)) {
		if e.Event.Role == nil && !Idle(e.Event) && seenSince(e.Event, since) && !slices.Contains(except, e.Event.Reason) {
			return e
		}
	}
	return nil
}

// seenSince allows for an Event's whole seconds.
func seenSince(e *record.Event, since time.Time) bool {
	return !e.Last.Before(since.Truncate(time.Second))
}

// names reports whether a Warning names a pod, or one of its claims.
func names(e *record.Event, pod string) bool {
	words := strings.FieldsFunc(e.Message, func(r rune) bool { return r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.ContainsFunc(words, func(word string) bool { return word == pod || strings.HasSuffix(word, "-"+pod) })
}

// refuses reports whether a Warning says that the API server would not make a pod. A webhook's denial need not name it.
func refuses(e *record.Event, pod string) bool {
	says := func(text string) bool { return strings.Contains(e.Message, text) }
	turnedDown := says("is forbidden") || says("is invalid") || e.Reason == "FailedCreate"
	ofThisPod := turnedDown && names(e, pod)
	return ofThisPod || says("denied the request")
}

// quote gives a notice of the kubelet or of a controller as one fact.
func quote(n *record.Notice) string {
	if n.Message == "" || n.Reason == "" {
		return n.Reason + n.Message
	}
	return n.Reason + " (" + strings.TrimSpace(n.Message) + ")"
}
