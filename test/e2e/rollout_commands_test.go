package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestRolloutCommands(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	e := harness.Private(t, sandbox.Options{Definitions: true})
	run := func(status int, line string, says ...string) harness.Result {
		t.Helper()
		r := e.TryOpslog(append(strings.Fields(line), "-n", e.Namespace)...)
		if r.Status != status {
			t.Fatalf("opslog %s: want status %d, got %+v", line, status, r)
		}
		mentions(t, r.Output(), says...)
		return r
	}
	const vscale = "cluster vscale -l fleet=main --components etcd "
	h := newHerd(e, 4, 1)
	run(1, vscale+"--cpu 20m --auto-approve", "no engine")
	e.StartEngine()
	h.awaitAllRunning()
	run(1, vscale+"--cpu 20m --auto-approve", "webhook")
	e.StartWebhook()

	// The manifest that is printed is planned and applied as it is.
	run(0, vscale+"--cpu 20m --batch 2 --plan", "batch 1   "+e.Namespace+"/db01, "+e.Namespace+"/db02", "10m → 20m")
	file := filepath.Join(t.TempDir(), "rollout.yaml")
	e.Must(os.WriteFile(file, []byte(run(0, vscale+"--cpu 20m --batch 2 --batch-soak 0 --name grow --dry-run -o yaml").Stdout), 0o600))
	for _, source := range []string{"", " --no-engine"} {
		var plan struct {
			Targets []struct {
				Cluster string
				Batch   int
			}
		}
		e.Must(json.Unmarshal([]byte(run(0, "plan -o json -f "+file+source).Stdout), &plan))
		equal(t, "the plan", fmt.Sprint(plan.Targets), "[{db00 0} {db01 1} {db02 1} {db03 2}]")
	}
	run(1, "cluster upgrade -l fleet=main --components etcd --service-version 9.9.9 --plan", "would not succeed for 4 of 4")
	equal(t, "ops so far", len(h.ops("")), 0)
	e.Kubectl("apply", "-f", file)
	run(0, "rollout status grow", "Succeed 4/4")
	h.checkAllRunWith("20m", "256Mi")
	run(2, "rollout pause grow", "already Succeed")
	run(2, "rollout status nothing", "no rollout")
	for verb, want := range map[string]string{"rollout abort": "grow\n", "undo": "rollout/grow\n"} {
		mentions(t, e.TryOpslog(append(strings.Fields("__complete "+verb+" --request-timeout 1m -n "+e.Namespace), "")...).Stdout, want)
	}

	// What has been changed since stays, and the rest goes back.
	later := e.Submit("vscale", h.db(1), "--cpu", "30m")
	e.AwaitSucceed(later, "1/1")
	// The status does not choose the op that is undone.
	e.Kubectl("patch", "opsrollouts", "grow", "--subresource", "status", "--type", "json", "-p",
		fmt.Sprintf(`[{"op": "replace", "path": "/status/targets/1/opName", "value": %q}]`, later))
	run(1, "undo grow --plan", "db01", "a later change conflicts")
	run(1, "undo grow --name back --auto-approve --wait", "a later change conflicts")
	equal(t, "the undo", h.outcomes("back"), "db00:Succeed db02:Succeed db03:Succeed")
	e.Must(sandbox.CheckResources(e.Pods(h.db(1)), "30m", "256Mi"))
	run(0, vscale+"--cpu 10m --name rest --auto-approve --wait", "left out")
	equal(t, "Clusters that lacked the change", h.outcomes("rest"), "db01:Succeed")
	h.checkAllRunWith("10m", "256Mi")

	// A canary may fail only after its op has succeeded.
	e.Fault(node.Fault{Kind: node.OutOfMemory, Name: h.db(0).Pod(0)})
	run(0, vscale+"--memory 64Mi --batch-soak 1h --auto-approve --name thin")
	h.awaitOutcomes("thin", "db00:Succeed")
	shown := e.Kubectl("get", "opsrollouts", "thin", "-o", "jsonpath={.spec.only[*]}")
	equal(t, "the Clusters that its selector may pick", strings.ReplaceAll(shown, e.Namespace+"/", ""), "db00 db01 db02 db03")
	e.AwaitPhase(h.db(0), "Updating")
	run(0, "undo thin --auto-approve --wait")
	h.checkAllRunWith("10m", "256Mi")

	// A canary whose op was aborted stops it, until someone goes past or back.
	stuck := func(name string) {
		run(0, vscale+"--cpu 900 --batch-soak 1h --auto-approve --name "+name)
		h.awaitOutcomes(name, "db00:Running")
		e.AwaitWait(h.ops(name)[0].Name, "Unschedulable", "")
		run(2, vscale+"--cpu 900 --auto-approve", "db00", "not yet settled")
		e.Kubectl("annotate", "opsrequests", h.ops(name)[0].Name, "opslog.io/abort=enough")
		e.Eventually("the canary to fail", func() error {
			return says(e.TryOpslog("rollout", "status", name, "-n", e.Namespace).Output(), []string{"1 failed"})
		})
	}
	stuck("bad")
	run(2, "rollout resume bad", "no input to confirm with")
	run(0, "undo rollout/bad --name better --auto-approve --wait")
	equal(t, "the original", h.rolloutPhase("bad")+" "+h.outcomes("bad"), "Aborted db00:Aborted")
	h.checkAllRunWith("10m", "256Mi")
	run(0, "undo rollout/bad --auto-approve", "nothing to put back")

	stuck("worse")
	run(0, "rollout resume worse --auto-approve")
	h.awaitOutcomes("worse", "db00:Aborted db01:Running")
	run(0, "rollout pause worse", "Paused")
	run(1, "rollout status worse --timeout 1s", "timed out")
	run(0, "rollout abort worse --reason enough", "Aborted")
	run(1, "rollout status worse -o json", `"phase": "Aborted"`)
	equal(t, "ops in the end", h.outcomes("worse"), "db00:Aborted db01:Running")
	run(0, "undo worse --auto-approve --wait")
	h.checkAllRunWith("10m", "256Mi")

	// A verb that asks nothing for one Cluster does for many.
	run(0, "cluster stop -l fleet=main --canary 0 --batch 4 --auto-approve --wait")
	run(2, "cluster start -l fleet=main", "no input to confirm with")
}
