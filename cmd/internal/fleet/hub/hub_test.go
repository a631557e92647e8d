package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/sandbox"
)

func (h *testHub) segments(site string) []segment.File {
	return get(segment.List(h.Folder.path(sitesDir, site, "segments")))(h.t)
}

// replay is the site's own. Some decisions diverge there too, since the script's records get new times.
func (s *testSite) replay(subject explain.Subject) explain.Report {
	report := get(client.InProcess(server.NewHandler(server.Options{Views: s.views})).Replay(s.t.Context(), subject))(s.t)
	if report.Decisions == 0 {
		s.t.Fatal("the site has nothing to replay")
	}
	return report
}

func counts(r explain.Report) string { return fmt.Sprint(r.Decisions, r.Diverged) }

func TestAnswersForAllSites(t *testing.T) {
	t.Parallel()
	h, ctx := startHub(t), t.Context()
	a, b := h.site("a").start().playAll(), h.site("b").start()
	b.play(b.midway())
	h.site("never")
	h.awaitCopy(a)
	h.awaitCopy(b)
	equal(t, "segments, which only a mirror that fails calls for", len(h.segments("a")), 0)
	all := h.client("")

	why := get(all.Why(ctx, explain.Subject{}))(t)
	if len(why.Items) != 1 || why.Items[0].Site != "b" || why.Items[0].Name != "grow-2" || len(why.Sites) != 3 ||
		why.Sites[0].LastContact.IsZero() {
		t.Errorf("why: %+v", why)
	}
	equal(t, "a site that never dialled", why.Sites[2].State, explain.SiteSilent)

	var ops []string
	for q := (audit.Query{Limit: 1, Types: []string{"VerticalScaling"}}); ; {
		page := get(all.Audit(ctx, q))(t)
		for _, item := range page.Items {
			ops = append(ops, item.Site+"/"+item.Name+"/"+item.Phase)
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			break
		}
	}
	equal(t, "audit", strings.Join(ops, " "), "a/grow-2/Succeed b/grow-2/Running a/grow-1/Succeed b/grow-1/Succeed")
	equal(t, "ops of two named sites", len(get(all.Audit(ctx, audit.Query{Sites: []string{"a", "never"}}))(t).Items), 2)
	_, err := all.Audit(ctx, audit.Query{Sites: []string{"a", "c"}})
	fails(t, err, `site "c" not found`)

	_, err = all.Timeline(ctx, explain.Subject{Op: "grow-1"}, explain.Window{})
	fails(t, err, "name one with --site: a, b")
	_, err = all.Timeline(ctx, explain.Subject{Op: "shrink"}, explain.Window{})
	equal(t, "an unknown op is not found", client.IsNotFound(err), true)
	timeline := get(h.client("b").Timeline(ctx, explain.Subject{Op: "grow-1"}, explain.Window{}))(t)
	if timeline.Op.Site != "b" || timeline.Site.LastContact.IsZero() || len(timeline.Entries) == 0 {
		t.Errorf("timeline: %+v", timeline)
	}
	mortem := get(h.client("b").Report(ctx, explain.Subject{Op: "grow-1"}, time.Time{}, time.Time{}, true))(t)
	if mortem.Site != "b" || len(mortem.Changes) == 0 || !strings.Contains(mortem.Logs.Note, "reach no hub") {
		t.Errorf("report: %+v", mortem)
	}

	own := a.replay(explain.Subject{})
	own.Add(b.replay(explain.Subject{}))
	equal(t, "replay", counts(get(all.Replay(ctx, explain.Subject{}))(t)), counts(own))
	if report := h.verify("a"); report.Fault != nil || report.Signed != a.head() {
		t.Errorf("verify: %+v", report)
	}

	// No route may fail on a site that has no record yet.
	for _, route := range []string{
		"status", "clusters", "why", "timeline", "replay", "moment", "audit", "checkpoint", "verify", "log", "export", "records/1",
		"objects?kind=Pod&",
	} {
		answer := httptest.NewRecorder()
		if !strings.Contains(route, "?") {
			route += "?"
		}
		h.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "http://localhost/api/v1/"+route+"site=never", nil))
		if answer.Code >= http.StatusInternalServerError {
			t.Errorf("%s: %d %s", route, answer.Code, answer.Body)
		}
	}
}

