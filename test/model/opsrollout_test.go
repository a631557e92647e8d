package model_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/model/manager"
)

func TestAnOpsRolloutGoesBatchByBatch(t *testing.T) {
	t.Parallel()
	c := newChange(t, "e", "a", "c", "b", "d", "elsewhere/a")
	c.addCluster("silver", "silver")
	c.apply(restartAll + ", batch: 3, soak: 10m")
	c.run(time.Minute)
	c.want(opslogv1.RolloutRunning, "1/5", "must stay well for 10m0s")
	c.addCluster("late", "gold")
	c.run(time.Hour)

	c.wantOps("a", "b", "c", "d", "e")
	c.want(opslogv1.RolloutSucceed, "5/5", "5 updated")
	c.wantTargets("a:0:Succeed b:1:Succeed c:1:Succeed d:1:Succeed e:2:Succeed")
	made := c.made()
	for i, soaked := range []bool{true, false, false, true} {
		if gap := made[i+1].Time.Sub(made[i].Time); gap > 10*time.Minute != soaked {
			t.Errorf("op %d came %s after the one before", i+1, gap)
		}
	}
	if ended := c.status().CompletionTimestamp.Sub(made[4].Time); ended > time.Minute {
		t.Errorf("it soaked for %s after its last batch", ended)
	}
	if pods := c.World.Journal().Of(record.KindPod, model.Deleted).Names(); len(pods) != 5 || !c.Quiet() {
		t.Errorf("%v were replaced, and the engine is quiet: %t", pods, c.Quiet())
	}
}

func TestAnOpsRolloutStopsAtABadCanary(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b", "c")
	c.breakAfterRestart("a")
	c.apply(restartOrGiveUp + ", maxFailures: 2")
	c.run(90 * time.Second)
	c.want(opslogv1.RolloutStopped, "0/3", "needs a person: Pod/a-db-0")
	c.run(time.Hour)
	c.want(opslogv1.RolloutStopped, "1/3", "the canary default/a failed: its op ended Aborted")
	c.wantOps("a")
	if stoppedAt := c.status().StoppedAt; !slices.Equal(stoppedAt, []string{"default/a"}) {
		t.Errorf("it says that it stopped at %v", stoppedAt)
	}

	c.annotate(patchRef, "resume-past", "default/a")
	c.run(time.Hour)
	c.wantOps("a", "b", "c")
	c.want(opslogv1.RolloutSucceed, "3/3", "2 updated, 1 failed. Nothing is rolled back")
}

func TestAnOpsRolloutToleratesOnlySoManyFailures(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b", "c", "d", "e", "f")
	for _, name := range []string{"b", "d", "e"} {
		c.breakAfterRestart(name)
	}
	c.apply(restartOrGiveUp + ", maxFailures: 1")
	c.run(time.Hour)
	c.wantOps("a", "b", "c", "d")
	c.want(opslogv1.RolloutStopped, "4/6", "default/d failed")
	c.annotate(patchRef, "resume-past", "default/d")
	c.run(time.Hour)
	c.wantOps("a", "b", "c", "d", "e")
	c.want(opslogv1.RolloutStopped, "5/6", "default/e failed")
}

func TestUpdatedClustersMustStayWell(t *testing.T) {
	t.Parallel()
	crash := model.Fault{Kind: model.CrashLoop, Name: "a-db-0"}
	for name, updated := range map[string][]string{"in its soak": {"a"}, "two batches later": {"a", "b", "c"}} {
		t.Run(name, func(t *testing.T) {
			c := newChange(t, "a", "b", "c", "d")
			c.apply(restartAll + ", soak: 10m")
			c.until(func() bool { return int(c.status().Counts.Succeeded) == len(updated) })
			c.run(9 * time.Minute)
			c.World.SetFault(crash)
			c.run(time.Hour)
			c.wantOps(updated...)
			c.want(opslogv1.RolloutStopped, fmt.Sprint(len(updated), "/4"), "default/a was updated and needs a person")

			c.World.ClearFaults(model.CrashLoop, "")
			c.annotate(patchRef, "resume-past", "default/a")
			c.run(9 * time.Minute)
			c.wantOps(updated...)
			c.run(time.Hour)
			c.want(opslogv1.RolloutSucceed, "4/4", "")
		})
	}
}

