package web_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/test/browser"
)

const notWatched = `[aria-label="Not watched"]`

// twoNamespaces has the Cluster orders in shop, and meta and docs in prod, each with an op.
func twoNamespaces() *stream {
	s := newStream()
	s.healthy("orders")
	s.op("orders", "wake-orders", "Succeed")
	moved := strings.ReplaceAll(s.String(), `"namespace":"prod"`, `"namespace":"shop"`)
	s.Reset()
	s.WriteString(moved)
	for _, name := range []string{"meta", "docs"} {
		s.healthy(name)
		s.op(name, "wake-"+name, "Failed")
	}
	return s
}

// shownRecords waits for the trail to be up to date, and returns the record of each row.
func shownRecords(p *browser.Page) []string {
	p.Await(`$("main[data-state=ready][aria-busy=false]")`)
	return browser.Eval[[]string](p, `[...document.querySelectorAll(".trail tbody tr")].map((row) => row.dataset.key.split(" ").at(-1))`)
}

// typeAndDownload gives the page no time between the last key and the click.
func typeAndDownload(p *browser.Page, field, text, button, file string) string {
	p.Run(`addEventListener("click", () => ($($1).value = $2), {capture: true, once: true})`, "[name="+field+"]", text)
	return p.Download(button, file)
}

func csvRecords(t *testing.T, path string) (records []string) {
	content, err := os.ReadFile(path)
	must(t, err)
	rows, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	must(t, err)
	for _, row := range rows[1:] {
		if row[slices.Index(rows[0], "kind")] != "Unwatched" {
			records = append(records, row[slices.Index(rows[0], "record")])
		}
	}
	return records
}

func bundleRecords(t *testing.T, path string) (records []string) {
	content, err := os.ReadFile(path)
	must(t, err)
	b, err := replay.FoldBundle(t.Context(), bytes.NewReader(content))
	must(t, err)
	page, err := audit.List(t.Context(), []audit.Site{{Name: b.Site, Views: b.Views}}, audit.Query{})
	must(t, err)
	for _, entry := range page.Entries() {
		records = append(records, fmt.Sprint(entry.Seq))
	}
	return records
}

func TestADownloadHoldsWhatThePageShows(t *testing.T) {
	t.Parallel()
	e := newSignedEngine(t, twoNamespaces())
	p := browser.Open(t, e.url)
	for _, c := range []struct {
		address, field, typed, button, file, rows string
		read                                      func(*testing.T, string) []string
	}{
		{"", "namespace", "shop", "CSV", "opslog-audit.csv", "wake-orders ClusterCreated", csvRecords},
		{"?namespace=shop", "namespace", "prod", "CSV", "opslog-audit.csv", "wake-docs .* wake-meta ClusterCreated", csvRecords},
		{"?namespace=prod", "where", "item.name == 'wake-meta'", "CSV", "opslog-audit.csv", "wake-meta", csvRecords},
		{"", "namespace", "shop", "Bundle", "opslog.bundle", "wake-orders ClusterCreated", bundleRecords},
		{"", "cluster", "prod/meta", "Bundle", "opslog.bundle", "wake-meta ClusterCreated", bundleRecords},
		{"?namespace=prod", "since", "2026-01-31T09:00:05Z", "Bundle", "opslog.bundle", "wake-docs ClusterCreated", bundleRecords},
	} {
		p.Go(e.url + "#/audit" + c.address)
		p.Shows(".trail", "wake-")
		saved := c.read(t, typeAndDownload(p, c.field, c.typed, c.button, c.file))
		lists(p, "^"+c.rows+"$")
		if shown := shownRecords(p); !slices.Equal(saved, shown) {
			t.Errorf("%s with %s %q: it holds records %v, and the page shows %v", c.button, c.field, c.typed, saved, shown)
		}
	}
}

func TestABundleThatWouldHoldMoreIsRefused(t *testing.T) {
	t.Parallel()
	e := newSignedEngine(t, twoNamespaces())
	e.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/export") {
			t.Errorf("the page asked for %s", r.URL)
		}
		return false
	})
	p := browser.Open(t, e.url)
	for _, c := range []struct{ field, typed, want string }{
		{"cluster", "meta", "Fill in Namespace"}, {"namespace", "shop,prod", "Download one for each"},
		{"actor", "alice", "narrowed by Actor"}, {"type", "Start", "narrowed by Type"},
		{"phase", "Failed", "narrowed by Phase"}, {"where", "item.verified", "download the CSV"},
	} {
		p.Go(e.url + "#/audit")
		p.Shows(".trail", "wake-")
		p.Click("[name="+c.field+"]", "")
		p.Type(c.typed)
		p.Click("button", "Bundle")
		p.Shows(".toast", "Not downloaded", c.want)
	}
}

