package web_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/test/browser"
)

const inspected = `$(".inspector[aria-busy=false]")?.dataset.seq === $1`

// scrubbed waits until the inspector shows the scrubber's record, and returns its number.
func scrubbed(p *browser.Page) string {
	seq := strings.TrimPrefix(p.Text(".scrubber strong"), "#")
	p.Await(inspected, seq)
	return seq
}

// lists waits until the names in the view, joined by spaces, fit a pattern.
func lists(p *browser.Page, pattern string) {
	p.Await(`$("main[data-state=ready][aria-busy=false]") &&
		[...document.querySelectorAll("main .name")].map((a) => a.textContent).join(" ").match($1)`, pattern)
}

func TestIncidents(t *testing.T) {
	for name, c := range map[string]struct{ cause, seen, atFault string }{
		"vscale": {"InstanceSet/etcd-xrzbpj-etcd: ControllerError", "has no annotation", "Warning FailedReconcile"},
		"online": {"Pod/kafka2-ext-zk-descriptor-kafka-broker-2: SpecMismatch", "replicas: 3", "componentSpecs[kafka-broker].offlineInstances"},
		"start":  {"Component/mysql3c2-mysql: ControllerError", "no available pod to dump data", "Warning: no available pod"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join("../../../../../shared/corpus/traces", "incident-"+name+".jsonl")
			if _, err := os.Stat(file); err != nil {
				t.Skipf("outside data is absent: %v", err)
			}
			p := browser.Open(t, serve(t, nil, "--from", file))
			p.Shows(".ops", c.seen)
			p.Look("incident-" + name + "-list")
			p.Click(".ops .name", "")
			p.Shows(".why .root", c.cause)
			p.Shows(".why", c.seen)
			p.Shows(".chart .bar.wait", c.cause[strings.LastIndex(c.cause, " ")+1:])

			p.Type(browser.Home)
			at := scrubbed(p)
			for !browser.Eval[bool](p, `!!$(".inspector [aria-label^=Record] .inset > :not(.raw)", $1)`, c.atFault) {
				p.Type(browser.Right)
				before := at
				if at = scrubbed(p); at == before {
					t.Fatalf("no record shows %q", c.atFault)
				}
			}
			p.Shows(".why .seq", "#"+at)
			p.Shows(".inspector", "Replay agrees", "The Cluster as the engine saw it")
			p.Look("incident-" + name)

			t.Log("the position has a link")
			p.Await("location.hash.includes($1)", "at="+at)
			p.Go(p.Address())
			p.Await(inspected, at)

			t.Log("evidence leads to its record")
			p.Type(browser.End)
			p.Await(`!location.hash.includes($1)`, "at="+at)
			scrubbed(p)
			evidence := browser.Eval[[]string](p, `[...document.querySelectorAll(".why .seq")].map((a) => a.textContent)`)
			for _, link := range evidence {
				p.Click(".why .seq", link)
				p.Await(inspected, link[1:])
				p.Shows(".inspector h2", "Record "+link[1:])
			}
		})
	}
}

func TestMarkupStaysText(t *testing.T) {
	t.Parallel()
	const markup = `<img id=planted src=x onerror=alert(1)></td><script>alert(2)</script><a href=javascript:alert(3)>&amp;`
	s := newStream()
	s.stuck("meta", "start", markup)
	url := serve(t, s.Bytes(), "--from", "-")
	p := browser.Open(t, url)
	check := func(selectors ...string) {
		t.Helper()
		for _, selector := range selectors {
			p.Shows(selector, markup)
		}
		if browser.Eval[bool](p, `!!document.querySelector("#planted, body script, [href^=javascript]")`) {
			t.Errorf("%s made elements of the message", p.Address())
		}
	}
	check(".ops")
	p.Click(".name", "start")
	check(".why", ".story", ".inspector")
	p.Click("nav a", "Audit")
	check(".trail")

	t.Log("the policy refuses markup, and the tests would hear of it")
	p.Run(`setTimeout(() => (document.body.innerHTML = "<b>"))`)
	var heard string
	for deadline := time.Now().Add(time.Minute); !strings.Contains(heard, "exception"); p.Run("0") {
		if heard += strings.Join(p.TakeErrors(), "\n"); time.Now().After(deadline) {
			t.Fatalf("the console has only %q", heard)
		}
	}
	if !strings.Contains(heard, "TrustedHTML") {
		t.Errorf("the console has %q", heard)
	}
}

