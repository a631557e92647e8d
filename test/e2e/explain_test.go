package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

type whyItem struct {
	Name        string
	NeedsPerson bool
	Waits       []struct {
		Reason, Object, Detail, Op string
		Evidence                   []uint64
	}
}

func whyItems(t *testing.T, text string) []whyItem {
	t.Helper()
	var answer struct{ Items []whyItem }
	if err := json.Unmarshal([]byte(text), &answer); err != nil || len(answer.Items) == 0 || len(answer.Items[0].Waits) == 0 {
		t.Fatalf("no wait (%v) in:\n%s", err, text)
	}
	return answer.Items
}

func TestExplainAStuckOp(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	stuck := db.Pod(2)
	if e.Leader(db) == stuck {
		stuck = db.Pod(1)
	}
	cure := e.Fault(node.Fault{Kind: node.ImagePull, Name: stuck})
	first := e.Submit("restart", db)
	e.AwaitWait(first, "ImagePull", "Pod/"+stuck)
	second := e.Submit("scale-out", db, "--replicas", "1")
	e.AwaitWait(second, "Queued", "OpsRequest/"+first)

	t.Log("why follows the chain, and age alone decides whether it needs a person")
	later := time.Now().Add(time.Hour).Format(time.RFC3339)
	item := whyItems(t, e.Opslog("why", second, "-o", "json", "--now", later))[0]
	root := item.Waits[0]
	equal(t, "the root cause", []any{root.Reason, root.Object, root.Op, item.NeedsPerson}, []any{"ImagePull", "Pod/" + stuck, first, true})
	earlier := e.Op(first).CreationTimestamp.Format(time.RFC3339)
	equal(t, "needs a person at once", whyItems(t, e.Opslog("why", second, "-o", "json", "--now", earlier))[0].NeedsPerson, false)
	why := e.Opslog("why", second)
	t.Log(why)
	mentions(t, why, "ImagePull", "queued behind", "2 of 3 up", "leader is "+e.Leader(db), "kubectl describe pod")
	var evidence json.RawMessage
	e.Must(e.Engine.Get(t.Context(), fmt.Sprint("/api/v1/records/", root.Evidence[0]), &evidence))
	mentions(t, string(evidence), stuck, "ImagePull")

	t.Log("kubectl shows the same wait")
	e.Eventually("the wait in the status and in a Warning", func() error {
		waiting := meta.FindStatusCondition(e.Op(first).Status.Conditions, "Waiting")
		events := e.Kubectl("get", "events", "--field-selector", "type=Warning,reason=ImagePull,involvedObject.name="+first, "-o", "jsonpath={.items[*].message}")
		if waiting == nil || waiting.Reason != "ImagePull" || !strings.Contains(waiting.Message, root.Detail) || !strings.Contains(events, root.Detail) {
			return fmt.Errorf("the condition is %+v, and the Events say %q", waiting, events)
		}
		return nil
	})

	t.Log("so do the cluster and a dump of it, with no engine")
	e.AwaitOp(second, "Pending")
	dump := filepath.Join(t.TempDir(), "dump.yaml")
	e.Must(os.WriteFile(dump, []byte(e.Kubectl("get", "clusters,ops,pods,pvc,events", "-o", "yaml")), 0o600))
	for _, source := range [][]string{{"--no-engine"}, {"--from", dump}} {
		w := whyItems(t, e.Opslog(append([]string{"why", second, "-o", "json"}, source...)...))[0].Waits[0]
		equal(t, fmt.Sprint("the root cause with ", source), w.Reason+" "+w.Object, "ImagePull Pod/"+stuck)
	}

	t.Log("replay shows that moment, and what a cancel would have done")
	mentions(t, e.Opslog("replay", first, "--at", fmt.Sprint(root.Evidence[0])), "Pod/"+stuck, "ImagePull")
	patch := filepath.Join(t.TempDir(), "patch.yaml")
	e.Must(os.WriteFile(patch, []byte("{kind: OpsRequest, metadata: {name: "+second+"}, spec: {cancel: true}}"), 0o600))
	mentions(t, e.Opslog("replay", second, "--what-if", patch), "op "+second+" is Cancelled")
	equal(t, "the op after a what-if", e.Op(second).Status.Phase, "Pending")

	t.Log("timeline --follow ends with the op")
	follow := e.Command(t.Context(), harness.Binary(t), "timeline", first, "--follow", "-n", e.Namespace, "--server", e.Engine.URL)
	followed := filepath.Join(t.TempDir(), "followed")
	out, err := os.Create(followed)
	e.Must(err)
	defer out.Close()
	follow.Stdout, follow.Stderr = out, out
	e.Must(follow.Start())
	printed := func() string {
		text, err := os.ReadFile(followed)
		e.Must(err)
		return string(text)
	}
	e.Eventually("the wait to be told", func() error {
		if !strings.Contains(printed(), "waits, ImagePull") {
			return fmt.Errorf("it has printed:\n%s", printed())
		}
		return nil
	})
	cure()
	e.AwaitSucceed(second, "1/1")
	e.Must(follow.Wait())
	story := e.Opslog("timeline", first)
	t.Log(story)
	for _, text := range []string{printed(), story} {
		mentions(t, text, "Restart submitted", "ImagePull is over", "switchover", "Succeed 3/3", "Time in each wait")
	}
	whole := e.Opslog("timeline", "cluster/"+db.Cluster, "--since", "1")
	mentions(t, whole, first, second, "replicas: 3 → 4")
	mentions(t, e.Opslog("timeline", first, "-v"), "decided from")
	mentions(t, e.Opslog("why", "cluster/"+db.Cluster), "Nothing waits")
	if n := e.Replay(first, "-n", e.Namespace); n < 3 {
		t.Errorf("a restart of three pods has %d decisions", n)
	}
}
