package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// verdict says whether someone must act, and if not, how soon that may change.
func (item Item) verdict(now time.Time) string {
	var deadline time.Time
	waitsDecide := false
	for _, w := range item.Waits {
		waitsDecide = waitsDecide || w.NeedsPerson
		if !w.NeedsPersonAt.IsZero() && (deadline.IsZero() || w.NeedsPersonAt.Before(deadline)) {
			deadline = w.NeedsPersonAt
		}
	}
	switch {
	case item.Ending != nil:
		return "ended " + string(item.Phase)
	case waitsDecide:
		return "NEEDS A PERSON"
	case item.NeedsPerson:
		return "NEEDS A PERSON: " + item.Summary
	case !deadline.IsZero() && diagnose.RuleOf(item.Waits[0].Reason).Fault():
		return "still working, but it has met a fault; needs a person if this lasts another " + Duration(deadline.Sub(now))
	case !deadline.IsZero():
		return "still working; needs a person if this lasts another " + Duration(deadline.Sub(now))
	case len(item.Waits) > 0 && len(item.Steps) == 0:
		return "held; this wait has no time limit"
	case len(item.Waits)+len(item.Steps) == 0:
		return "still working: " + item.Summary
	}
	return "still working"
}

// UnknownNote names the kinds that might have changed the answer, or is empty.
func (a Answer) UnknownNote() string {
	podMissing := false
	for _, item := range a.Items {
		podMissing = podMissing || len(item.Waits) > 0 && item.Waits[0].Reason == record.ReasonPodMissing
	}
	var kinds []string
	for _, kind := range a.Unknown {
		if kind != record.KindQuota || podMissing {
			kinds = append(kinds, kind.Name()+"s")
		}
	}
	if len(kinds) == 0 {
		return ""
	}
	return "Not among the evidence, so unknown: " + strings.Join(kinds, ", ") + "."
}

func (m Members) text() string {
	text := fmt.Sprintf("%s: %d of %d up", m.Name, m.Up, m.Wanted)
	switch {
	case m.Stopped:
		text += ", and the spec says stop"
	case len(m.Leaders) > 0:
		text += fmt.Sprintf(", %s is %s", m.LeaderRole, strings.Join(m.Leaders, " and "))
	case m.LeaderRole != "":
		text += ", no " + m.LeaderRole
	}
	return text
}

func (c DeletedClaim) text() string {
	what, when := "was deleted at", ""
	if c.Terminating {
		what = "is being deleted since"
	}
	if c.BeforeOp {
		when = ", before this op"
	}
	return fmt.Sprintf("claim %s %s %s%s", c.Name, what, c.Time.UTC().Format(time.RFC3339), when)
}