func TestAnOpsRolloutIsSteered(t *testing.T) {
	t.Parallel()
	for name, steer := range map[string]func(*change){
		"pause": func(c *change) {
			c.annotate(patchRef, "paused", "true")
			c.run(time.Hour)
			c.wantOps("a")
			c.want(opslogv1.RolloutPaused, "1/3", "paused by bob")
			c.annotate(patchRef, "paused", "false")
			c.run(time.Hour)
			c.want(opslogv1.RolloutSucceed, "3/3", "")
		},
		"abort": func(c *change) {
			c.annotate(patchRef, "abort", "wrong day")
			c.run(time.Second)
			c.want(opslogv1.RolloutAborted, "0/3", "1 with an op that still runs, 2 untouched")
			c.annotate(patchRef, "abort", "")
			c.run(time.Hour)
			c.wantOps("a")
			c.want(opslogv1.RolloutAborted, "1/3", "Aborted by bob: wrong day.\nIts Clusters: 1 updated, 2 untouched")
		},
		"abort while the log is lost": func(c *change) {
			c.LoseLog(time.Minute)
			c.annotate(patchRef, "abort", "wrong day")
			c.run(time.Hour)
			c.wantTargets("a:0:Succeed b:1:Pending c:2:Pending")
		},
		"delete": func(c *change) {
			must(c.t, c.World.Delete("bob", patchRef))
			c.run(time.Hour)
			if len(c.made()) != 1 {
				c.t.Errorf("these were made:\n%s", c.made())
			}
		},
		"make it again while the engine is down": func(c *change) {
			c.Kill(time.Minute)
			must(c.t, c.World.Delete("bob", patchRef))
			c.apply(restartAll)
			c.run(time.Hour)
			c.wantOps("a", "a", "b", "c")
		},
		"delete its op": func(c *change) {
			c.breakAfterRestart("a")
			must(c.t, c.World.Delete("bob", c.made()[0].Ref))
			c.run(time.Hour)
			c.wantOps("a")
			if phase := c.status().Phase; phase != opslogv1.RolloutStopped {
				c.t.Errorf("it is %s", phase)
			}
		},
		"replace a Cluster before its turn": func(c *change) {
			c.annotate(patchRef, "paused", "true")
			must(c.t, c.World.Delete("bob", clusterRef("b")))
			c.run(time.Minute)
			c.addCluster("b", "gold")
			c.annotate(patchRef, "paused", "")
			c.run(time.Hour)
			c.wantOps("a", "c")
			c.wantTargets("a:0:Succeed b:1:Skipped c:2:Succeed")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newChange(t, "a", "b", "c")
			c.apply(restartAll)
			c.until(func() bool { return len(c.made()) == 1 })
			steer(c)
		})
	}
}

func TestAClusterTakesThePlaceOfASkippedCanary(t *testing.T) {
	t.Parallel()
	c := newChange(t, "b", "c")
	c.breakAfterRestart("b")
	const spec = "spec: {type: Restart, restart: [{componentName: db}], timeoutSeconds: 60}"
	c.apply(fmt.Sprintf("batch: 5, maxFailures: 5, requests: [{clusterName: a, %s}, {clusterName: b, %[1]s}, {clusterName: c, %[1]s}]", spec))
	c.run(time.Hour)
	c.wantOps("b")
	c.want(opslogv1.RolloutStopped, "2/3", "the canary default/b failed")
}

func TestASiteWaitsForItsReleaseAndSoaksForTheNext(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a")
	c.apply(restartAll + ", soak: 10m, sites: [one, two, three], after: one")
	c.run(time.Hour)
	c.want(opslogv1.RolloutPending, "0/1", "waits for the site one")
	c.addCluster("late", "gold")
	c.annotate(patchRef, "released", "true")
	c.run(9 * time.Minute)
	c.want(opslogv1.RolloutRunning, "1/1", "must stay well")
	c.run(2 * time.Minute)
	c.want(opslogv1.RolloutSucceed, "1/1", "")
}

func TestAnOpsRolloutHonoursAClustersControls(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b")
	c.annotate(clusterRef("a"), "require-approval", "before-start")
	c.apply(restartAll)
	c.run(time.Hour)
	c.want(opslogv1.RolloutStopped, "0/2", "AwaitingApproval")
	op := c.World.Get(c.made()[0].Ref)
	approval := fmt.Appendf(nil, `{"metadata": {"annotations": {"opslog.io/approve": %q}}}`, op.UID)
	if err := c.World.Patch("alice", op.Ref, approval); err == nil || !strings.Contains(err.Error(), "alice submitted") {
		t.Fatalf("its author's approval gave %v", err)
	}
	must(t, c.World.Patch("bob", op.Ref, approval))
	c.run(time.Hour)
	c.want(opslogv1.RolloutSucceed, "2/2", "")
}

