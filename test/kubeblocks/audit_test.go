package kubeblocks

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/audit/apilog"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

var auditSeed = flag.Uint64("audit-seed", 1, "the seed of the users' requests in TestAuditAgreesWithTheAPIServer")

// TestAuditAgreesWithTheAPIServer has users make random requests side by side, while the engine is now and then
// stopped or killed. The API server's own audit log is the truth. Standalone mode needs no KubeBlocks.
func TestAuditAgreesWithTheAPIServer(t *testing.T) {
	for _, mode := range []string{"standalone", "observe", "operate"} {
		for _, webhook := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/webhook=%t", mode, webhook), func(t *testing.T) {
				trial, wanted := newAuditTrial(t, mode, webhook), 1000
				if testing.Short() {
					wanted = 150
				}
				made := trial.watchedRound(wanted / 5)
				for round := 0; made < wanted; round++ {
					trial.restartingRound(round%2 == 0)
					made = trial.watchedRound(wanted / 5)
				}
				t.Logf("the users made %d changes that were watched; %d deletions raced", made, trial.raced)
				trial.checkNames()
				trial.checkJoin()
			})
		}
	}
}

type auditTrial struct {
	*harness.Env
	truthFile   string
	webhook     bool
	engineFlags []string
	users       []*tenant
	// watched holds the times from an engine's being ready to the end of a round.
	watched [][2]time.Time
	// raced counts the deletions that two users asked for at once, and whose entry names both.
	raced    int
	timedOut []request
}

func newAuditTrial(t *testing.T, mode string, webhook bool) *auditTrial {
	dir := t.TempDir()
	a := &auditTrial{truthFile: filepath.Join(dir, "audit.log"), webhook: webhook}
	policy := filepath.Join(dir, "policy.yaml")
	if err := os.WriteFile(policy, []byte(truthPolicy), 0o600); err != nil {
		t.Fatal(err)
	}
	options := sandbox.Options{
		APIServerFlags: map[string]string{"audit-policy-file": policy, "audit-log-path": a.truthFile, "audit-log-maxsize": "100000"},
	}
	if options.CRDs = mode == "standalone"; options.CRDs {
		a.Env = harness.Private(t, options)
		a.Timeout = timeout
		define(a.Env, "definitions.yaml")
	} else {
		k := install(t, options)
		if a.Env = k.Env; mode == "operate" {
			k.restartManager(false)
		}
	}
	if a.engineFlags = []string{"--mode", mode, "--kubeconfig", a.Account(mode)}; webhook {
		a.engineFlags = append(a.engineFlags, a.StartWebhook(a.engineFlags...)...)
	} else {
		a.StartEngine(a.engineFlags...)
	}
	serial := &atomic.Int64{}
	for i, name := range []string{"alice", "bob", "carol", "dave"} {
		a.users = append(a.users, newTenant(a.Env, name, rand.New(rand.NewPCG(*auditSeed, uint64(i))), serial, "system:masters"))
	}
	// This one may do nothing.
	a.users = append(a.users, newTenant(a.Env, "guest", rand.New(rand.NewPCG(*auditSeed, 9)), serial))
	t.Logf("seed %d", *auditSeed)
	return a
}

// act has each user make requests, at a pace that leaves controllers time to act too.
func (a *auditTrial) act(each int) (wait func()) {
	var users sync.WaitGroup
	for _, u := range a.users {
		users.Go(func() {
			pace := time.Tick(150 * time.Millisecond)
			for range each {
				_ = u.act() // The API server's log says which went through.
				<-pace
			}
		})
	}
	return users.Wait
}