func TestScrubbingAndZooming(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.stuck("meta", "start", "no room")
	s.pod(2*time.Hour, "meta", 1, "no room either")
	s.pod(time.Second, "meta", 1, "")
	p := browser.Open(t, serve(t, s.Bytes(), "--from", "-")+"#/op/prod/start")
	p.Shows(".why h2", "NEEDS A PERSON")
	p.Shows(".chart .fold", "2h00m folded")
	p.Shows(`.lane[data-lane="meta-db-2"] .bar.fault`, "Unschedulable")
	p.Look("op-hang")

	last := scrubbed(p)
	p.Type(browser.Home)
	p.TypeShifted(browser.Right)
	firstDecision := scrubbed(p)
	p.Shows(".inspector", "What it was decided from", "Replay agrees")
	p.Drag(".scrubber input", 0.5, 1)
	p.Await(inspected, last)
	p.Drag(".chart", 0.9, 0.1)
	p.Await(inspected, firstDecision)
	p.Click(".story .entry", "meta-db-1 Unschedulable")
	p.Shows(".inspector .diff ins", "no room either")

	p.Type("++")
	p.Await(`location.hash.includes("from=") && $(".chart.zoomed")`)
	zoomed := p.Address()
	p.Type(".")
	p.Await("location.href !== $1", zoomed)
	p.Click("button", "Fit")
	p.Await(`!location.hash.includes("from=")`)
	p.Click("label", "Fold silences")
	p.Await(`!$(".chart .fold")`)
}

func TestListsAndFilters(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.stuck("meta", "wake-meta", "no room")
	s.healthy("orders")
	for i := range 60 {
		s.op("orders", fmt.Sprint("nightly-", i), []string{"Succeed", "Succeed", "Failed"}[i%3])
	}
	s.now = s.now.Add(time.Hour)
	s.stuck("docs", "wake-docs", "no room yet")
	url := serve(t, s.Bytes(), "--from", "-")
	p := browser.Open(t, url)
	lists(p, "^wake-meta wake-docs nightly-59 .* nightly-10$")
	p.Shows(`[aria-label="Needs a person"]`, "wake-meta", "Unschedulable")
	p.Shows(`[aria-label="Under way"]`, "wake-docs")
	p.Click("a", "Older")
	lists(p, "^nightly-9 .* nightly-0$")

	p.Click("[name=name]", "")
	p.Type("LY-1" + browser.Tab + browser.Tab + browser.Tab + browser.Tab + "failed" + browser.Enter)
	lists(p, "^nightly-17 nightly-14 nightly-11$")
	p.Go(p.Address())
	lists(p, "^nightly-17 nightly-14 nightly-11$")
	p.Go(url + "#/?cluster=nosuch")
	p.Shows(".empty", "Nothing that waits fits")
	p.Look("ops-empty")

	p.Click("nav a", "Clusters")
	lists(p, "^meta docs orders$")
	p.Look("clusters")
	p.Click(".name", "orders")
	p.Shows(".trail", "nightly-59")
	p.Shows(".inspector", "Record")

	p.Go(url + "#/audit?phase=Failed&where=item.name.endsWith('9')")
	lists(p, "^nightly-59 nightly-29$")
	p.Shows(".proof", "does not vouch for a file")
	saved, err := os.ReadFile(p.Download("CSV", "opslog-audit.csv"))
	if must(t, err); strings.Count(string(saved), "nightly-") != 2 {
		t.Errorf("the CSV ignores the filters:\n%s", saved)
	}

	p.Expect("status of 400", "status of 404")
	p.Go(url + "#/audit?since=noon")
	p.Shows("[role=alert]", "That cannot be asked", "noon")
	p.Go(url + "#/op/prod/nosuch")
	p.Shows("[role=alert]", `no op "nosuch"`)
	p.Look("not-found")
	p.Go(url + "#/?site=elsewhere")
	p.Shows("[role=alert]", "this is no hub")
}