func TestAnAuthorGainsNoRight(t *testing.T) {
	t.Parallel()
	deny := func(c *change, verb, namespace string) {
		c.World.Denies = func(r record.Review) bool {
			return r.User == "alice" && r.Verb == verb && (r.Namespace == namespace || r.Namespace == "")
		}
	}
	for name, try := range map[string]func(*change){
		"no seal": func(c *change) {
			c.World.Webhook = false
			c.apply(restartAll)
			c.annotate(patchRef, "submitted-by", "admin")
			c.run(time.Hour)
			c.want(opslogv1.RolloutStopped, "", "no seal shows who made it")
			c.wantOps()
		},
		"a namespace of others": func(c *change) {
			deny(c, "create", "theirs")
			c.apply(restartAll + ", namespaces: [default, theirs]")
			c.run(time.Hour)
			c.want(opslogv1.RolloutStopped, "", "alice may not create OpsRequests in namespace theirs")
			c.wantTargets("")
			c.World.Denies = nil
			c.run(time.Hour)
			c.wantOps("a", "b", "theirs/a")
		},
		"every namespace": func(c *change) {
			deny(c, "list", "theirs")
			c.apply(restartAll + ", allNamespaces: true")
			c.run(time.Hour)
			c.want(opslogv1.RolloutStopped, "", "alice may not list Clusters in every namespace")
			c.wantTargets("")
		},
		"a right that is lost": func(c *change) {
			c.apply(restartAll)
			c.until(func() bool { return len(c.made()) == 1 })
			deny(c, "create", "default")
			c.run(time.Hour)
			c.want(opslogv1.RolloutStopped, "1/2", "alice may not create")
			c.wantOps("a")
		},
		"a forged status": func(c *change) {
			c.Kill(time.Minute)
			c.apply(restartAll)
			c.forgeTarget("theirs/a")
			c.run(time.Hour)
			c.want(opslogv1.RolloutFailed, "", "its targets are not those of the spec")
			c.wantOps()
		},
		"a forged status that names a Cluster which the selector does not": func(c *change) {
			c.addCluster("silver", "silver")
			c.Kill(time.Minute)
			c.apply(restartAll)
			c.forgeTarget("silver")
			c.run(time.Hour)
			c.wantTargets("silver:0:Skipped")
			c.wantOps()
		},
		"a stamp in the template": func(c *change) {
			c.apply("selector: {}, template: {annotations: {opslog.io/approved-by: bob}, spec: {type: Stop}}")
			c.run(time.Hour)
			c.want(opslogv1.RolloutFailed, "", "opslog.io/approved-by cannot be given")
			c.wantOps()
		},
	} {
		t.Run(name, func(t *testing.T) { try(newChange(t, "a", "b", "theirs/a")) })
	}
}

func TestAnOpsRolloutWaitsOutObserveModeAndGoesOnBesideKubeBlocks(t *testing.T) {
	t.Parallel()
	c := newChange(t)
	manager.Start(c.World, false)
	restartIn := func(mode record.Mode) {
		c.SetMode(mode)
		c.Kill(time.Second)
	}
	restartIn(record.ModeObserve)
	c.addCluster("a", "gold")
	c.addCluster("b", "gold")
	c.apply(restartAll + ", soak: 10m")
	wantNotRun := func(ops ...string) {
		t.Helper()
		c.run(time.Hour)
		answer, err := explain.Why(c.Views, explain.Subject{}, explain.Clock{Now: c.World.Now()})
		if must(t, err); len(answer.Items) != 1 || !answer.Items[0].NeedsPerson || !strings.Contains(answer.Items[0].Summary, "it is not run") {
			t.Errorf("why says %+v", answer.Items)
		}
		c.wantOps(ops...)
	}
	wantNotRun()
	restartIn(record.ModeOperate)
	c.run(5 * time.Minute)
	restartIn(record.ModeObserve)
	wantNotRun("a")
	restartIn(record.ModeOperate)
	c.run(time.Hour)
	c.wantOps("a", "b")
	c.want(opslogv1.RolloutSucceed, "2/2", "")
}

