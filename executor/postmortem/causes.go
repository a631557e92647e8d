package postmortem

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// Cause is a wait that was for some time the root cause, of an op's waits or of the Cluster's.
type Cause struct {
	Reason record.Reason `json:"reason"`
	Object string        `json:"object"`
	Detail string        `json:"detail"`
	// Fault is false of a wait that a healthy op has too, or that someone asked for.
	Fault bool `json:"fault"`
	// From and Until bound the times at which it was the root cause, which add up to Seconds.
	From    time.Time `json:"from"`
	Until   time.Time `json:"until"`
	Seconds float64   `json:"seconds"`
	// Next says what would end it. It is absent unless it still stands.
	Next     string   `json:"next,omitempty"`
	Evidence []uint64 `json:"evidence"`
	// Seq is the decision in which it first was the root cause.
	Seq uint64 `json:"seq"`
}

const (
	maxCauses = 5
	// blip is how long a fault may last in a healthy op, as when a controller loses a race.
	blip = 10 * time.Second
)

// intended reports whether a wait is what someone asked for, or only a reminder.
func intended(w record.Wait) bool {
	reminders := []record.Reason{record.ReasonAwaitingApproval, record.ReasonClaimKept, record.ReasonUnprotected}
	return diagnose.RuleOf(w.Reason).Timeout == diagnose.Never || slices.Contains(reminders, w.Reason)
}

func isFault(root explain.Root) bool {
	rule := diagnose.RuleOf(root.Wait.Reason)
	lasting := root.Ongoing || rule.Health == diagnose.Broken || root.Until.Sub(root.From) >= blip
	// A planned restart of a component's only member is an outage too.
	faulty := rule.Fault() && lasting && !diagnose.Outage(rule.Reason)
	return !intended(root.Wait) && (faulty || diagnose.NeedsPerson(root.Wait, root.Until))
}

// addCauses ranks the faults before the other waits, and then the longest first.
func (w *writer) addCauses() {
	roots := slices.SortedStableFunc(slices.Values(w.course.Roots), func(a, b explain.Root) int { return a.From.Compare(b.From) })
	var causes []*Cause
	byWait := map[[2]string]*Cause{}
	for _, root := range roots {
		s := span{root.From, earlier(root.Until, explain.Later(root.From, w.WatchedUntil))}.within(w.period())
		stands := root.Ongoing && w.report.Until.Equal(root.Until)
		if s.length() == 0 && !stands {
			continue
		}
		key := [2]string{string(root.Wait.Reason), root.Wait.Object}
		c := byWait[key]
		if c == nil {
			c = &Cause{Reason: root.Wait.Reason, Object: root.Wait.Object, From: s.from, Until: s.from, Seq: root.Seq}
			byWait[key], causes = c, append(causes, c)
		}
		// An op and its Cluster can have the same wait at the same time.
		c.Seconds += span{explain.Later(s.from, c.Until), s.until}.length().Seconds()
		c.Until, c.Fault = explain.Later(c.Until, s.until), c.Fault || isFault(root)
		if c.Detail, c.Evidence = root.Wait.Detail, root.Wait.Evidence; stands {
			c.Next = root.Wait.Next
		}
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(causes, func(a, b *Cause) int { return cmp.Or(rank[a.Fault]-rank[b.Fault], cmp.Compare(b.Seconds, a.Seconds)) })
	for i, c := range causes[:min(len(causes), maxCauses)] {
		if worthTelling := c.Fault || c.Next != "" || c.Seconds >= blip.Seconds(); i == 0 || worthTelling {
			c.Seconds = rounded(c.Seconds)
			w.report.Causes = append(w.report.Causes, *c)
		}
	}
}