// watchedRound returns how many changes the users have made in all such rounds, once the trail has them.
func (a *auditTrial) watchedRound(changes int) (made int) {
	began := time.Now()
	a.act(changes / 2)()
	a.watched = append(a.watched, [2]time.Time{began, time.Now()})
	a.Eventually("the trail to have every change that was watched", func() error {
		truth, listed, possible := a.truth(), map[string]audit.Write{}, map[string][]string{}
		for _, item := range a.trail() {
			for _, w := range item.Writes {
				listed[nameOf(w)], possible[nameOf(w)] = w, item.PossibleActors
			}
		}
		var lacks []error
		made, a.raced = 0, 0
		for name, requests := range truth {
			r := requests[0]
			if !a.wasWatched(r.Received, r.Answered) {
				continue
			}
			if slices.Contains([]string{"alice", "bob", "carol", "dave"}, r.User.Username) {
				made++
			}
			switch w, found := listed[name]; {
			case !found:
				lacks = append(lacks, fmt.Errorf("no entry for %s: %v", name, requests))
			case !a.webhook || w.User != "":
			case r.raced && slices.Contains(possible[name], r.User.Username):
				a.raced++
			default:
				lacks = append(lacks, fmt.Errorf("no verified author for %v: %+v, possibly %q; near it: %q", requests, w, possible[name], r.near))
			}
		}
		return errors.Join(lacks...)
	})
	return made
}

// restartingRound ends the engine amid the users' requests, and starts it amid more.
func (a *auditTrial) restartingRound(kill bool) {
	head, wait := a.Head(), a.act(10)
	a.Eventually("the round to begin", func() error {
		if a.Head() < head+5 {
			return errors.New("nothing is recorded")
		}
		return nil
	})
	if kill {
		a.KillEngine()
	} else {
		a.StopEngine()
	}
	wait()
	wait = a.act(10)
	a.StartEngine(a.engineFlags...)
	wait()
}

func (a *auditTrial) truth() truth {
	truth, timedOut, err := readTruth(a.truthFile)
	a.Must(err)
	a.timedOut = timedOut
	return truth
}

// requestsFor returns those that may have made a write. KubeBlocks now and then gives up on one that is being stored.
func (a *auditTrial) requestsFor(w audit.Write, truth truth) []request {
	requests := slices.Clone(truth[nameOf(w)])
	// Of an edit and a deletion that were seen together, the deletion may have been the first.
	if deleted := truth[changeName(w.UID, audit.WriteDelete)]; requests == nil && deleted != nil && w.Verb == audit.WriteUpdate {
		if deleted[0].ResponseObject.Metadata.Generation == w.Generation {
			requests = slices.Clone(truth[changeName(w.UID, w.Generation+1)])
		}
	}
	for _, r := range a.timedOut {
		if r.ObjectRef.Name == w.Name && r.Received.Before(w.Time.Add(time.Second)) && r.Answered.After(cmp.Or(w.NotBefore, w.Time).Add(-5*time.Second)) {
			requests = append(requests, r)
		}
	}
	return requests
}

func (a *auditTrial) trail() (entries []audit.Item) {
	for cursor, first := "", true; first || cursor != ""; first = false {
		var page audit.PageJSON
		a.Must(a.Engine.Get(a.T.Context(), "/api/v1/audit?writes=true&limit=1000&cursor="+cursor, &page))
		entries, cursor = append(entries, page.Entries...), page.Next
	}
	return entries
}

// checkNames judges every entry, also those of what was not watched.
func (a *auditTrial) checkNames() {
	trail := a.trail()
	// A request is logged just after its answer, so the trail can be ahead.
	a.Eventually("every entry to be true", func() error {
		truth, counts := a.truth(), map[string]int{}
		var wrong []error
		for _, item := range trail {
			counts[item.Kind]++
			if len(item.Writes) > 0 && item.Actor != item.Writes[0].User && item.Actor != item.Writes[0].Manager {
				wrong = append(wrong, fmt.Errorf("the actor is not that of the write: %+v", item))
			}
			for _, w := range item.Writes {
				if err := judge(w, a.requestsFor(w, truth)); err != nil {
					wrong = append(wrong, fmt.Errorf("%s %+v: %w", item.Kind, w, err))
				}
				switch {
				case w.User != "":
					counts["writes by a verified user"]++
				case w.Manager != "":
					counts["writes by a field manager"]++
				default:
					counts["writes by nobody known"]++
				}
			}
		}
		if len(wrong) == 0 {
			text, _ := json.Marshal(counts)
			a.T.Logf("%d changes in the API server's log, and %d restarts; the trail has %s", len(truth), len(a.watched)-1, text)
		}
		return errors.Join(wrong...)
	})
}

