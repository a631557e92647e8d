package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// forgeProgress gives the status a phase, and the Clusters a, b and c one each.
func (c *change) forgeProgress(phase, ofTargets string) {
	var targets []string
	for i, ofTarget := range strings.Fields(ofTargets) {
		o := c.World.Get(clusterRef(string(rune('a' + i))))
		const entry = "{namespace: %s, clusterName: %s, clusterUID: %s, phase: %s}"
		targets = append(targets, fmt.Sprintf(entry, o.Namespace, o.Name, o.UID, ofTarget))
	}
	c.forgeStatus(fmt.Sprintf("{phase: %s, targets: [%s]}", phase, strings.Join(targets, ", ")))
}

func TestAnOpsRolloutsForgedStatusGetsNothingPastTheCanary(t *testing.T) {
	t.Parallel()
	for _, forged := range [][2]string{
		{"Running", "Succeed Pending Pending"}, {"Running", "Skipped Pending Pending"}, {"Running", "Running Running Running"},
		{"Running", "Pending Failed Running"}, {"Succeed", "Succeed Succeed Succeed"}, {"Succeed", "Skipped Skipped Skipped"}, {"Succeed", ""},
	} {
		for _, when := range []string{"before it starts", "in a bad canary", "in a bad canary, and the log is lost", "in the soak"} {
			t.Run(fmt.Sprint(forged, " ", when), func(t *testing.T) {
				c := newChange(t, "a", "b", "c")
				if when != "in the soak" {
					c.breakAfterRestart("a")
				}
				c.apply(restartAll + ", batch: 5, maxFailures: 5, soak: 2h, sites: [one, two]")
				if when != "before it starts" {
					c.run(time.Minute)
				}
				if strings.HasSuffix(when, "lost") {
					c.LoseLog(time.Minute)
				} else {
					c.Kill(time.Minute)
				}
				c.forgeProgress(forged[0], forged[1])
				c.run(20 * time.Minute)
				if made := c.made(); len(made) > 1 || len(made) == 1 && made[0].Key().Name != "a" {
					t.Errorf("it made\n%s", made)
				}
				if s := c.status(); s.Phase.Final() || when != "in the soak" && (s.Phase != opslogv1.RolloutStopped || s.Counts.Succeeded > 0) {
					t.Errorf("it is %s, with %+v", s.Phase, s.Counts)
				}
			})
		}
	}
}

func TestAnOpsRolloutsOpsShowItsSuccessesAfterALostLog(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b", "c", "d", "e")
	c.apply(restartAll + ", soak: 10m, sites: [one, two]")
	c.until(func() bool { return len(c.made()) == 1 })
	must(t, c.World.Delete("bob", clusterRef("b")))
	for _, succeeded := range []int32{3, 4} {
		c.until(func() bool { return c.status().Counts.Succeeded == succeeded })
		c.LoseLog(time.Minute)
		c.run(time.Hour)
		c.want(opslogv1.RolloutSucceed, "5/5", "4 updated, 1 skipped")
	}
	c.wantOps("a", "c", "d", "e")
}

func TestAnAbortedOpsRolloutDoesNotCallAnUnansweredOpPending(t *testing.T) {
	t.Parallel()
	for fault, want := range map[model.FaultKind]string{model.Unreachable: "a:0:Failed", model.WriteRefused: "a:0:Pending"} {
		c := newChange(t, "a")
		c.World.SetFault(model.Fault{Kind: fault, Of: record.KindOpsRequest, Verb: record.VerbCreate})
		c.apply(restartAll)
		c.run(time.Minute)
		c.annotate(patchRef, "abort", "wrong day")
		c.run(time.Minute)
		c.wantTargets(want)
	}
}

func TestAnOpsRolloutWaitsOnEachClusterOfOneName(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "theirs/a")
	c.breakAfterRestart("a")
	c.apply(restartAll + ", namespaces: [default, theirs], canary: 2")
	c.run(time.Hour)
	var waits []record.Wait
	for _, r := range c.Log {
		if r.Decision != nil && r.Key().IsOpsRollout() {
			waits = r.Decision.Memory.Waits
		}
	}
	for _, namespace := range []string{"default", "theirs"} {
		stops := func(w record.Wait) bool { return w.Cause == "TargetNeedsPerson" && w.Facts["namespace"] == namespace }
		if !slices.ContainsFunc(waits, stops) {
			t.Errorf("nothing tells of %s/a: %+v", namespace, waits)
		}
	}
}
