package apilog_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/audit/apilog"
)

// recorded returns what TestRecord wrote for a level. An entry's type is its case in the story.
func recorded(t testing.TB, level string) (trail audit.Page, log string) {
	t.Helper()
	lines, err := os.ReadFile("testdata/" + level + ".jsonl")
	must(t, err)
	entries, err := os.ReadFile("testdata/" + level + ".entries.jsonl")
	must(t, err)
	for line := range bytes.Lines(entries) {
		var item audit.Item
		must(t, json.Unmarshal(line, &item))
		item.Type = item.Name
		trail.Changes = append(trail.Changes, item)
	}
	return trail, string(lines)
}

func writeOf(trail audit.Page, label string) *audit.Write {
	return &trail.Changes[slices.IndexFunc(trail.Changes, func(i audit.Item) bool { return i.Type == label })].Writes[0]
}

// without leaves out the lines that have all the words, as a policy could.
func without(log string, words ...string) string {
	return strings.Join(slices.DeleteFunc(strings.SplitAfter(log, "\n"), func(line string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) })
	}), "")
}

type outcome struct {
	apilog.Report
	Lacks []apilog.Lack
}

func tryJoin(t testing.TB, trail audit.Page, filter apilog.Filter, logs ...string) (o outcome, err error) {
	t.Helper()
	j, err := apilog.New(trail, filter)
	must(t, err)
	defer j.Close()
	for i, log := range logs {
		if err := j.Read(t.Context(), fmt.Sprint("log", i), strings.NewReader(log)); err != nil {
			return o, err
		}
	}
	o.Report, err = j.Finish()
	must(t, err)
	must(t, j.OnlyInAPILog(func(l apilog.Lack) error {
		o.Lacks = append(o.Lacks, l)
		return nil
	}))
	return o, nil
}

func join(t testing.TB, trail audit.Page, logs ...string) outcome {
	t.Helper()
	o, err := tryJoin(t, trail, apilog.Filter{}, logs...)
	must(t, err)
	return o
}

// verdict words the results for a case, such as "Ambiguous alice bob".
func (o outcome) verdict(label string) string {
	var verdicts []string
	for _, m := range slices.Concat(o.Joined, o.OnlyInOpslog) {
		if m.Type != label {
			continue
		}
		var users []string
		for _, r := range m.Requests {
			users = append(users, r.User)
		}
		slices.Sort(users)
		verdicts = append(verdicts, strings.Join(append([]string{string(m.Result)}, slices.Compact(users)...), " "))
	}
	return strings.Join(verdicts, ", ")
}

func (o outcome) lacks() (lines []string) {
	for _, l := range o.Lacks {
		lines = append(lines, strings.Join(append([]string{l.User, l.Verb, l.Name}, l.Notes()...), " "))
	}
	return lines
}

// cases has the true writer, and the verdicts at the levels Metadata, Request and RequestResponse.
var cases = map[string][4]string{
	"create":              {"alice", "Inferred alice", "Inferred alice", "Matched alice"},
	"edit":                {"alice", "Inferred alice", "Inferred alice", "Matched alice"},
	"apply":               {"alice", "Inferred alice", "Inferred alice", "Matched alice"},
	"impersonated":        {"carol", "Inferred carol", "Inferred carol", "Matched carol"},
	"edit-then-no-op":     {"alice", "Ambiguous alice bob", "Ambiguous alice bob", "Matched alice"},
	"skipped":             {"alice", "Ambiguous alice bob", "Ambiguous alice bob", "Matched alice, Matched bob"},
	"removal":             {"alice", "Ambiguous alice", "Inferred alice", "Inferred alice"},
	"replace":             {"alice", "Inferred alice", "Inferred alice", "Matched alice"},
	"delete-then-repeat":  {"alice", "Ambiguous alice bob", "Inferred alice", "Matched alice"},
	"dry-run-then-delete": {"alice", "Ambiguous alice bob", "Matched alice", "Matched alice"},
	"false-dry-run":       {"alice", "Ambiguous alice", "Matched alice", "Matched alice"},
	"generated-name":      {"alice", "Inferred alice", "Inferred alice", "Matched alice"},
	"approve":             {"bob", "Ambiguous alice bob", "Inferred bob", "Matched bob"},
	"evict":               {"alice", "Ambiguous alice bob", "Inferred alice", "Inferred alice"},
	"collection":          {"alice", "Inferred alice", "Inferred alice", "Matched alice"},
}