// checkJoin has opslog read the same log, and judges the names that it takes from there.
func (a *auditTrial) checkJoin() {
	var report apilog.Report
	var lacks struct{ OnlyInAPILog []apilog.Lack }
	// A line that is half written would be named as unreadable.
	text, err := os.ReadFile(a.truthFile)
	whole := filepath.Join(a.T.TempDir(), "audit.log")
	a.Must(errors.Join(err, os.WriteFile(whole, text[:bytes.LastIndexByte(text, '\n')+1], 0o600)))
	answer := []byte(a.Opslog("audit", "-A", "--k8s-audit", whole, "-o", "json"))
	a.Must(errors.Join(json.Unmarshal(answer, &report), json.Unmarshal(answer, &lacks)))
	truth, results := a.truth(), map[apilog.Result]int{}
	for _, m := range report.Joined {
		results[m.Result]++
		requests := a.requestsFor(m.Write, truth)
		named := func(r request) bool { return r.User.Username == m.User }
		// An unseen generation may have changed no value, and is then no change to the truth.
		if m.Result == apilog.Conflict || m.User != "" && len(requests) > 0 && !slices.ContainsFunc(requests, named) {
			a.T.Errorf("the join names the wrong user of %v: %+v", requests, m)
		}
	}
	for _, m := range report.OnlyInOpslog {
		if a.wasWatched(m.Write.Time, m.Write.Time.Add(time.Second)) {
			a.T.Errorf("the join finds no request for %+v, which is %v", m, truth[nameOf(m.Write)])
		}
	}
	for _, lack := range lacks.OnlyInAPILog {
		// Whoever pauses a paused op changes nothing, and the log cannot show that.
		if (lack.Doubt == "" || truth.changed(lack.AuditID)) && a.wasWatched(lack.Time, lack.Time.Add(time.Second)) {
			a.T.Errorf("the join finds no entry for %+v", lack)
		}
	}
	if results[apilog.Matched] < len(report.Joined)*3/4 || len(report.Joined) < len(truth)/2 {
		a.T.Errorf("too few of %d changes are joined: %v", len(truth), results)
	}
	a.T.Logf("--k8s-audit: %v, %d only in opslog, %d only in the API server's log", results, len(report.OnlyInOpslog), len(lacks.OnlyInAPILog))
}

func (a *auditTrial) wasWatched(from, to time.Time) bool {
	return slices.ContainsFunc(a.watched, func(t [2]time.Time) bool { return from.After(t[0]) && to.Before(t[1]) })
}

func judge(w audit.Write, requests []request) error {
	named := w.User != "" || w.Manager != ""
	fits := func(r request) bool {
		return (w.User == "" || w.User == r.User.Username) && (w.Manager == "" || w.Manager == r.manager())
	}
	switch {
	case w.Verb == audit.WriteUpdate && w.Command == "" && w.Skipped > 0:
		if named {
			return errors.New("it names one writer for several edits")
		}
	case len(requests) == 0:
		return errors.New("no request made it")
	case !slices.ContainsFunc(requests, fits):
		return fmt.Errorf("it names the wrong writer of %v", requests)
	case requests[0].Received.After(w.Time.Add(2 * time.Second)):
		return fmt.Errorf("it is dated before %v", requests)
	case requests[0].Answered.Before(w.NotBefore.Add(-2 * time.Second)):
		return fmt.Errorf("its bound is later than %v", requests)
	}
	return nil
}
