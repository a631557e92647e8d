// Package control reads what users have asked of an op or a Cluster through
// annotations, and makes the waits that follow. A setting that cannot be read
// blocks whatever it might have meant to. It is not a supported API.
package control

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
)

// Gate holds the waits that keep a component's steps from starting. A repair passes all of them.
type Gate struct {
	// Any blocks every step. Leader blocks one that touches the leader.
	Any, Leader []record.Wait
	// Member blocks the replacement or removal of any member, and Serving that of one that serves.
	Member, Serving []record.Wait
	Soak            time.Duration
	// Served says that a running op answers for the steps. Hold is what it would leave behind if it ended now.
	Served bool
	Hold   *record.Hold
}

// Blocking reports whether a wait is one that a user asked for.
func Blocking(w record.Wait) bool {
	forItsTime := w.Reason == record.ReasonScheduled || w.Reason == record.ReasonOutsideWindow || w.Reason == record.ReasonSoaking
	return AwaitsUser(w) || forItsTime
}

// AwaitsUser reports whether a wait lasts until a user resumes or approves.
func AwaitsUser(w record.Wait) bool {
	return w.Reason == record.ReasonPaused || w.Reason == record.ReasonAwaitingApproval
}

// Policy is what one Cluster or op sets.
type Policy struct {
	// Approval is empty, apis.ApprovalBeforeLeader or apis.ApprovalBeforeStart.
	Approval string
	Window   Window
	Soak     time.Duration
	// Problem says why the window or the soak cannot be read.
	Problem error
}

// Paces reports whether there is a window or a soak, or may have been meant to be.
func (p Policy) Paces() bool { return p.Window != nil || p.Soak > 0 || p.Problem != nil }

// MaxAbortReason is how many characters the reason for an abort may have.
const MaxAbortReason = 500

// maxSoak keeps sums of times far from overflow.
const maxSoak = 30 * day

// Read returns the policy that annotations set.
func Read(annotations map[string]string) (p Policy) {
	p.Approval = Stage(annotations)
	var err error
	if text := strings.TrimSpace(annotations[apis.AnnotationWindow]); text != "" {
		if p.Window, err = ParseWindow(text); err != nil {
			p.Problem = fmt.Errorf("%s cannot be read: %w", apis.AnnotationWindow, err)
		}
	}
	if text := strings.TrimSpace(annotations[apis.AnnotationSoak]); text != "" {
		p.Soak, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err != nil || p.Soak < 0 || p.Soak > maxSoak {
			p.Soak = 0
			p.Problem = fmt.Errorf("%s cannot be read: %.80q is not a length of time from 0s to 720h, such as 10m",
				apis.AnnotationSoak, text)
		}
	}
	return p
}

// Stage returns the stage for which annotations require approval, if any.
func Stage(annotations map[string]string) string {
	stage := strings.ToLower(strings.TrimSpace(annotations[apis.AnnotationRequireApproval]))
	if stage != "" && stage != apis.ApprovalBeforeLeader {
		return apis.ApprovalBeforeStart
	}
	return stage
}

// Check refuses annotations that are misspelt, or that mean nothing on this kind of object.
func Check(kind record.Kind, annotations map[string]string) error {
	value := func(key string) string { return strings.ToLower(strings.TrimSpace(annotations[key])) }
	for _, key := range []string{
		apis.AnnotationPaused, apis.AnnotationApprove, apis.AnnotationIgnoreWindow, apis.AnnotationAbort, apis.AnnotationNotBefore,
	} {
		if kind != record.KindOpsRequest && value(key) != "" {
			return fmt.Errorf("%s goes on an op, and means nothing on a %s", key, kind)
		}
	}
	if paused := value(apis.AnnotationPaused); paused != "" && paused != "true" && paused != "false" {
		return fmt.Errorf("%s is %.80q, and must be true or false", apis.AnnotationPaused, paused)
	}
	if length := utf8.RuneCountInString(record.AbortReason(annotations)); length > MaxAbortReason {
		return fmt.Errorf("the reason in %s has %d characters, and may have %d", apis.AnnotationAbort, length, MaxAbortReason)
	}
	if _, err := NotBefore(annotations); err != nil {
		return err
	}
	p := Read(annotations)
	if asked := value(apis.AnnotationRequireApproval); asked != p.Approval {
		return fmt.Errorf("%s is %.80q, and must be %s or %s",
			apis.AnnotationRequireApproval, asked, apis.ApprovalBeforeStart, apis.ApprovalBeforeLeader)
	}
	return p.Problem
}

// Stricter returns whichever of two requirements of approval blocks more.
func Stricter(a, b string) string {
	if a == "" || b == apis.ApprovalBeforeStart {
		return b
	}
	return a
}

// Overridden reports whether an op gives a reason to ignore windows and soaks.
func Overridden(op *record.Object) bool {
	return strings.TrimSpace(op.Annotations[apis.AnnotationIgnoreWindow]) != ""
}

// Pacing returns the soak that an object sets, and the wait for its window if that is closed.
// Op names the op that could override it, if there is one.
func Pacing(d *draft.Draft, o *record.Object, op string) (closed []record.Wait, soak time.Duration) {
	p := Read(o.Annotations)
	if p.Problem != nil {
		return []record.Wait{wait.ControlUnreadable.On(o, time.Time{}, wait.Facts{"error": p.Problem.Error()})}, 0
	}
	opens := p.Window.Next(d.Now)
	if p.Window == nil || d.Reached(opens.UTC()) {
		return nil, p.Soak
	}
	window := strings.Join(strings.Fields(o.Annotations[apis.AnnotationWindow]), " ")
	facts := wait.Facts{"window": window, "opens": opens.Format("Mon 2006-01-02 15:04 -07:00"), "op": op}
	return []record.Wait{wait.WindowClosed.On(o, time.Time{}, facts)}, p.Soak
}

// Why an op has no approval.
var (
	ErrNotApproved      = errors.New("nobody has approved it")
	ErrUnknownRequester = errors.New("its requester is not verified, as it was submitted without the webhook or edited since, " +
		"so nobody can be shown to be another user")
)

// Approver returns who has approved an op, or why no approval counts. It goes
// only by seals, which fit one UID and one spec, and never by what an annotation says.
func Approver(op *record.Object) (string, error) {
	requester, approver := op.Stamps[record.StampSubmitted], op.Stamps[record.StampApproved]
	switch {
	case requester == "":
		return "", ErrUnknownRequester
	case strings.TrimSpace(op.Annotations[apis.AnnotationApprove]) == "":
		return "", ErrNotApproved
	case !record.Approves(op.Annotations, op.UID):
		return "", fmt.Errorf("%s does not name its UID, %s", apis.AnnotationApprove, op.UID)
	case approver == "":
		return "", errors.New("its approval does not count, as the webhook did not seal it for this op and spec")
	case record.SameUser(approver, requester):
		return "", fmt.Errorf("its approval does not count, as %s also submitted it", approver)
	}
	return approver, nil
}
