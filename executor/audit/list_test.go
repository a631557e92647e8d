package audit

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A testLog folds records as an engine would.
type testLog struct {
	Site
	now   time.Time
	last  record.Record
	batch []*record.Record
}

func newLog(site string, views *store.Store) *testLog {
	l := &testLog{Site: Site{Name: site, Views: views}, now: start}
	l.add(&record.Record{Epoch: &record.Epoch{}})
	return l
}

func (l *testLog) add(r *record.Record) {
	r.Site, r.Seq, r.Prev, r.Time = l.Name, l.last.Seq+1, l.last.Hash, l.now
	r = must(record.Decode(must(record.Encode(r))))
	if l.last, l.batch = *r, append(l.batch, r); len(l.batch) == 1000 {
		l.fold()
	}
}

func (l *testLog) fold() Site {
	must(projector.Apply(l.Views, l.batch))
	l.batch = nil
	return l.Site
}

func (l *testLog) op(namespace, cluster, actor, opType string) Item {
	name := fmt.Sprint("op-", l.last.Seq+1)
	l.add(&record.Record{Command: &record.Command{Verb: record.CommandSubmit, Object: &record.Object{
		Ref: record.Ref{Kind: record.KindOpsRequest, Namespace: namespace, Name: name}, UID: name, Cluster: cluster, Writer: actor, Created: l.now,
		Manifest: fmt.Appendf(nil, `{"spec":{"type":%q,"clusterName":%q}}`, opType, cluster),
	}}})
	return Item{Site: l.Name, Seq: l.last.Seq, Time: l.now, Namespace: namespace, Cluster: cluster, Actor: actor, Type: opType}
}

func listAll(t testing.TB, sites []Site, q Query) (all Page, pages int) {
	for all = NewPage(); pages == 0 || all.Next != ""; pages++ {
		q.Cursor = all.Next
		page := must(List(t.Context(), sites, q))
		if q.Limit > 0 && page.Len() > q.Limit {
			t.Fatalf("a page of %d, with a limit of %d", page.Len(), q.Limit)
		}
		all.Add(page)
	}
	return all, pages
}

func ids(items []Item) (ids []string) {
	for _, i := range items {
		ids = append(ids, fmt.Sprint(i.Site, i.Seq))
	}
	return ids
}

func TestPagesOfSeveralSitesEqualAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	one := func(of ...string) string { return of[random.IntN(len(of))] }
	some := func(of ...string) []string {
		return [][]string{nil, nil, {one(of...)}, {one(of...), one(of...)}, {one(of...), "absent"}}[random.IntN(5)]
	}
	var sites []Site
	var ops []Item
	for _, name := range []string{"west", "east", "north"} {
		l := newLog(name, store.Memory())
		for range 50 {
			l.now = l.now.Add(time.Duration(random.IntN(2)) * time.Second)
			ops = append(ops, l.op(one("a", "b", "c"), one("x", "y"), one("alice", "al", "bob"), one("Stop", "Start")))
		}
		sites = append(sites, l.fold())
	}
	ops = Page{Items: ops}.Entries()
	found := 0
	for range 300 {
		q := Query{Namespaces: some("a", "b", "c"), Visible: some("a", "b", "c"), Sites: some("west", "east"), Clusters: some("x", "y"),
			Actors: some("alice", "al", "bob"), Types: some("Stop", "Start"), Limit: 1 + random.IntN(9), Where: one("", "", "item.seq % 2u == 0u"),
			Since: start.Add(time.Duration(random.IntN(8)) * time.Second), Until: start.Add(time.Duration(15+random.IntN(20)) * time.Second)}
		want := slices.DeleteFunc(slices.Clone(ops), func(i Item) bool {
			return !q.Namespaces.Has(i.Namespace) || !q.Visible.Has(i.Namespace) || !Namespaces(q.Sites).Has(i.Site) || !Namespaces(q.Clusters).Has(i.Cluster) ||
				!Namespaces(q.Actors).Has(i.Actor) || !Namespaces(q.Types).Has(i.Type) || i.Time.Before(q.Since) || !i.Time.Before(q.Until) || q.Where != "" && i.Seq%2 == 1
		})
		got, _ := listAll(t, sites, q)
		if found += len(want); !slices.Equal(ids(got.Items), ids(want)) {
			t.Fatalf("%+v:\ngot  %v\nwant %v", q, ids(got.Items), ids(want))
		}
	}
	if none, _ := listAll(t, sites, Query{Visible: Namespaces{}}); none.Len() > 0 || found < 1000 {
		t.Errorf("someone with no namespace sees %d entries; the queries found %d", none.Len(), found)
	}
}

