package notify

import (
	"fmt"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

const minute = time.Minute

func TestOneMessageForACauseThatFlaps(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(first)
		r.show(minute, op("roll", "a", "CrashLoop Pod/a-0"))
		r.expect(first)
		r.show(minute, op("roll", "a", "!CrashLoop Pod/a-0"))
		for _, item := range []explain.Item{
			op("roll", "a", "!NotReady Pod/a-0"),
			op("roll", "a", "PodMissing Pod/a-0"),
			op("roll", "a", "Unschedulable Pod/a-0", "Down Component/a"),
			cluster("a", "!UpdateFailed Pod/a-0", "!CrashLoop Pod/a-0"),
			cluster("a", "!CrashLoop Pod/a-1", "!CrashLoop Pod/a-0", "NoQuorum Component/a"),
		} {
			r.show(quietFor / 2)
			r.show(minute, item)
		}
		opened := r.expect(first, "needs-person a CrashLoop")[0]
		equal(t, "the title", opened.Data.Title, "Needs a person: Restart op roll of Cluster shop/a at site eu (CrashLoop)")
		equal(t, "the cause", opened.Data.Cause, "Pod/a-0: what was seen")
		equal(t, "the command", opened.Data.Command, "opslog why -n shop roll")
		equal(t, "the link", opened.Data.Link, "http://127.0.0.1:7070/#/op/shop/roll?cluster=a&uid=uid-roll")

		r.show(minute)
		r.show(minute, cluster("a", "!CrashLoop Pod/a-0"))
		events := r.expect(first, "needs-person a CrashLoop", "resolved a CrashLoop", "needs-person a CrashLoop")
		equal(t, "the id of the end", events[1].ID, opened.ID+"-resolved")
		equal(t, "whether a relapse has the same id", events[2].ID == opened.ID, false)
		equal(t, "the link to a Cluster", events[2].Data.Link, "http://127.0.0.1:7070/#/cluster/shop/a")
	})
}

func TestAnotherCauseIsPostedOnceItIsNoMereSymptom(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(first)
		r.show(minute, cluster("a", "!NotReady Pod/a-2"))
		r.show(minute, cluster("a", "!Unschedulable Pod/a-2"))
		r.expect(first, "needs-person a NotReady")
		r.show(minute, cluster("a", "!Unschedulable Pod/a-2", "!CrashLoop Pod/a-0", "!Down Component/a"))
		equal(t, "the outage", r.expect(first, "needs-person a NotReady", "needs-person a CrashLoop")[1].Data.Outage, true)
	})
}

func TestATroubleThatGrowsIntoAnOutageIsPostedOnceMore(t *testing.T) {
	withRig(t, func(r *rig) {
		const crash, told = "!CrashLoop Pod/a-0", "needs-person a CrashLoop"
		r.start(first)
		r.show(minute, cluster("a", crash))
		for _, outage := range []string{"!NoQuorum Component/a", "!Down Component/a"} {
			r.show(minute, cluster("a", crash, "!CrashLoop Pod/a-1", outage))
			r.start(first)
			r.show(minute, cluster("a", crash))
		}
		r.show(minute)
		events := r.expect(first, told, told, "resolved a CrashLoop", "resolved a CrashLoop")
		equal(t, "the title", events[1].Data.Title, "Needs a person: Cluster shop/a at site eu (CrashLoop, an outage)")
		for i, severity := range []string{"warning", "critical"} {
			equal(t, "the severity", alertOf(events[i].Data.Message, time.Now()).Labels["severity"], severity)
		}
	})
}

func TestAnOutageIsNotHiddenAmongClustersThatShareItsCause(t *testing.T) {
	const lost = "!NodeDown Node/n1"
	ill, down := cluster("a", lost), cluster("b", lost, "!Down Component/b")
	withRig(t, func(r *rig) {
		r.start(first)
		r.show(minute, ill, down)
		r.expect(first, "needs-person b NodeDown")
	})
	withRig(t, func(r *rig) {
		r.start(first)
		r.show(minute, ill)
		r.show(minute, ill, down)
		r.expect(first, "needs-person a NodeDown", "needs-person b NodeDown")
	})
}

func TestACauseThatKeepsComingBackStaysOpen(t *testing.T) {
	withRig(t, func(r *rig) {
		const told, over = "needs-person a CrashLoop", "resolved a CrashLoop"
		r.start(first)
		for range 30 {
			r.show(2*minute, cluster("a", "!CrashLoop Pod/a-0"))
			r.show(3 * minute)
		}
		equal(t, "whether it says so", r.expect(first, told, over, told, over, told)[4].Data.Flapping, true)
		r.show(flapQuietFor)
		r.show(minute, cluster("a", "!CrashLoop Pod/a-0"))
		r.show(minute)
		r.expect(first, told, over, told, over, told, over, told, over)
	})
}

