package web_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/test/browser"
)

const (
	needsPerson = `[aria-label="Needs a person"]`
	noMemory    = "0/3 nodes are available: 3 Insufficient memory."
)

func TestThePageOpensOnWhatNeedsAPerson(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.healthy("archive")
	s.op("archive", "start-archive", "Succeed")
	e := newEngine(t, s)
	p := browser.Open(t, e.url)
	p.Shows(".empty:has(.done)", "Nothing waits")
	p.Look("overview-calm")

	e.stuck("meta", "wake-meta", "0/3 nodes are available: 3 Insufficient cpu.")
	e.op("meta", "wake-again", "Running")
	e.down("orders", noMemory)
	e.now = e.now.Add(time.Hour)
	e.stuck("docs", "wake-docs", "0/3 nodes are available: 3 Too many pods.")
	e.publish()
	lists(p, "^orders wake-meta wake-again wake-docs start-archive$")
	p.Shows(needsPerson, "Down", noMemory, "argocd-controller", "from 2 causes")
	if text := p.Text(needsPerson); strings.Count(text, "Insufficient cpu") != 1 {
		t.Errorf("the cause of two ops is not told once: %s", text)
	}
	p.Look("overview-troubles")

	p.Run(`location.hash = "#/?phase=down"`)
	lists(p, "^orders$")
	p.Click("nav a", "Clusters")
	lists(p, "^orders meta docs archive$")
	p.Await(`!$("tr", "meta").querySelector(".done") && $("tr", "archive").querySelector(".done")`)
	p.Look("clusters-troubles")

	t.Log("a Cluster whose ops say it all shows their answer")
	p.Click(".name", "meta")
	p.Shows(".why.alarm", "Insufficient cpu", "wake-meta", "wake-again")
	p.Look("cluster-with-ops")
}

func TestAFileWithoutPodsIsNotAllWell(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.cluster("orders")
	p := browser.Open(t, serve(t, s.Bytes(), "--from", "-"))
	p.Shows(".empty", "Nothing is known to wait", "holds no Pods")
	p.Shows("main .notice", "opslog dump")
}

func TestAClusterHasTheAnswerCard(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.down("orders", noMemory)
	s.now = s.now.Add(40 * time.Minute)
	e := newEngine(t, s)
	e.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/api/v1/logs" {
			return false
		}
		_, _ = io.WriteString(w, `{"note": "You may not read the manager's log.", "items": [
			{"source": "container", "object": "Pod/orders-db-1", "container": "db", "time": "2026-01-31T09:00:04Z", "lines": ["another"]},
			{"source": "container", "object": "Pod/orders-db-0", "container": "init", "podGone": true, "time": "2026-01-31T09:00:05Z", "lines": ["mended"]},
			{"source": "container", "object": "Pod/orders-db-0", "container": "db", "time": "2026-01-31T09:00:03Z",
			 "lines": ["LOG:  starting", "FATAL:  could not map <img id=planted src=x> shared memory"]}]}`)
		return true
	})
	p := browser.Open(t, e.url+"#/cluster/prod/orders")
	p.Shows("h1", "Updating", "Down")
	p.Shows(".why h2", "NEEDS A PERSON")
	p.Shows(".why .root", "Pod/orders-db-0: Unschedulable")
	p.Shows(".why", "set off by", "argocd-controller", "1Gi → 2Gi", "You may not read the manager's log.")
	if text := p.Text(".why"); strings.Count(text, noMemory) != 1 || !strings.Contains(text, "Pod/orders-db-2") {
		t.Errorf("the cause of three pods is not told once, with each pod: %s", text)
	}
	p.Shows(".tail[open] pre", "<img id=planted src=x>")
	p.Shows(".why", "An earlier Pod/orders-db-0, container init")
	p.Shows(".inspector", "Record")
	p.Look("cluster-down")
	for selector, want := range map[string]string{
		".share .command:first-child button": "opslog report -n prod cluster/orders",
		".share .command:last-child button":  "opslog dump -n prod cluster/orders --to dump.json",
	} {
		if got := p.Copy(selector); got != want {
			t.Errorf("copied %q, want %q", got, want)
		}
	}

	t.Log("a log that was folded stays so, and the answer stands without the logs")
	p.Click(".tail[open] summary", "")
	e.now = e.now.Add(time.Minute)
	e.publish()
	p.Await(`$(".why .root", "for 41m") && !$(".tail[open]")`)
	p.Expect("status of 503")
	e.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/api/v1/logs" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return r.URL.Path == "/api/v1/logs"
	})
	p.Shows(".why", "They could not be read", "Unschedulable")
	p.Await(live)
}

