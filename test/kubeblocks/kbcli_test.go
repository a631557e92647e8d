package kubeblocks

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestKbcliAgainstStandalone(t *testing.T) {
	binary := os.Getenv("KBCLI")
	if binary == "" {
		t.Skip("set KBCLI to kbcli")
	}
	e, home := alone(t), t.TempDir()
	create(e, plain)
	kbcli := func(args ...string) string {
		t.Helper()
		r := e.Run([]string{"HOME=" + home}, binary, append([]string{"cluster", "-n", e.Namespace}, args...)...)
		if r.Status != 0 {
			t.Fatalf("kbcli cluster %s: %+v", strings.Join(args, " "), r)
		}
		return r.Stdout
	}
	shows := func(pattern string, args ...string) {
		t.Helper()
		if out := kbcli(args...); !regexp.MustCompile(pattern).MatchString(out) {
			t.Errorf("kbcli cluster %s does not show %s:\n%s", strings.Join(args, " "), pattern, out)
		}
	}
	submit := func(command string) string {
		t.Helper()
		verb, flags, _ := strings.Cut(command, " ")
		if verb != "start" {
			flags += " --auto-approve"
		}
		out := kbcli(append([]string{verb, db.Cluster}, strings.Fields(flags)...)...)
		return regexp.MustCompile(`shop-[a-z]+-\w{5}`).FindString(out)
	}
	run := func(command, progress string) {
		t.Helper()
		op := submit(command)
		e.AwaitSucceed(op, progress)
		awaitRest(e)
		shows(`(?s)Status:\s+Succeed.*Progress:\s+`+progress, "describe-ops", op)
	}
	pods := func() []string { return slices.Sorted(maps.Keys(e.PodUIDs(db))) }

	shows(`shop\s+\S+\s+Delete\s+Running`, "list")
	run("vscale --components db --cpu 200m --memory 0.6Gi", "3/3")
	e.Must(sandbox.CheckResources(e.Pods(db), "200m", "0.6Gi"))
	run("scale-out --components db --replicas 2", "2/2")
	equal(t, "pods", pods(), db.Pods(5))
	run("scale-in --components db --replicas 2", "2/2")
	equal(t, "pods", pods(), db.Pods(3))
	run("scale-in --components db --offline-instances shop-db-1", "1/1")
	equal(t, "pods", pods(), []string{db.Pod(0), db.Pod(2)})
	run("scale-out --components db --online-instances shop-db-1", "1/1")

	claims := e.ClaimUIDs(db)
	run("stop", "3/3")
	equal(t, "pods when stopped", len(pods()), 0)
	run("start", "3/3")
	equal(t, "claims", e.ClaimUIDs(db), claims)

	mark, leader := e.Node.Mark(), e.Leader(db)
	run("restart", "3/3")
	e.Must(sandbox.CheckRoll(e.Journal(mark), db.Pods(3), leader))
	run("volume-expand --components db -t data --storage 2Gi", "3/3")
	equal(t, "capacities", e.Kubectl("get", "pvc", "-o", "jsonpath={.items[*].status.capacity.storage}"), "2Gi 2Gi 2Gi")
	run("upgrade --components db --service-version 1.1.0", "3/3")
	equal(t, "images", e.Kubectl("get", "pods", "-o", "jsonpath={.items[*].spec.containers[0].image}"), "demo:1.1.0 demo:1.1.0 demo:1.1.0")
	candidate := follower(e)
	run("promote --candidate "+candidate, "1/1")
	equal(t, "the leader", e.Leader(db), candidate)
	shows(candidate+`\s+\S+\s+shop\s+db\s+Running\s+leader.*200m / 200m.*data:2Gi`, "list-instances", db.Cluster)

	run("expose --type intranet --sub-type NodePort --role-selector leader --enable=true", "1/1")
	var service corev1.Service
	e.Must(e.Get("shop-db-intranet", &service))
	equal(t, "the Service's type", service.Spec.Type, corev1.ServiceTypeNodePort)
	run("expose --type intranet --sub-type NodePort --enable=false", "1/1")
	if _, err := e.Object(record.KindService, service.Name); err == nil {
		t.Error("the Service is still there")
	}

	e.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)})
	stuck := submit("scale-out --components db --replicas 1")
	e.Eventually("describe-ops to show the wait", func() error {
		out := kbcli("describe-ops", stuck)
		shown := regexp.MustCompile(`(?s)Conditions:.*Waiting\s+Unschedulable\s+True\s+Pod/shop-db-3.*Warning Events:.*Unschedulable`)
		if !shown.MatchString(out) {
			return fmt.Errorf("it shows\n%s", out)
		}
		t.Log(out)
		return nil
	})
	shows(stuck+`\s+\S+\s+HorizontalScaling\s+shop\s+db\s+Running\s+0/1`, "list-ops", db.Cluster)
	kbcli("cancel-ops", stuck, "--auto-approve")
	e.AwaitOp(stuck, opsv1.OpsCancelled)
	awaitRest(e)
	equal(t, "pods", pods(), db.Pods(3))

	// An op from a file has no labels until the engine gives them.
	e.AwaitSucceed(e.Request("from-a-file", db.Cluster, "type: Start"), "3/3")
	shows(`from-a-file\s+\S+\s+Start\s+shop\s+db\s+Succeed`, "list-ops", db.Cluster, "--status", "all")
	kbcli("delete-ops", db.Cluster, "--auto-approve")
	e.Eventually("the ops to go", func() error {
		if left := e.Kubectl("get", "opsrequests", "-o", "name"); left != "" {
			return fmt.Errorf("these are left: %s", left)
		}
		return nil
	})
	e.Replay("-A")
}