func TestACutOffSiteGoesOnAndIsCaughtUp(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a, cable := h.site("a"), newWire(t, h.LeafListen)
	a.hub = cable.address
	a.start().play(a.midway())
	h.awaitCopy(a)
	sandbox.Eventually(t, "the site to learn what the hub holds", func() error {
		if mirrored := get(a.log.Mirrored(t.Context()))(t); mirrored != a.head() {
			return fmt.Errorf("it has noted %d", mirrored)
		}
		return nil
	})

	cable.cut(true)
	a.playAll()
	h.awaitState("a", explain.SiteSilent)
	why := get(h.client("").Why(t.Context(), explain.Subject{}))(t)
	if len(why.Items) != 1 || why.Items[0].Waits[0].Reason != record.ReasonSiteSilent || why.Items[0].Waits[0].Object != "Site/a" {
		t.Errorf("why: %+v", why)
	}
	auditShows(t, h, audit.GapSiteSilent)
	if done := a.archive(); !done.HeldBack || done.First != uint64(a.midway())+1 {
		t.Errorf("the hub has %d records, and archiving did %+v", a.midway(), done)
	}

	cable.cut(false)
	h.awaitCopy(a)
	equal(t, "unfinished ops", len(get(h.client("").Why(t.Context(), explain.Subject{}))(t).Items), 0)
	equal(t, "segments, which only a mirror that fails calls for", len(h.segments("a")), 0)

	cable.cut(true)
	a.observe("late", 5)
	must(t, a.log.Unmirror(t.Context()))
	equal(t, "the first record once the site has left", a.archive().First, a.head())
}

// auditShows checks that a gap which still lasts leads the first page, and the CSV.
func auditShows(t *testing.T, h *testHub, reason string) {
	t.Helper()
	page := get(h.client("").Audit(t.Context(), audit.Query{Limit: 1}))(t)
	if gap := page.Unwatched[0]; gap.Reason != reason || gap.Site != "a" || gap.Since.IsZero() || !gap.Until.IsZero() {
		t.Errorf("the first gap is %+v, and should be a lasting %s", gap, reason)
	}
	var table strings.Builder
	must(t, audit.WriteCSV(&table, page, true))
	if rows := strings.Split(table.String(), "\n"); !strings.Contains(rows[1], ",Unwatched,"+reason+",") {
		t.Errorf("the CSV does not begin with the gap:\n%s", &table)
	}
}

func TestARestartOfEitherSideLosesNothing(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a").start().observe("first", 10)
	h.awaitCopy(a)
	h.Close()
	a.observe("second", 10)
	h.start()
	h.awaitCopy(a)

	a.stop()
	a.keys = get(proof.ParseKeys(get(proof.Rotated(a.keys))(t)))(t)
	a.start().observe("third", 10)
	h.awaitCopy(a)
	equal(t, "keys after a rotation", len(h.verify("a").Keys), 2)
	equal(t, "segments, which only a mirror that fails calls for", len(h.segments("a")), 0)

	// The views come back from the hub's own copy.
	head := a.head()
	a.stop()
	h.Close()
	must(t, os.RemoveAll(h.Folder.path(sitesDir, "a", "views")))
	h.start()
	if site := h.await("a", "folded", func(site explain.Site) bool { return site.Folded == head }); site.LastContact.IsZero() ||
		site.Signed != head {
		t.Errorf("the hub has forgotten: %+v", site)
	}
}

// More than the feed's window must pass, which takes the mirror's acknowledgements.
func TestALongLogComesThroughTheMirror(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.awaitCopy(h.site("a").start().observe("many", 2200))
	equal(t, "segments, which only a mirror that fails calls for", len(h.segments("a")), 0)
}

func TestWhatTheMirrorLacksIsFetched(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a")
	a.hub = ""
	a.start().playAll()
	must(t, a.log.Unmirror(t.Context()))
	equal(t, "where the stream begins", a.archive().First, a.head())
	a.stop()
	a.hub = h.LeafListen
	a.start()
	h.awaitCopy(a)
	h.awaitCopy(a.observe("enrolled", 3))
	equal(t, "segments of a site that had archived", len(h.segments("a")), 1)

	must(t, log.DeleteMirror(t.Context(), h.find("a").js, "a"))
	h.awaitCopy(a.observe("after the mirror was lost", 3))

	h.Close()
	first := h.segments("a")[0].Path
	damaged := get(os.ReadFile(first))(t)
	damaged[len(damaged)/2] ^= 1
	must(t, os.Remove(first))
	must(t, os.WriteFile(first, damaged, 0o600))
	must(t, os.RemoveAll(h.Folder.path(sitesDir, "a", "views")))
	h.start()
	h.awaitCopy(a.observe("after a segment was damaged", 3))
	archived := explain.Subject{Op: "grow-1"}
	equal(t, "the replay of an archived op", counts(get(h.client("").Replay(t.Context(), archived))(t)), counts(a.replay(archived)))
}

