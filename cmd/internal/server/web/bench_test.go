package web_test

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/cmd/internal/server/web"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
	"github.com/opslog/opslog/test/browser"
)

// serveFromDisk folds a stream into Pebble, and serves it as an engine does.
func serveFromDisk(b *testing.B, s *stream) string {
	views, err := pebble.Open(b.TempDir())
	must(b, err)
	b.Cleanup(func() { must(b, views.Close()) })
	must(b, s.play(b).Read(func(tx *store.Tx) error {
		var batch []*record.Record
		for seq, head := uint64(1), tx.Cursor().Seq; seq <= head; seq++ {
			r, err := tx.Record(seq)
			must(b, err)
			if batch = append(batch, r); len(batch) == 1000 || seq == head {
				_, err = projector.Apply(views, batch)
				must(b, err)
				batch = nil
			}
		}
		return nil
	}))
	server := httptest.NewServer(web.Handler(web.About{}, server.NewHandler(server.Options{Views: views, Now: func() time.Time { return s.now }})))
	b.Cleanup(server.Close)
	return server.URL
}

// A stopwatch times by the page's own clock, from an action until the frame that shows its result.
type stopwatch struct {
	*browser.Page
	times map[string][]float64
}

func (w stopwatch) time(what, action, done string) {
	w.times[what] = append(w.times[what], browser.Eval[float64](w.Page, fmt.Sprintf(`await (async () => {
		let began = performance.now();
		%s;
		do await new Promise(requestAnimationFrame); while (!(%s));
		await new Promise(setTimeout);
		return performance.now() - began;
	})()`, action, done)))
}

// measure reports each median, and the longest task that kept the page from answering.
func measure(b *testing.B, url string, round func(stopwatch)) {
	w := stopwatch{browser.Open(b, url+"/#/sites"), map[string][]float64{}}
	w.Run(`(window.longest = 0, new PerformanceObserver((list) => list.getEntries().forEach((task) => (longest = Math.max(longest, task.duration)))).observe({type: "longtask"}))`)
	for b.Loop() {
		w.Run(`location.hash = "#/sites"`)
		w.Shows(".empty", "No site")
		round(w)
	}
	for what, times := range w.times {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2], what+"-ms")
	}
	b.ReportMetric(browser.Eval[float64](w.Page, "longest"), "longest-task-ms")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkOp opens an op whose pods flap.
func BenchmarkOp(b *testing.B) {
	for _, records := range []int{100, 10_000} {
		b.Run(fmt.Sprint("records=", records), func(b *testing.B) {
			s := newStream()
			s.stuck("meta", "start", "no room")
			for i := range records / 2 { // Each sighting leads to a decision.
				s.pod(time.Second, "meta", i%2, []string{"no room", ""}[i/2%2])
			}
			const press = `document.dispatchEvent(new KeyboardEvent("keydown", {key: %q}))`
			const caughtUp = `"#" + $(".inspector[aria-busy=false]")?.dataset.seq === $(".scrubber strong").textContent`
			measure(b, serveFromDisk(b, s), func(w stopwatch) {
				w.time("first", `location.hash = "#/op/prod/start"; window.opened = began`, `$(".why") && $(".chart .bar")`)
				w.time("all", `began = opened`, fmt.Sprintf(`$(".scrubber input").max >= %d && !$(".notes .working")`, records))
				for i := range 10 {
					w.time("jump", fmt.Sprintf(`const s = $(".scrubber input"); s.value = s.max * %d / 11; s.dispatchEvent(new Event("input"))`, i*7%10+1), caughtUp)
					w.time("step", fmt.Sprintf(press, "ArrowRight"), caughtUp)
					w.time("zoom", fmt.Sprintf(press, "+-"[i%2:i%2+1]), "true")
				}
			})
		})
	}
}

// BenchmarkList opens the list of ops. There are 100 to a Cluster, and in each the last is stuck.
func BenchmarkList(b *testing.B) {
	for _, ops := range []int{1000, 100_000} {
		b.Run(fmt.Sprint("ops=", ops), func(b *testing.B) {
			s := newStream()
			for i := range ops {
				if cluster, op := fmt.Sprint("c", i/100), fmt.Sprintf("op-%06d", i); i%100 == 99 {
					s.stuck(cluster, op, "no room")
				} else {
					s.op(cluster, op, "Succeed")
				}
			}
			measure(b, serveFromDisk(b, s), func(w stopwatch) {
				w.time("first", `location.hash = "#/"`, `$(".name", "op-000099") && $("[aria-label=Ended] .name")`)
				w.time("older", `const top = $("[aria-label=Ended] .name").textContent; $("[rel=next]").click()`, `$("[aria-label=Ended] .name").textContent !== top`)
				w.time("cluster", `location.hash = "#/?cluster=c1"`, `$(".name", "op-000198")`)
				w.time("oldest-by-name", `location.hash = "#/?name=op-000000"`, `$(".name", "op-000000") || $("main[aria-busy=false] [rel=next]", "Search on")?.click()`)
			})
		})
	}
}