func TestEachLevelNamesWhomItCan(t *testing.T) {
	for i, level := range levels {
		trail, log := recorded(t, level)
		o := join(t, trail, log)
		for label, want := range cases {
			if got := o.verdict(label); got != want[i+1] {
				t.Errorf("%s, %s: got %q, want %q", level, label, got, want[i+1])
			}
		}
		for _, m := range o.Joined {
			if named := m.Result == apilog.Matched || m.Result == apilog.Inferred; named != (m.User != "") {
				t.Errorf("%s: %+v", level, m)
			}
			if r := m.Requests[0]; m.Type == "impersonated" && (r.Impersonator != "bob" || r.SourceIP != "127.0.0.1" || r.AuditID == "") {
				t.Errorf("%s: %+v", level, r)
			}
		}
	}
}

// Without bodies, a log cannot tell the true writer from another who used the same program in the same two seconds.
var inferredWrongly = []string{
	"metadata edit-then-no-op", "metadata delete-then-repeat", "metadata dry-run-then-delete", "metadata approve", "metadata evict",
	"request edit-then-no-op", "request delete-then-repeat",
}

func TestAWriterWhomThePolicyLeavesOutIsNotReplaced(t *testing.T) {
	for _, level := range levels {
		trail, log := recorded(t, level)
		for label, want := range cases {
			for _, m := range join(t, trail, without(log, `"username":"`+want[0]+`"`)).Joined {
				limit := m.Result == apilog.Inferred && slices.Contains(inferredWrongly, level+" "+label)
				if m.Type == label && m.User != "" && !m.Unseen && !limit {
					t.Errorf("%s, %s: named %s (%s)", level, label, m.User, m.Result)
				}
			}
		}
	}
}

func TestWhatOnlyOneTrailHas(t *testing.T) {
	const byName, noChange = " may be no Cluster's: only its name says so", " may have changed nothing that is audited"
	for level, want := range map[string][]string{
		"metadata": {"bob delete orders-db-1" + byName + "; may be a dry run", "bob create unseen"},
		"request":  {"bob delete orders-db-1" + byName, "bob create unseen", "bob update unseen" + noChange},
		"response": {"alice delete data-orders-db-1", "bob delete orders-db-1", "bob create unseen", "bob update unseen"},
	} {
		trail, log := recorded(t, level)
		o := join(t, trail, without(log, `"username":"alice"`, `"verb":"create"`, `"name":"orders"`, `"resource":"clusters"`))
		if got := o.lacks(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", level, got, want)
		}
		if judged := len(o.Unjudged) == 0; judged != (level == "response") {
			t.Errorf("%s: unjudged %v", level, o.Unjudged)
		}
		// The file now begins after the creation.
		if got := o.verdict("create"); got != "" || o.Outside != 1 {
			t.Errorf("%s: the creation is %q, and %d are outside", level, got, o.Outside)
		}
		if got := join(t, trail, without(log, `"username":"carol"`)).verdict("impersonated"); got != "Missing" {
			t.Errorf("%s: an edit with no request is %q", level, got)
		}
	}
}

func TestAnUpdateThatCannotBeJudgedIsListedInAGap(t *testing.T) {
	trail, log := recorded(t, "metadata")
	for _, c := range []struct {
		gap    audit.Gap
		listed bool
	}{
		{audit.Gap{Reason: audit.GapEngineDown}, true},
		{audit.Gap{Reason: audit.GapEngineDown, Until: trail.Changes[0].Time}, false},
		{audit.Gap{Reason: audit.GapKindsUnread, Kinds: []string{"Cluster"}}, true},
		{audit.Gap{Reason: audit.GapKindsUnread, Kinds: []string{"Backup"}}, false},
		{audit.Gap{Reason: audit.GapOtherNamespaces, Watched: []string{"other"}}, true},
		{audit.Gap{Reason: audit.GapOtherNamespaces, Watched: []string{"metadata"}}, false},
	} {
		trail.Unwatched = []audit.Gap{c.gap}
		o := join(t, trail, log)
		listed := slices.Contains(o.lacks(), "bob update unseen not watched then may have changed nothing that is audited")
		if listed != c.listed || len(o.Unwatched) != 1 {
			t.Errorf("%+v: %q, with the gaps %v", c.gap, o.lacks(), o.Unwatched)
		}
	}
}