// The site may trim whatever the hub's views have, so a fetch that breaks off must leave that on disk.
func TestAFetchThatBreaksOffIsKept(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a")
	a.hub = ""
	a.start().observe(strings.Repeat("long", 250), 600)
	must(t, a.log.Unmirror(t.Context()))
	head := a.archive().First
	a.stop()
	h.awaitState("a", explain.SiteSilent)
	folded := func() uint64 { return h.find("a").snapshot.Load().folded }
	a.hub, a.active = h.LeafListen, func() error {
		if folded() > 0 {
			return errors.New("silent after the first batch")
		}
		return nil
	}
	a.start()
	sandbox.Eventually(t, "the first batch to be filed", func() error {
		if files := h.segments("a"); len(files) != 1 || files[0].Last != folded() || folded() >= head {
			return fmt.Errorf("%d of %d records are folded, and the segments are %v", folded(), head, files)
		}
		return nil
	})
}

func TestAHubFromABackupCatchesUp(t *testing.T) {
	t.Parallel()
	h, backup := startHub(t), filepath.Join(t.TempDir(), "backup")
	a := h.site("a").start().observe("first", 10)
	h.awaitCopy(a)
	h.Close()
	must(t, os.CopyFS(backup, os.DirFS(string(h.Folder))))
	h.start()
	h.awaitCopy(a.observe("second", 10))
	sandbox.Eventually(t, "the site to trim what the backup lacks", func() error {
		if done := a.archive(); done.First != a.head() {
			return fmt.Errorf("%+v", done)
		}
		return nil
	})
	h.Close()
	h.options.Folder = Folder(backup)
	h.start()
	h.awaitCopy(a.observe("third", 10))
}

func TestAlarms(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reason, detail string
		// restore says whether the site goes back to an earlier copy of its folder, and then is what it appends.
		restore bool
		then    int
	}{
		"recreated": {alarmRecreated, "the site now has log", false, 40},
		"rewritten": {alarmRewritten, "is not the one that the hub holds", true, 40},
		"shortened": {alarmRewritten, "the site's log ends at record 14, and it had 22", true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, earlier := startHub(t), t.TempDir()
			a := h.site("a").start().observe("common", 10)
			h.awaitCopy(a)
			a.stop()
			if c.restore {
				must(t, os.CopyFS(earlier, os.DirFS(a.dir)))
			}
			h.awaitCopy(a.start().observe("true", 10))
			held := get(a.signer.Head(a.views))(t)
			_, err := h.Folder.Accept(t.Context(), "a")
			fails(t, err, "nothing to accept")

			a.stop()
			a.dir, a.hub = earlier, ""
			a.start().observe("false", c.then).stop()
			a.hub = h.LeafListen
			a.start()
			site := h.awaitAlarm("a", c.reason)
			if !strings.Contains(site.Alarm.Detail, c.detail) || site.Folded != held.Size || site.Log != held.Log {
				t.Errorf("the alarm: %+v %+v", site, site.Alarm)
			}
			auditShows(t, h, audit.GapSiteAlarm)
			h.Close()
			h.start()
			h.awaitAlarm("a", c.reason)
			if fault := h.verify("a").Fault; fault == nil || !strings.Contains(fault.Problem, c.reason) {
				t.Errorf("verify: %v", fault)
			}

			equal(t, "the old log's name", get(h.Folder.Accept(t.Context(), "a"))(t), "a.1")
			h.awaitCopy(a)
			h.Close()
			must(t, os.RemoveAll(h.Folder.path(sitesDir, "a.1", "views")))
			h.start()
			h.awaitState("a.1", explain.SiteSetAside)
			old := get(proof.Verify(h.client("a.1").Log(t.Context()), a.keys, proof.Held{Earlier: held.Checkpoint}))(t)
			if old.Fault != nil || old.Records != held.Size {
				t.Errorf("the log that was set aside: %+v", old)
			}
		})
	}
}

// A site that signs one history and sends another has links that hold, so only the root shows it.
func TestASignedHeadMustFitTheRecords(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a").start().observe("true", 10)
	h.awaitCopy(a)
	promised := get(a.signer.Head(a.views))(t).Head
	promised.Size += 5
	h.Close()
	path := h.Folder.path(sitesDir, "a", ledgerFile)
	known := get(load[ledger](path))(t)
	known.Promised = signedHead{promised, get(a.keys.Checkpoint(promised))(t)}
	must(t, save(path, known))
	a.observe("other", 10)
	h.start()
	equal(t, "the alarm", h.awaitAlarm("a", alarmRewritten).Alarm.Detail,
		"records 1 to 16 do not give the root that the site signed for them")
	equal(t, "the evidence", get(load[ledger](path))(t).Conflicting, known.Promised.Note)
}

