package auditor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

func summaryHour(n int) time.Time { return time.Date(2026, 1, 1, n, 0, 0, 0, time.UTC) }

// A summedLog begins at hour 0, and is served at hour 10.
type summedLog struct {
	t       *testing.T
	site    string
	records []*record.Record
	term    uint64
}

func (l *summedLog) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// newSummedLog has ops in the namespace shop at hour 1, a gap from hour 2 to 3, and an op in prod at hour 4.
func newSummedLog(t *testing.T, site string, ops int) *summedLog {
	l := &summedLog{t: t, site: site}
	l.add(0, record.Record{Epoch: &record.Epoch{}})
	for range ops {
		l.op(1, "shop", "kubectl")
	}
	l.add(3, record.Record{Epoch: &record.Epoch{UnwatchedSince: summaryHour(2)}})
	l.op(4, "prod", "evil\x1b[2J\nWatched")
	return l
}

func (l *summedLog) add(hour int, r record.Record) {
	if r.Epoch != nil {
		l.term++
	}
	r.Site, r.Log, r.Term, r.Seq, r.Time = l.site, "log", l.term, uint64(len(l.records)+1), summaryHour(hour)
	if len(l.records) > 0 {
		r.Prev = l.records[len(l.records)-1].Hash
	}
	raw, err := record.Encode(&r)
	l.check(err)
	decoded, err := record.Decode(raw)
	l.check(err)
	l.records = append(l.records, decoded)
}

func (l *summedLog) op(hour int, namespace, writer string) {
	name := fmt.Sprint("op-", len(l.records)+1)
	l.add(hour, record.Record{Command: &record.Command{Verb: record.CommandSubmit, Object: &record.Object{
		Ref: record.Ref{Kind: record.KindOpsRequest, Namespace: namespace, Name: name}, UID: name, Cluster: "db", Writer: writer,
		Created: summaryHour(hour), Manifest: []byte(`{"spec":{"type":"Stop","clusterName":"db","force":true}}`),
	}}})
}

func (l *summedLog) stored(context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for _, r := range l.records {
			if !yield(r.Raw, nil) {
				return
			}
		}
	}
}

func (l *summedLog) options() server.Options {
	views := store.Memory()
	_, err := projector.Apply(views, l.records)
	l.check(err)
	keys, err := proof.RotateFile(filepath.Join(l.t.TempDir(), "signing.key"))
	l.check(err)
	return server.Options{Views: views, Site: l.site, Now: func() time.Time { return summaryHour(10) },
		Signer: &audit.Signer{Keys: func() *proof.Keys { return keys }, Log: l.stored}}
}

func serveSummed(t *testing.T, handler http.Handler) string {
	listener := httptest.NewServer(handler)
	t.Cleanup(listener.Close)
	return "--server=" + listener.URL
}