func TestAUserIsToldWhatTheyMayNotRead(t *testing.T) {
	t.Parallel()
	s := twoNamespaces()
	e := newSignedEngine(t, s)
	viewAs := func(namespaces string) {
		e.intercept(func(w http.ResponseWriter, r *http.Request) bool {
			switch route := strings.TrimPrefix(r.URL.Path, "/api/v1/"); {
			case route == "viewer":
				fmt.Fprintf(w, `{"user":"eve","allNamespaces":false,"namespaces":[%s],"now":%q}`, namespaces, s.stamp())
			case namespaces == "" && (route == "audit" || route == "verify"):
				client.WriteError(w, http.StatusForbidden, "forbidden: eve may list OpsRequests in no namespace that has a history")
			case route == "audit":
				return json.NewEncoder(w).Encode(audit.NewPage()) == nil
			default:
				return false
			}
			return true
		})
	}
	viewAs(`"quiet"`)
	p := browser.Open(t, e.url+"#/audit")
	p.Expect("status of 403")
	p.Shows(".notice", "only the namespaces that you may read: quiet")
	p.Shows(".empty", "No change is recorded in your namespaces")

	viewAs("")
	p.Shows("main [role=alert]", "Not yours to see", "in no namespace")
	p.Await(`!$(".empty", "No change") && !$(".proof")`)
}

func TestTheTrailHasNoDeadLink(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.healthy("meta")
	s.op("meta", "wake", "Succeed")
	for _, cluster := range []string{"meta", "elsewhere", ""} {
		s.see(time.Second, "Backup", cluster, cluster+"nightly",
			fmt.Sprintf(`,"generation":1,"creationTimestamp":%q},"spec":{"backupMethod":"dump"},"status":{"phase":"Completed"}`, s.stamp()))
	}
	for generation := range 2 {
		s.now, s.version = s.now.Add(time.Second), s.version+1
		fmt.Fprintf(s, `{"type":"MODIFIED","time":%q,"object":{"apiVersion":"apps.kubeblocks.io/v1","kind":"ComponentDefinition",`+
			`"metadata":{"name":"db","uid":"db","resourceVersion":"%d","generation":%d},"spec":{"serviceVersion":"%[3]d.0.0"}}}`+"\n",
			s.stamp(), s.version, generation+1)
	}
	e := newSignedEngine(t, s)
	e.add(refusal(record.Key{}, "unsigned"), refusal(record.Key{Namespace: "prod", Name: "nosuch"}, "misspelt"),
		refusal(record.Key{Namespace: "prod", Name: "meta"}, "late"))
	p := browser.Open(t, e.url+"#/audit")
	p.Shows(".trail", "unsigned", "misspelt", "late", "DefinitionEdited", "metanightly", "elsewherenightly")
	p.Look("audit-kinds")
	p.Await(`$("tr", "late").querySelector("a.plain") && !$("a", "CommandRefused") && !$("a", "nosuch") && !$("a", "DefinitionEdited")`)
	for _, link := range browser.Eval[[]string](p, `[...new Set([...document.querySelectorAll(".trail a")].map((a) => a.href))]`) {
		p.Go(link)
		p.Await(`$("main[data-state=ready]") && $(".inspector[aria-busy=false]")`)
		if _, at, found := strings.Cut(link, "at="); found {
			p.Await(inspected, at)
		}
	}
}

func TestVerifiedSaysWhenAndWhatItCovers(t *testing.T) {
	t.Parallel()
	e := newSignedEngine(t, twoNamespaces())
	p := browser.Open(t, e.url+"#/audit")
	verified := func() {
		t.Helper()
		p.Shows(".proof", "Verified the log of site default at "+e.now.Format(time.DateTime),
			fmt.Sprint("through record ", len(e.records), "."))
		p.Await(`$(".trail") && !$(".trail .badge", "overed")`)
	}
	verified()
	e.add(refusal(record.Key{}, "afterwards"))
	p.Await(`$("tr", "afterwards")?.textContent.includes("Not covered") && !$("tr", "wake-docs").textContent.includes("overed")`)
	p.Look("audit-not-covered")
	p.Click("button", "Verify now")
	verified()
}

func TestAHubMarksWhatIsNotSignedYet(t *testing.T) {
	t.Parallel()
	p := browser.Open(t, serveHub(t, func(s *stream, site string) { s.healthy("db-" + site) }).URL+"/#/audit")
	p.Shows(".proof", "east through record 0")
	p.Shows(".trail tr", "Not signed yet")
}

