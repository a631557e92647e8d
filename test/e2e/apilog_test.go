package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// guidePolicy returns the audit policy that the guide recommends.
func guidePolicy(t *testing.T) string {
	t.Helper()
	guide, err := os.ReadFile("../../docs/guides/api-server-audit-log.md")
	_, rest, _ := strings.Cut(string(guide), "```yaml\n")
	policy, _, found := strings.Cut(rest, "```")
	if !found {
		t.Fatalf("the guide has no policy: %v", err)
	}
	return policy
}

func TestTheAPIServersLogNamesUsersWithNoWebhook(t *testing.T) {
	policy, log := filepath.Join(t.TempDir(), "policy.yaml"), filepath.Join(t.TempDir(), "audit.log")
	if err := os.WriteFile(policy, []byte(guidePolicy(t)), 0o600); err != nil {
		t.Fatal(err)
	}
	e := harness.Private(t, sandbox.Options{Definitions: true,
		APIServerFlags: map[string]string{"audit-policy-file": policy, "audit-log-path": log}})
	as := func(user string, args ...string) {
		e.Kubectl(append(args, "--as", user, "--as-group", "system:masters")...)
	}
	db := harness.Etcd
	setPolicy := func(user, policy string) {
		as(user, "patch", "cluster", db.Cluster, "--type=merge", "-p", `{"spec": {"terminationPolicy": "`+policy+`"}}`)
	}
	e.StartEngine()
	e.Create(db)
	setPolicy("alice", "DoNotTerminate")
	as("bob", "annotate", "cluster", db.Cluster, "note=1")

	op := e.Submit("restart", db)
	e.AwaitOp(op, "Succeed")
	pod := db.Pod(0)
	before := e.PodUIDs(db)[pod]
	as("alice", "delete", "pod", pod, "--dry-run=server")
	as("bob", "delete", "pod", pod, "--wait=false")
	e.AwaitReplaced(pod, before)
	e.AwaitRunning(db)

	e.KubectlWith(`{"apiVersion": "opslog.io/v1", "kind": "OpsRollout", "metadata": {"name": "all"},
		"spec": {"selector": {}, "template": {"spec": {"type": "Stop"}}}}`, "create", "-f", "-", "--as", "carol", "--as-group", "system:masters")
	awaitOpsRollout(e, "all", opslogv1.RolloutStopped, "no seal")
	as("bob", "annotate", "opsrollout", "all", "opslog.io/abort=enough")
	awaitOpsRollout(e, "all", opslogv1.RolloutAborted, "enough")
	as("dave", "delete", "opsrollout", "all")
	awaitEntry(e, "--type", "OpsRolloutDeleted")

	// The engine sees the two edits as one, and nothing of the second op.
	e.StopEngine()
	setPolicy("carol", "WipeOut")
	setPolicy("dave", "Delete")
	e.KubectlWith(`{"apiVersion": "operations.kubeblocks.io/v1alpha1", "kind": "OpsRequest", "metadata": {"name": "unseen"},
		"spec": {"clusterName": "meta", "type": "Stop"}}`, "create", "-f", "-", "--as", "erin", "--as-group", "system:masters")
	as("erin", "delete", "opsrequest", "unseen")
	e.StartEngine()
	awaitEntry(e, "--type", "ClusterEdited", "--where", "has(item.skipped)")
	as("frank", "delete", "cluster", db.Cluster)

	want := []string{
		"ClusterCreated create by admin", "ClusterDeleted delete by frank",
		"ClusterEdited update by alice", "ClusterEdited update by carol", "ClusterEdited update by dave",
		"OpsRollout create by carol", "OpsRollout update by bob", "OpsRolloutDeleted delete by dave",
		"PodDeleted delete by bob", "Restart create by admin",
	}
	e.Eventually("every write to have its user", func() error {
		var report struct {
			Joined, OnlyInOpslog []struct {
				Type, Result, User string
				Write              struct{ Verb string }
			}
			OnlyInAPILog []struct {
				User, Verb, Name string
				Unwatched        bool
			}
		}
		// The API server may be in the middle of a line.
		r := e.TryOpslog("audit", "-A", "--k8s-audit", log, "-o", "json")
		if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || r.Status != 0 {
			return fmt.Errorf("%+v", r)
		}
		var got []string
		for _, m := range report.Joined {
			if m.User != "opslog-engine" {
				got = append(got, fmt.Sprintf("%s %s by %s", m.Type, m.Write.Verb, m.User))
			}
		}
		slices.Sort(got)
		lacks := fmt.Sprint(report.OnlyInAPILog)
		if !slices.Equal(got, want) || len(report.OnlyInOpslog) > 0 || lacks != "[{erin create unseen true} {erin delete unseen true}]" {
			return fmt.Errorf("%q\n%s", got, e.TryOpslog("audit", "-A", "--k8s-audit", log).Output())
		}
		return nil
	})
	gap := regexp.MustCompile("EngineDown|no engine is known to have run")
	for _, format := range []string{"wide", "json", "csv"} {
		if out := e.Opslog("audit", "--k8s-audit", log, "-o", format); !gap.MatchString(out) {
			t.Errorf("-o %s hides the gap:\n%s", format, out)
		}
	}
	t.Log(e.Opslog("audit", "--k8s-audit", log))
}