func TestAnEndedOpShowsTodaysCause(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.stuck("meta", "wake", "0/3 nodes are available: 3 Insufficient cpu.")
	s.op("meta", "wake", "Failed")
	s.pod(time.Minute, "meta", 2, noMemory)
	s.now = s.now.Add(time.Hour)
	p := browser.Open(t, newEngine(t, s).url+"#/op/prod/wake")
	p.Shows("h1", "Failed")
	p.Shows(".why.alarm", "NEEDS A PERSON", "cause today", noMemory)
	p.Shows(".inspector", "Record")
	p.Look("op-left-broken")

	p.Click("nav a", "Overview")
	p.Click(needsPerson+" .name", "meta")
	p.Click(".why a", "Open op wake")
	p.Shows("h1", "wake")
	p.Shows(".why", "cause today")
}

// A reader may be about to click a link in the card.
func TestACardStaysInPlaceWhenItsViewHasLoaded(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.stuck("meta", "wake", noMemory)
	s.stuck("orders", "start", "0/3 nodes are available: 3 Insufficient cpu.")
	s.op("orders", "start", "Failed")
	s.now = s.now.Add(time.Hour)
	e := newEngine(t, s)
	p := browser.Open(t, e.url)
	for _, name := range []string{"wake", "orders"} {
		p.Click("nav a", "Overview")
		p.Shows(needsPerson+" .name", name)
		resume := e.stall()
		p.Click(needsPerson+" .name", name)
		p.Shows("h1", name)
		const place = `$(".why .root").getBoundingClientRect().y - $("h1").getBoundingClientRect().y`
		before := browser.Eval[float64](p, place)
		resume()
		p.Shows(".inspector", "Record")
		if after := browser.Eval[float64](p, place); after != before {
			t.Errorf("the cause of %s moved from %v to %v", name, before, after)
		}
	}
}

func TestAPickedRecordStaysOutOfTheNextAddress(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.stuck("meta", "wake", noMemory)
	p := browser.Open(t, newEngine(t, s).url+"#/cluster/prod/meta")
	p.Shows(".inspector", "Record")
	p.Type(browser.Left)
	p.Await(`location.hash.includes("at=")`)

	const next = "#/op/prod/wake"
	// pushState sends no hashchange, as if that were still to come.
	p.Run(`history.pushState(null, "", $1)`, next)
	p.Type(browser.Left)
	// Timers fire in order, so the page's has fired before this one.
	p.Run(`new Promise((done) => setTimeout(done, 1000))`)
	if got := browser.Eval[string](p, "location.hash"); got != next {
		t.Errorf("the address is %s, want %s", got, next)
	}
}

func TestAClustersChartRunsToNowWithEveryDirectEdit(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.healthy("orders")
	const edits = 12
	for i := range edits {
		s.edit("orders", 2+i, "argocd-controller", "Running")
		s.op("orders", fmt.Sprint("nightly-", i), "Succeed")
	}
	s.edit("orders", 2+edits, "opslog", "Running")
	s.now = s.now.Add(3 * time.Hour)
	e := newEngine(t, s)
	p := browser.Open(t, e.url+"#/cluster/prod/orders")
	marks := func(want int) {
		t.Helper()
		// The first is the Cluster's creation.
		p.Await(`document.querySelectorAll(".chart .mark.edit").length === 1 + $1`, want)
		p.Await(`!$(".chart .mark.edit[data-tip*=opslog]")`)
	}
	p.Shows(".chart .fold", "3h00m")
	p.Shows(".chart .tick.end", e.now.Format(time.TimeOnly))
	marks(edits)
	p.Shows(".why.done", "Nothing waits", "Running")
	p.Look("cluster-calm")

	p.Click("a", "Older")
	p.Shows(".pager", "Latest")
	e.edit("orders", 3+edits, "kubectl-edit", "Running")
	e.now = e.now.Add(time.Hour)
	e.publish()
	p.Shows(".chart .tick.end", e.now.Format(time.TimeOnly))
	marks(edits + 1)
}
