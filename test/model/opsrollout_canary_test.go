package model_test

import (
	"fmt"
	"testing"
	"time"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/test/model"
)

// newUpdatedCanary returns once the op of the canary "a" has succeeded.
func newUpdatedCanary(t *testing.T, spec string) *change {
	c := newChange(t, "a", "b", "c")
	c.apply(restartAll + ", batch: 5" + spec)
	c.until(func() bool { return c.status().Counts.Succeeded == 1 })
	return c
}

func TestByDefaultACanaryThatFailsAfterItsOpStopsAnOpsRollout(t *testing.T) {
	t.Parallel()
	c := newUpdatedCanary(t, "")
	c.run(30 * time.Second)
	c.World.SetFault(model.Fault{Kind: model.CrashLoop, Name: "a-db-0"})
	c.run(time.Hour)
	c.wantOps("a")
	c.want(opslogv1.RolloutStopped, "1/3", "default/a was updated and needs a person")

	unsoaked := newUpdatedCanary(t, ", soak: 0s")
	unsoaked.run(5 * time.Second)
	unsoaked.wantOps("a", "b", "c")
}

// What makes it well may be that the change was taken back.
func TestACanaryThatBrokeStopsAnOpsRolloutUntilItIsResumed(t *testing.T) {
	t.Parallel()
	mend := func(c *change) { c.World.ClearFaults(model.CrashLoop, "") }
	for name, then := range map[string]func(*change){
		"it is mended":                   mend,
		"it is deleted":                  func(c *change) { must(c.t, c.World.Delete("bob", clusterRef("a"))) },
		"it is mended, and the log lost": func(c *change) { c.LoseLog(time.Minute); mend(c) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newUpdatedCanary(t, ", soak: 10m")
			c.World.SetFault(model.Fault{Kind: model.CrashLoop, Name: "a-db-0"})
			c.run(time.Hour)
			then(c)
			c.run(time.Hour)
			c.wantOps("a")
			c.want(opslogv1.RolloutStopped, "1/3", "default/a broke or was put back after its update")
			c.annotate(patchRef, "resume-past", c.status().StoppedAt[0])
			c.run(time.Hour)
			c.want(opslogv1.RolloutSucceed, "3/3", "")
		})
	}
}

func TestAnOpsRolloutThatABrokenClusterHasStoppedDoesNotSucceed(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b")
	c.breakAfterRestart("b")
	c.apply(restartAll)
	c.until(func() bool { return len(c.made()) == 2 })
	c.World.SetFault(model.Fault{Kind: model.CrashLoop, Name: "a-db-0"})
	c.run(time.Hour)
	c.World.ClearFaults(model.ImagePull, "")
	c.run(time.Hour)
	c.want(opslogv1.RolloutStopped, "2/2", "default/a was updated and needs a person")
}

func TestTheUndoOfACanarysOpStopsAnOpsRollout(t *testing.T) {
	t.Parallel()
	c := newUpdatedCanary(t, ", soak: 10m")
	must(t, c.World.Apply("bob", fmt.Appendf(nil, `apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {name: back, annotations: {opslog.io/undo-of: %s}}
spec: {clusterName: a, type: Restart, restart: [{componentName: db}]}`, c.made()[0].Name)))
	c.run(time.Hour)
	c.wantOps("a", "a")
	c.want(opslogv1.RolloutStopped, "1/3", "default/a broke or was put back after its update")
}

func TestAnOpsRolloutSelectsOnlyAmongTheClustersThatItLists(t *testing.T) {
	t.Parallel()
	c := newChange(t, "a", "b", "c")
	c.addCluster("silver", "silver")
	c.apply(restartAll + ", only: [default/a, default/c, default/silver]")
	c.run(time.Hour)
	c.wantOps("a", "c")
	c.wantTargets("a:0:Succeed c:1:Succeed silver:2:Skipped")
}