func TestGapsStandAboveEveryPage(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.healthy("orders")
	for i := range 60 {
		s.op("orders", fmt.Sprint("nightly-", i), "Succeed")
	}
	e := newSignedEngine(t, s)
	for range 4 {
		e.restart()
	}
	p := browser.Open(t, e.url+"#/audit")
	above := func() {
		t.Helper()
		p.Shows(notWatched, "the log had not begun", "no engine is known to have run", "2 earlier gaps")
		p.Await(`$($1).getBoundingClientRect().bottom < $(".trail").getBoundingClientRect().top`, notWatched)
	}
	lists(p, "^nightly-59 .* nightly-10$")
	above()
	p.Click("a", "Older")
	lists(p, "^nightly-9 ")
	above()
}

func TestTheAuditAtAHubShowsASilentSite(t *testing.T) {
	t.Parallel()
	p := browser.Open(t, serveHub(t, func(s *stream, site string) { s.healthy("db-" + site) }).URL+"/#/audit")
	p.Await(`[...document.querySelectorAll(".gaps li")].some((li) => /^Ongoing.*west: .*the link is down/.test(li.textContent))`)
	p.Look("audit-hub")
}

// amend changes each page of the audit on its way to the browser.
func amend(e *engine, change func(*audit.Page)) {
	api := e.api
	e.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/api/v1/audit" {
			return false
		}
		answer, page := httptest.NewRecorder(), audit.NewPage()
		api.ServeHTTP(answer, r)
		if err := json.Unmarshal(answer.Body.Bytes(), &page); err != nil {
			e.t.Error(err)
		}
		change(&page)
		page.AddWords()
		return json.NewEncoder(w).Encode(page) == nil
	})
}

func TestTheAuditShowsApprovalsBoundsAndUnreadKinds(t *testing.T) {
	t.Parallel()
	e := newSignedEngine(t, twoNamespaces())
	early := time.Date(2026, 1, 31, 8, 15, 0, 0, time.UTC)
	amend(e.engine, func(page *audit.Page) {
		page.Items[0].Approval = &audit.Link{Time: early.Add(time.Hour), Actor: "bob", Verified: true}
		page.Items[1].Approval = &audit.Link{Time: early, Actor: "kubectl-annotate"}
		page.Changes[0].NotBefore = early
	})
	p := browser.Open(t, e.url+"#/audit")
	p.Shows(`td[data-label="Actor"]`, "approved by bob at 2026-01-31 09:15:00", "does not count, by (unverified) kubectl-annotate")
	p.Shows(`td[data-label^="Time"]`, "between2026-01-31 08:15:00and2026-01-31 09:00:05")
	// The stream holds no Backup, so that kind counts as unread.
	p.Await(`/In part.*Backup/.test($(".gaps li", "Ongoing").textContent)`)
	p.Look("audit-approvals")
}

func TestEveryKindOfEntryCanBeChosen(t *testing.T) {
	t.Parallel()
	p := browser.Open(t, newSignedEngine(t, twoNamespaces()).url+"#/audit")
	p.Shows(".trail", "wake-")
	offered := browser.Eval[[]string](p, `[...$("[name=type]").list.options].map((option) => option.value)`)
	for _, kind := range store.AuditKinds {
		if !slices.Contains(offered, string(kind)) {
			t.Errorf("the filter does not offer %s", kind)
		}
	}
}

func TestABackupIsNoOpAndAParameterIsAnEdit(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.healthy("meta")
	s.op("meta", "wake", "Succeed")
	task := func(kind, name, spec, phase string) {
		s.see(time.Minute, kind, "meta", name, fmt.Sprintf(`,"generation":1,"creationTimestamp":%q},"spec":%s,"status":{"phase":%q}`,
			s.now.Add(time.Minute).Format(time.RFC3339), spec, phase))
	}
	task("Backup", "nightly", `{"backupMethod":"dump"}`, "Completed")
	task("Parameter", "tune", `{"clusterName":"meta","componentParameters":[{"componentName":"db","parameters":{"pool":"2"}}]}`, "Finished")
	p := browser.Open(t, newEngine(t, s).url)
	lists(p, "^wake$")
	p.Click(".plain", "meta")
	p.Shows(".trail", "BackupCreated", "ParameterCreated")
	p.Await(`$(".chart .mark.edit[data-tip*=ParameterCreated]") && document.querySelectorAll(".chart .mark.edit").length === 2`)
}
