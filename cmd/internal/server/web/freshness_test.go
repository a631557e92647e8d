package web_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/opslog/opslog/test/browser"
)

const live = `$(".live") && !$(".alerts .notice") && !$("main.doubtful")`

// staysInView scrolls to the end of a long page, where the alert must still be seen.
func staysInView(p *browser.Page, text string) {
	p.Shows(".alerts", text)
	p.Await(`(scrollTo(0, 1e6), scrollY > 300) && document.elementFromPoint(innerWidth / 2, 10).closest(".alerts")`)
}

func busyEngine(t *testing.T) *engine {
	s := newStream()
	s.healthy("orders")
	for i := range 30 {
		s.op("orders", fmt.Sprint("nightly-", i), "Succeed")
	}
	s.stuck("meta", "wake", "no room")
	s.now = s.now.Add(time.Hour)
	return newEngine(t, s)
}

func TestAStallIsNotLive(t *testing.T) {
	t.Parallel()
	e := busyEngine(t)
	p := browser.Open(t, e.url)
	p.Shows(needsPerson, "wake")
	// With the clocks stopped, the refreshes before the stall take no time.
	p.Skip(0)
	for _, name := range []string{"first", "second"} {
		e.op("orders", name, "Succeed")
		e.publish()
		p.Shows(".ops", name)
	}
	p.Await(live)

	resume := e.stall()
	p.Skip(15 * time.Second)
	p.Await(`/as it was 15s ago, at 2026-01-31 10:00/.test($(".alerts").textContent) && !$(".live")`)
	staysInView(p, "Not live")
	p.Look("stale")

	t.Log("one stall is followed by no long rest")
	p.Run(`((set) => (window.rests = [], window.setTimeout = (f, ms) => (rests.push(ms), set(f, ms))))(setTimeout.bind(window))`)
	e.stuck("docs", "later", "no room")
	e.publish()
	resume()
	p.Shows(".ops", "later")
	p.Await(live)
	if first := browser.Eval[float64](p, "rests[0]"); first > 1000 {
		t.Errorf("the page rested for %v ms", first)
	}
}

func TestATabThatSleptIsNotLive(t *testing.T) {
	t.Parallel()
	e := busyEngine(t)
	p := browser.Open(t, e.url)
	p.Shows(needsPerson, "wake")
	resume := e.stall()
	p.SetHidden(true)
	p.Skip(time.Hour)
	p.SetHidden(false)
	if badge := p.Text(".source .badge"); badge != "1h00m old" {
		t.Errorf("on waking, the page says %q", badge)
	}
	p.Skip(time.Second)
	p.Shows(".alerts", "as it was 1h00m ago")
	resume()
	p.Await(live)
}

func TestAClickLosesNothingWhileDisconnected(t *testing.T) {
	t.Parallel()
	e := busyEngine(t)
	p := browser.Open(t, e.url)
	p.Expect("net::ERR_")
	p.Shows(needsPerson, "wake")
	back := e.leave()
	staysInView(p, "Disconnected")
	p.Shows(".alerts", "This is as it was")

	t.Log("an op opens with what the list knew of it")
	p.Click(".name", "wake")
	p.Shows(".why .root", "Unschedulable")
	p.Shows(".alerts", "Disconnected", "This is as it was")
	p.Look("disconnected-op")

	t.Log("the list outlasts a view that cannot be read, and a filter that cannot be applied")
	p.Click("nav a", "Audit")
	p.Shows("main [role=alert]", "No answer")
	p.Click("nav a", "Overview")
	lists(p, "^wake nightly-29 ")
	p.Click("[name=name]", "")
	p.Type("nightly-7" + browser.Enter)
	p.Shows("main .notice", "This is the list from before")
	p.Shows(needsPerson, "wake")

	back()
	lists(p, "^nightly-7$")
	p.Await(live)
}

func TestAnEngineThatIsNotReadyIsNotLive(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.healthy("orders")
	e := newEngine(t, s)
	p := browser.Open(t, e.url)
	p.Await(`$(".empty .done") && ` + live)

	e.cutOff, e.now = e.now.Add(time.Hour), e.now.Add(time.Hour+7*time.Minute)
	e.publish()
	p.Shows(".alerts", "The engine is not ready", "7m00s ago", "the API server does not answer")
	p.Shows(".empty", "Nothing is known to wait")
	p.Await(`!$(".done")`)
	p.Look("not-ready")
}
