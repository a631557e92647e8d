package e2e

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/store/pebble"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

func viewsFolder(e *harness.Env) string { return filepath.Join(e.Data, "views") }

// dumpViews returns every key and value. The engine must be stopped.
func dumpViews(e *harness.Env) string {
	e.T.Helper()
	views, err := pebble.Open(viewsFolder(e))
	e.Must(err)
	var dump strings.Builder
	e.Must(errors.Join(views.Dump(&dump), views.Close()))
	if !strings.Contains(dump.String(), e.Namespace) {
		e.T.Fatalf("the views know nothing of namespace %s", e.Namespace)
	}
	return dump.String()
}

// rewrite changes every file of the views that matches a pattern.
func rewrite(e *harness.Env, pattern string, change func([]byte)) {
	e.T.Helper()
	files, err := filepath.Glob(filepath.Join(viewsFolder(e), pattern))
	if err != nil || len(files) == 0 {
		e.T.Fatalf("no file matches %s: %v", pattern, err)
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		e.Must(err)
		change(content)
		e.Must(os.WriteFile(file, content, 0o600))
	}
}

func TestViewsAreRebuiltFromTheLog(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	e.Create(db)
	op := e.AwaitSucceed(e.Submit("vscale", db, "--cpu", "200m", "--memory", "1Gi"), "3/3").Name
	e.AwaitRunning(db)
	e.Settle()
	askTimeline := []string{"timeline", op, "-o", "json", "--now", time.Now().Format(time.RFC3339Nano)}
	mark, timeline := e.Node.Mark(), e.Opslog(askTimeline...)

	garble := func(content []byte) { copy(content, bytes.Repeat([]byte("garbage "), len(content)/8+1)) }
	for _, damage := range []struct {
		name string
		do   func()
	}{
		{"deleted", func() { e.Must(os.RemoveAll(viewsFolder(e))) }},
		{"overwritten", func() { rewrite(e, "*", garble) }},
		// The store still opens, and the damage shows only when that block is read.
		{"bit rot", func() { rewrite(e, "*.sst", func(content []byte) { content[len(content)/4] ^= 1 }) }},
	} {
		t.Log("views", damage.name)
		e.StopEngine()
		want := dumpViews(e)

		damage.do()
		if r := e.TryOpslog("rebuild", "--data", e.Data); r.Status != 0 {
			t.Fatalf("opslog rebuild: %+v", r)
		}
		if got := dumpViews(e); got != want {
			t.Fatalf("the rebuilt views differ; only before:\n%.2000s\nonly after:\n%.2000s", linesOnlyIn(want, got), linesOnlyIn(got, want))
		}

		damage.do()
		writes := len(e.EngineWrites())
		e.StartEngine()
		// The read that meets the damage is told to try again.
		e.Eventually("the views to answer", func() error {
			for _, args := range [][]string{{"replay", "-A"}, askTimeline} {
				if r := e.TryOpslog(args...); r.Status != 0 {
					return errors.New(r.Output())
				}
			}
			return nil
		})
		equal(t, "timeline", e.Opslog(askTimeline...), timeline)
		e.Replay("-A")
		e.Settle()
		if extra := e.EngineWrites()[writes:]; len(extra) > 0 {
			t.Errorf("recovering wrote to Kubernetes: %v", extra)
		}
	}
	equal(t, "pods touched by recoveries", e.Journal(mark).Kind(node.PodDeleted, node.PodResized).String(), "")
	e.AwaitSucceed(e.Submit("restart", db), "3/3")
}

func linesOnlyIn(a, b string) string {
	other := map[string]bool{}
	for line := range strings.Lines(b) {
		other[line] = true
	}
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(a)), func(line string) bool { return other[line] }), "")
}
