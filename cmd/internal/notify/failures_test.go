package notify

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/test/model"
)

// A stage runs ops on a model of Kubernetes, and folds the records into views.
type stage struct {
	*model.Engine
	t      *testing.T
	views  *store.Store
	folded int
}

func newStage(t *testing.T, views *store.Store) *stage {
	s := &stage{Engine: model.NewEngine(model.New(model.Options{})), t: t, views: views}
	s.apply(fs.ReadFile(deploy.Definitions, "etcd.yaml"))
	s.apply(fs.ReadFile(deploy.Examples, "etcd.yaml"))
	return s
}

func (s *stage) apply(manifest []byte, err error) {
	if err == nil {
		err = s.World.Apply("kubectl", append([]byte("---\n"), manifest...))
	}
	if err == nil {
		_, err = s.Settle(time.Hour)
	}
	if err == nil {
		_, err = projector.Apply(s.views, s.Log[s.folded:])
	}
	if s.folded = len(s.Log); err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) request(name, spec string) {
	s.apply(fmt.Appendf(nil, "{kind: OpsRequest, metadata: {name: %s}, spec: {clusterName: meta, %s}}", name, spec), nil)
}

func (s *stage) fail(names ...string) {
	for _, name := range names {
		s.request(name, "type: Restart, restart: [{componentName: typo}]")
	}
}

// failNow is fail with the model's clock and the rig's kept together.
func (s *stage) failNow(names ...string) {
	time.Sleep(time.Until(s.World.Now()))
	s.World.Advance(time.Now())
	s.fail(names...)
	time.Sleep(time.Until(s.World.Now()) + tick)
}

// strand has the op roll wait for a pod that fits no node. It times out after so many seconds, unless they are 0.
func (s *stage) strand(timeout int) {
	s.World.SetFault(model.Fault{Kind: model.Unschedulable})
	s.request("roll", fmt.Sprintf("type: Restart, timeoutSeconds: %d, restart: [{componentName: etcd}]", timeout))
}

func TestAnOpThatTimesOutMakesOneMessageWithItsCause(t *testing.T) {
	const stuck, timeout = "!Unschedulable Pod/meta-etcd-2", "op-failed meta TimedOut"
	const told, over = "needs-person meta Unschedulable", "resolved meta Unschedulable"
	items := func(item explain.Item) []explain.Item {
		item.Namespace = "default"
		return []explain.Item{item}
	}
	ofOp, ofCluster := items(op("roll", "meta", stuck)), items(cluster("meta", stuck))
	for name, c := range map[string]struct {
		before, after []explain.Item
		want          []string
		// listing is the number of messages that list the op as failed.
		listing int
	}{
		"the Cluster is well":          {want: []string{timeout}},
		"the cause has been posted":    {ofOp, ofCluster, []string{told, over}, 1},
		"the cause is yet to be":       {nil, ofCluster, []string{told, over}, 2},
		"the trouble goes with the op": {ofOp, nil, []string{told, timeout, over}, 0},
		"the Cluster has another": {nil, items(cluster("meta", "!ImagePull Pod/meta-etcd-0")),
			[]string{"needs-person meta ImagePull", timeout, "resolved meta ImagePull"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				s := newStage(t, r.views)
				r.start(first)
				r.show(minute+tick/2, c.before...)
				s.strand(300)
				r.show(2*tick, c.after...)
				// A successor goes on with a failure that has no notice yet.
				r.start(first)
				time.Sleep(minute)
				r.show(minute)
				listing := 0
				for _, e := range r.expect(first, c.want...) {
					listing += strings.Count(strings.Join(e.Data.lines(), "\n"), "Failed: Restart op roll")
				}
				equal(t, "the messages that list the op", listing, c.listing)
			})
		})
	}
}

func TestAnOpThatIsOverriddenHasNotFailed(t *testing.T) {
	withRig(t, func(r *rig) {
		s := newStage(t, r.views)
		r.start(first)
		s.strand(0)
		s.request("halt", "type: Stop, force: true")
		answer, err := explain.Why(r.views, explain.Subject{Namespace: "default", Op: "roll"}, explain.Clock{Now: s.World.Now()})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "its phase", answer.Items[0].Phase, "Aborted")
		time.Sleep(minute)
		r.expect(first)
	})
}

func TestFailuresArePostedFromWhenItWasTurnedOn(t *testing.T) {
	withRig(t, func(r *rig) {
		fail := newStage(t, r.views).failNow
		expect := func(want string) {
			t.Helper()
			time.Sleep(minute)
			var got []string
			for _, e := range r.events(first) {
				equal(t, "the type", e.Type, "io.opslog.notice.op-failed")
				equal(t, "whether the cause is named", strings.Contains(e.Data.Cause, "typo"), true)
				got = append(got, fmt.Sprint(e.Data.Op, "+", len(e.Data.Others)))
			}
			equal(t, "the failures", strings.Join(got, " "), want)
		}
		fail("history")
		r.start(first)
		expect("")
		fail("one", "two")
		expect("one+1")
		r.stop()
		fail("while-down")
		r.start(first)
		expect("one+1 while-down+0")
		r.start()
		fail("while-off")
		r.start(first)
		expect("one+1 while-down+0")
	})
}

func TestAFailureBeforeTheFirstLookAtItsLogIsPosted(t *testing.T) {
	expectNews := func(r *rig) {
		time.Sleep(minute)
		posted := r.expect(first, "op-failed meta ValidateFailed")[0].Data
		equal(r.t, "the op, and how many others", fmt.Sprint(posted.Op, "+", len(posted.Others)), "news+0")
	}
	t.Run("the first look is late", func(t *testing.T) {
		withRig(t, func(r *rig) {
			s := newStage(t, r.views)
			s.failNow("history")
			r.inactive = errDown
			r.start(first)
			s.failNow("news")
			time.Sleep(minute)
			r.do(func() { r.inactive = nil })
			expectNews(r)
		})
	})
	t.Run("the hub gets the log long after the site has joined", func(t *testing.T) {
		withRig(t, func(r *rig) {
			s := newStage(t, store.Memory())
			r.site, r.answer.Sites = "", []explain.Site{{Name: "eu", State: explain.SiteConnected}}
			s.failNow("history")
			r.start(first)
			s.failNow("news")
			time.Sleep(minute)
			r.start(first)
			if _, err := projector.Apply(r.views, s.Log); err != nil {
				t.Fatal(err)
			}
			expectNews(r)
		})
	})
	t.Run("the site joins a hub between two looks", func(t *testing.T) {
		withRig(t, func(r *rig) {
			s := newStage(t, r.views)
			time.Sleep(time.Until(s.World.Now()))
			r.site = ""
			r.start(first)
			s.failNow("history")
			time.Sleep(minute + tick/2)
			s.World.Advance(time.Now())
			s.fail("news")
			r.do(func() { r.answer.Sites = []explain.Site{{Name: "eu", State: explain.SiteConnected}} })
			expectNews(r)
		})
	})
}

func TestAFailureThatIsRecordedLateIsHistory(t *testing.T) {
	views, tracker := store.Memory(), newTracker(wording{})
	fail, afterTheModel := newStage(t, views).fail, time.Now().AddDate(100, 0, 0)
	for _, name := range []string{"old", "adopted"} {
		fail(name)
		if err := views.Read(func(tx *store.Tx) error { return tracker.findFailures(tx, "eu", afterTheModel) }); err != nil {
			t.Fatal(err)
		}
	}
	equal(t, "the failures", len(tracker.Failures), 0)
}
