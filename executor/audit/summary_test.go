package audit

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"
)

func summaryOf(items ...Item) Summary {
	s := NewSummarizer()
	for _, item := range items {
		if item.Type == "" {
			item.Type = item.Kind
		}
		s.Add(item)
	}
	return s.Summary()
}

func checkFindings(t *testing.T, got Findings, impossible int, want ...string) {
	t.Helper()
	var listed []string
	for _, f := range got.Entries {
		listed = append(listed, f.Name+": "+f.Why)
	}
	if !slices.Equal(listed, want) || got.Count != len(want) || got.Impossible != impossible {
		t.Errorf("got %d (%d impossible) %q\nwant %d impossible, %q", got.Count, got.Impossible, listed, impossible, want)
	}
}

func TestSummaryCountsOnlyWhatWasAskedForAsAChange(t *testing.T) {
	got := summaryOf(
		Item{Kind: "Op", Type: "Stop", Name: "ticketed", Phase: "Succeed", ChangeRef: "T-1", Actor: "alice", Verified: true},
		Item{Kind: "Op", Type: "Stop", Name: "bare", Phase: "Failed", Actor: "kubectl"},
		Item{Kind: "ClaimDeleted", Name: "by hand", PossibleActors: []string{"alice", "bob"}},
		Item{Kind: "ClaimDeleted", Automatic: true},
		Item{Kind: "ClusterEdited", Name: "edit", ChangeRef: "T-2"},
		Item{Kind: "ClusterFound"}, Item{Kind: "DefinitionTaken"}, Item{Kind: "CommandRefused"},
	)
	wantTypes := []TypeCount{{"ClaimDeleted", 2, 1, map[string]int{}}, {"Stop", 2, 2, map[string]int{"Succeed": 1, "Failed": 1}}}
	if got.Entries != 8 || got.Changes != 4 || !reflect.DeepEqual(got.Types[:2], wantTypes) {
		t.Errorf("%d entries, %d changes: %+v", got.Entries, got.Changes, got.Types)
	}
	checkFindings(t, got.NoTicket, 1, "bare: no opslog.io/change-ref", "by hand: a deletion cannot carry one")
	checkFindings(t, got.NoVerifiedAuthor, 0,
		"bare: only its field manager is known", "by hand: possibly alice or bob", "edit: nothing shows who")
}

func TestSummaryCountsOnlyAnotherUsersVerifiedApproval(t *testing.T) {
	op := func(name string, verified bool, approval *Link) Item {
		return Item{Kind: "Op", Name: name, Actor: "alice", Verified: verified, Approval: approval}
	}
	got := summaryOf(
		op("good", true, &Link{Actor: "bob", Verified: true}),
		op("none", true, nil),
		op("claimed", true, &Link{Actor: "bob"}),
		op("own", true, &Link{Actor: "hub:Alice", Verified: true}),
		op("anyone's", false, &Link{Actor: "bob", Verified: true}),
		Item{Kind: "ClusterEdited", Name: "edit"},
	)
	checkFindings(t, got.NoApproval, 1, "none: not approved", "claimed: its approver is not verified", "own: approved by its submitter",
		"anyone's: approved by bob, who may also have submitted it", "edit: made directly, with no op")
}

func TestSummaryListsOverrides(t *testing.T) {
	got := summaryOf(
		Item{Kind: "Op", Name: "urgent", Request: map[string]string{"force": "true"}, Commands: []Link{
			{Type: "override", Value: "outage", Actor: "bob", Verified: true, Time: start},
			{Type: "override", Value: "(none)"}, {Type: "configure", Value: "soak 1h"},
		}},
		Item{Kind: "Op", Name: "gentle", Request: map[string]string{"force": "false"}},
	)
	checkFindings(t, got.Overrides, 0, "urgent: window overridden by bob at 2026-01-01T00:00:00Z: outage", "urgent: submitted with force")
}

func TestSummaryTimesTheOpsThatEnded(t *testing.T) {
	op := func(opType, site string, seconds int) Item {
		return Item{Kind: "Op", Type: opType, Site: site, Cluster: "db", Name: fmt.Sprint("op-", seconds),
			Time: start, Ended: start.Add(time.Duration(seconds) * time.Second)}
	}
	got := summaryOf(op("Stop", "a", 10), op("Stop", "a", 100), op("Stop", "b", 20), op("Start", "a", -5), op("Start", "a", 31),
		Item{Kind: "Op", Type: "Stop", Site: "a", Cluster: "db", Time: start})
	want := []Durations{
		{DurationGroup{Type: "Stop"}, 3, 20, 100, "op-100"}, {DurationGroup{Type: "Start"}, 2, 15.5, 31, "op-31"},
		{DurationGroup{Site: "a", Cluster: "db"}, 4, 20.5, 100, "op-100"}, {DurationGroup{Site: "b", Cluster: "db"}, 1, 20, 20, "op-20"},
	}
	if all := slices.Concat(got.DurationsByType, got.DurationsByCluster); !slices.Equal(all, want) {
		t.Errorf("got %+v", all)
	}
}

func TestCoverage(t *testing.T) {
	hour := func(n float64) time.Time { return start.Add(time.Duration(n * float64(time.Hour))) }
	down := func(since, until float64) Gap {
		return Gap{Since: hour(since), Until: hour(until), Reason: GapEngineDown}
	}
	for name, c := range map[string]struct {
		gaps            []Gap
		watched, partly float64
		listed          int
	}{
		"no gap":                  {nil, 100, 0, 0},
		"the log began with it":   {[]Gap{{Until: start, Reason: GapBeforeLog}}, 100, 0, 0},
		"the log began late":      {[]Gap{{Until: hour(25), Reason: GapBeforeLog}}, 75, 0, 1},
		"overlaps count once":     {[]Gap{down(20, 40), down(10, 30), down(12, 13)}, 70, 0, 3},
		"clipped at both ends":    {[]Gap{down(-50, 10), down(95, 500), down(200, 300)}, 85, 0, 2},
		"one that lasts":          {[]Gap{{Since: hour(60), Reason: GapSiteSilent}}, 60, 0, 1},
		"another site's":          {[]Gap{{Site: "other", Reason: GapSiteSilent}}, 100, 0, 0},
		"a blink is not rounded":  {[]Gap{down(1, 1.000001)}, 99.99, 0, 1},
		"a clock was set back":    {[]Gap{down(2, 1)}, 99.99, 0, 1},
		"partial beside complete": {[]Gap{{Since: hour(50), Reason: GapKindsUnread}, down(40, 60)}, 40, 40, 2},
		"only some namespaces":    {[]Gap{{Reason: GapOtherNamespaces, Watched: []string{"a"}}}, 0, 100, 1},
		"only other namespaces":   {[]Gap{{Reason: GapOtherNamespaces, Watched: []string{"c"}}}, 0, 0, 1},
	} {
		got := Cover("", Namespaces{"a", "b"}, c.gaps, start, hour(100))
		if got.WatchedPercent != c.watched || got.PartlyPercent != c.partly || len(got.Gaps) != c.listed {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestPercentIsNeverRoundedUp(t *testing.T) {
	for part, want := range map[float64]float64{0: 0, 2e6: 66.66, 3e6 - 1: 99.99, 3e6: 100} {
		if got := Percent(part, 3e6); got != want {
			t.Errorf("%v of three million is %v%%, not %v", part, want, got)
		}
	}
}
