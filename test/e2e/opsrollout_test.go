package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// byAlice runs kubectl as a user whose rights all come from her group.
func byAlice(args ...string) []string { return append(args, "--as", "alice", "--as-group", "dbas") }

func letDBAsPatch(e *harness.Env) {
	e.Kubectl("create", "role", "dba", "--verb", "create,get,list,patch", "--resource", "opsrequests,opsrollouts,clusters")
	e.Kubectl("create", "rolebinding", "dba", "--role", "dba", "--group", "dbas")
}

func awaitOpsRollout(e *harness.Env, name string, phase opslogv1.RolloutPhase, words string) (status opslogv1.OpsRolloutStatus) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("%s to be %s with %q", name, phase, words), func() error {
		var rollout opslogv1.OpsRollout
		e.Must(json.Unmarshal([]byte(e.Kubectl("get", "opsrollout", name, "-o", "json")), &rollout))
		status = rollout.Status
		ready := meta.FindStatusCondition(status.Conditions, opslogv1.ConditionReady)
		if status.Phase != phase || ready == nil || !strings.Contains(ready.Message, words) {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	return status
}

func TestAnOpsRolloutRunsWithItsAuthorsRights(t *testing.T) {
	const secret = "s3cr3t-of-the-template"
	t.Parallel()
	ours := harness.Private(t, sandbox.Options{Definitions: true})
	ours.StartEngine()
	theirs := ours.Sub(t)
	if theirs.Namespace < ours.Namespace {
		ours, theirs = theirs, ours
	}
	ours.Create(harness.MySQL)
	theirs.Create(harness.MySQL)
	before := ours.PodUIDs(harness.MySQL)[harness.MySQL.Pod(0)]
	beforeTheirs := theirs.PodUIDs(harness.MySQL)
	manifest := func(name, more string) string {
		return fmt.Sprintf(`{apiVersion: opslog.io/v1, kind: OpsRollout, metadata: {name: %s}, spec: {selector: {}, soak: 0s, %s
  template: {annotations: {opslog.io/require-approval: before-start, token: %s},
    spec: {type: Restart, restart: [{componentName: mysql}]}}}}`,
			name, more, secret)
	}

	t.Log("one that the webhook did not see makes nothing")
	ours.KubectlWith("---\n"+manifest("unsealed", ""), "create", "-f", "-")
	awaitOpsRollout(ours, "unsealed", opslogv1.RolloutStopped, "no seal shows who made it")

	t.Log("an author who lacks a right in one namespace learns nothing of it")
	account := []string{"--kubeconfig", ours.Account("standalone")}
	flags := append(ours.StartWebhook(account...), account...)
	misspelt := filepath.Join(t.TempDir(), "misspelt.yaml")
	ours.Must(os.WriteFile(misspelt, []byte("---\n"+strings.Replace(manifest("all", ""), "selector: {}", "selector: {tier: tin}", 1)), 0o600))
	lax := ours.Run(nil, ours.Sandbox.Kubectl, "apply", "--validate=false", "-n", ours.Namespace, "-f", misspelt)
	mentions(t, lax.Stderr, "no field spec.selector.tier")
	letDBAsPatch(ours)
	both := manifest("patch", fmt.Sprintf("namespaces: [%s, %s],", ours.Namespace, theirs.Namespace))
	ours.Eventually("her role to take effect", func() error {
		return asError(ours.Run(nil, ours.Sandbox.Kubectl, byAlice("auth", "can-i", "create", "opsrollouts", "-n", ours.Namespace)...))
	})
	ours.KubectlWith("---\n"+both, byAlice("apply", "-f", "-")...)
	status := awaitOpsRollout(ours, "patch", opslogv1.RolloutStopped, "alice may not create OpsRequests in namespace "+theirs.Namespace)
	equal(t, "the targets that it shows", len(status.Targets), 0)
	mentions(t, ours.Opslog("why"), "patch: OpsRollout, Stopped", "NEEDS A PERSON", "alice may not create")

	t.Log("with the right, it makes an op in her name, which she cannot approve")
	letDBAsPatch(theirs)
	status = awaitOpsRollout(ours, "patch", opslogv1.RolloutStopped, "AwaitingApproval")
	canary := ours.Op(status.Targets[0].OpName)
	equal(t, "the op's secret", canary.Annotations["token"], secret)
	approve := []string{"annotate", "ops", "-n", ours.Namespace, canary.Name, "opslog.io/approve=" + string(canary.UID)}
	mentions(t, ours.Run(nil, ours.Sandbox.Kubectl, byAlice(approve...)...).Output(), "alice submitted op")

	t.Log("it goes on after a pause and a kill")
	ours.Kubectl(byAlice("annotate", "opsrollout", "patch", "opslog.io/paused=true")...)
	ours.Kubectl(approve...)
	ours.AwaitReplaced(harness.MySQL.Pod(0), before)
	ours.KillEngine()
	ours.StartEngine(flags...)
	ours.AwaitSucceed(canary.Name, "1/1")
	awaitOpsRollout(ours, "patch", opslogv1.RolloutPaused, "paused by alice")
	equal(t, "the pods of the second Cluster", theirs.PodUIDs(harness.MySQL), beforeTheirs)
	ours.Kubectl(byAlice("annotate", "opsrollout", "patch", "opslog.io/paused-")...)
	second := awaitOpsRollout(ours, "patch", opslogv1.RolloutStopped, theirs.Namespace+"/orders needs a person").Targets[1]
	theirs.Kubectl("annotate", "ops", second.OpName, "opslog.io/approve="+string(theirs.Op(second.OpName).UID))
	awaitOpsRollout(ours, "patch", opslogv1.RolloutSucceed, "2 updated")
	theirs.AwaitReplaced(harness.MySQL.Pod(0), beforeTheirs[harness.MySQL.Pod(0)])
	for _, e := range []*harness.Env{ours, theirs} {
		equal(t, "the ops of "+e.Namespace, len(strings.Fields(e.Kubectl("get", "ops", "-o", "name"))), 1)
	}

	t.Log("the log tells of it")
	ours.Kubectl("delete", "opsrollout", "unsealed")
	madeBy := "OpsRollout " + ours.Namespace + "/patch"
	story := ours.Opslog("timeline", "rollout/patch")
	t.Log(story)
	mentions(t, story, "submitted by alice", "fixed 2 targets", "pause asked for by alice", "orders: updated", "Succeed 2/2")
	mentions(t, ours.Opslog("timeline", "rollout/patch", "-v"), "may alice create OpsRequests in "+theirs.Namespace)
	mentions(t, theirs.Opslog("timeline", second.OpName), "submitted by alice through the "+madeBy)
	mentions(t, ours.Opslog("why", "rollout/patch"), "OpsRollout, Succeed 2/2", "2 updated")
	mentions(t, theirs.Opslog("audit", "--actor", "alice"), second.OpName, "made by the "+madeBy)
	ours.Eventually("the deletion to be audited", func() error {
		if trail := ours.Opslog("audit"); !strings.Contains(trail, "OpsRolloutDeleted") {
			return fmt.Errorf("the trail is:\n%s", trail)
		}
		return nil
	})
	trail := ours.Opslog("audit", "--type", "OpsRollout")
	t.Log(trail)
	mentions(t, trail, "alice", "Succeed", "pause by alice", "resume by alice")
	if ours.Replay("rollout/patch") < 10 {
		t.Error("too few of its decisions were replayed")
	}
	bundle := t.TempDir() + "/patch.bundle"
	ours.Opslog("export", "rollout/patch", "--to", bundle)
	mentions(t, ours.Opslog("timeline", "rollout/patch", "--from", bundle), "Succeed 2/2")
	ours.Opslog("replay", "--from", bundle)

	t.Log("a reader of one of its namespaces sees its op, and not the OpsRollout")
	admin := tokenOf(ours, "admin", "clusterrolebinding")
	ourReader, theirReader := tokenOf(ours, "reader", "rolebinding"), tokenOf(theirs, "reader", "rolebinding")
	head := ours.Head()
	g := guard(ours, flags[:len(flags)-2]...)
	var all string
	for seq := range head {
		_, one := g.ask(admin, "GET", fmt.Sprint("/api/v1/records/", seq+1))
		all += one
	}
	if mentions(t, all, `"verb":"review"`); strings.Contains(all, secret) || strings.Contains(all, `"opslog.io/author"`) {
		t.Error("the log holds the template's secret, or the author's groups")
	}
	_, list := g.ask(admin, "GET", "/api/v1/opsrollouts?targets=true&namespace="+ours.Namespace)
	mentions(t, list, `"progress":"2/2"`, second.OpName, `"name":"unsealed"`)
	const about = "?cluster=OpsRollout/patch"
	for want, paths := range map[int][]string{
		http.StatusOK:       {"opsrollouts?targets=true", "why", "audit", "export", "replay"},
		http.StatusNotFound: {"why" + about, "timeline" + about, "moment" + about, "lanes" + about, "replay" + about},
	} {
		for _, path := range paths {
			if code, answer := g.ask(ourReader, "GET", "/api/v1/"+path); code != want || strings.Contains(answer, theirs.Namespace) {
				t.Errorf("%s gives %d, or tells of another namespace:\n%.1000s", path, code, answer)
			}
		}
	}
	for seq := range head {
		if _, answer := g.ask(ourReader, "GET", fmt.Sprint("/api/v1/records/", seq+1)); strings.Contains(answer, theirs.Namespace) {
			t.Errorf("record %d tells of another namespace:\n%.1000s", seq+1, answer)
		}
	}
	_, list = g.ask(ourReader, "GET", "/api/v1/opsrollouts")
	mentions(t, list, `"name":"unsealed"`)
	for _, path := range []string{"timeline?op=" + second.OpName, "export?namespace=" + theirs.Namespace + "&op=" + second.OpName} {
		if code, answer := g.ask(theirReader, "GET", "/api/v1/"+path); code != http.StatusOK {
			t.Errorf("%s: %d %.500s", path, code, answer)
		}
	}
}

// The Clusters do not exist, so this tries only the sizes: of the object, its status, its reviews and its records.
func TestAnOpsRolloutOfTheLargestSize(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	e := harness.Private(t, sandbox.Options{CRDs: true})
	e.Timeout = 5 * time.Minute
	e.StartWebhook()
	manifest := func(targets int) string {
		var requests []string
		for i := range targets {
			requests = append(requests, fmt.Sprintf("{namespace: tenant-%d, clusterName: orders, spec: {type: Stop}}", i))
		}
		return "---\n{apiVersion: opslog.io/v1, kind: OpsRollout, metadata: {name: all}, spec: {canary: 100, batch: 100, requests: [" +
			strings.Join(requests, ", ") + "]}}"
	}
	if _, err := e.Apply(t.Context(), e.Namespace, []byte(manifest(opslogv1.MaxTargets+1))); err == nil {
		t.Error("one target too many was accepted")
	}
	e.KubectlWith(manifest(opslogv1.MaxTargets), "create", "-f", "-")
	equal(t, "the progress", awaitOpsRollout(e, "all", opslogv1.RolloutSucceed, "No op was made").Progress, "1000/1000")
	t.Logf("%d decisions", e.Replay("rollout/all"))
}

func TestTheCRDOfOpsRolloutsIsOptional(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{Definitions: true})
	e.Kubectl("delete", "crd", "opsrollouts.opslog.io")
	t.Log("an engine that may not install it starts without")
	e.StartEngineIn("standalone", "--install-opsrollout-crd")
	mentions(t, string(e.Engine.Log()), "a CRD cannot be installed", "opsrollouts")
	mentions(t, e.TryOpslog("doctor").Output(), "no OpsRollout runs until")
	e.StopEngine()

	e.StartEngine("--install-opsrollout-crd")
	e.Put("apiVersion: opslog.io/v1\nkind: OpsRollout\nmetadata: {name: patch}\nspec: {selector: {}, template: {spec: {type: Stop}}}")
	awaitOpsRollout(e, "patch", opslogv1.RolloutStopped, "no seal")
}

func asError(r harness.Result) error {
	if r.Status != 0 {
		return fmt.Errorf("exit status %d: %s", r.Status, r.Output())
	}
	return nil
}