func TestAPageHasABoundedCost(t *testing.T) {
	l := newLog("site", store.Memory())
	rare := l.op("a", "x", "alice", "Stop")
	for range maxSteps + 100 {
		l.op("a", "x", "bob", "Start")
		l.op("a", "x", "carol", "Stop")
	}
	sites := []Site{l.fold()}
	for name, c := range map[string]struct {
		Query
		found     []Item
		firstPage bool
	}{
		"an index leaps to a rare entry": {Query{Actors: []string{"alice"}, Types: []string{"STOP"}, Namespaces: Namespaces{"a"}}, []Item{rare}, true},
		"an expression has to look":      {Query{Where: `item.actor == "alice"`}, []Item{rare}, false},
		"two indexes never meet":         {Query{Actors: []string{"bob"}, Types: []string{"Stop"}}, nil, false},
	} {
		if got, pages := listAll(t, sites, c.Query); !slices.Equal(ids(got.Items), ids(c.found)) || (pages == 1) != c.firstPage {
			t.Errorf("%s: %v in %d pages", name, ids(got.Items), pages)
		}
	}
}

func TestGaps(t *testing.T) {
	l := newLog("site", store.Memory())
	hour := func(n int) time.Time { return start.Add(time.Duration(n) * time.Hour) }
	for i, r := range []*record.Record{
		{Epoch: &record.Epoch{UnwatchedSince: hour(2), Namespaces: []string{"a", "b"}}},
		{Checkpoint: &record.Checkpoint{UnwatchedSince: hour(6)}},
		{Epoch: &record.Epoch{UnwatchedSince: hour(10)}},
		{Checkpoint: &record.Checkpoint{}},
	} {
		l.now = hour(4 * (i + 1))
		l.add(r)
	}
	sites := []Site{l.fold()}
	for _, c := range []struct {
		Query
		want string
	}{
		{Query{}, "OtherNamespaces#2[a b] EngineDown#4[] WatchFailed#3[] EngineDown#2[] BeforeLog#1[]"},
		{Query{Since: hour(1), Until: hour(3)}, "EngineDown#2[]"},
		{Query{Since: hour(5), Until: hour(7), Namespaces: Namespaces{"a"}}, "WatchFailed#3[]"},
		{Query{Since: hour(5), Until: hour(6), Visible: Namespaces{"a", "c"}}, "OtherNamespaces#2[a]"},
		{Query{Since: hour(13)}, ""},
	} {
		var got []string
		for _, g := range must(List(t.Context(), sites, c.Query)).Unwatched {
			got = append(got, fmt.Sprintf("%s#%d%v", g.Reason, g.Seq, g.Watched))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v, want %s", c.Query, got, c.want)
		}
	}
}

func TestEveryGapIsInTheFirstPage(t *testing.T) {
	l := newLog("site", store.Memory())
	for range maxGaps + 5 {
		since := l.now
		l.now = l.now.Add(time.Minute)
		l.add(&record.Record{Epoch: &record.Epoch{UnwatchedSince: since}})
		l.now = l.now.Add(time.Minute)
		l.add(&record.Record{Checkpoint: &record.Checkpoint{CaughtUp: true}})
		l.op("a", "x", "alice", "Stop")
	}
	sites := []Site{l.fold()}
	first := must(List(t.Context(), sites, Query{Limit: 1}))
	latest, rest := first.Unwatched[0], first.Unwatched[len(first.Unwatched)-1]
	if len(first.Unwatched) != maxGaps+1 || rest.Reason != GapMany || !rest.Until.Equal(start.Add(10*time.Minute)) {
		t.Errorf("%d gaps, and the last is %+v", len(first.Unwatched), rest)
	}
	if latest.Until.Sub(latest.Since) != 2*time.Minute {
		t.Errorf("a gap must last until the engine has caught up: %+v", latest)
	}
	if second := must(List(t.Context(), sites, Query{Cursor: first.Next})); len(second.Unwatched) > 0 {
		t.Errorf("the second page repeats %d gaps", len(second.Unwatched))
	}
	catchingUp := Query{Since: start.Add(80 * time.Second), Until: start.Add(90 * time.Second)}
	if gaps := must(List(t.Context(), sites, catchingUp)).Unwatched; len(gaps) != 1 {
		t.Errorf("while the engine caught up: %+v", gaps)
	}
}