func TestAnOpsRolloutStopsWhereOnlyItsStatusKnowsMoreThanAnOlderLog(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b", "c")
	c.apply(restartAndVanish + ", soak: 10m")
	c.run(5 * time.Minute)
	older := c.Data
	c.LoseLog(time.Second)
	c.run(time.Minute)
	c.want(opslogv1.RolloutStopped, "1/3", "default/a failed: its op is gone")
	c.annotate(patchRef, "resume-past", "default/a")
	c.until(func() bool { return c.status().Progress == "2/3" })
	c.run(time.Minute)
	c.Kill(time.Second)
	c.Data = older
	c.run(time.Hour)
	c.want(opslogv1.RolloutStopped, "2/3", "default/b failed: its op is gone")
	c.wantOps("a", "b")
	c.annotate(patchRef, "resume-past", "default/b")
	c.run(time.Hour)
	c.wantOps("a", "b", "c")
	c.wantTargets("a:0:Succeed b:1:Failed c:2:Succeed")
}

func TestAnOpsRolloutThatCannotRunSaysWhy(t *testing.T) {
	t.Parallel()
	for spec, words := range map[string]string{
		"selector: {matchLabels: {tier: tin}}, template: {spec: {type: Stop}}":                     "finds no Cluster",
		"selector: {matchExpressions: [{key: a, operator: Near}]}, template: {spec: {type: Stop}}": "selector cannot be read",
		"selector: {tier: tin}, template: {spec: {type: Stop}}":                                    "no field spec.selector.tier",
		"selector: {}, canary: -1, template: {spec: {type: Stop}}":                                 "cannot be negative",
		"selector: {}, template: {spec: {type: Restore}}":                                          "makes a new Cluster",
		"selector: {}, template: {annotations: {opslog.io/window: never}, spec: {type: Stop}}":     "opslog.io/window cannot be read",
		"requests: [{clusterName: a, spec: {type: Stop}}, {clusterName: a, spec: {type: Start}}]":  "two requests for default/a",
	} {
		c := newChange(t, "a")
		c.apply(spec)
		c.run(time.Minute)
		c.want(opslogv1.RolloutFailed, "", words)
	}
}

func TestARefusedOpStopsAnOpsRolloutUntilItIsPassedOver(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b")
	c.World.SetFault(model.Fault{Kind: model.WriteRefused, Of: record.KindOpsRequest})
	c.apply(restartAll)
	c.run(time.Hour)
	c.want(opslogv1.RolloutStopped, "0/2", "did not accept the op for default/a")
	before := len(c.Log)
	if c.run(time.Hour); len(c.Log)-before > 400 {
		t.Errorf("an hour of the same refusal took %d records", len(c.Log)-before)
	}
	c.annotate(patchRef, "resume-past", c.status().StoppedAt[0])
	c.run(time.Second)
	c.World.ClearFaults(model.WriteRefused, "")
	c.run(time.Hour)
	c.wantTargets("a:0:Skipped b:1:Succeed")
}

func TestNoOpIsMadeUntilTheStatusSaysSo(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b")
	c.apply(restartAll)
	c.until(func() bool { return len(c.made()) == 1 })
	c.World.SetFault(model.Fault{Kind: model.WriteRefused, Of: record.KindOpsRollout})
	c.run(time.Hour)
	c.wantOps("a")
	c.World.ClearFaults(model.WriteRefused, "")
	c.forgeStatus("{targets: null}")
	c.run(time.Hour)
	c.wantTargets("a:0:Succeed b:1:Succeed")
}

func TestAnOpsRolloutKeepsSecretsOutOfTheLog(t *testing.T) {
	t.Parallel()
	c := newChange(t, "theirs/a")
	c.apply(`namespaces: [theirs], selector: {}, template: {annotations: {note: plain-looking}, spec: {type: HorizontalScaling,
  horizontalScaling: [{componentName: db, scaleOut: {newInstances: [{name: big, replicas: 1,
    env: [{name: PASSWORD, value: hunter2hunter2}]}]}}]}}`)
	c.until(func() bool { return len(c.made()) == 1 })
	stored, _ := c.World.Stored(c.made()[0].Ref)
	c.run(time.Minute)
	for _, secret := range []string{"hunter2hunter2", "plain-looking"} {
		if !strings.Contains(fmt.Sprint(stored), secret) {
			t.Errorf("the op lacks %s: %v", secret, stored)
		}
		for _, r := range c.Log {
			if bytes.Contains(r.Raw, []byte(secret)) {
				t.Fatalf("record %d holds %s: %s", r.Seq, secret, r.Raw)
			}
		}
	}
}

