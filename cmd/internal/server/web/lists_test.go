package web_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/opslog/opslog/test/browser"
)

func TestFiltersUnderstandOrSaySo(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.healthy("meta")
	s.healthy("orders")
	s.op("meta", "old", "Succeed")
	s.now = s.now.Add(3 * time.Hour)
	s.see(time.Second, "OpsRequest", "meta", "bigger", s.opBody("meta", "VerticalScaling", "Succeed"))
	s.op("orders", "broken", "Cancelled")
	s.now = s.now.Add(20 * time.Minute)
	p := browser.Open(t, newEngine(t, s).url)
	p.Expect("status of 400") // There is no log to verify, and one time cannot be read.
	p.Shows(".ops", "old")
	// A view is busy from the change of its address until it has been read anew.
	ask := func(view, field, typed string) {
		t.Helper()
		p.Run(`new Promise((done) => (addEventListener("hashchange", done, {once: true}), location.hash = $1))`,
			view+url.Values{field: {typed}}.Encode())
	}
	for _, c := range []struct{ field, typed, want string }{
		{"type", "vscale", "bigger"}, {"type", "vertical scaling", "bigger"}, {"type", "hscale, Start", "broken old"},
		{"phase", "Succeeded", "bigger old"}, {"phase", "canceled", "broken"},
		{"cluster", "Meta", "bigger old"}, {"cluster", "prod/orders", "broken"}, {"cluster", "cluster/meta", "bigger old"},
		{"namespace", "PROD / orders", "broken"},
		{"since", "1h", "broken bigger"}, {"since", "1h30m", "broken bigger"}, {"since", "2 days ago", "broken bigger old"},
		{"since", "10:00", "broken bigger"},
	} {
		ask("#/?", c.field, c.typed)
		lists(p, "^"+c.want+"$")
		p.Shows(".filters", "Read as")
		ask("#/audit?where=item.kind=='Op'&", c.field, c.typed)
		lists(p, "^"+c.want+"$")
	}
	ask("#/?", "name", "prod/Big")
	lists(p, "^bigger$")
	ask("#/clusters?", "cluster", "prod/Meta")
	lists(p, "^meta$")

	for _, c := range []struct{ field, typed, want string }{
		{"type", "embiggen", `"embiggen" was not understood. It can be VerticalScaling`}, {"phase", "meh", `"meh" was not understood`},
		{"since", "1 fortnight", "is not a time"}, {"cluster", "a/b/c/d", "was not understood"},
		{"cluster", "shop/meta", `The log has no Cluster "meta" in shop. Did you mean prod/meta?`},
		{"namespace", "pro", "Did you mean prod?"}, {"name", "Meta", "filter by Cluster: prod/meta"},
	} {
		ask("#/?", c.field, c.typed)
		p.Shows("main", c.want)
	}
	p.Look("filter-misses")
}

func TestFocusStaysOnItsOp(t *testing.T) {
	t.Parallel()
	s := newStream()
	for _, name := range []string{"a", "b", "c"} {
		s.stuck(name, "wake-"+name, "no room")
	}
	e := newEngine(t, s)
	p := browser.Open(t, e.url)
	lists(p, "^wake-a wake-b wake-c$")
	p.Run(`$(".name", "wake-b").focus()`)
	after := func(change, order string) {
		t.Helper()
		e.publish()
		lists(p, order)
		if focused := browser.Eval[string](p, "document.activeElement.textContent"); focused != "wake-b" {
			t.Fatalf("after %s, the focus is on %.40q", change, focused)
		}
	}
	finish := func(name string) {
		e.pod(time.Second, name, 2, "")
		e.op(name, "wake-"+name, "Succeed")
	}
	finish("a")
	after("the row above has gone", "^wake-b wake-c wake-a$")
	finish("b")
	after("it has ended", "^wake-c wake-b wake-a$")
	finish("c")
	after("a row has come above it", "^wake-c wake-b wake-a$")
	p.Shows(".empty", "Nothing waits")
	p.Type(browser.Enter)
	p.Shows("h1", "wake-b")
}