func TestBadQueries(t *testing.T) {
	l := newLog("site", store.Memory())
	l.op("a", "x", "alice", "Stop")
	sites := []Site{l.fold()}
	ten := "[0,1,2,3,4,5,6,7,8,9].all(x, "
	for want, q := range map[string]Query{
		"undefined field 'user'": {Where: `item.user == "alice"`},
		"true or false":          {Where: `item.actor`},
		"Syntax error":           {Where: `item.actor = "alice"`},
		"cost limit":             {Where: strings.Repeat(ten, 8) + "item.seq > 0u" + strings.Repeat(")", 8)},
		"exceeds limit":          {Where: strings.Repeat("true && ", 600) + "true"},
		"not a cursor":           {Cursor: "7"},
		"must be before":         {Since: start, Until: start},
	} {
		if _, err := List(t.Context(), sites, q); !errors.Is(err, explain.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	where := `item.namespace == "a" && item.type == "Stop" && item.time < timestamp("2027-01-01T00:00:00Z") && item.request["clusterName"] == "x" &&
		!item.changes.exists(c, c.field == "x") && size(item.revertedBy) == 0 && item.claimedChangeRef == ""`
	if page := must(List(t.Context(), sites, Query{Where: where})); page.Len() != 1 {
		t.Errorf("%+v", page)
	}
}

func TestCSVHoldsNoFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", " =1": "' =1", "＝1": "'＝1", `a;"=1`: `a;'"=1`,
		"\t=1": `\t=1`, "a\r\n=1": `a\r\n=1`, "\x1b[2J": `\x1b[2J`, `O'Brien, "ops"`: `O'Brien, "ops"`, "a-b=c@d": "a-b=c@d",
	} {
		var b bytes.Buffer
		must(0, WriteCSV(&b, Page{Items: []Item{{Actor: text, ChangeRef: text, Cause: text}}}, true))
		rows := must(csv.NewReader(&b).ReadAll())
		for _, column := range []string{"actor", "claimed_change_ref", "cause"} {
			if got := rows[1][slices.Index(rows[0], column)]; got != want {
				t.Errorf("%s %q became %q, want %q", column, text, got, want)
			}
		}
	}
}

// BenchmarkFilteredPage reads the same pages from logs of two lengths, on Pebble. One record in ten is an op.
func BenchmarkFilteredPage(b *testing.B) {
	for _, records := range []uint64{50_000, 1_000_000} {
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			views := must(pebble.Open(b.TempDir()))
			defer views.Close()
			l := newLog("site", views)
			for n := 0; l.last.Seq < records; n++ {
				l.now = l.now.Add(time.Second)
				if n == 0 {
					l.op("ns-0", "db-0", "rare", "Stop")
				}
				l.op(fmt.Sprint("ns-", n%5), fmt.Sprint("db-", n%101), fmt.Sprint("user-", n%7), []string{"Stop", "Start", "Restart"}[n%3])
				for range 9 {
					l.add(&record.Record{Observation: &record.Object{Ref: record.Ref{Kind: record.KindPod, Namespace: "ns-0", Name: "pod"}, UID: "pod", Cluster: "db-0"}})
				}
			}
			sites := []Site{l.fold()}
			for _, c := range []struct {
				name string
				Query
			}{
				{"actor", Query{Actors: []string{"user-1"}}},
				{"actor+type+namespace", Query{Actors: []string{"user-1"}, Types: []string{"Stop"}, Namespaces: Namespaces{"ns-2"}}},
				{"oldest", Query{Actors: []string{"rare"}, Types: []string{"Stop"}}},
				{"range", Query{Types: []string{"Stop"}, Until: start.Add(time.Hour)}},
				{"where", Query{Where: `item.actor == "nobody"`}},
			} {
				b.Run(c.name, func(b *testing.B) {
					for c.Limit = 40; b.Loop(); {
						must(List(b.Context(), sites, c.Query))
					}
				})
			}
		})
	}
}
