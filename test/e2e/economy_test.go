package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// TestVerticalScaleWritesLittle in executor/model counts all writes on a virtual clock, since those of a status depend on the pace.
// This test shows in the API server's audit log that a real engine makes no others.
func TestVerticalScaleMakesOnlyTheWritesThatItNeeds(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	e.Create(db)
	e.Settle()
	before := len(e.EngineWrites())

	e.AwaitSucceed(e.Submit("vscale", db, "--cpu", "200m", "--memory", "0.6Gi", "--force"), "3/3")
	e.AwaitRunning(db)
	e.Settle()

	all := e.EngineWrites()[before:]
	writes := slices.DeleteFunc(slices.Clone(all), setsRoleLabel)
	var list strings.Builder
	for _, w := range writes {
		fmt.Fprintf(&list, "%s %s\n", w.Time.Format("15:04:05.000"), w)
		if !strings.HasPrefix(w.UserAgent, "opslog") {
			t.Errorf("%s has user agent %q", w, w.UserAgent)
		}
	}
	t.Logf("%d writes, and %d role labels:\n%s", len(writes), len(all)-len(writes), &list)
	counts := map[string]int{}
	for _, w := range writes {
		if w.Subresource != "status" {
			counts[w.Verb+" "+w.Resource]++
		}
	}
	const want = "map[create pods:3 delete pods:3 patch clusters:1 patch opsrequests:2 patch poddisruptionbudgets:2]"
	equal(t, "the writes", fmt.Sprint(counts), want)
}

// setsRoleLabel reports whether a write is a patch of a pod's metadata that
// concerns its role and no other label.
func setsRoleLabel(w sandbox.Write) bool {
	var patch map[string]struct{ Labels map[string]*string }
	if w.Verb != "patch" || w.Resource != "pods" || json.Unmarshal(w.Body, &patch) != nil || len(patch) != 1 {
		return false
	}
	return slices.Equal(names(patch["metadata"].Labels), []string{"kubeblocks.io/role"})
}

func TestIdleEngineWritesNothing(t *testing.T) {
	const window = 4 * time.Second
	e, db := harness.Serial(t), harness.Etcd
	e.Create(harness.MySQL)
	e.AwaitSucceed(e.Submit("restart", harness.MySQL), "1/1")

	// An op that goes on waiting for the same thing is idle too.
	e.Create(db)
	cure := e.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)})
	op := e.Submit("scale-out", db, "--replicas", "1")
	e.AwaitWait(op, "Unschedulable", "Pod/"+db.Pod(3))
	e.Settle()

	head, writes := e.Head(), len(e.EngineWrites())
	e.Opslog("why") // reading must not write
	e.Replay("-A")
	time.Sleep(window) // an absence can only be watched for
	equal(t, "the log's head", e.Head(), head)
	if extra := e.EngineWrites()[writes:]; len(extra) > 0 {
		t.Errorf("wrote while idle: %v", extra)
	}

	cure()
	e.AwaitSucceed(op, "1/1")
}