func runAuditor(t *testing.T, args ...string) (string, error) {
	var out bytes.Buffer
	root := &cobra.Command{SilenceUsage: true}
	root.AddCommand(Commands(nil)...)
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(io.Discard)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

// summaryWith runs audit --summary in both formats, and checks its exit status and its text.
func summaryWith(t *testing.T, status int, args []string, texts ...string) (report summaryReport) {
	t.Helper()
	args = append([]string{"audit", "--summary"}, args...)
	text, err := runAuditor(t, args...)
	if t.Log("\n" + text); console.ExitCode(err) != status {
		t.Fatalf("want status %d, got %v", status, err)
	}
	for _, want := range texts {
		if !strings.Contains(text, want) {
			t.Errorf("the text lacks %q", want)
		}
	}
	if strings.Contains(text, "\x1b") || strings.Count(text, "\nWatched") != 1 {
		t.Error("a name has become more than text")
	}
	printed, _ := runAuditor(t, append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(printed), &report); err != nil || strings.Contains(printed, "null") {
		t.Fatalf("%v: %.2000s", err, printed)
	}
	return report
}

func TestSummaryOfAnEngine(t *testing.T) {
	const ops = audit.MaxLimit + 5
	engine := serveSummed(t, server.NewHandler(newSummedLog(t, "east", ops).options()))
	all := summaryWith(t, 0, []string{engine, "-A"}, "2026-01-01T00:00:00Z to 2026-01-01T10:00:00Z", "It starts where the log does.",
		"It ends now.", "east: 90% of the period", "no engine is known to have run", "signed through record 1008", "damage, not forgery",
		"No approval: 1006 of 1006 changes", "and 1001 more; -o wide or -o json lists all", "submitted with force")
	if all.Changes != ops+1 || len(all.NoTicket.Entries) != ops+1 || len(all.Watched[0].Gaps) != 1 || *all.VerifiedPercent != 0 {
		t.Errorf("%d changes, %d without a ticket, %+v", all.Changes, len(all.NoTicket.Entries), all.Watched)
	}
	some := summaryWith(t, 0, []string{engine, "-n", "prod", "--type", "Stop", "--since", "2025-12-31T14:00:00Z", "--until", "2026-04-01"},
		"only namespace prod, with --type Stop", "It ends now, and not at 2026-04-01T00:00:00Z as asked.", "the log had not begun")
	if some.Changes != 1 || some.Watched[0].WatchedPercent != 45 {
		t.Errorf("%d changes, %+v", some.Changes, some.Watched)
	}
	summaryWith(t, 0, []string{engine, "-A", "--since", "2026-01-01T05:00:00Z"}, "east: 100% of the period", "Entries: 0")
}

func TestSummaryCountsGapsThatAreTooManyToList(t *testing.T) {
	l := newSummedLog(t, "east", 1)
	for range 1100 {
		l.add(5, record.Record{Epoch: &record.Epoch{UnwatchedSince: summaryHour(4)}})
	}
	engine := serveSummed(t, server.NewHandler(l.options()))
	summaryWith(t, 0, []string{engine, "-A"}, "Period:  2026-01-01T00:00:00Z", "east: 50% of the period", "too many gaps to list")
}

func TestSummaryOfAnEngineThatIsCutOffOrHasNoLog(t *testing.T) {
	options := newSummedLog(t, "east", 1).options()
	options.Signer, options.Ready = nil, func() error { return io.EOF }
	options.Stalled = func() (time.Time, bool) { return summaryHour(8), true }
	summaryWith(t, 2, []string{serveSummed(t, server.NewHandler(options)), "-A"}, "east: 70% of the period", "could NOT BE CHECKED")
}

func TestSummaryOfAHub(t *testing.T) {
	var logs []server.HubLog
	for _, site := range []explain.Site{
		{Name: "east", Log: "log", State: explain.SiteConnected, LastContact: summaryHour(10)},
		{Name: "west", Log: "log", State: explain.SiteSilent, LastContact: summaryHour(6), Summary: "the link is down"},
	} {
		l := newSummedLog(t, site.Name, 2)
		options := l.options()
		if site.Name == "west" {
			l.records = slices.Delete(l.records, 1, 2)
		}
		logs = append(logs, server.HubLog{Site: site, Borrow: func() (server.Options, func()) { return options, func() {} }})
	}
	hub := serveSummed(t, server.NewHubHandler(server.HubOptions{Logs: func() []server.HubLog { return slices.Clone(logs) }}))
	args := []string{hub, "-A", "--until", "2026-01-01T10:00:00Z"}
	both := summaryWith(t, 1, args, "east: 90% of", "west: 50% of", "east: The log verifies",
		"west: The log does NOT VERIFY", "west/prod/db")
	one := summaryWith(t, 0, append(args, "--site", "east"))
	if both.Changes != 6 || one.Changes != 3 || len(one.Logs) != 1 {
		t.Errorf("%d changes at both sites; at one, %d and %+v", both.Changes, one.Changes, one.Logs)
	}
}

func TestSummaryOfFiles(t *testing.T) {
	whole := summaryWith(t, 0, []string{"--from", "testdata/format-1.bundle"}, "It ends where the file does.", "verified as it was read")
	if d := whole.DurationsByType; len(d) != 1 || d[0].Type != "VerticalScaling" {
		t.Errorf("durations: %+v", d)
	}

	t.Log("a bundle of a range does not vouch for the time before it")
	l, late := newSummedLog(t, "east", 1), filepath.Join(t.TempDir(), "late.bundle")
	_, err := runAuditor(t, "export", serveSummed(t, server.NewHandler(l.options())), "-A", "--since", "2026-01-01T04:00:00Z", "--to", late)
	l.check(err)
	summaryWith(t, 0, []string{"--from", late, "--since", "2025-01-01"}, "Period:  2026-01-01T04:00:00Z", "It starts where the bundle does")

	cluster := `{"apiVersion":"apps.kubeblocks.io/v1","kind":"Cluster","metadata":{"namespace":"shop","name":"db","uid":"1",` +
		`"resourceVersion":"1","generation":1,"creationTimestamp":"2026-01-01T01:00:00Z"},"spec":{}}`
	trace := `{"type":"ADDED","time":"2026-01-01T02:00:00Z","object":` + cluster + "}"
	for kind, content := range map[string]string{"dump": cluster, "trace": trace} {
		path := filepath.Join(t.TempDir(), "file.json")
		l.check(os.WriteFile(path, []byte(content), 0o600))
		report := summaryWith(t, 0, []string{"--from", path, "--now", "2026-06-01T00:00:00Z"}, "A "+kind+" is not signed")
		if report.Watched[0].WatchedPercent != 0 {
			t.Errorf("one moment of a %s: %+v", kind, report.Watched)
		}
	}
}

func TestSummaryRefusesWhatItCannotMean(t *testing.T) {
	for flag, want := range map[string]string{
		"--output=CSV": "text or -o json", "--limit=0": "no --limit or --cursor", "--cursor=1": "no --limit or --cursor",
		"--since=2999-01-01": "nothing later is known", "--until=2001-01-01": "nothing is known of the time before",
	} {
		_, err := runAuditor(t, "audit", "--summary", "--from", "testdata/format-1.bundle", flag)
		if console.ExitCode(err) != 2 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
}

func TestAHubThatLagsSaysSo(t *testing.T) {
	options := newSummedLog(t, "east", 1).options()
	site := server.HubLog{Site: explain.Site{Name: "east", Log: "log", State: explain.SiteConnected, Lag: 3},
		Borrow: func() (server.Options, func()) { return options, func() {} }}
	hub := serveSummed(t, server.NewHubHandler(server.HubOptions{Logs: func() []server.HubLog { return []server.HubLog{site} }}))
	out, err := runAuditor(t, "audit", hub, "-A")
	if err != nil || !strings.HasPrefix(out, "Not watched:\n  east 2026-01-01T04:00:00Z to now: the hub does not have the site's latest") {
		t.Errorf("%v\n%s", err, out)
	}
}
