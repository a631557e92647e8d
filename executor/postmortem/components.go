package postmortem

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

// Component is how one component or shard fared.
type Component struct {
	Name string `json:"name"`
	// Seconds is absent in a report from a dump.
	Seconds *Seconds `json:"seconds,omitempty"`
	// LeaderRole is absent in a component that has no leader by design.
	LeaderRole string `json:"leaderRole,omitempty"`
	// AtEnd says how it last stood.
	AtEnd string `json:"atEnd"`
}

// Seconds divides up the part of the period in which a component existed.
type Seconds struct {
	Serving   float64 `json:"serving"`
	Degraded  float64 `json:"degraded"`
	Down      float64 `json:"down"`
	Starting  float64 `json:"starting"`
	Stopped   float64 `json:"stopped"`
	Unwatched float64 `json:"unwatched"`
	// Leaderless overlaps the first three.
	Leaderless float64 `json:"leaderless"`
}

// Gap is a part of the period that nobody watched.
type Gap struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	Why   string    `json:"why"`
}

func rounded(seconds float64) float64 { return math.Round(seconds*1000) / 1000 }

func (w *writer) addGap(s span, why string) {
	if s = s.within(w.period()); s.length() > 0 && !w.Snapshot {
		w.report.Unwatched = append(w.report.Unwatched, Gap{Since: s.from.UTC(), Until: s.until.UTC(), Why: why})
	}
}

// unwatched returns how much of s nobody watched. Gaps can overlap, and must be in order.
func (w *writer) unwatched(s span) (total time.Duration) {
	for _, gap := range w.report.Unwatched {
		if part := (span{gap.Since, gap.Until}).within(s); part.length() > 0 {
			total, s.from = total+part.length(), part.until
		}
	}
	return total
}

func (w *writer) addComponents() {
	if !w.course.KnowsPods {
		w.note("The source holds no pods, so it does not show which members served.")
	}
	slices.SortFunc(w.report.Unwatched, func(a, b Gap) int { return cmp.Or(a.Since.Compare(b.Since), a.Until.Compare(b.Until)) })
	w.report.Unwatched = slices.Compact(w.report.Unwatched)
	byName := map[string]*Component{}
	for _, i := range w.course.Intervals {
		s := span{i.From, i.Until}.within(w.period())
		if s.from.After(s.until) && !w.Snapshot {
			continue
		}
		c := byName[i.Component]
		if c == nil {
			c = &Component{Name: i.Component, Seconds: &Seconds{Unwatched: w.unwatched(w.period()).Seconds()}}
			byName[i.Component] = c
		}
		c.LeaderRole, c.AtEnd = cmp.Or(i.LeaderRole, c.LeaderRole), words(i.Standing)
		c.Seconds.add(i.Standing, (s.length() - w.unwatched(s)).Seconds())
	}
	for _, c := range byName {
		t := c.Seconds
		for _, seconds := range []*float64{&t.Serving, &t.Degraded, &t.Down, &t.Starting, &t.Stopped, &t.Unwatched, &t.Leaderless} {
			*seconds = rounded(*seconds)
		}
		if w.Snapshot {
			c.Seconds = nil
		}
		w.report.Components = append(w.report.Components, *c)
	}
	slices.SortFunc(w.report.Components, func(a, b Component) int { return cmp.Compare(a.Name, b.Name) })
}

func (t *Seconds) add(s explain.Standing, seconds float64) {
	*map[explain.Availability]*float64{
		explain.Serving: &t.Serving, explain.Degraded: &t.Degraded, explain.Down: &t.Down,
		explain.Starting: &t.Starting, explain.Stopped: &t.Stopped,
	}[s.State] += seconds
	if s.Leaderless() {
		t.Leaderless += seconds
	}
}

func words(s explain.Standing) string {
	text := fmt.Sprintf("%d of %d serve", s.Serving, s.Wanted)
	switch {
	case s.State == explain.Stopped:
		return "stopped"
	case s.State == explain.Starting:
		return "starting, " + text
	case s.State == explain.Down:
		return "down, " + text
	case s.Leaderless():
		return text + ", no " + s.LeaderRole
	case s.Leader != "":
		return fmt.Sprintf("%s, %s is %s", text, s.LeaderRole, s.Leader)
	}
	return text
}
