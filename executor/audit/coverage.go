package audit

import (
	"math"
	"slices"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

// Coverage says how much of a period one site was watched.
type Coverage struct {
	Site string `json:"site"`
	// WatchedPercent is the share outside every gap. PartlyPercent is the share in which only some kinds or namespaces were watched.
	WatchedPercent float64 `json:"watchedPercent"`
	PartlyPercent  float64 `json:"partlyWatchedPercent"`
	// Gaps that overlap are counted once.
	UnwatchedSeconds float64 `json:"unwatchedSeconds"`
	PartlySeconds    float64 `json:"partlyWatchedSeconds"`
	// Gaps has the earliest first.
	Gaps []PeriodGap `json:"gaps"`
}

// PeriodGap is a gap, with how much of it lies in the period.
type PeriodGap struct {
	Gap
	Partial bool    `json:"partial"`
	Seconds float64 `json:"seconds"`
}

// Partial reports whether some kinds, or some of the namespaces, were watched meanwhile.
func (g Gap) Partial(of Namespaces) bool {
	return g.Reason == GapKindsUnread || g.Reason == GapOtherNamespaces && slices.ContainsFunc(g.Watched, of.Has)
}

// Cover measures a site's gaps against a period. It ignores those of other sites.
func Cover(site string, of Namespaces, gaps []Gap, since, until time.Time) Coverage {
	c := Coverage{Site: site, Gaps: []PeriodGap{}}
	var all, total []interval
	for _, gap := range gaps {
		within := interval{explain.Later(gap.Since, since), until}
		if !gap.Until.IsZero() && gap.Until.Before(until) {
			within.until = gap.Until
		}
		endedBefore := !gap.Until.IsZero() && !gap.Until.After(since)
		if gap.Site != site || endedBefore || gap.Since.After(until) {
			continue
		}
		gap.Words = gap.String()
		c.Gaps = append(c.Gaps, PeriodGap{Gap: gap, Partial: gap.Partial(of), Seconds: within.seconds()})
		if all = append(all, within); !gap.Partial(of) {
			total = append(total, within)
		}
	}
	slices.SortStableFunc(c.Gaps, func(a, b PeriodGap) int { return a.Since.Compare(b.Since) })
	period, inGaps := interval{since, until}.seconds(), unionSeconds(all)
	c.UnwatchedSeconds = unionSeconds(total)
	c.PartlySeconds = inGaps - c.UnwatchedSeconds
	c.WatchedPercent, c.PartlyPercent = Percent(period-inGaps, period), Percent(c.PartlySeconds, period)
	// A gap whose length is lost to a clock that was set back is a gap all the same.
	if len(c.Gaps) > 0 {
		c.WatchedPercent = min(c.WatchedPercent, almostAll)
	}
	return c
}

const almostAll = 99.99

// Percent rounds down to two decimals, so that only the whole is 100. Of nothing, it is 0.
func Percent(part, whole float64) float64 {
	switch {
	case whole <= 0 || part <= 0:
		return 0
	case part >= whole:
		return 100
	}
	return min(math.Floor(part*10_000/whole)/100, almostAll)
}

type interval struct{ since, until time.Time }

// seconds avoids time.Duration, which ends at 292 years: a period may begin at any date.
func (i interval) seconds() float64 {
	return max(float64(i.until.UnixMicro()-i.since.UnixMicro())/1e6, 0)
}

func unionSeconds(intervals []interval) (seconds float64) {
	slices.SortFunc(intervals, func(a, b interval) int { return a.since.Compare(b.since) })
	var reached time.Time
	for _, i := range intervals {
		seconds += interval{explain.Later(i.since, reached), i.until}.seconds()
		reached = explain.Later(reached, i.until)
	}
	return seconds
}
