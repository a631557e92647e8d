// Package summary holds, for each kind that is not recorded in full, the function that takes from an
// object what planners read of it. The table in events/kinds names them.
//
// Each is given a record that already has the object's metadata. It must not change the object, and
// it must pass all free text through the Redactor.
//
// It is not a supported API.
package summary

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

const (
	maxMessage = 1024
	ellipsis   = "…"
)

func notice(r *redact.Redactor, reason, message string, since metav1.Time) *record.Notice {
	return &record.Notice{Reason: redact.ScrubForms(clip(reason)), Message: clip(r.Scrub(message)), Since: since.UTC()}
}

// clip makes text valid UTF-8 of at most maxMessage bytes. Scrub first: half a
// secret would no longer be recognised.
func clip(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage-len(ellipsis)], "") + ellipsis
}

// quantities returns a copy, or nil for an empty list, as a stored one reads back.
func quantities(list corev1.ResourceList) corev1.ResourceList {
	if len(list) == 0 {
		return nil
	}
	return list.DeepCopy()
}