func TestAVerifiedUser(t *testing.T) {
	for _, c := range []struct{ level, label, verified, want string }{
		{"response", "edit", "alice", "Matched alice"},
		{"response", "edit", "bob", "Conflict alice"},
		{"metadata", "edit", "bob", "Conflict alice"},
		{"metadata", "edit-then-no-op", "alice", "Inferred alice"},
		{"metadata", "removal", "bob", "Ambiguous alice"},
	} {
		trail, log := recorded(t, c.level)
		writeOf(trail, c.label).User = c.verified
		if got := join(t, trail, log).verdict(c.label); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestOneRequestNamesNoTwoWrites(t *testing.T) {
	trail, log := recorded(t, "metadata")
	other := *writeOf(trail, "generated-name")
	other.Seq, other.Name, other.UID = 99, "stop-other", "other"
	trail.Changes = append(trail.Changes, audit.Item{Seq: 99, Type: "generated-name", Writes: []audit.Write{other}})
	if got := join(t, trail, log).verdict("generated-name"); got != "Ambiguous alice, Ambiguous alice" {
		t.Errorf("got %q", got)
	}
}

func TestAGapThatTheFileDoesNotCoverAllowsNoInference(t *testing.T) {
	for level, want := range map[string]string{"request": "Ambiguous carol", "response": "Matched carol"} {
		trail, log := recorded(t, level)
		w := writeOf(trail, "impersonated")
		w.NotBefore = w.Time.Add(-time.Hour)
		if got := join(t, trail, log).verdict("impersonated"); got != want {
			t.Errorf("%s: got %q, want %q", level, got, want)
		}
	}
}

func TestACrowdHidesNoSecondUser(t *testing.T) {
	trail, log := recorded(t, "metadata")
	var crowd string
	for line := range strings.Lines(log) {
		if strings.Contains(line, "clusters/repeated") && strings.Contains(line, `"username":"alice"`) {
			for i := range 100 {
				crowd += strings.Replace(line, `"auditID":"`, fmt.Sprint(`"auditID":"`, i), 1)
			}
		}
	}
	o := join(t, trail, crowd+log)
	more := slices.ContainsFunc(o.Joined, func(m apilog.Match) bool { return m.More && len(m.Requests) < 100 })
	if got := o.verdict("edit-then-no-op"); got != "Ambiguous alice bob" || !more {
		t.Errorf("got %q, and more is %v", got, more)
	}
}

func TestFilesMayComeInAnyOrderAndOverlap(t *testing.T) {
	for i, level := range levels {
		trail, log := recorded(t, level)
		lines := strings.SplitAfter(log, "\n")
		o := join(t, trail, strings.Join(lines[8:], ""), strings.Join(lines[:10], ""))
		for label, want := range cases {
			if got := o.verdict(label); got != want[i+1] {
				t.Errorf("%s, %s: got %q, want %q", level, label, got, want[i+1])
			}
		}
	}
}

func TestFiltersNarrowBothTrails(t *testing.T) {
	trail, log := recorded(t, "response")
	all := join(t, trail, log)
	last := all.Lacks[len(all.Lacks)-1]
	for _, c := range []struct {
		filter        apilog.Filter
		joined, lacks int
	}{
		{apilog.Filter{Namespace: "response"}, len(all.Joined), 4},
		{apilog.Filter{Namespace: "other"}, 0, 0},
		{apilog.Filter{Clusters: []string{"applied"}}, 2, 0},
		{apilog.Filter{Clusters: []string{"unseen"}}, 0, 2},
		{apilog.Filter{Since: last.Time}, 0, 1},
		{apilog.Filter{Until: last.Time}, len(all.Joined), 3},
	} {
		o, err := tryJoin(t, trail, c.filter, log)
		if err != nil || len(o.Joined) != c.joined || len(o.Lacks) != c.lacks {
			t.Errorf("%+v: %d joined, the lacks %q, %v", c, len(o.Joined), o.lacks(), err)
		}
	}
}

func TestAnEvictionOfAnotherPodOfTheNameDecidesNothing(t *testing.T) {
	second := time.Date(2026, 1, 1, 0, 0, 10, 0, time.UTC)
	line := func(user string, millis int, request, response string) string {
		at := second.Add(time.Duration(millis) * time.Millisecond).Format(time.RFC3339Nano)
		return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"RequestResponse","auditID":"%d","stage":"ResponseComplete",`+
			`"user":{"username":%q},"requestReceivedTimestamp":%q,"stageTimestamp":%[3]q,"responseStatus":{"code":200},`+
			`"objectRef":{"resource":"pods","namespace":"shop","name":"db-0"%s,"responseObject":%s}`+"\n", millis, user, at, request, response)
	}
	evicts := func(user string, millis int) string {
		return line(user, millis, `,"subresource":"eviction"},"verb":"create"`, "{}")
	}
	deletes := func(user string, millis int) string {
		return line(user, millis, `},"verb":"delete"`,
			`{"metadata":{"namespace":"shop","name":"db-0","uid":"pod","deletionGracePeriodSeconds":30,"deletionTimestamp":"2026-01-01T00:00:40Z"}}`)
	}
	for _, c := range []struct{ log, verified, want string }{
		{evicts("bob", -1500) + deletes("alice", 300), "alice", "Matched alice"},
		{evicts("bob", -1500) + evicts("alice", 300), "", "Ambiguous alice bob"},
		{evicts("bob", -1500) + evicts("alice", 30) + deletes("bob", 200), "alice", "Inferred alice"},
	} {
		write := audit.Write{Seq: 2, Verb: audit.WriteDelete, Kind: "Pod", Namespace: "shop", Name: "db-0", UID: "pod", Time: second, User: c.verified}
		trail := audit.Page{Changes: []audit.Item{{Seq: 2, Type: "pod", Writes: []audit.Write{write}}}}
		if strings.Count(c.log, "\n") == 3 {
			write.Seq, write.UID, write.Time = 1, "earlier", second.Add(-2*time.Second)
			trail.Changes = append(trail.Changes, audit.Item{Seq: 1, Writes: []audit.Write{write}})
		}
		if got := join(t, trail, c.log).verdict("pod"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAWriteThatTheEngineSawLateIsStillJoined(t *testing.T) {
	trail, log := recorded(t, "response")
	w := writeOf(trail, "removal")
	w.Time = w.Time.Add(time.Minute)
	if got := join(t, trail, log).verdict("removal"); got != "Inferred alice" {
		t.Errorf("got %q", got)
	}
}

func TestARequestThatTimedOutMayHaveBeenStored(t *testing.T) {
	trail, log := recorded(t, "metadata")
	o := join(t, trail, strings.NewReplacer(`"code":200`, `"code":504`, `"code":201`, `"code":504`).Replace(log))
	if got := o.verdict("impersonated"); got != "Ambiguous carol" || len(o.Lacks) > 0 {
		t.Errorf("got %q, and the lacks %q", got, o.lacks())
	}
}

func TestTheRemovalOfTheLastFinalizerIsNoVersion(t *testing.T) {
	trail, log := recorded(t, "response")
	w := writeOf(trail, "edit")
	log += fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"RequestResponse","auditID":"last","stage":"ResponseComplete",`+
		`"verb":"update","user":{"username":"kubeblocks"},"requestReceivedTimestamp":%q,"stageTimestamp":%[1]q,"responseStatus":{"code":200},`+
		`"objectRef":{"apiGroup":"apps.kubeblocks.io","resource":"clusters","namespace":%q,"name":%q},"responseObject":`+
		`{"metadata":{"namespace":%[2]q,"name":%[3]q,"uid":%q,"generation":%d,"resourceVersion":"1","deletionTimestamp":%[1]q}}}`+"\n",
		w.Time.Add(time.Second).Format(time.RFC3339), w.Namespace, w.Name, w.UID, w.Generation)
	if got := join(t, trail, log).verdict("edit"); got != "Matched alice" {
		t.Errorf("got %q", got)
	}
}

