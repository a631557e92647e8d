package kubeblocks

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/test/sandbox"
)

func TestARolloutOfHeldRolls(t *testing.T) {
	k := install(t, sandbox.Options{})
	k.restartManager(false)
	crd, err := fs.ReadFile(deploy.CRDs, "opslog.io_opsrollouts.yaml")
	k.Must(err)
	k.KubectlWith(string(crd), "create", "-f", "-")
	k.Kubectl("wait", "--for", "condition=Established", "crd/opsrollouts.opslog.io")
	k.StartWebhook("--mode", "operate", "--kubeconfig", k.Account("operate"))
	var fleet []*heldOp
	for range 3 {
		h := prepare(k.Sub(t), rolls["vscale"])
		h.Kubectl("label", "cluster", db.Cluster, "fleet=main")
		fleet = append(fleet, h)
	}
	slices.SortFunc(fleet, func(a, b *heldOp) int { return strings.Compare(a.Namespace, b.Namespace) })
	opsOf := func(h *heldOp) []string {
		return strings.Fields(h.Kubectl("get", "ops", "-o", "jsonpath={.items[*].metadata.name}"))
	}
	const vscale = "cluster vscale -l fleet=main -A --components db --batch 2 --batch-soak 0 --auto-approve "

	t.Log("a bad canary loses one member, and no other Cluster is touched")
	canary := fleet[0]
	k.Opslog(strings.Fields(vscale + "--cpu 900 --name bad")...)
	k.Eventually("the canary's op", func() error {
		if ops := opsOf(canary); len(ops) != 1 {
			return fmt.Errorf("it has %v", ops)
		}
		return nil
	})
	stuck := opsOf(canary)[0]
	canary.AwaitWait(stuck, "Unschedulable", "")
	canary.Opslog("abort", stuck, "--reason", "it fits no node")
	k.Kubectl("wait", "--for", "jsonpath={.status.phase}=Stopped", "opsrollouts/bad", "--timeout", timeout.String())
	k.Opslog("undo", "rollout/bad", "--auto-approve", "--wait")
	awaitRest(canary.Env)
	k.Must(sandbox.CheckResources(canary.Pods(db), "100m", "512Mi"))
	if pods := slices.Compact(taken(canary.Env, canary.mark)); len(pods) != 1 || pods[0] == canary.leader {
		t.Errorf("%v were taken; %s leads", pods, canary.leader)
	}
	for _, h := range fleet[1:] {
		equal(t, "the ops and pods taken in "+h.Namespace, len(opsOf(h))+len(taken(h.Env, h.mark)), 0)
	}

	t.Log("a good change replaces each pod once, the leader last")
	canary.mark = canary.Node.Mark()
	k.Opslog(strings.Fields(vscale + "--cpu 200m --memory 1Gi --wait")...)
	for _, h := range fleet {
		h.Must(hasOwnStrategy(h.Env, h.strategy))
		h.Must(sandbox.CheckRoll(h.Journal(h.mark), db.Pods(3), h.leader))
		h.check(h.Env)
	}
	k.Replay("-A")
}
