package postmortem

import (
	"testing"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

func TestUnwatchedTimeCountsOnceAndAsNothingElse(t *testing.T) {
	minute := func(n int) time.Time { return time.Date(2026, 1, 31, 9, n, 0, 0, time.UTC) }
	w := writer{report: Report{Since: minute(0), Until: minute(30)}, course: explain.Course{KnowsPods: true, Intervals: []explain.Interval{
		{Component: "db", From: minute(-5), Until: minute(10), Standing: explain.Standing{State: explain.Serving}},
		{Component: "db", From: minute(10), Until: minute(40), Standing: explain.Standing{State: explain.Down, LeaderRole: "primary"}},
	}}}
	for _, gap := range [][2]int{{12, 20}, {5, 15}, {13, 14}, {29, 50}, {-9, -1}} {
		w.addGap(span{minute(gap[0]), minute(gap[1])}, "")
	}
	w.addComponents()
	if got, want := *w.report.Components[0].Seconds, (Seconds{Serving: 300, Down: 540, Leaderless: 540, Unwatched: 960}); got != want {
		t.Errorf("got %+v, and want %+v", got, want)
	}
}