// At every point at which the engine can die, it does, and comes back with its log or without.
func TestEachClusterGetsOneOpWhereverTheEngineDies(t *testing.T) {
	t.Parallel()
	for name, try := range map[string]struct {
		spec    string
		loseLog bool
	}{"with its log": {restartAndVanish, false}, "without": {restartAll, true}, "without, and ops that vanish": {restartAndVanish, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stride, doubts := 1, 0
			if testing.Short() {
				stride = 29
			}
			for at := 1; ; at += stride {
				c, points := newChange(t, "a", "b", "c"), 0
				c.Downtime, c.Crash = time.Minute, func(model.Point) bool { points++; return points == at }
				c.apply(try.spec + ", batch: 2")
				if died, err := c.RunUntil(time.Hour, func() bool { return points >= at }); err != nil || !died {
					must(t, err)
					t.Logf("%d points, at %d of which a person had to look", points, doubts)
					return
				}
				if try.loseLog {
					c.LoseLog(time.Minute)
				}
				c.run(time.Hour)
				if c.status().Phase == opslogv1.RolloutStopped && try.spec == restartAndVanish && try.loseLog {
					doubts++
					c.want(opslogv1.RolloutStopped, c.status().Progress, "its op is gone or was never made")
					c.annotate(patchRef, "resume-past", strings.Join(c.status().StoppedAt, ","))
					c.run(time.Hour)
					if names := c.made().Names(); len(slices.Compact(slices.Sorted(slices.Values(names)))) != len(names) {
						t.Fatalf("at point %d, an op was made twice: %v", at, names)
					}
					continue
				}
				c.want(opslogv1.RolloutSucceed, "3/3", "3 updated")
				if pods := c.World.Journal().Of(record.KindPod, model.Deleted).Names(); len(c.made()) != 3 || len(pods) != 3 {
					t.Fatalf("at point %d, it made\n%sand replaced %v", at, c.made(), pods)
				}
			}
		})
	}
}

func TestAnOpThatIsDeletedBeforeTheEngineHasSeenItIsNotMadeAgain(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b")
	c.Downtime, c.Crash = time.Minute, func(at model.Point) bool { return at == model.AfterStep && len(c.made()) == 1 }
	c.apply(restartAll)
	c.until(func() bool { return !c.Up() })
	c.Crash = nil
	must(t, c.World.Delete("bob", c.made()[0].Ref))
	c.run(time.Hour)
	c.wantOps("a")
	c.want(opslogv1.RolloutStopped, "1/2", "the canary default/a failed")
	if ops := c.World.List(record.KindOpsRequest); len(ops) > 0 {
		t.Errorf("%s is still there, with the finalizers %v", ops[0].Name, ops[0].Finalizers)
	}
}

func TestAnOpsRolloutThatEndedNeverRunsAgain(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b")
	c.apply(restartAndVanish)
	c.run(time.Hour)
	ended := c.status()
	c.LoseLog(time.Minute)
	c.run(time.Hour)
	c.wantOps("a", "b")
	if got := c.status(); fmt.Sprint(got) != fmt.Sprint(ended) {
		t.Errorf("its status went from\n%+v to\n%+v", ended, got)
	}
}

func TestAnOpsRolloutsRecordsGrowWithItsTargetsAndNoFaster(t *testing.T) {
	t.Parallel()
	bytesEach := func(targets int, exist bool) int {
		var clusters, requests []string
		for i := range targets {
			clusters = append(clusters, fmt.Sprintf("c%03d", i))
			requests = append(requests, "{clusterName: "+clusters[i]+", spec: {type: Stop}}")
		}
		if !exist {
			clusters = nil
		}
		c, size := newChange(t, clusters...), 0
		c.apply("requests: [" + strings.Join(requests, ", ") + "]")
		c.run(24 * time.Hour)
		c.want(opslogv1.RolloutSucceed, fmt.Sprint(targets, "/", targets), "")
		for _, r := range c.Log {
			if r.Key().IsOpsRollout() {
				size += len(r.Raw)
			}
		}
		return size / targets
	}
	for exist, targets := range map[bool]int{true: 40, false: 200} {
		few, many := bytesEach(5, exist), bytesEach(targets, exist)
		if t.Logf("Clusters exist: %t; %d bytes a target with 5, and %d with %d", exist, few, many, targets); many > few {
			t.Error("each target costs more when there are more")
		}
	}
}