func TestOneMessageForManyClusters(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(first)
		items := []explain.Item{cluster("other", "!ImagePull Pod/other-0"), cluster("a", "!NotReady Node/n1")}
		for i := range 17 {
			items = append(items, op("roll", fmt.Sprint("c", i), "NotReady Node/n1"))
		}
		r.show(minute, items...)
		r.show(minute, append(items, cluster("late", "!NotReady Node/n1"))...)
		r.show(minute, items[0], cluster("late", "!NotReady Node/n1"))
		shared := r.expect(first, "needs-person other ImagePull", "needs-person a NotReady")[1].Data
		equal(t, "those listed", len(shared.Others), maxAffected)
		equal(t, "those counted", shared.More, 17-maxAffected)
		r.show(minute, items[0])
		r.expect(first, "needs-person other ImagePull", "needs-person a NotReady", "resolved a NotReady")
	})
}

func TestAKeptClaimHidesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		const kept = "!ClaimKept PersistentVolumeClaim/a-3"
		r.start(first)
		r.show(minute, cluster("a", kept))
		r.show(minute, cluster("a", "NotReady Pod/a-0", kept))
		r.expect(first, "needs-person a ClaimKept")
		r.show(minute, cluster("a", "!NotReady Pod/a-0", kept))
		r.show(minute, cluster("a", kept), op("later", "a", "Paused OpsRequest/later"))
		r.expect(first, "needs-person a ClaimKept", "needs-person a NotReady", "resolved a NotReady")
	})
}

func TestWhatStandsBesideAHealthyDatabaseHidesNothing(t *testing.T) {
	for name, w := range map[string]record.Wait{
		"a Parameter":   {Reason: record.ReasonTaskFailing, Object: "Parameter/p"},
		"a Backup":      {Reason: record.ReasonTaskFailing, Object: record.Ref{Kind: record.KindBackup, Name: "b"}.String()},
		"a Job's pod":   {Reason: record.ReasonCrashLoop, Object: "Pod/dump-x", Facts: map[string]string{"worksFor": "Backup/b"}},
		"an annotation": {Reason: record.ReasonSpecMismatch, Object: "Cluster/a", Cause: "ControlUnreadable"},
		"a deletion":    {Reason: record.ReasonSpecMismatch, Object: "Cluster/a", Cause: "DeletionHeld"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				beside := func(waits ...string) explain.Item {
					item := cluster("a", waits...)
					item.Waits, item.NeedsPerson = append(item.Waits, explain.Wait{Wait: w, NeedsPerson: true}), true
					return item
				}
				r.start(first)
				r.show(minute, beside())
				r.show(minute, beside("!NoRole Pod/a-0"))
				r.show(minute, beside())
				r.expect(first, "needs-person a "+string(w.Reason), "needs-person a NoRole", "resolved a NoRole")
			})
		})
	}
}

func TestAWaitWithNoTimeLimitKeepsNothingOpen(t *testing.T) {
	withRig(t, func(r *rig) {
		waived := cluster("a", "NoRole Pod/a-1")
		waived.Waits[0].Wait = diagnose.WithTimeout(waived.Waits[0].Wait, diagnose.Never)
		r.start(first)
		r.show(minute, cluster("a", "!CrashLoop Pod/a-0"))
		r.show(minute, waived)
		r.expect(first, "needs-person a CrashLoop", "resolved a CrashLoop")
	})
}

func TestEachApprovalIsPosted(t *testing.T) {
	withRig(t, func(r *rig) {
		const awaits = "!AwaitingApproval OpsRequest/one"
		one := op("one", "a", awaits)
		one.Waits[0].Cause = "Unapproved"
		r.start(first)
		r.show(minute, one, op("two", "a", awaits, "Queued OpsRequest/one"))
		r.show(minute, op("two", "a", "!AwaitingApproval OpsRequest/two"))
		const posted = "awaits-approval a AwaitingApproval"
		events := r.expect(first, posted, posted, "resolved a AwaitingApproval")
		equal(t, "the command", events[0].Data.Command, "opslog approve -n shop one")
	})
}

func TestWhatNeedsAPersonBeforeAnyWaitDoes(t *testing.T) {
	withRig(t, func(r *rig) {
		circle := op("one", "a", "Queued OpsRequest/two")
		circle.NeedsPerson, circle.Summary = true, "waits in a circle"
		abandoned := cluster("b", "Unschedulable Pod/b-0")
		abandoned.NeedsPerson = true
		r.start(first)
		r.show(minute, circle, abandoned)
		events := r.expect(first, "needs-person a Queued", "needs-person b Unschedulable")
		equal(t, "the cause", events[0].Data.Cause, "OpsRequest/one: waits in a circle")
		equal(t, "the cause", events[1].Data.Cause, "Pod/b-0: what was seen")
		equal(t, "the advice", events[1].Data.Next, "what to do")
	})
}

func TestASuccessorRepeatsNothingAndMissesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		a, b := cluster("a", "!CrashLoop Pod/a-0"), cluster("b", "!ImagePull Pod/b-0")
		r.start(first)
		r.show(minute, a)
		r.start(first)
		saves := r.saves
		r.show(time.Hour, a)
		r.expect(first, "needs-person a CrashLoop")
		equal(t, "writes while nothing changes", r.saves, saves)

		r.stop()
		r.show(time.Hour, b, cluster("recorded-long-ago", "!NotReady Pod/c-0"))
		r.start(first, second)
		time.Sleep(2 * time.Second)
		r.show(minute, b)
		for _, url := range []string{first, second} {
			r.expect(url, "needs-person a CrashLoop", "needs-person b ImagePull", "resolved a CrashLoop")
		}
	})
}

func TestNothingIsPostedThatCannotBeNoted(t *testing.T) {
	for name, fault := range map[string]func(*rig) *error{
		"store": func(r *rig) *error { return &r.broken }, "lease": func(r *rig) *error { return &r.inactive },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.start(first)
				r.do(func() { *fault(r) = errDown })
				r.show(minute, cluster("a", "!CrashLoop Pod/a-0"))
				r.expect(first)
				r.do(func() { *fault(r) = nil })
				time.Sleep(minute)
				r.expect(first, "needs-person a CrashLoop")
			})
		})
	}
}

func TestAStaleAnswerResolvesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(first)
		r.show(minute, cluster("a", "!CrashLoop Pod/a-0"))
		r.do(func() { r.answer.NotReady = "the API server does not answer" })
		r.show(time.Hour, op("roll", "b", "!EngineNotReady Engine/opslog"))
		r.do(func() { r.answer.NotReady = "" })
		r.show(minute, cluster("a", "!CrashLoop Pod/a-0"))
		r.expect(first, "needs-person a CrashLoop", "needs-person EngineNotReady", "resolved EngineNotReady")
	})
}

func TestAHubTellsOfItsSites(t *testing.T) {
	withRig(t, func(r *rig) {
		is := func(site explain.Site) {
			site.Name = "us"
			r.do(func() { r.answer.Sites = []explain.Site{site} })
		}
		a := cluster("a", "!CrashLoop Pod/a-0")
		r.site, a.Site = "", "us"
		is(explain.Site{State: explain.SiteSilent, Enrolled: time.Now()})
		r.start(first)
		r.show(2 * minute)
		r.expect(first)
		r.show(minute)
		told := []string{"needs-person SiteSilent"}
		equal(t, "the command", r.expect(first, told...)[0].Data.Command, "opslog hub sites")

		is(explain.Site{State: explain.SiteConnected})
		r.show(minute, a)
		told = append(told, "needs-person a CrashLoop", "resolved SiteSilent")
		crash := r.expect(first, told...)[1].Data
		equal(t, "the command", crash.Command, "opslog why -n shop cluster/a --site us")
		equal(t, "the link", crash.Link, "http://127.0.0.1:7070/#/cluster/shop/a?site=us")

		// A hub that was down finds every site long unheard.
		is(explain.Site{State: explain.SiteSilent, LastContact: time.Now().Add(-time.Hour)})
		r.start(first)
		r.show(redialWithin / 2)
		is(explain.Site{State: explain.SiteConnected, Lag: 5000})
		mended := cluster("b", "!ImagePull Pod/b-0")
		mended.Site = "us"
		r.show(minute, mended)
		r.expect(first, told...)

		is(explain.Site{State: explain.SiteAlarm, Alarm: &explain.Alarm{Reason: "LogRewritten"}})
		r.show(time.Hour)
		r.expect(first, append(told, "needs-person LogRewritten")...)
	})
}

func TestCausesPastTheLimitShareAMessage(t *testing.T) {
	withRig(t, func(r *rig) {
		var items []explain.Item
		for i := range maxOpen + 50 {
			items = append(items, cluster(fmt.Sprint("c", i), fmt.Sprint("!CrashLoop Pod/c", i)))
		}
		r.start(first)
		r.show(2*confirmAfter, items...)
		events := r.events(first)
		equal(t, "the messages", len(events), maxOpen+1)
		equal(t, "the last", events[len(events)-1].Data.Reason, "TooManyCauses")
	})
}
