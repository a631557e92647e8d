package history

import (
	"bytes"
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

func played(t testing.TB, file []byte) *store.Store {
	t.Helper()
	read, err := dump.Read(file)
	must(t, err)
	views, err := replay.Play(t.Context(), read)
	must(t, err)
	return views
}

// serve returns the flags that name an engine with these options.
func serve(t *testing.T, options server.Options) []string {
	server := httptest.NewServer(server.NewHandler(options))
	t.Cleanup(server.Close)
	t.Setenv("KUBECONFIG", t.TempDir()+"/none")
	return []string{"--server", server.URL}
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

// changedPlanner takes a pod that fits no node for one that is merely not Ready.
func changedPlanner(version int) replay.Planner {
	p := replay.Current()
	original := p.Plan
	p.Version, p.Plan = version, func(v *view.View, now time.Time) record.Plan {
		plan := original(v, now)
		for _, op := range plan.Ops {
			if len(op.Waits) > 0 && op.Waits[0].Reason == record.ReasonUnschedulable {
				op.Waits[0].Reason = record.ReasonNotReady
			}
		}
		return plan
	}
	return p
}

func TestReplayJudgesThePlanner(t *testing.T) {
	views, version := played(t, newScene(t, "healthy", "vscale", "unschedulable").stream), replay.Current().Version
	var before, after bytes.Buffer
	must(t, views.Dump(&before))
	panicking := replay.Current()
	panicking.Plan = func(*view.View, time.Time) record.Plan { panic("out of range") }
	diff := []string{"--- recorded", "+++ replayed", "-    reason: Unschedulable", "+    reason: NotReady"}
	decisions := ask[explain.Report](t, nil, append(serve(t, server.Options{Views: views}), "replay", "grow")...).Decisions
	if decisions < 3 {
		t.Fatalf("only %d decisions were recorded", decisions)
	}

	for _, c := range []struct {
		name                                     string
		planner                                  replay.Planner
		status, diverged, other, otherThatDiffer int
		words                                    []string
	}{
		{"unchanged", replay.Current(), 0, 0, 0, 0, []string{"none diverged"}},
		{"changed", changedPlanner(version), 1, 1, 0, 0, append(diff, "1 diverged", "the replay diverged at record")},
		{"panicking", panicking, 1, decisions, 0, 0, []string{"the planner panicked: out of range"}},
		{"another version", changedPlanner(version + 1), 0, 0, decisions, 1, append(diff, "none diverged", "Another planner version", "not a fault of the log")},
	} {
		t.Run(c.name, func(t *testing.T) {
			args := append(serve(t, server.Options{Views: views, Planner: c.planner}), "replay", "grow")
			text, asJSON := opslog(t.Context(), nil, args...), opslog(t.Context(), nil, append(args, "-o", "json")...)
			mentions(t, text.String(), c.words...)
			var r explain.Report
			must(t, json.Unmarshal([]byte(asJSON.stdout), &r))
			if text.status != c.status || asJSON.status != c.status || r.Decisions != decisions || r.Diverged != c.diverged ||
				r.OtherPlanner != c.other || r.OtherPlannerDiffer != c.otherThatDiffer {
				t.Errorf("exit statuses %d and %d, with %+v", text.status, asJSON.status, r)
			}
			if r.First != nil {
				seq, _ := json.Marshal(r.First.Seq)
				if at := opslog(t.Context(), nil, append(args, "--at", string(seq))...); at.status == 0 {
					t.Errorf("--at the divergence: %s", at)
				}
			}
		})
	}
	if must(t, views.Dump(&after)); !bytes.Equal(before.Bytes(), after.Bytes()) {
		t.Error("a replay changed the views")
	}
}

func TestATimelineFromAHubSaysHowFreshItIs(t *testing.T) {
	views := played(t, newScene(t, "healthy", "vscale", "unschedulable").stream)
	log := server.HubLog{
		Site:   explain.Site{Name: "east", State: explain.SiteSilent, Summary: "last heard an hour ago"},
		Borrow: func() (server.Options, func()) { return server.Options{Views: views, Site: "east"}, func() {} },
	}
	hub := httptest.NewServer(server.NewHubHandler(server.HubOptions{Logs: func() []server.HubLog { return []server.HubLog{log} }}))
	t.Cleanup(hub.Close)
	t.Setenv("KUBECONFIG", t.TempDir()+"/none")

	args := []string{"timeline", "grow", "--server", hub.URL}
	mentions(t, opslog(t.Context(), nil, args...).stdout, "Site east: SiteSilent: last heard an hour ago.")
	if site := ask[explain.Timeline](t, nil, args...).Site; site == nil || site.Name != "east" {
		t.Errorf("the site in the JSON is %+v", site)
	}
}