func (h *testHub) subscribe(credentials string) (*nats.Conn, error) {
	conn, err := nats.Connect("tls://"+h.EventsListen, nats.UserCredentials(credentials), nats.RootCAs(credentials), nats.NoReconnect(),
		nats.Timeout(sandbox.Timeout), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err == nil {
		h.t.Cleanup(conn.Close)
	}
	return conn, err
}

func TestOpResultsAreCloudEvents(t *testing.T) {
	t.Parallel()
	h, pager := startHub(t), Member{Name: "pager", Subscriber: true}
	credentials := enrol(t, h.Folder, pager)
	conn := get(h.subscribe(credentials))(t)
	live := get(conn.SubscribeSync("opslog.ops.a.*.meta.succeeded"))(t)
	must(t, conn.Flush())
	a := h.site("a").start().playAll()

	message := get(live.NextMsg(sandbox.Timeout))(t)
	var event map[string]any
	must(t, json.Unmarshal(message.Data, &event))
	data := event["data"].(map[string]any)
	equal(t, "the event", fmt.Sprintln(message.Subject, message.Header.Get("Content-Type"), event["specversion"], event["source"],
		event["type"], event["subject"]),
		"opslog.ops.a.default.meta.succeeded application/cloudevents+json 1.0 /opslog/sites/a io.opslog.op.succeeded default/grow-1\n")
	equal(t, "its data", fmt.Sprintln(data["site"], data["cluster"], data["type"], data["phase"], data["progress"], data["actor"],
		data["verified"]),
		"a meta VerticalScaling Succeed 3/3 kubectl false\n")
	get(time.Parse(time.RFC3339, event["time"].(string)))(t)
	get(live.NextMsg(sandbox.Timeout))(t)

	// As after a crash, the hub has not noted what it published.
	h.Close()
	path := h.Folder.path(sitesDir, "a", ledgerFile)
	known := get(load[ledger](path))(t)
	known.Published = 0
	must(t, save(path, known))
	h.start()
	h.awaitCopy(a.observe("more", 1))
	conn = get(h.subscribe(credentials))(t)
	js := get(jetstream.New(conn))(t)
	consumer := get(js.CreateOrUpdateConsumer(t.Context(), eventsStream, jetstream.ConsumerConfig{Durable: "pager"}))(t)
	equal(t, "events in the stream", consumer.CachedInfo().NumPending, 2)
	must(t, get(consumer.Next())(t).DoubleAck(t.Context()))

	must(t, conn.Publish("opslog.ops.a.default.meta.failed", []byte("{}")))
	must(t, conn.Flush())
	fails(t, conn.LastError(), "Permissions Violation")

	must(t, h.Folder.Revoke(t.Context(), pager))
	_, err := h.subscribe(credentials)
	fails(t, err, "Authorization Violation")
}

func TestTheFolderIsGuarded(t *testing.T) {
	t.Parallel()
	h, ignore := startHub(t), func([]byte) error { return nil }
	_, err := Start(t.Context(), h.options)
	fails(t, err, "another hub is using")
	second := h.options
	second.Folder = Folder(t.TempDir())
	_, err = Start(t.Context(), second)
	fails(t, err, "address already in use")

	h.site("a")
	fails(t, h.Folder.Enrol(t.Context(), Member{Name: "a"}, false, ignore), "enrolled already")
	fails(t, h.Folder.Enrol(t.Context(), Member{Name: "a.>"}, false, ignore), "lower-case letters")
	fails(t, h.Folder.Revoke(t.Context(), Member{Name: "b"}), "never enrolled")
	fails(t, Folder(t.TempDir()).Enrol(t.Context(), Member{Name: "a"}, false, ignore), "no hub's data folder")

	h.Close()
	newer := []byte(`{"format": 2, "data": []}`)
	must(t, os.WriteFile(h.Folder.path(membersFile), newer, 0o600))
	_, err = Start(t.Context(), h.options)
	fails(t, err, "use the newer opslog")
	must(t, os.Remove(h.Folder.path(keysFile)))
	_, err = Start(t.Context(), h.options)
	fails(t, err, "restore it from a backup")
}