// The reply to a write of the engine's own can overtake the watch, with no gap.
func TestACommandThatWasFirstSeenInALaterVersionIsJoined(t *testing.T) {
	for verified, want := range map[string]string{"bob": "Inferred bob", "": "Ambiguous bob", "carol": "Ambiguous bob"} {
		trail, log := recorded(t, "response")
		lacks := join(t, trail, log).lacks()
		w := writeOf(trail, "approve")
		w.User, w.ResourceVersion = verified, w.ResourceVersion+"0"
		if o := join(t, trail, log); o.verdict("approve") != want || !slices.Equal(o.lacks(), lacks) {
			t.Errorf("verified as %q: got %q, and the lacks %q", verified, o.verdict("approve"), o.lacks())
		}
	}
}

func TestAnEarlierCommandIsNoRivalOfTheOneThatMadeTheVersion(t *testing.T) {
	trail, log := recorded(t, "response")
	version := `"resourceVersion":"` + writeOf(trail, "approve").ResourceVersion + `"`
	lines := strings.SplitAfter(log, "\n")
	approval := lines[slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, version) })]
	earlier := strings.NewReplacer(version, `"resourceVersion":"1"`, `"username":"bob"`, `"username":"carol"`).Replace(approval)
	if got := join(t, trail, earlier+log).verdict("approve"); got != "Matched bob" {
		t.Errorf("got %q", got)
	}
}
