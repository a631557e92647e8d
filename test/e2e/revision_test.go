package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
)

const scriptedDefinition = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: scripted}
spec:
  runtime:
    containers:
    - name: db
      image: db:1
      command: [sh, -c, "exec redis-server --requirepass 'a<b>\"c' --port %d"]
      args: [--masterauth, swordfish, --password=hunter2]
`

// A release that knew fewer forms of a password hashed such a script as it is.
func TestHidingAPasswordInAScriptRollsNoPod(t *testing.T) {
	const hashOfThePlainScript = "3b73ca2c30d5fbec"
	e, db := harness.Serial(t), harness.Database{Cluster: "cache", Component: "db"}
	e.Put(fmt.Sprintf(scriptedDefinition, 6379))
	e.Put(`{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: cache},
  spec: {terminationPolicy: Delete, componentSpecs: [{name: db, componentDef: scripted, replicas: 2}]}}`)
	e.AwaitRunning(db)
	before := e.PodUIDs(db)

	e.StopEngine()
	e.Kubectl("label", "--overwrite", "pod", db.Pod(1), apis.LabelRevision+"="+hashOfThePlainScript)
	e.Kubectl("label", "--overwrite", "pod", db.Pod(0), apis.LabelRevision+"=0123456789abcdef")
	e.StartEngine()
	replaced := func(pods ...string) {
		t.Helper()
		e.Eventually(fmt.Sprint(pods, " to be replaced"), func() error {
			now := e.PodUIDs(db)
			if slices.ContainsFunc(pods, func(pod string) bool { return now[pod] == before[pod] || now[pod] == "" }) {
				return fmt.Errorf("the pods are %v", now)
			}
			return nil
		})
		e.AwaitRunning(db)
	}
	// A roll begins at the highest ordinal, so it has passed the other pod by then.
	replaced(db.Pod(0))
	equal(t, "the pod that was made from this script", e.PodUIDs(db)[db.Pod(1)], before[db.Pod(1)])

	t.Log("an edit of the rest of the script still takes new pods")
	before = e.PodUIDs(db)
	e.Put(fmt.Sprintf(scriptedDefinition, 6380))
	replaced(slices.Collect(maps.Keys(before))...)
	equal(t, "the command", e.Pods(db)[0].Spec.Containers[0].Command[2], `exec redis-server --requirepass 'a<b>"c' --port 6380`)
	keptOut(e, "swordfish")
}
