package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/test/sandbox"
)

// A running command is one that a test talks to through the API server.
type running struct {
	t      *testing.T
	stderr *output
	done   chan result
}

func (w world) start(line string) running {
	r := running{w.t, &output{}, make(chan result, 1)}
	go func() {
		ctx, cancel := context.WithTimeout(w.t.Context(), sandbox.Timeout)
		defer cancel()
		r.done <- execute(ctx, w.line(line), "", r.stderr)
	}()
	return r
}

func (r running) await(text string) {
	r.t.Helper()
	sandbox.Eventually(r.t, text, func() error {
		if got := r.stderr.String(); !strings.Contains(got, text) {
			return errors.New(got)
		}
		return nil
	})
}

func (r running) end() result { return <-r.done }

func condition(kind, reason, message string) string {
	return fmt.Sprintf(`{type: %s, status: "True", reason: %s, message: %q, lastTransitionTime: "2026-01-01T00:00:00Z"}`, kind, reason, message)
}

func testWait(t *testing.T, w world) {
	start := func(name, flags string) running {
		r := w.start("start c --wait --name " + name + " " + flags)
		r.await("not yet taken up")
		return r
	}
	waiting := condition("Waiting", "ImagePull", "pod c-db-0 \x1b[2Jcannot pull")

	r := start("good", "")
	w.setStatus("ops", "good", "phase: Running, progress: 0/2, conditions: ["+waiting+"]")
	r.await("ImagePull")
	w.setStatus("ops", "good", "progress: 1/2")
	w.setStatus("ops", "good", "phase: Succeed, progress: 2/2, conditions: []")
	got := r.end()
	want := "not yet taken up by an engine\nRunning 0/2\nwaiting: ImagePull: pod c-db-0 \\x1b[2Jcannot pull\nRunning 1/2\nSucceed 2/2\n"
	if lines := regexp.MustCompile(`(?m)^\S+  good  `).ReplaceAllString(got.stderr, ""); got.err != nil || lines != want {
		t.Errorf("got %v and\n%swant\n%s", got.err, lines, want)
	}

	r = start("failed", "")
	w.setStatus("ops", "failed", "phase: Failed, conditions: ["+condition("Failed", "OpsRequestFailed", "the disk is full")+", "+waiting+"]")
	wantError(t, r.end(), 1, "ended Failed: the disk is full")

	r = start("deleted", "")
	w.kubectl("delete", "ops", "deleted")
	wantError(t, r.end(), 1, "was deleted before it ended")

	wantError(t, w.run("start c --name slow --wait --timeout 1ms"), 1, "timed out, but OpsRequest slow carries on")

	// A proxy that ends every watch at once leaves the command to catch up by reading.
	target, err := url.Parse(w.sandbox.Config.Host)
	if err != nil {
		t.Fatal(err)
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	if forward.Transport, err = rest.TransportFor(w.sandbox.Config); err != nil {
		t.Fatal(err)
	}
	var down atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		if down.Load() {
			rw.WriteHeader(http.StatusBadGateway)
		} else if !req.URL.Query().Has("watch") {
			rw.Header().Del("Content-Type")
			forward.ServeHTTP(rw, req)
		}
	}))
	defer proxy.Close()
	r = start("outage", "--server "+proxy.URL)
	down.Store(true)
	r.await("trying again")
	w.setStatus("ops", "outage", "phase: Succeed")
	down.Store(false)
	if got := r.end(); got.err != nil {
		t.Error(got.err)
	}
}
